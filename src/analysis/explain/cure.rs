//! Whether a change has cured a container: it must have run past the point at which it failed.

use jiff::{SignedDuration, Timestamp};

use super::timeline::{Outcome, Timeline};
use crate::model::text::{cpu_amount, size};

/// Runs differ, so one has outlasted another only with this much to spare.
const LONGER: f64 = 1.5;
/// A sample can hold parts of two periods, and so a little more than the limit.
const BURST: f64 = 1.2;
const SPARE: SignedDuration = SignedDuration::from_secs(10);

/// How far a container had got when it failed.
#[derive(Clone, Copy, Default)]
pub struct Failure {
    pub time: Option<Timestamp>,
    /// When that run had begun.
    pub started: Option<Timestamp>,
    /// The limit that it was killed at.
    pub memory_bytes: Option<u64>,
    /// The limit that held it.
    pub cpu_cores: Option<f64>,
    /// A probe failed, so being ready is getting further.
    pub was_unready: bool,
    /// A leak reaches a higher limit too, this many times later.
    pub delay: Option<f64>,
}

/// `change` is one sentence on what happened, and on what was changed since.
pub fn judge(timeline: &Timeline, change: String, failure: Failure) -> Outcome {
    match proof(timeline, failure) {
        Some(proof) => Outcome::Cured(format!("{change} {proof}")),
        None => Outcome::Untested(change),
    }
}

fn proof(timeline: &Timeline, failure: Failure) -> Option<String> {
    let (clock, present) = (timeline.clock, timeline.present());
    let is_later = |started: Option<Timestamp>| started > failure.time;
    let exit = present.and_then(|spec| spec.last_exit.as_ref());
    if exit.is_some_and(|exit| {
        exit.code == 0 && !super::timeline::is_oom(exit) && is_later(exit.started)
    }) {
        return Some("It has since run to its end.".to_owned());
    }
    let started = present
        .and_then(|spec| spec.started)
        .filter(|&it| is_later(Some(it)));
    let peak = timeline.container.firm_peak_bytes();
    let passed = failure.memory_bytes.filter(|_| failure.delay.is_none());
    if let Some(peak) = peak.filter(|&peak| passed.is_some_and(|limit| peak > limit)) {
        return Some(format!("It has since reached {}, and lived.", size(peak)));
    }
    let burst = timeline.container.cpu_peak_since_resize();
    if let Some(burst) =
        burst.filter(|&it| failure.cpu_cores.is_some_and(|limit| it > BURST * limit))
    {
        return Some(format!("It has since used up to {}.", cpu_amount(burst)));
    }
    let lasted = failure.time?.duration_since(failure.started?);
    let needed = lasted.as_secs_f64() * LONGER * failure.delay.unwrap_or(1.0) + SPARE.as_secs_f64();
    let is_ready = failure.was_unready && present.is_some_and(|spec| spec.is_ready == Some(true));
    let started = started.filter(|&it| {
        let age = clock.now.duration_since(it);
        age.as_secs_f64() > needed || (is_ready && age > lasted)
    })?;
    let peak = peak.filter(|_| failure.memory_bytes.is_some());
    let peak = peak.map(|peak| format!(", with a peak of {}", size(peak)));
    Some(format!(
        "It has since run for {}{}.",
        clock.age(started),
        peak.unwrap_or_default()
    ))
}
