//! The agent's own metrics.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use nix::time::ClockId;

use super::system;
use super::text::Value::{self, Count, Real};
use super::text::{NO_LABELS, Output};
use crate::metrics::health::{Health, Number, TICK_BUCKET_BOUNDS};
use crate::model::{Level, Snapshot, usec_to_seconds};

pub const PREFIX: &str = "cgsight_agent_";
pub const BUILD_INFO: (&str, &str) = (
    "cgsight_build_info",
    "Always 1, with the agent's version as a label.",
);

pub enum Source {
    One(fn(&Health, &Snapshot) -> Option<Value>),
    By(&'static str, fn(&Health) -> Vec<(&'static str, &Number)>),
    TickHistogram,
}

use Source::{By, One};

#[rustfmt::skip]
pub static FAMILIES: &[(&str, Source, &str)] = &[
    ("tick_duration_seconds", Source::TickHistogram,
        "How long each pass over the cgroups took."),
    ("missed_ticks_total", One(|health, _| Some(Count(health.missed_ticks.get()))),
        "Ticks that were skipped because the sampler ran late."),
    ("interval_seconds", One(|health, _| Some(Real(usec_to_seconds(health.interval_usec.get())))),
        "The sampling interval really achieved for calm pods. It grows when the CPU budget would be exceeded."),
    ("configured_interval_seconds", One(|health, _| Some(Real(usec_to_seconds(health.configured_interval_usec.get())))),
        "The sampling interval that was asked for."),
    ("snapshot_age_seconds", One(|health, _| Some(Real(health.since_last_tick().as_secs_f64()))),
        "Time from the last tick to this scrape."),
    ("read_errors_total", By("reason", |health| vec![
            ("read", &health.failed_reads), ("parse", &health.damaged_reads), ("backwards", &health.backward_counters),
        ]),
        "Bad reads, by reason: read, parse, or backwards for a counter that fell. A removed cgroup or an absent file is none."),
    ("shed_total", By("what", |health| vec![
            ("cgroups", &health.shed_cgroups), ("watches", &health.shed_watches), ("descriptors", &health.shed_descriptors),
            ("connections", &health.shed_connections), ("requests", &health.shed_requests),
            ("incident_lines", &health.shed_incident_lines),
        ]),
        "Times that a limit was met, by what was shed: cgroups, watches, descriptors, connections, requests, incident_lines."),
    ("cgroups", One(|health, _| Some(Count(health.cgroups.get()))),
        "Cgroups being sampled, sandboxes included."),
    ("unnamed_containers", One(|_, snapshot| Some(Count(unnamed_containers(snapshot) as u64))),
        "Containers that are exported by id, for want of a name."),
    ("api_connected", One(|health, _| health.api_connected.get().map(|is_up| Count(is_up.load(Relaxed).into()))),
        "1 while the watch on pods is current. Absent when no API server is in use."),
    ("storing", One(|health, _| health.is_storing.get().map(|is_up| Count(is_up.load(Relaxed).into()))),
        "1 while the state directory is being written. Absent when there is none."),
    ("refusing_scrapes", One(|health, _| Some(Count(health.is_refusing_scrapes().into()))),
        "1 if scrapes came in the last 5 minutes, other than through a port-forward, and all got 401."),
    ("state_bytes", One(|health, _| health.is_storing.get().map(|_| Count(health.state_bytes.get()))),
        "The size of the state directory's files. Absent when there is none."),
    ("inotify_watches", One(|health, _| Some(Count(health.watches.get()))),
        "Directories being watched."),
    ("cpu_seconds_total", One(|_, _| cpu_seconds().map(Real)),
        "The agent's user and system CPU time."),
    ("resident_memory_bytes", One(|_, _| system::resident_bytes().map(Count)),
        "The agent's resident memory."),
    ("open_fds", One(|_, _| system::open_descriptors().map(Count)),
        "The agent's open descriptors."),
];

fn unnamed_containers(snapshot: &Snapshot) -> usize {
    (snapshot.live_cgroups())
        .filter(|cgroup| cgroup.level == Level::Container && cgroup.subject.container.is_none())
        .count()
}

fn cpu_seconds() -> Option<f64> {
    Some(std::time::Duration::from(ClockId::CLOCK_PROCESS_CPUTIME_ID.now().ok()?).as_secs_f64())
}

pub fn write(snapshot: &Snapshot, health: Option<&Health>, out: &mut Output) -> fmt::Result {
    out.family(
        BUILD_INFO.0,
        BUILD_INFO.1,
        [([("version", env!("CARGO_PKG_VERSION"))], Count(1))],
    )?;
    let Some(health) = health else { return Ok(()) };
    for (suffix, source, help) in FAMILIES {
        let name = format!("{PREFIX}{suffix}");
        match source {
            One(value) => out.single(&name, help, value(health, snapshot))?,
            By(label, counts) => {
                let series = counts(health)
                    .into_iter()
                    .map(|(value, count)| ([(*label, value)], Count(count.get())));
                out.family(&name, help, series)?;
            }
            Source::TickHistogram => {
                let counts = health.ticks_by_duration.each_ref().map(Number::get);
                let series = (NO_LABELS, usec_to_seconds(health.tick_usec.get()), counts);
                out.histogram(&name, help, &TICK_BUCKET_BOUNDS, [series])?;
            }
        }
    }
    Ok(())
}
