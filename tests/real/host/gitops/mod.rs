//! `--write` and `--patch-dir`, with the real `kubectl` and `helm`.

mod helm;
mod kustomize;
pub mod repository;
mod variables;

use super::recommend::backfill::{Container, MIB, Store};
use super::recommend::blocks::{DAY, END, END_TEXT, Samples};
use repository::Repository;

/// A day in which `web` of `shop` uses a tenth of its request of a core, and has a limit of 1 GiB.
fn oversized() -> Store {
    let mut samples = Samples::new();
    let container = Container {
        life: END - DAY..=END,
        ..Container::new("shop", "web")
    };
    container.write_agent(&mut samples, "Deployment", "web");
    Store::new(samples)
}

/// A day at whose end `web` of `shop` is OOM-killed at its limit of 64 MiB.
fn killed() -> Store {
    let mut samples = Samples::new();
    let container = Container {
        life: END - DAY..=END,
        cpu_request: 0.11,
        memory: |_| 60.0 * MIB,
        memory_size: 64.0 * MIB,
        ..Container::new("shop", "web")
    };
    container.write_agent(&mut samples, "Deployment", "web");
    let kills = container.gauge(|at| f64::from(at > END - 3600));
    samples.add(
        "cgsight_container_oom_incidents_total",
        &container.labels(),
        kills,
    );
    Store::new(samples)
}

impl Repository {
    /// Writes the advice for that kill twice. Returns the status and stderr.
    fn cure(&self, path: &str) -> (i32, String) {
        let store = killed();
        let (status, _, stderr) = self.recommend(&store, &["--write", path]);
        let first = self.changes();
        self.recommend(&store, &["--write", path]);
        assert_eq!(self.changes(), first, "a second run changes nothing");
        (status, stderr)
    }

    fn recommend(&self, store: &Store, args: &[&str]) -> (i32, String, String) {
        let own = [
            "recommend",
            "--prometheus",
            &store.url,
            "--end",
            END_TEXT,
            "--window=1d",
        ];
        self.cgsight(&[&own, args].concat())
    }
}
