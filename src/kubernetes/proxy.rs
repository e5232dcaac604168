//! Which proxy to use, by the rules of Go's `net/http`, which are kubectl's.

use std::net::IpAddr;

use anyhow::Context;
use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

/// The proxy that `HTTPS_PROXY` and `NO_PROXY` give for `target`.
pub fn from_environment(target: &Uri) -> anyhow::Result<Option<Uri>> {
    let variable = |name: &str| {
        let spellings = [name.to_owned(), name.to_lowercase()];
        let mut values = spellings.iter().flat_map(std::env::var);
        values.find(|value| !value.is_empty()).unwrap_or_default()
    };
    choose(target, &variable("HTTPS_PROXY"), &variable("NO_PROXY"))
}

fn choose(target: &Uri, proxy: &str, no_proxy: &str) -> anyhow::Result<Option<Uri>> {
    if proxy.is_empty() || target.scheme_str() != Some("https") || is_exempt(target, no_proxy) {
        return Ok(None);
    }
    parse(proxy).map(Some).context("cannot use HTTPS_PROXY")
}

/// The error leaves the address out, since it may hold a password.
pub fn parse(address: &str) -> anyhow::Result<Uri> {
    let (scheme, rest) = address
        .trim()
        .split_once("://")
        .unwrap_or(("http", address.trim()));
    let default_port = match &*scheme.to_lowercase() {
        "http" => Some(80),
        "https" => Some(443),
        "socks5" | "socks5h" => Some(1080),
        _ => None,
    };
    let complete = || {
        let given: Uri = format!("{scheme}://{rest}").parse().ok()?;
        let authority = given.authority().filter(|it| !it.host().is_empty())?;
        let (scheme, default_port) = (scheme.to_lowercase(), default_port?);
        match authority.port() {
            Some(_) => format!("{scheme}://{authority}").parse().ok(),
            None => format!("{scheme}://{authority}:{default_port}")
                .parse()
                .ok(),
        }
    };
    complete().context("a proxy is an http, https or socks5 URL, such as http://proxy:3128")
}

fn is_exempt(target: &Uri, no_proxy: &str) -> bool {
    let host = target.host().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
        return true;
    }
    // hyper's matcher follows curl, which knows neither `host:port` nor `*.domain`.
    let own_port = format!(":{}", target.port_u16().unwrap_or(443));
    no_proxy.split(',').map(str::trim).any(|entry| {
        let name = entry.strip_suffix(&own_port).unwrap_or(entry);
        let name = name.strip_prefix("*.").unwrap_or(name);
        let matcher = Matcher::builder().https("http://proxy");
        let matcher = matcher.no(name.trim_matches(['[', ']'])).build();
        entry == "*" || matcher.intercept(target).is_none()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (target, no_proxy, is_proxied) in [
            ("https://api.corp.example", "", true),
            ("https://api.corp.example", "corp.example", false),
            ("https://api.corp.example", ".corp.example", false),
            ("https://api.corp.example", "*.corp.example", false),
            ("https://api.corp.example", "a, ,CORP.example,", false),
            ("https://api.corp.example", "<local>;x y,p.example", true),
            ("https://api.corp.example", "corp.example:443", false),
            ("https://api.corp.example:6443", "corp.example:443", true),
            ("https://10.1.2.3:6443", "10.0.0.0/8", false),
            ("https://10.1.2.3:6443", "10.1.2.3:6443", false),
            ("https://10.1.2.3:6443", "10.1.2.30", true),
            ("https://10.1.2.3:6443", "*", false),
            ("https://[fd00::1]:6443", "fd00::/8", false),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", false),
            ("https://127.0.0.1:6443", "", false),
            ("https://[::1]:6443", "", false),
            ("https://localhost:6443", "", false),
            ("http://api.corp.example", "", false),
        ] {
            let chosen = choose(&target.parse().unwrap(), "proxy:3128", no_proxy).unwrap();
            assert_eq!(chosen.is_some(), is_proxied, "{target} with {no_proxy}");
        }
    }

    #[test]
    fn a_proxy_needs_neither_scheme_nor_port() {
        assert_eq!(parse("proxy:3128").unwrap(), "http://proxy:3128/");
        assert_eq!(parse("socks5://a:b@c").unwrap(), "socks5://a:b@c:1080/");
        let error = parse("ftp://me:secret@proxy").unwrap_err().to_string();
        assert!(!error.contains("secret"), "{error}");
    }
}
