//! Text for people: units, durations, terminal-safe strings, tables, and their saved files.

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;
use unicode_width::UnicodeWidthStr;

use super::quantity::Quantity;

/// A size with a binary unit and three significant digits or so: `151 MiB`, `1.50 GiB`.
pub fn bytes(value: f64) -> String {
    let mut scaled = value;
    let mut units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]
        .into_iter()
        .peekable();
    let mut unit = units.next().unwrap_or_default();
    while let Some(larger) = units.next_if(|_| scaled.abs() >= 1024.0) {
        scaled /= 1024.0;
        unit = larger;
    }
    let decimals = match scaled.abs() {
        whole if whole >= 100.0 || whole.fract() == 0.0 => 0,
        tens if tens >= 10.0 => 1,
        _ => 2,
    };
    format!("{scaled:.decimals$} {unit}")
}

/// CPU as Kubernetes users write it: `250m`, `2`, `1.5`.
pub fn cores(value: f64) -> String {
    let milli = (value * 1000.0).round();
    match milli.abs() {
        0.0 => "0".into(),
        ..1000.0 => format!("{milli}m"),
        _ => format!("{}", (value * 100.0).round() / 100.0),
    }
}

/// A length of time: `250 ms`, `9.7 s`, `4 min`, `3.5 h`, `14 d`.
pub fn seconds(value: f64) -> String {
    let tenths = |value: f64| (value * 10.0).round() / 10.0;
    match value.abs() {
        0.0 => "0 s".into(),
        ..1.0 => format!("{:.0} ms", value * 1000.0),
        ..120.0 => format!("{} s", tenths(value)),
        ..7200.0 => format!("{:.0} min", value / 60.0),
        ..172_800.0 => format!("{} h", tenths(value / 3600.0)),
        _ => format!("{} d", tenths(value / 86_400.0)),
    }
}

/// Parses `100ms`, `1.5s`, `1h30m`, `7d` or `2w`, as Prometheus and kubectl users write them.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let invalid =
        || "expected a number with a unit (ms, s, m, h, d or w), such as 100ms or 1h30m".to_owned();
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.trim();
    let mut total = None;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).ok_or_else(invalid)?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let unit = match unit.trim() {
            "ms" => 0.001,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            "d" => 86_400.0,
            "w" => 604_800.0,
            _ => return Err(invalid()),
        };
        *total.get_or_insert(0.0) += number.parse::<f64>().map_err(|_| invalid())? * unit;
        rest = tail;
    }
    const TEN_YEARS: f64 = 315_360_000.0;
    match total.ok_or_else(invalid)? {
        total @ ..=TEN_YEARS => Ok(Duration::from_micros((total * 1e6).round() as u64)),
        _ => Err("longer than the limit of 10 years".into()),
    }
}

/// Control and text-direction characters, with which a name could drive the terminal.
pub fn is_hazard(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes each [hazard](is_hazard).
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hazard) {
        return Cow::Borrowed(text);
    }
    let escape = |c: char| {
        if is_hazard(c) {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    Cow::Owned(text.chars().map(escape).collect())
}

/// Writes left-aligned columns, as kubectl does. Cells are made printable.
pub fn write_table(out: &mut impl Write, header: &[&str], rows: &[Vec<String>]) -> io::Result<()> {
    let lines: Vec<Vec<Cow<str>>> =
        std::iter::once(header.iter().map(|cell| printable(cell)).collect())
            .chain(
                rows.iter()
                    .map(|row| row.iter().map(|cell| printable(cell)).collect()),
            )
            .collect();
    let width = |column: usize| {
        lines
            .iter()
            .filter_map(|line| line.get(column))
            .map(|c| c.width())
            .max()
    };
    let widths: Vec<usize> = (0..header.len())
        .map(|column| width(column).unwrap_or(0))
        .collect();
    for line in &lines {
        let mut text = String::new();
        for (cell, width) in line.iter().zip(&widths) {
            text.push_str(cell);
            text.extend(std::iter::repeat_n(' ', width - cell.width() + 2));
        }
        writeln!(out, "{}", text.trim_end())?;
    }
    Ok(())
}

/// Reads a text file as people save it: UTF-8 with or without a BOM, or PowerShell's UTF-16.
pub fn read_text_limited(source: impl Read, limit_bytes: u64) -> io::Result<String> {
    let invalid = |message: String| io::Error::new(io::ErrorKind::InvalidData, message);
    let mut raw = Vec::new();
    source.take(limit_bytes + 1).read_to_end(&mut raw)?;
    if raw.len() as u64 > limit_bytes {
        return Err(invalid(format!(
            "larger than the limit of {}; split it",
            bytes(limit_bytes as f64)
        )));
    }
    let mut decoded = Vec::new();
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(&raw[..])
        .read_to_end(&mut decoded)?;
    String::from_utf8(decoded).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        invalid(format!(
            "line {line} is not UTF-8 text; save the file as UTF-8"
        ))
    })
}

pub fn size(bytes: u64) -> String {
    self::bytes(bytes as f64)
}

/// `37%`, `4.2%`, `<0.1%`, `99.7%`. Only none is `0%`, and less than all is never `100%`.
pub fn percent(ratio: f64) -> String {
    let tenths = (ratio * 1000.0).round();
    match ratio {
        0.0 => "0%".into(),
        0.0..0.0005 => "<0.1%".into(),
        0.0..0.1 | 0.995..1.0 => format!("{}%", tenths.min(999.0) / 10.0),
        _ => format!("{:.0}%", ratio * 100.0),
    }
}

pub fn utc(time: jiff::Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// `1 pod`, `2 pods`.
pub fn count(number: usize, noun: &str) -> String {
    counted(number, noun, &format!("{noun}s"))
}

/// `1 pod has`, `2 pods have`.
pub fn counted(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

/// CPU in a sentence: "500m", "1 core" or "2.5 cores".
pub fn cpu_amount(value: f64) -> String {
    match cores(value) {
        milli if milli.ends_with('m') => milli,
        one if one == "1" => "1 core".to_owned(),
        several => several + " cores",
    }
}

/// CPU to paste into a manifest, to the millicore.
pub fn cpu_quantity(cores: f64) -> Quantity {
    Quantity::from_milli((cores * 1000.0).round() as i64)
}

/// Memory to paste into a manifest. `4G` stays `4G`, and `128Mi` stays `128Mi`.
pub fn memory_quantity(bytes: f64) -> Quantity {
    let bytes = bytes as i64;
    if bytes % (1 << 20) != 0 && bytes % 1000 == 0 {
        Quantity::from_count(bytes)
    } else {
        Quantity::from_bytes(bytes)
    }
}

/// For "did you mean": the known word that `word` is a slip away from.
pub fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    nearest_by(word, known.iter().map(|&known| (known, known)))
}

/// What goes with the nearest name. A slip is two edits at most, and one in a short name. Case is free.
pub fn nearest_by<'a, T>(word: &str, known: impl IntoIterator<Item = (&'a str, T)>) -> Option<T> {
    const MOST_EDITS: usize = 2;
    let word = word.to_lowercase();
    known
        .into_iter()
        .filter(|(name, _)| name.len().abs_diff(word.len()) <= MOST_EDITS)
        .filter_map(|(name, value)| {
            let edits = strsim::damerau_levenshtein(&word, &name.to_lowercase());
            (edits <= (name.len() / 3).min(MOST_EDITS)).then_some((edits, value))
        })
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, value)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_read_as_people_write_them() {
        assert_eq!(
            [bytes(0.0), bytes(158_334_976.0), bytes(1_610_612_736.0)],
            ["0 B", "151 MiB", "1.50 GiB"]
        );
        assert_eq!(
            [cores(0.0), cores(0.25), cores(0.9999), cores(1.5)],
            ["0", "250m", "1", "1.5"]
        );
        assert_eq!(
            [seconds(0.25), seconds(9.71), seconds(240.0)],
            ["250 ms", "9.7 s", "4 min"]
        );
    }

    #[test]
    fn a_little_is_not_none_and_nearly_all_is_not_all() {
        assert_eq!(
            [0.0, 0.0001, 0.042, 0.05, 0.374, 0.997, 0.99999, 1.0, 2.5].map(percent),
            [
                "0%", "<0.1%", "4.2%", "5%", "37%", "99.7%", "99.9%", "100%", "250%"
            ]
        );
    }

    #[test]
    fn only_a_slip_gets_a_suggestion() {
        let guess = |word| nearest(word, &["cpu", "memory", "LimitRange"]);
        assert_eq!(
            ["memroy", "limitrange", "cpus", "disk", ""].map(guess),
            [Some("memory"), Some("LimitRange"), Some("cpu"), None, None]
        );
    }

    #[test]
    fn durations_need_a_unit() {
        assert_eq!(parse_duration("100ms"), Ok(Duration::from_millis(100)));
        assert_eq!(parse_duration("1h30m"), Ok(Duration::from_secs(5400)));
        assert_eq!(parse_duration("7d"), Ok(Duration::from_secs(604_800)));
        for bad in [
            "",
            "5",
            "s",
            "-1s",
            "1.2.3s",
            "1y",
            "1h30",
            "9999999999999999999999w",
        ] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_table_cell_cannot_drive_the_terminal() {
        let mut out = Vec::new();
        write_table(&mut out, &["A", "B"], &[vec!["\x1b[2J".into(), "x".into()]]).unwrap();
        assert_eq!(
            String::from_utf8(out).unwrap(),
            "A          B\n\\u{1b}[2J  x\n"
        );
    }

    #[test]
    fn saved_files_read_alike() {
        let utf16: Vec<u8> = "\u{feff}{é}"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for raw in [&utf16[..], "\u{feff}{é}".as_bytes(), "{é}".as_bytes()] {
            assert_eq!(read_text_limited(raw, 100).unwrap(), "{é}");
        }
        assert!(
            read_text_limited(&b"a\n\xff"[..], 100)
                .unwrap_err()
                .to_string()
                .contains("line 2")
        );
        assert!(
            read_text_limited(&b"abc"[..], 2)
                .unwrap_err()
                .to_string()
                .contains("limit")
        );
    }
}
