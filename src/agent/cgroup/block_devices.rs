//! Totals of `io.stat`, which books one write at each layer: logical volume, array and disk.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use procfs::Current;

use crate::model::DeviceIo;

/// The major numbers that Linux fixes for disks: SCSI, NBD, MMC, Xen and NVMe.
fn is_fixed_disk(major: u32) -> bool {
    matches!(major, 8 | 43 | 65..=71 | 128..=135 | 179 | 202 | 259)
}

/// Drivers of disks that get their major number when they load.
const DISK_DRIVERS: [&str; 3] = ["virtblk", "rbd", "ublk"];
const ASSIGNED_MAJORS: std::ops::RangeInclusive<u32> = 234..=254;
/// Such a driver leaves room for a disk's partitions, while the device mapper numbers one by one.
const MINORS_PER_DISK: u32 = 16;

static ASSIGNED_TO_DISKS: OnceLock<Vec<u32>> = OnceLock::new();

/// Call only if the cgroups are this machine's, and before the sandbox closes.
pub fn learn_this_machine() {
    ASSIGNED_TO_DISKS.get_or_init(|| {
        let drivers = procfs::Devices::current().map(|devices| devices.block_devices);
        let disks = drivers.into_iter().flatten();
        let disks = disks.filter(|driver| DISK_DRIVERS.contains(&&*driver.name));
        disks.flat_map(|driver| driver.major.try_into()).collect()
    });
}

/// Bytes read and written, then reads and writes, as the disks saw them. A device that is not known
/// to be a disk may lie on top of them, so it counts only where it alone shows more.
pub fn totals(devices: impl Iterator<Item = DeviceIo>) -> Option<[u64; 4]> {
    let assigned = ASSIGNED_TO_DISKS.get().map_or(&[][..], Vec::as_slice);
    totals_given(devices, assigned)
}

/// Every device that a cgroup has used. One that is detached leaves `io.stat`, and the next may take its number.
#[derive(Debug, Default)]
pub struct Ledger(BTreeMap<(u32, u32), Account>);

#[derive(Debug, Default)]
struct Account {
    last_read: DeviceIo,
    sum: DeviceIo,
}

impl Ledger {
    /// Adds each device's rise, and returns the [`totals`] so far.
    pub fn add(&mut self, devices: impl Iterator<Item = DeviceIo>) -> Option<[u64; 4]> {
        for now in devices {
            let Account { last_read, sum } = self.0.entry((now.major, now.minor)).or_default();
            let counts = |io: DeviceIo| [io.rbytes, io.wbytes, io.rios, io.wios];
            let (before, after) = (counts(std::mem::replace(last_read, now)), counts(now));
            let is_new_device = after
                .iter()
                .zip(before)
                .any(|(&after, before)| after < before);
            (sum.major, sum.minor) = (now.major, now.minor);
            let sums = [
                &mut sum.rbytes,
                &mut sum.wbytes,
                &mut sum.rios,
                &mut sum.wios,
            ];
            for (index, sum) in sums.into_iter().enumerate() {
                let start = if is_new_device { 0 } else { before[index] };
                *sum = sum.saturating_add(after[index] - start);
            }
        }
        totals(self.0.values().map(|account| account.sum))
    }
}

fn totals_given(devices: impl Iterator<Item = DeviceIo>, assigned: &[u32]) -> Option<[u64; 4]> {
    const UNKNOWN_DRIVERS: usize = (*ASSIGNED_MAJORS.end() - *ASSIGNED_MAJORS.start() + 1) as usize;
    let (mut disks, mut by_driver) = ([0u64; 4], [[0u64; 4]; UNKNOWN_DRIVERS]);
    let mut most: Option<[u64; 4]> = None;
    for io in devices {
        let mut alone = [0; 4];
        let layer = if is_fixed_disk(io.major) || assigned.contains(&io.major) {
            &mut disks
        } else if ASSIGNED_MAJORS.contains(&io.major) && io.minor.is_multiple_of(MINORS_PER_DISK) {
            &mut by_driver[(io.major - ASSIGNED_MAJORS.start()) as usize]
        } else {
            &mut alone
        };
        let most = most.get_or_insert_default();
        for (index, part) in [io.rbytes, io.wbytes, io.rios, io.wios]
            .into_iter()
            .enumerate()
        {
            layer[index] = layer[index].saturating_add(part);
            most[index] = most[index].max(layer[index]);
        }
    }
    most
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(devices: &[(u32, u32, u64)], assigned: &[u32]) -> u64 {
        let devices = devices.iter().map(|&(major, minor, wbytes)| DeviceIo {
            major,
            minor,
            wbytes,
            rbytes: 0,
            rios: 0,
            wios: 0,
        });
        totals_given(devices, assigned).unwrap()[1]
    }

    #[test]
    fn a_write_counts_once_however_many_layers_it_passes() {
        let volume_on_stripes = [(253, 0, 100), (9, 0, 100), (259, 0, 50), (259, 1, 50)];
        let encrypted_volume = [(253, 1, 100), (253, 0, 100), (252, 0, 100)];
        let loop_file = [(7, 3, 100), (8, 0, 100)];
        let two_virtual_disks = [(254, 0, 60), (254, 16, 40)];
        for stack in [
            &volume_on_stripes[..],
            &encrypted_volume,
            &loop_file,
            &two_virtual_disks,
        ] {
            assert_eq!(written(stack, &[]), 100, "{stack:?}");
        }
    }

    #[test]
    fn the_totals_go_on_rising_when_a_disk_is_detached_or_replaced() {
        let mut ledger = Ledger::default();
        let mut written = |disks: &[(u32, u64)]| {
            let disks = disks.iter().map(|&(minor, wbytes)| DeviceIo {
                major: 8,
                minor,
                wbytes,
                ..DeviceIo::default()
            });
            ledger.add(disks).unwrap()[1]
        };
        assert_eq!(written(&[(0, 10), (16, 1000)]), 1010);
        assert_eq!(written(&[(0, 15)]), 1015);
        assert_eq!(written(&[(0, 15), (16, 7)]), 1022);
    }

    #[test]
    fn disks_of_different_drivers_add_up() {
        let root_and_volumes = [(254, 0, 50), (252, 0, 30), (8, 0, 20), (253, 0, 20)];
        assert_eq!(written(&root_and_volumes, &[254, 252]), 100);
    }
}
