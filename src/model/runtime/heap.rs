//! How far a heap may grow under given limits.

use serde::{Deserialize, Serialize};

use super::{Given, Input, Launcher, MIB, Name, Runtime};

/// HotSpot's heap is no smaller, unless that is over half of the limit.
const JVM_LEAST_BYTES: f64 = 125.0 * MIB as f64;
/// Paketo's code cache, direct memory and stacks, and the metaspace of a large application.
pub const PAKETO_FIXED_BYTES: u64 = (240 + 10 + 250 + 128) * MIB;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Size {
    Bytes(u64),
    /// Of the memory limit, from 0 to 1.
    Share(f64),
    /// A multiple of a `resourceFieldRef` variable.
    Follows {
        input: Input,
        factor: f64,
    },
    /// What the runtime or its launcher takes when it is told nothing.
    Default,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HeapSetting {
    Xmx,
    MaxRamPercentage,
    JavaMaxMemRatio,
    MaxOldSpaceSize,
    MaxOldSpaceSizePercentage,
    Gomemlimit,
    GcHeapHardLimit,
    GcHeapHardLimitPercent,
}

impl HeapSetting {
    /// As users write it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Xmx => "-Xmx",
            Self::MaxRamPercentage => "-XX:MaxRAMPercentage",
            Self::JavaMaxMemRatio => "JAVA_MAX_MEM_RATIO",
            Self::MaxOldSpaceSize => "--max-old-space-size",
            Self::MaxOldSpaceSizePercentage => "--max-old-space-size-percentage",
            Self::Gomemlimit => "GOMEMLIMIT",
            Self::GcHeapHardLimit => "DOTNET_GCHeapHardLimit",
            Self::GcHeapHardLimitPercent => "DOTNET_GCHeapHardLimitPercent",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heap {
    pub size: Size,
    /// `None` if the spec shows none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setting: Option<HeapSetting>,
    /// The runtime is known to read the setting. A missing one proves nothing, since an image has its own.
    #[serde(default)]
    pub is_certain: bool,
    /// Its size at the start, as with -Xms. It fills that much before it collects hard.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub initial: Option<Size>,
    /// The initial size is in use from the start, as with -XX:+AlwaysPreTouch.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_pretouched: bool,
    /// It collects only at its ceiling, as with GOGC=off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub collects_at_ceiling: bool,
}

impl Heap {
    pub const DEFAULT: Self = Self {
        size: Size::Default,
        setting: None,
        is_certain: false,
        initial: None,
        is_pretouched: false,
        collects_at_ceiling: false,
    };
}

/// A heap under given limits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ceiling {
    pub bytes: u64,
    pub setting: Option<HeapSetting>,
    pub is_certain: bool,
    /// The collector works to stay under it, and passes it rather than die. It covers all of Go's memory.
    pub is_soft: bool,
    /// It moves with the memory limit or request.
    pub follows_memory: bool,
    /// What it was told to fill, however little is live.
    pub filled_bytes: u64,
    /// `filled_bytes` is in use from the start.
    pub is_pretouched: bool,
}

impl Runtime {
    /// `None` if it has no ceiling, or takes one from a node of unknown size.
    pub fn ceiling(&self, given: &Given) -> Option<Ceiling> {
        let heap = self.heap?;
        let bytes = self.most_bytes(heap.size, given)? as u64;
        let initial = heap.initial.and_then(|size| plain_bytes(size, given));
        // The JVM raises a ceiling that it worked out itself to an -Xms above it.
        let bytes = match (heap.initial, heap.size) {
            (Some(Size::Bytes(initial)), Size::Default | Size::Share(_)) => bytes.max(initial),
            _ => bytes,
        };
        Some(Ceiling {
            bytes,
            setting: heap.setting,
            is_certain: heap.is_certain,
            is_soft: self.name == Name::Go,
            follows_memory: !matches!(heap.size, Size::Bytes(_)),
            filled_bytes: match heap.collects_at_ceiling {
                true => bytes,
                false => initial.map_or(0, |initial| bytes.min(initial as u64)),
            },
            is_pretouched: heap.is_pretouched,
        })
    }

    /// The least memory limit, in whole MiB, under which today's setting gives this heap. `None` if no limit does.
    pub fn limit_for_heap(&self, heap_bytes: u64, given: &Given) -> Option<u64> {
        let suffices = |mebibytes: u64| {
            let ceiling = self.ceiling(&given.with_memory_limit(mebibytes * MIB));
            ceiling.is_some_and(|ceiling| ceiling.bytes >= heap_bytes)
        };
        let (mut short, mut enough) = (0, 1 << 24);
        if suffices(short) || !suffices(enough) {
            return None;
        }
        while enough - short > 1 {
            let middle = short.midpoint(enough);
            *(if suffices(middle) {
                &mut enough
            } else {
                &mut short
            }) = middle;
        }
        Some(enough * MIB)
    }

    /// What its launcher sets aside beside the heap. It refuses to start under a limit without that room.
    pub fn reserved_bytes(&self) -> u64 {
        match self.launcher {
            Some(Launcher::Paketo) => PAKETO_FIXED_BYTES,
            _ => 0,
        }
    }

    fn most_bytes(&self, size: Size, given: &Given) -> Option<f64> {
        let mebibytes = |count: u64| (count * MIB) as f64;
        let limit = given.get(Input::MemoryLimit);
        let jvm = |share: f64| {
            limit.map(|limit| match limit / 2.0 {
                half if half < JVM_LEAST_BYTES => half,
                _ => (limit * share).max(JVM_LEAST_BYTES),
            })
        };
        match (self.name, size) {
            (Name::Jvm, Size::Share(share)) => jvm(share),
            (Name::Jvm, Size::Default) => match self.launcher {
                Some(Launcher::Paketo) => Some((limit? - PAKETO_FIXED_BYTES as f64).max(0.0)),
                _ => jvm(0.25),
            },
            (Name::Node, Size::Default) => {
                let most = if limit? < mebibytes(15 << 10) {
                    2048
                } else {
                    4096
                };
                Some((limit? / 2.0).clamp(mebibytes(256), mebibytes(most)))
            }
            (Name::Dotnet, Size::Default) => Some((limit? * 0.75).max(mebibytes(20))),
            _ => plain_bytes(size, given),
        }
    }
}

fn plain_bytes(size: Size, given: &Given) -> Option<f64> {
    match size {
        Size::Bytes(bytes) => Some(bytes as f64),
        Size::Share(share) => Some(given.get(Input::MemoryLimit)? * share),
        Size::Follows { input, factor } => Some(given.get(input)? * factor),
        Size::Default => None,
    }
}
