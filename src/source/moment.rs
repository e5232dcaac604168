//! The value of `--at`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, bail};
use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};

use crate::model::text;

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    At(Timestamp),
    /// By the local clock, with how long the minute or second that it names lasts.
    Clock(Time, SignedDuration),
    AfterStart(Duration),
    /// Before now, or before a recording's end.
    BeforeEnd(Duration),
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let clock = |format, seconds| {
            let time = Time::strptime(format, text).ok()?;
            Some(Self::Clock(time, SignedDuration::from_secs(seconds)))
        };
        let offset = match text.strip_prefix('-') {
            Some(length) => text::parse_duration(length).map(Self::BeforeEnd),
            None => text::parse_duration(text).map(Self::AfterStart),
        };
        // As the commands print a time.
        let printed = text.strip_suffix(" UTC").map(|time| format!("{time}Z"));
        let exact = printed.as_deref().unwrap_or(text);
        (exact.parse().ok().map(Self::At))
            .or_else(|| clock("%H:%M", 60))
            .or_else(|| clock("%H:%M:%S", 1))
            .or(offset.ok())
            .ok_or("expected a time such as 03:12, -6h or 2026-03-01T04:05:00Z, or, in a recording, 90s from its start")
    }
}

/// In a form that parses as the same.
impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::At(time) => write!(f, "{time:.3}"),
            Self::Clock(time, length) if length.as_secs() > 1 => {
                write!(f, "{}", time.strftime("%H:%M"))
            }
            Self::Clock(time, _) => write!(f, "{time}"),
            Self::AfterStart(offset) => write!(f, "{}ms", offset.as_millis()),
            Self::BeforeEnd(offset) => write!(f, "-{}ms", offset.as_millis()),
        }
    }
}

fn local_zone() -> anyhow::Result<TimeZone> {
    match (TimeZone::try_system(), std::env::var("TZ")) {
        (Ok(zone), _) => Ok(zone),
        // A container often has no zone at all, and its clock then shows UTC.
        (Err(_), Err(_)) => Ok(TimeZone::UTC),
        (Err(_), Ok(name)) if matches!(&*name, "" | "UTC") => Ok(TimeZone::UTC),
        (Err(_), Ok(name)) => bail!(
            "TZ is {name:?}, which is no time zone known here; mend it, or give --at a time such as 2026-03-01T04:05:00Z"
        ),
    }
}

impl Moment {
    pub fn before(self, now: Timestamp) -> anyhow::Result<Timestamp> {
        self.before_in(now, local_zone)
    }

    /// A time that names a minute or a second is taken at its end, so that what happened in it is seen.
    fn before_in(
        self,
        now: Timestamp,
        zone: impl Fn() -> anyhow::Result<TimeZone>,
    ) -> anyhow::Result<Timestamp> {
        let end_of = |start: Timestamp, length: SignedDuration| {
            let end = start.saturating_add(length - SignedDuration::from_millis(1))?;
            anyhow::Ok(end.min(now).max(start))
        };
        match self {
            Self::At(time) if time.subsec_nanosecond() == 0 => {
                end_of(time, SignedDuration::from_secs(1))
            }
            Self::At(time) => Ok(time),
            Self::Clock(time, length) => {
                let zone = zone()?;
                let today = zone.to_datetime(now).date();
                let mut starts = Vec::new();
                for day in [today, today.checked_sub(1.day())?] {
                    // When summer time ends, the clock shows an hour twice.
                    let shown = zone.to_ambiguous_timestamp(day.to_datetime(time));
                    starts.extend([shown.compatible()?, shown.later()?]);
                }
                let last = starts.into_iter().filter(|&start| start <= now).max();
                end_of(last.context("the clock has not shown that time")?, length)
            }
            Self::BeforeEnd(offset) => now.checked_sub(offset).context("--at is too long ago"),
            Self::AfterStart(offset) => {
                let offset = text::seconds(offset.as_secs_f64());
                bail!(
                    "only a recording has a start to count {offset} from; for a time ago, write --at -6h"
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_the_last_such_one_by_the_local_clock_and_includes_its_minute() {
        // Summer time began at 02:00 that night.
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let before = |text: &str, now: &str| {
            let moment = text.parse::<Moment>().unwrap();
            moment.before_in(now.parse().unwrap(), || Ok(zone.clone()))
        };
        let now = "2026-03-29T07:00:30Z";
        for (text, expected) in [
            ("03:12", "2026-03-29T01:12:59.999Z"),
            ("3:12:07", "2026-03-29T01:12:07.999Z"),
            ("23:50", "2026-03-28T22:50:59.999Z"),
            ("09:00", "2026-03-29T07:00:30Z"),
            ("2026-03-29 01:12:07 UTC", "2026-03-29T01:12:07.999Z"),
            ("-6h", "2026-03-29T01:00:30Z"),
            ("2026-03-29T01:12:07Z", "2026-03-29T01:12:07.999Z"),
            ("2026-03-29T01:12:07.25Z", "2026-03-29T01:12:07.25Z"),
        ] {
            assert_eq!(before(text, now).unwrap().to_string(), expected, "{text}");
            let again = text.parse::<Moment>().unwrap().to_string();
            assert_eq!(
                before(&again, now).unwrap().to_string(),
                expected,
                "{again}"
            );
        }
        // And it ended on this night, at 03:00.
        for (now, expected) in [("00:45", "00:30"), ("06:00", "01:30")] {
            let time = before("02:30", &format!("2026-10-25T{now}Z")).unwrap();
            assert_eq!(time.to_string(), format!("2026-10-25T{expected}:59.999Z"));
        }
        assert!(before("6h", now).is_err());
        assert!(
            ["25:00", "", "-", "noon"]
                .iter()
                .all(|text| text.parse::<Moment>().is_err())
        );
    }
}
