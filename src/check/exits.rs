//! Which loops of phases any run leaves, and from which states a run still can.

use std::collections::{BTreeSet, HashMap, HashSet};

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Walker};

use super::graph::{Graph, Tree};
use super::state::{Exit, Place};

/// Stands for every end, and for every state that no search has gone on from.
const OUT: usize = usize::MAX;

/// The best way out that a loop has. A step that merely fails is none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WayOut {
    None,
    Always,
    Edge,
}

pub struct Exits {
    /// By node, that of its loop of phases, whatever the counters and facts.
    ways: HashMap<usize, WayOut>,
    /// The nodes from which a run can end without an `always` edge.
    hopeful: HashSet<usize>,
}

impl Exits {
    pub fn new<'a>(graph: &Graph, trees: impl Iterator<Item = &'a Tree>) -> Self {
        let nodes: BTreeSet<usize> = trees.flat_map(|tree| &tree.nodes).copied().collect();
        let mut firsts: HashMap<(bool, bool, Vec<Place>), usize> = HashMap::new();
        let mut stands_for: HashMap<usize, usize> = HashMap::from([(OUT, OUT)]);
        for &node in &nodes {
            let state = &graph.nodes[node].state;
            let key = (state.in_task, state.entering.is_some(), state.stack.iter().map(|level| level.place).collect());
            stands_for.insert(node, *firsts.entry(key).or_insert(node));
        }
        let arcs = nodes.iter().flat_map(|node| graph.arcs(*node).iter().map(move |arc| (*node, arc)));
        let links = arcs
            .filter(|(_, arc)| arc.to != Exit::Unhandled)
            .map(|(node, arc)| (node, arc.to.next().filter(|to| nodes.contains(to)).unwrap_or(OUT), arc.always));

        let (mut phases, mut back) = (DiGraphMap::<usize, ()>::new(), DiGraphMap::<usize, ()>::new());
        back.add_node(OUT);
        for (from, to, _) in links.clone().filter(|(_, _, always)| !always) {
            phases.add_edge(stands_for[&from], stands_for[&to], ());
            back.add_edge(to, from, ());
        }
        let groups = kosaraju_scc(&phases).into_iter();
        let heads: HashMap<usize, usize> =
            groups.flat_map(|group| group.iter().map(|one| (*one, group[0])).collect::<Vec<_>>()).collect();
        let head = |node: usize| *heads.get(&stands_for[&node]).unwrap_or(&stands_for[&node]);
        let mut best: HashMap<usize, WayOut> = HashMap::new();
        for (from, _, always) in links.filter(|(from, to, _)| head(*from) != head(*to)) {
            let way = best.entry(head(from)).or_insert(WayOut::None);
            *way = (*way).max(if always { WayOut::Always } else { WayOut::Edge });
        }
        let ways = nodes.iter().map(|node| (*node, best.get(&head(*node)).copied().unwrap_or(WayOut::None))).collect();
        Self { ways, hopeful: Dfs::new(&back, OUT).iter(&back).collect() }
    }

    pub fn way_out(&self, node: usize) -> WayOut {
        self.ways[&node]
    }

    pub fn can_end(&self, node: usize) -> bool {
        self.hopeful.contains(&node)
    }
}
