//! The Memory QoS audit: what the files show, and where they are wrong or dangerous.

use serde::Serialize;

use super::protection::{Chain, setting};
use super::{Running, Tree, pod_high, policy};
use crate::model::kubelet::memory::{MemoryQos, ReservationPolicy};
use crate::model::text::size;
use crate::model::{Cgroup, Field, Level, Pod, Subject};

#[derive(Debug, Serialize)]
pub struct Audit {
    pub policy: ReservationPolicy,
    pub throttling_factor: Option<f64>,
    pub findings: Vec<Finding>,
    pub containers: Vec<Files>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    #[serde(flatten)]
    pub subject: Subject,
    pub file: &'static str,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    /// Not the value that the node's policy and factor give.
    Differs,
    /// A value, on a node whose settings write none.
    Stale,
    /// An ancestor withholds the protection that is set below it.
    Voided,
    /// `memory.min` equals `memory.max`, with much page cache.
    PinnedCache,
    OldKernel,
}

#[derive(Debug, Serialize)]
pub struct Files {
    #[serde(flatten)]
    pub subject: Subject,
    pub min_bytes: Option<u64>,
    pub low_bytes: Option<u64>,
    pub high_bytes: Option<u64>,
    pub max_bytes: Option<u64>,
    pub usage_bytes: Option<u64>,
    /// How much of `usage_bytes` is protected, after its ancestors have had their say.
    pub effective_min_bytes: u64,
    pub effective_low_bytes: u64,
}

pub fn audit(tree: &Tree) -> Audit {
    let containers = tree.running_containers();
    let qos = policy::infer(tree, &containers);
    let chains = [Field::MemoryMin, Field::MemoryLow].map(|field| Chain::new(tree, field));

    let mut findings = Vec::new();
    if qos.policy != ReservationPolicy::None {
        findings.extend(chains.iter().flat_map(|chain| voided(tree, chain)));
    }
    for (pod, cgroup) in tree
        .active_pods()
        .filter_map(|pod| Some((pod, tree.pod_cgroup(pod)?)))
    {
        findings.extend(wrong_protection(
            pod,
            cgroup,
            pod.requests.memory_bytes.unwrap_or(0),
            qos,
        ));
        if !pod_high::is_as_expected(tree, pod, cgroup, qos) {
            let is_written = pod_high::is_written(tree) != Some(false);
            let expected = pod_high::expected(pod, qos).filter(|_| is_written);
            let (bytes, is_written) = (expected.unwrap_or(u64::MAX), expected.is_some());
            findings.push(mismatch(cgroup, Field::MemoryHigh, bytes, is_written));
        }
    }
    for container in &containers {
        findings.extend(wrong_protection(
            container.pod,
            container.cgroup,
            policy::request(container),
            qos,
        ));
        findings.extend(wrong_high(container, qos));
        findings.extend(pinned_cache(container.cgroup));
    }
    let mut workloads = tree
        .at_level(Level::Pod)
        .chain(tree.at_level(Level::Container));
    if workloads.any(|cgroup| cgroup.kernel.get(Field::MemoryHigh).is_some()) {
        findings.extend(old_kernel(tree));
    }

    let files = |&Running { cgroup, .. }: &Running| Files {
        subject: cgroup.subject.clone(),
        min_bytes: cgroup.kernel.get(Field::MemoryMin),
        low_bytes: cgroup.kernel.get(Field::MemoryLow),
        high_bytes: cgroup.kernel.get(Field::MemoryHigh),
        max_bytes: cgroup.kernel.get(Field::MemoryMax),
        usage_bytes: cgroup.kernel.get(Field::MemoryCurrent),
        effective_min_bytes: chains[0].effective_bytes(cgroup),
        effective_low_bytes: chains[1].effective_bytes(cgroup),
    };
    let containers = containers.iter().map(files).collect();
    Audit {
        policy: qos.policy,
        throttling_factor: qos.throttling_factor,
        findings,
        containers,
    }
}

fn finding(kind: FindingKind, cgroup: &Cgroup, field: Field, message: String) -> Finding {
    Finding {
        kind,
        subject: cgroup.subject.clone(),
        file: file_name(field),
        message,
    }
}

fn file_name(field: Field) -> &'static str {
    match field {
        Field::MemoryMin => "memory.min",
        Field::MemoryLow => "memory.low",
        _ => "memory.high",
    }
}

fn mismatch(cgroup: &Cgroup, field: Field, expected: u64, is_written: bool) -> Finding {
    let show = |bytes: u64| match bytes {
        0 => "0".to_owned(),
        u64::MAX => "max".to_owned(),
        _ => format!("{bytes} ({})", size(bytes)),
    };
    let found = format!("{} is {}", file_name(field), show(setting(cgroup, field)));
    if is_written {
        let message = format!(
            "{found}, where this node's settings give {}. Recreate the pod to reset it.",
            show(expected)
        );
        return finding(FindingKind::Differs, cgroup, field, message);
    }
    let message = format!(
        "{found}, though this node's settings write none: it is left from earlier ones, or was set by hand. It stays until the pod is recreated."
    );
    finding(FindingKind::Stale, cgroup, field, message)
}

fn wrong_protection(
    pod: &Pod,
    cgroup: &Cgroup,
    request: u64,
    qos: MemoryQos,
) -> impl Iterator<Item = Finding> {
    let expected = qos.protection(pod.qos_class, request);
    [
        (Field::MemoryMin, expected.min_bytes),
        (Field::MemoryLow, expected.low_bytes),
    ]
    .into_iter()
    .filter(|&(field, bytes)| {
        cgroup.kernel.limit(field).is_some() && setting(cgroup, field) != bytes
    })
    .map(move |(field, bytes)| {
        mismatch(cgroup, field, bytes, qos.policy != ReservationPolicy::None)
    })
}

fn wrong_high(container: &Running, qos: MemoryQos) -> Option<Finding> {
    let expected = policy::expected_high(container, qos).unwrap_or(u64::MAX);
    (!policy::has_expected_high(container, qos)).then(|| {
        mismatch(
            container.cgroup,
            Field::MemoryHigh,
            expected,
            qos.throttling_factor.is_some(),
        )
    })
}

fn voided(tree: &Tree, chain: &Chain) -> Vec<Finding> {
    let above_kubepods = tree
        .at_level(Level::Kubepods)
        .filter_map(|kubepods| tree.parent(kubepods));
    let parents = [Level::Kubepods, Level::Tier, Level::Pod]
        .into_iter()
        .flat_map(|level| tree.at_level(level));
    let check = |cgroup: &Cgroup| {
        let claims = size(chain.denied_claims(cgroup)?);
        let (file, set) = (file_name(chain.field), setting(cgroup, chain.field));
        let effect = match chain.effective_bytes(cgroup) {
            0 => format!(
                "voids the {file} of everything below it: none of the {claims} claimed there is"
            ),
            effective => format!(
                "cuts the {file} of everything below it: {} of the {claims} claimed there is",
                size(effective)
            ),
        };
        let message = format!(
            "{file} is {}, which {effect} protected when the node reclaims. Set it to at least the sum of its children's.",
            size(set)
        );
        Some(finding(FindingKind::Voided, cgroup, chain.field, message))
    };
    above_kubepods
        .filter(|cgroup| cgroup.level != Level::Root)
        .chain(parents)
        .filter_map(check)
        .collect()
}

fn pinned_cache(cgroup: &Cgroup) -> Option<Finding> {
    let max = cgroup.kernel.get(Field::MemoryMax)?;
    let cache = cgroup
        .kernel
        .get(Field::File)?
        .saturating_sub(cgroup.kernel.get(Field::Shmem).unwrap_or(0));
    (setting(cgroup, Field::MemoryMin) >= max && cache > max / 4).then(|| {
        let message = format!(
            "memory.min equals memory.max ({}) and {} of it is page cache, which the node can never take back; \
             heavy file writes have been OOM-killed this way. Set the memory request below the limit.",
            size(max),
            size(cache)
        );
        finding(FindingKind::PinnedCache, cgroup, Field::MemoryMin, message)
    })
}

pub fn old_kernel(tree: &Tree) -> Option<Finding> {
    let host = &tree.snapshot.host;
    let release = host.kernel.as_ref().or(host
        .node_object
        .as_ref()
        .and_then(|node| node.kernel.as_ref()))?;
    let mut numbers = release
        .split(|c: char| !c.is_ascii_digit())
        .map(str::parse::<u32>);
    ((numbers.next()?.ok()?, numbers.next()?.ok()?) < (5, 9)).then(|| Finding {
        kind: FindingKind::OldKernel,
        subject: Subject { cgroup: "/".into(), ..Subject::default() },
        file: file_name(Field::MemoryHigh),
        message: format!("On Linux {release}, a container that reaches memory.high can stall there for ever. Upgrade to 5.9 or later, or set no throttling factor."),
    })
}

#[cfg(test)]
mod tests {
    use FindingKind::*;
    use ReservationPolicy::{MinForAll, Tiered};

    use super::*;
    use crate::analysis::node_report::fixture::{CAPACITY, MIB, Node, seconds_ago};
    use crate::model::Limit;

    fn node(policy: ReservationPolicy, throttling_factor: Option<f64>) -> Node {
        let mut node = Node::new();
        node.add("guaranteed", 64, 64, 30);
        node.add("burstable", 256, 512, 100);
        node.add("small", 32, 64, 20);
        node.add("unlimited", 100, 0, 50);
        node.add("best-effort", 0, 0, 10);
        node.apply(MemoryQos {
            policy,
            throttling_factor,
            node_allocatable_bytes: Some(CAPACITY),
            page_bytes: 4096,
        });
        node
    }

    fn found(node: &Node) -> Vec<(FindingKind, String, &'static str)> {
        let findings = audit(&Tree::new(&node.snapshot)).findings;
        findings
            .iter()
            .map(|finding| (finding.kind, finding.subject.to_string(), finding.file))
            .collect()
    }

    #[test]
    fn every_policy_and_factor_is_recognised_and_clean() {
        for policy in [ReservationPolicy::None, MinForAll, Tiered] {
            for factor in [None, Some(0.9), Some(0.625), Some(1.0)] {
                let node = node(policy, factor);
                let audit = audit(&Tree::new(&node.snapshot));
                assert_eq!(
                    (audit.policy, audit.throttling_factor, found(&node)),
                    (policy, factor, vec![])
                );
            }
        }
    }

    #[test]
    fn a_pod_with_its_own_limit_has_its_own_high_from_1_37() {
        let judged = |version: &str, high: Limit| {
            let mut node = Node::new();
            node.add_with_own_resources("shared", 256, 512, 100);
            node.set_kubelet_version(version);
            node.at("/pod-shared")
                .set_limit(Field::MemoryHigh, Some(high));
            let audit = audit(&Tree::new(&node.snapshot));
            (audit.throttling_factor, audit.findings.len())
        };
        let high = Limit::At(510_025_728);
        assert_eq!(judged("v1.37.0", high), (Some(0.9), 0));
        assert_eq!(judged("unknown", high), (Some(0.9), 0));
        assert_eq!(judged("v1.37.0", Limit::Max), (None, 0));
        assert_eq!(judged("v1.36.2", high), (None, 1));
    }

    #[test]
    fn tampered_values_are_named() {
        let mut node = node(MinForAll, Some(0.9));
        node.container("burstable")
            .kernel
            .set(Field::MemoryHigh, Some(300 * MIB));
        node.container("small")
            .kernel
            .set(Field::MemoryMin, Some(0));
        let expected = [
            (Differs, "default/burstable/app".into(), "memory.high"),
            (Differs, "default/small/app".into(), "memory.min"),
        ];
        assert_eq!(found(&node), expected);
    }

    #[test]
    fn a_zero_ancestor_voids_its_own_chain_only() {
        let mut node = node(Tiered, None);
        node.at("/kubepods").set(Field::MemoryLow, Some(0));
        assert_eq!(found(&node), [(Voided, "/kubepods".into(), "memory.low")]);
        let files = audit(&Tree::new(&node.snapshot)).containers;
        assert_eq!(
            (files[0].effective_min_bytes, files[1].effective_low_bytes),
            (30 * MIB, 0)
        );
    }

    #[test]
    fn a_short_parent_scales_its_children_unless_protection_is_recursive() {
        let mut node = node(MinForAll, None);
        node.at("/kubepods/burstable")
            .set(Field::MemoryMin, Some(85 * MIB));
        let protected =
            |node: &Node| audit(&Tree::new(&node.snapshot)).containers[1].effective_min_bytes;
        assert_eq!(protected(&node), 50 * MIB);
        node.snapshot.host.has_recursive_protection = true;
        assert_eq!((protected(&node), found(&node)), (100 * MIB, vec![]));
    }

    #[test]
    fn a_rollback_leaves_stale_values_however_many_pods_have_them() {
        let mut zeroed = node(Tiered, None);
        for path in ["/kubepods", "/kubepods/burstable"] {
            [Field::MemoryMin, Field::MemoryLow]
                .into_iter()
                .for_each(|f| zeroed.at(path).set(f, Some(0)));
        }
        let mut with_newer_pod = node(MinForAll, Some(0.9));
        with_newer_pod.add("newer", 32, 64, 10).containers[0].started = Some(seconds_ago(5));
        for (node, stale) in [(zeroed, 8), (with_newer_pod, 11)] {
            assert_eq!(
                audit(&Tree::new(&node.snapshot)).policy,
                ReservationPolicy::None
            );
            assert_eq!(
                found(&node)
                    .iter()
                    .map(|finding| finding.0)
                    .collect::<Vec<_>>(),
                vec![Stale; stale]
            );
        }
    }

    #[test]
    fn hazards_are_found_on_a_node_that_follows_its_policy() {
        let mut node = node(MinForAll, Some(0.9));
        node.container("guaranteed")
            .kernel
            .set(Field::File, Some(25 * MIB));
        node.snapshot.host.kernel = Some("5.4.0-150-generic".into());
        assert_eq!(
            found(&node)
                .iter()
                .map(|finding| finding.0)
                .collect::<Vec<_>>(),
            [PinnedCache, OldKernel]
        );
        node.snapshot.host.kernel = Some("5.10.0".into());
        assert_eq!(found(&node).len(), 1);
    }
}
