//! Containers that come and go: how soon the agent follows, and that it lets go of them.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use crate::support::{Agent, Namespace, lab, minutes, tool, wait_for};

const ROUNDS: usize = 3;

#[test]
#[ignore = "needs the lab"]
fn containers_are_followed_within_two_seconds_and_leave_nothing_open() {
    let agent = Agent::deploy_alone();
    let namespace = Namespace::create("churn");
    let process = agent.proc_dir();
    let before = wait_for("the agent to settle", minutes(3), || {
        let pods = lab::ssh("find /sys/fs/cgroup/kubepods* -type d -name '*pod????????[-_]*'");
        let exported = agent
            .try_scrape()?
            .select("cgsight_pod_memory_usage_bytes", &[])
            .len();
        let held = held_by(&process);
        thread::sleep(Duration::from_secs(3));
        let settled = exported == pods.lines().count() && held == held_by(&process);
        if settled {
            Ok(held)
        } else {
            Err(format!("{exported} pods exported of {pods}"))
        }
    });

    let (mut appeared, mut vanished, mut most) = (Vec::new(), Vec::new(), before);
    for round in 0..ROUNDS {
        let pod = format!("pod-{round}");
        appeared.push(time_to_appear(&agent, &namespace, &pod));
        most = most.max(held_by(&process));
        vanished.push(time_to_vanish(&agent, &namespace, &pod));
    }
    println!("exported after {appeared:.2?}\ngone after {vanished:.2?}");
    // The median, because the whole emulated node stalls now and then.
    for mut delays in [appeared, vanished] {
        delays.sort();
        assert!(delays[ROUNDS / 2] < Duration::from_secs(2), "{delays:?}");
    }

    assert!(
        most.0 > before.0 && most.1 > before.1,
        "a pod should have added to {before:?}, not given {most:?}"
    );
    let after = wait_for(
        "descriptors and watches to return",
        minutes(2),
        || match held_by(&process) {
            now if now.0 <= before.0 && now.1 <= before.1 => Ok(now),
            now => Err(format!("{now:?}, from {before:?}")),
        },
    );
    println!("descriptors and watches: {before:?} before, {most:?} with a pod, {after:?} after");
}

/// Descriptors other than sockets, and inotify watches, as the kernel counts them. Those of one
/// cgroup count once, since any service that turns active has more of its files kept open.
fn held_by(process: &str) -> (usize, usize) {
    let listing = lab::ssh(&format!(
        "ls -l {process}/fd; cat {process}/fdinfo/* 2>/dev/null; true"
    ));
    let targets = listing
        .lines()
        .filter_map(|line| Some(line.split_once(" -> ")?.1));
    let (in_cgroups, others): (Vec<_>, Vec<_>) = targets
        .filter(|target| !target.starts_with("socket:"))
        .partition(|path| path.contains("/cgroup"));
    let is_file = |name: &str| {
        ["cpu.", "memory.", "io."]
            .iter()
            .any(|start| name.starts_with(start))
    };
    let cgroups: BTreeSet<_> = in_cgroups
        .iter()
        .map(|path| {
            path.rsplit_once('/')
                .filter(|(_, name)| is_file(name))
                .map_or(*path, |(dir, _)| dir)
        })
        .collect();
    assert!(
        in_cgroups.len() <= cgroups.len() * 10,
        "over 10 descriptors a cgroup: {in_cgroups:?}"
    );
    (
        cgroups.len() + others.len(),
        listing
            .lines()
            .filter(|line| line.starts_with("inotify wd:"))
            .count(),
    )
}

/// From the API server's first word of the container's id to its first named series.
fn time_to_appear(agent: &Agent, namespace: &Namespace, pod: &str) -> Duration {
    let mut watch = tool("kubectl")
        .args([
            "get",
            "pods",
            "-n",
            &namespace.name,
            "--watch",
            "--request-timeout=5m",
        ])
        .args(["--field-selector", &format!("metadata.name={pod}")])
        .arg(r#"-o=jsonpath={.status.containerStatuses[0].containerID}{"\n"}"#)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let named = thread::spawn(move || {
        let mut lines = BufReader::new(watch.stdout.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let named = lines.any(|id| !id.is_empty()).then(Instant::now);
        watch.kill().unwrap();
        watch.wait().unwrap();
        named.expect("the container never started")
    });
    let spec = "{containers: [{name: app, image: lab.local/busybox:1}]}";
    namespace.apply(&format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: {pod}}}\nspec: {spec}"
    ));
    let exported = when(agent, namespace, pod, true);
    exported.saturating_duration_since(named.join().unwrap())
}

/// From the removal of the container's cgroup to the end of its gauges.
fn time_to_vanish(agent: &Agent, namespace: &Namespace, pod: &str) -> Duration {
    let cgroup = lab::cgroup_of(&namespace.running_pod(pod), "app");
    let removed = thread::spawn(move || {
        lab::ssh(&format!(
            "timeout 300 bash -c 'while [ -d {cgroup} ]; do sleep 0.05; done'"
        ));
        Instant::now()
    });
    namespace.kubectl(&["delete", "pod", pod, "--grace-period=2", "--wait=false"]);
    when(agent, namespace, pod, false).saturating_duration_since(removed.join().unwrap())
}

/// When a scrape first shows that the container is, or is not, exported.
fn when(agent: &Agent, namespace: &Namespace, pod: &str, exported: bool) -> Instant {
    let labels = [
        ("namespace", namespace.name.as_str()),
        ("pod", pod),
        ("container", "app"),
    ];
    let deadline = Instant::now() + minutes(4);
    while agent
        .scrape()
        .value("cgsight_container_memory_working_set_bytes", &labels)
        .is_ok()
        != exported
    {
        assert!(
            Instant::now() < deadline,
            "{pod} never became exported = {exported}"
        );
        thread::sleep(Duration::from_millis(100));
    }
    Instant::now()
}
