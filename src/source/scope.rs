//! Which pods a question is about.

use super::target::Target;
use crate::analysis::explain::TargetPod;
use crate::model::{Pod, Subject};

/// As the user gave it.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub namespace: Option<String>,
    pub all_namespaces: bool,
    pub node: Option<String>,
    pub target: Option<Target>,
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub namespace: Option<String>,
    pub target: Option<Target>,
}

impl Scope {
    /// Every pod of every node, or of one.
    pub fn of_node(node: Option<String>) -> Self {
        Self {
            node,
            all_namespaces: true,
            ..Self::default()
        }
    }

    /// `default_namespace` is the kubeconfig's, which does not apply to a named node.
    pub fn filter(&self, default_namespace: Option<&str>) -> Filter {
        let default = default_namespace.filter(|_| self.node.is_none());
        let namespace = self.namespace.as_deref().or(default);
        Filter {
            namespace: namespace.filter(|_| !self.all_namespaces).map(String::from),
            target: self.target.clone(),
        }
    }
}

impl Filter {
    pub fn admits_target(&self, pod: &TargetPod) -> bool {
        match (&self.target, &pod.workload, &pod.pod) {
            (Some(target), Some(workload), None) => {
                self.admits_namespace(pod.subject.namespace.as_deref())
                    && target.matches_named(&pod.subject, workload)
            }
            _ => self.admits(&pod.subject, pod.pod.as_deref()),
        }
    }

    /// `pod` is the named pod's spec, if that is still known.
    pub fn admits(&self, subject: &Subject, pod: Option<&Pod>) -> bool {
        self.admits_namespace(subject.namespace.as_deref())
            && self.target.as_ref().is_none_or(|target| match pod {
                Some(pod) => target.matches(pod),
                None => target.matches_name(subject),
            })
    }

    pub fn admits_pod(&self, pod: &Pod) -> bool {
        self.admits_namespace(Some(&pod.namespace))
            && self.target.as_ref().is_none_or(|t| t.matches(pod))
    }

    pub fn admits_namespace(&self, namespace: Option<&str>) -> bool {
        self.namespace.is_none() || self.namespace.as_deref() == namespace
    }
}
