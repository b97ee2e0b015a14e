//! Phases and edges that no run gets to, and phases that lead to no end.

use std::collections::{BTreeSet, HashSet};

use super::flow::{Flow, Point};
use super::model::edges;
use super::values::Tests;
use super::world::Mark;
use crate::condition::Name;
use crate::diagnostic::Diagnostic;
use crate::event::Rule;
use crate::pipeline::{Edge, Phase, PhaseId, Pipeline, PipelineId, Program, ROOT, Work};

/// `seen` is what some run shows within the limit on cycles, and `beyond` what one could with more.
pub fn find(program: &Program, seen: &HashSet<Mark>, beyond: &HashSet<Mark>) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for (id, pipeline) in (0..).map(PipelineId).zip(&program.pipelines) {
        // What a parent's `with` rules out is no fault of the sub-pipeline.
        let has_options = || Tests::of(edges(pipeline)).0.keys().any(|name| matches!(name, Name::Input(_)));
        if id == ROOT || (seen.contains(&Mark::Reached(id, pipeline.start)) && !has_options()) {
            Survey { id, pipeline, seen, beyond, limit: program.limits.cycles, found: &mut found }.run();
        }
    }
    found
}

struct Survey<'a> {
    id: PipelineId,
    pipeline: &'a Pipeline,
    seen: &'a HashSet<Mark>,
    beyond: &'a HashSet<Mark>,
    limit: u32,
    found: &'a mut Vec<Diagnostic>,
}

impl Survey<'_> {
    fn run(&mut self) {
        let pipeline = self.pipeline;
        let (reached, later) = (self.phases_in(self.seen), self.phases_in(self.beyond));
        let excused = self.behind_empty_slots(&reached);
        if reached.iter().any(|id| matches!(pipeline[*id].work, Work::Role(_))) {
            self.edges(None, &pipeline.always, Rule::Always);
        }
        for (id, phase) in (0..).map(PhaseId).zip(&pipeline.phases).filter(|(id, _)| !excused.contains(id)) {
            let name = &phase.names[0];
            if !reached.contains(&id) {
                let fix = "lead an edge to it that can be taken, or remove it";
                self.warn(
                    "unreachable-phase",
                    phase.span,
                    format!("no run reaches `{name}`"),
                    later.contains(&id),
                    fix,
                );
                continue;
            }
            self.edges(Some(id), &phase.next, Rule::Next);
            self.edges(Some(id), &phase.on_limit, Rule::OnLimit);
            let due = Mark::Took(self.id, Some(id), Rule::Cadence);
            if phase.review.is_some() && !self.seen.contains(&due) {
                let fix = "lower `review.every`, or let the phase run that often between two reviews";
                let message = format!("no run makes the review of `{name}` fall due");
                self.warn("unreachable-edge", phase.span, message, self.beyond.contains(&due), fix);
            }
        }
    }

    fn phases_in(&self, marks: &HashSet<Mark>) -> BTreeSet<PhaseId> {
        let own = |mark: &Mark| match mark {
            Mark::Reached(id, entry) if *id == self.id => Some(entry.phase),
            _ => None,
        };
        marks.iter().filter_map(own).collect()
    }

    /// An empty slot never fails, but its edges are there for the strategies that fill it.
    fn behind_empty_slots(&self, reached: &BTreeSet<PhaseId>) -> BTreeSet<PhaseId> {
        let is_empty = |id: &PhaseId| matches!(self.pipeline[*id].work, Work::Pipeline { id: None, .. });
        let mut todo: Vec<PhaseId> = reached.iter().copied().filter(is_empty).collect();
        let mut excused = BTreeSet::new();
        while let Some(id) = todo.pop() {
            if excused.insert(id) {
                let Phase { next, on_limit, review, .. } = &self.pipeline[id];
                let targets = next.iter().chain(on_limit).map(|edge| edge.to).chain(review.map(|review| review.by));
                todo.extend(targets.map(|to| to.phase).filter(|to| !reached.contains(to)));
            }
        }
        excused
    }

    fn edges(&mut self, from: Option<PhaseId>, edges: &[Edge], rule: fn(usize) -> Rule) {
        for (index, edge) in edges.iter().enumerate() {
            let mark = Mark::Took(self.id, from, rule(index));
            if self.seen.contains(&mark) {
                continue;
            }
            let source = from.map(|id| format!(" from `{}`", self.pipeline[id].names[0])).unwrap_or_default();
            let message = format!("no run takes the edge{source} to `{}`", self.pipeline.name_of(edge.to));
            let fix = match rule(index) {
                Rule::OnLimit(_) => "the phase is never entered with its `max_cycles` spent and this condition true",
                _ => "its condition cannot hold here, or an earlier edge or rule always decides first",
            };
            self.warn("unreachable-edge", edge.span, message, self.beyond.contains(&mark), fix);
        }
    }

    fn warn(&mut self, code: &'static str, span: crate::diagnostic::Span, message: String, later: bool, fix: &str) {
        if !later {
            self.found.push(Diagnostic::warning(code, span, message, fix));
        } else if self.id == ROOT {
            let message = format!("{message} within the limit of {} cycles", self.limit);
            self.found.push(Diagnostic::warning(
                code,
                span,
                message,
                "raise `limits.cycles` if runs should get this far",
            ));
        }
    }
}

/// By phase: whether any chain of edges leads from it to an end.
pub fn can_end(pipeline: &Pipeline) -> Vec<bool> {
    let ends = (0..).map(PhaseId).zip(&pipeline.phases).filter(|(_, phase)| matches!(phase.work, Work::End { .. }));
    Flow::new(pipeline).live(&ends.map(|(id, _)| Point::Step(id)).collect::<Vec<_>>(), |_| false, None)
}
