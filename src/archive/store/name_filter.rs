//! Rules out most lines of JSON without parsing them, in a time that does not grow with the number of names.

use rustc_hash::FxHashSet;

pub struct NameFilter(FxHashSet<String>);

impl NameFilter {
    pub fn of(names: &[String]) -> Self {
        // A name with a quote in it is known by its start.
        let start = |name| {
            Some(
                serde_json::to_string(name)
                    .ok()?
                    .split('"')
                    .nth(1)?
                    .to_owned(),
            )
        };
        Self(names.iter().filter_map(start).collect())
    }

    pub fn passes(&self, json: &str) -> bool {
        // A search for one name is much quicker than a look at each string.
        let may_have = self.0.len() != 1 || self.0.iter().any(|name| json.contains(name));
        self.0.is_empty() || (may_have && json.split('"').any(|text| self.0.contains(text)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_passes_for_any_name_in_it_however_that_is_escaped() {
        let names = ["web-1", "a\"b", "\"", "c\\", "é\n"].map(String::from);
        let line = |name: &str| serde_json::json!({"uid": "x\"", "pod": name}).to_string();
        for name in &names {
            let filter = NameFilter::of(&["other".to_owned(), name.clone()]);
            assert!(filter.passes(&line(name)), "{name}");
            assert!(!filter.passes(&line("web-10")), "{name}");
        }
        assert!(NameFilter::of(&[]).passes(&line("web-10")));
    }
}
