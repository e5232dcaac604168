//! Each view of the demo, against what the commands say of it.

use serde_json::{Value, json};

use crate::support::page::{END_KEY, open_workload, serve};
use crate::support::{Browser, cgsight, outcome};

/// The pool that is throttled at a low mean use.
const POOL: &str = "checkout";

fn command(args: &[&str]) -> String {
    outcome(cgsight().args(args).arg("--demo")).1
}

fn json_of(args: &[&str]) -> Value {
    serde_json::from_str(&command(&[args, &["-o", "json"]].concat())).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn every_view_says_what_the_commands_say() {
    let (_ui, url) = serve(cgsight().args(["ui", "--demo"]));
    let browser = Browser::start();
    browser.open(&url);
    the_list(&browser);
    a_workload(&browser);
    a_link_opens_the_same(&browser);
    the_node(&browser);

    let own = format!(
        "(entry) => entry.name.startsWith({})",
        json!(url.split('?').next())
    );
    assert_eq!(browser.evaluate("location.href.includes('token')"), false);
    let loaded = format!("performance.getEntriesByType('resource').every({own})");
    assert_eq!(browser.evaluate(&loaded), true);
    assert_eq!(browser.complaints(), json!([]));

    browser.evaluate("location.hash = '#/node?node=nope'");
    browser.wait_for_text("This is node worker-1, and not nope");
    assert_eq!(browser.texts("h1"), ["There is nothing to show"]);
}

fn the_list(browser: &Browser) {
    browser.find(".trouble");
    assert_eq!(browser.texts(".origin .pill"), ["End of the recording"]);
    let mut pods = json_of(&["explain"])["pods"].as_array().unwrap().clone();
    pods.dedup_by_key(|pod| pod["workload"].clone());
    assert_eq!(pods.len(), 6);
    let row = "[it.querySelector('b').textContent, it.lastChild.textContent]";
    let told = pods
        .iter()
        .map(|pod| json!([pod["workload"]["name"], pod["summary"]]));
    assert_eq!(browser.each(".trouble .row", row), Vec::from_iter(told));
    assert!(browser.texts(".chip b").contains(&"web".to_owned()));

    browser.type_into("#filter", "no-such-name");
    let text = browser.wait_for_text("No workload matches the filter");
    assert!(
        text.contains("None of the latest") && !text.contains("None since"),
        "{text}"
    );
    for filter in ["checkout-7d9f8b6c4-q8w4z", "deploy/checkout -n shop", POOL] {
        browser.type_into("#filter", filter);
        assert_eq!(browser.texts(".trouble b"), [POOL], "{filter}");
    }
}

fn a_workload(browser: &Browser) {
    open_workload(browser, POOL);
    let target = format!("deploy/{POOL}");
    let pods = json_of(&["explain", &target])["pods"].take();
    assert_eq!(
        browser.count(".replica"),
        pods.as_array().unwrap().len() as u64
    );
    let (text, finding) = (browser.text(), &pods[0]["findings"][0]);
    for part in ["evidence", "advice"] {
        assert!(text.contains(finding[part][0].as_str().unwrap()), "{text}");
    }
    let (script, patches) = (
        command(&["explain", &target, "-o", "patch"]),
        browser.texts(".command pre"),
    );
    assert!(patches[0].starts_with("kubectl patch pod"));
    for line in patches.iter().flat_map(|patch| patch.lines()) {
        assert!(script.contains(line), "{line}\n{script}");
    }
    assert!(
        patches[0].lines().all(|line| line.contains("2800m")),
        "{patches:?}"
    );
    assert!(browser.texts(".manifest pre")[0].contains(r#"cpu: "2800m""#));
    assert_eq!(copied(browser, ".command .copy"), patches[0]);

    browser.find(".replica path.stall");
    assert!(browser.texts("output")[0].starts_with("Today's limit of"));
    browser.click(".slider button:last-child");
    browser.wait_for_text("A limit of 2.8 cores would have delayed about 0.4% of its work");
    assert!(text.contains("0.4% at 2.8"), "{text}");
    browser.press(".track input", END_KEY);
    browser.wait_for_text("would have delayed next to none of its work");
    browser.find(".replica line.tried");

    browser.evaluate("getSelection().selectAllChildren(document.querySelector('.why h2'))");
    let other = browser.texts(".replica h3 a");
    browser.each(".replica h3 a", "it.click()");
    browser.wait_for_text("which is worse off");
    assert_eq!(browser.texts(".why h2"), other);
    assert_eq!(browser.texts(".command pre"), patches);
}

fn copied(browser: &Browser, button: &str) -> String {
    let permissions = json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]});
    browser.devtools("Browser.grantPermissions", permissions);
    browser.click(button);
    browser.wait_for_text("Copied");
    let text = browser.evaluate("navigator.clipboard.readText()");
    text.as_str().unwrap().to_owned()
}

fn a_link_opens_the_same(browser: &Browser) {
    browser.point(".plot", -20, Some(20));
    browser.wait_for_text("in steps of 100 ms");
    let shown = || browser.texts(".span, output, .verdict");
    let (before, link) = (shown(), copied(browser, ".tools .copy"));
    browser.open("about:blank");
    browser.open(&link);
    browser.find(".replica path.cpu");
    assert_eq!(shown(), before);
}

fn the_node(browser: &Browser) {
    browser.press(".tab:last-child", "\n");
    browser.press("td a", "\n");
    let text = browser.wait_for_text("Where the capacity went");
    assert!(text.contains("Memory QoS"), "{text}");
    let report = json_of(&["node"]);
    let name = |pod: &Value| {
        ["namespace", "pod"]
            .map(|part| pod[part].as_str().unwrap())
            .join("/")
    };
    let order = Vec::from_iter(
        report["eviction_order"]
            .as_array()
            .unwrap()
            .iter()
            .map(name),
    );
    browser.click("[aria-label='Eviction order'] + .more");
    browser.settle();
    assert_eq!(browser.texts("[aria-label='Eviction order'] a"), order);
    let printed = command(&["node"]);
    for figure in browser.texts(".capacity dd b") {
        assert!(printed.contains(&figure), "{figure}\n{printed}");
    }
    assert_eq!(browser.count("[data-key='In trouble on this node'] a"), 6);
}
