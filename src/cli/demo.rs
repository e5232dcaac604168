//! `cgsight demo`.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::Outcome;
use crate::agent;
use crate::archive::recording::Recording;
use crate::source::{Moment, Playback, demo};

/// Serve a real recording as an agent would, to try everything with no cluster
#[derive(clap::Args)]
#[command(after_help = "\
The last 100 s of the recording play in real time, and then it stays at its end.

Examples:
  cgsight demo                              then open http://127.0.0.1:9753
  cgsight top --demo                        the same recording, with no server
  cgsight explain deploy/checkout --demo")]
pub struct Args {
    /// The address to serve the page, /metrics and the API on
    #[arg(long, env = "CGSIGHT_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:9753", value_parser = super::agent::address)]
    listen: SocketAddr,

    /// Serve this file, saved by `cgsight record`, in place of the built-in recording
    #[arg(long, value_name = "FILE")]
    recording: Option<PathBuf>,

    /// Where to start playing, as a time (RFC 3339) or from the start (90s) [default: 100 s before the end]
    #[arg(long, value_name = "TIME")]
    at: Option<Moment>,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let recording = match &args.recording {
        Some(path) => Recording::open(path)?,
        None => demo::recording()?,
    };
    let mut playback = Playback::new(recording, args.at.or(Some(demo::OPENING)))?.playing();
    let recorder = playback.recorder();
    std::thread::spawn(move || {
        while playback.catch_up() {
            std::thread::sleep(Duration::from_millis(200));
        }
    });
    agent::serve_replay(recorder, args.listen, |address| {
        let url = format!("http://{address}");
        Ok(writeln!(
            io::stdout(),
            "Replaying a recording of a small shop on a real kernel. Nothing here is measured on this machine.

  The page     {url}/
  Metrics      {url}/metrics

In another terminal:

  export CGSIGHT_AGENT={url}
  cgsight top
  cgsight explain
  cgsight explain deploy/checkout     # or thumbnails, billing, payments, cart, search
  cgsight incidents --kind oom
  cgsight node

Ctrl-C stops it."
        )?)
    })?;
    Ok(Outcome::Fine)
}
