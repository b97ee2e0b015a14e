//! `pipe run`.

use std::process::ExitCode;

use anyhow::{Result, bail};

use super::Context;
use super::check::{OverrideArgs, checked};
use super::session::Flags;
use crate::env::Env;
use crate::runner::{self, Recording, Start};

#[derive(clap::Args)]
pub struct Args {
    /// A file, or the name of a pipeline under pipelines/ or built in
    pipeline: String,
    /// The input `task`
    task: Option<String>,
    #[command(flatten)]
    overrides: OverrideArgs,
    /// The branch to work on [default: release/dev]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Begin anew, though the last run reached no end
    #[arg(long)]
    fresh: bool,
    /// Run one step of this role
    #[arg(long, value_name = "NAME")]
    role: Option<String>,
    /// Draw the graph and walk it, with no agent and no file written
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let Args { pipeline, task, overrides, branch, fresh, role, dry_run, mut flags } = args;
    let (env, mut overrides) = (context.env()?, overrides.overrides()?);
    if flags.detaches() && !dry_run {
        return super::session::detach(flags.json(&env));
    }
    overrides.inputs.extend(task.map(|task| ("task".to_owned(), task)));
    overrides.set.extend(flags.limits());
    let recording = flags.scenario.as_deref().map(Recording::open).transpose()?;
    if let Some(Recording { scenario, path }) = &recording {
        overrides = scenario.under(&overrides);
        flags.scenario = Some(path.clone());
    }
    let (program, pinned) = checked(&pipeline, &overrides, &env)?;
    if dry_run {
        return super::dry_run::run(&program, recording, flags.jobs.map_or(1, usize::from), flags.json(&env));
    }
    let folder = context.project_for(program.strategy.as_ref().is_some_and(|strategy| strategy.starter.is_some()));
    let start =
        Start { program, pinned, branch, fresh, role: role.map_or_else(|| role_from(&env), |role| Ok(Some(role)))? };
    flags.drive(folder, env, |choices, options, observer| runner::run(start, choices, options, observer))
}

fn role_from(env: &Env) -> Result<Option<String>> {
    match (env.get("ORCHESTRATE_MODE"), env.get("AGENT_ROLE")) {
        (Some("smart"), _) => Ok(None),
        (Some("single"), None) => bail!("ORCHESTRATE_MODE=single runs one role; name it in AGENT_ROLE or with --role"),
        (None | Some("single"), role) => Ok(role.map(str::to_owned)),
        (Some(other), _) => bail!("ORCHESTRATE_MODE is `{other}`; set it to smart or single"),
    }
}
