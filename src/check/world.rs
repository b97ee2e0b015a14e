//! The project and the steps' results, as the prover sees them: each value is open until the router asks for it.

use serde_json::Value;

use super::model::{Model, sets};
use crate::condition::Name;
use crate::event::Rule;
use crate::pipeline::{CheckId, Entry, Phase, PhaseId, PipelineId, Work};

static TRUE: Value = Value::Bool(true);
static FALSE: Value = Value::Bool(false);
static EMPTY: Value = Value::String(String::new());
static NULL: Value = Value::Null;

/// Counts through every sequence of choices, like an odometer whose wheels appear as they are needed.
#[derive(Default)]
pub struct Choices {
    /// Each choice, and among how many it was made.
    wheels: Vec<(usize, usize)>,
    at: usize,
}

impl Choices {
    pub fn pick(&mut self, among: usize) -> usize {
        if self.at == self.wheels.len() {
            self.wheels.push((0, among));
        }
        self.at += 1;
        self.wheels[self.at - 1].0
    }

    pub fn flip(&mut self) -> bool {
        self.pick(2) == 1
    }

    /// `false` once every sequence has had its turn.
    pub fn advance(&mut self) -> bool {
        self.at = 0;
        while let Some((chosen, among)) = self.wheels.pop() {
            if chosen + 1 < among {
                self.wheels.push((chosen + 1, among));
                return true;
            }
        }
        false
    }
}

/// Something that a run can be asked to show.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Mark {
    Reached(PipelineId, Entry),
    /// An `always` edge has no phase.
    Took(PipelineId, Option<PhaseId>, Rule),
    Broke(PipelineId, usize),
}

/// What happened in a step, in order.
#[derive(Clone, Copy)]
pub enum Note<'m> {
    Mark(Mark),
    Began(PipelineId, PhaseId),
    Checked(&'m [CheckId]),
    Knew(&'m Name, &'m Value),
    OutOfOrder,
    Batch { place: (PipelineId, PhaseId), ok: bool },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fact<'m> {
    pub variable: usize,
    /// For an input, how deep its pipeline is included.
    pub depth: usize,
    /// `None` for a check that has run, and whose result is still open.
    pub value: Option<&'m Value>,
}

/// What is known. A check with no fact has not passed; any other name with none is open.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Known<'m> {
    pub facts: Vec<Fact<'m>>,
    pub last_checks: &'m [CheckId],
}

impl<'m> Known<'m> {
    /// Before a lane's first step. A task inherits the run's outputs, so its own are open.
    pub fn at_first(model: &Model, in_task: bool) -> Self {
        let is_empty = |name: &Name| *name == Name::Answer || (!in_task && matches!(name, Name::Output(_)));
        let empty = model.names.iter().enumerate().filter(|(_, name)| is_empty(name));
        Self {
            facts: empty.map(|(variable, _)| Fact { variable, depth: 0, value: Some(&EMPTY) }).collect(),
            last_checks: &[],
        }
    }
}

pub struct World<'m> {
    pub model: &'m Model<'m>,
    pub known: Known<'m>,
    pub choices: Choices,
    pub notes: Vec<Note<'m>>,
    /// The phase that each level of the stack is in, outermost first.
    pub places: Vec<(PipelineId, PhaseId)>,
    /// What the step that has just run may have claimed.
    pub claims: &'m [Value],
}

impl<'m> World<'m> {
    pub fn fact(&mut self, name: &Name) -> &'m Value {
        match name {
            Name::ChecksPassed => {
                let checks = self.known.last_checks;
                truth(!checks.is_empty() && checks.iter().all(|check| *self.fact(&Name::Check(*check)) == true))
            }
            Name::Input(input) => self.input(name, input),
            _ => self.lookup(name, 0),
        }
    }

    fn lookup(&mut self, name: &Name, depth: usize) -> &'m Value {
        let (model, variable) = (self.model, self.model.variable(name));
        match self.known.facts.iter().find(|fact| (fact.variable, fact.depth) == (variable, depth)) {
            Some(Fact { value: Some(value), .. }) => return value,
            None if matches!(name, Name::Check(_)) => return &FALSE,
            _ => {}
        }
        self.choose(variable, depth, if *name == Name::Claim { self.claims } else { &model.values[variable] })
    }

    pub fn choose(&mut self, variable: usize, depth: usize, values: &'m [Value]) -> &'m Value {
        let value = &values[self.choices.pick(values.len())];
        self.notes.push(Note::Knew(&self.model.names[variable], value));
        self.put(Fact { variable, depth, value: Some(value) });
        value
    }

    /// An input that a parent hands on under the same name is the parent's own; any other template may give anything.
    fn input(&mut self, name: &Name, input: &str) -> &'m Value {
        let program = self.model.program;
        let own = |id: PipelineId| {
            let declared = program[id].inputs.iter().find(|own| own.name == input);
            declared.and_then(|own| own.value.as_ref()).unwrap_or(&NULL)
        };
        for depth in (1..self.places.len()).rev() {
            let (parent, phase) = self.places[depth - 1];
            match program[parent][phase].with.get(input) {
                None => return own(self.places[depth].0),
                Some(Value::String(text)) if text.replace(' ', "") == format!("{{{{inputs.{input}}}}}") => {}
                Some(Value::String(text)) if text.contains("{{") || text.contains("{%") => {
                    return self.lookup(name, depth);
                }
                Some(literal) => return literal,
            }
        }
        self.lookup(name, 0)
    }

    fn put(&mut self, fact: Fact<'m>) {
        let facts = &mut self.known.facts;
        match facts.binary_search_by_key(&(fact.variable, fact.depth), |old| (old.variable, old.depth)) {
            Ok(index) => facts[index] = fact,
            Err(index) => facts.insert(index, fact),
        }
    }

    pub fn set(&mut self, name: &Name, value: bool) {
        self.put(Fact { variable: self.model.variable(name), depth: 0, value: Some(truth(value)) });
    }

    pub fn forget(&mut self, is_forgotten: impl Fn(&Name) -> bool) {
        self.known.facts.retain(|fact| !is_forgotten(&self.model.names[fact.variable]));
    }

    /// Opens the results of the phase's step, all but those that its kind of work fixes.
    pub fn open_results(&mut self, phase: &Phase) {
        let program = self.model.program;
        self.forget(|name| sets(program, phase, name));
        if matches!(phase.work, Work::Role(_)) {
            self.set(&Name::Ok, true);
        } else {
            self.silence();
        }
    }

    /// Only an agent claims, or says that it is done.
    pub fn silence(&mut self) {
        self.put(Fact { variable: self.model.variable(&Name::Claim), depth: 0, value: Some(&EMPTY) });
        self.set(&Name::SaidDone, false);
    }

    /// A change to the code undoes the checks that had passed, so with any of those it cannot stay open.
    pub fn undo_checks_if_changed(&mut self) {
        let is_check = |name: &Name| matches!(name, Name::Check(_));
        let any = self.known.facts.iter().any(|fact| is_check(&self.model.names[fact.variable]));
        if any && *self.fact(&Name::Changed) == true {
            self.forget(is_check);
        }
    }

    pub fn run_checks(&mut self, checks: &'m [CheckId]) {
        for check in checks {
            self.put(Fact { variable: self.model.variable(&Name::Check(*check)), depth: 0, value: None });
        }
        if !checks.is_empty() {
            self.known.last_checks = checks;
            self.notes.push(Note::Checked(checks));
        }
    }

    /// What is known, less all that no condition can read before it is set anew.
    pub fn still_relevant(&self) -> Known<'m> {
        let model = self.model;
        let next = self.places.last().map(|(pipeline, phase)| &model.program[*pipeline][*phase]);
        let is_live = |variable: usize| {
            self.places.iter().any(|(pipeline, phase)| model.parts[pipeline.0].facts[variable][phase.0])
                && !next.is_some_and(|phase| sets(model.program, phase, &model.names[variable]))
        };
        let may_pass = |check: &CheckId| {
            let variable = model.variable(&Name::Check(*check));
            self.known.facts.iter().any(|fact| fact.variable == variable && fact.value != Some(&FALSE))
        };
        let summary = is_live(model.variable(&Name::ChecksPassed)) && self.known.last_checks.iter().all(may_pass);
        let last_checks = if summary { self.known.last_checks } else { &[] };
        let keep = |fact: &&Fact| match &model.names[fact.variable] {
            Name::Check(check) => fact.value != Some(&FALSE) && (is_live(fact.variable) || last_checks.contains(check)),
            _ => fact.depth < self.places.len() && is_live(fact.variable),
        };
        Known { facts: self.known.facts.iter().filter(keep).copied().collect(), last_checks }
    }
}

fn truth(value: bool) -> &'static Value {
    if value { &TRUE } else { &FALSE }
}
