//! Finding a container in its workload's pod template.

use super::advice::Placement;
use super::context::Context;
use super::history::History;
use super::series::Source;
use super::settings::Settings;
use super::window::{self, Window};
use super::workload::Workload;
use crate::admission::objects::Requirements;
use crate::analysis::advice::patch;

/// Finds the container in its template. One that the API server gave also has the last word on
/// today's settings.
pub fn locate(
    workload: &Workload,
    name: &str,
    history: &mut History,
    context: &Context,
    window: Window,
) -> Placement {
    if let Some(template) = context.template(workload) {
        let of_pod = template.resources.as_ref();
        history.has_pod_level_resources = of_pod.is_some_and(|it| it.names().next().is_some());
        let lists = [
            (Placement::Regular, &template.containers),
            (Placement::Init, &template.init_containers),
        ];
        for (placement, containers) in lists {
            if let Some(container) = containers.iter().find(|container| container.name == name) {
                history.current = stated_over(&container.resources, history.current);
                history.requests_are_known = true;
                return placement;
            }
        }
        return Placement::Absent;
    }
    let is_deleted = context.templates.is_some() && patch::controller(&workload.kind).is_some();
    let is_long_gone = !workload.is_batch()
        && history
            .last_seen
            .is_some_and(|at| at < window.end - window::DAY);
    if is_deleted || is_long_gone || !history.is_in_newest_pods {
        Placement::Absent
    } else if history.is_init {
        Placement::Init
    } else if history.sources.contains(&Source::StateMetrics) {
        Placement::Regular
    } else {
        Placement::PresumedRegular
    }
}

/// What a template leaves out may have been filled in on admission, and the series show that.
fn stated_over(stated: &Requirements, observed: Settings) -> Settings {
    let limit = |name| stated.limits.get(name).map(|amount| amount.as_f64());
    let request = |name| {
        stated
            .requests
            .get(name)
            .map(|amount| amount.as_f64())
            .or(limit(name))
    };
    Settings {
        cpu_request: request("cpu").or(observed.cpu_request),
        cpu_limit: limit("cpu").or(observed.cpu_limit),
        memory_request: request("memory").or(observed.memory_request),
        memory_limit: limit("memory").or(observed.memory_limit),
    }
}
