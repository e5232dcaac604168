//! The layout of src/ is the one that docs/architecture.md draws.

mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use sources::ModulePath;

type Modules = BTreeMap<ModulePath, Vec<ModulePath>>;

/// What would make a pure group depend on a command line, a cluster or I/O.
const FORBIDDEN: [(&str, &[&str]); 2] = [
    ("model", &["clap", "kube", "tokio", "std::fs", "std::net"]),
    ("analysis", &["kube", "tokio", "std::fs", "std::net"]),
];

fn modules() -> Modules {
    sources::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"))
}

/// Each group, top first, with those that it may use.
fn diagram() -> Vec<(&'static str, Vec<&'static str>)> {
    let page = include_str!("../../../docs/architecture.md");
    let section = page.split("\n## ").find(|text| text.starts_with("Layers"));
    let drawing = section.unwrap().split("```").nth(1).unwrap();
    let group = |line: &'static str| {
        let mut words = line.split_whitespace().filter(|word| *word != "─►");
        Some((words.next()?, words.collect()))
    };
    drawing.lines().skip(1).filter_map(group).collect()
}

#[test]
fn the_diagram_has_every_group_and_points_only_down() {
    let (diagram, modules) = (diagram(), modules());
    let groups: Vec<_> = diagram.iter().map(|(group, _)| *group).collect();
    let in_src = modules.keys().filter_map(|module| module.first());
    assert_eq!(
        BTreeSet::from_iter(groups.iter().copied()),
        in_src.map(String::as_str).collect()
    );
    for (at, (group, uses)) in diagram.iter().enumerate() {
        let is_below = |used| groups[at + 1..].contains(used);
        assert!(uses.iter().all(is_below), "{group} points up: {uses:?}");
    }
}

#[test]
fn no_import_goes_against_the_layers() {
    let allowed = BTreeMap::from_iter(diagram());
    let forbidden = BTreeMap::from(FORBIDDEN);
    let mut faults = BTreeSet::new();
    for (module, paths) in &modules() {
        let Some(group) = module.first().map(String::as_str) else {
            continue;
        };
        for path in paths {
            let written = path.join("::");
            let is_fault = if path[0] == "crate" {
                path[1] != group && !allowed[group].contains(&path[1].as_str())
            } else {
                let mut names = forbidden.get(group).copied().unwrap_or_default().iter();
                names.any(|name| format!("{written}::").starts_with(&format!("{name}::")))
            };
            faults.extend(is_fault.then(|| format!("{} uses {written}", module.join("::"))));
        }
    }
    assert!(faults.is_empty(), "see docs/architecture.md: {faults:#?}");
}

/// The module that defines what `path` names, through any `use` that passes it on.
fn home(modules: &Modules, path: &[String]) -> ModulePath {
    let is_module = |length: &usize| modules.contains_key(&path[..*length]);
    let (module, item) = path.split_at((0..=path.len()).rfind(is_module).unwrap());
    let passed_on = modules[module].iter().find(|other| {
        other[0] == "crate" && other.last() == item.first() && other[1..].starts_with(module)
    });
    match passed_on {
        Some(other) if modules.contains_key(&other[1..module.len() + 2]) => {
            home(modules, &other[1..])
        }
        _ => module.to_vec(),
    }
}

/// The edges between modules of one parent that lie on a cycle, each with a path that makes it.
fn cycles(modules: &Modules) -> Vec<String> {
    let mut edges = BTreeMap::new();
    for (from, paths) in modules {
        for path in paths.iter().filter(|path| path[0] == "crate") {
            let to = home(modules, &path[1..]);
            if let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) {
                let edge = (from[..=fork].join("::"), to[..=fork].join("::"));
                edges.insert(edge, path.join("::"));
            }
        }
    }
    let reaches = |start: &String, goal: &String| {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(at) = pending.pop() {
            let next = edges.keys().filter(|(from, _)| from == at);
            pending.extend(next.map(|(_, to)| to).filter(|to| seen.insert(*to)));
        }
        seen.contains(goal)
    };
    (edges.iter().filter(|((from, to), _)| reaches(to, from)))
        .map(|((from, to), path)| format!("{from} -> {to}, by {path}"))
        .collect()
}

#[test]
fn sibling_modules_form_no_cycle() {
    let cycles = cycles(&modules());
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn a_cycle_is_found_however_it_is_spelt() {
    let src = tempfile::tempdir().unwrap();
    for (file, code) in [
        (
            "lib.rs",
            "mod a;\nmod b;\npub mod c;\nmod d;\npub use a::A;",
        ),
        ("a.rs", "use crate::{\n    b::{self, B as C}\n};"),
        ("b.rs", "fn f() { super::c::g::<u8>() }"),
        ("c.rs", "use super::A;\n// crate::d::D"),
        ("d.rs", "use crate::c::C;"),
    ] {
        std::fs::write(src.path().join(file), code).unwrap();
    }
    assert_eq!(
        cycles(&sources::read(src.path())),
        [
            "a -> b, by crate::b::B",
            "b -> c, by crate::c::g",
            "c -> a, by crate::A"
        ]
    );
}
