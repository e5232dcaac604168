//! Why a container was slow: its wall time, split between quotas, contention, reclaim and I/O.

mod contention;

use crate::model::cpu::{
    BurstPeaks, CpuEstimate, CpuStretch, CpuTotals, Demand, Harm, Quota, Quotas,
};
use crate::model::{
    Cgroup, CgroupId, Field, Millis, Neighbour, Sample, Slowdown, SlowdownCause, Subject,
    WallClock, WhatIf, millis_to_seconds, text, usec_to_seconds,
};
use crate::recorder::history::Passage;

pub use contention::NodeLoad;
use contention::{AT_LIMIT, Contention, Waiting};

/// Waiting is a cause only if it is this long, this much of the window, and this much of the time
/// in which the container had work.
const MIN_LOST_SECONDS: f64 = 0.1;
const MIN_SHARE_OF_WINDOW: f64 = 0.05;
const MIN_SHARE_OF_WORK: f64 = 0.15;
/// The limits to predict for, as parts of the way from today's to the one that is needed.
const WHAT_IF_STEPS: [f64; 4] = [0.25, 0.5, 0.75, 1.0];

/// One container between two times, under one CPU limit.
#[derive(Clone, Debug, Default)]
pub struct Stretch {
    pub id: CgroupId,
    pub subject: Subject,
    pub from: Millis,
    pub to: Millis,
    pub own: Passage,
    /// Its pod over the same time.
    pub pod: Option<Passage>,
    pub quotas: Quotas,
    /// A container with CPUs of its own has this limit in its spec, and no quota.
    pub spec_limit_cores: Option<f64>,
    /// Scraped counters show no bursts, so with them comes what the agent made of those: this, and the demand.
    pub scraped: Option<(CpuEstimate, f64)>,
}

impl Stretch {
    /// From two samples, with nothing known of the time between.
    pub fn between(cgroup: &Cgroup, first: Sample, last: Sample, pod_quota: Quota) -> Self {
        Self {
            id: cgroup.id,
            subject: cgroup.subject.clone(),
            from: first.at,
            to: last.at,
            quotas: Quotas {
                own: Quota::of(&last.reading),
                pod: pod_quota,
                is_inherited: false,
            },
            own: Passage::between(first, last),
            ..Self::default()
        }
    }

    pub fn seconds(&self) -> f64 {
        millis_to_seconds(self.to.saturating_sub(self.from))
    }

    pub fn spent(&self, field: Field) -> Option<f64> {
        let (first, last) = (&self.own.first.reading, &self.own.last.reading);
        last.rise(first, field).map(usec_to_seconds)
    }

    fn at_limit_seconds(&self) -> Option<f64> {
        let (first, last) = (&self.own.first.reading, &self.own.last.reading);
        let rise = last
            .get(Field::AtLimitMs)?
            .saturating_sub(first.get(Field::AtLimitMs).unwrap_or(0));
        Some(millis_to_seconds(rise))
    }

    /// The static CPU manager gives a container as many CPUs as its limit has cores, and from
    /// Kubernetes 1.33 no quota. Stored samples may lack the cpuset.
    fn pinned_cpus(&self) -> Option<f64> {
        let quota = self.quotas.own.limit_cores;
        let limit = quota
            .or(self.spec_limit_cores)
            .filter(|it| it.fract() == 0.0)?;
        let is_pinned = match self.own.last.reading.get(Field::CpusetCpus) {
            Some(cpus) => cpus as f64 == limit,
            None => {
                quota.is_none() && (0.9..=1.2).contains(&(self.own.peaks.work_ms / 100.0 / limit))
            }
        };
        is_pinned.then_some(limit)
    }

    /// False if [`explain`] will not ask for the node's load.
    pub fn may_have_waited(&self) -> bool {
        self.spent(Field::CpuSomeUsec) >= Some(MIN_SHARE_OF_WINDOW * self.seconds())
    }

    fn cpu_of(&self, passage: &Passage) -> Option<CpuStretch> {
        let totals = CpuTotals::between(&passage.first.reading, &passage.last.reading)?;
        let is_measured = passage.last.reading.get(Field::HeldUsec).is_some();
        (is_measured && self.to > self.from).then(|| CpuStretch {
            length_ms: (self.to - self.from) as f64,
            totals,
            peaks: passage.peaks,
            level_sum: passage.level_sum,
            open_burst: BurstPeaks::open_at(self.to, &passage.last),
            quota: self.quotas.binding(&totals),
        })
    }

    /// A quota that containers share must fit the bursts of them all.
    fn under_binding_quota(&self, own: CpuStretch) -> CpuStretch {
        let pod = self.pod.as_ref().and_then(|pod| self.cpu_of(pod));
        match pod.filter(|_| self.quotas.is_held_from_above(&own.totals)) {
            Some(pod) => CpuStretch {
                quota: own.quota,
                ..pod
            },
            None => own,
        }
    }

    fn unknowns(&self) -> Vec<String> {
        let lacks = |field| self.own.last.reading.get(field).is_none();
        let mut unknowns = Vec::new();
        if lacks(Field::HeldUsec) {
            unknowns
                .push("The cpu controller is off here, so time held by a quota is not measured.");
        } else if lacks(Field::LocalThrottledUsec) && self.scraped.is_none() {
            unknowns.push(
                "This kernel has no cpu.stat.local (Linux 6.6), so the pod's throttled time is \
                 shared out by CPU use, and time held by both quotas at once may count twice.",
            );
        }
        if lacks(Field::CpuSomeUsec) {
            unknowns.push(
                "This kernel has no pressure files (boot with psi=1), so time lost to contention, \
                 memory reclaim and I/O is not measured, and stalls are overestimated.",
            );
        }
        let slowed = self.own.slowed_interval.map(|interval| {
            format!(
                "To stay within its CPU budget the agent sampled this only every {}, so shorter \
                 bursts and spikes may look lower than they were.",
                text::seconds(millis_to_seconds(interval))
            )
        });
        unknowns
            .into_iter()
            .map(str::to_owned)
            .chain(slowed)
            .collect()
    }
}

/// `load` is asked for only if the container waited for a CPU.
pub fn explain<'a>(
    stretch: &Stretch,
    wall: WallClock,
    load: impl FnOnce() -> &'a NodeLoad,
) -> Slowdown {
    let seconds = stretch.seconds();
    let ran = stretch.spent(Field::UsageUsec).unwrap_or(0.0);
    let own = stretch.cpu_of(&stretch.own);
    let bound = own.map(|own| stretch.under_binding_quota(own));
    let stalled = own.map(|own| own.totals.bursts.stalled_ms / 1000.0);
    let contention = contention(stretch, stalled.unwrap_or(0.0), load);
    let mut demand = match stretch.scraped {
        Some((cpu, cores)) => Some(Demand {
            cores,
            low_cores: cpu.demand_low_cores,
            high_cores: cpu.demand_high_cores,
            is_saturated: cpu.saturated,
        }),
        None => own.map(|own| own.demand()),
    };
    // The first reading of pressure may be from some seconds before the stretch.
    let waited = |field| Some(stretch.spent(field)?.min(seconds));
    let mut slowdown = Slowdown {
        id: stretch.id,
        subject: stretch.subject.clone(),
        start: wall.time(stretch.from),
        seconds,
        ran_seconds: ran,
        contention_seconds: contention.as_ref().map(|waited| waited.share * seconds),
        memory_seconds: waited(Field::MemorySomeUsec),
        io_seconds: waited(Field::IoSomeUsec),
        limit_cores: own.map_or(stretch.quotas.own, |own| own.quota).limit_cores,
        at_limit_seconds: stretch.at_limit_seconds(),
        exclusive_cpus: contention.as_ref().and_then(|it| it.exclusive_cpus),
        is_since_resize: stretch.own.is_since_resize,
        unknowns: stretch.unknowns(),
        ..Slowdown::default()
    };
    if let Some(own) = own {
        let own_ms = stretch.quotas.own_held_ms(&own.totals);
        slowdown.own_quota_seconds = Some(own_ms / 1000.0);
        slowdown.pod_quota_seconds = Some((own.totals.held_ms - own_ms) / 1000.0);
    }
    let harm = |own: &CpuStretch| {
        stretch
            .scraped
            .map_or(own.harm(), |(cpu, _)| cpu.quota_harm)
    };
    let quota = own.filter(|own| harm(own) > Harm::None).map(|own| {
        let cause = if stretch.quotas.is_held_from_above(&own.totals) {
            SlowdownCause::PodQuota
        } else {
            SlowdownCause::OwnQuota
        };
        (cause, stalled)
    });
    let lost;
    (slowdown.cause, lost) = cause(&slowdown, quota);

    if let Some(contention) = contention.filter(|waited| matters(waited.share * seconds, &slowdown))
    {
        demand = demand.map(|demand| contention.demand(demand));
        slowdown.neighbours = contention.neighbours;
    }
    slowdown.demand_cores = demand.map(|demand| demand.cores);
    if let (Some((cpu, _)), Some(demand)) = (stretch.scraped, demand) {
        slowdown.cpu = Some(with_demand(cpu, demand));
    } else if let (Some(own), Some(bound), Some(demand)) = (own, bound, demand) {
        slowdown.cpu = Some(with_demand(estimate(&own, &bound), demand));
        slowdown.burst_model = bound.bursts();
        slowdown.what_if = quota.map(|_| what_if(&bound)).unwrap_or_default();
    }
    // Refaults and swap-ins stall on memory and on I/O at once.
    let blocked = (slowdown
        .memory_seconds
        .into_iter()
        .chain(slowdown.io_seconds))
    .reduce(f64::max);
    let parts = [stalled, slowdown.contention_seconds, blocked];
    slowdown.stalled_share = (parts.into_iter().flatten().reduce(|a, b| a + b))
        .filter(|_| seconds > 0.0)
        .map(|lost| (lost / seconds).min(1.0));
    slowdown.summary = summary(&slowdown, lost);
    slowdown
}

fn contention<'a>(
    stretch: &Stretch,
    quota_stall_seconds: f64,
    load: impl FnOnce() -> &'a NodeLoad,
) -> Option<Contention> {
    let seconds = stretch.seconds().max(0.001);
    // CPU pressure includes the time held by a quota.
    let share =
        |field| Some(((stretch.spent(field)? - quota_stall_seconds) / seconds).clamp(0.0, 1.0));
    let some = share(Field::CpuSomeUsec)?;
    let waiting = Waiting {
        id: stretch.id,
        used_cores: stretch.spent(Field::UsageUsec).unwrap_or(0.0) / seconds,
        limit_cores: (stretch.quotas.own.limit_cores).or(stretch.spec_limit_cores),
        pinned_cpus: stretch.pinned_cpus(),
        some,
        full: share(Field::CpuFullUsec).unwrap_or(0.0),
    };
    Some(if some < MIN_SHARE_OF_WINDOW {
        waiting.against(&NodeLoad::default())
    } else {
        waiting.against(load())
    })
}

/// Pressure is wall time, so it is set against the wall time that it ran, on however many CPUs.
fn matters(lost: f64, slowdown: &Slowdown) -> bool {
    let had_work = (slowdown.ran_seconds + lost).min(slowdown.seconds);
    lost >= MIN_LOST_SECONDS
        .max(slowdown.seconds * MIN_SHARE_OF_WINDOW)
        .max(had_work * MIN_SHARE_OF_WORK)
}

/// The cause that cost the most wall time, and that time. `quota` is set if one did harm.
fn cause(slowdown: &Slowdown, quota: Option<(SlowdownCause, Option<f64>)>) -> (SlowdownCause, f64) {
    // One that gets its whole limit would get no more for waiting less.
    let allowed = slowdown.limit_cores.map(|cores| cores * slowdown.seconds);
    let is_at_limit = allowed.is_some_and(|allowed| slowdown.ran_seconds >= AT_LIMIT * allowed);
    if let Some((cause, Some(lost))) = quota.filter(|_| is_at_limit) {
        return (cause, lost);
    }
    let memory = slowdown.memory_seconds;
    // Reclaim is the reason for the I/O that it causes.
    let io = (slowdown.io_seconds).filter(|&io| memory.is_none_or(|memory| memory < io * 0.8));
    let waits = [
        (SlowdownCause::Io, io),
        (SlowdownCause::Contention, slowdown.contention_seconds),
        (SlowdownCause::MemoryReclaim, memory),
    ];
    let waits =
        (waits.into_iter()).filter(|(_, lost)| lost.is_some_and(|lost| matters(lost, slowdown)));
    let worst = (waits.chain(quota))
        .filter_map(|(cause, lost)| Some((cause, lost?)))
        .max_by(|a, b| a.1.total_cmp(&b.1));
    worst.unwrap_or(match slowdown.contention_seconds {
        Some(_) => (SlowdownCause::None, 0.0),
        None => (SlowdownCause::Unknown, 0.0),
    })
}

fn estimate(own: &CpuStretch, bound: &CpuStretch) -> CpuEstimate {
    let bursts = bound.estimate();
    CpuEstimate {
        burst_seconds: bursts.burst_seconds,
        burst_cpus: bursts.burst_cpus,
        burst_limit_cores: bursts.burst_limit_cores,
        ..own.estimate()
    }
}

fn with_demand(cpu: CpuEstimate, demand: Demand) -> CpuEstimate {
    CpuEstimate {
        saturated: demand.is_saturated,
        demand_low_cores: demand.low_cores,
        demand_high_cores: demand.high_cores,
        ..cpu
    }
}

fn what_if(stretch: &CpuStretch) -> Vec<WhatIf> {
    let needed = stretch.estimate().burst_limit_cores;
    let predict = |part: f64| {
        let today = stretch.quota.limit_cores?;
        let limit_cores = super::sizing::round_cores_up(today + (needed - today) * part);
        Some(WhatIf {
            limit_cores,
            delayed_share: stretch.delayed_share_at(limit_cores)?,
        })
    };
    let mut rows: Vec<WhatIf> = WHAT_IF_STEPS.into_iter().filter_map(predict).collect();
    rows.dedup_by_key(|row| row.limit_cores);
    rows
}

fn summary(slowdown: &Slowdown, lost: f64) -> String {
    let limit = slowdown
        .limit_cores
        .map(|cores| format!(" of {}", text::cpu_amount(cores)));
    let (limit, lost) = (limit.unwrap_or_default(), text::seconds(lost));
    let outcome = match slowdown.cause {
        SlowdownCause::OwnQuota => format!("was held for {lost} by its own CPU limit{limit}"),
        SlowdownCause::PodQuota => format!("was held for {lost} by its pod's CPU limit{limit}"),
        SlowdownCause::Contention => match slowdown.neighbours.first() {
            Some(Neighbour { subject, cpu_cores }) => format!(
                "waited {lost} for a CPU; the busiest neighbour was {subject}, at {}",
                text::cpu_amount(*cpu_cores)
            ),
            None if slowdown.exclusive_cpus.is_some() => {
                format!("waited {lost} for one of its own CPUs")
            }
            None => format!("waited {lost} for a CPU"),
        },
        SlowdownCause::MemoryReclaim => format!("stalled for {lost} in memory reclaim"),
        SlowdownCause::Io => format!("stalled for {lost} on I/O"),
        SlowdownCause::None => "lost next to no time; resources were not the problem".to_owned(),
        SlowdownCause::Unknown => {
            "was not held by a quota; this kernel does not measure other waiting".to_owned()
        }
    };
    let (window, ran) = (
        text::seconds(slowdown.seconds),
        text::seconds(slowdown.ran_seconds),
    );
    format!(
        "In {window}, {} ran for {ran} and {outcome}.",
        slowdown.subject
    )
}

#[cfg(test)]
mod tests;
