//! That nothing which makes or limits pods is passed over in silence.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{each, quota, report, run, workload};

fn custom(api_version: &str, kind: &str, spec: &str) -> String {
    workload(kind, spec).replacen('{', &format!("{{apiVersion: {api_version}, "), 1)
}

fn object(api_version: &str, kind: &str, spec: &str) -> String {
    format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: o}}, spec: {{{spec}}}}}")
}

fn warnings(documents: &[&str]) -> Value {
    each(&report(documents)["warnings"], "/warning")
}

fn status(flags: &[&str], documents: &[&str]) -> i32 {
    run(&[&["-"], flags].concat(), documents.join("\n---\n")).status
}

#[test]
fn the_common_kinds_that_make_pods_are_counted() {
    for (api_version, kind) in [
        ("v1", "ReplicationController"),
        ("argoproj.io/v1alpha1", "Rollout"),
        ("apps.openshift.io/v1", "DeploymentConfig"),
        ("apps.kruise.io/v1alpha1", "CloneSet"),
    ] {
        let input = [
            &*quota("memory: 4Gi"),
            &custom(api_version, kind, "replicas: 9"),
        ];
        let replicas = json!({"wanted": 9, "fit": 4, "room": 4});
        assert_eq!(report(&input)["pods"][0]["replicas"], replicas, "{kind}");
        assert_eq!(status(&[], &input), 1, "{kind}");
    }
}

#[test]
fn a_blue_green_rollout_needs_room_for_both_versions() {
    let spec = "replicas: 3, strategy: {blueGreen: {}}";
    let rollout = custom("argoproj.io/v1alpha1", "Rollout", spec);
    let surge = &report(&[&quota("cpu: 4"), &rollout])["pods"][0]["surge"];
    assert_eq!(*surge, json!({"wanted": 3, "fit": 1, "stalls": false}));
}

#[test]
fn what_makes_or_limits_pods_and_is_not_understood_is_named() {
    let job = workload("Job", "");
    for (api_version, kind, spec) in [
        ("monitoring.coreos.com/v1", "Alertmanager", ""),
        ("helm.toolkit.fluxcd.io/v2", "HelmRelease", ""),
        ("postgresql.cnpg.io/v1", "Cluster", "instances: 3"),
        (
            "serving.knative.dev/v1",
            "Service",
            "template: {spec: {containers: []}}",
        ),
        (
            "new.example/v1",
            "Thing",
            "a: [{resources: {limits: {cpu: 1}}}]",
        ),
        ("quota.openshift.io/v1", "ClusterResourceQuota", ""),
        ("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", ""),
        (
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "scaleTargetRef: {name: x}",
        ),
    ] {
        let found = &report(&[&job, &object(api_version, kind, spec)])["warnings"];
        let found = [each(found, "/warning"), each(found, "/kind")];
        assert_eq!(found, [json!(["not-counted"]), json!([kind])]);
    }
    let meshed = "template: {metadata: {annotations: {linkerd.io/inject: enabled}}, ";
    assert_eq!(
        warnings(&[&job.replace("template: {", meshed)]),
        json!(["not-counted"])
    );

    let monitor = object(
        "monitoring.coreos.com/v1",
        "ServiceMonitor",
        "endpoints: []",
    );
    let quiet = report(&[&job, &monitor]);
    assert_eq!(quiet["warnings"], json!([]));
    assert_eq!(quiet["passed_over"], json!({"ServiceMonitor": 1}));
}

#[test]
fn replicas_follow_whatever_decides_them() {
    let target = "scaleTargetRef: {kind: Deployment, name: w}";
    let hpa = |bounds| {
        object(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            &format!("{target}, {bounds}"),
        )
    };
    let keda = object(
        "keda.sh/v1alpha1",
        "ScaledObject",
        "scaleTargetRef: {name: w}, minReplicaCount: 5",
    );
    let borrower = "replicas: 6, workloadRef: {kind: Deployment, name: w, scaleDown: onsuccess}";
    for (scaler, wanted, expected) in [
        (hpa("minReplicas: 6, maxReplicas: 9"), 6, json!([])),
        (
            hpa("minReplicas: 2, maxReplicas: 9"),
            2,
            json!(["autoscaling"]),
        ),
        (hpa("maxReplicas: 4"), 1, json!([])),
        (keda, 5, json!([])),
        (
            object("argoproj.io/v1alpha1", "Rollout", borrower),
            6,
            json!([]),
        ),
    ] {
        let report = report(&[&scaler, &quota("cpu: 4"), &workload("Deployment", "")]);
        let pod = &report["pods"][0];
        assert_eq!(pod["replicas"]["wanted"], wanted, "{scaler}");
        assert_eq!(pod["admitted"], wanted <= 4, "{scaler}");
        assert_eq!(each(&report["warnings"], "/warning"), expected, "{scaler}");
    }
}

#[test]
fn objects_are_counted_against_their_quotas() {
    let deployment = workload("Deployment", "");
    let none = report(&[&quota("count/deployments.apps: '0', cpu: 1"), &deployment]);
    let message = "deployments.apps \"w\" is forbidden: exceeded quota: q, \
        requested: count/deployments.apps=1, used: count/deployments.apps=0, \
        limited: count/deployments.apps=0";
    assert_eq!(none["pods"][0]["message"], message);
    assert_eq!(none["quotas"][0]["used"]["cpu"], "0");

    let service = object(
        "v1",
        "Service",
        "type: LoadBalancer, ports: [{port: 1}, {port: 2}]",
    );
    for (hard, expected) in [
        ("services: 1", 0),
        ("services.loadbalancers: 0", 1),
        ("services.nodeports: 1", 1),
        ("count/services: 1, services.nodeports: 2", 0),
    ] {
        assert_eq!(
            status(&["--strict"], &[&quota(hard), &service]),
            expected,
            "{hard}"
        );
    }
    let full = quota("services: 1").replace("spec:", "status: {used: {services: 1}}, spec:");
    assert_eq!(warnings(&[&full, &service]), json!(["unchecked-quota"]));
    let devices = quota("gpu.deviceclass.resource.k8s.io/devices: 1");
    assert_eq!(
        warnings(&[&devices, &deployment]),
        json!(["unchecked-quota"])
    );
}

#[test]
fn what_does_not_run_takes_no_quota() {
    let pod = "template: {spec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}}";
    let paused = object(
        "batch/v1",
        "CronJob",
        &format!("suspend: true, jobTemplate: {{spec: {{{pod}}}}}"),
    );
    let hook = |when| {
        workload("Job", "").replace(
            "name: w",
            &format!("name: w, annotations: {{helm.sh/hook: {when}}}"),
        )
    };
    for (other, expected) in [(paused, 0), (hook("test"), 0), (hook("pre-upgrade"), 1)] {
        let input = [&*quota("cpu: 1"), &other, &workload("StatefulSet", "")];
        assert_eq!(status(&[], &input), expected, "{other}");
    }
}

#[test]
fn each_slip_draws_its_warning() {
    let plain = workload("Deployment", "");
    let elsewhere = plain.replace("name: w", "name: w, namespace: shop");
    for (input, expected) in [
        (workload("Deployment", "replica: 9"), "unknown-key"),
        (workload("Job", "replicas: 9"), "unknown-key"),
        (
            plain.replace("containers:", "replicas: 9, containers:"),
            "unknown-key",
        ),
        (
            plain.replace("name: w", "name: w, namepsace: a"),
            "unknown-key",
        ),
        (plain.replace("cpu: 1", "cpu: 500"), "cpu-unit"),
        (plain.replace("cpu: 1", "cpu: 100Mi"), "cpu-unit"),
        (format!("{plain}\n---\n{plain}"), "duplicate"),
        (
            custom("extensions/v1beta1", "Deployment", ""),
            "api-version",
        ),
        (custom("app/v1", "Deployment", ""), "api-version"),
        (
            format!("{}\n---\n{elsewhere}", quota("pods: 0")),
            "unused-policy",
        ),
    ] {
        assert_eq!(warnings(&[&input]), json!([expected]), "{input}");
        assert_eq!(status(&["--strict"], &[&input]), 1, "{input}");
    }
    assert_eq!(warnings(&[&plain.replace("cpu: 1", "cpu: 64")]), json!([]));
}

#[test]
fn checking_nothing_is_no_pass() {
    for input in [
        quota("cpu: 1"),
        object("monitoring.coreos.com/v1", "Prometheus", ""),
    ] {
        assert_eq!(status(&[], &[&input]), 2, "{input}");
        assert_eq!(status(&["--allow-empty"], &[&input]), 0, "{input}");
    }
}

#[test]
fn assumptions_are_stated_until_a_flag_settles_them() {
    let input = [quota("cpu: 4"), workload("DaemonSet", "")].join("\n---\n");
    let says = |flags: &[&str]| {
        run(flags, &input)
            .stdout
            .contains("Assumed: a DaemonSet makes 1 pod")
    };
    assert_eq!((says(&["-"]), says(&["-", "--nodes", "1"])), (true, false));
}

#[test]
fn a_directory_that_needs_building_gets_one_line() {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("chart/Chart.yaml", "name: shop"),
        ("chart/templates/a.yaml", "{{ a }}: 1"),
        ("chart/templates/b.yaml", "{{ b }}: 1"),
        ("overlay/kustomization.yaml", "resources: []"),
        ("overlay/patch.yaml", "kind: Deployment"),
        ("plain/job.yaml", &workload("Job", "")),
    ] {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let root = directory.path().to_str().unwrap();
    let whole = run(&[root], "");
    let lines = Vec::from_iter(whole.stderr.lines());
    assert_eq!((whole.status, lines.len()), (2, 2), "{lines:?}");
    assert!(lines[0].contains("helm template") && lines[1].contains("kubectl kustomize"));
    assert_eq!(
        run(&[root, "--exclude", "chart", "--exclude", "over*"], "").status,
        0
    );
}

/// The peak is read while the last of the report still waits in the pipe.
#[test]
fn memory_grows_by_under_3_kib_a_workload() {
    let peak_kib = |count: usize| {
        let named = |number| workload("Job", "").replace("name: w", &format!("name: w{number}"));
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, Vec::from_iter((0..count).map(named)).join("\n---\n")).unwrap();
        let mut check = Command::new(env!("CARGO_BIN_EXE_cgsight"));
        let mut child = check
            .arg("check")
            .arg(file.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let status = procfs::process::Process::new(child.id() as i32)
            .unwrap()
            .status();
        child.kill().unwrap();
        child.wait().unwrap();
        status.unwrap().vmhwm.unwrap()
    };
    let growth = peak_kib(3000) - peak_kib(1000);
    assert!(growth < 3 * 2000, "{growth} KiB");
}

#[test]
fn a_pod_with_its_own_limit_gets_the_memory_high() {
    let resources = "resources: {requests: {memory: 256Mi}, limits: {memory: 512Mi}}";
    let pod = format!("{{kind: Pod, spec: {{{resources}, containers: [{{name: c}}]}}}}");
    let report = super::report_with(&["--memory-throttling-factor", "0.9"], pod);
    let cgroups = &report["pods"][0]["cgroups"];
    let highs = [&cgroups["pod"], &cgroups["containers"]["c"]].map(|it| &it["memory_high"]);
    assert_eq!(highs, ["510025728", "max"]);
}
