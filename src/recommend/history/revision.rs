//! Which part of a container's history comes from the revision that runs now.
//!
//! A revision is a ReplicaSet and an image. Other controllers' pods have only the image to go by.

use crate::recommend::series::{Pod, Signal, Source, Track};
use crate::recommend::window::Window;
use crate::recommend::workload::replica_set_of;

pub struct Revision {
    /// For each pod, the time after which it ran this revision, if it ever did.
    since: Vec<Option<i64>>,
    /// An older revision still runs beside it.
    pub is_rolling_out: bool,
}

struct Run<'a> {
    replica_set: &'a str,
    image: Option<&'a str>,
    /// When it last ran another image.
    since: i64,
    life: (i64, i64),
}

impl Revision {
    pub fn of(tracks: &[(&Pod, &Track)], window: Window) -> Self {
        // Sources spell one image differently, so only one of them is asked.
        let last_image = |source| {
            let last =
                |(_, track): &(&Pod, &Track)| track.of(Signal::Image, source).last().copied();
            tracks.iter().filter_map(last).map(|point| point.at).max()
        };
        let is_from_agent = last_image(Source::Agent) >= last_image(Source::Cadvisor);
        let source = if is_from_agent {
            Source::Agent
        } else {
            Source::Cadvisor
        };
        let runs = tracks
            .iter()
            .map(|(pod, track)| Run::of(pod, track, source, window));
        let runs: Vec<Run> = runs.collect();
        let latest = runs.iter().map(|run| run.life.1).max().unwrap_or(0);
        let running = || runs.iter().filter(|run| run.life.1 >= latest - window.step);
        let newest = running().max_by_key(|run| run.life.0.max(run.since));
        let is_newest = |run: &Run| {
            newest.is_none_or(|newest| {
                let images = run.image.zip(newest.image);
                run.replica_set == newest.replica_set && images.is_none_or(|(a, b)| a == b)
            })
        };
        let since = |run| is_newest(run).then_some(run.since);
        Self {
            since: runs.iter().map(since).collect(),
            is_rolling_out: !running().all(is_newest),
        }
    }

    /// Whether the pod at this place ran it in the step or slice that ends `at`.
    pub fn covers(&self, pod: usize, at: i64) -> bool {
        self.since[pod].is_some_and(|since| at > since)
    }
}

impl<'a> Run<'a> {
    fn of(pod: &'a Pod, track: &'a Track, source: Source, window: Window) -> Self {
        let steps = track.of(Signal::StepImage, source);
        let mut sightings = track.of(Signal::Image, source).to_vec();
        sightings.retain(|it| {
            let slice = window.slice_at(it.at);
            track.within(Signal::StepImage, source, slice).is_empty()
        });
        sightings.extend(steps);
        let first_seen = |image| steps.iter().find(|it| it.value == image).map(|it| it.at);
        let latest = sightings.iter().map(|it| it.at).max();
        let last = sightings.iter().filter(|it| Some(it.at) == latest);
        let image = last.map(|it| it.value).max_by_key(|&it| first_seen(it));
        let others = sightings.iter().filter(|it| Some(it.value) != image);
        Self {
            replica_set: replica_set_of(&pod.name),
            image: image.map(|it| track.image(it)).filter(|it| !it.is_empty()),
            since: others.map(|it| it.at).max().unwrap_or(0),
            life: track.life().unwrap_or_default(),
        }
    }
}
