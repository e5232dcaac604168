//! A pod's figures in words, for the terminal and for the page.

use serde::Serialize;

use super::Explanation;
use super::summary::{ContainerSummary, EvictionRank};
use crate::model::text::{self, cpu_amount, size};

/// Labelled sentences under a heading.
#[derive(Serialize)]
pub struct Section {
    pub title: String,
    pub fields: Vec<(&'static str, String)>,
}

pub fn sections(explanation: &Explanation) -> Vec<Section> {
    let section = |title: String, fields: Vec<(&'static str, Option<String>)>| Section {
        title,
        fields: fields
            .into_iter()
            .filter_map(|(label, text)| Some((label, text?)))
            .collect(),
    };
    let seen = explanation
        .containers
        .iter()
        .filter(|facts| facts.is_running || facts.last_oom.is_some());
    let mut sections: Vec<Section> = seen
        .map(|facts| {
            let state = if facts.is_running {
                ""
            } else {
                " (not running)"
            };
            let fields = vec![
                ("CPU", cpu(facts)),
                ("CPU weight", weight(facts)),
                ("Memory", Some(memory(facts))),
                ("", memory_kinds(facts)),
                ("oom_score_adj", facts.oom_score_adj.map(oom_score_adj)),
            ];
            section(format!("Container {}{state}", facts.name), fields)
        })
        .collect();
    let mut fields = vec![
        (
            "QoS class",
            explanation
                .qos
                .as_ref()
                .map(|qos| format!("{}, because {}", qos.class, qos.reason)),
        ),
        (
            "Eviction order",
            explanation.eviction.as_ref().map(standing),
        ),
    ];
    fields.extend(
        explanation
            .unknowns
            .iter()
            .map(|unknown| ("Not known", Some(unknown.clone()))),
    );
    sections.push(section("Pod".to_owned(), fields));
    sections.retain(|section| !section.fields.is_empty());
    sections
}

fn bounds(request: Option<String>, limit: Option<String>) -> String {
    let or_none = |amount: Option<String>| amount.unwrap_or_else(|| "none".to_owned());
    format!("request {}, limit {}", or_none(request), or_none(limit))
}

fn cpu(ContainerSummary { cpu, .. }: &ContainerSummary) -> Option<String> {
    let peak = cpu
        .peak_cores
        .map(|peak| format!(", highest sample {}", cpu_amount(peak)))
        .unwrap_or_default();
    Some(format!(
        "mean {}{peak}; {}",
        cpu_amount(cpu.mean_cores?),
        bounds(
            cpu.request_cores.map(cpu_amount),
            cpu.limit_cores.map(cpu_amount)
        )
    ))
}

fn weight(ContainerSummary { cpu, .. }: &ContainerSummary) -> Option<String> {
    let share = cpu.contended_cores.map(|share| {
        let capped = if cpu.limit_cores.is_some_and(|limit| limit < share) {
            ", more than its limit lets it use"
        } else {
            ""
        };
        format!(
            ": with everything on the node busy, its share is {}{capped}",
            cpu_amount(share)
        )
    });
    Some(format!("{}{}", cpu.weight?, share.unwrap_or_default()))
}

fn memory(ContainerSummary { memory, .. }: &ContainerSummary) -> String {
    let now = memory
        .working_set_bytes
        .map(|bytes| format!("working set {}", size(bytes)));
    let peak = memory
        .working_set_peak_bytes
        .map(|bytes| format!("peak {}", size(bytes)));
    let used = Vec::from_iter(now.into_iter().chain(peak)).join(", ");
    let bounds = bounds(memory.request_bytes.map(size), memory.limit_bytes.map(size));
    if used.is_empty() {
        bounds
    } else {
        format!("{used}; {bounds}")
    }
}

fn memory_kinds(ContainerSummary { memory, .. }: &ContainerSummary) -> Option<String> {
    let (usage, working_set, firm) = (
        memory.usage_bytes?,
        memory.working_set_bytes?,
        memory.unreclaimable_bytes?,
    );
    let (idle, active) = (
        usage.saturating_sub(working_set),
        working_set.saturating_sub(firm),
    );
    Some(format!(
        "usage {} less {} of idle cache is the working set; less {} of \
         cache in use, {} cannot be reclaimed",
        size(usage),
        size(idle),
        size(active),
        size(firm)
    ))
}

fn oom_score_adj(score: i32) -> String {
    let place = match score {
        ..0 => "among the kernel's last victims if the node runs out",
        1000 => "among the kernel's first victims if the node runs out",
        _ => "a larger request makes it a later victim if the node runs out",
    };
    format!("{score}: {place}")
}

fn standing(standing: &EvictionRank) -> String {
    let Some(rank) = standing.rank else {
        return "never evicted: it is static or critical".to_owned();
    };
    let use_against_request = match standing.excess_bytes {
        Some(excess @ 1..) => format!("{} above its request", size(excess.unsigned_abs())),
        Some(_) => "within its request".to_owned(),
        None => "no statistics yet".to_owned(),
    };
    let headroom = standing.node_headroom_bytes.map(|bytes| match bytes {
        ..0 => "; the node is evicting now".to_owned(),
        _ => format!("; the node is {} from evicting", text::bytes(bytes as f64)),
    });
    format!(
        "{rank} of {} ({use_against_request}, priority {}){}",
        standing.of,
        standing.priority,
        headroom.unwrap_or_default()
    )
}
