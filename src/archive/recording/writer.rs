//! The client's side: an agent's answers, appended to one file.

use std::collections::{BTreeSet, HashSet};
use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, bail};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::export::Request;
use super::{Header, Line, MAX_UNPACKED_BYTES, VERSION};
use crate::model::{Millis, text};

/// Each gzip member is checked by itself, so damage costs at most this much before it.
const MEMBER_BYTES: usize = 128 << 10;
const END_BYTES: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// With what the agent holds.
    Held,
    Now,
}

pub struct Writer<W: Write> {
    out: W,
    unpacked_bytes: u64,
    start: Start,
    first: Option<Header>,
    written_until: Millis,
    last_incident: u64,
    open_incidents: BTreeSet<u64>,
    pods: HashSet<Arc<str>>,
    /// The last answer's descriptions, which are written again only when they change.
    described: HashSet<Vec<u8>>,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, start: Start) -> Self {
        Self {
            out,
            unpacked_bytes: 0,
            start,
            first: None,
            written_until: 0,
            last_incident: 0,
            open_incidents: BTreeSet::new(),
            pods: HashSet::new(),
            described: HashSet::new(),
        }
    }

    /// The request whose answer [`Self::append`] takes next.
    pub fn next_request(&self) -> Request {
        match (&self.first, self.start) {
            (None, Start::Held) => Request::Held,
            (None, Start::Now) => Request::Now,
            (Some(_), _) => Request::After {
                at: self.written_until,
                last_incident: self.last_incident,
                open_incidents: self.open_incidents.iter().copied().collect(),
            },
        }
    }

    /// Writes all of an answer or none of it, and flushes, so that a file cut off later opens up to here.
    pub fn append(&mut self, answer: &[u8]) -> anyhow::Result<()> {
        let raw = answer.split_inclusive(|&byte| byte == b'\n');
        let lines: Vec<_> = raw
            .map(|raw| (raw, serde_json::from_slice::<Line>(raw).ok()))
            .collect();
        let (Some((_, Some(Line::Header(header)))), Some((_, Some(Line::Mark(until))))) =
            (lines.first(), lines.last())
        else {
            bail!("the agent's answer is not a whole piece of a recording");
        };
        if header.version != VERSION {
            bail!(
                "the agent writes version {} of the format; use the same release of cgsight",
                header.version
            );
        }
        if self
            .first
            .as_ref()
            .is_some_and(|first| first.run != header.run)
        {
            bail!("the agent has restarted, so the recording ends here");
        }

        let (mut out, mut described, mut pods) = (Vec::new(), HashSet::new(), HashSet::new());
        for (raw, line) in &lines[..lines.len() - 1] {
            match line {
                Some(Line::Header(_)) if self.first.is_some() => continue,
                Some(Line::Pod(pod)) => pods.extend([Arc::clone(&pod.uid)]),
                Some(Line::Incident(incident)) => {
                    self.open_incidents.remove(&incident.id);
                    self.open_incidents
                        .extend(incident.ongoing.then_some(incident.id));
                }
                _ => {}
            }
            let is_description = !matches!(line, Some(Line::Samples { .. }));
            if is_description {
                described.insert(raw.to_vec());
            }
            if !(is_description && self.described.contains(*raw)) {
                out.extend_from_slice(raw);
            }
        }
        self.pods
            .difference(&pods)
            .for_each(|uid| Line::PodGone(Arc::clone(uid)).write(&mut out));
        Line::Mark(*until).write(&mut out);
        if self.unpacked_bytes + out.len() as u64 + END_BYTES > MAX_UNPACKED_BYTES {
            let limit = text::size(MAX_UNPACKED_BYTES);
            bail!(
                "a recording holds at most {limit} unpacked; for days of history, give the agent --state-dir"
            );
        }
        self.write(&out).context("cannot write the recording")?;

        (self.described, self.pods) = (described, pods);
        (self.written_until, self.last_incident) = (*until, header.last_incident);
        self.first.get_or_insert_with(|| header.clone());
        Ok(())
    }

    pub fn finish(mut self) -> anyhow::Result<W> {
        let mut end = Vec::new();
        Line::End {}.write(&mut end);
        self.write(&end).context("cannot write the recording")?;
        Ok(self.out)
    }

    /// The header is a member of its own, which tells a reader that all the rest is checked.
    fn write(&mut self, lines: &[u8]) -> std::io::Result<()> {
        let mut lines = lines.split_inclusive(|&byte| byte == b'\n').peekable();
        while lines.peek().is_some() {
            let room = if self.unpacked_bytes == 0 {
                1
            } else {
                MEMBER_BYTES
            };
            let (mut member, mut bytes) = (GzEncoder::new(Vec::new(), Compression::default()), 0);
            while let Some(line) = lines.next_if(|_| bytes < room) {
                member.write_all(line)?;
                bytes += line.len();
            }
            self.out.write_all(&member.finish()?)?;
            self.unpacked_bytes += bytes as u64;
        }
        self.out.flush()
    }
}
