//! Putting names into PromQL so that they stay names.

/// A string literal. JSON's escapes are a subset of PromQL's.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A regular expression for exactly this text.
pub fn literal(text: &str) -> String {
    let escape = |c: char| {
        let backslash = r"\.+*?()|[]{}^$".contains(c).then_some('\\');
        backslash.into_iter().chain([c])
    };
    text.chars().flat_map(escape).collect()
}

/// A matcher for exactly these values. Prometheus looks a plain alternation up in its index.
pub fn one_of<'a>(label: &str, values: impl IntoIterator<Item = &'a str>) -> String {
    let pattern = Vec::from_iter(values.into_iter().map(literal)).join("|");
    format!("{label}=~{}", quoted(&pattern))
}

/// A range that has a sample exactly `seconds` old, which only Prometheus 2 would include unasked.
pub fn range(seconds: i64) -> String {
    format!("[{}ms]", seconds * 1000 + 1)
}

/// `metric{a,b}`, from matchers that may be empty.
pub fn selector(metric: &str, matchers: &[&str]) -> String {
    let present: Vec<&str> = matchers
        .iter()
        .copied()
        .filter(|matcher| !matcher.is_empty())
        .collect();
    format!("{metric}{{{}}}", present.join(","))
}

pub fn parse_label_name(text: &str) -> Result<String, String> {
    let is_valid = text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_valid
        .then(|| text.to_owned())
        .ok_or_else(|| "a label name has only letters, digits and _".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_end_a_string_or_act_as_a_pattern() {
        assert_eq!(
            one_of("pod", ["a.b", r#"x"}|.*"#]),
            r#"pod=~"a\\.b|x\"\\}\\|\\.\\*""#
        );
        assert_eq!(selector("up", &["", r#"a="b""#]), r#"up{a="b"}"#);
        assert!(parse_label_name("k8s_cluster").is_ok());
        assert!(
            ["", "1a", "a) or (b"]
                .iter()
                .all(|name| parse_label_name(name).is_err())
        );
    }
}
