//! How programs size themselves from their limits.
//!
//! A [`Declaration`] is what a spec says of a container's program. It may hold secrets, so only the commands keep one.
//! A [`Runtime`] is what was worked out from it, in numbers and enums, and is safe to serve and to store.

mod declaration;
mod detect;
mod exits;
mod heap;
mod set_env;
mod settings;
#[cfg(test)]
mod tests;
mod threads;

use serde::{Deserialize, Serialize};

pub use declaration::{ANNOTATION, Declaration, EnvEntry};
pub use exits::{Exhausted, Likelihood};
pub use heap::{Ceiling, Heap, HeapSetting, PAKETO_FIXED_BYTES, Size};
pub use set_env::Unreachable;
pub use threads::Threads;

use super::quantity::Amounts;

const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Name {
    Jvm,
    Go,
    Node,
    Dotnet,
    Postgresql,
    Redis,
    /// A server with a process for each worker, such as gunicorn or nginx.
    Forking,
    /// It takes no notice of its limits, as most programs in C, Rust or Python do.
    Native,
}

impl Name {
    /// For the middle of a sentence.
    pub fn title(self) -> &'static str {
        match self {
            Self::Jvm => "the JVM",
            Self::Go => "Go",
            Self::Node => "Node.js",
            Self::Dotnet => ".NET",
            Self::Postgresql => "PostgreSQL",
            Self::Redis => "Redis",
            Self::Forking => "a server that forks workers",
            Self::Native => "a native program",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KnownFrom {
    Annotation,
    /// The application's own series in Prometheus.
    Series,
    Command,
    Image,
    Variables,
    /// Its termination message.
    Exit,
    /// The user said so on the command line.
    Flag,
}

impl KnownFrom {
    pub fn key(self) -> &'static str {
        match self {
            Self::Annotation => "annotation",
            Self::Series => "series",
            Self::Command => "command",
            Self::Image => "image",
            Self::Variables => "variables",
            Self::Exit => "exit",
            Self::Flag => "flag",
        }
    }
}

/// What reports give as `runtime`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub name: Name,
    pub known_from: KnownFrom,
}

/// An image's start script that sizes the JVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Launcher {
    Paketo,
    RedHat,
}

/// A request or limit that a program can be given through `resourceFieldRef`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    #[serde(rename = "requests.cpu")]
    CpuRequest,
    #[serde(rename = "limits.cpu")]
    CpuLimit,
    #[serde(rename = "requests.memory")]
    MemoryRequest,
    #[serde(rename = "limits.memory")]
    MemoryLimit,
}

/// What a container runs under. A limit that only its pod has counts as its own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Given {
    pub requests: Amounts,
    pub limits: Amounts,
}

impl Given {
    pub fn with_memory_limit(mut self, bytes: u64) -> Self {
        self.limits.memory_bytes = Some(bytes);
        self
    }

    /// In cores or bytes.
    fn get(&self, input: Input) -> Option<f64> {
        match input {
            Input::CpuRequest => self.requests.cpu_cores,
            Input::CpuLimit => self.limits.cpu_cores,
            Input::MemoryRequest => self.requests.memory_bytes.map(|bytes| bytes as f64),
            Input::MemoryLimit => self.limits.memory_bytes.map(|bytes| bytes as f64),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Runtime {
    pub name: Name,
    pub known_from: KnownFrom,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launcher: Option<Launcher>,
    /// Go has one only with GOMEMLIMIT.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap: Option<Heap>,
    #[serde(default)]
    pub threads: Threads,
    /// PostgreSQL's `shared_buffers` or Redis's `maxmemory`, if the command line has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buffers_bytes: Option<u64>,
    /// The code with which it was told to exit when it runs out of memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub out_of_memory_code: Option<i32>,
    /// A flag chooses the JVM's collector, or the young generation of Node.js, so its limits do not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub names_collector: bool,
}

impl Runtime {
    /// With the defaults of its kind, none of them certain.
    pub fn assumed(name: Name, known_from: KnownFrom) -> Self {
        Declaration::default().runtime_as(name, known_from)
    }

    pub fn identity(&self) -> Identity {
        Identity {
            name: self.name,
            known_from: self.known_from,
        }
    }

    /// Whether it would size itself otherwise under `after`, and does that only as it starts.
    /// If so, a resize in place does not do what a new pod would.
    pub fn needs_restart(&self, before: &Given, after: &Given) -> bool {
        let heap = |given| self.ceiling(given).map(|ceiling| ceiling.bytes);
        // Go from 1.25 reads its CPU limit again, and earlier ones never read it.
        let follows_cpu = self.name == Name::Go && self.threads == Threads::CpuLimit;
        heap(before) != heap(after)
            || (!follows_cpu && self.thread_count(before) != self.thread_count(after))
    }

    /// The least memory limit under which its collector works as it does under `given`.
    /// Below it the JVM turns to its serial collector, and Node.js halves its young generation.
    pub fn limit_that_keeps_collector(&self, given: &Given) -> Option<u64> {
        const SERVER_BYTES: u64 = 1792 * MIB;
        let limit = given.limits.memory_bytes.unwrap_or(u64::MAX);
        let is_parallel = self.thread_count(given).is_none_or(|it| it.count >= 2);
        let least = match self.name {
            Name::Jvm if is_parallel => &[SERVER_BYTES][..],
            Name::Node => &[2049 * MIB, 1025 * MIB, 513 * MIB],
            _ => &[],
        };
        least
            .iter()
            .copied()
            .find(|&least| least <= limit && !self.names_collector)
    }
}
