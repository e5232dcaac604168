//! Which files each kustomization reads, and which of them are one overlay's own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::files::{self, Files};
use super::{object, yaml};

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The lists whose entries may be folders.
const INCLUDES: [&str; 6] = [
    "resources",
    "bases",
    "components",
    "transformers",
    "generators",
    "validators",
];

pub struct Kustomization {
    pub file: PathBuf,
    /// Its own file too. By the names that it uses, which may be links.
    pub files: BTreeSet<PathBuf>,
    pub inflates_charts: bool,
    /// It has nothing but a list of what to include.
    only_gathers: bool,
    children: Vec<PathBuf>,
}

/// By folder.
pub struct Graph(BTreeMap<PathBuf, Kustomization>);

impl Graph {
    pub fn of(files: &Files) -> Self {
        let mut graph = BTreeMap::new();
        let named = files
            .yaml
            .keys()
            .filter(|path| NAMES.iter().any(|it| path.ends_with(it)));
        let mut folders = Vec::from_iter(named.filter_map(|it| it.parent()).map(PathBuf::from));
        while let Some(folder) = folders.pop() {
            if !graph.contains_key(&folder)
                && let Some(found) = read(&folder)
            {
                folders.extend(found.children.iter().cloned());
                graph.insert(folder, found);
            }
        }
        Self(graph)
    }

    pub fn get(&self, folder: &Path) -> Option<&Kustomization> {
        self.0.get(folder)
    }

    /// Those that no other includes.
    pub fn roots<'a>(&'a self, files: &'a Files) -> impl Iterator<Item = &'a PathBuf> {
        let included = BTreeSet::from_iter(self.0.values().flat_map(|it| &it.children));
        self.0.keys().filter(move |&folder| {
            !included.contains(folder)
                && object::kind(files.first(&self.0[folder].file)) != "Component"
        })
    }

    /// It and all that it includes, the innermost first. One that is included twice is listed twice.
    pub fn closure(&self, folder: &Path) -> Vec<&Kustomization> {
        let mut found = Vec::new();
        self.walk(folder, &mut Vec::new(), &|_, _| true, &mut found);
        found
    }

    /// The closure without its bases, which are there to be shared even while one overlay uses them.
    pub fn overlay(&self, folder: &Path) -> Vec<&Kustomization> {
        let is_own = |parent: &Path, child: &Path| {
            let way = child
                .components()
                .zip(parent.components().map(Some).chain(std::iter::repeat(None)));
            let mut new = way.skip_while(|(ours, theirs)| Some(*ours) == *theirs);
            let is_base =
                new.any(|(name, _)| matches!(name.as_os_str().to_str(), Some("base" | "bases")));
            !is_base && (child.starts_with(parent) || self.0[parent].only_gathers)
        };
        let mut found = Vec::new();
        self.walk(folder, &mut Vec::new(), &is_own, &mut found);
        found
    }

    fn walk<'a>(
        &'a self,
        folder: &Path,
        above: &mut Vec<PathBuf>,
        enters: &dyn Fn(&Path, &Path) -> bool,
        found: &mut Vec<&'a Kustomization>,
    ) {
        const MAX_INCLUDED: usize = 10_000;
        let is_new = !above.iter().any(|it| it == folder) && found.len() < MAX_INCLUDED;
        let Some(kustomization) = self.0.get(folder).filter(|_| is_new) else {
            return;
        };
        above.push(folder.into());
        for child in kustomization
            .children
            .iter()
            .filter(|child| enters(folder, child))
        {
            self.walk(child, above, enters, found);
        }
        above.pop();
        found.push(kustomization);
    }
}

fn read(folder: &Path) -> Option<Kustomization> {
    let file = NAMES
        .iter()
        .map(|name| folder.join(name))
        .find(|it| it.is_file())?;
    let data = first_document(&file);
    let is_listing =
        |key: &String| matches!(&key[..], "apiVersion" | "kind" | "resources" | "bases");
    let mut found = Kustomization {
        files: BTreeSet::from([file.clone()]),
        file,
        inflates_charts: !data["helmCharts"].is_null(),
        only_gathers: data.as_object().is_some_and(|it| it.keys().all(is_listing)),
        children: Vec::new(),
    };
    found.files.extend(named_files(folder, &data));
    for list in INCLUDES {
        let entries = data[list]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        for path in entries.map(|entry| joined(folder, entry)) {
            if path.is_dir() {
                found.children.extend(fs::canonicalize(&path));
                found.files.insert(path);
            } else if list != "resources" && path.is_file() {
                found
                    .files
                    .extend(named_files(folder, &first_document(&path)));
            }
        }
    }
    if found.inflates_charts {
        let home = object::stated(&data, "/helmGlobals/chartHome").unwrap_or("charts");
        for chart in object::items(&data, "/helmCharts") {
            found.files.extend(files::under(
                &joined(folder, home).join(object::text(chart, "/name")),
            ));
        }
    }
    Some(found)
}

/// It may be outside the repository, where nothing has been read.
fn first_document(path: &Path) -> Value {
    let documents = yaml::documents(&fs::read_to_string(path).unwrap_or_default());
    documents.into_iter().flatten().next().unwrap_or_default()
}

/// Many fields name files, alone or as `key=file`, so any text that is a file's name counts.
fn named_files(folder: &Path, data: &Value) -> Vec<PathBuf> {
    match data {
        Value::Array(items) => items
            .iter()
            .flat_map(|it| named_files(folder, it))
            .collect(),
        Value::Object(map) => map
            .values()
            .flat_map(|it| named_files(folder, it))
            .collect(),
        Value::String(text) => {
            let name = text
                .rsplit('=')
                .next()
                .filter(|name| !name.starts_with('/'));
            Vec::from_iter(
                name.map(|name| joined(folder, name))
                    .filter(|it| it.is_file()),
            )
        }
        _ => Vec::new(),
    }
}

/// With no `..` left in it.
pub fn joined(folder: &Path, relative: &str) -> PathBuf {
    let mut path = folder.to_path_buf();
    for component in Path::new(relative).components() {
        match component {
            Component::ParentDir => drop(path.pop()),
            Component::CurDir => {}
            name => path.push(name),
        }
    }
    path
}
