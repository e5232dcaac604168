//! How much of the nodes is requested.

use crate::client::prometheus::{Series, promql};
use crate::recommend::fetch::Fetcher;

/// In cores or bytes, over the whole cluster.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allocation {
    pub allocatable: Option<f64>,
    /// Only the nodes' capacity was to be had, which is a little more.
    pub is_capacity: bool,
    pub requested: Option<f64>,
}

/// `resource` and `unit` are `cpu` and `cores`, or `memory` and `bytes`.
pub async fn read(fetcher: &Fetcher<'_>, at: i64, resource: &str, unit: &str) -> Allocation {
    let cluster = fetcher.scope.cluster_matcher();
    let select = |metric: &str, matchers: &str| promql::selector(metric, &[matchers, &cluster]);
    let ask = async |expression: String| {
        fetcher
            .instant(&expression, at)
            .await
            .first()
            .and_then(Series::value)
    };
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
    let requested = ask(format!(
        "sum(max by (namespace,pod,container) ({}) unless on (namespace,pod) {} == 1) or {}",
        select("kube_pod_container_resource_requests", &of_resource),
        select(
            "kube_pod_status_phase",
            r#"phase=~"Pending|Succeeded|Failed""#
        ),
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
