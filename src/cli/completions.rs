//! `pipe completions`: a script with which a shell completes commands and flags.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

use super::check::print;
use super::{Cli, Context};

#[derive(clap::Args)]
pub struct Args {
    /// The shell, as in: source <(pipe completions bash)
    shell: clap_complete::Shell,
}

pub fn run(args: Args, _context: &Context) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "pipe", &mut script);
    print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
