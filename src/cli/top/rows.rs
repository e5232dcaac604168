//! One row for each container of a node at one moment, whichever of its runs that is.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::WINDOW;
use crate::model::cpu::CpuEstimate;
use crate::model::{
    Amounts, Cgroup, CgroupId, Field, Incident, Level, Pod, Point, Series, Snapshot, Subject,
    Window,
};
use crate::source::Filter;

/// Stays the same when a container restarts.
pub type Identity = (Option<Arc<str>>, Arc<str>);

#[derive(Clone, Debug)]
pub struct Row {
    pub identity: Identity,
    pub subject: Subject,
    pub is_service: bool,
    /// Its runs that had started, oldest first.
    pub ids: Vec<CgroupId>,
    /// Why it is not running.
    pub stopped: Option<String>,
    pub requests: Amounts,
    pub limits: Amounts,
    pub used: Amounts,
    pub window: Window,
    pub ooms: u64,
}

/// What the snapshot's own figures are replaced with.
pub struct Figures<'a> {
    pub time: Timestamp,
    /// The last few seconds.
    pub recent: &'a [Series],
    /// For a past moment: its trailing window, and all OOM incidents.
    pub past: Option<(&'a [Series], &'a [Incident])>,
}

pub fn identity(subject: &Subject) -> Identity {
    let whole_pod = subject
        .uid
        .as_ref()
        .filter(|_| subject.container_id.is_none());
    (
        subject.uid.clone(),
        subject
            .container
            .as_ref()
            .or(whole_pod)
            .unwrap_or(&subject.cgroup)
            .clone(),
    )
}

/// Containers and services, and pods whose containers the host cannot see.
pub fn candidates<'a>(snapshot: &'a Snapshot, filter: &Filter) -> Vec<&'a Cgroup> {
    let pods = pods_by_uid(snapshot);
    let parents: FxHashSet<CgroupId> = snapshot
        .cgroups
        .iter()
        .filter_map(|cgroup| cgroup.parent)
        .collect();
    let is_shown = |cgroup: &&Cgroup| {
        let pod = cgroup
            .subject
            .uid
            .as_deref()
            .and_then(|uid| pods.get(uid))
            .copied();
        let is_leaf = cgroup.level == Level::Container
            || (cgroup.level.is_workload() && !parents.contains(&cgroup.id));
        is_leaf && filter.admits(&cgroup.subject, pod)
    };
    snapshot.cgroups.iter().filter(is_shown).collect()
}

fn pods_by_uid(snapshot: &Snapshot) -> FxHashMap<&str, &Pod> {
    snapshot
        .pods
        .iter()
        .map(|pod| (&*pod.uid, &**pod))
        .collect()
}

pub fn build(snapshot: &Snapshot, cgroups: &[&Cgroup], figures: &Figures) -> Vec<Row> {
    let mut runs: BTreeMap<Identity, Vec<&Cgroup>> = BTreeMap::new();
    for &cgroup in cgroups
        .iter()
        .filter(|cgroup| cgroup.started <= Some(figures.time))
    {
        runs.entry(identity(&cgroup.subject))
            .or_default()
            .push(cgroup);
    }
    let pods = pods_by_uid(snapshot);
    let recent = by_id(figures.recent);
    let past = figures.past.map(|(windows, _)| by_id(windows));
    let ooms = ooms(snapshot, figures);
    let row = |(identity, mut runs): (Identity, Vec<&Cgroup>)| {
        runs.sort_by_key(|run| run.id);
        let run = *runs.last()?;
        let pod = run.subject.uid.as_deref().and_then(|uid| pods.get(uid));
        let spec = pod
            .zip(run.subject.container.as_deref())
            .and_then(|(pod, name)| pod.container(name));
        let waiting = spec
            .and_then(|spec| spec.waiting_reason.clone())
            .filter(|_| past.is_none());
        let is_running = run.is_live || run.ended > Some(figures.time);
        let ooms = ooms.get(&identity).copied().unwrap_or(0);
        let recent = recent.get(&run.id).filter(|_| is_running);
        let (point, recent) = (
            recent.and_then(|series| series.points.last()),
            recent.map(|s| window_of(s)).unwrap_or_default(),
        );
        let window_of_run = |run: &Cgroup| match &past {
            Some(past) => past
                .get(&run.id)
                .map(|series| window_of(series))
                .unwrap_or_default(),
            None => run.window.clone(),
        };
        // The peak that killed the run before is the one to see.
        let lately = runs.iter().filter(|run| {
            run.ended
                .is_none_or(|end| end > figures.time.saturating_sub(WINDOW).unwrap_or(end))
        });
        let peaks = lately.map(|run| window_of_run(run).working_set_peak_bytes);
        let mut window = window_of_run(run);
        window.working_set_peak_bytes = peaks.fold(
            window
                .working_set_peak_bytes
                .max(recent.working_set_peak_bytes),
            Option::max,
        );
        let latest = run
            .kernel
            .working_set_bytes()
            .filter(|_| is_running && past.is_none());
        (is_running || waiting.is_some() || ooms > 0).then(|| Row {
            identity,
            subject: run.subject.clone(),
            is_service: run.level == Level::Service,
            ids: runs.iter().map(|run| run.id).collect(),
            stopped: (!is_running).then(|| waiting.unwrap_or_else(|| "stopped".to_owned())),
            requests: run.requests,
            limits: Amounts {
                cpu_cores: point
                    .map_or(run.kernel.cpu_limit_cores(), |point| point.cpu_limit_cores),
                memory_bytes: point.map_or(run.kernel.get(Field::MemoryMax), |point| {
                    point.memory_max_bytes
                }),
            },
            used: Amounts {
                cpu_cores: recent.cpu_cores,
                memory_bytes: latest.or(point.and_then(|point| point.working_set_bytes)),
            },
            window,
            ooms,
        })
    };
    runs.into_iter().filter_map(row).collect()
}

fn ooms(snapshot: &Snapshot, figures: &Figures) -> FxHashMap<Identity, u64> {
    let mut counts: FxHashMap<_, _> = snapshot
        .oom_counts
        .iter()
        .map(|ooms| (identity(&ooms.subject), ooms.count))
        .collect();
    let incidents = figures.past.iter().flat_map(|(_, incidents)| *incidents);
    for later in incidents
        .filter(|incident| incident.start > figures.time && incident.start <= snapshot.time)
    {
        counts
            .entry(identity(&later.subject))
            .and_modify(|count| *count = count.saturating_sub(1));
    }
    counts
}

fn by_id(series: &[Series]) -> FxHashMap<CgroupId, &Series> {
    series.iter().map(|series| (series.id, series)).collect()
}

fn window_of(series: &Series) -> Window {
    let length = |point: &Point| point.covered_seconds.unwrap_or(series.step_seconds);
    let seconds: f64 = series.points.iter().map(length).sum();
    let sum = |field: &dyn Fn(&Point) -> Option<f64>| {
        series.points.iter().filter_map(field).reduce(|a, b| a + b)
    };
    let mean = |field: &dyn Fn(&Point) -> Option<f64>| sum(field).map(|total| total / seconds);
    let periods = sum(&|point| Some(point.periods? as f64)).filter(|&periods| periods > 0.0);
    Window {
        seconds,
        cpu_cores: mean(&|point| Some(point.cpu_cores? * length(point))),
        throttle_ratio: sum(&|point| Some(point.throttled_periods? as f64))
            .zip(periods)
            .map(|(held, all)| held / all),
        working_set_peak_bytes: series
            .points
            .iter()
            .filter_map(|point| point.working_set_peak_bytes)
            .max(),
        cpu_pressure_ratio: mean(&|point| point.cpu_stall_seconds),
        memory_pressure_ratio: mean(&|point| point.memory_stall_seconds),
        io_pressure_ratio: mean(&|point| point.io_stall_seconds),
        ..Window::default()
    }
}

impl Row {
    /// `pod/container`, or the last part of a path.
    pub fn short_name(&self) -> String {
        let full = self.subject.to_string();
        let rest = match (&self.subject.namespace, self.is_service) {
            (Some(_), _) => full.split_once('/'),
            (None, true) => full.rsplit_once('/'),
            (None, false) => None,
        };
        rest.map_or(&*full, |(_, rest)| rest).to_owned()
    }

    /// By harm, and then by time stalled. A past moment and an older agent have only the ratio.
    pub fn throttling_rank(&self) -> Option<f64> {
        let by_harm = |cpu: CpuEstimate| f64::from(cpu.quota_harm as u8) + cpu.quota_stalled_share;
        self.window.cpu.map(by_harm).or(self.window.throttle_ratio)
    }

    pub fn pressure(&self) -> Option<f64> {
        let Window {
            cpu_pressure_ratio,
            memory_pressure_ratio,
            io_pressure_ratio,
            ..
        } = self.window;
        [cpu_pressure_ratio, memory_pressure_ratio, io_pressure_ratio]
            .into_iter()
            .flatten()
            .reduce(f64::max)
    }

    /// The peak working set as a share of the limit.
    pub fn fullness(&self) -> Option<f64> {
        Some(self.window.working_set_peak_bytes? as f64 / self.limits.memory_bytes?.max(1) as f64)
    }
}
