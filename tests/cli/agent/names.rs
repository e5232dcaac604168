//! Names from an API server that is down, slow, forbidding or forgetful.

use std::fs;

use serde_json::json;

use super::api_server::{ApiServer, Mood, State, expired};
use super::support::*;

const USAGE: &str = "cgsight_container_memory_usage_bytes";
const CONNECTED: &str = "cgsight_agent_api_connected";

/// The pod `web`, with its sandbox.
fn cluster(mood: Mood) -> (Tree, ApiServer, Agent) {
    let tree = Tree::new();
    [1, 99]
        .into_iter()
        .for_each(|container| tree.add(&container_dir(1, container)));
    let pods = vec![pod_object(1, "web", 1)];
    let server = ApiServer::start(State {
        mood,
        pods,
        token: "first".into(),
        ..State::default()
    });
    fs::write(tree.beside("token"), "first").unwrap();
    let kubeconfig = json!({
        "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": server.url}}],
        "users": [{"name": "u", "user": {"tokenFile": tree.beside("token")}}],
    });
    fs::write(tree.beside("kubeconfig"), kubeconfig.to_string()).unwrap();
    let agent = Agent::start(
        &tree,
        &[
            "--node-name=node-1",
            &format!("--kubeconfig={}", tree.beside("kubeconfig").display()),
        ],
    );
    (tree, server, agent)
}

#[test]
fn a_new_container_appears_only_by_name() {
    let (tree, server, agent) = cluster(Mood::Fine);
    agent.expect(USAGE, &[("pod", "web")], Some(4096.0));
    assert!(server.state().lists[0].1.contains("spec.nodeName%3Dnode-1"));
    let cgroups = agent.scrape().value("cgsight_agent_cgroups", &[]).unwrap();
    tree.add(&container_dir(1, 2));
    tree.write(&container_dir(1, 2), "memory.current", "8192");
    agent.expect("cgsight_agent_cgroups", &[], Some(cgroups + 1.0));
    agent.expect(USAGE, &[], Some(4096.0));
    server
        .state()
        .events
        .push(json!({"type": "MODIFIED", "object": pod_object(1, "web", 2)}));
    agent.expect(USAGE, &[], Some(8192.0));
}

#[test]
fn an_outage_stops_no_sampling_and_loses_no_name() {
    let (tree, server, agent) = cluster(Mood::Fine);
    agent.expect(CONNECTED, &[], Some(1.0));
    server.state().mood = Mood::Down;
    agent.expect(CONNECTED, &[], Some(0.0));
    tree.write(&container_dir(1, 1), "memory.current", "8192");
    tree.add(&container_dir(2, 2));
    agent.expect(USAGE, &[("pod", "web")], Some(8192.0));
    agent.expect(USAGE, &[("container_id", &id(2))], Some(4096.0));
    assert_eq!(agent.get("/readyz").status, 200);

    wait_until("three attempts", minutes(1), || {
        server.state().lists.len() >= 4
    });
    let times: Vec<_> = server.state().lists.iter().map(|(time, _)| *time).collect();
    assert!(
        (times[3] - times[1]).as_secs_f64() >= 1.6 + 3.2,
        "the retries back off"
    );
    server.state().pods.push(pod_object(2, "new", 2));
    server.state().mood = Mood::Fine;
    agent.expect(USAGE, &[("pod", "new")], Some(4096.0));
    assert!(
        agent.log().matches("cannot watch pods").count() <= 2,
        "{}",
        agent.log()
    );
}

#[test]
fn an_expired_watch_lists_again_with_the_rotated_token() {
    let (tree, server, agent) = cluster(Mood::Fine);
    agent.expect(CONNECTED, &[], Some(1.0));
    tree.add(&container_dir(2, 2));
    fs::write(tree.beside("token"), "second").unwrap();
    let mut state = server.state();
    state.token = "second".into();
    state.pods.push(pod_object(2, "new", 2));
    state.events.push(expired());
    drop(state);
    agent.expect(USAGE, &[("pod", "new")], Some(4096.0));
}

#[test]
fn without_permission_it_runs_by_uid_and_says_what_to_grant() {
    let (_tree, server, agent) = cluster(Mood::Forbidding);
    agent.expect(
        USAGE,
        &[("uid", &uid(1)), ("container_id", &id(1))],
        Some(4096.0),
    );
    wait_until("the warning", minutes(1), || {
        agent.log().contains("grant it list and watch on pods")
    });
    server.state().mood = Mood::Fine;
    agent.expect(USAGE, &[("pod", "web")], Some(4096.0));
}

#[test]
fn a_slow_first_list_holds_series_back_only_for_a_while() {
    let (_tree, server, agent) = cluster(Mood::Slow);
    agent.expect(USAGE, &[("container_id", &id(1))], Some(4096.0));
    assert_eq!(agent.get("/readyz").status, 200);
    server.state().mood = Mood::Fine;
    agent.expect(USAGE, &[], Some(4096.0));
}
