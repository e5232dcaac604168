//! What the view asks of an agent.

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;

use super::rows::{self, Figures, Row};
use crate::client::{AgentClient, Filter, Span};
use crate::model::{CgroupId, Incident, Series, Slowdown, Snapshot};

/// CPU use is the mean of the three whole seconds within this.
const RECENT: Duration = Duration::from_secs(4);
const SECOND: Duration = Duration::from_secs(1);
use crate::model::WINDOW;

/// One node at one moment.
pub struct Frame {
    pub snapshot: Rc<Snapshot>,
    pub time: Timestamp,
    pub rows: Vec<Row>,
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
    agent: &AgentClient,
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
    let cgroups = rows::candidates(&snapshot, filter);
    let ids: Vec<CgroupId> = cgroups.iter().map(|cgroup| cgroup.id).collect();
    let recent = agent
        .samples(&ids, Span::until(time, RECENT), SECOND)
        .await?;
    let past = if time < snapshot.time {
        Some((
            agent
                .samples(&ids, Span::until(time, WINDOW), 3 * SECOND)
                .await?,
            agent.incidents(&[("kind", Some("oom"))]).await?,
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
    })
}

pub async fn charts(agent: &AgentClient, request: ChartRequest) -> anyhow::Result<Charts> {
    let mut charts = Charts {
        series: agent
            .samples(&request.ids, request.span, request.step)
            .await?,
        ..Charts::default()
    };
    if let Some((subject, &latest)) = request.timeline_of.as_ref().zip(request.ids.last()) {
        charts.slowdown = agent.cause(latest, request.span).await?;
        charts.incidents = agent.incidents(&[("pod", subject.pod.as_deref())]).await?;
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
