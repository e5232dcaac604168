use super::*;

#[test]
fn a_kill_reads_the_same_after_a_restart_with_or_without_the_history() {
    let directory = tempfile::tempdir().unwrap();
    let mut first = Agent::start(directory.path(), AMPLE, 0);
    first.pass(200);
    first.kill();
    first.pass(20);
    let (then, window) = (first.time(), "window=60s&step=100ms");
    let (incidents, points) = (first.incidents(), first.points(window));
    assert_eq!(
        (incidents.len(), highest(&points, "usage_bytes")),
        (1, Some(127 * MIB))
    );
    first.pass(100);
    drop(first);

    for is_partial in [false, true] {
        let mut second = Agent::start(directory.path(), AMPLE, 6);
        second.pass(2);
        assert_eq!(second.incidents(), incidents);
        assert_eq!(second.points(&format!("{window}&at={then}")), points);
        assert_eq!(second.points(&format!("{window}&end={then}")), points);
        let snapshot = second.get(&format!("snapshot?at={then}"));
        assert_eq!(snapshot["time"], then.to_string());
        assert_eq!(snapshot["pods"][0]["name"], "web");
        assert_eq!(snapshot["past"]["is_partial"], is_partial);
        let history = files(directory.path())
            .into_iter()
            .filter(|it| it.to_string_lossy().contains("history"));
        history.for_each(|path| fs::remove_file(path).unwrap());
    }
}

#[test]
fn a_coarse_step_keeps_the_peak_and_the_sum_and_says_that_it_is_coarse() {
    let directory = tempfile::tempdir().unwrap();
    let mut first = Agent::start(directory.path(), AMPLE, 0);
    first.use_memory(10);
    first.pass(100);
    [90, 10].into_iter().for_each(|mib| first.use_memory(mib));
    first.pass(100);
    let then = first.time();
    first.keeper.finish();

    let mut second = Agent::start(directory.path(), AMPLE, 6);
    second.pass(1);
    for step in [1, 10, 60] {
        let points = second.points(&format!("window=180s&step={step}s&end={then}"));
        assert_eq!(highest(&points, "working_set_peak_bytes"), Some(90 * MIB));
        assert_eq!(highest(&points, "working_set_bytes"), Some(10 * MIB));
        assert!(points.len() >= 180 / step - 1);
        assert!(
            points
                .iter()
                .all(|point| point["resolution_seconds"] == 30.0)
        );
        let cores = Vec::from_iter(
            points
                .iter()
                .map(|point| point["cpu_cores"].as_f64().unwrap()),
        );
        let mean = cores.iter().sum::<f64>() / cores.len() as f64;
        assert!(
            (mean - 0.05).abs() < 0.001 && cores.iter().all(|&it| it < 0.055),
            "{cores:?}"
        );
    }
}

#[test]
fn a_long_step_keeps_the_peaks_of_every_run_within_it() {
    let directory = tempfile::tempdir().unwrap();
    for (hours, peak) in [(0, 90), (1, 50)] {
        let mut agent = Agent::start(directory.path(), AMPLE, hours);
        agent.pass(50);
        [peak, 10].into_iter().for_each(|mib| agent.use_memory(mib));
        agent.pass(50);
        agent.keeper.finish();
    }
    let mut last = Agent::start(directory.path(), AMPLE, 6);
    last.pass(1);
    for (step, expected) in [("1h", &[(90, 100), (50, 100)][..]), ("2h", &[(90, 200)])] {
        let points = last.points(&format!("window=7h&step={step}"));
        let shape = |point: &Value| {
            assert_eq!(point["cpu_cores"], 0.05);
            let peak = point["working_set_peak_bytes"].as_u64().unwrap();
            (
                peak / MIB,
                point["covered_seconds"].as_f64().unwrap() as u64,
            )
        };
        assert_eq!(Vec::from_iter(points.iter().map(shape)), expected);
    }
}

#[test]
fn a_past_slowdown_has_the_cause_that_it_had_live() {
    let directory = tempfile::tempdir().unwrap();
    let mut first = Agent::start(directory.path(), AMPLE, 0);
    first.node.set(&[APP], Field::CpuQuotaUsec, 20_000);
    first.node.set(&[APP], Field::CpuPeriodUsec, 100_000);
    let mut asked = Vec::new();
    for second in 1..=400 {
        first.node.throttle(10, APP);
        first.keeper.keep_up();
        // The first is among the full-rate minutes, and the second long after them.
        if [50, 345].contains(&second) {
            asked.push((first.time(), first.get("causes?window=45s")[0].take()));
        }
    }
    first.keeper.finish();

    let mut second = Agent::start(directory.path(), AMPLE, 6);
    second.pass(1);
    for (then, live) in asked {
        let stored = second.get(&format!("causes?window=45s&at={then}"))[0].take();
        assert_eq!(stored["cause"], live["cause"]);
        for figure in ["ran_seconds", "own_quota_seconds"] {
            let [stored, live] = [&stored, &live].map(|it| it[figure].as_f64().unwrap());
            assert!(
                (stored / live - 1.0).abs() < 0.05,
                "{figure}: {stored} for {live}"
            );
        }
        let episode = second.get(&format!("incidents?at={then}"))[0].take();
        let elapsed = then.duration_since(episode["start"].as_str().unwrap().parse().unwrap());
        assert_eq!(episode["ongoing"], true);
        assert!(
            (episode["duration_seconds"].as_f64().unwrap() - elapsed.as_secs_f64()).abs() < 1.0
        );
    }
}

#[test]
fn an_uneven_episode_has_the_totals_that_it_had_then() {
    let directory = tempfile::tempdir().unwrap();
    let mut agent = Agent::start(directory.path(), AMPLE, 0);
    agent.node.set(&[APP], Field::CpuQuotaUsec, 20_000);
    agent.node.set(&[APP], Field::CpuPeriodUsec, 100_000);
    let throttle = |agent: &mut Agent, periods| {
        for _ in 0..20 {
            agent.node.throttle(periods, APP);
            agent.node.pass(1000 - 100 * periods);
            agent.keeper.keep_up();
        }
    };
    throttle(&mut agent, 3);
    let then = agent.time();
    throttle(&mut agent, 10);
    agent.pass(40);
    let periods = |route: &str| agent.get(route)[0]["throttle"]["throttled_periods"].take();
    assert_eq!(periods("incidents"), 260);
    assert_eq!(periods(&format!("incidents?at={then}")), 60);
}

#[test]
fn each_cgroup_of_a_large_past_gets_its_own_history() {
    let directory = tempfile::tempdir().unwrap();
    let mut first = Agent::start(directory.path(), AMPLE, 0);
    // More than are read at once.
    let services = 100..2700;
    (services.clone()).for_each(|id| first.node.add(id, Level::Service, None));
    first.pass(10);
    (services.clone()).for_each(|id| first.node.raise(&[id], &[(Field::UsageUsec, 1000 * id)]));
    first.pass(25);
    let then = first.time();
    first.keeper.finish();

    let mut second = Agent::start(directory.path(), AMPLE, 6);
    second.pass(1);
    let causes = second.get(&format!("causes?window=5m&at={then}"));
    let used = |it: &Value| {
        let millis = 1000.0 * it["ran_seconds"].as_f64().unwrap();
        (it["id"].as_u64().unwrap(), millis.round() as u64)
    };
    let expected = [(APP, 35 * 50)].into_iter();
    assert_eq!(
        Vec::from_iter(items(&causes).iter().map(used)),
        Vec::from_iter(expected.chain(services.map(|id| (id, id))))
    );
}

#[test]
fn a_recording_of_the_past_has_the_samples_of_one_made_then() {
    let directory = tempfile::tempdir().unwrap();
    let mut agent = Agent::start(directory.path(), AMPLE, 0);
    agent.pass(40);
    let samples = |agent: &Agent, query: &str| {
        let text = String::from_utf8(agent.answer(&format!("recording?{query}")).unwrap()).unwrap();
        let lines = text
            .lines()
            .filter(|line| line.starts_with(r#"{"samples""#));
        Vec::from_iter(lines.map(String::from))
    };
    let (then, live) = (agent.time(), samples(&agent, ""));
    agent.pass(10);
    assert_eq!(live.len(), 3);
    assert_eq!(samples(&agent, &format!("at={then}")), live);
}

#[test]
fn a_time_that_is_not_stored_is_refused_with_what_is() {
    let directory = tempfile::tempdir().unwrap();
    let mut first = Agent::start(directory.path(), AMPLE, 0);
    first.pass(100);
    first.keeper.finish();
    let mut second = Agent::start(directory.path(), AMPLE, 6);
    second.pass(100);
    for (time, reason) in [
        ("07:00", "the history begins at 2027-01-15 08:00:00"),
        ("11:00", "a gap from 2027-01-15 08:01:40"),
        ("15:00", "in the future"),
    ] {
        let refusal = second
            .try_get(&format!("snapshot?at=2027-01-15T{time}:00Z"))
            .unwrap_err();
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn a_clock_that_jumps_loses_nothing() {
    for jump_ms in [-7_200_000, -40_000, 7_200_000] {
        let directory = tempfile::tempdir().unwrap();
        let mut first = Agent::start(directory.path(), AMPLE, 0);
        let mut times = Vec::new();
        for _ in 0..2 {
            first.pass(100);
            first.kill();
            times.push(first.time());
            first.pass(70);
            first.node.wall.zero_unix_ms += jump_ms;
        }
        drop(first);
        let mut second = Agent::start(directory.path(), AMPLE, 6);
        second.pass(1);
        assert_eq!(second.incidents().len(), 2, "{jump_ms}");
        for then in times {
            let points = second.points(&format!("window=30s&step=100ms&at={then}"));
            assert_eq!(
                highest(&points, "usage_bytes"),
                Some(127 * MIB),
                "{jump_ms}"
            );
        }
    }
}

#[test]
fn a_kill_that_two_agents_date_a_moment_apart_is_listed_once() {
    let directory = tempfile::tempdir().unwrap();
    let [mut old, mut new] = [(); 2].map(|()| Agent::start(directory.path(), AMPLE, 0));
    new.node.pass(100);
    for agent in [&mut old, &mut new] {
        agent.pass(50);
        agent.kill();
    }
    assert_eq!(new.incidents().len(), 1);
}

#[test]
fn a_second_agent_waits_reads_and_takes_over_without_doubling_an_incident() {
    let directory = tempfile::tempdir().unwrap();
    let [mut old, mut new] = [(); 2].map(|()| Agent::start(directory.path(), AMPLE, 0));
    for agent in [&mut old, &mut new] {
        agent.pass(50);
        agent.kill();
    }
    assert_eq!((old.is_storing, new.is_storing), (true, false));
    assert_eq!(new.incidents().len(), 1);
    drop(old);
    new.kill();
    assert!(new.is_storing);
    drop(new);
    assert_eq!(
        Agent::start(directory.path(), AMPLE, 6).incidents().len(),
        2
    );
}
