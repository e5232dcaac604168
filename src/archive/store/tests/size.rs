use super::*;

/// Far below the least that the flag allows, so that a test fills it.
const TINY: u64 = 64 << 10;

#[test]
fn the_oldest_history_goes_first_and_a_kill_outlasts_it() {
    let directory = tempfile::tempdir().unwrap();
    let mut agent = Agent::start(directory.path(), TINY, 0);
    agent.pass(70);
    agent.kill();
    let killed = agent.time();
    for _ in 0..50 {
        agent.pass(300);
        let sizes = files(directory.path())
            .into_iter()
            .map(|it| it.metadata().unwrap().len());
        assert!(agent.is_storing && sizes.sum::<u64>() <= TINY);
    }
    assert!(agent.store.since().unwrap() > killed);
    assert_eq!(
        agent.points("window=1h&step=60s").len(),
        59,
        "its whole minutes"
    );
    drop(agent);

    let mut later = Agent::start(directory.path(), TINY, 6);
    later.pass(1);
    assert_eq!(later.incidents().len(), 1);
    let points = later.points(&format!("window=30s&step=100ms&at={killed}"));
    assert_eq!(highest(&points, "usage_bytes"), Some(127 * MIB));
}

#[test]
fn a_crash_loop_does_not_push_out_the_history() {
    let directory = tempfile::tempdir().unwrap();
    let mut agent = Agent::start(directory.path(), MIB, 0);
    agent.pass(100);
    let calm = agent.time();
    for _ in 0..300 {
        agent.kill();
        agent.pass(5);
    }
    assert_eq!(agent.incidents().len(), 300);
    assert!(agent.store.since().unwrap() < calm);
}
