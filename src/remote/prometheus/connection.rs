//! The flags that say where Prometheus is and how to get in.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue, header};

use super::Client;
use crate::model::text;
use crate::remote::transport::http::{Address, direct_client};
use crate::remote::transport::read_flag_file;
use crate::remote::transport::tls::{TlsFlags, TlsOptions};

const TLS_FLAGS: TlsFlags = TlsFlags {
    ca_file: "--ca-file",
    advice: "for a private CA, pass --ca-file",
};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Prometheus")]
#[group(args = ["prometheus"])]
pub struct ConnectionArgs {
    /// Where the query API is: http://localhost:9090, https://mimir.example/prometheus
    #[arg(
        long,
        env = "CGSIGHT_PROMETHEUS",
        value_name = "URL",
        hide_env_values = true
    )]
    prometheus: String,

    #[command(flatten)]
    access: AccessArgs,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Prometheus")]
pub struct AccessArgs {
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
        self.access.client(&self.prometheus)
    }
}

impl AccessArgs {
    pub fn client(&self, address: &str) -> anyhow::Result<Client> {
        let (base, login) = split_address(address)?;
        let tls = TlsOptions::load(self.ca_file.as_deref(), None, TLS_FLAGS)?;
        Ok(Client {
            http: direct_client(tls.into()),
            base,
            headers: self.headers(login)?,
            timeout: self.timeout,
            strikes: 0.into(),
            sent: 0.into(),
        })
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
            .map(|path| read_flag_file(path, "--bearer-token-file"));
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

fn parse_header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once([':', '='])?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}

/// Splits a URL into the API's base, which is safe to print, and any `user:password`.
fn split_address(address: &str) -> anyhow::Result<(String, Option<String>)> {
    let address = Address::parse(address)
        .context("--prometheus takes an http or https URL, such as http://localhost:9090")?;
    ensure!(
        !address.has_query,
        "--prometheus takes the API's base URL, without a query string"
    );
    let base = address.base.trim_end_matches("/api/v1");
    Ok((base.into(), address.login))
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
