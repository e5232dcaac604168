//! `compare` through a real Prometheus.

use serde_json::Value;

use super::recommend::backfill::{Container, MIB, Store};
use super::recommend::blocks::{DAY, END, END_TEXT, HOUR, Samples};
use crate::support::{cgsight, outcome};

const RELEASE: i64 = END - 5 * HOUR;

/// Twice as busy in the evening, which the release comes at the start of.
fn traffic(at: i64) -> f64 {
    if (at - 1).rem_euclid(DAY) >= 19 * HOUR {
        0.4
    } else {
        0.2
    }
}

fn pod(workload: &str, is_new: bool) -> Container {
    let (hash, life) = match is_new {
        true => ("7b9c6d4f8", RELEASE..=END),
        false => ("5d8f7c9b6", END - 4 * DAY..=RELEASE),
    };
    Container {
        life,
        cpu: traffic,
        ..Container::new("shop", &format!("{workload}-{hash}-x2x4z"))
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn each_release_gets_its_verdict_and_only_a_worse_one_fails() {
    let mut samples = Samples::new();
    let mut release = |name, change: fn(&mut Container)| {
        let mut new = pod(name, true);
        change(&mut new);
        [pod(name, false), new]
            .iter()
            .for_each(|it| it.write_agent(&mut samples, "Deployment", name));
    };
    release("web", |_| {});
    release("web-busy", |it| it.cpu = |at| 1.5 * traffic(at));
    release("fat", |it| it.memory = |_| 120.0 * MIB);
    release("lean", |it| it.cpu = |at| 0.5 * traffic(at));
    release("killed", |_| {});
    let killed = pod("killed", true);
    let kills = killed.gauge(|at| f64::from(at > END - HOUR));
    samples.add(
        "cgsight_container_oom_incidents_total",
        &killed.labels(),
        kills,
    );
    let canary = Container {
        memory: |_| 2e8,
        ..pod("canary", true)
    };
    let stable = Container {
        life: END - DAY..=END,
        ..pod("canary", false)
    };
    [stable, canary]
        .iter()
        .for_each(|it| it.write_agent(&mut samples, "Rollout", "canary"));
    pod("steady", false).write_agent(&mut samples, "Deployment", "steady");
    pod("bare", false).write_cadvisor(&mut samples);
    Container {
        memory: |_| 2e8,
        ..pod("bare", true)
    }
    .write_cadvisor(&mut samples);
    let store = Store::new(samples);

    let compare = |name: &str, more: &[&str]| {
        let args = [
            "compare",
            &format!("deploy/{name}"),
            "--prometheus",
            &store.url,
            "--at",
            END_TEXT,
        ];
        outcome(cgsight().args(args).args(more))
    };
    for (name, status, summary) in [
        ("web", 0, "Same"),
        ("web-busy", 1, "Worse: CPU of app went from"),
        (
            "fat",
            1,
            "Worse: memory of app went from 76.3 MiB to 120 MiB.",
        ),
        ("lean", 0, "Better: CPU"),
        ("killed", 1, "Worse: OOM kills of app went from 0 to 1."),
        ("steady", 0, "Inconclusive: none of its pods"),
        ("canary", 1, "Worse: memory"),
        ("bare", 1, "Worse: memory"),
    ] {
        let (code, json, said) = compare(name, &["-ojson"]);
        let text = compare(name, &[]).1;
        println!("{text}");
        assert!(
            code == status && text.starts_with(summary),
            "{name}: {text}{said}"
        );
        let verdict = serde_json::from_str::<Value>(&json).unwrap()["verdict"].take();
        assert!(
            summary
                .to_lowercase()
                .starts_with(verdict.as_str().unwrap())
        );
    }
    assert_eq!(compare("absent", &[]).0, 2);
}
