use super::repository::Repository;
use crate::support::{Daemon, free_port, minutes, tool, try_get, wait_until};

const TEMPLATE: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }} }
spec:
  template:
    spec:
      containers:
        - {name: first, resources: {{ toJson .Values.resources }} }
        - {name: app, resources: {{ toJson .Values.server.size.resources }} }
---
{apiVersion: v1, kind: Secret, metadata: {name: key}, data: {key: {{ randAlpha 8 }} } }
";
const DEFAULTS: &str = "\
resources: {limits: {memory: 64Mi}}
server:
  size:
    resources: {requests: {memory: 64Mi}, limits: {memory: 64Mi}}
";
const BLOCK: [&str; 7] = [
    "server:",
    "  size:",
    "    resources:",
    "      requests:",
    "        memory: 192Mi",
    "      limits:",
    "        memory: 192Mi",
];

fn with_chart(more: &[(&str, &str)]) -> Repository {
    let chart = [
        (
            "chart/Chart.yaml",
            "{apiVersion: v2, name: chart, version: 1.0.0}",
        ),
        ("chart/values.yaml", DEFAULTS),
        ("chart/templates/web.yaml", TEMPLATE),
    ];
    Repository::of(&[&chart, more].concat())
}

/// The file, the lines of `head`, and then the advice at this indentation.
fn added(file: &str, head: &[&str], indent: usize) -> Vec<String> {
    let block = BLOCK.map(|line| format!("+{}{line}", " ".repeat(indent)));
    [file]
        .iter()
        .chain(head)
        .map(|it| it.to_string())
        .chain(block)
        .collect()
}

#[track_caller]
fn cured(repository: &Repository) -> Vec<String> {
    let (status, said) = repository.cure(".");
    assert_eq!(status, 0, "{said}");
    repository.changes()
}

fn application(name: &str, namespace: &str, helm: &str) -> String {
    format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: {name}}}\nspec:\n  \
         destination: {{namespace: {namespace}}}\n  source:\n    path: chart\n    helm:\n      releaseName: web\n{helm}"
    )
}

#[test]
#[ignore = "needs Prometheus and helm"]
fn a_values_file_gets_the_path_that_feeds_the_container() {
    let repository = with_chart(&[
        ("env/values-shop.yaml", "# ours\n"),
        ("env/values-other.yaml", ""),
    ]);
    assert_eq!(cured(&repository), added("env/values-shop.yaml", &[], 0));

    let (status, said) = with_chart(&[("values-a.yaml", ""), ("values-b.yaml", "")]).cure(".");
    assert!(status == 1 && said.contains("both values-a.yaml"), "{said}");
}

#[test]
#[ignore = "needs Prometheus and helm"]
fn a_value_that_feeds_two_containers_is_refused() {
    let template = TEMPLATE.replace(".Values.resources", ".Values.server.size.resources");
    let repository = with_chart(&[("chart/templates/web.yaml", &template)]);
    let (status, said) = repository.cure(".");
    assert!(
        status == 1 && said.contains("would also change .spec.template.spec.containers[0]"),
        "{said}"
    );
    assert_eq!(repository.changes(), [""; 0]);
}

#[test]
#[ignore = "needs Prometheus and helm"]
fn an_application_is_edited_wherever_it_keeps_its_values() {
    let text = application(
        "a",
        "shop",
        "      values: |\n        # ours\n        other: 1\n",
    );
    assert_eq!(
        cured(&with_chart(&[("a.yaml", &text)])),
        added("a.yaml", &[], 8)
    );

    let files = |own| format!("      valueFiles: [../common.yaml{own}]\n");
    let other = application("b", "other", &files(""));
    let both = |own| {
        [
            ("a.yaml", application("a", "shop", &files(own))),
            ("b.yaml", other.clone()),
            ("common.yaml", DEFAULTS.into()),
            ("own.yaml", String::new()),
        ]
    };
    let edit = |own| {
        cured(&with_chart(
            &both(own).each_ref().map(|(name, text)| (*name, &text[..])),
        ))
    };
    assert_eq!(edit(", ../own.yaml"), added("own.yaml", &[], 0));
    assert_eq!(edit(""), added("a.yaml", &["+      valuesObject:"], 8));

    let parameter =
        |side| format!("        - {{name: server.size.resources.{side}.memory, value: '64Mi'}}\n");
    let text = application(
        "a",
        "shop",
        &format!(
            "      parameters:\n{}{}",
            parameter("requests"),
            parameter("limits")
        ),
    );
    let repository = with_chart(&[("a.yaml", &text)]);
    cured(&repository);
    assert_eq!(
        repository.run("cat", &["a.yaml"]),
        text.replace("64Mi", "192Mi")
    );
}

#[test]
#[ignore = "needs Prometheus, helm, kubectl and Python"]
fn a_helm_release_of_a_remote_chart_is_edited_in_its_overlay() {
    let (served, port) = (with_chart(&[]), free_port().to_string());
    served.run("helm", &["package", "chart"]);
    served.run("helm", &["repo", "index", "."]);
    let _server = Daemon::spawn(served.command(tool("python3")).args([
        "-m",
        "http.server",
        "-b",
        "127.0.0.1",
        &port,
    ]));
    let url = format!("http://127.0.0.1:{port}");
    wait_until("the chart's server", minutes(1), || {
        try_get(&format!("{url}/index.yaml")).is_ok()
    });

    let release = format!(
        "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {{name: ours}}, spec: {{url: '{url}'}}}}\n---\n\
         apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: web}}\nspec:\n  \
         chart: {{spec: {{chart: chart, version: 1.x, sourceRef: {{kind: HelmRepository, name: ours}}}}}}\n"
    );
    let tree = |release: &str, more: &str| {
        Repository::of(&[
            ("base/release.yaml", release),
            ("base/kustomization.yaml", "resources: [release.yaml]\n"),
            (
                "test/kustomization.yaml",
                "namespace: test\nresources: [../base]\n",
            ),
            (
                "live/kustomization.yaml",
                &format!("namespace: shop\nresources: [../base]\n{more}"),
            ),
            ("live/values.yaml", ""),
        ])
    };
    let repository = tree(&release, "");
    assert_eq!(cured(&repository)[0], "live/kustomization.yaml");
    let count = |overlay| {
        repository
            .run("kubectl", &["kustomize", overlay])
            .matches("192Mi")
            .count()
    };
    assert_eq!(["live", "test"].map(count), [2, 0]);

    let generator = "configMapGenerator: [{name: own, files: [values.yaml], options: {disableNameSuffixHash: true}}]\n";
    let repository = tree(
        &format!("{release}  valuesFrom: [{{kind: ConfigMap, name: own}}]\n"),
        generator,
    );
    assert_eq!(cured(&repository), added("live/values.yaml", &[], 0));
}
