//! Pods and containers as their scrapes show them.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::LONGEST_INTERVAL;
use super::series::{Families, id_of, pod_of};
use crate::analysis::series::points_between;
use crate::analysis::slowdown::Stretch;
use crate::model::cpu::{CpuEstimate, Harm, Quota};
use crate::model::{
    Amounts, Cgroup, Field, Growth, Leak, Level, Period, Reading, Sample, Series, Subject, WINDOW,
    Window,
};
use crate::remote::prometheus::Point;

pub const USAGE: &str = "cpu_usage_seconds_total";
const PERIOD_USEC: f64 = 100_000.0;
/// Each family that is a field of a reading, with how many of the field's unit make one of its own.
const FIELDS: &[(&str, Field, f64)] = &[
    (USAGE, Field::UsageUsec, 1e6),
    ("cpu_periods_total", Field::NrPeriods, 1.0),
    ("cpu_throttled_periods_total", Field::NrThrottled, 1.0),
    ("cpu_throttled_seconds_total", Field::ThrottledUsec, 1e6),
    ("cpu_held_seconds_total", Field::HeldUsec, 1e6),
    ("cpu_stalled_seconds_total", Field::StalledMs, 1e3),
    ("cpu_limit_cores", Field::CpuQuotaUsec, PERIOD_USEC),
    ("cpu_pressure_seconds_total", Field::CpuSomeUsec, 1e6),
    ("cpu_pressure_full_seconds_total", Field::CpuFullUsec, 1e6),
    ("memory_pressure_seconds_total", Field::MemorySomeUsec, 1e6),
    ("io_pressure_seconds_total", Field::IoSomeUsec, 1e6),
    ("memory_usage_bytes", Field::MemoryCurrent, 1.0),
    ("memory_active_file_bytes", Field::ActiveFile, 1.0),
    ("memory_inactive_file_bytes", Field::InactiveFile, 1.0),
    ("memory_shmem_bytes", Field::Shmem, 1.0),
    ("memory_high_bytes", Field::MemoryHigh, 1.0),
    ("memory_max_bytes", Field::MemoryMax, 1.0),
    ("cpu_usage_peak_cores", Field::CpuPeakMillicores, 1e3),
    ("cpu_at_limit_seconds_total", Field::AtLimitMs, 1e3),
    ("cpuset_cpus", Field::CpusetCpus, 1.0),
    ("memory_working_set_peak_bytes", Field::WorkingSetPeak, 1.0),
    ("memory_usage_lifetime_peak_bytes", Field::MemoryPeak, 1.0),
    (
        "memory_unreclaimable_peak_bytes",
        Field::UnreclaimablePeak,
        1.0,
    ),
    ("memory_anon_bytes", Field::Anon, 1.0),
    ("memory_slab_reclaimable_bytes", Field::SlabReclaimable, 1.0),
    ("memory_file_refaults_total", Field::FileRefaults, 1.0),
    ("memory_events_total:high", Field::EventsHigh, 1.0),
    ("memory_events_total:max", Field::EventsMax, 1.0),
    ("memory_events_total:oom_kill", Field::EventsOomKill, 1.0),
    ("pids", Field::PidsCurrent, 1.0),
    ("pids_max", Field::PidsMax, 1.0),
    ("pids_refused_forks_total", Field::PidsEventsMax, 1.0),
];
const OTHERS: &[&str] = &[
    "start_time_seconds",
    "cpu_request_cores",
    "cpu_demand_cores",
    "cpu_demand_high_cores",
    "cpu_saturated",
    "cpu_burst_size_seconds",
    "cpu_burst_cpus",
    "cpu_burst_limit_cores",
    "cpu_stall_peak_seconds",
    "cpu_delayed_ratio",
    "cpu_throttle_harm",
    "memory_request_bytes",
    "memory_growth_bytes_per_second",
    "memory_growth_duration_seconds",
    "memory_leak_bytes_per_second",
    "memory_leak_time_to_limit_seconds",
];
const OF_PODS: [&str; 8] = [
    "pod_info",
    "pod_cpu_limit_cores",
    "pod_memory_max_bytes",
    "pod_oom_incidents_total",
    "pod_unready",
    "pod_pids",
    "pod_pids_max",
    "pod_pids_refused_forks_total",
];

/// All that the figures of a pod and its containers are read from.
pub fn families() -> BTreeSet<String> {
    let fields = FIELDS.iter().filter_map(|it| it.0.split(':').next());
    let own = fields
        .chain(OTHERS.iter().copied())
        .map(|name| format!("container_{name}"));
    own.chain(OF_PODS.map(String::from)).collect()
}

/// Each point has the peaks that its scrape told of, which are those of the agent's trailing window.
pub fn series(subject: &Subject, families: &Families, period: Period, step: Duration) -> Series {
    let is_pod = *subject == pod_of(subject);
    let mut runs: Vec<Vec<Sample>> = Vec::new();
    for scrape in families.points(if is_pod { "info" } else { USAGE }) {
        let next = sample(families, scrape.at);
        let goes_on = |last: &Sample| {
            next.at - last.at <= LONGEST_INTERVAL as u64 * 1000 && has_only_risen(last, &next)
        };
        match runs
            .last_mut()
            .filter(|run| run.last().is_some_and(goes_on))
        {
            Some(run) => {
                let span = next.at - run.last().map_or(next.at, |last| last.at);
                run.push(Sample { span, ..next });
            }
            None => runs.push(vec![next]),
        }
    }
    Series {
        id: id_of(subject),
        level: if is_pod { Level::Pod } else { Level::Container },
        subject: subject.clone(),
        step_seconds: step.as_secs_f64(),
        points: points_between(&runs, period, step),
    }
}

fn sample(families: &Families, scrape: i64) -> Sample {
    Sample {
        at: scrape.unsigned_abs() * 1000,
        span: 0,
        reading: reading(families, scrape),
    }
}

/// Otherwise the container or its agent has restarted between them.
fn has_only_risen(earlier: &Sample, later: &Sample) -> bool {
    let counters = [Field::UsageUsec, Field::StalledMs, Field::HeldUsec];
    (counters.iter()).all(|&it| earlier.reading.get(it) <= later.reading.get(it))
}

fn reading(families: &Families, scrape: i64) -> Reading {
    let mut reading = Reading::default();
    for &(name, field, scale) in FIELDS {
        reading.set(
            field,
            families
                .scraped(name, scrape)
                .map(|(value, _)| (value * scale).round() as u64),
        );
    }
    reading.set(Field::CpuPeriodUsec, Some(PERIOD_USEC as u64));
    reading
}

/// `None` unless it was running at the last scrape of its pod up to `at`.
pub fn cgroup(subject: &Subject, families: &Families, pod: &Families, at: i64) -> Option<Cgroup> {
    let is_fresh = |scrape: &i64| (at - LONGEST_INTERVAL..=at).contains(scrape);
    let scrape = pod
        .points("oom_incidents_total")
        .iter()
        .map(|it| it.at)
        .rfind(is_fresh)?;
    let value = |name| families.scraped(name, scrape).map(|(value, _)| value);
    let is_pod = *subject == pod_of(subject);
    value(if is_pod { "info" } else { USAGE })?;
    let kernel = reading(families, scrape);
    let leak = || {
        Some(Leak {
            bytes_per_second: value("memory_leak_bytes_per_second")?,
            seconds_to_limit: (value("memory_leak_time_to_limit_seconds")? - (at - scrape) as f64)
                .max(0.0),
            limit_bytes: kernel.get(Field::MemoryMax)?,
            grown_seconds: 0.0,
        })
    };
    Some(Cgroup {
        id: id_of(subject),
        parent: None,
        level: if is_pod { Level::Pod } else { Level::Container },
        subject: subject.clone(),
        qos_class: None,
        is_live: true,
        started: value("start_time_seconds")
            .and_then(|time| Timestamp::from_second(time as i64).ok()),
        ended: None,
        requests: Amounts {
            cpu_cores: value("cpu_request_cores"),
            memory_bytes: value("memory_request_bytes").map(|bytes| bytes as u64),
        },
        leak: leak(),
        growth: value("memory_growth_bytes_per_second").map(|bytes_per_second| Growth {
            bytes_per_second,
            grown_seconds: value("memory_growth_duration_seconds").unwrap_or(0.0),
            stopped_seconds: None,
        }),
        window: Window {
            cpu_peak_cores: value("cpu_usage_peak_cores"),
            working_set_peak_bytes: kernel.get(Field::WorkingSetPeak),
            unreclaimable_peak_bytes: kernel.get(Field::UnreclaimablePeak),
            refused_forks: rise_in_window(families, "pids_refused_forks_total", scrape),
            file_refaults: rise_in_window(families, "memory_file_refaults_total", scrape),
            ..Window::default()
        },
        kernel,
        held_seconds: None,
        named_pod: None,
        cpu_histogram: None,
        devices: Vec::new(),
    })
}

/// Of a counter, in about the agent's trailing window up to `scrape`.
fn rise_in_window(families: &Families, name: &str, scrape: i64) -> Option<u64> {
    let points = families.points(name);
    let start = points
        .iter()
        .rposition(|it| it.at <= scrape - WINDOW.as_secs() as i64);
    let pairs = points[start.unwrap_or(0)..]
        .windows(2)
        .filter(|pair| pair[1].at <= scrape);
    // A counter that fell has begun again.
    let rise = |pair: &[Point]| {
        pair[1].value
            - if pair[1].value < pair[0].value {
                0.0
            } else {
                pair[0].value
            }
    };
    pairs.map(rise).reduce(|a, b| a + b).map(|sum| sum as u64)
}

/// Between the first and last scrapes of the window that are of one run, under one limit.
pub fn stretch(
    cgroup: &Cgroup,
    families: &Families,
    pod: &Families,
    at: i64,
    window: Duration,
) -> Option<Stretch> {
    let earlier = families.points(USAGE).into_iter().rev().map(|it| it.at);
    let mut earlier = earlier.filter(|&scrape| scrape <= at);
    let mut scrapes = vec![earlier.next()?];
    let last = sample(families, scrapes[0]);
    let mut first = last.clone();
    for scrape in earlier {
        let before = sample(families, scrape);
        let is_same_run = cgroup
            .started
            .is_none_or(|started| started.as_second() <= scrape);
        let is_wanted = scrapes.len() < 2 || at - scrape <= window.as_secs() as i64;
        if !(is_wanted
            && has_only_risen(&before, &first)
            && is_same_run
            && before.reading.cpu_limit_cores() == last.reading.cpu_limit_cores())
        {
            break;
        }
        first = before;
        scrapes.push(scrape);
    }
    let pod_quota = Quota::of(&reading(pod, scrapes[0]));
    let mut stretch = Stretch::between(cgroup, first, last, pod_quota);
    // A scrape's estimate is of the agent's trailing window, which may reach back to a start-up or another limit.
    let is_within = |&&scrape: &&i64| {
        scrape == scrapes[0] || scrape - WINDOW.as_secs() as i64 >= (stretch.from / 1000) as i64
    };
    let estimates = (scrapes.iter().rev().filter(is_within))
        .filter_map(|&scrape| estimate(families, scrape, &stretch));
    stretch.scraped = Some(estimates.max_by_key(|(cpu, _)| cpu.quota_harm)?);
    (stretch.to > stretch.from).then_some(stretch)
}

fn estimate(families: &Families, scrape: i64, stretch: &Stretch) -> Option<(CpuEstimate, f64)> {
    let value = |name| families.scraped(name, scrape).map(|(value, _)| value);
    let (first, last, seconds) = (
        &stretch.own.first.reading,
        &stretch.own.last.reading,
        stretch.seconds().max(1.0),
    );
    let stalled_ms = last.rise(first, Field::StalledMs)?;
    let harms = [Harm::None, Harm::Slight, Harm::Serious];
    let harm = *harms.get(value("cpu_throttle_harm")? as usize)?;
    let cpu = CpuEstimate {
        saturated: value("cpu_saturated")? > 0.0,
        demand_low_cores: stretch.spent(Field::UsageUsec)? / seconds,
        demand_high_cores: value("cpu_demand_high_cores")?,
        burst_seconds: value("cpu_burst_size_seconds"),
        burst_cpus: value("cpu_burst_cpus")?,
        burst_limit_cores: value("cpu_burst_limit_cores")?,
        quota_harm: if stalled_ms > 0 { harm } else { Harm::None },
        quota_stalled_share: (stalled_ms as f64 / 1000.0 / seconds).min(1.0),
        worst_stall_seconds: value("cpu_stall_peak_seconds")?,
        delayed_share: value("cpu_delayed_ratio")?,
        tail_slowdown: None,
    };
    Some((cpu, value("cpu_demand_cores")?))
}
