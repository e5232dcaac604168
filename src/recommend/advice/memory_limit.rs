//! Whether a memory limit may follow the measurements, which depends on what the program makes of it.

use super::heap::Heaped;
use super::limiter::{Limiter, Sizes, Stays};
use super::{Warning, WarningKind};
use crate::analysis::sizing;
use crate::model::runtime::Name;

impl Limiter<'_> {
    /// `measured` is what a program that ignores its limit would get.
    pub fn decide(
        &self,
        measured: Sizes,
        is_held: bool,
        reasons: &mut Vec<String>,
        warnings: &mut Vec<Warning>,
    ) -> Sizes {
        let today = self.history.current.memory_limit;
        let heaped = Heaped::of(self);
        let measured = heaped
            .as_ref()
            .map_or(measured, |it| it.within_reach(measured));
        let outcome = match heaped {
            Some(heaped) if is_held => Ok(heaped.without_cut(measured)),
            Some(heaped) => heaped.size(measured),
            None if is_held || today.is_some_and(|today| measured.limit > Some(today)) => {
                Ok((measured, None))
            }
            None => self.without_ceiling(measured).map(|sizes| (sizes, None)),
        };
        let (mut sizes, reason) = outcome.unwrap_or_else(|cause| {
            let stays = if today.is_some() {
                "The limit stays"
            } else {
                "It gets no limit"
            };
            let sizes = Sizes {
                limit: today,
                heap: None,
                ..measured
            };
            let (Stays::Because(clause) | Stays::OutOfReach(clause)) = &cause;
            let reason = format!("{stays}, because {clause}.");
            if matches!(cause, Stays::OutOfReach(_)) && self.subject.declaration.is_some() {
                warnings.push(WarningKind::Heap.says(&reason));
            }
            (sizes, Some(reason))
        });
        sizes.request = sizes.request.min(sizes.limit.unwrap_or(f64::MAX));
        reasons.extend(reason);
        sizes
    }

    fn without_ceiling(&self, measured: Sizes) -> Result<Sizes, Stays> {
        let runtime = self.subject.runtime.ok_or("its runtime is unknown")?;
        if let Some(cause) = self.other_reader() {
            return Err(cause.into());
        }
        let need = match (runtime.name, runtime.buffers_bytes) {
            (Name::Postgresql, _) => {
                return Err("PostgreSQL's speed is the cache that it allows".into());
            }
            (Name::Redis, None) => return Err("no --maxmemory shows how far Redis may grow".into()),
            // A save forks, and writes meanwhile can copy all of the data.
            (Name::Redis, Some(most)) => Some(self.with_headroom(2.0 * self.peak.max(most as f64))),
            (Name::Go | Name::Forking | Name::Native, _) => measured.limit,
            (name, _) => return Err(format!("{} would size its heap from it", name.title()).into()),
        };
        let limit = need.map(|limit| self.with_cache(limit));
        let is_new = limit != self.history.current.memory_limit;
        let heap = limit
            .filter(|_| runtime.name == Name::Go && is_new)
            .map(|it| sizing::heap_under(&runtime, it));
        let sizes = Sizes {
            limit,
            heap,
            ..measured
        };
        // GOMEMLIMIT is a safety net here, and the limit is right without it.
        Ok(Sizes {
            heap: heap.filter(|_| self.reach(sizes).is_ok()),
            ..sizes
        })
    }
}
