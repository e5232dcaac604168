//! The timelines of one container, or of the whole that holds it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::exhibit::{Bound, Chart, Exhibit, Whose};
use super::limit_slider::Slider;
use crate::analysis::explain::{ContainerEvidence, ContainerSummary, Explained, SetOn};
use crate::model::{Amounts, Cgroup, Field, Level, Series, Slowdown, SlowdownCause};

#[derive(Default, Serialize)]
pub struct Lane<'a> {
    name: Arc<str>,
    /// Of a pod or a node. It has only the charts that show a finding.
    is_total: bool,
    /// The parameters of `/ui/samples` that give all of its runs.
    selector: BTreeMap<&'static str, String>,
    /// The charts that show a finding, the worst finding's first.
    exhibits: Vec<Chart>,
    bounds: Vec<Bound>,
    requests: Amounts,
    limits: Amounts,
    /// How much of the verdict's window it ran for. The next two are over that time.
    seconds: f64,
    mean_cores: Option<f64>,
    peak_bytes: Option<u64>,
    slider: Option<Slider>,
    /// Only in a saved page.
    #[serde(skip_serializing_if = "Option::is_none")]
    series: Option<&'a [Series]>,
    #[serde(skip)]
    held: &'a [Series],
}

impl<'a> Lane<'a> {
    /// The one that shows the worst finding comes first.
    pub fn all_of(pod: &'a Explained, exhibits: &[Exhibit]) -> Vec<Self> {
        let Some(snapshot) = &pod.snapshot else {
            return Vec::new();
        };
        let containers = (pod.case.containers.iter().zip(&pod.explanation.containers))
            .filter(|(container, facts)| {
                facts.is_running || facts.last_oom.is_some() || !container.runs.is_empty()
            })
            .map(|(container, facts)| {
                let whose = Whose::Container(facts.name.clone());
                (whose, Self::of_container(pod, container, facts))
            });
        let at = |level| snapshot.cgroups.iter().find(|it| it.level == level);
        let totals = [
            (Whose::Pod, "The whole pod", pod.case.cgroup.as_ref()),
            (Whose::Pods, "All pods on its node", at(Level::Kubepods)),
            (Whose::Node, "Its whole node", at(Level::Root)),
        ];
        let totals = totals.into_iter().filter_map(|(whose, name, cgroup)| {
            let cgroup = cgroup?;
            let held = pod.case.totals.iter().find(|it| it.id == cgroup.id);
            let lane = Self {
                name: name.into(),
                is_total: true,
                selector: by_ids(std::slice::from_ref(cgroup)),
                held: held.map(std::slice::from_ref).unwrap_or_default(),
                ..Self::default()
            };
            Some((whose, lane))
        });
        let place = |whose: &Whose| exhibits.iter().position(|it| it.whose == *whose);
        let mut lanes = Vec::from_iter(containers.chain(totals));
        lanes.retain(|(whose, lane)| !lane.is_total || place(whose).is_some());
        lanes.sort_by_key(|(whose, _)| place(whose).unwrap_or(usize::MAX));
        let with_exhibits = |(whose, mut lane): (Whose, Self)| {
            for exhibit in exhibits.iter().filter(|it| it.whose == whose) {
                lane.exhibits.push(exhibit.chart);
                lane.bounds.extend(exhibit.bound);
            }
            lane.bounds.dedup();
            lane
        };
        lanes.into_iter().map(with_exhibits).collect()
    }

    fn of_container(
        pod: &Explained,
        container: &'a ContainerEvidence,
        facts: &ContainerSummary,
    ) -> Self {
        let slider = facts.slowdown.as_ref().and_then(|slowdown| {
            // Under a pod's quota the slider is of the pod's limit, and otherwise of the container's.
            let whose = match slowdown.cause {
                SlowdownCause::PodQuota => SetOn::Pod,
                _ => SetOn::Container,
            };
            let own = (pod.explanation.findings.iter()).filter(|finding| {
                finding.container.as_ref() == Some(&facts.name) && finding.set_on == whose
            });
            Slider::of(
                slowdown,
                own.filter_map(|finding| finding.set.cpu_limit_cores).next(),
            )
        });
        // Names reach the runs of before the agent's last start, and ids do not.
        let is_named = (container.runs.iter())
            .all(|run| run.level == Level::Container && run.subject.container.is_some());
        let uid = container
            .runs
            .last()
            .map_or(&pod.explanation.uid, |run| &run.subject.uid);
        Self {
            name: facts.name.clone(),
            selector: match uid.as_ref().filter(|_| is_named) {
                Some(uid) => BTreeMap::from([
                    ("uid", uid.to_string()),
                    ("container", facts.name.to_string()),
                ]),
                None => by_ids(&container.runs),
            },
            bounds: heap_ceiling(pod, container).into_iter().collect(),
            requests: Amounts {
                cpu_cores: facts.cpu.request_cores,
                memory_bytes: facts.memory.request_bytes,
            },
            limits: Amounts {
                cpu_cores: facts.cpu.limit_cores,
                memory_bytes: facts.memory.limit_bytes,
            },
            seconds: facts.sampled_seconds,
            mean_cores: facts.cpu.mean_cores,
            peak_bytes: facts.memory.working_set_peak_bytes,
            slider,
            held: &container.series,
            ..Self::default()
        }
    }

    /// `latest` is one of the `runs`.
    pub fn of_service(
        name: Arc<str>,
        runs: &[Cgroup],
        latest: &Cgroup,
        slowdown: Option<&Slowdown>,
    ) -> Self {
        Self {
            name,
            selector: by_ids(runs),
            limits: Amounts {
                cpu_cores: latest.kernel.cpu_limit_cores(),
                memory_bytes: latest.kernel.get(Field::MemoryMax),
            },
            slider: slowdown.and_then(|slowdown| Slider::of(slowdown, None)),
            ..Self::default()
        }
    }

    pub fn held_since(&self) -> Option<Timestamp> {
        let starts = self.held.iter().filter_map(|series| {
            let step_ms = (series.step_seconds * 1000.0) as i64;
            Timestamp::from_millisecond(series.points.first()?.unix_ms.saturating_sub(step_ms)).ok()
        });
        starts.min()
    }

    /// For a page that has no server to ask.
    pub fn include_samples(&mut self) {
        self.series = Some(self.held);
    }
}

fn heap_ceiling(pod: &Explained, container: &ContainerEvidence) -> Option<Bound> {
    let spec = container.spec.as_ref()?;
    let given = pod.case.target.pod.as_ref()?.given_to(spec);
    let ceiling = spec.runtime?.ceiling(&given)?;
    let name = match (ceiling.is_soft, ceiling.is_certain) {
        (true, _) => "soft limit",
        (_, true) => "heap's ceiling",
        (_, false) => "likely ceiling",
    };
    // One far above the limit would flatten the chart.
    let is_in_reach = (spec.limits.memory_bytes).is_some_and(|it| ceiling.bytes / 4 <= it);
    (is_in_reach || ceiling.is_certain && spec.limits.memory_bytes.is_none()).then_some(Bound {
        chart: Chart::Memory,
        name,
        value: ceiling.bytes as f64,
    })
}

fn by_ids(runs: &[Cgroup]) -> BTreeMap<&'static str, String> {
    let ids = Vec::from_iter(runs.iter().map(|run| run.id.to_string()));
    BTreeMap::from([("id", ids.join(","))])
}
