//! The stretch of time under study, and how it is cut up for queries. Times are Unix seconds.

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 86_400;

/// The last ten minutes are a slice of their own, which tells the settings of now from this morning's.
const PRESENT: i64 = 600;
/// Each divides the present and a day, so that every slice lies on one grid.
const STEPS: [i64; 4] = [60, 120, 300, PRESENT];

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub start: i64,
    pub end: i64,
    /// The length of one CPU sample.
    pub step: i64,
}

/// The time after `from`, up to and including `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slice {
    pub from: i64,
    pub to: i64,
}

impl Window {
    /// Five-minute steps; finer ones for a window of under a day.
    pub fn new(end: i64, length: i64) -> Self {
        Self {
            start: end - length,
            end,
            step: 0,
        }
        .with_step_of_at_least((length / 288).min(300))
    }

    pub fn with_step_of_at_least(self, seconds: i64) -> Self {
        let step = STEPS
            .into_iter()
            .find(|&step| step >= seconds.max(self.step))
            .unwrap_or(PRESENT);
        Self { step, ..self }
    }

    pub fn length(self) -> i64 {
        self.end - self.start
    }

    /// The length of one sample of memory's trend: an hour, or less in a short window.
    pub fn period(self) -> i64 {
        (12 * self.step).min(HOUR)
    }

    /// The present, then days counted back from the end. The oldest may be shorter.
    pub fn slices(self) -> impl Iterator<Item = Slice> {
        let earlier =
            move |slice: &Slice| (slice.from > self.start).then(|| self.slice_at(slice.from));
        std::iter::successors(Some(self.slice_at(self.end)), earlier)
    }

    pub fn slice_at(self, at: i64) -> Slice {
        let (nearest, furthest) = match self.end - at {
            ..PRESENT => (0, PRESENT),
            age => ((age / DAY * DAY).max(PRESENT), (age / DAY + 1) * DAY),
        };
        Slice {
            from: self.start.max(self.end - furthest),
            to: self.end - nearest,
        }
    }

    /// Whether a series first seen `at` began inside the window, and not before it.
    pub fn saw_begin(self, at: i64) -> bool {
        at > self.start + 2 * self.step
    }
}

impl Slice {
    pub fn length(self) -> i64 {
        self.to - self.from
    }

    pub fn contains(self, at: i64) -> bool {
        self.from < at && at <= self.to
    }

    /// How many whole steps end in it; one at least.
    pub fn steps(self, step: i64) -> i64 {
        (self.length() / step).max(1)
    }

    pub fn split(self, pieces: i64) -> impl Iterator<Item = Self> {
        let edge = move |piece| self.from + self.length() * piece / pieces;
        (0..pieces).map(move |piece| Self {
            from: edge(piece),
            to: edge(piece + 1),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_cover_the_window_once() {
        let slices: Vec<_> = Window::new(10 * DAY, DAY + HOUR).slices().collect();
        let expected = [
            (10 * DAY - 600, 10 * DAY),
            (9 * DAY, 10 * DAY - 600),
            (9 * DAY - HOUR, 9 * DAY),
        ];
        assert_eq!(slices, expected.map(|(from, to)| Slice { from, to }));
    }

    #[test]
    fn the_step_follows_the_window_and_the_scrapes() {
        assert_eq!(
            [HOUR, 6 * HOUR, DAY, 14 * DAY].map(|length| Window::new(0, length).step),
            [60, 120, 300, 300]
        );
        assert_eq!(Window::new(0, HOUR).with_step_of_at_least(290).step, 300);
        assert_eq!(Window::new(0, DAY).with_step_of_at_least(30).step, 300);
    }
}
