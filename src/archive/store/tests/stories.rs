//! The stories that were staged on real nodes get the same verdicts from the store as from their recordings.

use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use serde_json::json;

use super::*;
use crate::archive::recording::Recording;
use crate::report::{self, Detail, Question};
use crate::source::{Scope, Sources};

const RECORDINGS: [&str; 5] = [
    "src/source/demo.cgsight",
    "tests/fixtures/recording-v1.cgsight",
    "tests/fixtures/on-call/staged.cgsight",
    "tests/fixtures/on-call/cured.cgsight",
    "tests/fixtures/on-call/blind.cgsight",
];

/// Each pod with its verdict and its change.
fn verdicts(source: Local) -> Vec<Value> {
    let (scope, sources) = (Scope::default(), Sources::One(Rc::new(source)));
    let question = Question::new(&scope, Duration::from_secs(300), Detail::Explanations);
    let report = report::survey(Some(&sources), None, &question).now_or_never();
    let mut pods = report.unwrap().unwrap().pods;
    pods.sort_by_key(|pod| (pod.explanation.name(), pod.explanation.uid.clone()));
    let pods = pods.iter().map(|pod| &pod.explanation);
    Vec::from_iter(pods.map(|it| json!([it.pod, it.verdict, it.findings[0].set])))
}

/// The window begins inside a stored step, whose sums are shared out evenly, so a CPU figure may round the other way.
fn is_alike(stored: &Value, played: &Value) -> bool {
    let mut stored = stored.clone();
    for (name, own) in stored[2].as_object_mut().unwrap() {
        let ratio = own
            .as_f64()
            .zip(played[2][name].as_f64())
            .map(|(a, b)| a / b);
        if name.starts_with("cpu") && ratio.is_some_and(|ratio| (0.95..1.05).contains(&ratio)) {
            *own = played[2][name].clone();
        }
    }
    stored == *played
}

#[test]
fn the_store_tells_each_staged_story_as_its_recording_does() {
    let mut differences = Vec::new();
    for path in RECORDINGS {
        let recording = Recording::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap();
        let (span, directory) = (recording.span(), tempfile::tempdir().unwrap());
        let store = || Arc::new(Store::new(directory.path().to_owned()));
        let mut replay = recording.into_replay();
        let mut keeper = Keeper::start(store(), replay.recorder(), AMPLE);
        let mut time = span.start;
        while time < span.end {
            time += Duration::from_secs(1);
            replay.advance_to(time);
            keeper.keep_up();
        }
        keeper.finish();
        let later = Local::at_rest(Node::new().recorder, Some(store()));
        let (stored, played) = (
            verdicts(later.as_of(Some(span.end))),
            verdicts(replay.recorder().into()),
        );
        assert_eq!(stored.len(), played.len(), "{path}: {stored:?} {played:?}");
        let pairs = stored
            .iter()
            .zip(&played)
            .filter(|(stored, played)| !is_alike(stored, played));
        differences.extend(pairs.map(|(stored, played)| format!("{path}: {stored} for {played}")));
    }
    assert!(differences.is_empty(), "{differences:#?}");
}
