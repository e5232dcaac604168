//! The patches as files: one for each workload, and a kustomize component for each namespace.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;
use serde_json::{Value, json};

use super::line;
use super::patch::patches;
use crate::recommend::Report;

/// The first line of every file, by which a later run knows what it may delete.
const MARK: &str = "# Written by cgsight recommend, whose next run replaces it.\n";
const COMPONENT: &str = "kustomization.yaml";

/// Returns the number of workloads that have a patch.
pub fn write_patch_files(directory: &Path, report: &Report) -> anyhow::Result<usize> {
    remove_earlier(directory).with_context(|| format!("cannot clear {}", directory.display()))?;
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
        // A target finds its object whether the base names the namespace or the overlay does.
        let target = json!({"kind": controller.kind, "name": name});
        let entry = json!({"target": target, "patch": serde_saphyr::to_string(&object)?});
        components.entry(namespace).or_default().push(entry);
        object["metadata"]["namespace"] = namespace.as_str().into();
        let file = format!("{namespace}.{}.{name}.yaml", controller.kind.to_lowercase());
        write(&directory.join(file), &patch.remarks(), &object)?;
    }
    for (namespace, patches) in &components {
        let version = "kustomize.config.k8s.io/v1alpha1";
        let component = json!({"apiVersion": version, "kind": "Component", "patches": patches});
        write(&directory.join(namespace).join(COMPONENT), &[], &component)?;
    }
    Ok(components.values().map(Vec::len).sum())
}

fn write(path: &Path, remarks: &[String], object: &Value) -> anyhow::Result<()> {
    let mut text = Vec::from(MARK);
    for remark in remarks {
        line(&mut text, &format!("# {remark}"))?;
    }
    text.extend(serde_saphyr::to_string(object)?.into_bytes());
    let failed = || format!("cannot write {}", path.display());
    anyhow::ensure!(
        !path.ends_with(COMPONENT) || !path.exists() || is_marked(path),
        "{} is not one that cgsight wrote; give --patch-dir a directory of its own",
        path.display()
    );
    fs::create_dir_all(path.parent().unwrap_or(path)).with_context(failed)?;
    fs::write(path, text).with_context(failed)
}

/// A component that is left without patches stays, empty, since an overlay may name it.
fn remove_earlier(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if is_marked(&path) {
            fs::remove_file(path)?;
        } else if is_marked(&path.join(COMPONENT)) {
            let head = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n";
            fs::write(path.join(COMPONENT), format!("{MARK}{head}patches: []\n"))?;
        }
    }
    Ok(())
}

fn is_marked(path: &Path) -> bool {
    let mut start = [0; MARK.len()];
    let mut read = |mut file: File| file.read_exact(&mut start);
    path.is_file() && File::open(path).and_then(&mut read).is_ok() && start == MARK.as_bytes()
}
