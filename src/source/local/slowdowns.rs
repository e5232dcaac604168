//! Why each workload was slow, from its own history and, if that is needed, its neighbours'.

use std::cell::LazyCell;

use super::node_loads::{NodeLoads, Window};
use super::view::{Selection, View};
use super::{Local, Refusal};
use crate::analysis::slowdown::{self, NodeLoad, Stretch};
use crate::model::cpu::{Quota, Quotas};
use crate::model::{CgroupId, Field, Level, Millis, Neighbour, Slowdown};
use crate::recorder::SharedRecorder;
use crate::recorder::history::History;
use crate::source::query::{Selector, Span};

fn is_workload(level: Level) -> bool {
    matches!(level, Level::Container | Level::Service)
}

impl Local {
    pub fn slowdowns(&self, selector: &Selector, span: Span) -> Result<Vec<Slowdown>, Refusal> {
        let view = self.view()?;
        let selection = view.select(selector, span, is_workload);
        Ok(slowdowns(&view, &self.node_loads, selection))
    }
}

fn slowdowns(view: &View, loads: &NodeLoads, selection: Selection) -> Vec<Slowdown> {
    let Selection { ids, from, to } = selection;
    let recorder = view.recorder.lock();
    let past = view.past_run().map(|run| (run, recorder.now()));
    let load = LazyCell::new(|| loads.of(Window { from, to, past }, || node_load(view, from, to)));
    let wall = recorder.wall_clock();
    let pod_of = |id| Some(recorder.pod_of(recorder.record(id)?)?.info.id);
    let pairs = Vec::from_iter(ids.iter().map(|&id| (id, pod_of(id))));
    drop(recorder);

    let wanted = Vec::from_iter(
        pairs
            .iter()
            .flat_map(|&(id, pod)| [Some(id), pod])
            .flatten(),
    );
    let mut histories = view.histories(&wanted, from);
    let stretches = pairs.iter().filter_map(|&(id, pod)| {
        let (own, pod) = (histories.next()?, pod.and_then(|_| histories.next()?));
        stretch(&view.recorder, id, own?, pod, from, to)
    });
    (stretches.map(|stretch| slowdown::explain(&stretch, wall, || &load))).collect()
}

fn node_load(view: &View, from: Millis, to: Millis) -> NodeLoad {
    let recorder = view.recorder.lock();
    let ids: Vec<_> = (recorder.shown_records().into_iter())
        .filter(|record| {
            is_workload(record.info.level) && record.ended_at.is_none_or(|at| at >= from)
        })
        .map(|record| record.info.id)
        .collect();
    let capacity_cores = recorder.host.capacity.cpu_cores;
    drop(recorder);
    let neighbour = |(&id, history): (&CgroupId, Option<History>)| {
        let subject = view.recorder.lock().record(id)?.subject();
        let (first, last) = history?.ends(from, to)?;
        let used_usec = last.reading.rise(&first.reading, Field::UsageUsec)?;
        let cpu_cores = used_usec as f64 / 1000.0 / (to - from).max(1) as f64;
        Some((id, Neighbour { subject, cpu_cores }))
    };
    let histories = ids.iter().zip(view.histories(&ids, from));
    NodeLoad::new(histories.filter_map(neighbour).collect(), capacity_cores)
}

fn stretch(
    shared: &SharedRecorder,
    id: CgroupId,
    history: History,
    pod_history: Option<History>,
    from: Millis,
    to: Millis,
) -> Option<Stretch> {
    let recorder = shared.lock();
    let record = recorder.record(id)?;
    let subject = record.subject();
    let (to, is_inherited) = (
        to.min(record.ended_at.unwrap_or(to)),
        record.inherits_pod_quota(),
    );
    let spec_limit_cores = record.spec().and_then(|spec| spec.limits.cpu_cores);
    drop(recorder);

    // A change of either limit starts both over.
    let mut own = history.passage(from, to)?;
    let mut from = from.max(own.first.at);
    let pod = pod_history.and_then(|pod| pod.passage(from, to));
    if let Some(pod) = pod.as_ref().filter(|pod| pod.is_since_resize) {
        from = pod.first.at;
        own = history.passage(from, to)?;
        own.is_since_resize = true;
    }
    let quotas = Quotas {
        own: Quota::of(&own.last.reading),
        pod: pod
            .as_ref()
            .map(|pod| Quota::of(&pod.last.reading))
            .unwrap_or_default(),
        is_inherited,
    };
    Some(Stretch {
        id,
        subject,
        from,
        to,
        own,
        pod,
        quotas,
        spec_limit_cores,
        scraped: None,
    })
}
