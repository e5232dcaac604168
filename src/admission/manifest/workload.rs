//! The kinds that make pods: their template, how many they make, and the claims that come with each.

use super::Object;
use super::kinds::{self, Count, Shape, Strategy};
use super::node::{Error, Node};
use crate::admission::objects::{ClaimSpec, PodSpec, Slot};

const MAX_CONTAINERS: usize = 500;

#[derive(Debug)]
pub struct Workload {
    pub object: Object,
    pub shape: &'static Shape,
    /// How many pods run at once; `None` is one on each node.
    pub replicas: Option<u64>,
    /// Why it has no pods, whatever its count says.
    pub idle_because: Option<&'static str>,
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

    /// How many old pods may stop before any new one has started.
    pub fn unavailable(self, replicas: u64) -> u64 {
        match self.unavailable {
            Share::Pods(count) => count,
            Share::Percent(percent) => percent.saturating_mul(replicas) / 100,
        }
    }
}

impl Workload {
    /// Decoded anew each time, since a `PodSpec` is larger than the tree that it comes from.
    pub fn pod(&self) -> PodSpec {
        self.spec_node().pod_spec()
    }

    pub fn spec_node(&self) -> &Node {
        let node = &self.object.node;
        node.at(self.shape.pod_spec).unwrap_or(node)
    }

    /// The line of a request or limit, or of the nearest thing around it that is written.
    pub fn line_of(&self, slot: &Slot) -> usize {
        self.spec_node()
            .nearest_line(&slot.place.field(), &[slot.side.key(), &slot.resource])
    }
}

impl Node {
    /// For a [`Workload::spec_node`], which is known to decode.
    pub fn pod_spec(&self) -> PodSpec {
        self.decode().unwrap_or_default()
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

/// `None` for a kind whose pods, if it makes any, are not understood.
pub(super) fn read(object: &Object) -> Result<Option<Workload>, Error> {
    let Some(shape) = kinds::shape_of(object) else {
        return Ok(None);
    };
    let (node, field) = (&object.node, shape.pod_spec);
    let spec = node.at(field).ok_or_else(|| {
        let message = format!("{} has no {field}", object.key);
        Error::at(node.nearest_line(field, &[]), message)
    })?;
    if spec.decode::<PodSpec>()?.all_containers().count() > MAX_CONTAINERS {
        return Err(Error::at(
            spec.line,
            format!("more containers than the limit of {MAX_CONTAINERS}"),
        ));
    }
    let (replicas, existing) = match shape.count {
        Count::One => (Some(1), None),
        Count::Replicas => (
            count(node, "spec.replicas")?.or(Some(1)),
            count(node, "status.replicas")?,
        ),
        Count::PerNode => (None, count(node, "status.currentNumberScheduled")?),
        Count::Job(spec) if object.key.kind == "Job" => {
            (Some(job_width(node, spec)?), count(node, "status.active")?)
        }
        Count::Job(spec) => (Some(job_width(node, spec)?), None),
    };
    let idle_because = idle_because(object, shape);
    Ok(Some(Workload {
        object: object.clone(),
        shape,
        replicas: idle_because.map_or(replicas, |_| Some(0)),
        idle_because,
        existing_replicas: existing.unwrap_or(0),
        rollout: rollout(node, shape.strategy)?,
        claims: claims(node, spec)?,
    }))
}

fn idle_because(object: &Object, shape: &Shape) -> Option<&'static str> {
    let hooks = object.annotation("helm.sh/hook").unwrap_or("install");
    let runs_on_apply = hooks.contains("install") || hooks.contains("upgrade");
    match shape.count {
        _ if !runs_on_apply => Some("it is a Helm hook that no install or upgrade runs"),
        Count::Job(_) if object.node.is_true_at("spec.suspend") => Some("it is suspended"),
        Count::Job(_) if object.node.at("status.completionTime").is_some() => {
            Some("it has finished")
        }
        _ => None,
    }
}

pub(super) fn count(node: &Node, path: &str) -> Result<Option<u64>, Error> {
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

fn rollout(node: &Node, strategy: Strategy) -> Result<Option<Rollout>, Error> {
    const QUARTER: Share = Share::Percent(25);
    const NONE: Share = Share::Pods(0);
    let rolls = |path| matches!(node.text_at(path), None | Some("RollingUpdate" | "Rolling"));
    let keeps_both_versions = node.at("spec.strategy.blueGreen").is_some()
        || (node.at("spec.strategy.canary.trafficRouting").is_some()
            && !node.is_true_at("spec.strategy.canary.dynamicStableScale"));
    let (surge, unavailable) = match strategy {
        Strategy::Argo if keeps_both_versions => (Share::Percent(100), NONE),
        Strategy::Argo => (
            share(node, "spec.strategy.canary", "maxSurge")?.unwrap_or(QUARTER),
            share(node, "spec.strategy.canary", "maxUnavailable")?.unwrap_or(QUARTER),
        ),
        Strategy::Rolling(settings) if rolls("spec.strategy.type") => (
            share(node, settings, "maxSurge")?.unwrap_or(QUARTER),
            share(node, settings, "maxUnavailable")?.unwrap_or(QUARTER),
        ),
        // One that surges takes no old pod down first, whatever `maxUnavailable` says.
        Strategy::DaemonSet if rolls("spec.updateStrategy.type") => (
            share(node, "spec.updateStrategy.rollingUpdate", "maxSurge")?.unwrap_or(NONE),
            NONE,
        ),
        _ => return Ok(None),
    };
    Ok(Some(Rollout { surge, unavailable }))
}

fn share(object: &Node, settings: &str, key: &str) -> Result<Option<Share>, Error> {
    let Some(node) = object.at(settings).and_then(|settings| settings.at(key)) else {
        return Ok(None);
    };
    let text = node.text().unwrap_or_default();
    let parsed = match text.strip_suffix('%') {
        Some(percent) => percent.parse().map(Share::Percent),
        None => text.parse().map(Share::Pods),
    };
    let message = |_| format!("{key} must be a whole number, or a percentage such as 25%");
    (parsed.map(Some)).map_err(|error| Error::at(node.line, message(error)))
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
