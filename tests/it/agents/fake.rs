//! Knowing what happened, with a `claude` that is a shell script, and with command agents.

use std::time::Duration;

use pipe::agent::{Agent, Progress, Request};
use pipe::event::{Activity, Ending};
use pipe::sandbox::Kind;
use serde_json::{Value, json};

use super::bench::{Attempted, Bench, request};
use crate::support::Scratch;
use crate::support::model::{ANTHROPIC_KEY, Model, Reply};

fn result(text: &str) -> Value {
    json!({"type": "result", "subtype": "success", "is_error": false, "num_turns": 1, "result": text, "total_cost_usd": 0.4})
}

fn error(text: &str) -> Value {
    json!({"type": "result", "subtype": "success", "is_error": true, "result": text, "total_cost_usd": 0.4})
}

fn says(text: &str) -> Value {
    let usage = json!({"input_tokens": 1000, "output_tokens": 100});
    let content = json!([{"type": "text", "text": text}]);
    json!({"type": "assistant", "message": {"id": "m1", "model": "claude-sonnet-4-5", "usage": usage, "content": content}})
}

fn limit(status: &str, resets_at: i64) -> Value {
    json!({"type": "rate_limit_event", "rate_limit_info": {"status": status, "resetsAt": resets_at}})
}

/// A `claude` that prints `events`, then runs `after`.
fn fake(events: &[Value], after: &str) -> Bench {
    let scratch = Scratch::new().with_env("ANTHROPIC_API_KEY", ANTHROPIC_KEY);
    scratch.write("events", events.iter().map(|event| format!("{event}\n")).collect::<String>());
    scratch.program("claude", &format!("cat >prompt; cat events; {after}"));
    Bench::new(Kind::Local, scratch)
}

fn play(events: &[Value], after: &str) -> Attempted {
    fake(events, after).run(request(Agent::Claude, "work"))
}

fn command(script: &str) -> Request {
    request(Agent::Command(script.into()), "work")
}

#[track_caller]
fn assert_gone(bench: &Bench) {
    let probe = format!("kill -0 {}", bench.scratch.read("child").trim());
    assert!(!bench.scratch.command("sh").args(["-c", &probe]).output().unwrap().status.success());
}

#[test]
fn only_the_result_is_the_final_message() {
    let tool = json!({"type": "user", "message": {"content": [{"type": "tool_result", "content": "<DONE/>"}]}});
    let ran = play(&[says("<DONE/>"), tool, json!({"type": "new_kind"}), result("Two tasks left.")], "");
    assert_eq!(ran.ends(Ending::Done, "").costs(Some(0.4)).report.message, "Two tasks left.");
}

#[test]
fn an_error_under_the_subtype_success_is_a_fault_that_costs() {
    play(&[error("API Error: 529 Overloaded")], "").ends(Ending::Fault, "Overloaded").costs(Some(0.4));
}

#[test]
fn words_about_limits_and_a_warning_are_an_ordinary_step() {
    let text = "429 rate limit: usage limit reached. Invalid API key. Credit balance is too low";
    play(&[says(text), limit("allowed_warning", 4_000_000_000), result(text)], "").ends(Ending::Done, text);
}

#[test]
fn a_usage_limit_is_no_review() {
    let until = jiff::Timestamp::from_second(4_000_000_000).unwrap();
    for last in [error("limit"), result("limit"), says("limit")] {
        play(&[limit("rejected", until.as_second()), last], "").ends(Ending::UsageLimit { until }, "usage limit");
    }
    play(&[limit("rejected", 1), error("limit")], "").ends(Ending::Fault, "usage limit");
}

#[test]
fn a_refused_key_is_named_without_waiting_for_the_retries() {
    let retry = json!({"type": "system", "subtype": "api_retry", "error_status": 401});
    play(&[retry], "sleep 1000").ends(Ending::NeedsPerson, "ANTHROPIC_API_KEY");
    let refused = json!({"type": "assistant", "error": "authentication_failed"});
    play(&[refused, error("Invalid API key")], "exit 1").ends(Ending::NeedsPerson, "ANTHROPIC_API_KEY");
}

#[test]
fn no_result_is_a_fault_priced_from_the_messages() {
    play(&[says("a"), says("b")], "echo oops >&2").ends(Ending::Fault, "no result\noops").costs(Some(0.0045));
}

#[test]
fn a_result_with_no_turn_is_no_success() {
    play(&[json!({"type": "result", "subtype": "success", "num_turns": 0})], "").ends(Ending::Fault, "without asking");
}

#[test]
fn a_cost_that_is_not_reported_is_unknown() {
    play(&[json!({"type": "result", "subtype": "success", "result": "ok"})], "").ends(Ending::Done, "ok").costs(None);
}

#[test]
fn a_long_prompt_arrives_whole() {
    let (bench, prompt) = (fake(&[result("ok")], ""), "it's $(touch x) \"é\"\n".repeat(15_000));
    bench.run(request(Agent::Claude, &prompt)).ends(Ending::Done, "ok");
    assert!(bench.scratch.read("prompt") == prompt);
}

#[test]
fn an_agent_that_hangs_after_its_result_is_ended_and_counts() {
    let bench = fake(&[result("ok")], "echo a=b >$PIPE_OUTPUT; sleep 1000 & echo $! >child; wait");
    let ran = bench.run(request(Agent::Claude, "work")).ends(Ending::Done, "ok");
    assert_eq!(ran.report.outputs["a"], "b");
    assert_gone(&bench);
}

#[test]
fn a_silent_or_endless_agent_is_ended_with_its_children() {
    let (short, child) = (Duration::from_secs(3), "sleep 1000 & echo $! >child");
    let bench = fake(&[], &format!("{child}; wait"));
    bench.run(Request { idle_timeout: short, ..request(Agent::Claude, "") }).ends(Ending::Fault, "idle_timeout");
    assert_gone(&bench);
    let chatty = command(&format!("{child}; while sleep 0.1; do echo more; done"));
    bench.run(Request { timeout: short, ..chatty }).ends(Ending::Fault, "ran for 3s (limits.step_timeout)");
    assert_gone(&bench);
}

#[test]
fn stopping_interrupts() {
    let bench = fake(&[], "sleep 1000");
    bench.stop.cancel();
    bench.run(request(Agent::Claude, "work")).ends(Ending::Interrupted, "");
}

#[test]
fn a_huge_result_keeps_its_end_and_its_cost() {
    let huge = "head -c 5000000 /dev/zero | tr '\\0' x";
    let line = format!(r#"printf '{{"type":"result","result":"start'; {huge}; echo '<DONE/>","total_cost_usd":2}}'"#);
    let bench = fake(&[], &line);
    let claude = bench.run(request(Agent::Claude, "work")).costs(Some(2.0));
    for ran in [claude, bench.run(command(&format!("printf start; {huge}; echo '<DONE/>'")))] {
        let message = ran.ends(Ending::Done, "").report.message;
        assert!(message.starts_with("startx") && message.ends_with("x<DONE/>") && message.len() <= 16 << 10);
    }
}

#[test]
fn activities_are_redacted_plain_and_few() {
    let mut events = vec![says(&format!("{} \x1b[2J{ANTHROPIC_KEY}", "x".repeat(280))); 2000];
    events.push(result(ANTHROPIC_KEY));
    let ran = play(&events, "").ends(Ending::Done, "[redacted ANTHROPIC_API_KEY]");
    let Progress::Activity(Activity::Text(text)) = &ran.progress[0] else { panic!("{:?}", ran.progress[0]) };
    assert!(text.ends_with("x [redacted ANTHROPI…") && ran.progress.len() < 400, "{text}");
}

#[test]
fn a_missing_claude_is_fatal_and_says_how_to_get_it() {
    let bench = Bench::new(Kind::Local, Scratch::new().with_env("PATH", "/nowhere"));
    bench.run(request(Agent::Claude, "work")).ends(Ending::Fatal, "npm install -g @anthropic-ai/claude-code");
}

#[test]
fn a_command_answers_on_standard_output() {
    let bench = Bench::new(Kind::Local, Scratch::new());
    let ran = bench.run(command("cat; echo noise >&2; echo ' <DONE/>'")).ends(Ending::Done, "").costs(None);
    assert_eq!(ran.report.message, "work <DONE/>");
    bench.run(command("echo broken >&2; exit 3")).ends(Ending::Fault, "exited 3\nbroken");
}

#[test]
fn a_command_reaches_the_model_with_a_placeholder_and_is_held_to_its_budget() {
    let model = Model::script([Reply::text("hello")]);
    let bench = Bench::new(Kind::Local, model.keyed(Scratch::new()));
    let ask = r#"curl -s $OPENAI_BASE_URL/responses -H "Authorization: Bearer $OPENAI_API_KEY" -d '{"model":"gpt-5"}'"#;
    let ran = bench.run(command(&format!("env; {ask}"))).ends(Ending::Done, "hello").costs(Some(0.00225));
    assert!(ran.transcript.contains("ANTHROPIC_API_KEY=sk-ant-api03-pipe") && !ran.transcript.contains("made-up"));
    let endless = Request { budget_usd: 0.005, ..command(&format!("while true; do {ask}; done")) };
    bench.run(endless).ends(Ending::OutOfBudget, "").costs(Some(3.0 * 0.00225));
    bench.run(command(&ask.replace("gpt-5", "local-model"))).ends(Ending::Done, "hello").costs(None);
    assert!(bench.notices.lock().unwrap().concat().contains("no price for `local-model`"));
}
