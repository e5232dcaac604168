//! The agent on a real node, deployed by its DaemonSet.

mod any_node {
    use crate::support::{Agent, Namespace, Prometheus, minutes, wait_for};

    #[test]
    #[ignore = "needs the lab"]
    fn a_busy_container_is_throttled_at_its_limit() {
        let namespace = Namespace::create("throttling");
        namespace.start_workloads(&["throttled"]);
        let prometheus = Prometheus::scraping(&Agent::deploy());
        let app = format!(r#"{{namespace="{}",pod="throttled",container="app"}}"#, namespace.name);
        wait_for("a ratio above 0.95", minutes(5), || {
            prometheus.value(&format!("cgsight_container_cpu_throttle_ratio{app} > 0.95"))
        });
    }
}
