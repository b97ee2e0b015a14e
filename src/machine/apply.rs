//! Folds records into the state. Decisions are in the records, so nothing is decided again here.

use std::collections::BTreeMap;

use super::explain;
use super::lane::rounded;
use super::state::{Batch, Feedback, Finish, Lane, Level, Stage, State, Step};
use crate::event::{CheckResult, Ending, Event, Outcome, Record, Report, Rule, StepKind};
use crate::pipeline::{Program, ROOT, Work};

/// A record that cannot follow those before it in a run of this pipeline.
#[derive(Debug, thiserror::Error)]
#[error("record {0} of the journal does not fit the run's pipeline")]
pub struct Misfit(u64);

impl State {
    /// Applies an event that happens now, for drivers that have no clock.
    pub fn record(&mut self, program: &Program, task: Option<&str>, event: Event) -> Result<Record, Misfit> {
        let record = Record { event, task: task.map(str::to_owned), seq: self.seq + 1, at: self.now };
        self.apply(program, &record).map(|()| record)
    }

    pub fn apply(&mut self, program: &Program, record: &Record) -> Result<(), Misfit> {
        let waits_for_person = self.workers.len() <= 1 && self.question(program).is_some();
        let in_session = self.seq > 0 && self.finished.is_none() && !waits_for_person;
        // The time before a resume or a rewind may follow a crash, and nothing ran in it.
        if in_session && !matches!(record.event, Event::RunResumed { .. } | Event::Rewound { .. }) {
            self.elapsed += record.at.duration_since(self.now).try_into().unwrap_or(std::time::Duration::ZERO);
        }
        (self.seq, self.now) = (record.seq, record.at);
        self.fold(program, record.task.as_deref(), &record.event).ok_or(Misfit(record.seq))
    }

    /// Goes back to an `earlier` state of the same run. Money and time stay spent.
    pub fn rewind_to(&mut self, earlier: Self) {
        let Self { seq, now, elapsed, steps, spent_usd, priced, unpriced, .. } = *self;
        *self =
            Self { seq, now, elapsed, steps, spent_usd, priced, unpriced, finished: self.finished.take(), ..earlier };
    }

    fn fold(&mut self, program: &Program, task: Option<&str>, event: &Event) -> Option<()> {
        match event {
            Event::RunStarted { run, phase, scenario, single, jobs, commit, view, .. } => {
                (self.run, self.scenario, self.single, self.jobs) = (run.clone(), scenario.clone(), *single, *jobs);
                self.main.stack = vec![Level::new(program, ROOT, program[ROOT].entry(phase)?, &BTreeMap::new())];
                self.main.begin(commit, view);
            }
            Event::RunResumed { jobs, commit, view } => {
                let failed = self.finished.take().is_some_and(|finish| finish.outcome == Outcome::Failed);
                (self.jobs, self.hold_until) = (*jobs, None);
                self.main.stack.first_mut()?.inputs =
                    Level::new(program, ROOT, program[ROOT].start, &BTreeMap::new()).inputs;
                self.main.head.clone_from(commit);
                self.main.look(view);
                self.main.resume(program, failed);
                // A single role whose step failed has another.
                if self.single
                    && failed
                    && let [Level { frame, step: None, .. }] = &mut self.main.stack[..]
                {
                    frame.last = None;
                }
                self.workers.values_mut().for_each(|lane| lane.resume(program, false));
            }
            Event::Pulled { commit, view } => {
                self.main.head.clone_from(commit);
                self.main.look(view);
            }
            Event::Rewound { commit, .. } => self.main.head.clone_from(commit),
            Event::RunFinished { outcome, reason, .. } => {
                self.finished = Some(Finish { outcome: *outcome, reason: reason.clone() });
            }
            Event::Said { text } => self.notes.push(text.clone()),
            Event::Activity { .. } | Event::Notice { .. } => {}
            Event::BatchStarted { tasks } => {
                let unmerged = tasks.iter().map(|task| task.id.clone()).collect();
                self.batch = Some(Batch { waiting: tasks.clone(), unmerged, failed: BTreeMap::new() });
            }
            Event::TaskStarted { slot, .. } => {
                self.batch.as_mut()?.waiting.retain(|waiting| Some(waiting.id.as_str()) != task);
                let (main, parent) = (&self.main, self.main.stack.last()?);
                let stack = vec![Level::new(program, parent.pipeline, parent.frame.at, &parent.inputs)];
                let (outputs, previous, feedback) =
                    (main.outputs.clone(), main.previous.clone(), main.feedback.clone());
                let lane = Lane { stack, slot: *slot, outputs, previous, feedback, ..Lane::default() };
                self.workers.insert(task?.to_owned(), lane);
            }
            Event::TaskFinished { ok, commit, reason } => {
                let (task, batch) = (task?, self.batch.as_mut()?);
                self.workers.remove(task)?;
                if *ok {
                    batch.unmerged.remove(task);
                } else {
                    batch.failed.insert(task.to_owned(), reason.clone());
                }
                self.main.head = commit.clone().unwrap_or_else(|| self.main.head.clone());
            }
            _ => self.fold_in_lane(program, task, event)?,
        }
        Some(())
    }

    fn fold_in_lane(&mut self, program: &Program, task: Option<&str>, event: &Event) -> Option<()> {
        let lane = match task {
            Some(task) => self.workers.get_mut(task)?,
            None => &mut self.main,
        };
        match event {
            Event::TaskPrepared { commit, view } => lane.begin(commit, view),
            Event::StepStarted { step, cycle, kind, .. } => {
                (self.steps, self.cycles, lane.diversions) = (*step, *cycle, 0);
                let level = lane.stack.last_mut()?;
                level.frame.count_step(&program[level.pipeline]);
                level.step = Some(Step::new(*step, *cycle, *kind, &lane.view));
            }
            Event::AttemptStarted { attempt, .. } => {
                let step = lane.step()?;
                (step.attempts, step.attempt_usd, step.not_before) = (*attempt, 0.0, None);
                if step.kind == StepKind::Agent {
                    step.notes.append(&mut self.notes);
                }
            }
            Event::Spent { cost_usd, .. } => {
                self.spent_usd = rounded(self.spent_usd + lane.step()?.charge(*cost_usd));
                self.priced = true;
            }
            Event::AttemptFinished { report, .. } => {
                let step = lane.step()?;
                if let Some(cost_usd) = report.cost_usd {
                    self.spent_usd = rounded(self.spent_usd + step.charge(cost_usd));
                    self.priced = true;
                }
                self.unpriced |= step.kind == StepKind::Agent && step.cost_usd.is_none();
                // A deployment or a person may have changed what a check looks at outside the tree.
                if matches!(step.kind, StepKind::Action | StepKind::Ask) {
                    self.passed.clear();
                }
                step.faults += u32::from(report.ending == Ending::Fault);
                step.conclude(report.clone());
            }
            Event::Waiting { until, usage_limit, .. } => {
                let step = lane.step()?;
                (step.stage, step.not_before) = (Stage::Working, Some(*until));
                self.hold_until = self.hold_until.max(usage_limit.then_some(*until));
            }
            Event::OutOfOrder { violations, .. } => {
                let known = &mut lane.step()?.violations;
                known.retain(|old| violations.iter().all(|new| new.path != old.path));
                known.extend_from_slice(violations);
            }
            Event::Inspected { claim, view, .. } => lane.inspect(program, claim, view)?,
            Event::CheckFinished { name, result, .. } => {
                // A later `--set` may have taken the check out of the phase.
                let Some((check, slot)) =
                    lane.step()?.checks.iter_mut().find(|(check, _)| program[*check].name == *name)
                else {
                    return Some(());
                };
                let check = *check;
                *slot = Some(result.clone());
                if matches!(result, CheckResult::Failed(_)) {
                    lane.passing.remove(&check);
                    self.passed.remove(&lane.check_key(program, check, task));
                } else {
                    lane.passing.insert(check);
                }
                if *result == CheckResult::Passed {
                    self.passed.insert(lane.check_key(program, check, task));
                }
            }
            Event::StepFinished { commit, view, .. } => {
                if self.scenario.is_some() && matches!(lane.step()?.kind, StepKind::Agent | StepKind::Ask) {
                    *self.played.entry(task.unwrap_or_default().to_owned()).or_default() += 1;
                }
                lane.finish_step(program, commit.as_ref(), view.as_ref())?;
            }
            Event::Routed { to, rule, reset, .. } => {
                if lane.step().is_some_and(|step| step.stage == Stage::Merged) {
                    let text = explain::merge_trouble(program, lane.step()?);
                    lane.feedback = Some(Feedback { phase: to.clone(), text });
                }
                if matches!(rule, Rule::OnLimit(_)) {
                    lane.diversions += 1;
                } else if lane.stack.len() == 1 {
                    lane.returns = if *rule == Rule::SentBack { lane.returns + 1 } else { 0 };
                }
                let level = lane.stack.last_mut()?;
                level.frame.follow(program[level.pipeline].entry(to)?, *reset);
                level.step = None;
            }
            Event::PipelineStarted { inputs, .. } => {
                let Work::Pipeline { id: Some(id), .. } = lane.stack.last()?.phase(program).work else { return None };
                lane.stack.push(Level::new(program, id, program[id].start, inputs));
            }
            Event::PipelineFinished { ok, reason, .. } => {
                // An empty slot is still at work on its own step: it never had a level.
                if lane.step().is_none_or(|step| step.stage != Stage::Working) {
                    lane.stack.pop();
                }
                lane.step()?.conclude(Report::new(if *ok { Ending::Done } else { Ending::Failed }, reason));
            }
            Event::BatchFinished { ok, reason } => {
                self.batch = None;
                lane.step()?.conclude(Report::new(if *ok { Ending::Done } else { Ending::Failed }, reason));
            }
            Event::Merged { conflicts, view } => {
                lane.look(view);
                let mut due = lane.stack.last()?.phase(program).checks.clone();
                let inner: Vec<_> = lane.last_checks.iter().filter(|check| !due.contains(check)).collect();
                due.extend(inner);
                let step = lane.step()?;
                step.checks = due.into_iter().filter(|_| conflicts.is_none()).map(|check| (check, None)).collect();
                (step.stage, step.conflicts) = (Stage::Merged, conflicts.clone());
            }
            _ => return None,
        }
        Some(())
    }
}
