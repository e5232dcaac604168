//! Which pods and cgroups a file has been told of, so that only changes are written again.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::archive::stored::piece_line::{Line, StoredCgroup};
use crate::model::{CgroupId, Host, Pod};
use crate::recorder::{CgroupRecord, NameSource, Recorder};

#[derive(Debug, Default)]
pub struct Descriptions {
    host: Option<(Host, NameSource)>,
    /// By uid, with whether the API still lists it.
    pods: FxHashMap<Arc<str>, (Arc<Pod>, bool)>,
    cgroups: FxHashMap<CgroupId, StoredCgroup>,
}

impl Descriptions {
    /// What has changed on the node since the last call.
    pub fn news(&mut self, recorder: &Recorder) -> Vec<Line> {
        let records = recorder.all_records();
        let mut lines = self.of(recorder, &records, recorder.pods());
        self.cgroups.retain(|&id, _| recorder.record(id).is_some());
        self.pods.retain(|uid, (pod, is_listed)| {
            let is_current = recorder.is_current_pod(pod);
            if *is_listed && !is_current {
                lines.push(Line::PodGone(Arc::clone(uid)));
            }
            *is_listed = is_current;
            let names =
                |record: &&CgroupRecord| record.pod.as_ref().is_some_and(|it| it.uid == *uid);
            is_current || records.iter().any(names)
        });
        lines
    }

    /// What has not been said yet of these cgroups, their pods and the other `pods`.
    pub fn of<'a>(
        &mut self,
        recorder: &Recorder,
        records: &[&'a CgroupRecord],
        pods: impl Iterator<Item = &'a Arc<Pod>>,
    ) -> Vec<Line> {
        let mut lines = Vec::new();
        let is_same = |(host, names): &(Host, NameSource)| {
            *host == recorder.host && *names == recorder.name_source()
        };
        if !self.host.as_ref().is_some_and(is_same) {
            self.host = Some((recorder.host.clone(), recorder.name_source()));
            lines.extend([Line::fields(), Line::host(recorder)]);
        }
        for pod in records
            .iter()
            .filter_map(|record| record.pod.as_ref())
            .chain(pods)
        {
            let told = self.pods.get(&pod.uid);
            if told.is_some_and(|(told, _)| Arc::ptr_eq(told, pod)) {
                continue;
            }
            let is_listed = recorder.is_current_pod(pod);
            if told.is_none_or(|(told, was_listed)| told != pod || *was_listed != is_listed) {
                lines.push(Line::Pod(Arc::clone(pod)));
                lines.extend((!is_listed).then(|| Line::PodGone(Arc::clone(&pod.uid))));
            }
            self.pods
                .insert(Arc::clone(&pod.uid), (Arc::clone(pod), is_listed));
        }
        for record in records {
            let cgroup = StoredCgroup::of(record, recorder);
            if self.cgroups.get(&record.info.id) != Some(&cgroup) {
                lines.push(Line::Cgroup(Box::new(cgroup.clone())));
                self.cgroups.insert(record.info.id, cgroup);
            }
        }
        lines
    }
}
