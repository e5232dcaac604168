//! Finding and opening the files to read.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{Inventory, Location, Problem};
use crate::model::text;

const MAX_FILE_BYTES: u64 = 64 << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const TEMPLATE_EXTENSIONS: [&str; 7] = ["jsonnet", "cue", "j2", "jinja", "tmpl", "tpl", "gotmpl"];

/// The file that marks a directory as source, what the directory is, and the command that builds it.
#[rustfmt::skip]
const SOURCES: [(&str, &str, &str); 4] = [
    ("Chart.yaml", "a Helm chart", "helm template"),
    ("kustomization.yaml", "a kustomization", "kubectl kustomize"),
    ("kustomization.yml", "a kustomization", "kubectl kustomize"),
    ("Kustomization", "a kustomization", "kubectl kustomize"),
];

impl Inventory {
    /// Reads a file, `-` for standard input, or the YAML and JSON files under a directory.
    pub fn read_path(&mut self, path: &Path, excluded: &[String]) {
        if excluded.iter().any(|pattern| ends_like(path, pattern)) {
            return;
        }
        if path == Path::new("-") {
            self.read_stream("<stdin>", Ok(io::stdin().lock()));
        } else if path.is_dir() {
            self.read_directory(path, excluded);
        } else {
            self.read_stream(&path.display().to_string(), File::open(path));
        }
    }

    /// Hidden entries and links to directories are left out, so a walk always ends.
    fn read_directory(&mut self, directory: &Path, excluded: &[String]) {
        let name = directory.display().to_string();
        let is_marked = |marker| directory.join(marker).is_file();
        if let Some((_, what, command)) = SOURCES.into_iter().find(|source| is_marked(source.0)) {
            let advice = format!("pipe `{command}` of it into `cgsight check -`, or --exclude it");
            return self.refuse(&name, format!("this is {what}; render it first: {advice}"));
        }
        let list = || {
            fs::read_dir(directory)?
                .map(|entry| Ok(entry?.path()))
                .collect::<io::Result<_>>()
        };
        let mut paths: Vec<PathBuf> = match list() {
            Ok(paths) => paths,
            Err(error) => return self.refuse(&name, format!("cannot read it: {error}")),
        };
        paths.retain(|path| {
            let name = path.file_name().unwrap_or_default();
            !name.as_encoded_bytes().starts_with(b".")
                && !excluded.iter().any(|pattern| ends_like(path, pattern))
        });
        paths.sort();
        for path in paths {
            let extension = path.extension().unwrap_or_default();
            let is_among = |all: &[&str]| all.iter().any(|it| extension.eq_ignore_ascii_case(it));
            let is_broken_link = !path.exists();
            if path.is_dir() && !path.is_symlink() {
                self.read_directory(&path, excluded);
            } else if is_among(&TEMPLATE_EXTENSIONS) || path.ends_with("helmfile.yaml") {
                self.unread_templates.push(path.display().to_string());
            } else if is_among(&EXTENSIONS) && (path.is_file() || is_broken_link) {
                self.read_stream(&path.display().to_string(), File::open(&path));
            }
        }
    }

    fn read_stream(&mut self, file: &str, stream: io::Result<impl Read>) {
        match stream.and_then(|stream| text::read_text_limited(stream, MAX_FILE_BYTES)) {
            Ok(text) => self.read_text(file, &text),
            Err(error) => self.refuse(file, format!("cannot read it: {error}")),
        }
    }

    fn refuse(&mut self, file: &str, message: String) {
        let (file, line) = (file.into(), None);
        let location = Location { file, line };
        self.problems.push(Problem { location, message });
    }
}

/// Whether the last names of `path` are those of `pattern`, in which `*` stands for any part of a name.
fn ends_like(path: &Path, pattern: &str) -> bool {
    let mut names = path.iter().rev().map(|name| name.to_string_lossy());
    let parts = pattern.rsplit('/');
    let mut parts = parts
        .filter(|part| !matches!(*part, "" | "." | "**"))
        .peekable();
    parts.peek().is_some() && parts.all(|part| names.next().is_some_and(|name| fits(&name, part)))
}

fn fits(name: &str, pattern: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else {
        return name == pattern;
    };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name
        .strip_prefix(first)
        .and_then(|it| it.strip_suffix(last));
    let left = |inner| {
        let mut pieces = middle.split('*');
        pieces.try_fold(inner, |left: &str, piece| Some(left.split_once(piece)?.1))
    };
    inner.and_then(left).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_matched_against_the_end_of_a_path() {
        let path = Path::new("./deploy/charts/shop-values.yaml");
        for yes in [
            "*.yaml",
            "charts/*",
            "./deploy/*/s*-*.yaml",
            "**/shop-values.yaml",
        ] {
            assert!(ends_like(path, yes), "{yes}");
        }
        for no in ["", "values.yaml", "deploy/*.yaml", "s*x*.yaml"] {
            assert!(!ends_like(path, no), "{no}");
        }
    }
}
