//! The proof behind `pipe check`: every run of the real router, with each result of a step left open.

use std::collections::BTreeMap;

use crate::diagnostic::Diagnostic;
use crate::pipeline::Program;

#[derive(Clone, Debug, Default)]
pub struct Proof {
    pub diagnostics: Vec<Diagnostic>,
    /// The cycles of the shortest run to success, if there is one.
    pub fewest_cycles: Option<u32>,
    /// The cycles of the longest run in which no step is sent back. `None` if the proof is inconclusive.
    pub most_cycles: Option<u32>,
    /// By role name, the most steps that it takes in a run in which none is sent back.
    pub most_runs: BTreeMap<String, u32>,
    /// How many states the prover explored.
    pub states: usize,
}

/// Explores every run of a program that the static rules have accepted. The body is not written yet.
pub fn prove(_program: &Program) -> Proof {
    Proof::default()
}
