//! The YAML of a repository, as it is on disk and as it would be after edits.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::Value;

use super::{Refusal, yaml};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_ENTRIES: usize = 500_000;
pub const CHART: &str = "Chart.yaml";
pub const CHART_VALUES: &str = "values.yaml";

/// The new text of each file that has one.
pub type Edits = BTreeMap<PathBuf, String>;
/// Edits that are made together or not at all.
pub type Attempt = Vec<(PathBuf, yaml::Edit)>;

pub fn changed<'a>(before: &Edits, after: &'a Edits) -> impl Iterator<Item = &'a PathBuf> {
    after
        .keys()
        .filter(|&path| before.get(path) != after.get(path))
}

pub struct File {
    pub text: String,
    pub documents: Vec<Value>,
}

/// Every path is absolute, with links resolved.
pub struct Files {
    /// What may be edited: a folder or one file.
    pub scope: PathBuf,
    pub root: PathBuf,
    pub yaml: BTreeMap<PathBuf, File>,
    pub charts: BTreeSet<PathBuf>,
    /// Files in scope that could not be read, and why.
    pub unread: Vec<Refusal>,
    entries: usize,
}

impl Files {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let scope =
            fs::canonicalize(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut files = Self {
            root: root_of(&scope).into(),
            scope,
            yaml: BTreeMap::new(),
            charts: BTreeSet::new(),
            unread: Vec::new(),
            entries: 0,
        };
        files.read_directory(&files.root.clone())?;
        Ok(files)
    }

    fn read_directory(&mut self, directory: &Path) -> anyhow::Result<()> {
        let is_chart = directory.join(CHART).is_file();
        self.charts.extend(is_chart.then(|| directory.into()));
        let failed = || format!("cannot read {}", directory.display());
        for entry in fs::read_dir(directory).with_context(failed)? {
            let entry = entry.with_context(failed)?;
            let (path, kind, name) = (entry.path(), entry.file_type()?, entry.file_name());
            self.entries += 1;
            ensure!(
                self.entries <= MAX_ENTRIES,
                "{} has more files than the limit of {MAX_ENTRIES}",
                self.root.display()
            );
            let name = name.to_string_lossy();
            let is_of_chart =
                is_chart && matches!(&*name, "templates" | "charts" | "crds" | "ci" | "tests");
            let is_passed_over =
                name == ".git" || name == "node_modules" || path.join(".git").exists();
            let extension = name.rsplit('.').next().unwrap_or_default();
            if kind.is_dir() && !is_of_chart && (!is_passed_over || self.scope.starts_with(&path)) {
                self.read_directory(&path)?;
            } else if kind.is_file()
                && matches!(extension, "yaml" | "yml" | "json" | "Kustomization")
            {
                match read_file(&path) {
                    Ok(file) => drop(self.yaml.insert(path, file)),
                    Err(why) if self.may_edit(&path) => {
                        self.unread
                            .push(format!("{} was not read: {why}", self.name(&path)));
                    }
                    Err(_) => {}
                }
            }
        }
        Ok(())
    }

    pub fn may_edit(&self, path: &Path) -> bool {
        path.starts_with(&self.scope)
    }

    /// From the repository's root, as Git names it.
    pub fn name(&self, path: &Path) -> String {
        let name = path.strip_prefix(&self.root).unwrap_or(path);
        let name = Some(name).filter(|it| !it.as_os_str().is_empty());
        name.unwrap_or(Path::new(".")).display().to_string()
    }

    pub fn documents(&self, path: &Path) -> &[Value] {
        self.yaml.get(path).map_or(&[], |file| &file.documents)
    }

    pub fn first(&self, path: &Path) -> &Value {
        self.documents(path).first().unwrap_or(&Value::Null)
    }

    pub fn text<'a>(&'a self, path: &Path, edits: &'a Edits) -> &'a str {
        let text = edits
            .get(path)
            .or(self.yaml.get(path).map(|file| &file.text));
        text.map_or("", String::as_str)
    }

    pub fn documents_after(&self, path: &Path, edits: &Edits) -> Vec<Value> {
        match edits.get(path) {
            Some(text) => yaml::documents(text).unwrap_or_default(),
            None => self.documents(path).to_vec(),
        }
    }

    pub fn edited(&self, edits: &Edits, attempt: &Attempt) -> Result<Edits, Refusal> {
        let mut edited = edits.clone();
        for path in BTreeSet::from_iter(attempt.iter().map(|(path, _)| path)) {
            let own = attempt.iter().filter(|(its, _)| its == path);
            let own = Vec::from_iter(own.map(|(_, edit)| edit.clone()));
            let text = yaml::edit(self.text(path, edits), &own);
            let text = text.map_err(|error| format!("in {}, {error}", self.name(path)))?;
            edited.insert(path.clone(), text);
        }
        Ok(edited)
    }

    /// What a path from a repository's root, in a Flux or Argo CD object in `folder`, leads to.
    pub fn resolve(&self, folder: &Path, path: &str) -> Option<PathBuf> {
        let path = path.trim_start_matches('/');
        let nearest = folder.ancestors().map(|folder| folder.join(path));
        let mut candidates = [self.root.join(path)].into_iter().chain(nearest);
        candidates.find_map(|path| {
            fs::canonicalize(path)
                .ok()
                .filter(|it| it.starts_with(&self.root))
        })
    }
}

/// With no Git around it, a base's overlays and a file's chart are looked for close by.
fn root_of(scope: &Path) -> &Path {
    let git = scope
        .ancestors()
        .find(|folder| folder.join(".git").exists());
    let folder = scope.parent().filter(|_| scope.is_file()).unwrap_or(scope);
    let is_part = |it: &&Path| {
        ["base", "bases", "overlays"]
            .iter()
            .any(|name| it.ends_with(name))
    };
    let tree = folder
        .ancestors()
        .take(2)
        .find(is_part)
        .and_then(Path::parent);
    git.or(tree).unwrap_or(folder)
}

fn read_file(path: &Path) -> anyhow::Result<File> {
    let is_small = fs::metadata(path)?.len() <= MAX_FILE_BYTES;
    ensure!(
        is_small,
        "it is over the limit of {} MiB",
        MAX_FILE_BYTES >> 20
    );
    let text = fs::read_to_string(path)?;
    let documents = yaml::documents(&text)?;
    Ok(File { text, documents })
}

/// The files at any depth. Links to folders are not followed, so a walk always ends.
pub fn under(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let paths = entries
        .map(|entry| entry.path())
        .filter(|it| !it.ends_with(".git"));
    let expand = |path: PathBuf| match path.is_dir() && !path.is_symlink() {
        true => under(&path),
        false => vec![path],
    };
    paths.flat_map(expand).collect()
}
