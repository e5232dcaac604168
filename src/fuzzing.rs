//! Each parser that the project wrote, run on any bytes. The fuzz targets and the property tests share these.

use crate::admission::check;
use crate::admission::manifest::Inventory;
use crate::agent::cgroup::files::File;
use crate::agent::cgroup::layout::Place;
use crate::agent::cgroup::parse::parse;
use crate::archive::recording::Recording;
use crate::http::server::negotiate;
use crate::metrics::{Exposition, Format, Selection, SelectionArgs};
use crate::model::Limit;
use crate::model::quantity::Quantity;
use crate::model::text;
use crate::remote::prometheus::read_response;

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

pub fn duration(bytes: &[u8]) {
    if let Ok(duration) = text::parse_duration(&String::from_utf8_lossy(bytes)) {
        let written = format!("{}.{:06}s", duration.as_secs(), duration.subsec_micros());
        assert_eq!(text::parse_duration(&written), Ok(duration));
    }
}

/// Nothing is sent in a form that the request did not name.
pub fn accept_header(bytes: &[u8]) {
    let Ok(value) = http::HeaderValue::from_bytes(bytes) else {
        return;
    };
    let names = [http::header::ACCEPT, http::header::ACCEPT_ENCODING];
    let headers = names
        .map(|name| (name, value.clone()))
        .into_iter()
        .collect();
    let text = String::from_utf8_lossy(bytes).to_lowercase();
    assert!(negotiate::format(&headers) == Format::Text || text.contains("openmetrics-text"));
    assert!(!negotiate::accepts_gzip(&headers) || text.contains("gzip"));
}

/// Whatever is read must also be checked and reported.
pub fn manifest(bytes: &[u8]) {
    let Ok(text) = text::read_text_limited(bytes, u64::from(u32::MAX)) else {
        return;
    };
    let mut inventory = Inventory::new("default");
    inventory.read_text("input", &text);
    let lines = text.split(['\n', '\r']).count();
    for problem in &inventory.problems {
        assert!(problem.location.line <= Some(lines + 1), "{problem:?}");
    }
    let settings = check::Settings {
        nodes: Some(3),
        memory_qos: Default::default(),
    };
    serde_json::to_string(&check::run(inventory, &Inventory::default(), &settings)).unwrap();
}

pub fn prometheus_response(bytes: &[u8]) {
    for (status, encoding) in [(200, "identity"), (200, "gzip"), (422, "identity")] {
        let response = http::Response::builder()
            .status(status)
            .header(http::header::CONTENT_ENCODING, encoding);
        let (head, ()) = response.body(()).unwrap().into_parts();
        match read_response(&head, bytes) {
            Ok(answer) => {
                let mut points = answer.series.iter().flat_map(|series| &series.points);
                assert!(points.all(|point| point.value.is_finite()));
            }
            Err(error) => assert!(!error.to_string().contains('\x1b')),
        }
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
            crate::http::api::answer(&recorder.clone().into(), &format!("/api/v1/{route}")).is_ok(),
            "{route}"
        );
    }
    let selection = Selection::new(&SelectionArgs::default()).unwrap();
    let exposition = Exposition {
        snapshot: recorder.lock().snapshot(),
        selection,
        health: None,
    };
    exposition.encode(Format::Text).unwrap();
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

    /// A sound document, with a few of its words replaced.
    fn damaged(
        text: &'static str,
        words: &'static [&'static str],
    ) -> impl Strategy<Value = String> {
        let pieces = Vec::from_iter(text.split_inclusive([' ', '\n', '"', ',']));
        vec((0..pieces.len(), select(words)), 0..4).prop_map(move |edits| {
            let mut pieces = pieces.clone();
            edits.into_iter().for_each(|(at, word)| pieces[at] = word);
            pieces.concat()
        })
    }

    const SHOP: &str = include_str!("../tests/fixtures/check/shop.yaml");
    const ANSWER: &str = include_str!("../tests/fixtures/prometheus-answer.json");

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
        fn durations(text in joined(&["1", "0", "99999", ".", "-", " ", "ms", "s", "h", "w", "é"])) {
            super::duration(text.as_bytes());
        }

        #[test]
        fn accept_headers(text in joined(&[
            "application/openmetrics-text", "text/plain", "gzip", ",", ";", "q=", "0", ".5", "NaN", " ", "é",
        ])) {
            super::accept_header(text.as_bytes());
        }

        #[test]
        fn manifests(text in damaged(SHOP, &[
            "", "\n", "\t", "- ", "{", "]", "&a ", "*a\n", "<<: ", "---\n", "null\n", "-1\n", "9e18\n", "8Ei\n", "|\n", "é",
        ])) {
            super::manifest(text.as_bytes());
        }

        #[test]
        fn prometheus_responses(text in damaged(ANSWER, &[
            "", "NaN\"", "+Inf\"", "error\"", "\\u001b\"", "[", "null,", "1e308,", "é",
        ])) {
            super::prometheus_response(text.as_bytes());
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
            let head = crate::http::api::answer(&node.recorder.clone().into(), "/api/v1/recording").unwrap();
            let line = |id, samples| serde_json::json!({"samples": {"id": id, "data": BASE64_STANDARD.encode(encoded(samples))}});
            let tail = format!("{}\n{}\n{{\"mark\":400000}}\n", line(APP - 1, &pod), line(APP, &container));
            let file = [&head, tail.as_bytes()].concat();
            super::recording(&file);
            crate::archive::recording::Recording::read(&file[..]).unwrap().into_fresh_analysis().finish().lock().incidents();
        }
    }
}
