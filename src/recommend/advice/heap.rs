//! The memory of a program whose heap has a ceiling: the limit and the setting together, or neither.

use super::limiter::{Limiter, Sizes, Stays};
use crate::analysis::sizing::{self, MIB};
use crate::model::runtime::{Ceiling, HeapSetting, Name, PAKETO_FIXED_BYTES, Runtime};
use crate::model::text::bytes;
use crate::recommend::history::HeapHistory;

/// A heap is not cut by less, so that the advice settles.
const LEAST_CUT: f64 = 0.25;
/// With this share of it live, a heap is collected again and again.
const TIGHT: f64 = 0.7;
/// A cut may not take the collector past this share of the time.
const MOST_COLLECTING: f64 = 0.01;
/// Use from this share of a soft ceiling to a little over it is the collector's doing.
const HELD: std::ops::Range<f64> = 0.85..1.05;
/// The JVM reports its heap without one survivor space.
const REPORTED: std::ops::Range<f64> = 0.85..1.05;
/// Stacks, the collector's tables and the allocator's slack, which no series shows.
const UNREPORTED_BYTES: f64 = 32.0 * MIB;

pub struct Heaped<'a> {
    of: &'a Limiter<'a>,
    runtime: &'a Runtime,
    ceiling: Ceiling,
    series: Option<HeapHistory>,
    today: Option<f64>,
}

type Outcome = (Sizes, Option<String>);

impl<'a> Heaped<'a> {
    pub fn of(of: &'a Limiter<'a>) -> Option<Self> {
        let runtime = of.subject.runtime.as_ref()?;
        Some(Self {
            of,
            runtime,
            ceiling: runtime.ceiling(&of.history.current.given())?,
            series: of.history.heap.filter(|heap| heap.runtime == runtime.name),
            today: of.history.current.memory_limit,
        })
    }

    fn bytes(&self) -> f64 {
        self.ceiling.bytes as f64
    }

    fn is_held(&self) -> bool {
        self.ceiling.is_soft && HELD.contains(&(self.of.peak / self.bytes()))
    }

    /// A raise for headroom is of no use if the heap takes it.
    pub fn without_cut(&self, measured: Sizes) -> Outcome {
        let is_raise = self.today.is_some() && measured.limit > self.today;
        let pinned = Sizes {
            heap: Some(self.bytes()),
            ..measured
        };
        if is_raise && self.is_held() && !self.of.history.memory.is_capped() {
            let reason = "The limit stays, because its collector holds it at GOMEMLIMIT.";
            (
                Sizes {
                    limit: self.today,
                    ..measured
                },
                Some(reason.into()),
            )
        } else if is_raise && self.has_room() && !self.of.history.memory.is_capped() {
            let reason =
                "The limit stays, because its heap cannot grow, and the rest has its headroom.";
            (
                Sizes {
                    limit: self.today,
                    ..measured
                },
                Some(reason.into()),
            )
        } else if is_raise
            && self.ceiling.is_certain
            && self.ceiling.follows_memory
            && self.of.reach(pinned).is_ok()
        {
            (
                pinned,
                Some("The heap stays as it is, so that the raise is room beside it.".into()),
            )
        } else {
            (measured, None)
        }
    }

    pub fn size(&self, measured: Sizes) -> Result<Outcome, Stays> {
        let is_raise = self.today.is_some() && measured.limit > self.today;
        let outcome = self.resized(measured);
        let changes_heap = outcome
            .as_ref()
            .is_ok_and(|(it, _)| it.heap.is_some_and(|it| it != self.bytes()));
        if is_raise && !changes_heap {
            Ok(self.without_cut(measured))
        } else {
            outcome
        }
    }

    fn resized(&self, measured: Sizes) -> Result<Outcome, Stays> {
        if let Some(cause) = self.of.other_reader() {
            return Err(cause.into());
        }
        if self.of.subject.declaration.is_none() && self.series.is_some() && !self.ceiling.is_soft {
            return Err("its heap's setting was not read (--read-cluster tells)".into());
        }
        let reported = self.series.and_then(|it| it.max);
        if let Some(max) = reported.filter(|&max| !self.is_as_reported(max)) {
            return Err(Stays::OutOfReach(format!(
                "its heap of {} is set outside its spec, as in its image",
                bytes(max)
            )));
        }
        let Some(heap) = self.wanted(measured) else {
            let fixed = self
                .by_limit(self.bytes(), measured)
                .filter(|_| !self.ceiling.follows_memory);
            let title = self.runtime.name.title();
            return fixed.ok_or_else(|| {
                match self.ceiling.setting {
                    Some(setting) => format!(
                        "{} sizes its heap, and no series shows how much is live",
                        setting.name()
                    ),
                    None => format!(
                        "{title} sizes its heap from it, and no series shows how much is live"
                    ),
                }
                .into()
            });
        };
        let limit = self.limit_for(heap).max(
            measured
                .limit
                .filter(|_| heap >= self.bytes())
                .unwrap_or(0.0),
        );
        let is_cut = heap <= self.bytes();
        let sizes = Sizes {
            request: if is_cut {
                measured.request.min(self.request_for(heap))
            } else {
                self.request_for(heap)
            },
            limit: self.today.map(|today| {
                if is_cut {
                    self.lowered(limit)
                } else {
                    limit.max(today)
                }
            }),
            heap: Some(heap),
        };
        if heap == self.bytes() && sizes.limit == self.today {
            return Err("its heap and what is beside it may need all of it".into());
        }
        let reason = self.series.map(|series| {
            format!(
                "Up to {} of its heap is live, so the heap is {}.",
                bytes(series.live),
                bytes(heap)
            )
        });
        match self.of.reach(sizes) {
            Ok(()) => Ok((sizes, reason)),
            Err(cause) => self
                .by_limit(heap, measured)
                .filter(|_| is_cut)
                .ok_or(cause),
        }
    }

    fn wanted(&self, measured: Sizes) -> Option<f64> {
        let today = self.bytes();
        if self.ceiling.is_soft && self.of.peak < HELD.start * today {
            let limit = self.lowered(measured.limit?);
            return Some(sizing::heap_under(self.runtime, limit).min(today));
        }
        let series = self.series?;
        if series.is_after_collection && series.live > TIGHT * today {
            return Some(sizing::heap_after_exhaustion(series.live));
        }
        let mut least = today * (1.0 - self.of.rules.max_cut);
        if !series.is_after_collection && !self.ceiling.is_soft {
            // Any of it may have been live for a moment.
            least = least.max(self.of.with_headroom(series.used));
        }
        if let Some(share) = series.collecting {
            // The time spent collecting goes up as the room for garbage goes down.
            let room = series.committed.unwrap_or(today) - series.live;
            least = least.max(series.live + room * (share / MOST_COLLECTING).min(1.0));
        }
        let wanted = sizing::heap_for_live(series.live).max(sizing::round_bytes(least));
        Some(if wanted > today * (1.0 - LEAST_CUT) {
            today
        } else {
            wanted
        })
    }

    /// The lowest limit that leaves its setting alone, and still has room for all the heap that it gives.
    fn by_limit(&self, heap: f64, measured: Sizes) -> Option<Outcome> {
        let today = self.today.filter(|_| self.ceiling.is_certain)?;
        let given = self.of.history.current.given();
        let ceiling_under = |limit: f64| {
            Some(
                self.runtime
                    .ceiling(&given.with_memory_limit(limit as u64))?
                    .bytes as f64,
            )
        };
        let step =
            |limit: &f64| Some(sizing::round_bytes(limit * 1.02)).filter(|&next| next < today);
        let suffices = |&limit: &f64| {
            ceiling_under(limit)
                .is_some_and(|it| it >= heap && self.lowered(self.limit_for(it)) <= limit)
        };
        let limit = std::iter::successors(Some(measured.request.min(heap).max(MIB)), step)
            .find(suffices)?;
        let heap = ceiling_under(limit)?;
        let sizes = Sizes {
            request: measured.request.min(self.request_for(heap)),
            limit: Some(limit),
            heap: None,
        };
        (limit < today).then(|| {
            (
                sizes,
                Some(format!(
                    "The limit has room for all of a heap of {}.",
                    bytes(heap)
                )),
            )
        })
    }

    /// What is beside the heap, if all that it has committed is resident or else only what it has used.
    fn beside(&self, is_all_resident: bool) -> f64 {
        let Some(series) = self.series else {
            let resident = match self.ceiling {
                Ceiling {
                    is_soft: true,
                    bytes,
                    ..
                } => bytes,
                Ceiling {
                    is_pretouched: true,
                    filled_bytes,
                    ..
                } => filled_bytes,
                _ => 0,
            };
            return (self.of.peak - resident as f64).max(0.0);
        };
        let beyond = match is_all_resident || self.ceiling.is_soft || self.ceiling.is_pretouched {
            true => series.beyond_committed,
            false => series.beyond_used,
        };
        // Swap, and what only the pod or the high-water mark shows.
        let unseen =
            (self.of.peak - self.of.history.memory.all.working_set.unwrap_or(0.0)).max(0.0);
        let reported = series.beside.unwrap_or(0.0) + UNREPORTED_BYTES;
        unseen
            + if self.ceiling.is_soft {
                beyond
            } else {
                beyond.max(reported)
            }
    }

    /// All that it has committed is likely to be resident. If it is not, the next run sees that.
    fn request_for(&self, heap: f64) -> f64 {
        sizing::round_bytes(heap + self.of.with_headroom(self.beside(true)))
    }

    /// A limit must not guess, so it counts as heap only what is known to be resident.
    fn room_beside(&self) -> f64 {
        self.of.with_headroom(self.beside(false))
    }

    /// A peak from before its heap was cut will not come again, so it asks for no raise.
    pub fn within_reach(&self, measured: Sizes) -> Sizes {
        let is_bound = |it: &HeapHistory| {
            it.max
                .map_or(self.ceiling.is_certain, |max| self.is_as_reported(max))
                && (!self.ceiling.is_soft || it.live < TIGHT * self.bytes())
        };
        if !self.series.as_ref().is_some_and(is_bound) || self.of.history.memory.is_capped() {
            return measured;
        }
        let request = self.of.history.current.memory_request.unwrap_or(0.0);
        let most =
            sizing::round_bytes(self.bytes() + self.room_beside()).max(self.today.unwrap_or(0.0));
        Sizes {
            request: measured
                .request
                .min(self.request_for(self.bytes()).max(request)),
            limit: measured.limit.map(|limit| limit.min(most)),
            ..measured
        }
    }

    fn is_as_reported(&self, max: f64) -> bool {
        REPORTED.contains(&(max / self.bytes()))
    }

    fn has_room(&self) -> bool {
        self.ceiling.is_certain
            && !self.ceiling.is_soft
            && Some(self.bytes() + self.room_beside()) <= self.today
    }

    fn limit_for(&self, heap: f64) -> f64 {
        let mut beside = self.room_beside();
        if self.may_be_paketos() {
            beside = beside.max(PAKETO_FIXED_BYTES as f64);
        }
        sizing::round_bytes(heap + beside).max(sizing::limit_for_heap(self.runtime, heap))
    }

    /// Its launcher does not start without its fixed room, and nothing in a spec need show that it is there.
    fn may_be_paketos(&self) -> bool {
        let left = self.today.unwrap_or(f64::MAX) - self.bytes();
        let is_calculated = (500.0 * MIB..700.0 * MIB).contains(&left);
        self.runtime.name == Name::Jvm
            && self
                .of
                .subject
                .declaration
                .is_none_or(|it| it.may_hide_launcher())
            && (is_calculated
                || (self.ceiling.setting == Some(HeapSetting::Xmx) && left > 500.0 * MIB))
    }

    /// No higher than today's, and no lower than its cache and its collector want.
    fn lowered(&self, limit: f64) -> f64 {
        let kept = self
            .runtime
            .limit_that_keeps_collector(&self.of.history.current.given());
        self.of
            .with_cache(limit.max(sizing::round_bytes(kept.unwrap_or(0) as f64)))
    }
}
