//! One cgroup's latest numbers, brought up to date a file at a time.

use super::Context;
use crate::agent::cgroup::block_devices::Ledger;
use crate::agent::cgroup::files::{File, WithChild};
use crate::agent::cgroup::parse::{self, Parsed};
use crate::agent::cgroup::reader::{Failure, Reader, Side};
use crate::model::{CgroupId, CgroupInfo, DeviceIo, Field, Limit, Millis, Reading, Sample};

const MAX_DEVICES: usize = 32;

#[derive(Debug)]
pub struct LatestReading {
    pub id: CgroupId,
    pub is_gone: bool,
    pub has_runtime_child: bool,
    pub reader: Reader,
    has_news: bool,
    /// The text of the last `cpu.stat`. An idle pod's needs no parsing.
    cpu_text: Vec<u8>,
    sample: Sample,
    devices: Vec<DeviceIo>,
    io: Ledger,
}

impl LatestReading {
    pub fn new(info: &CgroupInfo, inode: u64) -> Self {
        Self {
            id: info.id,
            is_gone: false,
            has_runtime_child: false,
            reader: Reader::new(info.path.clone(), inode),
            has_news: true,
            cpu_text: Vec::new(),
            sample: Sample::default(),
            devices: Vec::new(),
            io: Ledger::default(),
        }
    }

    pub fn reading(&self) -> &Reading {
        &self.sample.reading
    }

    /// 0 when it is unknown.
    pub fn value(&self, field: Field) -> u64 {
        self.reading().get(field).unwrap_or(0)
    }

    /// For a number that does not come from a read.
    pub fn set(&mut self, field: Field, value: Option<u64>) {
        self.has_news |= self.reading().get(field) != value;
        self.sample.reading.set(field, value);
    }

    /// Hands the numbers to the recorder, if any of them changed.
    pub fn report(&mut self, at: Millis, span: Millis, cx: &Context) {
        if std::mem::take(&mut self.has_news) {
            (self.sample.at, self.sample.span) = (at, span);
            cx.recorder.lock().observe(self.id, &self.sample);
        }
    }

    pub fn read(&mut self, file: File, cx: &mut Context) {
        if self.is_gone {
            return;
        }
        let spec = file.spec();
        let scope = self.read_side(file, Side::Scope, cx);
        let parsed = match spec.with_child {
            rule if self.has_runtime_child && rule != WithChild::Scope => {
                merge(rule, scope, self.read_side(file, Side::Child, cx))
            }
            _ => scope,
        };
        if self.is_gone || (spec.is_counter && parsed.is_none()) {
            return;
        }
        let values = parsed.unwrap_or_default().values;
        for (&field, value) in spec.fields.iter().zip(values) {
            let old = self.reading().limit(field);
            if value == old {
                continue;
            }
            if spec.is_counter && value < old && !is_wrap(field, old, value) {
                cx.health.backward_counters.add(u64::from(value.is_some()));
                continue;
            }
            self.sample.reading.set_limit(field, value);
            self.has_news = true;
        }
    }

    /// `None` if there is nothing to take from it.
    fn read_side(&mut self, file: File, side: Side, cx: &mut Context) -> Option<Parsed> {
        match self.reader.read(file, side, &mut cx.files) {
            Ok(text) => {
                if file == File::CpuStat && !self.has_runtime_child {
                    if self.cpu_text == text {
                        return None;
                    }
                    text.clone_into(&mut self.cpu_text);
                }
                let mut parsed = parse::parse(file.spec(), text);
                if parsed.is_damaged && cx.health.damaged_reads.add(1) {
                    tracing::warn!(
                        "a {} holds something unexpected; such reads are counted",
                        file.spec().name
                    );
                }
                if file == File::IoStat {
                    let totals = self.io.add(parse::devices(text)).into_iter().flatten();
                    for (value, total) in parsed.values.iter_mut().zip(totals) {
                        *value = Some(Limit::At(total));
                    }
                    let devices = || parse::devices(text).take(MAX_DEVICES);
                    if devices().next().is_some() && !devices().eq(self.devices.iter().copied()) {
                        self.devices.clear();
                        self.devices.extend(devices());
                        cx.recorder.lock().observe_devices(self.id, &self.devices);
                    }
                }
                return Some(parsed);
            }
            Err(Failure::Gone) => self.is_gone = true,
            Err(Failure::Missing) => {}
            Err(Failure::Failed(errno)) => {
                if cx.health.failed_reads.add(1) {
                    tracing::warn!(
                        "cannot read a {}: {}; such reads are counted",
                        file.spec().name,
                        errno.desc()
                    );
                }
            }
        }
        None
    }
}

/// The kernel's period counts are 32 bits wide.
fn is_wrap(field: Field, old: Option<Limit>, new: Option<Limit>) -> bool {
    matches!(
        field,
        Field::NrPeriods | Field::NrThrottled | Field::NrBursts
    ) && matches!((old, new), (Some(Limit::At(old)), Some(Limit::At(new))) if old - new > 1 << 31)
}

fn merge(rule: WithChild, scope: Option<Parsed>, child: Option<Parsed>) -> Option<Parsed> {
    let (Some(mut scope), Some(child)) = (scope, child) else {
        return scope.or(child);
    };
    match rule {
        WithChild::Higher => {
            scope
                .values
                .iter_mut()
                .zip(child.values)
                .for_each(|(value, other)| *value = other.max(*value));
            Some(scope)
        }
        WithChild::Scope => Some(scope),
        _ if child.values[0].is_none() => Some(scope),
        WithChild::Tighter if scope.values[0].is_some() && scope.values[0] < child.values[0] => {
            Some(scope)
        }
        WithChild::Tighter | WithChild::Child => Some(child),
    }
}
