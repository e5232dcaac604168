//! Stories of more than one step.

use super::super::finding::SetOn;
use super::*;
use crate::model::{
    Condition, ConditionKind, Container, MemoryHighEvidence, MemoryPoint, MemorySplit, MemoryUser,
    MemoryVolume, OomCount, Probe, ProbeKind, ThrottleEvidence,
};

impl Scene {
    pub(super) fn app(&mut self) -> &mut Container {
        &mut self.pod().containers[0]
    }

    fn kernel(mut self, id: Level, values: &[(Field, u64)]) -> Self {
        let mut cgroups = self.node.snapshot.cgroups.iter_mut();
        let kernel = &mut cgroups.rfind(|cgroup| cgroup.level == id).unwrap().kernel;
        values
            .iter()
            .for_each(|&(field, value)| kernel.set(field, Some(value)));
        self
    }

    fn episode(self, evidence: Evidence, ago: i64, seconds: f64) -> Self {
        let mut scene = self.oom(Cause::ContainerLimit, Some("app"), ago);
        let id = scene.node.container("shop").id;
        let incident = scene.incidents.last_mut().unwrap();
        (incident.kind, incident.evidence) = (evidence.kind(), evidence);
        (incident.duration_seconds, incident.cgroup_id) = (seconds, id);
        scene
    }

    /// It ran from 100 s to 60 s ago under a CPU limit of 100m, with a liveness probe.
    fn probed(code: i32) -> Self {
        let mut scene = Self::new().exited(code, "Error", 60);
        scene.pod().grace_seconds = Some(2);
        let app = scene.app();
        (app.limits.cpu_cores, app.started) = (Some(0.1), Some(seconds_ago(50)));
        app.last_exit.as_mut().unwrap().started = Some(seconds_ago(100));
        app.probes = vec![Probe {
            kind: ProbeKind::Liveness,
            delay_seconds: 0,
            failing_seconds: 30,
            grace_seconds: None,
        }];
        scene
    }

    fn throttled(self, ago: i64, seconds: f64) -> Self {
        let throttle = ThrottleEvidence {
            limit_cores: Some(0.1),
            periods: 341,
            throttled_periods: 339,
            demand_cores: 1.0,
            ..Default::default()
        };
        self.episode(Evidence::Throttle(throttle), ago, seconds)
    }

    fn event(mut self, reason: &str, message: &str, ago: i64) -> Self {
        self.events.get_or_insert_default().push(PodEvent {
            reason: reason.into(),
            message: message.into(),
            container: Some("app".into()),
            is_warning: true,
            first: seconds_ago(ago),
            last: seconds_ago(ago),
        });
        self
    }

    fn first(&self) -> Finding {
        self.explain().findings.remove(0)
    }

    fn last_oom(&mut self) -> &mut OomEvidence {
        match &mut self.incidents.last_mut().unwrap().evidence {
            Evidence::Oom(oom) => oom,
            other => panic!("{other:?}"),
        }
    }
}

const KILLING: &str = "Container app failed liveness probe, will be restarted";

#[test]
fn throttling_is_blamed_for_a_probe_only_if_it_came_when_the_probe_failed() {
    let killed = |code| Scene::probed(code).event("Killing", KILLING, 62);
    for code in [137, 143, 0, 2] {
        let scene = killed(code).throttled(100, 40.0);
        assert_eq!(scene.verdicts(), [Verdict::Throttled], "{code}");
        let finding = scene.first();
        assert!(finding.set.cpu_limit_cores >= Some(0.15));
        let killed = format!("killed it for that 60 s ago (exit code {code}).");
        assert!(finding.consequences[0].ends_with(&killed), "{finding:?}");
    }
    for (ago, seconds) in [(100, 5.0), (300, 100.0), (50, 40.0)] {
        let finding = killed(137).throttled(ago, seconds).first();
        assert_eq!(finding.verdict, Verdict::Killed);
        assert!(finding.summary.contains("failed its liveness probe"));
    }
    let answer = "Liveness probe failed: HTTP probe failed with statuscode: 404";
    let wrong_path = killed(137)
        .throttled(100, 40.0)
        .event("Unhealthy", answer, 62);
    assert_eq!(wrong_path.verdicts(), [Verdict::Killed]);
}

#[test]
fn without_events_a_probe_is_only_likely_and_with_them_it_must_be_named() {
    let unread = Scene::probed(137).throttled(100, 40.0);
    assert!(unread.first().summary.contains("most likely"));
    let innocent = unread.event("Started", "", 100).first();
    assert!(innocent.summary.contains("SIGKILL"), "{innocent:?}");
}

#[test]
fn a_probes_kill_is_told_before_the_status_shows_it() {
    let lagging = |killed_ago| {
        let mut scene = Scene::probed(137).throttled(100, 40.0);
        (scene.app().last_exit, scene.app().started) = (None, Some(seconds_ago(100)));
        scene.event("Killing", KILLING, killed_ago).first()
    };
    let finding = lagging(62);
    assert!(
        finding.summary.ends_with("so its liveness probe failed."),
        "{finding:?}"
    );
    assert!(
        finding.consequences[0].contains("does not show that yet"),
        "{finding:?}"
    );
    // That of the run before.
    assert_eq!(lagging(101).verdict, Verdict::Healthy);
}

#[test]
fn an_announced_kill_hides_only_an_earlier_one_of_its_kind() {
    let again = |mut scene: Scene| {
        scene.app().restarts = 1;
        scene.event("Killing", KILLING, 5).explain().findings
    };
    let probed = again(Scene::probed(137).event("Killing", KILLING, 62));
    assert!(
        probed.len() == 1 && probed[0].summary.ends_with("5 s ago."),
        "{probed:?}"
    );
    assert_eq!(probed[0].consequences, ["It has restarted 1 time."]);
    let verdicts = again(Scene::probed(137).exited(137, "OOMKilled", 60))
        .into_iter()
        .map(|it| it.verdict);
    assert_eq!(
        Vec::from_iter(verdicts),
        [Verdict::OomKilled, Verdict::Killed]
    );
}

#[test]
fn a_raised_limit_is_a_cure_only_once_the_container_has_got_further() {
    let mut probed = Scene::probed(137).throttled(100, 40.0);
    probed.app().limits.cpu_cores = Some(1.1);
    let mut lagging =
        Scene::new()
            .exited(137, "OOMKilled", 60)
            .oom(Cause::ContainerLimit, Some("app"), 60);
    lagging.app().limits.memory_bytes = Some(256 * MIB);
    assert_eq!(lagging.verdicts(), [Verdict::OomKilled]);
    let mut resized = lagging.kernel(Level::Container, &[(Field::MemoryMax, 256 * MIB)]);
    for scene in [&probed, &resized] {
        let explanation = scene.explain();
        assert_eq!(explanation.verdict, Verdict::Untested);
        assert_eq!(
            (explanation.cured.len(), explanation.untested.len()),
            (0, 1)
        );
    }
    probed.app().is_ready = Some(true);
    resized = resized.kernel(Level::Container, &[(Field::MemoryCurrent, 150 * MIB)]);
    for (scene, words) in [
        (
            &probed,
            "from 100m to 1.1 cores. It has since run for 50 s.",
        ),
        (
            &resized,
            "from 128 MiB to 256 MiB. It has since reached 150 MiB",
        ),
    ] {
        let explanation = scene.explain();
        assert_eq!(explanation.verdict, Verdict::Healthy);
        assert!(explanation.cured[0].contains(words), "{explanation:?}");
    }
    // A leak passes the old limit on its way to the new one.
    resized.last_oom().leak = Some(crate::model::Leak::default());
    assert_eq!(resized.verdicts(), [Verdict::Untested]);
}

#[test]
fn a_crash_loop_that_has_used_up_its_events_still_blames_its_probe() {
    let answer = "(combined from similar events): Liveness probe failed: timeout";
    let finding = Scene::probed(137).event("Unhealthy", answer, 63).first();
    assert!(
        finding
            .summary
            .contains("most likely failed its liveness probe"),
        "{finding:?}"
    );
    assert_eq!(finding.evidence[0], "Liveness probe failed: timeout");
    let mut silent = Scene::probed(137).event("BackOff", "", 10);
    silent.app().restarts = 40;
    assert!(silent.first().summary.contains("most likely"));
}

#[test]
fn a_probes_own_grace_period_dates_its_failure() {
    let mut scene = Scene::probed(137)
        .event("Killing", KILLING, 70)
        .throttled(100, 30.0);
    scene.pod().grace_seconds = Some(3600);
    scene.app().last_exit.as_mut().unwrap().started = Some(seconds_ago(3000));
    assert_eq!(scene.verdicts(), [Verdict::Killed]);
    scene.app().probes[0].grace_seconds = Some(10);
    assert_eq!(scene.verdicts(), [Verdict::Throttled]);
}

#[test]
fn a_cause_that_an_event_states_is_the_first_line() {
    for (reason, message, exit, words) in [
        (
            "FailedPostStartHook",
            "PostStartHook failed",
            "Error",
            "postStart hook of app failed",
        ),
        (
            "SandboxChanged",
            "Pod sandbox changed",
            "Error",
            "sandbox was lost",
        ),
        (
            "SandboxChanged",
            "Pod sandbox changed",
            "Unknown",
            "sandbox was lost",
        ),
        ("Killing", KILLING, "OOMKilled", "failed its liveness probe"),
    ] {
        let mut scene = Scene::probed(143).event(reason, message, 62);
        scene.app().last_exit.as_mut().unwrap().reason = Some(exit.into());
        let finding = scene.first();
        assert!(finding.summary.contains(words), "{finding:?}");
        let tells_of_kill = finding.evidence.iter().any(|it| it.contains("OOM killer"));
        assert_eq!(tells_of_kill, exit == "OOMKilled");
    }
}

#[test]
fn a_cause_that_the_status_states_is_the_first_line() {
    let first = |phase: &str, reason: &str, message: &str, kind| {
        let mut scene = Scene::new();
        scene.node.container("shop").is_live = false;
        let (pod, reason, message) = (scene.pod(), Some(reason.into()), Some(message.into()));
        pod.phase = Some(phase.into());
        pod.scheduling_gates = vec!["kueue.x-k8s.io/admission".into()];
        match kind {
            Some(kind) => pod.conditions.push(Condition {
                kind,
                reason,
                message,
                since: None,
            }),
            None => (pod.reason, pod.message) = (reason, message),
        }
        let finding = scene.first();
        format!(
            "{:?} {:?}: {}",
            finding.severity, finding.verdict, finding.summary
        )
    };
    let disrupted = Some(ConditionKind::Disrupted);
    for (got, expected) in [
        (
            first("Succeeded", "Terminated", "bye", None),
            "Notice NotRunning: The pod was stopped because its node shut down: bye",
        ),
        (
            first("Failed", "EvictionByEvictionAPI", "", disrupted),
            "Problem NotRunning: The pod was stopped because it was evicted through the API",
        ),
        (
            first(
                "Failed",
                "Evicted",
                "Pod was rejected: The node had condition: [DiskPressure].",
                None,
            ),
            "Problem NotRunning: The pod never ran",
        ),
        (
            first(
                "Pending",
                "SchedulingGated",
                "",
                Some(ConditionKind::Unscheduled),
            ),
            "Notice Starting: The pod has waited at the scheduling gate kueue.x-k8s.io/admission.",
        ),
        (
            first(
                "Running",
                "Infeasible",
                "too large",
                Some(ConditionKind::ResizePending),
            ),
            "Notice ResizePending: A resize that was asked for is Infeasible",
        ),
    ] {
        assert!(got.starts_with(expected), "{got}");
    }
}

#[test]
fn a_spike_a_leak_and_page_cache_each_get_their_own_advice() {
    let told = |seconds: u64, split: MemorySplit| {
        let mut scene = Scene::new().oom(Cause::ContainerLimit, Some("app"), 5);
        let point = |second: u64| MemoryPoint {
            offset_seconds: second as f64 - seconds as f64,
            usage_bytes: 128 * MIB * second / seconds,
            working_set_bytes: None,
        };
        let oom = scene.last_oom();
        (oom.timeline, oom.split) = ((0..=seconds).map(point).collect(), Some(split));
        oom.peak_bytes = Some(128 * MIB);
        oom.growth_bytes_per_second = Some((128 * MIB / seconds) as f64);
        let finding = scene.first();
        let words = ["spike:", "leaks", "page cache", "tmpfs"];
        let text = format!("{finding:?}");
        (
            Vec::from_iter(words.into_iter().filter(|word| text.contains(word))),
            finding.set.memory_limit_bytes,
        )
    };
    let (most, raised) = (Some(120 * MIB), Some(256 * MIB));
    let split = |anon_bytes, cache_bytes, shmem_bytes| MemorySplit {
        anon_bytes,
        cache_bytes,
        shmem_bytes,
        ..Default::default()
    };
    assert_eq!(told(2, split(most, None, None)), (vec!["spike:"], raised));
    assert_eq!(told(50, split(most, None, None)), (vec!["leaks"], raised));
    assert_eq!(
        told(50, split(None, most, None)),
        (vec!["page cache"], raised)
    );
    assert_eq!(
        told(2, split(None, None, most)),
        (vec!["spike:"], raised),
        "that is more than /dev/shm holds"
    );
}

#[test]
fn files_in_tmpfs_count_towards_a_peak() {
    let files = [Field::File, Field::Shmem, Field::MemoryCurrent].map(|field| (field, 70 * MIB));
    let mut scene = Scene::new().kernel(Level::Container, &files);
    scene.node.container("shop").window.unreclaimable_peak_bytes = Some(121 * MIB);
    assert!(scene.first().evidence[0].starts_with("70 MiB of it is shared memory"));
    scene.app().memory_volumes = vec![MemoryVolume {
        name: "scratch".into(),
        size_limit_bytes: None,
    }];
    assert_eq!(scene.verdicts(), [Verdict::NearMemoryLimit]);
    assert!(scene.first().evidence[0].starts_with("70 MiB of it is files"));
}

#[test]
fn an_exit_that_the_kubelet_made_up_is_no_signal_and_ages() {
    let mut scene = Scene::new().exited(137, "ContainerStatusUnknown", 0);
    scene.app().last_exit.as_mut().unwrap().time = None;
    let finding = scene.first();
    assert_eq!(finding.severity, Severity::Notice);
    assert!(finding.summary.contains("lost track of app"), "{finding:?}");
    scene.app().started = Some(seconds_ago(60));
    assert_eq!(scene.first().severity, Severity::Problem);
}

#[test]
fn memory_high_is_found_on_the_container_and_on_the_pod() {
    let high = MemoryHighEvidence {
        high_bytes: Some(120 * MIB),
        ..Default::default()
    };
    let mut scene = Scene::new().episode(Evidence::MemoryHigh(high), 50, 50.0);
    assert_eq!(
        scene.verdicts(),
        [Verdict::Healthy],
        "memory.high has been lifted"
    );
    for level in [Level::Container, Level::Pod] {
        scene = scene.kernel(level, &[(Field::MemoryHigh, 120 * MIB)]);
    }
    assert_eq!(scene.verdicts(), [Verdict::MemoryHigh]);
    scene.incidents[0].subject.container = None;
    scene.incidents[0].cgroup_id -= 1;
    scene.slowdown.cause = SlowdownCause::MemoryReclaim;
    assert_eq!(scene.verdicts(), [Verdict::MemoryHigh]);
    assert!(scene.first().summary.starts_with("The pod was held"));
}

#[test]
fn what_slows_an_unready_container_is_its_root_cause() {
    let mut scene = Scene::new();
    scene.app().is_ready = Some(false);
    assert_eq!(scene.verdicts(), [Verdict::NotReady]);
    (scene.slowdown.io_seconds, scene.slowdown.memory_seconds) = (Some(60.0), Some(60.0));
    for (cause, verdict) in [
        (SlowdownCause::Io, Verdict::Io),
        (SlowdownCause::MemoryReclaim, Verdict::MemoryReclaim),
    ] {
        scene.slowdown.cause = cause;
        assert_eq!(scene.verdicts(), [verdict]);
        assert!(scene.first().consequences[0].contains("gets no traffic"));
    }
}

#[test]
fn what_could_not_be_read_is_not_healthy() {
    for (field, resource) in [(Field::UsageUsec, "CPU"), (Field::MemoryCurrent, "memory")] {
        let mut scene = Scene::new();
        scene.node.container("shop").kernel.set(field, None);
        let finding = scene.first();
        assert_eq!(finding.verdict, Verdict::Unknown);
        assert!(
            finding
                .summary
                .contains(&format!("read the {resource} of app"))
        );
    }
}

#[test]
fn a_kill_whose_incident_has_left_the_log_still_counts() {
    let mut scene = Scene::new();
    let subject = scene.node.container("shop").subject.series_key(Level::Pod);
    scene.node.snapshot.since = seconds_ago(600);
    scene.node.snapshot.oom_counts = vec![OomCount {
        level: Level::Pod,
        subject,
        count: 1,
        last_cause: None,
        last_time: None,
        last_limit_bytes: None,
    }];
    assert!(scene.explain().is_in_trouble());
    assert_eq!(scene.verdicts(), [Verdict::OomKilled]);
}

#[test]
fn without_a_record_the_pods_counters_say_whose_limit_it_was() {
    let advice = |ooms, peak| {
        let counters = [
            (Field::EventsOomKill, 1),
            (Field::EventsOom, ooms),
            (Field::MemoryPeak, peak * MIB),
        ];
        let scene = Scene::new().exited(137, "OOMKilled", 60);
        let set = scene.kernel(Level::Pod, &counters).first().set;
        (set.memory_request_bytes, set.memory_limit_bytes)
    };
    assert_eq!(advice(1, 128), (Some(256 * MIB), Some(256 * MIB)));
    assert_eq!(advice(0, 80), (Some(88 * MIB), None));
}

#[test]
fn a_debug_container_does_not_fail_its_pod() {
    let mut scene = Scene::new().exited(1, "Error", 5);
    let exit = scene.app().last_exit.take();
    let debug = Container {
        name: "debugger".into(),
        is_ephemeral: true,
        last_exit: exit,
        ..Default::default()
    };
    scene.pod().containers.push(debug);
    assert_eq!(scene.verdicts(), [Verdict::Healthy]);
}

#[test]
fn earlier_logs_are_asked_for_only_after_a_restart() {
    let mut scene = Scene::new().exited(1, "Error", 5);
    assert!(!scene.first().advice[0].contains("--previous"));
    scene.app().restarts = 1;
    assert!(scene.first().advice[0].contains("--previous"));
}

#[test]
fn a_full_volume_is_the_root_cause_of_the_kills_and_failed_starts_that_follow() {
    let full = [(Field::Shmem, 126 * MIB), (Field::MemoryMax, 128 * MIB)];
    let scene = Scene::new()
        .exited(128, "StartError", 5)
        .kernel(Level::Pod, &full);
    let mut scene = scene.oom(Cause::PodLimit, None, 60);
    let app = scene.app();
    app.last_exit.as_mut().unwrap().start_error = Some("init was killed".into());
    app.memory_volumes = vec![MemoryVolume {
        name: "scratch".into(),
        size_limit_bytes: None,
    }];
    assert_eq!(scene.verdicts(), [Verdict::OomKilled]);
    let finding = scene.first();
    assert!(
        finding
            .summary
            .contains(r#"emptyDir "scratch" took 126 MiB"#)
    );
    assert!(finding.consequences[1].contains("exit code 128"));
    assert!(finding.advice[1].contains("sizeLimit") && finding.set.is_empty());
}

#[test]
fn whoever_filled_a_shared_limit_is_named_first() {
    let finding = |cause, pod: &str| {
        let mut scene = Scene::new().oom(cause, Some("app"), 5);
        scene.pod().pod_level_limits.memory_bytes = Some(128 * MIB);
        let subject = Subject {
            namespace: Some("default".into()),
            pod: Some(pod.into()),
            container: (cause == Cause::PodLimit).then(|| "jumper".into()),
            ..Subject::default()
        };
        let oom = scene.last_oom();
        (oom.working_set_bytes, oom.request_bytes) = (Some(100 * MIB), Some(64 * MIB));
        oom.neighbours = vec![MemoryUser {
            subject,
            working_set_bytes: 500 * MIB,
            growth_bytes: 500 * MIB,
            request_bytes: None,
        }];
        scene.first()
    };
    let victim = finding(Cause::KubepodsLimit, "greedy");
    assert!(victim.summary.starts_with("default/greedy took 500 MiB"));
    assert_eq!(
        (
            victim.set.memory_request_bytes,
            victim.set.memory_limit_bytes
        ),
        (Some(110 * MIB), None)
    );
    let sibling = finding(Cause::PodLimit, "shop");
    assert!(sibling.summary.starts_with("jumper grew by 500 MiB"));
    assert_eq!(
        (sibling.set_on, sibling.set.memory_limit_bytes),
        (SetOn::Pod, Some(256 * MIB))
    );
}

#[test]
fn a_deletion_is_no_second_problem() {
    let mut scene =
        Scene::new()
            .exited(137, "Error", 10)
            .oom(Cause::ContainerLimit, Some("app"), 49);
    scene.pod().deleted = Some(seconds_ago(12));
    assert_eq!(scene.verdicts(), [Verdict::OomKilled]);
    assert_eq!(
        scene.first().consequences,
        ["The pod was deleted 12 s ago."]
    );
}

#[test]
fn a_killed_worker_is_one_finding_and_a_later_success_ends_a_kill() {
    let mut scene = Scene::new().oom(Cause::ContainerLimit, Some("app"), 60);
    scene.node.container("shop").window.working_set_peak_bytes = Some(128 * MIB);
    assert_eq!(scene.verdicts(), [Verdict::OomKilled]);
    let mut scene = scene.exited(0, "Completed", 20);
    scene.node.container("shop").is_live = false;
    let app = scene.app();
    (app.started, app.last_exit.as_mut().unwrap().started) = (None, Some(seconds_ago(30)));
    assert!(!scene.explain().is_in_trouble());
}

#[test]
fn a_limit_that_cache_once_filled_does_not_hide_a_spike() {
    let mut scene = Scene::new().kernel(Level::Container, &[(Field::EventsMax, 1)]);
    let window = &mut scene.node.container("shop").window;
    window.working_set_peak_bytes = Some(127 * MIB);
    window.unreclaimable_peak_bytes = Some(21 * MIB);
    assert_eq!(scene.verdicts(), [Verdict::Healthy], "cache changed sides");
    scene.node.container("shop").window.unreclaimable_peak_bytes = Some(125 * MIB);
    assert_eq!(scene.verdicts(), [Verdict::NearMemoryLimit]);
}

#[test]
fn a_pids_limit_is_a_problem_when_it_is_full_or_has_refused_a_fork() {
    let first = |pids, refused| {
        let mut scene = Scene::new().kernel(
            Level::Pod,
            &[(Field::PidsCurrent, pids), (Field::PidsMax, 100)],
        );
        scene.node.container("shop").window.refused_forks = Some(refused);
        let finding = scene.first();
        (finding.verdict, finding.severity)
    };
    assert_eq!(first(100, 0), (Verdict::PidsLimit, Severity::Problem));
    assert_eq!(first(3, 5), (Verdict::PidsLimit, Severity::Problem));
    assert_eq!(first(95, 0), (Verdict::PidsLimit, Severity::Notice));
    assert_eq!(first(50, 0).0, Verdict::Healthy);
}

#[test]
fn a_node_past_its_threshold_is_trouble_and_its_pods_are_not_simply_healthy() {
    let mut scene = Scene::new();
    assert!(Explained::of_node(&Tree::new(&scene.node.snapshot)).is_none());
    scene.node.snapshot.node.eviction_headroom_bytes = Some(-(50 << 20));
    let node = Explained::of_node(&Tree::new(&scene.node.snapshot))
        .unwrap()
        .explanation;
    assert!(
        node.is_in_trouble() && node.summary.contains("50 MiB past"),
        "{node:?}"
    );
    assert_eq!(
        node.findings[0].evidence,
        ["The first to go are default/shop."]
    );
    assert_eq!(
        (scene.first().verdict, scene.first().severity),
        (Verdict::NodeEvicting, Severity::Notice)
    );
}
