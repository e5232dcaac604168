//! Strategic merge patches: as kubectl commands, or as files. Nothing here applies one.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use serde_json::{Value, json};

use super::{full_name, line, workload_name};
use crate::recommend::Report;
use crate::recommend::advice::{
    Advice, Placement, Status, WarningKind, cpu_quantity, memory_quantity,
};
use crate::recommend::workload::{self, Controller};

/// The advice for the containers of one workload.
struct Patch<'a> {
    first: &'a Advice,
    rows: Vec<&'a Advice>,
}

pub fn write_patch_commands(out: &mut impl Write, report: &Report) -> io::Result<()> {
    for patch in patches(report) {
        let (namespace, name) = (&patch.first.namespace, workload_name(patch.first));
        let title = full_name(patch.first);
        patch
            .remarks()
            .iter()
            .try_for_each(|remark| line(out, &format!("# {title}: {remark}")))?;
        match patch.controller() {
            Ok(controller) => {
                let prefix = if patch.would_be_refused() { "# " } else { "" };
                writeln!(
                    out,
                    "{prefix}kubectl -n {namespace} patch {name} -p '{}'",
                    patch.body(controller)
                )?;
            }
            Err(cause) => line(out, &format!("# {title}: no patch, as {cause}."))?,
        }
    }
    Ok(())
}

/// Writes a file for each workload that can take its patch, and returns how many.
pub fn write_patch_files(directory: &Path, report: &Report) -> anyhow::Result<usize> {
    let mut written = 0;
    for patch in patches(report)
        .into_iter()
        .filter(|patch| !patch.would_be_refused())
    {
        let Ok(controller) = patch.controller() else {
            continue;
        };
        let Advice {
            namespace,
            workload,
            ..
        } = patch.first;
        let mut object = patch.body(controller);
        object["apiVersion"] = controller.api_version.into();
        object["kind"] = controller.kind.into();
        object["metadata"] = json!({"name": workload, "namespace": namespace});
        let mut text = Vec::new();
        patch
            .remarks()
            .iter()
            .try_for_each(|remark| line(&mut text, &format!("# {remark}")))?;
        text.extend(serde_saphyr::to_string(&object)?.into_bytes());
        let path = directory.join(format!(
            "{namespace}.{}.{workload}.yaml",
            controller.kind.to_lowercase()
        ));
        std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        written += 1;
    }
    Ok(written)
}

/// In the report's order, without the workloads that have nothing to change.
fn patches(report: &Report) -> Vec<Patch<'_>> {
    let mut places = BTreeMap::new();
    let mut patches = Vec::new();
    for row in &report.rows {
        let place = *places
            .entry((&row.namespace, &row.workload_type, &row.workload))
            .or_insert(patches.len());
        if place == patches.len() {
            patches.push(Patch {
                first: row,
                rows: Vec::new(),
            });
        }
        patches[place].rows.push(row);
    }
    patches.retain(|patch| patch.changed().next().is_some());
    patches
}

impl Patch<'_> {
    fn changed(&self) -> impl Iterator<Item = &Advice> {
        self.rows
            .iter()
            .copied()
            .filter(|row| row.advised() != row.current())
    }

    fn patched(&self) -> impl Iterator<Item = &Advice> {
        self.changed()
            .filter(|row| row.placement != Placement::Absent)
    }

    fn controller(&self) -> Result<&'static Controller, String> {
        let names = self
            .rows
            .iter()
            .flat_map(|row| [&row.namespace, &row.workload, &row.container]);
        // This is also what keeps a label's value from meaning anything to a shell, or as a path.
        if !names.into_iter().all(|name| is_object_name(name)) {
            return Err("its names are not ones that Kubernetes allows".into());
        }
        if self.patched().next().is_none() {
            return Err("it is gone, or these containers are not in its template".into());
        }
        let kind = self.first.workload_type.as_str();
        workload::controller(kind).ok_or_else(|| match kind {
            workload::UNKNOWN_KIND => "its kind is unknown; pass --read-cluster".into(),
            _ => format!("a {kind} has to be changed in the manifest that creates it"),
        })
    }

    /// Applying it would leave a rollout that cannot create a pod.
    fn would_be_refused(&self) -> bool {
        let mut kinds = self
            .rows
            .iter()
            .flat_map(|row| &row.warnings)
            .map(|warning| warning.kind);
        kinds.any(|kind| {
            matches!(
                kind,
                WarningKind::LimitRange | WarningKind::Quota | WarningKind::Invalid
            )
        })
    }

    fn remarks(&self) -> BTreeSet<String> {
        let mut remarks = BTreeSet::new();
        for row in self.changed() {
            remarks.extend(row.warnings.iter().map(|warning| warning.message.clone()));
            let history = crate::model::text::seconds(row.history_seconds as f64);
            remarks.extend(match row.status {
                Status::Partial => Some("Some of its data could not be read.".into()),
                Status::ShortHistory => Some(format!("From only {history} of history.")),
                Status::Advised | Status::Refused => None,
            });
            if (row.cpu.capped || row.memory.capped) && !row.requests_are_known {
                remarks.insert(
                    "It is capped, and today's settings are not all known: check that none is cut."
                        .into(),
                );
            }
            remarks.extend(match row.placement {
                Placement::PresumedRegular if self.rows.len() > 1 => Some(
                    "If a container is a sidecar or injected, kubectl will refuse this; pass --read-cluster."
                        .into(),
                ),
                Placement::Absent if self.patched().next().is_some() => Some(format!(
                    "The container {} is left out, as it is not in the template.",
                    row.container
                )),
                _ => None,
            });
        }
        remarks
    }

    fn body(&self, controller: &Controller) -> Value {
        let mut lists = BTreeMap::<&str, Vec<Value>>::new();
        for row in self.patched() {
            let list = if row.placement == Placement::Init {
                "initContainers"
            } else {
                "containers"
            };
            lists
                .entry(list)
                .or_default()
                .push(json!({"name": row.container, "resources": resources(row)}));
        }
        controller
            .pod_spec
            .iter()
            .rev()
            .fold(json!(lists), |inner, &key| json!({key: inner}))
    }
}

/// A null removes the CPU limit. A resource without advice is not mentioned, and so stays.
fn resources(row: &Advice) -> Value {
    let mut resources = json!({});
    if let Some(request) = row.cpu.request_cores {
        resources["requests"]["cpu"] = cpu_quantity(request).to_string().into();
        resources["limits"]["cpu"] = row
            .cpu
            .limit_cores
            .map(|limit| cpu_quantity(limit).to_string())
            .into();
    }
    if let Some(bytes) = row.memory.request_bytes {
        for side in ["requests", "limits"] {
            resources[side]["memory"] = memory_quantity(bytes as f64).to_string().into();
        }
    }
    resources
}

fn is_object_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.')
}
