//! The command line, one command a file.

mod chat;
pub mod check;
mod completions;
mod context;
mod directives;
mod doctor;
pub mod dry_run;
mod graph;
mod list;
mod logs;
mod new;
mod preview;
mod prompt;
mod release;
mod resume;
mod run;
pub mod session;
mod status;
mod steer;
mod test;
mod ui;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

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
    /// Run a pipeline, or go on with its unfinished run
    Run(run::Args),
    /// Show how the latest run stands, and follow it while it is live
    Status(status::Args),
    /// Print a run's log
    Logs(logs::Args),
    /// Stop the live run, keeping its work
    Stop(steer::StopArgs),
    /// Add a note to the next prompt
    Say(steer::SayArgs),
    /// Answer the run's question, and go on with it
    Answer(resume::AnswerArgs),
    /// Go on with the latest run, however it halted
    Resume(resume::Args),
    /// Take code, knowledge and counters back to just after a cycle
    Rewind(resume::RewindArgs),
    /// List the project's runs, with time and cost by role
    Runs(logs::RunsArgs),
    /// Write a run as a scenario that replays it offline
    Export(logs::ExportArgs),
    /// Prove a pipeline sound, or report every fault in it
    Check(check::Args),
    /// Draw a pipeline
    Graph(graph::Args),
    /// Print what the agent would be given in a phase
    Prompt(prompt::Args),
    /// Play a pipeline's scenarios and compare what they expect
    Test(test::Args),
    /// Write a new pipeline with a role and a scenario
    New(new::Args),
    /// List pipelines, roles and strategies
    List(list::Args),
    /// Show the rules that agents have learned, or copy them into a strategy
    Directives(directives::Args),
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
    let level = std::env::var("PIPE_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(tracing::Level::WARN);
    // Libraries' own logs may quote requests, and so keys.
    let own = Targets::new().with_target("pipe", level);
    tracing_subscriber::registry().with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr)).with(own).init();
    let opens_git = !matches!(
        cli.command,
        Command::Check(_)
            | Command::Graph(_)
            | Command::Test(_)
            | Command::New(_)
            | Command::List(_)
            | Command::Completions(_)
            | Command::Status(_)
            | Command::Logs(_)
            | Command::Runs(_)
            | Command::Stop(_)
            | Command::Say(_)
    );
    // Whether `.env` may be read is a question for git too.
    if opens_git || (Path::new(".env").exists() && Path::new(".git").exists()) {
        // SAFETY: no other thread has started yet.
        unsafe { crate::project::start_git_quickly() };
    }
    let context = Context::new(cli.project);
    let result = match cli.command {
        Command::Run(args) => run::run(args, &context),
        Command::Status(args) => status::run(args, &context),
        Command::Logs(args) => logs::run(args, &context),
        Command::Stop(args) => steer::stop(args, &context),
        Command::Say(args) => steer::say(args, &context),
        Command::Answer(args) => resume::answer(args, &context),
        Command::Resume(args) => resume::run(args, &context),
        Command::Rewind(args) => resume::rewind(args, &context),
        Command::Runs(args) => logs::runs(args, &context),
        Command::Export(args) => logs::export(args, &context),
        Command::Prompt(args) => prompt::run(args, &context),
        Command::Directives(args) => directives::run(args, &context),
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
        anstream::eprintln!("error: {}", crate::text::plain(&format!("{error:#}")));
        ExitCode::from(2)
    })
}
