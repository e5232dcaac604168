//! Which files tell of a past time, or why none does.

use jiff::Timestamp;

use crate::archive::store::faults::Fault;
use crate::archive::store::segment::{Segment, Shelf};
use crate::archive::store::time::{Origin, Span};
use crate::archive::store::{STEP_MS, Store};
use crate::model::{Millis, text};
use crate::recorder::SharedRecorder;

/// A time this soon after the last stored sample is answered with that.
const NEAR_MS: Millis = 60_000;

/// Why nothing is known of a time.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Missing(String);

/// Where a time is stored.
pub struct Place<'a> {
    pub origin: Origin,
    pub at: Millis,
    /// Those whose lines describe the node then.
    pub segments: Vec<&'a Segment>,
}

impl Store {
    /// After a clock was set back, one time can be stored twice; the later is taken.
    pub(super) fn place<'a>(
        &self,
        catalog: &'a [Segment],
        time: Timestamp,
        live: &SharedRecorder,
    ) -> Option<Place<'a>> {
        let held = live.lock();
        let (live_wall, now) = (held.wall_clock(), held.now());
        drop(held);
        let history = || {
            catalog
                .iter()
                .rev()
                .filter(|it| it.name.shelf == Shelf::History)
        };
        let open = history().next().filter(|it| {
            it.origin
                == Some(Origin {
                    run: self.run,
                    wall: live_wall,
                })
        });
        let moment = |origin: Origin, span: Span, slack: Millis| {
            let is_within =
                origin.wall.time(span.from) < time && time <= origin.wall.time(span.until + slack);
            is_within.then(|| origin.wall.millis(time).min(span.until))
        };
        let in_history = |slack| {
            history().find_map(|segment| {
                let (origin, mut span) = segment.origin.zip(segment.sampled)?;
                // The recorder has the step that is under way.
                if open.is_some_and(|open| open.name == segment.name)
                    && now <= span.until + 2 * STEP_MS
                {
                    span.until = now;
                }
                // The recorder dates what it holds by a clock that was set back.
                let is_redated =
                    origin.run == self.run && live_wall.zero_unix_ms < origin.wall.zero_unix_ms;
                let redated = is_redated.then_some(Origin {
                    wall: live_wall,
                    ..origin
                });
                redated.into_iter().chain([origin]).find_map(|origin| {
                    Some(Place {
                        origin,
                        at: moment(origin, span, slack)?,
                        segments: vec![segment],
                    })
                })
            })
        };
        let near_incident = |slack| {
            let shelves = catalog
                .iter()
                .rev()
                .filter(|it| it.name.shelf != Shelf::History);
            let (origin, at) = shelves.clone().find_map(|segment| {
                let (origin, span) = segment.origin.zip(segment.sampled)?;
                moment(origin, span, slack)?;
                let pieces = self.open(segment.name)?.1.pieces;
                let spans = pieces
                    .iter()
                    .map(|piece| piece.span)
                    .filter(|span| !span.is_empty());
                Some((
                    origin,
                    spans.filter_map(|span| moment(origin, span, slack)).max()?,
                ))
            })?;
            let segments = shelves
                .rev()
                .filter(|it| it.has_samples_in(origin.run, Span::moment(at)));
            Some(Place {
                origin,
                at,
                segments: segments.collect(),
            })
        };
        [0, NEAR_MS]
            .into_iter()
            .find_map(|slack| in_history(slack).or_else(|| near_incident(slack)))
    }

    pub(super) fn why_not(&self, catalog: &[Segment], time: Timestamp) -> Missing {
        let history = catalog.iter().filter(|it| it.name.shelf == Shelf::History);
        let spans = history.filter_map(|it| it.origin.zip(it.sampled));
        let edges =
            spans.flat_map(|(origin, span)| [span.from, span.until].map(|at| origin.wall.time(at)));
        let (before, after): (Vec<_>, Vec<_>) = edges.partition(|&edge| edge < time);
        let (before, after) = (
            before.into_iter().max().map(text::utc),
            after.into_iter().min().map(text::utc),
        );
        let incidents = match self.oldest_sample() < self.since() {
            true => ", and before that only the minutes around incidents are kept",
            false => "",
        };
        let known = match (before, after) {
            (Some(before), Some(after)) => {
                format!("the history has a gap from {before} to {after}")
            }
            (None, Some(after)) => format!("the history begins at {after}{incidents}"),
            (Some(before), None) => format!("the history ends at {before}"),
            (None, None) => "the state directory holds no history".to_owned(),
        };
        let fault = self
            .faults
            .message(Fault::Unwritable)
            .map(|fault| format!(" ({fault})"));
        Missing(format!(
            "nothing is stored of {}: {known}{}",
            text::utc(time),
            fault.unwrap_or_default()
        ))
    }
}
