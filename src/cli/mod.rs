//! The command line, one command a file.

mod chat;
pub mod check;
mod completions;
mod context;
mod doctor;
pub mod dry_run;
mod graph;
mod list;
mod new;
mod preview;
mod release;
mod test;
mod ui;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

pub use context::{Context, block_on};

/// Runs coding agents unattended, through a pipeline that is proved sound before it costs anything.
#[derive(Parser)]
#[command(name = "pipe", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The project's folder [default: the current folder, or output/ in it]
    #[arg(long, global = true, value_name = "DIR")]
    project: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Prove a pipeline sound, or report every fault in it
    Check(check::Args),
    /// Draw a pipeline
    Graph(graph::Args),
    /// Play a pipeline's scenarios and compare what they expect
    Test(test::Args),
    /// Write a new pipeline with a role and a scenario
    New(new::Args),
    /// List pipelines, roles and strategies
    List(list::Args),
    /// Talk with the agent inside the project's sandbox
    Chat(chat::Args),
    /// Show, promote or propose a release
    Release(release::Args),
    /// Build and serve the staged app
    Preview(preview::Args),
    /// See a pipeline and its runs in the browser
    Ui(ui::Args),
    /// Check Docker, the image, the key and git
    Doctor(doctor::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let context = Context::new(cli.project);
    let result = match cli.command {
        Command::Check(args) => check::run(args, &context),
        Command::Graph(args) => graph::run(args, &context),
        Command::Test(args) => test::run(args, &context),
        Command::New(args) => new::run(args, &context),
        Command::List(args) => list::run(args, &context),
        Command::Chat(args) => chat::run(args, &context),
        Command::Release(args) => release::run(args, &context),
        Command::Preview(args) => preview::run(args, &context),
        Command::Ui(args) => ui::run(args, &context),
        Command::Doctor(args) => doctor::run(args, &context),
        Command::Completions(args) => completions::run(args, &context),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}
