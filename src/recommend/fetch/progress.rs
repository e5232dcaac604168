//! How far a long run has got: a bar on a terminal, and a line now and then in a log.

use std::cell::Cell;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::model::text;

const BETWEEN_LINES: Duration = Duration::from_secs(30);

pub struct Progress {
    bar: ProgressBar,
    last_line: Cell<Instant>,
}

impl Progress {
    pub fn new() -> Self {
        let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
        if let Ok(style) = ProgressStyle::with_template("{msg} {wide_bar} {percent}% ({eta} left)")
        {
            bar.set_style(style);
        }
        Self {
            bar,
            last_line: Instant::now().into(),
        }
    }

    pub fn begin(&self, phase: &'static str, length: usize) {
        self.bar.set_message(phase);
        self.bar.set_length(length as u64);
        self.bar.reset();
    }

    pub fn advance(&self, done: usize) {
        self.bar.inc(done as u64);
        if self.bar.is_hidden() && self.last_line.get().elapsed() >= BETWEEN_LINES {
            self.last_line.set(Instant::now());
            let length = self.bar.length().unwrap_or(0).max(1);
            let share = text::percent(self.bar.position() as f64 / length as f64);
            let _ = writeln!(io::stderr(), "{}: {share}", self.bar.message());
        }
    }
}
