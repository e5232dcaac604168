//! Files in memory, which count against a limit and which the kernel cannot drop.

use super::finding::Finding;
use crate::model::runtime::Name;
use crate::model::text::{self, size};
use crate::model::{Container, MemoryVolume};

/// Shares of the limit.
const WORTH_A_WORD: f64 = 0.25;
const FILLS: f64 = 0.75;
/// All that a container's /dev/shm holds, unless a volume is mounted there.
const DEV_SHM_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy)]
pub struct Tmpfs<'a> {
    pub bytes: u64,
    limit: u64,
    volumes: &'a [MemoryVolume],
    /// The kernel counts shared memory with files, but a program sizes that as it does its heap.
    buffers: Option<&'static str>,
}

impl<'a> Tmpfs<'a> {
    /// `None` if there is too little to matter.
    pub fn new(shmem: Option<u64>, limit: u64, spec: Option<&'a Container>) -> Option<Self> {
        let bytes = shmem.filter(|&bytes| bytes as f64 >= WORTH_A_WORD * limit as f64)?;
        let volumes = spec.map_or(&[][..], |spec| &spec.memory_volumes);
        let buffers = match spec.map(|spec| spec.runtime.map(|it| it.name)) {
            Some(Some(Name::Postgresql)) => Some("PostgreSQL's shared_buffers"),
            Some(_) if volumes.is_empty() && bytes > DEV_SHM_BYTES => Some("shared memory"),
            _ => None,
        };
        Some(Self {
            bytes,
            limit,
            volumes,
            buffers,
        })
    }

    pub fn fills_limit(self) -> bool {
        self.buffers.is_none() && self.bytes as f64 >= FILLS * self.limit as f64
    }

    /// The kernel counts all of a container's tmpfs as one, so several volumes cannot be told apart.
    pub fn place(self) -> String {
        let names: Vec<String> = self
            .volumes
            .iter()
            .map(|volume| format!("{:?}", volume.name))
            .collect();
        match &names[..] {
            [] => "tmpfs or shared memory".to_owned(),
            _ => format!("the memory-backed emptyDir {}", names.join(" or ")),
        }
    }

    /// How much the volumes may hold, if each has a `sizeLimit`.
    pub fn bound(self) -> Option<u64> {
        let mut limits = self.volumes.iter().map(|volume| volume.size_limit_bytes);
        let sum = limits.try_fold(0, |sum: u64, limit| Some(sum.saturating_add(limit?)));
        sum.filter(|&sum| sum > 0)
    }

    pub fn advice(self) -> String {
        match (self.volumes, self.bound()) {
            ([], _) => {
                "Look for files piling up in /dev/shm, or for shared memory that is never freed."
                    .to_owned()
            }
            (_, Some(bound)) => format!(
                "The limit must cover the volume's sizeLimit of {} and the processes too. \
                 Or lower the sizeLimit, or drop `medium: Memory` to put it on disk.",
                text::memory_quantity(bound as f64)
            ),
            (_, None) => format!(
                "Give the volume a sizeLimit well under the memory limit of {}, so that a write \
                 fails and nothing is killed. Or drop `medium: Memory` to put it on disk.",
                size(self.limit)
            ),
        }
    }

    /// Adds it to a finding that is mainly about something else.
    pub fn mention(tmpfs: Option<Self>, finding: Finding) -> Finding {
        let Some(tmpfs) = tmpfs else {
            return finding;
        };
        if let Some(buffers) = tmpfs.buffers {
            return finding.because(format!(
                "{} of it is {buffers}, which the kernel cannot drop.",
                size(tmpfs.bytes)
            ));
        }
        let (bytes, place) = (size(tmpfs.bytes), tmpfs.place());
        finding
            .because(format!("{bytes} of it is files in {place}."))
            .advise(tmpfs.advice())
    }
}
