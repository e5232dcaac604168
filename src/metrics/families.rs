//! Every metric family of a container, pod or other cgroup. docs/metrics.md is made from this table.

use self::Profile::{Default, Full, Minimal};
use super::text::Value::{self, Count, Real};
use crate::model::Field::{self, *};
use crate::model::{Cgroup, ConditionKind, OomCount, millis_to_seconds, usec_to_seconds};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, std::default::Default, clap::ValueEnum,
)]
pub enum Profile {
    /// At most 28 series for a one-container pod
    Minimal,
    /// At most 100
    #[default]
    Default,
    /// Adds I/O, weights and bursts
    Full,
}

pub enum Source {
    Gauge(fn(&Cgroup) -> Option<Value>),
    Counter(fn(&Cgroup) -> Option<Value>),
    /// A counter for each value of the `event` label.
    Events(&'static [(&'static str, Field)]),
    Info,
    CpuHistogram,
    OomIncidents,
    OomCause,
    /// A gauge about a pod's latest kill.
    LastOom(fn(&OomCount) -> Option<Value>),
    Eviction,
}

pub struct Family {
    pub suffix: &'static str,
    /// The smallest profile that has it, for containers, pods and other cgroups. `None` where it does not exist.
    pub profiles: [Option<Profile>; 3],
    pub source: Source,
    pub help: &'static str,
}

macro_rules! gauge {
    ($field:ident) => {
        Source::Gauge(|cgroup| cgroup.kernel.get($field).map(Count))
    };
    (|$cgroup:ident| $real:expr) => {
        Source::Gauge(|$cgroup| $real.map(Real))
    };
}

macro_rules! counter {
    ($field:ident) => {
        Source::Counter(|cgroup| cgroup.kernel.get($field).map(Count))
    };
    (seconds $field:ident) => {
        Source::Counter(|cgroup| cgroup.kernel.get($field).map(usec_to_seconds).map(Real))
    };
}

const MIN: Option<Profile> = Some(Minimal);
const DEF: Option<Profile> = Some(Default);
const ALL: Option<Profile> = Some(Full);

const fn family(
    suffix: &'static str,
    profiles: [Option<Profile>; 3],
    source: Source,
    help: &'static str,
) -> Family {
    Family {
        suffix,
        profiles,
        source,
        help,
    }
}

fn is_unready(cgroup: &Cgroup) -> bool {
    (cgroup.named_pod.as_ref())
        .is_some_and(|pod| !pod.is_finished() && pod.condition(ConditionKind::Unready).is_some())
}

const EVENTS: &[(&str, Field)] = &[
    ("low", EventsLow),
    ("high", EventsHigh),
    ("max", EventsMax),
    ("oom", EventsOom),
    ("oom_kill", EventsOomKill),
    ("oom_group_kill", EventsOomGroupKill),
];
const LOCAL_EVENTS: &[(&str, Field)] = &[
    ("high", LocalEventsHigh),
    ("max", LocalEventsMax),
    ("oom", LocalEventsOom),
];

#[rustfmt::skip]
pub static FAMILIES: &[Family] = &[
    family("info", [MIN, MIN, None], Source::Info,
        "Always 1. Containers add container_id and image; pods add qos_class, workload and workload_type."),
    family("unready", [None, MIN, None], gauge!(|c| is_unready(c).then_some(1.0)),
        "Always 1, while the pod is not ready. Absent otherwise."),
    family("start_time_seconds", [DEF, None, None], gauge!(|c| c.started.map(|time| time.as_second() as f64)),
        "When the container started, in Unix time."),
    family("slowed_interval_seconds", [MIN, DEF, DEF], gauge!(|c| c.window.slowed_interval_seconds),
        "The longest time between its samples in the trailing window. Absent unless the CPU budget slowed them; peaks may then be means over this long."),
    family("cpu_usage_seconds_total", [MIN, MIN, MIN], counter!(seconds UsageUsec),
        "CPU time used."),
    family("cpu_periods_total", [MIN, DEF, DEF], counter!(NrPeriods),
        "Quota periods in which it was active. It stands still with no quota, and while idle."),
    family("cpu_throttled_periods_total", [MIN, DEF, DEF], counter!(NrThrottled),
        "Periods in which its own quota ran out."),
    family("cpu_throttled_seconds_total", [MIN, DEF, DEF], counter!(seconds ThrottledUsec),
        "Time held by its own quota, summed over CPUs."),
    family("cpu_held_seconds_total", [MIN, DEF, DEF], Source::Counter(|c| c.held_seconds.map(Real)),
        "Time held by its own or an ancestor's quota, summed over CPUs. It is not unmet demand."),
    family("cpu_throttle_ratio", [MIN, DEF, DEF], gauge!(|c| c.window.throttle_ratio),
        "Throttled over active periods in the trailing window. Absent with no active period."),
    family("cpu_usage_peak_cores", [MIN, DEF, DEF], gauge!(|c| c.window.cpu_peak_cores),
        "The highest CPU use of one sample in the trailing window."),
    family("cpu_demand_cores", [MIN, ALL, ALL], gauge!(|c| c.window.demand_cores),
        "The best estimate of mean demand over the trailing window. It is a guess while cpu_saturated is 1."),
    family("cpu_demand_high_cores", [DEF, ALL, ALL], gauge!(|c| c.window.cpu.map(|cpu| cpu.demand_high_cores)),
        "The most that mean demand can be. The least is the CPU use."),
    family("cpu_saturated", [DEF, ALL, ALL], gauge!(|c| c.window.cpu.map(|cpu| f64::from(cpu.saturated))),
        "1 while its backlog does not clear under a quota, else 0."),
    family("cpu_burst_size_seconds", [DEF, ALL, ALL], gauge!(|c| c.window.cpu.and_then(|cpu| cpu.burst_seconds)),
        "The CPU time of a typical burst in the trailing window. Absent while saturated."),
    family("cpu_burst_cpus", [DEF, ALL, ALL], gauge!(|c| c.window.cpu.map(|cpu| cpu.burst_cpus)),
        "How many CPUs its widest burst in the trailing window was seen to want."),
    family("cpu_burst_limit_cores", [DEF, ALL, ALL], gauge!(|c| c.window.cpu.map(|cpu| cpu.burst_limit_cores)),
        "The CPU limit that the bursts of the trailing window fit in or, while saturated, the next one to try."),
    family("cpu_stalled_seconds_total", [MIN, DEF, ALL], Source::Counter(|c| c.kernel.get(StalledMs).map(millis_to_seconds).map(Real)),
        "Wall time in which it had work and a quota held it, since the agent first saw it."),
    family("cpu_stall_peak_seconds", [DEF, ALL, ALL], gauge!(|c| c.window.cpu.map(|cpu| cpu.worst_stall_seconds)),
        "The longest that a quota stalled one burst in the trailing window, counted up to 10 s."),
    family("cpu_delayed_ratio", [DEF, ALL, ALL], gauge!(|c| c.window.cpu.map(|cpu| cpu.delayed_share)),
        "The share of its work that a quota delayed in the trailing window."),
    family("cpu_throttle_harm", [MIN, ALL, ALL], gauge!(|c| c.window.cpu.map(|cpu| f64::from(cpu.quota_harm as u8))),
        "What quotas did to its slowest work in the trailing window: 0 nothing, 1 slight harm, 2 serious harm."),
    family("cpu_sampled_cores", [DEF, None, None], Source::CpuHistogram,
        "CPU use, one observation per 100 ms. The bucket with bound 0 counts idle time."),
    family("cpu_limit_cores", [MIN, DEF, DEF], gauge!(|c| c.kernel.cpu_limit_cores()),
        "The quota in cpu.max over its period. Absent when unlimited."),
    family("cpu_request_cores", [MIN, DEF, None], gauge!(|c| c.requests.cpu_cores),
        "The CPU request in the pod's spec."),
    family("cpu_at_limit_seconds_total", [DEF, None, None], Source::Counter(|c| c.kernel.get(AtLimitMs).map(millis_to_seconds).map(Real)),
        "Time in which it used all of its limit's whole cores, or with no quota of its cpuset, for three periods in a row or more. A runtime may then queue work unthrottled."),
    family("cpuset_cpus", [DEF, ALL, ALL], gauge!(CpusetCpus),
        "How many CPUs it may run on. Absent without the cpuset controller."),
    family("cpu_weight", [ALL, ALL, ALL], gauge!(CpuWeight),
        "cpu.weight."),
    family("cpu_max_burst_seconds", [ALL, ALL, ALL], gauge!(|c| c.kernel.get(CpuMaxBurstUsec).map(usec_to_seconds)),
        "cpu.max.burst."),
    family("cpu_bursts_total", [ALL, ALL, ALL], counter!(NrBursts),
        "Periods in which it drew on its burst allowance."),
    family("cpu_burst_seconds_total", [ALL, ALL, ALL], counter!(seconds BurstUsec),
        "CPU time used above the quota."),
    family("cpu_pressure_seconds_total", [DEF, ALL, DEF], counter!(seconds CpuSomeUsec),
        "Time in which some task waited for a CPU. It includes time held by a quota."),
    family("cpu_pressure_full_seconds_total", [DEF, ALL, ALL], counter!(seconds CpuFullUsec),
        "Time in which it had work and none of it ran. It includes time held by a quota."),
    family("memory_usage_bytes", [MIN, DEF, DEF], gauge!(MemoryCurrent),
        "memory.current, which includes page cache."),
    family("memory_working_set_bytes", [MIN, MIN, MIN], Source::Gauge(|c| c.kernel.working_set_bytes().map(Count)),
        "Usage less inactive_file, as the kubelet computes it."),
    family("memory_working_set_peak_bytes", [MIN, MIN, DEF], Source::Gauge(|c| c.window.working_set_peak_bytes.map(Count)),
        "The highest working set in the trailing window."),
    family("memory_unreclaimable_peak_bytes", [MIN, DEF, ALL], Source::Gauge(|c| c.window.unreclaimable_peak_bytes.map(Count)),
        "The most memory that could not be reclaimed in the trailing window: all but page cache and reclaimable slab."),
    family("memory_growth_bytes_per_second", [DEF, None, ALL], gauge!(|c| c.unbounded_growth().map(|it| it.bytes_per_second)),
        "How fast the memory that cannot be reclaimed is rising. Absent unless it rises in a straight line, with no limit."),
    family("memory_growth_duration_seconds", [DEF, None, ALL], gauge!(|c| c.unbounded_growth().map(|it| it.grown_seconds)),
        "For how long it has risen so."),
    family("memory_leak_bytes_per_second", [DEF, None, ALL], gauge!(|c| c.called_leak().map(|leak| leak.bytes_per_second)),
        "How fast the memory that cannot be reclaimed is rising. Absent unless it is leaking."),
    family("memory_leak_time_to_limit_seconds", [DEF, None, ALL], gauge!(|c| c.called_leak().map(|leak| leak.seconds_to_limit)),
        "How long until a leak reaches memory.max, if it goes on as it has. Absent unless it is leaking."),
    family("memory_usage_lifetime_peak_bytes", [DEF, ALL, ALL], gauge!(MemoryPeak),
        "memory.peak: the highest usage since the cgroup was made."),
    family("memory_anon_bytes", [DEF, ALL, ALL], gauge!(Anon),
        "Anonymous memory, such as heaps and stacks."),
    family("memory_active_file_bytes", [DEF, ALL, ALL], gauge!(ActiveFile),
        "Page cache in recent use. It is reclaimable, yet part of the working set."),
    family("memory_inactive_file_bytes", [DEF, ALL, ALL], gauge!(InactiveFile),
        "Page cache that the working set leaves out."),
    family("memory_shmem_bytes", [DEF, ALL, ALL], gauge!(Shmem),
        "tmpfs and shared memory, which cannot be reclaimed without swap."),
    family("memory_slab_reclaimable_bytes", [DEF, ALL, ALL], gauge!(SlabReclaimable),
        "Kernel caches, such as dentries. They are reclaimable, yet part of the working set."),
    family("memory_file_refaults_total", [DEF, ALL, ALL], counter!(FileRefaults),
        "Pages of cache that were read again after the kernel had dropped them. It rises while a cache in use does not fit."),
    family("memory_kernel_bytes", [ALL, ALL, ALL], gauge!(Kernel),
        "Kernel memory, such as slabs and page tables."),
    family("memory_socket_bytes", [ALL, ALL, ALL], gauge!(Sock),
        "Network buffers."),
    family("memory_request_bytes", [MIN, DEF, None], Source::Gauge(|c| c.requests.memory_bytes.map(Count)),
        "The memory request in the pod's spec."),
    family("memory_min_bytes", [DEF, DEF, DEF], gauge!(MemoryMin),
        "memory.min. Absent when unlimited."),
    family("memory_low_bytes", [DEF, DEF, DEF], gauge!(MemoryLow),
        "memory.low. Absent when unlimited."),
    family("memory_high_bytes", [MIN, DEF, DEF], gauge!(MemoryHigh),
        "memory.high. Absent when unlimited."),
    family("memory_max_bytes", [MIN, MIN, MIN], gauge!(MemoryMax),
        "memory.max. Absent when unlimited."),
    family("memory_events_total", [DEF, DEF, DEF], Source::Events(EVENTS),
        "memory.events, by event: low, high, max, oom, oom_kill, oom_group_kill. oom_kill counts processes, some twice."),
    family("memory_local_events_total", [ALL, ALL, ALL], Source::Events(LOCAL_EVENTS),
        "memory.events.local, by event: high, max, oom. It leaves out descendants."),
    family("memory_pressure_seconds_total", [DEF, ALL, DEF], counter!(seconds MemorySomeUsec),
        "Time in which some task stalled on memory."),
    family("memory_swap_bytes", [DEF, ALL, ALL], gauge!(SwapCurrent),
        "memory.swap.current."),
    family("memory_swap_max_bytes", [ALL, ALL, ALL], gauge!(SwapMax),
        "memory.swap.max. Absent when unlimited."),
    family("oom_incidents_total", [MIN, MIN, MIN], Source::OomIncidents,
        "OOM episodes since the agent started. It starts at 0, carries across restarts, and outlives the pod by 10 minutes."),
    family("oom_cause_info", [None, MIN, None], Source::OomCause,
        "Always 1, for a pod that has had an OOM kill. cause says whose limit the latest was at."),
    family("oom_time_seconds", [None, DEF, None], Source::LastOom(|c| c.last_time.map(|time| Real(time.as_millisecond() as f64 / 1000.0))),
        "When the latest OOM kill in the pod was, in Unix time. Absent if it has had none."),
    family("oom_limit_bytes", [None, DEF, None], Source::LastOom(|c| c.last_limit_bytes.map(Count)),
        "The limit that the latest OOM kill in the pod was at. Absent if it has had none, or the node ran out."),
    family("evicted_time_seconds", [None, MIN, None], Source::Eviction,
        "When the kubelet evicted the pod, in Unix time, with the reason. It outlives the pod by up to 10 minutes."),
    family("io_pressure_seconds_total", [DEF, ALL, DEF], counter!(seconds IoSomeUsec),
        "Time in which some task stalled on I/O."),
    family("io_read_bytes_total", [ALL, ALL, ALL], counter!(IoReadBytes),
        "Bytes read, summed over block devices."),
    family("io_written_bytes_total", [ALL, ALL, ALL], counter!(IoWriteBytes),
        "Bytes written, summed over block devices."),
    family("io_reads_total", [ALL, ALL, ALL], counter!(IoReads),
        "Reads, summed over block devices."),
    family("io_writes_total", [ALL, ALL, ALL], counter!(IoWrites),
        "Writes, summed over block devices."),
    family("pids", [DEF, DEF, ALL], gauge!(PidsCurrent),
        "pids.current: processes and threads."),
    family("pids_max", [DEF, DEF, ALL], gauge!(PidsMax),
        "pids.max. Absent when unlimited."),
    family("pids_refused_forks_total", [DEF, DEF, ALL], counter!(PidsEventsMax),
        "Processes and threads that a pids limit refused. The pod's limit counts on the pod from Linux 6.11, and before on the container."),
];
