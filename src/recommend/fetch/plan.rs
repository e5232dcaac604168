//! Every series that is read about a pod: from which metric, how, and only when.

use crate::recommend::series::Signal::{self, *};
use crate::recommend::series::Source::{self, Agent, Cadvisor, StateMetrics};

pub const AGENT_USAGE: &str = "cgsight_container_cpu_usage_seconds_total";
pub const CADVISOR_USAGE: &str = "container_cpu_usage_seconds_total";
pub const NAMED: &str = r#"container!="""#;
pub const CADVISOR_CONTAINERS: &str = r#"container!="",container!="POD""#;
const CADVISOR_POD: &str = r#"container="",image="""#;
const CPU: &str = r#"resource="cpu""#;
const MEMORY: &str = r#"resource="memory""#;

/// How a metric's samples are reduced in the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    StepRate,
    /// For counters that mostly stand still, whose zeros need not travel.
    StepRateIfMoving,
    StepMax,
    StepMaxIfPositive,
    SliceMax,
    SliceLast,
    SliceIncrease,
    SliceHistogram,
}

/// For which pods and slices a query is worth its cost.
#[derive(Clone, Copy)]
pub enum Need {
    Always,
    /// The last two slices of a workload, for its present settings.
    Newest,
    /// A container started in the slice.
    Started,
    /// The slice has this signal.
    With(Signal),
    /// The slice has the first signal and lacks the second.
    WithOnly(Signal, Signal),
    /// A CPU limit is to be sized, or the present one bites.
    LimitMatters,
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

    const fn of_pod(self, matchers: &'static str) -> Self {
        Self {
            matchers,
            is_of_pod: true,
            ..self
        }
    }

    const fn when(self, need: Need) -> Self {
        Self { need, ..self }
    }
}

const fn agent(signal: Signal, fold: Fold, metric: &'static str) -> Read {
    Read {
        source: Agent,
        signal,
        fold,
        metric,
        matchers: NAMED,
        need: Need::Always,
        is_of_pod: false,
    }
}

const fn cadvisor(signal: Signal, fold: Fold, metric: &'static str) -> Read {
    Read {
        source: Cadvisor,
        ..agent(signal, fold, metric)
    }
    .matching(CADVISOR_CONTAINERS)
}

const fn state(signal: Signal, fold: Fold, metric: &'static str) -> Read {
    Read {
        source: StateMetrics,
        ..agent(signal, fold, metric)
    }
}

const fn init(signal: Signal, metric: &'static str, resource: &'static str) -> Read {
    state(signal, Fold::SliceLast, metric)
        .matching(resource)
        .when(Need::With(IsInit))
}

/// Each round's needs are judged on the answers to the rounds before it.
pub const ROUNDS: [&[Read]; 3] = [AGENT, FALLBACK, DETAIL];

const AGENT: &[Read] = &[
    agent(Usage, Fold::StepRate, AGENT_USAGE),
    agent(
        Held,
        Fold::StepRateIfMoving,
        "cgsight_container_cpu_held_seconds_total",
    ),
    agent(
        ThrottledPeriods,
        Fold::StepRateIfMoving,
        "cgsight_container_cpu_throttled_periods_total",
    ),
    agent(
        Peak,
        Fold::SliceMax,
        "cgsight_container_memory_working_set_peak_bytes",
    ),
    agent(
        WorkingSet,
        Fold::SliceMax,
        "cgsight_container_memory_working_set_bytes",
    ),
    agent(
        Cache,
        Fold::SliceMax,
        "cgsight_container_memory_inactive_file_bytes",
    ),
    agent(
        ActiveCache,
        Fold::SliceMax,
        "cgsight_container_memory_active_file_bytes",
    ),
    agent(
        Started,
        Fold::SliceMax,
        "cgsight_container_start_time_seconds",
    ),
    agent(
        OomKills,
        Fold::StepMaxIfPositive,
        "cgsight_container_oom_incidents_total",
    ),
    agent(
        OomKills,
        Fold::StepMaxIfPositive,
        "cgsight_pod_oom_incidents_total",
    )
    .of_pod(""),
    agent(
        HighEvents,
        Fold::SliceIncrease,
        "cgsight_container_memory_events_total",
    )
    .matching(r#"event="high",container!="""#),
    agent(
        CpuLimit,
        Fold::SliceLast,
        "cgsight_container_cpu_limit_cores",
    ),
    agent(
        MemoryLimit,
        Fold::SliceLast,
        "cgsight_container_memory_max_bytes",
    ),
    agent(
        CpuRequest,
        Fold::SliceLast,
        "cgsight_container_cpu_request_cores",
    )
    .when(Need::Newest),
    agent(
        MemoryRequest,
        Fold::SliceLast,
        "cgsight_container_memory_request_bytes",
    )
    .when(Need::Newest),
];

/// Apart from the newest settings, these are read only where the agent's series have a gap.
const FALLBACK: &[Read] = &[
    cadvisor(Usage, Fold::StepRate, CADVISOR_USAGE),
    cadvisor(
        Held,
        Fold::StepRateIfMoving,
        "container_cpu_cfs_throttled_seconds_total",
    ),
    cadvisor(
        Held,
        Fold::StepRateIfMoving,
        "container_cpu_cfs_throttled_seconds_total",
    )
    .of_pod(CADVISOR_POD),
    cadvisor(
        ThrottledPeriods,
        Fold::StepRateIfMoving,
        "container_cpu_cfs_throttled_periods_total",
    ),
    cadvisor(
        WorkingSet,
        Fold::SliceMax,
        "container_memory_working_set_bytes",
    ),
    cadvisor(
        HighWaterMark,
        Fold::SliceMax,
        "container_memory_max_usage_bytes",
    ),
    cadvisor(Cache, Fold::SliceMax, "container_memory_cache"),
    cadvisor(Started, Fold::SliceMax, "container_start_time_seconds"),
    cadvisor(
        OomKills,
        Fold::StepMaxIfPositive,
        "container_oom_events_total",
    ),
    cadvisor(CpuQuota, Fold::SliceLast, "container_spec_cpu_quota"),
    cadvisor(
        MemoryLimit,
        Fold::SliceLast,
        "container_spec_memory_limit_bytes",
    ),
    cadvisor(CpuShares, Fold::SliceLast, "container_spec_cpu_shares").when(Need::Newest),
    cadvisor(CpuShares, Fold::SliceLast, "container_spec_cpu_shares")
        .of_pod(CADVISOR_POD)
        .when(Need::Newest),
    state(
        LastEndedByOom,
        Fold::StepMaxIfPositive,
        "kube_pod_container_status_last_terminated_reason",
    )
    .matching(r#"reason="OOMKilled""#),
    state(
        CpuLimit,
        Fold::SliceLast,
        "kube_pod_container_resource_limits",
    )
    .matching(CPU),
    state(
        MemoryLimit,
        Fold::SliceLast,
        "kube_pod_container_resource_limits",
    )
    .matching(MEMORY),
    state(
        CpuRequest,
        Fold::SliceLast,
        "kube_pod_container_resource_requests",
    )
    .matching(CPU)
    .when(Need::Newest),
    state(
        MemoryRequest,
        Fold::SliceLast,
        "kube_pod_container_resource_requests",
    )
    .matching(MEMORY)
    .when(Need::Newest),
    state(IsInit, Fold::SliceLast, "kube_pod_init_container_info").when(Need::Newest),
];

const DETAIL: &[Read] = &[
    agent(
        Waited,
        Fold::StepRate,
        "cgsight_container_cpu_pressure_seconds_total",
    )
    .when(Need::With(Held)),
    agent(MemoryLimit, Fold::SliceLast, "cgsight_pod_memory_max_bytes")
        .of_pod("")
        .when(Need::With(OomKills)),
    agent(
        Periods,
        Fold::StepRate,
        "cgsight_container_cpu_periods_total",
    )
    .when(Need::With(ThrottledPeriods)),
    agent(
        Held,
        Fold::StepRateIfMoving,
        "cgsight_container_cpu_throttled_seconds_total",
    )
    .when(Need::WithOnly(ThrottledPeriods, Held)),
    agent(
        StepPeak,
        Fold::StepMax,
        "cgsight_container_memory_working_set_peak_bytes",
    )
    .when(Need::Started),
    agent(
        MemoryHigh,
        Fold::SliceLast,
        "cgsight_container_memory_high_bytes",
    )
    .when(Need::With(HighEvents)),
    agent(
        CpuPeak,
        Fold::SliceMax,
        "cgsight_container_cpu_usage_peak_cores",
    )
    .when(Need::LimitMatters),
    agent(
        Intervals,
        Fold::SliceHistogram,
        "cgsight_container_cpu_sampled_cores_bucket",
    )
    .when(Need::LimitMatters),
    cadvisor(Periods, Fold::StepRate, "container_cpu_cfs_periods_total")
        .when(Need::With(ThrottledPeriods)),
    cadvisor(CpuPeriod, Fold::SliceLast, "container_spec_cpu_period").when(Need::With(CpuQuota)),
    cadvisor(
        StepPeak,
        Fold::StepMax,
        "container_memory_working_set_bytes",
    )
    .when(Need::Started),
    state(
        Restarts,
        Fold::StepMax,
        "kube_pod_container_status_restarts_total",
    )
    .when(Need::With(LastEndedByOom)),
    init(CpuRequest, "kube_pod_init_container_resource_requests", CPU),
    init(
        MemoryRequest,
        "kube_pod_init_container_resource_requests",
        MEMORY,
    ),
    init(CpuLimit, "kube_pod_init_container_resource_limits", CPU),
    init(
        MemoryLimit,
        "kube_pod_init_container_resource_limits",
        MEMORY,
    ),
];
