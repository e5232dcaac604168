//! The token for `/metrics`, from a Secret that the pod cannot mount because it is in another namespace.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context;
use k8s_openapi::api::core::v1::Secret;

use crate::http::server::credentials::Token;
use crate::kubernetes;

const RETRY: Duration = Duration::from_secs(10);
const REFRESH: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub struct TokenSecret {
    pub namespace: String,
    pub name: String,
}

impl TokenSecret {
    /// A failure leaves the last token in force.
    pub async fn follow(self, api: kube::Config, token: Arc<Mutex<Option<Token>>>) {
        let mut has_warned = false;
        loop {
            let fetched = self.fetch(api.clone()).await;
            let has_failed = fetched.is_err();
            match fetched {
                Ok(new) => *token.lock().unwrap_or_else(PoisonError::into_inner) = Some(new),
                Err(_) if has_warned => {}
                Err(error) => tracing::warn!(
                    "cannot read the token for /metrics from the Secret {}/{}: {error:#}",
                    self.namespace,
                    self.name
                ),
            }
            has_warned = has_failed;
            tokio::time::sleep(if has_failed { RETRY } else { REFRESH }).await;
        }
    }

    async fn fetch(&self, api: kube::Config) -> anyhow::Result<Token> {
        let secrets = kube::Api::<Secret>::namespaced(api.try_into()?, &self.namespace);
        let secret = kubernetes::answer(secrets.get(&self.name)).await?;
        let bytes = secret.data.and_then(|mut data| data.remove("token"));
        (bytes.and_then(|bytes| Token::new(str::from_utf8(&bytes.0).ok()?)))
            .context("its key `token` must hold one token, with no spaces")
    }
}
