//! What `/proc` says about this machine.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// A copied tree came from another machine, so this one's size and kernel say nothing about it.
#[cfg(has_agent)]
pub fn describe(
    mount: &super::cgroup::mount::Mount,
    node_name: Option<String>,
    interval: std::time::Duration,
) -> crate::model::Host {
    use nix::unistd::{SysconfVar, sysconf};
    use procfs::Current;

    use crate::model::{Amounts, Host};

    let capacity = Amounts {
        cpu_cores: sysconf(SysconfVar::_NPROCESSORS_ONLN)
            .ok()
            .flatten()
            .map(|cpus| cpus as f64),
        memory_bytes: procfs::Meminfo::current().ok().map(|info| info.mem_total),
    };
    Host {
        node_name,
        agent_version: env!("CARGO_PKG_VERSION").to_owned(),
        kernel: kernel_release().filter(|_| mount.is_kernel),
        page_bytes: procfs::page_size(),
        capacity: if mount.is_kernel {
            capacity
        } else {
            Amounts::default()
        },
        interval_seconds: interval.as_secs_f64(),
        has_recursive_protection: mount.has_option("memory_recursiveprot"),
        has_local_events: mount.has_option("memory_localevents"),
        node_object: None,
    }
}

pub fn kernel_release() -> Option<String> {
    Some(
        nix::sys::utsname::uname()
            .ok()?
            .release()
            .to_str()?
            .to_owned(),
    )
}

/// The kubelet's default name for its node.
pub fn hostname() -> Option<String> {
    Some(
        nix::sys::utsname::uname()
            .ok()?
            .nodename()
            .to_str()?
            .to_lowercase(),
    )
}

/// Raises the soft limit on descriptors to the hard one, and returns it.
pub fn raise_descriptor_limit() -> usize {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else {
        return 1024;
    };
    // macOS calls its hard limit infinite, and may refuse more than the second of these.
    let mut wanted = [1 << 20, 10_240]
        .into_iter()
        .map(|most| hard.min(most).max(soft));
    let limit =
        (wanted.find(|&it| setrlimit(Resource::RLIMIT_NOFILE, it, hard).is_ok())).unwrap_or(soft);
    usize::try_from(limit).unwrap_or(usize::MAX)
}
