//! Samples on a grid, from the recorder or the state directory.

use std::rc::Rc;

use serde::ser::{Serialize, SerializeSeq, Serializer};

use super::stored_samples::{self, StoredPoints};
use super::view::Selection;
use super::{Local, Refusal};
use crate::analysis::series::{self, Grid};
use crate::model::{MAX_MILLIS, Millis, Period, Point, Series, millis_to_seconds};
use crate::recorder::history::History;
use crate::source::query::SampleQuery;

const MAX_POINTS: u64 = 100_000;

/// Worked out as they are read, since one series can have 100,000.
pub struct Points {
    samples: Samples,
    step: Millis,
    /// When the sampler stood still. The history, which holds only changes, would show that as idle.
    pauses: Rc<[Period]>,
}

enum Samples {
    Held {
        history: Box<History>,
        ended_at: Option<Millis>,
        grid: Grid,
    },
    Stored(StoredPoints),
}

impl Points {
    fn for_each(&self, mut visit: impl FnMut(Point)) {
        let visit = |point: Point| {
            let start = point.unix_ms.saturating_sub_unsigned(self.step);
            let is_within = |pause: &Period| {
                pause.from.as_millisecond() <= start && point.unix_ms < pause.until.as_millisecond()
            };
            if !self.pauses.iter().any(is_within) {
                visit(point);
            }
        };
        match &self.samples {
            Samples::Held {
                history,
                ended_at,
                grid,
            } => series::for_each_point(&**history, *ended_at, *grid, visit),
            Samples::Stored(points) => points.for_each(visit),
        }
    }
}

impl Serialize for Points {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut list, mut outcome) = (serializer.serialize_seq(None)?, Ok(()));
        self.for_each(|point| {
            if outcome.is_ok() {
                outcome = list.serialize_element(&point);
            }
        });
        outcome.and_then(|()| list.end())
    }
}

pub fn laid_out(series: Series<Points>) -> Series {
    let mut points = Vec::new();
    series.points.for_each(|point| points.push(point));
    points.shrink_to_fit();
    series.with_points(points)
}

impl Local {
    /// A cgroup at a time.
    pub fn series(
        &self,
        query: &SampleQuery,
    ) -> Result<Box<dyn Iterator<Item = Series<Points>>>, Refusal> {
        let view = self.view()?;
        let step = query.step.as_millis().clamp(1, MAX_MILLIS.into()) as Millis;
        let pauses: Rc<[Period]> = self.recorder.lock().coverage().gaps.into();
        let points_of = move |samples| Points {
            samples,
            step,
            pauses: Rc::clone(&pauses),
        };
        let stored = stored_samples::search(self, &view, query, step, MAX_POINTS);
        if let Some(stored) = stored.map_err(|error| Refusal(error.to_string()))? {
            return Ok(Box::new(stored.into_iter().map(move |mut series| {
                let points = points_of(Samples::Stored(std::mem::take(&mut series.points)));
                series.with_points(points)
            })));
        }
        let Selection { ids, from, to } = view.select(&query.selector, query.span, |_| true);
        let points = ((to - from) / step + 1) * ids.len() as u64;
        if points > MAX_POINTS {
            return Err(Refusal(format!(
                "that is {points} points and the limit is {MAX_POINTS}; name a pod, shorten the window or lengthen the step"
            )));
        }
        let recorder = view.recorder;
        let held = recorder.lock();
        let grid = Grid {
            from,
            to,
            step,
            wall: held.wall_clock(),
            has_gap_before: from == held.since,
            has_gap_after: false,
        };
        drop(held);
        Ok(Box::new(ids.into_iter().filter_map(move |id| {
            let recorder = recorder.lock();
            let record = recorder.record(id)?;
            Some(Series {
                id,
                level: record.info.level,
                subject: record.subject(),
                step_seconds: millis_to_seconds(step),
                points: points_of(Samples::Held {
                    history: record.history.clone().into(),
                    ended_at: record.ended_at,
                    grid,
                }),
            })
        })))
    }
}
