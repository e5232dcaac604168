//! The memory request and limit. They are equal, unless one of today's has to stay.

use super::figures::MemoryAdvice;
use super::release::{self, HEAVIER, LIGHTER, Release};
use super::{Rules, Subject, Warning, WarningKind};
use crate::analysis::sizing::{self, Distribution, MIB, krr, vpa};
use crate::model::text::{self, bytes, count, percent};
use crate::recommend::history::{Cause, History, Kill, MemoryHistory, Peaks};

const HIGH_FACTOR: f64 = 1.25;
/// A high-water mark within this factor of the sampled peak differs by cache and rounding alone.
const MARK_NOISE: f64 = 1.05;
/// With this share of page cache in it, a working set would grow into any limit.
const MOSTLY_CACHE: f64 = 0.25;
/// A spike that scrapes miss is large beside a small container, so its limit is not cut below this.
const LEAST_SCRAPED_LIMIT: f64 = 100.0 * MIB;
/// Less swap than this share of the peak is not worth a word.
const NOTABLE_SWAP: f64 = 0.05;

/// The advice in the making.
struct Sizer<'a> {
    history: &'a History,
    rules: &'a Rules,
    size: f64,
    /// The request, where it need not be the whole size.
    request: Option<f64>,
    /// Why today's request and limit may not be cut.
    hold: Option<&'static str>,
    reasons: &'a mut Vec<String>,
    warnings: &'a mut Vec<Warning>,
}

pub fn advise(
    subject: &Subject,
    history: &History,
    rules: &Rules,
    refusal: Option<&str>,
    warnings: &mut Vec<Warning>,
) -> MemoryAdvice {
    let memory = &history.memory;
    let whole = |size: Option<f64>| size.map(|size| size.round() as u64);
    let release = release(history);
    let peaks = match release {
        Release::Settled => &memory.of_running_revision,
        _ => &memory.all,
    };
    let mut advice = MemoryAdvice {
        capped: memory.is_capped(),
        current_request_bytes: whole(history.current.memory_request),
        current_limit_bytes: whole(history.current.memory_limit),
        mean_bytes: whole(memory.mean.or(peaks.working_set)),
        swap_bytes: whole(peaks.swap),
        peak_bytes: whole(peaks.working_set),
        startup_peak_bytes: whole(memory.startup_peak),
        running_peak_bytes: whole(memory.running_peak),
        cache_bytes: whole(memory.cache),
        active_cache_bytes: whole(memory.active_cache),
        oom_kills: memory.kills.count,
        ..MemoryAdvice::default()
    };
    // A kill is evidence enough: a container in a crash loop never gathers a history.
    let is_telling = |kill: &Kill| kill.limit.or(kill.peak).is_some();
    let was_killed = memory.kills.sightings.iter().any(is_telling) && history.doubt.is_none();
    if !was_killed && (refusal.is_some() || peaks.working_set.is_none()) {
        let refusal = refusal.unwrap_or("No advice: there are no memory series.");
        advice.reasons.push(refusal.into());
        if memory.kills.count > 0 {
            let kills = count(memory.kills.count as usize, "OOM kill");
            warnings.push(WarningKind::OomKill.says(format!("It had {kills}.")));
        }
        return advice;
    }
    let mut sizer = Sizer {
        history,
        rules,
        size: 0.0,
        request: None,
        hold: (advice.capped.then_some("capped data"))
            .or(history.is_partial.then_some("partial data")),
        reasons: &mut advice.reasons,
        warnings,
    };
    sizer.cover_peaks(peaks);
    sizer.follow_release(release);
    sizer.step_past_kills(release);
    sizer.step_past_memory_high(peaks);
    sizer.mind_growth();
    if sizer.size < rules.min_bytes {
        sizer.size = rules.min_bytes;
        advice.floor_bytes = whole(Some(sizer.size));
        let floor = bytes(sizer.size);
        let reason = format!("Raised to the floor of {floor} (--min-memory).");
        sizer.reasons.push(reason);
    }
    let (request, limit) = sizer.finish();
    (advice.request_bytes, advice.limit_bytes) = (whole(Some(request)), whole(limit));
    advice.reasons.extend(breakdown(memory));
    let vpa = vpa::memory(as_vpa_sees_it(history), subject.containers_in_pod);
    advice.vpa_request_bytes = whole(vpa);
    let scraped = memory.scraped_daily.iter().map(|&(_, peak)| peak);
    advice.krr_request_bytes = whole(scraped.reduce(f64::max).map(krr::memory));
    advice
}

fn release(history: &History) -> Release {
    let memory = &history.memory;
    let older = Distribution::new(memory.older_daily.values().copied());
    let Some((now, older)) = memory.of_running_revision.working_set.zip(older) else {
        return Release::Alike;
    };
    let usual = older.quantile(release::days_to_undercut(history));
    let is_heavier = now > HEAVIER * older.max();
    Release::judge(history, is_heavier, now < LIGHTER * usual)
}

impl Sizer<'_> {
    fn with_headroom(&self, peak: f64) -> f64 {
        sizing::round_bytes(sizing::memory_size(peak, self.rules.memory_headroom))
    }

    fn cover_peaks(&mut self, peaks: &Peaks) {
        let Some((resident, peak)) = peaks.working_set.zip(peaks.with_swap) else {
            return;
        };
        self.size = self.with_headroom(peak);
        let swap = peaks.swap.filter(|&swap| swap > NOTABLE_SWAP * resident);
        self.reasons.push(format!(
            "{} is the peak working set{} ({}) plus {}, rounded up.",
            bytes(self.size),
            if swap.is_some() { " and swap" } else { "" },
            bytes(peak),
            percent(self.rules.memory_headroom),
        ));
        if let Some(swap) = swap {
            self.warnings.push(WarningKind::Swap.says(format!(
                "It has up to {} in swap. A request equal to the limit takes its swap away, \
                 so the size covers that too.",
                bytes(swap)
            )));
        }
        let today = self.history.current;
        let sufficient = today.memory_limit.unwrap_or(f64::INFINITY);
        let rest = peaks.without_cache.unwrap_or(peak);
        let needed = self.with_headroom(rest);
        if peak - rest >= MOSTLY_CACHE * peak && self.size > sufficient.max(needed) {
            self.size = sufficient.max(needed).max(peak);
            self.request = today.memory_request.map(|request| request.max(needed));
            self.warnings.push(WarningKind::PageCache.says(format!(
                "All but {} of its working set is page cache, which would fill any limit. \
                 The limit is not raised for that.",
                bytes(rest)
            )));
        }
        // The mark may be older than the window, or hold cache that came and went: it can argue
        // against a cut, but not for going past a limit that has sufficed.
        let hidden = peaks.hidden.filter(|&hidden| hidden > peak * MARK_NOISE);
        let covering = hidden.map_or(0.0, |it| self.with_headroom(it).min(sufficient));
        if covering > self.size {
            self.size = covering;
            self.reasons.push(format!(
                "Raised to {}: the kernel's high-water mark less cache is {}, \
                 a peak that the samples missed.",
                bytes(covering),
                bytes(hidden.unwrap_or(0.0)),
            ));
        }
    }

    fn follow_release(&mut self, release: Release) {
        let (memory, subject) = (&self.history.memory, release::subject(self.history));
        let peak = memory.of_running_revision.with_swap.unwrap_or(0.0);
        match release {
            Release::Alike => {}
            Release::Settled => self.reasons.push(format!(
                "{subject} is sized without the ones before it, which reached {}.",
                bytes(memory.older_daily.values().copied().fold(0.0, f64::max))
            )),
            Release::YoungAndHeavier => {
                self.hold.get_or_insert("a new, heavier revision");
                self.warnings.push(WarningKind::Release.says(format!(
                    "{subject} has reached {}, more memory than the one before. \
                     It is not cut in its first day.",
                    bytes(peak)
                )));
            }
            Release::YoungAndLighter => {
                let today = self.history.current;
                let own = self.with_headroom(peak);
                let limit = today.memory_limit.unwrap_or(self.size);
                self.size = self.size.min(limit).max(own);
                self.request = today.memory_request.map(|request| request.max(own));
                self.warnings.push(WarningKind::Release.says(format!(
                    "{subject} has reached only {}. Ask again after a working day.",
                    bytes(peak)
                )));
            }
        }
    }

    fn step_past_kills(&mut self, release: Release) {
        let kills = &self.history.memory.kills;
        if kills.unattributed > 0 {
            let kills = count(kills.unattributed as usize, "OOM kill");
            let message = format!("Its pods had {kills} whose container is unknown.");
            self.warnings.push(WarningKind::OomKill.says(message));
        }
        let Some(last) = kills.sightings.iter().max_by_key(|kill| kill.at) else {
            return;
        };
        let number = count(kills.count as usize, "OOM kill");
        let at_limit = kills
            .sightings
            .iter()
            .filter(|it| it.cause == Cause::OwnLimit);
        let (counting, past): (Vec<&Kill>, Vec<_>) =
            at_limit.partition(|kill| kill.is_of_running_revision || release != Release::Settled);
        let highest = |kills: &[&Kill]| kills.iter().filter_map(|it| it.limit).reduce(f64::max);
        let today = self.history.current.memory_limit;
        let is_removed = today.is_none() && self.history.current.memory_request.is_some();
        let is_raised_above = |limit: f64| is_removed || today > Some(limit + MIB);
        let message = match (highest(&counting), highest(&past)) {
            (Some(limit), _) if is_raised_above(limit) => {
                format!(
                    "{number} at {}, none since the limit was raised.",
                    bytes(limit)
                )
            }
            (Some(limit), _) => {
                let step = sizing::memory_limit_after_oom(limit);
                (self.size, self.request) = (self.size.max(step), None);
                self.reasons.push(format!(
                    "Capped: {number} at {}. {} is a step up, the larger of half as much again \
                     and {} more.",
                    bytes(limit),
                    bytes(step),
                    bytes(sizing::OOM_LEAST_STEP),
                ));
                let limit = bytes(limit);
                format!("{number} at {limit}. The true need is unknown: ask again if kills go on.")
            }
            (None, Some(limit)) => format!("{number} at {}, in an earlier revision.", bytes(limit)),
            (None, None) => format!("{number} {}", killed_elsewhere(last)),
        };
        self.warnings.push(WarningKind::OomKill.says(message));
    }

    fn step_past_memory_high(&mut self, peaks: &Peaks) {
        if let Some(high) = self.history.memory.pod_held_at {
            self.warnings.push(WarningKind::MemoryHigh.says(format!(
                "Its pod was held at its own memory.high, {}, so the true peak is unknown. \
                 Raise the pod-level memory limit.",
                bytes(high)
            )));
        }
        let Some(held_at) = peaks.held_at else {
            return;
        };
        let high = bytes(held_at);
        let message = format!("It was held at memory.high, near {high}.");
        self.warnings.push(WarningKind::MemoryHigh.says(message));
        // Cache would reach any mark, and giving it back holds nothing for long.
        if peaks.without_cache > peaks.with_swap.map(|peak| (1.0 - MOSTLY_CACHE) * peak) {
            let step = sizing::round_bytes(held_at * HIGH_FACTOR);
            (self.size, self.request) = (self.size.max(step), None);
            let (step, more) = (bytes(step), percent(HIGH_FACTOR - 1.0));
            let reason = format!("Capped: held at memory.high. {step} is {more} above {high}.");
            self.reasons.push(reason);
        }
    }

    /// Headroom only buys time against a leak, so one is named and not sized for.
    fn mind_growth(&mut self) {
        let Some(growth) = self.history.memory.growth else {
            return;
        };
        self.hold.get_or_insert("rising memory");
        self.warnings.push(WarningKind::Growth.says(format!(
            "Its memory has kept rising, from {} to {} in {}. It is not cut; look for a leak.",
            bytes(growth.from_bytes),
            bytes(growth.to_bytes),
            text::seconds(growth.seconds as f64),
        )));
    }

    /// The request and the limit.
    fn finish(self) -> (f64, Option<f64>) {
        let request = self.request.map_or(self.size, |it| it.min(self.size));
        let today = self.history.current;
        let Some(cause) = self.hold else {
            let floor = LEAST_SCRAPED_LIMIT.min(today.memory_limit.unwrap_or(f64::MAX));
            if self.history.memory.has_fine_peaks || self.size >= floor {
                return (request, Some(self.size));
            }
            let reason = format!(
                "The limit is {}, as scrapes miss short peaks.",
                bytes(floor)
            );
            self.reasons.push(reason);
            return (request, Some(floor));
        };
        // A request that nobody shows may be as high as the limit.
        let unknown = today
            .memory_limit
            .filter(|_| !self.history.requests_are_known);
        let kept = request.max(today.memory_request.or(unknown).unwrap_or(0.0));
        let limit = today.memory_limit.map(|it| it.max(self.size).max(kept));
        if kept > request || limit != Some(self.size) {
            let reason = format!("Today's settings are not cut: {cause} never justifies that.");
            self.reasons.push(reason);
        }
        (kept, limit)
    }
}

fn killed_elsewhere(kill: &Kill) -> String {
    let used = kill.peak.map(|peak| format!("at {} ", bytes(peak)));
    let used = used.unwrap_or_default();
    match (kill.cause, kill.limit) {
        (Cause::Unclear, Some(limit)) => format!(
            "{used}of its {} limit, as scraped. Its node may have run out, or it leapt between \
             two scrapes; cgsight's agent would tell. The limit stays.",
            bytes(limit)
        ),
        (_, Some(limit)) => format!(
            "{used}of its {} limit, so its node or pod ran out. A higher limit would not help.",
            bytes(limit)
        ),
        (_, None) => format!("{used}with no limit known, so its node or pod ran out."),
    }
}

fn breakdown(memory: &MemoryHistory) -> Vec<String> {
    let startup = memory.startup_peak.zip(memory.running_peak);
    let startup = startup
        .filter(|(startup, running)| (startup - running).abs() >= MIB)
        .map(|(startup, running)| {
            let (startup, running) = (bytes(startup), bytes(running));
            format!("It peaked at {startup} starting up and {running} afterwards.")
        });
    let notable = |cache: Option<f64>| cache.filter(|&cache| cache >= MIB).map(bytes);
    let idle = notable(memory.idle_cache)
        .map(|size| format!("Up to {size} of reclaimable page cache is not sized for."));
    let active = notable(memory.active_cache)
        .map(|size| format!("Up to {size} of the working set is page cache in active use."));
    [startup, idle, active].into_iter().flatten().collect()
}

fn as_vpa_sees_it(history: &History) -> Vec<vpa::Sample> {
    let mut peaks = history.memory.scraped_daily.clone();
    let kills = &history.memory.kills.sightings;
    if let Some(at) = kills.iter().map(|kill| kill.at).max() {
        let used = peaks
            .iter()
            .map(|&(_, peak)| peak)
            .fold(history.current.memory_request.unwrap_or(0.0), f64::max);
        peaks.push((at, vpa::after_oom(used)));
    }
    peaks
}
