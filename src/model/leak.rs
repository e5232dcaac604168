//! Memory that keeps rising.

use serde::{Deserialize, Serialize};

/// Memory that cannot be reclaimed has risen in a straight line, and is nearing the limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Leak {
    pub bytes_per_second: f64,
    /// For at least this long.
    pub grown_seconds: f64,
    /// If it goes on as it has.
    pub seconds_to_limit: f64,
    pub limit_bytes: u64,
}

/// Such a rise, however far from any limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Growth {
    pub bytes_per_second: f64,
    pub grown_seconds: f64,
    /// How long ago it stopped, if it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped_seconds: Option<f64>,
}
