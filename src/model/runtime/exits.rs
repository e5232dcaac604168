//! Which exits mean that a runtime ran out of its own memory. The kernel kills nothing then.

use serde::{Deserialize, Serialize};

use super::{Name, Runtime};

/// What a termination message says ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exhausted {
    Heap,
    /// The JVM's metaspace, direct buffers or threads, which a larger heap does not help.
    OtherMemory,
    /// Paketo's launcher found the limit too small to start under.
    LauncherBudget,
}

impl Exhausted {
    /// With the runtime that writes these words.
    pub fn from_message(message: &str) -> Option<(Self, Name)> {
        const PHRASES: [(&str, Exhausted, Name); 7] = [
            (
                "OutOfMemoryError: Java heap space",
                Exhausted::Heap,
                Name::Jvm,
            ),
            (
                "OutOfMemoryError: GC overhead limit",
                Exhausted::Heap,
                Name::Jvm,
            ),
            (
                "java.lang.OutOfMemoryError: ",
                Exhausted::OtherMemory,
                Name::Jvm,
            ),
            (
                "memory regions require",
                Exhausted::LauncherBudget,
                Name::Jvm,
            ),
            ("JavaScript heap out of memory", Exhausted::Heap, Name::Node),
            ("JavaScript OOM", Exhausted::Heap, Name::Node),
            ("System.OutOfMemoryException", Exhausted::Heap, Name::Dotnet),
        ];
        // .NET's words when it has no room left to throw.
        let is_bare = message.lines().any(|line| line == "Out of memory.");
        let found = PHRASES.iter().find(|(phrase, ..)| message.contains(phrase));
        (found.map(|&(_, what, name)| (what, name)))
            .or(is_bare.then_some((Self::Heap, Name::Dotnet)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likelihood {
    /// Other faults exit so too. It takes memory that was near the ceiling to tell.
    Possible,
    /// The runtime exits so for little else.
    Likely,
    /// It said so, or was told to exit so.
    Certain,
}

impl Runtime {
    /// Whether it was for a full heap that it exited with this code, and these last words.
    pub fn heap_exit(&self, code: i32, said: Option<Exhausted>) -> Option<Likelihood> {
        match (said, self.name, code) {
            (Some(what), ..) => (what == Exhausted::Heap).then_some(Likelihood::Certain),
            (_, _, 3) if self.out_of_memory_code == Some(3) => Some(Likelihood::Certain),
            (_, _, code) if self.out_of_memory_code == Some(code) => Some(Likelihood::Likely),
            (_, Name::Jvm, 3) | (_, Name::Node, 134) => Some(Likelihood::Likely),
            // Process 1 ignores its own SIGABRT, and dies of what `abort` tries next.
            (_, Name::Jvm, 1) | (_, Name::Node | Name::Dotnet, 133 | 134 | 139) => {
                Some(Likelihood::Possible)
            }
            _ => None,
        }
    }
}
