//! The agent's side: its recorder as lines, a cgroup at a time so that neither the lock nor
//! much memory is held for long.

use std::io::{self, Write};
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{CgroupLine, Header, Line, VERSION};
use crate::model::{CgroupId, Millis};
use crate::recorder::history::{HISTORY_MS, History};
use crate::recorder::{CgroupRecord, Recorder, codec};

static RUN: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..1 << 53));

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Everything that the recorder holds.
    Held,
    /// The present state alone, to follow on from.
    Now,
    /// What has happened since an earlier answer.
    After {
        at: Millis,
        last_incident: u64,
        open_incidents: Vec<u64>,
    },
}

pub struct Export {
    head: Vec<Line>,
    /// The cgroups whose samples follow the head.
    pub ids: Vec<CgroupId>,
    /// Samples start with the one in force at this time.
    pub from: Millis,
    until: Millis,
}

impl Export {
    pub fn new(recorder: &Recorder, request: &Request) -> Self {
        let (until, incidents) = (recorder.now(), recorder.incidents());
        let from = match request {
            Request::Held => until.saturating_sub(HISTORY_MS).max(recorder.since),
            Request::Now => until,
            Request::After { at, .. } => *at,
        };
        let header = Header {
            version: VERSION,
            fields: codec::field_names(),
            run: *RUN,
            zero_unix_ms: recorder.wall_clock().zero_unix_ms,
            from,
            until,
            last_incident: incidents
                .iter()
                .map(|incident| incident.id)
                .max()
                .unwrap_or(0),
        };
        // A name can arrive well after its container has gone.
        let ended_after = from.saturating_sub(if *request == Request::Now { 0 } else { 60_000 });
        let mut records = recorder.all_records();
        records.retain(|record| {
            record.found_at <= until && record.ended_at.is_none_or(|at| at >= ended_after)
        });

        let mut lines = vec![Line::Header(header)];
        // A follower that stayed away for longer than samples are held has missed the rest.
        let missed = Some((from, recorder.kept_since())).filter(|missed| missed.0 < missed.1);
        let mut pauses = Vec::from_iter(recorder.pauses().iter().copied().chain(missed));
        pauses.sort_unstable();
        lines.push(Line::Host {
            pauses,
            host: Box::new(recorder.host.clone()),
            names: recorder.name_source(),
        });
        let deleted = records.iter().filter_map(|record| record.pod.as_ref());
        let deleted = deleted
            .filter(|pod| !recorder.is_current_pod(pod))
            .map(|pod| (&pod.uid, pod));
        for pod in deleted
            .collect::<std::collections::BTreeMap<_, _>>()
            .into_values()
        {
            lines.extend([
                Line::Pod(Arc::clone(pod)),
                Line::PodGone(Arc::clone(&pod.uid)),
            ]);
        }
        lines.extend(recorder.pods().cloned().map(Line::Pod));
        lines.extend(
            records
                .iter()
                .map(|record| Line::Cgroup(cgroup_line(record))),
        );
        lines.extend(
            incidents
                .into_iter()
                .filter(|incident| request.wants(incident))
                .map(Line::Incident),
        );
        let is_follow_up = matches!(request, Request::After { .. });
        records.retain(|record| !is_follow_up || record.history.latest().at > from);
        Self {
            head: lines,
            ids: records.iter().map(|record| record.info.id).collect(),
            from,
            until,
        }
    }

    /// `histories` are those of [`Self::ids`].
    pub fn write(
        &self,
        histories: impl Iterator<Item = Option<History>>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut text = Vec::new();
        let mut write = |line: &Line| {
            text.clear();
            line.write(&mut text);
            out.write_all(&text)
        };
        self.head.iter().try_for_each(&mut write)?;
        for (&id, history) in self.ids.iter().zip(histories) {
            let Some(history) = history else { continue };
            // Samples of the tick that ends the export come again in the next; a replay skips them.
            let data = BASE64_STANDARD.encode(history.excerpt(self.from, Millis::MAX).bytes);
            write(&Line::Samples { id, data })?;
        }
        write(&Line::Mark(self.until))
    }
}

impl Request {
    fn wants(&self, incident: &crate::model::Incident) -> bool {
        match self {
            Self::Held => true,
            Self::Now => incident.ongoing,
            Self::After {
                last_incident,
                open_incidents,
                ..
            } => incident.id > *last_incident || open_incidents.contains(&incident.id),
        }
    }
}

fn cgroup_line(record: &CgroupRecord) -> CgroupLine {
    let (found_at, ended_at) = (record.found_at, record.ended_at);
    CgroupLine {
        info: record.info.clone(),
        container: record.container.clone(),
        found_at,
        ended_at,
        leak: record.growth.forecast(),
    }
}
