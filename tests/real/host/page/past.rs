//! Going back in time, in an agent's state directory and in a recording.

use std::fs;
use std::path::Path;

use bytes::Buf;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{MEMORY, hostile_node};
use crate::support::page::{open_workload, serve, serve_on};
use crate::support::{
    Browser, Daemon, LAB_RECORDING, cgsight, free_port, minutes, try_get, wait_for, wait_until,
};

const DAY: i64 = 86_400;

#[test]
#[ignore = "needs Chromium"]
fn it_goes_back_to_a_stored_time_and_through_a_recording() {
    let browser = Browser::start();
    an_earlier_run_of_the_agent(&browser);
    a_recording(&browser);
}

fn go_to(browser: &Browser, time: Timestamp) {
    browser.click(".rewind");
    browser.find("#time");
    let typed = json!(time.strftime("%FT%T").to_string());
    browser.each(
        "#time",
        &format!("[it.value = {typed}, it.dispatchEvent(new Event('input'))]"),
    );
    browser.click("form.past button");
}

/// Starts an agent with a container of this size, and gives a time by which it has sampled for a few seconds.
fn storing_agent(dir: &Path, port: u16, mib: u64) -> (Daemon, String, Timestamp) {
    hostile_node(dir, mib);
    let flags = "--cgroup-root cgroup --pods-file pods.json --state-dir state";
    let (agent, url) = serve_on(port, cgsight().args(flags.split(' ')).current_dir(dir));
    let sampled = wait_for("samples", minutes(1), || {
        let route = format!("{url}api/v1/samples?step=1s&window=5s");
        let series: Value = serde_json::from_str(&try_get(&route)?).unwrap();
        let own = series.as_array().unwrap().iter();
        let mut own = own.map(|series| &series["points"][3]);
        let point = own.find(|point| point["working_set_peak_bytes"] == mib << 20);
        let end = point.and_then(|point| point["unix_ms"].as_i64());
        end.ok_or_else(|| series.to_string())
    });
    (agent, url, Timestamp::from_millisecond(sampled).unwrap())
}

/// Sets back the clock in the header of each stored piece, which docs/internals/formats.md lays out.
fn age(state: &Path, by: SignedDuration) {
    for file in fs::read_dir(state).unwrap() {
        let path = file.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        let mut rest = &mut bytes[..];
        while let Some((header, body)) = rest.split_first_chunk_mut::<68>() {
            let zero = (&header[12..]).get_i64_le() - by.as_millis() as i64;
            header[12..20].copy_from_slice(&zero.to_le_bytes());
            let mut checksum = flate2::Crc::new();
            checksum.update(&header[..64]);
            header[64..].copy_from_slice(&checksum.sum().to_le_bytes());
            let length: u32 = [44, 48, 52]
                .map(|at| (&header[at..]).get_u32_le())
                .iter()
                .sum();
            rest = &mut body[length as usize..];
        }
        fs::write(path, bytes).unwrap();
    }
}

fn an_earlier_run_of_the_agent(browser: &Browser) {
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
    let state = dir.path().join("state");
    fs::create_dir(&state).unwrap();
    let (first, url, sampled) = storing_agent(dir.path(), port, 7);
    first.stop();
    // In the middle of a step of any length, and of a day.
    let days = sampled.as_second() / DAY - 3;
    let then = Timestamp::from_second(days * DAY + DAY / 2 + 1047).unwrap();
    age(&state, sampled.duration_since(then));
    let _second = storing_agent(dir.path(), port, 64);

    let (_ui, ui_url) = serve(cgsight().args(["ui", "--agent", &url]));
    for page in [url, ui_url] {
        browser.open(&page);
        browser.click("a[href^='#/workload']");
        browser.wait_for_text("peak 64 MiB");
        browser.click("a[href*='last=all']");
        wait_until("the samples of both runs", minutes(1), || {
            let rises = browser.each("path.working-set", "it.getBoundingClientRect().height > 80");
            rises == [true]
        });
        assert!(browser.texts(".span")[0].contains(" days to "));
        zoom_to_the_oldest_samples(browser, then);

        browser.click("a[href*='last=5m']");
        go_to(browser, then);
        let text = browser.wait_for_text("peak 7 MiB");
        assert!(text.contains("settings may have changed since"), "{text}");
        assert_eq!(browser.texts(".origin .pill"), ["The past"]);
        browser.click(".tools a");
        browser.wait_for_text("peak 64 MiB");
        assert_eq!(browser.complaints(), json!([]));
    }
    go_to(browser, "2001-01-01T00:00:00Z".parse().unwrap());
    assert_eq!(browser.each("#time", "it.validity.rangeUnderflow"), [true]);
    browser.press("#time", "\u{e00c}");
    assert_eq!(browser.count("#time"), 0);
    browser.evaluate("location.hash += '&at=2001-01-01T00:00:00Z'");
    browser.find(".banner.problem");
    assert_eq!(browser.count(".replica"), 0);
}

fn zoom_to_the_oldest_samples(browser: &Browser, then: Timestamp) {
    let left = -browser.each(MEMORY, "it.clientWidth")[0].as_i64().unwrap() as i32 / 2;
    for _ in 0..4 {
        browser.point(MEMORY, left + 20, Some(left - 20));
    }
    browser.wait_for_text(&format!("to {}", then.strftime("%-d %b")));
    browser.wait_for_text("in steps of 100 ms");
    browser.point(MEMORY, 0, None);
    browser.wait_for_text("working set 7 MiB");
}

fn a_recording(browser: &Browser) {
    let (_ui, url) = serve(cgsight().args(["ui", "--recording", LAB_RECORDING]));
    browser.open(&url);
    open_workload(browser, "oom");
    browser.wait_for_text("restarted 3 times");
    go_to(browser, "2026-12-25T09:35:00Z".parse().unwrap());
    browser.wait_for_text("saw 2 OOM kills");
    browser.click(".tools a");
    browser.wait_for_text("End of the recording");
    browser.wait_for_text("saw 3 OOM kills");
}
