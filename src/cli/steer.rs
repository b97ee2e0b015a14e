//! `pipe stop` and `pipe say`: messages to the engine that holds the project.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Context;
use super::check::print;
use crate::journal::{Message, Store};

const LONGEST_NOTE: usize = 64 << 10;

#[derive(clap::Args)]
pub struct StopArgs {
    /// Let the step in flight finish first, and return at once
    #[arg(long)]
    after_step: bool,
}

#[derive(clap::Args)]
pub struct SayArgs {
    /// The note
    #[arg(required = true)]
    text: Vec<String>,
}

pub fn stop(args: StopArgs, context: &Context) -> Result<ExitCode> {
    let store = Store::find(&context.project())?;
    if !store.is_held() {
        print("No run is live.\n")?;
    } else if args.after_step {
        store.send(&Message::StopAfterStep)?;
        print("The run will stop after the step in flight.\n")?;
    } else {
        store.send(&Message::Stop)?;
        let waited = (0..3000).find(|_| {
            std::thread::sleep(Duration::from_millis(20));
            !store.is_held()
        });
        ensure!(waited.is_some(), "the engine still holds the project after a minute; see `pipe status`");
        print("Stopped. Its work is kept, and `pipe resume` goes on from there.\n")?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn say(args: SayArgs, context: &Context) -> Result<ExitCode> {
    let (store, text) = (Store::find(&context.project())?, args.text.join(" "));
    ensure!(!text.trim().is_empty(), "the note is empty");
    ensure!(text.len() <= LONGEST_NOTE, "a note is at most 64 KiB; put longer text in a file of the project");
    store.send(&Message::Say(text))?;
    print(if store.is_held() {
        "The next prompt will hold your note.\n"
    } else {
        "No run is live. The next prompt, once one goes on, will hold your note.\n"
    })?;
    Ok(ExitCode::SUCCESS)
}
