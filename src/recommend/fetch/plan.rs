//! Every series that is read about a pod: from which metric, how, and only when.

use Fold::*;
use Need::*;

use crate::recommend::series::Signal::{self, *};
use crate::recommend::series::Source::{self, Agent, Application, Cadvisor, StateMetrics};

pub const AGENT_USAGE: &str = "cgsight_container_cpu_usage_seconds_total";
pub const CADVISOR_USAGE: &str = "container_cpu_usage_seconds_total";
/// A container that never restarts has the reason in its present state, and any other in its last.
pub const ENDED_BY_OOM: [&str; 4] = [
    "kube_pod_container_status_terminated_reason",
    "kube_pod_init_container_status_terminated_reason",
    "kube_pod_container_status_last_terminated_reason",
    "kube_pod_init_container_status_last_terminated_reason",
];
pub const OOM_KILLED: &str = r#"reason="OOMKilled""#;
const CPU: &str = r#"resource="cpu""#;
const MEMORY: &str = r#"resource="memory""#;
const HIGH: &str = r#"event="high""#;
const HEAP: &str = r#"area="heap""#;
const NOT_HEAP: &str = r#"area="nonheap""#;
const OTEL_HEAP: &str = r#"jvm_memory_type="heap""#;
const OLD_POOLS: &str = r#"pool=~".*(Old|Tenured|Survivor|ZHeap|Shenandoah).*""#;
const OOM: &str = r#"event="oom""#;

/// How a metric's samples are reduced in the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    StepRate,
    /// For counters that mostly stand still, whose zeros need not travel.
    StepRateIfMoving,
    /// For a share of time that matters only from a hundredth on.
    StepRateIfNotable,
    StepMax,
    StepMaxIfPositive,
    StepMin,
    StepImages,
    PeriodMax,
    /// The periods in which two series of one container have rates far apart.
    PeriodDisagreement,
    SliceMax,
    SliceLast,
    SliceIncrease,
    SliceChanges,
    SliceHistogram,
    SliceImages,
}

/// For which pods and slices a query is worth its cost.
#[derive(Clone, Copy)]
pub enum Need {
    Always,
    /// Even where its source listed nothing of the pod.
    Running,
    /// The agent's series do not cover the slice.
    InGaps,
    /// The last two slices of a workload, for its present settings.
    Newest,
    /// The same slices, if the agent did not see the container start.
    StartUnseen,
    /// A container started in the slice.
    AtStart,
    /// The slice has this signal.
    With(Signal),
    /// The slice has the first signal and lacks the second.
    WithOnly(Signal, Signal),
    /// A CPU limit is to be sized, or the present one bites.
    LimitMatters,
    /// Some source shows an OOM kill in the slice.
    Killed,
    /// A container has several series in the slice.
    Repeated,
    /// A container has several images in the slice.
    Upgraded,
}

#[derive(Clone, Copy)]
pub struct Read {
    pub source: Source,
    pub signal: Signal,
    pub fold: Fold,
    pub metric: &'static str,
    pub matchers: &'static str,
    pub need: Need,
    /// It is about the pod, whatever `container` label a scrape job has put on it.
    pub is_of_pod: bool,
}

impl Read {
    const fn matching(self, matchers: &'static str) -> Self {
        Self { matchers, ..self }
    }

    const fn of_pod(self) -> Self {
        Self {
            is_of_pod: true,
            ..self
        }
    }
}

const fn agent(signal: Signal, fold: Fold, need: Need, metric: &'static str) -> Read {
    Read {
        source: Agent,
        signal,
        fold,
        metric,
        matchers: "",
        need,
        is_of_pod: false,
    }
}

const fn cadvisor(signal: Signal, fold: Fold, need: Need, metric: &'static str) -> Read {
    Read {
        source: Cadvisor,
        ..agent(signal, fold, need, metric)
    }
}

const fn state(signal: Signal, fold: Fold, need: Need, metric: &'static str) -> Read {
    Read {
        source: StateMetrics,
        ..agent(signal, fold, need, metric)
    }
}

const fn app(signal: Signal, fold: Fold, need: Need, metric: &'static str) -> Read {
    Read {
        source: Application,
        ..agent(signal, fold, need, metric)
    }
}

/// Each round's needs are judged on the answers to the rounds before it.
pub const ROUNDS: [&[Read]; 4] = [FIRST, FALLBACK, DETAIL, HEAPS];

#[rustfmt::skip]
const FIRST: &[Read] = &[
    agent(Usage, StepRate, Always, AGENT_USAGE),
    agent(Held, StepRateIfMoving, Always, "cgsight_container_cpu_held_seconds_total"),
    agent(ThrottledPeriods, StepRateIfMoving, Always, "cgsight_container_cpu_throttled_periods_total"),
    agent(OomKills, StepMaxIfPositive, Always, "cgsight_container_oom_incidents_total"),
    agent(OomKills, StepMaxIfPositive, Always, "cgsight_pod_oom_incidents_total").of_pod(),
    agent(KilledProcesses, StepMaxIfPositive, Always, "cgsight_container_memory_events_total").matching(r#"event="oom_kill""#),
    agent(Trend, PeriodMax, Always, "cgsight_container_memory_working_set_bytes"),
    agent(Peak, SliceMax, Always, "cgsight_container_memory_working_set_peak_bytes"),
    agent(WorkingSet, SliceMax, Always, "cgsight_container_memory_working_set_bytes"),
    agent(Cache, SliceMax, Always, "cgsight_container_memory_inactive_file_bytes"),
    agent(ActiveCache, SliceMax, Always, "cgsight_container_memory_active_file_bytes"),
    agent(Kernel, SliceMax, Always, "cgsight_container_memory_kernel_bytes"),
    agent(KernelCache, SliceMax, Always, "cgsight_container_memory_slab_reclaimable_bytes"),
    agent(Refaults, SliceIncrease, Always, "cgsight_container_memory_file_refaults_total"),
    agent(Stalled, StepRateIfNotable, Always, "cgsight_container_memory_pressure_seconds_total"),
    agent(KillTime, StepMaxIfPositive, Always, "cgsight_pod_oom_time_seconds").of_pod(),
    agent(NewRuns, SliceChanges, Always, "cgsight_container_start_time_seconds"),
    agent(PodWorkingSet, SliceLast, Newest, "cgsight_pod_memory_working_set_bytes").of_pod(),
    agent(IsGuaranteed, SliceLast, Newest, "cgsight_pod_info").matching(r#"qos_class="Guaranteed""#).of_pod(),
    state(NewRuns, SliceChanges, Running, "kube_pod_container_status_restarts_total"),
    agent(Swap, SliceMax, Always, "cgsight_container_memory_swap_bytes"),
    agent(Started, SliceMax, Always, "cgsight_container_start_time_seconds"),
    agent(Image, SliceImages, Always, "cgsight_container_info"),
    agent(HighEvents, SliceIncrease, Always, "cgsight_container_memory_events_total").matching(HIGH),
    agent(HighEvents, SliceIncrease, Always, "cgsight_pod_memory_events_total").matching(HIGH).of_pod(),
    agent(CpuLimit, SliceLast, Always, "cgsight_container_cpu_limit_cores"),
    agent(MemoryLimit, SliceLast, Always, "cgsight_container_memory_max_bytes"),
    agent(CpuRequest, SliceLast, Newest, "cgsight_container_cpu_request_cores"),
    agent(CpuRequest, SliceLast, Newest, "cgsight_pod_cpu_request_cores").of_pod(),
    agent(MemoryRequest, SliceLast, Newest, "cgsight_container_memory_request_bytes"),
    agent(MemoryRequest, SliceLast, Newest, "cgsight_pod_memory_request_bytes").of_pod(),
    cadvisor(Swap, SliceMax, Always, "container_memory_swap"),
    state(EndedByOom, StepMaxIfPositive, Always, ENDED_BY_OOM[0]).matching(OOM_KILLED),
    state(EndedByOom, StepMaxIfPositive, Always, ENDED_BY_OOM[1]).matching(OOM_KILLED),
    state(LastEndedByOom, StepMaxIfPositive, Always, ENDED_BY_OOM[2]).matching(OOM_KILLED),
    state(LastEndedByOom, StepMaxIfPositive, Always, ENDED_BY_OOM[3]).matching(OOM_KILLED),
];

#[rustfmt::skip]
const FALLBACK: &[Read] = &[
    cadvisor(Usage, StepRate, InGaps, CADVISOR_USAGE),
    cadvisor(Held, StepRateIfMoving, InGaps, "container_cpu_cfs_throttled_seconds_total"),
    cadvisor(Held, StepRateIfMoving, InGaps, "container_cpu_cfs_throttled_seconds_total").of_pod(),
    cadvisor(ThrottledPeriods, StepRateIfMoving, InGaps, "container_cpu_cfs_throttled_periods_total"),
    cadvisor(OomKills, StepMaxIfPositive, InGaps, "container_oom_events_total"),
    cadvisor(Trend, PeriodMax, InGaps, "container_memory_working_set_bytes"),
    cadvisor(WorkingSet, SliceMax, InGaps, "container_memory_working_set_bytes"),
    cadvisor(HighWaterMark, SliceMax, InGaps, "container_memory_max_usage_bytes"),
    cadvisor(HighWaterMark, SliceMax, StartUnseen, "container_memory_max_usage_bytes"),
    cadvisor(Cache, SliceMax, StartUnseen, "container_memory_cache"),
    cadvisor(PodWorkingSet, SliceLast, Newest, "container_memory_working_set_bytes").of_pod(),
    cadvisor(Stalled, StepRateIfNotable, InGaps, "container_pressure_memory_waiting_seconds_total"),
    agent(HighWaterMark, SliceMax, StartUnseen, "cgsight_container_memory_usage_lifetime_peak_bytes"),
    agent(IsNamed, SliceLast, With(KillTime), "cgsight_container_oom_incidents_total"),
    agent(KillLimit, StepMax, With(KillTime), "cgsight_pod_oom_limit_bytes").of_pod(),
    state(ExitCode, SliceLast, Newest, "kube_pod_container_status_last_terminated_exitcode"),
    // A container with CPUs of its own has a limit and no quota.
    state(CpuLimit, SliceLast, Newest, "kube_pod_container_resource_limits").matching(CPU),
    cadvisor(Cache, SliceMax, InGaps, "container_memory_cache"),
    cadvisor(ActiveCache, SliceMax, InGaps, "container_memory_total_active_file_bytes"),
    cadvisor(Anonymous, SliceMax, InGaps, "container_memory_rss"),
    cadvisor(Started, SliceMax, InGaps, "container_start_time_seconds"),
    cadvisor(Image, SliceImages, InGaps, "container_memory_working_set_bytes"),
    cadvisor(CpuQuota, SliceLast, InGaps, "container_spec_cpu_quota"),
    cadvisor(MemoryLimit, SliceLast, InGaps, "container_spec_memory_limit_bytes"),
    cadvisor(CpuShares, SliceLast, Newest, "container_spec_cpu_shares"),
    cadvisor(CpuShares, SliceLast, Newest, "container_spec_cpu_shares").of_pod(),
    state(CpuLimit, SliceLast, InGaps, "kube_pod_container_resource_limits").matching(CPU),
    state(MemoryLimit, SliceLast, InGaps, "kube_pod_container_resource_limits").matching(MEMORY),
    state(CpuRequest, SliceLast, Newest, "kube_pod_container_resource_requests").matching(CPU),
    state(MemoryRequest, SliceLast, Newest, "kube_pod_container_resource_requests").matching(MEMORY),
    state(IsInit, SliceLast, Newest, "kube_pod_init_container_info"),
    state(IsInit, SliceLast, Killed, ENDED_BY_OOM[1]),
    state(IsInit, SliceLast, Killed, ENDED_BY_OOM[3]),
];

#[rustfmt::skip]
const DETAIL: &[Read] = &[
    agent(Waited, StepRate, With(Held), "cgsight_container_cpu_pressure_seconds_total"),
    agent(Periods, StepRate, With(ThrottledPeriods), "cgsight_container_cpu_periods_total"),
    agent(Held, StepRateIfMoving, WithOnly(ThrottledPeriods, Held), "cgsight_container_cpu_throttled_seconds_total"),
    agent(BurstLimit, StepMax, LimitMatters, "cgsight_container_cpu_burst_limit_cores"),
    agent(CpuPeak, SliceMax, LimitMatters, "cgsight_container_cpu_usage_peak_cores"),
    agent(Intervals, SliceHistogram, LimitMatters, "cgsight_container_cpu_sampled_cores_bucket"),
    agent(StepPeak, StepMax, AtStart, "cgsight_container_memory_working_set_peak_bytes"),
    agent(Anonymous, SliceMax, With(ActiveCache), "cgsight_container_memory_anon_bytes"),
    agent(Shared, SliceMax, With(ActiveCache), "cgsight_container_memory_shmem_bytes"),
    agent(MemoryHigh, SliceLast, With(HighEvents), "cgsight_container_memory_high_bytes"),
    agent(MemoryHigh, SliceLast, With(HighEvents), "cgsight_pod_memory_high_bytes").of_pod(),
    agent(StepLimit, StepMin, Killed, "cgsight_container_memory_max_bytes"),
    agent(StepLimit, StepMin, Killed, "cgsight_pod_memory_max_bytes").of_pod(),
    agent(MemoryLimit, SliceLast, Killed, "cgsight_pod_memory_max_bytes").of_pod(),
    agent(Peak, SliceMax, Killed, "cgsight_pod_memory_working_set_peak_bytes").of_pod(),
    agent(LimitOoms, SliceMax, Killed, "cgsight_container_memory_events_total").matching(OOM),
    agent(LimitOoms, SliceMax, Killed, "cgsight_pod_memory_events_total").matching(OOM).of_pod(),
    agent(StepImage, StepImages, Upgraded, "cgsight_container_info"),
    agent(StepPeak, StepMax, Upgraded, "cgsight_container_memory_working_set_peak_bytes"),
    agent(Disagreement, PeriodDisagreement, Repeated, AGENT_USAGE),
    cadvisor(Periods, StepRate, With(ThrottledPeriods), "container_cpu_cfs_periods_total"),
    cadvisor(CpuPeriod, SliceLast, With(CpuQuota), "container_spec_cpu_period"),
    cadvisor(StepPeak, StepMax, AtStart, "container_memory_working_set_bytes"),
    cadvisor(StepLimit, StepMin, Killed, "container_spec_memory_limit_bytes"),
    cadvisor(StepImage, StepImages, Upgraded, "container_memory_working_set_bytes"),
    cadvisor(StepPeak, StepMax, Upgraded, "container_memory_working_set_bytes"),
    cadvisor(Disagreement, PeriodDisagreement, Repeated, CADVISOR_USAGE),
    state(Restarts, StepMax, With(LastEndedByOom), "kube_pod_container_status_restarts_total"),
    state(Restarts, StepMax, With(LastEndedByOom), "kube_pod_init_container_status_restarts_total"),
    state(StepLimit, StepMin, Killed, "kube_pod_container_resource_limits").matching(MEMORY),
    state(StepLimit, StepMin, Killed, "kube_pod_init_container_resource_limits").matching(MEMORY),
    state(CpuRequest, SliceLast, With(IsInit), "kube_pod_init_container_resource_requests").matching(CPU),
    state(MemoryRequest, SliceLast, With(IsInit), "kube_pod_init_container_resource_requests").matching(MEMORY),
    state(CpuLimit, SliceLast, With(IsInit), "kube_pod_init_container_resource_limits").matching(CPU),
    state(MemoryLimit, SliceLast, With(IsInit), "kube_pod_init_container_resource_limits").matching(MEMORY),
    app(JvmHeap, SliceMax, Running, "jvm_memory_used_bytes").matching(HEAP),
    app(JvmHeap, SliceMax, Running, "jvm_memory_used_bytes").matching(OTEL_HEAP),
    app(JvmHeap, SliceMax, Running, "jvm_memory_bytes_used").matching(HEAP),
    app(GoHeap, SliceMax, Running, "go_memstats_heap_alloc_bytes"),
    app(HeapCommitted, SliceMax, Running, "go_memstats_sys_bytes"),
    app(HeapMax, SliceLast, Running, "go_gc_gomemlimit_bytes"),
    app(NodeHeap, SliceMax, Running, "nodejs_heap_size_used_bytes"),
    app(DotnetHeap, SliceMax, Running, "dotnet_total_memory_bytes"),
    app(DotnetHeap, SliceMax, Running, "dotnet_gc_last_collection_heap_size_bytes"),
];

/// Micrometer, client_java old and new, OpenTelemetry, client_golang, prom-client and prometheus-net.
#[rustfmt::skip]
const HEAPS: &[Read] = &[
    app(HeapTrough, StepMin, With(JvmHeap), "jvm_memory_used_bytes").matching(HEAP),
    app(HeapTrough, StepMin, With(JvmHeap), "jvm_memory_used_bytes").matching(OTEL_HEAP),
    app(HeapTrough, StepMin, With(JvmHeap), "jvm_memory_bytes_used").matching(HEAP),
    app(HeapAfterCollection, SliceMax, With(JvmHeap), "jvm_gc_live_data_size_bytes"),
    app(HeapAfterCollection, SliceMax, With(JvmHeap), "jvm_memory_pool_collection_used_bytes").matching(OLD_POOLS),
    app(HeapAfterCollection, SliceMax, With(JvmHeap), "jvm_memory_used_after_last_gc_bytes").matching(OTEL_HEAP),
    app(HeapCommitted, SliceMax, With(JvmHeap), "jvm_memory_committed_bytes").matching(HEAP),
    app(HeapCommitted, SliceMax, With(JvmHeap), "jvm_memory_committed_bytes").matching(OTEL_HEAP),
    app(HeapCommitted, SliceMax, With(JvmHeap), "jvm_memory_bytes_committed").matching(HEAP),
    app(HeapMax, SliceLast, With(JvmHeap), "jvm_memory_max_bytes").matching(HEAP),
    app(HeapMax, SliceLast, With(JvmHeap), "jvm_memory_limit_bytes").matching(OTEL_HEAP),
    app(HeapMax, SliceLast, With(JvmHeap), "jvm_memory_bytes_max").matching(HEAP),
    app(BesideHeap, SliceMax, With(JvmHeap), "jvm_memory_used_bytes").matching(NOT_HEAP),
    app(BesideHeap, SliceMax, With(JvmHeap), "jvm_memory_used_bytes").matching(r#"jvm_memory_type="non_heap""#),
    app(BesideHeap, SliceMax, With(JvmHeap), "jvm_memory_bytes_used").matching(NOT_HEAP),
    app(CollectionSeconds, SliceIncrease, With(JvmHeap), "jvm_gc_pause_seconds_sum"),
    app(CollectionSeconds, SliceIncrease, With(JvmHeap), "jvm_gc_collection_seconds_sum"),
    app(CollectionSeconds, SliceIncrease, With(JvmHeap), "jvm_gc_duration_seconds_sum"),
    app(HeapTrough, StepMin, With(GoHeap), "go_memstats_heap_alloc_bytes"),
    app(HeapTrough, StepMin, With(NodeHeap), "nodejs_heap_size_used_bytes"),
    app(HeapCommitted, SliceMax, With(NodeHeap), "nodejs_heap_size_total_bytes"),
    app(HeapTrough, StepMin, With(DotnetHeap), "dotnet_total_memory_bytes"),
    app(HeapAfterCollection, SliceMax, With(DotnetHeap), "dotnet_gc_last_collection_heap_size_bytes"),
    app(HeapCommitted, SliceMax, With(DotnetHeap), "dotnet_gc_last_collection_memory_committed_size_bytes"),
    app(CollectionSeconds, SliceIncrease, With(DotnetHeap), "dotnet_gc_pause_time_seconds_total"),
];
