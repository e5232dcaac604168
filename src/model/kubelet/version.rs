//! What depends on the kubelet's version.

/// The 37 of `v1.37.2-gke.100`.
pub fn minor(version: &str) -> Option<u32> {
    let rest = version.trim_start_matches('v').strip_prefix("1.")?;
    let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok()
}

/// Whether huge pages are taken off `memory.available`. `HugepageAwareEviction` is taken to be at its default.
pub fn evicts_without_huge_pages(minor: u32) -> bool {
    minor >= 37
}

/// Whether a pod with resources of its own gets a `memory.high`.
pub fn throttles_whole_pods(minor: u32) -> bool {
    minor >= 37
}

#[cfg(test)]
mod tests {
    #[test]
    fn providers_add_to_the_version() {
        for version in ["v1.37.0", "v1.37.2-gke.1325000", "1.37+", "v1.37.1+k3s1"] {
            assert_eq!(super::minor(version), Some(37), "{version}");
        }
        assert_eq!(super::minor("unknown"), None);
    }
}
