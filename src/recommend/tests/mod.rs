//! From made-up pods, as `fetch` would fill them in, to the final advice and its output.

mod cluster;
mod histories;
mod properties;
mod runtimes;

use super::*;
use crate::analysis::sizing::{MEMORY_HEADROOM, MIB};
use crate::remote::prometheus::Point;
use series::{Signal, Track};
use settings::Settings;
use window::{DAY, HOUR};

pub const RULES: Rules = Rules {
    min_history_seconds: DAY / 2,
    min_cores: 0.01,
    min_bytes: 32.0 * MIB,
    memory_headroom: MEMORY_HEADROOM,
    wants_cpu_limit: false,
    throttle_target: 0.01,
    keeps_qos: false,
    max_cut: 1.0,
    runtime: Some(crate::model::runtime::Name::Native),
};
const STEP: i64 = 300;
/// The end of a Friday.
const END: i64 = 100 * DAY;
const START: i64 = END - 7 * DAY;
const WINDOW: Window = Window {
    start: START,
    end: END,
    step: STEP,
};
const OLD: &str = "web-5c6d7f8b9c-x2k4q";
const NEW: &str = "web-7d9f8c6b5d-x2k4q";

/// Cores and MiB, as request and limit. 0 is none.
fn settings([cpu_request, cpu_limit]: [f64; 2], [request, limit]: [f64; 2]) -> Settings {
    let set = |amount: f64| (amount > 0.0).then_some(amount);
    Settings {
        cpu_request: set(cpu_request),
        cpu_limit: set(cpu_limit),
        memory_request: set(request * MIB),
        memory_limit: set(limit * MIB),
    }
}

/// One container of one pod, which runs after `from` and until `to`.
struct Made {
    pod: &'static str,
    container: &'static str,
    source: Source,
    from: i64,
    to: i64,
    track: Track,
}

impl Made {
    fn new(pod: &'static str, source: Source, from: i64, to: i64) -> Self {
        Self {
            pod,
            container: "app",
            source,
            from,
            to,
            track: Track::default(),
        }
    }

    /// A week of steady use in cores and MiB, seen by the agent.
    fn steady(cores: f64, mebibytes: f64, settings: Settings) -> Self {
        let made = Self::new(NEW, Source::Agent, START, END);
        made.using(|_| cores, |_| mebibytes).with(settings)
    }

    fn times(&self) -> impl Iterator<Item = i64> + use<> {
        (self.from + STEP..=self.to).step_by(STEP as usize)
    }

    /// Zeros are left out, as the queries for rare things do.
    fn steps(mut self, signal: Signal, source: Source, value: impl Fn(i64) -> f64) -> Self {
        let points = self.times().map(|at| Point {
            at,
            value: value(at),
        });
        let points = points.filter(|point| point.value > 0.0);
        self.track.add(signal, source, points.collect());
        self
    }

    fn highest(
        mut self,
        signal: Signal,
        source: Source,
        end_of: fn(i64) -> i64,
        value: impl Fn(i64) -> f64,
    ) -> Self {
        let part = |times: &[i64]| Point {
            at: end_of(times[0]),
            value: times.iter().map(|&at| value(at)).fold(0.0, f64::max),
        };
        let times = Vec::from_iter(self.times());
        let parts = times.chunk_by(|&a, &b| end_of(a) == end_of(b));
        self.track.add(signal, source, parts.map(part).collect());
        self
    }

    fn daily(self, signal: Signal, source: Source, value: impl Fn(i64) -> f64) -> Self {
        self.highest(signal, source, |at| WINDOW.slice_at(at).to, value)
    }

    fn using(self, cores: impl Fn(i64) -> f64, mebibytes: impl Fn(i64) -> f64) -> Self {
        let (source, bytes) = (self.source, |at| mebibytes(at) * MIB);
        let hour = |at| (at + HOUR - 1) / HOUR * HOUR;
        let made = self.steps(Signal::Usage, source, cores);
        let made = made.highest(Signal::Trend, source, hour, bytes);
        let made = made.daily(Signal::WorkingSet, source, bytes);
        match source {
            Source::Agent => made.daily(Signal::Peak, source, bytes),
            _ => made,
        }
    }

    fn with(mut self, settings: Settings) -> Self {
        let source = self.source.min(Source::StateMetrics);
        for (signal, amount) in [
            (Signal::CpuRequest, settings.cpu_request),
            (Signal::CpuLimit, settings.cpu_limit),
            (Signal::MemoryRequest, settings.memory_request),
            (Signal::MemoryLimit, settings.memory_limit),
        ] {
            if let Some(amount) = amount {
                self = self.daily(signal, source, |_| amount);
            }
        }
        self
    }

    fn killed_at(self, time: i64) -> Self {
        let (signal, source) = match self.source {
            Source::Agent => (Signal::OomKills, Source::Agent),
            _ => (Signal::LastEndedByOom, Source::StateMetrics),
        };
        self.steps(signal, source, |at| f64::from(at >= time))
    }
}

fn group(namespace: &str, kind: &str, containers: impl IntoIterator<Item = Made>) -> Group {
    let mut pods = BTreeMap::<&str, Pod>::new();
    for made in containers {
        let pod = pods.entry(made.pod).or_default();
        (pod.namespace, pod.name) = (namespace.into(), made.pod.into());
        let slices = made.times().map(|at| (WINDOW.slice_at(at), made.source));
        pod.seen.extend(slices);
        pod.containers.insert(made.container.into(), made.track);
    }
    Group {
        workload: Workload::new(namespace, kind, "web"),
        pods: pods.into_values().collect(),
        wants_cpu_limit: false,
    }
}

fn request(rules: Rules) -> Request {
    Request {
        window: WINDOW,
        scope: Scope::default(),
        workloads: Vec::new(),
        selector: Vec::new(),
        rules,
        included: Vec::new(),
        startup_seconds: 300,
        concurrency: 1,
        group_by: None,
        prices: None,
        wants_charts: true,
    }
}

fn rows(group: &Group, context: &mut Context, request: &Request) -> Vec<Advice> {
    advise(group, context, &[], WINDOW, request)
}

/// For the first container of a Deployment with no policy around it.
fn row_with(rules: Rules, containers: impl IntoIterator<Item = Made>) -> Advice {
    let group = group("shop", "Deployment", containers);
    rows(&group, &mut Context::default(), &request(rules)).remove(0)
}

fn row(containers: impl IntoIterator<Item = Made>) -> Advice {
    row_with(RULES, containers)
}
