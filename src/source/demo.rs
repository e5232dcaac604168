//! A recording of tests/guest/shop.sh on a real kernel, so that everything can be tried with no cluster.
//!
//! `tests/lab/record-demo` makes it again.

use std::io::Read;
use std::time::Duration;

use flate2::read::GzDecoder;

use super::moment::Moment;
use crate::archive::recording::Recording;

/// Playing starts here, by when each workload has shown its fault.
pub const OPENING: Moment = Moment::BeforeEnd(Duration::from_secs(100));

pub fn recording() -> anyhow::Result<Recording> {
    Recording::read(&include_bytes!("demo.cgsight")[..])
}

/// What the API server would have said at its end, as JSON.
pub fn objects() -> impl Read {
    GzDecoder::new(&include_bytes!("demo.json.gz")[..])
}
