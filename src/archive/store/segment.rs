//! One file of the state directory, and what its pieces' headers say of it.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::piece::Contents;
use super::time::{Origin, Span};
use crate::model::Millis;

const EXTENSION: &str = "v1";

/// Each has a share of the size, so that no flood of one pushes out another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shelf {
    /// Every cgroup, at the coarse step.
    History,
    /// Throttling and stalls at `memory.high`, with their full-rate minutes.
    Episodes,
    /// OOM kills and evictions, with theirs.
    Kills,
}

impl Shelf {
    pub const ALL: [Self; 3] = [Self::History, Self::Episodes, Self::Kills];

    pub fn share_of(self, bytes: u64) -> u64 {
        bytes / 6 * if self == Self::History { 4 } else { 1 }
    }

    fn name(self) -> &'static str {
        match self {
            Self::History => "history",
            Self::Episodes => "episodes",
            Self::Kills => "kills",
        }
    }
}

/// Files are ordered by their number, which no step of the clock can upset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub number: u64,
    pub shelf: Shelf,
}

impl Name {
    /// `None` for a file that is not this format's, which is then left alone.
    pub fn parse(text: &str) -> Option<Self> {
        let (number, _) = text.split_once('-')?;
        let number = number.parse().ok()?;
        let names = Shelf::ALL.map(|shelf| Self { number, shelf });
        names.into_iter().find(|name| name.to_string() == text)
    }

    pub fn path_in(self, directory: &Path) -> PathBuf {
        directory.join(self.to_string())
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:08}-{}.{EXTENSION}", self.number, self.shelf.name())
    }
}

#[derive(Clone, Debug)]
pub struct Segment {
    pub name: Name,
    pub bytes: u64,
    /// Unset if it has no whole piece. A file is of one run and one setting of the clock.
    pub origin: Option<Origin>,
    /// From the start of its first samples to the end of its last.
    pub sampled: Option<Span>,
    /// The same, less the holes.
    pub watched: Vec<Span>,
    /// From the earliest start of an incident to when the last was written.
    pub incidents: Option<Span>,
    pub is_torn: bool,
}

impl Segment {
    pub fn of(name: Name, bytes: u64, contents: &Contents) -> Self {
        let pieces = || contents.pieces.iter();
        let sampled = pieces()
            .map(|piece| piece.span)
            .filter(|span| !span.is_empty());
        let with_incidents = |piece: &super::piece::Piece| {
            let from: Millis = piece.incidents_from?;
            Some(Span::moment(from).join(Span::moment(piece.span.until)))
        };
        Self {
            name,
            bytes,
            origin: pieces().next().map(|piece| piece.origin),
            watched: Span::merged(sampled.clone()),
            sampled: sampled.reduce(Span::join),
            incidents: pieces().filter_map(with_incidents).reduce(Span::join),
            is_torn: contents.is_torn,
        }
    }

    pub fn has_samples_in(&self, run: u64, span: Span) -> bool {
        self.origin.is_some_and(|origin| origin.run == run)
            && self.sampled.is_some_and(|sampled| sampled.touches(span))
    }
}

pub fn open(directory: &Path, name: Name) -> io::Result<(File, Contents)> {
    let file = File::open(name.path_in(directory))?;
    let contents = Contents::of(&file)?;
    Ok((file, contents))
}
