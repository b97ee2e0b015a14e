//! `pipe prompt`: what the agent would be given.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail};

use super::Context;
use super::check::{OverrideArgs, checked, print};
use crate::event::{Event, FORMAT, View};
use crate::journal::Store;
use crate::knowledge::Knowledge;
use crate::machine::{Level, State};
use crate::pipeline::{Entry, PipelineId, Program, ROOT, Work};
use crate::project::{Own, Project};
use crate::runner::commits::Commits;
use crate::{prompt, runner, text};

#[derive(clap::Args)]
pub struct Args {
    /// A file, or the name of a pipeline under pipelines/ or built in
    pipeline: String,
    /// A phase that has a role, in the pipeline or in one that it includes
    phase: String,
    /// In an `each` phase, the task's id [default: the first open one]
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    #[command(flatten)]
    overrides: OverrideArgs,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let (env, folder) = (context.env()?, context.project());
    let (program, _) = checked(&args.pipeline, &args.overrides.overrides()?, &env)?;
    let (pipeline, at) = find(&program, &args.phase)?;
    print(&runner::redactor(&program, &env).text(&text(&program, &folder, pipeline, at, args.task)?))
        .map(|()| ExitCode::SUCCESS)
}

/// The phase's prompt, for the project as it stands.
pub fn text(program: &Program, folder: &Path, pipeline: PipelineId, at: Entry, task: Option<String>) -> Result<String> {
    let Work::Role(role) = program[pipeline][at.phase].work else {
        bail!("the phase `{}` has no role, and so no prompt", program[pipeline].name_of(at))
    };

    // With no project, the knowledge is that of a new one.
    let (scratch, exists) = (tempfile::tempdir()?, folder.join(".knowledge").is_dir());
    let knowledge = Knowledge::open(if exists { folder } else { scratch.path() })?;
    if exists {
        knowledge.validate()?
    } else {
        knowledge.ensure()?
    }
    let mut state = state_at(program, folder, pipeline, at)?;
    let first = || Ok::<_, anyhow::Error>(knowledge.open_tasks()?.first().map(|task| task.id.clone()));
    let in_task = program[pipeline][at.phase].each
        || program
            .pipelines
            .iter()
            .flat_map(|outer| &outer.phases)
            .any(|phase| phase.each && matches!(phase.work, Work::Pipeline { id: Some(id), .. } if id == pipeline));
    let task = if in_task { task.map_or_else(first, |task| Ok(Some(task)))? } else { None };
    let history = if Project::is_new(folder) {
        None
    } else {
        Some((Commits::open(folder)?, Project::open(folder)?.tree(&Own::default())?.head()))
    };
    let base = state.main.base_of(role).ok_or(history.as_ref().map(|(commits, head)| (commits, head.as_str())));
    let mut around = runner::surroundings(
        program,
        role,
        &knowledge,
        task.as_deref(),
        base.or_else(|history| history.map_or(Ok("HEAD".to_owned()), Err)),
    )?;
    if in_task && around.task.is_null() {
        around.task = serde_json::json!({ "id": "<id>", "title": "<title>" });
    }
    for (name, value) in
        state.main.stack.iter_mut().flat_map(|level| &mut level.inputs).filter(|(_, value)| value.is_null())
    {
        *value = format!("<{name}>").into();
    }
    prompt::render(program, &state, None, &program[role], around)
}

fn find(program: &Program, phase: &str) -> Result<(PipelineId, Entry)> {
    let found = (0..).zip(&program.pipelines).find_map(|(id, pipeline)| Some((PipelineId(id), pipeline.entry(phase)?)));
    let with_roles = program
        .pipelines
        .iter()
        .flat_map(|pipeline| &pipeline.phases)
        .filter(|phase| matches!(phase.work, Work::Role(_)));
    found.with_context(|| {
        format!(
            "there is no phase `{phase}`; those with a role are {}",
            text::list(with_roles.map(|phase| &phase.names[0]), "and")
        )
    })
}

/// The state of the project's unfinished run if it is at that phase, so that its feedback shows. Else a new run's.
fn state_at(program: &Program, folder: &Path, pipeline: PipelineId, at: Entry) -> Result<State> {
    let last = crate::project::state_dir(folder).map(|dir| Store { dir }.latest()).transpose()?.flatten();
    let there = |state: &State| state.main.top().pipeline == pipeline && state.main.top().frame.at.phase == at.phase;
    if let Some(mut last) = last.filter(|last| {
        last.program.sources == program.sources && !last.state.has_ended(&last.program) && there(&last.state)
    }) {
        let given = Level::new(program, ROOT, at, &Default::default()).inputs;
        last.state.main.stack[0].inputs.extend(given.into_iter().filter(|(_, value)| !value.is_null()));
        return Ok(last.state);
    }
    let root = &program[ROOT];
    let includes =
        |phase: &crate::pipeline::Phase| matches!(phase.work, Work::Pipeline { id: Some(id), .. } if id == pipeline);
    let outer = root.phases.iter().find(|phase| includes(phase));
    let phase = if pipeline == ROOT {
        root.name_of(at)
    } else {
        outer.map_or(root.name_of(root.start), |phase| &phase.names[0])
    };
    let (run, pipeline_name, commit) = (String::new(), root.name.clone(), String::new());
    let mut state = State::default();
    state.record(
        program,
        None,
        Event::RunStarted {
            format: FORMAT,
            run,
            pipeline: pipeline_name,
            phase: phase.to_owned(),
            scenario: None,
            single: false,
            jobs: 1,
            commit,
            view: View::default(),
        },
    )?;
    if pipeline != ROOT {
        let given = outer.and_then(|phase| prompt::arguments(&phase.with, &state.main, &serde_json::Value::Null).ok());
        state.main.stack.push(Level::new(program, pipeline, at, &given.unwrap_or_default()));
    }
    Ok(state)
}
