//! Decides whether a command begins a run or resumes one, and at which phase.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::assemble::Opening;
use super::ledger::Observer;
use super::open::{Options, own_files, preflight, put_away, redactor, take_over};
use super::session;
use crate::agent::Agent;
use crate::event::{FORMAT, Outcome};
use crate::journal::{self, Host, Message, Run, Settings, Store};
use crate::load::Pinned;
use crate::machine::Stage;
use crate::pipeline::{Entry, PhaseId, Program, ROOT, Work};
use crate::project::{Branches, Project};
use crate::{release, sandbox, text};

/// What flags choose. A resumed run keeps what they leave open.
#[derive(Clone, Default)]
pub struct Choices {
    pub agent: Option<Agent>,
    pub model: Option<String>,
    pub image: Option<String>,
    pub sandbox: Option<sandbox::Kind>,
    pub allow_hosts: Vec<String>,
    pub allow_production: bool,
    pub notify: Option<String>,
    pub scenario: Option<PathBuf>,
    /// A run from a cloned repository may have the host variables that it names.
    pub trust: bool,
}

pub struct Start {
    pub program: Program,
    pub pinned: Pinned,
    pub branch: Option<String>,
    pub fresh: bool,
    /// Run one step of this role.
    pub role: Option<String>,
}

impl Choices {
    fn apply(self, settings: &mut Settings, host: &mut Host) {
        settings.agent = self.agent.unwrap_or_else(|| settings.agent.clone());
        settings.model = self.model.or(settings.model.take());
        settings.image = self.image.or(settings.image.take());
        host.sandbox = Some(self.sandbox.or(host.sandbox).unwrap_or_default());
        host.notify = self.notify.or(host.notify.take());
        host.scenario = self.scenario.or(host.scenario.take());
        host.allow_production |= self.allow_production;
        host.allow_hosts.retain(|known| !self.allow_hosts.contains(known));
        host.allow_hosts.extend(self.allow_hosts);
    }
}

/// `pipe run`. An `Err` means that no step has run.
pub async fn run(start: Start, choices: Choices, options: Options, observer: Observer) -> Result<Outcome> {
    let Start { mut program, pinned, branch: named_branch, fresh, role } = start;
    let (folder, env) = (&options.folder, &options.env);
    let mut settings =
        Settings { format: FORMAT, pinned, agent: Agent::default(), model: None, image: None, branch: None };
    let mut host = Host::default();
    choices.clone().apply(&mut settings, &mut host);
    let branches = Branches::from(env, named_branch.as_deref())?;
    settings.branch = Some(branches.work.clone());
    let role = role.map(|role| phases_of(&program, &role)).transpose()?;

    // GitHub mode may create a repository, so all that can be refused is refused before it.
    let tested = env.get("PROJECT_NAME").is_some() && Project::is_new(folder);
    if tested {
        preflight(&program, &settings, &host, &options).await?;
    }
    release::open_project(folder, env, &branches, &crate::gateway::to_stderr()).await?;

    let is_new = Project::is_new(folder);
    let (mut lock, mut last, mut unsettled) = (None, None, false);
    if !is_new {
        let (store, held) = Store::hold(folder)?;
        (lock, unsettled) = (Some(held), store.is_unsettled());
        last = match store.latest() {
            Err(_) if fresh => None,
            latest => latest.context("the project's last run cannot be opened; add --fresh to start anew")?,
        };
    }
    if let Some(last) = last.as_ref().filter(|last| !fresh && last.program[ROOT].name == program[ROOT].name) {
        let stepped = last.state.single && !matches!(last.state.main.top().phase(&last.program).work, Work::End { .. });
        if stepped || !last.state.has_ended(&last.program) {
            program = inherit_inputs(program, &mut settings.pinned, &last.program)?;
        }
    }
    let unfinished = |last: &&Run| !fresh && !last.state.has_ended(&last.program);
    if let Some(last) =
        last.as_ref().filter(unfinished).filter(|last| !last.state.single || is_resumed_by(last, role.as_deref()))
    {
        same_work(last, &program, named_branch.as_deref())?;
        // One role's step ends that run, and a question or task in flight would end with it.
        let in_flight = last.state.question(&last.program).is_some() || last.state.batch.is_some();
        ensure!(
            !in_flight || is_resumed_by(last, role.as_deref()),
            "this project's last run is in mid-step; go on with it by `pipe resume`, or add --fresh to leave it"
        );
    }
    if let Some((mut last, lock)) =
        last.take_if(|last| !fresh && is_resumed_by(last, role.as_deref())).and_then(|last| Some((last, lock.take()?)))
    {
        let given = settings.pinned.clone();
        if last.is_foreign() {
            // The user named this pipeline and agent, and a cloned repository may not put others in their place.
            last.amend(|pinned| *pinned = given.clone())
                .context("go on with that run by `pipe resume`, or add --fresh")?;
            last.settings = settings;
        } else if given.files != last.settings.pinned.files {
            anstream::eprintln!(
                "note: the run keeps the pipeline and roles that it began with; --fresh starts over with your changes"
            );
        }
        last.amend(|pinned| (pinned.overrides.set, pinned.variables) = (given.overrides.set, given.variables))?;
        return carry_on(last, lock, choices, options, observer).await;
    }

    if let Some(input) = program[ROOT].inputs.iter().find(|input| input.value.is_none()) {
        let how = if input.name == "task" {
            "after the pipeline, as in: pipe run PIPELINE \"TASK\"".to_owned()
        } else {
            format!("with --input {}=VALUE", input.name)
        };
        let what = Some(&input.description).filter(|text| !text.is_empty()).map(|text| format!(" ({text})"));
        bail!("the input `{}`{} is required; give it {how}", input.name, what.unwrap_or_default());
    }
    let own = own_files(&program, folder)?;
    let existing = (!is_new).then(|| Project::open(folder)).transpose()?;
    if let Some(project) = &existing {
        project.vet(&branches, &own, unsettled)?;
    }
    if !tested {
        preflight(&program, &settings, &host, &options).await?;
    }
    let starter = program.strategy.as_ref().and_then(|strategy| strategy.starter.as_ref());
    let project = existing.map_or_else(|| Project::create(folder, starter, &branches, &own, env), Ok)?;
    let store = Store { dir: project.state_dir().to_owned() };
    let lock = lock.map_or_else(|| store.lock(), Ok)?;
    store.receive(|message| Ok(matches!(message, Message::Answer(_))))?;
    let mut tree = take_over(&project, &branches, &own, &program, env)?;
    last.map(|last| put_away(&last, &project, &mut tree, env)).transpose()?;
    let recorded = (tree.knowledge().phase()?, tree.knowledge().pipeline()?);
    let at = beginning(&program, recorded, fresh, role.as_deref());
    let run = Run::new(&store, program, settings, host)?;
    session::run(Opening { run, project, tree, branches, own }, Some((at, role.is_some())), lock, options, observer)
        .await
}

/// `pipe resume`.
pub async fn resume(
    set: &[(String, String)],
    choices: Choices,
    options: Options,
    mut observer: Observer,
) -> Result<Outcome> {
    let (store, lock) = Store::hold(&options.folder)?;
    let mut run = store.run(None)?;
    if run.state.finished.as_ref().is_some_and(|finish| finish.outcome == Outcome::Success) {
        anstream::eprintln!("note: run {} has already succeeded, so nothing is left to resume", run.id);
        // The engine may have been killed just after its last record.
        let branch = Project::open(&options.folder)?.archive()?;
        journal::archive(&store, &run.id, &branch, &redactor(&run.program, &options.env))?;
        if let Some(record) = journal::Reader::near(&run.journal(), run.offset, 1 << 16)?.last() {
            observer(&record?, &run);
        }
        return Ok(Outcome::Success);
    }
    run.vouch(&options.env, choices.trust)?;
    run.amend(|pinned| pinned.set(set))?;
    // Limits are new totals, which a proof from the start would misjudge.
    if set.iter().any(|(key, _)| !key.starts_with("limits.")) {
        let mut faults = crate::check::prove(&run.program).diagnostics;
        faults.retain(|fault| fault.is_error() && fault.code != "limit-too-low");
        ensure!(
            faults.is_empty(),
            "the changed pipeline is not sound:\n{}",
            crate::diagnostic::render(&faults, &run.program.sources, false)
        );
    }
    carry_on(run, lock, choices, options, observer).await
}

async fn carry_on(
    mut run: Run,
    lock: journal::Lock,
    choices: Choices,
    options: Options,
    observer: Observer,
) -> Result<Outcome> {
    choices.apply(&mut run.settings, &mut run.host);
    if let Some(name) = run.state.scenario.as_ref().filter(|_| run.host.scenario.is_none()) {
        bail!("this run was playing the scenario {name}; name it again with --scenario");
    }
    ensure!(
        run.state.scenario.is_some() || run.host.scenario.is_none(),
        "a scenario cannot take over a run that an agent began; add --fresh"
    );
    let (folder, env) = (&options.folder, &options.env);
    let branches = Branches::from(env, run.settings.branch.as_deref())?;
    let (project, own) = (Project::open(folder)?, own_files(&run.program, folder)?);
    let unsettled = run.store.is_unsettled();
    project.vet(&branches, &own, unsettled)?;
    preflight(&run.program, &run.settings, &run.host, &options).await?;
    let tree = match run.state.main.top().step.as_ref().filter(|_| unsettled) {
        // Entering mends broken knowledge, and a step that awaits inspection must be found as its agent left it.
        Some(step) if step.stage == Stage::Reported && step.has_effect() => project.take_up(&branches, &own)?,
        Some(step) if step.owns_changes() => project.enter(&branches, &own, env)?,
        _ => take_over(&project, &branches, &own, &run.program, env)?,
    };
    session::run(Opening { run, project, tree, branches, own }, None, lock, options, observer).await
}

/// A run that reached no end is resumed, but not by `--role`, unless it is that same role's step.
fn is_resumed_by(last: &Run, role: Option<&[PhaseId]>) -> bool {
    let state = &last.state;
    let same_kind = match role {
        Some(phases) => state.single && phases.contains(&state.main.stack[0].frame.at.phase),
        None => !state.single,
    };
    same_kind && !state.has_ended(&last.program)
}

fn same_work(last: &Run, program: &Program, branch: Option<&str>) -> Result<()> {
    let inputs = |program: &Program| {
        program[ROOT].inputs.iter().map(|input| (input.name.clone(), input.value.clone())).collect::<Vec<_>>()
    };
    let strategy = |program: &Program| program.strategy.as_ref().map(|strategy| strategy.name.clone());
    let other = match () {
        () if last.program[ROOT].name != program[ROOT].name => "another pipeline",
        () if strategy(&last.program) != strategy(program) => "another strategy",
        () if inputs(&last.program) != inputs(program) => "other inputs",
        () if branch.is_some() && branch != last.settings.branch.as_deref() => "another branch",
        () => return Ok(()),
    };
    bail!(
        "this project's last run, of `{}`, reached no end and had {other}; go on with it by `pipe resume`, or add --fresh to start anew",
        last.program[ROOT].name
    )
}

/// A required input need not be typed again to go on with the same work.
fn inherit_inputs(program: Program, pinned: &mut Pinned, last: &Program) -> Result<Program> {
    let missing = |name: &str| program[ROOT].inputs.iter().any(|input| input.name == name && input.value.is_none());
    let known = last[ROOT].inputs.iter().filter(|input| missing(&input.name));
    let known: Vec<_> =
        known.filter_map(|input| Some((input.name.clone(), input.value.as_ref()?.as_str()?.to_owned()))).collect();
    if known.is_empty() {
        return Ok(program);
    }
    pinned.overrides.inputs.extend(known);
    journal::load(pinned)
}

fn phases_of(program: &Program, role: &str) -> Result<Vec<PhaseId>> {
    let roles = program[ROOT].phases.iter().enumerate().filter_map(|(index, phase)| match phase.work {
        Work::Role(role) => Some((PhaseId(index), program[role].name.as_str())),
        _ => None,
    });
    let phases: Vec<PhaseId> = roles.clone().filter(|(_, name)| *name == role).map(|(phase, _)| phase).collect();
    ensure!(
        roles.clone().next().is_some(),
        "--role steps the pipeline's own phases, and no phase of `{}` has a role",
        program[ROOT].name
    );
    let known: std::collections::BTreeSet<&str> = roles.map(|(_, name)| name).collect();
    ensure!(
        !phases.is_empty(),
        "no phase of `{}` has the role `{role}`; use {}",
        program[ROOT].name,
        text::list(known, "or")
    );
    Ok(phases)
}

/// `recorded` is the phase and pipeline in `current.json`.
fn beginning(
    program: &Program,
    recorded: (Option<String>, Option<String>),
    fresh: bool,
    role: Option<&[PhaseId]>,
) -> Entry {
    let (root, (phase, pipeline)) = (&program[ROOT], recorded);
    let current =
        phase.as_deref().filter(|_| pipeline.is_none_or(|name| name == root.name)).and_then(|name| root.entry(name));
    let current = current.filter(|entry| !fresh && !matches!(root[entry.phase].work, Work::End { .. }));
    match role {
        Some(phases) => current.filter(|entry| phases.contains(&entry.phase)).unwrap_or(phases[0].into()),
        // A project with no phase has had no step, so it needs `start` even with `--fresh`.
        None => current.unwrap_or(if phase.is_none() { root.start } else { root.restart }),
    }
}
