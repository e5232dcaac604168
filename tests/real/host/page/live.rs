//! An agent's own page.

use std::fs;

use nix::sys::signal::Signal;

use super::{MARKUP, hostile_node, is_in_sight};
use crate::support::page::{refresh, serve_on};
use crate::support::{Browser, cgsight, free_port, minutes, wait_until};

#[test]
#[ignore = "needs Chromium"]
fn it_asks_for_the_token_and_says_when_the_agent_hangs_or_stops() {
    let dir = tempfile::tempdir().unwrap();
    hostile_node(dir.path(), 1);
    fs::write(dir.path().join("token"), "sesame\n").unwrap();
    let flags = "--cgroup-root cgroup --pods-file pods.json --bearer-token-file token";
    let port = free_port();
    let start = || serve_on(port, cgsight().args(flags.split(' ')).current_dir(&dir));
    let (agent, url) = start();
    let browser = Browser::start();
    browser.open(&url);
    browser.wait_for_text("asks for its bearer token");
    browser.type_into("#token", "sesa…\n");
    browser.wait_for_text("No token holds the character “…”");
    browser.type_into("#token", "wrong\n");
    browser.wait_for_text("refused that token");
    browser.type_into("#token", "sesame\n");

    browser.click("a[href^='#/workload']");
    browser.find(".replica");
    assert_eq!(browser.texts("h1"), [MARKUP]);
    assert_eq!(browser.count("img, marquee"), 0);
    assert_eq!(browser.texts(".origin .pill"), ["Live"]);
    assert!(!browser.text().contains("ecording"));
    browser.click(".compare");
    browser.wait_for_text("only its own node's pods, so run cgsight compare");

    agent.signal(Signal::SIGSTOP);
    browser.evaluate("document.dispatchEvent(new Event('visibilitychange'))");
    browser.wait_for_text("There has been no answer for");
    assert_eq!(browser.texts(".origin .pill"), ["Out of date"]);

    browser.click("#pause");
    assert_eq!(browser.evaluate("location.hash.includes('paused')"), true);
    drop(agent);
    browser.wait_for_text("does not answer");
    browser.evaluate("scrollTo(0, 9999)");
    assert!(browser.evaluate("scrollY > 0") == true && is_in_sight(&browser, ".banner"));
    let _agent = start();
    wait_until("the warning to clear", minutes(1), || {
        refresh(&browser);
        browser.count(".banner") == 0
    });
    assert_eq!(browser.texts(".origin .pill"), ["Paused"]);
}
