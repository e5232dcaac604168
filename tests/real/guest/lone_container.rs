//! A pod that is read through its only container, beside an agent that has no names and so reads both.

use serde_json::Value;

use super::machine::{Limits, Machine};
use crate::support::{Scrape, binary};

const POD: [(&str, &str); 1] = [("uid", "00000000-0000-0000-0000-000000000002")];

/// The CPU time of the pod's points and of its container's, in cores for each tick.
fn busy_ticks(machine: &mut Machine) -> [Vec<f64>; 2] {
    let series =
        machine.json("wget -qO- \"$agent/api/v1/samples?pod=neighbour&window=10s&step=100ms\"");
    [0, 1].map(|index| {
        let points = series[index]["points"].as_array().unwrap().iter();
        let cores = |point: &Value| point["cpu_cores"].as_f64().unwrap_or(0.0);
        points.map(cores).collect()
    })
}

#[test]
#[ignore = "needs QEMU"]
fn its_pod_shows_the_same_for_fewer_reads() {
    let mut machine = Machine::boot("6.12", 2, &binary());
    machine.start(Limits::of(None));
    // Only the pod has a quota, so only the pod's own file tells of throttling.
    machine.run(
        "echo 50000 >$other_pod/cpu.max; cgsight --no-api --listen 127.0.0.1:9754 2>/dev/null & plain_id=$!; \
         inside $neighbour sh -c 'while sleep 0.5; do :; done'; sleep 4",
    );
    let reads = |machine: &mut Machine| {
        ["agent", "plain"].map(|name| {
            let line = machine.run(&format!("grep syscr /proc/${name}_id/io"));
            line.trim_start_matches("syscr: ")
                .trim()
                .parse::<f64>()
                .unwrap()
        })
    };
    let before = reads(&mut machine);
    machine.run("service $neighbour 1 10 1 6 10");
    let after = reads(&mut machine);
    let [lone, plain] = [0, 1].map(|index| after[index] - before[index]);
    assert!(plain - lone > 50.0, "{lone} reads against {plain}");

    let [pod, container] = busy_ticks(&mut machine);
    let differences = pod.iter().zip(&container).map(|(a, b)| (a - b).abs());
    assert!(container.iter().sum::<f64>() > 4.0, "{container:?}");
    assert!(differences.sum::<f64>() < 0.5, "{pod:?}\n{container:?}");

    machine.run(
        "timeout 0.35 sh -c 'echo $$ >$0/cgroup.procs; while :; do :; done' $neighbour; sleep 0.5",
    );
    let scrape = Scrape::parse(&machine.run("wget -qO- $agent/metrics"));
    let kernel = |machine: &mut Machine, key: &str| -> f64 {
        let line = machine.run(&format!("grep ^{key} $other_pod/cpu.stat"));
        line[key.len()..].trim().parse().unwrap()
    };
    let shown = |suffix| {
        scrape
            .value(&format!("cgsight_pod_{suffix}"), &POD)
            .unwrap()
    };
    let throttled = kernel(&mut machine, "nr_throttled");
    assert!(throttled >= 2.0);
    assert_eq!(shown("cpu_throttled_periods_total"), throttled);
    let behind = kernel(&mut machine, "usage_usec") / 1e6 - shown("cpu_usage_seconds_total");
    assert!((0.0..0.02).contains(&behind), "{behind}");
    let backwards = scrape.value(
        "cgsight_agent_read_errors_total",
        &[("reason", "backwards")],
    );
    assert_eq!(backwards, Ok(0.0));
}
