//! The promises of commit 3617ce3 that need other programs. The rest are in tests/cli/compatibility.rs.

use serde_json::Value;

use super::recommend::backfill::{Container, Store};
use super::recommend::blocks::Samples;
use crate::support::promises::{check_promises, fields};
use crate::support::{repo, run, tool};

#[test]
#[ignore = "needs Prometheus"]
fn fields_of_recommend() {
    let mut samples = Samples::new();
    Container {
        cpu_limit: Some(1.0),
        ..Container::new("shop", "web-0")
    }
    .write_agent(&mut samples, "StatefulSet", "web");
    Container::new("shop", "api-0").write_agent(&mut samples, "StatefulSet", "api");
    let rows = Store::new(samples).rows(&["--cpu-limit"]).0;
    check_promises("recommend", &fields("recommend", &rows.into())).unwrap();
}

#[test]
#[ignore = "needs helm"]
fn the_chart_has_and_takes_every_value() {
    let saved = repo("tests/fixtures/compatibility/values.yaml");
    let read = |path| serde_saphyr::from_str::<Value>(&std::fs::read_to_string(path).unwrap());
    let (then, now) = (
        read(saved.clone()),
        read(repo("daemonset/chart/values.yaml")),
    );
    assert_has_keys(&now.unwrap(), &then.unwrap(), "");
    run(tool("helm")
        .args(["template", "cgsight"])
        .arg(repo("daemonset/chart"))
        .arg("--values")
        .arg(saved));
}

fn assert_has_keys(now: &Value, then: &Value, path: &str) {
    for (key, value) in then.as_object().into_iter().flatten() {
        let path = format!("{path}.{key}");
        let kept = now.get(key).unwrap_or_else(|| panic!("{path} is lost"));
        assert_has_keys(kept, value, &path);
    }
}
