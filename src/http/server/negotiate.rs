//! Choosing a format and an encoding from a request's headers.

use http::header::{ACCEPT, ACCEPT_ENCODING};
use http::{HeaderMap, HeaderName};

use crate::metrics::Format;

/// Each item of a list header, with its `q`.
fn offers(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = (&str, f32)> {
    let items = headers
        .get_all(name)
        .into_iter()
        .filter_map(|value| value.to_str().ok());
    items.flat_map(|list| list.split(',')).map(|item| {
        let mut parts = item.split(';').map(str::trim);
        let name = parts.next().unwrap_or_default();
        let quality = parts
            .find_map(|part| part.strip_prefix("q="))
            .and_then(|q| q.parse().ok());
        (name, quality.unwrap_or(1.0))
    })
}

fn quality(headers: &HeaderMap, header: HeaderName, wanted: &str) -> Option<f32> {
    offers(headers, header)
        .filter(|(name, _)| name.eq_ignore_ascii_case(wanted))
        .map(|(_, q)| q)
        .reduce(f32::max)
}

pub fn format(headers: &HeaderMap) -> Format {
    let of = |media_type| quality(headers, ACCEPT, media_type).unwrap_or(0.0);
    let open_metrics = of("application/openmetrics-text");
    if open_metrics > 0.0 && open_metrics >= of("text/plain") {
        Format::OpenMetrics
    } else {
        Format::Text
    }
}

pub fn accepts_gzip(headers: &HeaderMap) -> bool {
    quality(headers, ACCEPT_ENCODING, "gzip").is_some_and(|q| q > 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(name: HeaderName, value: &'static str) -> HeaderMap {
        HeaderMap::from_iter([(name, http::HeaderValue::from_static(value))])
    }

    #[test]
    fn the_higher_quality_wins_and_text_is_the_fallback() {
        let prometheus = "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.2,*/*;q=0.1";
        assert_eq!(format(&headers(ACCEPT, prometheus)), Format::OpenMetrics);
        for accept in [
            "application/openmetrics-text;q=0.2, text/plain",
            "application/openmetrics-text;q=0",
            "*/*",
            ";;,",
        ] {
            assert_eq!(format(&headers(ACCEPT, accept)), Format::Text, "{accept}");
        }
    }

    #[test]
    fn gzip_can_be_declined() {
        assert!(accepts_gzip(&headers(ACCEPT_ENCODING, "br, GZIP;q=0.5")));
        assert!(!accepts_gzip(&headers(
            ACCEPT_ENCODING,
            "gzip;q=0, identity"
        )));
    }
}
