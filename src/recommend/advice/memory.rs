//! The memory request and limit, which are equal.

use serde::Serialize;

use super::{Rules, percent};
use crate::analysis::sizing::{self, MIB, krr, vpa};
use crate::model::text::bytes;
use crate::recommend::counted;
use crate::recommend::history::{History, MemoryHistory};

const HIGH_FACTOR: f64 = 1.25;
/// A high-water mark within this factor of the sampled peak differs by cache and rounding alone.
const MARK_NOISE: f64 = 1.05;
/// Memory is growing when its peak rose on each of these days, and by this factor in all.
const GROWTH_DAYS: usize = 5;
const GROWTH_FACTOR: f64 = 1.1;

#[derive(Clone, Debug, Default, Serialize)]
pub struct MemoryAdvice {
    /// `None` is a refusal.
    pub request_bytes: Option<u64>,
    pub limit_bytes: Option<u64>,
    pub capped: bool,
    pub current_request_bytes: Option<u64>,
    pub current_limit_bytes: Option<u64>,
    pub vpa_request_bytes: Option<u64>,
    pub krr_request_bytes: Option<u64>,
    /// Over all replicas; negative when more is needed.
    pub freed_bytes: Option<i64>,
    pub peak_bytes: Option<u64>,
    pub startup_peak_bytes: Option<u64>,
    pub running_peak_bytes: Option<u64>,
    pub cache_bytes: Option<u64>,
    pub active_cache_bytes: Option<u64>,
    pub oom_kills: u64,
    /// The floor that set the size, if one did.
    pub floor_bytes: Option<u64>,
    pub reasons: Vec<String>,
}

pub fn advise(
    history: &History,
    rules: &Rules,
    containers: usize,
    refusal: Option<&str>,
) -> MemoryAdvice {
    let memory = &history.memory;
    let whole = |size: Option<f64>| size.map(|size| size.round() as u64);
    let mut advice = MemoryAdvice {
        capped: memory.is_capped(),
        current_request_bytes: whole(history.current.memory_request),
        current_limit_bytes: whole(history.current.memory_limit),
        peak_bytes: whole(memory.peak),
        startup_peak_bytes: whole(memory.startup_peak),
        running_peak_bytes: whole(memory.running_peak),
        cache_bytes: whole(memory.cache),
        active_cache_bytes: whole(memory.active_cache),
        oom_kills: memory.oom_kills,
        ..MemoryAdvice::default()
    };
    // A kill is evidence enough: a container in a crash loop never gathers a history.
    if memory.oom.is_none() && (refusal.is_some() || memory.peak.is_none()) {
        advice.reasons.push(
            refusal
                .unwrap_or("No advice: there are no memory series.")
                .into(),
        );
        return advice;
    }
    let mut size =
        from_peak(history, rules, &mut advice.reasons).max(from_caps(memory, &mut advice.reasons));
    if size < rules.min_bytes {
        size = rules.min_bytes;
        advice.floor_bytes = whole(Some(size));
        advice.reasons.push(format!(
            "Raised to the floor of {} (--min-memory).",
            bytes(size)
        ));
    }
    let today = history
        .current
        .memory_limit
        .or(history.current.memory_request);
    if let Some(today) =
        today.filter(|&today| today > size && (advice.capped || history.is_partial))
    {
        size = today;
        let cause = if advice.capped { "capped" } else { "partial" };
        advice.reasons.push(format!(
            "Kept at today's {}: {cause} data never justifies a cut.",
            bytes(size)
        ));
    }
    advice.reasons.extend(breakdown(memory));
    (advice.request_bytes, advice.limit_bytes) = (whole(Some(size)), whole(Some(size)));
    advice.vpa_request_bytes = whole(vpa::memory(as_vpa_sees_it(history), containers));
    let highest_scraped = memory
        .scraped_daily
        .iter()
        .map(|&(_, peak)| peak)
        .reduce(f64::max);
    advice.krr_request_bytes = whole(highest_scraped.map(krr::memory));
    advice
}

fn from_peak(history: &History, rules: &Rules, reasons: &mut Vec<String>) -> f64 {
    let Some(peak) = history.memory.peak else {
        return 0.0;
    };
    let (size, headroom) = (
        sizing::memory_size(peak, rules.memory_headroom),
        percent(rules.memory_headroom),
    );
    reasons.push(format!(
        "{} is the peak working set ({}) plus {headroom}.",
        bytes(size),
        bytes(peak)
    ));
    let Some(hidden) = history
        .memory
        .hidden_peak
        .filter(|&hidden| hidden > peak * MARK_NOISE)
    else {
        return size;
    };
    // The mark may be older than the window, or hold cache that came and went: it can argue against
    // a cut, but not for going past a limit that has sufficed.
    let sufficient = history.current.memory_limit.unwrap_or(f64::INFINITY);
    let covering = sizing::memory_size(hidden, rules.memory_headroom).min(sufficient);
    if covering > size {
        reasons.push(format!(
            "Raised to {}: the kernel's high-water mark less cache is {}, a peak that the samples missed.",
            bytes(covering),
            bytes(hidden),
        ));
    }
    covering.max(size)
}

fn from_caps(memory: &MemoryHistory, reasons: &mut Vec<String>) -> f64 {
    let whole_mib = |size: f64| (size / MIB).ceil() * MIB;
    let mut size: f64 = 0.0;
    if let Some((_, killed_at)) = memory.oom {
        size = sizing::memory_limit_after_oom(killed_at);
        reasons.push(format!(
            "Capped: {} at {}, so the true peak is unknown. {} is a step up, the larger of half as much \
             again and {} more; repeat if the kills go on.",
            counted(memory.oom_kills as usize, "OOM kill", "OOM kills"),
            bytes(killed_at),
            bytes(size),
            bytes(sizing::OOM_LEAST_STEP),
        ));
    }
    if let Some(held_at) = memory.held_at {
        let step = whole_mib(held_at * HIGH_FACTOR);
        let (high, more) = (bytes(held_at), percent(HIGH_FACTOR - 1.0));
        reasons.push(format!(
            "Capped: held at memory.high, near {high}. {} is {more} above that.",
            bytes(step)
        ));
        size = size.max(step);
    }
    if memory.unattributed_kills > 0 {
        let kills = counted(memory.unattributed_kills as usize, "OOM kill", "OOM kills");
        reasons.push(format!(
            "Capped: its pods had {kills} whose container is unknown."
        ));
    }
    size
}

fn breakdown(memory: &MemoryHistory) -> Vec<String> {
    let startup = memory.startup_peak.zip(memory.running_peak);
    let startup = startup
        .filter(|(startup, running)| (startup - running).abs() >= MIB)
        .map(|(startup, running)| {
            format!(
                "It peaked at {} starting up and {} afterwards; the limit covers both.",
                bytes(startup),
                bytes(running)
            )
        });
    let notable = |cache: Option<f64>| cache.filter(|&cache| cache >= MIB).map(bytes);
    let cache = notable(memory.cache)
        .map(|size| format!("Up to {size} of reclaimable page cache is not sized for."));
    let active = notable(memory.active_cache).map(|size| {
        format!(
            "Up to {size} of the working set is page cache in active use, which a lower limit would evict."
        )
    });
    [startup, cache, active, growth(memory)]
        .into_iter()
        .flatten()
        .collect()
}

/// Headroom only buys time against a leak, so one is named and not sized for.
fn growth(memory: &MemoryHistory) -> Option<String> {
    let mut days = memory.scraped_daily.clone();
    days.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
    days.dedup_by_key(|&mut (day, _)| day);
    let recent = days.get(..GROWTH_DAYS)?;
    let (newest, oldest) = (recent.first()?.1, recent.last()?.1);
    let is_growing = recent.is_sorted_by(|later, earlier| later.1 > earlier.1)
        && newest > oldest * GROWTH_FACTOR;
    let (from, to) = (bytes(oldest), bytes(newest));
    is_growing.then(|| {
        format!("Its daily peak has kept rising, from {from} to {to}: it may outgrow this limit.")
    })
}

fn as_vpa_sees_it(history: &History) -> Vec<vpa::Sample> {
    let mut peaks = history.memory.scraped_daily.clone();
    if let Some((at, _)) = history.memory.oom {
        let used = peaks
            .iter()
            .map(|&(_, peak)| peak)
            .fold(history.current.memory_request.unwrap_or(0.0), f64::max);
        peaks.push((at, vpa::after_oom(used)));
    }
    peaks
}
