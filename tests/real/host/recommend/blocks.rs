//! Writing made-up history into Prometheus's storage with promtool. The scale benchmark shares this.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use tempfile::NamedTempFile;

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 86_400;
/// Every history ends here.
pub const END: i64 = 1_767_225_600;
pub const END_TEXT: &str = "2026-01-01T00:00:00Z";

/// Samples in OpenMetrics text, waiting to become blocks.
pub struct Samples(BufWriter<NamedTempFile>);

impl Samples {
    pub fn new() -> Self {
        Self(BufWriter::with_capacity(
            1 << 20,
            NamedTempFile::new().unwrap(),
        ))
    }

    pub fn add(
        &mut self,
        metric: &str,
        labels: &str,
        points: impl IntoIterator<Item = (i64, f64)>,
    ) {
        for (at, value) in points {
            writeln!(self.0, "{metric}{{{labels}}} {value} {at}").unwrap();
        }
    }

    pub fn into_file(mut self) -> NamedTempFile {
        writeln!(self.0, "# EOF").unwrap();
        self.0.into_inner().unwrap()
    }

    pub fn write_blocks(self, data: &Path) {
        let file = self.into_file();
        // promtool reads the whole file once for each block, so blocks are made as long as can be.
        let output = Command::new("promtool")
            .args([
                "tsdb",
                "create-blocks-from",
                "openmetrics",
                "--max-block-duration=1458h",
                "--quiet",
            ])
            .args([file.path(), data])
            .output()
            .expect("promtool is installed");
        assert!(
            output.status.success(),
            "promtool: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}
