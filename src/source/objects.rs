//! What the API server says of pods: their specs, their events, and their namespaces' policies.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::node::Answer;
use crate::admission::Policy;
use crate::analysis::explain::owner::Owners;
use crate::analysis::explain::{PodEvent, TargetPod, Workload};
use crate::model::Subject;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Pod,
    PodEvent,
    LimitRange,
    ResourceQuota,
    /// An event about anything but a pod.
    OwnerEvent,
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
    ControllerRevision,
    Job,
    CronJob,
    Autoscaler,
}

impl Kind {
    /// The API's version, plural and kind.
    pub fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Pod => ("v1", "pods", "Pod"),
            Self::PodEvent | Self::OwnerEvent => ("v1", "events", "Event"),
            Self::LimitRange => ("v1", "limitranges", "LimitRange"),
            Self::ResourceQuota => ("v1", "resourcequotas", "ResourceQuota"),
            Self::Deployment => ("apps/v1", "deployments", "Deployment"),
            Self::StatefulSet => ("apps/v1", "statefulsets", "StatefulSet"),
            Self::DaemonSet => ("apps/v1", "daemonsets", "DaemonSet"),
            Self::ReplicaSet => ("apps/v1", "replicasets", "ReplicaSet"),
            Self::ControllerRevision => ("apps/v1", "controllerrevisions", "ControllerRevision"),
            Self::Job => ("batch/v1", "jobs", "Job"),
            Self::CronJob => ("batch/v1", "cronjobs", "CronJob"),
            Self::Autoscaler => (
                "autoscaling/v2",
                "horizontalpodautoscalers",
                "HorizontalPodAutoscaler",
            ),
        }
    }

    pub fn plural(self) -> &'static str {
        self.names().1
    }
}

/// Which objects of a kind. What is not given admits all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Selection<'a> {
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
    pub labels: Option<&'a str>,
    pub node: Option<&'a str>,
    /// In order. The pods on these nodes are left out.
    pub off_nodes: &'a [String],
}

pub trait ApiServer {
    /// The kubeconfig's.
    fn default_namespace(&self) -> &str;

    /// Adds them to `objects`. Gives false if RBAC forbids it.
    fn list<'a>(
        &'a self,
        kind: Kind,
        selection: Selection<'a>,
        objects: &'a mut Objects,
    ) -> Answer<'a, bool>;
}

#[derive(Default)]
pub struct Objects {
    pub pods: Vec<TargetPod>,
    /// By their pod's uid. `None` if they could not be read.
    pub events: Option<BTreeMap<Arc<str>, Vec<PodEvent>>>,
    /// Each pod that has events, with the node that sent them. They outlive the pod.
    pub event_nodes: BTreeMap<Subject, String>,
    pub policies: BTreeMap<String, Policy>,
    pub owners: Owners,
    /// Only advice needs a pod's spec as admission sees it, which doubles its size.
    pub omits_specs: bool,
}

impl Selection<'_> {
    pub fn forbidden_pods(&self) -> anyhow::Error {
        let place = match self.namespace {
            Some(name) => format!("in namespace {name:?}"),
            None => "across the cluster (or pass -n)".into(),
        };
        anyhow::anyhow!("you may not list pods {place}; ask for that permission, or pass --node")
    }
}

impl Objects {
    pub fn without_specs() -> Self {
        Self {
            omits_specs: true,
            ..Self::default()
        }
    }

    /// Moves the pods of a Job that was started by hand to its CronJob.
    pub fn adopt_jobs(&mut self) {
        for target in &mut self.pods {
            let cron_job = self
                .owners
                .cron_job_of(&target.workload_key())
                .map(String::from);
            if let Some((name, pod)) = cron_job.zip(target.pod.as_mut()) {
                let pod = Arc::make_mut(pod);
                (pod.workload_type, pod.workload) = ("CronJob".to_owned(), name.clone());
                target.workload = Some(Workload {
                    kind: pod.workload_type.clone(),
                    name,
                });
            }
        }
    }

    /// The kubelet reports a static pod under the uid in its cgroup's path.
    pub fn events_of(&self, target: &TargetPod) -> Option<Vec<PodEvent>> {
        let uid = target
            .pod
            .as_ref()
            .map(|pod| &pod.cgroup_uid)
            .or(target.subject.uid.as_ref());
        let mut events = self.events.as_ref()?.get(uid?).cloned().unwrap_or_default();
        events.sort_by_key(|event| event.last);
        Some(events)
    }

    /// Only the events, as they stood at a past time.
    pub fn events_until(mut self, time: Timestamp) -> Self {
        for events in self.events.iter_mut().flat_map(BTreeMap::values_mut) {
            events.retain(|event| event.first <= time);
            // Of one that went on, only its first time is known to be earlier.
            let later = events.iter_mut().filter(|event| event.last > time);
            later.for_each(|event| event.last = event.first);
        }
        Self {
            events: self.events,
            ..Self::default()
        }
    }

    /// A saved file does not say when it was saved, but it was no earlier than this.
    pub fn latest_time(&self) -> Option<Timestamp> {
        let events = self.events.iter().flat_map(BTreeMap::values).flatten();
        let pods = self.pods.iter().filter_map(|target| target.pod.as_deref());
        let changes = pods.flat_map(|pod| {
            let starts = pod.containers.iter().map(|container| container.started);
            starts.chain([pod.created, pod.stopped()]).flatten()
        });
        events
            .map(|event| event.last)
            .chain(changes)
            .max()
            .max(self.owners.latest_time())
    }
}
