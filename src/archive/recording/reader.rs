//! Opening a recording, up to the cut if it has one.

use std::collections::HashSet;
use std::fs;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::bufread::GzDecoder;

use super::{Header, Line, MAX_UNPACKED_BYTES, VERSION};
use crate::archive::rebuild::Event;
use crate::model::text;
use crate::model::{CgroupId, MAX_MILLIS, Millis, RecordingSpan, Sample, WallClock};
use crate::recorder::codec;

const MAX_LINE_BYTES: u64 = 16 << 20;

/// One line's worth of a cgroup's samples.
#[derive(Debug)]
pub(super) struct Run {
    pub id: CgroupId,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cut {
    Short,
    Damaged,
    TooLong,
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
    /// Why it is not read to its end, if it is not.
    cut: Option<Cut>,
    leaking: HashSet<CgroupId>,
    unpacked_bytes: u64,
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
            return Self::read_members(source);
        }
        let mut recording = Self::begin(&first_line(&mut source))?;
        recording.read_lines(&mut source)?;
        Ok(recording)
    }

    /// Each gzip member has a checksum, and nothing is kept of one that fails it.
    fn read_members(mut source: impl BufRead) -> anyhow::Result<Self> {
        let mut first = BufReader::new(GzDecoder::new(&mut source));
        let mut recording = Self::begin(&first_line(&mut first))?;
        let mut goes_on = match recording.read_member(&mut first) {
            Ok(goes_on) => goes_on,
            // Some files are one member, and if cut short are read up to there unchecked.
            Err(error)
                if error.kind() == ErrorKind::UnexpectedEof && recording.unpacked_bytes > 0 =>
            {
                recording.cut = Some(Cut::Short);
                false
            }
            Err(error) => bail!(
                "it is damaged ({error}), and any figure in it could be wrong; \
                 get another copy, or unzip it with gzip to read it unchecked"
            ),
        };
        while goes_on && !source.fill_buf()?.is_empty() {
            let sound = (
                recording.events.len(),
                recording.runs.len(),
                recording.until,
                recording.piece_start,
            );
            goes_on = match recording.read_member(&mut BufReader::new(GzDecoder::new(&mut source)))
            {
                Ok(goes_on) => goes_on,
                Err(error) => {
                    recording.events.truncate(sound.0);
                    recording.runs.truncate(sound.1);
                    (recording.until, recording.piece_start) = (sound.2, sound.3);
                    let is_short = error.kind() == ErrorKind::UnexpectedEof;
                    recording.cut = Some(if is_short { Cut::Short } else { Cut::Damaged });
                    false
                }
            };
        }
        Ok(recording)
    }

    fn read_member(&mut self, member: &mut impl BufRead) -> io::Result<bool> {
        let goes_on = self.read_lines(member)?;
        if self.cut != Some(Cut::TooLong) {
            // Reading on lets gzip check its sum.
            io::copy(&mut member.take(MAX_UNPACKED_BYTES), &mut io::sink())?;
        }
        Ok(goes_on)
    }

    /// Returns whether more may follow.
    fn read_lines(&mut self, source: &mut impl BufRead) -> io::Result<bool> {
        let mut raw = Vec::new();
        while source.take(MAX_LINE_BYTES).read_until(b'\n', &mut raw)? > 0 {
            self.unpacked_bytes += raw.len() as u64;
            self.cut = match serde_json::from_slice(&raw) {
                _ if self.unpacked_bytes > MAX_UNPACKED_BYTES => Some(Cut::TooLong),
                _ if !raw.ends_with(b"\n") => Some(Cut::Short),
                Ok(Line::End {}) => None,
                Ok(line) if self.add(&line).is_some() => {
                    raw.clear();
                    continue;
                }
                _ => Some(Cut::Damaged),
            };
            return Ok(false);
        }
        Ok(true)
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
            || header.zero_unix_ms.unsigned_abs() > WallClock::MAX_ZERO_MS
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
            slots: codec::slots_of(&header.fields),
            cut: Some(Cut::Short),
            leaking: HashSet::new(),
            unpacked_bytes: 0,
            piece_start: None,
        })
    }

    /// `None` if the line is damaged.
    fn add(&mut self, line: &Line) -> Option<()> {
        let start = self.piece_start.unwrap_or(0);
        let in_range = |at: Millis| (at <= MAX_MILLIS).then_some(at);
        match line {
            Line::Header(_) | Line::End {} => return None,
            Line::Host {
                host,
                names,
                pauses,
            } => {
                self.events.push((start, Event::Host(host.clone(), *names)));
                for &(from, until) in pauses {
                    // It is known from its start, so that a replay which stands within it says so.
                    self.events
                        .push((from.min(start), Event::Pause((from, in_range(until)?))));
                }
            }
            Line::Pod(pod) => self.events.push((start, Event::Pod(Arc::clone(pod)))),
            Line::PodGone(uid) => self.events.push((start, Event::PodGone(Arc::clone(uid)))),
            Line::Cgroup(cgroup) => {
                let (id, found_at) = (cgroup.info.id, in_range(cgroup.found_at)?);
                let found = Event::Found(cgroup.info.clone(), cgroup.container.clone());
                self.events.push((found_at, found));
                // Until the agent has told of a leak, the replay looks for one itself.
                if cgroup.leak.is_some() || self.leaking.remove(&id) {
                    let at = cgroup.leak.map_or(start, |leak| leak.at).max(found_at);
                    self.events
                        .push((in_range(at)?, Event::Leak(id, cgroup.leak)));
                    self.leaking.extend(cgroup.leak.map(|_| id));
                }
                if let Some(at) = cgroup.ended_at {
                    self.events
                        .push((in_range(at)?.max(found_at), Event::Ended(id)));
                }
            }
            Line::Incident(incident) => {
                let length = (incident.duration_seconds * 1000.0) as Millis;
                // A long episode was announced near its start.
                let length = if incident.kind.is_death() {
                    length
                } else {
                    length.min(5000)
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
            is_cut_off: self.cut.is_some(),
        }
    }

    /// What is missing and why, as the rest of a sentence about the file.
    pub fn shortfall(&self) -> Option<String> {
        let why = match self.cut? {
            Cut::Short => "is cut off".to_owned(),
            Cut::Damaged => "is damaged, and counts as cut off there".to_owned(),
            Cut::TooLong => format!(
                "is cut off at the limit of {} unpacked",
                text::size(MAX_UNPACKED_BYTES)
            ),
        };
        // The first piece holds one cgroup after another, so a cut in it loses cgroups and not time.
        let loss = match (self.piece_start, self.runs.len()) {
            (None, 0) => "it has no samples, and may lack incidents".to_owned(),
            (None, count) => {
                format!("only {count} of its cgroups have samples, so pods may be missing")
            }
            (Some(_), _) => format!("reading it up to {}", text::utc(self.span().end)),
        };
        Some(format!("{why}; {loss}"))
    }
}

/// What there is of it. A header that cannot be read is refused as one.
fn first_line(source: &mut impl BufRead) -> Vec<u8> {
    let mut raw = Vec::new();
    let _ = source.take(MAX_LINE_BYTES).read_until(b'\n', &mut raw);
    raw
}
