//! Changes as strategic merge patches, and commands for a shell. Nothing here applies one.

use serde_json::{Value, json};

use super::{Change, Owner};
use crate::model::text::printable;

/// A kind whose pod template can be changed.
#[derive(Debug)]
pub struct Controller {
    pub kind: &'static str,
    pub api_version: &'static str,
    /// The path to the pod's spec.
    pub pod_spec: &'static [&'static str],
}

const fn app(kind: &'static str) -> Controller {
    Controller {
        kind,
        api_version: "apps/v1",
        pod_spec: &["spec", "template", "spec"],
    }
}

pub const CONTROLLERS: &[Controller] = &[
    app("Deployment"),
    app("StatefulSet"),
    app("DaemonSet"),
    Controller {
        kind: "CronJob",
        api_version: "batch/v1",
        pod_spec: &["spec", "jobTemplate", "spec", "template", "spec"],
    },
];

/// Its template can be changed too, but it replaces no pod for that.
pub const REPLICA_SET: Controller = app("ReplicaSet");

pub fn controller(kind: &str) -> Option<&'static Controller> {
    CONTROLLERS
        .iter()
        .find(|controller| controller.kind == kind)
}

impl Controller {
    /// The patch of the whole object.
    pub fn patch(&self, changes: &[Change]) -> Value {
        let path = self.pod_spec.iter().rev();
        path.fold(of_pod_spec(changes), |inner, &key| json!({key: inner}))
    }
}

/// A null removes a value.
pub fn of_pod_spec(changes: &[Change]) -> Value {
    let mut spec = json!({});
    for change in changes {
        let mut entry = json!({});
        for amount in &change.amounts {
            let value = amount.value.map(|value| value.to_string());
            entry["resources"][amount.side.key()][amount.resource.key()] = value.into();
        }
        let set = change.set_env.iter().map(|variable| json!(variable));
        let unset = (change.unset_env.iter()).map(|name| json!({"name": name, "$patch": "delete"}));
        let env = Vec::from_iter(set.chain(unset));
        if !env.is_empty() {
            entry["env"] = env.into();
        }
        let (list, name) = match &change.owner {
            Owner::Container(name) => ("containers", name),
            Owner::InitContainer(name) => ("initContainers", name),
            Owner::Pod => {
                spec["resources"] = entry["resources"].take();
                continue;
            }
        };
        entry["name"] = name.as_str().into();
        match spec[list].as_array_mut() {
            Some(entries) => entries.push(entry),
            None => spec[list] = json!([entry]),
        }
    }
    spec
}

/// A `kubectl` command for a shell. `flags` choose the cluster.
pub fn kubectl(arguments: &[String], flags: &[String]) -> String {
    command("kubectl", arguments.iter().chain(flags))
}

/// A command for a shell, which reads each word back as it is.
pub fn command(program: &str, words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let words = words.into_iter().map(|word| quoted(word.as_ref()));
    Vec::from_iter(std::iter::once(program.to_owned()).chain(words)).join(" ")
}

/// A pod's author chooses its owner's name, and a recording can hold anything.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@=".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", printable(word).replace('\'', r"'\''"))
    }
}
