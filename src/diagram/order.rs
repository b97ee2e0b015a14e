//! Puts a chart's nodes in one column, so that most edges lead to the very next box.

use std::collections::BTreeSet;

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Walker};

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

/// All but the ends. Within a loop, the order in which the phases are written decides which edges count as going back.
fn sorted(chart: &Chart, targets: &[Vec<usize>]) -> Vec<usize> {
    let (count, start) = (chart.nodes.len(), chart.start());
    let graph: DiGraphMap<usize, ()> = chart.links.iter().map(|link| (link.from, link.to)).collect();
    let (mut loop_of, mut reached) = (vec![0; count], vec![false; count]);
    for (number, members) in kosaraju_scc(&graph).into_iter().enumerate() {
        members.into_iter().for_each(|node| loop_of[node] = number);
    }
    Dfs::new(&graph, start).iter(&graph).for_each(|node| reached[node] = true);

    // A node waits for all that lead to it from outside its loop. What the start reaches waits for nothing else.
    let holds_up = |from: usize, to: usize| loop_of[from] != loop_of[to] && (reached[from] || !reached[to]);
    let mut waiting = vec![0; count];
    chart.links.iter().filter(|link| holds_up(link.from, link.to)).for_each(|link| waiting[link.to] += 1);
    let mut entered: Vec<bool> = (0..count).map(|node| node >= start).collect();
    let mut left: BTreeSet<usize> = (0..count).filter(|node| !chart.nodes[*node].kind.is_end()).collect();
    let mut order: Vec<usize> = Vec::new();
    loop {
        let is_ready = |node: &&usize| waiting[**node] == 0 && left.contains(node);
        let follower = order.last().and_then(|last| targets[*last].iter().filter(is_ready).min());
        let other = || left.iter().filter(is_ready).min_by_key(|node| (!reached[**node], !entered[**node]));
        let Some(&node) = follower.or_else(other) else { return order };
        left.remove(&node);
        order.push(node);
        for &to in &targets[node] {
            entered[to] = true;
            waiting[to] -= usize::from(holds_up(node, to));
        }
    }
}
