//! The words for what a finding advises. They are made last, from the numbers that were fitted.

use super::finding::{Finding, Raise, SetOn, Step};
use crate::admission::objects::Side;
use crate::model::text::{count, cpu_amount, size};

impl Raise {
    /// `None` if fitting took its number away.
    fn in_words(self, finding: &Finding) -> Option<String> {
        let (side, resource) = self.value();
        let amount = finding.set.get(side, resource);
        if amount.is_none() && finding.wanted.get(side, resource).is_some() {
            return None;
        }
        let show =
            |amount: f64| resource.pick(cpu_amount(amount), resource.quantity(amount).to_string());
        let with = |lead: &str| amount.map_or(String::new(), |it| format!("{lead}{}", show(it)));
        let (to, attempt) = (with(" to "), with("; try "));
        let request = match finding.set.get(Side::Requests, resource) {
            None => String::new(),
            request if request == amount => ", and request the same".to_owned(),
            Some(request) => format!(", and request {}", show(request)),
        };
        let is_pods = finding.set_on == SetOn::Pod;
        let [the, its] = if is_pods {
            ["the pod's"; 2]
        } else {
            ["the", "its"]
        };
        let high = "Memory QoS puts memory.high between the request and the limit, and sets none when they are equal";
        let fairly = "or remove it: requests alone share a busy node fairly";
        Some(match self {
            Self::LimitAfterKill => format!(
                "Raise {the} memory limit{attempt}{request}. The kill hides how much it wanted, \
                 so check the peak afterwards."
            ),
            Self::LimitForHeadroom => format!("Raise {the} memory limit{to}{request}."),
            Self::LimitForHeap => {
                format!("Raise {the} memory limit{to}{request}, to make room for a larger heap.")
            }
            Self::RequestForHeap => {
                format!("Raise its memory request{to}, which covers that heap.")
            }
            Self::ExclusiveCpus => format!(
                "Give it more CPUs: raise its CPU limit{to}. Only a whole number stays exclusive."
            ),
            Self::LimitForReclaim => format!("Raise {the} memory limit{attempt}{request}."),
            Self::LimitPastHigh => format!("Raise {its} memory limit{to}{request}: {high}."),
            Self::RequestPastHigh => format!("Raise {its} memory request{to}: {high}."),
            Self::RequestForPeak => format!(
                "Size it by the peak: request{}, and do not lower the limit to fit the graph.",
                with(" ")
            ),
            Self::RequestAgainstKill => format!(
                "Raise its memory request{to}, which covers what it used: the kernel and the \
                 kubelet spare a pod by what it requests."
            ),
            Self::RequestAgainstEviction => format!(
                "Raise its memory request{to}, which covers what it used: pods above their \
                 request are evicted first."
            ),
            Self::CpuLimit => format!("Raise {its} CPU limit{to}, {fairly}."),
            Self::CpuLimitByAStep => format!("Raise {its} CPU limit{to} and ask again, {fairly}."),
            Self::CpuLimitForProbe => format!("Raise {its} CPU limit{to}, or remove it."),
            Self::CpuRequestForRoom => {
                format!("Raise its CPU request{to}, so that it is scheduled where there is room.")
            }
            Self::CpuRequestForWeight => format!(
                "Raise its CPU request{to}: the request sets its weight against its neighbours."
            ),
        })
    }
}

impl Finding {
    /// Writes `advice` anew.
    pub(super) fn word(&mut self) {
        self.advice = in_words(self);
    }
}

fn in_words(finding: &Finding) -> Vec<String> {
    // Their values hold the user's other flags, so only a patch has them.
    let names = Vec::from_iter(finding.set_env.iter().map(|it| &*it.name)).join(" and ");
    let with_variables =
        |what: &str| (!names.is_empty()).then(|| format!("Give it {what}, through {names}."));
    let sentence = |step: &Step| match step {
        Step::Raise(raise) => raise.in_words(finding),
        Step::Fitted(note) => Some(note.in_words(&finding.wanted.in_words())),
        Step::SetHeap(bytes) => with_variables(&format!("a heap of {}", size(*bytes))),
        Step::SetThreads(threads) => with_variables(&count(*threads as usize, "thread")),
        Step::StaysGuaranteed => Some(format!(
            "The pod is Guaranteed, and stays so only if request and limit are equal: set {}.",
            finding.set.in_words()
        )),
        Step::PodMakesRoom => Some(format!(
            "The pod's own resources must make room for that: set its {}.",
            finding.pod_set.in_words()
        )),
        Step::Say(text) => Some(text.clone()),
    };
    finding.steps.iter().filter_map(sentence).collect()
}
