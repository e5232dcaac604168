//! `--diff` and `--write`, for the commands that give advice.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use super::Outcome;
use crate::admission::objects::Side;
use crate::analysis::advice::{Amount, Change, Owner, Resource};
use crate::analysis::explain::Explanation;
use crate::gitops::{self, Plan, Repository, Target};
use crate::model::text::{count, printable};
use crate::recommend::output::markdown::{bullet, escaped, fenced};

/// What GitHub takes, less the longest report.
const MAX_MARKDOWN: usize = 14_000;

#[derive(clap::Args)]
#[command(next_help_heading = "Git repository")]
pub struct EditArgs {
    /// Print the edits that put the advice into the manifests, overlays or Helm values under PATH
    #[arg(long, value_name = "PATH", conflicts_with = "write")]
    diff: Option<PathBuf>,

    /// Make those edits
    #[arg(long, value_name = "PATH")]
    write: Option<PathBuf>,
}

impl EditArgs {
    pub fn is_asked(&self) -> bool {
        self.diff.is_some() || self.write.is_some()
    }

    pub fn only_shows(&self) -> bool {
        self.diff.is_some()
    }

    pub fn open(&self) -> anyhow::Result<Option<Repository>> {
        let path = self.diff.as_ref().or(self.write.as_ref());
        path.map(|path| Repository::open(path)).transpose()
    }

    /// Makes the edits if that is asked, and says on stderr what became of each target.
    pub fn carry_out(&self, repository: &Repository, targets: &[Target]) -> anyhow::Result<Plan> {
        let plan = repository.plan(targets);
        if self.write.is_some() {
            plan.write()?;
        }
        let verb = if self.only_shows() {
            "would edit"
        } else {
            "edited"
        };
        let mut lines = Vec::from_iter(
            plan.outcomes
                .is_empty()
                .then(|| "There is no change to write.".into()),
        );
        for (target, outcome) in &plan.outcomes {
            let label = target.label();
            match outcome {
                gitops::Outcome::Edited(files) => {
                    lines.push(format!("{label}: {verb} {}", files.join(", ")))
                }
                gitops::Outcome::AlreadyThere => {
                    lines.push(format!("{label}: the files have the advice already"))
                }
                gitops::Outcome::Refused(why) => {
                    lines.push(format!(
                        "{label}: not edited, as {why}. To do it by hand, give its pod spec:"
                    ));
                    lines.extend(
                        target
                            .lines_to_paste()
                            .lines()
                            .map(|line| format!("    {line}")),
                    );
                }
            }
        }
        // A closed pipe must not hide that files were written.
        let _ = lines
            .iter()
            .try_for_each(|line| writeln!(io::stderr(), "{}", printable(line)));
        Ok(plan)
    }

    /// For a pull request, after the report.
    pub fn markdown(&self, plan: &Plan) -> String {
        let mut blocks = Vec::new();
        for (target, why) in plan.refusals() {
            let (label, lines) = (
                escaped(&target.label()),
                fenced("yaml", &target.lines_to_paste()),
            );
            blocks.push(format!(
                "\n**{label}** was not edited, as {}. Its pod spec needs:\n{lines}",
                escaped(why)
            ));
        }
        if !blocks.is_empty() {
            blocks.insert(0, "\n### To do by hand\n".into());
        }
        let mut length = 0;
        blocks.retain(|block| {
            length += block.len();
            length <= MAX_MARKDOWN
        });
        let diff = Some(plan.diff()).filter(|diff| self.only_shows() && !diff.is_empty());
        blocks.extend(diff.map(|diff| format!("\n### Edits\n{}", fenced("diff", &diff))));
        blocks.concat()
    }

    /// For `explain`, in place of its report. The status tells only whether the advice is in the files.
    pub fn explain(
        &self,
        worst_first: &[&Explanation],
        as_markdown: bool,
    ) -> anyhow::Result<Outcome> {
        let advised = advised_pods(worst_first);
        let targets = Vec::from_iter(advised.iter().flat_map(|pod| targets_of(pod)));
        let plan = self
            .open()?
            .map(|it| self.carry_out(&it, &targets))
            .transpose()?;
        if as_markdown {
            let edits = plan
                .as_ref()
                .map(|plan| self.markdown(plan))
                .unwrap_or_default();
            write!(io::stdout(), "{}{edits}", findings_as_markdown(&advised))?;
        } else if let Some(plan) = plan.as_ref().filter(|_| self.only_shows()) {
            print_diff(plan)?;
        }
        let is_refused = plan.is_some_and(|plan| plan.refusals().next().is_some());
        Ok(if is_refused {
            Outcome::Findings
        } else {
            Outcome::Fine
        })
    }
}

/// Byte for byte, unless it is for a terminal.
pub fn print_diff(plan: &Plan) -> io::Result<()> {
    match io::stdout().is_terminal() {
        true => plan
            .diff()
            .lines()
            .try_for_each(|line| writeln!(io::stdout(), "{}", printable(line))),
        false => io::stdout().write_all(plan.diff().as_bytes()),
    }
}

/// The worst pod of each workload that has a change, as for `-o patch`.
fn advised_pods<'a>(worst_first: &[&'a Explanation]) -> Vec<&'a Explanation> {
    let has_trouble = worst_first.iter().any(|pod| pod.is_in_trouble());
    let mut seen = BTreeSet::new();
    let pods = worst_first
        .iter()
        .copied()
        .filter(|pod| pod.is_in_trouble() || !has_trouble);
    pods.filter(|pod| pod.patch.is_some() && seen.insert((&pod.namespace, &pod.workload)))
        .collect()
}

/// Of a request and a limit each, those that there are.
pub fn amounts(cores: [Option<f64>; 2], bytes: [Option<u64>; 2]) -> Vec<Amount> {
    let bytes = bytes.map(|it| it.map(|it| it as f64));
    let of = |resource: Resource| {
        let pairs = Side::BOTH.into_iter().zip(resource.pick(cores, bytes));
        pairs.filter_map(move |(side, value)| {
            Some(Amount {
                side,
                resource,
                value: Some(resource.quantity(value?)),
            })
        })
    };
    Resource::BOTH.into_iter().flat_map(of).collect()
}

fn targets_of(pod: &Explanation) -> Vec<Target> {
    let running = |owner: &Owner| {
        let container = pod
            .containers
            .iter()
            .find(|it| Some(&*it.name) == owner.name())?;
        let (cpu, memory) = (&container.cpu, &container.memory);
        let cores = [cpu.request_cores, cpu.limit_cores];
        Some(amounts(cores, [memory.request_bytes, memory.limit_bytes]))
    };
    let target = |change: &Change| {
        let workload = pod.workload.as_ref()?;
        Some(Target {
            namespace: pod.namespace.as_deref()?.into(),
            kind: workload.kind.clone(),
            name: workload.name.clone(),
            running: running(&change.owner).unwrap_or_default(),
            change: change.clone(),
        })
    };
    pod.patch
        .iter()
        .flat_map(|patch| &patch.changes)
        .filter_map(target)
        .collect()
}

fn findings_as_markdown(pods: &[&Explanation]) -> String {
    let mut text = match pods.len() {
        0 => "## No request or limit to change\n".into(),
        number => format!("## Resize {}\n", count(number, "workload")),
    };
    for pod in pods {
        let name = pod.workload.as_ref().map_or(pod.name(), |it| {
            format!(
                "{}/{} in {}",
                it.kind.to_lowercase(),
                it.name,
                pod.namespace.as_deref().unwrap_or_default()
            )
        });
        text += &format!("\n### {}\n", escaped(&name));
        for finding in &pod.findings {
            text += &format!("\n{}\n\n", escaped(&finding.summary));
            text.extend(
                finding
                    .evidence
                    .iter()
                    .chain(&finding.advice)
                    .map(|line| bullet(line)),
            );
        }
        text.extend(
            targets_of(pod)
                .iter()
                .map(|target| fenced("yaml", &target.lines_to_paste())),
        );
    }
    text
}
