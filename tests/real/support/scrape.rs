//! Prometheus's text format, parsed independently of the agent's encoder.

use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

impl Sample {
    /// As in PromQL, a missing label is an empty one.
    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }

    fn parse(line: &str) -> Option<Self> {
        let (name, mut rest) = line.split_at(line.find(['{', ' '])?);
        let mut labels = BTreeMap::new();
        while let Some(pair) = rest.strip_prefix(['{', ',']) {
            if pair.starts_with('}') {
                rest = pair;
                break;
            }
            let (key, quoted) = pair.split_once("=\"")?;
            let (value, after) = unquote(quoted)?;
            labels.insert(key.to_owned(), value);
            rest = after;
        }
        let value = rest
            .trim_start_matches('}')
            .split_whitespace()
            .next()?
            .parse()
            .ok()?;
        Some(Self {
            name: name.to_owned(),
            labels,
            value,
        })
    }
}

/// The text up to the closing quote, and what follows it.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => value.push(
                chars
                    .next()
                    .map(|escaped| if escaped == 'n' { '\n' } else { escaped })?,
            ),
            plain => value.push(plain),
        }
    }
}

pub struct Scrape {
    pub samples: Vec<Sample>,
}

impl Scrape {
    pub fn parse(text: &str) -> Self {
        let lines = text
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let parse = |line| Sample::parse(line).unwrap_or_else(|| panic!("not a sample: {line}"));
        Self {
            samples: lines.map(parse).collect(),
        }
    }

    pub fn select(&self, name: &str, labels: &[(&str, &str)]) -> Vec<&Sample> {
        let matches = |sample: &&Sample| {
            sample.name == name
                && labels
                    .iter()
                    .all(|(key, value)| sample.label(key) == *value)
        };
        self.samples.iter().filter(matches).collect()
    }

    /// The value of the one series that matches.
    pub fn value(&self, name: &str, labels: &[(&str, &str)]) -> Result<f64, String> {
        match self.select(name, labels)[..] {
            [sample] => Ok(sample.value),
            ref others => Err(format!(
                "{name}{labels:?} matches {} series: {others:?}",
                others.len()
            )),
        }
    }
}
