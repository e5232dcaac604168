//! Moving about in the page, by link, keyboard and phone, and what it says beside a verdict.

use serde_json::json;

use super::is_in_sight;
use super::recorded::Page;
use crate::support::Browser;

const SHIFT_TAB: &str = "\u{e008}\u{e004}";

#[test]
#[ignore = "needs Chromium"]
fn links_and_keys_keep_the_readers_place() {
    let browser = Browser::start();
    let page = Page::of(&browser, None);
    the_filter_takes_a_container_and_an_incident(&browser);
    more_is_shown_under_the_focus(&browser);
    an_incident_opens_on_its_chart_and_back_returns(&browser, &page);
    close_kills_do_not_overprint(&browser, &page);
    the_focus_stays_clear_of_the_header(&browser);
    rewinding(&browser, &page);
    sliders(&browser, &page);
}

fn the_filter_takes_a_container_and_an_incident(browser: &Browser) {
    browser.find(".trouble");
    for (filter, found) in [
        ("resizer", &["thumbnails"][..]),
        ("OOM kill", &["payments", "thumbnails"]),
    ] {
        browser.type_into("#filter", filter);
        let mut listed = browser.texts(".trouble b");
        listed.sort();
        assert_eq!(listed, found, "{filter}");
    }
    browser.evaluate("location.hash = '#/'");
}

fn more_is_shown_under_the_focus(browser: &Browser) {
    browser.find(".more");
    while browser.count(".more") > 0 {
        browser.press(".more", "\n");
    }
    assert_eq!(browser.count(".incident:focus"), 1);
    let times = browser.texts(".incident small");
    assert!(
        times
            .iter()
            .any(|it| it.ends_with("for 14 s until 20:49:50")),
        "{times:?}"
    );
}

fn an_incident_opens_on_its_chart_and_back_returns(browser: &Browser, page: &Page) {
    browser.each(".incident:last-child", "it.scrollIntoView()");
    let place = browser.evaluate("scrollY");
    assert!(place.as_f64() > Some(100.0));
    browser.each(".incident:last-child", "it.click()");
    page.reads("h1", &["checkout"]);
    browser.find(".replica path.cpu");
    assert!(is_in_sight(browser, ".plot"));
    browser.evaluate("history.back()");
    browser.find(".trouble");
    browser.settle();
    assert_eq!(browser.evaluate("scrollY"), place);
}

fn close_kills_do_not_overprint(browser: &Browser, page: &Page) {
    page.shows("shop/Deployment/payments&last=all", &[], &["OOM kill"]);
    assert_eq!(browser.count(".chosen .exhibit line.kill"), 5);
    let edges = "(({left, right}) => [left, right])(it.getBoundingClientRect())";
    let labels = json!(browser.each(".chosen .exhibit text.mark:not(:empty)", edges));
    let mut labels: Vec<[f64; 2]> = serde_json::from_value(labels).unwrap();
    labels.sort_by(|a, b| a[0].total_cmp(&b[0]));
    assert!(
        labels.len() > 1 && labels.as_flattened().is_sorted(),
        "{labels:?}"
    );
}

fn the_focus_stays_clear_of_the_header(browser: &Browser) {
    browser.each(".incident:last-child", "it.focus()");
    let header = browser.each(".frame", "it.getBoundingClientRect().bottom")[0].as_f64();
    for _ in 0..24 {
        browser.press(":focus", SHIFT_TAB);
        let top = browser.each("main :focus", "it.getBoundingClientRect().top");
        assert!(top[0].as_f64() >= header, "{top:?} is under {header:?}");
    }
    assert!(browser.evaluate("scrollY").as_f64() > Some(0.0));
}

fn rewinding(browser: &Browser, page: &Page) {
    page.open("shop/Deployment/thumbnails&at=2026-12-31T20:44:30Z");
    page.reads(".why", &["saw 1 OOM kill"]);
    assert!(!browser.text().contains("restarted"));

    browser.evaluate("location.hash = '#/'");
    browser.click(".rewind");
    let set = |time: &str| {
        browser.find("#time");
        let typed = format!("[it.value = {time}, it.dispatchEvent(new Event('input'))]");
        browser.each("#time", &typed);
        browser.click("form.past button");
    };
    set("'123456-01-01T00:00:00'");
    assert_eq!(browser.each("#time", "it.validity.rangeOverflow"), [true]);
    set("it.min");
    page.reads(".origin", &["Recording", "31 Dec 2026 20:42:4"]);
    assert_eq!(
        (browser.count(".rewind"), browser.count(".banner.problem")),
        (1, 0)
    );
    assert_eq!(browser.complaints(), json!([]));

    browser.evaluate("location.hash = '#/workload?namespace=shop&kind=Deployment&name=nope'");
    page.reads("h1", &["There is nothing to show"]);
    let text = browser.text();
    assert!(!text.contains(['`']) && !text.contains("400"), "{text}");
}

fn sliders(browser: &Browser, page: &Page) {
    page.open("shop/Deployment/cart");
    page.reads("output", &["It has no CPU limit"]);
    page.open("shop/Deployment/checkout");
    page.reads("output", &["Today's limit"]);
    browser.evaluate("getSelection().selectAllChildren(document.querySelector('output'))");
    browser.each(".slider button:last-child", "it.click()");
    page.reads("output", &["A limit of 2.8 cores"]);
    page.open("shop/Deployment/search");
    page.reads("p.what-if", &["backlog"]);
    assert_eq!(browser.count(".track"), 0);
}

#[test]
#[ignore = "needs Chromium"]
fn names_as_long_as_those_of_eks_fit_a_phone() {
    let browser = Browser::start();
    let page = Page::of(&browser, Some("on-call/evicting"));
    let show = |view: &str, width: u32, table: &str| {
        let screen =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500});
        browser.devtools("Emulation.setDeviceMetricsOverride", screen);
        browser.open(&format!("{}#/{view}", page.url));
        browser.find(table);
        assert_eq!(
            browser.evaluate("document.documentElement.scrollWidth"),
            width
        );
    };
    let is_across = |selector: &str| {
        let test =
            "(({left, right}) => left >= 0 && right <= innerWidth)(it.getBoundingClientRect())";
        browser.each(selector, test).iter().all(|it| it == true)
    };
    show("nodes", 1280, "td .pill");
    assert!(is_across("td"));
    show("nodes", 390, "td .pill");
    assert!(is_across("td .pill"));

    show("node", 390, "[aria-label='Eviction order']");
    browser.wait_for_text("is available, and the threshold is 100 MiB");
    browser.each(".scroll", "it.scrollLeft = 9999");
    assert!(is_across("td:first-child a") && is_across("td:last-child"));
}

#[test]
#[ignore = "needs Chromium"]
fn a_kill_is_told_as_one_story() {
    let browser = Browser::start();
    let page = Page::of(&browser, Some("on-call/staged"));
    for pod in ["shared", "too-small"] {
        page.shows(
            &format!("on-call/Pod/{pod}"),
            &["OOM-killed"],
            &["OOM kill"],
        );
        let text = browser.text();
        for wrong in [
            "Nothing is failing",
            "does not yet say",
            "heap 0 B",
            "anonymous 0 B",
        ] {
            assert!(!text.contains(wrong), "{wrong}\n{text}");
        }
    }
}
