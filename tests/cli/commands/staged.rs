//! Replays what tests/lab/record-incidents and record-blind-spots staged on a real node.

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::moment::Moment;
use super::{json_of, run};

/// The target, words of the first line, and words further down.
const CASES: [(&str, &str, &str); 15] = [
    (
        "slow-start",
        "throttled while starting by its CPU limit of 100m, so its liveness probe failed",
        "and its status does not yet say how",
    ),
    (
        "slow-polite",
        "throttled while starting by its CPU limit of 100m, so its liveness probe failed",
        "add a startup probe",
    ),
    (
        "full-volume",
        "Files in the memory-backed emptyDir \"scratch\" took 126 MiB",
        "sizeLimit",
    ),
    (
        "near-limit",
        "94% of its limit of 128 MiB",
        "70 MiB of it is files",
    ),
    (
        "too-small",
        "at its own memory limit of 128 MiB",
        "try 256Mi",
    ),
    (
        "deploy/api",
        "at its own memory limit of 64 MiB",
        "The pod was deleted",
    ),
    (
        "workers",
        "lost a process to the OOM killer",
        "The container lived on",
    ),
    ("shared", "holder was OOM-killed", "jumper 70"),
    (
        "victim",
        "the node's pods together reached their limit",
        "on-call/neighbour (30",
    ),
    (
        "guaranteed",
        "runs into its CPU limit of 100m",
        "request and limit are equal",
    ),
    (
        "too-big",
        "it requests 64 cores of CPU, and the most that a node has free is",
        "Insufficient cpu",
    ),
    ("never-ready", "failed its readiness probe", "kubectl logs"),
    ("full-disk", "over its limit of ephemeral storage", "5Mi"),
    ("job/migrate", "exited with code 3", "kubectl logs"),
    ("idle", "Healthy", "look elsewhere"),
];

#[test]
fn each_incident_has_its_root_cause_as_the_first_line() {
    let staged = Moment::named("staged");
    for (target, cause, detail) in CASES {
        let (first, all) = staged.text(target);
        assert!(
            first.contains(cause) && all.contains(detail),
            "{target}: {all}"
        );
    }
    let findings = &staged.pod("workers")["findings"];
    assert_eq!(findings.as_array().unwrap().len(), 1, "{findings}");
}

#[test]
fn one_list_has_them_all_and_no_healthy_pod() {
    let (_, list, _) = run(&Moment::named("staged").explain("-o text"));
    let rows = list.lines().skip(3).take_while(|line| !line.is_empty());
    let mut listed = Vec::from_iter(rows.filter_map(|row| row.split_whitespace().next()));
    let mut expected = CASES.map(|(target, ..)| target).to_vec();
    expected.retain(|&target| target != "idle");
    listed.sort_unstable();
    expected.sort_unstable();
    assert_eq!(listed, expected);
}

#[test]
fn the_applied_patches_cleared_their_verdicts() {
    let (staged, cured) = (Moment::named("staged"), Moment::named("cured"));
    for (pod, verdict, change) in [
        ("slow-start", "throttled", "CPU limit went from 100m to 1.1"),
        ("guaranteed", "throttled", "CPU limit went from 100m to 1.1"),
        (
            "too-small",
            "oom-killed",
            "memory limit went from 128 MiB to 256 MiB",
        ),
    ] {
        let answer = cured.pod(pod);
        let mut findings = answer["findings"].as_array().unwrap().iter();
        assert_ne!(answer["severity"], "problem", "{answer}");
        assert!(
            findings.all(|finding| finding["verdict"] != verdict),
            "{answer}"
        );
        assert!(
            answer["cured"][0].as_str().unwrap().contains(change),
            "{answer}"
        );
        let before = staged.pod(pod);
        assert_eq!(before["verdict"], verdict);
        assert_eq!(before["severity"], "problem", "{before}");
    }
    let incidents = json_of(&format!(
        "incidents slow-start -n on-call --since 1h {}",
        cured.recording
    ));
    let first = incidents[0]["summary"].as_str().unwrap();
    assert!(first.contains("CPU limit of 100m"), "{first}");
}

#[test]
fn the_volume_stays_the_cause_after_its_pod_is_deleted() {
    let (first, _) = Moment::named("cured").text("full-volume");
    assert!(
        first.contains("Files in the memory-backed emptyDir"),
        "{first}"
    );
}

#[test]
fn an_eviction_gives_what_the_pod_used_before_it_was_stopped() {
    let answer = Moment::named("cured").pod("greedy");
    let summary = answer["summary"].as_str().unwrap();
    assert!(summary.contains("short of memory: it used 40"), "{summary}");
    assert_eq!(
        answer["findings"][0]["set"],
        json!({"memory_request_bytes": 445 << 20})
    );
}

#[test]
fn what_the_agent_could_not_see_is_never_healthy() {
    let blind = Moment::named("blind");
    for (pod, cause, detail) in [
        (
            "garbled",
            "Unknown: The agent cannot read the CPU",
            "doctor",
        ),
        (
            "no-memory",
            "Unknown: The agent cannot read the memory",
            "doctor",
        ),
        (
            "killed-often",
            "lost processes to the OOM killer at its own memory limit of 32 MiB",
            "does not date them",
        ),
        (
            "killed-unseen",
            "OOM-killed 3 min ago at its own",
            "so how memory rose is not known",
        ),
        // The kills of 500 services came after it.
        (
            "killed-first",
            "lost a process to the OOM killer",
            "The container lived on",
        ),
    ] {
        let (first, all) = blind.text(pod);
        assert!(
            first.contains(cause) && all.contains(detail),
            "{pod}: {all}"
        );
    }
}

#[test]
fn the_incidents_around_a_restart_a_pause_and_a_storm_are_true() {
    let blind = Moment::named("blind");
    let incidents = |args: &str| format!("incidents {args} {}", blind.recording);
    let (_, listed, warning) = run(&incidents("killed-often -n blind --since 1h"));
    assert!(
        listed.is_empty() && warning.contains("goes back only 3 min"),
        "{warning}"
    );

    let objects: Value = serde_json::from_reader(blind.objects.reopen().unwrap()).unwrap();
    let mut items = objects["items"].as_array().unwrap().iter();
    let pod = items
        .find(|it| it["metadata"]["name"] == "killed-unseen")
        .unwrap();
    let exit = &pod["status"]["containerStatuses"][0]["lastState"]["terminated"];
    let kill = &json_of(&incidents("killed-unseen -n blind"))[0];
    assert_eq!(kill["start"], exit["finishedAt"]);
    assert!(
        kill["oom"]["unseen_seconds"].as_f64() > Some(60.0),
        "{kill}"
    );
    assert_eq!(kill["oom"]["growth_bytes_per_second"], Value::Null);

    let all = json_of(&incidents("-A --kind oom"));
    assert_eq!(all.as_array().unwrap().len(), 502);
}

#[test]
fn a_running_pod_is_unknown_in_a_recording_that_was_cut() {
    let whole = std::fs::read("tests/fixtures/on-call/staged.cgsight").unwrap();
    for (length, why) in [
        (3000, "not among the pods that were sampled"),
        (60_000, "cut off before any sample"),
    ] {
        let cut = NamedTempFile::new().unwrap();
        std::fs::write(&cut, &whole[..length]).unwrap();
        let recording = format!("--recording {}", cut.path().display());
        let (first, all) = Moment {
            recording,
            ..Moment::named("staged")
        }
        .text("idle");
        assert!(first.starts_with("Unknown") && all.contains(why), "{all}");
    }
}

#[test]
fn with_the_agent_down_the_status_still_tells() {
    let objects = Moment::named("staged").objects;
    let (status, list, _) = run(&format!(
        "explain -n on-call --objects {}",
        objects.path().display()
    ));
    for (pod, words) in [
        ("too-small", "OOM-killed"),
        ("too-big", "requests 64 cores"),
        ("slow-start", "liveness probe"),
    ] {
        assert!(
            list.lines()
                .any(|row| row.contains(pod) && row.contains(words)),
            "{list}"
        );
    }
    assert!(
        status == 1 && list.contains("The agent would add"),
        "{list}"
    );
}

/// What each verdict says and what it sets, to the letter. `INSTA_UPDATE=always` saves new wording.
#[test]
fn the_reports_read_as_they_did() {
    let staged = Moment::named("staged");
    let report = |(target, ..): (&str, &str, &str)| {
        let (_, text, _) = run(&staged.explain(target));
        let is_finding = |line: &&str| *line != "Not seen" && !line.starts_with("Pod on-call/");
        let findings = Vec::from_iter(text.lines().take_while(is_finding)).join("\n");
        let (_, patch, _) = run(&staged.explain(&format!("{target} -o patch")));
        let commands = patch.lines().filter(|line| line.contains("kubectl patch"));
        let commands = String::from_iter(commands.flat_map(|line| [line, "\n"]));
        format!("$ cgsight explain {target}\n{findings}\n{commands}")
    };
    insta::assert_snapshot!(CASES.map(report).join("\n"));
}
