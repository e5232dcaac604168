//! Listing the objects that have a metric, in as many parts as the server's limits demand.

use super::Fetcher;
use crate::recommend::window::Slice;
use crate::remote::prometheus::{Error, Series, When, promql};

/// The characters of Kubernetes' names.
const ALPHABET: &str = "0123456789bcdfghjklmnpqrstvwxzaeiouy-.";
/// Each split by name halves the series, going by the last six characters at most.
const MOST_SPLITS: usize = 18;
const SPLITS_PER_CHARACTER: usize = 3;
const SHORTEST_PIECE: i64 = 600;

#[derive(Clone, Copy)]
pub struct Listing<'a> {
    pub metric: &'a str,
    pub matchers: &'a str,
    /// The label that names the object, by which a listing is split.
    pub name: &'a str,
    /// Further labels to keep, with commas between.
    pub labels: &'a str,
}

impl Fetcher<'_> {
    /// The last value of each object during `piece`. A failure is recorded.
    pub async fn list(&self, listing: Listing<'_>, piece: Slice) -> Vec<Series> {
        let reduce = |labels: &str, series: &str| format!("max by ({labels}) ({series})");
        self.list_with(listing, piece, reduce).await
    }

    /// `reduce` makes an expression of the labels to keep and the series' last values.
    pub(super) async fn list_with(
        &self,
        listing: Listing<'_>,
        piece: Slice,
        reduce: impl Fn(&str, &str) -> String,
    ) -> Vec<Series> {
        let Listing { name, labels, .. } = listing;
        let labels = format!("namespace,exported_namespace,{name},exported_{name},{labels}");
        let mut all = Vec::new();
        let mut pending = vec![(piece, Vec::<String>::new())];
        while let Some((piece, splits)) = pending.pop() {
            let mut matchers = vec![listing.matchers];
            matchers.extend(splits.iter().map(String::as_str));
            matchers.retain(|matcher| !matcher.is_empty());
            let range = promql::range(piece.length());
            let reduced = |selector: String| {
                let series = format!("last_over_time({selector}{range})");
                reduce(labels.trim_end_matches(','), &series)
            };
            let selectors = self.scope.selectors(listing.metric, &matchers.join(","));
            let expression = Vec::from_iter(selectors.into_iter().map(reduced)).join(" or ");
            match self.client.query(&expression, When::At(piece.to)).await {
                Err(Error::TooLarge(_)) if splits.len() < MOST_SPLITS => {
                    let halves = halves(name, splits.len());
                    pending.extend(halves.map(|half| (piece, [&splits[..], &[half]].concat())));
                }
                Err(Error::TooLarge(_)) if piece.length() > SHORTEST_PIECE => {
                    pending.extend(piece.split(2).map(|piece| (piece, splits.clone())));
                }
                result => {
                    if result.is_err() {
                        pending.clear();
                    }
                    all.extend(self.accept(result).0);
                }
            }
        }
        all
    }
}

/// Two matchers, of which every name meets exactly one. Names differ most at their ends.
fn halves(label: &str, depth: usize) -> [String; 2] {
    let (from_end, bit) = (depth / SPLITS_PER_CHARACTER, depth % SPLITS_PER_CHARACTER);
    let chosen = ALPHABET.char_indices().filter(|(at, _)| at >> bit & 1 == 0);
    // A hyphen is literal at the end of a class.
    let (mut class, hyphen): (String, String) = chosen.map(|(_, c)| c).partition(|&c| c != '-');
    class.push_str(&hyphen);
    let pattern = format!(".*[{class}]{}", ".".repeat(from_end));
    ["=~", "!~"].map(|operator| format!("{label}{operator}{}", promql::quoted(&pattern)))
}
