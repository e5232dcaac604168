//! Keeps the tables in docs/metrics.md true. `UPDATE_DOCS=1 cargo test reference` rewrites them.

use std::fmt::Write;

use super::families::Profile;
use super::families::{FAMILIES, Source};
use super::selection::PREFIXES;
use super::{agent, cadvisor, node};

const MARKER: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test reference -->\n";

/// The suffix `_total` tells a counter.
fn meaning(help: &str, is_histogram: bool) -> String {
    format!("{}{help}", if is_histogram { "A histogram. " } else { "" })
}

fn tables() -> Result<String, std::fmt::Error> {
    let mut out = String::from(
        "\n## Containers, pods and other cgroups\n\n\
        Change the prefix for a pod or another cgroup. The second column has the smallest profile that exports it \
        for a container, a pod and another cgroup, or a dash if none does.\n\n\
        | Metric | Profiles | Meaning |\n|---|---|---|\n",
    );
    for family in FAMILIES {
        let profiles = family.profiles.map(|profile| match profile {
            None => "-",
            Some(Profile::Minimal) => "minimal",
            Some(Profile::Default) => "default",
            Some(Profile::Full) => "full",
        });
        let level = family.profiles.iter().position(Option::is_some).unwrap();
        writeln!(
            out,
            "| `{}{}` | {} | {} |",
            PREFIXES[level],
            family.suffix,
            profiles.join("/"),
            meaning(family.help, matches!(family.source, Source::CpuHistogram))
        )?;
    }
    let node = node::FAMILIES
        .iter()
        .map(|(suffix, _, help)| (format!("{}{suffix}", node::PREFIX), false, *help));
    let agent = agent::FAMILIES.iter().map(|(suffix, source, help)| {
        (
            format!("{}{suffix}", agent::PREFIX),
            matches!(source, agent::Source::TickHistogram),
            *help,
        )
    });
    let build = (agent::BUILD_INFO.0.to_owned(), false, agent::BUILD_INFO.1);
    let cadvisor = cadvisor::FAMILIES
        .iter()
        .map(|(name, _, help)| ((*name).to_owned(), false, *help));
    let sections: [(_, Vec<_>); 3] = [
        ("The node", node.collect()),
        ("The agent", [build].into_iter().chain(agent).collect()),
        ("With `--cadvisor-names`", cadvisor.collect()),
    ];
    for (title, rows) in sections {
        writeln!(out, "\n## {title}\n\n| Metric | Meaning |\n|---|---|")?;
        for (name, is_histogram, help) in rows {
            writeln!(out, "| `{name}` | {} |", meaning(help, is_histogram))?;
        }
    }
    Ok(out)
}

#[test]
fn the_reference_lists_every_family() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/metrics.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (prose, listed) = page.split_once(MARKER).unwrap();
    let tables = tables().unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, format!("{prose}{MARKER}{tables}")).unwrap();
    } else {
        assert!(
            listed == tables,
            "docs/metrics.md is out of date; run UPDATE_DOCS=1 cargo test reference"
        );
    }
}

#[test]
fn counters_and_only_counters_end_in_total() {
    for family in FAMILIES {
        let is_counter = matches!(
            family.source,
            Source::Counter(_) | Source::Events(_) | Source::OomIncidents
        );
        assert_eq!(
            is_counter,
            family.suffix.ends_with("_total"),
            "{}",
            family.suffix
        );
    }
}
