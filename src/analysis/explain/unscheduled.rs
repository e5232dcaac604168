//! Why a pod is on no node.

use super::evidence::{PodEvidence, Room};
use super::finding::{Finding, Verdict};
use super::timeline::Clock;
use crate::model::text::{cpu_amount, size};
use crate::model::{Condition, Pod};

pub fn pending(case: &PodEvidence, pod: &Pod, unscheduled: &Condition, clock: Clock) -> Finding {
    let message = unscheduled.message.as_deref().unwrap_or_default();
    // The rest is about preemption, and only repeats the counts.
    let message = message
        .split(" preemption:")
        .next()
        .unwrap_or(message)
        .trim();
    let message = message
        .trim_end_matches("no new claims to deallocate,")
        .trim();
    let shortfall = |resource: &str,
                     asked: Option<f64>,
                     free: fn(&Room) -> Option<f64>,
                     show: fn(f64) -> String| {
        let asked = asked
            .filter(|_| message.contains(&format!("Insufficient {}", resource.to_lowercase())))?;
        let most = most_free(&case.rooms, message, free, show);
        Some(format!(
            "it requests {} of {resource}{}",
            show(asked),
            most.unwrap_or_default()
        ))
    };
    let shortfalls = [
        shortfall(
            "CPU",
            pod.requests.cpu_cores,
            |room| room.free.cpu_cores,
            cpu_amount,
        ),
        shortfall(
            "memory",
            pod.requests.memory_bytes.map(|bytes| bytes as f64),
            |room| room.free.memory_bytes.map(|bytes| bytes as f64),
            |bytes| size(bytes as u64),
        ),
    ];
    let shortfalls: Vec<String> = shortfalls.into_iter().flatten().collect();
    let length = unscheduled
        .since
        .map(|since| format!(" for {}", clock.age(since)));
    let lead = format!("Pending{}", length.unwrap_or_default());
    if shortfalls.is_empty() {
        return Finding::problem(
            Verdict::NotRunning,
            format!("{lead}, since no node takes it: {message}"),
        );
    }
    Finding::problem(
        Verdict::NotRunning,
        format!("{lead}: {}.", shortfalls.join("; ")),
    )
    .because(format!("The scheduler says: {message}"))
    .advise(
        "Lower the request if it does not need that much, or make room: add \
         a node, or lower other pods' requests."
            .to_owned(),
    )
}

/// A node may have no agent, or one that was not asked or did not answer. The scheduler's message counts them all.
fn most_free(
    rooms: &[Room],
    message: &str,
    free: fn(&Room) -> Option<f64>,
    show: fn(f64) -> String,
) -> Option<String> {
    let known = Vec::from_iter(rooms.iter().filter_map(|room| Some((free(room)?, room))));
    let (most, room) = known.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    let nodes =
        (message.strip_prefix("0/")).and_then(|rest| rest.split_once(" nodes")?.0.parse().ok());
    let lead = match nodes.is_some_and(|nodes: usize| nodes <= known.len()) {
        true => "the most that a node has free",
        false => "of the nodes that could be read, the most that one has free",
    };
    Some(format!(
        ", and {lead} is {} (on {})",
        show(*most),
        room.node
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Amounts;

    #[test]
    fn the_roomiest_node_is_claimed_for_the_cluster_only_if_every_node_was_read() {
        let said = |message: &str, free: &[Option<f64>]| {
            let room = |(index, &cpu_cores)| Room {
                node: format!("n{index}"),
                free: Amounts {
                    cpu_cores,
                    memory_bytes: None,
                },
            };
            let rooms = Vec::from_iter(free.iter().enumerate().map(room));
            most_free(&rooms, message, |room| room.free.cpu_cores, cpu_amount)
        };
        let of_two = "0/2 nodes are available: 2 Insufficient cpu.";
        assert_eq!(
            said(of_two, &[Some(0.2), Some(0.5)]).unwrap(),
            ", and the most that a node has free is 500m (on n1)"
        );
        for (message, free) in [
            (of_two, &[Some(0.2)][..]),
            (of_two, &[Some(0.2), None]),
            ("Another scheduler's words: Insufficient cpu", &[Some(0.2)]),
        ] {
            assert_eq!(
                said(message, free).unwrap(),
                ", and of the nodes that could be read, the most that one has free is 200m (on n0)"
            );
        }
        assert_eq!(said(of_two, &[None]), None);
    }
}
