//! The router: the contract between a step's result and the next phase.
//!
//! Runs and the prover both go through here. Facts are asked for lazily, so the prover branches only on
//! those that decide something. `cycles.*` and `last_phase` come from the frame and are never asked for;
//! `checks.passed` is asked for only in a phase that has no checks of its own.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::condition::Name;
use crate::event::Rule;
use crate::pipeline::{CheckId, Edge, Entry, Phase, PhaseId, Pipeline, Work};

pub type Facts<'a> = dyn FnMut(&Name) -> Value + 'a;

/// Where one pipeline stands.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub at: Entry,
    /// The phase that ran last.
    pub last: Option<PhaseId>,
    /// By phase.
    pub counters: Vec<Counters>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Counters {
    pub runs: u32,
    /// Runs since the last `reset`, held against `max_cycles`.
    pub spent: u32,
    /// Runs since its `review.by` last ran.
    pub unreviewed: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub to: Entry,
    pub rule: Rule,
    pub reset: bool,
}

/// What entering a phase leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entering {
    Run,
    End {
        success: bool,
    },
    /// Its `max_cycles` are spent, and an `on_limit` edge holds.
    Divert(Route),
    Limit,
}

/// What becomes of one task of an `each` phase after its step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Merge,
    SendBack,
    /// With the `always` edge that held, if one did.
    Fail(Option<usize>),
}

impl Phase {
    /// Whether its step is one agent's. An `each` batch is not, though its tasks' steps are.
    pub fn is_agent_step(&self) -> bool {
        matches!(self.work, Work::Role(_)) && !self.each
    }

    /// Whether a condition in `next` mentions the name, and so takes charge of it.
    pub fn routes_on(&self, name: &Name) -> bool {
        self.next.iter().flat_map(|edge| &edge.when).any(|when| when.expr.mentions(name))
    }
}

impl Frame {
    pub fn new(pipeline: &Pipeline, at: Entry) -> Self {
        Self { at, last: None, counters: vec![Counters::default(); pipeline.phases.len()] }
    }

    /// Counts the step that is starting.
    pub fn count_step(&mut self, pipeline: &Pipeline) {
        let here = self.at.phase;
        let own = &mut self.counters[here.0];
        *own = Counters { runs: own.runs + 1, spent: own.spent + 1, unreviewed: own.unreviewed + 1 };
        for (phase, counters) in pipeline.phases.iter().zip(&mut self.counters) {
            if phase.review.is_some_and(|review| review.by.phase == here) {
                counters.unreviewed = 0;
            }
        }
        self.last = Some(here);
    }

    pub fn follow(&mut self, to: Entry, reset: bool) {
        self.at = to;
        if reset {
            self.counters[to.phase.0].spent = 0;
        }
    }

    pub fn on_entry(&self, pipeline: &Pipeline, facts: &mut Facts) -> Entering {
        let phase = &pipeline[self.at.phase];
        if let Work::End { success } = phase.work {
            return Entering::End { success };
        }
        if phase.max_cycles.is_none_or(|most| self.counters[self.at.phase.0].spent < most) {
            return Entering::Run;
        }
        self.first(pipeline, &phase.on_limit, Rule::OnLimit, facts).map_or(Entering::Limit, Entering::Divert)
    }

    /// Routes a finished step; `None` is a failure that no edge handles. A `flawed` step was out of order
    /// or ran out of turns. What sends an agent back makes `ok` false for any other step, since running
    /// the same command again would mend nothing.
    pub fn after_step(&self, pipeline: &Pipeline, flawed: bool, facts: &mut Facts) -> Option<Route> {
        let phase = &pipeline[self.at.phase];
        let agent = phase.is_agent_step();
        if agent && let Some(route) = self.first(pipeline, &pipeline.always, Rule::Always, facts) {
            return Some(route);
        }
        let unhandled =
            |check: &&CheckId| !phase.routes_on(&Name::ChecksPassed) && !phase.routes_on(&Name::Check(**check));
        let refused = flawed || !all_pass(phase.checks.iter().filter(unhandled), facts);
        if agent && refused {
            return Some(Route { to: self.at, rule: Rule::SentBack, reset: false });
        }
        let ok = agent || (!refused && facts(&Name::Ok) == true);
        if !ok && !phase.routes_on(&Name::Ok) {
            return None;
        }
        if let Some(review) = phase.review
            && self.counters[self.at.phase.0].unreviewed >= review.every
            && all_pass(&phase.checks, facts)
        {
            return Some(Route { to: review.by, rule: Rule::Cadence, reset: false });
        }
        self.first(pipeline, &phase.next, Rule::Next, &mut |name| {
            if *name == Name::Ok { ok.into() } else { facts(name) }
        })
    }

    /// Judges one task's step in an `each` phase. Its `next` is for the whole batch, so every check must pass.
    pub fn after_task_step(&self, pipeline: &Pipeline, flawed: bool, facts: &mut Facts) -> Verdict {
        let phase = &pipeline[self.at.phase];
        if matches!(phase.work, Work::Role(_)) {
            if let Some(Route { rule: Rule::Always(edge), .. }) =
                self.first(pipeline, &pipeline.always, Rule::Always, facts)
            {
                return Verdict::Fail(Some(edge));
            }
        } else if facts(&Name::Ok) != true {
            return Verdict::Fail(None);
        }
        if flawed || !all_pass(&phase.checks, facts) { Verdict::SendBack } else { Verdict::Merge }
    }

    fn first(&self, pipeline: &Pipeline, edges: &[Edge], rule: fn(usize) -> Rule, facts: &mut Facts) -> Option<Route> {
        let checks = &pipeline[self.at.phase].checks;
        let mut lookup = |name: &Name| match name {
            Name::Cycles(phase) => self.counters[phase.0].runs.into(),
            Name::LastPhase => self.last.map_or("", |phase| pipeline.name_of(phase.into())).into(),
            Name::ChecksPassed if !checks.is_empty() => all_pass(checks, facts).into(),
            _ => facts(name),
        };
        let index = edges.iter().position(|edge| edge.when.as_ref().is_none_or(|when| when.expr.holds(&mut lookup)))?;
        Some(Route { to: edges[index].to, rule: rule(index), reset: edges[index].reset })
    }
}

fn all_pass<'a>(checks: impl IntoIterator<Item = &'a CheckId>, facts: &mut Facts) -> bool {
    checks.into_iter().all(|check| facts(&Name::Check(*check)) == true)
}
