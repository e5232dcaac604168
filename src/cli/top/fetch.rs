//! What the view asks of an agent.

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;

use super::rows::{self, Figures, Row};
use crate::analysis::explain::Unseen;
use crate::model::{CgroupId, Incident, IncidentKind, Series, Slowdown, Snapshot, WINDOW};
use crate::source::{Filter, IncidentQuery, Node, Selector, Span};

/// CPU use is the mean of the three whole seconds within this.
const RECENT: Duration = Duration::from_secs(4);
const SECOND: Duration = Duration::from_secs(1);

/// One node at one moment.
pub struct Frame {
    pub snapshot: Rc<Snapshot>,
    pub time: Timestamp,
    pub rows: Vec<Row>,
    /// The times within its trailing window that were not watched, in words.
    pub gaps: Vec<String>,
}

/// The samples behind what is on the screen.
#[derive(Clone, Debug, PartialEq)]
pub struct ChartRequest {
    pub ids: Vec<CgroupId>,
    pub span: Span,
    pub step: Duration,
    /// For a timeline: whose incidents and cause to fetch as well.
    pub timeline_of: Option<crate::model::Subject>,
}

#[derive(Default)]
pub struct Charts {
    pub request: Option<ChartRequest>,
    pub series: Vec<Series>,
    pub incidents: Vec<Incident>,
    pub slowdown: Option<Slowdown>,
}

/// The present or, given the snapshot that was paused on, a moment up to its time.
pub async fn frame(
    agent: &Node,
    filter: &Filter,
    paused: Option<(Rc<Snapshot>, Timestamp)>,
) -> anyhow::Result<Frame> {
    let (snapshot, time) = match paused {
        Some(paused) => paused,
        None => agent
            .snapshot()
            .await
            .map(|snapshot| (snapshot.time, snapshot))
            .map(|(time, s)| (Rc::new(s), time))?,
    };
    let gaps = Unseen::gaps_within(WINDOW, &snapshot)?;
    let kills = IncidentQuery {
        kind: Some(IncidentKind::Oom),
        ..IncidentQuery::default()
    };
    let cgroups = rows::candidates(&snapshot, filter);
    let ids: Vec<CgroupId> = cgroups.iter().map(|cgroup| cgroup.id).collect();
    let recent = agent
        .samples_of(&ids, Span::until(time, RECENT), SECOND)
        .await?;
    let past = if time < snapshot.time {
        Some((
            agent
                .samples_of(&ids, Span::until(time, WINDOW), 3 * SECOND)
                .await?,
            agent.incidents(&kills).await?.list,
        ))
    } else {
        None
    };
    let past = past
        .as_ref()
        .map(|(windows, ooms)| (&windows[..], &ooms[..]));
    let rows = rows::build(
        &snapshot,
        &cgroups,
        &Figures {
            time,
            recent: &recent,
            past,
        },
    );
    Ok(Frame {
        snapshot,
        time,
        rows,
        gaps,
    })
}

pub async fn charts(agent: &Node, request: ChartRequest) -> anyhow::Result<Charts> {
    let mut charts = Charts {
        series: agent
            .samples_of(&request.ids, request.span, request.step)
            .await?,
        ..Charts::default()
    };
    if let Some((subject, &latest)) = request.timeline_of.as_ref().zip(request.ids.last()) {
        charts.slowdown = agent.cause_of(latest, request.span).await?;
        let selector = Selector {
            pod: subject.pod.as_deref().map(String::from),
            ..Selector::default()
        };
        let query = IncidentQuery {
            selector,
            ..IncidentQuery::default()
        };
        charts.incidents = agent.incidents(&query).await?.list;
        charts.incidents.retain(|incident| {
            rows::identity(&incident.subject) == rows::identity(subject)
                && Some(incident.start) <= request.span.end
        });
    }
    Ok(Charts {
        request: Some(request),
        ..charts
    })
}
