//! The series of containers, pods and other cgroups.

use std::io;
use std::sync::Arc;

use super::Selection;
use super::column::Column;
use super::families::{Family, Source};
use super::selection::PREFIXES;
use super::text::{Labels, Output, Value};
use crate::model::kubelet::QosClass;
use crate::model::{CPU_BUCKET_BOUNDS, Cgroup, Level, Pod, Snapshot, Subject};

/// The index into [`PREFIXES`]. The root's figures are the node's.
fn prefix_of(level: Level) -> Option<usize> {
    match level {
        Level::Container => Some(0),
        Level::Pod => Some(1),
        Level::Root => None,
        Level::Slice | Level::Service | Level::Kubepods | Level::Tier => Some(2),
    }
}

fn present<const N: usize>(labels: [(&'static str, Option<&str>); N]) -> Labels {
    Labels::of(
        labels
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?))),
    )
}

fn labels(level: Level, subject: &Subject) -> Labels {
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
        _ => Labels::of([("cgroup", &*subject.cgroup)]),
    }
}

/// What the families need of the live cgroups, in a quarter of the room that the cgroups take.
pub struct Tables([Table; PREFIXES.len()]);

/// The cgroups that share a prefix.
struct Table {
    rows: Vec<Row>,
    columns: Vec<(&'static Family, Column)>,
}

struct Row {
    level: Level,
    subject: Subject,
    qos_class: Option<QosClass>,
    pod: Option<Arc<Pod>>,
}

impl Row {
    fn info_labels(&self) -> Labels {
        let pod = self.pod.as_deref();
        let spec = || pod?.container(self.subject.container.as_ref()?);
        match (self.level, spec()) {
            (Level::Pod, _) => present([
                ("qos_class", self.qos_class.map(|class| class.as_str())),
                ("workload", pod.map(|pod| pod.workload.as_str())),
                ("workload_type", pod.map(|pod| pod.workload_type.as_str())),
            ]),
            (_, Some(spec)) => present([
                ("container_id", self.subject.container_id.as_deref()),
                ("image", Some(&spec.image)),
            ]),
            (_, None) => Labels::default(),
        }
    }
}

impl Tables {
    pub fn new(selection: &Selection) -> Self {
        Self(std::array::from_fn(|level| Table {
            rows: Vec::new(),
            columns: (selection.families(level))
                .map(|family| (family, Column::default()))
                .collect(),
        }))
    }

    pub fn add(&mut self, cgroup: &Cgroup) {
        let Some(level) = prefix_of(cgroup.level) else {
            return;
        };
        let table = &mut self.0[level];
        table.rows.push(Row {
            level: cgroup.level,
            subject: cgroup.subject.clone(),
            qos_class: cgroup.qos_class,
            pod: cgroup.named_pod.clone(),
        });
        for (family, column) in &mut table.columns {
            push_values(family, cgroup, column);
        }
    }

    pub fn unnamed_containers(&self) -> usize {
        let rows = self.0.iter().flat_map(|table| &table.rows);
        rows.filter(|row| row.level == Level::Container && row.subject.container.is_none())
            .count()
    }

    pub fn write(&self, snapshot: &Snapshot, out: &mut Output) -> io::Result<()> {
        for (level, table) in self.0.iter().enumerate() {
            let rows = table.rows.iter();
            let rows = Vec::from_iter(rows.map(|row| (labels(row.level, &row.subject), row)));
            for (family, column) in &table.columns {
                write_family(family, column, level, &rows, snapshot, out)?;
            }
        }
        Ok(())
    }
}

/// [`write_family`] reads them in the same order.
fn push_values(family: &Family, cgroup: &Cgroup, column: &mut Column) {
    match family.source {
        Source::Gauge(value) | Source::Counter(value) => column.push(value(cgroup)),
        Source::Events(events) => {
            for &(_, field) in events {
                column.push(cgroup.kernel.get(field).map(Value::Count));
            }
        }
        Source::CpuHistogram => {
            let histogram = cgroup.cpu_histogram.as_ref();
            column.push(histogram.map(|histogram| Value::Real(histogram.sum_cores)));
            for count in histogram.into_iter().flat_map(|histogram| histogram.counts) {
                column.push(Some(Value::Count(count)));
            }
        }
        _ => {}
    }
}

fn write_family(
    family: &Family,
    column: &Column,
    level: usize,
    rows: &[(Labels, &Row)],
    snapshot: &Snapshot,
    out: &mut Output,
) -> io::Result<()> {
    let (name, help) = (
        &format!("{}{}", PREFIXES[level], family.suffix),
        family.help,
    );
    let (row_labels, mut values) = (rows.iter().map(|(labels, _)| labels), column.values());
    match family.source {
        Source::Gauge(_) | Source::Counter(_) => {
            let series = row_labels.filter_map(|labels| Some((labels, values.next()??)));
            out.family(name, help, series)
        }
        Source::Events(events) => {
            let events = events.iter();
            let events = Vec::from_iter(events.map(|&(event, _)| Labels::of([("event", event)])));
            let series = row_labels
                .flat_map(|labels| events.iter().map(move |event| [labels, event]))
                .filter_map(|labels| Some((labels, values.next()??)));
            out.family(name, help, series)
        }
        Source::Info => {
            let series =
                (rows.iter()).map(|(labels, row)| ((labels, row.info_labels()), Value::Count(1)));
            out.family(name, help, series)
        }
        Source::CpuHistogram => {
            let series = row_labels.filter_map(|labels| {
                let sum = values.next()??;
                let counts = CPU_BUCKET_BOUNDS.map(|_| match values.next() {
                    Some(Some(Value::Count(count))) => count,
                    _ => 0,
                });
                Some((labels, sum, counts))
            });
            out.histogram(name, help, &CPU_BUCKET_BOUNDS, series)
        }
        Source::OomCause => {
            let series = snapshot.oom_counts.iter().filter_map(|count| {
                let cause = [("cause", count.last_cause?.name())];
                Some((
                    labels(count.level, &count.subject).with(cause),
                    Value::Count(1),
                ))
            });
            out.family(name, help, series)
        }
        Source::LastOom(value) => {
            let counts = snapshot.oom_counts.iter();
            let series = counts.filter_map(|count| {
                value(count).map(|value| (labels(count.level, &count.subject), value))
            });
            out.family(name, help, series)
        }
        Source::Eviction => {
            let series = snapshot.pods.iter().filter_map(|pod| {
                let (reason, time) = pod.eviction()?;
                let labels = Labels::of([
                    ("uid", &*pod.uid),
                    ("namespace", &pod.namespace),
                    ("pod", &pod.name),
                    ("reason", reason.name()),
                ]);
                Some((labels, Value::Count(time?.as_second().try_into().ok()?)))
            });
            out.family(name, help, series)
        }
        Source::OomIncidents => {
            let counts = snapshot
                .oom_counts
                .iter()
                .filter(|count| prefix_of(count.level) == Some(level));
            out.family(
                name,
                help,
                counts.map(|count| {
                    (
                        labels(count.level, &count.subject),
                        Value::Count(count.count),
                    )
                }),
            )
        }
    }
}
