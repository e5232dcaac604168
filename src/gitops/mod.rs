//! Writes advice into the files that a cluster is run from.
//!
//! `files` reads a repository, and `units` finds what is deployed from it: folders of manifests,
//! kustomize overlays and Helm releases. `locate` picks the one that makes a container, `attempts`
//! lists edits that might give it the advice, and `proof` renders each until one does just that.

mod attempts;
mod files;
mod helm_values;
mod kustomize;
mod locate;
mod marks;
mod object;
mod plan;
mod proof;
mod release;
mod render;
#[cfg(test)]
mod tests;
mod units;
mod yaml;

use std::path::Path;

pub use plan::{Outcome, Plan};

use crate::analysis::advice::{Amount, Change};
use files::{Edits, Files};
use locate::Place;
use render::Renderer;
use units::Unit;

/// A container, and its advice.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub namespace: String,
    pub kind: String,
    pub name: String,
    /// An empty one only tells that the container runs, and may come from the same file as another.
    pub change: Change,
    /// What it has in the cluster, as far as that is known.
    pub running: Vec<Amount>,
}

impl Target {
    fn has_advice(&self) -> bool {
        !self.change.amounts.is_empty() || !self.change.set_env.is_empty()
    }

    /// `deployment/web in shop (app)`
    pub fn label(&self) -> String {
        let (kind, container) = (self.kind.to_lowercase(), self.change.owner.name());
        let container = container.map_or(String::new(), |name| format!(" ({name})"));
        format!("{kind}/{} in {}{container}", self.name, self.namespace)
    }
}

/// Why something is not done, as a clause.
type Refusal = String;

/// The files around a path, and what they deploy.
pub struct Repository {
    files: Files,
    renderer: Renderer,
    units: Vec<Unit>,
}

impl Repository {
    /// Only what is at or under `path` will be edited. The rest of its repository is read, to see
    /// what else an edit would change.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let (files, renderer) = (Files::read(path)?, Renderer::new()?);
        let units = units::find(&files, &renderer);
        Ok(Self {
            files,
            renderer,
            units,
        })
    }

    /// Writes nothing.
    pub fn plan(&self, targets: &[Target]) -> Plan {
        let mut edits = Edits::new();
        let mut outcomes = Vec::new();
        for target in targets.iter().filter(|target| target.has_advice()) {
            let place = locate::only_place(self, target, targets);
            let outcome = place.and_then(|place| self.edit(&place, target, &mut edits));
            outcomes.push((target.clone(), outcome.unwrap_or_else(Outcome::Refused)));
        }
        Plan::new(&self.files, edits, outcomes)
    }

    fn edit(&self, place: &Place, target: &Target, edits: &mut Edits) -> Result<Outcome, Refusal> {
        let goal = proof::Goal::new(self, place, target, edits)?;
        if goal.fields.is_empty() {
            return Ok(Outcome::AlreadyThere);
        }
        let (mut unproved, mut unmade) = (None, None);
        for attempt in attempts::of(&goal)? {
            match self.files.edited(edits, &attempt) {
                Err(why) => unmade = unmade.or(Some(why)),
                Ok(edited) => match goal.prove(&edited) {
                    Err(why) => unproved = unproved.or(Some(why)),
                    Ok(()) => {
                        let names = files::changed(edits, &edited).map(|it| self.files.name(it));
                        let outcome = Outcome::Edited(names.collect());
                        *edits = edited;
                        return Ok(outcome);
                    }
                },
            }
        }
        let nowhere = || {
            format!(
                "no file of {} alone can be edited under this path",
                place.unit.label
            )
        };
        Err(unproved.or(unmade).unwrap_or_else(nowhere))
    }
}
