//! What a host offers and lacks, judged from one sample. Files are probed, never version numbers.

use crate::agent::cgroup::mount::{LOCAL_EVENTS_WARNING, Mount};
use crate::agent::cgroup::watch;
use crate::agent::check::{Check, Status};
use crate::agent::host;
use crate::agent::readiness::why_pods_cannot_be_measured;
use crate::metrics::health::Health;
use crate::model::{Cgroup, Field, Level, Snapshot};
use crate::recorder::{NameSource, Recorder};

/// With this many kept for each cgroup, no file is reopened for a read.
const DESCRIPTORS_PER_CGROUP: usize = 10;
const MANY_DYING_CGROUPS: u64 = 2000;

pub fn checks(
    mount: &Mount,
    recorder: &Recorder,
    health: &Health,
    api_error: Option<anyhow::Error>,
    is_node: bool,
) -> Vec<Check> {
    let snapshot = recorder.snapshot();
    let kind = if mount.is_kernel {
        "a cgroup2 mount"
    } else {
        "a copied tree"
    };
    let kernel = snapshot
        .host
        .kernel
        .as_ref()
        .map(|release| format!(", on Linux {release}"))
        .unwrap_or_default();
    let mut checks = vec![
        Check::ok(
            "cgroup v2",
            format!("{} is {kind}{kernel}", mount.path.display()),
        ),
        match mount.missing_controllers() {
            Some(problem) => Check::lacking("controllers", Status::Problem, &problem),
            None => Check::ok("controllers", "cpu and memory are on"),
        },
        pods(mount, recorder, &snapshot, is_node),
    ];
    checks.extend(names(recorder.name_source(), &snapshot, api_error));
    checks.extend(optional_files(mount, &snapshot));
    checks.extend(hazards(mount, &snapshot, health));
    if mount.is_kernel {
        checks.extend(limits(mount, health.cgroups.get() as usize));
    }
    checks
}

fn at_level(snapshot: &Snapshot, level: Level) -> impl Iterator<Item = &Cgroup> {
    snapshot
        .live_cgroups()
        .filter(move |cgroup| cgroup.level == level)
}

fn pods(mount: &Mount, recorder: &Recorder, snapshot: &Snapshot, is_node: bool) -> Check {
    let [pods, containers, services] = [Level::Pod, Level::Container, Level::Service]
        .map(|level| at_level(snapshot, level).count());
    match (
        at_level(snapshot, Level::Kubepods).next(),
        why_pods_cannot_be_measured(mount, recorder),
    ) {
        (Some(tree), _) => {
            let path = &tree.subject.cgroup;
            Check::ok(
                "pod tree",
                format!(
                    "{path} holds {pods} pods and {containers} containers; {services} services beside it"
                ),
            )
        }
        (None, Some(problem)) if is_node => Check::lacking("pod tree", Status::Problem, &problem),
        (None, _) => Check::note(
            "pod tree",
            &format!(
                "there is none, so {services} services and containers of the host are exported"
            ),
        ),
    }
}

fn names(
    source: NameSource,
    snapshot: &Snapshot,
    api_error: Option<anyhow::Error>,
) -> Option<Check> {
    if let Some(error) = api_error {
        return Some(Check::failed("pod names", &error));
    }
    let pods = at_level(snapshot, Level::Pod).count();
    let unnamed = at_level(snapshot, Level::Pod)
        .filter(|pod| pod.subject.pod.is_none())
        .count();
    Some(match (source, unnamed) {
        _ if pods == 0 => return None,
        (NameSource::None, _) => Check::note(
            "pod names",
            "pods go by uid; run as the DaemonSet, or pass --kubeconfig or --pods-file",
        ),
        (_, 0) => Check::ok("pod names", format!("all {pods} pods are named")),
        _ => Check::note(
            "pod names",
            &format!(
                "{unnamed} of {pods} pods have no name; check --node-name, and that the pod list covers all namespaces"
            ),
        ),
    })
}

fn optional_files(mount: &Mount, snapshot: &Snapshot) -> Vec<Check> {
    let has = |field| {
        snapshot
            .live_cgroups()
            .any(|cgroup| cgroup.kernel.limit(field).is_some())
    };
    let file = |name, field, gives: &str, lacking| match has(field) {
        true => Check::ok(name, gives),
        false => Check::note(name, lacking),
    };
    let mut checks = vec![file(
        "pressure",
        Field::CpuSomeUsec,
        "contention, reclaim and I/O can be told apart",
        "there is no PSI, so time lost to contention, reclaim and I/O is unknown; boot with psi=1",
    )];
    if has(Field::NrPeriods) {
        checks.push(file(
            "cpu.stat.local",
            Field::LocalThrottledUsec,
            "time held by a pod's quota is exact",
            "it is absent, so time held by a pod's quota is estimated; upgrade to Linux 6.6",
        ));
    }
    if !mount.lacks_controller("memory") && has(Field::MemoryCurrent) {
        checks.push(file(
            "memory.peak",
            Field::MemoryPeak,
            "a new high between two samples is caught",
            "it is absent, so a high between two samples is missed; upgrade to Linux 5.19",
        ));
    }
    checks
}

fn hazards(mount: &Mount, snapshot: &Snapshot, health: &Health) -> Vec<Check> {
    let mut checks = Vec::new();
    if mount.has_option("memory_localevents") {
        checks.push(Check::note("memory.events", LOCAL_EVENTS_WARNING));
    }
    if at_level(snapshot, Level::Container)
        .any(|container| container.subject.cgroup.contains(".slice:"))
    {
        let message = "some containers are outside their pod's cgroup, so pod totals and limits miss them; \
                       give the kubelet and the runtime the same cgroup driver";
        checks.push(Check::note("cgroup driver", message));
    }
    let dying =
        at_level(snapshot, Level::Root).find_map(|root| root.kernel.get(Field::DyingDescendants));
    if let Some(dying) = dying.filter(|&dying| dying >= MANY_DYING_CGROUPS) {
        let message = format!(
            "{dying} removed cgroups are not yet freed and slow every read; drain and reboot the node"
        );
        checks.push(Check::note("dying cgroups", &message));
    }
    match (health.failed_reads.get(), health.damaged_reads.get()) {
        (0, 0) => {}
        (failed, damaged) => checks.push(Check::note(
            "reads",
            &format!("{failed} files could not be read and {damaged} held something unexpected; check their permissions"),
        )),
    }
    checks
}

fn limits(mount: &Mount, cgroups: usize) -> [Check; 2] {
    let (descriptors, needed) = (
        host::raise_descriptor_limit(),
        cgroups * DESCRIPTORS_PER_CGROUP + 560,
    );
    let watches = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok();
    let watches = watches.and_then(|text| text.trim().parse::<usize>().ok());
    let rescans =
        "so changes are found by a rescan every second; raise the sysctl fs.inotify.max_user";
    [
        match descriptors >= needed {
            true => Check::ok(
                "descriptors",
                format!("the limit is {descriptors}, and up to {needed} are needed"),
            ),
            false => Check::note(
                "descriptors",
                &format!(
                    "the limit is {descriptors}, so some files are reopened for each read; raise it to {needed}"
                ),
            ),
        },
        match (inotify::Inotify::init(), watches) {
            (Err(error), _) => Check::note(
                "inotify",
                &format!("it is unavailable ({error}), {rescans}_instances"),
            ),
            (_, Some(limit)) if limit < 2 * cgroups => Check::note(
                "inotify",
                &format!("only {limit} watches are allowed, {rescans}_watches"),
            ),
            (Ok(inotify), _) => match inotify
                .watches()
                .add(&mount.path, inotify::WatchMask::CREATE)
            {
                Ok(_) => Check::ok("inotify", "new cgroups and OOM kills are seen at once"),
                Err(error) => Check::note(
                    "inotify",
                    &format!(
                        "a watch is refused ({error}), so changes are found by a rescan every second; {}",
                        watch::remedy(&error)
                    ),
                ),
            },
        },
    ]
}
