//! Holds the machine to a naive model of the routing rules, on random pipelines with random step results.

use pipe::condition::{Condition, Expr, Name, Operator};
use pipe::event::{CheckResult, Ending, Event, FORMAT, Outcome, Report, View, Violation};
use pipe::machine::{Command, State, decide};
use pipe::pipeline::{
    Check, CheckId, Edge, Entry, Limits, Phase, PhaseId, Pipeline, Program, Review, Role, RoleId, Work,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Phases 0 to 3 work; these two end.
const DONE: usize = 4;
const BLOCKED: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum When {
    Claims,
    NotOk,
    Passed,
    CheckFails(usize),
    Changed,
    RanTwice(usize),
}

type Edges = Vec<(usize, When, bool)>;

#[derive(Clone, Debug)]
struct Spec {
    agent: bool,
    checks: Vec<usize>,
    max_cycles: Option<u32>,
    review: Option<(u32, usize)>,
    next: Edges,
    last: usize,
    on_limit: Edges,
}

#[derive(Clone, Debug)]
struct Played {
    claim: &'static str,
    ok: bool,
    out_of_turns: bool,
    out_of_order: bool,
    /// Which of a few versions the code is left at, if the step touches it.
    code: Option<u8>,
}

/// A check's result depends on the code alone, as the engine may assume.
fn passes(check: usize, code: u8) -> bool {
    !(code as usize + check).is_multiple_of(4)
}

fn specs() -> impl Strategy<Value = Vec<Spec>> {
    let when = || {
        let fixed = prop::sample::select(vec![When::Claims, When::NotOk, When::Passed, When::Changed]);
        prop_oneof![3 => fixed, 1 => (0..2usize).prop_map(When::CheckFails), 1 => (0..4usize).prop_map(When::RanTwice)]
    };
    let edges = || prop::collection::vec((0..6usize, when(), prop::bool::weighted(0.2)), 0..3);
    let checks = prop::sample::select(vec![vec![], vec![], vec![0], vec![0, 1]]);
    let spec = (
        prop::bool::weighted(0.75),
        checks,
        prop::option::of(1..4u32),
        prop::option::of((1..3u32, 0..4usize)),
        edges(),
        0..5usize,
        edges(),
    );
    prop::collection::vec(
        spec.prop_map(|(agent, checks, max_cycles, review, next, last, on_limit)| Spec {
            agent,
            checks,
            max_cycles,
            review,
            next,
            last,
            on_limit,
        }),
        4,
    )
}

fn plays() -> impl Strategy<Value = Vec<Played>> {
    let claim = prop::sample::select(vec!["", "", "", "", "yes", "yes", "yes", "yes", "other", "blocked"]);
    let flag = prop::bool::weighted;
    let played = (claim, flag(0.85), flag(0.05), flag(0.05), prop::option::weighted(0.7, 0..12u8));
    prop::collection::vec(
        played.prop_map(|(claim, ok, out_of_turns, out_of_order, code)| Played {
            claim,
            ok,
            out_of_turns,
            out_of_order,
            code,
        }),
        40,
    )
}

const CYCLES: u32 = 14;

/// The rules as the manual words them. Gives the phases that ran, and the outcome unless the plays ran out.
fn model(specs: &[Spec], plays: &[Played]) -> (Vec<usize>, Option<Outcome>) {
    let (mut at, mut ran, mut code, mut seen) = (0, Vec::<usize>::new(), 0, vec![0]);
    let (mut reset_at, mut stalls, mut diverted) = ([0; 6], 0, 0);
    let (mut claim, mut ok, mut changed, mut passing, mut last_checks) = ("", true, false, Vec::new(), Vec::new());
    let count = |ran: &[usize], phase| ran.iter().filter(|other| **other == phase).count() as u32;
    loop {
        let Some(spec) = specs.get(at) else {
            return (ran, Some(if at == DONE { Outcome::Success } else { Outcome::Failed }));
        };
        let spent = spec.max_cycles.is_some_and(|most| count(&ran[reset_at[at]..], at) >= most);
        let mut routed_ok = ok;
        if !spent {
            diverted = 0;
            if spec.agent && ran.iter().filter(|phase| specs[**phase].agent).count() as u32 >= CYCLES {
                return (ran, Some(Outcome::Limit));
            }
            if spec.agent && stalls >= 3 {
                return (ran, Some(Outcome::Stuck));
            }
            let Some(play) = plays.get(ran.len()) else { return (ran, None) };
            changed = play.code.is_some_and(|new| new != code);
            code = play.code.unwrap_or(code);
            if spec.agent {
                stalls = if !ran.contains(&at) || !seen.contains(&code) { 0 } else { stalls + 1 };
            }
            ran.push(at);
            seen.push(code);
            passing.retain(|_| !changed);
            passing.extend(spec.checks.iter().filter(|check| passes(**check, code)));
            last_checks = if spec.checks.is_empty() { last_checks } else { spec.checks.clone() };
            (claim, ok) = if spec.agent { (play.claim, true) } else { ("", play.ok) };

            let mentions = |wanted| spec.next.iter().any(|(_, when, _)| *when == wanted);
            let failed: Vec<_> = spec.checks.iter().filter(|check| !passes(**check, code)).collect();
            let unhandled = failed.iter().any(|check| !mentions(When::Passed) && !mentions(When::CheckFails(**check)));
            let refused = unhandled || play.out_of_order || (spec.agent && play.out_of_turns);
            routed_ok = ok && !refused;
            if claim == "blocked" {
                at = BLOCKED;
                continue;
            } else if spec.agent && refused {
                continue;
            } else if !routed_ok && !mentions(When::NotOk) {
                return (ran, Some(Outcome::Failed));
            } else if let Some((every, by)) = spec.review.filter(|_| failed.is_empty()) {
                let since = ran.iter().rposition(|phase| *phase == by).map_or(0, |index| index + 1);
                if count(&ran[since..], at) >= every {
                    at = by;
                    continue;
                }
            }
        }
        let checks = if spec.checks.is_empty() { &last_checks } else { &spec.checks };
        let holds = |when: When| match when {
            When::Claims => claim == "yes",
            When::NotOk => !routed_ok,
            When::Passed => !checks.is_empty() && checks.iter().all(|check| passing.contains(check)),
            When::CheckFails(check) => !passing.contains(&check),
            When::Changed => changed,
            When::RanTwice(phase) => count(&ran, phase) >= 2,
        };
        let edge = if spent { &spec.on_limit } else { &spec.next }.iter().find(|(_, when, _)| holds(*when));
        diverted += usize::from(spent);
        if spent && (edge.is_none() || diverted > 7) {
            return (ran, Some(Outcome::Limit));
        }
        at = edge.map_or(spec.last, |(to, ..)| *to);
        if edge.is_some_and(|(.., reset)| *reset) {
            reset_at[at] = ran.len();
        }
    }
}

fn program(specs: &[Spec]) -> Program {
    let name = |name| Box::new(Expr::Name(name));
    let compare =
        |left, operator, value: serde_json::Value| Expr::Compare(name(left), operator, Box::new(Expr::Literal(value)));
    let edge = |to, expr: Option<Expr>, reset| Edge {
        to: PhaseId(to).into(),
        when: expr.map(|expr| Condition { text: String::new(), expr }),
        reset,
        span: Default::default(),
    };
    let edges = |edges: &Edges| -> Vec<Edge> {
        let expr = |when| match when {
            When::Claims => compare(Name::Claim, Operator::Eq, "yes".into()),
            When::NotOk => Expr::Not(name(Name::Ok)),
            When::Passed => Expr::Name(Name::ChecksPassed),
            When::CheckFails(check) => Expr::Not(name(Name::Check(CheckId(check)))),
            When::Changed => Expr::Name(Name::Changed),
            When::RanTwice(phase) => compare(Name::Cycles(PhaseId(phase)), Operator::Ge, 2.into()),
        };
        edges.iter().map(|(to, when, reset)| edge(*to, Some(expr(*when)), *reset)).collect()
    };
    let bare = |index: usize, work| Phase {
        names: vec![index.to_string()],
        work,
        each: false,
        with: Default::default(),
        checks: vec![],
        max_cycles: None,
        review: None,
        next: vec![],
        on_limit: vec![],
        span: Default::default(),
    };
    let working = specs.iter().enumerate().map(|(index, spec)| Phase {
        checks: spec.checks.iter().copied().map(CheckId).collect(),
        max_cycles: spec.max_cycles,
        review: spec.review.map(|(every, by)| Review { every, by: Entry::from(PhaseId(by)) }),
        next: edges(&spec.next).into_iter().chain([edge(spec.last, None, false)]).collect(),
        on_limit: edges(&spec.on_limit),
        ..bare(index, if spec.agent { Work::Role(RoleId(0)) } else { Work::Command(String::new()) })
    });
    let phases =
        working.chain([bare(DONE, Work::End { success: true }), bare(BLOCKED, Work::End { success: false })]).collect();
    let always = vec![edge(BLOCKED, Some(compare(Name::Claim, Operator::Eq, "blocked".into())), false)];
    Program {
        pipelines: vec![Pipeline { phases, always, ..Pipeline::default() }],
        roles: vec![Role::default()],
        checks: ["a", "b"].map(|name| Check { name: name.into(), command: name.into(), ..Check::default() }).into(),
        limits: Limits { cycles: CYCLES, ..Limits::default() },
        ..Program::default()
    }
}

fn machine(specs: &[Spec], plays: &[Played]) -> (Vec<usize>, Option<Outcome>) {
    let (program, mut state, mut ran, mut code) = (program(specs), State::default(), Vec::<usize>::new(), 0);
    let view = |code: u8| View { code: code.to_string(), state: code.to_string(), ..View::default() };
    let (run, pipeline, commit) = Default::default();
    let mut events = vec![Event::RunStarted {
        format: FORMAT,
        run,
        pipeline,
        phase: "0".into(),
        scenario: None,
        single: false,
        jobs: 1,
        commit,
        view: view(0),
    }];
    let mut written = None;
    loop {
        events.into_iter().for_each(|event| drop(state.record(&program, None, event).unwrap()));
        let (step, play) = (state.steps, plays.get(ran.len().wrapping_sub(1)));
        events = match decide(&program, &state, None) {
            Command::Record(Event::StepStarted { .. }) if ran.len() == plays.len() => return (ran, None),
            Command::Record(event) => {
                if let Event::StepStarted { phase, .. } = &event {
                    assert!(
                        written.as_ref().is_none_or(|written| written == phase),
                        "current.json would say {written:?}"
                    );
                    ran.push(phase.parse().unwrap());
                }
                vec![event]
            }
            Command::Attempt { .. } => {
                let (play, agent) = (play.unwrap(), specs[ran[ran.len() - 1]].agent);
                let ending = if agent && play.out_of_turns {
                    Ending::OutOfTurns
                } else if agent || play.ok {
                    Ending::Done
                } else {
                    Ending::Failed
                };
                code = play.code.unwrap_or(code);
                vec![
                    Event::AttemptStarted { step, attempt: 1 },
                    Event::AttemptFinished { step, attempt: 1, report: Report::new(ending, "") },
                ]
            }
            Command::Inspect => {
                let violations =
                    play.unwrap().out_of_order.then(|| Violation { path: "file".into(), reason: String::new() });
                let inspected = Event::Inspected { step, claim: play.unwrap().claim.into(), view: view(code) };
                vec![Event::OutOfOrder { step, violations: violations.into_iter().collect() }, inspected]
            }
            Command::Check(checks) => {
                let result = |check: usize| {
                    if passes(check, code) { CheckResult::Passed } else { CheckResult::Failed(String::new()) }
                };
                checks
                    .iter()
                    .map(|check| Event::CheckFinished {
                        step,
                        name: program[*check].name.clone(),
                        result: result(check.0),
                    })
                    .collect()
            }
            Command::Commit { phase } => {
                written = Some(phase);
                vec![state.main.step_finished(&program, None, None)]
            }
            Command::Halt { outcome, .. } => return (ran, Some(outcome)),
            other => panic!("{other:?}"),
        };
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn routes_as_the_naive_model_does(specs in specs(), plays in plays()) {
        prop_assert_eq!(machine(&specs, &plays), model(&specs, &plays));
    }
}
