use crate::model::{Field, Level};
use crate::recorder::NameSource;
use crate::recorder::testing::*;

const SANDBOX: u64 = APP;

fn named_pod(source: NameSource) -> Node {
    let mut node = Node::new();
    node.recorder.lock().set_name_source(source);
    node.add(4, Level::Container, Some(POD));
    node.name(&[("app", 4, None)], None);
    node.pass(100);
    node
}

#[test]
fn a_new_container_is_never_shown_unnamed_while_the_api_is_current() {
    let mut node = named_pod(NameSource::Api);
    node.add(5, Level::Container, Some(POD));
    node.pass(120_000);
    assert!(node.live(5).is_none() && node.live(SANDBOX).is_none());
    node.name(&[("app", 4, None), ("proxy", 5, None)], None);
    assert_eq!(node.live(5).unwrap().subject.to_string(), "shop/web/proxy");
}

#[test]
fn during_an_outage_a_new_container_goes_by_id_and_the_sandbox_stays_hidden() {
    let mut node = named_pod(NameSource::ApiDown);
    node.add(5, Level::Container, Some(POD));
    node.pass(6000);
    assert_eq!(node.live(5).unwrap().subject.container, None);
    assert!(node.live(SANDBOX).is_none() && node.live(4).is_some());
}

#[test]
fn a_restart_never_gives_two_series_of_one_name() {
    let mut node = named_pod(NameSource::Api);
    node.add(5, Level::Container, Some(POD));
    node.name(&[("app", 5, None)], None);
    node.pass(100);
    assert!(node.live(4).is_none() && node.live(5).is_some());
}

#[test]
fn a_deleted_pod_keeps_its_name_while_its_cgroups_last() {
    let node = named_pod(NameSource::Api);
    node.recorder.lock().retain_pods(|_| false);
    assert_eq!(node.live(4).unwrap().subject.to_string(), "shop/web/app");
}

#[test]
fn an_empty_container_is_not_shown_as_an_idle_one() {
    let mut node = named_pod(NameSource::Api);
    node.set(&[4], Field::Populated, 0);
    node.pass(100);
    assert!(node.live(4).is_none() && node.live(POD).is_some());
}
