//! `cgsight completions`.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Outcome};

/// Print a shell completion script
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(cgsight completions bash)
  cgsight completions zsh > ~/.zfunc/_cgsight
  cgsight completions fish > ~/.config/fish/completions/cgsight.fish")]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    // The generator panics on a closed pipe, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "cgsight", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Outcome::Fine)
}
