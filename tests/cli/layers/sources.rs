//! The paths that each module of src/ names. Test code is left out.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// `["agent", "sampler"]`.
pub type ModulePath = Vec<String>;

/// Each module, with the paths in it. Those into the crate are absolute, and begin with `crate`.
pub fn read(src: &Path) -> BTreeMap<ModulePath, Vec<ModulePath>> {
    let mut modules = BTreeMap::new();
    let mut pending = vec![ModulePath::new()];
    while let Some(module) = pending.pop() {
        let base = src.join(module.join("/"));
        let files = ["lib.rs", "mod.rs"].map(|name| base.join(name));
        let text = (files.iter().chain([&base.with_extension("rs")]))
            .find_map(|file| fs::read_to_string(file).ok())
            .unwrap_or_else(|| panic!("no file for the module {module:?}"));
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let children = children(code);
        let absolute = |path: ModulePath| {
            let ups = path.iter().take_while(|name| *name == "super").count();
            let rest = &path[ups + usize::from(path[0] == "self")..];
            if ups == 0 && path[0] != "self" && !children.contains(&path[0]) {
                return path;
            }
            let from = &module[..module.len().saturating_sub(ups)];
            [&["crate".to_owned()], from, rest].concat()
        };
        let paths = paths(code).into_iter().map(absolute).collect();
        pending.extend(children.into_iter().map(|c| [&module[..], &[c]].concat()));
        modules.insert(module, paths);
    }
    modules
}

fn children(code: &str) -> Vec<String> {
    let lines = || code.lines();
    let child = |(before, line): (&str, &str)| {
        let (visibility, name) = line.strip_suffix(';')?.split_once("mod ")?;
        let is_for_tests = before.starts_with("#[cfg(") && before.contains("test");
        let is_item = visibility.is_empty() || visibility.starts_with("pub");
        (is_item && !is_for_tests).then(|| name.to_owned())
    };
    let before = [""].into_iter().chain(lines());
    before.zip(lines()).filter_map(child).collect()
}

/// Every `a::b`, with `a::{b, c::d}` spelt out.
fn paths(code: &str) -> Vec<ModulePath> {
    let lines = code.lines().map(str::trim_start);
    let code: Vec<_> = lines.filter(|line| !line.starts_with("//")).collect();
    let code = code.join(" ");
    let (mut rest, mut found) = (code.as_str(), Vec::new());
    while let Some(start) = rest.find(is_in_name) {
        rest = read_tree(&rest[start..], Vec::new(), &mut found);
    }
    found.retain(|path| path.len() > 1);
    found
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn read_tree<'a>(text: &'a str, mut path: ModulePath, found: &mut Vec<ModulePath>) -> &'a str {
    if let Some(mut rest) = text.strip_prefix('{') {
        loop {
            rest = read_tree(rest.trim_start(), path.clone(), found);
            let Some(end) = rest.find([',', '}']) else {
                return "";
            };
            if rest[end..].starts_with('}') {
                return &rest[end + 1..];
            }
            rest = &rest[end + 1..];
        }
    }
    let (name, rest) = text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()));
    path.extend((!name.is_empty()).then(|| name.to_owned()));
    match rest.strip_prefix("::") {
        Some(rest) => read_tree(rest, path, found),
        None => {
            found.push(path);
            rest
        }
    }
}
