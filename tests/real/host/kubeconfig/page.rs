//! `cgsight ui` from a kubeconfig alone.

use std::net::TcpListener;

use serde_json::json;

use super::cluster::Cluster;
use crate::support::page::{open_workload, serve, serve_on};
use crate::support::{Browser, LAB_RECORDING, cgsight, free_port};

pub fn shows_the_cluster_past_a_dead_node(cluster: &Cluster) {
    let never_answers = TcpListener::bind("127.0.0.1:0").unwrap();
    cluster.add_agent("dead", never_answers.local_addr().unwrap().port());
    let at_its_start = ["demo", "--recording", LAB_RECORDING, "--at", "1s"];
    let behind = free_port();
    let _behind = serve_on(behind, cgsight().args(at_its_start));
    cluster.add_agent("slow", behind);
    let browser = Browser::start();
    let kubeconfig = cluster.kubeconfig(|_| {});
    let (_ui, url) = serve(cgsight().arg("ui").env("KUBECONFIG", kubeconfig));
    browser.open(&format!("{url}#/?context=staging"));
    browser.wait_for_text("OOM-killed");
    browser.wait_for_text("made in the context staging, and this page reads test");
    browser.wait_for_text("Node dead does not answer");
    browser.wait_for_text("The figures of node slow are from 2026-12-25");

    browser.click(".tab:last-child");
    browser.wait_for_text("no answer in 5 s");
    assert_eq!(browser.texts("td:first-child"), ["dead", "n1", "slow"]);
    browser.click("a[href$='node=n1']");
    browser.wait_for_text("Eviction order");
    assert_eq!(browser.complaints(), json!([]));

    browser.click(".tab");
    open_workload(&browser, "oom");
    let patch = browser.texts(".command pre").concat();
    assert!(patch.contains("--context test"), "{patch}");

    browser.open(&format!("{url}#/nodes?at=2026-12-25T09:00:00Z"));
    browser.wait_for_text("no past is stored here");
    browser.wait_for_text("do not tell of that time");
    browser.click(".tab");
    browser.wait_for_text("No agent has answered");
    assert!(!browser.text().contains("400"));

    browser.open(&format!("{url}#/"));
    browser.wait_for_text("in trouble");
    cluster.server.kill();
    browser.wait_for_text("such as Pending ones, are missing");
    browser.wait_for_text("No agent heard");
    assert_eq!(browser.texts("h1"), ["No agent has answered"]);
}
