//! All that an agent knows about one pod.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::model::{Cgroup, Container, Incident, Level, Pod, Series, Slowdown, Snapshot, Subject};

/// The runtime sets a container up under the container's own quota, which is no fault of the workload.
const START_UP: SignedDuration = SignedDuration::from_secs(5);

/// A pod to explain. One that was deleted lately has names but no spec.
#[derive(Clone)]
pub struct TargetPod {
    pub subject: Subject,
    pub pod: Option<Arc<Pod>>,
}

pub struct PodEvidence {
    pub target: TargetPod,
    pub containers: Vec<ContainerEvidence>,
    /// Oldest first.
    pub incidents: Vec<Incident>,
    pub window: Duration,
}

pub struct ContainerEvidence {
    pub name: Arc<str>,
    pub spec: Option<Container>,
    /// Its runs that the agent remembers, oldest first.
    pub runs: Vec<Cgroup>,
    pub series: Vec<Series>,
    /// Of the present run, once that is past its start-up.
    pub slowdown: Option<Slowdown>,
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
        Self {
            subject,
            pod: Some(pod),
        }
    }

    pub fn owns(&self, subject: &Subject) -> bool {
        subject.uid == self.subject.uid
            || self
                .pod
                .as_ref()
                .is_some_and(|pod| subject.uid.as_ref() == Some(&pod.cgroup_uid))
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
    pub fn of(snapshot: &Snapshot, target: TargetPod, window: Duration) -> Self {
        let mut case = Self::unseen(target, window);
        let own = || {
            snapshot
                .cgroups
                .iter()
                .filter(|cgroup| case.target.owns(&cgroup.subject))
        };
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
                Some(container) => container.runs.push(cgroup.clone()),
                None => case.containers.push(ContainerEvidence {
                    runs: vec![cgroup.clone()],
                    ..ContainerEvidence::new(name, None)
                }),
            }
        }
        case
    }

    /// What the spec alone says, for a pod that is on no node.
    pub fn unseen(target: TargetPod, window: Duration) -> Self {
        let specs = target.pod.iter().flat_map(|pod| &pod.containers);
        let containers = specs
            .map(|spec| ContainerEvidence::new(spec.name.clone(), Some(spec.clone())))
            .collect();
        Self {
            target,
            containers,
            incidents: Vec::new(),
            window,
        }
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
        }
    }

    pub fn live(&self) -> Option<&Cgroup> {
        self.runs.last().filter(|run| run.is_live)
    }

    pub fn points(&self) -> impl Iterator<Item = &crate::model::Point> {
        self.series.iter().flat_map(|series| &series.points)
    }

    /// The part of the window that the present run spent past its start-up.
    pub fn settled(&self, now: Timestamp, window: Duration) -> Option<Duration> {
        let run = self.live()?;
        let spec = self
            .spec
            .as_ref()
            .filter(|spec| spec.id.as_deref() == run.subject.container_id.as_deref());
        let started = run.started.max(spec.and_then(|spec| spec.started));
        let Some(started) = started else {
            return Some(window);
        };
        let settled = now.duration_since(started).saturating_sub(START_UP);
        (settled >= START_UP).then(|| window.min(settled.unsigned_abs()))
    }
}
