//! A Git repository in a temporary folder.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{cgsight, lab_dir, outcome, run, tool};

pub const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: first, image: app}
        - name: app
          image: app
          resources:
            requests: {memory: 64Mi}
            limits: {memory: 64Mi}
";

pub struct Repository(TempDir);

impl Repository {
    pub fn of(files: &[(&str, &str)]) -> Self {
        let repository = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            let path = repository.0.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        repository.run("git", &["init", "-q"]);
        repository.run("git", &["add", "-A"]);
        repository
    }

    pub fn command(&self, mut command: Command) -> Command {
        let (tools, path) = (
            lab_dir().display().to_string(),
            std::env::var("PATH").unwrap(),
        );
        command.current_dir(self.0.path());
        command.env("PATH", format!("{tools}/k8s/bin:{tools}/tools/bin:{path}"));
        command
    }

    #[track_caller]
    pub fn run(&self, program: &str, args: &[&str]) -> String {
        run(self.command(tool(program)).args(args))
    }

    pub fn cgsight(&self, args: &[&str]) -> (i32, String, String) {
        outcome(self.command(cgsight()).args(args))
    }

    /// The name of each changed file, then its lines that went and came.
    pub fn changes(&self) -> Vec<String> {
        let diff = self.run("git", &["diff", "-U0", "--no-prefix"]);
        let lines = diff
            .lines()
            .filter(|it| it.starts_with(['+', '-']) && !it.starts_with("---"));
        lines
            .map(|it| it.trim_start_matches("+++ ").into())
            .collect()
    }
}
