//! Edits that are proved, and how they are shown and made.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use similar::TextDiff;
use tempfile::NamedTempFile;

use super::files::{Edits, Files};
use super::{Refusal, Target, yaml};
use crate::analysis::advice::patch;

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// With the names of the files.
    Edited(Vec<String>),
    AlreadyThere,
    Refused(Refusal),
}

pub struct Plan {
    /// For each target that has advice.
    pub outcomes: Vec<(Target, Outcome)>,
    files: Vec<EditedFile>,
}

struct EditedFile {
    path: PathBuf,
    name: String,
    before: String,
    after: String,
}

impl Plan {
    pub(super) fn new(files: &Files, edits: Edits, outcomes: Vec<(Target, Outcome)>) -> Self {
        let file = |(path, after): (PathBuf, _)| EditedFile {
            name: files.name(&path),
            before: files.text(&path, &Edits::new()).into(),
            path,
            after,
        };
        Self {
            outcomes,
            files: edits.into_iter().map(file).collect(),
        }
    }

    pub fn refusals(&self) -> impl Iterator<Item = (&Target, &str)> {
        self.outcomes
            .iter()
            .filter_map(|(target, outcome)| match outcome {
                Outcome::Refused(why) => Some((target, &why[..])),
                _ => None,
            })
    }

    /// For `git apply`, at the repository's root.
    pub fn diff(&self) -> String {
        let of_file = |file: &EditedFile| {
            let (old, new) = (format!("a/{}", file.name), format!("b/{}", file.name));
            let diff = TextDiff::from_lines(&file.before, &file.after);
            diff.unified_diff().header(&old, &new).to_string()
        };
        self.files.iter().map(of_file).collect()
    }

    /// No file is replaced until the new text of every one is on disk beside it.
    pub fn write(&self) -> anyhow::Result<()> {
        let failed = |file: &EditedFile| format!("cannot write {}", file.path.display());
        let mut ready = Vec::new();
        for file in &self.files {
            ready.push(file.prepare().with_context(|| failed(file))?);
        }
        for (file, new) in self.files.iter().zip(ready) {
            new.persist(&file.path).with_context(|| failed(file))?;
        }
        Ok(())
    }
}

impl EditedFile {
    fn prepare(&self) -> anyhow::Result<NamedTempFile> {
        ensure!(
            fs::read_to_string(&self.path)? == self.before,
            "it changed meanwhile; run this again"
        );
        let permissions = fs::metadata(&self.path)?.permissions();
        ensure!(!permissions.readonly(), "it is read-only");
        let mut new = NamedTempFile::new_in(self.path.parent().unwrap_or(&self.path))?;
        new.write_all(self.after.as_bytes())?;
        new.as_file().set_permissions(permissions)?;
        new.as_file().sync_all()?;
        Ok(new)
    }
}

impl Target {
    /// The part of the pod's spec to set by hand, in which a null removes a value.
    pub fn lines_to_paste(&self) -> String {
        yaml::to_text(&patch::of_pod_spec(std::slice::from_ref(&self.change)))
    }
}
