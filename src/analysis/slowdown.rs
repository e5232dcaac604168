//! Why a container was slow: its time, split between quotas, contention, reclaim and I/O.

use crate::model::text;
use crate::model::{
    CgroupId, Field, Millis, Neighbour, Reading, Slowdown, SlowdownCause, Subject, WallClock,
    millis_to_seconds, usec_to_seconds,
};
use crate::recorder::throttle::has_same_quota;

/// Lost time is a cause only if it is at least this long, this much of the window, and this much
/// of the time that the container wanted to run.
const MIN_LOST_SECONDS: f64 = 0.1;
const MIN_SHARE_OF_WINDOW: f64 = 0.01;
const MIN_SHARE_OF_WORK: f64 = 0.15;
const MAX_NEIGHBOURS: usize = 3;

/// One container between two times.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub id: CgroupId,
    pub subject: Subject,
    pub from: Millis,
    pub to: Millis,
    pub first: Reading,
    pub last: Reading,
    /// Its pod's latest numbers.
    pub pod: Option<Reading>,
    pub inherits_pod_quota: bool,
}

impl Stretch {
    pub fn seconds(&self) -> f64 {
        millis_to_seconds(self.to.saturating_sub(self.from))
    }

    pub fn spent(&self, field: Field) -> Option<f64> {
        self.last.rise(&self.first, field).map(usec_to_seconds)
    }

    fn quota_seconds(&self) -> Option<(f64, f64)> {
        let held = self.spent(Field::HeldUsec)?;
        let own = match &self.pod {
            _ if self.inherits_pod_quota => 0.0,
            Some(pod) if has_same_quota(&self.last, pod) => held,
            _ => self.spent(Field::ThrottledUsec).unwrap_or(0.0).min(held),
        };
        Some((own, held - own))
    }

    /// CPU pressure includes time held by quota, so that comes off. `full` leaves out the waiting
    /// that a container causes itself by running more threads than there are CPUs.
    fn contention_seconds(&self) -> Option<f64> {
        let waiting = self
            .spent(Field::CpuFullUsec)
            .or(self.spent(Field::CpuSomeUsec))?;
        Some((waiting - self.spent(Field::HeldUsec).unwrap_or(0.0)).max(0.0))
    }

    fn unknowns(&self) -> Vec<String> {
        let lacks = |field| self.last.get(field).is_none();
        let mut unknowns = Vec::new();
        if lacks(Field::HeldUsec) {
            unknowns
                .push("The cpu controller is off here, so time held by a quota is not measured.");
        } else if lacks(Field::LocalThrottledUsec) {
            unknowns.push(
                "This kernel has no cpu.stat.local (Linux 6.6), so the pod's throttled time is shared out by \
                 CPU use, and time held by both quotas at once may count twice.",
            );
        }
        if lacks(Field::CpuSomeUsec) {
            unknowns.push(
                "This kernel has no pressure files (boot with psi=1), so time lost to contention, memory \
                 reclaim and I/O is not measured.",
            );
        }
        unknowns.into_iter().map(str::to_owned).collect()
    }
}

/// `workloads` gives every container's and service's CPU use, and is asked only if there was contention.
pub fn explain(
    stretch: &Stretch,
    wall: WallClock,
    workloads: impl FnOnce() -> Vec<(CgroupId, Neighbour)>,
) -> Slowdown {
    let (seconds, ran) = (
        stretch.seconds(),
        stretch.spent(Field::UsageUsec).unwrap_or(0.0),
    );
    let (own, pod) = stretch.quota_seconds().unzip();
    let contention = stretch.contention_seconds();
    let memory = stretch.spent(Field::MemorySomeUsec);
    let io = stretch.spent(Field::IoSomeUsec);
    let matters = |lost: f64| {
        lost >= MIN_LOST_SECONDS
            .max(seconds * MIN_SHARE_OF_WINDOW)
            .max((ran + lost) * MIN_SHARE_OF_WORK)
    };
    let candidates = [
        (SlowdownCause::Io, io),
        (SlowdownCause::Contention, contention),
        (SlowdownCause::MemoryReclaim, memory),
        (SlowdownCause::PodQuota, pod),
        (SlowdownCause::OwnQuota, own),
    ];
    let worst = (candidates
        .into_iter()
        .filter_map(|(cause, lost)| Some((cause, lost?))))
    .max_by(|a, b| a.1.total_cmp(&b.1))
    .filter(|&(_, lost)| matters(lost));
    let (cause, lost) = match worst {
        // Refaults and swap-ins stall on memory and on I/O at once; the reclaim is the reason.
        Some((SlowdownCause::Io, io)) if memory.is_some_and(|memory| memory >= io * 0.8) => {
            (SlowdownCause::MemoryReclaim, memory.unwrap_or(io))
        }
        Some(worst) => worst,
        None if contention.is_none() => (SlowdownCause::Unknown, 0.0),
        None => (SlowdownCause::None, 0.0),
    };

    let mut neighbours = if contention.is_some_and(matters) {
        workloads()
    } else {
        Vec::new()
    };
    neighbours.retain(|(id, neighbour)| *id != stretch.id && neighbour.cpu_cores >= 0.01);
    neighbours.sort_by(|a, b| b.1.cpu_cores.total_cmp(&a.1.cpu_cores));
    let neighbours: Vec<_> = neighbours
        .into_iter()
        .take(MAX_NEIGHBOURS)
        .map(|(_, neighbour)| neighbour)
        .collect();
    Slowdown {
        id: stretch.id,
        subject: stretch.subject.clone(),
        start: wall.time(stretch.from),
        seconds,
        cause,
        summary: summary(stretch, cause, lost, ran, neighbours.first()),
        ran_seconds: ran,
        own_quota_seconds: own,
        pod_quota_seconds: pod,
        contention_seconds: contention,
        memory_seconds: memory,
        io_seconds: io,
        demand_cores: stretch
            .spent(Field::HeldUsec)
            .filter(|_| seconds > 0.0)
            .map(|held| (ran + held) / seconds),
        neighbours,
        unknowns: stretch.unknowns(),
    }
}

fn summary(
    stretch: &Stretch,
    cause: SlowdownCause,
    lost: f64,
    ran: f64,
    neighbour: Option<&Neighbour>,
) -> String {
    let limit = |reading: Option<&Reading>| {
        reading
            .and_then(Reading::cpu_limit_cores)
            .map(|cores| format!(" of {}", text::cores(cores)))
            .unwrap_or_default()
    };
    let lost = text::seconds(lost);
    let outcome = match cause {
        SlowdownCause::OwnQuota => {
            format!(
                "was held for {lost} by its own CPU limit{}",
                limit(Some(&stretch.last))
            )
        }
        SlowdownCause::PodQuota => {
            format!(
                "was held for {lost} by its pod's CPU limit{}",
                limit(stretch.pod.as_ref())
            )
        }
        SlowdownCause::Contention => match neighbour {
            Some(busiest) => format!(
                "waited {lost} for a CPU; the busiest neighbour was {}, at {}",
                busiest.subject,
                text::cores(busiest.cpu_cores)
            ),
            None => format!("waited {lost} for a CPU"),
        },
        SlowdownCause::MemoryReclaim => format!("stalled for {lost} in memory reclaim"),
        SlowdownCause::Io => format!("stalled for {lost} on I/O"),
        SlowdownCause::None => "lost next to no time; resources were not the problem".to_owned(),
        SlowdownCause::Unknown => {
            "was not held by a quota; this kernel does not measure other waiting".to_owned()
        }
    };
    let (window, ran) = (text::seconds(stretch.seconds()), text::seconds(ran));
    format!(
        "In {window}, {} ran for {ran} and {outcome}.",
        stretch.subject
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use Field::*;

    /// Ten seconds in which each field rose by so many seconds.
    fn verdict(rises: &[(Field, f64)], quotas: [Option<u64>; 2]) -> Slowdown {
        let quota = |usec: Option<u64>| {
            let mut reading = Reading::from([(CpuPeriodUsec, 100_000)]);
            reading.set(CpuQuotaUsec, usec);
            reading
        };
        let (mut first, mut last) = (Reading::default(), quota(quotas[0]));
        for &(field, seconds) in rises {
            first.set(field, Some(0));
            last.set(field, Some((seconds * 1e6) as u64));
        }
        let pod = Some(quota(quotas[1]));
        let subject = Subject::default();
        let stretch = Stretch {
            id: 1,
            subject,
            from: 0,
            to: 10_000,
            first,
            last,
            pod,
            inherits_pod_quota: false,
        };
        let workload = |id, name: &str, cpu_cores| {
            (
                id,
                Neighbour {
                    subject: Subject {
                        cgroup: name.into(),
                        ..Subject::default()
                    },
                    cpu_cores,
                },
            )
        };
        explain(&stretch, WallClock::default(), || {
            vec![
                workload(1, "itself", 3.0),
                workload(2, "quiet", 0.1),
                workload(3, "hog", 1.8),
            ]
        })
    }

    const HELD: [(Field, f64); 5] = [
        (UsageUsec, 5.0),
        (HeldUsec, 4.8),
        (ThrottledUsec, 1.9),
        (CpuSomeUsec, 4.9),
        (CpuFullUsec, 4.9),
    ];

    #[test]
    fn pressure_from_a_quota_is_not_contention() {
        let slowdown = verdict(&HELD, [Some(50_000), Some(50_000)]);
        assert_eq!(
            (slowdown.cause, slowdown.own_quota_seconds),
            (SlowdownCause::OwnQuota, Some(4.8))
        );
        assert!(slowdown.contention_seconds.unwrap() < 0.11 && slowdown.neighbours.is_empty());
        assert!((slowdown.demand_cores.unwrap() - 0.98).abs() < 1e-9);
    }

    #[test]
    fn a_tighter_pod_quota_is_named() {
        assert_eq!(
            verdict(&HELD, [Some(80_000), Some(50_000)]).cause,
            SlowdownCause::PodQuota
        );
    }

    #[test]
    fn starvation_names_the_busiest_neighbour() {
        let slowdown = verdict(
            &[
                (UsageUsec, 0.5),
                (HeldUsec, 0.0),
                (CpuSomeUsec, 9.0),
                (CpuFullUsec, 9.0),
            ],
            [None; 2],
        );
        assert_eq!(slowdown.cause, SlowdownCause::Contention);
        assert_eq!(
            slowdown
                .neighbours
                .iter()
                .map(|n| &*n.subject.cgroup)
                .collect::<Vec<_>>(),
            ["hog", "quiet"]
        );
    }

    #[test]
    fn more_threads_than_cpus_is_no_neighbours_fault() {
        let rises = [
            (UsageUsec, 19.5),
            (HeldUsec, 0.0),
            (CpuSomeUsec, 10.0),
            (CpuFullUsec, 0.2),
        ];
        assert_eq!(verdict(&rises, [None; 2]).cause, SlowdownCause::None);
    }

    #[test]
    fn reclaim_and_io_are_told_apart() {
        let stalled = |memory, io| {
            let rises = [
                (UsageUsec, 1.0),
                (CpuSomeUsec, 0.0),
                (MemorySomeUsec, memory),
                (IoSomeUsec, io),
            ];
            verdict(&rises, [None; 2]).cause
        };
        assert_eq!(
            [stalled(5.0, 5.5), stalled(0.1, 5.5)],
            [SlowdownCause::MemoryReclaim, SlowdownCause::Io]
        );
    }

    #[test]
    fn without_pressure_files_it_says_what_it_cannot_know() {
        let slowdown = verdict(&[(UsageUsec, 0.5), (HeldUsec, 0.0)], [None; 2]);
        assert_eq!(
            (slowdown.cause, slowdown.contention_seconds),
            (SlowdownCause::Unknown, None)
        );
        assert!(
            slowdown.unknowns[0].contains("cpu.stat.local")
                && slowdown.unknowns[1].contains("psi=1")
        );
    }
}
