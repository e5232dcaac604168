//! `cgsight check`: verdicts, quota, cgroup values and warnings.

mod bundle;
mod coverage;
mod input;
mod live;

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::{Value, json};

const SHOP: &str = include_str!("../fixtures/check/shop.yaml");

struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

fn run(args: &[&str], stdin: impl AsRef<[u8]>) -> Run {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(stdin.as_ref()).unwrap();
    file.rewind().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_cgsight"))
        .arg("check")
        .args(args)
        .stdin(file)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        status: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

fn report_with(flags: &[&str], input: impl AsRef<[u8]>) -> Value {
    let run = run(&[&["-", "-o", "json"], flags].concat(), input);
    serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{}", run.stderr))
}

fn report(documents: &[&str]) -> Value {
    let report = report_with(&[], documents.join("\n---\n"));
    assert_eq!(report["errors"], json!([]));
    report
}

/// One field of each entry in a list.
fn each(list: &Value, pointer: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|entry| entry.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

fn quota(hard: &str) -> String {
    format!("{{kind: ResourceQuota, metadata: {{name: q}}, spec: {{hard: {{{hard}}}}}}}")
}

/// A workload named `w` whose pods request one core.
fn workload(kind: &str, spec: &str) -> String {
    let template =
        "template: {spec: {containers: [{name: c, resources: {requests: {cpu: 1, memory: 1Gi}}}]}}";
    format!("{{kind: {kind}, metadata: {{name: w}}, spec: {{{template}, {spec}}}}}")
}

#[test]
fn every_recorded_answer_of_the_api_server_is_matched() {
    // The server lists several causes in random order.
    let clauses = |message: &Value| {
        let mut clauses: Vec<String> = message
            .as_str()?
            .replace(['[', ']'], "")
            .replace(": ", ", ")
            .split(", ")
            .map(Into::into)
            .collect();
        clauses.sort();
        Some((clauses, message.as_str()?.len()))
    };
    let cases: Vec<&str> = include_str!("../fixtures/check/admission.jsonl")
        .lines()
        .collect();
    assert_eq!(cases.len(), 100);
    for line in cases {
        let case: Value = serde_json::from_str(line).unwrap();
        let run = run(&["-", "-o", "json"], case["objects"].to_string());
        let pod = &serde_json::from_str::<Value>(&run.stdout).unwrap()["pods"][0];
        assert_eq!(
            run.status,
            i32::from(case["expect"]["admitted"] == false),
            "{line}"
        );
        assert_eq!(
            clauses(&pod["message"]),
            clauses(&case["expect"]["message"]),
            "{line}"
        );
        for (key, expected) in case["expect"]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(key, _)| *key != "message")
        {
            assert_eq!(&pod[key], expected, "{line}");
        }
    }
}

#[test]
fn the_manual_shows_the_real_output() {
    let run = run(&["-"], SHOP);
    assert_eq!(run.status, 1);
    let shown = run.stdout.replace("<stdin>", "shop.yaml");
    crate::assert_shown_in(include_str!("../../docs/check.md"), "```text\n", &shown);
}

#[test]
fn defaults_can_break_their_own_ratio() {
    let report = report(&[SHOP]);
    let plain = &report["pods"][0];
    assert!(
        plain["message"]
            .as_str()
            .unwrap()
            .ends_with("provided ratio is 5.000000"),
        "{plain}"
    );
    let change = json!({"container": "app", "field": "requests.cpu", "from": "100m", "to": "125m"});
    assert_eq!(
        (&plain["line"], &plain["fix"]["changes"][0]),
        (&json!(24), &change)
    );
    assert_eq!(report["warnings"][0]["warning"], "default-ratio");
}

#[test]
fn a_lone_limit_becomes_the_request() {
    let web = &report(&[SHOP])["pods"][1];
    assert_eq!(web["resources"]["app"]["requests"]["cpu"], "200m");
    assert_eq!(
        web["defaults"],
        json!([{"container": "app", "field": "requests.cpu", "from": "limit"}])
    );
}

#[test]
fn claims_must_lie_in_their_range() {
    let range = "{kind: LimitRange, spec: {limits: [{type: PersistentVolumeClaim, min: {storage: 10Mi}, max: {storage: 1Gi}}]}}";
    let claim = |size| {
        format!(
            "{{kind: PersistentVolumeClaim, metadata: {{name: c}}, spec: {{resources: {{requests: {{storage: {size}}}}}}}}}"
        )
    };
    let claims = &report(&[range, &claim("500Mi"), &claim("5Gi"), &claim("1Mi")])["claims"];
    let refusal = |rule| format!("persistentvolumeclaims \"c\" is forbidden: {rule}");
    let messages = json!([
        null,
        refusal("maximum storage usage per PersistentVolumeClaim is 1Gi, but request is 5Gi"),
        refusal("minimum storage usage per PersistentVolumeClaim is 10Mi, but request is 1Mi"),
    ]);
    assert_eq!(each(claims, "/message"), messages);
    assert_eq!(
        each(claims, "/fix/changes/0/to"),
        json!([null, "1Gi", "10Mi"])
    );
}

#[test]
fn three_of_six_replicas_fit_whether_use_is_reported_or_counted() {
    let running = "{kind: Pod, metadata: {name: old}, status: {phase: Running},
        spec: {containers: [{name: c, resources: {requests: {memory: 192Mi}}}]}}";
    let unreported = SHOP.replace("status:\n  used: {requests.memory: 192Mi}\n", "");
    for documents in [&[SHOP][..], &[&unreported, running], &[SHOP, running]] {
        let web = &report(documents)["pods"][1];
        assert_eq!(
            (&web["admitted"], &web["replicas"]),
            (&json!(false), &json!({"wanted": 6, "fit": 3, "room": 3}))
        );
        assert!(
            web["message"]
                .as_str()
                .unwrap()
                .contains("used: requests.memory=3264Mi"),
            "{web}"
        );
    }
}

#[test]
fn an_exported_workload_is_not_counted_twice() {
    let exported = SHOP.replace("192Mi", "3264Mi") + "status: {replicas: 3}\n";
    let owner = "ownerReferences: [{kind: Deployment, name: web, controller: true}]";
    let replica_set =
        workload("ReplicaSet", "replicas: 3").replace("name: w", &format!("name: web-5d, {owner}"));
    assert_eq!(
        each(&report(&[&exported, &replica_set])["pods"], "/replicas/fit"),
        json!([0, 3])
    );
}

#[test]
fn each_kind_has_its_own_number_of_pods() {
    let cron_job = "{kind: CronJob, spec: {jobTemplate: {spec: {parallelism: 4, template: {spec: {containers: [{name: c}]}}}}}}";
    let documents = [
        workload("StatefulSet", "replicas: 0"),
        workload("ReplicaSet", ""),
        workload("DaemonSet", ""),
        workload("Job", "parallelism: 5, completions: 2"),
        cron_job.into(),
        workload("Job", "").replacen('{', "{apiVersion: batch.volcano.sh/v1alpha1, ", 1),
        "{kind: Service, spec: {template: 1}}".into(),
    ];
    let report = report_with(&["--nodes", "7"], documents.join("\n---\n"));
    assert_eq!(
        each(&report["pods"], "/replicas/wanted"),
        json!([0, 1, 7, 2, 4])
    );
}

#[test]
fn a_stateful_set_needs_room_for_its_claims() {
    let claims = "replicas: 3, volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 4Gi}}}}]";
    let set = &report(&[
        &quota("requests.storage: 10Gi, cpu: 8"),
        &workload("StatefulSet", claims),
    ])["pods"][0];
    assert!(
        set["message"]
            .as_str()
            .unwrap()
            .starts_with("persistentvolumeclaims \"data-w-2\" is forbidden"),
        "{set}"
    );
    let fix = "in claim data, lower requests.storage from 4Gi to 3413Mi; or raise ResourceQuota q to requests.storage=12Gi";
    assert_eq!(
        (&set["replicas"]["fit"], &set["fix"]["text"]),
        (&json!(2), &json!(fix))
    );
}

#[test]
fn a_surge_without_room_stalls_only_if_no_pod_may_stop() {
    let surge = |cores, spec| {
        let report = report(&[
            &quota(&format!("cpu: {cores}")),
            &workload("Deployment", spec),
        ]);
        (
            report["pods"][0]["surge"].clone(),
            each(&report["warnings"], "/warning"),
        )
    };
    let warned = |wanted, fit, stalls| {
        (
            json!({"wanted": wanted, "fit": fit, "stalls": stalls}),
            json!(["surge"]),
        )
    };
    assert_eq!(
        surge(4, "replicas: 3"),
        (json!({"wanted": 1, "fit": 1, "stalls": false}), json!([]))
    );
    assert_eq!(surge(3, "replicas: 3"), warned(1, 0, true));
    assert_eq!(surge(4, "replicas: 4"), warned(1, 0, false));
    assert_eq!(
        surge(
            5,
            "replicas: 4, strategy: {rollingUpdate: {maxSurge: 50%, maxUnavailable: 0}}"
        ),
        warned(2, 1, false)
    );
    assert_eq!(
        surge(3, "replicas: 3, strategy: {type: Recreate}"),
        (Value::Null, json!([]))
    );
}

#[test]
fn policy_applies_to_its_own_namespace() {
    let input = [
        quota("pods: 0").replace("name: q", "name: q, namespace: shop"),
        workload("Job", ""),
    ]
    .join("\n---\n");
    let elsewhere = run(&["-"], &input);
    assert!(
        elsewhere
            .stdout
            .contains("No LimitRange or ResourceQuota was found for namespace default")
    );
    assert_eq!(
        (elsewhere.status, run(&["-", "-n", "shop"], &input).status),
        (0, 1)
    );
}

#[test]
fn a_running_pod_is_judged_without_the_defaults_it_was_given() {
    let pod = |name, phase, annotation| {
        format!(
            "{{kind: Pod, metadata: {{name: {name}, annotations: {{kubernetes.io/limit-ranger: '{annotation}'}}}},
            spec: {{containers: [{{name: c, resources: {{requests: {{cpu: 1}}, limits: {{cpu: 2}}}}}}]}}, status: {{phase: {phase}}}}}"
        )
    };
    let pods = &report(&[
        "{kind: LimitRange, spec: {limits: [{type: Container, max: {cpu: 1}}]}}",
        &pod(
            "defaulted",
            "Running",
            "LimitRanger plugin set: cpu limit for container c",
        ),
        &pod("explicit", "Running", ""),
        &pod("done", "Succeeded", ""),
    ])["pods"];
    assert_eq!(
        (each(pods, "/admitted"), each(pods, "/running")),
        (json!([true, false]), json!([true, true]))
    );
}

#[test]
fn a_limit_range_that_the_server_refuses_is_not_applied() {
    let range = "{kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Pod, min: {cpu: 3}, max: {cpu: 2}}]}}";
    let run = run(&["-", "-q"], [range, &workload("Job", "")].join("\n---\n"));
    assert!(
        run.stdout
            .contains("min value 3 is greater than max value 2"),
        "{}",
        run.stdout
    );
    assert!(
        run.status == 1 && run.stdout.contains("1 workload: 1 refused"),
        "{}",
        run.stdout
    );
}

/// The table holds the files of two lab nodes: runc 1.4 with the MemoryQoS gate, and crun 1.8 without.
#[test]
fn predicted_cgroup_values_are_those_of_real_nodes() {
    let workloads = include_str!("../lab/workloads.yaml");
    let runc = report_with(
        &["--memory-qos", "min-for-all", "--node-memory", "8139340Ki"],
        workloads,
    );
    let crun = report_with(&[], workloads);
    for row in include_str!("../fixtures/check/cgroup-files.tsv")
        .lines()
        .skip(1)
    {
        let [node, pod, container, real @ ..] = &row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let pods = if *node == "runc" { &runc } else { &crun }["pods"]
            .as_array()
            .unwrap();
        let cgroups = &pods.iter().find(|entry| entry["name"] == *pod).unwrap()["cgroups"];
        let files = if *container == "-" {
            &cgroups["pod"]
        } else {
            &cgroups["containers"][container]
        };
        let weight = if *node == "runc" && *container != "-" {
            "cpu_weight_quadratic"
        } else {
            "cpu_weight_linear"
        };
        let predicted = [
            "cpu_max",
            weight,
            "memory_max",
            "memory_min",
            "memory_low",
            "memory_high",
        ];
        assert_eq!(
            predicted.map(|file| files[file].to_string().replace('"', "")),
            real,
            "{row}"
        );
    }
}

const CARELESS: &str = "\
kind: Pod
metadata: {name: p}
spec:
  runtimeClassName: kata
  containers:
    - name: bare
      resource: {}
    - name: tiny
      resources:
        request: {cpu: 1}
        limits: {cpu: 1, memory: 400m}
    - name: java
      env: [{name: JAVA_OPTS, value: -Xms1g -Xmx2g}]
      resources:
        requests: {cpu: 10m, memory: 2Gi}
        limits: {cpu: 1, memory: 2Gi}
    - name: fine
      env: [{name: JAVA_OPTS, value: -Xmx2g}]
      args: [-Xmx1g]
      resources: {limits: {cpu: 1, memory: 2Gi}}
";

#[test]
fn warnings_name_their_line_and_can_be_switched_off() {
    let warnings = &report(&[CARELESS])["warnings"];
    let ids = [
        "unknown-overhead",
        "no-requests",
        "unknown-key",
        "unknown-key",
        "memory-unit",
        "heap-size",
        "limit-ratio",
    ];
    assert_eq!(
        (each(warnings, "/warning"), each(warnings, "/line")),
        (json!(ids), json!([4, 6, 7, 10, 11, 13, 16]))
    );
    let status = |flags: &[&str]| run(&[&["-"], flags].concat(), CARELESS).status;
    assert_eq!(
        [
            status(&[]),
            status(&["--strict"]),
            status(&["--strict", "--ignore", &ids.join(",")])
        ],
        [0, 1, 0]
    );
    assert_eq!(
        report_with(&["--no-warnings"], CARELESS)["warnings"],
        json!([])
    );
}

#[test]
fn a_misspelt_resource_is_refused_and_renamed() {
    let report = report(&[
        "{kind: Pod, spec: {containers: [{name: c, resources: {limits: {cpu: 1, memroy: 1Gi}}}]}}",
    ]);
    assert_eq!(
        report["pods"][0]["fix"]["text"],
        "in container c, set limits.memory to 1Gi and remove limits.memroy"
    );
    assert_eq!(
        report["warnings"][0]["message"],
        "\"memroy\" is not a resource; did you mean memory?"
    );
}

#[test]
fn conflicting_defaults_are_pointed_out() {
    let range = |cpu| {
        format!(
            "{{kind: LimitRange, metadata: {{name: l{cpu}}}, spec: {{limits: [{{type: Container, default: {{cpu: {cpu}}}}}]}}}}"
        )
    };
    assert_eq!(
        each(
            &report(&[&range(1), &range(2), &workload("Job", "")])["warnings"],
            "/warning"
        ),
        json!(["ambiguous-defaults"])
    );
}

#[test]
fn a_fix_does_not_put_a_limit_under_a_heap() {
    let fix = |flags: &str| {
        let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "sizes"},
            "spec": {"limits": [{"type": "Container", "max": {"memory": "1Gi"}}]}});
        let container = json!({"name": "app", "env": [{"name": "JAVA_OPTS", "value": flags}],
            "resources": {"requests": {"memory": "1Gi"}, "limits": {"memory": "2Gi"}}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [container]}});
        let fix = &report_with(&[], format!("{range}\n---\n{pod}"))["pods"][0]["fix"];
        (
            fix["changes"].as_array().unwrap().len(),
            fix["text"].as_str().unwrap().to_owned(),
        )
    };
    for (flags, changes, words) in [
        (
            "-Xmx1536m",
            0,
            "-Xmx lets the heap of container app reach 1.50 GiB",
        ),
        ("-XX:MaxRAMPercentage=50", 1, "gets about 512 MiB"),
        ("-Xmx512m", 1, "lower limits.memory from 2Gi to 1Gi"),
    ] {
        let (count, text) = fix(flags);
        assert!(count == changes && text.contains(words), "{text}");
    }
}
