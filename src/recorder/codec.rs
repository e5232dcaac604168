//! A sample as its difference from the one before: about a dozen bytes for a busy container.
//!
//! An entry is varints: the time since the last sample, the span, a bit for each field that
//! changed, and then each changed field's zigzagged difference. Recordings hold the same bytes.

use crate::model::{Field, Millis, Sample};

/// A bit for each field. It is written as a varint, so its width is no part of the format.
type Mask = u128;

const _: () = assert!(
    Field::COUNT <= Mask::BITS as usize,
    "the changed fields must fit one mask"
);

/// Samples in a row, the first as its difference from an empty one.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub bytes: Vec<u8>,
    last: Sample,
}

impl Run {
    pub fn push(&mut self, sample: &Sample) {
        encode(&self.last, sample, &mut self.bytes);
        self.last.clone_from(sample);
    }

    /// As [`Self::push`], but of the samples up to `from` it keeps only the last.
    pub fn push_since(&mut self, from: Millis, sample: &Sample) {
        if sample.at <= from {
            self.bytes.clear();
            self.last = Sample::default();
        }
        self.push(sample);
    }

    pub fn last_at(&self) -> Option<Millis> {
        (!self.bytes.is_empty()).then_some(self.last.at)
    }

    pub fn for_each(&self, visit: impl FnMut(&Sample)) {
        for_each(Sample::default(), &self.bytes, visit);
    }
}

/// The samples of all `runs` by time, each with the index of its run. Of two at one time, the earlier run's is first.
pub fn for_each_by_time(runs: &[Run], mut visit: impl FnMut(usize, &Sample)) {
    let mut cursors = Vec::from_iter(runs.iter().map(|run| (Sample::default(), &run.bytes[..])));
    loop {
        let times = cursors.iter().map(|(last, rest)| peek_time(last, rest));
        let Some((_, index)) = times.zip(0..).filter(|(at, _)| at.is_some()).min() else {
            return;
        };
        let (sample, rest) = &mut cursors[index];
        decode(sample, rest);
        visit(index, sample);
    }
}

/// What each bit of a sample's mask stands for, as files state it.
pub fn field_names() -> Vec<String> {
    Vec::from_iter(Field::ALL.iter().map(|field| field.name().to_owned()))
}

/// For each field of a file, its slot in this release.
pub fn slots_of(field_names: &[String]) -> Vec<Option<usize>> {
    let slot = |name: &String| Field::from_name(name).map(|field| field as usize);
    field_names.iter().map(slot).collect()
}

pub fn encode(before: &Sample, sample: &Sample, out: &mut Vec<u8>) {
    let (old, new) = (&before.reading.slots, &sample.reading.slots);
    let mut changed = (0..Field::COUNT).fold(0, |mask, slot| {
        mask | Mask::from(old[slot] != new[slot]) << slot
    });
    put(sample.at.saturating_sub(before.at), out);
    put(sample.span, out);
    put_mask(changed, out);
    while changed != 0 {
        let slot = changed.trailing_zeros() as usize;
        let difference = new[slot].wrapping_sub(old[slot]) as i64;
        put(zigzag(difference), out);
        changed &= changed - 1;
    }
}

/// The time of the entry at the front of `bytes`.
pub fn peek_time(before: &Sample, mut bytes: &[u8]) -> Option<Millis> {
    before.at.checked_add(take(&mut bytes)?)
}

/// Turns `sample` into the next one. `None` at the end of `bytes`, or if they are damaged.
pub fn decode(sample: &mut Sample, bytes: &mut &[u8]) -> Option<()> {
    decode_with(sample, bytes, |slot| (slot < Field::COUNT).then_some(slot))
}

/// `sample` is the one before the first entry.
pub fn for_each(mut sample: Sample, mut entries: &[u8], mut visit: impl FnMut(&Sample)) {
    while decode(&mut sample, &mut entries).is_some() {
        visit(&sample);
    }
}

/// As [`decode`], for bytes written with another list of fields. `slot_for` skips a field with `None`.
pub fn decode_with(
    sample: &mut Sample,
    bytes: &mut &[u8],
    slot_for: impl Fn(usize) -> Option<usize>,
) -> Option<()> {
    sample.at = sample.at.checked_add(take(bytes)?)?;
    sample.span = take(bytes)?;
    let mut changed = take_mask(bytes)?;
    while changed != 0 {
        let difference = unzigzag(take(bytes)?);
        if let Some(slot) = slot_for(changed.trailing_zeros() as usize) {
            let value = sample.reading.slots.get_mut(slot)?;
            *value = value.wrapping_add_signed(difference);
        }
        changed &= changed - 1;
    }
    Some(())
}

/// Makes a small number of either sign a small one.
pub fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

pub fn unzigzag(value: u64) -> i64 {
    ((value >> 1) ^ (value & 1).wrapping_neg()) as i64
}

macro_rules! varint {
    ($visibility:vis $put:ident, $take:ident, $number:ty) => {
        $visibility fn $put(mut value: $number, out: &mut Vec<u8>) {
            while value >= 0x80 {
                out.push(value as u8 | 0x80);
                value >>= 7;
            }
            out.push(value as u8);
        }

        $visibility fn $take(bytes: &mut &[u8]) -> Option<$number> {
            let mut value = 0;
            for shift in (0..<$number>::BITS).step_by(7) {
                let (&byte, rest) = bytes.split_first()?;
                *bytes = rest;
                value |= <$number>::from(byte & 0x7f) << shift;
                if byte < 0x80 {
                    return Some(value);
                }
            }
            None
        }
    };
}

varint!(pub put, take, u64);
varint!(put_mask, take_mask, Mask);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_comes_back_in_its_own_slot() {
        for &field in Field::ALL {
            let sample = Sample {
                reading: [(field, 7)].into(),
                ..Sample::EMPTY
            };
            let (mut bytes, mut decoded) = (Vec::new(), Sample::EMPTY);
            encode(&Sample::EMPTY, &sample, &mut bytes);
            decode(&mut decoded, &mut &bytes[..]).unwrap();
            assert_eq!(decoded, sample);
        }
    }
}
