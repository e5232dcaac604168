//! Who was OOM-killed, by whose limit, and what the memory did before.

use super::cgroup_record::CgroupRecord;
use super::history::History;
use super::neighbours;
use super::oom::{Counts, Episode, MERGE_MS, OOM_TO_KILL_MS};
use super::records::CgroupRecords;
use crate::model::kubelet::ContainerKind;
use crate::model::{
    Cause, CgroupId, Field, Level, Limit, MemoryPoint, MemorySplit, MemoryUser, Millis,
    OomEvidence, Reading, WallClock, millis_to_seconds,
};

/// A container removed this long before its pod's count was read may still be the victim.
const VANISHED_BEFORE_MS: Millis = 1200;

/// The facts of one kill. The cause waits for the names, since the pod's spec bears on it.
#[derive(Clone, Debug)]
pub struct Kill {
    /// The container if it is known, else the owner.
    pub subject: CgroupId,
    pub start: Millis,
    pub end: Millis,
    owner: CgroupId,
    booking: Booking,
    /// The working sets of the pod's other containers.
    others_bytes: u64,
    evidence: OomEvidence,
}

/// Where the kernel counted `oom`.
#[derive(Clone, Copy, Debug)]
enum Booking {
    Container,
    Owner,
    /// On the pod or below it, for want of `memory.events.local`.
    OwnerOrBelow,
    Ancestor(CgroupId),
    Nowhere,
}

/// `pause` is the latest time in which the agent did not sample.
pub fn kills(
    episode: &Episode,
    records: &CgroupRecords,
    pause: Option<(Millis, Millis)>,
) -> Vec<Kill> {
    let Some(owner) = records.get(episode.owner) else {
        return Vec::new();
    };
    let start = episode.first_kill.unwrap_or(episode.last_event);
    let members: Vec<&CgroupRecord> = records.containers_of(owner).collect();
    let mut victims: Vec<(&CgroupRecord, Counts)> = episode
        .victims()
        .filter_map(|(id, counts)| Some((records.get(id)?, counts)))
        .collect();
    if victims.is_empty() {
        victims.push((
            only_vanished(&members, start).unwrap_or(owner),
            Counts::default(),
        ));
    }
    let unseen_seconds = pause
        .filter(|&(from, to)| from < start && start <= to + MERGE_MS)
        .map(|(from, _)| millis_to_seconds(start - from));
    let is_sole_victim = victims.len() == 1;
    let kill = |&(victim, own): &(&CgroupRecord, Counts)| {
        let others = members
            .iter()
            .filter(|member| member.info.id != victim.info.id);
        let others = others.filter(|member| member.ended_at.is_none_or(|at| at >= start));
        let is_group_kill =
            own.group_kills > 0 || (is_sole_victim && episode.counts.group_kills > 0);
        let is_identified = matches!(victim.info.level, Level::Container | Level::Service);
        let history = if victim.reading().get(Field::MemoryCurrent).is_some() {
            victim
        } else {
            owner
        };
        let before = minute_before(&history.history, start);
        Kill {
            subject: victim.info.id,
            start,
            end: episode.last_event,
            owner: owner.info.id,
            booking: if own.ooms > 0 {
                Booking::Container
            } else {
                booking(episode, owner, start, records)
            },
            others_bytes: others
                .filter_map(|other| {
                    other
                        .history
                        .ends(start, start)?
                        .1
                        .reading
                        .working_set_bytes()
                })
                .fold(0, u64::saturating_add),
            evidence: OomEvidence {
                kills: if is_sole_victim {
                    own.kills.max(episode.counts.kills)
                } else {
                    own.kills
                },
                survived: is_identified.then(|| victim.is_running() && !is_group_kill),
                growth_bytes_per_second: before
                    .growth_bytes_per_second
                    .filter(|_| unseen_seconds.is_none()),
                working_set_bytes: neighbours::use_of(history, start)
                    .map(|own| own.working_set_bytes),
                unseen_seconds,
                leak: victim
                    .growth
                    .before_kill(start)
                    .filter(|_| !victim.fills_a_heap()),
                ..before
            },
        }
    };
    victims.iter().map(kill).collect()
}

/// The victim, when its counters were never read: but only if no other container went too.
fn only_vanished<'a>(members: &[&'a CgroupRecord], start: Millis) -> Option<&'a CgroupRecord> {
    let vanished = |record: &&CgroupRecord| {
        record
            .ended_at
            .is_some_and(|at| at + VANISHED_BEFORE_MS >= start)
    };
    let candidates = || members.iter().copied().filter(vanished);
    let best = candidates().max_by_key(|record| record.first_sample_at.is_some())?;
    // One that has counted a kill belongs to an episode of its own.
    let has_been_killed = best
        .reading()
        .get(Field::EventsOomKill)
        .is_some_and(|kills| kills > 0)
        && best.ended_at.is_some_and(|at| at + 100 < start);
    (!has_been_killed
        && candidates().all(|record| record.info.container_id == best.info.container_id))
    .then_some(best)
}

fn booking(
    episode: &Episode,
    owner: &CgroupRecord,
    start: Millis,
    records: &CgroupRecords,
) -> Booking {
    match (
        episode.counts.ooms,
        episode.counts.local_ooms,
        owner.info.level,
    ) {
        (1.., _, Level::Container) | (1.., Some(0), Level::Pod) => Booking::Container,
        (1.., None, Level::Pod) => Booking::OwnerOrBelow,
        (1.., _, _) | (_, Some(1..), _) => Booking::Owner,
        _ => {
            let full = records
                .ancestors(owner)
                .find(|ancestor| called_for_kill(ancestor, start));
            full.map_or(Booking::Nowhere, |ancestor| {
                Booking::Ancestor(ancestor.info.id)
            })
        }
    }
}

/// Whether this cgroup's own limit raised an `oom` that no earlier kill had answered.
fn called_for_kill(record: &CgroupRecord, kill: Millis) -> bool {
    let has_local_events = record.reading().get(Field::LocalEventsOom).is_some();
    let ooms = if has_local_events {
        Field::LocalEventsOom
    } else {
        Field::EventsOom
    };
    let (mut before, mut called_at, mut answered_until) = (Reading::default(), None, 0);
    record
        .history
        .for_each_since(kill.saturating_sub(OOM_TO_KILL_MS), |sample| {
            let has_risen = |field| sample.reading.rise(&before, field) > Some(0);
            if has_risen(ooms) && (answered_until..=kill + MERGE_MS).contains(&sample.at) {
                called_at = Some(sample.at);
            }
            if has_risen(Field::EventsOomKill) && sample.at + MERGE_MS < kill {
                // A dying victim can raise `oom` once more.
                (called_at, answered_until) = (None, sample.at + MERGE_MS);
            }
            // Room to spare also shows that the call was answered, however late it came.
            let room = sample
                .reading
                .get(Field::MemoryCurrent)
                .zip(sample.reading.get(Field::MemoryMax));
            if room.is_some_and(|(usage, limit)| usage < limit - limit / 10)
                && sample.at + MERGE_MS < kill
            {
                called_at = None;
            }
            before.clone_from(&sample.reading);
        });
    called_at.is_some_and(|at| at + OOM_TO_KILL_MS >= kill)
        && record.reading().limit(Field::MemoryMax) != Some(Limit::Max)
}

impl Kill {
    pub fn verdict(&self, records: &CgroupRecords) -> (Cause, OomEvidence) {
        let limit_of = |id| {
            records
                .get(id)
                .and_then(|record| record.reading().get(Field::MemoryMax))
        };
        let level_of = |id| records.get(id).map(|record| record.info.level);
        let owner_limit = limit_of(self.owner);
        let container_limit = records.get(self.subject).and_then(container_limit);
        let (cause, limit_bytes) = match (self.booking, level_of(self.owner)) {
            (_, Some(Level::Kubepods)) => (Cause::Unknown, None),
            (Booking::Nowhere, _) => (Cause::Node, None),
            (Booking::Ancestor(id), _) => match level_of(id) {
                Some(Level::Kubepods | Level::Tier) => (Cause::KubepodsLimit, limit_of(id)),
                _ => (Cause::ParentLimit, limit_of(id)),
            },
            (_, Some(Level::Service)) => (Cause::CgroupLimit, owner_limit),
            _ if self.was_containers_limit(container_limit, owner_limit, records) => {
                (Cause::ContainerLimit, container_limit)
            }
            _ => (Cause::PodLimit, owner_limit),
        };
        let mut evidence = OomEvidence {
            limit_bytes,
            request_bytes: records.get(self.subject).and_then(neighbours::request_of),
            neighbours: self.neighbours(cause, records),
            ..self.evidence.clone()
        };
        if matches!(cause, Cause::ContainerLimit | Cause::CgroupLimit) {
            // It reached its limit, even if no sample caught it there.
            evidence.peak_bytes = evidence.peak_bytes.max(limit_bytes);
        }
        (cause, evidence)
    }

    fn neighbours(&self, cause: Cause, records: &CgroupRecords) -> Vec<MemoryUser> {
        let Some(owner) = records.get(self.owner) else {
            return Vec::new();
        };
        match cause {
            Cause::KubepodsLimit | Cause::Node => {
                neighbours::on_node(records, owner, cause == Cause::Node, self.start)
            }
            Cause::PodLimit => {
                let siblings = records
                    .containers_of(owner)
                    .filter(|other| other.info.id != self.subject && other.container.is_some());
                neighbours::most_to_blame(siblings, self.start)
            }
            _ => Vec::new(),
        }
    }

    /// Its start and end. One that the agent slept through is dated by the container's status.
    pub fn dated(&self, victim: &CgroupRecord, wall: WallClock) -> (Millis, Millis) {
        let by_status = || {
            let unseen = (self.evidence.unseen_seconds? * 1000.0) as Millis;
            let exit = wall.millis(victim.spec()?.last_exit.as_ref()?.time?);
            (self.start.checked_sub(exit)? <= unseen + 1000).then_some((exit, exit))
        };
        by_status().unwrap_or((self.start, self.end))
    }

    fn was_containers_limit(
        &self,
        own: Option<u64>,
        pod: Option<u64>,
        records: &CgroupRecords,
    ) -> bool {
        if records.get(self.subject).is_some_and(inherits_pod_limit) {
            return false;
        }
        match (self.booking, own, pod) {
            (Booking::Container, ..) | (Booking::OwnerOrBelow, _, None) => true,
            (_, Some(own), Some(pod)) => {
                // A pod's limit is often just its containers' added up, and the sandbox's few pages
                // make it the first to be hit. If the pod was full with the victim at its own limit,
                // that limit is the one to change.
                let full = own.saturating_add(self.others_bytes);
                full.abs_diff(pod) <= (own / 20).max(2 << 20)
                    || (matches!(self.booking, Booking::OwnerOrBelow) && full < pod)
            }
            _ => false,
        }
    }
}

/// The kubelet copies a pod-level limit to the containers that have none of their own.
fn inherits_pod_limit(record: &CgroupRecord) -> bool {
    let Some(pod) = record
        .pod
        .as_ref()
        .filter(|pod| pod.pod_level_limits.memory_bytes.is_some())
    else {
        return false;
    };
    match record.spec() {
        Some(container) => container.limits.memory_bytes.is_none(),
        None => pod
            .containers
            .iter()
            .all(|container| container.limits.memory_bytes.is_none()),
    }
}

/// The victim's limit. If only its pod is known, and that has one container, this is its limit.
fn container_limit(record: &CgroupRecord) -> Option<u64> {
    let from_cgroup = record
        .reading()
        .get(Field::MemoryMax)
        .filter(|_| record.info.level == Level::Container);
    let only_container = || {
        let mut running = record
            .pod
            .as_ref()?
            .containers
            .iter()
            .filter(|spec| spec.kind != ContainerKind::Init);
        running.next().filter(|_| running.next().is_none())
    };
    from_cgroup.or_else(|| record.spec().or_else(only_container)?.limits.memory_bytes)
}

struct Point {
    at: Millis,
    span: Millis,
    usage: u64,
    working_set: Option<u64>,
}

fn minute_before(history: &History, kill: Millis) -> OomEvidence {
    let from = kill.saturating_sub(60_000);
    let (mut points, mut split, mut fullest) = (Vec::<Point>::new(), None, 0);
    // The victim's last sample is read a moment after the pod's count.
    history.for_each_since(from, |sample| {
        let reading = &sample.reading;
        let Some(usage) = reading
            .usage_peak_bytes()
            .filter(|_| sample.at <= kill + 100)
        else {
            return;
        };
        if sample.at <= from {
            points.clear();
        }
        let working_set = reading.working_set_peak_bytes();
        points.push(Point {
            at: sample.at.max(from),
            span: sample.span,
            usage,
            working_set,
        });
        let total =
            [Field::Anon, Field::File, Field::Kernel, Field::Sock].map(|field| reading.get(field));
        let total = total.into_iter().flatten().fold(0, u64::saturating_add);
        if total > 0 && (total >= fullest || sample.at + OOM_TO_KILL_MS < kill) {
            (split, fullest) = (Some(MemorySplit::of(reading)), total);
        }
    });
    OomEvidence {
        peak_bytes: points.iter().map(|point| point.usage).max(),
        growth_bytes_per_second: growth(&points),
        split,
        timeline: timeline(&points, kill),
        ..OomEvidence::default()
    }
}

/// From the last point near the minute's low to the last near its high.
fn growth(points: &[Point]) -> Option<f64> {
    let highest = points.iter().map(|point| point.usage).max()?;
    let is_near_top = |point: &Point| point.usage >= highest - highest / 50;
    let top = points.iter().rposition(is_near_top)?;
    let lowest = points[..=top].iter().map(|point| point.usage).min()?;
    let low = points[..top]
        .iter()
        .rposition(|point| point.usage <= lowest + (highest - lowest) / 20)?;
    // Time spent pressed against the limit is not growth, and nor is the idle time before it began.
    let top = points[low + 1..].iter().find(|point| is_near_top(point))?;
    let (low, next) = (&points[low], &points[low + 1]);
    let began = low.at.max(next.at.saturating_sub(next.span.max(100)));
    let seconds = millis_to_seconds(top.at.checked_sub(began).filter(|&millis| millis > 0)?);
    Some((top.usage.saturating_sub(low.usage) as f64 / seconds).round())
}

fn timeline(points: &[Point], kill: Millis) -> Vec<MemoryPoint> {
    let is_same_second = |a: &Point, b: &Point| b.at + 2000 < kill && a.at / 1000 == b.at / 1000;
    let highest = points
        .chunk_by(is_same_second)
        .filter_map(|second| second.iter().max_by_key(|point| point.usage));
    let point = |point: &Point| MemoryPoint {
        offset_seconds: (point.at as f64 - kill as f64) / 1000.0,
        usage_bytes: point.usage,
        working_set_bytes: point.working_set,
    };
    highest.map(point).collect()
}
