//! The memory that the measurements ask for. `memory_limit` then says whether the limit may follow.

use super::figures::MemoryAdvice;
use super::limiter::{Limiter, Sizes};
use super::release::{self, HEAVIER, LIGHTER, Release};
use super::{Rules, Subject, Warning, WarningKind};
use crate::analysis::advice::MemoryStep;
use crate::analysis::sizing::{self, Distribution, MIB, krr, vpa};
use crate::model::runtime::{Likelihood, Name};
use crate::model::text::{self, bytes, count, percent};
use crate::recommend::history::{Cause, History, Kill, MemoryHistory, Peaks};

/// A high-water mark within this factor of the sampled peak differs by cache and rounding alone.
const MARK_NOISE: f64 = 1.05;
/// With this share of page cache in it, a working set would grow into any limit.
const MOSTLY_CACHE: f64 = 0.25;
/// A spike that scrapes miss is large beside a small container, so its limit is not cut below this.
const LEAST_SCRAPED_LIMIT: f64 = 100.0 * MIB;
/// Less swap than this share of the peak is not worth a word.
const NOTABLE_SWAP: f64 = 0.05;

/// A heap that ran out had touched at least this much of its ceiling.
const NEAR_CEILING: f64 = 0.7;

/// The advice in the making.
struct Sizer<'a> {
    subject: &'a Subject<'a>,
    history: &'a History,
    rules: &'a Rules,
    size: f64,
    /// The request, where it need not be the whole size.
    request: Option<f64>,
    /// Why today's request and limit may not be cut.
    hold: Option<&'static str>,
    /// The step that it takes because it ran out, with the heap that belongs to that.
    step: Option<MemoryStep>,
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
    let ceiling = subject
        .runtime
        .and_then(|it| it.ceiling(&history.current.given()));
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
        current_heap_bytes: (ceiling.filter(|it| it.is_certain).map(|it| it.bytes))
            .or(whole(history.heap.and_then(|heap| heap.max)))
            .or(ceiling.map(|it| it.bytes)),
        live_heap_bytes: whole(history.heap.map(|heap| heap.live)),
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
        subject,
        step: None,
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
    sizer.mind_crashes();
    sizer.mind_cache(peaks);
    if sizer.size < rules.min_bytes {
        sizer.size = rules.min_bytes;
        advice.floor_bytes = whole(Some(sizer.size));
        let floor = bytes(sizer.size);
        let reason = format!("Raised to the floor of {floor} (--min-memory).");
        sizer.reasons.push(reason);
    }
    let (step, is_held) = (sizer.step, sizer.hold.is_some());
    let (request, limit) = sizer.finish();
    let heap = step.and_then(|step| step.heap_bytes);
    let mut sizes = Sizes {
        request,
        limit,
        heap,
    };
    if step.is_none() {
        let peak = peaks
            .with_swap
            .unwrap_or(0.0)
            .max(peaks.hidden.unwrap_or(0.0))
            + memory.on_pod.unwrap_or(0.0);
        let limiter = Limiter {
            subject,
            history,
            rules,
            peak,
        };
        sizes = limiter.decide(sizes, is_held, &mut advice.reasons, warnings);
    }
    advice.request_bytes = whole(Some(sizes.request));
    (advice.limit_bytes, advice.heap_bytes) = (whole(sizes.limit), whole(sizes.heap));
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
        let on_pod = self.history.memory.on_pod;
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
                "All but {} of its working set is page cache or kernel caches, which would fill any limit. \
                 The limit is not raised for that.",
                bytes(rest)
            )));
        }
        if let Some(on_pod) = on_pod {
            (self.size, self.request) = (
                self.size
                    .max(self.with_headroom(peak + on_pod).min(sufficient)),
                None,
            );
            self.warnings.push(WarningKind::PodMemory.says(format!(
                "Its pod holds {} that no container does, as files left in tmpfs by a restart are. \
                 A new pod writes them again, so the size covers that too.",
                bytes(on_pod)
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
                let step = self
                    .step
                    .insert(self.subject.program(self.history).after_oom(limit));
                let step = step.limit_bytes;
                (self.size, self.request) = (self.size.max(step), None);
                let rule = match step > sizing::memory_limit_after_oom(limit) {
                    true => "has room for all the heap that it is allowed".to_owned(),
                    false => format!(
                        "is a step up, the larger of half as much again and {} more",
                        bytes(sizing::OOM_LEAST_STEP)
                    ),
                };
                let (at, step) = (bytes(limit), bytes(step));
                self.reasons
                    .push(format!("Capped: {number} at {at}. {step} {rule}."));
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
            let step = sizing::memory_past_high(held_at);
            (self.size, self.request) = (self.size.max(step), None);
            let (step, more) = (bytes(step), percent(sizing::HIGH_FACTOR - 1.0));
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

    /// A runtime that runs out of its own heap exits by itself, well under the limit.
    fn mind_crashes(&mut self) {
        let strain = &self.history.strain;
        let exit = strain.exit_code.zip(self.subject.runtime);
        let full = exit.and_then(|(code, runtime)| runtime.heap_exit(code, None));
        // Unasked, the JVM exits with 3 and Node.js with 134 for a full heap, and for little else.
        let is_suspect =
            matches!(strain.exit_code, Some(3 | 134)) || full > Some(Likelihood::Possible);
        if (strain.crashes.is_none() && !is_suspect) || self.step.is_some() {
            return;
        }
        self.hold
            .get_or_insert("the use of a container that crashes");
        let code = strain
            .exit_code
            .map(|code| format!(", last with exit code {code}"));
        let times = strain
            .crashes
            .map(|it| format!(" {it} times"))
            .unwrap_or_default();
        let mut message = format!("It restarted{times}{}.", code.unwrap_or_default());
        let program = self.subject.program(self.history);
        let ceiling = program.runtime.and_then(|it| it.ceiling(&program.given));
        let peak = self.history.memory.all.working_set.unwrap_or(0.0);
        let was_full = full == Some(Likelihood::Certain)
            || (full == Some(Likelihood::Likely)
                && ceiling.is_some_and(|it| peak > NEAR_CEILING * it.bytes as f64));
        // More heap only puts off the death of one that leaks.
        let step = program
            .after_exhaustion()
            .filter(|_| was_full && self.history.memory.growth.is_none());
        let step = step.map(|step| program.above_unseen_setting(step, Some(peak)));
        match step.filter(|&step| program.set_env(step).is_ok()) {
            Some(step) => {
                (self.size, self.request, self.step) =
                    (self.size.max(step.limit_bytes), None, Some(step));
                message +=
                    " Its heap ran out, and is doubled. If that happens again, look for a leak.";
            }
            None => message += " It may be running out of heap, so its memory is not cut.",
        }
        self.warnings.push(WarningKind::Crashes.says(message));
    }

    /// With the multi-generational LRU, cache in use is outside the working set too.
    fn mind_cache(&mut self, peaks: &Peaks) {
        let (strain, today) = (&self.history.strain, self.history.current);
        let cache = self.history.memory.idle_cache;
        let with_cache = self.with_headroom(peaks.with_swap.unwrap_or(0.0) + cache.unwrap_or(0.0));
        let mut cover = |most: Option<f64>| {
            let need = with_cache.min(most.unwrap_or(0.0));
            self.request = self.request.map(|request| request.max(need));
            self.size = self.size.max(need);
        };
        if let Some(share) = strain.stalled {
            cover(today.memory_limit.filter(|_| strain.is_refaulting));
            self.hold
                .get_or_insert("the use of a container that is stalled on memory");
            self.warnings.push(WarningKind::MemoryStall.says(format!(
                "It stalls on memory for up to {} of the time, so it is not cut. More may speed it up.",
                percent(share)
            )));
        } else if strain.is_refaulting {
            self.hold.get_or_insert("a cache in use");
            let message = "It reads back page cache that the kernel dropped, so that cache is in use, and is not cut.";
            self.warnings.push(WarningKind::PageCache.says(message));
        } else if self
            .subject
            .runtime
            .is_some_and(|it| it.name == Name::Postgresql)
        {
            cover(today.memory_request);
            let Some(cache) = cache else {
                self.hold
                    .get_or_insert("a database whose cache no series shows");
                return;
            };
            self.reasons.push(format!(
                "PostgreSQL's {} of page cache counts as need.",
                bytes(cache)
            ));
        }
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
        .map(|size| format!("Up to {size} of page cache is outside its working set."));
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
