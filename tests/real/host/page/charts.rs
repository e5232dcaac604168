//! The timelines, on a recording of the lab's workloads.

use serde_json::json;

use super::{MEMORY, is_in_sight};
use crate::support::page::{LEFT_KEY, refresh, serve};
use crate::support::{Browser, LAB_RECORDING, cgsight};

/// Half a minute after the third kill at 128 MiB.
const AFTER_A_KILL: &str = "2026-12-25T09:35:47Z";

#[test]
#[ignore = "needs Chromium"]
fn they_hold_every_run_and_work_by_keyboard_and_on_a_phone() {
    let (_ui, url) =
        serve(cgsight().args(["ui", "--recording", LAB_RECORDING, "--at", AFTER_A_KILL]));
    let browser = Browser::start();
    let open = |name: &str, span: &str| {
        browser.open(&format!(
            "{url}#/workload?namespace=default&kind=Pod&name={name}&{span}"
        ));
        browser.wait_for_text(&format!("Figures of {name}"));
        browser.find(".replica path.cpu");
    };
    open("oom", "last=1m");
    a_kill_is_not_forgotten(&browser);
    a_refresh_disturbs_nothing(&browser);
    open("throttled", "last=15m");
    steady_work_is_level(&browser);
    a_phone_in_the_dark(&browser);
    assert_eq!(browser.complaints(), json!([]));
}

/// The number in a text such as "peak 127 MiB".
fn number(text: &str) -> f64 {
    let digits: String = text
        .rsplit([' ', 'm'])
        .find(|word| word.parse::<f64>().is_ok())
        .unwrap()
        .into();
    digits.parse().unwrap()
}

fn a_kill_is_not_forgotten(browser: &Browser) {
    let peak = browser.texts("[data-key=Memory] figcaption span").remove(0);
    assert!(peak.ends_with("MiB") && number(&peak) > 120.0, "{peak}");
    let height = |selector| {
        browser.each(selector, "it.getBoundingClientRect().top")[0]
            .as_f64()
            .unwrap()
    };
    let below_limit = height("path.working-set") - height("[data-key=Memory] path.limit");
    assert!(below_limit < 10.0, "{below_limit}");

    assert!(is_in_sight(browser, ".verdict") && is_in_sight(browser, ".death a"));
    assert!(browser.texts(".death")[0].contains("25 Dec 2026 09:35:17 UTC"));
    let kills = browser
        .texts(".incident .pill")
        .into_iter()
        .filter(|kind| kind == "OOM kill");
    assert_eq!(kills.count(), 3);
    browser.click(".death a");
    browser.wait_for_text("to 25 Dec 2026 09:35:22 UTC");
    assert!(is_in_sight(browser, "line.kill"));
    for button in [
        "Zoom in", "Zoom in", "Earlier", "Later", "Zoom out", "Zoom out",
    ] {
        browser.click(&format!("[aria-label='{button}']"));
        browser.settle();
        assert_eq!(
            browser.count("line.kill") == 0,
            button == "Earlier",
            "{button}"
        );
    }
}

fn a_refresh_disturbs_nothing(browser: &Browser) {
    browser.point(MEMORY, 100, None);
    browser.evaluate("getSelection().selectAllChildren(document.querySelector('.verdict'))");
    let state = || {
        (
            browser.texts("figcaption time, .readout"),
            browser.evaluate("`${getSelection()}`"),
        )
    };
    let before = state();
    assert!(before.1.as_str().unwrap().contains("OOM-killed"));
    refresh(browser);
    assert_eq!(state(), before);
    let cursors = browser.each("line.cursor", "it.getAttribute('x1')");
    assert!(
        cursors.len() == 2 && cursors[0] == cursors[1],
        "{cursors:?}"
    );
}

/// It uses all of its 500m, whether a step is longer than a sample or not.
fn steady_work_is_level(browser: &Browser) {
    for _ in 0..3 {
        let mut times = Vec::new();
        for _ in 0..4 {
            browser.press(".plot", LEFT_KEY);
            times.push(browser.texts("figcaption time").remove(0));
            let used = browser.texts(".readout b").remove(0);
            assert!(
                used.ends_with('m') && (300.0..700.0).contains(&number(&used)),
                "{used}"
            );
        }
        assert!(times[3] < times[0], "{times:?}");
        let scale = browser.texts("[data-key=CPU] text.value").remove(2);
        assert!(
            scale.ends_with('m') || number(&scale) <= 2.0,
            "{scale} on a node of 2 CPUs"
        );
        browser.press(".plot", "+");
        refresh(browser);
    }
}

fn a_phone_in_the_dark(browser: &Browser) {
    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    assert_eq!(background(), "rgb(244, 245, 247)");
    let dark = json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]});
    browser.devtools("Emulation.setEmulatedMedia", dark);
    let phone = json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true});
    browser.devtools("Emulation.setDeviceMetricsOverride", phone);
    browser.settle();
    assert_eq!(background(), "rgb(15, 18, 22)");
    assert_eq!(
        browser.evaluate("document.documentElement.scrollWidth"),
        360
    );
    let heights = browser.each(".plot text.value", "it.getBoundingClientRect().height");
    assert!(
        heights.len() == 6 && heights.iter().all(|height| height.as_f64() >= Some(11.0)),
        "{heights:?}"
    );

    let sizes = || browser.each("figure", "[it.offsetWidth, it.offsetHeight]");
    let before = sizes();
    browser.point(MEMORY, -40, None);
    assert_eq!(sizes(), before);
}
