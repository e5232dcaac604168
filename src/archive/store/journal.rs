//! Writing one shelf of incidents: each of them always, and their full-rate minutes as far as a
//! week's worth will fit.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::descriptions::Descriptions;
use super::files::Files;
use super::piece::Draft;
use super::segment::Shelf;
use super::time::{Origin, Span};
use crate::archive::stored::piece_line::Line;
use crate::model::{CgroupId, Incident, IncidentKind, Millis};
use crate::recorder::{Recorder, SharedRecorder};

pub const DETAIL_MS: Millis = 60_000;
const WEEK_MS: f64 = 7.0 * 86_400_000.0;
/// This part of the shelf may go on one bad hour. The rest is spread over the week.
const BURST: f64 = 1.0 / 8.0;
/// The least that one incident's minutes count as, since each also ends two steps of the history.
const LEAST_COST: f64 = 1.0 / 1024.0;
/// A workload that had its minutes kept within this long leaves half of the burst to the others.
const REPEAT_MS: Millis = 3_600_000;

#[derive(Debug)]
pub struct Journal {
    shelf: Shelf,
    share_bytes: f64,
    last_id: u64,
    /// Written while they were going on.
    open: BTreeSet<u64>,
    /// What may be spent on full-rate minutes, as a part of the shelf.
    allowance: f64,
    allowed_at: Millis,
    last_detailed: BTreeMap<Arc<str>, Millis>,
    /// In a flood: when each workload last had an incident of each kind copied to the history.
    last_copied: FxHashMap<(IncidentKind, Arc<str>), Millis>,
    /// Those whose minute after is still to be written, and when it began.
    aftermaths: Vec<(CgroupId, Millis)>,
}

/// What a journal has to write.
#[derive(Debug, Default)]
pub struct Entries {
    pub incidents: Vec<Arc<Incident>>,
    /// For the history, so that one damaged file loses none of them.
    pub copies: Vec<Line>,
    /// Whose samples to keep, and from when at the latest.
    pub details: Vec<(CgroupId, Millis)>,
}

impl Journal {
    /// Incidents up to `last_id` are stored already.
    pub fn new(shelf: Shelf, max_bytes: u64, last_id: u64) -> Self {
        Self {
            shelf,
            share_bytes: shelf.share_of(max_bytes) as f64,
            last_id,
            open: BTreeSet::new(),
            allowance: BURST,
            allowed_at: 0,
            last_detailed: BTreeMap::new(),
            last_copied: FxHashMap::default(),
            aftermaths: Vec::new(),
        }
    }

    /// `updates` brings the episodes that are going on up to date. `is_last` cuts the minutes after short.
    pub fn due(&mut self, recorder: &Recorder, updates: bool, is_last: bool) -> Entries {
        let now = recorder.now();
        let earned = now.saturating_sub(self.allowed_at) as f64 / WEEK_MS * (1.0 - 2.0 * BURST);
        (self.allowance, self.allowed_at) = ((self.allowance + earned).min(BURST), now);
        let is_news = |incident: &&Arc<Incident>| {
            incident.kind.is_death() == (self.shelf == Shelf::Kills)
                && (incident.id > self.last_id
                    || (self.open.contains(&incident.id) && (updates || !incident.ongoing)))
        };
        let incidents: Vec<_> = match updates {
            true => recorder
                .incidents()
                .iter()
                .filter(is_news)
                .cloned()
                .collect(),
            false => recorder
                .logged_incidents()
                .filter(is_news)
                .cloned()
                .collect(),
        };
        if updates {
            self.open
                .retain(|&id| incidents.iter().any(|incident| incident.id == id));
        }
        let is_over =
            |&mut (_, since): &mut (CgroupId, Millis)| is_last || now >= since + DETAIL_MS;
        let mut entries = Entries {
            details: self.aftermaths.extract_if(.., is_over).collect(),
            ..Entries::default()
        };
        for incident in &incidents {
            if incident.id > self.last_id && self.affords_detail(incident, now) {
                let start = recorder.wall_clock().millis(incident.start);
                entries
                    .details
                    .push((incident.cgroup_id, start.saturating_sub(DETAIL_MS)));
                self.aftermaths.push((incident.cgroup_id, now));
            }
            if self.allowance > 0.0 || self.is_first_lately(incident, now) {
                entries.copies.push(Line::Incident(Arc::clone(incident)));
            }
        }
        Entries {
            incidents,
            ..entries
        }
    }

    /// A flood has used up the allowance, and must not push the history out too.
    fn is_first_lately(&mut self, incident: &Incident, now: Millis) -> bool {
        const LATELY_MS: Millis = 300_000;
        self.last_copied.retain(|_, at| now < *at + LATELY_MS);
        let workload = (incident.subject.uid.as_ref()).unwrap_or(&incident.subject.cgroup);
        let key = (incident.kind, Arc::clone(workload));
        *self.last_copied.entry(key).or_insert(now) == now
    }

    fn affords_detail(&mut self, incident: &Incident, now: Millis) -> bool {
        self.last_detailed.retain(|_, at| now < *at + REPEAT_MS);
        let subject = &incident.subject;
        let workload = subject.uid.as_ref().unwrap_or(&subject.cgroup);
        let is_repeat = self.last_detailed.contains_key(workload);
        let reserve = if is_repeat { BURST / 2.0 } else { BURST / 8.0 };
        let affords = self.allowance > reserve;
        if affords {
            self.allowance -= LEAST_COST;
            self.last_detailed.insert(Arc::clone(workload), now);
        }
        affords
    }

    /// The incidents by themselves, ahead of anything that could fill the disk.
    pub fn write_incidents(
        &mut self,
        incidents: &[Arc<Incident>],
        files: &mut Files,
        origin: Origin,
        now: Millis,
    ) -> io::Result<()> {
        if incidents.is_empty() {
            return Ok(());
        }
        let draft = Draft::of(incidents.iter().cloned().map(Line::Incident).collect());
        files.close_if_done(self.shelf, origin, now);
        let bytes = files.append(self.shelf, &draft, origin, Span::moment(now))?;
        self.spend(bytes as f64 / self.share_bytes);
        for incident in incidents {
            self.last_id = self.last_id.max(incident.id);
            self.open.remove(&incident.id);
            self.open.extend(incident.ongoing.then_some(incident.id));
        }
        Ok(())
    }

    /// The samples of a cgroup's pod, with all that it takes to read them when the history is gone.
    pub fn write_detail(
        &mut self,
        recorder: &SharedRecorder,
        id: CgroupId,
        files: &mut Files,
        origin: Origin,
        span: Span,
    ) -> io::Result<()> {
        let held = recorder.lock();
        let Some(record) = held.record(id).filter(|_| !span.is_empty()) else {
            return Ok(());
        };
        let mut family = held.family_of(record);
        family.retain(|record| record.ended_at.is_none_or(|at| at >= span.from));
        let mut draft = Draft::of(Descriptions::default().of(&held, &family, std::iter::empty()));
        for record in family {
            let run = record.history.excerpt(span.from, span.until);
            draft.add_samples(record.info.id, &run.bytes, false);
        }
        drop(held);
        files.close_if_done(self.shelf, origin, span.until);
        let bytes = files.append(self.shelf, &draft, origin, span)?;
        self.spend((bytes as f64 / self.share_bytes - LEAST_COST / 2.0).max(0.0));
        Ok(())
    }

    fn spend(&mut self, part: f64) {
        self.allowance = (self.allowance - part).max(-BURST / 8.0);
    }
}
