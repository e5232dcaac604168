//! How many threads or workers a program runs at once under given limits.

use serde::{Deserialize, Serialize};

use super::{Given, Input, Name, Runtime};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Threads {
    /// They do not depend on its requests or limits, as far as is known.
    #[default]
    Unrelated,
    Fixed(u32),
    /// The CPU limit, rounded up, unless its image says otherwise.
    CpuLimit,
    /// A multiple of a `resourceFieldRef` variable, rounded up.
    Follows {
        input: Input,
        factor: f64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadCount {
    pub count: u32,
    pub is_certain: bool,
}

impl Runtime {
    /// `None` if nothing but the node's CPUs is known to bound them.
    pub fn thread_count(&self, given: &Given) -> Option<ThreadCount> {
        let least = if self.name == Name::Go { 2.0 } else { 1.0 };
        let count = match self.threads {
            Threads::Unrelated => return None,
            Threads::Fixed(count) => count.into(),
            Threads::CpuLimit => given.get(Input::CpuLimit)?.ceil().max(least),
            Threads::Follows { input, factor } => (given.get(input)? * factor).ceil(),
        };
        Some(ThreadCount {
            count: count as u32,
            is_certain: self.threads != Threads::CpuLimit,
        })
    }

    /// What sets the count, as users write it.
    pub fn threads_setting(&self) -> Option<&'static str> {
        match self.name {
            Name::Jvm => Some("-XX:ActiveProcessorCount"),
            Name::Go => Some("GOMAXPROCS"),
            Name::Dotnet => Some("DOTNET_PROCESSOR_COUNT"),
            _ => None,
        }
    }
}
