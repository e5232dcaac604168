//! A workload's history as the agents or a recording have it, with its deleted pods.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{History, ROLLOUT, revision_in_name};
use crate::analysis::compare::{Limits, Sample, Track};
use crate::model::{
    Container, Incident, IncidentKind, Level, Pod, Point, Series, Snapshot, Subject,
};
use crate::source::{
    self, Filter, IncidentQuery, Node, Pods, Progress, SampleQuery, Scope, Selector, Sources, Span,
};

/// Pods are found in this many coarse steps, and then read one by one.
const SEARCH_STEPS: u32 = 48;
const LONGEST_SET_UP_SECONDS: i64 = 300;

pub async fn read(
    sources: &Sources,
    scope: &Scope,
    window: Duration,
    progress: Progress<'_>,
) -> anyhow::Result<History> {
    let reach = sources.reach(scope, Pods::WithDeleted, progress).await?;
    let ask = async |node: &Node| of_node(node, &reach.filter, window).await;
    let mut answers = source::ask_all(reach.nodes.clone(), progress, ask).await;
    if answers.values.is_empty()
        && let Some(failure) = answers.failures.pop()
    {
        return Err(failure.error);
    }
    answers.failures.extend(reach.failures);
    let mut whole = History {
        gaps: source::Failure::in_brief(&answers.failures),
        ..History::default()
    };
    for history in answers.values {
        whole.end = whole.end.max(history.end);
        whole.tracks.extend(history.tracks);
        whole.namespaces.extend(history.namespaces);
    }
    match reach.missing.filter(|_| whole.tracks.is_empty()) {
        Some(missing) => Err(missing),
        None => Ok(whole),
    }
}

async fn of_node(node: &Node, filter: &Filter, window: Duration) -> anyhow::Result<History> {
    let snapshot = node.snapshot().await?;
    let first = snapshot
        .stored_since
        .map_or(snapshot.since, |stored| stored.min(snapshot.since));
    let window = snapshot
        .time
        .duration_since(first)
        .unsigned_abs()
        .clamp(Duration::from_secs(1), window);
    let whole_seconds = |time: Duration| Duration::from_secs(time.as_secs().max(1));
    let read = async |selector, window, step| {
        let (span, step) = (Span::last(window), whole_seconds(step));
        node.samples(&SampleQuery {
            selector,
            span,
            step,
        })
        .await
    };

    // The step that the end cuts is left out, so the latest time is searched again.
    let mut pods = BTreeMap::new();
    let latest = window / SEARCH_STEPS * 2;
    for window in [window, whole_seconds(latest)] {
        let all = read(
            Selector::namespace(filter.namespace.as_deref()),
            window,
            window / SEARCH_STEPS,
        )
        .await?;
        let subjects = all
            .into_iter()
            .map(|series| series.subject)
            .filter(|it| it.pod.is_some());
        let wanted = subjects.filter(|it| {
            filter.admits(
                it,
                spec_of(&snapshot, it).filter(|pod| pod.workload_type != ROLLOUT),
            )
        });
        pods.extend(wanted.filter_map(|it| Some((it.uid.clone()?, it))));
    }
    let living = snapshot.pods.iter().filter(|pod| filter.admits_pod(pod));
    pods.extend(living.map(|pod| {
        let (uid, namespace, name) = (pod.uid.clone(), pod.namespace.clone(), pod.name.clone());
        (
            uid.clone(),
            Subject {
                uid: Some(uid),
                namespace: Some(namespace),
                pod: Some(name),
                ..Subject::default()
            },
        )
    }));

    let mut history = History {
        end: snapshot.time.as_second(),
        ..History::default()
    };
    let step = (window / 360).clamp(Duration::from_secs(2), Duration::from_secs(60));
    let watched_from = history.end - window.as_secs() as i64 + 2 * step.as_secs() as i64;
    for (uid, subject) in pods {
        let selector = Selector {
            uid: Some(uid.to_string()),
            ..Selector::default()
        };
        let mut runs = BTreeMap::<String, Vec<Series>>::new();
        for series in read(selector, window, step)
            .await?
            .into_iter()
            .filter(|it| !it.points.is_empty())
        {
            let name = series
                .subject
                .container
                .as_deref()
                .or((series.level == Level::Pod).then_some(""));
            if let Some(name) = name.map(String::from) {
                runs.entry(name).or_default().push(series);
            }
        }
        let spec = spec_of(&snapshot, &subject);
        let workload = filter
            .target
            .as_ref()
            .map(|it| it.stem())
            .unwrap_or_default();
        for (container, runs) in runs {
            let mut track = track(
                runs,
                spec.and_then(|pod| pod.containers.iter().find(|it| *it.name == container)),
                spec,
                watched_from,
            );
            track.revision =
                revision_in_name(subject.pod.as_deref().unwrap_or_default(), &workload);
            history.tracks.push(Track {
                pod: uid.to_string(),
                container,
                ..track
            });
        }
        history
            .namespaces
            .extend(subject.namespace.as_deref().map(String::from));
    }
    let query = IncidentQuery {
        selector: Selector::namespace(filter.namespace.as_deref()),
        kind: Some(IncidentKind::Oom),
        span: Some(Span::last(window)),
        after: None,
    };
    for kill in node.incidents(&query).await?.list {
        add_kill(&mut history.tracks, &kill);
    }
    Ok(history)
}

/// A container can die before its first sample, and then only its pod has a track.
fn add_kill(tracks: &mut Vec<Track>, kill: &Incident) -> Option<()> {
    let pod = tracks
        .iter()
        .find(|it| Some(&*it.pod) == kill.subject.uid.as_deref())?;
    let (container, at) = (
        kill.subject.container.as_deref().unwrap_or("(pod)"),
        kill.start.as_second(),
    );
    let own = tracks
        .iter()
        .position(|it| it.pod == pod.pod && it.container == container);
    let index = own.unwrap_or(tracks.len());
    if own.is_none() {
        tracks.push(Track {
            container: container.into(),
            samples: Vec::new(),
            ..pod.clone()
        });
    }
    let samples = &mut tracks[index].samples;
    let sample = Sample {
        at,
        seconds: 1,
        kills: Some(1),
        ..Sample::default()
    };
    samples.insert(samples.partition_point(|it| it.at < at), sample);
    Some(())
}

fn spec_of<'a>(snapshot: &'a Snapshot, subject: &Subject) -> Option<&'a Pod> {
    snapshot
        .pods
        .iter()
        .map(|pod| &**pod)
        .find(|pod| Some(&pod.uid) == subject.uid.as_ref())
}

/// Each run of a container has a cgroup of its own.
fn track(
    mut runs: Vec<Series>,
    status: Option<&Container>,
    pod: Option<&Pod>,
    watched_from: i64,
) -> Track {
    runs.sort_by_key(|run| run.points.first().map(|it| it.unix_ms));
    let mut samples = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        let start = samples.len();
        samples.extend(
            run.points
                .iter()
                .map(|point| sample(point, run.step_seconds)),
        );
        if let Some(first) = samples.get_mut(start) {
            first.restarts = Some(u64::from(index > 0));
        }
        forget_limits_of_set_up(&mut samples[start..]);
    }
    samples.sort_by_key(|sample| sample.at);
    let created = pod.and_then(|pod| pod.created).map(|time| time.as_second());
    let first_seen = samples
        .first()
        .map(|it| it.at - it.seconds)
        .filter(|&at| at > watched_from);
    // A run can be too short to be named, but the kubelet counts it.
    let counted = status
        .filter(|_| created > Some(watched_from))
        .map_or(0, |it| u64::from(it.restarts));
    if let Some(last) = samples.last_mut() {
        last.restarts = last
            .restarts
            .map(|it| it + counted.saturating_sub(runs.len() as u64 - 1));
    }
    Track {
        began: first_seen.or(created),
        samples,
        ..Track::default()
    }
}

/// The runtime makes a run's cgroup first, and sets its limits later. That is no resize.
fn forget_limits_of_set_up(run: &mut [Sample]) {
    let is_unset = |it: &&Sample| it.limits.is_none_or(|limits| limits == Limits::default());
    let count = run.iter().take_while(is_unset).count();
    let unset = &mut run[..count];
    let ends = unset.first().zip(unset.last());
    if ends.is_some_and(|(first, last)| last.at - first.at <= LONGEST_SET_UP_SECONDS) {
        unset.iter_mut().for_each(|sample| sample.limits = None);
    }
}

fn sample(point: &Point, step_seconds: f64) -> Sample {
    let seconds = point.covered_seconds.unwrap_or(step_seconds);
    let stalls = [point.quota_stall_seconds, point.memory_stall_seconds];
    let own = point
        .split
        .as_ref()
        .and_then(|it| Some(it.anon_bytes? + it.shmem_bytes.unwrap_or(0)));
    let limits = Limits {
        cores: point.cpu_limit_cores,
        bytes: point.memory_max_bytes.map(|it| it as f64),
    };
    Sample {
        at: point.unix_ms / 1000,
        seconds: seconds.ceil() as i64,
        cores: point.cpu_cores,
        working_set: point.working_set_bytes.map(|it| it as f64),
        own_memory: own.map(|it| it as f64),
        stalled_share: stalls
            .into_iter()
            .flatten()
            .reduce(|a, b| a + b)
            .map(|it| (it / seconds).min(1.0)),
        kills: Some(0),
        restarts: Some(0),
        // A step in which it began or ended may lack them.
        limits: (point.working_set_bytes.is_some() && point.covered_seconds.is_none())
            .then_some(limits),
    }
}
