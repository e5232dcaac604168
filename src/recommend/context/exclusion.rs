//! The containers that patches leave alone, and why.

use super::Context;
use super::fit::is_guaranteed;
use crate::analysis::advice::patch;
use crate::recommend::advice::{Advice, Placement, Rules, WarningKind};
use crate::recommend::workload::{self, Workload};

const SYSTEM_NAMESPACES: [&str; 12] = [
    "calico-apiserver",
    "calico-system",
    "cilium",
    "gatekeeper-system",
    "gmp-system",
    "istio-system",
    "kube-flannel",
    "kube-node-lease",
    "kube-public",
    "kube-system",
    "linkerd",
    "tigera-operator",
];
const SYSTEM_PREFIXES: [&str; 3] = ["cattle-", "gke-", "openshift-"];
const NOT_PRODUCTION: [&str; 6] = ["dev", "preview", "qa", "sandbox", "staging", "test"];

/// The containers that well-known webhooks add. With the API server's templates no list is needed.
const INJECTED: [&str; 16] = [
    "consul-connect-inject-init",
    "consul-dataplane",
    "daprd",
    "gke-gcsfuse-sidecar",
    "istio-init",
    "istio-proxy",
    "istio-validation",
    "kuma-init",
    "kuma-sidecar",
    "linkerd-init",
    "linkerd-network-validator",
    "linkerd-proxy",
    "otc-container",
    "queue-proxy",
    "vault-agent",
    "vault-agent-init",
];

/// What patches take in only when asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Inclusion {
    /// Workloads in kube-system and the like; naming the namespace with -n asks for them too
    System,
    /// Workloads that an operator owns, and would change back
    OperatorOwned,
    /// Containers that have the name of a well-known injected one, such as istio-proxy
    Injected,
    /// StatefulSets that would lose the Guaranteed class
    Guaranteed,
    /// Guaranteed workloads that were idle throughout, as a standby is
    Standby,
}

pub fn is_system(namespace: &str) -> bool {
    SYSTEM_NAMESPACES.contains(&namespace)
        || SYSTEM_PREFIXES.iter().any(|it| namespace.starts_with(it))
}

impl Context {
    /// `rows` are the containers of one workload.
    pub fn exclude(
        &self,
        workload: &Workload,
        rows: &mut [Advice],
        rules: &Rules,
        included: &[Inclusion],
    ) {
        let of_workload = self.cause(workload, rows, rules, included);
        let has_template = self.template(workload).is_some();
        // A gateway's only container has the name of a sidecar, and is in its template.
        let has_own = rows
            .iter()
            .any(|row| !INJECTED.contains(&&row.container[..]));
        let may_be_injected = has_own && !has_template && !included.contains(&Inclusion::Injected);
        for row in rows {
            let is_capped = row.cpu.capped || row.memory.capped;
            let own = if row.placement == Placement::Absent {
                Some("it is gone, or not in its workload's template")
            } else if may_be_injected && INJECTED.contains(&&row.container[..]) {
                Some("a webhook injects it (--include injected)")
            } else if row.warns_of(WarningKind::PodLevel) {
                Some("its resources are set on the pod")
            } else if row.replicas == 0 && !workload.is_batch() && !has_template {
                Some("it no longer runs, and may be deleted (--read-cluster tells)")
            } else if is_capped && !row.requests_are_known {
                Some("it is capped, and today's requests are unknown (--read-cluster tells)")
            } else {
                None
            };
            let is_gone = row.placement == Placement::Absent;
            let of_workload = of_workload.clone().filter(|_| !is_gone);
            row.left_out = of_workload
                .or(own.map(str::to_owned))
                .or(row.left_out.take());
            // kube-state-metrics does not show who owns a StatefulSet, and operators mostly make those.
            let is_unsure = workload.kind == "StatefulSet" && self.templates.is_none();
            if is_unsure && row.has_patch() && !included.contains(&Inclusion::OperatorOwned) {
                let message = "Its owner is unknown. If an operator owns it, change it there, \
                    or the patch is undone (--read-cluster tells).";
                row.warnings.push(WarningKind::Owner.says(message));
            }
        }
    }

    fn presumed_owner(&self, workload: &Workload, rows: &[Advice]) -> Option<&'static str> {
        let starts = [
            "prometheus-",
            "prom-agent-",
            "alertmanager-",
            "thanos-ruler-",
        ];
        let is_operators = self.templates.is_none()
            && starts.iter().any(|start| workload.name.starts_with(start))
            && rows.iter().any(|row| row.container == "config-reloader");
        is_operators.then_some("the Prometheus operator")
    }

    fn cause(
        &self,
        workload: &Workload,
        rows: &[Advice],
        rules: &Rules,
        included: &[Inclusion],
    ) -> Option<String> {
        let Workload { kind, .. } = workload;
        let lacks = |inclusion| !included.contains(&inclusion);
        let containers = rows.iter().map(|row| &row.container);
        let mut names = containers.chain([&workload.namespace, &workload.name]);
        let owner = self.owners.get(workload).map(String::as_str);
        let owner = owner.or(self.presumed_owner(workload, rows));
        let loses_class = || {
            let differs =
                |row: &Advice| row.has_worthwhile_change() && !row.worthwhile().is_guaranteed();
            !rules.keeps_qos && is_guaranteed(rows) && rows.iter().any(differs)
        };
        // This is also what keeps a label's value from meaning anything to a shell, or as a path.
        Some(if !names.all(|name| is_object_name(name)) {
            "its names are not ones that Kubernetes allows".into()
        } else if kind == workload::UNKNOWN_KIND {
            "its kind is unknown (--read-cluster tells)".into()
        } else if patch::controller(kind).is_none() {
            format!("a {kind} has to be changed in the manifest that creates it")
        } else if is_system(&workload.namespace) && lacks(Inclusion::System) {
            "it is part of the cluster's system (--include system)".into()
        } else if let Some(owner) = owner.filter(|_| lacks(Inclusion::OperatorOwned)) {
            format!("{owner} owns it; change it there (--include operator-owned)")
        } else if kind == "StatefulSet" && lacks(Inclusion::Guaranteed) && loses_class() {
            "it would lose the Guaranteed class (--keep-qos, or --include guaranteed)".into()
        } else if lacks(Inclusion::Standby) && may_be_standby(workload, rows) {
            "it is Guaranteed and idle, as a standby is (--include standby)".into()
        } else {
            return None;
        })
    }
}

/// Its reservation is what it is there for. Outside production, being idle is no sign of that.
fn may_be_standby(workload: &Workload, rows: &[Advice]) -> bool {
    let mut words = workload.namespace.split('-');
    is_guaranteed(rows)
        && rows.iter().any(|row| row.warns_of(WarningKind::Idle))
        && !words.any(|word| NOT_PRODUCTION.contains(&word))
}

fn is_object_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_allowed)
}
