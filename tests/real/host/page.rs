//! The web page, and the file that `explain -o html` saves, in Chromium.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use serde_json::json;

use crate::support::outcome;
use crate::support::{
    Browser, Daemon, cgsight, free_port, minutes, repo, try_get, wait_for, wait_until,
};

const MARKUP: &str = "</script><img src=x onerror=alert(1)><marquee>&amp;";

/// Starts `cgsight ARGS --listen …`, and returns it with its URL.
fn serve(args: &[&str]) -> (Daemon, String) {
    let address = format!("127.0.0.1:{}", free_port());
    let daemon = Daemon::spawn(cgsight().args(args).args(["--listen", &address]));
    wait_for("the server", minutes(1), || {
        try_get(&format!("http://{address}/readyz"))
    });
    (daemon, format!("http://{address}/"))
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_draws_the_demo_with_nothing_from_elsewhere() {
    let (demo, url) = serve(&["demo"]);
    let browser = Browser::start();
    browser.open(&url);
    let text = browser.wait_for_text("default/throttled/app");
    assert!(
        text.contains("recording")
            && text.contains("OOM-killed at its own memory limit of 128 MiB"),
        "{text}"
    );
    assert_eq!(
        browser.count(".container svg"),
        2 * browser.count(".container")
    );
    assert!(
        browser.count(".container path.memory") >= 9 && browser.count(".incident path.kill") == 1
    );
    let loaded =
        browser.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)");
    assert!(
        loaded
            .as_array()
            .unwrap()
            .iter()
            .all(|name| name.as_str().unwrap().starts_with(&url)),
        "{loaded}"
    );
    assert_eq!(browser.complaints(), json!([]));

    browser.type_into("#filter", "spiky");
    wait_until("one container", minutes(1), || {
        browser.count(".container") == 1
    });
    drop(demo);
    browser.wait_for_text("Cannot read the agent");
}

/// A tree with one container, and a pod list that names it with markup.
fn hostile_node(dir: &Path) {
    let (uid, id) = ("0a1b2c3d-0000-4000-8000-000000000001", "ab".repeat(32));
    let container = dir.join(format!("cgroup/kubepods/pod{uid}/{id}"));
    fs::create_dir_all(&container).unwrap();
    let files = [
        ("cgroup.controllers", "cpu memory\n"),
        ("cgroup.events", "populated 1\n"),
        ("cpu.stat", "usage_usec 5000\n"),
        ("memory.current", "1048576\n"),
        ("memory.stat", "anon 1048576\nfile 0\ninactive_file 0\n"),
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

#[test]
#[ignore = "needs Chromium"]
fn the_page_asks_for_the_token_and_markup_in_a_name_stays_text() {
    let dir = tempfile::tempdir().unwrap();
    let path = |name: &str| dir.path().join(name).display().to_string();
    hostile_node(dir.path());
    fs::write(path("token"), "sesame\n").unwrap();
    let (_agent, url) = serve(&[
        "--cgroup-root",
        &path("cgroup"),
        "--pods-file",
        &path("pods.json"),
        "--bearer-token-file",
        &path("token"),
    ]);
    let browser = Browser::start();
    browser.open(&url);
    browser.wait_for_text("asks for its bearer token");
    browser.type_into("#token", "wrong\n");
    browser.wait_for_text("refused that token");
    browser.type_into("#token", "sesame\n");
    browser.wait_for_text(&[MARKUP; 3].join("/"));
    assert_eq!(browser.count("img, marquee"), 0);
}

#[test]
#[ignore = "needs Chromium"]
fn a_saved_post_mortem_stands_alone_and_markup_in_a_name_stays_text() {
    let dir = tempfile::tempdir().unwrap();
    let (recording, page) = (
        dir.path().join("hostile.cgsight"),
        dir.path().join("oom.html"),
    );
    let mut lines = String::new();
    flate2::read::GzDecoder::new(fs::File::open(repo("src/client/demo.cgsight")).unwrap())
        .read_to_string(&mut lines)
        .unwrap();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    for place in [r#""name":"app"#, r#""container":"app"#, "default/oom/app"] {
        lines = lines.replace(place, &place.replace("app", MARKUP));
    }
    encoder.write_all(lines.as_bytes()).unwrap();
    fs::write(&recording, encoder.finish().unwrap()).unwrap();
    fs::write(
        &page,
        outcome(
            cgsight()
                .args(["explain", "oom", "-o", "html", "--recording"])
                .arg(recording),
        )
        .1,
    )
    .unwrap();

    let browser = Browser::start();
    browser.open(&format!("file://{}", page.display()));
    let text = browser.wait_for_text(&format!("OOM-killed: {MARKUP} was OOM-killed"));
    assert!(
        text.contains("What to change") && text.contains(&format!("default/oom/{MARKUP}")),
        "{text}"
    );
    assert!(
        browser.count(".incident path.memory") > 0 && browser.count(".container path.kill") > 0
    );
    assert_eq!(browser.count("img, marquee"), 0);
    assert_eq!(
        browser.evaluate("performance.getEntriesByType('resource').length"),
        0
    );
    assert_eq!(browser.complaints(), json!([]));
}
