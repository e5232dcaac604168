//! Which nodes have no working agent, and why.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, NodeSelectorRequirement, Pod, PodSpec, Taint, Toleration};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gap {
    /// The node cannot have an agent, or the chart's values leave it out.
    pub is_intended: bool,
    pub cause: String,
    pub fix: String,
}

const DESCRIBE: &str = "see `kubectl describe pod` of the agent's pod there";
const DOCTOR: &str = "run `cgsight doctor` in the agent's pod there, with `kubectl exec`";

impl Gap {
    fn problem(cause: impl Into<String>, fix: &str) -> Self {
        Self {
            is_intended: false,
            cause: cause.into(),
            fix: fix.into(),
        }
    }

    fn intended(cause: impl Into<String>, fix: &str) -> Self {
        Self {
            is_intended: true,
            ..Self::problem(cause, fix)
        }
    }

    pub fn unready() -> Self {
        Self::problem("the agent runs, but is not ready", DOCTOR)
    }

    pub fn unready_because(reason: &str) -> Self {
        let (cause, fix) = reason.split_once("; ").unwrap_or((reason, DOCTOR));
        Self::problem(format!("the agent is not ready: {cause}"), fix)
    }
}

pub fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|it| &it.conditions).flatten();
    pod.metadata.deletion_timestamp.is_none()
        && conditions.any(|it| it.type_ == "Ready" && it.status == "True")
}

/// Until a DaemonSet's pod is scheduled, only its affinity names its node.
pub fn node_of(pod: &Pod) -> Option<&str> {
    let spec = pod.spec.as_ref()?;
    let pinned = || {
        let affinity = spec.affinity.as_ref()?.node_affinity.as_ref()?;
        let required = affinity
            .required_during_scheduling_ignored_during_execution
            .as_ref()?;
        let field = required
            .node_selector_terms
            .first()?
            .match_fields
            .as_ref()?
            .first()?;
        field.values.as_ref()?.first()
    };
    spec.node_name.as_ref().or_else(pinned).map(String::as_str)
}

/// How many nodes have a ready agent, and each other node with its reason. `nodes` and `sets` are
/// `None` if they may not be listed. `refusal` is why the DaemonSet last failed to create a pod.
pub fn of(
    nodes: Option<&[Node]>,
    pods: &[Pod],
    sets: Option<&[DaemonSet]>,
    refusal: Option<&str>,
) -> (usize, Vec<(String, Gap)>) {
    let mut pods = Vec::from_iter(pods);
    pods.sort_by_key(|pod| is_ready(pod));
    let pods = BTreeMap::from_iter(
        pods.into_iter()
            .filter_map(|pod| Some((node_of(pod)?, pod))),
    );
    let named = |node: &'_ Node| node.metadata.name.clone().unwrap_or_default();
    let states: Vec<(String, Option<Gap>)> = match nodes {
        None => Vec::from_iter(pods.iter().map(|(&node, pod)| (node.into(), of_pod(pod)))),
        Some(nodes) => Vec::from_iter(nodes.iter().map(|node| {
            let gap = match pods.get(&*named(node)) {
                Some(pod) => of_pod(pod).map(|gap| stuck_on(node).unwrap_or(gap)),
                None => Some(unsuited(node).unwrap_or_else(|| podless(node, sets, refusal))),
            };
            (named(node), gap)
        })),
    };
    let all = states.len();
    let gaps = Vec::from_iter(
        states
            .into_iter()
            .filter_map(|(node, gap)| Some((node, gap?))),
    );
    (all - gaps.len(), gaps)
}

fn label<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.metadata.labels.as_ref()?.get(key).map(String::as_str)
}

fn unsuited(node: &Node) -> Option<Gap> {
    let cause = if label(node, "eks.amazonaws.com/compute-type") == Some("fargate") {
        "Fargate runs no DaemonSets"
    } else if label(node, "type") == Some("virtual-kubelet") {
        "a virtual node runs no DaemonSets"
    } else if label(node, "kubernetes.io/os").is_some_and(|os| os != "linux") {
        "only Linux has cgroups"
    } else {
        return None;
    };
    Some(Gap::intended(
        cause,
        "none is possible: the pods there are not measured",
    ))
}

/// What the node itself does to a pod that is not ready.
fn stuck_on(node: &Node) -> Option<Gap> {
    if let Some(gap) = unsuited(node) {
        let fix = "keep the agent's pod off it with skipVirtualNodes and nodeSelector";
        return Some(Gap::problem(gap.cause, fix));
    }
    let mut conditions = node.status.iter().flat_map(|it| &it.conditions).flatten();
    let is_down = conditions.any(|it| it.type_ == "Ready" && it.status != "True");
    is_down.then(|| Gap::problem("the node is not Ready", "see `kubectl describe node`"))
}

fn of_pod(pod: &Pod) -> Option<Gap> {
    if is_ready(pod) {
        return None;
    }
    let status = pod.status.clone().unwrap_or_default();
    let mut conditions = status.conditions.into_iter().flatten();
    if let Some(unscheduled) =
        conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False")
    {
        let cause = format!(
            "its pod is not scheduled: {}",
            unscheduled.message.unwrap_or_default()
        );
        return Some(Gap::problem(
            cause,
            "make room, or give the agent a higher priorityClassName",
        ));
    }
    let container = status
        .container_statuses
        .into_iter()
        .flatten()
        .next()
        .unwrap_or_default();
    let last_exit = container
        .last_state
        .and_then(|state| state.terminated?.reason);
    let waiting = container.state.and_then(|state| state.waiting?.reason);
    Some(match (waiting.as_deref(), status.phase.as_deref()) {
        (
            Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName"),
            _,
        ) => {
            let cause = format!("the image {} cannot be pulled", container.image);
            Gap::problem(
                cause,
                "set image.repository, and imagePullSecrets if it is private",
            )
        }
        (Some("CrashLoopBackOff"), _) if last_exit.as_deref() == Some("OOMKilled") => Gap::problem(
            "the agent keeps being OOM-killed",
            "raise resources.limits.memory",
        ),
        (Some("CrashLoopBackOff"), _) => Gap::problem(
            "the agent keeps crashing",
            "read `kubectl logs --previous` of its pod there",
        ),
        (Some(reason), _) => Gap::problem(format!("its container waits with {reason}"), DESCRIBE),
        (None, Some("Running")) => Gap::unready(),
        (None, phase) => Gap::problem(
            format!("its pod is {}", phase.unwrap_or("Pending")),
            DESCRIBE,
        ),
    })
}

fn podless(node: &Node, sets: Option<&[DaemonSet]>, refusal: Option<&str>) -> Gap {
    let Some(sets) = sets else {
        return Gap::problem(
            "it has no agent's pod",
            "ask for list on daemonsets to learn why",
        );
    };
    let specs = sets
        .iter()
        .filter_map(|set| set.spec.as_ref()?.template.spec.as_ref());
    // One DaemonSet that should be there is enough.
    let exclusions: Option<Vec<Gap>> = specs.map(|spec| exclusion(node, spec)).collect();
    match (exclusions.and_then(|all| all.into_iter().next()), refusal) {
        (Some(gap), _) => gap,
        (None, Some(refusal)) => {
            let fix = match refusal {
                _ if refusal.contains("PodSecurity") => {
                    "label the namespace pod-security.kubernetes.io/enforce=privileged"
                }
                _ if refusal.contains("security context constraint") => {
                    "set openshift.enabled=true"
                }
                _ => "exempt the agent from that policy, or change the chart's values to meet it",
            };
            Gap::problem(format!("its pod was refused: {refusal}"), fix)
        }
        (None, None) => Gap::problem(
            "no pod has been made for it",
            "see `kubectl describe daemonset`",
        ),
    }
}

fn exclusion(node: &Node, spec: &PodSpec) -> Option<Gap> {
    let mut selector = spec.node_selector.iter().flatten();
    if let Some((key, value)) = selector.find(|(key, value)| label(node, key) != Some(value)) {
        let cause = format!("the nodeSelector asks for {key}={value}");
        return Some(Gap::intended(
            cause,
            "change the chart's nodeSelector to measure it",
        ));
    }
    let affinity = spec
        .affinity
        .as_ref()
        .and_then(|it| it.node_affinity.as_ref());
    let required = affinity.and_then(|it| {
        it.required_during_scheduling_ignored_during_execution
            .as_ref()
    });
    let is_wanted = required.is_none_or(|required| {
        required.node_selector_terms.iter().any(|term| {
            let name = node.metadata.name.as_deref();
            (term.match_expressions.iter().flatten())
                .all(|test| meets(label(node, &test.key), test))
                && (term.match_fields.iter().flatten()).all(|test| meets(name, test))
        })
    });
    if !is_wanted {
        let fix = "change the chart's affinity to measure it";
        return Some(Gap::intended("the node affinity leaves it out", fix));
    }
    let taints = node.spec.iter().flat_map(|it| &it.taints).flatten();
    // The controller itself tolerates the taints that stand for a node's conditions.
    let mut taints = taints
        .filter(|it| it.effect != "PreferNoSchedule" && !it.key.starts_with("node.kubernetes.io/"));
    let is_tolerated = |taint| (spec.tolerations.iter().flatten()).any(|it| tolerates(it, taint));
    let taint = taints.find(|taint| !is_tolerated(taint))?;
    let cause = format!("the taint {}:{} is not tolerated", taint.key, taint.effect);
    Some(Gap::problem(cause, "add it to the chart's tolerations"))
}

fn meets(value: Option<&str>, test: &NodeSelectorRequirement) -> bool {
    let mut listed = test.values.iter().flatten().map(String::as_str);
    let number = |text: Option<&str>| text?.parse::<i64>().ok();
    match &*test.operator {
        "In" => listed.any(|it| Some(it) == value),
        "NotIn" => listed.all(|it| Some(it) != value),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        operator => (number(value).zip(number(listed.next()))).is_some_and(|(own, bound)| {
            if operator == "Gt" {
                own > bound
            } else {
                own < bound
            }
        }),
    }
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    let is_any_or = |field, own: &str| ["", own].contains(&&*text(field));
    is_any_or(&toleration.key, &taint.key)
        && is_any_or(&toleration.effect, &taint.effect)
        && (text(&toleration.operator) == "Exists" || text(&toleration.value) == text(&taint.value))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// Why node `n`, with `node` for its fields, has no agent under a DaemonSet with this pod spec.
    fn cause(mut node: Value, spec: Value, pod: Option<Value>, refusal: Option<&str>) -> String {
        node["metadata"]["name"] = json!("n");
        let set = json!({"spec": {"selector": {}, "template": {"spec": spec}}});
        let pod = pod
            .map(|status| json!({"spec": {"nodeName": "n", "containers": []}, "status": status}));
        let pods = Vec::from_iter(pod.map(|pod| from_value(pod).unwrap()));
        let (nodes, sets) = ([from_value(node).unwrap()], [from_value(set).unwrap()]);
        let (covered, gaps) = of(Some(&nodes), &pods, Some(&sets), refusal);
        assert_eq!(covered + gaps.len(), 1);
        gaps.first()
            .map_or("covered".into(), |(_, gap)| gap.cause.clone())
    }

    #[test]
    fn a_node_without_a_pod_gets_the_rule_that_keeps_it_off() {
        let gpu =
            json!({"spec": {"taints": [{"key": "gpu", "value": "a", "effect": "NoSchedule"}]}});
        let term =
            json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a"]}]});
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        let labelled = |key: &str, value: &str| json!({"metadata": {"labels": {key: value}}});
        for (node, spec, expected) in [
            (
                labelled("kubernetes.io/os", "windows"),
                json!({}),
                "only Linux",
            ),
            (
                labelled("eks.amazonaws.com/compute-type", "fargate"),
                json!({}),
                "Fargate",
            ),
            (
                json!({}),
                json!({"nodeSelector": {"a": "b"}}),
                "asks for a=b",
            ),
            (
                labelled("pool", "b"),
                json!({"affinity": {"nodeAffinity": required}}),
                "affinity",
            ),
            (
                labelled("pool", "a"),
                json!({"affinity": {"nodeAffinity": required}}),
                "refused: no",
            ),
            (
                gpu.clone(),
                json!({"tolerations": [{"key": "gpu", "value": "b"}]}),
                "gpu:NoSchedule",
            ),
            (
                gpu,
                json!({"tolerations": [{"operator": "Exists"}]}),
                "refused: no",
            ),
        ] {
            let cause = cause(node, spec, None, Some("no"));
            assert!(cause.contains(expected), "{expected}: {cause}");
        }
    }

    #[test]
    fn a_pod_that_is_not_ready_says_why() {
        let condition = |kind, status| json!({"conditions": [{"type": kind, "status": status, "message": "full"}]});
        let waiting = |reason| json!({"containerStatuses": [{"image": "x:1", "state": {"waiting": {"reason": reason}}}]});
        let down = json!({"status": condition("Ready", "Unknown")});
        for (node, status, expected) in [
            (json!({}), condition("Ready", "True"), "covered"),
            (
                json!({}),
                condition("PodScheduled", "False"),
                "not scheduled: full",
            ),
            (
                json!({}),
                waiting("ImagePullBackOff"),
                "x:1 cannot be pulled",
            ),
            (json!({}), waiting("CrashLoopBackOff"), "keeps crashing"),
            (
                json!({}),
                json!({"phase": "Running"}),
                "runs, but is not ready",
            ),
            (down, json!({"phase": "Running"}), "the node is not Ready"),
        ] {
            let cause = cause(node, json!({}), Some(status), None);
            assert!(cause.contains(expected), "{expected}: {cause}");
        }
    }
}
