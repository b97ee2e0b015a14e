//! Loops that nothing bounds, and loops that nothing leaves.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graphmap::DiGraphMap;

use super::exits::{Exits, WayOut};
use super::extremes::roles_of;
use super::graph::{Arc, Graph, Tree};
use super::state::Exit;
use crate::diagnostic::{Diagnostic, Severity};
use crate::pipeline::Work;
use crate::text;

pub const MISSED_EXIT: &str = "missed-exit";

/// Each finding's `path` is once round the loop, from the node that is given with it.
pub type Finding = (usize, Diagnostic);

/// A graph whose counters are open has no `exits`: there a loop of states need be none in a real run.
pub fn find(graph: &Graph, tree: &Tree, exits: Option<&Exits>) -> Vec<Finding> {
    let finder = Finder { graph, tree };
    let asks = |node: usize| matches!(graph.work(node), None | Some(Work::Ask { .. }));

    // By the letter of the rule, with the states of one phase taken as one.
    let mut firsts = BTreeMap::new();
    let mut stands_for = BTreeMap::new();
    for &node in tree.nodes.iter().filter(|node| !asks(**node)) {
        let places: Vec<_> = graph.nodes[node].state.stack.iter().map(|level| level.place).collect();
        if graph.phase(node).max_cycles.is_none() && roles_of(graph, node).is_empty() {
            stands_for.insert(node, *firsts.entry(places).or_insert(node));
        }
    }
    let links =
        finder.links(|_, _| true).filter_map(|(from, to)| Some((*stands_for.get(&from)?, *stands_for.get(&to)?)));
    let mut found = finder.report(&links.collect(), |_| Some(UNBOUNDED));
    if let Some(exits) = exits {
        let free = finder.links(|node, arc| arc.way.cycles == 0 && !asks(node));
        found.extend(finder.report(&free.collect(), |_| Some(RENEWED)));
        found.extend(finder.report(&finder.links(|_, arc| !arc.always).collect(), |group| finder.trap(group, exits)));
    }
    found
}

/// A severity, a code, what is wrong with the loop, and the help.
type Fault = (Severity, &'static str, &'static str, &'static str);

const UNBOUNDED: Fault = (
    Severity::Error,
    "unbounded-loop",
    "need not pass an agent step, a question or a `max_cycles`, so it may never end",
    "give one of its phases a `max_cycles`",
);
const RENEWED: Fault = (
    Severity::Error,
    "unbounded-loop",
    "can go round for ever with no agent step or question, since no `max_cycles` ends it",
    "give one of its phases a `max_cycles` that no `reset`, `on_limit` edge or new run of a sub-pipeline gets round",
);
const TRAP: Fault = (
    Severity::Error,
    "no-way-out",
    "has no way out",
    "add an edge that leaves it, with a condition that can hold, as in { to = \"done\", when = \"said_done\" }",
);
const MISSED: Fault = (
    Severity::Warning,
    MISSED_EXIT,
    "has a way out, but a run can miss it, and then only a limit ends that run",
    "let the condition hold from then on too, as `>=` does in place of `==`: a step that is sent back counts, but takes no edge",
);

struct Finder<'a> {
    graph: &'a Graph<'a>,
    tree: &'a Tree,
}

impl Finder<'_> {
    fn links(&self, keep: impl Fn(usize, &Arc) -> bool) -> impl Iterator<Item = (usize, usize)> {
        let arcs = self.tree.nodes.iter().flat_map(|node| self.graph.arcs(*node).iter().map(|arc| (*node, arc)));
        arcs.filter(move |(node, arc)| keep(*node, arc)).filter_map(|(node, arc)| Some((node, arc.to.next()?)))
    }

    /// Judges a loop of states by its loop of phases. A step that merely fails is no way out.
    fn trap(&self, group: &BTreeSet<usize>, exits: &Exits) -> Option<Fault> {
        let mut arcs = group.iter().flat_map(|node| self.graph.arcs(*node)).filter(|arc| !arc.always);
        if arcs.any(|arc| arc.to != Exit::Unhandled && !arc.to.next().is_some_and(|to| group.contains(&to))) {
            return None;
        }
        Some(match exits.way_out(*group.first()?) {
            WayOut::None => TRAP,
            WayOut::Always => (Severity::Warning, TRAP.1, "has no way out but an `always` edge", TRAP.3),
            WayOut::Edge => MISSED,
        })
    }

    fn report(&self, links: &DiGraphMap<usize, ()>, judge: impl Fn(&BTreeSet<usize>) -> Option<Fault>) -> Vec<Finding> {
        let length = |node: &usize| self.tree.reached.get(node).map_or(0, |reach| reach.length);
        let mut loops: Vec<(usize, BTreeSet<usize>)> = Vec::new();
        for group in kosaraju_scc(links) {
            let first = group.iter().copied().min_by_key(length).unwrap_or_default();
            loops.extend(
                (group.len() > 1 || links.contains_edge(first, first)).then(|| (first, group.into_iter().collect())),
            );
        }
        loops.sort_by_key(|(first, _)| length(first));
        let mut seen = BTreeSet::new();
        let describe = |(first, group): (usize, BTreeSet<usize>)| {
            let (severity, code, fault, help) = judge(&group)?;
            // One loop of phases may be a loop of states many times over.
            seen.insert(group.iter().map(|node| self.graph.nodes[*node].state.place()).min()).then_some(())?;
            let closes = |node: usize| links.contains_edge(node, first) && (node != first || group.len() == 1);
            let (_, round) = astar(links, first, closes, |_| 1, |_| 0)?;
            let name = |node: &usize| self.graph.phase(*node).names[0].clone();
            let mut phases: Vec<String> = Vec::new();
            for name in round.iter().map(name) {
                phases.extend((!phases.contains(&name)).then_some(name));
            }
            let message = format!("the loop through {} {fault}", text::list(phases, "and"));
            let path = round[1..].iter().chain([&first]).map(name).collect();
            Some((
                first,
                Diagnostic { severity, code, message, span: self.graph.phase(first).span, help: help.into(), path },
            ))
        };
        loops.into_iter().filter_map(describe).collect()
    }
}
