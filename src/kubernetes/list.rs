//! Listing objects a page at a time.

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::api_error::answer;

const PAGE_SIZE: &str = "250";

/// What to list: `Listing::of("apps/v1", "deployments").within(Some("shop"))`.
#[derive(Clone, Copy, Default)]
pub struct Listing<'a> {
    api_version: &'a str,
    plural: &'a str,
    namespace: Option<&'a str>,
    labels: &'a str,
    fields: &'a str,
}

impl<'a> Listing<'a> {
    pub fn of(api_version: &'a str, plural: &'a str) -> Self {
        Self {
            api_version,
            plural,
            ..Self::default()
        }
    }

    /// `None` is the whole cluster.
    pub fn within(self, namespace: Option<&'a str>) -> Self {
        Self { namespace, ..self }
    }

    pub fn with_labels(self, labels: &'a str) -> Self {
        Self { labels, ..self }
    }

    pub fn with_fields(self, fields: &'a str) -> Self {
        Self { fields, ..self }
    }

    fn url(&self, continue_token: &str) -> String {
        let root = match self.api_version.contains('/') {
            true => "apis",
            false => "api",
        };
        let scope = self.namespace.map(|name| format!("/namespaces/{name}"));
        let parameters = [
            ("labelSelector", self.labels),
            ("fieldSelector", self.fields),
            ("limit", PAGE_SIZE),
            ("continue", continue_token),
        ];
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()))
            .finish();
        let (version, scope, plural) = (self.api_version, scope.unwrap_or_default(), self.plural);
        format!("/{root}/{version}{scope}/{plural}?{query}")
    }

    fn failure(&self) -> String {
        match self.namespace {
            Some(name) => format!("cannot list {} in namespace {name}", self.plural),
            None => format!("cannot list {}", self.plural),
        }
    }
}

/// The API server's rule, which also keeps a name from changing a request's path.
pub fn check_namespace_name(name: &str) -> anyhow::Result<()> {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    ensure!(
        (1..=63).contains(&name.len())
            && name.bytes().all(is_allowed)
            && name.trim_matches('-') == name,
        "{name:?} is not a namespace's name: up to 63 of a-z, 0-9 and -, with no - at either end"
    );
    Ok(())
}

/// Visits every object. A refusal by the server is an [`super::ApiError`] in the error's chain.
pub async fn list<T: DeserializeOwned>(
    client: &kube::Client,
    listing: Listing<'_>,
    mut visit: impl FnMut(T) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Page<T> {
        items: Option<Vec<T>>,
    }
    list_pages(client, listing, |json| {
        let page: Page<T> = serde_json::from_str(json)?;
        page.items.into_iter().flatten().try_for_each(&mut visit)
    })
    .await
}

/// As [`list`], for a reader that takes each page's JSON whole.
pub async fn list_pages(
    client: &kube::Client,
    listing: Listing<'_>,
    mut visit: impl FnMut(&str) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Page {
        metadata: kube::core::ListMeta,
    }
    listing.namespace.map_or(Ok(()), check_namespace_name)?;
    let pages = async {
        let mut token = String::new();
        loop {
            let request = http::Request::get(listing.url(&token)).body(Vec::new())?;
            let json = answer(client.request_text(request)).await?;
            let page: Page = serde_json::from_str(&json).context("the answer is not a list")?;
            visit(&json)?;
            match page.metadata.continue_.filter(|next| !next.is_empty()) {
                None => return Ok(()),
                Some(next) => {
                    ensure!(next != token, "the server sends the same page again");
                    token = next;
                }
            }
        }
    };
    pages.await.with_context(|| listing.failure())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_is_named_by_a_dns_label() {
        for good in ["a", "kube-system", "0x", &"a".repeat(63)] {
            assert!(check_namespace_name(good).is_ok(), "{good}");
        }
        for bad in ["", "Shop", "a.b", "../nodes", "-a", "a-", &"a".repeat(64)] {
            assert!(check_namespace_name(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn selectors_and_tokens_are_escaped() {
        let listing = Listing::of("apps/v1", "daemonsets").within(Some("shop"));
        assert_eq!(
            listing.with_labels("a/b=c").url("x&y"),
            "/apis/apps/v1/namespaces/shop/daemonsets?labelSelector=a%2Fb%3Dc&limit=250&continue=x%26y"
        );
        assert_eq!(Listing::of("v1", "pods").url(""), "/api/v1/pods?limit=250");
    }
}
