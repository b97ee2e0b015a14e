//! One step of a run, from the moment before it to the moment before the next. `machine::route` does all the routing.

use std::collections::BTreeMap;

use super::flow::Live;
use super::model::Model;
use super::state::{Exit, Level, Place, State};
use super::world::{Choices, Known, Mark, Note, World};
use crate::condition::Name;
use crate::event::Rule;
use crate::machine::route::{Counters, Entering, Frame, Route, Verdict};
use crate::pipeline::{Entry, Phase, PhaseId, Work};
use crate::scenario::may_change_code;

/// The fewest cycles in which one task of a batch is merged, and in which one fails.
#[derive(Clone, Copy)]
pub struct TaskCost {
    pub merged: Option<u32>,
    pub failed: Option<u32>,
}

pub struct Stepper<'m> {
    pub world: World<'m>,
    pub tasks: BTreeMap<Place, TaskCost>,
    /// Leaves counters open too. Such runs include every real one, and have far fewer states.
    loose: bool,
    stack: Vec<Level>,
    frames: Vec<Frame>,
    in_task: bool,
    ended: bool,
    cycles: u32,
}

impl<'m> Stepper<'m> {
    pub fn new(model: &'m Model<'m>, loose: bool) -> Self {
        let (known, choices) = (Known::default(), Choices::default());
        let world = World { model, known, choices, notes: Vec::new(), places: Vec::new(), claims: &[] };
        let (tasks, stack, frames) = Default::default();
        Self { world, tasks, loose, stack, frames, in_task: false, ended: false, cycles: 0 }
    }

    /// Another that takes the same steps.
    pub fn fresh(&self) -> Self {
        Self { tasks: self.tasks.clone(), ..Self::new(self.world.model, self.loose) }
    }

    /// Takes the step by the current choices, and returns where it leads and its cycles. `None` if it cannot happen.
    pub fn step(&mut self, state: &State<'m>) -> Option<(Exit<State<'m>>, u32)> {
        self.world.notes.clear();
        self.world.known.facts.clone_from(&state.known.facts);
        self.world.known.last_checks = state.known.last_checks;
        (self.in_task, self.ended, self.cycles) = (state.in_task, false, 0);
        self.stack.clear();
        self.frames.clear();
        self.world.places.clear();
        state.stack.iter().for_each(|level| self.push(level));
        let exit = match state.entering {
            Some(at) => self.follow(at, false),
            None => self.work()?,
        };
        Some((exit, self.cycles))
    }

    fn push(&mut self, level: &Level) {
        let mut frame = Frame::new(&self.world.model.program[level.place.0], level.place.1.into());
        frame.last = Some(level.place.1);
        level.counters.iter().for_each(|(phase, counters)| frame.counters[phase.0] = *counters);
        self.frames.push(frame);
        self.stack.push(Level { counters: Vec::new(), debts: level.debts.clone(), ..*level });
        self.world.places.push(level.place);
    }

    fn top(&self) -> usize {
        self.stack.len() - 1
    }

    fn phase_at(&self, depth: usize) -> &'m Phase {
        let (pipeline, phase) = self.stack[depth].place;
        &self.world.model.program[pipeline][phase]
    }

    fn is_task_root(&self) -> bool {
        self.in_task && self.top() == 0
    }

    fn work(&mut self) -> Option<Exit<State<'m>>> {
        let (model, top) = (self.world.model, self.top());
        let (place @ (pipeline, id), phase) = (self.stack[top].place, self.phase_at(top));
        self.frames[top].count_step(&model.program[pipeline]);
        match phase.work {
            _ if phase.each && !self.in_task => return self.batch(place),
            Work::Pipeline { id: Some(inner), .. } => {
                let start = model.program[inner].start;
                self.push(&Level::new((inner, start.phase)));
                return Some(self.follow(start, false));
            }
            Work::Pipeline { id: None, .. } => return Some(self.conclude(true)),
            _ => {}
        }

        let (agent, replies) = (matches!(phase.work, Work::Role(_)), &model.parts[pipeline.0].plans[id.0].replies);
        self.cycles = u32::from(agent);
        self.world.notes.push(Note::Began(pipeline, id));
        self.world.open_results(phase);
        self.world.claims = replies;
        if let Work::Ask { .. } = phase.work {
            self.world.set(&Name::Ok, true);
            self.world.choose(model.variable(&Name::Answer), 0, replies);
        }
        if !may_change_code(model.program, &phase.work) {
            self.world.set(&Name::Changed, false);
        }
        self.world.undo_checks_if_changed();
        self.pass_change_up();

        // An agent that fails for good ends the run, unless a batch or an including phase takes the failure.
        let is_caught = self.in_task || (0..top).any(|depth| self.phase_at(depth).routes_on(&Name::Ok));
        if agent && is_caught && self.world.choices.flip() {
            let ok = model.variable(&Name::Ok);
            self.world.choose(ok, 0, &model.values[ok][1..]);
            return Some(self.leave(false));
        }
        self.world.run_checks(&phase.checks);
        let flawed = (agent || matches!(phase.work, Work::Command(_))) && self.world.choices.flip();
        self.world.notes.extend(flawed.then_some(Note::OutOfOrder));
        Some(self.route(flawed))
    }

    fn pass_change_up(&mut self) {
        for depth in 0..self.top() {
            let (pipeline, phase) = self.stack[depth].place;
            if self.world.model.parts[pipeline.0].plans[phase.0].asks_changed && !self.stack[depth].changed {
                self.stack[depth].changed = *self.world.fact(&Name::Changed) == true;
            }
        }
    }

    /// A whole batch as one step, at the least that its tasks can cost.
    fn batch(&mut self, place: Place) -> Option<Exit<State<'m>>> {
        let tasks = self.world.fact(&Name::BacklogOpen).as_u64()? as u32;
        if tasks == 0 {
            return Some(self.conclude(true));
        }
        let (cost, ok) = (self.tasks.get(&place)?, !self.world.choices.flip());
        self.cycles = if ok { cost.merged?.saturating_mul(tasks) } else { cost.failed? };
        self.world.notes.push(Note::Batch { place, ok });
        self.world
            .forget(|name| matches!(name, Name::BacklogOpen | Name::PlanOpen | Name::Knowledge(_) | Name::Changed));
        if !ok && *self.world.fact(&Name::BacklogOpen) == 0 {
            return None;
        }
        self.world.undo_checks_if_changed();
        self.pass_change_up();
        Some(self.report(ok))
    }

    /// Ends the step of a sub-pipeline, or of a batch with no task.
    fn conclude(&mut self, ok: bool) -> Exit<State<'m>> {
        let top = self.top();
        self.world.set(&Name::Changed, std::mem::take(&mut self.stack[top].changed));
        self.report(ok)
    }

    fn report(&mut self, ok: bool) -> Exit<State<'m>> {
        self.world.silence();
        self.world.set(&Name::Ok, ok);
        self.world.run_checks(&self.phase_at(self.top()).checks);
        self.route(false)
    }

    fn route(&mut self, flawed: bool) -> Exit<State<'m>> {
        let top = self.top();
        let (id, phase) = self.stack[top].place;
        let pipeline = &self.world.model.program[id];
        self.loosen();
        if self.is_task_root() {
            return match self.frames[0].after_task_step(pipeline, flawed, &mut |name| self.world.fact(name).clone()) {
                Verdict::Merge => Exit::Success,
                Verdict::SendBack if matches!(pipeline[phase].work, Work::Role(_)) => {
                    self.took(Rule::SentBack);
                    Exit::To(self.state())
                }
                Verdict::Fail(Some(edge)) => {
                    self.took(Rule::Always(edge));
                    Exit::Failure
                }
                // A sub-pipeline that is sent back starts afresh, so only its last failure adds anything.
                Verdict::SendBack | Verdict::Fail(None) => Exit::Failure,
            };
        }
        for (index, guarantee) in pipeline.guarantees.iter().enumerate() {
            let debts = &mut self.stack[top].debts;
            if guarantee.from == phase {
                debts.insert(index, true);
            }
            if guarantee.through == phase && debts.contains_key(&index) {
                // The latest verdict counts.
                match &guarantee.claim {
                    Some(claim) => debts.insert(index, self.world.fact(&Name::Claim) != claim),
                    None => debts.remove(&index),
                };
            }
        }
        match self.frames[top].after_step(pipeline, flawed, &mut |name| self.world.fact(name).clone()) {
            Some(Route { to, rule, reset }) => {
                self.took(rule);
                self.follow(to, reset)
            }
            None => self.leave(false),
        }
    }

    fn took(&mut self, rule: Rule) {
        let (pipeline, phase) = self.stack[self.top()].place;
        self.world.notes.push(Note::Mark(Mark::Took(
            pipeline,
            (!matches!(rule, Rule::Always(_))).then_some(phase),
            rule,
        )));
    }

    /// Goes along an edge, and along any `on_limit` edges after it.
    fn follow(&mut self, mut to: Entry, mut reset: bool) -> Exit<State<'m>> {
        let top = self.top();
        let id = self.stack[top].place.0;
        let pipeline = &self.world.model.program[id];
        for _ in 0..pipeline.phases.len() + 2 {
            (self.stack[top].place.1, self.world.places[top].1) = (to.phase, to.phase);
            self.loosen();
            self.frames[top].follow(to, reset);
            let end = match self.frames[top].on_entry(pipeline, &mut |name| self.world.fact(name).clone()) {
                Entering::Limit => break,
                Entering::Divert(route) => {
                    self.took(route.rule);
                    (to, reset) = (route.to, route.reset);
                    continue;
                }
                Entering::Run => None,
                Entering::End { success } => Some(success),
            };
            let debts = self.stack[top].debts.iter();
            let broken = debts.filter(|(index, owed)| **owed && pipeline.guarantees[**index].to == to.phase);
            let marks = [Mark::Reached(id, to)].into_iter().chain(broken.map(|(index, _)| Mark::Broke(id, *index)));
            self.world.notes.extend(marks.map(Note::Mark));
            let Some(success) = end else { return Exit::To(self.state()) };
            self.ended |= !success;
            return self.leave(success);
        }
        Exit::Limit
    }

    fn leave(&mut self, ok: bool) -> Exit<State<'m>> {
        match (self.top(), ok) {
            (0, true) => Exit::Success,
            (0, false) if self.ended => Exit::Failure,
            (0, false) => Exit::Unhandled,
            _ => {
                self.stack.pop();
                self.frames.pop();
                self.world.places.pop();
                self.conclude(ok)
            }
        }
    }

    /// Gives the counters that the current phase can read any values that it can tell apart.
    fn loosen(&mut self) {
        if !self.loose {
            return;
        }
        let top = self.top();
        let ((pipeline, id), phase, model) = (self.stack[top].place, self.phase_at(top), self.world.model);
        let (counters, choices) = (&mut self.frames[top].counters, &mut self.world.choices);
        counters[id.0].spent = phase.max_cycles.filter(|_| choices.flip()).unwrap_or(0);
        counters[id.0].unreviewed = phase.review.filter(|_| choices.flip()).map_or(0, |review| review.every);
        let edges = phase.next.iter().chain(&phase.on_limit).chain(&model.program[pipeline].always);
        for name in edges.flat_map(|edge| &edge.when).flat_map(|when| super::values::names(&when.expr)) {
            if let Name::Cycles(read) = name
                && let Some((ceiling, _)) = model.parts[pipeline.0].plans[read.0].runs
            {
                counters[read.0].runs = choices.pick(ceiling as usize + 1) as u32;
            }
        }
    }

    fn state(&self) -> State<'m> {
        let model = self.world.model;
        let level = |(level, frame): (&Level, &Frame)| {
            let (part, at) = (&model.parts[level.place.0.0], level.place.1.0);
            let keep = |live: Option<&Live>, count: u32| if live.is_some_and(|live| live[at]) { count } else { 0 };
            let used = frame.counters.iter().enumerate().filter(|(_, old)| !self.loose && **old != Counters::default());
            let counters = used.filter_map(|(index, old)| {
                let (plan, review) = (&part.plans[index], model.program[level.place.0].phases[index].review);
                let new = Counters {
                    runs: plan.runs.as_ref().map_or(0, |(ceiling, live)| keep(Some(live), old.runs.min(*ceiling))),
                    spent: keep(plan.spent.as_ref(), old.spent),
                    unreviewed: keep(plan.unreviewed.as_ref(), old.unreviewed.min(review.map_or(0, |one| one.every))),
                };
                (new != Counters::default()).then_some((PhaseId(index), new))
            });
            let debts = level.debts.iter().filter(|(index, _)| part.debts[**index][at]);
            Level {
                counters: counters.collect(),
                debts: debts.map(|(index, owed)| (*index, *owed)).collect(),
                ..*level
            }
        };
        let stack = self.stack.iter().zip(&self.frames).map(level).collect();
        State { stack, known: self.world.still_relevant(), entering: None, in_task: self.in_task }
    }
}
