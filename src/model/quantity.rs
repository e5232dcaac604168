//! Kubernetes resource quantities (`250m`, `1.5Gi`, `3e8`), held exactly.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const UNIT: i128 = 1_000_000_000;
const MILLI: i128 = 1_000_000;
/// A billion times the largest suffix, and small enough that sums stay exact.
const MAX_NANOS: i128 = 10_i128.pow(36);
const MAX_LENGTH: usize = 100;
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Amounts {
    pub cpu_cores: Option<f64>,
    pub memory_bytes: Option<u64>,
}

/// An amount, and the family of suffixes that it prints with. Comparison ignores the family.
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    family: Family,
    /// Kubernetes echoes some spellings (`1.125`, `1E3`) until it does arithmetic on them.
    spelling: Option<Spelling>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Family {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

/// A short text stored inline, so that a quantity is `Copy`.
#[derive(Clone, Copy)]
struct Spelling {
    bytes: [u8; 24],
    length: u8,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a quantity: {cause}")]
pub struct ParseError {
    text: String,
    cause: String,
}

impl Quantity {
    /// A whole number that prints with decimal suffixes: `3`, `2k`.
    pub fn from_count(count: i64) -> Self {
        Self::new(i128::from(count) * UNIT, Family::Decimal)
    }

    /// Thousandths, as CPU is counted: `250m`, `2`.
    pub fn from_milli(milli: i64) -> Self {
        Self::new(i128::from(milli) * MILLI, Family::Decimal)
    }

    /// A size that prints with binary suffixes: `1536Mi`.
    pub fn from_bytes(bytes: i64) -> Self {
        Self::new(i128::from(bytes) * UNIT, Family::Binary)
    }

    fn new(nanos: i128, family: Family) -> Self {
        Self {
            nanos,
            family,
            spelling: None,
        }
    }

    /// Whole units, rounded away from zero.
    pub fn value(self) -> i64 {
        saturate(divide_away_from_zero(self.nanos, UNIT))
    }

    /// Thousandths, rounded away from zero.
    pub fn milli_value(self) -> i64 {
        saturate(divide_away_from_zero(self.nanos, MILLI))
    }

    pub fn as_f64(self) -> f64 {
        self.nanos as f64 / UNIT as f64
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    pub fn is_positive(self) -> bool {
        self.nanos > 0
    }

    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }

    pub fn is_whole(self) -> bool {
        self.nanos % UNIT == 0
    }

    /// The API server keeps no resource amount finer than `1m`.
    pub fn rounded_up_to_milli(self) -> Self {
        if self.nanos % MILLI == 0 && !self.to_string().ends_with(['u', 'n']) {
            return self;
        }
        Self::new(
            divide_away_from_zero(self.nanos, MILLI).saturating_mul(MILLI),
            self.family,
        )
    }

    pub fn rounded_up(self) -> Self {
        if self.is_whole() {
            return self;
        }
        Self::new(
            divide_away_from_zero(self.nanos, UNIT).saturating_mul(UNIT),
            self.family,
        )
    }

    /// The quantity as it comes back from storage: `0.5Ki` is stored as `512`, and stays decimal.
    pub fn stored(self) -> Self {
        self.to_string().parse().unwrap_or(self)
    }

    pub fn times(self, count: u64) -> Self {
        Self::new(self.nanos.saturating_mul(count.into()), self.family)
    }

    /// How many whole times `part` goes into this; `None` unless `part` is positive.
    pub fn holds(self, part: Self) -> Option<u64> {
        part.is_positive()
            .then(|| u64::try_from(self.nanos.max(0) / part.nanos).unwrap_or(u64::MAX))
    }

    fn combined(self, other: Self, nanos: i128) -> Self {
        Self::new(
            nanos,
            if self.is_zero() {
                other.family
            } else {
                self.family
            },
        )
    }

    fn canonical(self) -> String {
        if self.is_zero() {
            return "0".into();
        }
        if self.family == Family::Binary && self.is_whole() && (self.nanos / UNIT).abs() >= 1024 {
            let (number, steps) = factor_out(self.nanos / UNIT, 1024, BINARY_SUFFIXES.len() - 1);
            return format!("{number}{}", BINARY_SUFFIXES[steps]);
        }
        if self.family == Family::Exponent {
            return match factor_out(self.nanos, 1000, usize::MAX) {
                (number, 3) => number.to_string(),
                (number, steps) => format!("{number}e{}", 3 * steps as i32 - 9),
            };
        }
        let (number, steps) = factor_out(self.nanos, 1000, DECIMAL_SUFFIXES.len() - 1);
        format!("{number}{}", DECIMAL_SUFFIXES[steps])
    }
}

fn factor_out(mut number: i128, base: i128, most_steps: usize) -> (i128, usize) {
    let mut steps = 0;
    while steps < most_steps && number % base == 0 {
        number /= base;
        steps += 1;
    }
    (number, steps)
}

fn divide_away_from_zero(number: i128, divisor: i128) -> i128 {
    number / divisor + (number % divisor).signum()
}

fn saturate(number: i128) -> i64 {
    number.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// A quantity's text, split up: `whole.fraction` times 10 (or 1024, if binary) to the `power`.
struct Parts<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    family: Family,
    power: i64,
}

impl<'a> Parts<'a> {
    fn split(text: &'a str) -> Result<Self, String> {
        let digits =
            |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (whole, rest) = digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err("it must start with a number, as 250m and 512Mi do".into());
        }
        let (family, power) = read_suffix(suffix).ok_or_else(|| explain_suffix(text, suffix))?;
        let whole = whole.trim_start_matches('0');
        Ok(Self {
            negative: text.starts_with('-'),
            whole,
            fraction,
            family,
            power,
        })
    }

    /// The size in billionths, rounded up; `None` if it is beyond [`MAX_NANOS`].
    fn nanos(&self) -> Option<i128> {
        let text = self.whole.bytes().chain(self.fraction.bytes());
        let mut lowest_first: Vec<u32> = text.rev().map(|digit| u32::from(digit - b'0')).collect();
        let mut shift = 9 - self.fraction.len() as i64;
        match self.family {
            Family::Binary => {
                (0..self.power).for_each(|_| multiply_digits(&mut lowest_first, 1024))
            }
            Family::Decimal | Family::Exponent => shift += self.power,
        }
        let (dropped, kept) =
            lowest_first.split_at(lowest_first.len().min((-shift).max(0) as usize));
        let zeros = std::iter::repeat_n(&0, shift.clamp(0, 40) as usize);
        let append = |sum: i128, &digit: &u32| {
            Some(sum * 10 + i128::from(digit)).filter(|&n| n <= MAX_NANOS)
        };
        let nanos = kept.iter().rev().chain(zeros).try_fold(0, append)?;
        Some(nanos + i128::from(dropped.iter().any(|&digit| digit != 0)))
    }

    /// Kubernetes' own quick test for "already canonical", which lets a few other spellings through.
    fn is_echoed(&self) -> bool {
        if self.family == Family::Binary {
            let is_short = self.whole.len() as i64 + 3 * self.power <= 14;
            return is_short
                && self.fraction.is_empty()
                && self.whole.parse().is_ok_and(|n: u64| !n.is_multiple_of(8));
        }
        let digits = [self.whole, self.fraction].concat();
        let scale = self.power - self.fraction.len() as i64;
        !self.whole.is_empty()
            && digits.len() <= 18
            && scale >= -9
            && scale % 3 == 0
            && !digits.ends_with("000")
    }
}

fn multiply_digits(lowest_first: &mut Vec<u32>, factor: u32) {
    let mut carry = 0;
    for digit in lowest_first.iter_mut() {
        let product = *digit * factor + carry;
        (*digit, carry) = (product % 10, product / 10);
    }
    while carry > 0 {
        lowest_first.push(carry % 10);
        carry /= 10;
    }
}

fn read_suffix(suffix: &str) -> Option<(Family, i64)> {
    let position = |table: &[&str]| {
        table
            .iter()
            .position(|&known| known == suffix)
            .map(|at| at as i64)
    };
    let exponent = || suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok();
    (position(&DECIMAL_SUFFIXES).map(|at| (Family::Decimal, 3 * at - 9)))
        .or_else(|| position(&BINARY_SUFFIXES).map(|at| (Family::Binary, at)))
        .or_else(|| exponent().map(|power| (Family::Exponent, power.into())))
}

fn explain_suffix(text: &str, suffix: &str) -> String {
    let number = &text[..text.len() - suffix.len()];
    let unit = suffix.trim();
    if suffix.starts_with(',') {
        return "write a decimal point as \".\", and no thousands separator".into();
    }
    if !unit.is_empty() && read_suffix(unit).is_some() {
        return format!("write it without the space, as {number}{unit}");
    }
    let upper = unit.to_ascii_uppercase();
    let stem = upper.trim_end_matches('B').trim_end_matches('I');
    match stem {
        "K" | "M" | "G" | "T" | "P" if upper.contains('I') => {
            format!("there is no unit {unit}; write {number}{stem}i")
        }
        "K" => format!("there is no unit {unit}; write {number}Ki or {number}k"),
        "M" | "G" | "T" | "P" => {
            format!("there is no unit {unit}; write {number}{stem}i or {number}{stem}")
        }
        _ => "the units are m, k, M, G, T, P, E, Ki, Mi, Gi, Ti, Pi and Ei, or none".into(),
    }
}

impl FromStr for Quantity {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        let invalid = |cause: String| ParseError {
            text: text.chars().take(MAX_LENGTH).collect(),
            cause,
        };
        if text.len() > MAX_LENGTH {
            return Err(invalid(format!(
                "it is longer than the limit of {MAX_LENGTH} characters"
            )));
        }
        let parts = Parts::split(text).map_err(invalid)?;
        let binary_cap = i128::from(i64::MAX) * UNIT;
        let (size, family) = match (parts.nanos(), parts.family) {
            (Some(size @ 1..UNIT), Family::Binary) => (size, Family::Decimal),
            (size, Family::Binary) => (size.unwrap_or(binary_cap).min(binary_cap), Family::Binary),
            (Some(size), family) => (size, family),
            (None, _) => return Err(invalid("it is larger than the limit of 1e27".into())),
        };
        let spelling = parts.is_echoed().then(|| Spelling::new(text)).flatten();
        Ok(Self {
            nanos: if parts.negative { -size } else { size },
            family,
            spelling,
        })
    }
}

impl Spelling {
    fn new(text: &str) -> Option<Self> {
        let mut bytes = [0; 24];
        bytes
            .get_mut(..text.len())?
            .copy_from_slice(text.as_bytes());
        Some(Self {
            bytes,
            length: text.len() as u8,
        })
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.spelling {
            Some(Spelling { bytes, length }) => {
                f.pad(&String::from_utf8_lossy(&bytes[..usize::from(*length)]))
            }
            None => f.pad(&self.canonical()),
        }
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

/// The sum prints in the left side's family, unless that side is zero.
impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combined(other, self.nanos.saturating_add(other.nanos))
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combined(other, self.nanos.saturating_sub(other.nanos))
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(QuantityVisitor)
    }
}

struct QuantityVisitor;

impl de::Visitor<'_> for QuantityVisitor {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity such as 250m or 512Mi")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.parse().map_err(E::custom)
    }

    /// The API server reads a key with no value as zero.
    fn visit_unit<E: de::Error>(self) -> Result<Quantity, E> {
        Ok(Quantity::default())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }
}

#[cfg(test)]
mod tests;
