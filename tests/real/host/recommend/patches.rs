//! The script and the patch files, with kubectl and a real API server.

use std::path::Path;
use std::process::Output;

use serde_json::{Value, json};

use super::backfill::{Container, Store};
use super::blocks::{DAY, END, Samples};
use crate::host::admission::api_server::ApiServer;
use crate::support::{run, tool};

const KINDS: [&str; 4] = ["Deployment", "StatefulSet", "DaemonSet", "CronJob"];

fn today() -> Value {
    json!({"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"cpu": "2", "memory": "1Gi"}})
}

/// It is named after its kind, and has a sidecar.
fn workload(kind: &str) -> Value {
    let container = |name| json!({"name": name, "image": "app:1", "resources": today()});
    let mut sidecar = container("proxy");
    sidecar["restartPolicy"] = "Always".into();
    let pod = json!({"containers": [container("app")], "initContainers": [sidecar]});
    let mut template = json!({"metadata": {"labels": {"team": "x"}}, "spec": pod});
    template["metadata"]["annotations"] = json!({"cgsight/runtime": "native,proxy=native"});
    let (version, spec) = if kind == "CronJob" {
        template["spec"]["restartPolicy"] = "Never".into();
        let job = json!({"spec": {"template": template}});
        (
            "batch/v1",
            json!({"schedule": "@yearly", "jobTemplate": job}),
        )
    } else {
        let selector = json!({"matchLabels": {"team": "x"}});
        (
            "apps/v1",
            json!({"selector": selector, "template": template}),
        )
    };
    let metadata = json!({"name": kind.to_lowercase()});
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn history() -> Store {
    let mut samples = Samples::new();
    for (kind, name) in KINDS
        .iter()
        .flat_map(|it| ["app", "proxy", "injected"].map(|name| (it, name)))
    {
        Container {
            name,
            life: END - DAY..=END,
            cpu_limit: Some(2.0),
            ..Container::new("shop", &kind.to_lowercase())
        }
        .write_agent(&mut samples, kind, &kind.to_lowercase());
    }
    Store::new(samples)
}

/// The `resources` of every container of every workload.
fn stored(kubeconfig: &str) -> Vec<Value> {
    let args = ["get", "-n", "shop", "-ojson", &KINDS.join(",")];
    let all: Value = serde_json::from_str(&run(tool("kubectl")
        .env("KUBECONFIG", kubeconfig)
        .args(args)))
    .unwrap();
    let resources = |item: &Value| {
        let spec = item["spec"]
            .pointer("/jobTemplate/spec")
            .unwrap_or(&item["spec"]);
        let first = |list| spec["template"]["spec"][list][0]["resources"].clone();
        ["containers", "initContainers"].map(first)
    };
    all["items"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(resources)
        .collect()
}

pub fn sh(script: &str, kubeconfig: &str, args: &[&str]) -> Output {
    let kubectl = tool("kubectl");
    let directory = Path::new(kubectl.get_program()).parent().unwrap().display();
    let path = format!("{directory}:{}", std::env::var("PATH").unwrap());
    let mut shell = tool("sh");
    shell.env("PATH", path).env("KUBECONFIG", kubeconfig);
    shell
        .args(["-c", script, "resize.sh"])
        .args(args)
        .output()
        .unwrap()
}

#[test]
#[ignore = "needs Prometheus, etcd and kube-apiserver"]
fn the_script_is_guarded_can_be_tried_and_undone_and_stops_on_failure() {
    let (server, store) = (ApiServer::start(), history());
    let kubeconfig = &server.kubeconfig();
    server.create_namespace("shop");
    for kind in KINDS {
        server.create("shop", &workload(kind), false).unwrap();
    }
    let live = ["--window=1d", "--kubeconfig", kubeconfig, "-lteam=x"];
    let script = store.text(&[&live[..], &["-opatch"]].concat());
    let succeeds = |script: &str, args| {
        let output = sh(script, kubeconfig, args);
        println!("{}", String::from_utf8_lossy(&output.stderr));
        output.status.success()
    };
    let for_another = script.replace("made_for='test'", "made_for='staging'");
    let for_none = store.text(&["--window=1d", "-opatch"]);
    assert!(!succeeds(&for_another, &[]) && !succeeds(&for_none, &[]));
    assert!(succeeds(&script, &["--dry-run"]));
    let first_fails = script.replacen("\nkubectl -n shop", "\nkubectl -n gone", 1);
    assert!(!succeeds(&first_fails, &[]));
    assert_eq!(stored(kubeconfig), vec![today(); 8]);

    assert!(succeeds(&for_another, &["--context", "test"]));
    let advised =
        json!({"requests": {"cpu": "110m", "memory": "87Mi"}, "limits": {"memory": "87Mi"}});
    assert_eq!(stored(kubeconfig), vec![advised; 8]);
    assert!(succeeds(&script, &["--undo"]));
    assert_eq!(stored(kubeconfig), vec![today(); 8]);

    let kubectl = |args: &[&str]| run(tool("kubectl").env("KUBECONFIG", kubeconfig).args(args));
    kubectl(&["-nshop", "create", "quota", "cpu", "--hard=limits.cpu=100"]);
    kubectl(&[
        "-nshop",
        "autoscale",
        "deployment/deployment",
        "--max=2",
        "--cpu-percent=50",
    ]);
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path().to_str().unwrap();
    store.text(&[&live[..], &["--patch-dir", directory]].concat());
    for kind in KINDS.map(str::to_lowercase) {
        let path = format!("{directory}/shop.{kind}.{kind}.yaml");
        kubectl(&["patch", "-f", &path, "--patch-file", &path]);
    }
    let with_cpu = |request, limit| json!({"requests": {"cpu": request, "memory": "87Mi"}, "limits": {"cpu": limit, "memory": "87Mi"}});
    let stored = stored(kubeconfig);
    assert_eq!(
        stored[..2],
        vec![with_cpu("1", "2"); 2],
        "the HPA scales on it"
    );
    assert_eq!(
        stored[2..],
        vec![with_cpu("110m", "200m"); 6],
        "the quota forces a limit"
    );
}

#[test]
#[ignore = "needs Prometheus and kubectl"]
fn an_overlay_that_sets_the_namespace_builds() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name);
    history().text(&[
        "--window=1d",
        "--patch-dir",
        path("sizes").to_str().unwrap(),
    ]);
    std::fs::write(path("web.json"), workload("Deployment").to_string()).unwrap();
    let overlay = "namespace: shop\nresources: [web.json]\ncomponents: [sizes/shop]\n";
    std::fs::write(path("kustomization.yaml"), overlay).unwrap();
    let built = run(tool("kubectl").arg("kustomize").arg(directory.path()));
    assert!(
        built.contains("cpu: 110m") && built.contains("namespace: shop"),
        "{built}"
    );
}
