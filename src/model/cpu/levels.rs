//! Telling a load that changes its level from one that comes in bursts.

/// Use that stays up or down for this long is a level, and no burst.
pub const BLOCK_MS: f64 = 2000.0;

/// Sums, over blocks of time, the mean use in cores times the CPU time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Levels {
    used_ms: f64,
    length_ms: f64,
}

impl Levels {
    /// Takes the time since the last sample and the part of it that the CPU time fell in, and
    /// returns what the sum gains.
    pub fn add(&mut self, elapsed_ms: f64, span_ms: f64, used_ms: f64) -> f64 {
        if self.length_ms >= BLOCK_MS || elapsed_ms >= BLOCK_MS {
            *self = Self::default();
        }
        let before = self.sum();
        self.length_ms += elapsed_ms.min(BLOCK_MS.max(span_ms));
        self.used_ms += used_ms;
        self.sum() - before
    }

    fn sum(&self) -> f64 {
        self.used_ms * self.used_ms / self.length_ms.max(BLOCK_MS)
    }
}
