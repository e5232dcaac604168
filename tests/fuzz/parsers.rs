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
        _ => panic!("set FUZZ_TARGET to file, path, quantity or recording"),
    });

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
