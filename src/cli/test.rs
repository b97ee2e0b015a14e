//! `pipe test`: plays a pipeline's scenarios and compares what they expect.

use std::collections::BTreeSet;
use std::process::ExitCode;

use anstream::println;
use anstyle::{AnsiColor, Style};
use anyhow::{Result, bail, ensure};

use super::Context;
use super::check::{OverrideArgs, checked};
use crate::env::Env;
use crate::load::{self, Overrides};
use crate::pipeline::{Program, ROOT};
use crate::scenario::{self, Scenario};
use crate::{diagnostic, text};

const GOOD: Style = AnsiColor::Green.on_default();
const BAD: Style = AnsiColor::Red.on_default();

#[derive(clap::Args)]
pub struct Args {
    /// A file, or the name of a pipeline under pipelines/ or built in
    pipeline: String,
    #[command(flatten)]
    overrides: OverrideArgs,
}

/// The environment is left out, so that a `[from_env]` variable in someone's shell cannot change a result.
pub fn run(args: Args, _context: &Context) -> Result<ExitCode> {
    let flags = args.overrides.overrides()?;
    let (program, _) = checked(&args.pipeline, &flags, &Env::default())?;
    let (folder, scenarios) = scenario::beside(&program)?;
    let (name, total) = (text::plain(&program[ROOT].name), scenarios.len());
    ensure!(total > 0, "{name} has no scenarios; write one as {}", folder.join("NAME.toml").display());
    println!("{name}: playing {} in place of agents and commands", text::counted(total, "scenario"));

    let (mut taken, mut failed) = (BTreeSet::new(), 0);
    for (name, scenario) in scenarios {
        let verdict = scenario.and_then(|scenario| {
            let played = scenario::play(&program_for(&args.pipeline, &scenario, &flags)?, &scenario, &name, 1);
            let verdict = scenario::judge(&scenario, &played);
            taken.extend(played.taken);
            Ok(verdict)
        });
        let name = text::plain(&name);
        let Some(fault) = verdict.unwrap_or_else(|error| Some(text::plain(&format!("{error:#}")))) else {
            println!("  {GOOD}ok{GOOD:#}      {name}");
            continue;
        };
        failed += 1;
        println!("  {BAD}FAILED{BAD:#}  {name}");
        for line in fault.lines() {
            let style = [('-', BAD), ('+', GOOD)].into_iter().find(|(mark, _)| line.starts_with(*mark));
            let style = style.map(|(_, style)| style).unwrap_or_default();
            println!("          {style}{line}{style:#}");
        }
    }

    let edges = scenario::edges(&program[ROOT]);
    let missed: Vec<_> = edges.iter().filter(|(edge, _)| !taken.contains(edge)).collect();
    if !missed.is_empty() {
        println!("no scenario took:");
        missed.iter().for_each(|(_, edge)| println!("  {}", text::plain(edge)));
    }
    println!(
        "{} passed, {failed} failed; {} of {} edges taken",
        total - failed,
        edges.len() - missed.len(),
        edges.len()
    );
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Not proved again: a scenario may well set a limit that no run can succeed within.
fn program_for(pipeline: &str, scenario: &Scenario, flags: &Overrides) -> Result<Program> {
    let loaded = load::load(pipeline, &scenario.under(flags), &Env::default())?;
    let Some(program) = loaded.program else { bail!(diagnostic::render(&loaded.diagnostics, &loaded.sources, false)) };
    Ok(program)
}
