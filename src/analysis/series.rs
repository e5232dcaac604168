//! A history, which holds only changes, laid out on a regular grid.

use std::time::Duration;

use crate::model::{
    Field, MemorySplit, Millis, Period, Point, Reading, Sample, WallClock, millis_to_seconds,
    usec_to_seconds,
};
use crate::recorder::history::{Samples, peak_millicores};

/// Steps end on multiples of `step` in wall time, so that repeated queries and other cgroups line up.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub from: Millis,
    pub to: Millis,
    pub step: Millis,
    pub wall: WallClock,
    /// Nothing was seen just before `from`, or just after `to`. The step that such a gap cuts is kept.
    pub has_gap_before: bool,
    pub has_gap_after: bool,
}

impl Grid {
    fn first_start(&self) -> Millis {
        match self.has_gap_before {
            true => self.from,
            false => self.first_edge_after(self.from.saturating_sub(1)),
        }
    }

    fn end_of_step(&self, start: Millis) -> Millis {
        match self.has_gap_after && start < self.to {
            true => self.first_edge_after(start).min(self.to),
            false => self.first_edge_after(start),
        }
    }

    pub fn first_edge_after(&self, at: Millis) -> Millis {
        at.saturating_add(self.step - self.wall.unix_ms(at).rem_euclid(self.step as i64) as Millis)
    }
}

/// The counters that are interpolated at a step's edge, since a sample's span may cross it.
#[derive(Clone, Copy)]
struct Edge {
    usage_usec: Option<f64>,
    stalled_ms: Option<f64>,
}

impl Edge {
    /// `begun` is the next sample, and the part of its span that lies before the edge.
    fn after(last: &Sample, begun: Option<(&Sample, f64)>) -> Self {
        let counter = |field| {
            let rise = begun.and_then(|(next, part)| {
                Some(next.reading.rise(&last.reading, field)? as f64 * part)
            });
            Some(last.reading.get(field)? as f64 + rise.unwrap_or(0.0))
        };
        Self {
            usage_usec: counter(Field::UsageUsec),
            stalled_ms: counter(Field::StalledMs),
        }
    }
}

/// The sample and the part of its span that lies before `edge`, if any does.
fn begun(sample: &Sample, edge: Millis) -> Option<(&Sample, f64)> {
    let before = edge
        .saturating_add(sample.span)
        .saturating_sub(sample.at)
        .min(sample.span);
    (before > 0).then(|| (sample, before as f64 / sample.span as f64))
}

/// The step being filled.
struct Open {
    start: Millis,
    end: Millis,
    /// As it began.
    reading: Reading,
    edge: Edge,
    cpu_peak_millicores: Option<u64>,
    usage_peak: Option<u64>,
    working_set_peak: Option<u64>,
    unreclaimable_peak: Option<u64>,
    slowed_interval: Option<Millis>,
}

impl Open {
    fn new(start: Millis, end: Millis, reading: &Reading, edge: Edge) -> Self {
        Self {
            start,
            end,
            reading: reading.clone(),
            edge,
            cpu_peak_millicores: None,
            slowed_interval: None,
            usage_peak: reading.get(Field::MemoryCurrent),
            working_set_peak: reading.working_set_bytes(),
            unreclaimable_peak: reading.unreclaimable_bytes(),
        }
    }

    fn close(&self, now: &Reading, edge: Edge, grid: Grid) -> Point {
        let rise = |field| now.rise(&self.reading, field);
        let seconds = |field| rise(field).map(usec_to_seconds);
        let since = |end: Option<f64>, start: Option<f64>| Some((end? - start?).max(0.0));
        let used = since(edge.usage_usec, self.edge.usage_usec);
        let stalled_ms = since(edge.stalled_ms, self.edge.stalled_ms);
        let covered = self.end.saturating_sub(self.start).max(1);
        let cpu_cores = used.map(|usec| (usec / covered as f64).round() / 1000.0);
        let cpu_peak = self.cpu_peak_millicores.unwrap_or(0) as f64 / 1000.0;
        Point {
            unix_ms: grid.wall.unix_ms(grid.first_edge_after(self.start)),
            covered_seconds: (covered < grid.step).then(|| millis_to_seconds(covered)),
            cpu_cores,
            cpu_peak_cores: cpu_cores.map(|mean| mean.max(cpu_peak)),
            cpu_limit_cores: now.cpu_limit_cores(),
            held_seconds: seconds(Field::HeldUsec),
            quota_stall_seconds: stalled_ms.map(|ms| ms.round() / 1000.0),
            periods: rise(Field::NrPeriods),
            throttled_periods: rise(Field::NrThrottled),
            usage_bytes: now.get(Field::MemoryCurrent),
            usage_peak_bytes: self.usage_peak,
            working_set_bytes: now.working_set_bytes(),
            working_set_peak_bytes: self.working_set_peak,
            unreclaimable_peak_bytes: self.unreclaimable_peak,
            pids: now.get(Field::PidsCurrent),
            memory_max_bytes: now.get(Field::MemoryMax),
            split: now.get(Field::Anon).map(|_| MemorySplit::of(now)),
            cpu_stall_seconds: seconds(Field::CpuSomeUsec),
            memory_stall_seconds: seconds(Field::MemorySomeUsec),
            io_stall_seconds: seconds(Field::IoSomeUsec),
            oom_kills: rise(Field::EventsOomKill),
            resolution_seconds: None,
            slowed_interval_seconds: self.slowed_interval.map(millis_to_seconds),
        }
    }
}

/// One step, from the parts of it that lie before and after a gap. `None` unless they are such parts.
pub fn across_gap(before: &Point, after: &Point) -> Option<Point> {
    let sum = |a: Option<f64>, b| a.into_iter().chain(b).reduce(|a, b| a + b);
    let count = |a: Option<u64>, b| a.into_iter().chain(b).reduce(u64::saturating_add);
    let highest = |a: Option<f64>, b| a.into_iter().chain(b).reduce(f64::max);
    let (early, late) = (before.covered_seconds.zip(after.covered_seconds))
        .filter(|_| before.unix_ms == after.unix_ms)?;
    let mean = |(a, b): (f64, f64)| ((a * early + b * late) / (early + late) * 1e3).round() / 1e3;
    Some(Point {
        covered_seconds: Some(early + late),
        cpu_cores: (before.cpu_cores.zip(after.cpu_cores)).map(mean),
        cpu_peak_cores: highest(before.cpu_peak_cores, after.cpu_peak_cores),
        held_seconds: sum(before.held_seconds, after.held_seconds),
        quota_stall_seconds: sum(before.quota_stall_seconds, after.quota_stall_seconds),
        periods: count(before.periods, after.periods),
        throttled_periods: count(before.throttled_periods, after.throttled_periods),
        usage_peak_bytes: before.usage_peak_bytes.max(after.usage_peak_bytes),
        working_set_peak_bytes: (before.working_set_peak_bytes).max(after.working_set_peak_bytes),
        unreclaimable_peak_bytes: (before.unreclaimable_peak_bytes)
            .max(after.unreclaimable_peak_bytes),
        cpu_stall_seconds: sum(before.cpu_stall_seconds, after.cpu_stall_seconds),
        memory_stall_seconds: sum(before.memory_stall_seconds, after.memory_stall_seconds),
        io_stall_seconds: sum(before.io_stall_seconds, after.io_stall_seconds),
        oom_kills: count(before.oom_kills, after.oom_kills),
        resolution_seconds: highest(before.resolution_seconds, after.resolution_seconds),
        slowed_interval_seconds: highest(
            before.slowed_interval_seconds,
            after.slowed_interval_seconds,
        ),
        ..after.clone()
    })
}

struct Row<'a>(&'a [Sample]);

impl Samples for Row<'_> {
    fn for_each_since(&self, _: Millis, mut visit: impl FnMut(&Sample)) {
        // Only the samples after the first give their peaks to a step.
        if let Some(first) = self.0.first() {
            visit(&Sample {
                at: first.at.saturating_sub(1),
                ..first.clone()
            });
        }
        self.0.iter().for_each(visit);
    }
}

/// The steps of `period` that `runs` cover. Each run is samples with none missing, in Unix time.
pub fn points_between(runs: &[Vec<Sample>], period: Period, step: Duration) -> Vec<Point> {
    let (wall, mut points) = (WallClock::default(), Vec::<Point>::new());
    for (run, (first, last)) in runs
        .iter()
        .filter_map(|run| Some((run, run.first().zip(run.last())?)))
    {
        let grid = Grid {
            from: first.at.saturating_sub(1).max(wall.millis(period.from)),
            to: last.at.min(wall.millis(period.until)),
            step: step.as_millis().clamp(1, Millis::from(u32::MAX).into()) as Millis,
            wall,
            has_gap_before: true,
            has_gap_after: true,
        };
        for_each_point(&Row(run), None, grid, |point| {
            match points.pop_if(|last| last.unix_ms == point.unix_ms) {
                Some(before) => points.push(across_gap(&before, &point).unwrap_or(point)),
                None => points.push(point),
            }
        });
    }
    points
}

/// The steps of the grid in which the cgroup was seen. The step in which it ended is whole.
pub fn for_each_point(
    history: &impl Samples,
    ended_at: Option<Millis>,
    grid: Grid,
    mut visit: impl FnMut(Point),
) {
    let until = ended_at.map_or(grid.to, |at| grid.first_edge_after(at).min(grid.to));
    let mut state: Option<(Sample, Open)> = None;
    let mut close_before =
        |limit: Millis, last: &Sample, next: Option<&Sample>, open: &mut Open| {
            while open.end < limit && open.end <= until {
                let begun = next.and_then(|next| begun(next, open.end));
                // Under a finer grid than its own, a sample's CPU peak may lie in any of the steps.
                if let Some((next, _)) = begun.filter(|(next, _)| next.span >= 2 * grid.step) {
                    let peak = peak_millicores(last.reading.get(Field::UsageUsec), next);
                    open.cpu_peak_millicores = open.cpu_peak_millicores.max(peak);
                }
                let slowed = next.and_then(|next| next.reading.get(Field::SlowedIntervalMs));
                let is_within = |&slowed: &Millis| {
                    next.is_some_and(|next| next.at.saturating_sub(slowed) < open.end)
                };
                open.slowed_interval = open.slowed_interval.max(slowed.filter(is_within));
                let edge = Edge::after(last, begun);
                visit(open.close(&last.reading, edge, grid));
                *open = Open::new(open.end, grid.end_of_step(open.end), &last.reading, edge);
            }
        };
    let from = grid.first_start();
    history.for_each_since(from, |sample| match &mut state {
        Some((last, open)) if sample.at > from => {
            if last.at <= from {
                open.edge = Edge::after(last, begun(sample, open.start));
            }
            close_before(sample.at, last, Some(sample), open);
            let cpu_peak = peak_millicores(last.reading.get(Field::UsageUsec), sample);
            open.cpu_peak_millicores = open.cpu_peak_millicores.max(cpu_peak);
            open.slowed_interval =
                (open.slowed_interval).max(sample.reading.get(Field::SlowedIntervalMs));
            open.usage_peak = open.usage_peak.max(sample.reading.usage_peak_bytes());
            open.working_set_peak = open
                .working_set_peak
                .max(sample.reading.working_set_peak_bytes());
            open.unreclaimable_peak =
                (open.unreclaimable_peak).max(sample.reading.unreclaimable_peak_bytes());
            last.clone_from(sample);
        }
        _ => {
            let start = sample.at.max(from);
            let open = Open::new(
                start,
                grid.end_of_step(start),
                &sample.reading,
                Edge::after(sample, None),
            );
            state = Some((sample.clone(), open));
        }
    });
    if let Some((last, open)) = &mut state {
        close_before(Millis::MAX, last, None, open);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recorder::history::History;

    fn points(history: &History, ended_at: Option<Millis>, grid: Grid) -> Vec<Point> {
        let mut points = Vec::new();
        for_each_point(history, ended_at, grid, |point| points.push(point));
        points
    }

    #[test]
    fn idle_time_is_filled_in_and_a_burst_keeps_its_height() {
        let mut history = History::default();
        for (at, usage, memory) in [(0, 0, 10), (2500, 100_000, 90), (2600, 100_000, 20)] {
            let values = [
                (Field::UsageUsec, usage),
                (Field::MemoryCurrent, memory),
                (Field::InactiveFile, 0),
            ];
            history.push(Sample {
                at,
                span: 100,
                reading: Reading::from(values),
            });
        }
        let grid = Grid {
            from: 0,
            to: 4200,
            step: 1000,
            wall: WallClock::default(),
            has_gap_before: false,
            has_gap_after: false,
        };
        let shape = |p: &Point| {
            (
                p.unix_ms,
                p.cpu_cores,
                p.cpu_peak_cores,
                p.working_set_bytes,
                p.working_set_peak_bytes,
            )
        };
        assert_eq!(
            points(&history, None, grid)
                .iter()
                .map(shape)
                .collect::<Vec<_>>(),
            [
                (2000, Some(0.0), Some(0.0), Some(10), Some(10)),
                (3000, Some(0.1), Some(1.0), Some(20), Some(90)),
                (4000, Some(0.0), Some(0.0), Some(20), Some(20)),
            ]
        );
        assert_eq!(points(&history, Some(2700), grid).len(), 2);
    }

    #[test]
    fn a_step_that_a_gap_cuts_keeps_its_peak_and_its_mean() {
        let mut history = History::default();
        for second in 7..=24 {
            let memory = if matches!(second, 8 | 23) { second } else { 1 };
            let values = [
                (Field::UsageUsec, second * 500_000),
                (Field::MemoryCurrent, memory),
                (Field::InactiveFile, 0),
            ];
            history.push(Sample {
                at: second * 1000,
                span: 1000,
                reading: Reading::from(values),
            });
        }
        let shapes = |has_gaps| {
            let grid = Grid {
                from: 7000,
                to: 24_000,
                step: 10_000,
                wall: WallClock::default(),
                has_gap_before: has_gaps,
                has_gap_after: has_gaps,
            };
            let shape = |p: Point| {
                assert_eq!(p.cpu_cores, Some(0.5));
                (p.unix_ms, p.covered_seconds, p.working_set_peak_bytes)
            };
            Vec::from_iter(points(&history, None, grid).into_iter().map(shape))
        };
        let whole = (20_000, None, Some(1));
        assert_eq!(shapes(false), [whole]);
        assert_eq!(
            shapes(true),
            [
                (10_000, Some(3.0), Some(8)),
                whole,
                (30_000, Some(4.0), Some(23))
            ]
        );
    }

    #[test]
    fn steady_work_is_level_on_any_grid() {
        let mut history = History::default();
        for second in 1..=40 {
            let values = [
                (Field::UsageUsec, second * 500_000),
                (Field::StalledMs, second * 400),
                (Field::CpuPeakMillicores, 900),
            ];
            history.push(Sample {
                at: second * 1000 + 30,
                span: 1000,
                reading: Reading::from(values),
            });
        }
        for step in [100, 200, 500, 1000, 1300, 2500] {
            let grid = Grid {
                from: 5000,
                to: 35_000,
                step,
                wall: WallClock::default(),
                has_gap_before: false,
                has_gap_after: false,
            };
            for point in points(&history, None, grid) {
                assert_eq!(
                    (point.cpu_cores, point.quota_stall_seconds),
                    (Some(0.5), Some((step * 2 / 5) as f64 / 1000.0)),
                    "{step}"
                );
                assert_eq!(point.cpu_peak_cores, Some(0.9), "{step}");
            }
        }
    }
}
