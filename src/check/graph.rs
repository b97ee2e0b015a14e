//! The graph of all runs, built as far as searches through it go.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::rc::Rc;

use super::flow::{CYCLE, Length};
use super::model::Model;
use super::state::{Exit, Place, State};
use super::step::{Stepper, TaskCost};
use super::world::{Choices, Mark, Note};
use crate::event::Rule;
use crate::pipeline::{Entry, Phase, PhaseId, PipelineId, ROOT, Work};

/// The cap, in the unit of `State::size`: on the steps tried, and on the states kept.
const WORK: usize = 14_000_000;
const ROOM: usize = 1_800_000;

pub struct Node<'m> {
    pub state: Rc<State<'m>>,
    /// `None` until a search has needed them.
    pub arcs: Option<Vec<Arc>>,
    marks: Vec<(Mark, Way)>,
}

#[derive(Clone, Copy)]
pub struct Arc {
    pub to: Exit<usize>,
    pub way: Way,
    pub sent_back: bool,
    pub always: bool,
    /// It is a batch that has tasks.
    pub batch: bool,
}

/// One way for a node's step to go.
#[derive(Clone, Copy)]
pub struct Way {
    /// Which sequence of choices, counted from the first.
    turn: u32,
    pub cycles: u32,
}

/// The last step of a shortest run to something.
#[derive(Clone, Copy)]
pub struct Reach {
    pub length: Length,
    /// Whose step it is.
    pub node: usize,
    turn: u32,
}

impl Reach {
    pub fn cycles(self) -> u32 {
        (self.length / CYCLE) as u32
    }
}

/// The shortest runs from one state.
#[derive(Default)]
pub struct Tree {
    pub root: usize,
    /// The nodes whose steps were taken.
    pub nodes: Vec<usize>,
    pub reached: HashMap<usize, Reach>,
    pub marks: HashMap<Mark, Reach>,
    pub success: Option<Reach>,
    pub failure: Option<Reach>,
    /// Whether the limit on cycles ended some run, and whether the cap ended the search.
    pub cut: bool,
    pub capped: bool,
}

pub struct Graph<'m> {
    pub model: &'m Model<'m>,
    pub nodes: Vec<Node<'m>>,
    /// For each batch, the runs of one task.
    pub tasks: BTreeMap<Place, Tree>,
    stepper: Stepper<'m>,
    ids: HashMap<Rc<State<'m>>, usize>,
    work: usize,
    room: usize,
}

impl<'m> Graph<'m> {
    pub fn new(model: &'m Model<'m>, loose: bool) -> Self {
        let (stepper, (nodes, tasks, ids)) = (Stepper::new(model, loose), Default::default());
        let mut graph = Self { model, nodes, tasks, stepper, ids, work: WORK, room: ROOM };
        for (id, pipeline) in (0..).map(PipelineId).zip(&model.program.pipelines) {
            for (phase, _) in (0..).map(PhaseId).zip(&pipeline.phases).filter(|(_, phase)| phase.each) {
                let root = graph.intern(State::first(model, id, phase.into(), true));
                let tree = graph.search_from(root, model.program.limits.cycles);
                // A task that the limit cuts short would need more than the limit to be merged.
                let beyond = tree.cut.then(|| model.program.limits.cycles.saturating_add(1));
                let merged = tree.success.map(Reach::cycles).or(beyond);
                graph.stepper.tasks.insert((id, phase), TaskCost { merged, failed: tree.failure.map(Reach::cycles) });
                graph.tasks.insert((id, phase), tree);
            }
        }
        graph
    }

    pub fn phase(&self, node: usize) -> &'m Phase {
        let (pipeline, phase) = self.nodes[node].state.place();
        &self.model.program[pipeline][phase]
    }

    /// The phase whose step the node takes, which a node that has yet to enter one does not have.
    pub fn work(&self, node: usize) -> Option<&'m Work> {
        self.nodes[node].state.entering.is_none().then(|| &self.phase(node).work)
    }

    pub fn is_batch(&self, node: usize) -> bool {
        self.work(node).is_some() && self.phase(node).each && !self.nodes[node].state.in_task
    }

    pub fn arcs(&self, node: usize) -> &[Arc] {
        self.nodes[node].arcs.as_deref().unwrap_or_default()
    }

    /// Allows only a share of the cap from here on, for a search that is merely helpful.
    pub fn ration(&mut self) {
        (self.work, self.room) = (self.work.min(WORK / 8), self.room.min(ROOM / 8));
    }

    pub fn search(&mut self, from: Entry, most_cycles: u32) -> Tree {
        let root = self.intern(State::first(self.model, ROOT, from, false));
        self.search_from(root, most_cycles)
    }

    /// A*, aimed at success: every shortest run is exact, and the one to success is found long before the cap.
    fn search_from(&mut self, root: usize, most_cycles: u32) -> Tree {
        let mut tree = Tree { root, ..Tree::default() };
        let mut queue = BinaryHeap::from([(Reverse(0), 0, root)]);
        while let Some((_, length, node)) = queue.pop() {
            if tree.reached.get(&node).is_some_and(|best| best.length < length) {
                continue;
            }
            let is_agent = matches!(self.work(node), Some(Work::Role(_))) && !self.is_batch(node);
            if is_agent && length / CYCLE >= Length::from(most_cycles) {
                tree.cut = true;
                continue;
            }
            if self.nodes[node].arcs.is_none() && !self.expand(node) {
                tree.capped = true;
                continue;
            }
            tree.nodes.push(node);
            let reach = |way: Way| {
                let reach =
                    Reach { length: length.saturating_add(Length::from(way.cycles) * CYCLE + 1), node, turn: way.turn };
                (reach.cycles() <= most_cycles).then_some(reach)
            };
            for (mark, reach) in self.nodes[node].marks.iter().filter_map(|(mark, way)| Some((*mark, reach(*way)?))) {
                shorten(tree.marks.entry(mark).or_insert(reach), reach);
            }
            for arc in self.arcs(node) {
                match (arc.to, reach(arc.way)) {
                    (_, None) => tree.cut = true,
                    (Exit::To(to), Some(reach)) => {
                        if to != root && tree.reached.get(&to).is_none_or(|best| reach.length < best.length) {
                            tree.reached.insert(to, reach);
                            queue.push((Reverse(reach.length.saturating_add(self.estimate(to))), reach.length, to));
                        }
                    }
                    (Exit::Success, Some(reach)) => shorten(tree.success.get_or_insert(reach), reach),
                    (_, Some(reach)) => shorten(tree.failure.get_or_insert(reach), reach),
                }
            }
        }
        tree
    }

    fn estimate(&self, node: usize) -> Length {
        let state = &self.nodes[node].state;
        let (pipeline, phase) = state.stack[0].place;
        if state.in_task { 0 } else { self.model.parts[pipeline.0].to_success[phase.0].unwrap_or(Length::MAX / 2) }
    }

    fn intern(&mut self, state: State<'m>) -> usize {
        if let Some(known) = self.ids.get(&state) {
            return *known;
        }
        self.room = self.room.saturating_sub(state.size());
        let state = Rc::new(state);
        self.ids.insert(state.clone(), self.nodes.len());
        self.nodes.push(Node { state, arcs: None, marks: Vec::new() });
        self.nodes.len() - 1
    }

    /// Tries every way for the node's step to go. `false` at the cap.
    fn expand(&mut self, node: usize) -> bool {
        let state = self.nodes[node].state.clone();
        // A step also walks once over its pipeline's counters.
        let effort = state.size() + self.model.program[state.place().0].phases.len() / 16;
        let (mut arcs, mut marks): (Vec<Arc>, Vec<(Mark, Way)>) = (Vec::new(), Vec::new());
        self.stepper.world.choices = Choices::default();
        for turn in 0.. {
            self.work = self.work.saturating_sub(effort + arcs.len() / 16);
            if self.work == 0 || self.room == 0 {
                return false;
            }
            if let Some((exit, cycles)) = self.stepper.step(&state) {
                let (to, way) = (exit.map(|state| self.intern(state)), Way { turn, cycles });
                let mut arc = Arc { to, way, sent_back: false, always: false, batch: false };
                for note in &self.stepper.world.notes {
                    arc.batch |= matches!(note, Note::Batch { .. });
                    let Note::Mark(mark) = note else { continue };
                    arc.sent_back |= matches!(mark, Mark::Took(_, _, Rule::SentBack));
                    arc.always |= matches!(mark, Mark::Took(_, _, Rule::Always(_)));
                    if !marks.iter().any(|(old, way)| old == mark && way.cycles <= cycles) {
                        marks.push((*mark, way));
                    }
                }
                let key = |arc: &Arc| (arc.to, arc.way.cycles, arc.sent_back, arc.always, arc.batch);
                if !arcs.iter().any(|old| key(old) == key(&arc)) {
                    arcs.push(arc);
                }
            }
            if !self.stepper.world.choices.advance() {
                break;
            }
        }
        (self.nodes[node].arcs, self.nodes[node].marks) = (Some(arcs), marks);
        true
    }

    /// All that happens on the run whose last step is `reach`.
    pub fn trail(&self, tree: &Tree, reach: Reach) -> Vec<Note<'m>> {
        let mut stepper = self.stepper.fresh();
        let steps: Vec<Reach> =
            std::iter::successors(Some(reach), |step| tree.reached.get(&step.node).copied()).collect();
        let mut notes = Vec::new();
        for step in steps.iter().rev() {
            stepper.world.choices = Choices::default();
            for _ in 0..=step.turn {
                stepper.step(&self.nodes[step.node].state);
                stepper.world.choices.advance();
            }
            notes.extend_from_slice(&stepper.world.notes);
        }
        notes
    }
}

fn shorten(best: &mut Reach, other: Reach) {
    if other.length < best.length {
        *best = other;
    }
}
