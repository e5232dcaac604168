//! The schedule of reads, on plain files. tests/real/staged has what only a kernel does.

use std::fs;
use std::path::PathBuf;

use super::*;
use crate::model::{Container, Field, Host, Pod};
use crate::recorder::Recorder;

const CONTAINER: &str = "kubepods/pod1/aaaaaaaaaaaa";
const SIDECAR: &str = "kubepods/pod1/bbbbbbbbbbbb";
const NEIGHBOUR: &str = "kubepods/pod2";

struct Tree {
    dir: tempfile::TempDir,
    sampler: Sampler,
}

impl Tree {
    /// Notices are never taken, so a changed file is seen only if the schedule reads it.
    fn new(descriptor_budget: usize) -> Self {
        Self::start(descriptor_budget, false)
    }

    /// The kubepods counter believes kubepods' `cpu.stat`, as it does on a real mount.
    fn guarded() -> Self {
        let mut tree = Self::start(100, true);
        tree.sampler.tick();
        tree
    }

    fn start(descriptor_budget: usize, is_kernel: bool) -> Self {
        let dir = tempfile::tempdir().unwrap();
        for cgroup in ["kubepods", "kubepods/pod1", CONTAINER, SIDECAR, NEIGHBOUR] {
            let cgroup = dir.path().join(cgroup);
            fs::create_dir_all(&cgroup).unwrap();
            for (name, text) in [
                ("cpu.stat", "usage_usec 0"),
                ("memory.current", "0"),
                ("memory.stat", "inactive_file 0"),
            ] {
                fs::write(cgroup.join(name), text).unwrap();
            }
        }
        let interval = Duration::from_millis(100);
        let settings = Settings {
            interval,
            descriptor_budget,
            use_inotify: true,
            ..Settings::ONCE
        };
        let mount = Mount {
            is_kernel,
            ..Mount::open(dir.path()).unwrap()
        };
        let recorder = SharedRecorder::new(Recorder::new(Host::default()));
        let mut sampler = Sampler::start(mount.into(), settings, recorder, Arc::default()).unwrap();
        // No slower pass falls due in these tests.
        sampler.cx.beats_per_detail = 1 << 40;
        Self { dir, sampler }
    }

    fn path(&self, cgroup: &str, file: &str) -> PathBuf {
        self.dir.path().join(cgroup).join(file)
    }

    fn write(&self, cgroup: &str, file: &str, text: impl ToString) {
        fs::write(self.path(cgroup, file), text.to_string()).unwrap();
    }

    fn use_cpu(&self, container: &str, usec: u64, pod_usec: u64) {
        self.write(container, "cpu.stat", format!("usage_usec {usec}"));
        self.write(
            "kubepods/pod1",
            "cpu.stat",
            format!("usage_usec {pod_usec}"),
        );
    }

    fn seen(&mut self, cgroup: &str, field: Field) -> Option<u64> {
        self.sampler.tick();
        let snapshot = self.sampler.cx.recorder.lock().snapshot();
        snapshot
            .live_cgroups()
            .find(|found| found.subject.cgroup[1..] == *cgroup)?
            .kernel
            .get(field)
    }
}

#[test]
fn an_idle_pod_is_left_alone_until_the_tick_in_which_it_runs() {
    let mut tree = Tree::new(100);
    tree.write(CONTAINER, "memory.current", 4096);
    assert_eq!(tree.seen(CONTAINER, Field::MemoryCurrent), Some(0));
    tree.use_cpu(CONTAINER, 5000, 5000);
    assert_eq!(tree.seen(CONTAINER, Field::MemoryCurrent), Some(4096));
}

#[test]
fn a_sidecar_is_read_once_its_neighbour_no_longer_explains_the_pods_time() {
    let mut tree = Tree::new(100);
    tree.use_cpu(CONTAINER, 5000, 5000);
    tree.sampler.tick();
    tree.write(SIDECAR, "memory.current", 4096);
    tree.use_cpu(CONTAINER, 10_000, 10_000);
    assert_eq!(tree.seen(SIDECAR, Field::MemoryCurrent), Some(0));
    tree.use_cpu(SIDECAR, 5000, 15_000);
    assert_eq!(tree.seen(SIDECAR, Field::MemoryCurrent), Some(4096));
}

#[test]
fn a_trickle_waits_until_it_adds_up() {
    let mut tree = Tree::new(100);
    for (usec, seen) in [(2000, 0), (4000, 0), (6000, 6000)] {
        tree.use_cpu(CONTAINER, usec, usec);
        assert_eq!(tree.seen(CONTAINER, Field::UsageUsec), Some(seen));
    }
}

#[test]
fn a_trickle_does_not_wait_if_it_takes_memory_or_is_near_a_quota() {
    let mut tree = Tree::new(100);
    tree.use_cpu(CONTAINER, 1000, 1000);
    ["kubepods/pod1", CONTAINER]
        .iter()
        .for_each(|cgroup| tree.write(cgroup, "memory.current", 2 << 20));
    assert_eq!(tree.seen(CONTAINER, Field::MemoryCurrent), Some(2 << 20));

    tree.write(SIDECAR, "cpu.max", "1000 100000");
    tree.sampler.take_notices();
    tree.sampler.tick();
    tree.use_cpu(SIDECAR, 600, 1600);
    assert_eq!(tree.seen(SIDECAR, Field::UsageUsec), Some(600));
}

#[test]
fn sleeping_pods_are_read_only_when_kubepods_rises_beyond_those_awake() {
    let mut tree = Tree::guarded();
    let mut use_cpu = |neighbour: u64, container: u64, kubepods: u64| {
        tree.write(NEIGHBOUR, "cpu.stat", format!("usage_usec {neighbour}"));
        tree.use_cpu(CONTAINER, container, container);
        tree.write("kubepods", "cpu.stat", format!("usage_usec {kubepods}"));
        tree.seen(CONTAINER, Field::UsageUsec)
    };
    assert_eq!(use_cpu(50_000, 0, 50_000), Some(0));
    // No kernel would give these numbers: a read of the sleeper would show.
    assert_eq!(use_cpu(100_000, 9000, 100_000), Some(0));
    assert_eq!(use_cpu(150_000, 9000, 159_000), Some(9000));
}

#[test]
fn time_that_left_with_a_removed_pod_hides_no_burst() {
    let mut tree = Tree::guarded();
    [NEIGHBOUR, "kubepods"]
        .iter()
        .for_each(|cgroup| tree.write(cgroup, "cpu.stat", "usage_usec 50000"));
    tree.sampler.tick();
    fs::remove_dir_all(tree.path(NEIGHBOUR, "")).unwrap();
    tree.sampler.take_notices();
    tree.sampler.tick();
    tree.use_cpu(CONTAINER, 50_000, 50_000);
    tree.write("kubepods", "cpu.stat", "usage_usec 100000");
    assert_eq!(tree.seen(CONTAINER, Field::UsageUsec), Some(50_000));
}

#[test]
fn memory_stat_is_read_at_once_when_usage_jumps() {
    let mut tree = Tree::new(100);
    tree.write(CONTAINER, "memory.stat", "inactive_file 4096");
    for (usec, usage, inactive) in [(5000, 8192, 0), (10_000, 50 << 20, 4096)] {
        tree.use_cpu(CONTAINER, usec, usec);
        tree.write(CONTAINER, "memory.current", usage);
        assert_eq!(tree.seen(CONTAINER, Field::InactiveFile), Some(inactive));
    }
}

#[test]
fn a_short_budget_slows_a_calm_pod_and_says_so() {
    let mut tree = Tree::new(100);
    tree.sampler.cx.pace = Pace::slowed(Duration::from_millis(100), 3.0);
    for (usec, seen) in [(9000, 0), (18_000, 0), (27_000, 27_000)] {
        tree.use_cpu(CONTAINER, usec, usec);
        assert_eq!(tree.seen(CONTAINER, Field::UsageUsec), Some(seen));
    }
    assert_eq!(tree.seen(CONTAINER, Field::SlowedIntervalMs), Some(300));
    tree.sampler.cx.pace = Pace::full(Duration::from_millis(100));
    tree.use_cpu(CONTAINER, 36_000, 36_000);
    assert_eq!(tree.seen(CONTAINER, Field::SlowedIntervalMs), None);
}

#[test]
fn a_pod_at_risk_keeps_its_rate_however_short_the_budget() {
    for (file, text) in [
        ("cpu.stat", "usage_usec 9000\nnr_throttled 1"),
        ("cpu.max", "10000 100000"),
        ("memory.max", "1000"),
        ("memory.high", "1000"),
    ] {
        let mut tree = Tree::new(100);
        tree.use_cpu(CONTAINER, 9000, 9000);
        tree.write(CONTAINER, "memory.current", 900);
        tree.write(CONTAINER, file, text);
        tree.sampler.take_notices();
        tree.sampler.tick();
        tree.sampler.cx.pace = Pace::slowed(Duration::from_millis(100), 10.0);
        for usec in [18_000, 27_000, 36_000] {
            tree.use_cpu(CONTAINER, usec, usec);
            assert_eq!(tree.seen(CONTAINER, Field::UsageUsec), Some(usec), "{file}");
        }
        assert_eq!(tree.seen(CONTAINER, Field::SlowedIntervalMs), None);
    }
}

#[test]
fn an_active_containers_memory_stat_is_read_within_ten_seconds_at_any_pace() {
    for (factor, ticks_in_ten_seconds) in [(1.0, 100), (7.0, 100), (500.0, 2)] {
        let mut tree = Tree::new(100);
        tree.sampler.cx.beats_per_detail = 10;
        tree.sampler.cx.pace = Pace::slowed(Duration::from_millis(100), factor);
        let mut usec = 0;
        for inactive in 1..4 {
            tree.write(
                CONTAINER,
                "memory.stat",
                format!("inactive_file {inactive}"),
            );
            let is_seen = (0..ticks_in_ten_seconds).any(|_| {
                usec += 10_000;
                tree.use_cpu(CONTAINER, usec, usec);
                tree.seen(CONTAINER, Field::InactiveFile) == Some(inactive)
            });
            assert!(is_seen, "{factor}");
        }
    }
}

#[test]
fn after_a_kill_the_next_ticks_read_who_survives_and_no_more() {
    let mut tree = Tree::new(100);
    tree.write("kubepods/pod1", "memory.events", "oom_kill 0");
    tree.write(SIDECAR, "cgroup.events", "populated 1");
    tree.sampler.take_notices();
    tree.sampler.tick();
    tree.write("kubepods/pod1", "memory.events", "oom_kill 1");
    tree.sampler.take_notices();
    tree.sampler.tick();

    tree.write("kubepods/pod1", "memory.events", "oom_kill 2");
    tree.write(SIDECAR, "cgroup.events", "populated 0");
    assert_eq!(tree.seen("kubepods/pod1", Field::EventsOomKill), Some(2));
    assert_eq!(tree.seen(SIDECAR, Field::Populated), None, "it is not live");
    tree.write(CONTAINER, "memory.stat", "inactive_file 4096");
    assert_eq!(tree.seen(CONTAINER, Field::InactiveFile), Some(0));
}

#[test]
fn a_counter_holds_through_a_dip_and_a_bad_read() {
    let mut tree = Tree::new(100);
    for (text, usage) in [
        ("usage_usec 9000000", 9_000_000),
        ("usage_usec 8999000", 9_000_000),
        ("", 9_000_000),
        ("usage_usec 9005000", 9_005_000),
    ] {
        tree.write("kubepods/pod1", "cpu.stat", text);
        assert_eq!(tree.seen("kubepods/pod1", Field::UsageUsec), Some(usage));
    }
    assert_eq!(tree.sampler.cx.health.backward_counters.get(), 1);
}

#[test]
fn a_removal_between_two_reads_is_no_error() {
    let mut tree = Tree::new(0);
    tree.use_cpu(CONTAINER, 5000, 5000);
    fs::remove_dir_all(tree.path(CONTAINER, "")).unwrap();
    assert_eq!(tree.seen(CONTAINER, Field::UsageUsec), None);
    assert_eq!(tree.seen(SIDECAR, Field::UsageUsec), Some(0));
    assert_eq!(tree.sampler.cx.health.failed_reads.get(), 0);
}

#[test]
fn a_steady_tick_allocates_nothing() {
    let mut tree = Tree::new(100);
    tree.sampler.cx.beats_per_detail = 10;
    let mut allocations = Vec::new();
    for tick in 1..=700 {
        tree.use_cpu(CONTAINER, tick * 5000, tick * 5000);
        allocations.push(allocation_counter::measure(|| drop(tree.sampler.tick())).count_total);
    }
    // The exceptions: a directory's periodic listing, and a history that is still filling.
    assert!(
        allocations.iter().filter(|&&count| count == 0).count() > 640,
        "{allocations:?}"
    );
}

impl Tree {
    /// The pod's status names `containers`, and any other cgroup is the sandbox. The app has run for
    /// four seconds, to 200 ms of CPU time, while the pod used `others_usec` more in each tick.
    fn named(containers: &[&str], others_usec: u64) -> Self {
        let mut tree = Self::new(100);
        let container = |path: &&str| Container {
            name: (*path).into(),
            id: path.rsplit('/').next().map(String::from),
            ..Container::default()
        };
        tree.sampler.cx.recorder.lock().set_pod(Arc::new(Pod {
            cgroup_uid: "1".into(),
            containers: containers.iter().map(container).collect(),
            ..Pod::default()
        }));
        tree.write(CONTAINER, "cpu.max", "50000 100000");
        tree.write("kubepods/pod1", "memory.current", 4096);
        tree.sampler.take_notices();
        tree.sampler.cx.beats_per_detail = 10;
        for tick in 1..=40 {
            tree.use_cpu(CONTAINER, tick * 5000, 700 + tick * (5000 + others_usec));
            tree.sampler.tick();
        }
        tree.sampler.cx.beats_per_detail = 1 << 40;
        tree
    }

    /// The pod's CPU time as it is shown after a burst that only the app's file tells of.
    fn pod_usec_after_burst(&mut self) -> Option<u64> {
        self.write(CONTAINER, "cpu.stat", "usage_usec 209000");
        self.seen("kubepods/pod1", Field::UsageUsec)
    }
}

#[test]
fn one_read_serves_a_pod_and_its_only_container() {
    let mut tree = Tree::named(&[CONTAINER], 0);
    tree.write(CONTAINER, "memory.current", 8192);
    assert_eq!(tree.pod_usec_after_burst(), Some(209_700));
    assert_eq!(
        tree.seen("kubepods/pod1", Field::MemoryCurrent),
        Some(12_288)
    );
    assert_eq!(tree.seen(CONTAINER, Field::UsageUsec), Some(209_000));
}

#[test]
fn a_pod_is_read_for_itself_if_anything_else_may_run_in_it() {
    for (containers, others_usec, pod_usec) in [
        (&[CONTAINER, SIDECAR][..], 0, 200_700),
        (&[], 0, 200_700),
        (&[CONTAINER], 600, 224_700),
    ] {
        let mut tree = Tree::named(containers, others_usec);
        assert_eq!(
            tree.pod_usec_after_burst(),
            Some(pod_usec),
            "{containers:?}"
        );
    }
}

#[test]
fn a_pod_is_read_for_itself_when_its_quota_could_have_run_out() {
    let mut tree = Tree::named(&[CONTAINER], 0);
    tree.write(CONTAINER, "cpu.stat", "usage_usec 225000");
    tree.write(
        "kubepods/pod1",
        "cpu.stat",
        "usage_usec 225700\nnr_throttled 1",
    );
    assert_eq!(tree.seen("kubepods/pod1", Field::NrThrottled), Some(1));
}

#[test]
fn a_slowed_pod_is_sampled_in_the_tick_in_which_its_memory_jumps() {
    for (factor, seen) in [(5.0, 8 << 20), (10.0, 0)] {
        let mut tree = Tree::new(100);
        tree.sampler.cx.pace = Pace::slowed(Duration::from_millis(100), factor);
        tree.use_cpu(CONTAINER, 2000, 2000);
        for cgroup in ["kubepods/pod1", CONTAINER] {
            tree.write(cgroup, "memory.current", 8 << 20);
        }
        assert_eq!(tree.seen(CONTAINER, Field::MemoryCurrent), Some(seen));
    }
}

#[test]
fn a_sleeping_pods_memory_is_read_every_second_and_its_cpu_time_at_a_review() {
    let mut tree = Tree::guarded();
    tree.sampler.cx.beats_per_detail = 10;
    let ticks_to_see = |tree: &mut Tree, field, value| {
        (1..=80).find(|_| tree.seen(NEIGHBOUR, field) == Some(value))
    };
    // No kernel would leave this out of kubepods' time. The first wait ends at a review.
    tree.write(NEIGHBOUR, "cpu.stat", "usage_usec 0\nnr_periods 1");
    assert!(ticks_to_see(&mut tree, Field::NrPeriods, 1).is_some());
    tree.write(NEIGHBOUR, "cpu.stat", "usage_usec 0\nnr_periods 2");
    assert!(ticks_to_see(&mut tree, Field::NrPeriods, 2) > Some(10));
    tree.write(NEIGHBOUR, "memory.current", 4096);
    assert_eq!(
        ticks_to_see(&mut tree, Field::MemoryCurrent, 4096),
        Some(10)
    );
}
