//! The first view, on an agent whose answers the test sets.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::page::{refresh, serve};
use crate::support::{Browser, LAB_RECORDING, cgsight, get, relay};

#[test]
#[ignore = "needs Chromium"]
fn it_is_worst_first_holds_still_and_dates_old_kills() {
    let (_recording, url) =
        serve(cgsight().args(["demo", "--at=-1ms", "--recording", LAB_RECORDING]));
    let mut digest: Value = serde_json::from_str(&get(&format!("{url}ui/digest"))).unwrap();
    digest["stamp"]["recording"] = Value::Null;
    digest["stamp"]["time"] = json!("2026-12-28T10:00:00Z");
    let pod = |name: &str| {
        let mut pods = digest["pods"].as_array().unwrap().iter();
        pods.find(|pod| pod["pod"] == name).unwrap().clone()
    };
    let (throttled, healthy) = (pod("throttled"), pod("guaranteed"));
    let digest = Arc::new(Mutex::new(digest));
    let served = Arc::clone(&digest);
    let port = relay::start(move |_| Some(served.lock().unwrap().to_string()));
    let (_ui, url) = serve(cgsight().args(["ui", "--agent", &format!("http://127.0.0.1:{port}")]));
    let browser = Browser::start();
    browser.open(&url);
    browser.wait_for_text("25 Dec 2026 09:35:17 UTC, 3 days ago");

    let order_with = |stalled: [(&str, u8); 2]| {
        let pods = stalled.map(|(name, percent)| {
            let mut pod = throttled.clone();
            pod["workload"]["name"] = json!(name);
            pod["rank"]["unhindered_percent"] = json!(100 - percent);
            pod
        });
        digest.lock().unwrap()["pods"] = json!(pods);
        refresh(&browser);
        browser.texts(".trouble b")
    };
    assert_eq!(order_with([("a", 75), ("b", 95)]), ["b", "a"]);
    assert_eq!(order_with([("a", 91), ("b", 90)]), ["b", "a"]);
    assert_eq!(order_with([("a", 95), ("b", 75)]), ["a", "b"]);

    digest.lock().unwrap()["pods"] = json!([healthy]);
    refresh(&browser);
    assert_eq!(browser.texts("h1"), ["No trouble in what was seen"]);
    digest.lock().unwrap()["coverage"]["from"] = json!("2026-12-24T00:00:00Z");
    refresh(&browser);
    assert_eq!(browser.texts("h1"), ["Nothing is wrong"]);
    digest.lock().unwrap()["capacity"]["is_under_pressure"] = json!(true);
    refresh(&browser);
    assert_eq!(browser.texts("h1"), ["1 node is evicting pods"]);
    assert_eq!(browser.count(".evicting a[href^='#/node']"), 1);
    let whole = std::mem::take(&mut *digest.lock().unwrap());
    refresh(&browser);
    assert_eq!(browser.texts(".origin .pill"), ["Out of date"]);
    *digest.lock().unwrap() = whole;
    digest.lock().unwrap()["capacity"]["is_under_pressure"] = json!(false);
    refresh(&browser);
    let whole = std::mem::take(&mut *digest.lock().unwrap());
    refresh(&browser);
    assert_eq!(
        browser.evaluate("document.title"),
        "Its present state is not known · cgsight"
    );
    *digest.lock().unwrap() = whole;
    let gap = json!({"from": "2026-12-25T09:10:00Z", "until": "2026-12-25T09:20:00Z"});
    digest.lock().unwrap()["coverage"]["gaps"] = json!([gap]);
    refresh(&browser);
    assert_eq!(browser.texts("h1"), ["No trouble in what was seen"]);
    browser.wait_for_text("not watching from 2026-12-25 09:10:00 UTC");
}
