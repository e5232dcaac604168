//! What a search may cost, and what the files keep to.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use super::*;
use crate::source::{Cancel, SampleQuery, Selector, Span};

#[test]
fn a_long_step_has_the_sums_and_peaks_of_the_short_ones_in_it() {
    let (directory, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let mut agent = Agent::start(directory.path(), AMPLE, 0);
    for minute in 0..80 {
        [random.u64(20..120), 10]
            .into_iter()
            .for_each(|mib| agent.use_memory(mib));
        let work = [(Field::UsageUsec, random.u64(..90_000))];
        agent.node.raise(&[agent.app], &work);
        agent.pass(59);
        if minute == 33 {
            agent.kill();
        }
    }
    let end = "end=2027-01-15T09:10:00Z&window=1h";
    let short = agent.points(&format!("{end}&step=30s"));
    let used = |points: &[Value], step: f64| -> f64 {
        let seconds = |it: &Value| it["covered_seconds"].as_f64().unwrap_or(step);
        points
            .iter()
            .map(|it| it["cpu_cores"].as_f64().unwrap() * seconds(it))
            .sum()
    };
    for step in [60, 600] {
        let long = agent.points(&format!("{end}&step={step}s"));
        assert!(
            (used(&long, step as f64) / used(&short, 30.0) - 1.0).abs() < 0.03,
            "{step}"
        );
        for peak in short
            .iter()
            .filter(|it| it["working_set_peak_bytes"].as_u64() > Some(10 * MIB))
        {
            // A stored step that lies across an edge gives its peak to the later side.
            let is_near = |it: &&Value| {
                let after = it["unix_ms"].as_i64().unwrap() - peak["unix_ms"].as_i64().unwrap();
                (-30_000..=(step + 30) * 1000).contains(&after)
            };
            let near = Vec::from_iter(long.iter().filter(is_near).cloned());
            let is_last = peak["unix_ms"].as_i64() >= short[short.len() - 2]["unix_ms"].as_i64();
            assert!(
                is_last
                    || highest(&near, "working_set_peak_bytes")
                        >= peak["working_set_peak_bytes"].as_u64(),
                "{step} {peak}"
            );
        }
    }
}

#[test]
fn a_search_is_refused_before_its_memory_is_spent_and_stops_when_cancelled() {
    let directory = tempfile::tempdir().unwrap();
    let mut first = Agent::start(directory.path(), AMPLE, 0);
    for batch in 1..=150 {
        let ids = 200 * batch..200 * (batch + 1);
        ids.clone()
            .for_each(|id| first.node.add(id, Level::Service, None));
        first.pass(2);
        ids.for_each(|id| first.node.remove(id));
    }
    first.keeper.finish();
    let mut agent = Agent::start(directory.path(), AMPLE, 6);
    agent.pass(1);

    let mut refusal = String::new();
    let spent = allocation_counter::measure(|| {
        refusal = agent.try_get("samples?window=24h&step=1h").unwrap_err()
    });
    assert!(refusal.contains("limit of 5000 cgroups"), "{refusal}");
    assert!(spent.bytes_max < 8 << 20, "{}", spent.bytes_max);
    let refusal = agent
        .try_get("samples?window=24h&step=1ms&pod=web")
        .unwrap_err();
    assert!(refusal.contains("100000 points"), "{refusal}");

    let query = SampleQuery {
        selector: Selector::namespace(Some("shop")),
        span: Span::last(Duration::from_secs(86_400)),
        step: Duration::from_secs(60),
    };
    let cancel = Cancel::default();
    let source = agent.source().until(&cancel);
    assert_eq!(source.series(&query).unwrap().count(), 2);
    drop(cancel.on_drop());
    assert!(source.series(&query).is_err());
}

#[test]
fn a_lowered_size_takes_history_before_the_only_file_of_kills() {
    let directory = tempfile::tempdir().unwrap();
    let mut first = Agent::start(directory.path(), AMPLE, 0);
    first.pass(70);
    first.kill();
    first.keeper.finish();
    // The kills are further over their share than the history is over its own.
    let kills = files(directory.path()).pop().unwrap();
    File::options()
        .write(true)
        .open(&kills)
        .unwrap()
        .set_len(2600 << 10)
        .unwrap();
    for number in 3..27 {
        let history = directory.path().join(format!("{number:08}-history.v1"));
        File::create(history).unwrap().set_len(256 << 10).unwrap();
    }
    let mut second = Agent::start(directory.path(), 8 * MIB, 1);
    second.pass(2);
    assert!(second.is_storing && second.store.bytes() <= 8 * MIB);
    assert!(kills.to_string_lossy().contains("kills") && kills.exists());
}

#[test]
fn files_are_private_and_a_stray_number_hides_none() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("4294967295-history.v1"), "stray").unwrap();
    let mut first = Agent::start(directory.path(), AMPLE, 0);
    first.pass(40);
    first.kill();
    drop(first);
    assert_eq!(
        Agent::start(directory.path(), AMPLE, 6).incidents().len(),
        1
    );
    let mode = |path: &PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        Vec::from_iter(files(directory.path()).iter().map(mode)),
        [0o600; 3]
    );
}
