//! Each parser that the project wrote, run on any bytes. The fuzz targets and the property tests share these.

use crate::agent::cgroup::files::File;
use crate::agent::cgroup::layout::Place;
use crate::agent::cgroup::parse::parse;
use crate::metrics::{Exposition, Format, Selection, SelectionArgs};
use crate::model::Limit;
use crate::model::quantity::Quantity;
use crate::recorder::recording::Recording;

pub fn cgroup_file(bytes: &[u8]) {
    for file in [
        File::CpuStat,
        File::MemoryStat,
        File::CpuMax,
        File::CpuPressure,
        File::IoStat,
    ] {
        let parsed = parse(file.spec(), bytes);
        assert!(
            parsed.values[file.spec().fields.len()..]
                .iter()
                .all(Option::is_none)
        );
    }
    let text = std::str::from_utf8(bytes.trim_ascii())
        .ok()
        .filter(|text| !text.starts_with('+'));
    let number = text.and_then(|text| text.parse().ok());
    assert_eq!(
        parse(File::MemoryCurrent.spec(), bytes).values[0],
        number.map(Limit::At)
    );
}

pub fn cgroup_path(bytes: &[u8]) {
    let path = String::from_utf8_lossy(bytes);
    let place = path
        .split('/')
        .try_fold(Place::root("cgroup"), |parent, name| parent.child(name));
    if let Some(Place::Container { pod, id }) = place {
        assert!(path.contains(&*id) && !pod.uid.is_empty() && !pod.uid.contains('_'));
    }
}

pub fn quantity(bytes: &[u8]) {
    if let Ok(quantity) = String::from_utf8_lossy(bytes).parse::<Quantity>() {
        let printed = quantity.to_string();
        assert_eq!(
            printed.parse::<Quantity>().ok().map(Quantity::milli_value),
            Some(quantity.milli_value())
        );
    }
}

/// Whatever opens must also replay and answer every route.
pub fn recording(bytes: &[u8]) {
    let Ok(recording) = Recording::read(bytes) else {
        return;
    };
    let recorder = recording.into_replay().finish();
    for route in [
        "snapshot",
        "incidents",
        "samples?step=10s",
        "causes",
        "recording",
    ] {
        assert!(
            crate::web::api::answer(&recorder, &format!("/api/v1/{route}")).is_ok(),
            "{route}"
        );
    }
    let (snapshot, selection) = (
        recorder.lock().snapshot(),
        Selection::new(&SelectionArgs::default()).unwrap().into(),
    );
    Exposition {
        snapshot,
        selection,
        health: None,
    }
    .write(Format::Text, std::io::sink())
    .unwrap();
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed};

    use crate::model::{Field, Sample};
    use crate::recorder::codec;
    use crate::recorder::testing::{APP, Node};

    fn joined(words: &'static [&'static str]) -> impl Strategy<Value = String> {
        vec(select(words), 0..14).prop_map(|words| words.concat())
    }

    fn samples() -> impl Strategy<Value = Vec<Sample>> {
        let slot = prop_oneof![
            Just(0),
            Just(u64::MAX),
            Just(u64::MAX - 1),
            1..1000u64,
            any::<u64>()
        ];
        vec((0..70_000u64, 0..2000u64, vec(slot, Field::COUNT)), 1..8).prop_map(|steps| {
            let mut sample = Sample::default();
            let next = |(gap, span, slots): (u64, u64, Vec<u64>)| {
                (sample.at, sample.span) = (sample.at + gap, span);
                sample.reading.slots.copy_from_slice(&slots);
                sample.clone()
            };
            steps.into_iter().map(next).collect()
        })
    }

    fn encoded(samples: &[Sample]) -> Vec<u8> {
        let (mut bytes, empty) = (Vec::new(), Sample::default());
        [&empty]
            .into_iter()
            .chain(samples)
            .zip(samples)
            .for_each(|(before, now)| codec::encode(before, now, &mut bytes));
        bytes
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(9753), failure_persistence: None, ..Config::default() })]

        #[test]
        fn cgroup_files(text in joined(&[
            "usage_usec", "nr_periods", "anon", "some", "total=", "8:0", "rbytes=", "max", " ", "\n", "\r\n", "-", "0",
            "7", "18446744073709551615", "é",
        ])) {
            super::cgroup_file(text.as_bytes());
        }

        #[test]
        fn cgroup_paths(path in joined(&[
            "kubepods", "kubepods/", "pod1/", "-burstable", "-pod", "1_2", ".slice", ".scope", "/", ":", "crio-",
            "0123456789abcdef", "é",
        ])) {
            super::cgroup_path(path.as_bytes());
        }

        #[test]
        fn quantities(text in joined(&["1", "0", "999999999", ".", "-", "e", "Gi", "m", "n", "E"])) {
            super::quantity(text.as_bytes());
        }

        #[test]
        fn any_samples_decode_to_themselves(samples in samples()) {
            let bytes = encoded(&samples);
            let (mut sample, mut rest) = (Sample::default(), &bytes[..]);
            for expected in &samples {
                codec::decode(&mut sample, &mut rest).unwrap();
                prop_assert_eq!(&sample, expected);
            }
            prop_assert!(rest.is_empty());
        }

        #[test]
        fn any_samples_can_be_analysed(pod in samples(), container in samples()) {
            let node = Node::new();
            let head = crate::web::api::answer(&node.recorder, "/api/v1/recording").unwrap();
            let line = |id, samples| serde_json::json!({"samples": {"id": id, "data": BASE64_STANDARD.encode(encoded(samples))}});
            let tail = format!("{}\n{}\n{{\"mark\":400000}}\n", line(APP - 1, &pod), line(APP, &container));
            let file = [&head, tail.as_bytes()].concat();
            super::recording(&file);
            crate::recorder::recording::Recording::read(&file[..]).unwrap().into_fresh_analysis().finish().lock().incidents();
        }
    }
}
