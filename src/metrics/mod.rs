//! A snapshot in Prometheus's text formats.
//!
//! Series are written straight from the snapshot, so they end with their cgroup, and a scrape
//! changes nothing.

mod agent;
mod cadvisor;
mod cgroups;
mod families;
pub mod health;
mod node;
#[cfg(test)]
mod reference;
mod selection;

use std::sync::Arc;
use std::{fmt, io};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeLabelSet, NoLabelSet, prometheus_text, text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::metrics::health::Health;
use crate::model::Snapshot;
pub use selection::{Selection, SelectionArgs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    OpenMetrics,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Text => prometheus_text::CONTENT_TYPE,
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

/// What one scrape shows.
#[derive(Debug)]
pub struct Exposition {
    pub snapshot: Snapshot,
    pub selection: Arc<Selection>,
    /// Unset where no sampler runs.
    pub health: Option<Arc<Health>>,
}

impl Exposition {
    pub fn write(self, format: Format, out: impl io::Write) -> io::Result<()> {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(self));
        let mut out = IoText { out, error: None };
        let outcome = match format {
            Format::Text => prometheus_text::encode(&mut out, &registry),
            Format::OpenMetrics => text::encode(&mut out, &registry),
        };
        outcome.map_err(|error| out.error.unwrap_or_else(|| io::Error::other(error)))
    }
}

impl Collector for Exposition {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut out = Output(encoder);
        cgroups::write(&self.snapshot, &self.selection, &mut out)?;
        if self.selection.cadvisor_names {
            cadvisor::write(&self.snapshot, &mut out)?;
        }
        node::write(&self.snapshot, &mut out)?;
        agent::write(&self.snapshot, self.health.as_deref(), &mut out)
    }
}

struct IoText<W> {
    out: W,
    error: Option<io::Error>,
}

impl<W: io::Write> fmt::Write for IoText<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.error = self.out.write_all(text.as_bytes()).err();
        if self.error.is_some() {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}

/// Whole numbers are printed as such, with no loss of digits.
#[derive(Clone, Copy, Debug)]
pub enum Value {
    Count(u64),
    Real(f64),
}

struct Output<'a>(DescriptorEncoder<'a>);

impl Output<'_> {
    /// A counter if `name` ends in `_total`, else a gauge. A family with no series is left out.
    fn family<L: EncodeLabelSet>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (L, Value)>,
    ) -> fmt::Result {
        let mut series = series.into_iter().peekable();
        if series.peek().is_none() {
            return Ok(());
        }
        let counter = name.strip_suffix("_total");
        let kind = if counter.is_some() {
            MetricType::Counter
        } else {
            MetricType::Gauge
        };
        let mut family = self
            .0
            .encode_descriptor(counter.unwrap_or(name), help, None, kind)?;
        for (labels, value) in series {
            let mut one = family.encode_family(&labels)?;
            match (value, counter) {
                (Value::Count(count), Some(_)) => {
                    one.encode_counter::<NoLabelSet, _, u64>(&count, None)?
                }
                (Value::Real(real), Some(_)) => {
                    one.encode_counter::<NoLabelSet, _, u64>(&real, None)?
                }
                (Value::Count(count), None) => {
                    one.encode_gauge(&i64::try_from(count).unwrap_or(i64::MAX))?
                }
                (Value::Real(real), None) => one.encode_gauge(&real)?,
            }
        }
        Ok(())
    }

    fn single(&mut self, name: &str, help: &str, value: Option<Value>) -> fmt::Result {
        self.family(name, help, value.map(|value| (NO_LABELS, value)))
    }

    /// Each series is its labels, its sum, and its count in each bucket.
    fn histogram<L: EncodeLabelSet, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        bounds: &[f64; N],
        series: impl IntoIterator<Item = (L, f64, [u64; N])>,
    ) -> fmt::Result {
        let mut series = series.into_iter().peekable();
        if series.peek().is_none() {
            return Ok(());
        }
        let mut family = self
            .0
            .encode_descriptor(name, help, None, MetricType::Histogram)?;
        for (labels, sum, counts) in series {
            let buckets: [(f64, u64); N] =
                std::array::from_fn(|index| (bounds[index], counts[index]));
            family
                .encode_family(&labels)?
                .encode_histogram::<NoLabelSet>(sum, counts.iter().sum(), &buckets, None)?;
        }
        Ok(())
    }
}

const NO_LABELS: [(&str, &str); 0] = [];
