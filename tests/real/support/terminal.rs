//! A real terminal: a tmux server of the test's own.

use std::process::Command;

use tempfile::TempDir;

use super::{minutes, run, tool, try_run, wait_for};

pub struct Terminal {
    dir: TempDir,
}

impl Terminal {
    /// Runs a shell command, and keeps the screen when it ends.
    pub fn start(command: &str, columns: u16, lines: u16) -> Self {
        let terminal = Self {
            dir: tempfile::tempdir().unwrap(),
        };
        let script = format!("{command}; echo \"exit status $?\"; exec sleep 600");
        let size = [
            "-x".to_owned(),
            columns.to_string(),
            "-y".to_owned(),
            lines.to_string(),
        ];
        run(terminal
            .tmux()
            .args(["new-session", "-d"])
            .args(size)
            .arg(script));
        terminal
    }

    fn tmux(&self) -> Command {
        let mut tmux = tool("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"])
            .arg(self.dir.path().join("socket"));
        tmux
    }

    pub fn press(&self, keys: &[&str]) {
        run(self.tmux().arg("send-keys").args(keys));
    }

    pub fn resize(&self, columns: u16, lines: u16) {
        run(self.tmux().args([
            "resize-window",
            "-x",
            &columns.to_string(),
            "-y",
            &lines.to_string(),
        ]));
    }

    /// Returns the screen once it satisfies `condition`.
    #[track_caller]
    pub fn wait(&self, what: &str, condition: impl Fn(&str) -> bool) -> String {
        wait_for(what, minutes(1), || {
            let screen = run(self.tmux().args(["capture-pane", "-p"]));
            if condition(&screen) {
                Ok(screen)
            } else {
                Err(format!("the screen shows\n{screen}"))
            }
        })
    }

    #[track_caller]
    pub fn wait_for_text(&self, text: &str) -> String {
        self.wait(text, |screen| screen.contains(text))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = try_run(self.tmux().arg("kill-server"));
    }
}
