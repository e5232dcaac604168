//! Reasons to believe that a container's series are not all its own, or not sane.

use std::collections::{BTreeMap, BTreeSet};

use crate::recommend::series::{Pod, Track};
use crate::recommend::window::Window;

/// A clause that names the label or the metric at fault.
pub fn find(tracks: &[(&Pod, &Track)], window: Window) -> Option<String> {
    if tracks.iter().any(|(pod, _)| pod.namespace.is_empty()) {
        return Some("its series have no namespace label; keep it in the scrape job".into());
    }
    let impossible =
        |(pod, track): &(&Pod, &Track)| track.impossible_metric.or(pod.own.impossible_metric);
    if let Some(metric) = tracks.iter().find_map(impossible) {
        return Some(format!("{metric} has values that cannot be"));
    }
    several_places(tracks).or_else(|| {
        let mut tracks = tracks.iter();
        let (pod, _) = tracks.find(|(_, track)| track.lasting_disagreement(window).is_some())?;
        let labels = Vec::from_iter(pod.differing_labels.iter().map(String::as_str)).join(", ");
        Some(format!(
            "the pod {} has series that disagree, and differ in the labels {labels}; \
             choose one with --cluster-label and --cluster",
            pod.name
        ))
    })
}

fn several_places(tracks: &[(&Pod, &Track)]) -> Option<String> {
    let mut values = BTreeMap::<_, BTreeSet<&str>>::new();
    for (source, label, value) in tracks.iter().flat_map(|(pod, _)| &pod.places) {
        values.entry((source, label)).or_default().insert(value);
    }
    let ((_, label), values) = values.into_iter().find(|(_, values)| values.len() > 1)?;
    let values = Vec::from_iter(values.into_iter().take(5)).join(", ");
    Some(format!(
        "the label {label} has several values ({values}); \
         choose one with --cluster-label {label} --cluster NAME"
    ))
}
