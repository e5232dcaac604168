//! Families and series, handed to prometheus-client.

use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet, LabelSetEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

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
}

/// Whole numbers are printed as such, with no loss of digits.
#[derive(Clone, Copy, Debug)]
pub enum Value {
    Count(u64),
    Real(f64),
}

pub type Label<'a> = (&'static str, &'a str);

/// The labels that a cgroup has in every family, and those of one series.
pub struct Labels<'a, Own>(pub &'a [Label<'a>], pub Own);

impl<Own: EncodeLabelSet> EncodeLabelSet for Labels<'_, Own> {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        self.0.encode(encoder)?;
        self.1.encode(encoder)
    }
}

pub const NO_LABELS: &[Label] = &[];

/// A family with no series is left out.
pub struct Output<'a>(pub DescriptorEncoder<'a>);

impl Output<'_> {
    /// A counter if `name` ends in `_total`, else a gauge.
    pub fn family(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (impl EncodeLabelSet, Value)>,
    ) -> fmt::Result {
        let mut series = series.into_iter().peekable();
        if series.peek().is_none() {
            return Ok(());
        }
        let (name, kind) = match name.strip_suffix("_total") {
            Some(stem) => (stem, MetricType::Counter),
            None => (name, MetricType::Gauge),
        };
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        series.try_for_each(|(labels, value)| {
            let mut series = family.encode_family(&labels)?;
            match (kind, value) {
                (MetricType::Counter, Value::Count(count)) => {
                    series.encode_counter::<NoLabelSet, _, u64>(&count, None)
                }
                (MetricType::Counter, Value::Real(real)) => {
                    series.encode_counter::<NoLabelSet, _, u64>(&real, None)
                }
                (_, Value::Count(count)) => series.encode_gauge(&count),
                (_, Value::Real(real)) => series.encode_gauge(&real),
            }
        })
    }

    pub fn single(&mut self, name: &str, help: &str, value: Option<Value>) -> fmt::Result {
        self.family(name, help, value.map(|value| (NO_LABELS, value)))
    }

    /// Each series is its labels, its sum, and its count in each bucket. The last bound is infinite.
    pub fn histogram<'l, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        bounds: &[f64; N],
        series: impl IntoIterator<Item = (&'l [Label<'l>], f64, [u64; N])>,
    ) -> fmt::Result {
        let mut series = series.into_iter().peekable();
        if series.peek().is_none() {
            return Ok(());
        }
        let mut family = (self.0).encode_descriptor(name, help, None, MetricType::Histogram)?;
        series.try_for_each(|(labels, sum, counts)| {
            let buckets: [_; N] = std::array::from_fn(|index| (bounds[index], counts[index]));
            let count = counts.into_iter().fold(0, u64::saturating_add);
            (family.encode_family(&labels)?)
                .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
        })
    }
}
