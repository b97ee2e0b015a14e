//! Where a run or a dry run stands on its graph, and against its limits.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::timeline::Timeline;
use crate::event::Rule;
use crate::machine::{Level, State};
use crate::pipeline::Program;

/// The width of a graph, in letters.
const COLUMNS: usize = 86;

pub fn graphs(program: &Program) -> Value {
    let figures = program.pipelines.iter().zip(crate::diagram::figures(program, COLUMNS));
    figures.map(|(pipeline, svg)| json!({ "pipeline": pipeline.name, "svg": svg })).collect()
}

pub fn of(program: &Program, state: &State, timeline: &Timeline) -> Value {
    let (mut visits, mut edges) = (BTreeMap::<_, u32>::new(), BTreeSet::new());
    for entry in timeline.entries.iter().filter(|entry| !entry.undone) {
        let Some(step) = entry.step() else { continue };
        // A batch is one visit, however many tasks it has.
        if entry.task.is_none() || step.depth > 1 {
            *visits.entry((&step.pipeline, &step.phase)).or_default() += 1;
        }
        for route in &step.routes {
            let from = Some(&route.from).filter(|_| !matches!(route.rule, Rule::Always(_)));
            edges.insert((&step.pipeline, from, route.rule));
        }
    }
    let visits =
        visits.iter().map(|((pipeline, phase), count)| json!({ "pipeline": pipeline, "phase": phase, "count": count }));
    let edges = edges.iter().map(|(pipeline, from, rule)| json!({ "pipeline": pipeline, "from": from, "rule": rule }));
    let levels = [&state.main].into_iter().chain(state.workers.values()).flat_map(|lane| &lane.stack);
    let here =
        levels.map(|level| json!({ "pipeline": program[level.pipeline].name, "phase": level.phase(program).names[0] }));
    json!({
        "here": here.collect::<Value>(),
        "visits": visits.collect::<Value>(),
        "edges": edges.collect::<Value>(),
        "gauges": gauges(program, state),
    })
}

fn gauges(program: &Program, state: &State) -> Vec<Value> {
    let (limits, lanes) = (&program.limits, || state.workers.values().chain([&state.main]));
    let stalls = lanes().map(|lane| lane.stalls.len()).max();
    let faults = lanes().filter_map(|lane| Some(lane.stack.last()?.step.as_ref()?.faults)).max().unwrap_or(0);
    let time = limits.time.map(|time| time.as_secs_f64());
    let mut gauges = vec![
        json!({ "kind": "cycles", "used": state.cycles, "limit": limits.cycles }),
        json!({ "kind": "cost", "used": state.cost_usd(), "limit": limits.cost_usd }),
        json!({ "kind": "time", "used": state.elapsed.as_secs_f64(), "limit": time }),
        json!({ "kind": "stalls", "used": stalls, "limit": limits.stalls }),
    ];
    let retries = json!({ "kind": "retries", "used": faults.min(limits.retries), "limit": limits.retries });
    gauges.extend((faults > 0).then_some(retries));
    gauges.extend(state.main.stack.iter().flat_map(|level| phase_gauges(program, level)));
    gauges
}

fn phase_gauges(program: &Program, level: &Level) -> Vec<Value> {
    let (pipeline, mut gauges) = (&program[level.pipeline], Vec::new());
    for (phase, counters) in pipeline.phases.iter().zip(&level.frame.counters) {
        let name = &phase.names[0];
        gauges.extend(
            phase
                .max_cycles
                .map(|most| json!({ "kind": "phase", "phase": name, "used": counters.spent, "limit": most })),
        );
        gauges.extend(phase.review.map(
            |review| json!({ "kind": "review", "phase": name, "used": counters.unreviewed, "limit": review.every }),
        ));
    }
    gauges
}
