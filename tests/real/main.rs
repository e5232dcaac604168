//! Tests against real peers: the lab's node and API server, Prometheus, a browser, a terminal.
//! All are ignored by plain `cargo test`; `tests/lab/run` installs what they need and runs them.

mod support;

mod guest;
mod host;
mod node;
mod staged;
