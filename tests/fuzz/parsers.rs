//! `FUZZ_TARGET` picks the parser.

#![no_main]

use std::sync::LazyLock;

use cgsight::fuzzing;

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
        Ok("file") => fuzzing::cgroup_file,
        Ok("path") => fuzzing::cgroup_path,
        Ok("quantity") => fuzzing::quantity,
        Ok("recording") => fuzzing::recording,
        Ok("duration") => fuzzing::duration,
        Ok("accept") => fuzzing::accept_header,
        Ok("manifest") => fuzzing::manifest,
        Ok("prometheus") => fuzzing::prometheus_response,
        _ => panic!("set FUZZ_TARGET to one of the targets in tests/fuzz/run"),
    });

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
