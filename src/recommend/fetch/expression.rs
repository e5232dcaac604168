//! The PromQL for one read. It gives the same figures in Prometheus 2, Prometheus 3 and VictoriaMetrics.

use super::plan::{Fold, Read};
use super::store::Store;
use crate::recommend::labels::{Naming, OF_A_RUN};
use crate::recommend::series::Source;
use crate::recommend::window::{DAY, Slice, Window};
use crate::remote::prometheus::{When, promql};

/// The labels by which runtimes break their heaps and collections down.
const OF_A_POOL: &str =
    "id,pool,gc,action,cause,jvm_memory_pool_name,jvm_gc_name,jvm_gc_action,gc_heap_generation";

/// How many points of a slice a read gives. Reads of one grain can share a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grain {
    Step,
    Period,
    Slice,
}

impl Grain {
    pub fn of(fold: Fold) -> Self {
        use Fold::*;
        match fold {
            StepRate | StepRateIfMoving | StepRateIfNotable | StepMax | StepMaxIfPositive
            | StepMin | StepImages => Self::Step,
            PeriodMax | PeriodDisagreement => Self::Period,
            SliceMax | SliceLast | SliceIncrease | SliceChanges | SliceHistogram | SliceImages => {
                Self::Slice
            }
        }
    }

    fn length(self, window: Window, slice: Slice) -> i64 {
        match self {
            Self::Step => window.step,
            Self::Period => window.period(),
            Self::Slice => slice.length(),
        }
    }

    /// Thanos and VictoriaMetrics move a range's steps to multiples of the step, and would so leave
    /// out the newest minutes. So it is asked for this much later, with an offset that undoes that.
    pub fn delay(self, window: Window, slice: Slice) -> i64 {
        match self {
            Self::Slice => 0,
            _ => (-slice.to).rem_euclid(self.length(window, slice)),
        }
    }

    pub fn when(self, window: Window, slice: Slice) -> When {
        let step = self.length(window, slice);
        let points = match self {
            Self::Slice => return When::At(slice.to),
            Self::Step => slice.steps(step),
            // A slice need not be whole periods, and an overlap does these no harm.
            Self::Period => (slice.length() + step - 1) / step,
        };
        let last = slice.to + self.delay(window, slice);
        When::Every {
            step,
            first: last - (points - 1) * step,
            last,
        }
    }
}

/// `pods` are the matchers that choose the pods and the cluster.
pub fn selector(read: &Read, naming: Naming, pods: &str) -> String {
    let container = naming.container_label();
    let level = match (read.source, read.is_of_pod) {
        (Source::Cadvisor, true) => format!(r#"{container}="",image="""#),
        (Source::Cadvisor, false) => format!(r#"{container}!="",{container}!="POD""#),
        (Source::Application, _) | (_, true) => String::new(),
        // A container with no name known would pass for the agent's own, given its target's labels.
        (Source::Agent, false) if !read.metric.ends_with("_info") => {
            format!(r#"{container}!="",container_id="""#)
        }
        (_, false) => format!(r#"{container}!="""#),
    };
    promql::selector(read.metric, &[read.matchers, &level, pods])
}

pub struct Writer<'a> {
    pub window: Window,
    pub store: &'a Store,
    /// The pods are those of Jobs.
    pub is_batch: bool,
}

impl Writer<'_> {
    /// `max by` makes one series of a container that two jobs scrape, or that was restarted.
    pub fn expression(&self, read: &Read, selector: &str, slice: Slice) -> String {
        let grain = Grain::of(read.fold);
        let offset = match grain.delay(self.window, slice) {
            0 => String::new(),
            seconds => format!(" offset {seconds}s"),
        };
        let range = promql::range(grain.length(self.window, slice)) + &offset;
        let over = |function: &str| match read.source {
            // A pool with no maximum of its own shows -1.
            Source::Application => {
                format!("sum without ({OF_A_POOL}) ({function}({selector}{range}) > 0)")
            }
            _ => format!("{function}({selector}{range})"),
        };
        let labels = match read.fold {
            _ if read.is_of_pod => "",
            Fold::SliceHistogram => ",container,exported_container,le",
            Fold::SliceImages | Fold::StepImages => ",container,exported_container,image",
            _ => ",container,exported_container",
        };
        let by = |operator: &str, series: &str| {
            format!(
                "{operator} by (namespace,exported_namespace,pod,exported_pod{labels}) ({series})"
            )
        };
        // Outside the kubelet, cAdvisor can count each CPU apart.
        let whole = |rates: String| match read.source {
            Source::Cadvisor => format!("sum without (cpu) ({rates})"),
            _ => rates,
        };
        let rate = || by("max", &whole(self.rate(read.source, selector, &offset)));
        match read.fold {
            // Most of the server's work is compressing these digits.
            Fold::StepRate => format!("round({}, 0.0001)", rate()),
            Fold::StepRateIfMoving => rate() + " > 0",
            Fold::StepRateIfNotable => rate() + " > 0.01",
            Fold::SliceChanges => by("max", &over("changes")) + " > 0",
            Fold::StepMax | Fold::PeriodMax | Fold::SliceMax => by("max", &over("max_over_time")),
            Fold::StepMaxIfPositive => by("max", &over("max_over_time")) + " > 0",
            Fold::StepMin => by("min", &over("min_over_time")) + " > 0",
            Fold::SliceLast => by("max", &over("last_over_time")),
            Fold::StepImages | Fold::SliceImages => by("count", &over("last_over_time")),
            Fold::SliceIncrease => by("max", &over("increase")) + " > 0",
            Fold::SliceHistogram => by("max", &over("increase")),
            Fold::PeriodDisagreement => {
                let views = format!("sum without ({}) ({})", OF_A_RUN.join(","), over("rate"));
                format!("{} > 1.5 * {} + 0.01", by("max", &views), by("min", &views))
            }
        }
    }

    /// `rate` needs a few samples in a step, and spreads a two-minute job over all five minutes.
    fn rate(&self, source: Source, selector: &str, offset: &str) -> String {
        let step = self.window.step;
        let interval = self.store.scrape_intervals.get(&source);
        let interval = interval.copied().unwrap_or(DAY);
        if self.is_batch || 3 * interval > step {
            let reach = (step + interval).max(interval * 5 / 2);
            // Looking behind the range already adds one interval to it.
            if self.store.looks_behind {
                format!(
                    "irate({selector}{}{offset})",
                    promql::range(reach - interval)
                )
            } else {
                format!("irate({selector}{}{offset})", promql::range(reach))
            }
        } else if self.store.looks_behind {
            format!("rate({selector}[{step}s]{offset})")
        } else {
            format!("rate({selector}{}{offset})", promql::range(step))
        }
    }
}
