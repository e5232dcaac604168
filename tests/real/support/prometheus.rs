//! A real Prometheus on a free loopback port.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Agent, Daemon, Sample, free_port, lab, minutes, repo, tool, try_get, wait_for};

pub struct Prometheus {
    pub url: String,
    _daemon: Daemon,
    _dir: TempDir,
}

impl Prometheus {
    /// Scrapes the lab's agent every 5 s through the shipped scrape config, and evaluates the shipped rules.
    pub fn scraping(agent: &Agent) -> Self {
        Self::start(&Self::config(agent), None)
    }

    /// The configuration of [`Self::scraping`], to add to.
    pub fn config(agent: &Agent) -> Value {
        let mut job = Self::shipped_job();
        // Discovery would find an address that exists only in the guest, so its labels are given by hand.
        job.as_object_mut().unwrap().remove("kubernetes_sd_configs");
        job["static_configs"] = json!([{"targets": [Agent::ADDRESS], "labels": {
            "__meta_kubernetes_namespace": Agent::NAMESPACE,
            "__meta_kubernetes_pod_name": agent.pod,
            "__meta_kubernetes_pod_node_name": lab::NODE,
            "__meta_kubernetes_pod_container_port_name": "metrics",
        }}]);
        job["authorization"] = json!({"credentials": agent.token()});
        job["scrape_interval"] = json!("5s");
        json!({
            "global": {"evaluation_interval": "5s"},
            "rule_files": [repo("daemonset/chart/rules/*.yaml")],
            "scrape_configs": [job],
        })
    }

    pub fn shipped_job() -> Value {
        let text =
            std::fs::read_to_string(repo("daemonset/prometheus/scrape-config.yaml")).unwrap();
        serde_saphyr::from_str::<Value>(&text).unwrap()["scrape_configs"][0].take()
    }

    /// Starts with any configuration, on existing blocks if `data` is given.
    pub fn start(config: &Value, data: Option<&Path>) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("prometheus.yml");
        std::fs::write(&file, config.to_string()).unwrap();
        let address = format!("127.0.0.1:{}", free_port());
        let daemon = Daemon::spawn(
            tool("prometheus")
                .args([
                    "--web.listen-address",
                    &address,
                    "--storage.tsdb.retention.time=100y",
                ])
                .arg("--config.file")
                .arg(&file)
                .arg("--storage.tsdb.path")
                .arg(data.unwrap_or(&dir.path().join("data"))),
        );
        let url = format!("http://{address}");
        wait_for("Prometheus", minutes(2), || {
            try_get(&format!("{url}/-/ready"))
        });
        Self {
            url,
            _daemon: daemon,
            _dir: dir,
        }
    }

    /// The series of an instant query.
    pub fn query(&self, expression: &str) -> Result<Vec<Sample>, String> {
        query(&self.url, expression)
    }

    /// How many series a query has had in the last ten minutes.
    pub fn series_over_time(&self, expression: &str) -> Result<usize, String> {
        let end = jiff::Timestamp::now().as_second();
        let route = format!("query_range?start={}&end={end}&step=30&", end - 600);
        Ok(result(&self.url, &route, expression)?.len())
    }

    /// The value of a query that gives one series.
    pub fn value(&self, expression: &str) -> Result<f64, String> {
        match &self.query(expression)?[..] {
            [sample] => Ok(sample.value),
            others => Err(format!(
                "{expression} gives {} series: {others:?}",
                others.len()
            )),
        }
    }
}

/// An instant query to the Prometheus at `url`.
pub fn query(url: &str, expression: &str) -> Result<Vec<Sample>, String> {
    let sample = |series: &Value| Sample {
        name: series["metric"]["__name__"]
            .as_str()
            .unwrap_or_default()
            .to_owned(),
        labels: serde_json::from_value(series["metric"].clone()).unwrap(),
        value: series["value"][1].as_str().unwrap().parse().unwrap(),
    };
    Ok(result(url, "query?", expression)?
        .iter()
        .map(sample)
        .collect())
}

fn result(url: &str, route: &str, expression: &str) -> Result<Vec<Value>, String> {
    let encoded: String = form_urlencoded::byte_serialize(expression.as_bytes()).collect();
    let answer: Value =
        serde_json::from_str(&try_get(&format!("{url}/api/v1/{route}query={encoded}"))?).unwrap();
    Ok(answer["data"]["result"].as_array().unwrap().clone())
}
