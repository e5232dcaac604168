//! A pod or workload as kubectl users name it: `web-0`, `pod/web-0`, `deploy/web`.

use std::fmt;
use std::str::FromStr;

use crate::analysis::explain::Workload;
use crate::model::{Pod, Subject, text};

/// Each kind, and its short name.
const KINDS: [(&str, &str); 7] = [
    ("Pod", "po"),
    ("Deployment", "deploy"),
    ("StatefulSet", "sts"),
    ("DaemonSet", "ds"),
    ("ReplicaSet", "rs"),
    ("Job", "job"),
    ("CronJob", "cj"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    kind: String,
    name: String,
}

fn short_name(workload_type: &str) -> Option<&'static str> {
    let mut owners = KINDS.into_iter().skip(1);
    owners.find_map(|(kind, short)| (kind == workload_type).then_some(short))
}

/// `deploy/web`, if a target can name such a workload.
pub fn spelling(workload: &Workload) -> Option<String> {
    Some(format!("{}/{}", short_name(&workload.kind)?, workload.name))
}

impl From<Workload> for Target {
    fn from(Workload { kind, name }: Workload) -> Self {
        Self { kind, name }
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (given, name) = text.split_once('/').unwrap_or(("pod", text));
        let word = given.split('.').next().unwrap_or_default().to_lowercase();
        let is_named = |&(kind, short): &(&str, &str)| {
            word == short
                || [&*word, word.strip_suffix('s').unwrap_or_default()]
                    .contains(&&*kind.to_lowercase())
        };
        match KINDS.into_iter().find(is_named) {
            Some((kind, _)) if !name.is_empty() && !name.contains('/') => Ok(Self {
                kind: kind.to_owned(),
                name: name.to_owned(),
            }),
            _ => Err(
                "expected POD or KIND/NAME, with a kind of pod, deploy, sts, ds, \
             rs, job or cronjob; give a namespace with -n"
                    .into(),
            ),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let of = if self.pod_name().is_some() {
            ""
        } else {
            "pod of "
        };
        write!(f, "{of}{} {:?}", self.kind.to_lowercase(), self.name)
    }
}

impl Target {
    pub fn pod_name(&self) -> Option<&str> {
        (self.kind == "Pod").then_some(&self.name)
    }

    /// The names of all its pods begin with this. Kubernetes shortens a longer stem.
    pub fn stem(&self) -> String {
        format!("{:.40}", self.name)
    }

    pub fn matches(&self, pod: &Pod) -> bool {
        self.is_of(&pod.name, &pod.uid, &pod.workload_type, &pod.workload)
    }

    /// For a pod that is gone, whose workload an incident names.
    pub fn matches_named(&self, subject: &Subject, workload: &Workload) -> bool {
        let [name, uid] = [&subject.pod, &subject.uid].map(|it| it.as_deref().unwrap_or_default());
        self.is_of(name, uid, &workload.kind, &workload.name)
    }

    fn is_of(&self, name: &str, uid: &str, workload_type: &str, workload: &str) -> bool {
        match (&*self.kind, workload_type) {
            ("Pod", _) => name == self.name || uid == self.name,
            // A pod's workload is the top of its owners; the one between shows only in its name.
            ("ReplicaSet", "Deployment") | ("Job", "CronJob") => self.generated(name) == Some(1),
            (kind, _) => kind == workload_type && workload == self.name,
        }
    }

    /// For a pod that is gone, of which only the name is left.
    pub fn matches_name(&self, subject: &Subject) -> bool {
        let name = subject.pod.as_deref().unwrap_or_default();
        match &*self.kind {
            "Pod" => name == self.name || subject.uid.as_deref() == Some(&self.name),
            "Deployment" | "CronJob" => self.generated(name) == Some(2),
            _ => self.generated(name) == Some(1),
        }
    }

    /// How many generated parts follow this workload's name. Kubernetes generates no vowels.
    fn generated(&self, pod_name: &str) -> Option<usize> {
        let suffix = pod_name.strip_prefix(&self.name)?.strip_prefix('-')?;
        (!suffix.contains(['a', 'e', 'i', 'o', 'u'])).then(|| suffix.split('-').count())
    }

    /// "no pod "x" in namespace "y"; did you mean …?", from the pods that there are.
    pub fn not_found<'a>(
        &self,
        namespace: Option<&str>,
        pods: impl Iterator<Item = &'a Pod>,
    ) -> String {
        let place = namespace
            .map(|namespace| format!(" in namespace {namespace:?}"))
            .unwrap_or_default();
        let spellings = pods.flat_map(|pod| {
            let owner = short_name(&pod.workload_type)
                .map(|short| (&*pod.workload, format!("{short}/{}", pod.workload)));
            let elsewhere = namespace
                .filter(|&asked| asked != &*pod.namespace)
                .map(|_| format!(" -n {}", pod.namespace));
            let both = owner
                .into_iter()
                .chain([(&*pod.name, pod.name.to_string())]);
            both.map(move |(name, spelling)| {
                (name, spelling + elsewhere.as_deref().unwrap_or_default())
            })
        });
        let spellings: Vec<(&str, String)> = spellings.collect();
        let begins_so = || {
            spellings
                .iter()
                .find(|(name, _)| name.starts_with(&self.name))
        };
        let closest =
            text::nearest_by(&self.name, spellings.iter().map(|it| (it.0, it))).or_else(begins_so);
        let hint =
            closest.map(|(_, spelling)| format!(" (did you mean {}?)", text::printable(spelling)));
        format!("no {self}{place}{}", hint.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::node_report::fixture::Node;

    fn web() -> Pod {
        let pod = Node::new().add("web-7d4b9c6f5-x2x8z", 0, 0, 0).clone();
        Pod {
            workload: "web".into(),
            workload_type: "Deployment".into(),
            ..pod
        }
    }

    #[test]
    fn kubectl_spellings_find_the_same_pod() {
        let matches = |text: &str| text.parse::<Target>().unwrap().matches(&web());
        for text in [
            "deploy/web",
            "deployments/web",
            "Deployment.apps/web",
            "rs/web-7d4b9c6f5",
            "po/web-7d4b9c6f5-x2x8z",
        ] {
            assert!(matches(text), "{text}");
        }
        assert!(
            !["web", "sts/web", "deploy/we", "rs/web"]
                .into_iter()
                .any(matches)
        );
        assert!(
            ["", "deploy/", "default/web", "pod/a/b"]
                .iter()
                .all(|text| text.parse::<Target>().is_err())
        );
    }

    #[test]
    fn a_deleted_pod_is_known_by_its_generated_name() {
        let named = |pod: &str| Subject {
            pod: Some(pod.into()),
            ..Subject::default()
        };
        let target: Target = "deploy/web".parse().unwrap();
        assert!(target.matches_name(&named("web-7d4b9c6f5-x2x8z")));
        assert!(!target.matches_name(&named("web-cache-0")));
    }

    #[test]
    fn a_near_miss_gets_a_suggestion() {
        let message = "web"
            .parse::<Target>()
            .unwrap()
            .not_found(Some("shop"), [&web()].into_iter());
        assert_eq!(
            message,
            r#"no pod "web" in namespace "shop" (did you mean deploy/web -n default?)"#
        );
    }
}
