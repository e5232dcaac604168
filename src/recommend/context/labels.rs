//! The labels of workloads, for choosing some of them and for totals.

use std::collections::{BTreeMap, HashMap};

use super::from_metrics::latest;
use crate::analysis::advice::patch::CONTROLLERS;
use crate::recommend::fetch::{Fetcher, Listing};
use crate::recommend::labels::own;
use crate::recommend::series::Pod;
use crate::recommend::window::{DAY, Slice};
use crate::recommend::workload::Workload;

/// One term of a selector, as kubectl takes it: `key=value`, `key!=value`, `key` or `!key`.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    pub key: String,
    value: Option<String>,
    is_negated: bool,
}

impl std::str::FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, value, is_negated) = match text.split_once('=') {
            Some((key, value)) => {
                let value = Some(value.strip_prefix('=').unwrap_or(value).trim());
                (key.trim_end_matches('!'), value, key.ends_with('!'))
            }
            None => (text.trim_start_matches('!'), None, text.starts_with('!')),
        };
        let expected = |_| "expected key=value, key!=value, key or !key, with commas between";
        Ok(Self {
            key: parse_key(key).map_err(expected)?,
            value: value.map(str::to_owned),
            is_negated,
        })
    }
}

impl Requirement {
    pub fn is_met_by(&self, value: Option<&str>) -> bool {
        let is_equal = self.value.as_deref().is_none_or(|it| Some(it) == value);
        (value.is_some() && is_equal) != self.is_negated
    }
}

pub fn parse_key(text: &str) -> Result<String, String> {
    let key = text.trim();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    let is_valid = !key.is_empty() && key.chars().all(is_allowed);
    let expected = "expected a Kubernetes label, such as team or app.kubernetes.io/part-of";
    is_valid.then(|| key.into()).ok_or(expected.into())
}

/// The label under which kube-state-metrics shows a key: `costCenter` is `label_cost_center`.
fn as_metric_label(key: &str) -> String {
    let mut label = String::from("label_");
    let mut follows_word = false;
    for c in key.chars() {
        if follows_word && c.is_ascii_uppercase() {
            label.push('_');
        }
        follows_word = c.is_ascii_lowercase() || c.is_ascii_digit();
        let plain = Some(c.to_ascii_lowercase()).filter(char::is_ascii_alphanumeric);
        label.push(plain.unwrap_or('_'));
    }
    label
}

/// The wanted labels of pods, controllers and namespaces.
#[derive(Default)]
pub struct Labels(HashMap<Workload, BTreeMap<String, String>>);

impl Labels {
    pub fn insert(&mut self, object: &Workload, key: &str, value: &str) {
        if !value.is_empty() {
            let labels = self.0.entry(object.clone()).or_default();
            labels.entry(key.into()).or_insert_with(|| value.into());
        }
    }

    pub fn has_any(&self, key: &str) -> bool {
        self.0.values().any(|labels| labels.contains_key(key))
    }

    /// The workload's own label, or else its pods', or else its namespace's.
    pub fn value(&self, workload: &Workload, pods: &[Pod], key: &str) -> Option<&str> {
        let namespace = &workload.namespace;
        let of = |object: &Workload| self.0.get(object)?.get(key).map(String::as_str);
        let of_pod = |pod: &Pod| {
            let value = of(&Workload::new(namespace, "Pod", &pod.name))?;
            Some((pod.last_slice(), value))
        };
        of(workload)
            .or_else(|| Some(pods.iter().filter_map(of_pod).max()?.1))
            .or_else(|| of(&Workload::new(namespace, "Namespace", namespace)))
    }

    /// Adds what kube-state-metrics shows of `keys`.
    pub async fn read(&mut self, fetcher: &Fetcher<'_>, keys: &[&str], end: i64) {
        let controllers = CONTROLLERS.iter().map(|controller| controller.kind);
        for kind in controllers.chain(["Pod", "Namespace"]) {
            let name = kind.to_lowercase();
            for key in keys {
                let label = as_metric_label(key);
                let listing = Listing {
                    metric: &format!("kube_{name}_labels"),
                    matchers: &format!(r#"{label}!="""#),
                    name: &name,
                    labels: &label,
                };
                // A nightly job's pod is long gone, but a label that was changed counts as it is now.
                for piece in [
                    latest(end),
                    Slice {
                        from: end - DAY,
                        to: end,
                    },
                ] {
                    for series in fetcher.list(listing, piece).await {
                        let object =
                            Workload::new(own(&series, "namespace"), kind, own(&series, &name));
                        self.insert(&object, key, series.label(&label));
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_read_as_kubectl_reads_them() {
        let verdicts = |text: &str| {
            let requirement: Requirement = text.parse().unwrap();
            [Some("a"), Some("b"), None].map(|value| requirement.is_met_by(value))
        };
        assert_eq!(verdicts("team=a"), [true, false, false]);
        assert_eq!(verdicts("team==a"), [true, false, false]);
        assert_eq!(verdicts("team!=a"), [false, true, true]);
        assert_eq!(verdicts("team"), [true, true, false]);
        assert_eq!(verdicts("!team"), [false, false, true]);
        assert!("team in (a)".parse::<Requirement>().is_err());
        assert_eq!(as_metric_label("x.io/costCenter"), "label_x_io_cost_center");
    }
}
