//! The questions that a source answers.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;
use jiff::Timestamp;

use crate::model::{CgroupId, Coverage, Incident, IncidentKind, Period, Subject};

/// A stretch of time that ends at `end`, or at the source's moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub window: Duration,
    pub end: Option<Timestamp>,
}

/// Which cgroups. What is not given admits all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector {
    pub ids: Vec<CgroupId>,
    pub uid: Option<String>,
    pub namespace: Option<String>,
    pub pod: Option<String>,
    pub container: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SampleQuery {
    pub selector: Selector,
    pub span: Span,
    pub step: Duration,
}

#[derive(Clone, Debug, Default)]
pub struct IncidentQuery {
    /// Only its names count.
    pub selector: Selector,
    pub kind: Option<IncidentKind>,
    /// Only those with a higher id.
    pub after: Option<u64>,
    /// All that were going on in this time. Without it, the latest few hundred.
    pub span: Option<Span>,
}

pub struct Incidents {
    /// Oldest first.
    pub list: Vec<Incident>,
    pub coverage: Coverage,
}

impl Span {
    pub fn until(end: Timestamp, window: Duration) -> Self {
        Self {
            window,
            end: Some(end),
        }
    }

    pub fn last(window: Duration) -> Self {
        Self { window, end: None }
    }

    /// For a source whose moment is `now`.
    pub fn period(self, now: Timestamp) -> Period {
        let until = self.end.map_or(now, |end| end.min(now));
        let from = until.checked_sub(self.window).unwrap_or(Timestamp::MIN);
        Period {
            from: from.max(Timestamp::UNIX_EPOCH),
            until,
        }
    }
}

impl Selector {
    pub fn ids(ids: &[CgroupId]) -> Self {
        Self {
            ids: ids.to_vec(),
            ..Self::default()
        }
    }

    pub fn namespace(namespace: Option<&str>) -> Self {
        Self {
            namespace: namespace.map(String::from),
            ..Self::default()
        }
    }

    /// The most telling first, each under its name in the API.
    pub fn names(&self) -> [(&'static str, Option<&str>); 4] {
        [
            ("uid", self.uid.as_deref()),
            ("pod", self.pod.as_deref()),
            ("namespace", self.namespace.as_deref()),
            ("container", self.container.as_deref()),
        ]
    }

    pub fn first_name(&self) -> Option<&str> {
        self.names().into_iter().find_map(|(_, name)| name)
    }

    /// By its names alone.
    pub fn matches(&self, it: &Subject) -> bool {
        let own = [&it.uid, &it.pod, &it.namespace, &it.container];
        let mut pairs = self.names().into_iter().zip(own);
        pairs.all(|((_, wanted), own)| wanted.is_none() || wanted == own.as_deref())
    }

    pub fn admits(&self, id: CgroupId, subject: &Subject) -> bool {
        (self.ids.is_empty() || self.ids.contains(&id)) && self.matches(subject)
    }
}

impl IncidentQuery {
    /// Whatever its time.
    pub fn admits(&self, incident: &Incident) -> bool {
        self.after.is_none_or(|after| incident.id > after)
            && self.kind.is_none_or(|kind| kind == incident.kind)
            && self.selector.matches(&incident.subject)
    }
}

/// All incidents of `span`, from a source that gives only the newest of a period at a time.
pub async fn search_incidents(
    span: Span,
    coverage: Coverage,
    newest: impl AsyncFn(Period) -> anyhow::Result<Vec<Incident>>,
) -> anyhow::Result<Incidents> {
    let whole = span.period(coverage.until);
    let (mut rest, mut all) = (whole, BTreeMap::new());
    loop {
        let page = newest(rest).await?;
        let Some(oldest) = page.iter().map(|incident| incident.start).min() else {
            break;
        };
        ensure!(
            oldest <= rest.until,
            "it lists incidents from after the time that was asked for; check that this is a cgsight agent's address"
        );
        // A page may have ended among several that began at once.
        rest.until = match oldest < rest.until {
            true => oldest,
            false => oldest.checked_sub(Duration::from_millis(1))?,
        };
        all.extend((page.into_iter()).map(|it| ((it.start, it.id, it.kind.name()), it)));
    }
    Ok(Incidents {
        list: all.into_values().collect(),
        coverage: Coverage {
            thinned_until: coverage.thinned_until.filter(|_| !coverage.is_stored),
            ..coverage.up_to(whole.until)
        },
    })
}
