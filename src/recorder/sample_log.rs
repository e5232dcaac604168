//! Samples in a row, of which the oldest are dropped as new ones come.

use std::collections::VecDeque;

use super::block::{self, BLOCK_SAMPLES};
use super::codec;
use crate::model::{Millis, Sample};

/// Room for any usual entry. A longer one makes its own.
const ENTRY_BYTES: usize = 128;

/// Gives up its samples one at a time.
#[derive(Clone, Debug, Default)]
pub struct Log {
    /// The sample before the first entry, once one has been dropped. A short life or a past moment needs none.
    base: Option<Box<Sample>>,
    bytes: Vec<u8>,
    start: usize,
}

impl Log {
    pub fn base(&self) -> &Sample {
        self.base.as_deref().unwrap_or(&Sample::EMPTY)
    }

    fn entries(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    pub fn shrink(&mut self) {
        (self.bytes, self.start) = (self.entries().to_vec(), 0);
    }

    /// Reuses the room of dropped entries, so a full log allocates no more.
    pub fn push(&mut self, before: &Sample, sample: &Sample) {
        if self.bytes.len() + ENTRY_BYTES > self.bytes.capacity() {
            self.bytes.drain(..std::mem::take(&mut self.start));
            make_room(&mut self.bytes);
        }
        codec::encode(before, sample, &mut self.bytes);
    }

    pub fn first_time(&self) -> Option<Millis> {
        codec::peek_time(self.base(), self.entries())
    }

    pub fn pop(&mut self) {
        let mut rest = &self.bytes[self.start..];
        codec::decode(self.base.get_or_insert_default(), &mut rest);
        self.start = self.bytes.len() - rest.len();
    }

    pub fn for_each(&self, visit: impl FnMut(&Sample)) {
        codec::for_each(self.base().clone(), self.entries(), visit);
    }
}

/// Takes half the room of a [`Log`], and gives up its samples a block at a time.
#[derive(Clone, Debug, Default)]
pub struct PackedLog {
    /// The sample before the first block.
    base: Sample,
    /// Each on its own. Buffers that grew side by side would leave a hole at every step.
    blocks: VecDeque<Box<[u8]>>,
    /// Those that do not fill a block yet.
    entries: Vec<u8>,
    entry_count: usize,
    latest: Sample,
}

impl PackedLog {
    pub fn heap_bytes(&self) -> usize {
        self.blocks.iter().map(|block| block.len()).sum::<usize>() + self.entries.capacity()
    }

    pub fn shrink(&mut self) {
        self.entries = self.entries.clone();
    }

    pub fn push(&mut self, sample: Sample) {
        make_room(&mut self.entries);
        codec::encode(&self.latest, &sample, &mut self.entries);
        (self.latest, self.entry_count) = (sample, self.entry_count + 1);
        if self.entry_count == BLOCK_SAMPLES {
            self.blocks.push_back(block::encode(&self.entries));
            self.entries.clear();
            self.entry_count = 0;
        }
    }

    pub fn drop_blocks_before(&mut self, time: Millis) {
        let is_old = |base: &Sample, block: &[u8]| block::end(base, block) < Some(time);
        while let Some(block) = self.blocks.pop_front_if(|it| is_old(&self.base, it)) {
            block::decode(&mut self.base, &block, |_| {});
        }
    }

    /// From the last sample before `time`, or the first if there is none.
    pub fn for_each_from(&self, time: Millis, mut visit: impl FnMut(&Sample)) {
        let mut earlier = Some(self.base.clone()).filter(|base| *base != Sample::default());
        let mut add = |sample: &Sample| {
            if sample.at < time {
                earlier = Some(sample.clone());
                return;
            }
            if let Some(first) = &earlier {
                visit(first);
                earlier = None;
            }
            visit(sample);
        };
        let mut sample = self.base.clone();
        for block in &self.blocks {
            block::decode(&mut sample, block, &mut add);
        }
        codec::for_each(sample, &self.entries, add);
        earlier.iter().for_each(visit);
    }
}

/// Doubling, as a `Vec` does by itself, would leave a quarter of the recorder's memory empty.
fn make_room(bytes: &mut Vec<u8>) {
    if bytes.capacity() - bytes.len() < ENTRY_BYTES + bytes.len() / 32 {
        bytes.reserve_exact(2 * ENTRY_BYTES + bytes.len() / 8);
    }
}
