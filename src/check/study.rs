//! Searches a program from each place where a run can begin, and words what the searches show.

use std::collections::{BTreeSet, HashSet};

use super::exits::Exits;
use super::graph::{Graph, Reach, Tree};
use super::model::Model;
use super::world::{Mark, Note};
use super::{Proof, loops, script, unreached};
use crate::condition::Name;
use crate::diagnostic::{Diagnostic, Severity};
use crate::pipeline::{Guarantee, Pipeline, PipelineId, Program, ROOT, Work};
use crate::text::{self, counted};

pub struct Study<'m> {
    pub graph: Graph<'m>,
    program: &'m Program,
    loose: bool,
    /// From `start`, then from `restart` if that is another phase.
    within: Vec<Tree>,
    /// The same with no limit on cycles, where that limit ended a run.
    beyond: Vec<Tree>,
}

impl<'m> Study<'m> {
    pub fn new(model: &'m Model<'m>, loose: bool) -> Self {
        let (program, mut graph) = (model.program, Graph::new(model, loose));
        let mut firsts = vec![program[ROOT].start, program[ROOT].restart];
        firsts.dedup_by_key(|first| first.phase);
        let within: Vec<Tree> = firsts.iter().map(|first| graph.search(*first, program.limits.cycles)).collect();
        graph.ration();
        firsts.retain(|_| within.iter().any(|tree| tree.cut));
        let beyond = firsts.iter().map(|first| graph.search(*first, u32::MAX)).collect();
        Self { graph, program, loose, within, beyond }
    }

    pub fn start(&self) -> &Tree {
        &self.within[0]
    }

    pub fn is_complete(&self) -> bool {
        self.trees(&self.within).all(|tree| !tree.capped)
    }

    /// With the trees of those batches' tasks that a run reaches.
    fn trees<'a>(&'a self, runs: &'a [Tree]) -> impl Iterator<Item = &'a Tree> {
        runs.iter().chain(self.graph.tasks.values().filter(move |task| self.way_to(task, runs).is_some()))
    }

    /// The shortest run to the batch whose task this tree is.
    fn way_to<'a>(&self, task: &Tree, runs: &'a [Tree]) -> Option<(&'a Tree, Reach)> {
        let place = self.graph.nodes[task.root].state.place();
        runs.iter().find_map(|tree| {
            let batches = tree.nodes.iter().filter(|node| {
                self.graph.nodes[**node].state.place() == place && self.graph.arcs(**node).iter().any(|arc| arc.batch)
            });
            Some((tree, *batches.filter_map(|node| tree.reached.get(node)).min_by_key(|reach| reach.length)?))
        })
    }

    /// Adds a finding with the run whose last step is `reach`, cut off at `mark`. Its own `path` goes on from there.
    fn show(&self, proof: &mut Proof, mut finding: Diagnostic, tree: &Tree, reach: Option<Reach>, mark: Option<Mark>) {
        if proof.diagnostics.iter().any(|old| (old.span, old.code) == (finding.span, finding.code)) {
            return;
        }
        if self.loose {
            // With open counters, the shortest run need not be a real one.
            return proof.diagnostics.push(Diagnostic { path: Vec::new(), ..finding });
        }
        let mut notes = reach.map(|reach| self.graph.trail(tree, reach)).unwrap_or_default();
        let at = notes.iter().position(|note| matches!(note, Note::Mark(own) if Some(*own) == mark));
        notes.truncate(at.unwrap_or(notes.len()));
        if self.graph.nodes[tree.root].state.in_task {
            let before = self.way_to(tree, &self.within).map(|(tree, reach)| self.graph.trail(tree, reach));
            notes.splice(..0, before.unwrap_or_default());
        } else {
            proof.counterexamples.insert(proof.diagnostics.len(), script::scenario(&self.graph, &notes));
        }
        finding.path.splice(..0, script::path(self.program, &notes));
        proof.diagnostics.push(finding);
    }

    pub fn success(&self, proof: &mut Proof) {
        let (root, limit) = (&self.program[ROOT], counted(self.program.limits.cycles as usize, "cycle"));
        let goal = root.phases.iter().find(|phase| phase.work == Work::End { success: true });
        let span = goal.map_or(root.span, |phase| phase.span);
        for (index, _) in self.within.iter().enumerate().filter(|(_, tree)| tree.success.is_none() && !tree.capped) {
            let (severity, run) = match index {
                0 => (Severity::Error, "run".to_owned()),
                _ => (Severity::Warning, format!("run that restarts at `{}`", root.name_of(root.restart))),
            };
            let further = self.beyond.get(index);
            if let Some((further, reach)) = further.and_then(|further| Some((further, further.success?))) {
                let message =
                    format!("no {run} can succeed within the limit of {limit}: the shortest takes {}", reach.cycles());
                let help = format!("raise `limits.cycles` to {} or more", reach.cycles());
                let finding = Diagnostic { severity, ..Diagnostic::error("limit-too-low", span, message, help) };
                self.show(proof, finding, further, Some(reach), None);
            } else if index == 0 || self.start().success.is_some() {
                let within =
                    if further.is_some_and(|tree| tree.capped) { format!(" within {limit}") } else { String::new() };
                let help = match goal {
                    Some(_) => "look at the conditions and `max_cycles` on the way here; `pipe graph` draws them",
                    None => "add a phase with end = \"success\", and an edge to it",
                };
                let finding = Diagnostic::error("no-success", span, format!("no {run} can succeed{within}"), help);
                proof.diagnostics.push(Diagnostic { severity, ..finding });
            }
        }
    }

    fn each_guarantee(&self) -> impl Iterator<Item = (Mark, &'m Pipeline, &'m Guarantee)> {
        (0..).map(PipelineId).zip(&self.program.pipelines).flat_map(|(id, pipeline)| {
            pipeline.guarantees.iter().enumerate().map(move |(index, one)| (Mark::Broke(id, index), pipeline, one))
        })
    }

    pub fn guarantees(&self, proof: &mut Proof) {
        self.breaches(proof, false);
    }

    /// For a study in which every input is open: adds the warnings that `given`, which takes their values, cannot.
    pub fn other_inputs(&self, given: &Study, proof: &mut Proof) {
        self.breaches(proof, true);
        if self.is_complete() {
            self.unreached(given, proof);
        }
    }

    fn breaches(&self, proof: &mut Proof, with_other_inputs: bool) {
        for (mark, pipeline, guarantee) in self.each_guarantee() {
            let [from, to, through] =
                [guarantee.from, guarantee.to, guarantee.through].map(|id| &pipeline[id].names[0]);
            let claiming = guarantee.claim.as_ref().map(|claim| format!(" claiming `{claim}`")).unwrap_or_default();
            let breach = format!("a run can go from `{from}` to `{to}` without `{through}`{claiming} in between");
            let help = format!("change an edge on this path, so that the run must pass `{through}`{claiming}");
            let runs = [&self.within, &self.beyond].into_iter().flat_map(|runs| self.trees(runs));
            let breaches = runs.filter_map(|tree| Some((tree, *tree.marks.get(&mark)?)));
            let Some((tree, reach)) = breaches.min_by_key(|(tree, reach)| self.is_late(tree, *reach)) else { continue };
            let (inputs, late) = (self.guessed(tree, reach), self.is_late(tree, reach));
            let with = if inputs.is_empty() { String::new() } else { format!("with {}, ", text::list(inputs, "and")) };
            let raised = if late { "if `limits.cycles` is raised, " } else { "" };
            let severity = if late || with_other_inputs { Severity::Warning } else { Severity::Error };
            let finding =
                Diagnostic::error("guarantee-broken", guarantee.span, format!("{raised}{with}{breach}"), &help);
            self.show(proof, Diagnostic { severity, ..finding }, tree, Some(reach), Some(mark));
        }
    }

    /// Whether the run takes more cycles than the limit. A task's come on top of those spent before its batch.
    fn is_late(&self, tree: &Tree, reach: Reach) -> bool {
        let before = match self.graph.nodes[tree.root].state.in_task {
            true => self.way_to(tree, &self.within).map_or(u32::MAX, |(_, reach)| reach.cycles()),
            false => 0,
        };
        before.saturating_add(reach.cycles()) > self.program.limits.cycles
    }

    /// The values that the run gives to open inputs.
    fn guessed(&self, tree: &Tree, reach: Reach) -> BTreeSet<String> {
        let guess = |note: Note| match note {
            Note::Knew(Name::Input(name), value) => Some(format!("inputs.{name} = {value}")),
            _ => None,
        };
        self.graph.trail(tree, reach).into_iter().filter_map(guess).collect()
    }

    /// Shows the run up to where it has missed the way out, unless only a raised limit or an odd input gets it there.
    fn show_missed(&self, proof: &mut Proof, finding: Diagnostic, tree: &Tree, node: usize, exits: &Exits) {
        let steps = std::iter::successors(tree.reached.get(&node), |step| tree.reached.get(&step.node));
        let Some(&last) = tree.reached.get(&node) else { return };
        let reach = steps.copied().find(|step| exits.can_end(step.node)).unwrap_or(last);
        if reach.cycles() < self.program.limits.cycles && self.guessed(tree, last).is_empty() {
            self.show(proof, Diagnostic { path: Vec::new(), ..finding }, tree, Some(reach), None);
        }
    }

    pub fn loops(&self, proof: &mut Proof) {
        let runs = if self.beyond.is_empty() { &self.within } else { &self.beyond };
        let can_end: Vec<Vec<bool>> = self.program.pipelines.iter().map(unreached::can_end).collect();
        let exits = (!self.loose).then(|| Exits::new(&self.graph, self.trees(runs)));
        for tree in self.trees(runs) {
            for (node, finding) in loops::find(&self.graph, tree, exits.as_ref()) {
                match &exits {
                    Some(exits) if finding.code == loops::MISSED_EXIT => {
                        self.show_missed(proof, finding, tree, node, exits)
                    }
                    _ => self.show(proof, finding, tree, tree.reached.get(&node).copied(), None),
                }
            }
            // A loop that only its `max_cycles` ends is no loop of states.
            let is_doomed = |node: &&usize| {
                let (pipeline, phase) = self.graph.nodes[**node].state.place();
                !can_end[pipeline.0][phase.0] && self.graph.phase(**node).max_cycles.is_some()
            };
            let doomed = tree.nodes.iter().filter(is_doomed).filter_map(|node| Some((*node, *tree.reached.get(node)?)));
            if let Some((node, reach)) = doomed.min_by_key(|(_, reach)| reach.length) {
                let phase = self.graph.phase(node);
                let message =
                    format!("no edge leads from `{}` to an end, so only a limit stops the run", phase.names[0]);
                let finding =
                    Diagnostic::warning("no-way-out", phase.span, message, "add an edge that leaves its loop");
                self.show(proof, finding, tree, Some(reach), None);
            }
        }
    }

    /// What `given` reaches counts too. It numbers sub-pipelines in its own way, so only its root's marks are taken.
    pub fn unreached(&self, given: &Study, proof: &mut Proof) {
        let marks = |study: &Study, runs: &[Tree]| -> HashSet<Mark> {
            study.trees(runs).flat_map(|tree| tree.marks.keys()).copied().collect()
        };
        let both = |own: &[Tree], other: &[Tree]| -> HashSet<Mark> {
            let at_root = |mark: &Mark| matches!(mark, Mark::Reached(ROOT, _) | Mark::Took(ROOT, ..));
            marks(given, other).into_iter().filter(at_root).chain(marks(self, own)).collect()
        };
        let (seen, beyond) = (both(&self.within, &given.within), both(&self.beyond, &given.beyond));
        // A limit that is too low has been reported once already.
        let seen = if self.start().success.is_none() && self.start().cut { &beyond } else { &seen };
        proof.diagnostics.extend(unreached::find(self.program, seen, &beyond));
    }

    /// Says what is still certain when the exact search has reached its cap. Runs with open counters include every
    /// real run, so what none of them does, no real run does. What none reaches is worth a warning only for `any_inputs`.
    pub fn stand_in(&self, proof: &mut Proof, any_inputs: bool) {
        let mut doubts = Vec::new();
        self.success(proof);
        let has = |proof: &Proof, codes: &[&str]| proof.diagnostics.iter().any(|one| codes.contains(&one.code));
        if proof.fewest_cycles.is_none() && !has(proof, &["no-success", "limit-too-low"]) {
            doubts.push((self.program[ROOT].span, "that a run can succeed"));
        }
        for (mark, _, guarantee) in self.each_guarantee() {
            let holds = self.is_complete() && self.trees(&self.within).all(|tree| !tree.marks.contains_key(&mark));
            if !holds && proof.diagnostics.iter().all(|one| one.span != guarantee.span || !one.is_error()) {
                doubts.push((guarantee.span, "that this guarantee holds"));
            }
        }
        self.loops(proof);
        if !self.is_complete() {
            doubts.push((self.program[ROOT].span, "that every loop is bounded"));
        } else if any_inputs {
            self.unreached(self, proof);
        }
        let start = format!("the proof is inconclusive: after {} states it has not shown", proof.states);
        let help = "counters that stay in play multiply the states: use fewer or lower `max_cycles`, or `reset = true` on \
                    the edge into each stage, or make stages sub-pipelines";
        let errors = doubts
            .iter()
            .map(|(span, doubt)| Diagnostic::error("inconclusive", *span, format!("{start} {doubt}"), help));
        proof.diagnostics.extend(errors);
        if doubts.is_empty() {
            let message = format!("{start} how long a run can be, or that no counter leads into a loop with no end");
            proof.diagnostics.push(Diagnostic::warning("inconclusive", self.program[ROOT].span, message, help));
        }
    }
}
