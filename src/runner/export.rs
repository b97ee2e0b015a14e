//! Writes a run as a scenario, with a patch for each agent step, so that it replays with no model.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::commits::Commits;
use crate::event::{CheckResult, Ending, Event, StepKind};
use crate::journal::Run;
use crate::machine::State;
use crate::pipeline::ROOT;
use crate::redact::Redactor;
use crate::scenario::{Expect, Given, Scenario, Step};

/// The engine writes these too, so a patch to them would not apply.
const CURRENT: &str = ".knowledge/context/current.json";
const METRICS: &str = ".knowledge/metrics/latest.json";

/// Returns the scenario's file.
pub fn export(run: &Run, project: &Path, redactor: &Redactor, into: &Path) -> Result<PathBuf> {
    let finish = run.state.finished.as_ref().context("the run has not finished; export it once it has")?;
    let file = into.join("scenario.toml");
    ensure!(!file.exists(), "{} exists already; name another folder", file.display());
    std::fs::create_dir_all(into).with_context(|| format!("cannot create {}", into.display()))?;
    let (program, commits) = (&run.program, Commits::open(project)?);
    let (mut state, mut steps, mut given) = (State::default(), Vec::<Step>::new(), Given::default());
    for record in run.history()? {
        state.apply(program, &record)?;
        let task = record.task.as_deref();
        match &record.event {
            Event::RunStarted { phase, view, .. } => {
                let tasks = (1..=view.open_tasks).map(|number| format!("T{number}")).collect();
                given = Given {
                    phase: Some(phase.clone()),
                    tasks,
                    plan_open: view.plan_open,
                    knowledge: view.knowledge.clone(),
                };
            }
            Event::BatchStarted { tasks } => {
                let ids = tasks.iter().map(|task| task.id.clone()).collect();
                match steps.iter_mut().rfind(|step| step.task.is_none()) {
                    Some(step) => (step.tasks, step.open_tasks) = (Some(ids), None),
                    None => given.tasks = ids,
                }
            }
            Event::StepFinished { phase, commit, .. } => {
                let lane = state.lane(task);
                let done = lane.step_in_flight();
                if matches!(done.kind, StepKind::Pipeline | StepKind::Batch) {
                    continue;
                }
                let (agent, report) = (done.kind == StepKind::Agent, &done.report);
                let failed = done.checks.iter().filter(|(_, result)| matches!(result, Some(CheckResult::Failed(_))));
                let mut step = Step {
                    phase: phase.clone(),
                    task: record.task.clone(),
                    claim: Some(lane.claim.clone()).filter(|claim| !claim.is_empty()),
                    message: Some(report.message.clone()).filter(|message| agent && !message.is_empty()),
                    ok: (!agent && (report.ending != Ending::Done || done.is_flawed())).then_some(false),
                    answer: (done.kind == StepKind::Ask).then(|| report.message.clone()),
                    out_of_turns: report.ending == Ending::OutOfTurns,
                    out_of_order: agent && !done.violations.is_empty(),
                    progress: (agent && lane.stalls.is_empty() != lane.changed).then_some(!lane.changed),
                    checks: failed.map(|(check, _)| (program[*check].name.clone(), false)).collect(),
                    changed: Some(lane.changed),
                    open_tasks: task.is_none().then_some(lane.view.open_tasks),
                    plan_open: Some(lane.view.plan_open).filter(|open| {
                        *open > 0 || given.plan_open > 0 || steps.iter().any(|step| step.plan_open.is_some())
                    }),
                    knowledge: lane.view.knowledge.clone(),
                    outputs: report.outputs.clone(),
                    ..Step::default()
                };
                if let Some(commit) = commit.as_ref().filter(|_| agent) {
                    let patch = commits.patch(&commits.before_step(commit)?, commit, &[CURRENT, METRICS])?;
                    if !patch.is_empty() {
                        let name = PathBuf::from(format!("{:02}.patch", done.cycle));
                        std::fs::write(into.join(&name), patch)?;
                        step.patch = Some(name);
                    }
                    step.files = current_file(&commits, commit, state.phase(program))?;
                }
                steps.push(step);
            }
            _ => {}
        }
    }
    let pinned = &run.settings.pinned;
    let scenario = Scenario {
        description: format!("A run of {}, as it went", program[ROOT].name),
        strategy: pinned.overrides.strategy.clone(),
        inputs: program[ROOT]
            .inputs
            .iter()
            .filter_map(|input| Some((input.name.clone(), input.value.clone()?)))
            .collect(),
        set: pinned.overrides.set.iter().map(|(key, value)| (key.clone(), value.as_str().into())).collect(),
        given: Some(given),
        steps,
        expect: Expect {
            outcome: Some(finish.outcome),
            phase: Some(state.phase(program).to_owned()),
            cycles: Some(state.cycles),
        },
    };
    std::fs::write(&file, redactor.text(&toml::to_string_pretty(&scenario)?).as_bytes())?;
    Ok(file)
}

/// `current.json` as the agent left it but for the phase, if it holds more than the engine writes.
fn current_file(commits: &Commits, commit: &str, phase: &str) -> Result<BTreeMap<String, String>> {
    let mut current: serde_json::Map<_, _> =
        serde_json::from_value(crate::text::json(&commits.file(commit, CURRENT)?)?)?;
    current.insert("phase".to_owned(), phase.into());
    let more = current.keys().any(|key| key != "phase" && key != "pipeline");
    Ok(more.then_some((CURRENT.to_owned(), serde_json::to_string_pretty(&current)? + "\n")).into_iter().collect())
}
