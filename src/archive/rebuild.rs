//! Making a recorder again from what a recording or the state directory says happened.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{CgroupId, CgroupInfo, Host, Incident, Millis, Pod};
use crate::recorder::{Forecast, NameSource, Pause, Recorder};

/// Both formats decode to these, and to samples.
#[derive(Debug)]
pub enum Event {
    Host(Box<Host>, NameSource),
    Pause(Pause),
    Pod(Arc<Pod>),
    PodGone(Arc<str>),
    /// With its container's name, which its pod's status may no longer give.
    Found(CgroupInfo, Option<Arc<str>>),
    /// It comes after the samples that it was made from.
    Leak(CgroupId, Option<Forecast>),
    Ended(CgroupId),
    Incident(Arc<Incident>),
}

#[derive(Debug, Default)]
pub struct Rebuilder {
    /// By the uid in their cgroups' paths. One that is gone may still name a cgroup that is found later.
    seen_pods: BTreeMap<Arc<str>, Arc<Pod>>,
}

impl Rebuilder {
    pub fn apply(&mut self, at: Millis, event: Event, recorder: &mut Recorder) {
        match event {
            Event::Host(host, names) => {
                recorder.host = *host;
                recorder.set_name_source(names);
            }
            Event::Pause(pause) => recorder.add_pause(pause),
            Event::Pod(pod) => {
                (self.seen_pods).insert(Arc::clone(&pod.cgroup_uid), Arc::clone(&pod));
                recorder.set_pod(pod);
            }
            Event::PodGone(uid) => recorder.retain_pods(|pod| pod.uid != uid),
            Event::Found(info, container) => {
                let id = info.id;
                let pod = (info.pod_uid.as_ref()).and_then(|uid| self.seen_pods.get(uid));
                recorder.add_cgroup(info, at);
                pod.into_iter().for_each(|pod| recorder.learn_names(pod));
                (container.into_iter()).for_each(|name| recorder.name_container(id, name));
            }
            Event::Leak(id, forecast) => recorder.recall_leak(id, forecast),
            Event::Ended(id) => recorder.end_cgroup(id, at),
            Event::Incident(incident) => recorder.store_incident(incident),
        }
    }
}
