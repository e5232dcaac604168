//! Plain HTTP on loopback.

use std::time::Duration;

/// The body of a successful answer, or else the status and the body.
pub fn try_get(url: &str) -> Result<String, String> {
    try_get_with(url, None)
}

pub fn try_get_with(url: &str, token: Option<&str>) -> Result<String, String> {
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(Duration::from_secs(30)))
        .build();
    let failed = |error| format!("GET {url}: {error}");
    let mut request = config.new_agent().get(url);
    if let Some(token) = token {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    let mut response = request.call().map_err(failed)?;
    let body = response
        .body_mut()
        .with_config()
        .limit(1 << 30)
        .read_to_string()
        .map_err(failed)?;
    let status = response.status();
    if status.is_success() {
        Ok(body)
    } else {
        Err(format!("GET {url}: {status}: {body}"))
    }
}

#[track_caller]
pub fn get(url: &str) -> String {
    try_get(url).unwrap_or_else(|error| panic!("{error}"))
}
