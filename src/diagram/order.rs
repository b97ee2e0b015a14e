//! Puts a chart's nodes in one column, so that most edges lead to the very next box.

use std::collections::BTreeSet;

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{DfsPostOrder, Walker};

use super::chart::{Chart, Kind};

/// The nodes from top to bottom. An end that only side exits reach is left out: it is drawn beside each of them.
pub fn spine(chart: &Chart) -> Vec<usize> {
    let mut targets = vec![Vec::new(); chart.nodes.len()];
    for link in &chart.links {
        targets[link.from].push(link.to);
    }
    let working = sorted(chart, &targets);
    let mut spine = Vec::new();
    for (place, &node) in working.iter().enumerate() {
        spine.push(node);
        if !working.get(place + 1).is_some_and(|below| targets[node].contains(below)) {
            let ends = targets[node].iter().filter(|to| chart.nodes[**to].kind.is_end());
            spine.extend(ends.min_by_key(|end| chart.nodes[**end].kind != Kind::Success));
        }
    }
    let unnamed = |node: &usize| chart.nodes[*node].kind.is_end() && !chart.links.iter().any(|link| link.to == *node);
    spine.extend((0..chart.nodes.len()).filter(unnamed));
    spine
}

/// All but the ends, each after those that lead to it by an edge that closes no loop.
fn sorted(chart: &Chart, targets: &[Vec<usize>]) -> Vec<usize> {
    let count = chart.nodes.len();
    let works = |node: &usize| !chart.nodes[*node].kind.is_end();
    let mut graph = DiGraph::<(), ()>::with_capacity(count, chart.links.len());
    for _ in 0..count {
        graph.add_node(());
    }
    graph.extend_with_edges(chart.links.iter().map(|link| (link.from as u32, link.to as u32)));

    // An edge closes a loop unless a depth-first search finishes its target first. What the start reaches comes first.
    let mut rank = vec![(0, 0); count];
    let mut search = DfsPostOrder::empty(&graph);
    for (part, root) in (chart.start()..count).chain(0..chart.start()).enumerate() {
        search.move_to(NodeIndex::new(root));
        for (finished, node) in (&mut search).iter(&graph).enumerate() {
            rank[node.index()] = (part, count - finished);
        }
    }
    let onward = |from: usize| {
        let rank = &rank;
        targets[from].iter().copied().filter(works).filter(move |to| rank[*to] > rank[from])
    };
    let mut waiting = vec![0; count];
    for to in (0..count).flat_map(onward) {
        waiting[to] += 1;
    }
    let key = |node: usize| (rank[node].0, node);
    let mut ready: BTreeSet<_> = (0..count).filter(works).filter(|node| waiting[*node] == 0).map(key).collect();
    let mut order: Vec<usize> = Vec::new();
    loop {
        let follower = order.last().and_then(|last| onward(*last).map(key).filter(|to| ready.contains(to)).min());
        let Some((part, node)) = follower.or(ready.first().copied()) else { return order };
        ready.remove(&(part, node));
        order.push(node);
        for to in onward(node) {
            waiting[to] -= 1;
            if waiting[to] == 0 {
                ready.insert(key(to));
            }
        }
    }
}
