//! A container's history, reduced to what a small drawing can show.

use super::history::History;
use super::settings::Resource;
use super::window::Window;

const MOST_COLUMNS: i64 = 168;

/// The highest value of any pod in each equal part of the window, oldest first.
#[derive(Clone, Debug)]
pub struct Chart {
    cores: Vec<Option<f32>>,
    bytes: Vec<Option<f32>>,
}

impl Chart {
    pub fn of(history: &History, window: Window) -> Self {
        let cores = history.cpu.samples.iter().map(|it| (it.at, it.demand));
        let bytes = history.memory.trend.iter().map(|(&at, &it)| (at, it));
        Self {
            cores: columns(cores, window, window.step),
            bytes: columns(bytes, window, window.period()),
        }
    }

    pub fn columns(&self, resource: Resource) -> &[Option<f32>] {
        resource.pick(&self.cores[..], &self.bytes[..])
    }
}

fn columns(
    points: impl Iterator<Item = (i64, f64)>,
    window: Window,
    step: i64,
) -> Vec<Option<f32>> {
    let count = (window.length() / step).clamp(1, MOST_COLUMNS);
    let mut columns = vec![None::<f32>; count as usize];
    for (at, value) in points {
        let place = ((at - 1 - window.start) * count / window.length()).clamp(0, count - 1);
        let highest = columns[place as usize].get_or_insert(0.0);
        *highest = highest.max(value as f32);
    }
    columns
}
