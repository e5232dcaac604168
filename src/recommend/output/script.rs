//! The patches as a shell script that guards its cluster, stops on failure and can be undone.

use std::io::{self, Write};

use super::patch::patches;
use super::{full_name, line, workload_name};
use crate::analysis::advice::patch::command;
use crate::model::text;
use crate::recommend::Report;

const HEAD: &str = include_str!("script_head.sh");

/// `context` is the kubeconfig context that the script may change unasked.
pub fn write_script(out: &mut impl Write, report: &Report, context: &str) -> io::Result<()> {
    let context = text::printable(context).replace('\'', r"'\''");
    writeln!(out, "{}", HEAD.replace("@CLUSTER@", &context))?;
    let patches = patches(report);
    writeln!(out, r#"if "$undo"; then"#)?;
    writeln!(
        out,
        r#"    restore() {{ kubectl patch "$2" -n "$1" -p "$3"; }}"#
    )?;
    writeln!(out, "    status=0")?;
    for patch in patches.iter().rev() {
        let Some(controller) = patch.controller() else {
            continue;
        };
        let (namespace, name) = (&patch.first.namespace, workload_name(patch.first));
        // The workload at which a run stopped must not stop its undoing.
        match patch.backward(controller) {
            Some(body) => {
                let restore = command("restore", [namespace, &name, &body.to_string()]);
                writeln!(out, "    {restore} || status=1")?;
            }
            None => {
                let message = format!("The old values of {name} in {namespace} are unknown.");
                writeln!(out, "    echo '{message}' >&2 && status=1")?;
            }
        }
    }
    writeln!(out, "    exit \"$status\"\nfi")?;
    for patch in &patches {
        writeln!(out)?;
        line(out, &format!("# {}", full_name(patch.first)))?;
        for remark in patch.remarks() {
            line(out, &format!("#   {remark}"))?;
        }
        if let Some(controller) = patch.controller() {
            let (namespace, name) = (&patch.first.namespace, workload_name(patch.first));
            let body = patch.forward(controller).to_string();
            writeln!(
                out,
                "{}",
                command("kubectl", ["-n", namespace, "patch", &name, "-p", &body])
            )?;
        }
    }
    Ok(())
}
