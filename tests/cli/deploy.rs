//! That daemonset/ keeps in step with the agent. docs/metrics.md stands for the agent's metrics,
//! since another test holds it to the family table.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

fn read(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The YAML and JSON files of a directory, as one text.
fn read_all(directory: &str) -> String {
    read_each(directory).concat()
}

fn read_each(directory: &str) -> Vec<String> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join(directory)
        .read_dir()
        .unwrap();
    let files = entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file());
    files
        .map(|file| std::fs::read_to_string(file).unwrap())
        .collect()
}

/// What follows `key` on each line that starts with it.
fn values_of<'a>(key: &'a str, yaml: &'a str) -> impl Iterator<Item = &'a str> {
    yaml.lines()
        .filter_map(move |line| line.trim_start().strip_prefix(key))
}

/// The series of a default install: the agent's, and those that the rules record.
fn available_series() -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let mut add = |name: String, meaning: &str| match meaning.starts_with("A histogram") {
        true => names.extend(["bucket", "sum", "count"].map(|part| format!("{name}_{part}"))),
        false => names.extend([name]),
    };
    for row in read("docs/metrics.md").lines() {
        let cells: Vec<_> = row
            .split('|')
            .map(|cell| cell.trim().trim_matches('`'))
            .collect();
        match cells[..] {
            [_, name, profiles, meaning, _] if name.starts_with("cgsight_") => {
                let suffix = name.splitn(3, '_').last().unwrap();
                for (level, profile) in ["container", "pod", "cgroup"]
                    .iter()
                    .zip(profiles.split('/'))
                {
                    if matches!(profile, "minimal" | "default") {
                        add(format!("cgsight_{level}_{suffix}"), meaning);
                    }
                }
            }
            [_, name, meaning, _] if name.contains('_') => add(name.to_owned(), meaning),
            _ => {}
        }
    }
    names.extend(values_of("- record: ", &read_all("daemonset/chart/rules")).map(str::to_owned));
    names
}

fn series_named_in(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':');
    words
        .filter(|word| word.contains("cgsight_"))
        .map(str::to_owned)
        .collect()
}

#[test]
fn rules_and_panels_name_only_series_that_a_default_install_has() {
    let available = available_series();
    assert!(
        !available.contains("cgsight_container_cpu_weight"),
        "the full profile must not count"
    );
    for directory in [
        "daemonset/chart/rules",
        "daemonset/chart/dashboards",
        "daemonset/prometheus/tests",
    ] {
        let named = series_named_in(&read_all(directory));
        assert!(named.len() > 20, "{directory} names only {named:?}");
        let unknown: Vec<_> = named.difference(&available).collect();
        assert!(unknown.is_empty(), "{directory} names {unknown:?}");
    }
}

#[test]
fn every_alert_has_a_runbook_and_a_test() {
    let rules = read_all("daemonset/chart/rules");
    let (runbooks, tests) = (
        read("docs/alerts.md"),
        read_each("daemonset/prometheus/tests"),
    );
    let alerts: BTreeSet<_> = values_of("- alert: ", &rules).collect();
    assert_eq!(alerts, values_of("### ", &runbooks).collect());
    let mut expected = String::new();
    for file in tests {
        let file: Value = serde_saphyr::from_str(&file).unwrap();
        for case in items(&file["tests"]) {
            let firing =
                items(&case["alert_rule_test"]).filter(|it| it["exp_alerts"][0].is_object());
            expected.extend(firing.map(|it| it["alertname"].to_string()));
            let samples = items(&case["promql_expr_test"]).flat_map(|it| items(&it["exp_samples"]));
            expected.extend(samples.filter_map(|it| it["labels"].as_str()));
        }
    }
    for alert in alerts {
        let quoted = format!("\"{alert}\"");
        assert!(
            expected.contains(&quoted),
            "no promtool test expects {alert} to fire"
        );
    }
}

#[test]
fn the_chart_has_the_crates_version() {
    let chart = read("daemonset/chart/Chart.yaml");
    for key in ["version: ", "appVersion: "] {
        assert_eq!(
            values_of(key, &chart).collect::<Vec<_>>(),
            [env!("CARGO_PKG_VERSION")]
        );
    }
}

#[test]
fn the_chart_passes_only_flags_and_variables_that_the_agent_has() {
    let help = Command::new(env!("CARGO_BIN_EXE_cgsight"))
        .args(["agent", "--help"])
        .output()
        .unwrap();
    let help = String::from_utf8(help.stdout).unwrap();
    let template = read("daemonset/chart/templates/daemonset.yaml");
    let flags: Vec<_> = values_of("- --", &template)
        .map(|flag| flag.split('=').next().unwrap())
        .collect();
    assert!(flags.len() > 10, "{flags:?}");
    for flag in flags {
        assert!(
            values_of("--", &help).any(|known| known.split(' ').next() == Some(flag)),
            "--{flag}"
        );
    }
    for variable in values_of("- name: CGSIGHT_", &template) {
        assert!(
            help.contains(&format!("[env: CGSIGHT_{variable}=")),
            "CGSIGHT_{variable}"
        );
    }
}
