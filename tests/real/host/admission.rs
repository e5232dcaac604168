//! `cgsight check` against a real kube-apiserver of its own, on loopback. It needs no lab node.

pub mod api_server;
mod generate;

use std::collections::BTreeMap;
use std::io::Write;

use serde_json::{Value, json};

use crate::support::{cgsight, minutes, wait_until};
use api_server::ApiServer;
use generate::Generator;

const NAMESPACES_PER_ROUND: usize = 150;
const CASES_PER_NAMESPACE: usize = 10;

/// Policy and one object, with the API server's answer in the form of `check -o json`.
struct Case {
    namespace: String,
    policy: Vec<Value>,
    object: Value,
    expected: Value,
}

/// `ADMISSION_SEED=N` tries other cases.
#[test]
#[ignore = "needs etcd and kube-apiserver"]
fn check_agrees_with_the_api_server() {
    let seed = std::env::var("ADMISSION_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (server, mut generator) = (ApiServer::start(), Generator::new(seed));
    let mut classes = Vec::new();
    let mut tally = Tally::default();
    for (round, added) in [generate::classes(), generate::default_classes()]
        .into_iter()
        .enumerate()
    {
        added
            .iter()
            .for_each(|class| _ = server.create("", class, false).unwrap());
        classes.extend(added);
        let mut cases = Vec::new();
        let policies: Vec<_> = (0..NAMESPACES_PER_ROUND)
            .map(|index| {
                set_up(
                    &server,
                    format!("n{round}-{index}"),
                    generator.policy(),
                    &mut cases,
                )
            })
            .collect();
        await_caches(&server, round == 1);
        for (namespace, policy) in &policies {
            let case = |(object, expected)| Case {
                namespace: namespace.clone(),
                policy: policy.clone(),
                object,
                expected,
            };
            let objects = (0..CASES_PER_NAMESPACE).map(|_| generator.pod_or_claim());
            cases.extend(
                objects
                    .map(|object| (object.clone(), dry_run(&server, namespace, &object)))
                    .map(case),
            );
        }
        compare(&server, &cases, &classes, &mut tally);
        // These use quota up, so they come last.
        let deployments = policies.into_iter().map(|(namespace, policy)| {
            let object = generator.deployment();
            Case {
                expected: roll_out(&server, &namespace, &object),
                namespace,
                policy,
                object,
            }
        });
        compare(
            &server,
            &deployments.collect::<Vec<_>>(),
            &classes,
            &mut tally,
        );
    }
    println!("seed {seed}: {:#?}", tally.counts);
    let shown = tally
        .disagreements
        .iter()
        .take(8)
        .cloned()
        .collect::<Vec<_>>()
        .join("\n\n");
    assert!(
        tally.disagreements.is_empty(),
        "{} disagreements, such as:\n{shown}",
        tally.disagreements.len()
    );
    for outcome in OUTCOMES.into_iter().chain(["admitted", "fixes"]) {
        assert!(
            tally.counts.get(outcome) > Some(&10),
            "too few cases of {outcome:?} to say anything"
        );
    }
}

/// Creates the policy, and returns what the server accepted. What it refused becomes a case.
fn set_up(
    server: &ApiServer,
    namespace: String,
    mut policy: Vec<Value>,
    cases: &mut Vec<Case>,
) -> (String, Vec<Value>) {
    server.create_namespace(&namespace);
    policy.retain(|object| match server.create_policy(&namespace, object) {
        Ok(()) => true,
        Err(message) => {
            let expected = json!({"admitted": false, "message": message});
            cases.push(Case {
                namespace: namespace.clone(),
                policy: Vec::new(),
                object: object.clone(),
                expected,
            });
            false
        }
    });
    (namespace, policy)
}

/// Admission reads watch caches. Once they show a later change, they hold all that came before it.
fn await_caches(server: &ApiServer, has_default_classes: bool) {
    let namespace = format!("marker-{has_default_classes}");
    let pod = json!({"kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    let range = |name, resource: &str| json!({"kind": "LimitRange", "metadata": {"name": name}, "spec": {"limits": [{"type": "Container", "default": {resource: "1"}}]}});
    let quota = |name, pods| json!({"kind": "ResourceQuota", "metadata": {"name": name}, "spec": {"hard": {"pods": pods}}, "status": {"used": {"pods": "0"}}});
    let await_answer = |test: &dyn Fn(Result<Value, String>) -> bool| {
        wait_until("the admission caches", minutes(2), || {
            test(server.create(&namespace, &pod, true))
        });
    };
    server.create_namespace(&namespace);
    // The first of each may be seen by a direct read, which happens only while a cache has none.
    [range("a", "cpu"), quota("a", "9")]
        .iter()
        .for_each(|object| server.create_policy(&namespace, object).unwrap());
    await_answer(&|answer| {
        answer.is_ok_and(|pod| pod["spec"]["priorityClassName"].is_string() == has_default_classes)
    });
    server
        .create_policy(&namespace, &range("b", "memory"))
        .unwrap();
    await_answer(&|answer| {
        answer.is_ok_and(|pod| pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "1")
    });
    server.create_policy(&namespace, &quota("b", "0")).unwrap();
    await_answer(&|answer| answer.is_err_and(|message| message.contains("exceeded quota: b")));
}

fn dry_run(server: &ApiServer, namespace: &str, object: &Value) -> Value {
    let stored = match server.create(namespace, object, true) {
        Ok(stored) => stored,
        Err(message) => return json!({"admitted": false, "message": message}),
    };
    if object["kind"] != "Pod" {
        return json!({"admitted": true});
    }
    let spec = &stored["spec"];
    let containers = ["containers", "initContainers"]
        .into_iter()
        .filter_map(|key| spec[key].as_array())
        .flatten();
    let resources: BTreeMap<_, _> = containers
        .map(|c| (c["name"].as_str().unwrap(), &c["resources"]))
        .collect();
    json!({"admitted": true, "qos": stored["status"]["qosClass"], "resources": resources, "pod_resources": spec["resources"]})
}

/// Creates a Deployment's pods, as its controller would, until one is refused.
fn roll_out(server: &ApiServer, namespace: &str, deployment: &Value) -> Value {
    let refused =
        |fit, message| json!({"admitted": false, "message": message, "replicas": {"fit": fit}});
    if let Err(message) = server.create(namespace, deployment, true) {
        return refused(0, message);
    }
    for index in 0..deployment["spec"]["replicas"].as_u64().unwrap() {
        let name = format!("d-{index}");
        let pod = json!({"kind": "Pod", "metadata": {"name": name}, "spec": deployment["spec"]["template"]["spec"]});
        if let Err(message) = server.create(namespace, &pod, false) {
            return refused(index, message.replace(&name, "d"));
        }
    }
    json!({"admitted": true})
}

const OUTCOMES: [&str; 8] = [
    "exceeded quota",
    "failed quota",
    "is invalid",
    "per Container",
    "per Pod",
    "per PersistentVolumeClaim",
    "provided ratio",
    "pod rejected",
];

#[derive(Default)]
struct Tally {
    counts: BTreeMap<&'static str, usize>,
    disagreements: Vec<String>,
}

fn compare(server: &ApiServer, cases: &[Case], classes: &[Value], tally: &mut Tally) {
    let answers = answers(cases, classes);
    for (case, answers) in cases.iter().zip(answers) {
        let message = case.expected["message"].as_str().unwrap_or("admitted");
        let outcomes = OUTCOMES
            .into_iter()
            .chain(["admitted"])
            .filter(|outcome| message.contains(outcome));
        outcomes
            .chain(["cases"])
            .for_each(|outcome| *tally.counts.entry(outcome).or_default() += 1);
        let mut disagree = |what: &str, theirs: &Value, ours: &Value| {
            let (policy, object) = (json!(case.policy), &case.object);
            tally.disagreements.push(format!(
                "{what}\npolicy {policy}\nobject {object}\nserver {theirs}\ncheck  {ours}"
            ));
        };
        let Some(answer) = answers.iter().find(|answer| agrees(&case.expected, answer)) else {
            let ours = case
                .expected
                .as_object()
                .unwrap()
                .keys()
                .map(|key| (key.clone(), answers[0][key].clone()));
            disagree(
                "the verdict",
                &case.expected,
                &Value::Object(ours.collect()),
            );
            continue;
        };
        if let Some(fixed) = with_fix(&case.object, answer) {
            let verdict = dry_run(server, &case.namespace, &fixed);
            if verdict["admitted"] != true {
                disagree("the fix", &verdict, &answer["fix"]);
            }
            *tally.counts.entry("fixes").or_default() += 1;
        }
    }
}

/// For each case, `check`'s answer under each order of its LimitRanges and of its quotas, since the
/// API server takes them in any order.
fn answers(cases: &[Case], classes: &[Value]) -> Vec<Vec<Value>> {
    let mut objects = classes.to_vec();
    for (index, case) in cases.iter().enumerate() {
        let of_kind = |kind: &str, reversed: bool| {
            let mut found: Vec<&Value> = case
                .policy
                .iter()
                .filter(|object| object["kind"] == kind)
                .collect();
            if reversed {
                found.reverse();
            }
            found
        };
        for order in 0..if case.policy.len() > 1 { 4 } else { 1 } {
            let policy = [
                of_kind("LimitRange", order & 1 > 0),
                of_kind("ResourceQuota", order & 2 > 0),
            ]
            .concat();
            for mut object in policy.into_iter().chain([&case.object]).cloned() {
                object["metadata"]["namespace"] = json!(format!("{index}-{order}"));
                objects.push(object);
            }
        }
    }
    let report = check(&objects, &[]);
    assert_eq!(report["errors"], json!([]));
    let mut answers = vec![Vec::new(); cases.len()];
    for entry in ["pods", "claims", "policies"]
        .into_iter()
        .flat_map(|key| report[key].as_array().unwrap())
    {
        let index: usize = entry["namespace"]
            .as_str()
            .unwrap()
            .split('-')
            .next()
            .unwrap()
            .parse()
            .unwrap();
        if entry["kind"] == cases[index].object["kind"] {
            answers[index].push(entry.clone());
        }
    }
    answers
}

fn check(objects: &[Value], flags: &[&str]) -> Value {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(
        json!({"kind": "List", "items": objects})
            .to_string()
            .as_bytes(),
    )
    .unwrap();
    let output = cgsight()
        .args(["check", "-o", "json"])
        .args(flags)
        .arg(file.path())
        .output()
        .unwrap();
    serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

fn agrees(expected: &Value, answer: &Value) -> bool {
    expected
        .as_object()
        .unwrap()
        .iter()
        .all(|(key, value)| match key.as_str() {
            "message" => answer[key].as_str().map(clauses) == value.as_str().map(clauses),
            "replicas" => answer[key]["fit"] == value["fit"],
            _ => answer[key] == *value,
        })
}

/// The API server lists several causes in the order of a Go map, which is random.
fn clauses(message: &str) -> Vec<&str> {
    let Some((head, list)) = message
        .split_once(": [")
        .filter(|(head, _)| !head.contains(':'))
    else {
        return vec![message];
    };
    let mut clauses: Vec<&str> = list.strip_suffix(']').unwrap().split(", ").collect();
    clauses.sort_unstable();
    clauses.push(head);
    clauses
}

/// The pod or claim with the suggested changes made, if those are said to be enough.
fn with_fix(object: &Value, answer: &Value) -> Option<Value> {
    let changes = answer["fix"]["changes"]
        .as_array()
        .filter(|changes| !changes.is_empty())?;
    if object["kind"] == "Deployment" || answer["fix"]["text"].as_str()?.contains("; then ") {
        return None;
    }
    let mut fixed = object.clone();
    for change in changes {
        let lists =
            ["containers", "initContainers"].map(|key| (key, object["spec"][key].as_array()));
        let place = lists.into_iter().find_map(|(key, list)| {
            Some(format!(
                "/spec/{key}/{}",
                list?
                    .iter()
                    .position(|c| c["name"] == change["container"])?
            ))
        });
        let owner = fixed
            .pointer_mut(place.as_deref().unwrap_or("/spec"))
            .unwrap();
        let (side, resource) = change["field"].as_str()?.split_once('.')?;
        match &change["to"] {
            Value::Null => {
                _ = owner["resources"][side]
                    .as_object_mut()
                    .unwrap()
                    .remove(resource)
            }
            amount => owner["resources"][side][resource] = amount.clone(),
        }
    }
    Some(fixed)
}

#[test]
#[ignore = "needs etcd and kube-apiserver"]
fn live_policy_use_and_running_pods_are_read() {
    let server = ApiServer::start();
    server.create_namespace("shop");
    let range = |max| json!({"kind": "LimitRange", "metadata": {"name": "limits"}, "spec": {"limits": [{"type": "Container", "max": {"cpu": max}}]}});
    let spec =
        |resources| json!({"containers": [{"name": "app", "image": "i", "resources": resources}]});
    let create_pod = |metadata, resources| {
        server
            .create(
                "shop",
                &json!({"kind": "Pod", "metadata": metadata, "spec": spec(resources)}),
                false,
            )
            .unwrap()
    };
    server.create_policy("shop", &range("2")).unwrap();
    // More than one page of pods, all with injected defaults.
    (0..260).for_each(|index| _ = create_pod(json!({"name": format!("idle-{index}")}), json!({})));
    create_pod(
        json!({"name": "large"}),
        json!({"requests": {"memory": "192Mi"}, "limits": {"cpu": "2"}}),
    );
    let gib = json!({"requests": {"memory": "1Gi"}});
    let owner = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d", "uid": "1", "controller": true}]);
    create_pod(
        json!({"name": "web-5d-a", "labels": {"pod-template-hash": "5d"}, "ownerReferences": owner}),
        gib.clone(),
    );
    let flags = ["--live", "-n", "shop", "--kubeconfig", &server.kubeconfig()];

    let report = check(&[range("1")], &flags);
    let pods = report["pods"].as_array().unwrap();
    let refused: Vec<_> = pods
        .iter()
        .filter(|pod| pod["admitted"] == false)
        .map(|pod| &pod["message"])
        .collect();
    assert_eq!(pods.len(), 262);
    assert_eq!(
        refused,
        [r#"pods "large" is forbidden: maximum cpu usage per Container is 1, but limit is 2"#]
    );

    // The running replica's 1Gi is the Deployment's own, so it must not be counted twice.
    let quota = json!({"kind": "ResourceQuota", "metadata": {"name": "q"},
        "spec": {"hard": {"requests.memory": "4Gi"}}, "status": {"used": {"requests.memory": "1216Mi"}}});
    server.create_policy("shop", &quota).unwrap();
    let web = json!({"kind": "Deployment", "metadata": {"name": "web"}, "spec": {"replicas": 6, "template": {"spec": spec(gib)}}});
    let report = check(&[web], &flags);
    let [web] = &report["pods"].as_array().unwrap()[..] else {
        panic!("{report}")
    };
    assert_eq!(
        (
            &web["replicas"]["fit"],
            &web["resources"]["app"]["limits"]["cpu"]
        ),
        (&json!(3), &json!("2"))
    );
    assert!(
        web["message"]
            .as_str()
            .unwrap()
            .contains("used: requests.memory=3264Mi"),
        "{web}"
    );
}
