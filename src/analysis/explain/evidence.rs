//! All that the agent and the API server know about one pod.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::admission::objects::PodSpec;
use crate::analysis::node_report::Tree;
use crate::model::kubelet::QosClass;
use crate::model::runtime::Declaration;
use crate::model::{
    Amounts, Cgroup, Container, Field, Incident, IncidentKind, Level, Pod, Series, Slowdown,
    Snapshot, Subject,
};

/// The runtime sets a container up under the container's own quota, which is no fault of the workload.
const START_UP: SignedDuration = SignedDuration::from_secs(5);

/// A pod to explain. One that was deleted lately has names but no spec.
#[derive(Clone)]
pub struct TargetPod {
    pub subject: Subject,
    pub pod: Option<Arc<Pod>>,
    pub workload: Option<Workload>,
    pub node: Option<String>,
    /// Unknown unless the API server was asked.
    pub is_listed: Option<bool>,
    /// Its metrics say that it is not ready, which is all that they have of its status.
    pub is_said_unready: bool,
    /// As admission sees it, from the API server.
    pub spec: Option<Arc<PodSpec>>,
    /// Oldest first. `None` if they could not be read.
    pub events: Option<Vec<PodEvent>>,
    /// Its containers' commands and variables, from the API server.
    pub declarations: Arc<[Declaration]>,
}

#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct Workload {
    pub kind: String,
    pub name: String,
}

/// A workload and its namespace.
pub type WorkloadKey = (Option<Arc<str>>, Workload);

/// A Kubernetes Event, with its repeats.
#[derive(Clone, Debug)]
pub struct PodEvent {
    pub reason: String,
    pub message: String,
    pub container: Option<String>,
    pub is_warning: bool,
    pub first: Timestamp,
    pub last: Timestamp,
}

impl PodEvent {
    /// Without what the kubelet puts before a message that varies between repeats.
    pub fn text(&self) -> &str {
        self.message
            .trim_start_matches("(combined from similar events): ")
            .trim()
    }
}

/// What a node has that no pod requests.
#[derive(Clone, Debug)]
pub struct Room {
    pub node: String,
    pub free: Amounts,
}

impl Room {
    pub fn of(snapshot: &Snapshot) -> Self {
        let (all, taken) = (snapshot.node.allocatable, snapshot.node.requested);
        let cpu = all.cpu_cores.zip(taken.cpu_cores);
        let memory = all.memory_bytes.zip(taken.memory_bytes);
        Self {
            node: snapshot.host.node_name.clone().unwrap_or_default(),
            free: Amounts {
                cpu_cores: cpu.map(|(all, taken)| (all - taken).max(0.0)),
                memory_bytes: memory.map(|(all, taken)| all.saturating_sub(taken)),
            },
        }
    }
}

/// What bears on a pod of the node that it is on.
#[derive(Clone, Copy, Default)]
pub struct Surroundings {
    /// Until the kubelet evicts.
    pub headroom_bytes: Option<i64>,
    /// Its kubelet runs the static CPU manager. Looked for only around a Guaranteed pod.
    pub pins_cpus: bool,
}

impl Surroundings {
    fn of(snapshot: &Snapshot, target: &TargetPod) -> Self {
        let is_guaranteed = target
            .pod
            .iter()
            .any(|pod| pod.qos_class == QosClass::Guaranteed);
        let running = snapshot
            .cgroups
            .iter()
            .filter(|it| it.is_live && it.level == Level::Container);
        let mut cpusets = running.filter_map(|it| it.kernel.get(Field::CpusetCpus));
        Self {
            headroom_bytes: snapshot.node.eviction_headroom_bytes,
            pins_cpus: is_guaranteed
                && cpusets.any(|cpus| Some(cpus as f64) < snapshot.node.capacity.cpu_cores),
        }
    }
}

pub struct PodEvidence {
    pub target: TargetPod,
    pub node: Surroundings,
    pub containers: Vec<ContainerEvidence>,
    /// Oldest first.
    pub incidents: Vec<Incident>,
    pub window: Duration,
    /// The pod's own cgroup, whose counters outlast its containers and the agent's restarts.
    pub cgroup: Option<Cgroup>,
    /// The samples of that cgroup, of all pods and of the node, if they were asked for.
    pub totals: Vec<Series>,
    /// Since the agent started. It may no longer hold all their incidents.
    pub counted_kills: u64,
    /// For a pod that is gone or finished: the newest living pod of its workload.
    pub successor: Option<TargetPod>,
    /// A later pod of its Job or CronJob has run to its end.
    pub is_superseded: bool,
    /// For a pod that is on no node: the nodes whose agents answered.
    pub rooms: Vec<Room>,
    /// Why there is nothing from an agent.
    pub agent_error: Option<String>,
}

pub struct ContainerEvidence {
    pub name: Arc<str>,
    pub spec: Option<Container>,
    /// Its runs that the agent remembers, oldest first.
    pub runs: Vec<Cgroup>,
    pub series: Vec<Series>,
    /// Of the present run, once that is past its start-up.
    pub slowdown: Option<Slowdown>,
    /// Of the end of the run that last failed.
    pub slowdown_before_exit: Option<Slowdown>,
}

impl TargetPod {
    pub fn of(pod: Arc<Pod>) -> Self {
        let (uid, namespace, name) = (pod.uid.clone(), pod.namespace.clone(), pod.name.clone());
        let subject = Subject {
            uid: Some(uid),
            namespace: Some(namespace),
            pod: Some(name),
            ..Subject::default()
        };
        let workload = Workload {
            kind: pod.workload_type.clone(),
            name: pod.workload.clone(),
        };
        Self {
            pod: Some(pod),
            workload: Some(workload),
            ..Self::named(&subject)
        }
    }

    /// The pod of a cgroup or an incident, when nothing else is left of it.
    pub fn named(subject: &Subject) -> Self {
        Self {
            subject: Subject {
                container: None,
                container_id: None,
                ..subject.clone()
            },
            pod: None,
            workload: None,
            node: None,
            is_listed: None,
            is_said_unready: false,
            spec: None,
            events: None,
            declarations: Arc::default(),
        }
    }

    /// What stands for the pods that a workload lacks.
    pub fn absent((namespace, workload): WorkloadKey) -> Self {
        Self {
            workload: Some(workload),
            ..Self::named(&Subject {
                namespace,
                ..Subject::default()
            })
        }
    }

    pub fn of_incident(incident: &Incident) -> Self {
        let workload = incident
            .workload_type
            .clone()
            .zip(incident.workload.clone());
        Self {
            workload: workload.map(|(kind, name)| Workload { kind, name }),
            ..Self::named(&incident.subject)
        }
    }

    /// Deleted, or being deleted.
    pub fn is_deleted(&self) -> bool {
        match &self.pod {
            Some(pod) => pod.deleted.is_some() || self.is_listed == Some(false),
            // An agent that knows no names has no spec for any pod.
            None => self.subject.pod.is_some() && self.is_listed != Some(true),
        }
    }

    pub fn is_living(&self) -> bool {
        !self.is_deleted() && self.pod.as_ref().is_none_or(|pod| !pod.is_finished())
    }

    /// Pods with the same key are of one workload.
    pub fn workload_key(&self) -> WorkloadKey {
        let alone = || Workload {
            kind: "Pod".to_owned(),
            name: (self.subject.pod.as_deref().or(self.subject.uid.as_deref()))
                .unwrap_or_default()
                .to_owned(),
        };
        let workload = self.workload.clone().unwrap_or_else(alone);
        (self.subject.namespace.clone(), workload)
    }

    /// Those of one container or, with `None`, all of them.
    pub fn events_of<'a>(
        &'a self,
        container: Option<&'a str>,
    ) -> impl DoubleEndedIterator<Item = &'a PodEvent> + Clone {
        let events = self.events.iter().flatten();
        events.filter(move |event| container.is_none() || event.container.as_deref() == container)
    }

    /// A static pod has another uid in its cgroups' paths than in the API.
    pub fn uids(&self) -> impl Iterator<Item = &Arc<str>> {
        let listed = self.subject.uid.as_ref();
        let in_paths = self.pod.as_ref().map(|pod| &pod.cgroup_uid);
        (listed.into_iter()).chain(in_paths.filter(|&uid| Some(uid) != listed))
    }

    pub fn owns(&self, subject: &Subject) -> bool {
        self.uids().any(|uid| subject.uid.as_ref() == Some(uid))
    }

    /// With those that have ended.
    pub fn cgroups<'a>(&self, tree: &Tree<'a>) -> impl Iterator<Item = &'a Cgroup> {
        self.uids().flat_map(|uid| tree.all_of_pod(uid)).copied()
    }

    /// The name of the container that a cgroup or an incident is of.
    pub fn container_name(&self, subject: &Subject) -> Option<Arc<str>> {
        match &self.pod {
            Some(pod) => pod
                .container_of(subject)
                .map(|spec| spec.name.clone())
                .or(subject.container.clone()),
            None => subject.container.clone().or(subject
                .container_id
                .as_ref()
                .map(|id| format!("{id:.12}").into())),
        }
    }
}

impl PodEvidence {
    /// What the snapshot alone says.
    pub fn of(tree: &Tree, target: TargetPod, window: Duration) -> Self {
        let mut case = Self::unseen(target, window);
        case.node = Surroundings::of(tree.snapshot, &case.target);
        let counts = case.target.uids().map(|uid| tree.counted_kills(uid));
        case.counted_kills = counts.fold(0, u64::saturating_add);
        let own = || case.target.cgroups(tree);
        let pods = own().filter(|cgroup| cgroup.level == Level::Pod);
        case.cgroup = pods.max_by_key(|cgroup| cgroup.id).cloned();
        let mut runs: Vec<(Arc<str>, &Cgroup)> = own()
            .filter(|cgroup| cgroup.level == Level::Container)
            .filter_map(|cgroup| Some((case.target.container_name(&cgroup.subject)?, cgroup)))
            .collect();
        // Under gVisor or Kata, only the pod's totals mean anything.
        if runs.is_empty()
            && case
                .containers
                .iter()
                .any(|c| c.spec.as_ref().is_some_and(|spec| spec.started.is_some()))
        {
            runs.extend(
                own()
                    .filter(|cgroup| cgroup.level == Level::Pod)
                    .map(|cgroup| ("(whole pod)".into(), cgroup)),
            );
        }
        runs.sort_by_key(|(_, cgroup)| (cgroup.is_live, cgroup.id));
        for (name, cgroup) in runs {
            match case
                .containers
                .iter_mut()
                .find(|container| container.name == name)
            {
                Some(container) => {
                    // One run is usual, and each takes over a kilobyte.
                    container.runs.reserve_exact(1);
                    container.runs.push(cgroup.clone());
                }
                None => case.containers.push(ContainerEvidence {
                    runs: vec![cgroup.clone()],
                    ..ContainerEvidence::new(name, None)
                }),
            }
        }
        case
    }

    /// What the spec alone says, for a pod that no agent tells of.
    pub fn unseen(target: TargetPod, window: Duration) -> Self {
        let specs = target.pod.iter().flat_map(|pod| &pod.containers);
        let containers = specs
            .map(|spec| ContainerEvidence::new(spec.name.clone(), Some(spec.clone())))
            .collect();
        Self {
            target,
            node: Surroundings::default(),
            containers,
            incidents: Vec::new(),
            window,
            cgroup: None,
            totals: Vec::new(),
            counted_kills: 0,
            successor: None,
            is_superseded: false,
            rooms: Vec::new(),
            agent_error: None,
        }
    }

    /// A container's kills can outlast its runs and its pod's spec.
    pub fn add_incidents(&mut self, incidents: &[Incident]) {
        let own = incidents
            .iter()
            .filter(|incident| self.target.owns(&incident.subject));
        self.incidents = own.cloned().collect();
        let kills = self
            .incidents
            .iter()
            .filter(|incident| incident.kind == IncidentKind::Oom);
        for name in kills.filter_map(|kill| self.target.container_name(&kill.subject)) {
            if self.containers.iter().all(|known| known.name != name) {
                self.containers.push(ContainerEvidence::new(name, None));
            }
        }
    }

    /// The pod whose settings a change would start from.
    pub fn present(&self) -> &TargetPod {
        self.successor.as_ref().unwrap_or(&self.target)
    }

    pub fn present_pod(&self) -> Option<&Pod> {
        self.present().pod.as_deref()
    }

    /// The incidents of one container or, with `None`, those that name the pod alone.
    pub fn incidents_of<'a>(
        &'a self,
        name: Option<&'a str>,
    ) -> impl DoubleEndedIterator<Item = &'a Incident> {
        self.incidents.iter().filter(move |incident| {
            self.target.container_name(&incident.subject).as_deref() == name
        })
    }
}

impl ContainerEvidence {
    fn new(name: Arc<str>, spec: Option<Container>) -> Self {
        Self {
            name,
            spec,
            runs: Vec::new(),
            series: Vec::new(),
            slowdown: None,
            slowdown_before_exit: None,
        }
    }

    pub fn live(&self) -> Option<&Cgroup> {
        self.runs.last().filter(|run| run.is_live)
    }

    /// The run that the status says has failed, and when it did.
    pub fn failed_run(&self) -> Option<(&Cgroup, Timestamp)> {
        let exit = self.spec.as_ref()?.last_exit.as_ref()?;
        let time = exit.time.filter(|_| exit.code != 0)?;
        let distance = |run: &Cgroup| Some(run.ended?.duration_since(time).abs());
        let near = self
            .runs
            .iter()
            .filter(|run| distance(run).is_some_and(|d| d <= 2 * START_UP));
        Some((near.min_by_key(|run| distance(run))?, time))
    }

    pub fn points(&self) -> impl Iterator<Item = &crate::model::Point> {
        self.series.iter().flat_map(|series| &series.points)
    }

    fn points_of<'a>(&'a self, run: &'a Cgroup) -> impl Iterator<Item = &'a crate::model::Point> {
        let series = self.series.iter().filter(|series| series.id == run.id);
        series.flat_map(|series| &series.points)
    }

    /// The most memory that a run held in the window, and that could not be reclaimed.
    pub fn firm_peak_of(&self, run: &Cgroup) -> Option<u64> {
        let peaks = self
            .points_of(run)
            .filter_map(|point| point.unreclaimable_peak_bytes);
        (peaks.max())
            .max(run.window.unreclaimable_peak_bytes)
            .max(run.kernel.unreclaimable_bytes())
    }

    /// Of the present run.
    pub fn firm_peak_bytes(&self) -> Option<u64> {
        self.firm_peak_of(self.live()?)
    }

    /// The most CPU that the present run has used under its present limit.
    pub fn cpu_peak_since_resize(&self) -> Option<f64> {
        let run = self.live()?;
        let points = self
            .points_of(run)
            .filter(|point| point.cpu_limit_cores == run.kernel.cpu_limit_cores());
        points
            .filter_map(|point| point.cpu_peak_cores)
            .reduce(f64::max)
    }

    /// The status still shows a run that the agent has seen end.
    pub fn has_just_stopped(&self) -> bool {
        let is_shown = |run: &Cgroup| {
            self.spec
                .iter()
                .any(|spec| spec.is_at_run(run.subject.container_id.as_deref()))
        };
        self.live().is_none() && self.runs.iter().any(is_shown)
    }

    /// The part of the window that the present run spent past its start-up.
    pub fn settled(&self, now: Timestamp, window: Duration) -> Option<Duration> {
        let run = self.live()?;
        let spec = self
            .spec
            .as_ref()
            .filter(|spec| spec.is_at_run(run.subject.container_id.as_deref()));
        let started = run.started.max(spec.and_then(|spec| spec.started));
        let Some(started) = started else {
            return Some(window);
        };
        let settled = now.duration_since(started).saturating_sub(START_UP);
        (settled >= START_UP).then(|| window.min(settled.unsigned_abs()))
    }
}
