//! Plays a scenario on the real machine, answering each of its commands with no side effect.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::project::Project;
use super::{Cursor, Scenario, Step, may_change_code};
use crate::diagnostic::suggest;
use crate::event::{CheckResult, Ending, Event, FORMAT, Outcome, Record, Report, Rule, Violation};
use crate::machine::{Command, State, decide, finish};
use crate::pipeline::{Program, ROOT, Work};
use crate::{prompt, text};

/// Commands in a row that play no step, past which a run is taken to be going round an empty loop.
const MAX_IDLE: u32 = 100_000;
/// Stands for every commit, since none is made.
const COMMIT: &str = "none";

#[derive(Debug, Default)]
pub struct Played {
    /// The last is `run_finished`, unless the scenario and the run parted ways before.
    pub records: Vec<Record>,
    /// Where the scenario and the run disagree.
    pub mismatch: Option<String>,
    /// The root pipeline's edges that were taken, by the main name of their phase; `always` edges have none.
    pub taken: BTreeSet<(String, Rule)>,
    /// The steps that the run asked for, each by task and phase, and spelt as in the scenario where they agree.
    pub steps: Vec<(Option<String>, String)>,
}

/// `name` is how the events name the scenario. Its strategy, inputs and `set` must already be in `program`.
pub fn play(program: &Program, scenario: &Scenario, name: &str, jobs: usize) -> Played {
    let given = scenario.given.clone().unwrap_or_default();
    let first = given.phase.clone().unwrap_or_else(|| program[ROOT].name_of(program[ROOT].start).to_owned());
    let mut player = Player {
        program,
        state: State::default(),
        cursor: Cursor::new(scenario),
        project: Project::new(given),
        step: Step::default(),
        idle: 0,
        played: Played::default(),
    };
    let mismatch = player.run(first, name, jobs).err().map(|error| text::plain(&format!("{error:#}")));
    Played { mismatch, ..player.played }
}

struct Player<'a> {
    program: &'a Program,
    state: State,
    cursor: Cursor,
    project: Project,
    /// The latest step. It also gives the checks of the sub-pipeline or batch that it ends.
    step: Step,
    idle: u32,
    played: Played,
}

impl Player<'_> {
    fn run(&mut self, phase: String, name: &str, jobs: usize) -> Result<()> {
        let root = &self.program[ROOT];
        ensure!(root.entry(&phase).is_some(), "`given.phase` is `{phase}`, which is no phase of `{}`", root.name);
        let started = Event::RunStarted {
            format: FORMAT,
            run: "dry-run".into(),
            pipeline: root.name.clone(),
            phase,
            scenario: Some(name.to_owned()),
            single: false,
            jobs: jobs.max(1),
            commit: COMMIT.into(),
            view: self.project.view(),
        };
        self.record(None, started)?;
        let (outcome, reason) = self.drive(None)?.context("the run's own lane ends only by halting")?;
        self.record(None, finish(self.program, &self.state, outcome, reason))?;
        let Some((number, step)) = self.cursor.unplayed() else { return Ok(()) };
        bail!("the run ends as `{outcome}` before step {number} of the scenario, `{}`", step.phase)
    }

    /// Drives a lane until the run halts or its task finishes. Tasks take turns whole, so the order never varies.
    fn drive(&mut self, task: Option<&str>) -> Result<Option<(Outcome, String)>> {
        while task.is_none_or(|task| self.state.workers.contains_key(task)) {
            self.idle += 1;
            ensure!(self.idle < MAX_IDLE, "the run goes round a loop that has no step; `pipe check` shows it");
            match decide(self.program, &self.state, task) {
                Command::Halt { outcome, reason } => return Ok(Some((outcome, reason))),
                Command::AwaitTasks => {
                    let next = self.state.workers.iter().min_by_key(|(_, lane)| lane.slot).map(|(id, _)| id.clone());
                    if let Some(halt) = self.drive_task(&next.context("a batch waits only for tasks in flight")?)? {
                        return Ok(Some(halt));
                    }
                }
                command => self.answer(task, command)?,
            }
        }
        Ok(None)
    }

    /// Only work that lands stays in the project.
    fn drive_task(&mut self, task: &str) -> Result<Option<(Outcome, String)>> {
        let before = self.project.clone();
        let halt = self.drive(Some(task))?;
        if self.state.batch.as_ref().is_some_and(|batch| batch.failed.contains_key(task)) {
            self.project = before;
        }
        Ok(halt)
    }

    fn answer(&mut self, task: Option<&str>, command: Command) -> Result<()> {
        let (program, lane) = (self.program, self.state.lane(task));
        let number = lane.top().step.as_ref().map_or(0, |step| step.number);
        let phase = lane.top().phase(program);
        let event = match command {
            Command::Record(event) => event,
            Command::Attempt { .. } => return self.attempt(task, number),
            Command::Include(id) => {
                let seen = task.map_or(Value::Null, |id| json!({ "id": id, "title": id, "description": "" }));
                let inputs = prompt::arguments(&phase.with, lane, &seen)?;
                Event::PipelineStarted { pipeline: program[id].name.clone(), inputs }
            }
            Command::Inspect => {
                if std::mem::take(&mut self.step.out_of_order) {
                    let violation = Violation { path: "a file".into(), reason: "the scenario says so".into() };
                    self.record(task, Event::OutOfOrder { step: number, violations: vec![violation] })?;
                }
                let claim = self.step.claim.take().unwrap_or_default();
                Event::Inspected { step: number, claim, view: self.project.view() }
            }
            Command::Check(due) => {
                return due.into_iter().try_for_each(|check| {
                    let name = program[check].name.clone();
                    let fails = self.step.checks.get(&name) == Some(&false);
                    let result = if fails { CheckResult::Failed(String::new()) } else { CheckResult::Passed };
                    self.record(task, Event::CheckFinished { step: number, name, result })
                });
            }
            Command::Commit { .. } => lane.step_finished(program, None, None),
            Command::Survey => Event::BatchStarted { tasks: self.project.tasks() },
            Command::Dispatch { task, event } => return self.record(Some(&task), event),
            Command::Prepare => Event::TaskPrepared { commit: COMMIT.into(), view: self.project.view() },
            Command::Merge => {
                let conflicts = std::mem::take(&mut self.step.conflict).then(|| "The scenario says so.".to_owned());
                Event::Merged { conflicts, view: self.project.view() }
            }
            Command::Land => {
                self.project.complete(task.unwrap_or_default());
                Event::TaskFinished { ok: true, commit: None, reason: String::new() }
            }
            Command::Halt { .. } | Command::AwaitTasks => unreachable!("`drive` takes these"),
        };
        self.record(task, event)
    }

    fn attempt(&mut self, task: Option<&str>, number: u32) -> Result<()> {
        let level = self.state.lane(task).top();
        let (phase, entered) = (level.phase(self.program), level.name(self.program));
        let found = self.cursor.current(task, phase, entered);
        let spelt = found.as_ref().map_or(entered, |step| &step.phase);
        self.played.steps.push((task.map(str::to_owned), spelt.to_owned()));
        let step = found?.clone();
        self.vet(&step, &phase.work, task).with_context(|| format!("the scenario's step `{}`", step.phase))?;
        self.cursor.advance(task, 1);
        self.project.apply(&step, may_change_code(self.program, &phase.work))?;

        let message = step.message.clone().unwrap_or_default();
        let (ending, message) = match (&phase.work, &step.answer) {
            (Work::Ask { .. }, Some(answer)) => (Ending::Done, answer.clone()),
            (Work::Ask { question, .. }, None) => (Ending::NeedsPerson, question.clone()),
            (Work::Role(_), _) if step.ok == Some(false) => (Ending::Fatal, message),
            _ if step.ok == Some(false) => (Ending::Failed, message),
            _ if step.out_of_turns => (Ending::OutOfTurns, message),
            _ => (Ending::Done, message),
        };
        let report = Report { ending, message, cost_usd: Some(0.0), outputs: step.outputs.clone() };
        (self.step, self.idle) = (step, 0);
        self.record(task, Event::AttemptStarted { step: number, attempt: 1 })?;
        self.record(task, Event::AttemptFinished { step: number, attempt: 1, report })
    }

    /// Refuses what would have no effect, since a test that says nothing passes for the wrong reason.
    fn vet(&self, step: &Step, work: &Work, task: Option<&str>) -> Result<()> {
        let program = self.program;
        let levels = self.state.lane(task).stack.iter();
        let checks = levels.flat_map(|level| &level.phase(program).checks).map(|check| &program[*check].name);
        if let Some(name) = step.checks.keys().find(|name| checks.clone().all(|known| known != *name)) {
            bail!("`{name}` is no check of this phase: {}", suggest(name, checks, "leave it out"));
        }
        let agent = matches!(work, Work::Role(_));
        ensure!(agent || (step.claim.is_none() && !step.out_of_turns), "only an agent has `claim` or `out_of_turns`");
        ensure!(task.is_some() || !step.conflict, "only a task's step has `conflict`");
        match (work, &step.answer) {
            (Work::Ask { choices, .. }, Some(answer)) if !choices.is_empty() && !choices.contains(answer) => {
                bail!("`{answer}` is no choice: answer {}", text::list(choices, "or"))
            }
            (Work::Ask { .. }, _) | (_, None) => Ok(()),
            _ => bail!("only a question has an `answer`"),
        }
    }

    fn record(&mut self, task: Option<&str>, event: Event) -> Result<()> {
        if let (Event::Routed { rule, .. }, None, [level]) = (&event, task, &self.state.main.stack[..]) {
            let from = if matches!(rule, Rule::Always(_)) { "" } else { &level.phase(self.program).names[0] };
            self.played.taken.insert((from.to_owned(), *rule));
        }
        self.played.records.push(self.state.record(self.program, task, event)?);
        Ok(())
    }
}
