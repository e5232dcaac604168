//! A full pids limit, at which a fork or a new thread fails. Kubernetes says nothing of it.

use super::evidence::PodEvidence;
use super::finding::{Finding, Severity, Verdict};
use super::timeline::Clock;
use crate::model::text::count;
use crate::model::{Cgroup, Evidence, Field};

const NEAR_LIMIT: f64 = 0.9;

pub fn of_pod(case: &PodEvidence, clock: Clock) -> Option<Finding> {
    let containers = case
        .containers
        .iter()
        .filter_map(|it| Some((Some(&it.name), it.live()?)));
    let pod = case
        .cgroup
        .iter()
        .filter(|it| it.is_live)
        .map(|it| (None, it));
    let cgroups = Vec::from_iter(containers.chain(pod));
    let taken = |cgroup: &Cgroup| {
        cgroup
            .kernel
            .get(Field::PidsCurrent)
            .zip(cgroup.kernel.get(Field::PidsMax))
    };
    let limited = cgroups
        .iter()
        .filter_map(|&(name, cgroup)| Some((name, taken(cgroup)?)));
    let fullest = limited.min_by_key(|&(_, (pids, limit))| limit.saturating_sub(pids));
    let recorded = case
        .incidents
        .iter()
        .rev()
        .find_map(|incident| match &incident.evidence {
            Evidence::PidsLimit(pids) if !clock.is_old(Some(incident.end())) => {
                Some((incident, pids))
            }
            _ => None,
        });
    // One that was raised since is no longer to blame.
    let recorded = recorded.filter(|(_, then)| {
        fullest.is_none_or(|(_, (_, limit))| then.limit.is_none_or(|it| limit <= it))
    });
    let in_window = cgroups
        .iter()
        .filter_map(|(_, it)| it.window.refused_forks)
        .max();
    let refused = recorded
        .map(|(_, pids)| pids.refused_forks)
        .max(in_window)
        .filter(|&it| it > 0);
    let (container, used) = fullest.unzip();
    let limit = used
        .map(|(_, limit)| limit)
        .or(recorded.and_then(|(_, it)| it.limit));
    let container = container.flatten();
    let who = container.map_or("The pod".to_owned(), |name| name.to_string());
    let of_limit = limit.map_or(String::new(), |limit| format!(" of {limit}"));
    let (severity, summary) = match (used, refused) {
        (Some((pids, limit)), _) if pids >= limit => (
            Severity::Problem,
            format!(
                "{who} has reached its limit of {limit} processes and threads, so it can start no more."
            ),
        ),
        (_, Some(_)) => (
            Severity::Problem,
            format!(
                "{who} ran into its limit{of_limit} processes and threads{}.",
                clock.ago(recorded.map(|(it, _)| it.end()))
            ),
        ),
        (Some((pids, limit)), None) if pids as f64 >= NEAR_LIMIT * limit as f64 => (
            Severity::Notice,
            format!("{who} has {pids} processes and threads, close to its limit of {limit}."),
        ),
        _ => return None,
    };
    let setting = match container {
        None => "the kubelet's podPidsLimit, which holds for every pod on the node",
        Some(_) => "the container runtime's pids limit",
    };
    let refused =
        refused.map(|forks| format!("The kernel refused {}.", count(forks as usize, "fork")));
    let finding = Finding::new(Verdict::PidsLimit, severity, summary)
        .because(refused)
        .because("A program reports that as \"Resource temporarily unavailable\", or as being out of memory for a thread.".to_owned())
        .advise(format!(
            "Look for threads that pile up, or for children that nothing reaps. If it needs that many, raise {setting}."
        ));
    Some(Finding {
        container: container.cloned(),
        ..finding
    })
}
