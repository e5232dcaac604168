//! `cgsight ui` on the lab's cluster, with only a kubeconfig.

use serde_json::json;

use super::explain::{json_of, wait_for_verdict};
use crate::support::page::{open_workload, serve};
use crate::support::{Browser, Namespace, cgsight, lab, minutes, run, tool, wait_for, wait_until};

#[test]
#[ignore = "needs the lab and Chromium"]
fn every_view_shows_the_shared_workloads() {
    let namespace = Namespace::shared_workloads();
    wait_for_verdict(&namespace, "oom", "oom-killed");
    wait_for_verdict(&namespace, "throttled", "throttled");
    let (_ui, url) = serve(cgsight().args(["ui", "-n", &namespace.name]));
    let browser = Browser::start();
    browser.open(&url);
    wait_until("the kill, above the throttling", minutes(3), || {
        let names = browser.texts(".trouble .name b");
        names.starts_with(&["oom".to_owned()]) && names.contains(&"throttled".to_owned())
    });
    assert_eq!(browser.texts(".origin .pill"), ["Live"]);

    open_workload(&browser, "web");
    assert_eq!(browser.count(".replica"), 1);

    browser.open(&url);
    open_workload(&browser, "throttled");
    browser.find(".replica path.stall");
    let patch = browser.texts(".command pre").remove(0);
    let arguments = patch.strip_prefix("kubectl ").unwrap();
    let kubectl = tool("kubectl");
    let script = format!("\"$0\" {arguments} --dry-run=server");
    let said = run(tool("sh").args(["-c", &script]).arg(kubectl.get_program()));
    assert!(said.starts_with("pod/throttled patched"), "{said}");

    browser.open(&url);
    open_workload(&browser, "oom");
    browser.wait_for_text("its own memory limit of 128 MiB");
    browser.click(".death a");
    browser.find(".replica line.kill");

    browser.click(".replica header small a");
    let text = browser.wait_for_text("Eviction order");
    assert_eq!(browser.texts("h1"), [lab::NODE]);
    assert!(text.contains("Memory QoS"), "{text}");

    // The page judges five minutes, and while the other pods started this one really waited for a CPU.
    let then = wait_for("a throttled past", minutes(8), || {
        // The last two seconds are answered as the present.
        let then = (jiff::Timestamp::now() - jiff::SignedDuration::from_secs(5)).to_string();
        let asked = ["explain", "throttled", "-n", &namespace.name, "--at", &then];
        match json_of(&asked)?["pods"][0]["verdict"].take() {
            verdict if verdict == "throttled" => Ok(then),
            verdict => Err(verdict.to_string()),
        }
    });
    browser.open(&format!("{url}#/?at={then}"));
    open_workload(&browser, "throttled");
    browser.wait_for_text("settings may have changed since");
    assert_eq!(browser.texts(".origin .pill"), ["The past"]);
    assert_eq!(browser.texts(".verdict .pill")[0], "CPU-throttled");
    assert_eq!(browser.count(".command"), 0);
    assert_eq!(browser.complaints(), json!([]));
}
