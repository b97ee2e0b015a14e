//! Finds what would stop an action before the run's first step, when nothing has been paid for.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use minijinja::UndefinedBehavior;
use serde_json::{Value, json};

use super::args::{self, Deploy, IGNORES_TARGET, Provider, PullRequest, Target, With};
use super::deploy::workshop::{NO_APP, Recipe};
use super::deploy::{netlify, vercel};
use super::github::{self, Hub};
use super::store::Store;
use crate::env::Env;
use crate::pipeline::{Action, Phase, Pipeline, Program, Work};
use crate::text;

fn actions(program: &Program) -> impl Iterator<Item = (&Pipeline, &Phase, Action)> {
    let phases =
        program.pipelines.iter().flat_map(|pipeline| pipeline.phases.iter().map(move |phase| (pipeline, phase)));
    phases.filter_map(|(pipeline, phase)| match phase.work {
        Work::Action(action) => Some((pipeline, phase, action)),
        _ => None,
    })
}

/// The host variables that deployments' commands are given, which must be redacted.
pub fn tokens(program: &Program) -> Vec<String> {
    let named = |(_, phase, _): (_, &Phase, _)| args::value::<Vec<String>>(&phase.with, "tokens").ok().flatten();
    actions(program).filter_map(named).flatten().collect()
}

/// The images that deployments name, which `sandbox::preflight` must find too.
pub fn images(program: &Program) -> Vec<String> {
    actions(program).filter_map(|(_, phase, _)| args::value(&phase.with, "image").ok().flatten()).collect()
}

pub fn has_preview(program: &Program, env: &Env) -> bool {
    let mut deploys = actions(program).filter(|(.., action)| *action == Action::Deploy);
    deploys.any(|(pipeline, phase, _)| {
        Deploy::parse(&known(pipeline, &phase.with), env).is_ok_and(|args| args.provider == Provider::Embedded)
    })
}

/// The arguments that serve this program's app as the embedded preview.
pub fn preview_args(program: &Program) -> With {
    let deploy = actions(program).find(|(.., action)| *action == Action::Deploy);
    let mut with = deploy.map(|(pipeline, phase, _)| known(pipeline, &phase.with)).unwrap_or_default();
    let is_command = with.contains_key("command");
    with.retain(|key, _| key == "dir" || (!is_command && ["health", "image", "target"].contains(&key.as_str())));
    with.retain(|key, value| key != "target" || value == "preview");
    with.insert("provider".into(), "embedded".into());
    with
}

/// Checks the arguments and credentials of every action. Touches neither the project nor any host.
pub async fn preflight(program: &Program, env: &Env, folder: &Path, allow_production: bool) -> Result<()> {
    env.flag("AUTO_MERGE_TO_STAGING")?;
    if github::is_mode(env) {
        github::named(env)?;
    }
    for (pipeline, phase, action) in actions(program) {
        let with = known(pipeline, &phase.with);
        let checked = match action {
            Action::Promote => Ok(()),
            Action::Deploy => deploy(program, &phase.with, &with, env, folder, allow_production).await,
            Action::PullRequest => pull_request(&with, env, folder).await,
        };
        checked.with_context(|| {
            format!("the phase `{}` of {} cannot run `{}`", phase.names[0], pipeline.name, action.name())
        })?;
    }
    Ok(())
}

fn is_template(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(is_template),
        _ => value.as_str().is_some_and(|text| text.contains("{{") || text.contains("{%")),
    }
}

/// The arguments whose values are known before the run: those that need nothing but inputs.
fn known(pipeline: &Pipeline, with: &With) -> With {
    let inputs: BTreeMap<_, _> =
        pipeline.inputs.iter().filter_map(|input| Some((&input.name, input.value.as_ref()?))).collect();
    let mut templates = minijinja::Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    let fill = |value: &Value| match value.as_str() {
        Some(text) => {
            templates.render_str(text, minijinja::value::Serde(json!({ "inputs": inputs }))).ok().map(Value::from)
        }
        None => Some(value.clone()),
    };
    with.iter().filter_map(|(key, value)| Some((key.clone(), fill(value)?))).collect()
}

async fn deploy(
    program: &Program,
    written: &With,
    with: &With,
    env: &Env,
    folder: &Path,
    allow_production: bool,
) -> Result<()> {
    // Agents write outputs, and must choose neither a host variable nor the command that is given it.
    if let Some(key) = ["command", "tokens", "image"].into_iter().find(|key| written.get(*key).is_some_and(is_template))
    {
        bail!("`with.{key}` cannot be a template; a command reads inputs as $PIPE_INPUT_<NAME>");
    }
    if written.contains_key("provider") && !with.contains_key("provider") {
        return Ok(());
    }
    let args = Deploy::parse(with, env)?;
    match args.provider {
        Provider::Embedded => servable(program, &folder.join(&args.dir)),
        Provider::Vercel => vercel::preflight(env, &Store::of(folder)?).await,
        Provider::Netlify => netlify::preflight(env).await,
        Provider::Command => {
            ensure!(allow_production || args.target != Target::Production || !args.ignores_target(), IGNORES_TARGET);
            match args.tokens.iter().find(|name| env.get(name).is_none()) {
                Some(name) => bail!("its command needs {name}, which is not set"),
                None => Ok(()),
            }
        }
    }
}

/// Refuses only when no earlier step could still write the `package.json` that is missing.
fn servable(program: &Program, app: &Path) -> Result<()> {
    let writes = |phase: &Phase| matches!(phase.work, Work::Role(_) | Work::Command(_));
    let has_starter = program.strategy.as_ref().is_some_and(|strategy| strategy.starter.is_some());
    if has_starter || !app.is_dir() || program.pipelines.iter().flat_map(|pipeline| &pipeline.phases).any(writes) {
        return Ok(());
    }
    let package = text::json(&std::fs::read(app.join("package.json")).unwrap_or_default()).unwrap_or_default();
    Recipe::new(&program.needs, &package, false).start.map(drop).context(NO_APP)
}

async fn pull_request(with: &With, env: &Env, folder: &Path) -> Result<()> {
    let args = PullRequest::parse(with)?;
    let hub = Hub::locate(folder, env).await?;
    if github::is_mode(env) {
        return hub.find().await.map(drop);
    }
    let about = hub.describe().await?;
    ensure!(about["permissions"]["push"] != false, "GITHUB_TOKEN cannot push to {}", hub.full_name());
    match args.base {
        Some(base) if !hub.has_branch(&base).await? => bail!("{} has no branch {base}", hub.full_name()),
        _ => Ok(()),
    }
}
