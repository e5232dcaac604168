//! The kinds whose pods are understood: where each keeps its template and its count.

use super::Object;

#[derive(Debug)]
pub struct Shape {
    pub kind: &'static str,
    /// The version that is served today.
    pub api_version: &'static str,
    /// The path to the pod's spec.
    pub pod_spec: &'static str,
    pub count: Count,
    pub(super) strategy: Strategy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Count {
    One,
    Replicas,
    PerNode,
    /// With the path to the Job's spec.
    Job(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Strategy {
    /// An update makes no extra pods, or none that are understood.
    NoSurge,
    /// With the path to its settings.
    Rolling(&'static str),
    DaemonSet,
    Argo,
}

const TEMPLATE: &str = "spec.template.spec";

#[rustfmt::skip]
static SHAPES: &[Shape] = {
    use {Count::*, Strategy::*};
    const fn shape(api_version: &'static str, kind: &'static str, pod_spec: &'static str, count: Count, strategy: Strategy) -> Shape {
        Shape { kind, api_version, pod_spec, count, strategy }
    }
    &[
        shape("v1", "Pod", "spec", One, NoSurge),
        shape("v1", "ReplicationController", TEMPLATE, Replicas, NoSurge),
        shape("apps/v1", "Deployment", TEMPLATE, Replicas, Rolling("spec.strategy.rollingUpdate")),
        shape("apps/v1", "ReplicaSet", TEMPLATE, Replicas, NoSurge),
        shape("apps/v1", "StatefulSet", TEMPLATE, Replicas, NoSurge),
        shape("apps/v1", "DaemonSet", TEMPLATE, PerNode, DaemonSet),
        shape("batch/v1", "Job", TEMPLATE, Job("spec"), NoSurge),
        shape("batch/v1", "CronJob", "spec.jobTemplate.spec.template.spec", Job("spec.jobTemplate.spec"), NoSurge),
        shape("argoproj.io/v1alpha1", "Rollout", TEMPLATE, Replicas, Argo),
        shape("apps.openshift.io/v1", "DeploymentConfig", TEMPLATE, Replicas, Rolling("spec.strategy.rollingParams")),
        shape("apps.kruise.io/v1alpha1", "CloneSet", TEMPLATE, Replicas, NoSurge),
        shape("apps.kruise.io/v1beta1", "StatefulSet", TEMPLATE, Replicas, NoSurge),
        shape("apps.kruise.io/v1alpha1", "DaemonSet", TEMPLATE, PerNode, DaemonSet),
    ]
};

impl Shape {
    /// Empty for the core group.
    pub fn group(&self) -> &'static str {
        (self.api_version.split_once('/')).map_or("", |(group, _)| group)
    }

    pub fn is_built_in(&self) -> bool {
        !self.group().contains('.')
    }
}

/// Custom resources reuse kinds such as `Job`. A built-in kind in the wrong built-in group is
/// still read, and draws a warning.
pub(super) fn shape_of(object: &Object) -> Option<&'static Shape> {
    let group = object.group();
    let is_own = |shape: &Shape| shape.group() == group;
    let is_slip = |shape: &Shape| shape.is_built_in() && !group.contains('.');
    (SHAPES.iter()).find(|shape| shape.kind == object.key.kind && (is_own(shape) || is_slip(shape)))
}
