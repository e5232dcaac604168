//! The CPU request.

use super::cpu_limit;
use super::cpu_patterns::{self, need};
use super::figures::CpuAdvice;
use super::release::{self, Release};
use super::{Rules, Subject, Warning, WarningKind, rounded};
use crate::analysis::sizing::{CPU_MARGIN, Distribution, krr, round_cores, vpa};
use crate::model::text::{cores, percent};
use crate::recommend::history::{CpuSample, History};

/// Use is capped when this share of periods is throttled on average,
const CAPPED_ON_AVERAGE: f64 = 0.05;
/// or when this share of steps is throttled as badly as the usual alert requires.
const CAPPED_STEPS: f64 = 0.01;
const BADLY_THROTTLED: f64 = 0.25;

pub fn advise(
    subject: &Subject,
    history: &History,
    rules: &Rules,
    refusal: Option<&str>,
    warnings: &mut Vec<Warning>,
) -> CpuAdvice {
    let all = &history.cpu.samples;
    let (mut starting, mut running): (Vec<&CpuSample>, Vec<_>) =
        all.iter().partition(|sample| sample.is_starting);
    if starting.len() >= running.len() {
        // A container that does little but start needs what starting takes.
        (starting, running) = (Vec::new(), all.iter().collect());
    }
    let (newest, older): (Vec<&CpuSample>, Vec<_>) = running
        .iter()
        .partition(|sample| sample.is_of_running_revision);
    let release = cpu_patterns::release(history, &newest, &older);
    let basis = match release {
        Release::Settled => &newest,
        _ => &running,
    };
    let throttle_ratio = mean(basis, |sample| sample.throttled);
    let mut advice = CpuAdvice {
        capped: is_capped(&running) || is_capped(&newest),
        current_request_cores: history.current.cpu_request,
        current_limit_cores: history.current.cpu_limit,
        startup_cores: starting
            .iter()
            .map(|sample| rounded(sample.demand))
            .reduce(f64::max),
        throttle_ratio: throttle_ratio.map(rounded),
        usage_mean_cores: mean(&newest, |sample| sample.usage).map(rounded),
        ..CpuAdvice::default()
    };
    let usage = Distribution::new(basis.iter().map(|sample| sample.usage));
    let demand = Distribution::new(basis.iter().map(|sample| sample.demand));
    let (None, Some(usage), Some(demand), Some(base)) = (refusal, usage, demand, need(basis))
    else {
        let refusal = refusal.unwrap_or("No advice: there are no CPU series.");
        advice.reasons.push(refusal.into());
        return advice;
    };
    advice.usage_p95_cores = Some(rounded(usage.quantile(0.95)));
    advice.demand_p95_cores = Some(rounded(demand.quantile(0.95)));
    advice.vpa_request_cores = vpa::cpu(
        all.iter().map(|sample| (sample.at, sample.usage)).collect(),
        subject.containers_in_pod,
    );
    let of_pod =
        |samples: &[CpuSample]| Distribution::new(samples.iter().map(|sample| sample.usage));
    advice.krr_request_cores = krr::cpu(all.chunk_by(|a, b| a.pod == b.pod).filter_map(of_pod));
    if advice.capped {
        let ratios = [&running, &newest].map(|it| mean(it, |sample| sample.throttled));
        let ratio = ratios.into_iter().flatten().fold(0.0, f64::max);
        advice.reasons.push(capped_reason(&running, &usage, ratio));
    }
    advice.reasons.push(format!(
        "{} is p95 {} plus {}, rounded up. Over all days p95 is {}; recent days count if higher.",
        cores(round_cores(base)),
        if advice.capped { "demand" } else { "use" },
        percent(CPU_MARGIN),
        cores(demand.quantile(0.95)),
    ));
    let request = follow_release(release, round_cores(base), &newest, history, warnings);
    if release == Release::Settled {
        let subject = release::subject(history);
        let reason = format!("{subject} is sized without the ones before it.");
        advice.reasons.push(reason);
    }
    let request = cover_patterns(request, basis, subject, history, warnings);
    let request = bound(&mut advice, request, history, rules);
    advice.request_cores = Some(request);
    if let Some(startup) = advice.startup_cores.filter(|&startup| startup > request) {
        advice.reasons.push(format!(
            "Start-up took up to {}, and is left out of the request.",
            cores(startup)
        ));
    }
    cpu_limit::advise(&mut advice, request, subject, history, rules);
    cpu_limit::leave_room_to_start(&mut advice, subject, history, warnings);
    advice
}

fn mean(samples: &[&CpuSample], value: fn(&CpuSample) -> f64) -> Option<f64> {
    let sum: f64 = samples.iter().map(|sample| value(sample)).sum();
    (!samples.is_empty()).then(|| sum / samples.len() as f64)
}

fn is_capped(samples: &[&CpuSample]) -> bool {
    let bad_steps = mean(samples, |it| f64::from(it.throttled >= BADLY_THROTTLED));
    mean(samples, |sample| sample.throttled) >= Some(CAPPED_ON_AVERAGE)
        || bad_steps >= Some(CAPPED_STEPS)
}

/// `request` is from all the revisions that count, and `newest` are the running one's samples.
fn follow_release(
    release: Release,
    request: f64,
    newest: &[&CpuSample],
    history: &History,
    warnings: &mut Vec<Warning>,
) -> f64 {
    let (today, subject) = (history.current.cpu_request, release::subject(history));
    let own = need(newest).map_or(request, round_cores);
    match release {
        Release::YoungAndHeavier => {
            warnings.push(WarningKind::Release.says(format!(
                "{subject} needs {}, more CPU than the one before. It is not cut in its first day.",
                cores(own)
            )));
            request.max(own).max(today.unwrap_or(0.0))
        }
        Release::YoungAndLighter => {
            warnings.push(WarningKind::Release.says(format!(
                "{subject} needs only {} of CPU. Ask again after a working day.",
                cores(own)
            )));
            request.min(today.unwrap_or(request)).max(own)
        }
        Release::Alike | Release::Settled => request,
    }
}

/// These argue against a cut. A raise for every replica and hour is the owner's call.
fn cover_patterns(
    request: f64,
    samples: &[&CpuSample],
    subject: &Subject,
    history: &History,
    warnings: &mut Vec<Warning>,
) -> f64 {
    let unset = if history.requests_are_known {
        0.0
    } else {
        f64::MAX
    };
    let today = history.current.cpu_request.unwrap_or(unset);
    let covering = |need: f64| request.max(round_cores(need).min(today));
    let hot = cpu_patterns::hot_replica(samples, request, history.step);
    if let Some((pod, need)) = hot.filter(|_| !subject.workload.is_batch()) {
        warnings.push(WarningKind::UnevenReplicas.says(format!(
            "Load is uneven: the busiest pod, {}, needs {}, where {} would do for most. \
             The request is not cut below its need.",
            history.cpu.pod_names.get(pod).map_or("", String::as_str),
            cores(round_cores(need)),
            cores(request),
        )));
        return covering(need);
    }
    let Some(need) = cpu_patterns::busy_hours(samples, request, history.step) else {
        return request;
    };
    warnings.push(WarningKind::BusyHours.says(format!(
        "It needs {} for half an hour or more at a time, and {} otherwise. \
         The request is not cut below its busy hours.",
        cores(round_cores(need)),
        cores(request),
    )));
    covering(need)
}

fn capped_reason(running: &[&CpuSample], usage: &Distribution, throttle_ratio: f64) -> String {
    let bad = || {
        running
            .iter()
            .filter(|sample| sample.throttled >= CAPPED_ON_AVERAGE)
    };
    let estimate = if 2 * bad().filter(|sample| sample.is_guess).count() > bad().count() {
        "The time held was not recorded. Where every period is throttled, demand is a guess of up to twice its use."
    } else {
        "Where its backlog cleared, demand is its use. Where not, it is a guess of up to twice that."
    };
    format!(
        "Capped: throttled for {} of the time that it had work, so its use (p95 {}) may understate its need. {estimate}",
        percent(throttle_ratio),
        cores(usage.quantile(0.95)),
    )
}

fn bound(advice: &mut CpuAdvice, mut request: f64, history: &History, rules: &Rules) -> f64 {
    if request < rules.min_cores {
        request = rules.min_cores;
        advice.floor_cores = Some(request);
        advice.reasons.push(format!(
            "Raised to the floor of {} (--min-cpu).",
            cores(request)
        ));
    }
    let keep = history
        .current
        .cpu_request
        .filter(|&current| current > request);
    let cause = (advice.capped.then_some("capped data"))
        .or(history.is_partial.then_some("partial data"))
        .or(history
            .strain
            .crashes
            .map(|_| "the use of a container that keeps crashing"));
    if let Some((current, cause)) = keep.zip(cause) {
        request = current;
        advice.reasons.push(format!(
            "Kept at today's {}: {cause} never justifies a cut.",
            cores(current)
        ));
    }
    request
}
