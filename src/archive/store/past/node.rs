//! The pods and cgroups that a node had at a past time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::archive::rebuild::{Event, Rebuilder};
use crate::archive::store::Store;
use crate::archive::store::keeper::DESCRIBE_MS;
use crate::archive::store::segment::{Segment, Shelf};
use crate::archive::store::time::Span;
use crate::archive::stored::piece_line::{Line, StoredCgroup};
use crate::model::{CgroupId, Level, Millis, Pod};
use crate::recorder::{MAX_ENDED, Recorder};

#[derive(Default)]
pub struct Node {
    pub recorder: Recorder,
    rebuilder: Rebuilder,
    /// Each as it last was, and whether the API listed it.
    pods: BTreeMap<Arc<str>, (Arc<Pod>, bool)>,
    pub cgroups: BTreeMap<CgroupId, StoredCgroup>,
}

impl Store {
    /// Returns whether nothing was damaged.
    pub(super) fn describe(&self, segment: &Segment, window: Span, node: &mut Node) -> bool {
        let is_history = segment.name.shelf == Shelf::History;
        self.for_each_piece(segment.name, |file, piece| {
            let is_needed = match is_history {
                true => piece.span.from <= window.until + DESCRIBE_MS,
                false => !piece.span.is_empty() && piece.span.touches(Span::moment(window.until)),
            };
            if !is_needed {
                return Some(());
            }
            // What was written later only fills in what nothing else tells.
            let is_later = piece.span.until > window.until + DESCRIBE_MS;
            piece.for_each_line(
                file,
                |text| !text.starts_with(Line::INCIDENT),
                |line| node.add(line, is_later),
            )
        })
    }
}

impl Node {
    pub fn apply(&mut self, at: Millis, event: Event) {
        self.rebuilder.apply(at, event, &mut self.recorder);
    }

    fn add(&mut self, line: Line, is_later: bool) {
        match line {
            Line::Host { host, names } => self.apply(0, Event::Host(host, names)),
            Line::Pod(pod) if !is_later || !self.pods.contains_key(&pod.uid) => {
                self.pods.insert(Arc::clone(&pod.uid), (pod, true));
            }
            Line::PodGone(uid) if !is_later => {
                self.pods
                    .entry(uid)
                    .and_modify(|(_, is_listed)| *is_listed = false);
            }
            Line::Cgroup(mut cgroup) => {
                if is_later {
                    cgroup.leak = self
                        .cgroups
                        .get(&cgroup.info.id)
                        .map_or(cgroup.leak, |it| it.leak);
                }
                self.cgroups.insert(cgroup.info.id, *cgroup);
            }
            _ => {}
        }
    }

    pub fn end_of(&self, id: CgroupId, at: Millis) -> Millis {
        self.cgroups[&id].ended_at.map_or(at, |end| end.min(at))
    }

    /// The ended cgroups, in the order in which they ended.
    fn ends(&self, at: Millis) -> BTreeSet<(Millis, CgroupId)> {
        let ends = (self.cgroups.iter()).filter_map(|(&id, it)| Some((it.ended_at?, id)));
        ends.filter(|&(end, _)| end <= at).collect()
    }

    /// The recorder would forget them too, but only after all had been in memory.
    pub fn forget_long_ended(&mut self, at: Millis) {
        for (_, id) in self.ends(at).into_iter().rev().skip(2 * MAX_ENDED) {
            self.cgroups.remove(&id);
        }
    }

    /// Most of a past time's pods and cgroups are still there, and need no second copy.
    pub fn share_names_with(&mut self, live: &Recorder) {
        for pod in live.pods() {
            if let Some((own, _)) = self.pods.get_mut(&pod.uid).filter(|(own, _)| own == pod) {
                *own = Arc::clone(pod);
            }
        }
        for info in live.all_records().into_iter().map(|record| &record.info) {
            if let Some(own) = self
                .cgroups
                .get_mut(&info.id)
                .filter(|own| own.info == *info)
            {
                own.info = info.clone();
            }
        }
    }

    pub fn find_cgroups(&mut self) {
        let mut pods = Vec::from_iter(std::mem::take(&mut self.pods).into_values());
        // A static pod that was made again has the cgroup's uid of the one before.
        pods.sort_by_key(|(_, is_listed)| *is_listed);
        for (pod, is_listed) in pods {
            let gone = (!is_listed).then(|| Event::PodGone(Arc::clone(&pod.uid)));
            std::iter::once(Event::Pod(pod))
                .chain(gone)
                .for_each(|event| self.apply(0, event));
        }
        for cgroup in self.cgroups.values() {
            let found = Event::Found(cgroup.info.clone(), cgroup.container.clone());
            self.rebuilder
                .apply(cgroup.found_at, found, &mut self.recorder);
        }
    }

    /// A container's samples are read beside its pod's, and nothing else needs an order.
    pub fn families(&self) -> Vec<Vec<CgroupId>> {
        let mut families = BTreeMap::<CgroupId, Vec<CgroupId>>::default();
        for (&id, cgroup) in &self.cgroups {
            let is_pod = |parent: &CgroupId| {
                self.cgroups
                    .get(parent)
                    .is_some_and(|it| it.info.level == Level::Pod)
            };
            families
                .entry(cgroup.info.parent.filter(is_pod).unwrap_or(id))
                .or_default()
                .push(id);
        }
        families.into_values().collect()
    }

    pub fn end_cgroups(&mut self, at: Millis) {
        for (end, id) in self.ends(at) {
            self.apply(end, Event::Ended(id));
        }
        for (id, cgroup) in std::mem::take(&mut self.cgroups) {
            self.apply(at, Event::Leak(id, cgroup.leak));
        }
    }
}
