//! What was not seen is never called healthy, and what was seen is not lost.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;

use super::*;
use crate::analysis::explain::{Claim, Verdict};
use crate::report::incidents::Wanted;
use crate::report::{self, Detail, Question, Report};
use crate::source::{self, Answer, Filter, Fleet, Scope, Sources};

const HOUR_MS: i64 = 3_600_000;

fn explain(sources: &Sources) -> anyhow::Result<Report> {
    let scope = Scope::default();
    let question = Question::new(&scope, Duration::from_secs(300), Detail::Explanations);
    let survey = report::survey(Some(sources), None, &question);
    survey.now_or_never().unwrap()
}

/// How many there are, and what an empty list says.
fn list_incidents(node: &source::Node, since: Option<Duration>) -> anyhow::Result<(usize, String)> {
    let wanted = Wanted {
        filter: &Filter::default(),
        kinds: &[],
        since,
    };
    let found = wanted.of_node(node).now_or_never().unwrap()?;
    let unseen = wanted.unseen([(None, &found.coverage)]);
    Ok((found.list.len(), unseen.claim(Claim::NoIncidents(""))))
}

impl Agent {
    fn at(&self, past: Option<Timestamp>) -> source::Node {
        Rc::new(self.source().as_of(past))
    }

    fn verdict(&self, past: Option<Timestamp>) -> (Verdict, Vec<String>) {
        let report = explain(&Sources::One(self.at(past))).unwrap();
        let web = report.pods.iter().map(|pod| &pod.explanation);
        let web = web
            .clone()
            .find(|it| it.pod.as_deref() == Some("web"))
            .unwrap();
        (web.verdict, web.gaps.clone())
    }

    /// The sampler and the keeper stand still, as under SIGSTOP.
    fn stand_still(&mut self, seconds: u64) {
        self.node.now += seconds * 1000;
    }

    /// Stops, and starts again that much later.
    fn restart(self, directory: &Path, seconds: u64) -> Self {
        let later = self.time().as_millisecond() - Node::new().wall.zero_unix_ms;
        self.keeper.finish();
        Self::start_after(directory, AMPLE, later + seconds as i64 * 1000)
    }
}

/// One node whose agent may be unreachable, beside one that is calm.
struct Pair([Option<source::Node>; 2]);

impl Fleet for Pair {
    fn nodes(&self) -> Answer<'_, Vec<String>> {
        async { Ok(vec!["0".to_owned(), "1".to_owned()]) }.boxed_local()
    }

    fn node(&self, name: &str) -> source::Node {
        let refusing = || Local::from(Node::new().recorder).as_of(Some(Timestamp::MAX));
        let node = self.0[name.parse::<usize>().unwrap()].clone();
        node.unwrap_or_else(|| Rc::new(refusing()))
    }

    fn past(&self) -> Option<Timestamp> {
        None
    }

    fn at(&self, _: Option<Timestamp>) -> Rc<dyn Fleet> {
        Rc::new(Self(self.0.clone()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    None,
    Kill,
    Throttling,
    Spike,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Loss {
    None,
    /// From this second of the story, for this many.
    Pause(u64, u64),
    Downtime(u64, u64),
    /// One of the files, or with `true` only a stretch of its bytes.
    File(bool),
    Node,
}

const STORY_SECONDS: u64 = 240;

/// Whether `explain`, and `incidents`, say without a word of doubt that all was well at the story's end.
fn is_called_fine(calm_hours: &Path, trouble: Trouble, loss: Loss, random: &mut Rng) -> [bool; 2] {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    for file in files(calm_hours) {
        fs::copy(&file, directory.join(file.file_name().unwrap())).unwrap();
    }
    let mut agent = Agent::start_after(directory, AMPLE, HOUR_MS);
    let (strikes_at, mut second) = (random.u64(20..STORY_SECONDS - 60), 0);
    let end = agent.time() + Duration::from_secs(STORY_SECONDS);
    while agent.time() < end {
        match loss {
            Loss::Pause(from, length) if second == from => agent.stand_still(length),
            Loss::Downtime(from, length) if second == from => {
                agent = agent.restart(directory, length)
            }
            _ => {}
        }
        let elapsed = STORY_SECONDS as i64 - end.duration_since(agent.time()).as_secs();
        agent.node.set(&[agent.app], Field::ActiveFile, 0);
        agent.node.set(&[agent.app], Field::CpuQuotaUsec, 20_000);
        agent.node.set(&[agent.app], Field::CpuPeriodUsec, 100_000);
        // What falls in the lost time leaves no trace, which is the worst case.
        match (trouble, elapsed - strikes_at as i64) {
            (Trouble::Kill, 0) => agent.kill(),
            (Trouble::Spike, 0) => [126, 10].into_iter().for_each(|mib| agent.use_memory(mib)),
            (Trouble::Throttling, 0..50) => {
                agent.node.throttle(10, agent.app);
                agent.keeper.keep_up();
                second += 1;
                continue;
            }
            _ => {}
        }
        agent.pass(1);
        second += 1;
    }
    let mut asked = None;
    if matches!(loss, Loss::File(_)) || random.bool() {
        agent.pass(3);
        (agent, asked) = (agent.restart(directory, 600), Some(end));
    }
    if let Loss::File(is_part) = loss {
        let all = files(directory);
        let file = &all[random.usize(..all.len())];
        let mut bytes = fs::read(file).unwrap();
        let from = random.usize(..bytes.len());
        bytes.drain(from..random.usize(from..=bytes.len()));
        match is_part {
            true => fs::write(file, bytes).unwrap(),
            false => fs::remove_file(file).unwrap(),
        }
        agent = agent.restart(directory, 1);
    }
    if asked.is_some() {
        agent.pass(1);
    }

    let node = agent.at(asked);
    let pair = Pair([
        Some(Rc::clone(&node)),
        Some(Rc::clone(&node)).filter(|_| loss != Loss::Node),
    ]);
    let is_healthy = explain(&Sources::Fleet(Rc::new(pair))).is_ok_and(|report| {
        let is_plain = |pod: &crate::analysis::explain::Explained| {
            let it = &pod.explanation;
            let is_late = it.findings[0]
                .evidence
                .iter()
                .any(|line| line.contains("only since"));
            it.verdict == Verdict::Healthy
                && it.gaps.is_empty()
                && !is_late
                && !report.unread.iter().any(|it| it.contains("missing"))
        };
        (!report.has_trouble()
            && report
                .unseen
                .sentences()
                .iter()
                .all(|it| it.contains("Away from incidents")))
            || report.pods.iter().any(is_plain)
    });
    let listed = list_incidents(&node, Some(Duration::from_secs(600)));
    [
        is_healthy,
        listed.is_ok_and(|it| it == (0, "no incidents were seen".to_owned())),
    ]
}

#[test]
fn no_loss_of_evidence_turns_trouble_into_an_unqualified_all_clear() {
    let calm_hours = tempfile::tempdir().unwrap();
    let mut calm = Agent::start(calm_hours.path(), AMPLE, 0);
    calm.pass(3600);
    calm.keeper.finish();
    let mut random = Rng::with_seed(25);
    let mut judge = |trouble, loss| is_called_fine(calm_hours.path(), trouble, loss, &mut random);
    for _ in 0..4 {
        assert_eq!(judge(Trouble::None, Loss::None), [true, true]);
    }
    let mut choices = Rng::with_seed(52);
    for round in 0..120 {
        let (from, length) = (choices.u64(..STORY_SECONDS - 10), choices.u64(11..200));
        let loss = match round % 12 {
            0 => Loss::None,
            1 => Loss::Node,
            2..5 => Loss::Pause(from, length),
            5..8 => Loss::Downtime(from, length - 9),
            8..10 => Loss::File(false),
            _ => Loss::File(true),
        };
        let trouble = [Trouble::Kill, Trouble::Throttling, Trouble::Spike][choices.usize(..3)];
        let [is_healthy, has_no_incidents] = judge(trouble, loss);
        assert!(!is_healthy, "{round}: {trouble:?} {loss:?}");
        assert!(
            trouble == Trouble::Spike || !has_no_incidents,
            "{round}: {trouble:?} {loss:?}"
        );
    }
}

#[test]
fn a_time_in_which_the_sampler_stood_still_is_unknown_and_named() {
    let directory = tempfile::tempdir().unwrap();
    let mut agent = Agent::start(directory.path(), AMPLE, 0);
    agent.pass(100);
    let stopped = agent.time();
    agent.stand_still(75);
    agent.pass(400);
    let named =
        ["The agent was not watching from 2027-01-15 08:01:40 UTC to 2027-01-15 08:02:55 UTC."];
    assert_eq!(
        agent.verdict(None),
        (Verdict::Healthy, named.map(String::from).into())
    );
    assert_eq!(agent.points("window=8m").len(), 480 - 75);

    for _ in 0..2 {
        let later = |seconds| Some(stopped + Duration::from_secs(seconds));
        assert_eq!(agent.verdict(later(0)), (Verdict::Healthy, Vec::new()));
        for seconds in [20, 100] {
            assert_eq!(
                agent.verdict(later(seconds)),
                (Verdict::Unknown, named.map(String::from).into())
            );
        }
        let deeper = explain(&Sources::One(agent.at(later(70)))).err().unwrap();
        assert!(
            deeper
                .to_string()
                .contains("a gap from 2027-01-15 08:01:40"),
            "{deeper}"
        );
        let listed = list_incidents(&agent.at(later(65)), Some(Duration::from_secs(30)));
        assert!(listed.unwrap().1.contains("none of that time was watched"));
        agent = agent.restart(directory.path(), 60);
        agent.pass(1);
    }
}

#[test]
fn a_recording_keeps_the_pause() {
    let directory = tempfile::tempdir().unwrap();
    let mut agent = Agent::start(directory.path(), AMPLE, 0);
    agent.pass(30);
    agent.stand_still(75);
    agent.pass(30);
    let lines = agent.answer("recording").unwrap();
    let replay = crate::archive::recording::Recording::read(&lines[..])
        .unwrap()
        .into_replay();
    let gaps = replay.finish().lock().coverage().gaps;
    assert_eq!(
        (gaps.len(), gaps),
        (1, agent.source().coverage().unwrap().gaps)
    );
}

#[test]
fn a_drain_loses_no_last_step() {
    let directory = tempfile::tempdir().unwrap();
    let mut agent = Agent::start(directory.path(), AMPLE, 0);
    let drained = 100..1300;
    (drained.clone()).for_each(|id| agent.node.add(id, Level::Service, None));
    agent.pass(35);
    let ids = Vec::from_iter(drained);
    for mib in [150, 20] {
        agent.node.set(&ids, Field::MemoryCurrent, mib * MIB);
        agent.pass(1);
    }
    let then = agent.time();
    agent.pass(1);
    ids.iter().for_each(|&id| agent.node.remove(id));
    agent.pass(40);
    assert!(agent.node.recorder.lock().all_records().len() < 300);

    let snapshot = agent.get(&format!("snapshot?at={then}"));
    let has_peak = |it: &&Value| it["window"]["working_set_peak_bytes"] == 150 * MIB;
    assert_eq!(
        items(&snapshot["cgroups"]).iter().filter(has_peak).count(),
        ids.len()
    );
    assert_eq!(snapshot["past"]["is_partial"], false);
}

#[test]
fn a_neighbours_flood_of_kills_hides_no_pods_only_kill() {
    let directory = tempfile::tempdir().unwrap();
    let mut agent = Agent::start(directory.path(), AMPLE, 0);
    agent.node.add(50, Level::Service, None);
    agent.pass(20);
    agent.kill();
    for _ in 0..300 {
        agent
            .node
            .raise(&[50], &[(Field::EventsOom, 1), (Field::EventsOomKill, 1)]);
        agent.pass(4);
    }
    assert_eq!(agent.incidents().len(), 301);
    let then = agent.time();
    assert_eq!(agent.verdict(None).0, Verdict::OomKilled);
    agent.pass(10);
    assert_eq!(agent.verdict(Some(then)).0, Verdict::OomKilled);
    let held = agent.get("incidents");
    let mut agent = agent.restart(directory.path(), 5);
    agent.pass(10);
    assert_eq!(agent.verdict(None).0, Verdict::OomKilled);
    let ids = |list: &Value| Vec::from_iter(items(list).iter().map(|it| it["id"].clone()));
    assert_eq!(ids(&agent.get("incidents")), ids(&held));
    assert!(agent.source().coverage().unwrap().thinned_until.is_some());
}

#[test]
fn a_kill_keeps_its_age_when_the_clock_is_set_back() {
    let directory = tempfile::tempdir().unwrap();
    let mut agent = Agent::start(directory.path(), AMPLE, 0);
    agent.pass(60);
    agent.kill();
    agent.pass(60);
    agent.node.wall.zero_unix_ms -= HOUR_MS;
    agent.pass(60);
    for (ago, age) in [(0, 124), (20, 104), (90, 34)] {
        let then = agent.time() - Duration::from_secs(ago);
        assert_eq!(agent.verdict(Some(then)).0, Verdict::OomKilled, "{ago}");
        let start: Timestamp = agent.get(&format!("incidents?at={then}"))[0]["start"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
        assert_eq!(then.duration_since(start).as_secs(), age);
    }
    assert_eq!(agent.incidents().len(), 1);
}
