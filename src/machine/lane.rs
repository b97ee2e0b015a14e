//! How one lane and its step take in what happened.

use super::explain;
use super::state::{Feedback, Lane, Previous, Stage, Step, fingerprint};
use crate::event::{Ending, Report, StepKind, View};
use crate::pipeline::{Program, Work};

impl Lane {
    pub(super) fn step(&mut self) -> Option<&mut Step> {
        self.stack.last_mut()?.step.as_mut()
    }

    pub(super) fn begin(&mut self, commit: &str, view: &View) {
        (self.origin, self.head, self.view, self.ok) = (commit.to_owned(), commit.to_owned(), view.clone(), true);
        self.seen.insert(fingerprint(&view.state));
    }

    pub(super) fn look(&mut self, view: &View) {
        if view.code != self.view.code {
            self.passing.clear();
        }
        self.view = view.clone();
    }

    /// Makes whatever ended the last session worth another try.
    pub(super) fn resume(&mut self, program: &Program, failed: bool) {
        self.stalls.clear();
        let (passing, Some(level)) = (&self.passing, self.stack.last_mut()) else { return };
        let at_failure = level.phase(program).work == Work::End { success: false };
        match &mut level.step {
            None if at_failure => level.frame.at = level.frame.last.map_or(level.frame.at, Into::into),
            None => {}
            Some(step)
                if failed
                    && step.stage == Stage::Finished
                    && step.kind != StepKind::Agent
                    && explain::trouble(program, step).is_some() =>
            {
                level.step = None
            }
            Some(step) => {
                (step.faults, step.not_before) = (0, None);
                match step.stage {
                    Stage::Merged => step.stage = Stage::Queued,
                    Stage::Reported if !step.has_effect() => step.stage = Stage::Working,
                    // The code may have changed since these passed.
                    Stage::Inspected => step
                        .checks
                        .iter_mut()
                        .filter(|(check, _)| !passing.contains(check))
                        .for_each(|due| due.1 = None),
                    _ => {}
                }
            }
        }
    }

    pub(super) fn inspect(&mut self, program: &Program, claim: &str, view: &View) -> Option<()> {
        self.look(view);
        let level = self.stack.last_mut()?;
        let checks = &level.phase(program).checks;
        let step = level.step.as_mut()?;
        let agent = step.kind == StepKind::Agent;
        step.rechecked = step.stage == Stage::Inspected;
        step.stage = Stage::Inspected;
        if !step.is_broken() && !checks.is_empty() {
            step.checks = checks.iter().map(|check| (*check, None)).collect();
            self.last_checks.clone_from(checks);
        }
        self.claim = if agent { claim.to_owned() } else { String::new() };
        self.said_done =
            agent && step.report.ending == Ending::Done && step.report.message.trim_end().ends_with("<DONE/>");
        self.ok = matches!(step.report.ending, Ending::Done | Ending::OutOfTurns);
        self.changed = if step.rechecked { self.changed } else { view.code != step.code };
        self.outputs.extend(step.report.outputs.clone());
        if step.kind == StepKind::Ask {
            self.answer.clone_from(&step.report.message);
        }
        Some(())
    }

    pub(super) fn finish_step(
        &mut self,
        program: &Program,
        commit: Option<&String>,
        view: Option<&View>,
    ) -> Option<()> {
        // Checks that change the code every time could otherwise never pass.
        self.view = view.unwrap_or(&self.view).clone();
        self.head = commit.unwrap_or(&self.head).clone();
        let level = self.stack.last_mut()?;
        let (phase, name) = (level.phase(program), level.name(program).to_owned());
        let step = level.step.as_mut()?;
        step.stage = Stage::Finished;

        let first = self.tried.insert((level.pipeline, level.frame.at.phase));
        let novel = self.seen.insert(fingerprint(&self.view.state));
        if let (StepKind::Agent, Work::Role(role)) = (step.kind, &phase.work) {
            if first || novel {
                self.stalls.clear();
            } else {
                self.stalls.push(explain::stall(&name, &program[*role].name, self.changed));
            }
            if !step.is_flawed() {
                self.bases.retain(|(other, _)| other != role);
                self.bases.push((*role, self.head.clone()));
            }
        }
        if !matches!(step.kind, StepKind::Pipeline | StepKind::Batch) {
            self.previous = Some(Previous {
                phase: name.clone(),
                message: step.report.message.clone(),
                commit: commit.cloned(),
                cost_usd: step.cost_usd.or((step.kind != StepKind::Agent).then_some(0.0)),
            });
        }
        // Feedback waits for an agent to read it, unless its own phase has since succeeded.
        let settled = matches!(step.kind, StepKind::Agent | StepKind::Batch)
            || self.feedback.as_ref().is_some_and(|old| old.phase == name);
        match explain::trouble(program, step) {
            Some(text) => self.feedback = Some(Feedback { phase: name, text }),
            None if settled => self.feedback = None,
            None => {}
        }
        Some(())
    }
}

impl Step {
    pub(super) fn new(number: u32, cycle: u32, kind: StepKind, view: &View) -> Self {
        Self {
            number,
            cycle,
            kind,
            stage: Stage::Working,
            attempts: 0,
            faults: 0,
            not_before: None,
            cost_usd: None,
            attempt_usd: 0.0,
            notes: Vec::new(),
            code: view.code.clone(),
            report: Report::default(),
            violations: Vec::new(),
            conflicts: None,
            rechecked: false,
            checks: Vec::new(),
        }
    }

    /// Takes the attempt's new total, and returns what that adds.
    pub(super) fn charge(&mut self, attempt_usd: f64) -> f64 {
        let added = attempt_usd - std::mem::replace(&mut self.attempt_usd, attempt_usd);
        self.cost_usd = Some(rounded(self.cost_usd.unwrap_or_default() + added));
        added
    }

    pub(super) fn conclude(&mut self, report: Report) {
        self.stage = if report.ending == Ending::Interrupted { Stage::Working } else { Stage::Reported };
        self.report = report;
    }
}

/// So that 0.7 + 0.1 reaches a limit of 0.8.
pub(super) fn rounded(usd: f64) -> f64 {
    (usd * 1e9).round() / 1e9
}
