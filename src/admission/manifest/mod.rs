//! Reading Kubernetes objects from YAML and JSON, keeping the line of every field.

mod decode;
mod inventory;
mod node;
mod workload;
mod yaml;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use inventory::{Inventory, Key, Object};
pub use node::Node;
pub use workload::{Claim, Workload};

use crate::model::text;

/// Stands for the file of objects that were read from a cluster, which have no line either.
pub const CLUSTER: &str = "<cluster>";
const MAX_FILE_BYTES: u64 = 64 << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// A line of a file, or the whole file.
#[derive(Clone, Debug, Serialize)]
pub struct Location {
    pub file: String,
    pub line: Option<usize>,
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// Input that could not be read. It costs only its own object, document or file.
#[derive(Debug, Serialize)]
pub struct Problem {
    #[serde(flatten)]
    pub location: Location,
    pub message: String,
}

impl Inventory {
    /// Reads a file, `-` for standard input, or the YAML and JSON files under a directory.
    pub fn read_path(&mut self, path: &Path) {
        if path == Path::new("-") {
            self.read_stream("<stdin>", Ok(io::stdin().lock()));
        } else if path.is_dir() {
            self.read_directory(path);
        } else {
            self.read_stream(&path.display().to_string(), File::open(path));
        }
    }

    /// Hidden entries and links to directories are left out, so a walk always ends.
    fn read_directory(&mut self, directory: &Path) {
        let list = || {
            fs::read_dir(directory)?
                .map(|entry| Ok(entry?.path()))
                .collect::<io::Result<_>>()
        };
        let mut paths: Vec<PathBuf> = match list() {
            Ok(paths) => paths,
            Err(error) => return self.unreadable(&directory.display().to_string(), &error),
        };
        paths.retain(|path| {
            path.file_name()
                .is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
        });
        paths.sort();
        for path in paths {
            let extension = path.extension().unwrap_or_default();
            let is_manifest = EXTENSIONS
                .iter()
                .any(|known| extension.eq_ignore_ascii_case(known));
            let is_broken_link = !path.exists();
            if (path.is_dir() && !path.is_symlink())
                || (is_manifest && (path.is_file() || is_broken_link))
            {
                self.read_path(&path);
            }
        }
    }

    fn read_stream(&mut self, file: &str, stream: io::Result<impl Read>) {
        match stream.and_then(|stream| text::read_text_limited(stream, MAX_FILE_BYTES)) {
            Ok(text) => self.read_text(file, &text),
            Err(error) => self.unreadable(file, &error),
        }
    }

    fn unreadable(&mut self, file: &str, error: &io::Error) {
        self.problems.push(Problem {
            location: Location {
                file: file.into(),
                line: None,
            },
            message: format!("cannot read it: {error}"),
        });
    }
}
