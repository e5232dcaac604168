//! Quotas on the number of objects, such as `count/deployments.apps` and `services`.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::Ledger;
use super::report::{Fix, Report, Verdict};
use super::warning::WarningKind;
use crate::admission::manifest::{Inventory, Key, Object, Shape};
use crate::admission::names;
use crate::model::quantity::Quantity;

const SHORT_KEYS: [&str; 5] = [
    "configmaps",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
];

/// Refuses the objects that are too many even for an empty namespace. Whether the others are new or
/// replace ones in `status.used` cannot be told, so that draws a warning.
///
/// The refusals of workloads are returned, to become part of their verdicts.
pub(super) fn judge(
    input: &Inventory,
    ledger: &mut Ledger,
    report: &mut Report,
) -> BTreeMap<Key, (String, Fix)> {
    let mut of_workloads = BTreeMap::new();
    for (owner, quota) in ledger.quotas_mut().filter(|(_, quota)| !quota.has_scopes()) {
        let keys = quota
            .hard
            .keys()
            .filter(|key| !is_about_pods_or_claims(key));
        for key in Vec::from_iter(keys.cloned()) {
            let line = owner.node.nearest_line("spec.hard", &[&key]);
            let mut warn = |message| {
                let warning = WarningKind::UncheckedQuota.at(owner, line, message);
                report.warnings.push(warning);
            };
            if !key.starts_with("count/") && !names::is_for_quotas(&key) {
                warn(format!("{key} is not checked"));
                continue;
            }
            let (hard, reported) = (quota.hard[&key].value(), quota.used_of(&key).value());
            let takers = takers(input, &owner.key.namespace, &key);
            let needed: i64 = takers.iter().map(|taker| taker.amount).sum();
            if needed <= hard && needed > 0 && reported.saturating_add(needed) > hard {
                warn(format!(
                    "{key} is not checked: {reported} of {hard} are in use, and the input's \
                     {needed} fit only if enough of them exist already"
                ));
            }
            let mut used = 0;
            for taker in takers {
                let (object, amount, name) = (taker.object, taker.amount, &quota.name);
                let (message, fix) = if used + amount <= hard {
                    used += amount;
                    (None, None)
                } else {
                    let message = format!(
                        "{} {:?} is forbidden: exceeded quota: {name}, requested: {key}={amount}, \
                         used: {key}={used}, limited: {key}={hard}",
                        taker.resource, object.key.name
                    );
                    let text = format!("raise ResourceQuota {name} to {key}={needed}");
                    let changes = Vec::new();
                    (Some(message), Some(Fix { text, changes }))
                };
                if taker.is_workload {
                    of_workloads.extend(message.zip(fix).map(|it| (object.key.clone(), it)));
                } else if message.is_some() || object.key.kind != "ResourceQuota" {
                    report.objects.push(Verdict::new(object, message, fix));
                }
            }
            let used = Quantity::from_count(used.max(reported));
            quota.used.insert(key, used);
        }
    }
    // Several keys may count one object; a refusal is the verdict that stays.
    let key = |it: &Verdict| (it.namespace.clone(), it.kind.clone(), it.name.clone());
    report.objects.sort_by_key(|it| (key(it), it.admitted));
    report.objects.dedup_by_key(|it| key(it));
    of_workloads
}

fn is_about_pods_or_claims(key: &str) -> bool {
    let of_class = key.split_once(".storageclass.storage.k8s.io/");
    let key = of_class.map_or(key, |(_, key)| key);
    let is_count = |of| key.strip_prefix("count/").unwrap_or(key) == of;
    is_count("pods")
        || is_count("persistentvolumeclaims")
        || names::is_for_containers(key)
        || (key.starts_with("limits.") && names::is_for_quotas(key))
        || key.starts_with("requests.")
}

struct Taker<'a> {
    object: &'a Object,
    /// As the API server names it in a refusal.
    resource: String,
    amount: i64,
    is_workload: bool,
}

fn takers<'a>(input: &'a Inventory, namespace: &str, key: &str) -> Vec<Taker<'a>> {
    let workloads = input
        .workloads
        .iter()
        .map(|it| (&it.object, Some(it.shape)));
    let scalers = input.scalers.iter().map(|scaler| &scaler.object);
    let rest = input.others.iter().chain(scalers).chain(input.policies());
    let mut seen = BTreeSet::new();
    let taker = |(object, shape): (&'a Object, Option<&Shape>)| {
        let group = shape.map_or(object.group(), |shape| shape.group());
        let own = resource_of(&object.key.kind, group);
        let made = match &*own {
            "deployments.apps" | "rollouts.argoproj.io" => Some("replicasets.apps".into()),
            "cronjobs.batch" if !object.node.is_true_at("spec.suspend") => {
                Some("jobs.batch".into())
            }
            _ => None,
        };
        let (resource, amount) = [Some(own), made].into_iter().flatten().find_map(|name| {
            let amount = amount(object, &name, key);
            (amount > 0).then_some((name, amount))
        })?;
        (!object.has_fixed_name() || seen.insert(&object.key)).then_some(Taker {
            object,
            resource,
            amount,
            is_workload: shape.is_some(),
        })
    };
    (workloads.chain(rest.map(|object| (object, None))))
        .filter(|(object, _)| object.key.namespace == namespace)
        .filter_map(taker)
        .collect()
}

fn amount(object: &Object, resource: &str, key: &str) -> i64 {
    let service_type = object.node.text_at("spec.type");
    let ports = object.node.items_at("spec.ports").iter();
    let allocates = object.node.text_at("spec.allocateLoadBalancerNodePorts") != Some("false");
    match (resource, key, service_type) {
        ("services", "services.loadbalancers", Some("LoadBalancer")) => 1,
        ("services", "services.nodeports", Some("NodePort" | "LoadBalancer")) => {
            let node_ports = ports.filter(|port| allocates || port.at("nodePort").is_some());
            node_ports.count() as i64
        }
        _ if key.strip_prefix("count/") == Some(resource) => 1,
        _ => (key == resource && SHORT_KEYS.contains(&key)).into(),
    }
}

/// By the usual rules of plurals, which nearly every definition follows.
fn resource_of(kind: &str, group: &str) -> String {
    let kind = kind.to_lowercase();
    let before_y = kind.strip_suffix('y');
    let plural = match before_y.filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        Some(stem) => format!("{stem}ies"),
        None if kind == "endpoints" => kind,
        None if kind.ends_with(['s', 'x']) || kind.ends_with("ch") => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    match group {
        "" => plural,
        _ => format!("{plural}.{group}"),
    }
}
