//! Where evidence comes from. One typed interface serves a recorder, a recording, the state
//! directory, a remote agent and Prometheus, and each says what its answers cover.

mod asking;
mod cancel;
pub mod choice;
pub mod demo;
pub mod digest;
mod fallback;
mod fleet;
mod local;
mod moment;
mod node;
pub mod objects;
mod playback;
mod query;
mod scope;
mod target;

pub use asking::{Answers, Failure, Progress, ask_all};
pub use cancel::Cancel;
pub use fallback::or_else;
pub use fleet::{Fleet, Pods, Reach, Sources, without_agent};
pub use local::{Local, Refusal};
pub use moment::Moment;
pub use node::{Answer, Node, NodeSource};
pub use playback::{Playback, Replayed};
pub use query::{IncidentQuery, Incidents, SampleQuery, Selector, Span, search_incidents};
pub use scope::{Filter, Scope};
pub use target::{Target, spelling};

pub use crate::archive::recording::Request as ExportRequest;
