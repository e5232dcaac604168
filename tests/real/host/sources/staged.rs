//! The recordings of real nodes. The tests of the store replay the same ones through it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{explained, verdict_and_change};
use crate::host::recommend::blocks::Samples;
use crate::support::page::serve;
use crate::support::{Daemon, Prometheus, cgsight, get, repo};

const RECORDINGS: [&str; 5] = [
    "src/source/demo.cgsight",
    "tests/fixtures/recording-v1.cgsight",
    "tests/fixtures/on-call/staged.cgsight",
    "tests/fixtures/on-call/cured.cgsight",
    "tests/fixtures/on-call/blind.cgsight",
];
const SCRAPE_INTERVAL: SignedDuration = SignedDuration::from_secs(30);
/// The metrics hold nothing of a pod's status.
const FROM_STATUS: [&str; 5] = [
    "killed",
    "crashed",
    "not-running",
    "not-ready",
    "resize-pending",
];

fn agent_at(recording: &str, time: Timestamp) -> (Daemon, String) {
    serve(cgsight().args(["demo", "--recording", recording, "--at", &time.to_string()]))
}

/// What a Prometheus would hold that had scraped the agent all along.
fn scrapes(recording: &str, start: Timestamp, end: Timestamp) -> Samples {
    let times = std::iter::successors(Some(end), |&time| Some(time - SCRAPE_INTERVAL));
    let mut series = BTreeMap::<String, Vec<(i64, f64)>>::new();
    for time in times.take_while(|&time| time > start) {
        let (_agent, url) = agent_at(recording, time);
        for line in get(&format!("{url}metrics"))
            .lines()
            .filter(|it| !it.starts_with('#'))
        {
            let (name, value) = line.rsplit_once(' ').unwrap();
            let points = series.entry(name.to_owned()).or_default();
            points.insert(0, (time.as_second(), value.parse().unwrap()));
        }
    }
    let mut samples = Samples::new();
    for (name, points) in series {
        let (metric, labels) = name
            .trim_end_matches('}')
            .split_once('{')
            .unwrap_or((&name, ""));
        samples.add(
            metric,
            format!("node=\"n1\",{labels}").trim_end_matches(','),
            points,
        );
    }
    samples
}

#[test]
#[ignore = "needs Prometheus"]
fn an_agent_and_prometheus_tell_each_story_as_its_recording_does() {
    let (mut faults, mut alike) = (Vec::new(), 0);
    for path in RECORDINGS {
        let recording = repo(path).display().to_string();
        let recorded = explained(&["--recording", &recording]);
        let span = &recorded.values().next().unwrap()["recording"];
        let [start, end] = ["start", "end"].map(|it| span[it].as_str().unwrap().parse().unwrap());

        let (_agent, url) = agent_at(&recording, end);
        assert_eq!(explained(&["--agent", &url]), recorded, "{path}");

        let data = tempfile::tempdir().unwrap();
        scrapes(&recording, start, end).write_blocks(data.path());
        let prometheus = Prometheus::start(&json!({}), Some(data.path()));
        let scraped = explained(&["--prometheus", &prometheus.url, "--at", &end.to_string()]);
        for (name, pod) in &recorded {
            let other = scraped.get(name).unwrap_or(&Value::Null);
            let [own, others] = [pod, other].map(verdict_and_change);
            alike += usize::from(own == others);
            let is_from_status = FROM_STATUS.iter().any(|it| own[0] == *it);
            let owns_up = other["verdict"] == "unknown" || other.is_null();
            let is_sound = match pod["severity"] == "problem" {
                true if is_from_status => {
                    other["verdict"] != "healthy" || says_status_is_unknown(other)
                }
                true => own[0] == others[0] || owns_up,
                false => other["severity"] != "problem",
            };
            faults.extend((!is_sound).then(|| format!("{path} {name}: {own:?}, but {others:?}")));
        }
    }
    assert!(
        faults.is_empty() && alike >= 20,
        "{alike} alike; {faults:#?}"
    );
}

fn says_status_is_unknown(pod: &Value) -> bool {
    pod["summary"]
        .as_str()
        .unwrap()
        .contains("whether it has crashed")
}
