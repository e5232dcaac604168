//! The lab's kubelet, with other settings for one test.

use serde_json::Value;

use super::{lab, minutes, wait_until};

/// The settings are put back when this is dropped.
pub struct Kubelet;

impl Kubelet {
    /// Restarts it with its configuration edited by this sed script.
    pub fn reconfigure(sed_script: &str) -> Self {
        super::turn::take();
        lab::ssh(&format!(
            "sed -i.saved '{sed_script}' /etc/kubernetes/kubelet.yaml"
        ));
        let kubelet = Self;
        Self::restart();
        kubelet
    }

    /// Its /stats/summary, or null while it is starting.
    pub fn summary() -> Value {
        serde_json::from_str(&lab::ssh(
            "curl -sk https://127.0.0.1:10250/stats/summary || true",
        ))
        .unwrap_or_default()
    }

    fn restart() {
        lab::ssh("systemctl restart kubelet");
        wait_until("the kubelet to take pods again", minutes(3), || {
            !Self::summary().is_null()
                && lab::kubectl_json(&["get", "node", lab::NODE])["spec"]["taints"].is_null()
        });
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        lab::ssh("cd /etc/kubernetes && mv kubelet.yaml.saved kubelet.yaml");
        Self::restart();
    }
}
