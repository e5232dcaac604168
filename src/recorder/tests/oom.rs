use crate::model::Field::*;
use crate::model::{Cause, CgroupId, Evidence, Level, OomEvidence};
use crate::recorder::NameSource;
use crate::recorder::testing::*;

/// One killed process: `oom` where the limit is, then `oom_kill` twice, in separate notifications.
fn kill(node: &mut Node, limit_of: Option<CgroupId>, counted_by: &[CgroupId]) {
    if let Some(id) = limit_of {
        node.raise(&[id], &[(LocalEventsOom, 1)]);
        let above: Vec<_> = counted_by
            .iter()
            .copied()
            .filter(|&other| other <= id)
            .collect();
        node.raise(&above, &[(EventsOom, 1)]);
    }
    for _ in 0..2 {
        node.pass(100);
        node.raise(counted_by, &[(EventsOomKill, 1)]);
    }
    node.pass(100);
}

fn verdicts(node: &mut Node) -> Vec<(CgroupId, Cause)> {
    node.pass(40_000);
    node.announced
        .iter()
        .map(|incident| (incident.cgroup_id, incident.cause))
        .collect()
}

fn evidence(node: &Node) -> &OomEvidence {
    match &node.announced[0].evidence {
        Evidence::Oom(evidence) => evidence,
        other => panic!("{other:?}"),
    }
}

fn counts(node: &Node) -> Vec<(Level, u64)> {
    node.recorder
        .lock()
        .snapshot()
        .oom_counts
        .iter()
        .map(|count| (count.level, count.count))
        .collect()
}

const ALL: [CgroupId; 3] = [KUBEPODS, POD, APP];

#[test]
fn a_kill_booked_on_a_one_container_pod_is_the_containers_limit() {
    let mut node = Node::new();
    node.pass(70_000);
    for _ in 0..20 {
        node.raise(
            &[POD, APP],
            &[
                (MemoryCurrent, 6 * MIB),
                (Anon, 5 * MIB),
                (File, MIB),
                (Shmem, MIB / 4),
            ],
        );
        node.pass(100);
    }
    kill(&mut node, Some(POD), &ALL);
    node.remove(APP);
    assert_eq!(verdicts(&mut node), [(APP, Cause::ContainerLimit)]);
    let evidence = evidence(&node);
    assert_eq!(
        (evidence.kills, evidence.survived, evidence.limit_bytes),
        (2, Some(false), Some(128 * MIB))
    );
    assert_eq!(evidence.growth_bytes_per_second, Some(60.0 * MIB as f64));
    let split = evidence.split.as_ref().unwrap();
    assert_eq!(
        (split.anon_bytes, split.cache_bytes),
        (Some(100 * MIB), Some(15 * MIB))
    );
    assert_eq!(evidence.timeline[0].offset_seconds, -60.0);
}

#[test]
fn a_container_that_vanished_unread_is_named_only_if_it_was_the_only_one() {
    for (vanished, victim) in [(&[APP][..], APP), (&[APP, 4], POD), (&[], POD)] {
        let mut node = Node::new();
        node.add(4, Level::Container, Some(POD));
        node.pass(1000);
        vanished.iter().for_each(|&id| node.remove(id));
        node.raise(&[POD], &[(EventsOom, 1)]);
        kill(&mut node, None, &[KUBEPODS, POD]);
        assert_eq!(verdicts(&mut node), [(victim, Cause::ContainerLimit)]);
    }
}

#[test]
fn a_container_that_dies_at_once_waits_for_its_name() {
    let mut node = Node::new();
    node.recorder.lock().set_name_source(NameSource::Api);
    node.name(&[("app", 99, Some(128 * MIB))], None);
    node.glimpse(4, Level::Container, Some(POD));
    node.remove(4);
    kill(&mut node, Some(POD), &[KUBEPODS, POD]);
    node.pass(8000);
    assert!(node.announced.is_empty());
    node.name(&[("app", 4, Some(128 * MIB))], None);
    assert_eq!(verdicts(&mut node), [(4, Cause::ContainerLimit)]);
    assert_eq!(node.announced[0].subject.to_string(), "shop/web/app");
}

#[test]
fn a_new_container_counts_from_zero_even_if_it_is_found_late() {
    let mut node = Node::new();
    node.raise(&[KUBEPODS, POD], &[(EventsOom, 1), (EventsOomKill, 1)]);
    node.pass(1200);
    node.add(4, Level::Container, Some(POD));
    node.raise(&[4], &[(EventsOom, 1), (EventsOomKill, 1)]);
    assert_eq!(verdicts(&mut node), [(4, Cause::ContainerLimit)]);
}

#[test]
fn killed_children_are_one_incident_each_and_the_container_survives() {
    let mut node = Node::new();
    for _ in 0..3 {
        kill(&mut node, Some(APP), &ALL);
        node.pass(1000);
    }
    assert_eq!(verdicts(&mut node), [(APP, Cause::ContainerLimit); 3]);
    assert_eq!(evidence(&node).survived, Some(true));
}

#[test]
fn a_limit_that_two_containers_fill_is_the_pods() {
    let mut node = Node::new();
    node.add(4, Level::Container, Some(POD));
    node.set(&[4], MemoryCurrent, 60 * MIB);
    kill(&mut node, Some(POD), &ALL);
    assert_eq!(verdicts(&mut node), [(APP, Cause::PodLimit)]);
}

#[test]
fn a_limit_copied_from_the_pod_level_is_the_pods() {
    let mut node = Node::new();
    node.name(&[("app", APP, None)], Some(128 * MIB));
    kill(&mut node, Some(APP), &ALL);
    assert_eq!(verdicts(&mut node), [(APP, Cause::PodLimit)]);
}

#[test]
fn kubepods_and_the_node_are_told_apart() {
    let mut node = Node::new();
    kill(&mut node, Some(KUBEPODS), &ALL);
    for _ in 0..2 {
        node.raise(&[KUBEPODS], &[(EventsOom, 1), (LocalEventsOom, 1)]);
        node.pass(800);
    }
    kill(&mut node, None, &ALL);
    node.pass(1000);
    kill(&mut node, Some(KUBEPODS), &ALL);
    let causes = [Cause::KubepodsLimit, Cause::Node, Cause::KubepodsLimit];
    assert_eq!(verdicts(&mut node), causes.map(|cause| (APP, cause)));
}

#[test]
fn a_kill_in_a_pod_that_was_never_seen_is_still_reported() {
    let mut node = Node::new();
    kill(&mut node, None, &[KUBEPODS]);
    assert_eq!(verdicts(&mut node), [(KUBEPODS, Cause::Unknown)]);
}

#[test]
fn a_plain_kill_and_an_oom_without_a_kill_are_no_incident() {
    let mut node = Node::new();
    node.raise(&ALL, &[(EventsOom, 1)]);
    node.pass(100);
    node.set(&[POD, APP], Populated, 0);
    node.pass(100);
    node.remove(APP);
    assert_eq!(verdicts(&mut node), []);
}

#[test]
fn the_count_starts_at_zero_and_outlives_the_pod_by_ten_minutes() {
    let mut node = Node::new();
    node.name(&[("app", APP, Some(128 * MIB))], None);
    assert_eq!(counts(&node), [(Level::Pod, 0), (Level::Container, 0)]);
    kill(&mut node, Some(APP), &ALL);
    node.remove(APP);
    node.pass(3_600_000);
    assert_eq!(counts(&node), [(Level::Pod, 1), (Level::Container, 1)]);
    node.remove(POD);
    node.pass(590_000);
    assert_eq!(counts(&node).iter().map(|(_, count)| count).sum::<u64>(), 2);
    node.pass(20_000);
    assert_eq!(counts(&node), []);
}

#[test]
fn the_log_is_bounded_and_the_count_is_not() {
    let mut node = Node::new();
    for _ in 0..300 {
        kill(&mut node, Some(APP), &ALL);
        node.pass(1000);
    }
    assert_eq!(verdicts(&mut node).len(), 300);
    assert_eq!(node.recorder.lock().incidents().len(), 256);
    assert_eq!(counts(&node), [(Level::Pod, 300), (Level::Container, 300)]);
}

#[test]
fn a_kill_on_a_full_node_names_the_pod_that_grew() {
    let (mut node, hog) = (Node::new(), 9);
    node.add(hog, Level::Pod, Some(KUBEPODS));
    node.set(&[hog], MemoryCurrent, 100 * MIB);
    node.pass(70_000);
    node.set(&[hog], MemoryCurrent, 600 * MIB);
    kill(&mut node, Some(KUBEPODS), &ALL);
    node.set(&[hog], MemoryCurrent, 0);
    assert_eq!(verdicts(&mut node), [(APP, Cause::KubepodsLimit)]);
    let first = &evidence(&node).neighbours[0];
    assert_eq!(
        (
            &*first.subject.cgroup,
            first.working_set_bytes,
            first.growth_bytes
        ),
        ("/9", 600 * MIB, 500 * MIB)
    );
}

#[test]
fn a_kill_that_the_agent_slept_through_has_no_growth_rate() {
    let mut node = Node::new();
    node.pass(5000);
    node.now += 60_000;
    node.set(&[POD, APP], MemoryCurrent, 100 * MIB);
    node.raise(&[POD, APP], &[(EventsOom, 1), (EventsOomKill, 1)]);
    assert_eq!(verdicts(&mut node).len(), 1);
    let oom = evidence(&node);
    assert_eq!(
        (oom.unseen_seconds, oom.growth_bytes_per_second),
        (Some(60.1), None)
    );
}

#[test]
fn five_hundred_kills_at_once_are_all_kept() {
    let mut node = Node::new();
    let services: Vec<CgroupId> = (10..510).collect();
    for &id in &services {
        node.add(id, Level::Service, None);
    }
    node.pass(100);
    node.raise(&services, &[(EventsOom, 1), (EventsOomKill, 1)]);
    node.pass(3000);
    let incidents = node.recorder.lock().incidents();
    let has_timeline =
        |evidence: &Evidence| matches!(evidence, Evidence::Oom(oom) if !oom.timeline.is_empty());
    let whole = incidents.iter().filter(|it| has_timeline(&it.evidence));
    assert_eq!((incidents.len(), whole.count()), (500, 256));
}
