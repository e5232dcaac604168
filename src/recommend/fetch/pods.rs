//! Reading the series of a batch of workloads, one slice and a bounded number of pods to a query.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures_util::{StreamExt, stream};

use super::Fetcher;
use super::plan::{Fold, Need, ROUNDS, Read};
use crate::client::prometheus::{Error, Series, When, promql};
use crate::recommend::series::{Pod, Signal, Source, Track};
use crate::recommend::window::{DAY, Slice, Window};
use crate::recommend::workload::Workload;

pub const PODS_PER_QUERY: usize = 250;
/// VictoriaMetrics refuses a query of over 16 KiB.
const NAME_BYTES_PER_QUERY: usize = 12_000;

/// A workload and its pods.
pub struct Group {
    pub workload: Workload,
    pub pods: Vec<Pod>,
    pub wants_cpu_limit: bool,
}

/// Gathers workloads into batches that fill a query, so that memory is bounded by a batch and not
/// by the cluster. Jobs are kept apart, because their rates are taken differently.
pub fn batches(mut groups: Vec<Group>) -> Vec<Vec<Group>> {
    groups.sort_by_key(|group| group.workload.is_batch());
    let mut batches: Vec<Vec<Group>> = Vec::new();
    let mut load = BTreeMap::<Slice, usize>::new();
    for group in groups {
        let mut own = BTreeMap::<Slice, usize>::new();
        for pod in &group.pods {
            let slices: BTreeSet<Slice> = pod.seen.iter().map(|&(slice, _)| slice).collect();
            slices
                .into_iter()
                .for_each(|slice| *own.entry(slice).or_default() += 1);
        }
        let fits = own
            .iter()
            .all(|(slice, pods)| load.get(slice).unwrap_or(&0) + pods <= PODS_PER_QUERY);
        let is_alike = |other: &Group| other.workload.is_batch() == group.workload.is_batch();
        match batches
            .last_mut()
            .filter(|batch| fits && batch.first().is_some_and(is_alike))
        {
            Some(batch) => batch.push(group),
            None => {
                load.clear();
                batches.push(vec![group]);
            }
        }
        own.into_iter()
            .for_each(|(slice, pods)| *load.entry(slice).or_default() += pods);
    }
    batches
}

pub struct Reader<'a> {
    pub fetcher: &'a Fetcher<'a>,
    pub window: Window,
    pub scrape_intervals: &'a BTreeMap<Source, i64>,
    pub startup_seconds: i64,
}

/// A pod's namespace and name.
type Name = (String, String);

struct Job {
    read: Read,
    slice: Slice,
    pods: Vec<Name>,
    is_batch: bool,
}

impl Reader<'_> {
    /// Fills in the pods' tracks.
    pub async fn read(&self, batch: &mut [Group]) {
        for round in ROUNDS {
            let jobs = self.jobs(round, batch);
            let all_pods = batch.iter_mut().flat_map(|group| &mut group.pods);
            let mut pods: HashMap<Name, &mut Pod> =
                all_pods.map(|pod| (name_of(pod), pod)).collect();
            let mut answers = stream::iter(&jobs)
                .map(async |job| (job, self.run(job).await))
                .buffer_unordered(self.fetcher.concurrency);
            while let Some((job, (series, missed))) = answers.next().await {
                for series in series {
                    let name = (
                        series.label("namespace").to_owned(),
                        series.label("pod").to_owned(),
                    );
                    if let Some(pod) = pods.get_mut(&name) {
                        store(pod, job.read, series);
                    }
                }
                for name in missed {
                    pods.entry(name.clone())
                        .and_modify(|pod| pod.is_partial = true);
                }
                self.fetcher.progress.tick();
            }
        }
    }

    fn jobs(&self, round: &[Read], batch: &[Group]) -> Vec<Job> {
        let is_batch = batch.iter().any(|group| group.workload.is_batch());
        let newest = |group: &Group| group.pods.iter().filter_map(Pod::last_slice).max();
        let groups: Vec<_> = batch.iter().map(|group| (group, newest(group))).collect();
        let mut jobs = Vec::new();
        for slice in self.window.slices() {
            for &read in round {
                let mut pods = Vec::new();
                for &(group, newest) in &groups {
                    let wanted = |pod: &&Pod| {
                        self.is_needed(
                            read,
                            slice,
                            group,
                            pod,
                            newest <= Some(self.window.slice_at(slice.to + 1)),
                        )
                    };
                    pods.extend(group.pods.iter().filter(wanted).map(name_of));
                }
                // The pods of one namespace go together, so that few queries straddle two.
                pods.sort();
                let longest = pods
                    .iter()
                    .map(|(namespace, name)| name.len() + namespace.len() / 4)
                    .max();
                let size =
                    (NAME_BYTES_PER_QUERY / (longest.unwrap_or(0) + 1)).clamp(1, PODS_PER_QUERY);
                jobs.extend(pods.chunks(size).map(|pods| Job {
                    read,
                    slice,
                    pods: pods.to_vec(),
                    is_batch,
                }));
            }
        }
        jobs
    }

    fn is_needed(
        &self,
        read: Read,
        slice: Slice,
        group: &Group,
        pod: &Pod,
        is_newest: bool,
    ) -> bool {
        let in_source = |source| pod.seen.contains(&(slice, source));
        let is_present = match read.source {
            Source::StateMetrics => in_source(Source::Agent) || in_source(Source::Cadvisor),
            source => in_source(source),
        };
        let tracks = || pod.containers.values();
        let has =
            |signal| tracks().any(|track| !track.within(signal, read.source, slice).is_empty());
        let fills_a_gap = || read.source == Source::Agent || !self.agent_covers(pod, slice);
        let near_start = Slice {
            from: slice.from - self.startup_seconds,
            ..slice
        };
        is_present
            && match read.need {
                Need::Always => fills_a_gap(),
                Need::Newest => is_newest && (read.source == Source::StateMetrics || fills_a_gap()),
                Need::With(signal) => has(signal),
                Need::WithOnly(signal, lacking) => has(signal) && !has(lacking),
                Need::LimitMatters => group.wants_cpu_limit || has(Signal::ThrottledPeriods),
                Need::Started => {
                    let mut starts = tracks().flat_map(|track| track.starts(self.window));
                    !group.workload.is_batch()
                        && starts.any(|at| near_start.contains(at))
                        && fills_a_gap()
                }
            }
    }

    fn agent_covers(&self, pod: &Pod, slice: Slice) -> bool {
        let count = |track: &Track, signal| track.within(signal, Source::Agent, slice).len() as i64;
        let steps = slice.steps(self.window.step);
        pod.containers
            .values()
            .any(|track| count(track, Signal::Usage) >= steps && count(track, Signal::Peak) > 0)
    }

    /// The series, and the pods whose series may be missing. A query that is too large is halved.
    async fn run<'j>(&self, job: &'j Job) -> (Vec<Series>, Vec<&'j Name>) {
        let (mut all, mut missed) = (Vec::new(), Vec::new());
        let size = &self.fetcher.pods_per_query;
        let mut rest = &job.pods[..];
        while !rest.is_empty() {
            let (pods, later) = rest.split_at(rest.len().min(size.get()));
            let (expression, when) = self.expression(job, pods);
            match self.fetcher.client.query(&expression, when).await {
                Err(Error::TooLarge(_)) if pods.len() > 1 => {
                    size.set(size.get().min(pods.len() / 2))
                }
                result => {
                    let (series, is_complete) = self.fetcher.accept(result);
                    // A selector crosses its namespaces with its names, and so can match a stranger.
                    all.extend(series.into_iter().filter(|series| is_among(series, pods)));
                    missed.extend(pods.iter().filter(|_| !is_complete));
                    rest = later;
                }
            }
        }
        (all, missed)
    }

    /// `max by` makes one series of a container that two jobs scrape, or that was restarted.
    fn expression(&self, job: &Job, pods: &[Name]) -> (String, When) {
        let Job { read, slice, .. } = *job;
        let one_of = |label, part: fn(&Name) -> &str| {
            promql::one_of(label, pods.iter().map(part).collect::<BTreeSet<_>>())
        };
        let (namespaces, names) = (
            one_of("namespace", |name| &name.0),
            one_of("pod", |name| &name.1),
        );
        let cluster = self.fetcher.scope.cluster_matcher();
        let selector =
            promql::selector(read.metric, &[read.matchers, &namespaces, &names, &cluster]);
        let step = self.window.step;
        let steps = When::Every {
            step,
            first: slice.to - (slice.steps(step) - 1) * step,
            last: slice.to,
        };
        let ((function, range), when) = match read.fold {
            Fold::StepRate | Fold::StepRateIfMoving => (self.rate(job), steps),
            Fold::StepMax | Fold::StepMaxIfPositive => (("max_over_time", step), steps),
            Fold::SliceMax => (("max_over_time", slice.length()), When::At(slice.to)),
            Fold::SliceLast => (("last_over_time", slice.length()), When::At(slice.to)),
            Fold::SliceIncrease | Fold::SliceHistogram => {
                (("increase", slice.length()), When::At(slice.to))
            }
        };
        let labels = match read.fold {
            Fold::SliceHistogram => "namespace,pod,container,le",
            _ if read.is_of_pod => "namespace,pod",
            _ => "namespace,pod,container",
        };
        let folded = format!("max by ({labels}) ({function}({selector}[{range}s]))");
        let expression = match read.fold {
            // Most of the server's work is compressing these digits.
            Fold::StepRate => format!("round({folded}, 0.0001)"),
            Fold::StepRateIfMoving | Fold::StepMaxIfPositive | Fold::SliceIncrease => {
                folded + " > 0"
            }
            _ => folded,
        };
        (expression, when)
    }

    /// `rate` needs a few samples in a step, and spreads a two-minute job over all five minutes.
    fn rate(&self, job: &Job) -> (&'static str, i64) {
        let interval = self
            .scrape_intervals
            .get(&job.read.source)
            .copied()
            .unwrap_or(DAY);
        if job.is_batch || 3 * interval > self.window.step {
            ("irate", (self.window.step + interval).max(interval * 5 / 2))
        } else {
            ("rate", self.window.step)
        }
    }
}

fn name_of(pod: &Pod) -> Name {
    (pod.namespace.clone(), pod.name.clone())
}

/// `pods` are in order.
fn is_among(series: &Series, pods: &[Name]) -> bool {
    let wanted = (series.label("namespace"), series.label("pod"));
    pods.binary_search_by(|(namespace, name)| (namespace.as_str(), name.as_str()).cmp(&wanted))
        .is_ok()
}

fn store(pod: &mut Pod, read: Read, mut series: Series) {
    series.points.retain(|point| point.value >= 0.0);
    let track = match series.label("container") {
        "" => &mut pod.own,
        name => pod.containers.entry(name.to_owned()).or_default(),
    };
    if read.signal == Signal::Intervals {
        track
            .intervals
            .extend(series.label("le").parse().ok().zip(series.value()));
    } else {
        track.add(read.signal, read.source, series.points);
    }
}
