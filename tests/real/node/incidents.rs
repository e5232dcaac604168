//! What scrapes miss, on real pods, through the DaemonSet.

use serde_json::{Value, json};

use crate::support::{Agent, Namespace, Prometheus, cgsight, lab, minutes, run, try_get, wait_for};

const MIB: f64 = (1 << 20) as f64;
const SPIN: &str = "while :; do :; done";

fn pod(name: &str, containers: &[(&str, &str, Value)], pod_resources: Option<Value>) -> String {
    let container = |(name, script, resources): &(&str, &str, Value)| json!({"name": name, "image": "lab.local/busybox:1", "command": ["sh", "-c", script], "resources": resources});
    let containers: Vec<_> = containers.iter().map(container).collect();
    let spec =
        json!({"containers": containers, "restartPolicy": "Never", "resources": pod_resources});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}).to_string()
}

fn api(
    agent: &Agent,
    route: &str,
    namespace: &Namespace,
    rest: &str,
) -> Result<Vec<Value>, String> {
    let text = try_get(&agent.forward().url(&format!(
        "/api/v1/{route}?namespace={}&{rest}",
        namespace.name
    )))?;
    Ok(serde_json::from_str(&text).unwrap())
}

/// Each trip through JSON can change a fraction's last bit.
fn rounded(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(rounded).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| (name.clone(), rounded(field)))
            .collect(),
        _ => value
            .as_f64()
            .map_or_else(|| value.clone(), |number| json!(number as f32)),
    }
}

mod any_node {
    use super::*;

    #[test]
    #[ignore = "needs the lab"]
    fn one_busy_thread_under_500m_wants_one_core() {
        let (agent, namespace) = (Agent::deploy(), Namespace::create("demand"));
        namespace.apply(&pod(
            "spin",
            &[("app", SPIN, json!({"limits": {"cpu": "500m"}}))],
            None,
        ));
        let labels = [("namespace", namespace.name.as_str()), ("container", "app")];
        let demand = wait_for("a demand of one core", minutes(5), || {
            let scrape = agent.try_scrape()?;
            let age = scrape.value("cgsight_container_cpu_sampled_cores_count", &labels)? / 10.0;
            let demand = scrape.value("cgsight_container_cpu_demand_cores", &labels)?;
            if age > 30.0 && (0.9..=1.1).contains(&demand) {
                Ok(demand)
            } else {
                Err(format!("{demand} at {age} s"))
            }
        });
        let cause = &api(&agent, "causes", &namespace, "window=20s").unwrap()[0];
        assert_eq!(cause["cause"], "own-quota", "{cause}");
        assert!(cause["demand_cores"].as_f64() <= Some(1.1), "{cause}");
        let incident = api(&agent, "incidents", &namespace, "kind=throttle")
            .unwrap()
            .pop()
            .unwrap();
        assert_eq!(
            (&incident["cause"], &incident["ongoing"]),
            (&json!("container-limit"), &json!(true))
        );
        println!("demand {demand:.3}\n{cause}\n{incident}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn peaks_kills_and_bursts_are_seen_and_a_recording_gives_the_same() {
    let (agent, namespace) = (Agent::deploy(), Namespace::create("between"));
    let mut config = Prometheus::config(&agent);
    config["scrape_configs"][0]["scrape_interval"] = json!("60s");
    let first = Prometheus::start(&config, None);
    // Another job name puts its scrapes at another moment of the minute.
    config["scrape_configs"][0]["job_name"] = json!("second");
    let second = Prometheus::start(&config, None);

    namespace.start_workloads(&["spiky", "bursty"]);
    let eat = "exec dd if=/dev/zero of=/dev/null bs=250M count=1";
    // Requests equal limits, or Memory QoS would hold these at memory.high for minutes.
    let memory = |amount| json!({"requests": {"memory": amount}, "limits": {"memory": amount}});
    namespace.apply(&pod(
        "slow-oom",
        &[("app", &format!("sleep 10; {eat}"), memory("64Mi"))],
        None,
    ));
    namespace.apply(&pod("quick-oom", &[("app", eat, memory("24Mi"))], None));
    let hold = (
        "holder",
        "dd if=/dev/zero bs=24M count=1 | sleep 86400",
        json!({}),
    );
    namespace.apply(&pod(
        "shared",
        &[hold, ("eater", &format!("sleep 15; {eat}"), json!({}))],
        Some(memory("96Mi")),
    ));
    namespace.apply(&pod(
        "killed",
        &[(
            "app",
            "sleep 5; sh -c 'kill -9 $$$$'; exit 137",
            memory("64Mi"),
        )],
        None,
    ));

    let peak = format!(
        r#"max_over_time(cgsight_container_memory_working_set_peak_bytes{{namespace="{}",pod="spiky"}}[10m]) >= 140 * 2^20"#,
        namespace.name
    );
    let peaks = [&first, &second]
        .map(|prometheus| wait_for("spiky's peak", minutes(6), || prometheus.value(&peak)));
    assert!((peaks[0] - peaks[1]).abs() < 2.0 * MIB, "{peaks:?}");

    let kills = wait_for("three OOM incidents", minutes(3), || {
        let describe = |it: &Value| {
            format!("{} {} {}", it["pod"], it["container"], it["cause"]).replace('"', "")
        };
        let mut kills: Vec<_> = api(&agent, "incidents", &namespace, "kind=oom")?
            .iter()
            .map(describe)
            .collect();
        kills.sort();
        if kills.len() >= 3 {
            Ok(kills)
        } else {
            Err(format!("{kills:?}"))
        }
    });
    assert_eq!(
        kills,
        [
            "quick-oom app container-limit",
            "shared eater pod-limit",
            "slow-oom app container-limit"
        ]
    );
    let bursts = api(&agent, "incidents", &namespace, "kind=throttle&pod=bursty").unwrap();
    assert!(
        bursts.len() >= 2
            && bursts
                .iter()
                .all(|burst| burst["cause"] == "container-limit"),
        "{bursts:?}"
    );

    namespace.delete_pods().unwrap();
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("node.cgsight");
    let live = wait_for("every episode to end", minutes(2), || {
        let live = api(&agent, "incidents", &namespace, "")?;
        if live.iter().all(|incident| incident["ongoing"] == false) {
            Ok(live)
        } else {
            Err("one goes on".to_owned())
        }
    });
    run(cgsight()
        .args(["record", "--agent", &agent.forward().url("")])
        .arg(&file));
    let replayed = run(cgsight()
        .args([
            "incidents",
            "-n",
            &namespace.name,
            "-o",
            "json",
            "--recording",
        ])
        .arg(&file));
    let mut replayed: Vec<Value> = serde_json::from_str(&replayed).unwrap();
    replayed.sort_by_key(|incident| incident["id"].as_u64());
    assert_eq!(rounded(&json!(replayed)), rounded(&json!(live)));
    println!(
        "peaks {:.1?} MiB; {} bursts; {} incidents replayed",
        peaks.map(|peak| peak / MIB),
        bursts.len(),
        live.len()
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_starved_container_is_contention() {
    let (agent, namespace) = (Agent::deploy_alone(), Namespace::create("starved"));
    namespace.apply(&pod(
        "victim",
        &[("app", SPIN, json!({"requests": {"cpu": "10m"}}))],
        None,
    ));
    namespace.apply(&pod(
        "hog",
        &[("app", SPIN, json!({"requests": {"cpu": "1"}}))],
        None,
    ));
    // On one CPU, so that the node keeps the other for the kubelet and the agent.
    for name in ["victim", "hog"] {
        let cgroup = lab::cgroup_of(&namespace.running_pod(name), "app");
        lab::ssh(&format!(
            "for pid in $(cat {cgroup}/cgroup.procs); do taskset -p 2 $pid; done"
        ));
    }
    let cause = wait_for("contention", minutes(3), || {
        match api(&agent, "causes", &namespace, "pod=victim&window=10s")?.pop() {
            Some(cause)
                if cause["cause"] == "contention" && cause["neighbours"][0]["pod"] == "hog" =>
            {
                Ok(cause)
            }
            other => Err(format!("{other:?}")),
        }
    });
    assert_eq!(
        (&cause["own_quota_seconds"], &cause["pod_quota_seconds"]),
        (&json!(0.0), &json!(0.0))
    );
    println!("{}", cause["summary"]);
    assert_eq!(
        api(&agent, "incidents", &namespace, "").unwrap(),
        Vec::<Value>::new()
    );
}

#[test]
#[ignore = "needs the lab"]
fn a_kubelet_restart_changes_nothing() {
    let (agent, namespace) = (Agent::deploy_alone(), Namespace::create("restart"));
    namespace.apply(&pod(
        "steady",
        &[("app", "while :; do sleep 1; done", json!({}))],
        None,
    ));
    let labels = [
        ("namespace", namespace.name.as_str()),
        ("pod", "steady"),
        ("container", "app"),
    ];
    let usage = || {
        agent
            .try_scrape()?
            .value("cgsight_container_cpu_usage_seconds_total", &labels)
    };
    let before = wait_for("the container", minutes(3), usage);
    lab::ssh("systemctl restart kubelet");
    wait_for("the kubelet, and more CPU time", minutes(3), || {
        let now = usage().unwrap();
        assert!(now >= before, "{now} after {before}");
        // It is healthy before it knows its pods, and refuses a port-forward until then.
        let knows_agent = format!(
            "curl -sk https://127.0.0.1:10250/pods | grep -q {}",
            agent.pod
        );
        crate::support::try_run(lab::command().args(["ssh", &knows_agent]))?;
        if now > before {
            Ok(())
        } else {
            Err(format!("it stands at {now}"))
        }
    });
    assert_eq!(
        api(&agent, "incidents", &namespace, "").unwrap(),
        Vec::<Value>::new()
    );
}
