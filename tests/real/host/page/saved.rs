//! The file that `explain -o html` saves.

use std::fs;
use std::io::{Read, Write};

use serde_json::json;

use super::MARKUP;
use crate::support::{Browser, LAB_RECORDING, cgsight, outcome};

#[test]
#[ignore = "needs Chromium"]
fn a_saved_post_mortem_stands_alone_and_markup_in_a_name_stays_text() {
    let dir = tempfile::tempdir().unwrap();
    let (recording, page) = (
        dir.path().join("hostile.cgsight"),
        dir.path().join("oom.html"),
    );
    let mut lines = String::new();
    flate2::read::GzDecoder::new(fs::File::open(LAB_RECORDING).unwrap())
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
    let text = browser.wait_for_text(&format!("{MARKUP} was OOM-killed"));
    assert!(
        text.contains("What to change") && text.contains(&format!("default/oom/{MARKUP}")),
        "{text}"
    );
    assert!(
        browser.count(".replica path.working-set") > 0 && browser.count(".replica line.kill") > 0
    );
    // Its latest run is idle, and its earlier ones were not.
    assert!(!text.contains("mean 0"), "{text}");
    assert_eq!(browser.count("img, marquee"), 0);
    assert_eq!(
        browser.evaluate("performance.getEntriesByType('resource').length"),
        0
    );
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
#[ignore = "needs Chromium"]
fn it_has_the_total_that_did_the_killing_and_offers_only_the_time_that_it_holds() {
    let (dir, browser) = (tempfile::tempdir().unwrap(), Browser::start());
    let open = |name: &str, source: &[&str]| {
        let file = dir.path().join(format!("{name}.html"));
        let saved = outcome(cgsight().args(["explain", "-o", "html"]).args(source)).1;
        fs::write(&file, saved).unwrap();
        browser.open(&format!("file://{}#/?last=all", file.display()));
        browser.find(".exhibit path.working-set");
    };
    open(
        "shared",
        &[
            "shared",
            "--recording",
            "tests/fixtures/on-call/staged.cgsight",
        ],
    );
    assert_eq!(browser.texts(".replica h4")[0], "The whole pod");
    assert!(browser.texts(".exhibit")[0].contains("limit 160 MiB"));
    open("cart", &["deploy/cart", "--demo"]);
    assert!(browser.texts(".span")[0].starts_with("5 min to"));
}
