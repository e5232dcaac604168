//! Who may ask an agent for what. The probes are open to all.

use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};

use http::StatusCode;

use super::credentials::{Rotating, Token};

#[derive(Default)]
pub struct Access {
    /// Asked of everyone, for all data. It takes the place of the other two.
    pub token: Option<Rotating<Token>>,
    /// Asked for `/metrics`, except through a port-forward.
    pub metrics_token: Option<MetricsToken>,
    /// The API and the page answer only through a port-forward.
    pub is_api_local: bool,
}

pub enum MetricsToken {
    File(Rotating<Token>),
    /// Nobody is admitted until it has been fetched.
    Fetched(Arc<Mutex<Option<Token>>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    Metrics,
    Data,
    /// The page's files, which hold no data.
    Page,
}

/// A port-forward connects from loopback to the same address, inside the pod. A service mesh's
/// sidecar also connects from loopback, but to the pod's address, or from 127.0.0.6.
pub fn is_port_forward(peer: IpAddr, local: IpAddr) -> bool {
    local.is_loopback() && peer == local
}

impl Access {
    /// `authorization` is the header's value.
    pub fn check(
        &self,
        wanted: Wanted,
        is_port_forward: bool,
        authorization: &str,
    ) -> Result<(), (StatusCode, &'static str)> {
        match (&self.token, &self.metrics_token, wanted) {
            (Some(token), ..) if wanted == Wanted::Page || token.get().admits(authorization) => {
                Ok(())
            }
            (Some(_), ..) => Err((
                StatusCode::UNAUTHORIZED,
                "this agent needs its token, as Authorization: Bearer TOKEN",
            )),
            _ if is_port_forward => Ok(()),
            (_, Some(token), Wanted::Metrics) if !token.admits(authorization) => Err((
                StatusCode::UNAUTHORIZED,
                "/metrics needs its token, as Authorization: Bearer TOKEN; docs/security.md says where it is",
            )),
            (.., Wanted::Data | Wanted::Page) if self.is_api_local => Err((
                StatusCode::FORBIDDEN,
                "the API and the page answer only through a port-forward; use kubectl port-forward, or give the agent a bearer token",
            )),
            _ => Ok(()),
        }
    }
}

impl MetricsToken {
    fn admits(&self, authorization: &str) -> bool {
        match self {
            Self::File(token) => token.get().admits(authorization),
            Self::Fetched(token) => {
                let token = token.lock().unwrap_or_else(PoisonError::into_inner);
                token.as_ref().is_some_and(|it| it.admits(authorization))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sidecar_is_no_port_forward() {
        for (peer, local, expected) in [
            ("127.0.0.1", "127.0.0.1", true),
            ("::1", "::1", true),
            ("127.0.0.6", "10.244.0.8", false),
            ("127.0.0.6", "127.0.0.1", false),
            ("127.0.0.1", "10.244.0.8", false),
            ("10.244.0.8", "10.244.0.8", false),
        ] {
            let found = is_port_forward(peer.parse().unwrap(), local.parse().unwrap());
            assert_eq!(found, expected, "{peer} to {local}");
        }
    }
}
