//! The patches as files: one for each workload, and a kustomize component for each namespace.
//!
//! An overlay applies these on every build, so a value that went from them would go from the
//! cluster. New advice is merged into what is there, and nothing is ever deleted.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::line;
use super::patch::patches;
use crate::model::text;
use crate::recommend::Report;
use crate::recommend::advice::{Advice, Placement};

/// How every file starts, by which a later run knows what it may change.
const MARK: &str = "# Written by cgsight recommend";
const COMPONENT: &str = "kustomization.yaml";
const MAX_FILE_BYTES: u64 = 64 << 20;
const KEEPS_ORDER: &str = "The component leaves its init containers out, since kustomize would \
    change their order. Use --write for them.";

/// Returns the number of workloads that have new advice.
pub fn write_patch_files(directory: &Path, report: &Report) -> anyhow::Result<usize> {
    let mut files = BTreeMap::new();
    let mut components = BTreeMap::<&str, Vec<Value>>::new();
    for patch in patches(report) {
        let Some(controller) = patch.controller() else {
            continue;
        };
        let (namespace, name) = (&patch.first.namespace, &patch.first.workload);
        let mut object = patch.forward(controller);
        object["apiVersion"] = controller.api_version.into();
        object["kind"] = controller.kind.into();
        object["metadata"] = json!({"name": name});

        let (mut remarks, mut for_component) = (patch.remarks(), object.clone());
        let is_init = |row: &&Advice| {
            (&row.namespace, &row.workload, row.placement) == (namespace, name, Placement::Init)
        };
        let spec = for_component.pointer_mut(&format!("/{}", controller.pod_spec.join("/")));
        let spec = spec
            .and_then(Value::as_object_mut)
            .filter(|_| report.rows.iter().filter(is_init).count() > 1);
        if spec
            .and_then(|spec| spec.remove("initContainers"))
            .is_some()
        {
            remarks.push(KEEPS_ORDER.into());
            line(
                &mut io::stderr(),
                &format!("{namespace}/{name}: {KEEPS_ORDER}"),
            )?;
        }
        components.entry(namespace).or_default().push(for_component);

        object["metadata"]["namespace"] = namespace.as_str().into();
        let path = directory.join(format!(
            "{namespace}.{}.{name}.yaml",
            controller.kind.to_lowercase()
        ));
        let earlier = read(&path)?;
        files.insert(path, (remarks, merged(&earlier, &object), earlier));
    }
    for (namespace, objects) in &components {
        let path = directory.join(namespace).join(COMPONENT);
        let earlier = read(&path)?;
        let component = component(&earlier, objects)
            .with_context(|| format!("cannot read {}", path.display()))?;
        files.insert(path, (Vec::new(), component, earlier));
    }
    for (path, (remarks, object, _)) in files.iter().filter(|(_, (_, new, earlier))| new != earlier)
    {
        write(path, remarks, object).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(components.values().map(Vec::len).sum())
}

fn component(earlier: &Value, objects: &[Value]) -> anyhow::Result<Value> {
    let mut entries = earlier["patches"].as_array().cloned().unwrap_or_default();
    for object in objects {
        // A target finds its object whether the base names the namespace or the overlay does.
        let target = json!({"kind": object["kind"], "name": object["metadata"]["name"]});
        match entries.iter_mut().find(|entry| entry["target"] == target) {
            Some(entry) => {
                let old: Value =
                    serde_saphyr::from_str(entry["patch"].as_str().unwrap_or_default())?;
                entry["patch"] = serde_saphyr::to_string(&merged(&old, object))?.into();
            }
            None => {
                entries.push(json!({"target": target, "patch": serde_saphyr::to_string(object)?}))
            }
        }
    }
    let version = "kustomize.config.k8s.io/v1alpha1";
    Ok(json!({"apiVersion": version, "kind": "Component", "patches": entries}))
}

/// One patch that does what the two do in turn. The items of a list go by their names.
fn merged(old: &Value, new: &Value) -> Value {
    match (old.clone(), new) {
        (Value::Object(mut all), Value::Object(new)) => {
            for (key, value) in new {
                let value = merged(all.get(key).unwrap_or(&Value::Null), value);
                all.insert(key.clone(), value);
            }
            all.into()
        }
        (Value::Array(mut all), Value::Array(new)) => {
            for item in new {
                match all.iter_mut().find(|it| it["name"] == item["name"]) {
                    Some(old) => *old = merged(old, item),
                    None => all.push(item.clone()),
                }
            }
            all.into()
        }
        _ => new.clone(),
    }
}

/// Null if there is no such file.
fn read(path: &Path) -> anyhow::Result<Value> {
    let failed = || format!("cannot read {}", path.display());
    let text = match fs::File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Value::Null),
        file => file
            .and_then(|file| text::read_text_limited(file, MAX_FILE_BYTES))
            .with_context(failed)?,
    };
    ensure!(
        text.contains(MARK),
        "{} is not one that cgsight wrote; give --patch-dir a directory of its own",
        path.display()
    );
    serde_saphyr::from_str(&text).with_context(failed)
}

fn write(path: &Path, remarks: &[String], object: &Value) -> anyhow::Result<()> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let as_any_file = fs::Permissions::from_mode(0o666);
    let mut file = tempfile::Builder::new()
        .permissions(as_any_file)
        .tempfile_in(directory)?;
    writeln!(
        file,
        "{MARK}. A value stays until there is new advice for it."
    )?;
    for remark in remarks {
        line(&mut file, &format!("# {remark}"))?;
    }
    file.write_all(serde_saphyr::to_string(object)?.as_bytes())?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_advice_leaves_the_other_workloads_containers_and_resources() {
        let object = |name, containers| json!({"kind": "Deployment", "metadata": {"name": name}, "containers": containers});
        let memory = json!({"name": "app", "limits": {"memory": "192Mi"}});
        let proxy = json!({"name": "proxy", "limits": {"cpu": null}});
        let first = [
            object("pay", json!([memory, proxy])),
            object("web", json!([memory])),
        ];
        let first = component(&Value::Null, &first).unwrap();
        let cpu = object("pay", json!([{"name": "app", "limits": {"cpu": "1"}}]));
        let second = component(&first, std::slice::from_ref(&cpu)).unwrap();

        let pay: Value =
            serde_saphyr::from_str(second["patches"][0]["patch"].as_str().unwrap()).unwrap();
        let both = json!({"name": "app", "limits": {"cpu": "1", "memory": "192Mi"}});
        assert_eq!(pay, object("pay", json!([both, proxy])));
        assert_eq!(second["patches"][1], first["patches"][1]);
        assert_eq!(component(&second, &[cpu]).unwrap(), second);
    }
}
