//! `cgsight ui`.

use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::ensure;

use super::Outcome;
use super::source::SourceArgs;
use crate::agent;
use crate::http::server::{self, credentials::Token};
use crate::http::viewer;
use crate::kubernetes;

/// Open a web page for the whole cluster: what is wrong, why, and what to change
#[derive(clap::Args)]
#[command(after_help = "\
It acts with your credentials, so it listens only on loopback, and gives data only to the browser
that it opens or the address that it prints. It changes nothing in the cluster.

Examples:
  cgsight ui                           the cluster of your kubeconfig
  cgsight ui --context prod -n shop
  cgsight ui --at 03:12                as it was then
  cgsight ui --recording oom.cgsight
  cgsight ui --demo                    a recording, with no cluster")]
pub struct Args {
    /// The loopback address to serve the page on
    #[arg(long, env = "CGSIGHT_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:9754", value_parser = super::agent::address)]
    listen: SocketAddr,

    /// List only this namespace's workloads [default: all]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,

    /// Saved output of kubectl get -o json, as for explain, beside a recording or --agent
    #[arg(long, value_name = "FILE")]
    objects: Option<PathBuf>,

    /// Do not open a browser, even from a terminal
    #[arg(long, env = "CGSIGHT_NO_BROWSER", value_parser = clap::builder::BoolishValueParser::new())]
    no_browser: bool,

    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    ensure!(
        args.listen.ip().is_loopback(),
        "--listen must be a loopback address such as 127.0.0.1:9754, since the page acts with your \
         credentials; to see it from another machine, forward the port with `ssh -L`"
    );
    ensure!(
        args.objects.is_none() || !args.source.is_cluster(),
        "--objects stands in for the API server, so the page needs --recording or --agent with it"
    );
    args.namespace
        .as_deref()
        .map(kubernetes::check_namespace_name)
        .transpose()?;
    agent::host::raise_descriptor_limit();
    tokio::task::LocalSet::new().block_on(&kubernetes::runtime()?, async {
        let views = args
            .source
            .open_views(args.namespace.clone(), args.objects.clone())
            .await?;
        let (stop, listener) = (agent::stop_signal()?, server::bind(args.listen)?);
        // A past time goes in the address, so that the page can come back from it.
        let past = args.source.past()?.map(|time| format!("#/?at={time}"));
        let (address, token) = (listener.local_addr()?, Token::random()?);
        let url = format!(
            "http://{address}/?token={}{}",
            token.expose(),
            past.unwrap_or_default()
        );
        writeln!(io::stdout(), "The page is at {url}\nCtrl-C stops it.")?;
        let opens_browser = io::stdout().is_terminal() && !args.no_browser;
        // If none opens, the address has been printed.
        let _redirect = opens_browser.then(|| open_browser(&url));
        tokio::select! {
            () = stop => Ok(Outcome::Fine),
            never = viewer::serve(listener, address, token, views) => match never {},
        }
    })
}

/// Other users can read a program's arguments, so the browser gets a private file that leads to the address.
fn open_browser(url: &str) -> io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::Builder::new()
        .prefix("cgsight-")
        .suffix(".html")
        .tempfile()?;
    write!(
        file,
        "<!doctype html><meta http-equiv=\"refresh\" content=\"0; url={url}\"><a href=\"{url}\">Open cgsight</a>"
    )?;
    let usual = if cfg!(target_os = "macos") {
        "open"
    } else {
        "xdg-open"
    };
    let program = std::env::var_os("BROWSER").filter(|name| !name.is_empty());
    let mut browser = Command::new(program.unwrap_or_else(|| usual.into()));
    browser
        .arg(file.path())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    std::thread::spawn(move || browser.status());
    Ok(file)
}
