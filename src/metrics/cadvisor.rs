//! The cAdvisor names that kubernetes-mixin, VPA, KRR and prometheus-adapter read, for named containers.

use std::fmt;

use super::text::Value::{self, Count, Real};
use super::text::{Label, Labels, Output};
use crate::model::{Cgroup, DeviceIo, Field, Reading, Snapshot, usec_to_seconds};

pub enum Source {
    Container(fn(&Reading) -> Option<Value>),
    Device(fn(&DeviceIo) -> u64),
}

use Source::{Container, Device};

const CPU_USAGE: &str = "container_cpu_usage_seconds_total";

#[rustfmt::skip]
pub static FAMILIES: &[(&str, Source, &str)] = &[
    (CPU_USAGE, Container(|r| r.get(Field::UsageUsec).map(usec_to_seconds).map(Real)), "CPU time used."),
    ("container_cpu_cfs_periods_total", Container(|r| under_quota(r, Field::NrPeriods)), "Active quota periods."),
    ("container_cpu_cfs_throttled_periods_total", Container(|r| under_quota(r, Field::NrThrottled)), "Throttled periods."),
    ("container_memory_working_set_bytes", Container(|r| r.working_set_bytes().map(Count)), "Usage less inactive_file."),
    ("container_memory_rss", Container(|r| r.get(Field::Anon).map(Count)), "Anonymous memory, in bytes."),
    ("container_memory_cache", Container(|r| r.get(Field::File).map(Count)), "Page cache and shmem, in bytes."),
    ("container_memory_swap", Container(|r| r.get(Field::SwapCurrent).map(Count)), "Swap in use, in bytes."),
    ("container_fs_reads_total", Device(|io| io.rios), "Reads, by device."),
    ("container_fs_writes_total", Device(|io| io.wios), "Writes, by device."),
    ("container_fs_reads_bytes_total", Device(|io| io.rbytes), "Bytes read, by device."),
    ("container_fs_writes_bytes_total", Device(|io| io.wbytes), "Bytes written, by device."),
];

/// cAdvisor has these series only for a container with a limit.
fn under_quota(reading: &Reading, field: Field) -> Option<Value> {
    reading.cpu_limit_cores().and(reading.get(field)).map(Count)
}

fn labels(cgroup: &Cgroup) -> Option<[Label<'_>; 6]> {
    let subject = &cgroup.subject;
    Some([
        ("container", subject.container.as_deref()?),
        ("id", &subject.cgroup),
        ("image", &cgroup.spec()?.image),
        ("name", subject.container_id.as_deref()?),
        ("namespace", subject.namespace.as_deref()?),
        ("pod", subject.pod.as_deref()?),
    ])
}

pub fn write(snapshot: &Snapshot, out: &mut Output) -> fmt::Result {
    let rows: Vec<_> = snapshot
        .live_cgroups()
        .filter_map(|cgroup| Some((labels(cgroup)?, cgroup)))
        .collect();
    let names = super::system::device_names();
    let device = |io: &DeviceIo| {
        names
            .get(&(io.major, io.minor))
            .cloned()
            .unwrap_or_else(|| format!("{}:{}", io.major, io.minor))
    };
    for (name, source, help) in FAMILIES {
        match source {
            Container(value) => {
                let extra = (*name == CPU_USAGE).then_some(("cpu", "total"));
                let series = rows.iter().filter_map(|(labels, cgroup)| {
                    Some((Labels(labels, extra.as_slice()), value(&cgroup.kernel)?))
                });
                out.family(name, help, series)?;
            }
            Device(value) => {
                let series = rows.iter().flat_map(|(labels, cgroup)| {
                    cgroup
                        .devices
                        .iter()
                        .map(|io| (Labels(labels, [("device", device(io))]), Count(value(io))))
                });
                out.family(name, help, series)?;
            }
        }
    }
    Ok(())
}
