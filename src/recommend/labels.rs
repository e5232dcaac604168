//! Which labels name a series' pod.
//!
//! A scrape job without `honor_labels` puts its target's `namespace`, `pod` and `container` on each
//! series, and keeps the series' own as `exported_namespace` and so on.

use crate::remote::prometheus::{Series, promql};

/// The labels by which people tell clusters or environments apart, besides the one that they name.
pub const CLUSTER_LIKE: [&str; 17] = [
    "cluster",
    "cluster_id",
    "cluster_name",
    "clusterName",
    "datacenter",
    "dc",
    "env",
    "environment",
    "k8s_cluster",
    "k8s_cluster_name",
    "kube_cluster",
    "kubernetes_cluster",
    "project_id",
    "region",
    "site",
    "tenant",
    "tenant_id",
];

/// These differ from one run of a container to the next.
pub const OF_A_RUN: [&str; 6] = ["container_id", "cpu", "id", "image", "name", "uid"];

/// Which of a series' own labels were moved aside. The default, none, sorts first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Naming {
    namespace: bool,
    pod: bool,
    container: bool,
}

impl Naming {
    pub fn of(series: &Series) -> Self {
        let has = |label| !series.label(label).is_empty();
        Self {
            namespace: has("exported_namespace"),
            pod: has("exported_pod"),
            container: has("exported_container"),
        }
    }

    pub fn pod_label(self) -> &'static str {
        if self.pod { "exported_pod" } else { "pod" }
    }

    pub fn container_label(self) -> &'static str {
        if self.container {
            "exported_container"
        } else {
            "container"
        }
    }

    /// Matchers for these pods' series, and not for the copies that an exporter among them makes
    /// of other pods' series.
    pub fn matchers<'a>(
        self,
        namespaces: impl IntoIterator<Item = &'a str>,
        pod_pattern: &str,
    ) -> String {
        let namespaces = if self.namespace {
            promql::one_of("exported_namespace", namespaces)
        } else {
            promql::one_of("namespace", namespaces) + r#",exported_namespace="""#
        };
        let no_copy = if self.pod { "" } else { r#",exported_pod="""# };
        let (label, pods) = (self.pod_label(), promql::quoted(pod_pattern));
        format!("{namespaces},{label}=~{pods}{no_copy}")
    }
}

/// The value that the series' exporter gave to `label`.
pub fn own<'a>(series: &'a Series, label: &str) -> &'a str {
    match series.label(&format!("exported_{label}")) {
        "" => series.label(label),
        moved => moved,
    }
}
