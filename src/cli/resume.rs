//! `pipe resume`, `pipe answer` and `pipe rewind`: ways to go on with a run that has halted.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use super::Context;
use super::session::{Flags, Set, foreground};
use crate::journal::{Message, Store};
use crate::runner::{self, Recording};
use crate::text::list;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    set: Set,
    #[command(flatten)]
    flags: Flags,
}

#[derive(clap::Args)]
pub struct AnswerArgs {
    /// One of the question's choices
    choice: String,
    /// A note for the next prompt
    note: Option<String>,
    #[command(flatten)]
    resume: Args,
}

#[derive(clap::Args)]
pub struct RewindArgs {
    /// The last cycle to keep; 0 is the run's start
    cycle: u32,
}

pub fn run(Args { set: Set { mut set }, mut flags }: Args, context: &Context) -> Result<ExitCode> {
    set.extend(flags.limits());
    flags.scenario = flags.scenario.map(|path| Recording::open(&path).map(|recording| recording.path)).transpose()?;
    flags.drive(context.project(), context.env()?, |choices, options, observer| {
        runner::resume(&set, choices, options, observer)
    })
}

pub fn answer(args: AnswerArgs, context: &Context) -> Result<ExitCode> {
    let store = Store::find(&context.project())?;
    let asked = store.run(None)?;
    // An engine that has paused may hold the project for a moment more, but reads no answer.
    let held = store.is_held() && asked.state.finished.is_none();
    let mut sent = Vec::new();
    // With --detach, the process that does the work also leaves the answer.
    if held || !args.resume.flags.detaches() {
        let Some((_, choices)) = asked.state.question(&asked.program) else {
            bail!("the run has no question waiting; see `pipe status`")
        };
        ensure!(choices.contains(&args.choice), "`{}` is not a choice; answer {}", args.choice, list(choices, "or"));
        sent.extend(args.note.map(Message::Say).into_iter().chain([Message::Answer(args.choice)]));
        sent.iter().try_for_each(|message| store.send(message))?;
    }
    if held {
        return Ok(ExitCode::SUCCESS);
    }
    // If the run cannot go on, the question stays unanswered.
    let resumed = run(args.resume, context);
    store.receive(|message| Ok(sent.contains(&message))).and(resumed)
}

pub fn rewind(args: RewindArgs, context: &Context) -> Result<ExitCode> {
    runner::rewind(&context.project(), args.cycle, &context.env()?, foreground(false)).map(|()| ExitCode::SUCCESS)
}
