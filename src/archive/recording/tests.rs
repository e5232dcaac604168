use std::sync::Arc;

use super::*;
use crate::model::{Field, Level};
use crate::recorder::SharedRecorder;
use crate::recorder::testing::*;

fn poll(node: &Node, writer: &mut Writer<Vec<u8>>) {
    writer
        .append(&exported(&node.recorder, &writer.next_request()))
        .unwrap();
}

/// Bursts, an OOM kill, a restart and a long episode, with `each_second` called as time passes.
fn eventful(mut each_second: impl FnMut(&Node)) -> Node {
    let mut node = Node::new();
    node.name(&[("app", APP, Some(128 * MIB))], None);
    for second in 0..100 {
        each_second(&node);
        match second {
            3 | 20..=40 => node.throttle(10, APP),
            50 => {
                node.raise(
                    &[KUBEPODS, POD, APP],
                    &[
                        (Field::MemoryCurrent, 127 * MIB),
                        (Field::EventsOom, 1),
                        (Field::EventsOomKill, 2),
                    ],
                );
                node.pass(100);
                node.remove(APP);
            }
            60 => {
                node.add(4, Level::Container, Some(POD));
                node.name(&[("app", 4, Some(128 * MIB))], None);
            }
            _ => {}
        }
        node.pass(1000);
    }
    node
}

fn held(node: &Node) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), Start::Held);
    poll(node, &mut writer);
    writer.finish().unwrap()
}

fn followed() -> (Node, Vec<u8>) {
    let mut writer = Writer::new(Vec::new(), Start::Now);
    let node = eventful(|node| poll(node, &mut writer));
    poll(&node, &mut writer);
    (node, writer.finish().unwrap())
}

fn incidents(recorder: &SharedRecorder) -> Vec<Arc<crate::model::Incident>> {
    recorder.lock().incidents()
}

#[test]
fn a_replay_answers_as_the_live_agent_did() {
    let (node, followed) = followed();
    assert_eq!(incidents(&node.recorder).len(), 3);
    for file in [held(&node), followed] {
        let recording = Recording::read(&file[..]).unwrap();
        assert!(!recording.span().is_cut_off);
        let replayed = recording.into_replay().finish();
        for route in [
            "incidents",
            "samples?window=100s&step=500ms",
            "causes?window=90s",
        ] {
            let answer = |recorder| {
                String::from_utf8(
                    crate::http::api::answer(
                        &SharedRecorder::clone(recorder).into(),
                        &format!("/api/v1/{route}"),
                    )
                    .unwrap(),
                )
            };
            assert_eq!(answer(&replayed), answer(&node.recorder), "{route}");
        }
        let snapshots = [&replayed, &node.recorder].map(|recorder| recorder.lock().snapshot());
        assert_eq!(snapshots[0].oom_counts, snapshots[1].oom_counts);
    }
}

#[test]
fn the_samples_alone_give_the_same_incidents() {
    let (node, file) = followed();
    let found_again = Recording::read(&file[..])
        .unwrap()
        .into_fresh_analysis()
        .finish();
    assert_eq!(incidents(&found_again), incidents(&node.recorder));
}

#[test]
fn a_replay_shows_only_what_has_happened_so_far() {
    let (node, file) = followed();
    let mut replay = Recording::read(&file[..]).unwrap().into_replay();
    replay.advance_to(node.wall.time(15_000));
    assert_eq!(incidents(&replay.recorder()).len(), 1);
    assert_eq!(
        replay.recorder().lock().snapshot().time,
        node.wall.time(15_000)
    );
}

#[test]
fn a_cut_off_file_opens_up_to_the_cut_and_says_so() {
    let (_, file) = followed();
    let mut ends = Vec::new();
    for length in (900..file.len()).step_by(97).chain([file.len() - 1]) {
        let recording = Recording::read(&file[..length]).unwrap();
        assert!(recording.span().is_cut_off, "at {length} of {}", file.len());
        ends.push(recording.span().end);
        recording.into_replay().finish().lock().snapshot();
    }
    assert!(ends.is_sorted() && ends[0] < ends[ends.len() - 1]);
}

#[test]
fn an_episode_that_goes_on_has_only_its_totals_so_far() {
    let (node, file) = followed();
    for file in [held(&node), file] {
        let mut replay = Recording::read(&file[..]).unwrap().into_replay();
        replay.advance_to(node.wall.time(30_000));
        let episode = incidents(&replay.recorder()).pop().unwrap();
        let crate::model::Evidence::Throttle(totals) = &episode.evidence else {
            panic!("{episode:?}");
        };
        // Half of each two seconds from 21.1 s on, at 0.8 s a second.
        assert!(episode.ongoing && episode.end() <= node.wall.time(30_000));
        assert!((3.5..4.5).contains(&totals.held_seconds), "{totals:?}");
    }
}

#[test]
fn a_flipped_bit_changes_no_figure_unnoticed() {
    let (node, file) = followed();
    let samples = |recorder: SharedRecorder| {
        let route = format!("/api/v1/samples?window=1h&end={}", recorder.lock().time());
        let answer = crate::http::api::answer(&recorder.into(), &route).unwrap();
        serde_json::from_slice::<Vec<crate::model::Series>>(&answer).unwrap()
    };
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let (mut damaged, at) = (file.clone(), random.usize(..file.len()));
        damaged[at] ^= 1 << random.u8(..8);
        let Ok(recording) = Recording::read(&damaged[..]) else {
            continue;
        };
        let span = recording.span();
        assert!(
            span.is_cut_off || span.end == node.wall.time(node.now),
            "at {at}"
        );
        let mut truth = Recording::read(&file[..]).unwrap().into_replay();
        truth.advance_to(span.end);
        let (left, truth) = (
            samples(recording.into_replay().finish()),
            samples(truth.recorder()),
        );
        assert!(left.iter().all(|series| truth.contains(series)), "at {at}");
        assert!(span.is_cut_off || left == truth, "at {at}");
    }
}

#[test]
fn other_files_and_later_versions_are_refused_by_name() {
    let refusal = |bytes: &[u8]| Recording::read(bytes).unwrap_err().to_string();
    assert!(refusal(b"").contains("not a cgsight recording"));
    assert!(refusal(b"{\"items\": []}\n").contains("cgsight record"));
    assert!(refusal(b"{\"cgsight_recording\": {\"version\": 2}}\n").contains("upgrade cgsight"));
}

#[test]
fn half_an_answer_is_not_written() {
    let (node, mut writer) = (Node::new(), Writer::new(Vec::new(), Start::Held));
    let answer = exported(&node.recorder, &writer.next_request());
    assert!(writer.append(&answer[..answer.len() - 5]).is_err());
    writer.append(&answer).unwrap();
    assert!(
        !Recording::read(&writer.finish().unwrap()[..])
            .unwrap()
            .span()
            .is_cut_off
    );
}

/// Written by the first release, on a real node. Never regenerate it: users' files are like it.
const VERSION_1: &[u8] = include_bytes!("../../../tests/fixtures/recording-v1.cgsight");

#[test]
fn a_version_1_file_opens_whole() {
    let recording = Recording::read(VERSION_1).unwrap();
    assert!(!recording.span().is_cut_off);
    let recorder = recording.into_replay().finish();
    let snapshot = recorder.lock().snapshot();
    let throttled = snapshot
        .live_cgroups()
        .find(|cgroup| cgroup.subject.to_string() == "default/throttled/app")
        .unwrap();
    let facts = (
        snapshot.pods.len(),
        incidents(&recorder).len(),
        throttled.kernel.get(Field::UsageUsec),
    );
    assert_eq!(facts, (9, 18, Some(99_951_751)));
    assert_eq!(throttled.kernel.cpu_limit_cores(), Some(0.5));
}

#[test]
fn a_real_nodes_samples_give_its_oom_incidents_again() {
    let kills = |replay: Replay| {
        let all = incidents(&replay.finish());
        let kills = all
            .iter()
            .filter(|incident| incident.kind == crate::model::IncidentKind::Oom);
        kills
            .map(|kill| (kill.subject.clone(), kill.cause))
            .collect::<Vec<_>>()
    };
    let open = || Recording::read(VERSION_1).unwrap();
    let live = kills(open().into_replay());
    assert!(!live.is_empty());
    assert_eq!(kills(open().into_fresh_analysis()), live);
}

fn exported(recorder: &SharedRecorder, request: &Request) -> Vec<u8> {
    let (source, mut lines) = (crate::source::Local::from(recorder.clone()), Vec::new());
    source.export(request, &mut lines).unwrap().unwrap();
    lines
}
