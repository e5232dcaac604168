//! The next memory limit for a container that ran out, and the heap that goes with it.

use crate::analysis::sizing;
use crate::model::Variable;
use crate::model::runtime::{Declaration, Given, Launcher, Runtime, Unreachable};

/// What is known of the program in a container.
#[derive(Clone, Copy, Default)]
pub struct Program<'a> {
    pub runtime: Option<&'a Runtime>,
    pub declaration: Option<&'a Declaration>,
    /// Today's requests and limits.
    pub given: Given,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryStep {
    /// The request too, where it is a raise. Infinite for none.
    pub limit_bytes: f64,
    /// The heap to set with it. `None` leaves the runtime's setting as it is.
    pub heap_bytes: Option<f64>,
}

impl Program<'_> {
    /// After an OOM kill at a limit of this size.
    pub fn after_oom(&self, killed_at_bytes: f64) -> MemoryStep {
        self.step_between(
            killed_at_bytes,
            sizing::memory_limit_after_oom(killed_at_bytes),
        )
    }

    /// A raise of today's limit to at least this size.
    pub fn with_limit(&self, wanted_bytes: f64) -> MemoryStep {
        let today = self.given.limits.memory_bytes;
        self.step_between(today.map_or(wanted_bytes, |it| it as f64), wanted_bytes)
    }

    fn step_between(&self, old_bytes: f64, wanted_bytes: f64) -> MemoryStep {
        let mut step = MemoryStep {
            limit_bytes: wanted_bytes,
            heap_bytes: None,
        };
        let stated = |limit: f64| {
            let ceiling = self
                .runtime?
                .ceiling(&self.given.with_memory_limit(limit as u64));
            ceiling.filter(|ceiling| ceiling.setting.is_some() || ceiling.filled_bytes > 0)
        };
        let (Some(runtime), Some(before), Some(after)) =
            (self.runtime, stated(old_bytes), stated(step.limit_bytes))
        else {
            return step;
        };
        let (heap, fitting) = (
            before.bytes as f64,
            sizing::heap_under(runtime, step.limit_bytes),
        );
        if after.bytes == before.bytes {
            step.limit_bytes = step.limit_bytes.max(sizing::limit_for_heap(runtime, heap));
            // What is live has passed a soft ceiling, and the collector would work flat out to hold it.
            step.heap_bytes = Some(fitting).filter(|_| before.is_soft && heap < old_bytes);
        } else if !before.is_soft && after.bytes as f64 > fitting.max(heap) {
            // The heap would take nearly all of the raise, and it was not the heap that ran out.
            step.heap_bytes = Some(fitting.max(heap));
        }
        step
    }

    /// After the runtime ran out of heap. `None` if the heap's size is unknown.
    pub fn after_exhaustion(&self) -> Option<MemoryStep> {
        let runtime = self.runtime?;
        let ceiling = runtime.ceiling(&self.given)?;
        let today = self.given.limits.memory_bytes.unwrap_or(0) as f64;
        let wanted = sizing::heap_after_exhaustion(ceiling.bytes as f64);
        let with_setting = MemoryStep {
            limit_bytes: sizing::limit_for_heap(runtime, wanted).max(today),
            heap_bytes: Some(wanted.max(sizing::heap_under(runtime, today))),
        };
        let is_calculated = runtime.launcher == Some(Launcher::Paketo);
        let is_out_of_reach = self.declaration.is_some() && self.set_env(with_setting).is_err();
        Some(
            (self
                .heap_by_limit()
                .filter(|_| is_calculated || is_out_of_reach))
            .unwrap_or(with_setting),
        )
    }

    /// The limit that alone gives a heap which ran out its next size. `None` if the heap does not follow it.
    pub fn heap_by_limit(&self) -> Option<MemoryStep> {
        let runtime = self.runtime?;
        let wanted = sizing::heap_after_exhaustion(runtime.ceiling(&self.given)?.bytes as f64);
        let limit = runtime.limit_for_heap(wanted as u64, &self.given)?;
        Some(MemoryStep {
            limit_bytes: sizing::round_bytes(limit as f64)
                .max(sizing::limit_for_heap(runtime, wanted)),
            heap_bytes: None,
        })
    }

    /// A step after exhaustion must not undercut a larger heap that the image sets. That heap was
    /// no larger than the run's peak or, where none was seen, than the limit.
    pub fn above_unseen_setting(&self, step: MemoryStep, peak_bytes: Option<f64>) -> MemoryStep {
        let ceiling = self
            .runtime
            .and_then(|it| Some((it, it.ceiling(&self.given)?)));
        let (Some((runtime, _)), Some(heap)) =
            (ceiling.filter(|(_, it)| !it.is_certain), step.heap_bytes)
        else {
            return step;
        };
        let limit = self.given.limits.memory_bytes.map(|it| it as f64);
        match peak_bytes.map(sizing::memory_limit_past).or(limit) {
            Some(least) if least > heap => MemoryStep {
                limit_bytes: step.limit_bytes.max(sizing::limit_for_heap(runtime, least)),
                heap_bytes: Some(least),
            },
            _ => step,
        }
    }

    /// The variables that give the step its heap. Ask with the limit as it is once fitted.
    pub fn set_env(&self, step: MemoryStep) -> Result<Vec<Variable>, Unreachable> {
        let (Some(runtime), Some(heap)) = (self.runtime, step.heap_bytes) else {
            return Ok(Vec::new());
        };
        let mut after = self.given;
        after.limits.memory_bytes = step
            .limit_bytes
            .is_finite()
            .then_some(step.limit_bytes as u64);
        (self.declaration.ok_or(Unreachable::Unread)?).set_heap(runtime, heap as u64, &after)
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::analysis::sizing::MIB;

    /// The limit in MiB, and the variable's new value.
    fn next(container: serde_json::Value, limit: f64, is_killed: bool) -> (f64, String) {
        let declaration = Declaration::deserialize(container).unwrap();
        let program = Program {
            runtime: Some(&declaration.runtime(None).unwrap()),
            declaration: Some(&declaration),
            given: Given::default().with_memory_limit((limit * MIB) as u64),
        };
        let step = match is_killed {
            true => program.after_oom(limit * MIB),
            false => program.after_exhaustion().unwrap(),
        };
        let values = program
            .set_env(step)
            .unwrap()
            .into_iter()
            .map(|it| it.value);
        (step.limit_bytes / MIB, values.collect())
    }

    #[test]
    fn a_kill_gets_a_limit_that_the_heap_fits_in() {
        let killed = |name, value, limit| {
            next(
                json!({"env": [{"name": name, "value": value}]}),
                limit,
                true,
            )
        };
        assert_eq!(
            killed("JAVA_OPTS", "-Xms1g -Xmx1g", 512.0),
            (1400.0, String::new())
        );
        assert_eq!(
            killed("JAVA_OPTS", "-Xmx256m", 512.0),
            (768.0, String::new())
        );
        assert_eq!(
            killed("JDK_JAVA_OPTIONS", "-XX:MaxRAMPercentage=90", 1024.0),
            (1536.0, "-XX:MaxRAMPercentage=75.0".into())
        );
        assert_eq!(
            killed("GOMEMLIMIT", "120MiB", 128.0),
            (256.0, "230MiB".into())
        );
    }

    #[test]
    fn a_full_heap_doubles_by_its_setting_or_else_by_the_limit() {
        assert_eq!(
            next(json!({"command": ["java"]}), 512.0, false),
            (512.0, "-Xmx352m".into())
        );
        assert_eq!(
            next(json!({"image": "node"}), 512.0, false),
            (690.0, "--max-old-space-size=515".into())
        );
        assert_eq!(
            next(json!({"image": "node", "envFrom": [{}]}), 512.0, false),
            (1050.0, String::new())
        );
    }
}
