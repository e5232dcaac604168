//! What a node of a given size leaves for pods, once reservations and eviction thresholds are taken.

mod profile;
mod reported;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, bail};
use serde::Serialize;

pub use profile::Profile;
pub use reported::Reported;

use crate::model::quantity::Quantity;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Cpu,
    Memory,
    Storage,
}

impl Resource {
    pub const ALL: [Self; 3] = [Self::Cpu, Self::Memory, Self::Storage];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::Storage => "ephemeral-storage",
        }
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name.trim())
    }

    /// Millicores or bytes.
    pub fn amount(self, text: &str) -> anyhow::Result<u64> {
        let quantity: Quantity = text.parse()?;
        let amount = if self == Self::Cpu {
            quantity.milli_value()
        } else {
            quantity.value()
        };
        if self != Self::Cpu && (1..1024).contains(&amount) {
            bail!(
                "{text} is {} bytes; give a unit, such as Mi or Gi",
                quantity.as_f64()
            );
        }
        u64::try_from(amount)
            .ok()
            .context("it must not be negative")
    }

    fn quantity(self, amount: u64) -> Quantity {
        let amount = i64::try_from(amount).unwrap_or(i64::MAX);
        if self == Self::Cpu {
            Quantity::from_milli(amount)
        } else {
            Quantity::from_bytes(amount)
        }
    }

    fn signal(self) -> Option<&'static str> {
        match self {
            Self::Cpu => None,
            Self::Memory => Some("memory.available"),
            Self::Storage => Some("nodefs.available"),
        }
    }
}

/// Millicores or bytes of each resource, written as the kubelet's flags are: `cpu=500m,memory=1Gi`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amounts(pub BTreeMap<Resource, u64>);

impl Amounts {
    pub fn get(&self, resource: Resource) -> Option<u64> {
        self.0.get(&resource).copied()
    }

    /// These, each replaced by that of `others` if it has one.
    pub fn with(&self, others: &Self) -> Self {
        Self(
            self.0
                .iter()
                .chain(&others.0)
                .map(|(&it, &amount)| (it, amount))
                .collect(),
        )
    }

    fn as_quantities(&self) -> BTreeMap<&'static str, Quantity> {
        self.0
            .iter()
            .map(|(resource, &amount)| (resource.name(), resource.quantity(amount)))
            .collect()
    }
}

impl FromStr for Amounts {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let read = |pair: &str| {
            let (name, amount) = pair
                .split_once('=')
                .context("expected a list such as cpu=500m,memory=1Gi")?;
            let resource = Resource::named(name)
                .context("the resources are cpu, memory and ephemeral-storage")?;
            Ok((resource, resource.amount(amount)?))
        };
        text.split(',')
            .map(read)
            .collect::<anyhow::Result<_>>()
            .map(Self)
    }
}

impl fmt::Display for Amounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = self
            .as_quantities()
            .into_iter()
            .map(|(name, amount)| format!("{name}={amount}"));
        f.write_str(&pairs.collect::<Vec<_>>().join(","))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Threshold {
    Amount(Quantity),
    Percent(f64),
}

impl Threshold {
    fn of(self, capacity: u64) -> u64 {
        match self {
            Self::Amount(amount) => amount.value() as u64,
            // The kubelet takes these two to mean "off".
            Self::Percent(0.0 | 100.0) => 0,
            Self::Percent(percent) => (capacity as f64 * percent / 100.0) as u64,
        }
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Amount(amount) => amount.fmt(f),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

/// Hard eviction thresholds: `memory.available<100Mi,nodefs.available<10%`, or the same with `=`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Eviction(BTreeMap<&'static str, Threshold>);

const SIGNALS: [&str; 6] = [
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "pid.available",
];

impl Eviction {
    fn kubelet_defaults() -> Self {
        Self(BTreeMap::from([
            (
                "memory.available",
                Threshold::Amount(Quantity::from_bytes(100 << 20)),
            ),
            ("nodefs.available", Threshold::Percent(10.0)),
            ("nodefs.inodesFree", Threshold::Percent(5.0)),
            ("imagefs.available", Threshold::Percent(15.0)),
            ("imagefs.inodesFree", Threshold::Percent(5.0)),
        ]))
    }
}

impl FromStr for Eviction {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let read = |pair: &str| {
            let (name, value) = pair
                .split_once(['<', '='])
                .context("expected a list such as memory.available=100Mi")?;
            let signal = SIGNALS.into_iter().find(|&signal| signal == name.trim());
            let signal =
                signal.with_context(|| format!("the signals are {}", SIGNALS.join(", ")))?;
            let threshold = match value.trim().strip_suffix('%').map(str::parse) {
                Some(Ok(percent @ 0.0..=100.0)) => Threshold::Percent(percent),
                Some(_) => bail!("a percentage must be a number from 0 to 100"),
                None => Threshold::Amount(value.parse()?),
            };
            if matches!(threshold, Threshold::Amount(amount) if !amount.is_positive()) {
                bail!("a threshold must be above zero; write 0% to switch it off");
            }
            Ok((signal, threshold))
        };
        text.split(',')
            .map(read)
            .collect::<anyhow::Result<_>>()
            .map(Self)
    }
}

/// A node's size and its kubelet's settings.
#[derive(Debug)]
pub struct Node {
    pub capacity: Amounts,
    pub huge_page_bytes: u64,
    pub max_pods: u32,
    pub kube_reserved: Amounts,
    pub system_reserved: Amounts,
    eviction: Eviction,
}

/// How many of one pod fit, and which resources (or `pods`) allow no more.
#[derive(Debug, PartialEq, Serialize)]
pub struct Fit {
    pub pods: u64,
    pub limited_by: Vec<&'static str>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KubeletConfiguration {
    api_version: &'static str,
    kind: &'static str,
    max_pods: u32,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    kube_reserved: BTreeMap<&'static str, Quantity>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    system_reserved: BTreeMap<&'static str, Quantity>,
    /// Complete, since the kubelet switches off each signal that a configuration leaves out.
    eviction_hard: BTreeMap<&'static str, String>,
}

impl Node {
    /// Providers reserve by the machine's `nominal` size, which is above the `capacity` that it reports.
    pub fn new(profile: Profile, nominal: &Amounts, capacity: Amounts, max_pods: u32) -> Self {
        Self {
            kube_reserved: profile.kube_reserved(nominal, max_pods),
            huge_page_bytes: 0,
            system_reserved: Amounts::default(),
            eviction: Eviction::kubelet_defaults(),
            capacity,
            max_pods,
        }
    }

    /// Books as kube-reserved whatever a real node withholds beyond the default thresholds.
    pub fn reserve_to_leave(&mut self, allocatable: &Amounts) {
        for (&resource, &wanted) in &allocatable.0 {
            self.kube_reserved.0.remove(&resource);
            let left = |node: &Self| node.allocatable().get(resource).unwrap_or(0);
            if let Some(signal) = resource.signal().filter(|_| left(self) < wanted) {
                self.eviction.0.insert(signal, Threshold::Percent(0.0));
            }
            let withheld = left(self).saturating_sub(wanted);
            self.kube_reserved
                .0
                .extend((withheld > 0).then_some((resource, withheld)));
        }
    }

    pub fn huge_pages(&self) -> Amounts {
        Amounts(BTreeMap::from([(Resource::Memory, self.huge_page_bytes)]))
    }

    pub fn set_thresholds(&mut self, eviction: Eviction) {
        self.eviction.0.extend(eviction.0);
    }

    pub fn eviction_thresholds(&self) -> Amounts {
        let threshold = |(&resource, &capacity): (&Resource, &u64)| {
            Some((
                resource,
                self.eviction.0.get(resource.signal()?)?.of(capacity),
            ))
        };
        Amounts(self.capacity.0.iter().filter_map(threshold).collect())
    }

    pub fn allocatable(&self) -> Amounts {
        let parts = [
            &self.kube_reserved,
            &self.system_reserved,
            &self.eviction_thresholds(),
            &self.huge_pages(),
        ];
        let left = |(&resource, &capacity): (&Resource, &u64)| {
            (
                resource,
                parts
                    .iter()
                    .filter_map(|part| part.get(resource))
                    .fold(capacity, u64::saturating_sub),
            )
        };
        Amounts(self.capacity.0.iter().map(left).collect())
    }

    /// On an empty node, with `requests` for each pod.
    pub fn fit(&self, requests: &Amounts) -> Fit {
        let room = |(&resource, &left): (&Resource, &u64)| {
            Some((resource.name(), left.checked_div(requests.get(resource)?)?))
        };
        let mut bounds: Vec<(&str, u64)> = self.allocatable().0.iter().filter_map(room).collect();
        bounds.push(("pods", self.max_pods.into()));
        let pods = bounds.iter().map(|&(_, count)| count).min().unwrap_or(0);
        Fit {
            pods,
            limited_by: bounds
                .iter()
                .filter(|&&(_, count)| count == pods)
                .map(|&(name, _)| name)
                .collect(),
        }
    }

    pub fn kubelet_configuration(&self) -> KubeletConfiguration {
        KubeletConfiguration {
            api_version: "kubelet.config.k8s.io/v1beta1",
            kind: "KubeletConfiguration",
            max_pods: self.max_pods,
            kube_reserved: self.kube_reserved.as_quantities(),
            system_reserved: self.system_reserved.as_quantities(),
            eviction_hard: self
                .eviction
                .0
                .iter()
                .map(|(&signal, value)| (signal, value.to_string()))
                .collect(),
        }
    }
}
