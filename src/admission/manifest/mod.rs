//! Reading Kubernetes objects from YAML and JSON, keeping the line of every field.

mod decode;
mod files;
mod inventory;
mod kinds;
mod node;
mod object;
mod scaler;
mod workload;
mod yaml;

use std::rc::Rc;

use serde::Serialize;

pub use inventory::Inventory;
pub use kinds::{Count, Shape};
pub use node::Node;
pub use object::{Key, Object};
pub use scaler::Effect;
pub use workload::{Claim, Workload};

/// Stands for the file of objects that were read from a cluster, which have no line either.
pub const CLUSTER: &str = "<cluster>";

/// A line of a file, or the whole file.
#[derive(Clone, Debug, Serialize)]
pub struct Location {
    pub file: Rc<str>,
    pub line: Option<usize>,
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// Input that could not be read. It costs only its own object, document or file.
#[derive(Debug, Serialize)]
pub struct Problem {
    #[serde(flatten)]
    pub location: Location,
    pub message: String,
}
