//! Getting a request to a server: by URL, or to an agent through the API server's port-forward.

pub mod agent_pods;
pub mod connection;
pub mod http;
mod port_forward;
pub mod prometheus_pods;
pub mod tls;

use std::path::Path;

use anyhow::Context;

use crate::model::text;

/// The text of a token or PEM file, which was given with `flag`.
pub fn read_flag_file(path: &Path, flag: &str) -> anyhow::Result<String> {
    std::fs::File::open(path)
        .and_then(|file| text::read_text_limited(file, 4 << 20))
        .with_context(|| format!("cannot read {flag} {}", path.display()))
}
