//! What the verdicts rest on that the input does not say.

use super::Settings;
use crate::admission::manifest::{Count, Inventory, Object};
use crate::model::text::count;

pub(super) fn of(input: &Inventory, cluster: &Inventory, settings: &Settings) -> Vec<String> {
    let has = |test: fn(Count) -> bool| input.workloads.iter().any(|it| test(it.shape.count));
    let has_quota = !input.quotas.is_empty() || !cluster.quotas.is_empty();
    let knows_use = input.quotas.iter().all(|(_, quota)| !quota.used.is_empty())
        || cluster.has_seen_objects
        || input.workloads.iter().any(|it| it.object.phase().is_some());
    let is_unplaced = |object: &&Object| object.node.at("metadata.namespace").is_none();
    let mut assumptions = Vec::new();
    if let Some(unplaced) = input.objects().find(is_unplaced) {
        let namespace = &unplaced.key.namespace;
        if input.objects().any(|it| it.key.namespace != *namespace) {
            let text = format!("objects that name no namespace are in {namespace} (-n)");
            assumptions.push(text);
        }
    }
    if !knows_use {
        assumptions.push("nothing else uses the quota (--live reads what does)".into());
    }
    if has_quota && settings.nodes.is_none() && has(|count| count == Count::PerNode) {
        assumptions.push("a DaemonSet makes 1 pod (--nodes)".into());
    }
    if has_quota && has(|count| matches!(count, Count::Job(_))) {
        assumptions.push("all Jobs and CronJobs run at the same time, once each".into());
    }
    if let Some(first) = input.unread_templates.first() {
        let files = count(input.unread_templates.len(), "template");
        assumptions.push(format!("no pods come from {files}, such as {first}"));
    }
    assumptions
}
