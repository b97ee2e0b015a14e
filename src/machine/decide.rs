//! Says what one lane of a run does next.
//!
//! A step is: `step_started`, attempts until one has an effect, `inspected`, its checks, `step_finished`
//! and `routed`. Each is recorded before the next begins, so a resume repeats none of them.

use std::time::Duration;

use jiff::Timestamp;

use super::route::{Entering, Route, Verdict};
use super::state::{Lane, Level, Stage, State, Step};
use super::{batch, explain};
use crate::condition::Name;
use crate::event::{CheckResult, Ending, Event, Outcome, Rule, StepKind, View};
use crate::pipeline::{CheckId, Phase, PipelineId, Program, Work};

/// Each names the event with which its driver answers.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// Needs no effect: record it.
    Record(Event),
    /// Do the step's work, no earlier than this: `attempt_started`, then `attempt_finished`.
    Attempt { not_before: Option<Timestamp> },
    /// Render the phase's `with`: `pipeline_started`.
    Include(PipelineId),
    /// Undo what is out of order and look at the project: `out_of_order` if need be, then `inspected`.
    Inspect,
    /// One `check_finished` for each.
    Check(Vec<CheckId>),
    /// Write this phase into `current.json` and commit: `Lane::step_finished`.
    Commit { phase: String },
    /// List the open tasks: `batch_started`.
    Survey,
    /// Record this in the task's name, and begin to drive its lane.
    Dispatch { task: String, event: Event },
    /// Drive the lanes in `State::workers` until one of them finishes or halts.
    AwaitTasks,
    /// Give the task a work tree: `task_prepared`.
    Prepare,
    /// Take the merge queue's turn, and merge the work branch into the task's tree: `merged`.
    Merge,
    /// Move the work branch forward to the task's tree: `task_finished`.
    Land,
    /// The run is over, once every other lane has halted too: `finish`.
    Halt { outcome: Outcome, reason: String },
}

/// `task` is `None` for the run's own lane, or a key of `State::workers`.
pub fn decide(program: &Program, state: &State, task: Option<&str>) -> Command {
    let lane = state.lane(task);
    let level = lane.top();
    let here = Here { program, state, task, lane, level, phase: level.phase(program) };
    match &level.step {
        None if task.is_some() && lane.origin.is_empty() => Command::Prepare,
        None => here.enter(),
        Some(step) => match step.stage {
            Stage::Working => here.work(step),
            Stage::Reported => here.judge_attempt(step),
            Stage::Inspected => here.check(step).unwrap_or_else(|| Command::Commit { phase: here.destination(step) }),
            Stage::Finished if step.is_broken() && step.kind == StepKind::Agent => {
                here.fail(explain::failure(program, level, step))
            }
            Stage::Finished if here.is_task_root() => here.judge_task(step),
            Stage::Finished => {
                match level.frame.after_step(&program[level.pipeline], step.is_flawed(), &mut |name| lane.fact(name)) {
                    Some(route) => here.follow(route),
                    None => here.fail(explain::failure(program, level, step)),
                }
            }
            Stage::Queued => Command::Merge,
            Stage::Merged => here.check(step).unwrap_or_else(|| {
                let clean = step.conflicts.is_none() && step.failed_checks().next().is_none();
                if clean { Command::Land } else { here.send_task_back(step) }
            }),
        },
    }
}

/// The event that closes a run.
pub fn finish(program: &Program, state: &State, outcome: Outcome, reason: String) -> Event {
    Event::RunFinished {
        outcome,
        phase: state.phase(program).to_owned(),
        cycles: state.cycles,
        cost_usd: state.cost_usd(),
        open_tasks: state.open_tasks(),
        reason,
        url: state.main.outputs.get("url").cloned(),
    }
}

impl Lane {
    /// The event that closes the step in flight.
    pub fn step_finished(&self, program: &Program, commit: Option<String>, view: Option<View>) -> Event {
        let level = self.top();
        let step = self.step_in_flight();
        let (role, cost_usd) = match level.phase(program).work {
            Work::Role(role) if step.kind == StepKind::Agent => (Some(program[role].name.clone()), step.cost_usd),
            _ => (None, Some(0.0)),
        };
        Event::StepFinished {
            step: step.number,
            cycle: step.cycle,
            phase: level.name(program).to_owned(),
            role,
            cost_usd,
            commit,
            view,
        }
    }
}

struct Here<'a> {
    program: &'a Program,
    state: &'a State,
    task: Option<&'a str>,
    lane: &'a Lane,
    level: &'a Level,
    phase: &'a Phase,
}

impl Here<'_> {
    fn is_task_root(&self) -> bool {
        self.task.is_some() && self.lane.stack.len() == 1
    }

    fn enter(&self) -> Command {
        let (program, lane) = (self.program, self.lane);
        let pipeline = &program[self.level.pipeline];
        let entering = match self.is_task_root() {
            true => Entering::Run,
            false => self.level.frame.on_entry(pipeline, &mut |name| lane.fact(name)),
        };
        let nested = lane.stack.len() > 1;
        match entering {
            Entering::End { success: true } if nested => self.leave(true, String::new()),
            Entering::End { success: true } => Command::Halt { outcome: Outcome::Success, reason: String::new() },
            Entering::End { success: false } if nested => self.leave(false, explain::failure_end(program, lane)),
            Entering::End { success: false } => {
                Command::Halt { outcome: Outcome::Failed, reason: explain::failure_end(program, lane) }
            }
            Entering::Divert(route) if lane.diversions <= pipeline.phases.len() => self.follow(route),
            Entering::Divert(_) | Entering::Limit => {
                let (name, most) = (&self.phase.names[0], self.phase.max_cycles.unwrap_or_default());
                self.give_up(Outcome::Limit, format!("`{name}` has run {most} times, which is its max_cycles"))
            }
            Entering::Run => self.single_is_over().unwrap_or_else(|| self.start_step()),
        }
    }

    /// A single role's run goes on only into actions, and over empty slots.
    fn single_is_over(&self) -> Option<Command> {
        let outermost = self.task.is_none() && self.lane.stack.len() == 1;
        if !self.state.single
            || !outermost
            || self.level.frame.last.is_none()
            || matches!(self.phase.work, Work::Action(_) | Work::Pipeline { id: None, .. })
        {
            return None;
        }
        Some(match self.lane.feedback.as_ref().filter(|_| self.lane.returns > 0 || !self.lane.ok) {
            Some(feedback) => Command::Halt {
                outcome: Outcome::Failed,
                reason: format!("`{}` did not succeed. {}", feedback.phase, feedback.text),
            },
            None => Command::Halt {
                outcome: Outcome::Success,
                reason: format!("one role has run; the project is at `{}`", self.level.name(self.program)),
            },
        })
    }

    fn start_step(&self) -> Command {
        let (program, state) = (self.program, self.state);
        let (kind, what) = match &self.phase.work {
            Work::Role(role) => (StepKind::Agent, program[*role].name.as_str()),
            Work::Command(command) => (StepKind::Command, command.as_str()),
            Work::Action(action) => (StepKind::Action, action.name()),
            Work::Ask { question, .. } => (StepKind::Ask, question.as_str()),
            Work::Pipeline { name, .. } => (StepKind::Pipeline, name.as_str()),
            Work::End { .. } => unreachable!("an end has no step"),
        };
        let kind = if self.phase.each && self.task.is_none() { StepKind::Batch } else { kind };
        let agent = kind == StepKind::Agent;
        if agent && state.cycles >= program.limits.cycles {
            return limit(format!("the run has used all {} of its cycles", program.limits.cycles));
        }
        if let Some(halt) = self.out_of_means(agent, None) {
            return halt;
        }
        if agent && self.lane.stalls.len() >= program.limits.stalls as usize {
            return self.give_up(Outcome::Stuck, explain::stuck(self.lane));
        }
        Command::Record(Event::StepStarted {
            step: state.steps + 1,
            cycle: state.cycles + u32::from(agent),
            phase: self.level.name(program).to_owned(),
            role: agent.then(|| what.to_owned()),
            kind,
            what: what.to_owned(),
        })
    }

    /// Money is tested only for agents; time for all, counting any wait that is ahead.
    fn out_of_means(&self, agent: bool, not_before: Option<Timestamp>) -> Option<Command> {
        let (limits, state) = (&self.program.limits, self.state);
        if agent && state.spent_usd >= limits.cost_usd {
            return Some(limit(format!("the run has spent ${:.2} of its ${:.2}", state.spent_usd, limits.cost_usd)));
        }
        let wait: Duration =
            not_before.and_then(|until| until.duration_since(state.now).try_into().ok()).unwrap_or_default();
        let time = limits.time.filter(|time| state.elapsed + wait >= *time)?;
        let verb = if state.elapsed >= time { "has reached" } else { "would wait past" };
        Some(limit(format!("the run {verb} its time limit of {}", crate::prompt::duration(time))))
    }

    fn work(&self, step: &Step) -> Command {
        match (step.kind, &self.phase.work) {
            (StepKind::Batch, _) => batch::decide(self.state),
            (_, Work::Pipeline { id: Some(id), .. }) => Command::Include(*id),
            (_, Work::Pipeline { id: None, name }) => Command::Record(Event::PipelineFinished {
                pipeline: name.clone(),
                ok: true,
                reason: "skipped: the slot is empty".to_owned(),
            }),
            _ => {
                let agent = step.kind == StepKind::Agent;
                let not_before = step.not_before.max(self.state.hold_until.filter(|_| agent));
                self.out_of_means(agent, not_before).unwrap_or(Command::Attempt { not_before })
            }
        }
    }

    fn judge_attempt(&self, step: &Step) -> Command {
        let (limits, reason) = (&self.program.limits, step.report.message.clone());
        match step.report.ending {
            Ending::Done | Ending::Failed | Ending::OutOfTurns | Ending::Interrupted => Command::Inspect,
            Ending::NeedsPerson => Command::Halt { outcome: Outcome::Paused, reason },
            Ending::OutOfBudget => {
                limit(format!("the agent has spent what was left of the run's ${:.2}", limits.cost_usd))
            }
            Ending::UsageLimit { until } => {
                // A reset time that has already passed must not become a hot loop.
                let until = if until > self.state.now { until } else { self.after(limits.retry_wait) };
                Command::Record(Event::Waiting { until, usage_limit: true, reason })
            }
            Ending::Fault if step.faults <= limits.retries => {
                self.out_of_means(step.kind == StepKind::Agent, None).unwrap_or_else(|| {
                    let until = self
                        .after(limits.retry_wait.saturating_mul(2u32.saturating_pow(step.faults.saturating_sub(1))));
                    Command::Record(Event::Waiting { until, usage_limit: false, reason })
                })
            }
            Ending::Fault | Ending::Fatal
                if self.is_caught() || (step.kind != StepKind::Agent && self.phase.routes_on(&Name::Ok)) =>
            {
                Command::Inspect
            }
            // The step stays in flight, so a resume tries it again without spending a cycle.
            Ending::Fault | Ending::Fatal => {
                Command::Halt { outcome: Outcome::Failed, reason: explain::failure(self.program, self.level, step) }
            }
        }
    }

    fn after(&self, wait: Duration) -> Timestamp {
        self.state.now.checked_add(wait).unwrap_or(Timestamp::MAX)
    }

    /// `None` once every check that is due has a result.
    fn check(&self, step: &Step) -> Option<Command> {
        let program = self.program;
        let due = step.checks.iter().filter(|(_, result)| result.is_none()).map(|(check, _)| *check);
        let known = |check: &CheckId| self.state.passed.contains(&self.lane.check_key(program, *check, self.task));
        // A check that runs may need what those before it build, so they run again with it.
        let spared = |check: &CheckId| known(check) && due.clone().all(|other| !program[other].after.contains(check));
        if let Some(check) = due.clone().find(spared) {
            let name = program[check].name.clone();
            return Some(Command::Record(Event::CheckFinished {
                step: step.number,
                name,
                result: CheckResult::Cached,
            }));
        }
        Some(due.collect::<Vec<_>>()).filter(|due| !due.is_empty()).map(Command::Check)
    }

    /// The root pipeline's phase once this step has been routed.
    fn destination(&self, step: &Step) -> String {
        if self.task.is_some() || self.lane.stack.len() > 1 {
            return self.state.phase(self.program).to_owned();
        }
        let (pipeline, mut frame) = (&self.program[self.level.pipeline], self.level.frame.clone());
        let facts = &mut |name: &Name| self.lane.fact(name);
        let mut route = frame.after_step(pipeline, step.is_flawed(), facts);
        for _ in 0..=pipeline.phases.len() {
            let Some(Route { to, reset, .. }) = route else { break };
            frame.follow(to, reset);
            route = if let Entering::Divert(next) = frame.on_entry(pipeline, facts) { Some(next) } else { None };
        }
        pipeline.name_of(frame.at).to_owned()
    }

    fn judge_task(&self, step: &Step) -> Command {
        let pipeline = &self.program[self.level.pipeline];
        match self.level.frame.after_task_step(pipeline, step.is_flawed(), &mut |name| self.lane.fact(name)) {
            Verdict::Merge => Command::Merge,
            Verdict::SendBack => self.send_task_back(step),
            Verdict::Fail(None) => self.fail(step.report.message.clone()),
            Verdict::Fail(Some(edge)) => {
                let when = pipeline.always[edge].when.as_ref().map_or("always", |when| &when.text);
                self.fail(format!("{when}: {}", step.report.message.trim()))
            }
        }
    }

    fn send_task_back(&self, step: &Step) -> Command {
        // Stalls and cycles bound an agent's returns, but a sub-pipeline may have no agent.
        if step.kind == StepKind::Pipeline && self.lane.returns > self.program.limits.retries {
            return self.fail(format!(
                "sent back {} times; last, {}",
                self.lane.returns,
                explain::faults(self.program, step)
            ));
        }
        self.follow(Route { to: self.level.frame.at, rule: Rule::SentBack, reset: false })
    }

    fn follow(&self, route: Route) -> Command {
        Command::Record(Event::Routed {
            from: self.level.name(self.program).to_owned(),
            to: self.program[self.level.pipeline].name_of(route.to).to_owned(),
            rule: route.rule,
            reset: route.reset,
            reason: explain::route(self.program, self.level, route),
        })
    }

    /// Whether the run would outlive a failure here: it is a task's, or an including phase routes on `ok`.
    fn is_caught(&self) -> bool {
        let mut outer = self.lane.stack.iter().rev().skip(1);
        self.task.is_some() || outer.any(|level| level.phase(self.program).routes_on(&Name::Ok))
    }

    /// A failure that nothing catches halts in place, so that a resume begins at the step that failed.
    fn fail(&self, reason: String) -> Command {
        if self.lane.stack.len() > 1 && self.is_caught() {
            self.leave(false, reason)
        } else {
            self.give_up(Outcome::Failed, reason)
        }
    }

    /// Ends the lane's work: one task, or the whole run.
    fn give_up(&self, outcome: Outcome, reason: String) -> Command {
        match self.task {
            Some(_) => Command::Record(Event::TaskFinished { ok: false, commit: None, reason }),
            None => Command::Halt { outcome, reason },
        }
    }

    fn leave(&self, ok: bool, reason: String) -> Command {
        Command::Record(Event::PipelineFinished {
            pipeline: self.program[self.level.pipeline].name.clone(),
            ok,
            reason,
        })
    }
}

fn limit(reason: String) -> Command {
    Command::Halt { outcome: Outcome::Limit, reason }
}
