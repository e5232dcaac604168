//! A history, which holds only changes, laid out on a regular grid.

use crate::model::{
    Field, Millis, Point, Reading, Sample, WallClock, millis_to_seconds, usec_to_seconds,
};
use crate::recorder::history::{History, peak_millicores};

/// Steps end on multiples of `step` in wall time, so that repeated queries and other cgroups line up.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub from: Millis,
    pub to: Millis,
    pub step: Millis,
    pub wall: WallClock,
}

impl Grid {
    fn first_edge_after(&self, at: Millis) -> Millis {
        at.saturating_add(self.step - self.wall.unix_ms(at).rem_euclid(self.step as i64) as Millis)
    }
}

/// The step being filled.
struct Open {
    start: Millis,
    end: Millis,
    /// As it began. CPU time is interpolated, since a sample's span may cross the edge.
    reading: Reading,
    usage_usec: Option<f64>,
    cpu_peak_millicores: Option<u64>,
    usage_peak: Option<u64>,
    working_set_peak: Option<u64>,
}

impl Open {
    fn new(start: Millis, end: Millis, reading: &Reading, usage_usec: Option<f64>) -> Self {
        Self {
            start,
            end,
            reading: reading.clone(),
            usage_usec,
            cpu_peak_millicores: None,
            usage_peak: reading.get(Field::MemoryCurrent),
            working_set_peak: reading.working_set_bytes(),
        }
    }

    fn close(&self, now: &Reading, usage_usec: Option<f64>, wall: WallClock) -> Point {
        let rise = |field| now.rise(&self.reading, field);
        let seconds = |field| rise(field).map(usec_to_seconds);
        let used = usage_usec
            .zip(self.usage_usec)
            .map(|(end, start)| (end - start).max(0.0));
        let cpu_cores = used.map(|usec| {
            (usec / self.end.saturating_sub(self.start).max(1) as f64).round() / 1000.0
        });
        let cpu_peak = self.cpu_peak_millicores.unwrap_or(0) as f64 / 1000.0;
        Point {
            unix_ms: wall.unix_ms(self.end),
            cpu_cores,
            cpu_peak_cores: cpu_cores.map(|mean| mean.max(cpu_peak)),
            cpu_limit_cores: now.cpu_limit_cores(),
            held_seconds: seconds(Field::HeldUsec),
            quota_stall_seconds: rise(Field::StalledMs).map(millis_to_seconds),
            periods: rise(Field::NrPeriods),
            throttled_periods: rise(Field::NrThrottled),
            usage_bytes: now.get(Field::MemoryCurrent),
            usage_peak_bytes: self.usage_peak,
            working_set_bytes: now.working_set_bytes(),
            working_set_peak_bytes: self.working_set_peak,
            memory_max_bytes: now.get(Field::MemoryMax),
            cpu_stall_seconds: seconds(Field::CpuSomeUsec),
            memory_stall_seconds: seconds(Field::MemorySomeUsec),
            io_stall_seconds: seconds(Field::IoSomeUsec),
            oom_kills: rise(Field::EventsOomKill),
        }
    }
}

/// The whole steps of the grid in which the cgroup existed. The step in which it ended is whole too.
pub fn points(history: &History, ended_at: Option<Millis>, grid: Grid) -> Vec<Point> {
    let until = ended_at.map_or(grid.to, |at| grid.first_edge_after(at).min(grid.to));
    let usage = |sample: &Sample| sample.reading.get(Field::UsageUsec).map(|usec| usec as f64);
    let mut points = Vec::new();
    let mut state: Option<(Sample, Open)> = None;
    let mut close_before =
        |limit: Millis, last: &Sample, next: Option<&Sample>, open: &mut Open| {
            while open.end < limit && open.end <= until {
                let begun = next.filter(|next| next.span > 0).and_then(|next| {
                    let part =
                        (open.end + next.span).checked_sub(next.at)? as f64 / next.span as f64;
                    Some((usage(next)? - usage(last)?) * part)
                });
                let usage_usec = usage(last).map(|usec| usec + begun.unwrap_or(0.0));
                points.push(open.close(&last.reading, usage_usec, grid.wall));
                *open = Open::new(open.end, open.end + grid.step, &last.reading, usage_usec);
            }
        };
    let from = grid.first_edge_after(grid.from.saturating_sub(1));
    history.for_each_since(from, |sample| match &mut state {
        Some((last, open)) if sample.at > from => {
            close_before(sample.at, last, Some(sample), open);
            let cpu_peak = peak_millicores(last.reading.get(Field::UsageUsec), sample);
            open.cpu_peak_millicores = open.cpu_peak_millicores.max(cpu_peak);
            open.usage_peak = open.usage_peak.max(sample.reading.usage_peak_bytes());
            open.working_set_peak = open
                .working_set_peak
                .max(sample.reading.working_set_peak_bytes());
            last.clone_from(sample);
        }
        _ => {
            let start = sample.at.max(from);
            let open = Open::new(
                start,
                grid.first_edge_after(start),
                &sample.reading,
                usage(sample),
            );
            state = Some((sample.clone(), open));
        }
    });
    if let Some((last, open)) = &mut state {
        close_before(Millis::MAX, last, None, open);
    }
    points
}

#[cfg(test)]
mod tests {
    use super::*;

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
}
