//! The series of containers, pods and other cgroups.

use std::fmt;

use super::Selection;
use super::families::{Family, Source};
use super::selection::PREFIXES;
use super::text::{Label, Labels, Output, Value};
use crate::model::{CPU_BUCKET_BOUNDS, Cgroup, Level, OomCount, Snapshot, Subject};

/// The index into [`PREFIXES`]. The root's figures are the node's.
fn prefix_of(level: Level) -> Option<usize> {
    match level {
        Level::Container => Some(0),
        Level::Pod => Some(1),
        Level::Root => None,
        Level::Slice | Level::Service | Level::Kubepods | Level::Tier => Some(2),
    }
}

fn present<'a, const N: usize>(labels: [(&'static str, Option<&'a str>); N]) -> Vec<Label<'a>> {
    let labels = labels.into_iter();
    Vec::from_iter(labels.filter_map(|(name, value)| Some((name, value?))))
}

fn labels(level: Level, subject: &Subject) -> Vec<Label<'_>> {
    let uid = ("uid", subject.uid.as_deref());
    let (namespace, pod) = (
        ("namespace", subject.namespace.as_deref()),
        ("pod", subject.pod.as_deref()),
    );
    match (level, subject.container.as_deref()) {
        (Level::Pod, _) => present([uid, namespace, pod]),
        (Level::Container, name @ Some(_)) => present([uid, namespace, pod, ("container", name)]),
        (Level::Container, None) => {
            present([uid, ("container_id", subject.container_id.as_deref())])
        }
        _ => vec![("cgroup", &*subject.cgroup)],
    }
}

fn info_labels(cgroup: &Cgroup) -> Vec<Label<'_>> {
    let pod = cgroup.named_pod.as_deref();
    match (cgroup.level, cgroup.spec()) {
        (Level::Pod, _) => present([
            ("qos_class", cgroup.qos_class.map(|class| class.as_str())),
            ("workload", pod.map(|pod| pod.workload.as_str())),
            ("workload_type", pod.map(|pod| pod.workload_type.as_str())),
        ]),
        (_, Some(spec)) => present([
            ("container_id", cgroup.subject.container_id.as_deref()),
            ("image", Some(&spec.image)),
        ]),
        (_, None) => Vec::new(),
    }
}

pub fn write(snapshot: &Snapshot, selection: &Selection, out: &mut Output) -> fmt::Result {
    for level in 0..PREFIXES.len() {
        let cgroups = (snapshot.live_cgroups()).filter(|it| prefix_of(it.level) == Some(level));
        let rows = Vec::from_iter(cgroups.map(|it| (labels(it.level, &it.subject), it)));
        for family in selection.families(level) {
            write_family(family, level, &rows, snapshot, out)?;
        }
    }
    Ok(())
}

fn write_family(
    family: &Family,
    level: usize,
    rows: &[(Vec<Label>, &Cgroup)],
    snapshot: &Snapshot,
    out: &mut Output,
) -> fmt::Result {
    let name = &format!("{}{}", PREFIXES[level], family.suffix);
    let (help, rows) = (
        family.help,
        rows.iter().map(|(labels, it)| (&labels[..], *it)),
    );
    let oom_counts = (snapshot.oom_counts.iter()).filter(|it| prefix_of(it.level) == Some(level));
    fn oom_labels(count: &OomCount) -> Vec<Label<'_>> {
        labels(count.level, &count.subject)
    }
    match family.source {
        Source::Gauge(value) | Source::Counter(value) => {
            let series = rows.filter_map(|(labels, cgroup)| Some((labels, value(cgroup)?)));
            out.family(name, help, series)
        }
        Source::Events(events) => {
            let series = rows.flat_map(|(labels, cgroup)| {
                events.iter().filter_map(move |&(event, field)| {
                    let count = Value::Count(cgroup.kernel.get(field)?);
                    Some((Labels(labels, [("event", event)]), count))
                })
            });
            out.family(name, help, series)
        }
        Source::Info => {
            let series =
                rows.map(|(labels, it)| (Labels(labels, info_labels(it)), Value::Count(1)));
            out.family(name, help, series)
        }
        Source::CpuHistogram => {
            let series = rows.filter_map(|(labels, cgroup)| {
                let histogram = cgroup.cpu_histogram.as_ref()?;
                Some((labels, histogram.sum_cores, histogram.counts))
            });
            out.histogram(name, help, &CPU_BUCKET_BOUNDS, series)
        }
        Source::OomIncidents => {
            let series = oom_counts.map(|it| (oom_labels(it), Value::Count(it.count)));
            out.family(name, help, series)
        }
        Source::OomCause => {
            let series = oom_counts.filter_map(|count| {
                let cause = [("cause", count.last_cause?.name())];
                Some(((oom_labels(count), cause), Value::Count(1)))
            });
            out.family(name, help, series)
        }
        Source::LastOom(value) => {
            let series = oom_counts.filter_map(|it| value(it).map(|value| (oom_labels(it), value)));
            out.family(name, help, series)
        }
        Source::Eviction => {
            let series = snapshot.pods.iter().filter_map(|pod| {
                let (reason, time) = pod.eviction()?;
                let labels = [
                    ("uid", &*pod.uid),
                    ("namespace", &pod.namespace),
                    ("pod", &pod.name),
                    ("reason", reason.name()),
                ];
                Some((labels, Value::Count(time?.as_second().try_into().ok()?)))
            });
            out.family(name, help, series)
        }
    }
}
