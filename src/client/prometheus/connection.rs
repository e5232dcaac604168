//! The flags that say where Prometheus is and how to get in.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue, Uri, header};
use hyper_rustls::{ConfigBuilderExt, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::Client;
use crate::model::text;

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Prometheus")]
pub struct ConnectionArgs {
    /// Where the query API is: http://localhost:9090, https://mimir.example/prometheus
    #[arg(
        long,
        env = "CGSIGHT_PROMETHEUS",
        value_name = "URL",
        hide_env_values = true
    )]
    prometheus: String,

    /// A bearer token; the variable and the file keep it out of the process list
    #[arg(
        long,
        env = "CGSIGHT_PROMETHEUS_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true
    )]
    #[arg(group = "credentials")]
    bearer_token: Option<String>,

    /// A file that holds a bearer token
    #[arg(
        long,
        env = "CGSIGHT_PROMETHEUS_TOKEN_FILE",
        value_name = "FILE",
        group = "credentials"
    )]
    bearer_token_file: Option<PathBuf>,

    /// Credentials for basic authentication
    #[arg(
        long,
        env = "CGSIGHT_PROMETHEUS_BASIC_AUTH",
        value_name = "USER:PASSWORD"
    )]
    #[arg(hide_env_values = true, group = "credentials")]
    basic_auth: Option<String>,

    /// PEM certificates to trust in place of the system's
    #[arg(long, env = "CGSIGHT_PROMETHEUS_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,

    /// An extra header, such as 'X-Scope-OrgID: team-a'; may be repeated
    #[arg(
        short = 'H',
        long,
        env = "CGSIGHT_PROMETHEUS_HEADER",
        value_name = "NAME: VALUE"
    )]
    #[arg(hide_env_values = true)]
    header: Vec<String>,

    /// How long to wait for one query
    #[arg(
        long,
        env = "CGSIGHT_PROMETHEUS_TIMEOUT",
        value_name = "DURATION",
        default_value = "2m"
    )]
    #[arg(value_parser = text::parse_duration)]
    timeout: Duration,
}

impl ConnectionArgs {
    pub fn client(&self) -> anyhow::Result<Client> {
        let (base, login) = split_address(&self.prometheus)?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(Duration::from_secs(10)));
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(self.tls(base.starts_with("https:"))?)
            .https_or_http()
            .enable_http1()
            .wrap_connector(tcp);
        Ok(Client {
            http: hyper_util::client::legacy::Client::builder(TokioExecutor::new())
                .build(connector),
            base,
            headers: self.headers(login)?,
            timeout: self.timeout,
            strikes: 0.into(),
            sent: 0.into(),
        })
    }

    fn tls(&self, needed: bool) -> anyhow::Result<ClientConfig> {
        #[allow(
            deprecated,
            reason = "ring is the one provider that builds with nothing but a C compiler"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut roots = RootCertStore::empty();
        if let Some(path) = &self.ca_file {
            let pem = read(path, "--ca-file")?;
            roots.add_parsable_certificates(
                CertificateDer::pem_slice_iter(pem.as_bytes()).flatten(),
            );
            ensure!(
                !roots.is_empty(),
                "--ca-file {} holds no PEM certificate",
                path.display()
            );
        } else if needed {
            let trusting = builder
                .with_native_roots()
                .context("the system trusts no CA; pass --ca-file")?;
            return Ok(trusting.with_no_client_auth());
        }
        Ok(builder.with_root_certificates(roots).with_no_client_auth())
    }

    fn headers(&self, login_in_address: Option<String>) -> anyhow::Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if let Some(credentials) = self.authorization(login_in_address)? {
            let value =
                HeaderValue::try_from(credentials).context("the bearer token must be one line")?;
            headers.insert(header::AUTHORIZATION, value);
        }
        for line in &self.header {
            // The value may be a secret, so the message leaves it out.
            let (name, value) =
                parse_header(line).context("--header takes 'Name: value' on one line")?;
            headers.insert(name, value);
        }
        Ok(headers)
    }

    fn authorization(&self, login_in_address: Option<String>) -> anyhow::Result<Option<String>> {
        let from_file = self
            .bearer_token_file
            .as_deref()
            .map(|path| read(path, "--bearer-token-file"));
        if let Some(token) = from_file.transpose()?.or(self.bearer_token.clone()) {
            ensure!(!token.trim().is_empty(), "the bearer token is empty");
            return Ok(Some(format!("Bearer {}", token.trim())));
        }
        let Some(login) = self.basic_auth.clone().or(login_in_address) else {
            return Ok(None);
        };
        ensure!(
            login.contains(':'),
            "basic authentication takes USER:PASSWORD"
        );
        Ok(Some(format!("Basic {}", BASE64_STANDARD.encode(login))))
    }
}

fn read(path: &Path, flag: &str) -> anyhow::Result<String> {
    File::open(path)
        .and_then(|file| text::read_text_limited(file, MAX_FILE_BYTES))
        .with_context(|| format!("cannot read {flag} {}", path.display()))
}

fn parse_header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once([':', '='])?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}

/// Splits a URL into the API's base, which is safe to print, and any `user:password`.
fn split_address(address: &str) -> anyhow::Result<(String, Option<String>)> {
    let address = address.trim();
    let full = if address.contains("://") {
        address.to_owned()
    } else {
        format!("http://{address}")
    };
    let uri: Uri = full.parse().unwrap_or_default();
    let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority())
    else {
        bail!("--prometheus takes an http or https URL, such as http://localhost:9090");
    };
    ensure!(
        uri.query().is_none(),
        "--prometheus takes the API's base URL, without a query string"
    );
    let (login, host) = match authority.as_str().rsplit_once('@') {
        Some((login, host)) => (Some(percent_decoded(login)), host),
        None => (None, authority.as_str()),
    };
    let path = uri.path().trim_end_matches('/').trim_end_matches("/api/v1");
    Ok((format!("{scheme}://{host}{path}"), login))
}

fn percent_decoded(text: &str) -> String {
    let field = text
        .replace('+', "%2B")
        .replace('&', "%26")
        .replace('=', "%3D");
    form_urlencoded::parse(field.as_bytes())
        .map(|(decoded, _)| decoded)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_loses_its_login_and_api_suffix() {
        let split = |address| split_address(address).unwrap();
        assert_eq!(
            split("localhost:9090/"),
            ("http://localhost:9090".into(), None)
        );
        assert_eq!(
            split("https://me:p%40s+s=@mimir.example/prometheus/api/v1"),
            (
                "https://mimir.example/prometheus".into(),
                Some("me:p@s+s=".into())
            )
        );
        for bad in [
            "",
            "ftp://x",
            "http://",
            "http://a b",
            "http://x/graph?g0.expr=up",
        ] {
            assert!(split_address(bad).is_err(), "{bad}");
        }
    }
}
