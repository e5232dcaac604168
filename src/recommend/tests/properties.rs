//! What holds for any history.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::recommend::fetch::plan::{Need, ROUNDS};

/// A workload of up to three days, with one release in it.
#[derive(Clone, Debug)]
struct Story {
    source: Source,
    release: i64,
    /// Of the old revision and of the new.
    cores: [f64; 2],
    mebibytes: [f64; 2],
    /// How far use swings over a day, as a share.
    rhythm: f64,
    swap: f64,
    seed: u64,
    today: Settings,
    /// In which revision, if any, it was killed at its memory limit, and held at its CPU limit.
    killed: Option<usize>,
    throttled: Option<usize>,
}

const BEGIN: i64 = END - 3 * DAY;

prop_compose! {
    fn stories()(
        has_agent: bool, hours in 1..60i64, cores in [0.005..3.0, 0.005..3.0],
        mebibytes in [10.0..3000.0, 10.0..3000.0], rhythm in 0.0..0.6, seed: u64,
        swap in prop::option::weighted(0.2, 0.0..500.0),
        shares in [0.1..1.0f64, 0.1..1.0], slack in [1.0..4.0f64, 1.0..4.0],
        killed in prop::option::of(0..2usize), throttled in prop::option::of(0..2usize),
    ) -> Story {
        let cpu = (f64::max(cores[0], cores[1]) * slack[0] * 100.0).ceil() / 100.0;
        let memory = (f64::max(mebibytes[0], mebibytes[1]) * slack[1]).ceil();
        let cpu = [(cpu * shares[0] * 100.0).ceil() / 100.0, cpu];
        Story {
            source: if has_agent { Source::Agent } else { Source::Cadvisor },
            release: END - hours * HOUR,
            today: settings(cpu, [(memory * shares[1]).ceil(), memory]),
            swap: swap.unwrap_or(0.0),
            cores, mebibytes, rhythm, seed, killed, throttled,
        }
    }
}

impl Story {
    /// From 0 to 1, and the same every day.
    fn load(&self, at: i64) -> f64 {
        let wave = ((at % DAY) as f64 / DAY as f64 * std::f64::consts::TAU).sin();
        let noise = fastrand::Rng::with_seed(self.seed ^ (at % DAY) as u64).f64();
        (1.0 - self.rhythm * (wave + 1.0) / 2.0) * (1.0 - 0.05 * noise)
    }

    fn mebibytes(&self, revision: usize, at: i64) -> f64 {
        match self.today.memory_limit {
            Some(limit) if self.killed == Some(revision) => limit / MIB,
            _ => self.mebibytes[revision] * self.load(at),
        }
    }

    fn run(&self, revision: usize, pod: &'static str, from: i64, to: i64) -> Made {
        let source = self.source;
        let cores = |at| self.cores[revision] * self.load(at);
        let mut made = Made::new(pod, source, from, to);
        made = made.using(cores, |at| self.mebibytes(revision, at));
        made = made.daily(Signal::Swap, source, |_| self.swap * MIB);
        if self.killed == Some(revision) {
            made = made.killed_at(to - HOUR / 2);
        }
        if self.throttled == Some(revision) {
            made = made.steps(Signal::Held, source, cores);
            made = made.steps(Signal::ThrottledPeriods, source, |_| 5.0);
            made = made.steps(Signal::Periods, source, |_| 10.0);
        }
        made
    }

    fn group(&self) -> Group {
        let old = self.run(0, OLD, BEGIN, self.release).with(self.today);
        let new = self.run(1, NEW, self.release, END).with(self.today);
        group("shop", "Deployment", [old, new])
    }
}

fn amounts(row: &Advice) -> [f64; 3] {
    let advised = row.advised();
    let limit = advised.memory_limit.unwrap_or(f64::MAX);
    let [cpu, memory] = [advised.cpu_request, advised.memory_request].map(|it| it.unwrap_or(0.0));
    [cpu, memory, limit]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nothing_that_met_its_limit_is_cut(story in stories(), wants_cpu_limit: bool, is_partial: bool) {
        let mut group = story.group();
        group.pods[0].is_partial = is_partial;
        let request = request(Rules { wants_cpu_limit, ..RULES });
        let advised = rows(&group, &mut Context::default(), &request)[0].advised();
        for (resource, cap) in [(Resource::Cpu, story.throttled), (Resource::Memory, story.killed)] {
            let (today, advised) = (story.today.of(resource), advised.of(resource));
            let limit = Some(advised.limit.unwrap_or(f64::MAX));
            prop_assert!(limit >= advised.request);
            if cap.is_some() || is_partial {
                prop_assert!(advised.request >= today.request && limit >= today.limit, "{advised:?}");
            }
        }
        let running = (story.release + STEP..=END).step_by(STEP as usize);
        let peak = running.map(|at| story.mebibytes(1, at)).fold(0.0, f64::max);
        prop_assert!(advised.memory_limit >= Some(peak * MIB));
    }

    #[test]
    fn a_missing_metric_lowers_nothing_in_silence(story in stories()) {
        let request = request(RULES);
        let whole = rows(&story.group(), &mut Context::default(), &request).remove(0);
        let reads = || ROUNDS.into_iter().flatten();
        let tracks = story.group().pods.into_iter().flat_map(|pod| pod.containers.into_values());
        let tracks = Vec::from_iter(tracks);
        let held = reads().filter(|it| tracks.iter().any(|track| !track.of(it.signal, it.source).is_empty()));
        // The made-up containers are regular ones, their pods have no series, and none has a stand-in.
        let held = held.filter(|it| !it.is_of_pod && !it.metric.contains("_init_"));
        let held = held.filter(|it| !matches!(it.need, Need::WithOnly(..)));
        for metric in BTreeSet::from_iter(held.map(|read| read.metric)) {
            let mut group = story.group();
            for track in group.pods.iter_mut().flat_map(|pod| pod.containers.values_mut()) {
                for read in reads().filter(|read| read.metric == metric) {
                    track.remove(read.signal, read.source);
                }
            }
            let missing = Vec::from_iter(Safeguard::all().filter(|it| it.metric == metric));
            let row = advise(&group, &mut Context::default(), &missing, WINDOW, &request).remove(0);
            let is_lower = amounts(&row).into_iter().zip(amounts(&whole)).any(|(a, b)| a < b);
            let is_said = row.warns_of(WarningKind::MissingMetric)
                || !Resource::BOTH.into_iter().all(|it| row.has_advice(it));
            prop_assert!(!is_lower || is_said, "without {metric}");
        }
    }

    #[test]
    fn advice_is_a_fixed_point(mut story in stories(), wants_cpu_limit: bool) {
        (story.killed, story.throttled) = (story.killed.map(|_| 1), None);
        let request = request(Rules { wants_cpu_limit, ..RULES });
        let advise = |runs: Vec<Made>| {
            rows(&group("shop", "Deployment", runs), &mut Context::default(), &request).remove(0)
        };
        let before = story.run(1, OLD, BEGIN, END).with(story.today);
        let applied = advise(vec![before]).advised();
        // The same work again, with the patch applied at the time of the release.
        let before = story.run(1, OLD, START, story.release).with(story.today);
        if story.killed.take().is_some() {
            story.mebibytes[1] = story.today.memory_limit.unwrap() / MIB;
            story.rhythm = 0.0;
        }
        let after = story.run(1, NEW, story.release, END).with(applied);
        let again = advise(vec![before, after]);
        prop_assert!(!again.has_patch(), "{applied:?} became {:?}", again.advised());
    }
}
