//! Opening a recording, up to the cut if it has one.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::bufread::MultiGzDecoder;

use super::{Header, Line, VERSION};
use crate::model::text;
use crate::model::{
    CgroupId, CgroupInfo, Field, Host, Incident, Millis, Pod, RecordingSpan, Sample, WallClock,
};
use crate::recorder::{NameSource, codec};

const MAX_UNPACKED_BYTES: u64 = 2 << 30;
const MAX_LINE_BYTES: u64 = 16 << 20;
/// Over 30 years. Refusing later times keeps all arithmetic on them in range.
const MAX_MILLIS: Millis = 1 << 40;

#[derive(Debug)]
pub(super) enum Event {
    Host(Box<Host>, NameSource),
    Pod(Arc<Pod>),
    PodGone(Arc<str>),
    Found(CgroupInfo),
    Named(CgroupId, Arc<str>),
    Ended(CgroupId),
    Incident(Arc<Incident>),
}

/// One line's worth of a cgroup's samples.
#[derive(Debug)]
pub(super) struct Run {
    pub id: CgroupId,
    pub bytes: Vec<u8>,
}

#[derive(Debug)]
pub struct Recording {
    pub(super) wall: WallClock,
    pub(super) from: Millis,
    pub(super) until: Millis,
    pub(super) events: Vec<(Millis, Event)>,
    pub(super) runs: Vec<Run>,
    /// For each field of the file, its slot in this release.
    pub(super) slots: Vec<Option<usize>>,
    is_cut_off: bool,
    /// Where the piece being read begins; unset in the first.
    piece_start: Option<Millis>,
}

impl Recording {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let file = fs::File::open(path).map_err(anyhow::Error::from);
        file.and_then(Self::read)
            .with_context(|| format!("cannot open the recording {}", path.display()))
    }

    /// Takes the file as written, or unzipped.
    pub fn read(source: impl Read) -> anyhow::Result<Self> {
        let mut source = BufReader::new(source);
        if source.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
            Self::read_lines(BufReader::new(MultiGzDecoder::new(source)))
        } else {
            Self::read_lines(source)
        }
    }

    fn read_lines(mut source: impl BufRead) -> anyhow::Result<Self> {
        let mut raw = Vec::new();
        let mut unpacked = 0;
        let mut next = |raw: &mut Vec<u8>| {
            raw.clear();
            let outcome = source.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', raw);
            outcome.is_ok() && raw.ends_with(b"\n")
        };
        next(&mut raw);
        let mut recording = Self::begin(&raw)?;
        while next(&mut raw) {
            unpacked += raw.len() as u64;
            if unpacked > MAX_UNPACKED_BYTES {
                bail!(
                    "it unpacks to more than the limit of {}",
                    text::bytes(MAX_UNPACKED_BYTES as f64)
                );
            }
            match serde_json::from_slice(&raw) {
                // Reading on lets gzip check its sum.
                Ok(Line::End {}) => {
                    recording.is_cut_off = source.fill_buf().is_err();
                    break;
                }
                Ok(line) if recording.add(&line).is_some() => {}
                _ => break,
            }
        }
        Ok(recording)
    }

    fn begin(first_line: &[u8]) -> anyhow::Result<Self> {
        let json = serde_json::from_slice::<serde_json::Value>(first_line).unwrap_or_default();
        let Some(version) = json["cgsight_recording"]["version"].as_u64() else {
            bail!(
                "it is not a cgsight recording, or is cut off before any data; make one with `cgsight record`"
            );
        };
        if version != u64::from(VERSION) {
            bail!(
                "it is in version {version} of the format and this release reads {VERSION}; upgrade cgsight"
            );
        }
        let header: Header = serde_json::from_value(json["cgsight_recording"].clone())
            .context("its header is damaged")?;
        if header.from > header.until
            || header.until > MAX_MILLIS
            || header.zero_unix_ms.unsigned_abs() > 1 << 46
        {
            bail!("its header is damaged");
        }
        Ok(Self {
            wall: WallClock {
                zero_unix_ms: header.zero_unix_ms,
            },
            from: header.from,
            until: header.until,
            events: Vec::new(),
            runs: Vec::new(),
            slots: header
                .fields
                .iter()
                .map(|name| Field::from_name(name).map(|field| field as usize))
                .collect(),
            is_cut_off: true,
            piece_start: None,
        })
    }

    /// `None` if the line is damaged.
    fn add(&mut self, line: &Line) -> Option<()> {
        let start = self.piece_start.unwrap_or(0);
        let in_range = |at: Millis| (at <= MAX_MILLIS).then_some(at);
        match line {
            Line::Header(_) | Line::End {} => return None,
            Line::Host { host, names } => {
                self.events.push((start, Event::Host(host.clone(), *names)))
            }
            Line::Pod(pod) => self.events.push((start, Event::Pod(Arc::clone(pod)))),
            Line::PodGone(uid) => self.events.push((start, Event::PodGone(Arc::clone(uid)))),
            Line::Cgroup(cgroup) => {
                let (id, found_at) = (cgroup.info.id, in_range(cgroup.found_at)?);
                self.events
                    .push((found_at, Event::Found(cgroup.info.clone())));
                self.events.extend(
                    cgroup
                        .container
                        .clone()
                        .map(|name| (found_at, Event::Named(id, name))),
                );
                if let Some(at) = cgroup.ended_at {
                    self.events
                        .push((in_range(at)?.max(found_at), Event::Ended(id)));
                }
            }
            Line::Incident(incident) => {
                let length = (incident.duration_seconds * 1000.0) as Millis;
                // One that goes on was announced near its start.
                let length = if incident.ongoing {
                    length.min(5000)
                } else {
                    length
                };
                let at = self
                    .wall
                    .millis(incident.start)
                    .saturating_add(length)
                    .clamp(start, MAX_MILLIS);
                self.events
                    .push((at, Event::Incident(Arc::clone(incident))));
            }
            Line::Samples { id, data } => {
                let bytes = BASE64_STANDARD.decode(data).ok()?;
                let (mut sample, mut rest) = (Sample::default(), &bytes[..]);
                while !rest.is_empty() {
                    codec::decode_with(&mut sample, &mut rest, |_| None)?;
                    in_range(sample.at.max(sample.span))?;
                }
                self.runs.push(Run { id: *id, bytes });
            }
            Line::Mark(at) => {
                self.until = self.until.max(in_range(*at)?);
                self.piece_start = Some(self.until);
            }
        }
        Some(())
    }

    pub fn span(&self) -> RecordingSpan {
        RecordingSpan {
            start: self.wall.time(self.from),
            end: self.wall.time(self.until),
            is_cut_off: self.is_cut_off,
        }
    }

    /// The first piece holds one cgroup after another, so a cut in it loses cgroups and not time.
    pub fn cgroups_before_cut(&self) -> Option<usize> {
        (self.is_cut_off && self.piece_start.is_none()).then_some(self.runs.len())
    }
}
