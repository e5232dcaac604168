//! The HTTP client for agents and for Prometheus. Only the way that it connects differs.

use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytes::Bytes;
use http::Uri;
use http::header::CONTENT_ENCODING;
use http_body_util::Full;
use hyper_util::rt::TokioExecutor;
use percent_encoding::percent_decode_str;

use super::tls::TlsOptions;
use crate::kubernetes::dial::{self, Connector, Proxy, Stream};
use crate::kubernetes::proxy;
use crate::model::text;

pub type HttpClient = hyper_util::client::legacy::Client<Connector, Full<Bytes>>;

/// A client whose connections come from `open`.
pub fn client<F>(open: impl Fn(Uri) -> F + Send + Sync + 'static) -> HttpClient
where
    F: Future<Output = anyhow::Result<Stream>> + Send + 'static,
{
    hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build(dial::connector(open))
}

/// A client that connects to the host of each URL, through `HTTPS_PROXY` where that applies.
pub fn direct_client(tls: Arc<TlsOptions>) -> HttpClient {
    client(move |url| {
        let tls = Arc::clone(&tls);
        async move {
            if url.scheme_str() != Some("https") {
                return dial::dial(url, None).await;
            }
            let proxy = match proxy::from_environment(&url)? {
                Some(url) => Some(Proxy {
                    url,
                    tls: tls.config(true)?,
                }),
                None => None,
            };
            let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
            let stream = dial::dial(url.clone(), proxy).await?;
            tls.connect(stream, Some(host)).await
        }
    })
}

/// A server's address as a user gives it: a URL, or a host and port.
#[derive(Debug, PartialEq)]
pub struct Address {
    /// Without the login or a final slash, so safe to print and to add a path to.
    pub base: String,
    /// `user:password`.
    pub login: Option<String>,
    pub has_query: bool,
}

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        let url: Uri = match text.contains("://") {
            true => text.trim().parse().ok()?,
            false => format!("http://{}", text.trim()).parse().ok()?,
        };
        let scheme = url
            .scheme_str()
            .filter(|it| matches!(*it, "http" | "https"))?;
        let authority = url.authority().filter(|it| !it.host().is_empty())?;
        let (login, place) = match authority.as_str().rsplit_once('@') {
            Some((login, place)) => (Some(percent_decode_str(login)), place),
            None => (None, authority.as_str()),
        };
        (authority.port().is_some() || place == authority.host()).then(|| Self {
            base: format!("{scheme}://{place}{}", url.path().trim_end_matches('/')),
            login: login.map(|login| login.decode_utf8_lossy().into()),
            has_query: url.query().is_some(),
        })
    }
}

/// A body without its gzip encoding, if it has one.
pub fn unpacked(headers: &http::HeaderMap, body: Bytes, most: usize) -> anyhow::Result<Vec<u8>> {
    if headers.get(CONTENT_ENCODING).is_none_or(|it| it != "gzip") {
        return Ok(body.into());
    }
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(&body[..])
        .take(most as u64 + 1)
        .read_to_end(&mut plain)
        .context("the answer was cut short")?;
    let size = text::bytes(most as f64);
    ensure!(plain.len() <= most, "the answer is larger than {size}");
    Ok(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_url_or_a_host_and_port() {
        for (text, base, login) in [
            ("localhost:9753", "http://localhost:9753", None),
            ("https://[::1]:9753/", "https://[::1]:9753", None),
            ("https://me:p%40s+s=@a/b/", "https://a/b", Some("me:p@s+s=")),
        ] {
            let address = Address::parse(text).unwrap();
            assert_eq!((&*address.base, address.login.as_deref()), (base, login));
        }
        for bad in ["", "ftp://a", "http://", "http://a:99999", "a b"] {
            assert_eq!(Address::parse(bad), None, "{bad}");
        }
    }
}
