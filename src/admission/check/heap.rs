//! Heap settings of the JVM, Node.js and Go in a container's environment and command line.

use std::collections::BTreeMap;

use crate::admission::manifest::Node;

pub(super) struct Setting {
    pub text: String,
    pub line: usize,
    pub bytes: f64,
}

/// The settings in force under `limit_bytes`. For each runtime the last wins, and flags come after variables.
pub(super) fn settings(container: &Node, limit_bytes: f64) -> Vec<Setting> {
    let variables = container.items_at("env").iter().filter_map(|variable| {
        let value = variable.at("value")?;
        let (name, text) = (variable.text_at("name")?, value.text()?);
        Some((
            value.line,
            if name == "GOMEMLIMIT" {
                format!("{name}={text}")
            } else {
                text.to_owned()
            },
        ))
    });
    let words = container
        .items_at("command")
        .iter()
        .chain(container.items_at("args"));
    let mut last = BTreeMap::new();
    for (line, text) in
        variables.chain(words.filter_map(|word| Some((word.line, word.text()?.to_owned()))))
    {
        for word in text.split(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | ';')) {
            if let Some((runtime, bytes)) = read(word, limit_bytes) {
                last.insert(
                    runtime,
                    Setting {
                        text: word.into(),
                        line,
                        bytes,
                    },
                );
            }
        }
    }
    // The JVM ignores a percentage once it has a size.
    if last.contains_key("jvm") {
        last.remove("jvm percentage");
    }
    last.into_values().collect()
}

fn read(word: &str, limit_bytes: f64) -> Option<(&'static str, f64)> {
    if let Some(size) = word
        .strip_prefix("-Xmx")
        .or(word.strip_prefix("-XX:MaxHeapSize="))
    {
        return Some(("jvm", binary_size(size)?));
    }
    let (name, value) = word.split_once('=')?;
    match name.replace('_', "-").as_str() {
        "-XX:MaxRAMPercentage" => Some((
            "jvm percentage",
            value.parse::<f64>().ok()? / 100.0 * limit_bytes,
        )),
        "--max-old-space-size" => Some(("node", binary_size(&format!("{value}m"))?)),
        "GOMEMLIMIT" => Some((
            "go",
            binary_size(value.trim_end_matches('B').trim_end_matches('i'))?,
        )),
        _ => None,
    }
}

/// `512m`, `2G` or plain bytes, in powers of 1024.
fn binary_size(text: &str) -> Option<f64> {
    let text = text.to_ascii_lowercase();
    let scaled = ['k', 'm', 'g', 't']
        .into_iter()
        .zip(1..)
        .find_map(|(unit, power)| Some((text.strip_suffix(unit)?, power)));
    let (digits, power) = scaled.unwrap_or((&text, 0));
    Some(digits.parse::<u64>().ok()? as f64 * 1024_f64.powi(power))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtime_has_its_own_spelling() {
        let mib =
            |word| read(word, 1024.0 * 1024.0 * 1000.0).map(|(_, bytes)| bytes / 1024.0 / 1024.0);
        let words = [
            "-Xmx2G",
            "-XX:MaxHeapSize=512m",
            "-XX:MaxRAMPercentage=75.0",
            "--max_old_space_size=300",
        ];
        assert_eq!(words.map(mib), [2048.0, 512.0, 750.0, 300.0].map(Some));
        assert_eq!(
            ["GOMEMLIMIT=1GiB", "GOMEMLIMIT=off", "-Xmx$(HEAP)", "-Xms2g"].map(mib),
            [Some(1024.0), None, None, None]
        );
    }
}
