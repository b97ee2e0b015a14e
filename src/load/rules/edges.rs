//! Every step has somewhere to go, no edge hides another, and `always` skips no work.

use crate::condition::{Expr, Name};
use crate::diagnostic::Diagnostic;
use crate::load::node::Node;
use crate::pipeline::{Edge, Phase, Pipeline, Program, Work};

pub fn check(program: &Program, pipeline: &Pipeline, document: &Node, faults: &mut Vec<Diagnostic>) {
    for (phase, (name, written)) in pipeline.phases.iter().zip(document["phases"].entries()) {
        if let Some(last) = written["next"].items().last().filter(|last| last["when"].is_present()) {
            let message = format!("the last edge of `{name}` has a condition, so a step may have nowhere to go");
            faults.push(Diagnostic::error("no-fallback", last.span, message, r#"end the list with { to = "PHASE" }"#));
        }
        shadowed(pipeline, &phase.next, faults);
        shadowed(pipeline, &phase.on_limit, faults);
        foreign_checks(program, phase, faults);
    }
    shadowed(pipeline, &pipeline.always, faults);
    for edge in &pipeline.always {
        if !matches!(pipeline[edge.to.phase].work, Work::End { success: false } | Work::Ask { .. }) {
            let message = format!("an `always` edge cannot lead to `{}`", pipeline.name_of(edge.to));
            let help =
                "it skips checks and reviews, so it leads only to a failure end or an `ask`; put this edge in `next`";
            faults.push(Diagnostic::error("always-target", edge.span, message, help));
        }
    }
}

fn shadowed(pipeline: &Pipeline, edges: &[Edge], faults: &mut Vec<Diagnostic>) {
    let expr = |edge: &'_ Edge| edge.when.as_ref().map(|when| when.expr.clone());
    let conditions: Vec<Option<Expr>> = edges.iter().map(expr).collect();
    for (index, edge) in edges.iter().enumerate() {
        let Some(earlier) = conditions[..index].iter().position(|when| when.is_none() || *when == conditions[index])
        else {
            continue;
        };
        let why = if conditions[earlier].is_none() { "no condition" } else { "the same condition" };
        let message = format!("the edge to `{}` is never taken", pipeline.name_of(edge.to));
        let help = format!("the edge to `{}` comes before it, and has {why}", pipeline.name_of(edges[earlier].to));
        faults.push(Diagnostic::warning("shadowed-edge", edge.span, message, help));
    }
}

/// A phase that has checks sees the results of those alone.
fn foreign_checks(program: &Program, phase: &Phase, faults: &mut Vec<Diagnostic>) {
    for edge in phase.next.iter().filter(|_| !phase.checks.is_empty()) {
        let Some(when) = &edge.when else { continue };
        when.expr.walk(&mut |expr| match expr {
            Expr::Name(Name::Check(id)) if !phase.checks.contains(id) => {
                let message = format!("the phase `{}` does not run the check `{}`", phase.names[0], program[*id].name);
                faults.push(Diagnostic::error("unknown-check", edge.span, message, "add it to the phase's `checks`"));
            }
            _ => {}
        });
    }
}
