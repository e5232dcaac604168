//! How much of the nodes is requested.

use crate::model::Amounts;
use crate::recommend::fetch::Fetcher;
use crate::recommend::settings::Resource;
use crate::remote::prometheus::{When, promql};

/// In cores or bytes, over the whole cluster.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allocation {
    pub allocatable: Option<f64>,
    /// Only the nodes' capacity was to be had, which is a little more.
    pub is_capacity: bool,
    pub requested: Option<f64>,
}

/// No advice depends on these figures, so one that cannot be had is just left out.
async fn ask(fetcher: &Fetcher<'_>, expression: String, at: i64) -> Option<f64> {
    let answer = fetcher.client.query(&expression, When::At(at)).await.ok()?;
    let value = answer.series.first()?.value();
    value.filter(|value| answer.incomplete.is_none() && (0.0..1e18).contains(value))
}

pub async fn count_nodes(fetcher: &Fetcher<'_>, at: i64) -> Option<u64> {
    let cluster = fetcher.scope.cluster_matcher();
    let count = |metric, named, label| {
        let selector = promql::selector(metric, &[named, &cluster]);
        format!("count(count by ({label}) ({selector}))")
    };
    let metrics = [
        "kube_node_status_allocatable",
        "cgsight_node_cpu_allocatable_cores",
        "machine_cpu_cores",
    ];
    let counts = metrics.map(|it| [count(it, r#"node!="""#, "node"), count(it, "", "instance")]);
    let nodes = ask(fetcher, counts.concat().join(" or "), at).await?;
    Some(nodes as u64)
}

/// A pool that is scaled to nothing at night still counts, so this looks back a day.
pub async fn largest_node(fetcher: &Fetcher<'_>, at: i64) -> Amounts {
    let cluster = fetcher.scope.cluster_matcher();
    let largest = |resource: &str, unit: &str| {
        let of_resource = format!(r#"resource="{resource}""#);
        let selectors = [
            promql::selector("kube_node_status_allocatable", &[&of_resource, &cluster]),
            promql::selector(
                &format!("cgsight_node_{resource}_allocatable_{unit}"),
                &[&cluster],
            ),
        ];
        let maxima = selectors.map(|it| format!("max(last_over_time({it}[1d]))"));
        ask(fetcher, maxima.join(" or "), at)
    };
    Amounts {
        cpu_cores: largest("cpu", "cores").await,
        memory_bytes: largest("memory", "bytes").await.map(|bytes| bytes as u64),
    }
}

pub async fn read(fetcher: &Fetcher<'_>, at: i64, resource: Resource) -> Allocation {
    let (resource, unit) = (resource.key(), resource.pick("cores", "bytes"));
    let cluster = fetcher.scope.cluster_matcher();
    let select = |metric: &str, matchers: &str| promql::selector(metric, &[matchers, &cluster]);
    let ask = |expression| ask(fetcher, expression, at);
    // A node is counted once, however many jobs scrape it.
    let over_nodes = |metric: String| {
        let (named, unnamed) = (
            select(&metric, r#"node!="""#),
            select(&metric, r#"node="""#),
        );
        format!("sum(max by (node) ({named})) or sum(max by (instance) ({unnamed}))")
    };
    let of_resource = format!(r#"resource="{resource}""#);
    let allocatable = ask(format!(
        "sum(max by (node) ({})) or {}",
        select("kube_node_status_allocatable", &of_resource),
        over_nodes(format!("cgsight_node_{resource}_allocatable_{unit}")),
    ));
    // An exporter that repeats these under its own pod's name is left out.
    let requests = format!(r#"{of_resource},exported_namespace="",exported_pod="""#);
    let idle = r#"phase=~"Pending|Succeeded|Failed""#;
    let requested = ask(format!(
        "sum(max by (namespace,pod,container) ({}) unless on (namespace,pod) {} == 1) or {}",
        select("kube_pod_container_resource_requests", &requests),
        select("kube_pod_status_phase", idle),
        over_nodes(format!("cgsight_node_{resource}_requested_{unit}")),
    ));
    let (allocatable, requested) = (allocatable.await, requested.await);
    let capacity = match allocatable {
        Some(_) => None,
        None => ask(over_nodes(format!("machine_{resource}_{unit}"))).await,
    };
    Allocation {
        allocatable: allocatable.or(capacity),
        is_capacity: capacity.is_some(),
        requested,
    }
}
