//! What follows a step's work: undo what is out of order, read the result, and commit.

use anyhow::Result;
use serde_json::json;

use super::desk::Desk;
use super::{Runner, commits};
use crate::event::{CheckResult, Event, StepKind, View, Violation};
use crate::machine::{Lane, Stage};
use crate::pipeline::ROOT;
use crate::project::{Rules, Tree};
use crate::{knowledge, sandbox};

impl Runner {
    pub(super) fn inspect(&self, desk: &Desk) -> Result<()> {
        let step = self.ledger.lane(desk.task(), |lane| lane.step_in_flight().number);
        self.guard(desk, |violations| {
            self.ledger.record(desk.task(), Event::OutOfOrder { step, violations: violations.to_vec() })
        })?;
        // A `current.json` that was restored holds no word of the agent's.
        let restored = self.ledger.lane(desk.task(), |lane| {
            lane.step_in_flight().violations.iter().any(|one| one.path.ends_with(knowledge::CURRENT))
        });
        let phase = self.ledger.state(|state| state.phase(&self.program));
        let claim = desk.knowledge().phase()?.filter(|claim| claim != phase && !restored).unwrap_or_default();
        self.ledger.record(
            desk.task(),
            Event::Inspected { step, claim: crate::text::clip(&claim, 200), view: self.view(desk)? },
        )
    }

    pub(super) fn view(&self, desk: &Desk) -> Result<View> {
        desk.git(|tree| tree.view(&self.watched))
    }

    /// Undoes what checks, setup or an attempt that was cut short left out of order, and holds it against no step.
    pub(super) fn guard_quietly(&self, desk: &Desk) -> Result<()> {
        self.guard(desk, |violations| {
            let lines: Vec<String> =
                violations.iter().map(|one| format!("restored {}: {}", one.path, one.reason)).collect();
            self.ledger.notice(desk.task(), true, lines.join("\n"));
            Ok(())
        })
    }

    fn guard(&self, desk: &Desk, report: impl FnOnce(&[Violation]) -> Result<()>) -> Result<()> {
        let program = &self.program;
        let role = self.ledger.lane(desk.task(), |lane| {
            let level =
                lane.stack.last().filter(|level| level.step.as_ref().is_some_and(|step| step.kind == StepKind::Agent));
            level.and_then(|level| level.role(program))
        });
        let rules = Rules {
            writes: role.and_then(|role| role.writes.as_deref()),
            protected: &self.protected,
            frozen: self.spec.kind == sandbox::Kind::Local,
            redactor: &self.redactor,
        };
        let violations = desk.git(|tree| tree.audit(&rules))?;
        if !violations.is_empty() {
            report(&violations)?;
            desk.git(|tree| tree.restore(&violations))?;
        }
        Ok(())
    }

    /// Commits what a person edited while a question was open, so that no step is blamed for it.
    pub(super) fn keep_edits(&self, desk: &Desk) -> Result<()> {
        desk.git(|tree| {
            tree.rescan();
            super::open::commit_leftovers(tree, &Rules::least(&self.redactor), "Keep a person's edits")
        })
    }

    /// Writes `phase`, or else the run's present one, into `current.json`.
    pub(super) fn write_phase(&self, desk: &Desk, phase: Option<&str>) -> Result<()> {
        let phase = phase.unwrap_or_else(|| self.ledger.state(|state| state.phase(&self.program)));
        desk.knowledge().set_phase(phase, &self.program[ROOT].name)
    }

    pub(super) fn commit(&self, desk: &Desk, phase: &str) -> Result<()> {
        let task = desk.task();
        let mut view = None;
        if self.ledger.lane(task, |lane| !lane.step_in_flight().checks.is_empty()) {
            self.guard_quietly(desk)?;
            let now = self.view(desk)?;
            let (before, claim, step) =
                self.ledger.lane(task, |lane| (lane.view.clone(), lane.claim.clone(), lane.step_in_flight().clone()));
            if now.code != before.code {
                let news = if step.rechecked {
                    "the checks change files each time they run; add those files to .gitignore"
                } else {
                    "the checks changed the code, so they run again"
                };
                self.ledger.notice(task, step.rechecked, news.to_owned());
                if !step.rechecked {
                    return self.ledger.record(task, Event::Inspected { step: step.number, claim, view: now });
                }
            }
            view = Some(now).filter(|now| *now != before);
        }
        self.write_phase(desk, Some(phase))?;
        if task.is_none() {
            let metrics = self.ledger.state(|state| {
                let checks = state
                    .main
                    .last_checks
                    .iter()
                    .map(|check| (self.program[*check].name.clone(), state.main.passing.contains(check).into()));
                let mut checks = serde_json::Map::from_iter(checks);
                let left_out = state
                    .main
                    .step_in_flight()
                    .checks
                    .iter()
                    .filter(|(_, result)| matches!(result, Some(CheckResult::LeftOut(_))));
                left_out.for_each(|(check, _)| drop(checks.remove(&self.program[*check].name)));
                json!({ "cycles": state.cycles, "cost_usd": state.cost_usd(), "checks": checks })
            });
            desk.knowledge().set_metrics(metrics)?;
        }
        let message = self.ledger.lane(task, |lane| self.commit_message(lane, task, true));
        let commit = desk.git(|tree| tree.commit(&message))?;
        self.ledger.record(task, self.ledger.lane(task, |lane| lane.step_finished(&self.program, commit, view)))?;
        self.release.push_soon();
        Ok(())
    }

    /// Commits whatever the lane has left uncommitted, as it halts.
    pub(super) fn keep_partial_work(&self, desk: &Desk) -> Result<()> {
        let task = desk.task();
        desk.git(Tree::rescan);
        let stage = self.ledger.lane(task, |lane| lane.top().step.as_ref().map(|step| (step.stage, step.has_effect())));
        match stage {
            // Its claim is still to be read, so the tree stays as it is for the resume.
            Some((Stage::Reported, true)) => anyhow::bail!("the last step is not committed yet"),
            _ => self.guard_quietly(desk)?,
        }
        self.write_phase(desk, None)?;
        let message = self.ledger.lane(task, |lane| self.commit_message(lane, task, false));
        desk.git(|tree| tree.commit(&message)).map(drop)
    }

    fn commit_message(&self, lane: &Lane, task: Option<&str>, finished: bool) -> String {
        let (level, task) = (lane.top(), task.map(|task| format!(" for {task}")).unwrap_or_default());
        let phase = level.name(&self.program);
        let Some(step) = &level.step else {
            return commits::message(&format!("Enter {phase}{task}"), "", &self.id, 0, None);
        };
        let role = level.role(&self.program).filter(|_| step.kind == StepKind::Agent).map(|role| role.name.as_str());
        let subject = match role {
            _ if !finished => format!("Keep the partial work of {phase}{task}"),
            Some(role) => format!("Cycle {}: {role} in {phase}{task}", step.cycle),
            None => format!("Run {phase}{task}"),
        };
        let summary = if finished && role.is_some() { step.report.message.as_str() } else { "" };
        commits::message(&subject, summary, &self.id, step.number, role.filter(|_| finished && !step.is_flawed()))
    }
}
