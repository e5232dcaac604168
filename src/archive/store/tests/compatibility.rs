//! A directory that an earlier release wrote.

use super::*;

const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/state-v1");

/// The run that `VERSION_1` holds.
fn run_with_a_kill(directory: &Path) -> Agent {
    let mut agent = Agent::start(directory, AMPLE, 0);
    agent.use_memory(90);
    agent.use_memory(10);
    agent.pass(200);
    agent.kill();
    agent.pass(100);
    agent
}

#[test]
fn a_directory_of_version_1_opens_whole() {
    let (today, saved) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let live = run_with_a_kill(today.path());
    for file in files(Path::new(VERSION_1)) {
        fs::copy(&file, saved.path().join(file.file_name().unwrap())).unwrap();
    }
    let mut later = Agent::start(saved.path(), AMPLE, 6);
    later.pass(2);

    let (stored, lived) = (later.incidents(), live.incidents());
    assert_eq!((stored.len(), lived.len()), (1, 1));
    for field in ["kind", "start", "namespace", "pod", "container"] {
        assert_eq!(stored[0].get(field).unwrap(), &lived[0][field], "{field}");
    }
    let kill = stored[0]["start"].as_str().unwrap();
    let then = later.get(&format!("snapshot?at={kill}"));
    assert_eq!(then["past"]["is_partial"], false, "a line no longer parses");
    let ramp = later.points(&format!("window=2s&step=100ms&end={kill}"));
    let mut steps = Vec::from_iter(ramp.iter().filter_map(|it| it["usage_bytes"].as_u64()));
    steps.dedup();
    let grown = [10]
        .into_iter()
        .chain((1..=10).map(|tenth| tenth * 127 / 10));
    assert_eq!(steps, Vec::from_iter(grown.map(|mib| mib * MIB)));

    // Only the coarse history has the first spike.
    let before = kill.parse::<Timestamp>().unwrap() - jiff::SignedDuration::from_secs(100);
    let start = later.points(&format!("window=3m&step=100ms&end={before}"));
    assert_eq!(highest(&start, "working_set_peak_bytes"), Some(90 * MIB));
}
