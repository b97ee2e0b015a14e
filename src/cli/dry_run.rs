//! `pipe run --dry-run`: draws the pipeline and walks it, with no agent, sandbox or file.

use std::process::ExitCode;

use anstream::{eprintln, print, println};
use anyhow::{Context, Result, bail};

use crate::event::Event;
use crate::pipeline::Program;
use crate::report::Lines;
use crate::runner::Recording;
use crate::{check, diagram, scenario, text};

const NOTHING_RAN: &str = "This was a dry run: no agent, command or action ran, and no file was written.";

/// A scenario's strategy, inputs and `set` must already be in `program`. Exits as the run would.
pub fn run(program: &Program, recording: Option<Recording>, jobs: usize, json: bool) -> Result<ExitCode> {
    let (name, scenario) = match recording {
        Some(recording) => (recording.name(), recording.scenario),
        None => {
            let none = "no run can succeed with these inputs and limits; give --scenario FILE to walk another way";
            ("the shortest way to success".to_owned(), check::shortest_success(program).context(none)?)
        }
    };
    let played = scenario::play(program, &scenario, &name, jobs);
    if json {
        for record in &played.records {
            super::check::print(&(serde_json::to_string(record)? + "\n"))?;
        }
    } else {
        print!("{}", diagram::text(program, super::graph::width()));
        println!("\nA scenario stands in for the agents: {}.\n", text::plain(&name));
        let mut lines = Lines::timeless(program);
        played.records.iter().skip(1).flat_map(|record| lines.format(record)).for_each(|line| println!("{line}"));
    }
    let outcome = match (played.records.last().map(|record| &record.event), played.mismatch) {
        (Some(Event::RunFinished { outcome, .. }), unplayed) => {
            unplayed.inspect(|unplayed| eprintln!("warning: {unplayed}"));
            outcome
        }
        (_, mismatch) => bail!("{name}: {}", mismatch.unwrap_or_default()),
    };
    if json {
        eprintln!("{NOTHING_RAN}");
    } else {
        println!("\n{NOTHING_RAN}");
    }
    Ok(ExitCode::from(outcome.exit_code()))
}
