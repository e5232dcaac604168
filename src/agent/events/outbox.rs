//! Which incidents become Kubernetes Events, and when each is sent.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::model::{Evidence, Incident, IncidentKind, Millis, Subject, text};

/// An Event that repeats is brought up to date this often.
const REPEAT_MS: Millis = 60_000;
/// The node sends this many at once, and then one every [`REFILL_MS`].
const BURST: Millis = 25;
const REFILL_MS: Millis = 6000;
/// The API server drops an Event after an hour.
const FORGET_MS: Millis = 3_000_000;
const MAX_NOTICES: usize = 2000;
const MAX_MESSAGE_CHARS: usize = 1000;

/// One container's incidents of one kind.
#[derive(Clone, Debug)]
pub struct Notice {
    pub subject: Subject,
    pub reason: &'static str,
    pub message: String,
    pub count: u32,
    pub first: Timestamp,
    pub last: Timestamp,
    last_id: u64,
    is_changed: bool,
    pub sent_at: Option<Millis>,
}

/// Kills sort first.
type Key = (bool, &'static str, Option<Arc<str>>, Option<Arc<str>>);

#[derive(Debug, Default)]
pub struct Outbox {
    notices: BTreeMap<Key, Notice>,
    /// When all that has been sent will have been paid for.
    paid_at: Millis,
}

impl Outbox {
    pub fn add(&mut self, incident: &Incident) {
        let reason = match incident.kind {
            IncidentKind::Oom => "OOMKilled",
            IncidentKind::Throttle => "CPUThrottled",
            IncidentKind::MemoryHigh => "HeldAtMemoryHigh",
            IncidentKind::PidsLimit => "PidsLimitReached",
            // The kubelet tells of its own evictions.
            IncidentKind::Eviction => return,
        };
        let subject = &incident.subject;
        let is_kill = incident.kind.is_death();
        let key = (
            !is_kill,
            reason,
            subject.uid.clone(),
            subject.container.clone(),
        );
        let room = if is_kill {
            MAX_NOTICES
        } else {
            MAX_NOTICES / 2
        };
        if subject.pod.is_none() || (self.notices.len() >= room && !self.notices.contains_key(&key))
        {
            return;
        }
        let known = self.notices.get(&key);
        let notice = Notice {
            subject: subject.clone(),
            reason,
            message: message(incident).chars().take(MAX_MESSAGE_CHARS).collect(),
            // An episode is announced as it begins, and again as it ends.
            count: known.map_or(1, |it| {
                it.count.saturating_add((it.last_id != incident.id).into())
            }),
            first: known.map_or(incident.start, |it| it.first),
            last: incident.end(),
            last_id: incident.id,
            is_changed: true,
            sent_at: known.and_then(|it| it.sent_at),
        };
        self.notices.insert(key, notice);
    }

    /// The next to send, if the rate allows one. It counts as sent.
    pub fn take(&mut self, now: Millis) -> Option<Notice> {
        let waited = |notice: &Notice| notice.sent_at.map(|at| now.saturating_sub(at));
        self.notices
            .retain(|_, notice| notice.is_changed || waited(notice) < Some(FORGET_MS));
        if self.paid_at >= now + BURST * REFILL_MS {
            return None;
        }
        let is_due =
            |notice: &Notice| notice.is_changed && waited(notice).is_none_or(|ms| ms >= REPEAT_MS);
        let due = self.notices.iter_mut().filter(|(_, notice)| is_due(notice));
        let (_, notice) = due.min_by_key(|(key, notice)| (key.0, notice.sent_at))?;
        let due = notice.clone();
        (notice.is_changed, notice.sent_at) = (false, Some(now));
        self.paid_at = self.paid_at.max(now) + REFILL_MS;
        Some(due)
    }

    /// For one that could not be sent. It is due again as a repeat would be.
    pub fn put_back(&mut self, failed: &Notice) {
        let is_same = |it: &&mut Notice| it.reason == failed.reason && it.subject == failed.subject;
        self.notices
            .values_mut()
            .filter(is_same)
            .for_each(|notice| notice.is_changed = true);
    }
}

fn message(incident: &Incident) -> String {
    let name = incident.subject.to_string();
    let short = incident.subject.container.as_deref().unwrap_or("the pod");
    let summary = incident.summary.replacen(&name, short, 1);
    let growth = match &incident.evidence {
        Evidence::Oom(oom) => match (oom.leak, oom.growth_bytes_per_second) {
            (Some(leak), _) => Some(format!(
                " It had leaked for {}.",
                text::seconds(leak.grown_seconds)
            )),
            (None, Some(rate @ 1.0..)) => {
                Some(format!(" It had been growing by {}/s.", text::bytes(rate)))
            }
            _ => None,
        },
        _ => None,
    };
    summary + &growth.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Cause, OomEvidence};

    fn incident(id: u64, pod: u64, evidence: Evidence) -> Incident {
        let name: Option<Arc<str>> = Some(format!("pod-{pod}").into());
        let subject = Subject {
            uid: name.clone(),
            namespace: Some("shop".into()),
            pod: name,
            container: Some("app".into()),
            ..Subject::default()
        };
        Incident::new(
            id,
            subject,
            Cause::PodLimit,
            Timestamp::UNIX_EPOCH,
            evidence,
        )
    }

    fn kill(id: u64, pod: u64) -> Incident {
        let oom = OomEvidence {
            survived: Some(false),
            limit_bytes: Some(128 << 20),
            growth_bytes_per_second: Some(f64::from(248 << 20)),
            ..OomEvidence::default()
        };
        incident(id, pod, Evidence::Oom(oom.into()))
    }

    #[test]
    fn repeats_become_one_event_that_is_updated_once_a_minute() {
        let mut outbox = Outbox::default();
        let mut sent = Vec::new();
        for second in 0..150 {
            outbox.add(&kill(second, 0));
            sent.extend(outbox.take(second * 1000));
        }
        assert_eq!(Vec::from_iter(sent.iter().map(|it| it.count)), [1, 61, 121]);
        assert_eq!(
            sent[0].message,
            "app was OOM-killed at the pod's memory limit of 128 MiB. It had been growing by 248 MiB/s."
        );
    }

    #[test]
    fn a_flood_is_held_to_the_rate_and_a_kill_goes_ahead_of_it() {
        let mut outbox = Outbox::default();
        (0..5000).for_each(|pod| {
            outbox.add(&incident(pod, pod, Evidence::Throttle(Default::default())))
        });
        let sent = (0..600)
            .filter_map(|tenth| outbox.take(tenth * 100))
            .count();
        assert_eq!(sent as u64, BURST + 60_000 / REFILL_MS);
        outbox.add(&kill(5000, 5000));
        assert_eq!(outbox.take(70_000).unwrap().reason, "OOMKilled");
    }
}
