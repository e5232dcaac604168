//! The agent on a real node, deployed by its DaemonSet.

use crate::support::{Agent, Namespace, Scrape, lab, minutes, run_with_input, tool, wait_for};

const MIB: f64 = (1 << 20) as f64;
/// The workloads whose memory stands still.
const STEADY: [&str; 4] = ["page-cache", "guaranteed", "best-effort", "web"];

/// What every kind of node must show: `tests/lab/run --node NODE` runs these.
mod any_node {
    use crate::support::{Agent, Namespace, Prometheus, lab, minutes, wait_for};

    #[test]
    #[ignore = "needs the lab"]
    fn a_busy_container_is_throttled_at_its_limit() {
        let node = std::env::var("LAB_NODE").unwrap_or("default".into());
        let agent = Agent::deploy();
        // Beside a whole set of workloads it would not get its half core in every period.
        let namespace = Namespace::create("throttling");
        namespace.start_workloads(&["throttled"]);
        namespace.running_pod("throttled");
        let prometheus = Prometheus::scraping(&agent);
        let app = format!(
            r#"{{namespace="{}",pod="throttled",container="app",node="localhost"}}"#,
            namespace.name
        );
        let rate = |suffix| format!("rate(cgsight_container_cpu_{suffix}_total{app}[30s])");
        let pod = app.replace(r#"container="app","#, "");
        let pod_rate = |suffix| format!("rate(cgsight_pod_cpu_{suffix}_total{pod}[30s])");
        // The pod's quota is the same, and in some periods runs out first; the kernel then counts it there.
        // That is so on 6.12 too: in tests/fixtures/recording-v1.cgsight this container's own ratio is 0.856.
        let nearly_always =
            |own: String, pods: String| format!("max({own} or {pods}) > 0.95 and on() {own} > 0.5");
        let expectations = [
            format!("cgsight_container_cpu_limit_cores{app} == 0.5"),
            format!("{} > 0.47 < 0.53", rate("usage_seconds")),
            nearly_always(
                format!("{} / {}", rate("throttled_periods"), rate("periods")),
                format!(
                    "{} / {}",
                    pod_rate("throttled_periods"),
                    pod_rate("periods")
                ),
            ),
            nearly_always(
                format!("cgsight_container_cpu_throttle_ratio{app}"),
                format!("cgsight_pod_cpu_throttle_ratio{pod}"),
            ),
            format!("{} > 0.5", rate("held_seconds")),
        ];
        let values = wait_for("throttling at half a core", minutes(6), || {
            expectations
                .iter()
                .map(|expression| prometheus.value(expression))
                .collect::<Result<Vec<_>, _>>()
        });
        println!("limit, cores, ratio of counters, ratio gauge, held: {values:.3?}");

        // Each node is here for what it lacks.
        let labels = [
            ("namespace", namespace.name.as_str()),
            ("pod", "throttled"),
            ("container", "app"),
        ];
        let pod = [labels[0], labels[1], ("container", ""), ("image", "")];
        let cadvisor = wait_for("cAdvisor to know the pod", minutes(2), || {
            let scrape = lab::cadvisor();
            scrape
                .value("container_cpu_cfs_periods_total", &pod)
                .map(|_| scrape)
        });
        let in_cadvisor = !cadvisor
            .select("container_cpu_cfs_periods_total", &labels)
            .is_empty();
        let has_pressure = agent
            .scrape()
            .value("cgsight_container_cpu_pressure_seconds_total", &labels)
            .is_ok();
        println!("cAdvisor has the container's throttling: {in_cadvisor}");
        assert!(!node.starts_with("crun") || !in_cadvisor);
        assert_eq!(has_pressure, node != "cgroupfs", "on node {node}");
        let cgroup = lab::cgroup_of(&namespace.running_pod("throttled"), "app");
        assert_eq!(cgroup.ends_with(".scope"), node != "cgroupfs", "{cgroup}");
    }
}

#[test]
#[ignore = "needs the lab"]
fn memory_agrees_with_the_kubelet_and_the_files() {
    let (agent, namespace) = (Agent::deploy(), Namespace::shared_workloads());
    let pods = STEADY.map(|name| namespace.running_pod(name));
    let of = |pod: usize, container| {
        let name = pods[pod]["metadata"]["name"].as_str().unwrap();
        [
            ("namespace", namespace.name.as_str()),
            ("pod", name),
            ("container", container),
        ]
    };
    let containers = [
        of(0, "app"),
        of(1, "app"),
        of(2, "app"),
        of(3, "app"),
        of(3, "proxy"),
    ];

    let worst = wait_for(
        "working sets within 1 MiB of cAdvisor's",
        minutes(4),
        || {
            let (ours, theirs) = (agent.try_scrape()?, lab::cadvisor());
            let cache = ours.value(
                "cgsight_container_memory_inactive_file_bytes",
                &containers[0],
            )?;
            if cache < 90.0 * MIB {
                return Err(format!("page-cache holds only {cache} bytes of it"));
            }
            let pod_level = [0, 1, 2, 3].map(|pod| of(pod, ""));
            containers
                .iter()
                .chain(&pod_level)
                .try_fold(0.0, |worst: f64, labels| {
                    let gap = working_set_gap(&ours, &theirs, labels)?;
                    if gap <= MIB {
                        Ok(worst.max(gap))
                    } else {
                        Err(format!("{labels:?} differs by {gap} bytes"))
                    }
                })
        },
    );
    println!("largest difference in working set: {worst} bytes");

    let scrape = agent.scrape();
    for (pod, container) in [(0, "app"), (1, "app"), (2, "app"), (3, "app"), (3, "proxy")] {
        let cgroup = lab::cgroup_of(&pods[pod], container);
        let files = lab::ssh(&format!(
            "cd {cgroup} && cat memory.min memory.low memory.high memory.max"
        ));
        for (bound, file) in ["min", "low", "high", "max"].into_iter().zip(files.lines()) {
            let exported = scrape.value(
                &format!("cgsight_container_memory_{bound}_bytes"),
                &of(pod, container),
            );
            assert_eq!(
                exported.ok(),
                file.parse().ok(),
                "memory.{bound} of {:?}",
                of(pod, container)
            );
        }
    }
    // The gate is on: 64Mi requested, and high at nine tenths of the way to the 128Mi limit, in whole pages.
    assert_eq!(
        scrape.value("cgsight_container_memory_min_bytes", &of(3, "app")),
        Ok(64.0 * MIB)
    );
    assert_eq!(
        scrape.value("cgsight_container_memory_high_bytes", &of(3, "app")),
        Ok(127_504_384.0)
    );

    let owner = [
        ("workload", "web"),
        ("workload_type", "Deployment"),
        ("qos_class", "Burstable"),
    ];
    assert_eq!(
        scrape.value("cgsight_pod_info", &[&of(3, "")[..], &owner].concat()),
        Ok(1.0)
    );
    let exported = scrape.select(
        "cgsight_container_info",
        &[("uid", pods[3]["metadata"]["uid"].as_str().unwrap())],
    );
    assert_eq!(
        exported.len(),
        2,
        "the sandbox and the finished init container have no series: {exported:?}"
    );
}

fn working_set_gap(
    ours: &Scrape,
    theirs: &Scrape,
    labels: &[(&str, &str); 3],
) -> Result<f64, String> {
    let name = "container_memory_working_set_bytes";
    let (ours, theirs) = if labels[2].1.is_empty() {
        // cAdvisor's sandbox has no container name either, but it has an image.
        let pod = [&labels[..], &[("image", "")]].concat();
        (
            ours.value("cgsight_pod_memory_working_set_bytes", labels)?,
            theirs.value(name, &pod)?,
        )
    } else {
        (
            ours.value("cgsight_container_memory_working_set_bytes", labels)?,
            theirs.value(name, labels)?,
        )
    };
    Ok((ours - theirs).abs())
}

#[test]
#[ignore = "needs the lab"]
fn promtool_accepts_every_family() {
    let agent = Agent::deploy();
    let text = wait_for("the agent's own pod by name", minutes(2), || {
        let text = agent.try_metrics()?;
        Scrape::parse(&text)
            .value("cgsight_container_info", &[("pod", &agent.pod)])
            .map(|_| text)
    });
    // Not through `kubectl exec`, which can cut a long output short on a busy node and report no error.
    let full = lab::ssh(&format!(
        "{}/root/usr/local/bin/cgsight dump --metrics=full --kubeconfig /etc/kubernetes/kubeconfig",
        agent.proc_dir()
    ));
    assert!(full.contains(&format!("pod=\"{}\"", agent.pod)), "{full}");
    assert!(full.contains("\ncgsight_container_pids{"), "{full}");
    for text in [text, full] {
        run_with_input(tool("promtool").args(["check", "metrics"]), &text);
    }
}

#[test]
#[ignore = "needs the lab"]
fn a_limit_changed_in_place_is_followed() {
    let namespace = Namespace::create("resize");
    namespace.start_workloads(&["guaranteed"]);
    let agent = Agent::deploy();
    let app = [("namespace", namespace.name.as_str()), ("container", "app")];
    let expect = |cores: f64| {
        wait_for(
            &format!("a request and a limit of {cores}"),
            minutes(3),
            || {
                let scrape = agent.try_scrape()?;
                let limit = scrape.value("cgsight_container_cpu_limit_cores", &app)?;
                let request = scrape.value("cgsight_container_cpu_request_cores", &app)?;
                if (request, limit) == (cores, cores) {
                    Ok(())
                } else {
                    Err(format!("{request} and {limit}"))
                }
            },
        )
    };
    namespace.running_pod("guaranteed");
    expect(0.1);
    let resources = r#"{"requests": {"cpu": "300m"}, "limits": {"cpu": "300m"}}"#;
    let patch =
        format!(r#"{{"spec": {{"containers": [{{"name": "app", "resources": {resources}}}]}}}}"#);
    namespace.kubectl(&[
        "patch",
        "pod",
        "guaranteed",
        "--subresource",
        "resize",
        "--patch",
        &patch,
    ]);
    expect(0.3);
}

#[test]
#[ignore = "needs the lab"]
fn a_static_pod_has_its_mirror_pods_name_and_uid() {
    struct Manifest;
    impl Drop for Manifest {
        fn drop(&mut self) {
            let _ = lab::command()
                .args(["ssh", "rm -f /etc/kubernetes/manifests/static.yaml"])
                .status();
        }
    }

    let namespace = Namespace::create("static");
    let agent = Agent::deploy();
    let _manifest = Manifest;
    let manifest = format!(
        "apiVersion: v1
kind: Pod
metadata: {{name: static, namespace: {}}}
spec: {{terminationGracePeriodSeconds: 1, containers: [{{name: app, image: lab.local/busybox:1}}]}}",
        namespace.name
    );
    lab::ssh(&format!(
        "echo '{manifest}' >/tmp/static.yaml && mv /tmp/static.yaml /etc/kubernetes/manifests/"
    ));
    let mirror = namespace.running_pod("static-localhost");
    let pod = [
        ("pod", "static-localhost"),
        ("uid", mirror["metadata"]["uid"].as_str().unwrap()),
    ];
    wait_for("the static pod by name", minutes(2), || {
        let scrape = agent.try_scrape()?;
        scrape.value(
            "cgsight_pod_info",
            &[pod[0], pod[1], ("workload_type", "StaticPod")],
        )?;
        scrape.value(
            "cgsight_container_memory_usage_bytes",
            &[pod[0], pod[1], ("container", "app")],
        )
    });
}
