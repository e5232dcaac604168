//! The files that are read, and the fields that each one fills.

use crate::model::Field::{self, *};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum File {
    CpuStat,
    MemoryCurrent,
    MemoryEvents,
    CpuStatLocal,
    CpuPressure,
    MemoryStat,
    MemoryPeak,
    MemoryPressure,
    IoPressure,
    MemoryEventsLocal,
    CgroupEvents,
    CgroupStat,
    CpuMax,
    CpuMaxBurst,
    CpuWeight,
    MemoryMin,
    MemoryLow,
    MemoryHigh,
    MemoryMax,
    SwapCurrent,
    SwapMax,
    PidsCurrent,
    PidsMax,
    PidsEvents,
    CpusetCpus,
    IoStat,
}

#[derive(Clone, Copy, Debug)]
pub enum Syntax {
    /// One number.
    Number,
    /// Numbers or `max`, on one line.
    Limits,
    /// `key value` lines; these keys, in the order of the fields.
    Keyed(&'static [&'static str]),
    Pressure,
    /// Numbers and ranges, such as `0-3,8`, which are counted.
    CpuList,
    IoStat,
}

/// Where a value is when crun runs the container in a child of its scope. Depending on its
/// version, crun sets limits on the child or on both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WithChild {
    Scope,
    Child,
    Higher,
    /// Whichever has the lower first value.
    Tighter,
}

#[derive(Debug)]
pub struct Spec {
    pub name: &'static str,
    pub syntax: Syntax,
    pub fields: &'static [Field],
    /// Counters never fall, and keep their last value through a bad read.
    pub is_counter: bool,
    pub with_child: WithChild,
}

const fn gauge(
    name: &'static str,
    syntax: Syntax,
    fields: &'static [Field],
    with_child: WithChild,
) -> Spec {
    Spec {
        name,
        syntax,
        fields,
        is_counter: false,
        with_child,
    }
}

const fn counter(
    name: &'static str,
    syntax: Syntax,
    fields: &'static [Field],
    with_child: WithChild,
) -> Spec {
    Spec {
        name,
        syntax,
        fields,
        is_counter: true,
        with_child,
    }
}

impl File {
    /// Files up to this one are read often enough to be worth a descriptor, which pins a page of
    /// kernel memory.
    pub const LAST_KEPT: Self = Self::CpuPressure;
    /// Files up to this one stay open while the cgroup is calm. The kernel reports changes to
    /// `memory.events` through inotify only while its inode is in memory.
    pub const LAST_KEPT_CALM: Self = Self::MemoryEvents;

    pub const PRESSURE: [Self; 3] = [Self::CpuPressure, Self::MemoryPressure, Self::IoPressure];
    pub const SETTINGS: [Self; 10] = [
        Self::CpuMax,
        Self::CpuMaxBurst,
        Self::CpuWeight,
        Self::MemoryMin,
        Self::MemoryLow,
        Self::MemoryHigh,
        Self::MemoryMax,
        Self::SwapMax,
        Self::PidsMax,
        Self::CpusetCpus,
    ];

    pub fn spec(self) -> &'static Spec {
        use {Syntax::*, WithChild::*};
        macro_rules! table {
            ($($file:ident => $spec:expr,)*) => { match self { $(Self::$file => const { &$spec },)* } };
        }
        table! {
            CpuStat => counter(
                "cpu.stat",
                Keyed(&["usage_usec", "nr_periods", "nr_throttled", "throttled_usec", "nr_bursts", "burst_usec"]),
                &[UsageUsec, NrPeriods, NrThrottled, ThrottledUsec, NrBursts, BurstUsec],
                Higher,
            ),
            CpuStatLocal => counter("cpu.stat.local", Keyed(&["throttled_usec"]), &[LocalThrottledUsec], Child),
            MemoryCurrent => gauge("memory.current", Number, &[MemoryCurrent], Scope),
            MemoryPeak => gauge("memory.peak", Number, &[MemoryPeak], Scope),
            MemoryStat => gauge(
                "memory.stat",
                Keyed(&[
                    "anon", "file", "kernel", "sock", "shmem", "file_mapped", "inactive_file", "active_file",
                    "slab_reclaimable", "workingset_refault_file",
                ]),
                &[
                    Anon, Field::File, Kernel, Sock, Shmem, FileMapped, InactiveFile, ActiveFile, SlabReclaimable,
                    FileRefaults,
                ],
                Scope,
            ),
            MemoryEvents => counter(
                "memory.events",
                Keyed(&["low", "high", "max", "oom", "oom_kill", "oom_group_kill"]),
                &[EventsLow, EventsHigh, EventsMax, EventsOom, EventsOomKill, EventsOomGroupKill],
                Higher,
            ),
            MemoryEventsLocal => counter(
                "memory.events.local",
                Keyed(&["high", "max", "oom"]),
                &[LocalEventsHigh, LocalEventsMax, LocalEventsOom],
                Higher,
            ),
            CpuPressure => counter("cpu.pressure", Pressure, &[CpuSomeUsec, CpuFullUsec], Scope),
            MemoryPressure => counter("memory.pressure", Pressure, &[MemorySomeUsec, MemoryFullUsec], Scope),
            IoPressure => counter("io.pressure", Pressure, &[IoSomeUsec, IoFullUsec], Scope),
            CgroupEvents => gauge("cgroup.events", Keyed(&["populated"]), &[Populated], Scope),
            CgroupStat => gauge("cgroup.stat", Keyed(&["nr_dying_descendants"]), &[DyingDescendants], Scope),
            CpuMax => gauge("cpu.max", Limits, &[CpuQuotaUsec, CpuPeriodUsec], Tighter),
            CpuMaxBurst => gauge("cpu.max.burst", Number, &[CpuMaxBurstUsec], Higher),
            CpuWeight => gauge("cpu.weight", Number, &[CpuWeight], Scope),
            MemoryMin => gauge("memory.min", Limits, &[MemoryMin], Higher),
            MemoryLow => gauge("memory.low", Limits, &[MemoryLow], Higher),
            MemoryHigh => gauge("memory.high", Limits, &[MemoryHigh], Tighter),
            MemoryMax => gauge("memory.max", Limits, &[MemoryMax], Tighter),
            SwapCurrent => gauge("memory.swap.current", Number, &[SwapCurrent], Scope),
            SwapMax => gauge("memory.swap.max", Limits, &[SwapMax], Tighter),
            PidsCurrent => gauge("pids.current", Number, &[PidsCurrent], Scope),
            PidsMax => gauge("pids.max", Limits, &[PidsMax], Tighter),
            PidsEvents => counter("pids.events", Keyed(&["max"]), &[PidsEventsMax], Higher),
            CpusetCpus => gauge("cpuset.cpus.effective", CpuList, &[CpusetCpus], Tighter),
            IoStat => counter("io.stat", Syntax::IoStat, &[IoReadBytes, IoWriteBytes, IoReads, IoWrites], Scope),
        }
    }
}
