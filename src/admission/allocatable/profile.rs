//! The providers' formulas for `kubeReserved`. docs/internals/admission.md gives their sources.

use serde::Serialize;

use super::{Amounts, Resource};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// Each tier's upper end, and its share in hundredths of a percent.
type Tiers = [(u64, u64)];
const CPU_MILLI: &Tiers = &[(1000, 600), (2000, 100), (4000, 50), (u64::MAX, 25)];
const AKS_CPU_MILLI: &Tiers = &[(1000, 600), (2000, 400), (4000, 200), (u64::MAX, 100)];
const MEMORY_BYTES: &Tiers = &[
    (4 * GIB, 2500),
    (8 * GIB, 2000),
    (16 * GIB, 1000),
    (128 * GIB, 600),
    (u64::MAX, 200),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    /// GKE node pools created on 1.36 or earlier: tiers of CPU and memory
    Gke,
    /// GKE node pools created on 1.37 or later, on Container-Optimized OS
    #[value(name = "gke-1.37")]
    #[serde(rename = "gke-1.37")]
    Gke137,
    /// The EKS AMIs: memory by --max-pods
    Eks,
    /// AKS from 1.29: memory by --max-pods
    Aks,
    /// A plain kubelet, which reserves only what the flags say
    Custom,
}

impl Profile {
    /// Why the kubelet's default for `maxPods` may be far off.
    pub fn max_pods_caveat(self) -> &'static str {
        match self {
            Self::Eks => {
                ", though on EKS the instance type decides, and a small one takes 17 or fewer"
            }
            Self::Aks => ", though on AKS the network plugin's default may be 30 or 250",
            Self::Gke | Self::Gke137 | Self::Custom => "",
        }
    }

    pub(super) fn kube_reserved(self, capacity: &Amounts, max_pods: u32) -> Amounts {
        let [cpu, memory, disk] = Resource::ALL.map(|resource| capacity.get(resource));
        let (cpu, memory, pods) = (cpu.unwrap_or(0), memory.unwrap_or(0), u64::from(max_pods));
        let gke_memory = if memory < GIB {
            255 * MIB
        } else {
            tiered(memory, MEMORY_BYTES)
        };
        let gke_disk = disk.map(|disk| (disk / 2).min(6 * GIB + share(disk, 3500)).min(100 * GIB));
        let (cpu, memory, disk) = match self {
            Self::Gke => (tiered(cpu, CPU_MILLI), gke_memory, gke_disk),
            Self::Gke137 => (
                tiered(cpu, CPU_MILLI).min(1000),
                gke_memory.min((15 * pods + 500) * MIB),
                gke_disk,
            ),
            Self::Eks => (tiered(cpu, CPU_MILLI), (11 * pods + 255) * MIB, Some(GIB)),
            Self::Aks => (
                tiered(cpu, AKS_CPU_MILLI),
                ((20 * pods + 50) * MIB).min(memory / 4),
                None,
            ),
            Self::Custom => return Amounts::default(),
        };
        let whole_mib = |bytes: u64| bytes / MIB * MIB;
        let amounts = [Some(cpu), Some(whole_mib(memory)), disk.map(whole_mib)];
        Amounts(
            Resource::ALL
                .into_iter()
                .zip(amounts)
                .filter_map(|(name, amount)| Some((name, amount?)))
                .collect(),
        )
    }
}

fn share(amount: u64, hundredths_of_percent: u64) -> u64 {
    (u128::from(amount) * u128::from(hundredths_of_percent) / 10_000) as u64
}

fn tiered(amount: u64, tiers: &Tiers) -> u64 {
    let starts = [0].into_iter().chain(tiers.iter().map(|&(end, _)| end));
    starts
        .zip(tiers)
        .map(|(start, &(end, rate))| share(amount.min(end).saturating_sub(start), rate))
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reserved(profile: Profile, capacity: &str, max_pods: u32) -> String {
        profile
            .kube_reserved(&capacity.parse().unwrap(), max_pods)
            .to_string()
    }

    #[test]
    fn aks_cpu_matches_its_published_table() {
        let table = [1, 2, 4, 8, 16, 32, 64].map(|cores| tiered(cores * 1000, AKS_CPU_MILLI));
        assert_eq!(table, [60, 100, 140, 180, 260, 420, 740]);
    }

    #[test]
    fn each_profile_has_its_own_memory_rule() {
        let node = "cpu=8,memory=16Gi,ephemeral-storage=300Gi";
        assert_eq!(
            reserved(Profile::Gke, node, 110),
            "cpu=90m,ephemeral-storage=100Gi,memory=2662Mi"
        );
        assert_eq!(
            reserved(Profile::Gke, "cpu=1,memory=600Mi", 110),
            "cpu=60m,memory=255Mi"
        );
        assert_eq!(
            reserved(Profile::Gke137, "cpu=416,memory=16Gi", 110),
            "cpu=1,memory=2150Mi"
        );
        assert_eq!(
            reserved(Profile::Eks, node, 58),
            "cpu=90m,ephemeral-storage=1Gi,memory=893Mi"
        );
        assert_eq!(reserved(Profile::Aks, node, 30), "cpu=180m,memory=650Mi");
        assert_eq!(
            reserved(Profile::Aks, "cpu=2,memory=4Gi", 70),
            "cpu=100m,memory=1Gi"
        );
    }
}
