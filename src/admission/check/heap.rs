//! A container's heap beside its memory limit.

use serde::Deserialize;

use crate::admission::manifest::Node;
use crate::admission::objects::{Place, PodSpec, Side, Slot};
use crate::model::quantity::{Amounts, Quantity};
use crate::model::runtime::{Declaration, Given, Launcher, Runtime};
use crate::model::text::bytes;

/// Paketo's launcher needs this much beside the heap, however small the application is.
const PAKETO_LEAST_BYTES: u64 = 514 << 20;
/// A fix may not leave a heap more than this share of its limit.
const FULLEST: f64 = 0.85;

pub(super) struct Program<'a> {
    node: &'a Node,
    place: Place,
    runtime: Runtime,
}

/// What a new memory limit does to a heap, as a clause.
pub(super) enum Effect {
    /// It would be killed, or not start.
    Fatal(String),
    Shrinks(String),
}

impl<'a> Program<'a> {
    /// `spec` is the pod's. `None` if the container's runtime is unknown.
    pub fn at(spec: &'a Node, place: Place) -> Option<Self> {
        let node = spec.at(place.field().strip_suffix(".resources")?)?;
        let runtime = Declaration::deserialize(node).ok()?.runtime(None)?;
        Some(Self {
            node,
            place,
            runtime,
        })
    }

    fn given(&self, pod: &PodSpec) -> Given {
        let amounts = |side, places: &[Place]| {
            let get = |name| {
                let stated = |&place| {
                    pod.get(&Slot::new(place, side, name))
                        .filter(|it| it.is_positive())
                };
                places.iter().find_map(stated)
            };
            Amounts {
                cpu_cores: get("cpu").map(Quantity::as_f64),
                memory_bytes: get("memory").and_then(|it| it.value().try_into().ok()),
            }
        };
        Given {
            requests: amounts(Side::Requests, &[self.place]),
            limits: amounts(Side::Limits, &[self.place, Place::PodLevel]),
        }
    }

    /// A clause, if its heap may take `share` of its limit or more.
    pub fn lack_of_room(&self, pod: &PodSpec, whose: &str, share: f64) -> Option<String> {
        let given = self.given(pod);
        let (ceiling, limit) = self
            .runtime
            .ceiling(&given)
            .zip(given.limits.memory_bytes)?;
        let stated = ceiling.setting.map_or(0, |_| ceiling.bytes);
        let quantity = Quantity::from_bytes(limit.try_into().ok()?);
        if self.runtime.launcher == Some(Launcher::Paketo)
            && limit < stated.saturating_add(PAKETO_LEAST_BYTES)
        {
            let room = bytes(PAKETO_LEAST_BYTES as f64);
            return Some(format!(
                "Paketo's launcher wants over {room} beside the heap of {whose} by default, and does not start under {quantity}"
            ))
            .filter(|_| !self.mentions("BPL_JVM_THREAD_COUNT") && !self.mentions("ReservedCodeCacheSize"));
        }
        // A GOMEMLIMIT of the whole limit is usual, and does no harm. A share leaves room under any limit.
        let share = match (ceiling.follows_memory, ceiling.is_soft) {
            (true, true) => return None,
            (false, false) => share,
            _ => 1.0,
        };
        let (setting, heap) = (ceiling.setting?.name(), bytes(stated as f64));
        (stated as f64 >= share * limit as f64).then(|| {
            format!("{setting} lets the heap of {whose} reach {heap}, which leaves no room under a limit of {quantity}")
        })
    }

    pub fn effect(&self, before: &PodSpec, after: &PodSpec, whose: &str) -> Option<Effect> {
        let [old, new] = [before, after].map(|pod| self.given(pod));
        let limit = new.limits.memory_bytes?;
        (old.limits.memory_bytes.is_none_or(|old| limit < old)).then_some(())?;
        if let Some(clause) = self.lack_of_room(after, whose, FULLEST) {
            return Some(Effect::Fatal(clause));
        }
        let heap = self
            .runtime
            .ceiling(&new)
            .filter(|it| it.follows_memory)?
            .bytes;
        (self
            .runtime
            .ceiling(&old)
            .is_none_or(|old| heap < old.bytes))
        .then(|| {
            let (title, heap) = (self.runtime.name.title(), bytes(heap as f64));
            Effect::Shrinks(format!(
                "{title} in {whose} sizes its heap from that limit, and gets about {heap}"
            ))
        })
    }

    /// The last line that has its heap's setting, or else the container's first.
    pub fn line(&self) -> usize {
        let setting = self.runtime.heap.and_then(|heap| heap.setting);
        let found = setting.and_then(|it| self.lines_with(it.name()).last());
        found.unwrap_or(self.node.line)
    }

    fn mentions(&self, word: &str) -> bool {
        self.lines_with(word).next().is_some()
    }

    fn lines_with(&self, word: &str) -> impl Iterator<Item = usize> {
        let variables = self
            .node
            .items_at("env")
            .iter()
            .flat_map(|it| [it.at("name"), it.at("value")]);
        let words = ["command", "args"]
            .into_iter()
            .flat_map(|it| self.node.items_at(it));
        let texts = variables.flatten().chain(words);
        texts
            .filter(move |node| node.text().is_some_and(|it| it.contains(word)))
            .map(|node| node.line)
    }
}
