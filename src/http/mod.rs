//! What is served over HTTP: the page, the JSON API and `/metrics`.

pub mod api;
pub mod file_stamp;
pub mod page;
pub mod server;
pub mod viewer;
