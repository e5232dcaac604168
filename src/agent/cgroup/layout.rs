//! What a directory is, from its name and its parent.
//!
//! Classification runs from the top down and stops at a container. Whatever lies below one is
//! already in its totals, even if it repeats a kubepods path.

use std::sync::Arc;

use crate::model::Level;
use crate::model::kubelet::QosClass;

/// How deep a pod tree or a container is looked for. Rootless Podman needs 5, kind inside it 8.
pub const MAX_SEARCH_DEPTH: usize = 8;

/// The child in which crun runs a container's processes.
pub const RUNTIME_CHILD: &str = "container";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// Outside any pod tree. With no level it is only searched, not sampled.
    Outside {
        level: Option<Level>,
        depth: usize,
        within: Within,
    },
    Kubepods {
        within: Within,
    },
    Tier(QosClass),
    Pod {
        pod: PodKey,
        is_systemd: bool,
    },
    Container {
        pod: PodKey,
        id: Arc<str>,
    },
    /// crun's child of a Kubernetes container.
    RuntimeChild,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Within {
    Host,
    /// Talos keeps its services in plain directories.
    ServiceGroup,
    Service,
    /// A Docker or Podman container, by name. It may be a kind or k3d node.
    Container(Arc<str>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodKey {
    pub uid: Arc<str>,
    pub qos: QosClass,
}

impl Place {
    /// The place of the directory that `--cgroup-root` names.
    pub fn root(name: &str) -> Self {
        if is_kubepods(name) {
            return Self::Kubepods {
                within: Within::Host,
            };
        }
        Self::Outside {
            level: Some(Level::Root),
            depth: 0,
            within: Within::Host,
        }
    }

    pub fn level(&self) -> Option<Level> {
        match self {
            Self::Outside { level, .. } => *level,
            Self::Kubepods { .. } => Some(Level::Kubepods),
            Self::Tier(_) => Some(Level::Tier),
            Self::Pod { .. } => Some(Level::Pod),
            Self::Container { .. } => Some(Level::Container),
            Self::RuntimeChild => None,
        }
    }

    /// Whether a child named [`RUNTIME_CHILD`] holds this cgroup's limits.
    pub fn is_any_container(&self) -> bool {
        matches!(
            self,
            Self::Container { .. }
                | Self::Outside {
                    level: Some(Level::Service),
                    within: Within::Container(_),
                    ..
                }
        )
    }

    /// A kubelet with `--cgroup-root=/kubepods` makes its tree, limit and all, one level further
    /// down. The outer directory is then a plain slice. `children` are its children's names.
    pub fn unless_it_wraps_a_tree(self, children: impl FnOnce() -> Vec<String>) -> Self {
        let Self::Kubepods { within } = &self else {
            return self;
        };
        let children = children();
        let is_in_use = children.iter().any(|name| tier(name).is_some());
        if is_in_use || !children.iter().any(|name| is_kubepods(name)) {
            return self;
        }
        Self::Outside {
            level: (*within == Within::Host).then_some(Level::Slice),
            depth: 1,
            within: within.clone(),
        }
    }

    /// The place of this directory's child `name`, or `None` if it is of no interest.
    pub fn child(&self, name: &str) -> Option<Self> {
        match self {
            Self::Container { .. } => (name == RUNTIME_CHILD).then_some(Self::RuntimeChild),
            Self::RuntimeChild => None,
            _ if name.contains("conmon") => None,
            _ if name.contains(".slice:") => colon_form(name),
            Self::Outside { depth, within, .. } => outside(name, depth + 1, within),
            Self::Kubepods { .. } if is_kubepods(name) => Some(self.clone()),
            Self::Kubepods { .. } => tier(name)
                .map(Self::Tier)
                .or_else(|| pod(name, QosClass::Guaranteed)),
            Self::Tier(qos) => pod(name, *qos),
            // Under systemd, CRI-O leaves an empty stand-in of this name for the sandbox.
            Self::Pod {
                is_systemd: true, ..
            } if name.starts_with("crio-") && !name.ends_with(".scope") => None,
            Self::Pod { pod, .. } => Some(Self::Container {
                pod: pod.clone(),
                id: container_id(name)?.into(),
            }),
        }
    }
}

fn is_kubepods(name: &str) -> bool {
    matches!(name, "kubepods" | "kubepods.slice") || name.ends_with("-kubepods.slice")
}

fn outside(name: &str, depth: usize, within: &Within) -> Option<Place> {
    if is_kubepods(name) {
        return Some(Place::Kubepods {
            within: within.clone(),
        });
    }
    let is_leaf_unit = [".mount", ".socket", ".swap"]
        .iter()
        .any(|suffix| name.ends_with(suffix));
    if is_leaf_unit || depth > MAX_SEARCH_DEPTH || name == "init.scope" {
        return None;
    }
    let is_service = name.ends_with(".service");
    let (level, within) = match within {
        Within::Container(_) => (None, within.clone()),
        _ if container_id(name).is_some_and(|id| id.len() == 64) => {
            (Some(Level::Service), Within::Container(name.into()))
        }
        Within::Service => (None, Within::Service),
        _ if name.starts_with("user@") => (None, Within::Service),
        Within::ServiceGroup => (Some(Level::Service), Within::Service),
        Within::Host if is_service => (Some(Level::Service), Within::Service),
        Within::Host if depth > 1 => (None, Within::Host),
        Within::Host if matches!(name, "podruntime" | "system") => {
            (Some(Level::Slice), Within::ServiceGroup)
        }
        Within::Host => (Some(Level::Slice), Within::Host),
    };
    Some(Place::Outside {
        level,
        depth,
        within,
    })
}

fn tier(name: &str) -> Option<QosClass> {
    match name
        .strip_suffix(".slice")
        .unwrap_or(name)
        .rsplit('-')
        .next()?
    {
        "burstable" => Some(QosClass::Burstable),
        "besteffort" => Some(QosClass::BestEffort),
        _ => None,
    }
}

fn pod(name: &str, qos: QosClass) -> Option<Place> {
    let (uid, is_systemd) = match name.strip_suffix(".slice") {
        Some(unit) => (unit.rsplit_once("-pod")?.1.replace('_', "-"), true),
        None => (name.strip_prefix("pod")?.to_owned(), false),
    };
    let is_uid = !uid.is_empty()
        && uid
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    is_uid.then(|| Place::Pod {
        pod: PodKey {
            uid: uid.into(),
            qos,
        },
        is_systemd,
    })
}

/// The id in `<id>`, `crio-<id>`, `kata_<id>`, `cri-containerd-<id>.scope` and the like.
fn container_id(name: &str) -> Option<&str> {
    let id = name
        .strip_suffix(".scope")
        .unwrap_or(name)
        .rsplit(['-', '_'])
        .next()?;
    (id.len() >= 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
}

/// `<pod slice>:<runtime>:<id>`: a runtime on cgroupfs took systemd's notation for a directory name.
fn colon_form(name: &str) -> Option<Place> {
    let (slice, rest) = name.split_once(':')?;
    let id = container_id(rest.rsplit(':').next()?)?;
    let (above, _) = slice
        .rsplit_once("-pod")
        .filter(|(above, _)| above.contains("kubepods"))?;
    match pod(slice, tier(above).unwrap_or(QosClass::Guaranteed))? {
        Place::Pod { pod, .. } => Some(Place::Container { pod, id: id.into() }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(path: &str) -> Option<Place> {
        path.split('/')
            .try_fold(Place::root("cgroup"), |parent, name| parent.child(name))
    }

    #[test]
    fn services_and_host_containers_are_sampled_once() {
        let id = "ab".repeat(32);
        let level = |path: &str| place(path).and_then(|place| place.level());
        for service in [
            "system.slice/sshd.service".to_owned(),
            "system.slice/system-getty.slice/getty@tty1.service".to_owned(),
            "podruntime/kubelet".to_owned(),
            format!("docker/{id}"),
            format!("machine.slice/libpod-{id}.scope"),
            format!("user.slice/user-1000.slice/user@1000.service/user.slice/libpod-{id}.scope"),
        ] {
            assert_eq!(level(&service), Some(Level::Service), "{service}");
        }
        for inner in [
            "system.slice/udev.service/udev".to_owned(),
            format!("system.slice/docker-{id}.scope/system.slice/cron.service"),
            format!("machine.slice/libpod-conmon-{id}.scope"),
        ] {
            assert_eq!(level(&inner), None, "{inner}");
        }
    }

    #[test]
    fn a_pod_tree_inside_a_container_of_a_pod_is_not_entered() {
        let container = format!("kubepods/pod1/{}", "ab".repeat(32));
        assert_eq!(
            place(&container).and_then(|place| place.level()),
            Some(Level::Container)
        );
        assert_eq!(place(&format!("{container}/kubepods.slice")), None);
    }

    #[test]
    fn a_kubelet_with_its_own_root_has_its_tree_one_level_down() {
        let outer = |children: [&str; 2]| {
            let kubepods = place("kubepods").unwrap();
            kubepods.unless_it_wraps_a_tree(|| children.map(String::from).into())
        };
        let (wrapper, shared) = (
            outer(["cpu.stat", "kubepods"]),
            outer(["burstable", "kubepods"]),
        );
        assert_eq!(wrapper.level(), Some(Level::Slice));
        assert_eq!(shared.level(), Some(Level::Kubepods));
        for (outer, inner) in [(wrapper, "kubepods"), (shared, "kubepods-kubepods.slice")] {
            let pod = outer.child(inner).unwrap().child("pod1").unwrap();
            assert_eq!(pod.level(), Some(Level::Pod));
        }
    }

    #[test]
    fn the_root_may_be_kubepods_itself() {
        let tier = Place::root("kubelet-kubepods.slice").child("kubelet-kubepods-burstable.slice");
        assert_eq!(tier, Some(Place::Tier(QosClass::Burstable)));
    }
}
