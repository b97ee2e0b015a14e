//! The proof behind `pipe check`: every run of the real router, with each result of a step left open.
//!
//! `model` works out what can matter where, `step` takes one step in every way that it can go, and `graph` searches
//! the states that this gives. The other files read findings off the graph.

mod exits;
mod extremes;
mod flow;
mod graph;
mod inputs;
mod loops;
mod model;
mod script;
mod state;
mod step;
mod study;
mod unreached;
mod values;
mod world;

use std::collections::BTreeMap;

use graph::Graph;
use model::Model;
use study::Study;

use crate::diagnostic::Diagnostic;
use crate::pipeline::{Program, ROOT};
use crate::scenario::Scenario;

#[derive(Clone, Debug, Default)]
pub struct Proof {
    pub diagnostics: Vec<Diagnostic>,
    /// By index into `diagnostics`, a scenario that plays the run which shows the fault.
    pub counterexamples: BTreeMap<usize, Scenario>,
    /// The cycles of the shortest run to success, if there is one within the limit.
    pub fewest_cycles: Option<u32>,
    /// The cycles of the longest run in which no step is sent back. `None` if the proof is inconclusive.
    pub most_cycles: Option<u32>,
    /// By role name, the most steps that it takes in a run in which none is sent back.
    pub most_runs: BTreeMap<String, u32>,
    /// How many states the prover explored.
    pub states: usize,
}

/// Explores every run of a program that the static rules have accepted. Errors hold for the inputs as they are given;
/// one that has no value may have any.
pub fn prove(program: &Program) -> Proof {
    let settled = inputs::are_read(program).then(|| inputs::settle(program, None));
    let model = Model::new(settled.as_ref().unwrap_or(program));
    let exact = Study::new(&model, false);
    let mut proof = Proof { states: exact.graph.nodes.len(), ..Proof::default() };
    proof.fewest_cycles = exact.start().success.map(graph::Reach::cycles);
    exact.success(&mut proof);
    exact.guarantees(&mut proof);
    exact.loops(&mut proof);
    if exact.is_complete() {
        match settled {
            Some(_) => Study::new(&Model::new(program), false).other_inputs(&exact, &mut proof),
            None => exact.unreached(&exact, &mut proof),
        }
        let (cycles, runs) = extremes::most(&exact.graph, exact.start());
        (proof.most_cycles, proof.most_runs) = (Some(cycles), runs);
    } else {
        drop(exact);
        Study::new(&model, true).stand_in(&mut proof, settled.is_none());
    }
    proof
}

/// The shortest run to success with the inputs as they are given.
pub fn shortest_success(program: &Program) -> Option<Scenario> {
    let settled = inputs::settle(program, Some(&serde_json::Value::Null));
    let model = Model::new(&settled);
    let mut graph = Graph::new(&model, false);
    let tree = graph.search(program[ROOT].start, program.limits.cycles);
    Some(script::scenario(&graph, &graph.trail(&tree, tree.success?)))
}
