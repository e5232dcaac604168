//! A fixed number of samples in a row, packed by field into about half of what [`codec`] takes.
//!
//! A field's changes are alike from one second to the next, and memory moves in whole pages. So
//! each is kept as its distance from the least of them, in only as many bits as that takes. Blocks
//! are never written to a file.

use super::codec;
use crate::model::{Field, Millis, Sample};

/// One bit of a `u32` for each.
pub const BLOCK_SAMPLES: usize = 32;

const TIME: usize = Field::COUNT;
const SPAN: usize = Field::COUNT + 1;
const COLUMNS: usize = Field::COUNT + 2;

/// One field's changes, or the times or the spans.
#[derive(Clone, Copy, Default)]
struct Column<'a> {
    slot: usize,
    /// The samples in which it is not 0.
    rows: u32,
    least: i64,
    /// Low bits that are the same in all of them.
    shift: u32,
    width: u32,
    bytes: &'a [u8],
    next_bit: usize,
}

/// `entries` are [`BLOCK_SAMPLES`] of [`codec::encode`].
pub fn encode(mut entries: &[u8]) -> Box<[u8]> {
    let out = &mut Vec::with_capacity(entries.len());
    let mut columns = [[0i64; BLOCK_SAMPLES]; COLUMNS];
    for row in 0..BLOCK_SAMPLES {
        let mut change = Sample::default();
        codec::decode(&mut change, &mut entries);
        for (column, &value) in columns.iter_mut().zip(&change.reading.slots) {
            column[row] = value as i64;
        }
        (columns[TIME][row], columns[SPAN][row]) = (change.at as i64, change.span as i64);
    }
    codec::put(columns[TIME].iter().map(|&step| step as Millis).sum(), out);
    for (slot, values) in columns.iter().enumerate() {
        Column::write(slot, values, out);
    }
    out[..].into()
}

/// The time of its last sample.
pub fn end(before: &Sample, bytes: &[u8]) -> Option<Millis> {
    codec::peek_time(before, bytes)
}

/// Turns `sample`, the one before the block, into each of the block's.
pub fn decode(sample: &mut Sample, mut bytes: &[u8], mut visit: impl FnMut(&Sample)) {
    codec::take(&mut bytes);
    let (mut columns, mut count) = ([Column::default(); COLUMNS], 0);
    while let Some(column) = Column::read(&mut bytes) {
        (columns[count], count) = (column, count + 1);
    }
    for row in 0..BLOCK_SAMPLES {
        sample.span = 0;
        for column in columns[..count]
            .iter_mut()
            .filter(|it| it.rows >> row & 1 == 1)
        {
            let value = match column.slot {
                TIME => &mut sample.at,
                SPAN => &mut sample.span,
                slot => &mut sample.reading.slots[slot],
            };
            *value = value.wrapping_add(column.next_value());
        }
        visit(sample);
    }
}

impl<'a> Column<'a> {
    fn write(slot: usize, values: &[i64; BLOCK_SAMPLES], out: &mut Vec<u8>) {
        if *values == [0; BLOCK_SAMPLES] {
            return;
        }
        let changes = || values.iter().filter(|&&value| value != 0);
        let least = changes().copied().min().unwrap_or(0);
        let distances = || changes().map(|value| value.abs_diff(least));
        let bits = distances().fold(0, |bits, distance| bits | distance);
        let shift = bits.trailing_zeros() % u64::BITS;
        let width = u64::BITS - (bits >> shift).leading_zeros();
        let unchanged = (values.iter().rev()).fold(0, |rows, &it| rows << 1 | u64::from(it == 0));
        let head = [
            slot as u64,
            unchanged,
            codec::zigzag(least),
            shift.into(),
            width.into(),
        ];
        head.into_iter().for_each(|number| codec::put(number, out));
        let (mut pending, mut pending_bits) = (0u128, 0);
        for distance in distances() {
            pending |= u128::from(distance >> shift) << pending_bits;
            pending_bits += width;
            while pending_bits >= 8 {
                out.push(pending as u8);
                (pending, pending_bits) = (pending >> 8, pending_bits - 8);
            }
        }
        out.extend((pending_bits > 0).then_some(pending as u8));
    }

    fn read(rest: &mut &'a [u8]) -> Option<Self> {
        let mut take = || codec::take(rest);
        let slot = take()? as usize;
        let (rows, least) = (!take()? as u32, codec::unzigzag(take()?));
        let (shift, width) = (take()? as u32, take()? as u32);
        let bytes = *rest;
        *rest = rest.get((rows.count_ones() * width).div_ceil(8) as usize..)?;
        Some(Self {
            slot,
            rows,
            least,
            shift,
            width,
            bytes,
            next_bit: 0,
        })
    }

    fn next_value(&mut self) -> u64 {
        let (first, end) = (self.next_bit, self.next_bit + self.width as usize);
        let bytes = self.bytes[first / 8..end.div_ceil(8)].iter().rev();
        let word = bytes.fold(0, |word, &byte| word << 8 | u128::from(byte));
        let distance = (word >> (first % 8)) & ((1 << self.width) - 1);
        self.next_bit = end;
        (self.least as u64).wrapping_add((distance as u64) << self.shift)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The samples as they come back, the size of their entries, and that of their block.
    fn packed(base: &Sample, samples: &[Sample]) -> (Vec<Sample>, usize, usize) {
        let (mut entries, mut unpacked) = (Vec::new(), Vec::new());
        for (before, sample) in std::iter::once(base).chain(samples).zip(samples) {
            codec::encode(before, sample, &mut entries);
        }
        let block = encode(&entries);
        assert_eq!(end(base, &block), samples.last().map(|last| last.at));
        decode(&mut base.clone(), &block, |sample| {
            unpacked.push(sample.clone())
        });
        (unpacked, entries.len(), block.len())
    }

    #[test]
    fn any_samples_come_back_as_they_were() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..300 {
            let mut sample = Sample::default();
            let mut next = || {
                sample.at += random.u64(..3) * random.u64(..5000);
                sample.span = random.u64(..2) * random.u64(..);
                for (index, slot) in sample.reading.slots.iter_mut().enumerate() {
                    *slot = match random.usize(..3 + round % 40) {
                        0 => random.u64(..) >> (index % 64) << (round % 13),
                        1 if round % 2 == 0 => [0, 1 << 63, u64::MAX][random.usize(..3)],
                        _ => *slot,
                    };
                }
                sample.clone()
            };
            let samples = Vec::from_iter((0..=BLOCK_SAMPLES).map(|_| next()));
            assert_eq!(
                packed(&samples[0], &samples[1..]).0,
                samples[1..],
                "{round}"
            );
        }
    }

    #[test]
    fn a_working_containers_seconds_take_half_the_room() {
        let (mut random, mut sample) = (fastrand::Rng::with_seed(1), Sample::default());
        let samples = Vec::from_iter((0..=BLOCK_SAMPLES).map(|_| {
            (sample.at, sample.span) = (sample.at + random.u64(999..1002), 1000);
            let slots = &mut sample.reading.slots;
            slots[Field::UsageUsec as usize] += random.u64(40_000..80_000);
            slots[Field::NrPeriods as usize] += 10;
            for field in [Field::MemoryCurrent, Field::Anon] {
                slots[field as usize] = random.u64(16_000..16_200) * 4096;
            }
            sample.clone()
        }));
        let (unpacked, entries, block) = packed(&samples[0], &samples[1..]);
        assert_eq!(unpacked, samples[1..]);
        assert!(2 * block < entries, "{block} of {entries}");
    }
}
