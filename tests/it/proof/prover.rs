//! What the prover finds in pipelines written to show one thing each.

use pipe::check::{Proof, prove};

use super::{SMALL, folder, program};

/// `body` holds phases as inline tables, the first of them named `a`.
fn source(top: &str, body: &str) -> String {
    format!(
        "name = 'main'\nstart = 'a'\nchecks = {{ test = 'true' }}\n{top}\n[phases]\n{body}\ndone = {{ end = 'success' }}"
    )
}

fn proof(top: &str, body: &str) -> Proof {
    prove(&program(&folder(&source(top, body))))
}

/// Each finding in a line: its severity, code and path.
fn findings(proof: &Proof) -> Vec<String> {
    let line = |one: &pipe::diagnostic::Diagnostic| format!("{:?} {} {}", one.severity, one.code, one.path.join(" "));
    proof.diagnostics.iter().map(|one| line(one).trim_end().to_owned()).collect()
}

const NONE: [&str; 0] = [];

#[test]
fn the_small_example_takes_3_to_13_cycles() {
    let proof = prove(&program(&folder(SMALL)));
    assert_eq!(findings(&proof), NONE);
    assert_eq!((proof.fewest_cycles, proof.most_cycles), (Some(3), Some(13)));
    assert_eq!(Vec::from_iter(proof.most_runs), [("judge".to_owned(), 6), ("worker".to_owned(), 7)]);
}

#[test]
fn a_broken_guarantee_comes_with_the_shortest_run() {
    let scratch = folder(&SMALL.replace(r#"[{ to = "reviewing", when"#, r#"[{ to = "done", when"#));
    let ran = scratch.pipe(&["check", "main.toml", "--json"]).exits(2);
    let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(report["diagnostics"][0]["code"], "guarantee-broken");
    assert_eq!(report["diagnostics"][0]["path"], serde_json::json!(["new", "planned", "done"]));
    assert_eq!(report["fewest_cycles"], 2);
}

#[test]
fn a_guarantee_with_a_claim_sees_a_rejected_review_slip_through_on_limit() {
    let text = SMALL.replace(
        "max_cycles = 6",
        "max_cycles = 1\non_limit = [{ to = 'done', when = \"last_phase == 'reviewing'\" }]",
    );
    let errors =
        |text: &str| findings(&prove(&program(&folder(text)))).into_iter().filter(|one| one.starts_with("Error"));
    assert_eq!(errors(&text).count(), 0);
    let strict = text.replace(r#"through = "reviewing""#, r#"through = "reviewing", claim = "reviewed""#);
    assert_eq!(Vec::from_iter(errors(&strict)), ["Error guarantee-broken new planned reviewing done"]);
}

#[test]
fn a_guarantee_that_only_the_limit_keeps_is_a_warning() {
    let top = "limits.cycles = 3\nguarantees = [{ from = 'a', to = 'done', through = 'b' }]";
    let body = "a = { role = 'worker', next = [{ to = 'done', when = 'cycles.a > 3' }, { to = 'b', when = 'said_done' }, { to = 'a' }] }
                b = { role = 'judge', next = 'done' }";
    assert_eq!(findings(&proof(top, body)), ["Warning guarantee-broken a a a a done", "Warning unreachable-edge"]);
}

#[test]
fn success_must_be_in_reach() {
    let chain =
        "a = { role = 'worker', next = 'b' }\nb = { role = 'worker', next = 'c' }\nc = { run = 'true', next = 'done' }";
    assert_eq!(findings(&proof("limits.cycles = 2", chain)), NONE);
    assert_eq!(findings(&proof("limits.cycles = 1", chain)), ["Error limit-too-low a b c done"]);
    let spent =
        "a = { role = 'worker', max_cycles = 2, next = [{ to = 'done', when = 'cycles.a == 3' }, { to = 'a' }] }";
    assert_eq!(findings(&proof("", spent))[0], "Error no-success");
}

#[test]
fn runs_that_restart_are_proved_too() {
    let top = "restart = 'again'\nguarantees = [{ from = 'again', to = 'done', through = 'a' }]";
    let proof = proof(top, "a = { role = 'worker', next = 'done' }\nagain = { run = 'true', next = 'done' }");
    assert_eq!(findings(&proof), ["Error guarantee-broken again done"]);
    assert_eq!(proof.fewest_cycles, Some(1));
}

#[test]
fn a_loop_needs_a_way_out() {
    let fork = "a = { role = 'worker', next = [{ to = 'done', when = 'said_done' }, { to = 'b' }] }";
    let trap = format!("{fork}\nb = {{ role = 'worker', next = 'c' }}\nc = {{ run = 'true', next = 'b' }}");
    assert_eq!(findings(&proof("", &trap)), ["Error no-way-out a b c b"]);
    let always = "always = [{ to = 'lost', when = \"claim == 'lost'\" }]";
    assert_eq!(
        findings(&proof(always, &format!("{trap}\nlost = {{ end = 'failure' }}"))),
        ["Warning no-way-out a b c b"]
    );
    let bounded = format!("{fork}\nb = {{ role = 'worker', max_cycles = 2, next = 'b' }}");
    assert_eq!(findings(&proof("", &bounded)), ["Warning no-way-out a b"]);
    let missed =
        "a = { role = 'worker', next = [{ to = 'done', when = 'cycles.a == 1 and said_done' }, { to = 'a' }] }";
    assert_eq!(findings(&proof("", missed)), ["Warning missed-exit a a"]);
}

/// One agent that repeats until the condition holds.
fn until(when: &str) -> String {
    format!("a = {{ role = 'worker', next = [{{ to = 'done', when = \"{when}\" }}, {{ to = 'a' }}] }}")
}

const INPUTS: &str = "inputs = { n = { default = 3 }, mode = { default = 'quick' }, open = { description = 'Any' } }";

#[test]
fn a_way_out_that_a_run_can_miss_is_only_a_warning() {
    for (when, path) in
        [("cycles.a == 3", "a a a a"), ("cycles.a == inputs.n", "a a a a"), ("cycles.a in [3, 4]", "a a a a a")]
    {
        let proof = proof(INPUTS, &until(when));
        assert_eq!(findings(&proof), [format!("Warning missed-exit {path}")], "{when}");
        assert_eq!((proof.fewest_cycles, proof.most_cycles), (Some(3), Some(3)));
    }
    assert_eq!(findings(&proof("limits.cycles = 3", &until("cycles.a == 3"))), NONE);
    let pair = "a = { role = 'worker', next = 'r' }
                r = { role = 'judge', next = [{ to = 'done', when = 'cycles.r == 2' }, { to = 'a' }] }";
    assert_eq!(findings(&proof("", pair)), ["Warning missed-exit a r r r"]);
}

#[test]
fn an_input_is_taken_at_its_value() {
    for (when, fewest) in [
        ("cycles.a >= inputs.n", 3),
        ("inputs.mode == 'quick' and said_done", 1),
        ("inputs.mode in outputs.tags and backlog.open == inputs.n", 1),
        ("claim == inputs.mode", 1),
        ("cycles.a >= inputs.open", 1),
        ("inputs.open == 'quick' and said_done", 1),
    ] {
        let proof = proof(INPUTS, &until(when));
        assert_eq!((findings(&proof), proof.fewest_cycles), (vec![], Some(fewest)), "{when}");
    }
    let never = findings(&proof(INPUTS, &until("inputs.mode == 'slow'")));
    assert!(never[0] == "Error no-success" && never[1].starts_with("Error no-way-out"), "{never:?}");
    let far = proof("limits.cycles = 2\ninputs.n.default = 6", &until("cycles.a >= inputs.n"));
    assert_eq!(findings(&far), ["Error limit-too-low a a a a a a done"]);
    let polls = until("cycles.a >= inputs.n").replace("role = 'worker'", "run = 'true', max_cycles = 50");
    assert_eq!(findings(&proof("inputs.n.default = 40", &polls)), NONE);
}

#[test]
fn a_guarantee_that_only_other_inputs_break_is_a_warning() {
    let with = |input: &str| {
        let top = format!("inputs.mode = {{ {input} }}\nguarantees = [{{ from = 'a', to = 'done', through = 'b' }}]");
        let a = until("inputs.mode == 'quick'").replace("{ to = 'a' }", "{ to = 'b' }");
        proof(&top, &format!("{a}\nb = {{ role = 'judge', next = 'done' }}"))
    };
    let careful = with("default = 'careful'");
    assert_eq!(findings(&careful), ["Warning guarantee-broken a done"]);
    assert!(careful.diagnostics[0].message.contains(r#"inputs.mode = "quick""#));
    assert_eq!(findings(&with("default = 'quick'")), ["Error guarantee-broken a done"]);
    assert_eq!(findings(&with("description = 'How'")), ["Error guarantee-broken a done"]);
}

#[test]
fn values_reach_sub_pipelines_and_their_tasks() {
    let inner = source("inputs.rounds.default = 1", &until("cycles.a >= inputs.rounds"));
    let middle = source(
        "inputs.k.default = 1",
        "a = { pipeline = 'inner.toml', each = 'task', with = { rounds = '{{ inputs.k }}' }, next = 'done' }",
    );
    let body = "a = { pipeline = 'inner.toml', with = { rounds = '{{ inputs.n + 1 }}' }, next = 'b' }
                b = { pipeline = 'inner.toml', with = { rounds = 2 }, next = [{ to = 'c', when = 'backlog.open == 1' }, { to = 'b' }] }
                c = { pipeline = 'middle.toml', with = { k = '{{ inputs.n }}' }, next = 'done' }";
    let proof =
        prove(&program(folder(&source(INPUTS, body)).write("inner.toml", &inner).write("middle.toml", &middle)));
    assert_eq!((findings(&proof), proof.fewest_cycles), (vec![], Some(4 + 2 + 3)));
}

#[test]
fn a_loop_with_no_agent_needs_a_bound_that_works() {
    let poll = |keys: &str, back: &str| {
        findings(&proof(
            "",
            &format!("a = {{ run = 'true', {keys} next = [{{ to = 'done', when = 'ok' }}, {{ to = 'a'{back} }}] }}"),
        ))
    };
    assert_eq!(poll("", ""), ["Error unbounded-loop a a"]);
    assert_eq!(poll("max_cycles = 3,", ""), NONE);
    assert_eq!(poll("max_cycles = 3,", ", reset = true"), ["Error unbounded-loop a a"]);
    let asks = "a = { ask = 'Again?', choices = ['yes', 'no'], next = [{ to = 'a', when = \"answer == 'yes'\" }, { to = 'done' }] }";
    assert_eq!(findings(&proof("", asks)), NONE);
}

#[test]
fn a_fact_lasts_until_a_step_can_change_it() {
    let across = |work: &str, fact: &str| {
        let body = format!(
            "a = {{ role = 'worker', checks = ['test'], next = [{{ to = 'b', when = '{fact}' }}, {{ to = 'a' }}] }}
             b = {{ {work}, next = [{{ to = 'done', when = '{fact}' }}, {{ to = 'a' }}] }}"
        );
        findings(&proof("inputs.mode = { description = 'How', default = 1 }", &body)).is_empty()
    };
    let (action, judge, command) = ("action = 'promote'", "role = 'judge'", "run = 'true'");
    assert_eq!([action, judge, command].map(|work| across(work, "backlog.open == 0")), [false, true, true]);
    assert_eq!([action, judge, command].map(|work| across(work, "plan.open == 0")), [false, false, true]);
    assert_eq!([action, judge, command].map(|work| across(work, "checks.passed")), [false, false, true]);
    assert_eq!([action, judge, command].map(|work| across(work, "outputs.size > 2")), [true, true, true]);
    let edges = "[{ to = 'b', when = 'inputs.mode == 2' }, { to = 'done' }]";
    let body =
        format!("a = {{ role = 'worker', next = {edges} }}\nb = {{ role = 'worker', max_cycles = 2, next = {edges} }}");
    assert_eq!(
        findings(&proof("inputs.mode = { description = 'How', default = 1 }", &body)),
        ["Warning unreachable-edge"]
    );
}

#[test]
fn values_between_and_beyond_the_literals_are_tried() {
    for (when, can_hold) in [
        ("outputs.score > 1 and outputs.score < 2", true),
        ("backlog.open > 1 and backlog.open < 2", false),
        ("'x' in outputs.tags and 'y' in outputs.tags and not ('z' in outputs.tags)", true),
        ("claim in ['x', 'y'] and claim != 'x'", true),
        ("claim == 'x' and claim == 'y'", false),
        ("backlog.open > plan.open and plan.open > 7", true),
    ] {
        let body = format!("a = {{ role = 'worker', next = [{{ to = 'done', when = \"{when}\" }}, {{ to = 'a' }}] }}");
        assert_eq!(proof("", &body).fewest_cycles.is_some(), can_hold, "{when}");
    }
}

#[test]
fn sub_pipelines_spend_cycles_and_keep_their_own_guarantees() {
    let inner = source(
        "guarantees = [{ from = 'a', to = 'done', through = 'b' }]",
        "a = { role = 'worker', next = [{ to = 'done', when = 'said_done' }, { to = 'b' }] }\nb = { role = 'judge', next = 'done' }",
    );
    for (each, most) in [("", 3), ("each = 'task',", 25)] {
        let body = format!(
            "a = {{ role = 'worker', next = [{{ to = 'sub', when = 'backlog.open > 1' }}, {{ to = 'lost' }}] }}
             sub = {{ pipeline = 'inner.toml', {each} next = 'done' }}\nlost = {{ end = 'failure' }}"
        );
        let proof = prove(&program(folder(&source("", &body)).write("inner.toml", &inner)));
        assert_eq!(findings(&proof), ["Error guarantee-broken a sub a done"]);
        assert_eq!((proof.fewest_cycles, proof.most_cycles), (Some(if each.is_empty() { 2 } else { 3 }), Some(most)));
    }
}

/// Stages of a builder and its reviewer. `back` is where a rejection leads.
fn stages(count: usize, back: impl Fn(usize) -> usize) -> Proof {
    let stage = |n: usize| {
        let (on, back) = (if n + 1 == count { "done".into() } else { format!("b{}", n + 1) }, back(n));
        format!(
            "b{n} = {{ role = 'worker', checks = ['test'], max_cycles = 3, review = {{ every = 2, by = 'r{n}' }}, \
                       next = [{{ to = 'r{n}', when = 'said_done' }}, {{ to = 'b{n}' }}] }}
             r{n} = {{ role = 'judge', next = [{{ to = '{on}', when = \"claim == 'ok{n}'\" }}, {{ to = 'b{back}' }}] }}\n"
        )
    };
    let top =
        format!("limits.cycles = 5000\nguarantees = [{{ from = 'b0', to = 'done', through = 'r{}' }}]", count - 1);
    proof(&top, &format!("a = {{ role = 'worker', next = 'b0' }}\n{}", (0..count).map(stage).collect::<String>()))
}

#[test]
fn counters_that_no_longer_matter_are_dropped() {
    let proof = stages(250, |stage| stage);
    assert_eq!(findings(&proof), NONE);
    assert_eq!((proof.fewest_cycles, proof.most_cycles), (Some(501), Some(1501)));
    assert!(proof.states < 250 * 10, "{}", proof.states);
}

#[test]
fn at_its_cap_the_proof_says_what_it_has_not_shown() {
    let proof = stages(20, |_| 0);
    assert_eq!(findings(&proof), ["Warning inconclusive"]);
    assert_eq!((proof.fewest_cycles, proof.most_cycles), (Some(41), None));

    let far = "a = { role = 'worker', next = [{ to = 'done', when = 'cycles.a > 900000' }, { to = 'a' }] }";
    assert_eq!(findings(&self::proof("limits.cycles = 1000000", far))[0], "Error inconclusive");
}
