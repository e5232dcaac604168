//! The agent on the real kernel, over cgroups that the tests make themselves.
//!
//! The kubelet removes what it does not know from its own tree, so these live in a tree beside
//! it, read by an agent of their own.

mod faults;
mod oom;

use serde_json::Value;

use crate::support::{Scrape, binary, lab, minutes, repo, try_run, wait_for};

const URL: &str = "http://127.0.0.1:9754";

pub struct Stage {
    driver: &'static str,
}

impl Stage {
    /// `driver` is `systemd` or `cgroupfs`: who makes and removes the cgroups, and how they are named.
    pub fn new(driver: &'static str) -> Self {
        static COPY: std::sync::Once = std::sync::Once::new();
        COPY.call_once(|| {
            lab::ssh("systemctl stop staged-agent 2>/dev/null; mkdir -p /opt/staged");
            lab::put(&binary(), "/opt/staged/cgsight");
            lab::put(&repo("tests/real/staged/stage.sh"), "/opt/staged/stage.sh");
        });
        let stage = Self { driver };
        stage.sh("clear_stage; make_stage");
        stage
    }

    /// Runs a script with the functions of stage.sh.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        lab::ssh(&self.script(script))
    }

    fn script(&self, script: &str) -> String {
        format!(
            "set -e; driver={}; . /opt/staged/stage.sh; {script}",
            self.driver
        )
    }

    fn try_get(&self, path: &str) -> Result<String, String> {
        try_run(lab::command().args(["ssh", &format!("curl -sSf --compressed '{URL}{path}'")]))
    }

    pub fn scrape(&self) -> Result<Scrape, String> {
        self.try_get("/metrics").map(|text| Scrape::parse(&text))
    }

    /// Waits until one series satisfies `is_right`.
    #[track_caller]
    pub fn await_value(
        &self,
        name: &str,
        labels: &[(&str, &str)],
        is_right: impl Fn(f64) -> bool,
    ) -> f64 {
        wait_for(name, minutes(2), || {
            let value = self.scrape()?.value(name, labels)?;
            if is_right(value) {
                Ok(value)
            } else {
                Err(format!("it is {value}"))
            }
        })
    }

    pub fn incidents(&self, query: &str) -> Vec<Value> {
        serde_json::from_str(&self.try_get(&format!("/api/v1/incidents?{query}")).unwrap()).unwrap()
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{:?}",
                try_run(lab::command().args(["ssh", "tail /tmp/staged.log"]))
            );
        }
        let _ = try_run(lab::command().args(["ssh", &self.script("clear_stage")]));
    }
}
