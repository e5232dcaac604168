//! The routes under `/api/v1` and `/ui/`: addresses in, JSON out.

mod parameters;
mod v1;
mod views;

use std::io::{self, Write};

use crate::source::{Cancel, Local};
pub use parameters::Error;
use parameters::Parameters;
pub use v1::RECORDING_ROUTE;
pub use views::Views;

/// Writes an agent's answer as it is made. A request is refused before anything is written.
/// Call it on one of the runtime's blocking threads.
pub fn write(
    source: &Local,
    path_and_query: &str,
    cancel: &Cancel,
    out: &mut dyn Write,
) -> Result<io::Result<()>, Error> {
    let (source, (path, query)) = (source.until(cancel), parameters::split(path_and_query));
    match path.starts_with(super::page::VIEWS) {
        true => views::write(&source, path_and_query, out),
        false => v1::write(&source, path, query, out),
    }
}

#[cfg(any(test, fuzzing))]
pub fn answer(source: &Local, path_and_query: &str) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    write(source, path_and_query, &Cancel::default(), &mut body)?
        .map_err(|error| Error::BadRequest(error.to_string()))?;
    Ok(body)
}

/// Whether [`write`] may search the state directory for this request, and so hold some tens of megabytes.
pub fn is_about_past(source: &Local, path_and_query: &str) -> bool {
    let (path, query) = parameters::split(path_and_query);
    let parameters = Parameters::unchecked(query);
    let has = |name| parameters.text(name).is_some();
    let is_long = path.trim_end_matches('/').ends_with("/samples")
        && (parameters.span()).is_ok_and(|span| !source.holds(span));
    source.has_store() && (has("at") || has("since") || has("before") || is_long)
}
