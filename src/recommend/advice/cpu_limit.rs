//! The CPU limit, for those who want or must have one.

use super::figures::{CpuAdvice, WhatIf};
use super::{Rules, Subject, Warning, WarningKind, rounded};
use crate::analysis::sizing::{Distribution, round_cores, whole_millicores};
use crate::model::text::{cores, percent};
use crate::recommend::history::{CpuHistory, History};

/// A quota equal to the rate of a busy thread still throttles it now and then.
const BURST_MARGIN: f64 = 1.1;
/// For want of a histogram, bursts are taken to reach this many times the highest step.
const UNSEEN_BURST: f64 = 2.0;
/// With no start in the history, a limit is not cut below this many cores.
const UNSEEN_START: f64 = 0.5;

pub fn advise(
    advice: &mut CpuAdvice,
    request: f64,
    subject: &Subject,
    history: &History,
    rules: &Rules,
) {
    let is_biting = advice.capped || advice.throttle_ratio > Some(rules.throttle_target);
    let ceiling = history.current.cpu_limit.filter(|_| is_biting);
    advice.what_if = what_if(&history.cpu.intervals, ceiling);
    let kept = history.current.cpu_limit.zip(subject.cpu_limit_matters());
    if let Some((today, cause)) = &kept {
        (advice.reasons).push(format!(
            "The limit is neither lowered nor removed, because {cause}."
        ));
        if !is_biting && !rules.wants_cpu_limit {
            advice.limit_cores = Some(today.max(request));
            return;
        }
    } else if !rules.wants_cpu_limit {
        advice.reasons.push(
            "No limit: the request already secures its share, and a limit can only throttle."
                .into(),
        );
        return;
    }
    let (mut limit, reason) = if is_biting {
        from_bursts(&history.cpu)
    } else {
        from_histogram(&advice.what_if, history.cpu.peak, rules.throttle_target)
            .unwrap_or_else(|| from_steps(&history.cpu))
    };
    limit = round_cores(limit);
    advice
        .reasons
        .push(format!("Limit {}: {reason}", cores(limit)));
    if limit < request {
        limit = request;
        advice
            .reasons
            .push(format!("Limit raised to the request, {}.", cores(limit)));
    }
    let keep = history.current.cpu_limit.filter(|&current| current > limit);
    if let Some(current) = keep.filter(|_| is_biting || history.is_partial || kept.is_some()) {
        limit = current;
        advice.reasons.push(format!(
            "Limit kept at today's {}: the data does not justify a cut.",
            cores(limit)
        ));
    }
    advice.limit_cores = Some(limit);
}

/// Starting is too short to show in any percentile, and a limit that stretches it fails the probes.
pub fn leave_room_to_start(
    advice: &mut CpuAdvice,
    subject: &Subject,
    history: &History,
    warnings: &mut Vec<Warning>,
) {
    let Some(limit) = advice.limit_cores.filter(|_| !subject.workload.is_batch()) else {
        return;
    };
    let starting = || history.cpu.samples.iter().filter(|it| it.is_starting);
    let today = history.current.cpu_limit;
    let (need, cause) = match starting().map(|it| it.demand).reduce(f64::max) {
        None => (UNSEEN_START, "No start-up of it was seen".into()),
        Some(_) if today.is_some() && starting().any(|it| it.throttled >= 0.25) => {
            (f64::MAX, "Today's limit already slows its start-up".into())
        }
        Some(mean) => {
            // A start that is no busier than the rest of its life is already in the limit.
            let stands_out = Some(mean / UNSEEN_BURST) > advice.demand_p95_cores;
            let peak = history.cpu.peak_around_starts.filter(|_| stands_out);
            let need = round_cores(peak.unwrap_or(0.0).max(mean * UNSEEN_BURST));
            let need = if stands_out { need } else { 0.0 };
            (need, format!("Start-up runs at up to {}", cores(need)))
        }
    };
    let floor = need.min(today.unwrap_or(need));
    if floor > limit {
        advice.limit_cores = Some(floor);
        let (floor, limit) = (cores(floor), cores(limit));
        let message =
            format!("{cause}, so the CPU limit is {floor}, where {limit} would do later.");
        warnings.push(WarningKind::StartUp.says(message));
    }
}

/// A row for each bucket, from the first that has work to the first that has all of it.
fn what_if(intervals: &[(f64, f64)], ceiling: Option<f64>) -> Vec<WhatIf> {
    let idle = intervals
        .first()
        .filter(|(bound, _)| *bound == 0.0)
        .map_or(0.0, |&(_, count)| count);
    let all = intervals.last().map_or(0.0, |&(_, count)| count);
    let mut rows = Vec::new();
    for &(bound, count) in intervals
        .iter()
        .filter(|(bound, _)| *bound > 0.0 && bound.is_finite() && all > idle)
    {
        let throttle_ratio = rounded(((all - count) / (all - idle)).clamp(0.0, 1.0));
        if throttle_ratio == 1.0 {
            rows.clear();
        }
        let at_least = ceiling.is_some_and(|ceiling| bound >= ceiling);
        rows.push(WhatIf {
            limit_cores: bound,
            throttle_ratio,
            at_least,
        });
        if throttle_ratio == 0.0 {
            break;
        }
    }
    rows
}

fn from_histogram(what_if: &[WhatIf], peak: Option<f64>, target: f64) -> Option<(f64, String)> {
    let row = what_if.iter().find(|row| row.throttle_ratio <= target);
    let is_tighter = |peak: &f64| row.is_none_or(|row| peak * BURST_MARGIN < row.limit_cores);
    if let Some(peak) = peak.filter(|&peak| peak > 0.0).filter(is_tighter) {
        let reason = format!(
            "its highest use over 100 ms ({}) plus {}.",
            cores(peak),
            percent(BURST_MARGIN - 1.0)
        );
        return Some((whole_millicores(peak * BURST_MARGIN), reason));
    }
    let reason = format!(
        "the smallest that would throttle at most {} of its active periods.",
        percent(target)
    );
    Some((row?.limit_cores, reason))
}

/// The histogram of a throttled container ends at its limit, but the agent knows its bursts.
fn from_bursts(history: &CpuHistory) -> (f64, String) {
    let throttled = || history.samples.iter().filter(|it| it.throttled > 0.0);
    // Each step holds the highest of several estimates, so the very highest steps are noise.
    let needed = |limits: Vec<f64>| Some(Distribution::new(limits)?.quantile(0.95));
    match needed(throttled().filter_map(|it| it.burst_limit).collect()) {
        Some(limit) => {
            let reason = "what its bursts need, by the agent's estimate. \
                If its backlog never cleared, that is a step: run this again later.";
            (limit, reason.into())
        }
        None => {
            let limit = needed(throttled().map(|it| it.burst).collect());
            let reason = "a step up, as today's limit hides its bursts: run this again later.";
            (limit.unwrap_or(0.0), reason.into())
        }
    }
}

fn from_steps(history: &CpuHistory) -> (f64, String) {
    let highest = Distribution::new(history.samples.iter().map(|sample| sample.demand))
        .map_or(0.0, |all| all.max());
    let reason = format!(
        "a guess, twice its busiest step ({}), as there is no 100 ms histogram.",
        cores(highest)
    );
    (whole_millicores(highest * UNSEEN_BURST), reason)
}
