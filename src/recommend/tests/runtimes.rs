//! Programs that size themselves from their limits.

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::model::runtime::Declaration;
use Source::{Agent, Application, StateMetrics};

const DEFAULT: Rules = Rules {
    runtime: None,
    ..RULES
};

fn java(flags: &str) -> Value {
    json!({"command": ["java"], "env": [{"name": "JAVA_TOOL_OPTIONS", "value": flags}]})
}

fn declared(made: Made, mut container: Value) -> Advice {
    container["name"] = "app".into();
    let (group, mut context) = (group("shop", "Deployment", [made]), Context::default());
    let declarations = vec![Declaration::deserialize(container).unwrap()];
    context
        .declarations
        .insert(group.workload.clone(), declarations);
    rows(&group, &mut context, &request(DEFAULT)).remove(0)
}

/// It peaks at `peak` MiB under a request and limit of `limit`.
fn using(peak: f64, limit: f64) -> Made {
    Made::steady(0.2, peak, settings([1.0, 1.0], [limit; 2]))
}

impl Made {
    fn exporting(self, sizes: &[(Signal, f64)]) -> Self {
        sizes
            .iter()
            .fold(self, |made, &(signal, size)| match signal {
                Signal::HeapTrough => made.steps(signal, Application, |_| size * MIB),
                _ => made.daily(signal, Application, |_| size * MIB),
            })
    }

    /// A JVM that has filled its heap.
    fn with_heap(self, live: f64, heap: f64) -> Self {
        self.exporting(&[
            (Signal::JvmHeap, heap),
            (Signal::HeapCommitted, heap),
            (Signal::HeapMax, heap),
            (Signal::HeapAfterCollection, live),
            (Signal::HeapTrough, live),
        ])
    }
}

/// The patched request and limit in MiB, and the values of `set_env`.
fn outcome(row: &Advice) -> (f64, f64, String) {
    let pair = row.patched().of(Resource::Memory);
    let [request, limit] = [pair.request, pair.limit].map(|it| it.unwrap_or(0.0) / MIB);
    (
        request,
        limit,
        row.set_env.iter().map(|it| &it.value[..]).collect(),
    )
}

#[test]
fn an_unknown_runtime_keeps_its_limits_and_gets_none() {
    let row = row_with(DEFAULT, [using(246.0, 1024.0)]);
    assert_eq!(row.patched(), settings([0.215, 1.0], [285.0, 1024.0]));
    let patch = crate::analysis::advice::patch::of_pod_spec(&[row.change().unwrap()]);
    assert_eq!(
        patch["containers"][0]["resources"],
        json!({"requests": {"cpu": "215m", "memory": "285Mi"}})
    );
    let unlimited = row_with(
        DEFAULT,
        [Made::steady(
            0.2,
            246.0,
            settings([1.0, 0.0], [1024.0, 0.0]),
        )],
    );
    assert_eq!(unlimited.patched(), settings([0.215, 0.0], [285.0, 0.0]));
}

#[test]
fn without_series_only_a_fixed_heap_lets_a_limit_down() {
    let none = String::new;
    assert_eq!(
        outcome(&declared(using(246.0, 1024.0), java(""))),
        (285.0, 1024.0, none())
    );
    assert_eq!(
        outcome(&declared(using(388.0, 1536.0), json!({"image": "node"}))),
        (450.0, 1536.0, none())
    );
    let half = java("-XX:MaxRAMPercentage=50");
    assert_eq!(
        outcome(&declared(using(2348.0, 4096.0), half)),
        (2700.0, 4096.0, none())
    );
    assert_eq!(
        outcome(&declared(using(900.0, 3072.0), java("-Xmx2g"))),
        (1050.0, 3072.0, none())
    );
    let (request, limit, _) = outcome(&declared(using(400.0, 4096.0), java("-Xmx512m")));
    assert!(
        request == 460.0 && (972.0..1030.0).contains(&limit),
        "{limit}"
    );
}

#[test]
fn a_heap_is_sized_from_what_is_live_and_then_settles() {
    let row = declared(
        using(3272.0, 4096.0).with_heap(200.0, 3072.0),
        java("-ea -Xms3g -Xmx3g"),
    );
    let flags = "-ea -Xms600m -Xmx600m";
    assert_eq!(outcome(&row), (830.0, 830.0, flags.into()));
    assert_eq!(row.cpu.limit_cores, Some(1.0));
    assert_eq!(row.undo().unwrap().set_env[0].value, "-ea -Xms3g -Xmx3g");
    let again = Made::steady(0.2, 800.0, row.patched()).with_heap(190.0, 600.0);
    assert!(!declared(again, java(flags)).has_patch());
}

#[test]
fn the_peak_from_before_a_cut_of_the_heap_does_not_undo_it() {
    let heap = |at| if at < END - 2 * DAY { 3072.0 } else { 600.0 };
    let mut made = Made::new("web-0", Agent, START, END).using(|_| 0.2, |at| heap(at) + 200.0);
    for signal in [Signal::JvmHeap, Signal::HeapCommitted, Signal::HeapMax] {
        made = made.daily(signal, Application, |at| heap(at) * MIB);
    }
    let made = made.exporting(&[(Signal::HeapAfterCollection, 200.0)]);
    let row = declared(
        made.with(settings([0.215, 1.0], [830.0; 2])),
        java("-Xmx600m"),
    );
    assert!(!row.has_patch(), "{:?}", row.advised());
}

#[test]
fn a_limit_is_not_cut_past_what_else_depends_on_it() {
    let filled = || using(3272.0, 4096.0).with_heap(200.0, 3072.0);
    let limit = |made, container| outcome(&declared(made, container)).1;
    let on_two_cpus =
        Made::steady(0.2, 3272.0, settings([1.0, 2.0], [4096.0; 2])).with_heap(200.0, 3072.0);
    assert_eq!(limit(on_two_cpus, java("-Xmx3g")), 1800.0, "G1 stays");
    let any_image = json!({"env": java("-Xmx3g")["env"]});
    assert_eq!(limit(filled(), any_image), 1250.0, "Paketo would start");
    let cached = filled().daily(Signal::Cache, Agent, |_| 700.0 * MIB);
    assert_eq!(limit(cached, java("-Xmx3g")), 1550.0);
    let busy = filled().daily(Signal::CollectionSeconds, Application, |_| 2000.0);
    assert_eq!(limit(busy, java("-Xmx3g")), 4096.0);
}

#[test]
fn a_setting_out_of_reach_leaves_the_limit_and_says_why() {
    let filled = |heap| using(heap + 200.0, 4096.0).with_heap(200.0, heap);
    for (row, cause) in [
        (
            declared(filled(1024.0), json!({"envFrom": [{}]})),
            "envFrom",
        ),
        (declared(filled(3072.0), json!({})), "image"),
    ] {
        assert_eq!((outcome(&row).1, &row.set_env[..]), (4096.0, &[][..]));
        assert!(
            row.warnings.iter().any(|it| it.message.contains(cause)),
            "{:?}",
            row.warnings
        );
    }
    let share = declared(
        filled(2048.0),
        json!({"command": ["java", "-XX:MaxRAMPercentage=50"]}),
    );
    assert!(
        (1200.0..1300.0).contains(&outcome(&share).1),
        "{:?}",
        outcome(&share)
    );
}

#[test]
fn a_stale_collection_does_not_hide_what_has_stayed_since() {
    let sizes = [
        (Signal::JvmHeap, 900.0),
        (Signal::HeapMax, 2048.0),
        (Signal::HeapAfterCollection, 10.0),
        (Signal::HeapTrough, 700.0),
    ];
    let row = declared(using(1100.0, 4096.0).exporting(&sizes), java("-Xmx2g"));
    assert_eq!(
        (row.memory.live_heap_bytes, &row.set_env[..]),
        (Some(700 << 20), &[][..])
    );
}

#[test]
fn go_gets_a_soft_limit_and_is_left_where_that_holds_it() {
    let go = |name, value| json!({"env": [{"name": name, "value": value}]});
    let row = declared(using(200.0, 1024.0), go("GOGC", "100"));
    assert_eq!(
        (outcome(&row), row.cpu.limit_cores),
        ((230.0, 230.0, "207MiB".into()), None)
    );
    assert_eq!(row.undo().unwrap().unset_env, ["GOMEMLIMIT"]);
    assert_eq!(
        outcome(&declared(using(495.0, 512.0), go("GOMEMLIMIT", "490MiB"))).1,
        512.0
    );
}

#[test]
fn a_raise_is_not_swallowed_by_a_heap_that_follows_the_limit() {
    let row = declared(using(1010.0, 1024.0), java("-XX:MaxRAMPercentage=90"));
    assert_eq!(
        outcome(&row),
        (1200.0, 1200.0, "-XX:MaxRAMPercentage=77.0".into())
    );
    let killed = declared(using(512.0, 512.0).killed_at(END - DAY), java("-Xmx1g"));
    assert_eq!(outcome(&killed), (1400.0, 1400.0, String::new()));
}

#[test]
fn a_full_heap_is_doubled_where_the_runtime_is_known() {
    let aborting = || {
        let made = using(600.0, 1024.0).daily(Signal::NewRuns, StateMetrics, |_| 12.0);
        made.daily(Signal::ExitCode, StateMetrics, |_| 134.0)
    };
    assert_eq!(
        outcome(&row_with(DEFAULT, [aborting()])),
        (1024.0, 1024.0, String::new())
    );
    assert_eq!(
        outcome(&declared(aborting(), json!({"image": "node"}))),
        (1400.0, 1400.0, "--max-old-space-size=1050".into())
    );
}

#[test]
fn a_cache_in_use_is_need() {
    let cached = || using(58.0, 1024.0).daily(Signal::Cache, Agent, |_| 304.0 * MIB);
    let sizes = |row: Advice| (outcome(&row).0, outcome(&row).1);
    assert_eq!(
        sizes(declared(cached(), json!({"image": "postgres"}))),
        (420.0, 1024.0)
    );
    assert_eq!(sizes(row([cached()])), (66.0, 370.0));
    assert_eq!(
        sizes(row([cached().daily(Signal::Refaults, Agent, |_| 1e6)])),
        (1024.0, 1024.0)
    );
}

#[test]
fn series_that_name_no_container_are_not_guessed_at() {
    let runtime_beside = |container| {
        let sidecar = Made {
            container,
            ..using(50.0, 128.0)
        };
        let mut group = group("shop", "Deployment", [using(100.0, 1024.0), sidecar]);
        let exported = Made::new(NEW, Agent, START, END).exporting(&[(Signal::GoHeap, 40.0)]);
        group.pods[0].own = exported.track;
        let rows = rows(&group, &mut Context::default(), &request(DEFAULT));
        rows[0].runtime.map(|it| it.name.title())
    };
    assert_eq!(
        ["istio-proxy", "daprd"].map(runtime_beside),
        [Some("Go"), None]
    );
}

#[test]
fn a_limit_that_stays_does_not_take_a_stateful_sets_class_unasked() {
    let made = Made::steady(0.95, 246.0, settings([1.0; 2], [1024.0; 2]));
    let row = rows(
        &group("shop", "StatefulSet", [made]),
        &mut Context::default(),
        &request(DEFAULT),
    )
    .remove(0);
    assert!(
        row.left_out
            .is_some_and(|cause| cause.contains("Guaranteed"))
    );
}
