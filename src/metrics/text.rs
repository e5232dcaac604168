//! Prometheus's text format and OpenMetrics.
//!
//! A cgroup's labels are most of each line and the same in some fifty lines, so they are escaped
//! once and then copied. That is why no client library writes this: they escape them for each line.

use std::io::{self, Write};

const BUFFER_BYTES: usize = 32 << 10;
const USUAL_LABEL_BYTES: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    OpenMetrics,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain; version=0.0.4; charset=utf-8",
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }

    /// Some stores tell `1` from `1.0`, so each format keeps the spelling that is usual in it.
    fn bound(self, bound: f64) -> String {
        match self {
            _ if bound == f64::INFINITY => "+Inf".to_owned(),
            Self::Text => format!("{bound}"),
            Self::OpenMetrics => format!("{bound:?}"),
        }
    }
}

/// Whole numbers are printed as such, with no loss of digits.
#[derive(Clone, Copy, Debug)]
pub enum Value {
    Count(u64),
    Real(f64),
}

/// Labels as they stand between the braces.
#[derive(Clone, Debug, Default)]
pub struct Labels(String);

impl Labels {
    pub const NONE: &Self = &Self(String::new());

    pub fn of<'a>(labels: impl IntoIterator<Item = (&'static str, &'a str)>) -> Self {
        Self(String::with_capacity(USUAL_LABEL_BYTES)).with(labels)
    }

    pub fn with<'a>(mut self, labels: impl IntoIterator<Item = (&'static str, &'a str)>) -> Self {
        for (name, value) in labels {
            let comma = if self.0.is_empty() { "" } else { "," };
            self.0.extend([comma, name, "=\""]);
            push_escaped(&mut self.0, value, true);
            self.0.push('"');
        }
        self
    }
}

fn push_escaped(out: &mut String, mut text: &str, is_quoted: bool) {
    let quote = if is_quoted { b'"' } else { b'\n' };
    while let Some(at) = memchr::memchr3(b'\\', b'\n', quote, text.as_bytes()) {
        let found = &text[at..=at];
        out.extend([&text[..at], "\\", if found == "\n" { "n" } else { found }]);
        text = &text[at + 1..];
    }
    out.push_str(text);
}

/// The labels of one series, in two parts.
pub trait LabelSet {
    fn parts(&self) -> [&Labels; 2];
}

impl LabelSet for Labels {
    fn parts(&self) -> [&Labels; 2] {
        [self, Self::NONE]
    }
}

impl LabelSet for &Labels {
    fn parts(&self) -> [&Labels; 2] {
        [self, Labels::NONE]
    }
}

impl LabelSet for [&Labels; 2] {
    fn parts(&self) -> [&Labels; 2] {
        *self
    }
}

impl LabelSet for (&Labels, Labels) {
    fn parts(&self) -> [&Labels; 2] {
        [self.0, &self.1]
    }
}

pub struct Output<'a> {
    format: Format,
    buffer: String,
    out: &'a mut dyn Write,
}

impl<'a> Output<'a> {
    pub fn new(format: Format, out: &'a mut dyn Write) -> Self {
        Self {
            format,
            buffer: String::with_capacity(2 * BUFFER_BYTES),
            out,
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.format == Format::OpenMetrics {
            self.buffer.push_str("# EOF\n");
        }
        self.out.write_all(self.buffer.as_bytes())
    }

    /// A counter if `name` ends in `_total`, else a gauge. A family with no series is left out.
    pub fn family(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (impl LabelSet, Value)>,
    ) -> io::Result<()> {
        for (index, (labels, value)) in series.into_iter().enumerate() {
            match (name.strip_suffix("_total"), self.format) {
                _ if index > 0 => {}
                (Some(stem), Format::OpenMetrics) => self.describe(stem, help, "counter"),
                (Some(_), Format::Text) => self.describe(name, help, "counter"),
                (None, _) => self.describe(name, help, "gauge"),
            }
            self.line(name, labels.parts(), value)?;
        }
        Ok(())
    }

    pub fn single(&mut self, name: &str, help: &str, value: Option<Value>) -> io::Result<()> {
        self.family(name, help, value.map(|value| (Labels::NONE, value)))
    }

    /// Each series is its labels, its sum, and its count in each bucket. The last bound is infinite.
    pub fn histogram<'l, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        bounds: &[f64; N],
        series: impl IntoIterator<Item = (&'l Labels, Value, [u64; N])>,
    ) -> io::Result<()> {
        let bounds = bounds.map(|bound| Labels::of([("le", &*self.format.bound(bound))]));
        let [bucket, sum, count] = ["bucket", "sum", "count"].map(|part| format!("{name}_{part}"));
        for (index, (labels, total, counts)) in series.into_iter().enumerate() {
            if index == 0 {
                self.describe(name, help, "histogram");
            }
            let mut so_far = 0u64;
            for (bound, count) in bounds.iter().zip(counts) {
                so_far = so_far.saturating_add(count);
                self.line(&bucket, [labels, bound], Value::Count(so_far))?;
            }
            self.line(&sum, labels.parts(), total)?;
            self.line(&count, labels.parts(), Value::Count(so_far))?;
        }
        Ok(())
    }

    fn describe(&mut self, name: &str, help: &str, kind: &str) {
        self.buffer.extend(["# HELP ", name, " "]);
        push_escaped(&mut self.buffer, help, false);
        self.buffer.extend(["\n# TYPE ", name, " ", kind, "\n"]);
    }

    fn line(&mut self, name: &str, labels: [&Labels; 2], value: Value) -> io::Result<()> {
        let buffer = &mut self.buffer;
        buffer.push_str(name);
        let mut opener = '{';
        for Labels(part) in labels {
            if !part.is_empty() {
                buffer.push(std::mem::replace(&mut opener, ','));
                buffer.push_str(part);
            }
        }
        if opener != '{' {
            buffer.push('}');
        }
        buffer.push(' ');
        match value {
            Value::Count(count) => buffer.push_str(itoa::Buffer::new().format(count)),
            Value::Real(f64::INFINITY) => buffer.push_str("+Inf"),
            Value::Real(f64::NEG_INFINITY) => buffer.push_str("-Inf"),
            Value::Real(real) => buffer.push_str(dtoa::Buffer::new().format(real)),
        }
        buffer.push('\n');
        if buffer.len() >= BUFFER_BYTES {
            self.out.write_all(buffer.as_bytes())?;
            buffer.clear();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(format: Format) -> String {
        let mut bytes = Vec::new();
        let mut out = Output::new(format, &mut bytes);
        let labels = Labels::of([("a", "\"é\\\n"), ("b", "")]);
        let series = [(&labels, Value::Count(u64::MAX))];
        out.family("n_total", "Help.", series).unwrap();
        out.single("absent", "Help.", None).unwrap();
        out.single("g", "Help.", Some(Value::Real(2.0))).unwrap();
        let series = [(Labels::NONE, Value::Real(0.5), [1, 2])];
        out.histogram("h", "Help.", &[1.0, f64::INFINITY], series)
            .unwrap();
        out.finish().unwrap();
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn the_formats_differ_in_a_counters_name_a_whole_bound_and_the_end() {
        let text = r#"# HELP n_total Help.
# TYPE n_total counter
n_total{a="\"é\\\n",b=""} 18446744073709551615
# HELP g Help.
# TYPE g gauge
g 2.0
# HELP h Help.
# TYPE h histogram
h_bucket{le="1"} 1
h_bucket{le="+Inf"} 3
h_sum 0.5
h_count 3
"#;
        assert_eq!(written(Format::Text), text);
        let open = text.replace("n_total ", "n ").replace("\"1\"", "\"1.0\"");
        assert_eq!(written(Format::OpenMetrics), open + "# EOF\n");
    }
}
