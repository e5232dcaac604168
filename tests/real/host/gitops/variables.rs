//! A limit and the runtime's setting are written together, or neither is.

use std::fs::File;

use super::repository::Repository;
use crate::support::repo;

/// A Node.js process whose heap is full.
const CASE: &str = "tests/fixtures/runtimes/node-heap";
const WORKLOAD: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: node-heap-1}
spec:
  template:
    spec:
      containers:
        - name: app
          resources: RESOURCES
          env:
            - {name: PORT, value: '8011'}
";
const RESOURCES: &str = "{requests: {memory: 512Mi}, limits: {memory: 512Mi}}";

/// The status, and the lines that changed.
fn written(files: &[(&str, &str)]) -> (i32, String) {
    let (repository, mut objects) = (
        Repository::of(files),
        tempfile::NamedTempFile::new().unwrap(),
    );
    let packed = File::open(repo(&format!("{CASE}.json.gz"))).unwrap();
    std::io::copy(&mut flate2::read::GzDecoder::new(packed), &mut objects).unwrap();
    let recording = format!("--recording={}", repo(&format!("{CASE}.cgsight")).display());
    let objects = format!("--objects={}", objects.path().display());
    let args = [
        "explain",
        "deploy/node-heap-1",
        "--window=6s",
        &recording,
        &objects,
        "--write=.",
    ];
    let (status, _, said) = repository.cgsight(&args);
    let changes = repository.changes().join("\n");
    println!("{said}{changes}");
    (status, changes)
}

#[test]
#[ignore = "needs helm and kubectl"]
fn the_variable_goes_where_the_files_keep_variables() {
    let chart = |variables: &str, defaults: &str| {
        let template = WORKLOAD.replace("RESOURCES", "{{ toJson .Values.resources }}") + variables;
        written(&[
            (
                "chart/Chart.yaml",
                "{apiVersion: v2, name: chart, version: 1.0.0}",
            ),
            (
                "chart/values.yaml",
                &format!("resources: {RESOURCES}\n{defaults}"),
            ),
            ("chart/templates/app.yaml", &template),
            ("values.yaml", ""),
        ])
    };
    let listed = "{{- range .Values.extraEnv }}\n            - {{ toJson . }}\n{{- end }}\n";
    let mapped = "{{- range $k, $v := .Values.env }}\n            - {name: {{ $k }}, value: {{ quote $v }} }\n{{- end }}\n";
    let overlay = written(&[
        ("base/app.yaml", &WORKLOAD.replace("RESOURCES", RESOURCES)),
        ("base/kustomization.yaml", "resources: [app.yaml]\n"),
        (
            "live/kustomization.yaml",
            "namespace: default\nresources: [../base]\n",
        ),
    ]);
    for ((status, changes), part) in [
        (
            chart(listed, "extraEnv: []"),
            "+extraEnv:\n+  - name: NODE_OPTIONS\n",
        ),
        (
            chart(listed, "extraEnv: [{name: TZ, value: UTC}]"),
            "+    value: UTC\n+  - name: NODE_OPTIONS\n",
        ),
        (chart(mapped, "env: {TZ: UTC}"), "+env:\n+  NODE_OPTIONS: "),
        (overlay, "- name: NODE_OPTIONS\n"),
    ] {
        let parts = [part, "--max-old-space-size=515", "memory: 690Mi"];
        assert!(
            status == 0 && parts.iter().all(|it| changes.contains(it)),
            "{changes}"
        );
    }
    assert_eq!(
        chart("", ""),
        (1, String::new()),
        "it has no value for variables"
    );
}
