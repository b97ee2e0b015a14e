//! What a session needs from the host, gathered and tested before anything is spent or touched.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::notify::Notifier;
use crate::env::Env;
use crate::gateway::{self, Gateway};
use crate::journal::{self, Host, Run, Settings, Store};
use crate::needs::{ENGINE_KEYS, Needs};
use crate::pipeline::{Program, Work};
use crate::project::{Branches, Own, Project, Rules, Tree};
use crate::redact::Redactor;
use crate::{agent, release, sandbox};

/// What holds for one session, and is not stored.
#[derive(Clone, Default)]
pub struct Options {
    pub folder: PathBuf,
    pub env: Env,
    /// By default the run's own, or 1.
    pub jobs: Option<usize>,
    pub confirm: bool,
    /// Goes on serving the embedded deployment after a success.
    pub serve: bool,
}

pub(super) async fn preflight(program: &Program, settings: &Settings, host: &Host, options: &Options) -> Result<()> {
    let env = &options.env;
    env.flag("AUTO_MERGE_TO_STAGING")?;
    secrets(&program.needs, env)?;
    Notifier::new(host.notify.as_deref(), "", Redactor::default())?;
    Gateway::new(env, &program.needs, &host.allow_hosts, Arc::new(drop))?;
    host.scenario.as_deref().map(super::Recording::open).transpose()?;
    for role in program.roles.iter().filter(|_| host.scenario.is_none()) {
        agent::preflight(&settings.agent_for(role), env)?;
    }
    let mut phases = program.pipelines.iter().flat_map(|pipeline| &pipeline.phases);
    if phases.any(|phase| matches!(phase.work, Work::Command(_)) || !phase.checks.is_empty()) {
        let large = |value: &Option<serde_json::Value>| {
            value
                .as_ref()
                .and_then(|value| value.as_str())
                .is_some_and(|text| text.len() > super::desk::LARGEST_VARIABLE)
        };
        for input in program.pipelines.iter().flat_map(|pipeline| &pipeline.inputs).filter(|input| large(&input.value))
        {
            anstream::eprintln!(
                "warning: the input `{}` is over 127 KiB, so it reaches prompts but no PIPE_INPUT_ variable",
                input.name
            );
        }
    }
    release::preflight(program, env, &options.folder, host.allow_production).await?;
    let kind = host.sandbox.unwrap_or_default();
    let notice = gateway::to_stderr();
    sandbox::preflight(kind, settings.image.as_deref(), &program.needs, env, notice.clone()).await?;
    for image in release::images(program).into_iter().filter(|_| kind != sandbox::Kind::Local) {
        sandbox::preflight(kind, Some(&image), &Needs::default(), env, notice.clone()).await?;
    }
    Ok(())
}

/// The app's secrets, as variables.
pub fn secrets(needs: &Needs, env: &Env) -> Result<Vec<(String, String)>> {
    let mut found = Vec::new();
    for secret in &needs.secrets {
        let name = &secret.name;
        match env.get(name) {
            Some(value) => {
                let same = ENGINE_KEYS.into_iter().find(|key| env.get(key) == Some(value));
                ensure!(
                    same.is_none(),
                    "the secret {name} holds {}, which must not enter the sandbox; give the app a key of its own",
                    same.unwrap_or_default()
                );
                found.push((name.clone(), value.to_owned()));
            }
            None if secret.optional => {}
            None => bail!(
                "the secret {name} is not set; set it in the environment or in .env, or write \"{name}?\" to make it optional"
            ),
        }
    }
    Ok(found)
}

/// Knows every key, secret and token that a run of this program holds.
pub fn redactor(program: &Program, env: &Env) -> Redactor {
    let mut needs = program.needs.clone();
    needs
        .secrets
        .extend(release::tokens(program).into_iter().map(|name| crate::needs::Variable { name, optional: true }));
    Redactor::for_run(env, &needs)
}

/// The user's own files that may lie in the project: the `.env` that pipe reads, and the pipeline in use.
pub fn own_files(program: &Program, folder: &Path) -> Result<Own> {
    let env_file = Some(std::path::absolute(".env")?).filter(|file| !crate::project::tracks(folder, file));
    let sources = program.sources.iter().filter_map(|source| source.path.as_ref());
    Ok(Own { env_file, pipeline_files: sources.filter_map(|path| path.canonicalize().ok()).collect() })
}

/// What the strategy protects, and the files that would hide a built-in in use from the next run.
pub fn protected(program: &Program, root: &Path) -> Vec<String> {
    let mut globs = program.strategy.as_ref().map(|strategy| strategy.protected.clone()).unwrap_or_default();
    let mut places = program.sources.iter().filter_map(|source| source.path.as_deref()).chain([Path::new(".")]);
    if places.any(|place| place.canonicalize().is_ok_and(|place| place.starts_with(root))) {
        let built_in = program.sources.iter().filter(|source| source.path.is_none() && source.name.contains('/'));
        let names = built_in.map(|source| source.name.strip_prefix("pipelines/").unwrap_or(&source.name));
        globs.extend(names.map(|name| format!("**/{}", globset::escape(name))));
    }
    globs
}

/// Moves a vetted project onto its work branch, and commits what lies there: the user's pipeline files, blank
/// knowledge, and whatever a crashed engine left.
pub fn take_over(project: &Project, branches: &Branches, own: &Own, program: &Program, env: &Env) -> Result<Tree> {
    let (store, redactor) = (Store { dir: project.state_dir().to_owned() }, redactor(program, env));
    let crashed = store.is_unsettled();
    store.set_unsettled(true)?;
    let taken = project.enter(branches, own, env).and_then(|mut tree| {
        if crashed {
            let protected = &protected(program, project.root());
            commit_leftovers(
                &mut tree,
                &Rules { protected, ..Rules::least(&redactor) },
                "Keep the work that a crash left",
            )?;
        } else if let Some(fault) = tree.audit(&Rules::least(&redactor))?.first() {
            bail!("{} cannot be committed: it {}", fault.path, fault.reason);
        }
        tree.commit("Prepare the project for pipe").map(|_| tree)
    });
    store.set_unsettled(crashed && taken.is_err())?;
    taken
}

pub(super) fn commit_leftovers(tree: &mut Tree, rules: &Rules, message: &str) -> Result<()> {
    let violations = tree.audit(rules)?;
    tree.restore(&violations)?;
    tree.commit(message).map(drop)
}

/// Before a run is left behind: puts its tasks in flight on branches, and all of its record on `pipe/runs`.
pub(super) fn put_away(run: &Run, project: &Project, tree: &mut Tree, env: &Env) -> Result<()> {
    let redactor = redactor(&run.program, env);
    for (task, lane) in run.state.workers.iter().filter(|(_, lane)| !lane.origin.is_empty()) {
        let mut worker = tree.worker(lane.slot, true)?;
        commit_leftovers(&mut worker, &Rules::least(&redactor), "Keep the partial work of a task")?;
        let branch = worker.shelve(task)?;
        anstream::eprintln!(
            "note: the unfinished work on task {} is kept on the branch {branch}",
            crate::text::plain(task)
        );
    }
    journal::archive(&run.store, &run.id, &project.archive()?, &redactor)
}
