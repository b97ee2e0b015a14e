//! Hands out a scenario's steps. Each task has a place of its own, so workers may interleave in any order.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Result, bail, ensure};

use super::{Scenario, Step};
use crate::pipeline::{Phase, Program, Work};

#[derive(Clone, Debug)]
pub struct Cursor {
    /// By task, each step with its number in the file.
    left: BTreeMap<Option<String>, VecDeque<(usize, Step)>>,
}

impl Cursor {
    /// Over every step.
    pub fn new(scenario: &Scenario) -> Self {
        Self::over(scenario, |_| true)
    }

    /// Over the role and ask steps, for a run whose commands and actions are real.
    pub fn for_real_run(scenario: &Scenario, program: &Program) -> Self {
        let phases = || program.pipelines.iter().flat_map(|pipeline| &pipeline.phases);
        Self::over(scenario, |step| {
            let named = || phases().filter(|phase| phase.names.contains(&step.phase));
            named().any(|phase| matches!(phase.work, Work::Role(_) | Work::Ask { .. }))
                || !named().any(|phase| matches!(phase.work, Work::Command(_) | Work::Action(_)))
        })
    }

    fn over(scenario: &Scenario, keep: impl Fn(&Step) -> bool) -> Self {
        let mut left: BTreeMap<_, VecDeque<_>> = BTreeMap::new();
        for (number, step) in (1..).zip(&scenario.steps).filter(|(_, step)| keep(step)) {
            left.entry(step.task.clone()).or_default().push_back((number, step.clone()));
        }
        Self { left }
    }

    /// The step for `phase`, which the run has entered under the name `entered`. The cursor stays, for a retry.
    pub fn current(&self, task: Option<&str>, phase: &Phase, entered: &str) -> Result<&Step> {
        let of_task = task.map(|task| format!(" for task `{task}`")).unwrap_or_default();
        let Some((number, step)) = self.left.get(&task.map(str::to_owned)).and_then(VecDeque::front) else {
            bail!("the scenario has no step left{of_task}, but the run goes on to `{entered}`; add a [[step]] for it")
        };
        ensure!(
            step.phase == entered || step.phase == phase.names[0],
            "step {number} of the scenario is `{}`, but the run goes to `{entered}`{of_task}",
            step.phase
        );
        Ok(step)
    }

    /// Moves past `steps` finished steps of one task: one after each step, or all of them on a resume.
    pub fn advance(&mut self, task: Option<&str>, steps: usize) {
        if let Some(queue) = self.left.get_mut(&task.map(str::to_owned)) {
            queue.drain(..steps.min(queue.len()));
        }
    }

    /// The first step that has not been played, with its number in the file.
    pub fn unplayed(&self) -> Option<(usize, &Step)> {
        let firsts = self.left.values().filter_map(VecDeque::front);
        firsts.min_by_key(|(number, _)| *number).map(|(number, step)| (*number, step))
    }
}
