//! The text of a cgroup file, as numbers. Nothing here allocates.

use super::block_devices;
use super::files::{Spec, Syntax};
use crate::model::{DeviceIo, Limit};

const MAX_FIELDS: usize = 10;
/// Runtimes and sandboxes that keep cgroup v1's habit write "no limit" as 2^63, less a page.
const UNLIMITED_FROM: u64 = 1 << 62;

/// One file's values, in the order of its [`Spec::fields`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parsed {
    pub values: [Option<Limit>; MAX_FIELDS],
    /// Something that should have been a number was not. The other values stand.
    pub is_damaged: bool,
}

impl Parsed {
    fn put(&mut self, index: usize, value: Option<Limit>) {
        self.is_damaged |= value.is_none();
        self.values[index] = value;
    }
}

pub fn parse(spec: &Spec, text: &[u8]) -> Parsed {
    let mut parsed = Parsed::default();
    match spec.syntax {
        Syntax::Number => parsed.put(0, number(text.trim_ascii()).map(Limit::At)),
        Syntax::Limits => {
            let mut words = words(text);
            for index in 0..spec.fields.len() {
                parsed.put(index, words.next().and_then(limit));
            }
        }
        Syntax::Keyed(keys) => keyed(text, keys, &mut parsed),
        Syntax::Pressure => pressure(text, &mut parsed),
        // A cgroup that is being set up can have none.
        Syntax::CpuList if text.trim_ascii().is_empty() => {}
        Syntax::CpuList => parsed.put(0, cpu_count(text.trim_ascii()).map(Limit::At)),
        Syntax::IoStat => {
            let totals = block_devices::totals(devices(text));
            // An empty file is a true zero. A device with no fields is a cgroup still being set up.
            let totals = totals.or_else(|| text.trim_ascii().is_empty().then_some([0; 4]));
            for (index, total) in totals.into_iter().flatten().enumerate() {
                parsed.put(index, Some(Limit::At(total)));
            }
        }
    }
    parsed
}

/// The complete lines of `io.stat`.
pub fn devices(text: &[u8]) -> impl Iterator<Item = DeviceIo> {
    lines(text).filter_map(|line| {
        let device = words(line).next()?;
        let (major, minor) = device.split_at(device.iter().position(|&byte| byte == b':')?);
        let value = |key: &[u8]| {
            words(line)
                .find_map(|word| word.strip_prefix(key))
                .and_then(number)
        };
        Some(DeviceIo {
            major: number(major)?.try_into().ok()?,
            minor: number(&minor[1..])?.try_into().ok()?,
            rbytes: value(b"rbytes=")?,
            wbytes: value(b"wbytes=")?,
            rios: value(b"rios=")?,
            wios: value(b"wios=")?,
        })
    })
}

fn keyed(text: &[u8], keys: &[&str], parsed: &mut Parsed) {
    let mut wanted = keys.len();
    for line in lines(text) {
        // The length rules out most keys, with no comparison of text.
        let is_key = |key: &&str| {
            line.get(key.len()).is_none_or(|&next| next == b' ') && line.starts_with(key.as_bytes())
        };
        let Some(index) = keys.iter().position(is_key) else {
            continue;
        };
        let (key, value) = line.split_at(keys[index].len());
        let value = value.trim_ascii();
        wanted -= usize::from(parsed.values[index].is_none() && !value.is_empty());
        parsed.put(
            index,
            number(value)
                .or_else(|| wrapped_count(key, value))
                .map(Limit::At),
        );
        if wanted == 0 {
            return;
        }
    }
    parsed.is_damaged |= wanted == keys.len() && !text.trim_ascii().is_empty();
}

/// The kernel prints `nr_periods` and its kin as signed 32-bit numbers, which turn negative.
fn wrapped_count(key: &[u8], value: &[u8]) -> Option<u64> {
    let magnitude = number(value.strip_prefix(b"-")?)?;
    (key.starts_with(b"nr_") && (1..=1 << 31).contains(&magnitude)).then(|| (1 << 32) - magnitude)
}

fn pressure(text: &[u8], parsed: &mut Parsed) {
    for line in lines(text) {
        let index = match line.get(..4) {
            Some(b"some") => 0,
            Some(b"full") => 1,
            _ => continue,
        };
        let total = words(line)
            .rev()
            .find_map(|word| word.strip_prefix(b"total="));
        parsed.put(index, total.and_then(number).map(Limit::At));
    }
}

fn cpu_count(list: &[u8]) -> Option<u64> {
    let mut ranges = list.split(|&byte| byte == b',');
    ranges.try_fold(0u64, |count, range| {
        let mut ends = range.splitn(2, |&byte| byte == b'-').map(number);
        let first = ends.next()??;
        let last = ends.next().unwrap_or(Some(first))?;
        count.checked_add(last.checked_sub(first)?)?.checked_add(1)
    })
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (ends, mut start) = (memchr::memchr_iter(b'\n', text).chain([text.len()]), 0);
    ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}

fn words(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty())
}

fn limit(word: &[u8]) -> Option<Limit> {
    match number(word) {
        Some(UNLIMITED_FROM..) => Some(Limit::Max),
        Some(number) => Some(Limit::At(number)),
        None => (word == b"max").then_some(Limit::Max),
    }
}

fn number(digits: &[u8]) -> Option<u64> {
    if digits.is_empty() {
        return None;
    }
    digits.iter().try_fold(0u64, |total, byte| {
        let digit = byte.checked_sub(b'0').filter(|&digit| digit <= 9)?;
        total.checked_mul(10)?.checked_add(digit.into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::cgroup::files::File;
    use Limit::{At, Max};

    fn values(file: File, text: &str) -> (Vec<Option<Limit>>, bool) {
        let parsed = parse(file.spec(), text.as_bytes());
        (
            parsed.values[..file.spec().fields.len()].to_vec(),
            parsed.is_damaged,
        )
    }

    #[test]
    fn a_bad_line_costs_only_itself() {
        let text = "usage_usec 900\r\nfuture_key x\nnr_periods lots\nnr_throttled 10\n";
        let (values, is_damaged) = values(File::CpuStat, text);
        assert_eq!(values[..4], [Some(At(900)), None, Some(At(10)), None]);
        assert!(is_damaged);
    }

    #[test]
    fn period_counts_carry_on_past_the_sign_bit() {
        let (values, is_damaged) = values(File::CpuStat, "usage_usec 1\nnr_periods -2147483648\n");
        assert_eq!((values[1], is_damaged), (Some(At(1 << 31)), false));
    }

    #[test]
    fn max_is_not_a_number() {
        assert_eq!(
            values(File::CpuMax, "max 100000\n"),
            (vec![Some(Max), Some(At(100_000))], false)
        );
        assert_eq!(values(File::MemoryMin, "0\n"), (vec![Some(At(0))], false));
        assert_eq!(values(File::MemoryCurrent, "max\n"), (vec![None], true));
        assert_eq!(
            values(File::MemoryCurrent, "18446744073709551616\n"),
            (vec![None], true)
        );
    }

    #[test]
    fn the_largest_limit_is_none_whatever_the_page_size() {
        for text in [
            "9223372036854771712",
            "9223372036854710272",
            "9223372036854775807",
        ] {
            assert_eq!(values(File::MemoryMax, text), (vec![Some(Max)], false));
        }
    }

    #[test]
    fn a_cpu_list_is_counted() {
        let count = |text| values(File::CpusetCpus, text);
        assert_eq!(count("0-3,8,10-11\n"), (vec![Some(At(7))], false));
        assert_eq!(count("\n"), (vec![None], false));
        assert_eq!(count("3-1\n"), (vec![None], true));
    }

    #[test]
    fn pressure_may_lack_its_full_line() {
        let text = "some avg10=0.00 avg60=0.00 avg300=0.36 total=4424082\n";
        assert_eq!(
            values(File::CpuPressure, text),
            (vec![Some(At(4_424_082)), None], false)
        );
    }

    #[test]
    fn a_device_without_fields_gives_no_sample() {
        assert_eq!(values(File::IoStat, "253:0 "), (vec![None; 4], false));
        let text = "8:0 rbytes=1 wbytes=2 rios=3 wios=4 cost.usage=9\n253:0 \n8:16 rbytes=10 wbytes=0 rios=0 wios=0\n";
        assert_eq!(
            values(File::IoStat, text).0,
            [11, 2, 3, 4].map(|total| Some(At(total)))
        );
    }
}
