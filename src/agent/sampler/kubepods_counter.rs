//! One read in place of one for each sleeping pod.
//!
//! kubepods' `cpu.stat` includes every pod. While the pods that are read anyway account for its
//! rise, no other pod has had a burst.

use std::sync::Arc;

use super::Context;
use super::latest_reading::LatestReading;
use super::unreported_cpu::UnreportedCpu;
use crate::agent::cgroup::files::File;
use crate::model::{CgroupId, CgroupInfo, Field};

#[derive(Debug)]
pub struct KubepodsCounter {
    kubepods: LatestReading,
    path: Arc<str>,
    /// What kubepods had counted beyond its pods, such as removed ones, when all were last read.
    baseline_usec: Option<u64>,
    /// What a sleeping pod may have used, as of the last tick.
    pub unreported: UnreportedCpu,
}

impl KubepodsCounter {
    pub fn new(info: &CgroupInfo, inode: u64) -> Self {
        let (kubepods, path) = (LatestReading::new(info, inode), Arc::clone(&info.path));
        Self {
            kubepods,
            path,
            baseline_usec: None,
            unreported: UnreportedCpu::default(),
        }
    }

    pub fn id(&self) -> CgroupId {
        self.kubepods.id
    }

    pub fn covers(&self, path: &str) -> bool {
        path.strip_prefix(self.path.trim_end_matches('/'))
            .is_some_and(|rest| rest.starts_with('/'))
    }

    /// Call right after reading the pods that are awake, with the CPU time of all pods as last read.
    /// If it returns true, read the rest and call [`Self::settle`].
    pub fn has_unexplained_cpu(&mut self, pods_usec: u64, cx: &mut Context) -> bool {
        self.unreported.since = cx.health.clock.now();
        self.kubepods.read(File::CpuStat, cx);
        let Some((beyond, baseline)) = self.beyond(pods_usec).zip(self.baseline_usec) else {
            return true;
        };
        let unexplained = beyond.wrapping_sub(baseline) as i64;
        self.unreported.earlier_usec = unexplained.max(0) as u64;
        // Busy pods run on between their reads and this one. A shortfall is such an error, and
        // could hide a burst of its own size.
        unexplained.unsigned_abs() >= cx.burst_usec
    }

    pub fn settle(&mut self, pods_usec: u64) {
        (self.baseline_usec, self.unreported.earlier_usec) = (self.beyond(pods_usec), 0);
    }

    fn beyond(&self, pods_usec: u64) -> Option<u64> {
        Some(
            self.kubepods
                .reading()
                .get(Field::UsageUsec)?
                .wrapping_sub(pods_usec),
        )
    }
}
