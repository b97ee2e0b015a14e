//! On random small pipelines, the prover agrees with brute force, and each of its counterexamples replays.

use std::collections::BTreeSet;

use pipe::check::{Proof, prove, shortest_success};
use pipe::event::{Event, Outcome, Rule};
use pipe::machine::State;
use pipe::pipeline::{Phase, Program, ROOT, Work};
use pipe::scenario::{self, Scenario};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{brute, folder, program};

const TESTS: [&str; 22] = [
    "claim == 'yes'",
    "claim != 'yes'",
    "ok",
    "not ok",
    "changed",
    "checks.passed",
    "not checks.a",
    "checks.b",
    "backlog.open == 0",
    "backlog.open > 0",
    "answer == 'no'",
    "outputs.url == 'x'",
    "cycles.p0 > 1",
    "cycles.p1 < 2",
    "last_phase == 'p1'",
    "cycles.p0 == 2",
    "cycles.p1 in [1, 2]",
    "cycles.p0 >= inputs.n",
    "cycles.p1 == inputs.n",
    "inputs.word == 'yes'",
    "inputs.word in ['no', 'stop']",
    "claim == inputs.word",
];
const LEAVES: [&str; 6] = [
    "role = 'worker'",
    "role = 'worker'",
    "role = 'judge'",
    "run = 'true'",
    "action = 'promote'",
    "ask = 'Go?'\nchoices = ['yes', 'no']",
];
const INCLUDES: &str = "pipeline = 'inner.toml'\nwith = { n = '{{ inputs.n - 1 }}', word = '{{ inputs.word }}' }";
const BATCH: &str = "role = 'worker'\neach = 'task'";

fn edge(phases: usize, guarded: bool) -> impl Strategy<Value = String> {
    let to = (0..phases + 2).prop_map(move |to| match to.checked_sub(phases) {
        None => format!("p{to}"),
        Some(end) => ["done", "lost"][end].to_owned(),
    });
    let when = (select(&TESTS), select(&["", "", "", " and ", " or "]), select(&TESTS));
    (to, when, prop::bool::weighted(0.1)).prop_map(move |(to, (one, join, other), reset)| {
        let other = if join.is_empty() { "" } else { other };
        let when = if guarded { format!(", when = \"{one}{join}{other}\"") } else { String::new() };
        format!("{{ to = '{to}'{when}, reset = {reset} }}")
    })
}

fn phase(phases: usize, works: Vec<&'static str>) -> impl Strategy<Value = String> {
    let next = (prop::collection::vec(edge(phases, true), 0..3), edge(phases, false));
    let limit = prop::option::weighted(0.4, (1..3, prop::collection::vec(edge(phases, true), 0..2)));
    let review = prop::option::weighted(0.2, (1..3, 0..phases));
    (select(works), select(&["", "", "'a'", "'a', 'b'"]), next, limit, review).prop_map(
        |(work, checks, (guarded, last), limit, review)| {
            // A scenario has no step in which to fail the checks of a whole batch or sub-pipeline.
            let checks = if [INCLUDES, BATCH].contains(&work) { "" } else { checks };
            let next = [guarded, vec![last]].concat().join(", ");
            let limit = limit.map(|(most, edges)| format!("max_cycles = {most}\non_limit = [{}]\n", edges.join(", ")));
            let review = review.map(|(every, by)| format!("review = {{ every = {every}, by = 'p{by}' }}\n"));
            format!(
                "{work}\nchecks = [{checks}]\nnext = [{next}]\n{}{}",
                limit.unwrap_or_default(),
                review.unwrap_or_default()
            )
        },
    )
}

fn file(name: &'static str, phases: usize, works: Vec<&'static str>) -> impl Strategy<Value = String> {
    (prop::collection::vec(phase(phases, works), phases), any::<bool>()).prop_map(move |(phases, always)| {
        let always = if always { "always = [{ to = 'lost', when = \"claim == 'stop'\" }]\n" } else { "" };
        let phases: String = phases.iter().enumerate().map(|(id, phase)| format!("[phases.p{id}]\n{phase}")).collect();
        let phases = if phases.contains("ask =") { phases } else { phases.replace("answer == 'no'", "not changed") };
        let ends = "[phases.done]\nend = 'success'\n[phases.lost]\nend = 'failure'\n";
        let inputs = "inputs = { n = { default = 2 }, word = { default = 'yes' } }\n";
        format!(
            "name = '{name}'\nstart = 'p0'\n{inputs}{always}[checks]\na = '{name} a'\nb = '{name} b'\n{phases}{ends}"
        )
    })
}

/// The root, and the pipeline that it may include.
fn files() -> impl Strategy<Value = (String, String)> {
    let works = [&LEAVES[..], &[INCLUDES, BATCH]].concat();
    let guarantee = (0..3, 1..3, any::<bool>());
    (file("main", 3, works), file("inner", 2, LEAVES.to_vec()), guarantee, 1..5).prop_map(
        |(main, inner, (from, further, claim), cycles)| {
            let through = (from + further) % 3;
            let is_agent = main.contains(&format!("[phases.p{through}]\nrole"));
            let claim = if claim && is_agent { "claim = 'yes'\n" } else { "" };
            let guarantee = format!("[[guarantees]]\nfrom = 'p{from}'\nto = 'done'\nthrough = 'p{through}'\n{claim}");
            (format!("{main}[limits]\ncycles = {cycles}\n{guarantee}"), inner)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(200, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(std::env::var("PROPTEST_RNG_SEED").map_or(3, |seed| seed.parse().unwrap())),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_prover_agrees_with_brute_force((main, inner) in files()) {
        let scratch = folder(&main);
        let program = program(scratch.write("inner.toml", &inner));
        let (proof, truth) = (prove(&program), brute::play_all(&program, &format!("{main}{inner}")));
        let has = |code: &str| proof.diagnostics.iter().any(|one| one.code == code && one.is_error());
        let reads_inputs = [&main, &inner].iter().flat_map(|text| text.lines()).any(|line| line.contains("when") && line.contains("inputs."));
        prop_assert!(!has("inconclusive"));
        for trap in proof.diagnostics.iter().filter(|one| one.code == "no-way-out" && one.is_error()) {
            let phase = program[ROOT].phases.iter().find(|phase| phase.span == trap.span);
            prop_assert!(!phase.is_some_and(|phase| leads_to_an_end(&program, &truth, phase)));
        }
        prop_assert_eq!(proof.fewest_cycles, truth.fewest);
        prop_assert_eq!(has("no-success") || has("limit-too-low"), truth.fewest.is_none());
        prop_assert_eq!(has("guarantee-broken"), truth.broken.is_some());
        // Brute force gives a batch one task at most.
        if !main.contains(BATCH) {
            prop_assert_eq!(proof.most_cycles, Some(truth.most));
            prop_assert_eq!(&proof.most_runs, &truth.most_runs);
        }
        if truth.fewest.is_some() {
            compare_unreached(&program, &proof, &truth, main.contains(BATCH), reads_inputs);
            let walk = scenario::play(&program, &shortest_success(&program).unwrap(), "", 1);
            let Event::RunFinished { outcome, cycles, .. } = walk.records.last().unwrap().event else { panic!("{:?}", walk.mismatch) };
            prop_assert_eq!((outcome, Some(cycles), walk.mismatch), (Outcome::Success, truth.fewest, None));
        }
        for (index, example) in &proof.counterexamples {
            let fault = &proof.diagnostics[*index];
            if !example.inputs.is_empty() {
                prop_assert!(!fault.is_error(), "every input has a value");
                continue;
            }
            let mut unlimited = program.clone();
            unlimited.limits.cycles = 1000;
            let (owed, state) = replay(&unlimited, example, &fault.path);
            if fault.code == "guarantee-broken" {
                prop_assert_eq!((owed, state.phase(&program)), (Some(true), "done"));
                prop_assert!(!fault.is_error() || Some(state.cycles) == truth.broken);
            }
        }
    }
}

/// By edges that some run takes, and past no `max_cycles`, which might turn a run aside.
fn leads_to_an_end(program: &Program, truth: &brute::Truth, from: &Phase) -> bool {
    let (mut todo, mut seen) = (vec![from], BTreeSet::new());
    while let Some(phase) = todo.pop() {
        if matches!(phase.work, Work::End { .. }) {
            return true;
        }
        let name = &phase.names[0];
        if seen.insert(name) {
            let taken = phase
                .next
                .iter()
                .enumerate()
                .filter(|(index, _)| truth.taken.contains(&(name.clone(), Rule::Next(*index))));
            todo.extend(taken.map(|(_, edge)| &program[ROOT][edge.to.phase]).filter(|to| to.max_cycles.is_none()));
        }
    }
    false
}

/// Other inputs may lead where no run with these does, so with `reads_inputs` a warning may be absent.
fn compare_unreached(program: &Program, proof: &Proof, truth: &brute::Truth, has_batch: bool, reads_inputs: bool) {
    let root = &program[ROOT];
    let warned = |code: &str, span| proof.diagnostics.iter().any(|one| one.code == code && one.span == span);
    let agrees = |warned: bool, seen: bool| warned != seen || (reads_inputs && !warned);
    let check = |from: &str, rule: Rule, span| {
        let taken = truth.taken.contains(&(from.to_owned(), rule));
        assert!(agrees(warned("unreachable-edge", span), taken), "{from} {rule:?}");
    };
    for phase in &root.phases {
        let name = &phase.names[0];
        assert!(agrees(warned("unreachable-phase", phase.span), truth.reached.contains(name)), "{name}");
        if truth.reached.contains(name) {
            phase.next.iter().enumerate().for_each(|(index, edge)| check(name, Rule::Next(index), edge.span));
            phase.on_limit.iter().enumerate().for_each(|(index, edge)| check(name, Rule::OnLimit(index), edge.span));
            phase.review.inspect(|_| check(name, Rule::Cadence, phase.span));
        }
    }
    let taken: BTreeSet<_> = truth.taken.iter().map(|(_, rule)| rule).collect();
    for edge in root.always.iter().filter(|_| !has_batch && taken.contains(&Rule::Always(0))) {
        check("", Rule::Always(0), edge.span);
    }
}

/// Plays a counterexample to its last step, and holds the steps of the run to the start of `path`.
fn replay(program: &Program, example: &Scenario, path: &[String]) -> (Option<bool>, State) {
    let played = scenario::play(program, example, "", 1);
    assert!(played.steps.len() >= example.steps.len(), "{:?}", played.mismatch);
    assert!(played.mismatch.as_ref().is_none_or(|why| why.contains("no step")), "{:?}", played.mismatch);
    let (mut state, mut owed, mut phases) = (State::default(), None, Vec::new());
    for record in &played.records {
        match &record.event {
            Event::StepStarted { phase, .. } if record.task.is_none() => phases.push(phase.clone()),
            Event::StepFinished { .. } if record.task.is_none() => brute::watch(program, &state, &mut owed),
            _ => {}
        }
        state.apply(program, record).unwrap();
    }
    // A loop's path goes once round it, and its scenario stops where the loop begins.
    let shared = example.steps.iter().filter(|step| step.task.is_none()).count().min(path.len());
    assert_eq!(phases[..shared], path[..shared]);
    (owed, state)
}
