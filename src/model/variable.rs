//! A container's environment variable.

use serde::{Deserialize, Serialize};

/// One that advice sets. Those that a container has are never kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub value: String,
}
