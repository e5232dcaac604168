use super::oversized;
use super::repository::{Repository, WEB};

const SHOP: &str = "namespace: shop # live\nresources: [../base]\n";

fn overlays(shop: &str, more: &[(&str, &str)]) -> Repository {
    let files = [
        ("base/web.yaml", WEB),
        ("base/kustomization.yaml", "resources: [web.yaml]\n"),
        (
            "test/kustomization.yaml",
            "namespace: test\nresources: [../base]\n",
        ),
        ("live/kustomization.yaml", shop),
    ];
    Repository::of(&[&files, more].concat())
}

#[test]
#[ignore = "needs Prometheus and kubectl"]
fn the_overlay_gets_a_patch_that_keeps_the_order_and_the_base_stays() {
    let repository = overlays(SHOP, &[]);
    let build = |overlay| repository.run("kubectl", &["kustomize", overlay]);
    let before = ["live", "test"].map(build);

    let (status, said) = repository.cure("base");
    assert!(
        status == 1 && said.contains("no file of live alone") && said.contains("memory: 192Mi"),
        "{said}"
    );
    assert_eq!(repository.changes(), [""; 0]);

    assert_eq!(repository.cure(".").0, 0);
    assert_eq!(
        ["live", "test"].map(build),
        [before[0].replace("64Mi", "192Mi"), before[1].clone()]
    );
    let changes = repository.changes();
    assert_eq!(changes[0], "live/kustomization.yaml");
    assert!(
        changes[1..].iter().all(|line| line.starts_with('+')),
        "{changes:#?}"
    );
}

#[test]
#[ignore = "needs Prometheus and kubectl"]
fn a_patch_that_sets_the_value_is_edited_where_it_is() {
    let operation = |side| {
        format!(
            "      - {{op: add, path: /spec/template/spec/containers/1/resources/{side}/memory, value: 64Mi}}\n"
        )
    };
    let inline = format!(
        "{SHOP}patches:\n  - target: {{name: web}}\n    patch: |\n{}{}",
        operation("requests"),
        operation("limits")
    );
    let repository = overlays(&inline, &[]);
    assert_eq!(repository.cure(".").0, 0);
    assert_eq!(
        repository.run("cat", &["live/kustomization.yaml"]),
        inline.replace("64Mi", "192Mi")
    );

    let patch = WEB.replace('\n', "\r\n");
    let repository = overlays(
        &format!("{SHOP}patches: [{{path: size.yaml}}]\n"),
        &[("live/size.yaml", &patch)],
    );
    assert_eq!(repository.cure("live").0, 0);
    assert_eq!(
        repository.run("cat", &["live/size.yaml"]),
        patch.replace("64Mi", "192Mi")
    );
}

#[test]
#[ignore = "needs Prometheus and kubectl"]
fn overlays_under_one_root_are_told_apart() {
    let repository = overlays(SHOP, &[("kustomization.yaml", "resources: [live, test]\n")]);
    assert_eq!(repository.cure(".").0, 0);
    assert_eq!(repository.changes()[0], "live/kustomization.yaml");
    assert_eq!(
        repository
            .run("kubectl", &["kustomize", "."])
            .matches("192Mi")
            .count(),
        2
    );
}

#[test]
#[ignore = "needs Prometheus and kubectl"]
fn what_recommend_wrote_stays_through_a_run_with_no_advice() {
    let (store, base) = (oversized(), WEB.replace("64Mi", "1Gi"));
    let with_component = format!("{SHOP}components: [sizes/shop]\n");
    for (overlay, flag) in [
        (SHOP, "--write=."),
        (&with_component, "--patch-dir=live/sizes"),
    ] {
        let repository = overlays(overlay, &[("base/web.yaml", &base)]);
        let (status, text, said) = repository.recommend(&store, &[flag, "-omarkdown"]);
        assert!(
            status == 0 && text.contains("| deployment/web in shop | app | 1/- → 110m/- |"),
            "{text}{said}"
        );
        let built = repository.run("kubectl", &["kustomize", "live"]);
        assert!(built.contains("cpu: 110m"), "{built}");
        repository.recommend(&store, &[flag, "--workload=none"]);
        assert_eq!(repository.run("kubectl", &["kustomize", "live"]), built);
    }
}

#[test]
#[ignore = "needs Prometheus and kubectl"]
fn the_diff_writes_nothing_and_git_applies_it() {
    let (store, base) = (oversized(), WEB.replace("64Mi", "1Gi"));
    let repository = overlays(SHOP, &[("base/web.yaml", &base)]);
    let (_, diff, _) = repository.recommend(&store, &["--diff=live"]);
    assert_eq!(repository.changes(), [""; 0]);
    crate::support::run_with_input(
        repository.command(crate::support::tool("git")).arg("apply"),
        &diff,
    );
    assert!(
        repository
            .run("kubectl", &["kustomize", "live"])
            .contains("cpu: 110m")
    );
}
