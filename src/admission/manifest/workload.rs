//! The kinds that make pods: their template, how many they make, and the claims that come with each.

use super::Object;
use super::node::{Error, Node};
use crate::admission::objects::{ClaimSpec, PodSpec, Slot};

const MAX_CONTAINERS: usize = 500;

#[derive(Debug)]
pub struct Workload {
    pub object: Object,
    /// The path to the pod's spec.
    pub field: &'static str,
    pub pod: PodSpec,
    /// How many pods run at once; `None` is one on each node.
    pub replicas: Option<u64>,
    /// How many pods it already has, if it was exported from a cluster.
    pub existing_replicas: u64,
    pub rollout: Option<Rollout>,
    /// Claims that are made for each pod.
    pub claims: Vec<Claim>,
}

#[derive(Debug)]
pub struct Claim {
    /// For a template, its own name rather than that of the claims made from it.
    pub name: String,
    pub spec: ClaimSpec,
    /// The line of its size.
    pub line: usize,
    /// A generic ephemeral volume, which comes and goes with its pod.
    pub is_ephemeral: bool,
}

/// A rolling update's `maxSurge` and `maxUnavailable`.
#[derive(Clone, Copy, Debug)]
pub struct Rollout {
    surge: Share,
    unavailable: Share,
    /// A DaemonSet that surges takes no old pod down first, whatever `maxUnavailable` says.
    is_daemon_set: bool,
}

#[derive(Clone, Copy, Debug)]
enum Share {
    Pods(u64),
    Percent(u64),
}

impl Rollout {
    pub fn surge(self, replicas: u64) -> u64 {
        match self.surge {
            Share::Pods(count) => count.min(replicas),
            Share::Percent(percent) => percent.saturating_mul(replicas).div_ceil(100).min(replicas),
        }
    }

    /// Whether an old pod may stop before any new one has started.
    pub fn may_stop_first(self, replicas: u64) -> bool {
        match self.unavailable {
            _ if self.is_daemon_set => false,
            Share::Pods(count) => count > 0,
            Share::Percent(percent) => percent.saturating_mul(replicas) >= 100,
        }
    }
}

impl Workload {
    pub fn spec_node(&self) -> &Node {
        self.object.node.at(self.field).unwrap_or(&self.object.node)
    }

    /// The line of a request or limit, or of the nearest thing around it that is written.
    pub fn line_of(&self, slot: &Slot) -> usize {
        self.spec_node()
            .nearest_line(&slot.place.field(), &[slot.side.key(), &slot.resource])
    }
}

impl Claim {
    pub(super) fn read(name: &str, node: &Node) -> Result<Self, Error> {
        let mut spec: ClaimSpec = node.decode_at("spec")?.unwrap_or_default();
        let old_style = node
            .at("metadata.annotations")
            .and_then(|a| a.get("volume.beta.kubernetes.io/storage-class"));
        spec.storage_class_name = old_style
            .and_then(Node::text)
            .map(Into::into)
            .or(spec.storage_class_name);
        let line = node.nearest_line("spec.resources.requests.storage", &[]);
        Ok(Self {
            name: name.into(),
            spec,
            line,
            is_ephemeral: false,
        })
    }
}

/// `None` for a kind that makes no pods.
pub(super) fn read(object: Object) -> Result<Option<Workload>, Error> {
    let node = &object.node;
    let (field, replicas, status) = match object.key.kind.as_str() {
        "Pod" => ("spec", Some(1), None),
        "Deployment" | "StatefulSet" | "ReplicaSet" => (
            "spec.template.spec",
            Some(count(node, "spec.replicas")?.unwrap_or(1)),
            Some("status.replicas"),
        ),
        "DaemonSet" => (
            "spec.template.spec",
            None,
            Some("status.currentNumberScheduled"),
        ),
        "Job" if node.at("status.completionTime").is_some() => {
            ("spec.template.spec", Some(0), None)
        }
        "Job" => (
            "spec.template.spec",
            Some(job_width(node, "spec")?),
            Some("status.active"),
        ),
        "CronJob" => (
            "spec.jobTemplate.spec.template.spec",
            Some(job_width(node, "spec.jobTemplate.spec")?),
            None,
        ),
        _ => return Ok(None),
    };
    let missing = || {
        Error::at(
            node.nearest_line(field, &[]),
            format!("{} has no {field}", object.key),
        )
    };
    let spec = node.at(field).ok_or_else(missing)?;
    let pod: PodSpec = spec.decode()?;
    if pod.all_containers().count() > MAX_CONTAINERS {
        return Err(Error::at(
            spec.line,
            format!("more containers than the limit of {MAX_CONTAINERS}"),
        ));
    }
    let existing_replicas = status
        .map(|path| count(node, path))
        .transpose()?
        .flatten()
        .unwrap_or(0);
    let (rollout, claims) = (rollout(&object)?, claims(node, spec)?);
    Ok(Some(Workload {
        object,
        field,
        pod,
        replicas,
        existing_replicas,
        rollout,
        claims,
    }))
}

fn count(node: &Node, path: &str) -> Result<Option<u64>, Error> {
    let negative = |_| {
        Error::at(
            node.nearest_line(path, &[]),
            format!("{path} must not be negative"),
        )
    };
    node.decode_at::<i64>(path)?
        .map(|number| u64::try_from(number).map_err(negative))
        .transpose()
}

fn job_width(node: &Node, spec: &str) -> Result<u64, Error> {
    let parallelism = count(node, &format!("{spec}.parallelism"))?.unwrap_or(1);
    Ok(count(node, &format!("{spec}.completions"))?
        .map_or(parallelism, |total| total.min(parallelism)))
}

fn rollout(object: &Object) -> Result<Option<Rollout>, Error> {
    let (strategy, default, is_daemon_set) = match object.key.kind.as_str() {
        "Deployment" => ("spec.strategy", Share::Percent(25), false),
        "DaemonSet" => ("spec.updateStrategy", Share::Pods(0), true),
        _ => return Ok(None),
    };
    if object
        .node
        .text_at(&format!("{strategy}.type"))
        .is_some_and(|kind| kind != "RollingUpdate")
    {
        return Ok(None);
    }
    let share = |key: &str| {
        let Some(node) = object.node.at(&format!("{strategy}.rollingUpdate.{key}")) else {
            return Ok(default);
        };
        let text = node.text().unwrap_or_default();
        let parsed = match text.strip_suffix('%') {
            Some(percent) => percent.parse().map(Share::Percent),
            None => text.parse().map(Share::Pods),
        };
        parsed.map_err(|_| {
            Error::at(
                node.line,
                format!("{key} must be a whole number, or a percentage such as 25%"),
            )
        })
    };
    Ok(Some(Rollout {
        surge: share("maxSurge")?,
        unavailable: share("maxUnavailable")?,
        is_daemon_set,
    }))
}

fn claims(object: &Node, pod_spec: &Node) -> Result<Vec<Claim>, Error> {
    let templates = object.items_at("spec.volumeClaimTemplates").iter();
    let kept =
        templates.map(|node| Claim::read(node.text_at("metadata.name").unwrap_or_default(), node));
    let ephemeral = pod_spec.items_at("volumes").iter().filter_map(|volume| {
        let claim = Claim::read(
            volume.text_at("name")?,
            volume.at("ephemeral.volumeClaimTemplate")?,
        );
        Some(claim.map(|claim| Claim {
            is_ephemeral: true,
            ..claim
        }))
    });
    kept.chain(ephemeral).collect()
}
