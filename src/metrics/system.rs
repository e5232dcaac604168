//! What `/proc` adds to a scrape. Elsewhere than on Linux it is unknown.

use std::collections::HashMap;

pub fn resident_bytes() -> Option<u64> {
    cfg_select! {
        target_os = "linux" => {
            let stat = procfs::process::Process::myself().ok()?.stat().ok()?;
            Some(stat.rss * procfs::page_size())
        }
        _ => None,
    }
}

pub fn open_descriptors() -> Option<u64> {
    cfg_select! {
        target_os = "linux" => Some(procfs::process::Process::myself().ok()?.fd_count().ok()? as u64),
        _ => None,
    }
}

/// By major and minor number.
pub fn device_names() -> HashMap<(u32, u32), String> {
    cfg_select! {
        target_os = "linux" => {
            let partitions = procfs::partitions().unwrap_or_default().into_iter();
            let named = partitions.map(|it| ((it.major.into(), it.minor.into()), format!("/dev/{}", it.name)));
            named.collect()
        }
        _ => HashMap::new(),
    }
}
