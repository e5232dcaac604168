//! The unit of the state directory's files: written with one call, and checked as it is read.
//!
//! docs/internals/formats.md describes the format. Every later release must open what this one writes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;

use bytes::{Buf, BufMut};
use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

use super::time::{Origin, Span};
use crate::archive::stored::piece_line::Line;
use crate::model::{CgroupId, MAX_MILLIS, Millis, WallClock};
use crate::recorder::codec;

const MAGIC: [u8; 4] = *b"\xc9gs1";
const HEADER_BYTES: usize = 68;
const MAX_SECTION_BYTES: u32 = 64 << 20;
const MAX_UNPACKED_BYTES: u64 = 256 << 20;
const MAX_LINE_BYTES: u64 = 16 << 20;

/// A piece in the making.
#[derive(Debug, Default)]
pub struct Draft {
    pub lines: Vec<Line>,
    index: Vec<u8>,
    samples: Vec<u8>,
}

impl Draft {
    pub fn of(lines: Vec<Line>) -> Self {
        Self {
            lines,
            ..Self::default()
        }
    }

    /// `continues`: the first sample is a difference from the cgroup's last in the same file.
    pub fn add_samples(&mut self, id: CgroupId, bytes: &[u8], continues: bool) {
        codec::put(id, &mut self.index);
        codec::put(
            (bytes.len() as u64) << 1 | u64::from(continues),
            &mut self.index,
        );
        self.index.put_u32_le(checksum(bytes));
        self.samples.extend_from_slice(bytes);
    }

    /// `span` is the time that its samples cover, or the moment of writing if it has none.
    pub fn encode(&self, origin: Origin, span: Span) -> io::Result<Vec<u8>> {
        let lines = self.packed_lines()?;
        let starts = self.lines.iter().filter_map(|line| match line {
            Line::Incident(incident) => Some(origin.wall.millis(incident.start)),
            _ => None,
        });
        let sections = [&lines, &self.index, &self.samples];
        let mut out =
            Vec::with_capacity(HEADER_BYTES + sections.map(Vec::len).iter().sum::<usize>());
        out.extend(MAGIC);
        out.put_u64_le(origin.run);
        out.put_i64_le(origin.wall.zero_unix_ms);
        for time in [span.from, span.until, starts.min().unwrap_or(u64::MAX)] {
            out.put_u64_le(time);
        }
        for section in sections {
            out.put_u32_le(u32::try_from(section.len()).map_err(io::Error::other)?);
        }
        out.put_u32_le(checksum(&lines));
        out.put_u32_le(checksum(&self.index));
        out.put_u32_le(checksum(&out));
        sections
            .iter()
            .for_each(|section| out.extend_from_slice(section));
        Ok(out)
    }

    fn packed_lines(&self) -> io::Result<Vec<u8>> {
        if self.lines.is_empty() {
            return Ok(Vec::new());
        }
        let mut packer = DeflateEncoder::new(Vec::new(), Compression::default());
        for line in &self.lines {
            let mut json = serde_json::to_vec(line)?;
            json.push(b'\n');
            packer.write_all(&json)?;
        }
        packer.finish()
    }
}

/// A piece in a file, of which only the header has been read.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub origin: Origin,
    pub span: Span,
    /// The earliest start of the incidents among its lines.
    pub incidents_from: Option<Millis>,
    offset: u64,
    lines: Section,
    index: Section,
    samples_bytes: u32,
}

#[derive(Clone, Copy, Debug)]
struct Section {
    bytes: u32,
    checksum: u32,
}

/// Where one cgroup's samples are in a piece.
#[derive(Clone, Copy, Debug)]
pub struct IndexEntry {
    pub id: CgroupId,
    pub continues: bool,
    offset: u64,
    section: Section,
}

impl Section {
    /// `None` if it is damaged.
    fn read(self, file: &File, offset: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.bytes as usize];
        file.read_exact_at(&mut bytes, offset).ok()?;
        (checksum(&bytes) == self.checksum).then_some(bytes)
    }
}

/// Some cgroups' samples in a piece.
pub struct Samples {
    entries: Vec<IndexEntry>,
    /// From the first entry's to the last's.
    bytes: Vec<u8>,
}

impl Samples {
    /// Each with its bytes, unless they are damaged.
    pub fn iter(&self) -> impl Iterator<Item = (&IndexEntry, Option<&[u8]>)> {
        self.entries.iter().map(|entry| {
            let start = (entry.offset - self.entries[0].offset) as usize;
            let bytes = self.bytes.get(start..start + entry.section.bytes as usize);
            (
                entry,
                bytes.filter(|it| checksum(it) == entry.section.checksum),
            )
        })
    }
}

impl Piece {
    fn parse(header: &[u8], offset: u64) -> Option<Self> {
        let (checked, sum) = header.get(..HEADER_BYTES)?.split_last_chunk()?;
        let mut rest = checked.strip_prefix(&MAGIC)?;
        if checksum(checked) != u32::from_le_bytes(*sum) {
            return None;
        }
        let (run, zero_unix_ms) = (rest.get_u64_le(), rest.get_i64_le());
        let [from, until, incidents_from] = [(); 3].map(|()| rest.get_u64_le());
        let sizes @ [lines, index, samples_bytes] = [(); 3].map(|()| rest.get_u32_le());
        let [lines, index] = [lines, index].map(|bytes| Section {
            bytes,
            checksum: rest.get_u32_le(),
        });
        let is_sound = from <= until
            && until <= MAX_MILLIS
            && zero_unix_ms.unsigned_abs() <= WallClock::MAX_ZERO_MS
            && sizes.iter().all(|&size| size <= MAX_SECTION_BYTES);
        is_sound.then_some(Self {
            origin: Origin {
                run,
                wall: WallClock { zero_unix_ms },
            },
            span: Span { from, until },
            incidents_from: Some(incidents_from).filter(|&at| at <= MAX_MILLIS),
            offset,
            lines,
            index,
            samples_bytes,
        })
    }

    fn index_offset(&self) -> u64 {
        self.offset + HEADER_BYTES as u64 + u64::from(self.lines.bytes)
    }

    fn samples_offset(&self) -> u64 {
        self.index_offset() + u64::from(self.index.bytes)
    }

    fn end(&self) -> u64 {
        self.samples_offset() + u64::from(self.samples_bytes)
    }

    /// Parses only the lines that `is_wanted`, which is most of the cost. `None` if they are damaged.
    pub fn for_each_line(
        &self,
        file: &File,
        is_wanted: impl Fn(&str) -> bool,
        mut visit: impl FnMut(Line),
    ) -> Option<()> {
        if self.lines.bytes == 0 {
            return Some(());
        }
        let packed = self.lines.read(file, self.offset + HEADER_BYTES as u64)?;
        let unpacked = flate2::bufread::DeflateDecoder::new(&packed[..]).take(MAX_UNPACKED_BYTES);
        let (mut lines, mut text) = (BufReader::new(unpacked), String::new());
        let mut outcome = Some(());
        while lines
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_line(&mut text)
            .ok()?
            > 0
        {
            match is_wanted(&text).then(|| serde_json::from_str(&text)) {
                Some(Ok(line)) => visit(line),
                Some(Err(_)) if Line::is_of_known_kind(&text) => outcome = None,
                _ => {}
            }
            text.clear();
        }
        outcome
    }

    /// `None` if the index is damaged.
    pub fn samples(&self, file: &File, is_wanted: impl Fn(CgroupId) -> bool) -> Option<Samples> {
        let index = self.index.read(file, self.index_offset())?;
        let (mut rest, mut offset, mut entries) = (&index[..], self.samples_offset(), Vec::new());
        while !rest.is_empty() {
            let (id, size) = (codec::take(&mut rest)?, codec::take(&mut rest)?);
            let section = Section {
                bytes: u32::try_from(size >> 1).ok()?,
                checksum: rest.try_get_u32_le().ok()?,
            };
            if is_wanted(id) {
                entries.push(IndexEntry {
                    id,
                    continues: size & 1 == 1,
                    offset,
                    section,
                });
            }
            offset += u64::from(section.bytes);
        }
        if offset != self.end() {
            return None;
        }
        let start = entries.first().map_or(0, |first| first.offset);
        let end = (entries.last()).map_or(0, |last| last.offset + u64::from(last.section.bytes));
        let mut bytes = vec![0; (end - start) as usize];
        file.read_exact_at(&mut bytes, start).ok()?;
        Some(Samples { entries, bytes })
    }
}

/// The whole pieces of a file.
#[derive(Debug, Default)]
pub struct Contents {
    pub pieces: Vec<Piece>,
    /// Something between two pieces, or before the first, is not one.
    pub has_holes: bool,
    /// It ends in something that is not a whole piece, as it also does while one is being written.
    pub is_torn: bool,
}

impl Contents {
    pub fn of(file: &File) -> io::Result<Self> {
        let (size, mut offset, mut contents) = (file.metadata()?.len(), 0, Self::default());
        let mut header = [0; HEADER_BYTES];
        while offset < size {
            let piece = file.read_exact_at(&mut header, offset).ok();
            let piece = piece.and_then(|()| Piece::parse(&header, offset));
            match piece.filter(|piece| piece.end() <= size) {
                Some(piece) => {
                    contents.has_holes |= std::mem::take(&mut contents.is_torn);
                    contents.pieces.push(piece);
                    offset = piece.end();
                }
                None => {
                    contents.is_torn = true;
                    offset = next_magic(file, offset + 1)?.unwrap_or(size);
                }
            }
        }
        Ok(contents)
    }
}

fn next_magic(file: &File, mut offset: u64) -> io::Result<Option<u64>> {
    let mut buffer = [0; 4096];
    loop {
        let read = file.read_at(&mut buffer, offset)?;
        if read < MAGIC.len() {
            return Ok(None);
        }
        if let Some(found) = buffer[..read]
            .windows(MAGIC.len())
            .position(|bytes| bytes == MAGIC)
        {
            return Ok(Some(offset + found as u64));
        }
        offset += (read + 1 - MAGIC.len()) as u64;
    }
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum()
}
