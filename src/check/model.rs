//! What is worked out once before the search: the values that each name can take, and where each can still matter.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::flow::{Flow, Length, Live, Point};
use super::values::{Tests, names};
use crate::condition::Name;
use crate::pipeline::{CheckId, Edge, Phase, PhaseId, Pipeline, PipelineId, Program, Work};
use crate::scenario::may_change_code;

pub struct Model<'a> {
    pub program: &'a Program,
    /// The names that the router may ask for, in order. A *variable* is an index into these.
    pub names: Vec<Name>,
    /// By variable.
    pub values: Vec<Vec<Value>>,
    /// By pipeline.
    pub parts: Vec<Part>,
}

pub struct Part {
    /// By phase.
    pub plans: Vec<Plan>,
    pub to_success: Vec<Option<Length>>,
    /// By variable, and by guarantee.
    pub facts: Vec<Live>,
    pub debts: Vec<Live>,
}

pub struct Plan {
    /// The claims that the pipeline can tell apart after this phase's step, or a question's answers.
    pub replies: Vec<Value>,
    /// Where each of its counters matters; `runs` with the count at which it saturates.
    pub runs: Option<(u32, Live)>,
    pub spent: Option<Live>,
    pub unreviewed: Option<Live>,
    /// Whether routing may ask if its sub-pipeline changed code.
    pub asks_changed: bool,
}

pub fn edges(pipeline: &Pipeline) -> impl Iterator<Item = &Edge> {
    pipeline.phases.iter().flat_map(|phase| phase.next.iter().chain(&phase.on_limit)).chain(&pipeline.always)
}

/// The pipelines that a phase runs, however deep.
pub fn included(program: &Program, phase: &Phase) -> BTreeSet<PipelineId> {
    let (mut found, mut todo) = (BTreeSet::new(), vec![phase]);
    while let Some(phase) = todo.pop() {
        if let Work::Pipeline { id: Some(id), .. } = phase.work
            && found.insert(id)
        {
            todo.extend(&program[id].phases);
        }
    }
    found
}

/// Whether the phase's own step leaves nothing of the name's earlier value.
pub fn sets(program: &Program, phase: &Phase, name: &Name) -> bool {
    let writes = matches!(phase.work, Work::Role(_) | Work::Command(_)) && !phase.each;
    let is_plain = !phase.each && !matches!(phase.work, Work::Pipeline { .. });
    match name {
        Name::Claim | Name::SaidDone | Name::Ok | Name::Changed | Name::Cycles(_) | Name::LastPhase => true,
        Name::Check(check) => is_plain && phase.checks.contains(check),
        Name::ChecksPassed => is_plain && !phase.checks.is_empty(),
        Name::Answer => matches!(phase.work, Work::Ask { .. }),
        Name::BacklogOpen | Name::Knowledge(_) => writes,
        Name::PlanOpen => writes && may_change_code(program, &phase.work),
        Name::Output(_) => writes || matches!(phase.work, Work::Action(_)),
        Name::Input(_) => false,
    }
}

impl<'a> Model<'a> {
    pub fn new(program: &'a Program) -> Self {
        let tests = Tests::of(program.pipelines.iter().flat_map(edges));
        let mut names: BTreeSet<Name> = tests.0.keys().copied().cloned().collect();
        names.retain(|name| !matches!(name, Name::Cycles(_) | Name::LastPhase));
        names.extend([Name::Claim, Name::SaidDone, Name::Ok, Name::ChecksPassed, Name::Changed, Name::Answer]);
        names.extend((0..program.checks.len()).map(CheckId).map(Name::Check).chain([Name::BacklogOpen]));
        let values = |name: &Name| {
            let inputs = program.pipelines.iter().flat_map(|pipeline| &pipeline.inputs);
            let special: Vec<Value> = match name {
                // Each phase has claims of its own.
                Name::Claim => return Vec::new(),
                Name::Input(name) => {
                    inputs.filter(|input| input.name == *name).flat_map(|one| one.value.clone()).collect()
                }
                Name::BacklogOpen => vec![0.into()],
                _ => Vec::new(),
            };
            tests.values(name, &special, program.limits.cycles)
        };
        let values = names.iter().map(values).collect();
        let mut model = Self { program, names: names.into_iter().collect(), values, parts: Vec::new() };
        model.parts = program.pipelines.iter().map(|pipeline| model.part(pipeline)).collect();
        model
    }

    pub fn variable(&self, name: &Name) -> usize {
        self.names.binary_search(name).expect("the router asks only for names that conditions or checks give")
    }

    fn part(&self, pipeline: &Pipeline) -> Part {
        let (flow, reads, tests) = (Flow::new(pipeline), self.reads(pipeline), Tests::of(edges(pipeline)));
        let most_cycles = self.program.limits.cycles;
        // The limit on cycles does not bound a phase with no agent.
        let free = pipeline.phases.iter().filter(|phase| !phase.is_agent_step());
        let most_steps = free.filter_map(|phase| phase.max_cycles).fold(most_cycles, u32::max);
        let read = |name: &Name| reads.get(name).map_or(&[][..], Vec::as_slice);
        let facts = self
            .names
            .iter()
            .map(|name| flow.live(read(name), |id| sets(self.program, &pipeline[id], name), None))
            .collect();
        let debts = pipeline.guarantees.iter().map(|guarantee| {
            flow.live(&[Point::Step(guarantee.to)], |id| id == guarantee.from && id != guarantee.to, None)
        });

        // What a step said may be read by any `on_limit` edge that follows it.
        let mut seen = BTreeSet::new();
        let mut after_any: Vec<&Edge> = pipeline.phases.iter().flat_map(|phase| &phase.on_limit).collect();
        after_any.retain(|edge| edge.when.as_ref().is_some_and(|when| seen.insert(&when.text)));
        let plan = |(id, phase): (PhaseId, &Phase)| {
            let near = Tests::of(phase.next.iter().chain(&pipeline.always).chain(after_any.iter().copied()));
            let demanded = pipeline.guarantees.iter().filter(|guarantee| guarantee.through == id);
            let demanded: Vec<Value> =
                demanded.flat_map(|guarantee| guarantee.claim.clone()).map(Value::from).collect();
            let replies = match &phase.work {
                Work::Role(_) => near.values(&Name::Claim, &demanded, most_cycles),
                Work::Ask { choices, .. } if !choices.is_empty() => choices.iter().cloned().map(Value::from).collect(),
                _ => self.values[self.variable(&Name::Answer)].clone(),
            };
            let cycles = Name::Cycles(id);
            let runs = || (tests.ceiling(&cycles, most_steps), flow.live(read(&cycles), |_| false, None));
            Plan {
                replies,
                runs: reads.contains_key(&cycles).then(runs),
                spent: phase.max_cycles.map(|_| flow.live(&[Point::Entry(id)], |_| false, Some(id))),
                unreviewed: phase.review.map(|review| flow.live(&[Point::Step(id)], |by| by == review.by.phase, None)),
                asks_changed: near.0.contains_key(&Name::Changed),
            }
        };
        let plans = (0..).map(PhaseId).zip(&pipeline.phases).map(plan).collect();
        Part { plans, to_success: flow.to_success(pipeline), facts, debts: debts.collect() }
    }

    /// Where each name may be read. A phase reads all that its sub-pipelines do.
    fn reads(&self, pipeline: &Pipeline) -> BTreeMap<Name, Vec<Point>> {
        let mentioned = |edge: &Edge| edge.when.iter().flat_map(|when| names(&when.expr)).cloned().collect::<Vec<_>>();
        let mut reads: BTreeMap<Name, Vec<Point>> = BTreeMap::new();
        for (id, phase) in (0..).map(PhaseId).zip(&pipeline.phases) {
            let mut read = |point: Point, name: Name| reads.entry(name).or_default().push(point);
            let always = pipeline.always.iter().filter(|_| matches!(phase.work, Work::Role(_)));
            let after = always.chain(&phase.next).map(|edge| (Point::Step(id), edge));
            for (point, edge) in after.chain(phase.on_limit.iter().map(|edge| (Point::Entry(id), edge))) {
                for name in mentioned(edge) {
                    match name {
                        Name::ChecksPassed if !phase.checks.is_empty() => {
                            phase.checks.iter().for_each(|check| read(point, Name::Check(*check)));
                        }
                        _ => read(point, name),
                    }
                }
            }
            let inner = || included(self.program, phase).into_iter().map(|id| &self.program[id]);
            let within = inner().flat_map(edges).flat_map(mentioned).filter(|name| !matches!(name, Name::Cycles(_)));
            let has_batch = phase.each || inner().flat_map(|inner| &inner.phases).any(|phase| phase.each);
            within.chain(has_batch.then_some(Name::BacklogOpen)).for_each(|name| read(Point::Step(id), name));
        }
        reads
    }
}
