//! Folds records into the entries of a timeline: steps, tasks and notes. Long texts stay in the journal.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::event::{Activity, CheckResult, Ending, Event, Outcome, Record, Rule, StepKind};
use crate::machine::{Lane, Stage, State};
use crate::pipeline::Program;
use crate::text::clip;

const MESSAGE_CHARS: usize = 320;
const NOTE_CHARS: usize = 1000;

#[derive(Default)]
pub struct Timeline {
    pub entries: Vec<Entry>,
    /// Indexes into `entries`.
    steps: HashMap<u32, usize>,
    tasks: HashMap<String, usize>,
    changed: BTreeSet<usize>,
}

#[derive(Serialize)]
pub struct Entry {
    /// Its place in the timeline, and that of the step or task that it is part of.
    id: usize,
    parent: Option<usize>,
    pub task: Option<String>,
    at: Timestamp,
    /// Seconds into the run, in which a pause takes none.
    pub start: f64,
    pub end: Option<f64>,
    status: Status,
    message: String,
    /// A rewind has taken it back.
    pub undone: bool,
    #[serde(flatten)]
    pub body: Body,
    #[serde(skip)]
    seq: u64,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Body {
    Step(Box<Step>),
    Task { title: String, slot: usize },
    Note { label: &'static str },
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Open,
    Done,
    Warned,
    Failed,
}

#[derive(Serialize)]
pub struct Step {
    pub step: u32,
    pub cycle: u32,
    pub kind: StepKind,
    pub what: String,
    pub pipeline: String,
    /// The phase's main name, and the one by which it was entered.
    pub phase: String,
    entered: String,
    /// How many pipelines deep it lies in its lane, from 1.
    pub depth: usize,
    attempts: u32,
    pub cost_usd: Option<f64>,
    activity: Option<Activity>,
    checks: Vec<(String, &'static str)>,
    pub routes: Vec<Route>,
}

/// An edge that was taken, as the graph names it.
#[derive(Serialize)]
pub struct Route {
    pub from: String,
    to: String,
    pub rule: Rule,
    reason: String,
    #[serde(skip)]
    seq: u64,
}

impl Timeline {
    /// `state` is the run just after `record`.
    pub fn fold(&mut self, program: &Program, record: &Record, state: &State) {
        let task = record.task.as_deref();
        let (lane, now) = (task.map_or(Some(&state.main), |task| state.workers.get(task)), state.elapsed.as_secs_f64());
        let mut note = |label, status, text: &str| {
            let parent = task.and_then(|task| self.tasks.get(task).copied());
            self.add(record, now, parent, Body::Note { label }).say(status, clip(text.trim(), NOTE_CHARS));
        };
        match &record.event {
            Event::RunResumed { .. } => note("Resumed", Status::Done, ""),
            Event::Pulled { commit, .. } => note("Merged what was pushed", Status::Done, &format!("`{commit:.7}`")),
            Event::Said { text } => note("You said", Status::Done, text),
            Event::Notice { warning: true, message } => note("Warning", Status::Warned, message),
            Event::Notice { message, .. } => note("Notice", Status::Done, message),
            Event::Waiting { usage_limit: true, reason, .. } => note("Waiting out a limit", Status::Warned, reason),
            Event::Waiting { reason, .. } => note("Retrying", Status::Warned, reason),
            Event::Merged { conflicts: Some(_), .. } => note("The merge has conflicts", Status::Warned, ""),
            Event::RunFinished { outcome, reason, .. } => {
                let (label, status) = match outcome {
                    Outcome::Success => ("Succeeded", Status::Done),
                    Outcome::Paused => ("Paused", Status::Warned),
                    Outcome::Stopped => ("Stopped", Status::Warned),
                    Outcome::Limit => ("Reached a limit", Status::Failed),
                    Outcome::Stuck => ("Stuck", Status::Failed),
                    Outcome::Failed => ("Failed", Status::Failed),
                };
                note(label, status, reason.lines().next().unwrap_or_default());
            }
            Event::Rewound { cycle, to, .. } => {
                self.undo(*to, state);
                let body = Body::Note { label: "Rewound" };
                self.add(record, now, None, body).say(Status::Warned, format!("to cycle {cycle}"));
            }
            Event::TaskStarted { title, slot } => {
                let batch = self.enclosing(&state.main, 0);
                let id = self.add(record, now, batch, Body::Task { title: clip(title, 200), slot: *slot }).id;
                self.tasks.insert(task.unwrap_or_default().to_owned(), id);
            }
            Event::TaskFinished { ok, reason, .. } => {
                let Some(entry) = task.and_then(|task| self.tasks.get(task).copied()).map(|id| self.touch(id)) else {
                    return;
                };
                entry.end = Some(now);
                entry.say(if *ok { Status::Done } else { Status::Failed }, clip(reason, MESSAGE_CHARS));
            }
            _ => drop(lane.and_then(|lane| self.fold_step(program, record, lane, now))),
        }
    }

    fn fold_step(&mut self, program: &Program, record: &Record, lane: &Lane, now: f64) -> Option<()> {
        let level = lane.stack.last()?;
        let pipeline = &program[level.pipeline];
        if let Event::StepStarted { step, cycle, phase, kind, what, .. } = &record.event {
            let parent = self.enclosing(lane, 1).or_else(|| self.tasks.get(record.task.as_ref()?).copied());
            let body = Body::Step(Box::new(Step {
                step: *step,
                cycle: *cycle,
                kind: *kind,
                what: clip(what, 200),
                pipeline: pipeline.name.clone(),
                phase: level.phase(program).names[0].clone(),
                entered: phase.clone(),
                depth: lane.stack.len(),
                attempts: 0,
                cost_usd: None,
                activity: None,
                checks: Vec::new(),
                routes: Vec::new(),
            }));
            let id = self.add(record, now, parent, body).id;
            self.steps.insert(*step, id);
            return Some(());
        }
        // A routed step is no longer in flight: it is the last that ran at this depth of the lane.
        let last = || {
            self.entries.iter().rposition(|entry| {
                !entry.undone
                    && entry.task == record.task
                    && entry.step().is_some_and(|it| it.depth == lane.stack.len())
            })
        };
        let id = self.enclosing(lane, 0).or_else(|| last().filter(|_| matches!(record.event, Event::Routed { .. })))?;
        let entry = self.touch(id);
        let Body::Step(step) = &mut entry.body else { return None };
        if let Some(flying) = &level.step {
            (step.attempts, step.cost_usd) = (flying.attempts, flying.cost_usd);
        }
        match &record.event {
            Event::AttemptStarted { .. } => (entry.status, entry.message) = (Status::Open, String::new()),
            Event::Activity { activity, .. } => step.activity = Some(activity.clone()),
            Event::AttemptFinished { report, .. } => {
                (step.activity, entry.message) = (None, clip(report.message.trim(), MESSAGE_CHARS));
                if matches!(report.ending, Ending::Failed | Ending::Fault | Ending::Fatal) {
                    entry.status = Status::Failed;
                }
            }
            Event::PipelineFinished { reason, .. } | Event::BatchFinished { reason, .. } => {
                entry.message = clip(reason.trim(), MESSAGE_CHARS);
            }
            Event::CheckFinished { name, result, .. } => {
                step.checks.retain(|(earlier, _)| earlier != name);
                step.checks.push((name.clone(), verdict(result)));
            }
            Event::StepFinished { .. } => {
                let finished = level.step.as_ref()?;
                entry.end = Some(now);
                entry.status = match finished.report.ending {
                    Ending::Failed | Ending::Fault | Ending::Fatal => Status::Failed,
                    _ if finished.is_flawed() || finished.failed_checks().next().is_some() => Status::Warned,
                    _ => Status::Done,
                };
            }
            Event::Routed { from, to, rule, reason, .. } => {
                let from = pipeline[pipeline.entry(from)?.phase].names[0].clone();
                step.routes.push(Route { from, to: to.clone(), rule: *rule, reason: reason.clone(), seq: record.seq });
            }
            _ => {}
        }
        Some(())
    }

    /// The entry of the step in flight, `above` levels over the lane's last.
    fn enclosing(&self, lane: &Lane, above: usize) -> Option<usize> {
        self.steps.get(&lane.stack.iter().rev().nth(above)?.step.as_ref()?.number).copied()
    }

    fn add(&mut self, record: &Record, start: f64, parent: Option<usize>, body: Body) -> &mut Entry {
        let (id, task, at, seq) = (self.entries.len(), record.task.clone(), record.at, record.seq);
        let (status, message) = (Status::Open, String::new());
        self.entries.push(Entry { id, parent, task, at, start, end: None, status, message, undone: false, body, seq });
        self.touch(id)
    }

    fn touch(&mut self, id: usize) -> &mut Entry {
        self.changed.insert(id);
        &mut self.entries[id]
    }

    /// Takes back what came after the record `to`. The steps and tasks that were open then are open again.
    fn undo(&mut self, to: u64, state: &State) {
        self.changed.extend(0..self.entries.len());
        let levels = state.workers.values().chain([&state.main]).flat_map(|lane| &lane.stack);
        let flying = levels.filter_map(|level| level.step.as_ref()).filter(|step| step.stage == Stage::Working);
        let mut open: Vec<usize> = flying.filter_map(|step| self.steps.get(&step.number).copied()).collect();
        for entry in &mut self.entries {
            entry.undone |= entry.seq > to;
            match (&mut entry.body, &entry.task) {
                _ if entry.undone => {}
                (Body::Step(step), _) => step.routes.retain(|route| route.seq <= to),
                (Body::Task { .. }, Some(task)) => drop(self.tasks.insert(task.clone(), entry.id)),
                _ => {}
            }
        }
        open.extend(state.workers.keys().filter_map(|task| self.tasks.get(task)));
        for id in open {
            (self.entries[id].end, self.entries[id].status) = (None, Status::Open);
        }
    }

    /// The entries that are new or have changed since the last call, in order.
    pub fn take_changes(&mut self) -> Value {
        json!(std::mem::take(&mut self.changed).into_iter().map(|id| &self.entries[id]).collect::<Vec<_>>())
    }
}

impl Entry {
    pub fn step(&self) -> Option<&Step> {
        if let Body::Step(step) = &self.body { Some(step) } else { None }
    }

    fn say(&mut self, status: Status, message: String) {
        (self.status, self.message) = (status, message);
    }
}

pub fn verdict(result: &CheckResult) -> &'static str {
    match result {
        CheckResult::Passed => "passed",
        CheckResult::Cached => "cached",
        CheckResult::LeftOut(_) => "left_out",
        CheckResult::Failed(_) => "failed",
    }
}
