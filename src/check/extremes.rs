//! The most cycles, and the most steps of each role, in a run in which no step is sent back.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use super::graph::{Arc, Graph, Tree};
use super::model::included;
use super::state::Exit;
use crate::pipeline::Work;

/// Past this many steps of counting, a role's figure stays at its upper bound.
const EFFORT: usize = 2_000_000;

pub fn most(graph: &Graph, tree: &Tree) -> (u32, BTreeMap<String, u32>) {
    let mut roles = vec![BTreeSet::new(); graph.nodes.len()];
    let mut arcs = vec![Vec::new(); graph.nodes.len()];
    let mut plain = DiGraph::<(), ()>::new();
    for &node in &tree.nodes {
        roles[node] = roles_of(graph, node);
        arcs[node] = graph.arcs(node).iter().filter(|arc| !arc.sent_back).collect();
        let targets = arcs[node].iter().filter_map(|arc: &&Arc| arc.to.next());
        plain.extend_with_edges(targets.chain([node]).map(|to| (node as u32, to as u32)));
    }
    let groups = kosaraju_scc(&plain).into_iter().map(|group| group.iter().map(|node| node.index()).collect());
    let runs =
        Runs { root: tree.root, limit: graph.model.program.limits.cycles, roles, arcs, groups: groups.collect() };

    let cycles = runs.longest(|roles| !roles.is_empty());
    let names: BTreeSet<&str> = runs.roles.iter().flatten().copied().collect();
    let mut effort = EFFORT;
    let mut most = |name: &str| {
        // Where the limit ends a run, it matters what the other roles have spent.
        let exact = (cycles == runs.limit && names.len() > 1).then(|| runs.within_limit(name, &mut effort));
        exact.flatten().unwrap_or_else(|| runs.longest(|roles| roles.contains(name)))
    };
    (cycles, names.iter().map(|name| (name.to_string(), most(name))).filter(|(_, runs)| *runs > 0).collect())
}

/// The role of the node's step, or all those that a batch's tasks may use.
pub fn roles_of<'m>(graph: &Graph<'m>, node: usize) -> BTreeSet<&'m str> {
    let program = graph.model.program;
    let inner = if graph.is_batch(node) { included(program, graph.phase(node)) } else { BTreeSet::new() };
    let works = inner.iter().flat_map(|id| &program[*id].phases).map(|phase| &phase.work).chain(graph.work(node));
    works
        .filter_map(|work| if let Work::Role(role) = work { Some(program[*role].name.as_str()) } else { None })
        .collect()
}

struct Runs<'a> {
    root: usize,
    limit: u32,
    /// By node.
    roles: Vec<BTreeSet<&'a str>>,
    arcs: Vec<Vec<&'a Arc>>,
    /// Nodes that all lead to each other, the last in a run first.
    groups: Vec<Vec<usize>>,
}

impl Runs<'_> {
    /// The most cycles spent by the steps that count. A loop or a batch can spend all.
    fn longest(&self, counts: impl Fn(&BTreeSet<&str>) -> bool) -> u32 {
        let mut ahead: Vec<Option<u32>> = vec![None; self.arcs.len()];
        for group in &self.groups {
            let mut most = 0;
            for &node in group {
                let counts = counts(&self.roles[node]);
                for arc in &self.arcs[node] {
                    let own = if arc.batch { self.limit } else { arc.way.cycles } * u32::from(counts);
                    // Only nodes of this very group have no figure yet.
                    let rest = arc.to.next().map_or(Some(0), |to| ahead[to]);
                    most = most.max(rest.map_or(if own > 0 { self.limit } else { 0 }, |rest| rest.saturating_add(own)));
                }
            }
            group.iter().for_each(|node| ahead[*node] = Some(most.min(self.limit)));
        }
        ahead[self.root].unwrap_or(0)
    }

    /// Goes through the runs by their cycles so far, and follows only one that brings more steps of the role to its node.
    fn within_limit(&self, role: &str, effort: &mut usize) -> Option<u32> {
        let mut best: Vec<Option<u32>> = vec![None; self.arcs.len()];
        let mut waiting = BTreeMap::from([(0_u32, vec![(0_u32, self.root)])]);
        let mut most = 0;
        while let Some((cycles, mut runs)) = waiting.pop_first() {
            runs.sort_unstable();
            while let Some((steps, node)) = runs.pop() {
                if best[node] >= Some(steps) {
                    continue;
                }
                best[node] = Some(steps);
                *effort = effort.checked_sub(1 + self.arcs[node].len())?;
                let counts = u32::from(self.roles[node].contains(role));
                for arc in &self.arcs[node] {
                    most = most.max(steps + counts * if arc.batch { self.limit - cycles } else { 0 });
                    let Some(after) = cycles.checked_add(arc.way.cycles).filter(|after| *after <= self.limit) else {
                        continue;
                    };
                    let steps = steps + counts * arc.way.cycles;
                    most = most.max(steps);
                    if let Exit::To(to) = arc.to {
                        if after == cycles { &mut runs } else { waiting.entry(after).or_default() }.push((steps, to));
                    }
                }
            }
        }
        Some(most)
    }
}
