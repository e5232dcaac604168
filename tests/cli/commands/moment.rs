//! A recording and the API server's objects, as `explain` takes them.

use std::fs::File;
use std::path::Path;

use serde_json::Value;
use tempfile::NamedTempFile;

use super::{json_of, run};

pub struct Moment {
    /// The flags that choose the pods.
    pub scope: String,
    /// The flag, or nothing if only the objects were saved.
    pub recording: String,
    pub objects: NamedTempFile,
}

impl Moment {
    /// `name` is in tests/fixtures, without its endings.
    pub fn of(name: &str, scope: &str) -> Self {
        let path = format!("tests/fixtures/{name}");
        let packed = File::open(format!("{path}.json.gz")).unwrap();
        let mut objects = NamedTempFile::new().unwrap();
        std::io::copy(&mut flate2::read::GzDecoder::new(packed), &mut objects).unwrap();
        let recording = Some(format!("{path}.cgsight")).filter(|it| Path::new(it).exists());
        Self {
            scope: scope.to_owned(),
            recording: recording.map_or(String::new(), |it| format!("--recording {it}")),
            objects,
        }
    }

    /// Of tests/lab/on-call.yaml: `staged` is before any advice was applied, and `cured` after.
    /// `blind` has what was not seen.
    pub fn named(name: &str) -> Self {
        let scope = if name == "blind" {
            "-n blind"
        } else {
            "-n on-call"
        };
        Self::of(&format!("on-call/{name}"), scope)
    }

    /// With its objects changed.
    pub fn edited(self, edit: impl FnOnce(&mut Vec<Value>)) -> Self {
        let mut list: Value = serde_json::from_reader(self.objects.reopen().unwrap()).unwrap();
        edit(list["items"].as_array_mut().unwrap());
        std::fs::write(&self.objects, list.to_string()).unwrap();
        self
    }

    pub fn explain(&self, args: &str) -> String {
        let objects = self.objects.path().display();
        let line = format!(
            "explain {} {} --objects {objects} {args}",
            self.scope, self.recording
        );
        Vec::from_iter(line.split_whitespace()).join(" ")
    }

    /// The worst pod of each workload.
    pub fn pod(&self, args: &str) -> Value {
        json_of(&self.explain(args))["pods"][0].take()
    }

    /// The first line of the text, and all of it with lines unwrapped.
    pub fn text(&self, target: &str) -> (String, String) {
        let (_, text, error) = run(&self.explain(target));
        let first = text.lines().next().expect(&error).to_owned();
        (first, Vec::from_iter(text.split_whitespace()).join(" "))
    }

    /// The lines of `-o patch` that a shell would run.
    pub fn commands(&self, target: &str) -> Vec<String> {
        let (_, script, _) = run(&self.explain(&format!("{target} -o patch")));
        script
            .lines()
            .filter(|it| it.starts_with("kubectl"))
            .map(String::from)
            .collect()
    }
}
