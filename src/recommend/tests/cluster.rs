//! Advice among policies and autoscalers, and how it is written down.

use serde_json::json;

use super::*;
use context::Autoscaler;
use fleet::{Fleet, Nodes};
use output::Line;

fn oversized() -> Made {
    Made::steady(0.2, 200.0, settings([1.0, 2.0], [1024.0; 2]))
}

fn guaranteed(cores: f64) -> Made {
    Made::steady(cores, 200.0, settings([4.0; 2], [4096.0; 2]))
}

fn first(namespace: &str, kind: &str, made: Made, context: &mut Context) -> Advice {
    rows(&group(namespace, kind, [made]), context, &request(RULES)).remove(0)
}

fn report(rows: Vec<Advice>) -> Report {
    let allocation = |allocatable| Allocation {
        allocatable: Some(allocatable),
        ..Allocation::default()
    };
    Report {
        window: WINDOW,
        scope: Scope::default(),
        is_narrowed: false,
        rows,
        cpu: allocation(10.0),
        memory: allocation(40_960.0 * MIB),
        nodes: Some(10),
        group_by: Some("team".into()),
        prices: Some(Prices {
            per_core: 0.1,
            per_gib: 0.0,
        }),
        failures: Vec::new(),
        saw_policies: true,
        queries: 0,
    }
}

#[test]
fn advice_fits_the_limit_range() {
    let within = |item: serde_json::Value| {
        let mut context = Context::default();
        let range = json!({"metadata": {"name": "r"}, "spec": {"limits": [item]}});
        context.add_limit_range("shop", &range).unwrap();
        first("shop", "Deployment", oversized(), &mut context)
    };
    let least = json!({"cpu": "500m", "memory": "512Mi"});
    let row = within(json!({"type": "Container", "min": least}));
    assert_eq!(row.patched(), settings([0.5, 0.0], [512.0; 2]));
    let row = within(json!({"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}}));
    assert_eq!(row.patched(), settings([0.25, 0.5], [230.0; 2]));
    let row = within(json!({"type": "Pod", "min": least}));
    assert_eq!(row.patched().memory_request, Some(512.0 * MIB));
    let mut context = Context::default();
    let item = json!({"type": "Container", "max": {"memory": "512Mi"}});
    let range = json!({"metadata": {"name": "r"}, "spec": {"limits": [item]}});
    context.add_limit_range("shop", &range).unwrap();
    let killed = Made::steady(0.2, 512.0, settings([1.0, 0.0], [512.0; 2])).killed_at(END - DAY);
    let row = first("shop", "Deployment", killed, &mut context);
    assert!(row.warns_of(WarningKind::LimitRange) && !row.has_patch());
    assert_eq!(Fleet::of(&report(vec![row])).total.cpu_cores.freed, 0.0);
}

#[test]
fn the_request_that_an_autoscaler_scales_on_stays() {
    let mut context = Context::default();
    context.autoscalers.push(Autoscaler {
        target: Workload::new("shop", "Deployment", "web"),
        scaled: crate::analysis::advice::Autoscaled {
            autoscaler: "web".into(),
            resource: Resource::Cpu,
            container: None,
            percent: 70.0,
        },
    });
    let row = first("shop", "Deployment", oversized(), &mut context);
    assert_eq!(row.patched(), settings([1.0, 2.0], [230.0; 2]));
    assert!(row.warns_of(WarningKind::Autoscaler));
}

#[test]
fn some_containers_are_patched_only_when_asked() {
    let mut context = Context::default();
    let owned = Workload::new("owned", "Deployment", "web");
    context.owners.insert(owned, "Prometheus k8s".into());
    let proxy = Made {
        container: "istio-proxy",
        ..oversized()
    };
    for (inclusion, group) in [
        (
            Inclusion::System,
            group("kube-system", "DaemonSet", [oversized()]),
        ),
        (
            Inclusion::OperatorOwned,
            group("owned", "Deployment", [oversized()]),
        ),
        (
            Inclusion::Injected,
            group("shop", "Deployment", [oversized(), proxy]),
        ),
        (
            Inclusion::Guaranteed,
            group("shop", "StatefulSet", [guaranteed(1.0)]),
        ),
        (
            Inclusion::Standby,
            group("shop", "Deployment", [guaranteed(0.003)]),
        ),
    ] {
        let verdicts = [Vec::new(), vec![inclusion]].map(|included| {
            let request = Request {
                included,
                ..request(RULES)
            };
            let rows = rows(&group, &mut context, &request);
            rows.last().unwrap().has_patch()
        });
        assert_eq!(verdicts, [false, true], "{inclusion:?}");
    }
    let system = first("kube-system", "Deployment", oversized(), &mut context);
    assert_eq!(system.memory.limit_bytes, Some(1 << 30));
}

#[test]
fn the_class_can_be_kept_and_a_cut_capped() {
    let advised = |rules| row_with(rules, [guaranteed(0.6)]).patched();
    let keeping = Rules {
        keeps_qos: true,
        ..RULES
    };
    assert_eq!(advised(keeping), settings([2.0; 2], [230.0; 2]));
    let gentle = Rules {
        max_cut: 0.25,
        ..RULES
    };
    assert_eq!(advised(gentle), settings([3.0, 0.0], [3100.0; 2]));
}

#[test]
fn a_small_change_is_no_patch() {
    let row = row([Made::steady(0.45, 420.0, settings([0.5, 0.0], [512.0; 2]))]);
    assert_eq!(row.advised(), settings([0.48, 0.0], [485.0; 2]));
    assert!(!row.has_patch());
}

fn mixed_report() -> Report {
    let context = &mut Context::default();
    let killed = Made::steady(1.0, 500.0, settings([1.05, 0.0], [512.0; 2])).killed_at(END - DAY);
    let mut rows = vec![
        first("shop", "Deployment", guaranteed(0.2), context),
        first("kube-system", "Deployment", oversized(), context),
        first(&"long".repeat(15), "Deployment", killed, context),
    ];
    rows[0].group = Some("<script>".into());
    report(rows)
}

#[test]
fn the_table_is_narrow_and_has_risks_first() {
    let is_row = |line| match line {
        Line::Row(row) => Some(row),
        _ => None,
    };
    let lines = output::overview_lines(&mixed_report()).into_iter();
    let rows = Vec::from_iter(lines.filter_map(is_row));
    assert!(
        rows.iter().all(|row| row.chars().count() <= 80),
        "{rows:#?}"
    );
    assert!(rows[1].starts_with("longlong") && rows[2].ends_with("512Mi → 768Mi"));
}

#[test]
fn totals_count_what_the_patches_free() {
    let fleet = Fleet::of(&mixed_report());
    let cpu = fleet.total.cpu_cores;
    let figures = [cpu.requested, cpu.used, cpu.freed, cpu.freed_by_hand];
    assert_eq!(figures, [6.05, 1.4, 3.785, 0.785]);
    assert_eq!(fleet.total.monthly_cost.unwrap().requested, 441.65);
    assert_eq!(
        [&fleet.namespaces[0].name, &fleet.groups[1].name],
        ["shop", "(none)"]
    );
    let nodes = Nodes {
        count: 10,
        filled: 7,
        filled_after: 3,
    };
    assert_eq!(fleet.nodes, Some(nodes));
}

#[test]
fn the_page_draws_each_container_and_keeps_labels_text() {
    let mut page = Vec::new();
    output::write_html(&mut page, &mixed_report()).unwrap();
    let page = String::from_utf8(page).unwrap();
    assert_eq!(page.matches("<svg").count(), 6);
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
}

#[test]
fn an_earlier_runs_patches_stay_when_there_is_no_new_advice() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    std::fs::write(path("mine.yaml"), "kind: Mine").unwrap();
    let write = |report| output::write_patch_files(directory.path(), &report).unwrap();
    assert_eq!(write(mixed_report()), 2);
    let names = ["shop.deployment.web.yaml", "shop/kustomization.yaml"];
    let read = || names.map(|name| std::fs::read_to_string(path(name)).unwrap());
    let first = read();
    assert_eq!(write(report(Vec::new())), 0);
    assert_eq!(read(), first);
    assert!(path("mine.yaml").exists());
}
