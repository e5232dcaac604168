//! `--cadvisor-names`, beside the kubelet's own.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Agent, Namespace, Prometheus, Scrape, lab, minutes, repo, wait_for};

const NAMES: [&str; 11] = [
    "container_cpu_usage_seconds_total",
    "container_cpu_cfs_periods_total",
    "container_cpu_cfs_throttled_periods_total",
    "container_memory_working_set_bytes",
    "container_memory_rss",
    "container_memory_cache",
    "container_memory_swap",
    "container_fs_reads_total",
    "container_fs_writes_total",
    "container_fs_reads_bytes_total",
    "container_fs_writes_bytes_total",
];

/// The workloads whose numbers stand still.
const STEADY: [&str; 4] = ["page-cache", "guaranteed", "best-effort", "web"];

#[test]
#[ignore = "needs the lab"]
fn values_agree_with_the_kubelets_and_the_relabelling_leaves_one_copy() {
    let namespace = Namespace::shared_workloads();
    let agent = Agent::deploy_with(&["cadvisorNames.enabled=true"]);
    let prometheus = scraping_both(&agent);

    let (series, worst) = wait_for("agreement within 1%", minutes(4), || {
        compare(&agent.try_scrape()?, &lab::cadvisor(), &namespace.name)
    });
    println!(
        "{series} series agree; the largest difference is {:.3}%",
        worst * 100.0
    );

    let containers = format!(
        r#"namespace="{}", pod=~"({}).*", container!="""#,
        namespace.name,
        STEADY.join("|")
    );
    let shared = format!(r#"{{__name__=~"{}", {containers}}}"#, NAMES.join("|"));
    wait_for("both jobs", minutes(2), || {
        prometheus.value(&format!(
            r#"count(container_last_seen{{job="kubelet", {containers}}}) == 5"#
        ))?;
        prometheus.value(&format!(
            r#"count({shared} and on (job) up{{job="cgsight"}}) >= {series}"#
        ))
    });
    assert_eq!(
        prometheus.value(&format!("count(count by (job) ({shared}))")),
        Ok(1.0)
    );
}

/// How many of the kubelet's series were compared, and the largest relative difference.
fn compare(ours: &Scrape, theirs: &Scrape, namespace: &str) -> Result<(usize, f64), String> {
    let cache = theirs.value(
        "container_memory_cache",
        &[
            ("namespace", namespace),
            ("pod", "page-cache"),
            ("container", "app"),
        ],
    )?;
    let (mut count, mut worst, mut names, mut containers) =
        (0, 0.0_f64, BTreeSet::new(), BTreeSet::new());
    for sample in NAMES
        .iter()
        .flat_map(|name| theirs.select(name, &[("namespace", namespace)]))
    {
        let is_steady = STEADY
            .iter()
            .any(|pod| sample.label("pod").starts_with(pod));
        if sample.label("container").is_empty() || !is_steady {
            continue;
        }
        let labels = ["namespace", "pod", "container", "image", "device"]
            .map(|name| (name, sample.label(name)));
        let value = ours.value(&sample.name, &labels)?;
        let difference = (value - sample.value).abs();
        if difference > 0.01 * sample.value {
            return Err(format!("{value} against {sample:?}"));
        }
        // Where both are 0 this is NaN, which `max` ignores.
        worst = worst.max(difference / sample.value);
        count += 1;
        names.insert(&sample.name);
        containers.insert((sample.label("pod"), sample.label("container")));
    }
    if cache < 1e8 || names.len() < NAMES.len() || containers.len() < 5 {
        return Err(format!(
            "so far {cache} bytes of cache, and only {names:?} of {containers:?}"
        ));
    }
    Ok((count, worst))
}

fn scraping_both(agent: &Agent) -> Prometheus {
    let text = std::fs::read_to_string(repo("daemonset/prometheus/cadvisor-names.yaml")).unwrap();
    let relabelling: Value = serde_saphyr::from_str(&text).unwrap();
    let mut config = Prometheus::config(agent);
    config["scrape_configs"]
        .as_array_mut()
        .unwrap()
        .push(json!({
            "job_name": "kubelet",
            "scrape_interval": "10s",
            "scheme": "https",
            "tls_config": {"insecure_skip_verify": true},
            "metrics_path": "/metrics/cadvisor",
            "static_configs": [{"targets": ["127.0.0.1:10250"]}],
            "metric_relabel_configs": relabelling["metric_relabel_configs"],
        }));
    Prometheus::start(&config, None)
}
