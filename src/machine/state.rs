//! Everything that a run's events add up to.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::route::Frame;
use crate::condition::Name;
use crate::event::{CheckResult, Ending, Outcome, Report, StepKind, Task, View, Violation};
use crate::pipeline::{CheckId, Entry, Phase, PhaseId, PipelineId, Program, Role, RoleId, Work};

/// `State::default()` is a run before its `run_started`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub run: String,
    pub scenario: Option<String>,
    pub single: bool,
    pub jobs: usize,
    /// The number and time of the last record.
    pub seq: u64,
    pub now: Timestamp,
    pub elapsed: Duration,
    /// The highest step number so far. A rewind does not lower it, so no log is overwritten.
    pub steps: u32,
    pub cycles: u32,
    /// The sum of the costs that are known.
    pub spent_usd: f64,
    /// Whether some agent reported a cost, and whether some agent reported none.
    pub priced: bool,
    pub unpriced: bool,
    /// No agent starts before a usage limit resets.
    pub hold_until: Option<Timestamp>,
    pub notes: Vec<String>,
    /// The finished agent and ask steps of each task (`""` is the run itself), kept only while a scenario plays.
    pub played: BTreeMap<String, usize>,
    pub main: Lane,
    pub batch: Option<Batch>,
    /// The tasks in flight, by id.
    pub workers: BTreeMap<String, Lane>,
    /// Each check that has passed, with the tree and variables that it passed on.
    pub passed: BTreeSet<u64>,
    pub finished: Option<Finish>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finish {
    pub outcome: Outcome,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub waiting: Vec<Task>,
    /// Ids of the tasks that have not been merged: waiting, in flight or failed.
    pub unmerged: BTreeSet<String>,
    /// Why each failed task failed.
    pub failed: BTreeMap<String, String>,
}

/// One line of work in one work tree: the run itself, or one task of a batch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lane {
    /// The pipeline that it began in, then those included. Every level but the last has a step in flight.
    pub stack: Vec<Level>,
    pub slot: usize,
    /// The commit that it began at; empty until a task's work tree is ready.
    pub origin: String,
    pub head: String,
    pub view: View,
    pub outputs: BTreeMap<String, String>,
    pub claim: String,
    pub said_done: bool,
    pub ok: bool,
    pub changed: bool,
    pub answer: String,
    /// The checks that have passed since the code last changed, and those that ran last.
    pub passing: BTreeSet<CheckId>,
    pub last_checks: Vec<CheckId>,
    pub previous: Option<Previous>,
    pub feedback: Option<Feedback>,
    /// Where each role last ran.
    pub bases: Vec<(RoleId, String)>,
    pub tried: BTreeSet<(PipelineId, PhaseId)>,
    pub seen: BTreeSet<u64>,
    /// What each agent step since the last progress did.
    pub stalls: Vec<String>,
    /// Send-backs in a row at the lane's first level, and `on_limit` edges taken in a row.
    pub returns: u32,
    pub diversions: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Previous {
    pub phase: String,
    pub message: String,
    pub commit: Option<String>,
    pub cost_usd: Option<f64>,
}

/// What went wrong in a step, for the next agent to read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feedback {
    pub phase: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Level {
    pub pipeline: PipelineId,
    pub frame: Frame,
    pub inputs: BTreeMap<String, Value>,
    pub step: Option<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub number: u32,
    pub cycle: u32,
    pub kind: StepKind,
    pub stage: Stage,
    pub attempts: u32,
    pub faults: u32,
    pub not_before: Option<Timestamp>,
    /// What all its attempts have cost, and how much of that is the latest one's.
    pub cost_usd: Option<f64>,
    pub attempt_usd: f64,
    pub notes: Vec<String>,
    /// The code's fingerprint when it began.
    pub code: String,
    pub report: Report,
    pub violations: Vec<Violation>,
    pub conflicts: Option<String>,
    /// Its checks changed the code, and so are run once more.
    pub rechecked: bool,
    /// The checks that are due, each with its result once it has one.
    pub checks: Vec<(CheckId, Option<CheckResult>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Working,
    Reported,
    Inspected,
    Finished,
    /// A task's finished step, whose merge must be made again after a resume.
    Queued,
    Merged,
}

impl State {
    pub fn lane(&self, task: Option<&str>) -> &Lane {
        task.map_or(&self.main, |task| &self.workers[task])
    }

    /// The root pipeline's phase, under the name by which it was entered.
    pub fn phase<'a>(&self, program: &'a Program) -> &'a str {
        self.main.stack.first().map_or("", |level| level.name(program))
    }

    /// Unknown while no agent that ran has reported a cost.
    pub fn cost_usd(&self) -> Option<f64> {
        (self.priced || !self.unpriced).then_some(self.spent_usd)
    }

    /// Counts a batch's tasks as they are merged.
    pub fn open_tasks(&self) -> u32 {
        self.batch
            .as_ref()
            .map_or(self.main.view.open_tasks, |batch| batch.unmerged.len().try_into().unwrap_or(u32::MAX))
    }

    /// The question that waits for a person, with its choices.
    pub fn question<'a>(&self, program: &'a Program) -> Option<(&'a str, &'a [String])> {
        let levels = self.workers.values().chain([&self.main]).filter_map(|lane| lane.stack.last());
        let mut working = levels.filter(|level| level.step.as_ref().is_some_and(|step| step.stage == Stage::Working));
        working.find_map(|level| match &level.phase(program).work {
            Work::Ask { question, choices } => Some((question.as_str(), choices.as_slice())),
            _ => None,
        })
    }

    /// Whether nothing is left to resume: an end was reached, or a single role has had its step.
    pub fn has_ended(&self, program: &Program) -> bool {
        let [root] = &self.main.stack[..] else { return false };
        let at_end = matches!(root.phase(program).work, Work::End { .. });
        let stepped = self.single && root.frame.last.is_some() && root.step.is_none();
        self.finished.is_some() && (at_end || stepped)
    }
}

impl Lane {
    pub fn top(&self) -> &Level {
        self.stack.last().expect("a lane that has started has a level")
    }

    pub fn base_of(&self, role: RoleId) -> Option<String> {
        self.bases.iter().find(|(other, _)| *other == role).map(|(_, commit)| commit.clone())
    }

    pub fn step_in_flight(&self) -> &Step {
        self.top().step.as_ref().expect("the machine asks for a step's work only while it is in flight")
    }

    pub(super) fn fact(&self, name: &Name) -> Value {
        match name {
            Name::Claim => self.claim.as_str().into(),
            Name::SaidDone => self.said_done.into(),
            Name::Ok => self.ok.into(),
            Name::Changed => self.changed.into(),
            Name::Answer => self.answer.as_str().into(),
            Name::Check(check) => self.passing.contains(check).into(),
            Name::ChecksPassed => (!self.last_checks.is_empty()
                && self.last_checks.iter().all(|check| self.passing.contains(check)))
            .into(),
            Name::BacklogOpen => self.view.open_tasks.into(),
            Name::PlanOpen => self.view.plan_open.into(),
            Name::Input(name) => self.top().inputs.get(name).cloned().unwrap_or_default(),
            Name::Knowledge(path) => self.view.knowledge.get(path).cloned().unwrap_or_default(),
            Name::Output(name) => self.outputs.get(name).map_or("", String::as_str).into(),
            Name::Cycles(_) | Name::LastPhase => unreachable!("the frame answers these"),
        }
    }

    /// Identifies a run of a check by all that could change its result.
    pub(super) fn check_key(&self, program: &Program, check: CheckId, task: Option<&str>) -> u64 {
        let (command, level) = (&program[check].command, self.top());
        // These differ from step to step, and are no part of the tree's fingerprint.
        let passing = ["PIPE_PHASE", "PIPE_ROLE", "PIPE_CYCLE", "PIPE_RUNS", ".knowledge"]
            .iter()
            .any(|name| command.contains(name));
        let step = level.step.as_ref().filter(|_| passing).map(|step| step.number);
        fingerprint((command, &self.view.state, &self.outputs, &level.inputs, task, step))
    }
}

impl Level {
    pub fn new(program: &Program, pipeline: PipelineId, at: Entry, given: &BTreeMap<String, Value>) -> Self {
        let inputs = program[pipeline].inputs.iter().map(|input| {
            (input.name.clone(), given.get(&input.name).or(input.value.as_ref()).cloned().unwrap_or_default())
        });
        Self { pipeline, frame: Frame::new(&program[pipeline], at), inputs: inputs.collect(), step: None }
    }

    pub fn phase<'a>(&self, program: &'a Program) -> &'a Phase {
        &program[self.pipeline][self.frame.at.phase]
    }

    pub fn role<'a>(&self, program: &'a Program) -> Option<&'a Role> {
        if let Work::Role(role) = self.phase(program).work { Some(&program[role]) } else { None }
    }

    pub fn name<'a>(&self, program: &'a Program) -> &'a str {
        program[self.pipeline].name_of(self.frame.at)
    }
}

impl Step {
    pub fn is_flawed(&self) -> bool {
        !self.violations.is_empty() || self.report.ending == Ending::OutOfTurns
    }

    /// Whether changes in the work tree are its own, and still to be committed. A batch's are in other trees.
    pub fn owns_changes(&self) -> bool {
        self.stage != Stage::Finished && !(self.kind == StepKind::Batch && self.stage == Stage::Working)
    }

    /// Whether its last attempt ran to an end, so that no other is needed.
    pub fn has_effect(&self) -> bool {
        matches!(self.report.ending, Ending::Done | Ending::Failed | Ending::OutOfTurns)
    }

    /// Its retries are spent, or none could help.
    pub fn is_broken(&self) -> bool {
        matches!(self.report.ending, Ending::Fault | Ending::Fatal)
    }

    pub fn failed_checks(&self) -> impl Iterator<Item = (CheckId, &str)> {
        self.checks.iter().filter_map(|(check, result)| match result {
            Some(CheckResult::Failed(output)) => Some((*check, output.as_str())),
            _ => None,
        })
    }
}

pub(super) fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
