//! A pipeline's edges with their conditions ignored: enough to tell what can no longer matter, and how far an end is.

use petgraph::algo::dijkstra;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

use crate::pipeline::{Edge, PhaseId, Pipeline, Work};

/// The length of a run, counted in cycles and then in steps.
pub type Length = u64;
pub const CYCLE: Length = 1 << 32;

/// A moment in a phase.
#[derive(Clone, Copy, PartialEq)]
pub enum Point {
    /// When `max_cycles` and `on_limit` are looked at.
    Entry(PhaseId),
    /// Just before its step.
    Step(PhaseId),
}

impl Point {
    fn node(self) -> NodeIndex {
        NodeIndex::new(match self {
            Self::Entry(phase) => 2 * phase.0,
            Self::Step(phase) => 2 * phase.0 + 1,
        })
    }
}

/// By phase: whether a value, as it is before that phase's step, may yet be read.
pub type Live = Vec<bool>;

/// Edges point backwards in time, and are marked if they reset. The last node follows every success.
pub struct Flow(DiGraph<Point, bool>);

impl Flow {
    pub fn new(pipeline: &Pipeline) -> Self {
        let mut graph = DiGraph::new();
        for id in (0..pipeline.phases.len()).map(PhaseId) {
            graph.add_node(Point::Entry(id));
            graph.add_node(Point::Step(id));
        }
        let success = graph.add_node(Point::Entry(PhaseId(usize::MAX)));
        for (id, phase) in (0..).map(PhaseId).zip(&pipeline.phases) {
            let mut join = |from: Point, to: PhaseId, reset: bool| {
                graph.add_edge(if reset { Point::Step(to) } else { Point::Entry(to) }.node(), from.node(), reset);
            };
            let always: &[Edge] = if phase.is_agent_step() { &pipeline.always } else { &[] };
            for edge in always.iter().chain(&phase.next) {
                join(Point::Step(id), edge.to.phase, edge.reset);
            }
            for edge in &phase.on_limit {
                join(Point::Entry(id), edge.to.phase, edge.reset);
            }
            for to in phase.review.map(|review| review.by.phase).into_iter().chain(phase.is_agent_step().then_some(id))
            {
                join(Point::Step(id), to, false);
            }
            graph.add_edge(Point::Step(id).node(), Point::Entry(id).node(), false);
            if phase.work == (Work::End { success: true }) {
                graph.add_edge(success, Point::Step(id).node(), false);
            }
        }
        Self(graph)
    }

    /// For a value that is read at some points, and set anew by some steps and by each reset of one phase.
    pub fn live(&self, reads: &[Point], is_set_by: impl Fn(PhaseId) -> bool, reset: Option<PhaseId>) -> Live {
        let mut live = vec![false; self.0.node_count()];
        let mut todo: Vec<NodeIndex> = reads.iter().map(|point| point.node()).collect();
        while let Some(node) = todo.pop() {
            if matches!(self.0[node], Point::Step(phase) if is_set_by(phase)) || live[node.index()] {
                continue;
            }
            live[node.index()] = true;
            let is_reset_here = reset.map(Point::Step) == Some(self.0[node]);
            todo.extend(self.0.edges(node).filter(|edge| !(is_reset_here && *edge.weight())).map(|edge| edge.target()));
        }
        live.into_iter().skip(1).step_by(2).collect()
    }

    /// By phase: no run from its step to a success is shorter than this.
    pub fn to_success(&self, pipeline: &Pipeline) -> Vec<Option<Length>> {
        let success = NodeIndex::new(self.0.node_count() - 1);
        let lengths = dijkstra(&self.0, success, None, |edge| match self.0[edge.target()] {
            Point::Step(phase) if edge.source() != success => 1 + CYCLE * Length::from(pipeline[phase].is_agent_step()),
            _ => 0,
        });
        (0..pipeline.phases.len()).map(|phase| lengths.get(&Point::Step(PhaseId(phase)).node()).copied()).collect()
    }
}
