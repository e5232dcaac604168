//! Which families are exported.

use anyhow::bail;

use super::families::{FAMILIES, Family, Profile};
use crate::model::text;

/// For containers, pods and other cgroups, in the order of [`Family::profiles`].
pub const PREFIXES: [&str; 3] = ["cgsight_container_", "cgsight_pod_", "cgsight_cgroup_"];

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Metrics")]
pub struct SelectionArgs {
    /// How many metric families to export
    #[arg(
        long,
        env = "CGSIGHT_METRICS",
        value_name = "PROFILE",
        value_enum,
        default_value_t
    )]
    metrics: Profile,

    /// Families to add, by suffix (cpu_weight) or whole name (cgsight_pod_cpu_weight)
    #[arg(
        long,
        env = "CGSIGHT_ENABLE_METRICS",
        value_name = "NAMES",
        value_delimiter = ','
    )]
    enable_metrics: Vec<String>,

    /// Families to leave out, by suffix or whole name
    #[arg(
        long,
        env = "CGSIGHT_DISABLE_METRICS",
        value_name = "NAMES",
        value_delimiter = ','
    )]
    disable_metrics: Vec<String>,

    /// Also export cAdvisor's container_* names. Drop the kubelet's copies first, or an HPA sees double
    #[arg(long, env = "CGSIGHT_CADVISOR_NAMES", value_parser = clap::builder::BoolishValueParser::new())]
    cadvisor_names: bool,
}

#[derive(Clone, Debug)]
pub struct Selection {
    /// By family and level.
    enabled: Vec<[bool; 3]>,
    pub cadvisor_names: bool,
}

impl Selection {
    pub fn new(args: &SelectionArgs) -> anyhow::Result<Self> {
        let in_profile = |family: &Family| {
            family
                .profiles
                .map(|least| least.is_some_and(|least| least <= args.metrics))
        };
        let mut enabled: Vec<_> = FAMILIES.iter().map(in_profile).collect();
        for (names, is_on) in [(&args.enable_metrics, true), (&args.disable_metrics, false)] {
            for name in names
                .iter()
                .map(|name| name.trim())
                .filter(|name| !name.is_empty())
            {
                let level = PREFIXES.iter().position(|prefix| name.starts_with(prefix));
                let suffix = level.map_or(name, |level| &name[PREFIXES[level].len()..]);
                let Some(index) = FAMILIES.iter().position(|family| family.suffix == suffix) else {
                    let known: Vec<_> = FAMILIES.iter().map(|family| family.suffix).collect();
                    let guess = text::nearest(suffix, &known)
                        .map(|near| format!("did you mean {near:?}? "))
                        .unwrap_or_default();
                    bail!("there is no metric family {name:?}; {guess}docs/metrics.md lists them");
                };
                for at in (0..PREFIXES.len()).filter(|&at| level.is_none_or(|level| level == at)) {
                    enabled[index][at] = is_on && FAMILIES[index].profiles[at].is_some();
                }
            }
        }
        Ok(Self {
            enabled,
            cadvisor_names: args.cadvisor_names,
        })
    }

    pub fn families(&self, level: usize) -> impl Iterator<Item = &'static Family> {
        FAMILIES
            .iter()
            .zip(&self.enabled)
            .filter(move |(_, on)| on[level])
            .map(|(family, _)| family)
    }

    /// Whether `io.stat` feeds any series.
    pub fn exports_extras(&self) -> bool {
        let extras = ["io_read", "io_writ"];
        let is_extra =
            |family: &Family| extras.iter().any(|start| family.suffix.starts_with(start));
        self.cadvisor_names
            || (0..PREFIXES.len())
                .flat_map(|level| self.families(level))
                .any(is_extra)
    }
}
