//! Reading the series of a batch of workloads. A query covers one slice, a bounded number of pods,
//! and as many metrics as its text has room for.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, stream};

use super::expression::{self, Grain, Writer};
use super::plan::{Need, ROUNDS, Read};
use super::query::{Names, Part, Query};
use super::{Fetcher, store::Store};
use crate::recommend::labels::{self, Naming, OF_A_RUN};
use crate::recommend::series::{Pod, Signal, Source, Track};
use crate::recommend::window::{Slice, Window};
use crate::recommend::workload::{MESH_PROXIES, Workload};
use crate::remote::prometheus::{Error, Series, When};

pub const PODS_PER_QUERY: usize = 250;
/// VictoriaMetrics refuses a query of over 16 KiB.
const BYTES_PER_QUERY: usize = 15_000;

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
    pub store: &'a Store,
    pub startup_seconds: i64,
}

/// A pod, with what its workload says about the reads that it needs.
struct Member<'a> {
    pod: &'a mut Pod,
    wants_cpu_limit: bool,
    /// The last slice in which its workload ran.
    newest: Option<Slice>,
}

impl Reader<'_> {
    /// Fills in the pods' tracks.
    pub async fn read(&self, batch: &mut [Group]) {
        let writer = Writer {
            window: self.window,
            store: self.store,
            is_batch: batch.iter().any(|group| group.workload.is_batch()),
        };
        let mut members = Vec::new();
        for group in batch {
            let newest = group.pods.iter().filter_map(Pod::last_slice_run).max();
            let wants_cpu_limit = group.wants_cpu_limit;
            members.extend(group.pods.iter_mut().map(|pod| Member {
                pod,
                wants_cpu_limit,
                newest,
            }));
        }
        // The pods of one namespace go together, so that few queries straddle two.
        members.sort_by_cached_key(|it| (it.pod.namespace.clone(), it.pod.name.clone()));
        let pods = members.iter().map(|member| &*member.pod);
        let names = Names::new(pods, self.fetcher.scope.cluster_matcher());
        for round in ROUNDS {
            let mut answers = stream::iter(self.queries(round, &members, writer.is_batch))
                .map(|query| self.run(query, &names, &writer))
                .buffer_unordered(self.fetcher.concurrency);
            while let Some((found, missed)) = answers.next().await {
                for (index, read, series) in found {
                    keep(members[index].pod, read, series);
                }
                for index in missed {
                    members[index].pod.is_partial = true;
                }
                self.fetcher.progress.advance(0);
            }
        }
        for Member { pod, .. } in members {
            self.name_disagreements(pod).await;
        }
    }

    fn queries(&self, round: &'static [Read], members: &[Member], is_batch: bool) -> Vec<Query> {
        let mut queries = Vec::new();
        for slice in self.window.slices() {
            let is_present = |&index: &usize| members[index].pod.is_seen_in(slice);
            let present: Vec<usize> = (0..members.len()).filter(is_present).collect();
            for chunk in present.chunks(PODS_PER_QUERY) {
                let mut parts = BTreeMap::<Grain, Vec<Part>>::new();
                for read in round {
                    let mut by_naming = BTreeMap::<Naming, Vec<usize>>::new();
                    for &index in chunk {
                        if self.is_needed(read, slice, &members[index], is_batch) {
                            let naming = members[index].pod.naming(read.source);
                            by_naming.entry(naming).or_default().push(index);
                        }
                    }
                    let part = |(naming, pods)| Part { read, naming, pods };
                    let alike = parts.entry(Grain::of(read.fold)).or_default();
                    alike.extend(by_naming.into_iter().map(part));
                }
                parts.retain(|_, parts| !parts.is_empty());
                queries.extend(parts.into_iter().map(|(grain, parts)| Query {
                    slice,
                    grain,
                    parts,
                }));
            }
        }
        queries
    }

    fn is_needed(&self, read: &Read, slice: Slice, member: &Member, is_batch: bool) -> bool {
        let (pod, source) = (&*member.pod, read.source);
        let is_listed = pod.seen.contains(&(slice, source));
        let is_too_short =
            Grain::of(read.fold) == Grain::Period && slice.length() < self.window.period();
        let lists_all = matches!(source, Source::Agent | Source::Cadvisor);
        if is_too_short || (!is_listed && lists_all) || self.store.unexported.contains(read.metric)
        {
            return false;
        }
        let tracks = || pod.containers.values().chain([&pod.own]);
        let count = |track: &Track, signal, source| track.within(signal, source, slice).len();
        let has_from = |signal, source| tracks().any(|track| count(track, signal, source) > 0);
        let has = |signal| has_from(signal, source);
        let fills_a_gap = || source == Source::Agent || !self.agent_covers(pod, slice);
        let is_newest = member.newest <= Some(self.window.slice_at(slice.to + 1));
        match read.need {
            // Of kube-state-metrics, these are the kills, and the pods that have any were listed.
            Need::Always => is_listed,
            Need::InGaps => fills_a_gap(),
            Need::Running => true,
            Need::Newest => is_newest && (source == Source::StateMetrics || fills_a_gap()),
            Need::StartUnseen => is_newest && tracks().any(|it| it.started_unseen(self.window)),
            Need::With(signal) => has(signal),
            Need::WithOnly(signal, lacking) => has(signal) && !has(lacking),
            Need::LimitMatters => member.wants_cpu_limit || has(Signal::ThrottledPeriods),
            Need::AtStart => {
                let near = Slice {
                    from: slice.from - self.startup_seconds,
                    ..slice
                };
                let mut starts = tracks().flat_map(|track| track.starts(self.window));
                !is_batch && starts.any(|at| near.contains(at)) && fills_a_gap()
            }
            Need::Killed => (Signal::OF_KILLS.into_iter().chain([Signal::KillTime]))
                .any(|signal| Source::ALL.into_iter().any(|any| has_from(signal, any))),
            Need::Repeated => pod.repeated.contains(&(slice, source)) && fills_a_gap(),
            Need::Upgraded => tracks().any(|track| count(track, Signal::Image, source) > 1),
        }
    }

    fn agent_covers(&self, pod: &Pod, slice: Slice) -> bool {
        let count = |track: &Track, signal| track.within(signal, Source::Agent, slice).len() as i64;
        let steps = slice.steps(self.window.step);
        let is_covered =
            |track| count(track, Signal::Usage) >= steps && count(track, Signal::Peak) > 0;
        let mut used = pod.containers.values().filter(|track| track.was_used());
        used.clone().next().is_some() && used.all(is_covered)
    }

    /// Each series with its pod and read, and the pods whose series may be missing. A query that is
    /// too large is halved.
    async fn run(
        &self,
        query: Query,
        names: &Names,
        writer: &Writer<'_>,
    ) -> (Vec<(usize, &'static Read, Series)>, Vec<usize>) {
        let (mut found, mut missed) = (Vec::new(), Vec::new());
        let most_pods = &self.fetcher.pods_per_query;
        let mut pending = vec![query];
        while let Some(query) = pending.pop() {
            let pods = query.pods();
            if pods.len() > most_pods.get() {
                pending.extend(query.split_at_pod(pods[most_pods.get()]));
                continue;
            }
            let (expression, parts) = query.text(names, writer, BYTES_PER_QUERY);
            if parts < query.parts.len() {
                pending.extend(query.split_at_part(parts));
                continue;
            }
            if expression.len() > BYTES_PER_QUERY && pods.len() > 1 {
                pending.extend(query.split_at_pod(pods[pods.len() / 2]));
                continue;
            }
            let when = query.grain.when(self.window, query.slice);
            match self.fetcher.client.query(&expression, when).await {
                Err(Error::TooLarge(_)) if pods.len() > 1 => {
                    most_pods.set(most_pods.get().min(pods.len() / 2));
                    pending.push(query);
                }
                Err(Error::TooLarge(_)) if parts > 1 => {
                    pending.extend(query.split_at_part(parts / 2));
                }
                result => {
                    let (mut series, is_complete) = self.fetcher.accept(result);
                    let delay = query.grain.delay(self.window, query.slice);
                    (series.iter_mut().flat_map(|it| &mut it.points)).for_each(|it| it.at -= delay);
                    found.extend(series.into_iter().filter_map(|it| query.place(it, names)));
                    missed.extend(pods.into_iter().filter(|_| !is_complete));
                }
            }
        }
        (found, missed)
    }

    /// Finds the labels in which the contradicting series of a container differ.
    async fn name_disagreements(&self, pod: &mut Pod) {
        let found = |track: &Track| track.lasting_disagreement(self.window);
        let Some((source, at)) = pod.containers.values().find_map(found) else {
            return;
        };
        let mut reads = ROUNDS.into_iter().flatten();
        let Some(read) = reads.find(|it| it.signal == Signal::Usage && it.source == source) else {
            return;
        };
        let names = Names::new([&*pod].into_iter(), self.fetcher.scope.cluster_matcher());
        let naming = pod.naming(source);
        let selector = expression::selector(read, naming, &names.matchers(naming, &[0], None));
        let expression = format!("last_over_time({selector}[{}s])", self.window.period());
        let answer = self.fetcher.client.query(&expression, When::At(at)).await;
        let all = answer.unwrap_or_default().series;
        for (one, other) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
            if labels::own(one, "container") == labels::own(other, "container") {
                let differing = one.label_names().filter(|name| {
                    one.label(name) != other.label(name) && !OF_A_RUN.contains(name)
                });
                pod.differing_labels.extend(differing.map(str::to_owned));
            }
        }
    }
}

fn keep(pod: &mut Pod, read: &Read, mut series: Series) {
    // A scrape job may give the program's series any container's name.
    let is_its_own =
        |name: &str| pod.containers.contains_key(name) && !MESH_PROXIES.contains(&name);
    let is_exported = read.source == Source::Application;
    let track = match labels::own(&series, "container") {
        name if name.is_empty() || (is_exported && !is_its_own(name)) => &mut pod.own,
        name => pod.containers.entry(name.to_owned()).or_default(),
    };
    if matches!(read.signal, Signal::Image | Signal::StepImage) {
        let image = track.image_number(series.label("image"));
        series.points.iter_mut().for_each(|it| it.value = image);
    }
    let count = series.points.len();
    let possible = 0.0..=read.signal.highest_possible();
    series.points.retain(|it| possible.contains(&it.value));
    if !is_exported && (series.has_non_finite || series.points.len() < count) {
        track.impossible_metric = Some(read.metric);
    }
    if read.signal == Signal::Intervals {
        let bound = series.label("le").parse().ok();
        track.intervals.extend(bound.zip(series.value()));
    } else {
        track.add(read.signal, read.source, series.points);
    }
}
