//! `each` never nests: a task's work tree has no tasks of its own to share out.

use std::collections::BTreeSet;

use crate::diagnostic::Diagnostic;
use crate::pipeline::{Phase, PipelineId, Program, Work};

pub fn check(program: &Program, faults: &mut Vec<Diagnostic>) {
    for id in under_each(program) {
        for phase in program[id].phases.iter().filter(|phase| phase.each) {
            let message = format!("`{}` has `each`, but its pipeline already runs once for each task", phase.names[0]);
            faults.push(Diagnostic::error("nested-each", phase.span, message, "remove one `each`"));
        }
    }
}

/// The pipelines that may run for one task.
pub fn under_each(program: &Program) -> BTreeSet<PipelineId> {
    let mut waiting: Vec<&Phase> =
        program.pipelines.iter().flat_map(|pipeline| &pipeline.phases).filter(|phase| phase.each).collect();
    let mut found = BTreeSet::new();
    while let Some(phase) = waiting.pop() {
        if let Work::Pipeline { id: Some(id), .. } = phase.work
            && found.insert(id)
        {
            waiting.extend(&program[id].phases);
        }
    }
    found
}
