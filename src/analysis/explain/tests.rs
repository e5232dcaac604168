mod advice;
mod stories;

use std::time::Duration;

use super::*;
use crate::analysis::node_report::fixture::{MIB, Node, seconds_ago};
use crate::model::{
    Cause, Evidence, Exit, Field, Incident, Level, OomEvidence, Pod, Slowdown, SlowdownCause,
    Subject,
};

/// One pod that requests 64 MiB of a 128 MiB limit, with nothing slowing it.
struct Scene {
    node: Node,
    incidents: Vec<Incident>,
    events: Option<Vec<PodEvent>>,
    slowdown: Slowdown,
}

impl Scene {
    fn new() -> Self {
        let mut node = Node::new();
        node.add("shop", 64, 128, 20);
        for cgroup in &mut node.snapshot.cgroups {
            cgroup.kernel.set(Field::UsageUsec, Some(0));
            cgroup.kernel.set(Field::EventsOomKill, Some(0));
        }
        let slowdown = Slowdown {
            id: 0,
            subject: Subject::default(),
            start: seconds_ago(100),
            seconds: 100.0,
            cause: SlowdownCause::None,
            summary: String::new(),
            ran_seconds: 50.0,
            ..Slowdown::default()
        };
        Self {
            node,
            incidents: Vec::new(),
            events: None,
            slowdown,
        }
    }

    fn pod(&mut self) -> &mut Pod {
        Arc::make_mut(&mut self.node.snapshot.pods[0])
    }

    fn exited(mut self, code: i32, reason: &str, ago: i64) -> Self {
        self.pod().containers[0].last_exit = Some(Exit {
            code,
            reason: Some(reason.into()),
            time: Some(seconds_ago(ago)),
            ..Exit::default()
        });
        self
    }

    fn oom(mut self, cause: Cause, container: Option<&str>, ago: i64) -> Self {
        let evidence = Evidence::Oom(Box::new(OomEvidence {
            limit_bytes: Some(128 * MIB),
            ..Default::default()
        }));
        self.incidents.push(Incident {
            id: 1,
            kind: evidence.kind(),
            subject: Subject {
                container: container.map(Into::into),
                ..self.node.container("shop").subject.clone()
            },
            workload: None,
            workload_type: None,
            cause,
            node: None,
            cgroup_id: 0,
            start: seconds_ago(ago),
            duration_seconds: 0.0,
            ongoing: false,
            summary: String::new(),
            evidence,
        });
        self
    }

    fn explain(&self) -> Explanation {
        let snapshot = &self.node.snapshot;
        let mut case = PodEvidence::of(
            &Tree::new(snapshot),
            TargetPod::of(snapshot.pods[0].clone()),
            Duration::from_secs(300),
        );
        case.add_incidents(&self.incidents);
        case.target.events = self.events.clone();
        case.containers[0].slowdown = Some(self.slowdown.clone());
        Explanation::new(&case, Some(&Tree::new(snapshot)), snapshot.time)
    }

    fn verdicts(&self) -> Vec<Verdict> {
        self.explain()
            .findings
            .iter()
            .map(|finding| finding.verdict)
            .collect()
    }
}

#[test]
fn a_healthy_pod_is_told_so_with_its_standing() {
    let explanation = Scene::new().explain();
    assert_eq!(
        (explanation.verdict, explanation.severity),
        (Verdict::Healthy, Severity::Ok)
    );
    assert_eq!(explanation.qos.unwrap().reason, "app has no CPU limit");
    assert_eq!(explanation.eviction.unwrap().rank, Some(1));
    let app = &explanation.containers[0];
    assert_eq!(
        (app.oom_score_adj, app.cpu.contended_cores),
        (Some(993), Some(2.0))
    );
}

#[test]
fn exit_137_is_an_oom_kill_only_when_the_kernel_counted_one() {
    let killed = || Scene::new().exited(137, "Error", 60);
    assert_eq!(killed().verdicts(), [Verdict::Killed]);
    assert_eq!(
        killed()
            .oom(Cause::ContainerLimit, Some("app"), 61)
            .verdicts(),
        [Verdict::OomKilled]
    );
    assert_eq!(
        killed().oom(Cause::ContainerLimit, None, 61).verdicts(),
        [Verdict::OomKilled]
    );
    assert_eq!(
        killed()
            .oom(Cause::ContainerLimit, Some("app"), 600)
            .verdicts(),
        [Verdict::OomKilled, Verdict::Killed]
    );
    assert_eq!(
        Scene::new().exited(1, "Error", 60).verdicts(),
        [Verdict::Crashed]
    );
    assert_eq!(
        Scene::new().exited(0, "Completed", 60).verdicts(),
        [Verdict::Healthy]
    );
}

#[test]
fn a_kill_from_before_the_agent_is_not_cleared_of_being_an_oom() {
    let mut scene = Scene::new().exited(137, "Error", 200_000);
    for cgroup in &mut scene.node.snapshot.cgroups {
        cgroup.kernel.set(Field::EventsOomKill, Some(1));
    }
    let explanation = scene.explain();
    assert_eq!(
        (explanation.verdict, explanation.severity),
        (Verdict::Killed, Severity::Notice)
    );
    assert!(explanation.findings[0].evidence[1].contains("cannot be ruled out"));
}

#[test]
fn an_eviction_is_not_a_kill() {
    let mut scene = Scene::new().exited(137, "ContainerStatusUnknown", 60);
    scene.pod().reason = Some("Evicted".into());
    assert_eq!(scene.verdicts(), [Verdict::Evicted]);
}

#[test]
fn last_weeks_eviction_does_not_hide_a_workloads_running_pods() {
    let evicted = |ago| {
        let mut scene = Scene::new().exited(137, "Error", ago);
        (scene.pod().reason, scene.pod().phase) = (Some("Evicted".into()), Some("Failed".into()));
        scene.explain().rank()
    };
    let healthy = Scene::new().explain().rank();
    assert!(evicted(60) < healthy && healthy < evicted(600_000));
}

#[test]
fn the_advice_follows_whose_limit_it_was() {
    let advice = |cause| {
        let mut scene = Scene::new().oom(cause, Some("app"), 5);
        scene.pod().pod_level_limits.memory_bytes = Some(128 * MIB);
        scene.explain().findings[0].advice.join(" ")
    };
    assert!(advice(Cause::ContainerLimit).contains("Raise the memory limit; try 256Mi"));
    assert!(advice(Cause::PodLimit).contains("the pod's memory limit"));
    assert!(!advice(Cause::Node).contains("limit"));
}

#[test]
fn a_limit_full_of_cache_is_healthy_and_one_full_of_heap_is_not() {
    let mut scene = Scene::new();
    let app = scene.node.container("shop");
    app.window.working_set_peak_bytes = Some(125 * MIB);
    app.kernel.set(Field::MemoryCurrent, Some(125 * MIB));
    assert_eq!(scene.verdicts(), [Verdict::NearMemoryLimit]);
    [Field::File, Field::ActiveFile]
        .into_iter()
        .for_each(|f| scene.node.container("shop").kernel.set(f, Some(100 * MIB)));
    assert_eq!(scene.verdicts(), [Verdict::Healthy]);
    assert!(scene.explain().findings[0].evidence[1].contains("80% page cache"));
}
