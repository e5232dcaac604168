//! `cgsight ui`.

use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::process::{Command, Stdio};

use anyhow::ensure;

use super::Outcome;
use crate::agent;
use crate::client::SourceArgs;
use crate::kubernetes;
use crate::ui::{self, Setup, Views};
use crate::web::server;

/// Open a web page for the whole cluster: what is wrong, why, and what to change
#[derive(clap::Args)]
#[command(after_help = "\
It acts with your credentials, so it listens only on loopback. It changes nothing in the cluster.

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
    args.namespace
        .as_deref()
        .map(kubernetes::check_namespace_name)
        .transpose()?;
    agent::host::raise_descriptor_limit();
    tokio::task::LocalSet::new().block_on(&kubernetes::runtime()?, async {
        let (source, context) = (args.source.open().await?, args.source.context());
        let (stop, listener) = (agent::stop_signal()?, server::bind(args.listen)?);
        // A past time goes in the address, so that the page can come back from it.
        let past = args.source.past()?.map(|time| format!("#/?at={time}"));
        let url = format!(
            "http://{}/{}",
            listener.local_addr()?,
            past.unwrap_or_default()
        );
        let setup = Setup {
            kubectl_flags: kubectl_flags(&args.source, context.as_deref()),
            context,
            namespace: args.namespace.clone(),
            source: Some(args.source.clone()),
            most_pods: None,
        };
        let views = Views::new(source.at(None), setup);
        writeln!(io::stdout(), "The page is at {url}\nCtrl-C stops it.")?;
        if io::stdout().is_terminal() && !args.no_browser {
            open_browser(url);
        }
        tokio::select! {
            () = stop => Ok(Outcome::Fine),
            never = ui::server::serve(listener, views) => match never {},
        }
    })
}

/// The page outlives a `kubectl config use-context`, so its commands always name their context.
fn kubectl_flags(source: &SourceArgs, context: Option<&str>) -> Vec<String> {
    let mut flags = source.kubectl_flags();
    if let Some(context) = context.filter(|_| !flags.iter().any(|flag| flag == "--context")) {
        flags.extend(["--context", context].map(String::from));
    }
    flags
}

/// If none opens, the address has been printed.
fn open_browser(url: String) {
    let program = std::env::var_os("BROWSER").filter(|name| !name.is_empty());
    let mut browser = Command::new(program.unwrap_or_else(|| "xdg-open".into()));
    browser
        .arg(url)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    std::thread::spawn(move || browser.status());
}
