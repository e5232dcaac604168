//! What is served over HTTP: the JSON API, the page, and the server for both and for `/metrics`.

pub mod api;
pub mod file_stamp;
pub mod page;
pub mod server;
