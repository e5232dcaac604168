//! Naming what makes pods, or limits them, and was not understood.

use std::collections::BTreeSet;

use super::report::Report;
use super::warning::WarningKind;
use crate::admission::manifest::{Inventory, Node, Object, Workload};

/// Kinds that get pods made, though their spec may show no sign of it.
#[rustfmt::skip]
const POD_MAKERS: [(&str, &[&str]); 14] = [
    ("argoproj.io", &["Application", "ApplicationSet", "CronWorkflow", "Workflow"]),
    ("grafana.integreatly.org", &["Grafana"]),
    ("helm.cattle.io", &["HelmChart"]),
    ("helm.toolkit.fluxcd.io", &["HelmRelease"]),
    ("kustomize.toolkit.fluxcd.io", &["Kustomization"]),
    ("flagger.app", &["Canary"]),
    ("kafka.strimzi.io", &["Kafka", "KafkaBridge", "KafkaConnect", "KafkaMirrorMaker2"]),
    ("kubevirt.io", &["VirtualMachine", "VirtualMachineInstance"]),
    ("monitoring.coreos.com", &["Alertmanager", "Prometheus", "PrometheusAgent", "ThanosRuler"]),
    ("opentelemetry.io", &["OpenTelemetryCollector"]),
    ("rabbitmq.com", &["RabbitmqCluster"]),
    ("serving.kserve.io", &["InferenceService"]),
    ("tekton.dev", &["PipelineRun", "TaskRun"]),
    ("template.openshift.io", &["Template"]),
];

/// Kinds that describe or police pods, and make none.
const DESCRIBERS: [&str; 10] = [
    "ClusterPolicy",
    "ClusterWorkflowTemplate",
    "CustomResourceDefinition",
    "HTTPRoute",
    "KafkaTopic",
    "Pipeline",
    "PodTemplate",
    "Policy",
    "Task",
    "WorkflowTemplate",
];

const POD_FIELDS: [&str; 8] = [
    "containers",
    "image",
    "imageName",
    "instances",
    "nodeSets",
    "numberOfInstances",
    "podTemplate",
    "replicas",
];

/// A label or annotation of a pod, or of its namespace, that has a webhook add a container.
const INJECTORS: [(&str, &str); 7] = [
    ("istio-injection", "Istio"),
    ("istio.io/rev", "Istio"),
    ("sidecar.istio.io/inject", "Istio"),
    ("linkerd.io/inject", "Linkerd"),
    ("vault.hashicorp.com/agent-inject", "Vault"),
    ("dapr.io/enabled", "Dapr"),
    ("sidecar.opentelemetry.io/inject", "OpenTelemetry"),
];

pub(super) fn name_them(input: &Inventory, report: &mut Report) {
    let counted = report.objects.iter();
    let counted = counted.map(|it| (it.namespace.clone(), it.kind.clone(), it.name.clone()));
    let counted = BTreeSet::from_iter(counted);
    for object in &input.others {
        let key = object.key.clone();
        if let Some(reason) = why_it_matters(object) {
            report
                .warnings
                .push(WarningKind::NotCounted.on(object, reason));
        } else if !counted.contains(&(key.namespace, key.kind, key.name)) {
            *report
                .passed_over
                .entry(object.key.kind.clone())
                .or_default() += 1;
        }
    }
    for workload in input
        .workloads
        .iter()
        .filter(|it| it.object.phase().is_none())
    {
        let reason = pod_metadata(workload).and_then(injection);
        let warning = reason.map(|reason| WarningKind::NotCounted.on(&workload.object, reason));
        report.warnings.extend(warning);
    }
}

fn why_it_matters(object: &Object) -> Option<String> {
    let (group, kind) = (object.group(), &*object.key.kind);
    let is_listed = |(own, kinds): &(&str, &[&str])| *own == group && kinds.contains(&kind);
    let spec = object
        .node
        .at("spec")
        .filter(|_| !DESCRIBERS.contains(&kind));
    if kind == "Namespace" {
        injection(object.node.at("metadata")?)
    } else if kind.ends_with("ResourceQuota") || kind == "LimitRange" {
        Some("it is not applied: only the LimitRange and ResourceQuota of apiVersion v1 are".into())
    } else if kind == "VerticalPodAutoscaler" {
        let is_on = object.node.text_at("spec.updatePolicy.updateMode") != Some("Off");
        is_on.then(|| "the requests that it will set are not counted".into())
    } else {
        (POD_MAKERS.iter().any(is_listed) || spec.is_some_and(describes_pods))
            .then(|| "it makes pods, which are not counted".into())
    }
}

fn describes_pods(node: &Node) -> bool {
    let asks_for_compute = |resources: &Node| {
        let amounts = [
            "requests.cpu",
            "requests.memory",
            "limits.cpu",
            "limits.memory",
        ];
        amounts.iter().any(|path| resources.at(path).is_some())
    };
    let is_sign = |(key, value)| POD_FIELDS.contains(&key) || describes_pods(value);
    asks_for_compute(node) || node.entries().any(is_sign) || node.items().iter().any(describes_pods)
}

fn pod_metadata(workload: &Workload) -> Option<&Node> {
    let template = workload.shape.pod_spec.strip_suffix("spec")?;
    workload.object.node.at(template)?.at("metadata")
}

fn injection(metadata: &Node) -> Option<String> {
    let (_, injector) = INJECTORS.iter().find(|(key, _)| {
        let values = ["labels", "annotations"].map(|field| metadata.at(field)?.get(key)?.text());
        (values.into_iter().flatten()).any(|value| !matches!(value, "false" | "disabled"))
    })?;
    Some(format!(
        "the sidecar that {injector} injects is not counted"
    ))
}
