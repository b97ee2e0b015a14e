//! Writes a run that the prover found as a list of phases, or as a scenario that the machine can play.

use std::collections::BTreeMap;

use serde_json::Value;

use super::graph::Graph;
use super::world::{Mark, Note};
use crate::condition::Name;
use crate::pipeline::{CheckId, Program, ROOT, Work};
use crate::scenario::{Given, Scenario, Step};

/// The phases that were entered. A sub-pipeline's end is no step, and stands only last.
pub fn path(program: &Program, notes: &[Note]) -> Vec<String> {
    let entered = notes.iter().filter_map(|note| match note {
        Note::Mark(Mark::Reached(pipeline, entry)) => Some((*pipeline, *entry)),
        _ => None,
    });
    let entered: Vec<_> = entered.collect();
    let shown = entered.iter().enumerate().filter(|(index, (pipeline, entry))| {
        index + 1 == entered.len() || !matches!(program[*pipeline][entry.phase].work, Work::End { .. })
    });
    shown.map(|(_, (pipeline, entry))| program[*pipeline].name_of(*entry).to_owned()).collect()
}

pub fn scenario(graph: &Graph, notes: &[Note]) -> Scenario {
    let (scenario, checker, open) = Default::default();
    let mut script =
        Script { graph, scenario, writer: None, setter: None, checker, open, named: 0, is_untouched: true };
    notes.iter().for_each(|note| script.add(*note));
    script.scenario
}

/// A value is chosen when the router asks for it, which may be long after the step that gives it.
struct Script<'a> {
    graph: &'a Graph<'a>,
    scenario: Scenario,
    /// The latest step that could write files, that could set outputs, and that ran each check.
    writer: Option<usize>,
    setter: Option<usize>,
    checker: BTreeMap<CheckId, usize>,
    /// The open tasks, and how many have had an id.
    open: Vec<String>,
    named: u64,
    /// No batch has run, so a value that no step wrote is one that the run found.
    is_untouched: bool,
}

impl Script<'_> {
    fn add(&mut self, note: Note) {
        let (program, steps) = (self.graph.model.program, &mut self.scenario.steps);
        match note {
            Note::Mark(Mark::Reached(ROOT, entry)) if self.scenario.given.is_none() => {
                self.scenario.given =
                    Some(Given { phase: Some(program[ROOT].name_of(entry).into()), ..Given::default() });
            }
            Note::Mark(_) => {}
            Note::Began(pipeline, id) => {
                let (phase, index) = (&program[pipeline][id], Some(steps.len()));
                match phase.work {
                    Work::Role(_) | Work::Command(_) => (self.writer, self.setter) = (index, index),
                    Work::Action(_) => self.setter = index,
                    _ => {}
                }
                steps.push(Step { phase: phase.names[0].clone(), progress: Some(true), ..Step::default() });
            }
            Note::Checked(checks) => {
                self.checker.extend(checks.iter().filter_map(|check| Some((*check, steps.len().checked_sub(1)?))));
            }
            Note::OutOfOrder => steps.last_mut().into_iter().for_each(|step| step.out_of_order = true),
            Note::Knew(name, value) => drop(self.set(name, value)),
            Note::Batch { place, ok } => {
                let tree = &self.graph.tasks[&place];
                let end = if ok { tree.success } else { tree.failure };
                let one = end.map(|end| scenario(self.graph, &self.graph.trail(tree, end)).steps).unwrap_or_default();
                for task in &self.open {
                    steps.extend(one.iter().map(|step| Step { task: Some(task.clone()), ..step.clone() }));
                }
                // A task that fails leaves the project as it was.
                self.writer = steps.len().checked_sub(1).filter(|_| ok);
                self.is_untouched = false;
            }
        }
    }

    fn set(&mut self, name: &Name, value: &Value) -> Option<()> {
        let Scenario { steps, given, inputs, .. } = &mut self.scenario;
        let (text, truth, count) = (value.as_str().map(str::to_owned), value.as_bool(), value.as_u64());
        match (name, self.writer) {
            (Name::Claim, _) => steps.last_mut()?.claim = text,
            (Name::SaidDone, _) => steps.last_mut()?.message = truth?.then(|| "<DONE/>".into()),
            (Name::Ok, _) => steps.last_mut()?.ok = truth,
            (Name::Changed, _) => steps.last_mut()?.changed = truth,
            (Name::Answer, _) => steps.last_mut()?.answer = text,
            (Name::Check(check), _) if !truth? => {
                steps[*self.checker.get(check)?].checks.insert(self.graph.model.program[*check].name.clone(), false);
            }
            (Name::Output(output), _) => drop(steps[self.setter?].outputs.insert(output.clone(), text?)),
            (Name::Input(input), _) => drop(inputs.insert(input.clone(), value.clone())),
            (Name::BacklogOpen, Some(writer)) => {
                // A task leaves the list when it lands, so it must not take the place of one that stays.
                let own = steps[writer].task.clone();
                let fresh = (1..=count?).map(|number| format!("T{}", self.named + number));
                self.open = fresh.collect();
                self.named += count?;
                steps[writer].tasks = Some(self.open.iter().cloned().chain(own).collect());
            }
            (_, None) if !self.is_untouched => {}
            (Name::BacklogOpen, None) => {
                (self.open, self.named) = ((1..=count?).map(|number| format!("T{number}")).collect(), count?);
                given.as_mut()?.tasks.clone_from(&self.open);
            }
            (Name::PlanOpen, Some(writer)) => steps[writer].plan_open = Some(count? as u32),
            (Name::PlanOpen, None) => given.as_mut()?.plan_open = count? as u32,
            (Name::Knowledge(path), Some(writer)) => drop(steps[writer].knowledge.insert(path.clone(), value.clone())),
            (Name::Knowledge(path), None) => drop(given.as_mut()?.knowledge.insert(path.clone(), value.clone())),
            _ => {}
        }
        Some(())
    }
}
