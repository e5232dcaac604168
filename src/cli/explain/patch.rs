//! The advice as a shell script of `kubectl` commands.

use std::collections::BTreeSet;
use std::io::{self, Write};

use crate::analysis::advice::patch::kubectl;
use crate::analysis::explain::{Explanation, Severity};
use crate::model::text::printable;

/// `flags` choose the cluster that was read.
pub fn write(
    out: &mut impl Write,
    worst_first: &[&Explanation],
    unread: &[String],
    flags: &[String],
) -> io::Result<()> {
    let command = |arguments: &[String]| kubectl(arguments, flags);
    let comment = |text: &str| format!("# {}", printable(text));
    let has_trouble = worst_first.iter().any(|pod| pod.is_in_trouble());
    let mut lines: Vec<String> = unread.iter().map(|unread| comment(unread)).collect();
    let (mut resized, mut templated) = (BTreeSet::new(), BTreeSet::new());
    for (index, pod) in worst_first.iter().enumerate() {
        if !pod.is_in_trouble() && (has_trouble || index > 0) {
            continue;
        }
        lines.push(comment(&format!("{}: {}", pod.name(), pod.summary)));
        let is_first = templated.insert((&pod.namespace, &pod.workload, pod.missing_pods));
        let undo = pod
            .release
            .iter()
            .filter(|it| is_first && it.is_alone_in_trouble);
        let undo = Vec::from_iter(undo.map(|release| command(&release.undo)));
        if pod.patch.is_none() && (!pod.commands.is_empty() || !undo.is_empty()) {
            lines.extend(pod.commands.iter().map(|it| command(it)).chain(undo));
            lines.push(String::new());
            continue;
        }
        let Some(patch) = &pod.patch else {
            let is_fine = pod.severity == Severity::Ok;
            lines.extend((!is_fine).then(|| comment("There is no request or limit to set.")));
            lines.extend(
                pod.findings
                    .iter()
                    .flat_map(|finding| &finding.advice)
                    .map(|advice| comment(advice)),
            );
            lines.push(String::new());
            continue;
        };
        lines.extend(
            patch
                .obstacle
                .map(|why| comment(&format!("It cannot be resized in place, since {why}."))),
        );
        let replace = patch.replace.as_ref().map(|replace| command(replace));
        match (&patch.resize, &patch.template) {
            (Some(resize), template) => {
                if resized.insert(&resize[..5]) {
                    lines.extend(patch.caution.map(comment));
                    lines.push(command(resize));
                }
                if let Some(template) = template.as_ref().filter(|_| is_first) {
                    lines.push(comment(match replace {
                        None => "That lasts as long as the pod. This makes it last, and replaces the pods:",
                        Some(_) => "That lasts as long as the pod. This makes it last:",
                    }));
                    lines.push(format!("# {}", command(template)));
                }
            }
            (None, Some(template)) => {
                lines.extend(is_first.then(|| command(template)));
                if let Some(replace) = replace {
                    lines.push(comment(
                        "Its controller does not replace this pod by itself.",
                    ));
                    lines.push(replace);
                }
            }
            (None, None) if patch.no_template.is_some() => {
                lines.extend(patch.template_in_words().map(|why| comment(&why)));
                lines.extend(replace);
            }
            (None, None) => lines.push(comment(&format!(
                "Create it again, with this in its spec: {}",
                patch.spec
            ))),
        }
        lines.extend(undo.iter().map(|undo| format!("# Or go back: {undo}")));
        lines.push(String::new());
    }
    if lines.is_empty() {
        lines.push(comment("Nothing is in trouble."));
    }
    writeln!(out, "{}", lines.join("\n").trim_end())
}
