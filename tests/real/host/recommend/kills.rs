//! OOM kills, in each of the ways that kube-state-metrics shows them.

use super::backfill::{Container, MIB, Store};
use super::blocks::{DAY, END, HOUR, Samples};

fn container(pod: &str, mebibytes: f64) -> Container {
    Container {
        life: END - DAY..=END,
        memory_size: mebibytes * MIB,
        ..Container::new("shop", pod)
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn every_kill_counts_at_the_limit_of_its_time() {
    let mut samples = Samples::new();
    // An hourly job that never restarts dies between two scrapes, and its pod stays a while.
    for start in (1..=12).map(|hour| END - hour * HOUR) {
        let job = format!("export-{}", start / 60);
        let run = |length| Container {
            life: start..=start + length,
            scrape_interval: 60,
            ..container(&format!("{job}-zt8wn"), 512.0)
        };
        run(180).write_cadvisor(&mut samples);
        run(2400).write_state_metrics(&mut samples, "Job", &job);
        run(2400).write_oom_reason(&mut samples, "container_status_terminated", start + 240);
    }
    let unseen = container("unseen", 128.0);
    unseen.write_state_metrics(&mut samples, "DaemonSet", "unseen");
    unseen.write_oom_reason(&mut samples, "container_status_last_terminated", END - HOUR);
    // The agent's having the whole day does not hide what only the pod's status shows.
    let init = container("init", 1024.0);
    Container {
        name: "main",
        ..init.clone()
    }
    .write_agent(&mut samples, "Deployment", "init");
    init.write_oom_reason(
        &mut samples,
        "init_container_status_last_terminated",
        END - HOUR,
    );
    let (limits, labels) = ("kube_pod_init_container_resource_limits", init.labels());
    samples.add(
        limits,
        &(labels + r#",resource="memory""#),
        init.gauge(|_| 64.0 * MIB),
    );
    for (life, size) in [
        (END - DAY..=END - 3 * HOUR, 1024.0),
        (END - 3 * HOUR + 300..=END, 1536.0),
    ] {
        let resized = Container {
            life,
            memory: |_| 1000.0 * MIB,
            ..container("db-0", size)
        };
        resized.write_state_metrics(&mut samples, "StatefulSet", "db");
        resized.write_oom_reason(
            &mut samples,
            "container_status_last_terminated",
            END - 4 * HOUR,
        );
    }
    container("db-0", 0.0).write_cadvisor(&mut samples);
    let rows = Store::new(samples).rows(&["--window", "1d"]);
    for (workload, kills, mebibytes) in [
        ("export", 12.0, 768.0),
        ("unseen", 1.0, 256.0),
        ("init", 1.0, 192.0),
        ("db", 1.0, 1536.0),
    ] {
        let memory = &rows.of(workload)["memory"];
        let figures = [&memory["oom_kills"], &memory["limit_bytes"]];
        assert_eq!(figures, [kills, mebibytes * MIB], "{workload}: {memory}");
    }
}
