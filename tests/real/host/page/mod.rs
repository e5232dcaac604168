//! The web page in Chromium. A browser is slow to start, so each test walks through several things.

mod charts;
mod demo;
mod evidence;
mod list;
mod live;
mod past;
mod recorded;
mod saved;
mod using;

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::Browser;

const MEMORY: &str = "[data-key=Memory] .plot";
const MARKUP: &str = "</script><img src=x onerror=alert(1)><marquee>&amp;";

fn is_in_sight(browser: &Browser, selector: &str) -> bool {
    let test = "(({top, bottom}) => top >= 0 && bottom <= innerHeight)(it.getBoundingClientRect())";
    browser.each(selector, test)[0] == true
}

/// A tree with one container, and a pod list that names it with markup.
fn hostile_node(dir: &Path, mib: u64) {
    let (uid, id) = ("0a1b2c3d-0000-4000-8000-000000000001", "ab".repeat(32));
    let container = dir.join(format!("cgroup/kubepods/pod{uid}/{id}"));
    fs::create_dir_all(&container).unwrap();
    let usage = format!("{}\n", mib << 20);
    let stat = format!("anon {usage}file 0\ninactive_file 0\n");
    let files = [
        ("cgroup.controllers", "cpu memory\n"),
        ("cgroup.events", "populated 1\n"),
        ("cpu.stat", "usage_usec 5000\n"),
        ("memory.current", &usage),
        ("memory.stat", &stat),
    ];
    for cgroup in container.ancestors().take(4) {
        files
            .iter()
            .for_each(|(name, text)| fs::write(cgroup.join(name), text).unwrap());
    }
    let pod = json!({
        "metadata": {"uid": uid, "namespace": MARKUP, "name": MARKUP},
        "spec": {"containers": [{"name": MARKUP}]},
        "status": {"containerStatuses": [{"name": MARKUP, "containerID": format!("containerd://{id}")}]},
    });
    fs::write(
        dir.join("pods.json"),
        json!({"kind": "List", "items": [pod]}).to_string(),
    )
    .unwrap();
}
