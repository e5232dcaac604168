//! When each node's agent was scraped.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::LONGEST_INTERVAL;
use super::store::{Store, equal};
use crate::model::{Coverage, Lack, Period};
use crate::remote::prometheus::{When, promql};

/// Over a longer time, scrapes are counted in steps, and a gap shorter than one goes unnoticed.
const MOST_RAW_SECONDS: i64 = 2 * 3600;
const MOST_STEPS: i64 = 1000;
/// Every agent exports it.
const ALWAYS: &str = "build_info";

impl Store {
    pub async fn coverage(&self, node: &str) -> anyhow::Result<Coverage> {
        let watched = self.kept.watched.once(self.watched()).await?;
        Ok(Coverage {
            lacks: vec![Lack::PodStatus, Lack::Episodes, Lack::Timelines],
            ..Coverage::of(watched.get(node).into_iter().flatten().copied(), self.at)
        })
    }

    async fn watched(&self) -> anyhow::Result<BTreeMap<String, Vec<Period>>> {
        let of_node = equal("node", self.question.node.as_deref());
        let mut watched = self.times_of(ALWAYS, &of_node).await?;
        // A store may have been told to keep only the pods' series.
        if (self.nodes().await?.iter()).any(|node| !watched.contains_key(node)) {
            let of_pods = self.times_of("pod_oom_incidents_total", &self.in_scope);
            for (node, periods) in of_pods.await? {
                watched.entry(node).or_insert(periods);
            }
        }
        Ok(watched)
    }

    async fn times_of(
        &self,
        name: &str,
        matchers: &str,
    ) -> anyhow::Result<BTreeMap<String, Vec<Period>>> {
        let reach = self.question.reach.as_secs() as i64 + 2 * LONGEST_INTERVAL;
        let (selector, last) = (self.selector(name, matchers), self.horizon());
        let length = reach + (last - self.at.as_second()).max(0);
        let step = (length / MOST_STEPS).max(LONGEST_INTERVAL);
        let is_raw = self.question.reach.as_secs() as i64 <= MOST_RAW_SECONDS;
        let answer = if is_raw {
            let scrapes = format!("{selector}{}", promql::range(length));
            self.ask(&scrapes, When::At(last)).await?
        } else {
            let scrapes = format!(
                "count by (node) (count_over_time({selector}{}))",
                promql::range(step)
            );
            // Some stores move the steps to multiples of their length.
            let last = (last / step + 1) * step;
            let first = last - (length / step + 2) * step;
            self.ask(&scrapes, When::Every { step, first, last })
                .await?
        };
        let mut watched = BTreeMap::<_, Vec<_>>::new();
        for series in answer {
            let times = Vec::from_iter(series.points.iter().map(|point| point.at));
            let periods = match is_raw {
                true => of_scrapes(&times, self.at.as_second()),
                false => times.iter().map(|&end| (end - step, end)).collect(),
            };
            let time = |second| Timestamp::from_second(second).unwrap_or_default();
            let periods = periods.into_iter().map(|(from, until)| Period {
                from: time(from),
                until: time(until),
            });
            watched
                .entry(series.label("node").to_owned())
                .or_default()
                .extend(periods);
        }
        Ok(watched)
    }
}

/// One scrape that is missed is no gap, since the next one's counters and peaks make up for it.
fn of_scrapes(times: &[i64], asked: i64) -> Vec<(i64, i64)> {
    let mut intervals = Vec::from_iter(times.windows(2).map(|pair| pair[1] - pair[0]));
    intervals.sort_unstable();
    let usual = intervals
        .get(intervals.len() / 2)
        .copied()
        .unwrap_or(LONGEST_INTERVAL / 2);
    let longest = (usual * 5 / 2).clamp(5, LONGEST_INTERVAL + 5);
    let mut periods: Vec<(i64, i64)> = Vec::new();
    for &time in times {
        match periods.last_mut().filter(|last| time - last.1 <= longest) {
            Some(last) => last.1 = time,
            None => periods.push((time, time)),
        }
    }
    if let Some(last) = periods.last_mut().filter(|last| asked - last.1 <= longest) {
        last.1 = last.1.max(asked + 1);
    }
    periods
}

#[cfg(test)]
mod tests {
    #[test]
    fn several_missed_scrapes_are_a_gap_and_one_is_not() {
        let times = [0, 30, 60, 120, 150, 300, 330, 360];
        assert_eq!(super::of_scrapes(&times, 400), [(0, 150), (300, 401)]);
        assert_eq!(super::of_scrapes(&times, 500), [(0, 150), (300, 360)]);
    }
}
