use std::ops::Range;

use super::history::{HOUR, MINUTE};
use super::*;

const MIB: f64 = 1_048_576.0;
const RELEASE: i64 = 10 * DAY;

/// A container that uses half a core and 200 MiB. `shape` is given each sample, with the pod's age.
fn pod(revision: &str, life: Range<i64>, shape: impl Fn(&mut Sample, i64)) -> Track {
    let sample = |at| {
        let mut sample = Sample {
            at,
            seconds: MINUTE,
            cores: Some(0.5),
            working_set: Some(200.0 * MIB),
            stalled_share: Some(0.0),
            kills: Some(0),
            restarts: Some(0),
            limits: Some(Limits {
                cores: Some(1.0),
                bytes: Some(1024.0 * MIB),
            }),
            ..Sample::default()
        };
        shape(&mut sample, at - life.start);
        sample
    };
    Track {
        pod: format!("{revision}-{life:?}"),
        container: "app".into(),
        revision: Some(revision.into()),
        began: Some(life.start),
        samples: (life.start + MINUTE..=life.end)
            .step_by(MINUTE as usize)
            .map(sample)
            .collect(),
    }
}

fn steady(_: &mut Sample, _: i64) {}

fn release(age: i64, old: impl Fn(&mut Sample, i64), new: impl Fn(&mut Sample, i64)) -> Comparison {
    let end = RELEASE + age;
    compare(
        &[
            pod("a", RELEASE - 3 * DAY - 7 * HOUR..RELEASE, old),
            pod("b", RELEASE..end, new),
        ],
        end,
    )
}

#[track_caller]
fn assert_is(comparison: &Comparison, verdict: Verdict, measures: &[Measure]) {
    let telling = comparison
        .figures
        .iter()
        .filter(|it| it.verdict != Verdict::Same);
    let telling = Vec::from_iter(telling.map(|it| it.measure));
    assert_eq!(
        (comparison.verdict, &telling[..]),
        (verdict, measures),
        "{comparison:#?}"
    );
}

/// Three times the CPU at first, and a heap that fills for a day.
fn jvm(sample: &mut Sample, age: i64) {
    sample.cores = Some(0.5 + (-age as f64 / 900.0).exp());
    sample.working_set = Some((200.0 + 400.0 * (age as f64 / DAY as f64).min(1.0)) * MIB);
}

#[test]
fn warm_up_is_no_regression_and_an_empty_heap_no_gain() {
    for age in [12 * MINUTE, 40 * MINUTE, 2 * HOUR, 8 * HOUR] {
        assert_is(&release(age, jvm, jvm), Verdict::Same, &[]);
    }
    let heavier = |sample: &mut Sample, age| {
        jvm(sample, age);
        sample.working_set = sample.working_set.map(|it| it * 1.5);
    };
    assert_is(
        &release(HOUR, jvm, heavier),
        Verdict::Worse,
        &[Measure::Memory],
    );
}

#[test]
fn young_pods_are_not_judged_by_old_ones_whose_start_was_not_seen() {
    let mut old = pod("a", 0..RELEASE, jvm);
    old.samples.retain(|it| it.at > RELEASE - DAY);
    let comparison = compare(
        &[old, pod("b", RELEASE..RELEASE + 20 * MINUTE, jvm)],
        RELEASE + 20 * MINUTE,
    );
    assert_is(
        &comparison,
        Verdict::Inconclusive,
        &[Measure::Memory, Measure::Cpu],
    );
}

#[test]
fn the_mornings_traffic_is_not_the_releases_doing() {
    let traffic = |factor: f64| {
        move |sample: &mut Sample, _| {
            sample.cores = Some(
                factor
                    * if sample.at % DAY < 8 * HOUR && sample.at % DAY > 0 {
                        0.9
                    } else {
                        0.3
                    },
            );
        }
    };
    assert_is(
        &release(4 * HOUR, traffic(1.0), traffic(1.0)),
        Verdict::Same,
        &[],
    );
    assert_is(
        &release(4 * HOUR, traffic(1.0), traffic(1.5)),
        Verdict::Worse,
        &[Measure::Cpu],
    );
}

#[test]
fn fewer_replicas_that_share_the_same_work_are_not_worse() {
    let end = RELEASE + 4 * HOUR;
    let old = [0, 60].map(|start| pod("a", start..RELEASE, steady));
    let new = pod("b", RELEASE..end, |sample, _| sample.cores = Some(1.0));
    let comparison = compare(&[&old[..], &[new]].concat(), end);
    assert_eq!(
        (comparison.verdict, comparison.doubt),
        (Verdict::Inconclusive, Some(Doubt::Replicas))
    );
}

#[test]
fn a_kill_counts_at_once_and_calm_takes_time() {
    let killed = |sample: &mut Sample, age| sample.kills = Some(u64::from(age == MINUTE));
    assert_is(
        &release(2 * MINUTE, steady, killed),
        Verdict::Worse,
        &[Measure::OomKills],
    );
    assert_eq!(
        release(2 * MINUTE, steady, steady).doubt,
        Some(Doubt::TooSoon)
    );

    let hourly = |sample: &mut Sample, age| sample.kills = Some(u64::from(age % HOUR == 0));
    assert_is(
        &release(50 * MINUTE, hourly, steady),
        Verdict::Inconclusive,
        &[Measure::OomKills],
    );
    assert_is(
        &release(6 * HOUR, hourly, steady),
        Verdict::Better,
        &[Measure::OomKills],
    );
    assert_ne!(release(6 * HOUR, hourly, hourly).verdict, Verdict::Worse);
}

#[test]
fn a_leak_shows_before_its_level_does() {
    let leak =
        |sample: &mut Sample, age| sample.working_set = Some((140.0 + age as f64 / 120.0) * MIB);
    assert_is(
        &release(4 * HOUR, steady, leak),
        Verdict::Worse,
        &[Measure::MemoryGrowth],
    );
}

#[test]
fn a_resize_is_judged_against_the_time_before_it() {
    let resized = |from: (f64, f64), to: (f64, f64)| {
        let shape = |sample: &mut Sample, _| {
            let (cores, stalled) = if sample.at > RELEASE { to } else { from };
            sample.limits = Some(Limits {
                cores: Some(cores),
                bytes: None,
            });
            (sample.cores, sample.stalled_share) = (Some(cores.min(0.5)), Some(stalled));
        };
        compare(
            &[pod("a", RELEASE - DAY..RELEASE + HOUR, shape)],
            RELEASE + HOUR,
        )
    };
    let raised = resized((0.2, 0.6), (1.0, 0.0));
    assert_is(&raised, Verdict::Better, &[Measure::Stalls]);
    assert_eq!(
        raised.change.map(|it| (it.kind, it.unix_seconds)),
        Some((ChangeKind::Resize, RELEASE))
    );
    assert_eq!(resized((1.0, 0.0), (0.2, 0.6)).verdict, Verdict::Worse);
}

#[test]
fn a_rollback_is_judged_against_what_it_replaced_and_a_canary_against_its_neighbours() {
    let heavy = |sample: &mut Sample, _| sample.working_set = Some(400.0 * MIB);
    let (back, end) = (RELEASE + HOUR, RELEASE + 2 * HOUR);
    let tracks = [
        pod("a", 0..RELEASE, steady),
        pod("b", RELEASE..back, heavy),
        pod("a", back..end, steady),
    ];
    assert_is(&compare(&tracks, end), Verdict::Better, &[Measure::Memory]);

    let rush =
        |sample: &mut Sample, _| sample.cores = Some(if sample.at > RELEASE { 0.9 } else { 0.3 });
    assert_is(
        &compare(&[pod("a", 0..end, rush), pod("b", RELEASE..end, rush)], end),
        Verdict::Same,
        &[],
    );
}

#[test]
fn what_was_not_seen_is_not_the_same() {
    let one = [pod("a", 0..DAY, steady)];
    assert_eq!(compare(&one, DAY).doubt, Some(Doubt::NoChange));
    assert_eq!(compare(&one, 2 * DAY).doubt, Some(Doubt::NoPods));
    let never_ran = Track {
        container: String::new(),
        ..pod("b", DAY..DAY + HOUR, steady)
    };
    assert_eq!(
        compare(&[one[0].clone(), never_ran], DAY + HOUR).verdict,
        Verdict::Inconclusive
    );
}
