//! Seeded memory curves, whose time of death is known by running them out.

use fastrand::Rng;

use super::*;

const LIMIT: f64 = (1 << 30) as f64;
/// The rule was tuned on lower seeds.
const FIRST_SEED: u64 = 500;
const CURVES_OF_A_KIND: u64 = 40;
const SAMPLES: f64 = 2000.0;

/// Memory at a time in seconds, as parts of the limit.
struct Curve {
    seconds: f64,
    anon: Box<dyn Fn(f64) -> f64>,
    cache: Box<dyn Fn(f64) -> f64>,
    /// When the leak begins.
    onset: f64,
}

type Kind = (&'static str, fn(&mut Rng) -> Curve);

/// Both are parts of the limit.
fn reading_of(anon: f64, cache: f64) -> Reading {
    let mut reading = Reading::default();
    for (field, share) in [
        (Field::MemoryMax, 1.0),
        (Field::MemoryCurrent, anon + cache),
        (Field::ActiveFile, cache * 0.7),
        (Field::InactiveFile, cache * 0.3),
    ] {
        reading.set(field, Some((share * LIMIT) as u64));
    }
    reading
}

fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low + (high - low) * rng.f64()
}

/// Each tenfold range is as likely as the next.
fn length(rng: &mut Rng, low: f64, high: f64) -> f64 {
    between(rng, low.ln(), high.ln()).exp()
}

fn curve(seconds: f64, anon: impl Fn(f64) -> f64 + 'static) -> Curve {
    Curve {
        seconds,
        anon: Box::new(anon),
        cache: Box::new(|_| 0.0),
        onset: 0.0,
    }
}

/// From five minutes to three days until the limit.
fn straight(rng: &mut Rng) -> Curve {
    let (base, life) = (between(rng, 0.05, 0.6), length(rng, 300.0, 259_200.0));
    curve(life * 1.1, move |t| base + (1.0 - base) * t / life)
}

const LEAKS: [Kind; 6] = [
    ("straight", straight),
    ("after a warm-up", |rng| {
        let Curve { seconds, anon, .. } = straight(rng);
        let warming = seconds * between(rng, 0.005, 0.05);
        curve(seconds, move |t| anon(t) - anon(0.0) * (-t / warming).exp())
    }),
    ("after a quiet life", |rng| {
        let Curve { seconds, anon, .. } = straight(rng);
        let onset = seconds * between(rng, 0.5, 4.0);
        Curve {
            onset,
            ..curve(onset + seconds, move |t| anon((t - onset).max(0.0)))
        }
    }),
    ("in steps", |rng| {
        let Curve { seconds, anon, .. } = straight(rng);
        let step = seconds / between(rng, 30.0, 200.0);
        curve(seconds, move |t| anon(t - t % step))
    }),
    ("under a collector", |rng| {
        let Curve { seconds, anon, .. } = straight(rng);
        let (period, garbage) = (seconds / between(rng, 40.0, 300.0), between(rng, 0.1, 0.5));
        curve(seconds, move |t| {
            anon(t) * (1.0 + garbage * (t / period).fract())
        })
    }),
    ("beside page cache", |rng| {
        let leak = straight(rng);
        let filled = leak.seconds * between(rng, 0.05, 0.5);
        Curve {
            cache: Box::new(move |t| t / filled),
            ..leak
        }
    }),
];

const HEALTHY: [Kind; 7] = [
    ("a warm-up that levels off", |rng| {
        let (base, top, warming) = (
            between(rng, 0.02, 0.3),
            between(rng, 0.4, 0.9),
            length(rng, 20.0, 20_000.0),
        );
        curve(8.0 * warming, move |t| {
            top - (top - base) * (-t / warming).exp()
        })
    }),
    ("a straight warm-up", |rng| {
        let (base, top, warming) = (
            between(rng, 0.02, 0.3),
            between(rng, 0.3, 0.6),
            length(rng, 20.0, 20_000.0),
        );
        curve(4.0 * warming, move |t| {
            base + (top - base) * (t / warming).min(1.0)
        })
    }),
    ("a collector", |rng| {
        let (base, top, period) = (
            between(rng, 0.2, 0.5),
            between(rng, 0.55, 0.95),
            length(rng, 5.0, 150.0),
        );
        curve(60.0 * period, move |t| {
            base + (top - base) * (t / period).fract()
        })
    }),
    ("a slow collector that has run once", |rng| {
        let (base, top, period) = (
            between(rng, 0.2, 0.5),
            between(rng, 0.55, 0.95),
            length(rng, 200.0, 7200.0),
        );
        let tooth = move |t: f64| base + (top - base) * (t / period).fract();
        Curve {
            onset: 1.05 * period,
            ..curve(10.0 * period, tooth)
        }
    }),
    ("page cache", |rng| {
        let (base, filled) = (between(rng, 0.05, 0.8), length(rng, 200.0, 50_000.0));
        Curve {
            cache: Box::new(move |t| t / filled),
            ..curve(2.0 * filled, move |_| base)
        }
    }),
    ("day and night", |rng| {
        let (mean, swing, phase) = (
            between(rng, 0.3, 0.6),
            between(rng, 0.05, 0.2),
            between(rng, 0.0, 6.3),
        );
        curve(345_600.0, move |t| {
            mean + swing * (phase + t / 86_400.0 * std::f64::consts::TAU).sin()
        })
    }),
    ("a step up", |rng| {
        let (base, top, at) = (
            between(rng, 0.1, 0.4),
            between(rng, 0.5, 0.95),
            length(rng, 100.0, 50_000.0),
        );
        curve(3.0 * at, move |t| if t < at { base } else { top })
    }),
];

/// When it was first called after its onset, with the forecast then, and when it reached the limit.
fn run(curve: &Curve, rng: &mut Rng) -> (Option<(f64, Leak)>, Option<f64>) {
    let (mut growth, mut called, noise) = (Growth::default(), None, between(rng, 0.0, 0.01));
    for index in 0..SAMPLES as u32 {
        let t = f64::from(index) * curve.seconds / SAMPLES;
        let anon = (curve.anon)(t) + between(rng, -noise, noise);
        if anon >= 1.0 {
            return (called, Some(t));
        }
        let cache = (curve.cache)(t).min(1.0 - anon);
        let reading = reading_of(anon, cache);
        let at = (t * 1000.0) as Millis;
        growth.record(at, &reading);
        let leak = growth.forecast().and_then(|forecast| forecast.as_of(at));
        called = called.or(leak.filter(|_| t >= curve.onset).map(|leak| (t, leak)));
    }
    (called, None)
}

#[test]
fn leaks_are_called_with_a_quarter_of_their_time_left_and_a_close_forecast() {
    let mut good = 0;
    for (number, (name, make)) in (0..).zip(LEAKS) {
        let (mut early, mut close) = (0, 0);
        for seed in 0..CURVES_OF_A_KIND {
            let rng = &mut Rng::with_seed(number * 1000 + FIRST_SEED + seed);
            let curve = make(rng);
            let (called, death) = run(&curve, rng);
            let death = death.unwrap();
            let in_time = called.filter(|(t, _)| death - t >= (death - curve.onset) / 4.0);
            let error = in_time.map(|(t, leak)| (leak.seconds_to_limit / (death - t) - 1.0).abs());
            early += u64::from(in_time.is_some());
            close += u64::from(error.is_some_and(|error| error <= 0.3));
        }
        println!(
            "{name}: of {CURVES_OF_A_KIND}, {early} called in time, {close} of them within 30%"
        );
        good += close;
    }
    let all = CURVES_OF_A_KIND * LEAKS.len() as u64;
    assert!(good * 10 >= all * 9, "{good} of {all}");
}

#[test]
fn healthy_curves_are_left_alone() {
    let mut wrong = 0;
    for (number, (name, make)) in (100..).zip(HEALTHY) {
        let is_called = |seed: &u64| {
            let rng = &mut Rng::with_seed(number * 1000 + FIRST_SEED + seed);
            let (called, death) = run(&make(rng), rng);
            assert_eq!(death, None, "{name}");
            called.is_some()
        };
        let called = (0..CURVES_OF_A_KIND).filter(is_called).count() as u64;
        println!("{name}: {called} of {CURVES_OF_A_KIND} called");
        wrong += called;
    }
    let all = CURVES_OF_A_KIND * HEALTHY.len() as u64;
    assert!(wrong * 50 <= all, "{wrong} of {all}");
}

#[test]
fn a_straight_climb_that_stops_is_called_only_until_it_has() {
    let mut growth = Growth::default();
    let mut is_called = |second: u64| {
        let mut reading = Reading::default();
        let used = (100 + second.min(700)) << 20;
        for (field, value) in [
            (Field::MemoryMax, 1000 << 20),
            (Field::MemoryCurrent, used),
            (Field::ActiveFile, 0),
            (Field::InactiveFile, 0),
        ] {
            reading.set(field, Some(value));
        }
        growth.record(second * 1000, &reading);
        growth.forecast().is_some()
    };
    let called: Vec<u64> = (0..3000).filter(|&second| is_called(second)).collect();
    assert!(
        called[0] > 500 && called[called.len() - 1] < 850,
        "{called:?}"
    );
}

/// `LEAK_TRACE` names a file with lines of container, second and share of the limit, each container's in order.
#[test]
#[ignore = "needs a trace"]
fn calls_on_a_trace_of_production_containers() {
    let trace = std::fs::read_to_string(std::env::var("LEAK_TRACE").unwrap()).unwrap();
    let rows = Vec::from_iter(trace.lines().map(|line| {
        let fields = line.split(',').map(|field| field.parse::<f64>().unwrap());
        <[f64; 3]>::try_from(Vec::from_iter(fields)).unwrap()
    }));
    let (mut all, mut called) = (0, 0);
    for rows in rows.chunk_by(|a, b| a[0] == b[0]) {
        let mut growth = Growth::default();
        let first_call = rows.iter().find(|[_, second, share]| {
            growth.record((second * 1000.0) as Millis, &reading_of(*share, 0.0));
            growth.forecast().is_some()
        });
        all += 1;
        if let Some([container, second, share]) = first_call {
            let later = rows.iter().filter(|row| row[1] > *second);
            let peak = later.map(|row| row[2]).fold(0.0, f64::max);
            println!("{container}: called after {second} s at {share}, and later reached {peak}");
            called += 1;
        }
    }
    println!("{called} of {all} containers were called");
    assert!(called * 20 < all, "more than one in 20");
}
