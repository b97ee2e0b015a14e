//! `pipe chat`: a conversation with the agent, inside the project's sandbox.

mod keyboard;
mod room;
mod saved;
mod screen;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use self::keyboard::Keyboard;
use self::room::Room;
use self::saved::Chat;
use super::Context;
use super::check::checked;
use super::session::Reach;
use crate::agent::Agent;
use crate::env::Env;
use crate::event::{Ending, Outcome};
use crate::journal::Store;
use crate::load::{self, Overrides};
use crate::pipeline::{Entry, PhaseId, PipelineId, Program, Role, Work};
use crate::{runner, text};

#[derive(clap::Args)]
pub struct Args {
    /// Go on with an earlier chat
    #[arg(long, value_name = "ID", conflicts_with_all = ["role", "agent"])]
    resume: Option<String>,
    /// Begin from this role's prompt and the project's knowledge
    #[arg(long, value_name = "NAME")]
    role: Option<String>,
    /// The pipeline that gives the sandbox its setup, secrets and services [default: the last run's]
    #[arg(long)]
    pipeline: Option<String>,
    /// The agent, unless the role names one [default: claude]
    #[arg(long, value_parser = Agent::NAMES)]
    agent: Option<String>,
    /// The model [default: the role's, or the agent's own]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The most that the whole chat may cost [default: the pipeline's limit, or 50]
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_cost: Option<f64>,
    #[command(flatten)]
    reach: Reach,
    /// The branch to work on [default: the last run's, or release/dev]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
}

fn dollars(text: &str) -> Result<f64> {
    text.parse().ok().filter(|usd: &f64| *usd > 0.0 && usd.is_finite()).context("write a number above 0, such as 5")
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let (env, folder) = (context.env()?, context.project());
    let store = Store::find(&folder)?;
    let _lock = store.lock()?;
    let last = store.latest()?;
    let crashed: bool = store.is_unsettled() && last.as_ref().is_some_and(|run| run.state.finished.is_none());
    ensure!(!crashed, "the last run was cut off in the middle of a step; `pipe resume` it first");

    let mut chat: Chat = args.resume.as_deref().map_or_else(Chat::new, |id| Chat::open(&store, id))?;
    let settings = last.as_ref().map(|run| &run.settings);
    chat.pipeline = args.pipeline.or(chat.pipeline);
    // A cloned run's image would be given the secrets of whichever pipeline the chat uses.
    let trusted = last.as_ref().filter(|run| args.reach.trust || !run.is_foreign());
    chat.image = args.reach.image.or(chat.image).or(trusted.and_then(|run| run.settings.image.clone()));
    chat.branch = args.branch.or(chat.branch).or(settings.and_then(|settings| settings.branch.clone()));
    chat.sandbox = args.reach.sandbox.unwrap_or(chat.sandbox);
    chat.max_cost_usd = args.max_cost.or(chat.max_cost_usd);
    chat.allow_hosts.extend(args.reach.allow_host);
    chat.agent = args.agent.as_deref().map_or(chat.agent, Agent::named);
    let program: Program = match &chat.pipeline {
        Some(pipeline) => checked(pipeline, &Overrides::default(), &env)?.0,
        None => {
            last.map(|run| run.vouch(&env, args.reach.trust).map(|()| run.program)).transpose()?.unwrap_or_default()
        }
    };
    if let Some(role) = &args.role {
        take_role(&mut chat, role, &program, &folder, &env)?;
    }
    chat.model = args.model.or(chat.model);

    super::block_on(async {
        let stop = CancellationToken::new();
        let _signals = runner::stop_on_signals(stop.clone())?;
        let mut room = Room::enter(chat, program, &folder, store, env).await?;
        let talked: Result<Outcome> = talk(&mut room, &stop).await;
        room.leave().await?;
        Ok(talked?.exit_code().into())
    })
}

async fn talk(room: &mut Room, stop: &CancellationToken) -> Result<Outcome> {
    room.ready(stop).await?;
    let mut keyboard = Keyboard::new(room.history(), room.redactor.clone())?;
    if keyboard.is_terminal() {
        room.screen.note("Esc interrupts the agent. Alt+Enter adds a line. Ctrl+D commits the changes and leaves.\n");
    }
    let mut outcome = Outcome::Success;
    while let Some(message) = stop.run_until_cancelled(keyboard.message()).await {
        let Some(message) = message?.filter(|message| !matches!(message.trim(), "/exit" | "/quit")) else {
            // A person has seen each turn's ending; a script has only the exit code.
            return Ok(if keyboard.is_terminal() { Outcome::Success } else { outcome });
        };
        if message.trim().is_empty() {
            continue;
        }
        let interrupt: CancellationToken = stop.child_token();
        outcome = match keyboard.during(&interrupt, room.turn(&message, &interrupt)).await?? {
            Ending::Done | Ending::Interrupted => outcome,
            Ending::NeedsPerson | Ending::UsageLimit { .. } => Outcome::Paused,
            Ending::OutOfBudget => Outcome::Limit,
            _ => Outcome::Failed,
        };
    }
    Ok(Outcome::Stopped)
}

/// The role is sought in the chat's pipeline, and then in those that `pipe list` shows.
fn take_role(chat: &mut Chat, name: &str, program: &Program, folder: &Path, env: &Env) -> Result<()> {
    let known = load::catalog::pipelines().into_iter();
    let others = known.filter_map(|item| load::load(&item.name, &Overrides::default(), env).ok()?.program);
    for program in std::iter::once(program.clone()).chain(others) {
        let Some((pipeline, at, role)) = phase_of(&program, name) else { continue };
        let prompt: String = super::prompt::text(&program, folder, pipeline, at, None)?;
        chat.preface = format!(
            "{prompt}\n\n## This is a conversation\n\nA person is talking with you, and no pipeline is running. \
             Take the above as your role and background, make no claim, and do only what they ask.\n\n"
        );
        chat.agent = role.agent.map_or(chat.agent.clone(), Agent::from);
        (chat.role, chat.model, chat.mcp) = (name.to_owned(), role.model.clone(), role.mcp.clone());
        chat.writes = role.writes.clone();
        return Ok(());
    }
    let hint =
        text::closest(name, load::catalog::roles().into_iter().map(|role| role.name)).filter(|near| near != name);
    let hint: String = hint.map(|near| format!("did you mean `{near}`? Or ")).unwrap_or_default();
    bail!("no pipeline here has the role `{name}`; {hint}name one that has it with --pipeline")
}

fn phase_of<'a>(program: &'a Program, name: &str) -> Option<(PipelineId, Entry, &'a Role)> {
    let mut phases = (0..).zip(&program.pipelines).flat_map(|(id, pipeline)| {
        (0..).zip(&pipeline.phases).map(move |(index, phase)| (PipelineId(id), PhaseId(index), phase))
    });
    phases.find_map(|(pipeline, id, phase)| match phase.work {
        Work::Role(role) if program[role].name == name => Some((pipeline, id.into(), &program[role])),
        _ => None,
    })
}
