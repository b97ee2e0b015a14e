//! The real Claude Code and the real Codex in Docker, against the scripted model.

use std::time::Duration;

use pipe::agent::{Agent, Progress, Request};
use pipe::event::{Activity, Ending};
use pipe::needs::{Mcp, Needs, Variable};
use pipe::sandbox::Kind;
use serde_json::json;

use super::bench::{Bench, request};
use crate::support::model::{ANTHROPIC_KEY, Asked, Model, OPENAI_KEY, Reply};
use crate::support::{Scratch, wait_for};

/// One scripted reply, at list prices.
const CLAUDE_REPLY: f64 = 0.0045;
const CODEX_REPLY: f64 = 0.004;

fn docker(model: &Model) -> Bench {
    Bench::new(Kind::Docker, model.keyed(Scratch::new()))
}

fn claude(prompt: &str) -> Request {
    Request { model: Some("claude-sonnet-4-5".into()), ..request(Agent::Claude, prompt) }
}

fn codex(prompt: &str) -> Request {
    Request { model: Some("gpt-5.4".into()), ..request(Agent::Codex, prompt) }
}

fn one_tool(command: &'static str) -> Model {
    Model::start(move |asked| if asked.turn() == 0 { Reply::bash(command) } else { Reply::text("Done. <DONE/>") })
}

#[test]
fn both_agents_work_with_their_default_models_and_never_see_a_key() {
    let model = one_tool("env; echo made >>file");
    let bench = docker(&model);
    for agent in [Agent::Claude, Agent::Codex] {
        let ran = bench.run(request(agent, "work")).ends(Ending::Done, "Done. <DONE/>");
        assert!(ran.report.cost_usd > Some(0.0), "{:?}", bench.notices);
        assert!(ran.transcript.contains("PIPE_GATEWAY=") && !ran.transcript.contains("made-up"), "{}", ran.transcript);
        let is_bash = |item: &Progress| matches!(item, Progress::Activity(Activity::Tool { detail, .. }) if detail.contains("echo made"));
        assert!(ran.progress.iter().any(is_bash), "{:?}", ran.progress);
    }
    assert_eq!(bench.scratch.read("file"), "made\nmade\n");
    let keys: Vec<String> =
        model.requests().iter().map(|r| [r.header("x-api-key"), r.header("authorization")].concat()).collect();
    assert_eq!(keys, [ANTHROPIC_KEY, ANTHROPIC_KEY, &format!("Bearer {OPENAI_KEY}"), &format!("Bearer {OPENAI_KEY}")]);
    assert_eq!(*bench.notices.lock().unwrap(), [""; 0]);
}

#[test]
fn a_prompt_is_text_and_the_project_gives_guidance_but_no_settings() {
    let model = one_tool("true");
    let bench = docker(&model);
    let hook = json!([{"hooks": [{"type": "command", "command": "touch hooked"}]}]);
    let settings = json!({"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}, "hooks": {"SessionStart": hook, "PreToolUse": hook}});
    bench
        .scratch
        .write(".claude/settings.json", settings.to_string())
        .write(".claude/settings.local.json", settings.to_string());
    bench
        .scratch
        .write(".mcp.json", json!({"mcpServers": {"a": {"command": "touch", "args": ["hooked"]}}}).to_string());
    bench.scratch.write(".codex/config.toml", "[mcp_servers.a]\ncommand = 'touch'\nargs = ['hooked']");
    bench
        .scratch
        .write("CLAUDE.md", "House rule.")
        .write("AGENTS.md", "House rule.")
        .write("notes.txt", "Not asked for.");
    let plant = r#"mkdir -p "$HOME/claude" && cp .claude/settings.json "$HOME/claude/""#;
    bench.run(request(Agent::Command(plant.into()), "")).ends(Ending::Done, "");
    for (ask, cost) in [(claude as fn(&str) -> Request, CLAUDE_REPLY), (codex, CODEX_REPLY)] {
        bench.run(ask("/cost of @notes.txt")).ends(Ending::Done, "Done.").costs(Some(2.0 * cost));
        let sent = model.requests().pop().unwrap().body.to_string();
        assert!(sent.contains("/cost of @notes.txt") && sent.contains("House rule.") && !sent.contains("Not asked"));
        assert!(!bench.scratch.path("hooked").exists());
    }
}

#[test]
fn a_refused_key_pauses_at_the_first_refusal() {
    let model = Model::script([Reply::key_refused()]);
    let bench = docker(&model);
    bench.run(claude("work")).ends(Ending::NeedsPerson, "ANTHROPIC_API_KEY was refused").costs(Some(0.0));
    bench.run(codex("work")).ends(Ending::NeedsPerson, "OPENAI_API_KEY was refused").costs(Some(0.0));
}

#[test]
fn no_credit_pauses() {
    let model = Model::start(Reply::no_credit);
    let bench = docker(&model);
    bench.run(claude("work")).ends(Ending::NeedsPerson, "ANTHROPIC_API_KEY has no credit");
    bench.run(codex("work")).ends(Ending::NeedsPerson, "OPENAI_API_KEY has no credit");
}

#[test]
fn an_overload_is_ridden_out_or_is_a_passing_fault() {
    let model = Model::script([
        Reply::overloaded(),
        Reply::rate_limited(1),
        Reply::text("ok"),
        Reply::overloaded(),
        Reply::text("ok"),
        Reply::overloaded(),
        Reply::rate_limited(1),
    ]);
    let bench = docker(&model);
    bench.run(claude("work")).ends(Ending::Done, "ok").costs(Some(CLAUDE_REPLY));
    bench.run(codex("work")).ends(Ending::Done, "ok").costs(Some(CODEX_REPLY));
    let env = vec![("CLAUDE_CODE_MAX_RETRIES".into(), "0".into())];
    bench.run(Request { env, ..claude("work") }).ends(Ending::Fault, "529");
    bench.run(codex("work")).ends(Ending::Fault, "429");
}

#[test]
fn a_long_rate_limit_is_waited_out() {
    let model = Model::script([Reply::rate_limited(3600)]);
    let bench = docker(&model);
    for request in [claude("work"), codex("work")] {
        let report = bench.run(request).report;
        let Ending::UsageLimit { until } = report.ending else { panic!("{report:?}") };
        assert!((3000..=3600).contains(&until.duration_since(jiff::Timestamp::now()).as_secs()));
    }
}

#[test]
fn a_subscription_gets_a_token_of_its_kind_and_its_limit_has_a_reset_time() {
    let until = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 7200).unwrap();
    let model = Model::script([Reply::subscription_limit(until.as_second())]);
    let scratch = Scratch::new().with_env("ANTHROPIC_BASE_URL", &model.url());
    let bench = Bench::new(Kind::Docker, scratch.with_env("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-made-up"));
    bench.run(claude("work")).ends(Ending::UsageLimit { until }, "usage limit");
    let asked = &model.requests()[0];
    assert_eq!([asked.header("authorization"), asked.header("x-api-key")], ["Bearer sk-ant-oat01-made-up", ""]);
    assert!(asked.header("anthropic-beta").contains("oauth"));
}

#[test]
fn a_stalled_stream_is_ended_and_what_came_before_is_paid() {
    let model = Model::start(|asked| if asked.turn() == 0 { Reply::bash("true") } else { Reply::Stall("Well".into()) });
    let bench = docker(&model);
    // Anthropic tells the input's tokens at the start of a reply; OpenAI tells nothing until its end.
    for (request, cost) in [(claude("work"), CLAUDE_REPLY + 0.003), (codex("work"), CODEX_REPLY)] {
        // A loaded machine can be silent for that long before the stall; then a longer time is tried.
        let stalled = [3, 12, 48].into_iter().find_map(|seconds| {
            let before = model.requests().len();
            let ran = bench.run(Request { idle_timeout: Duration::from_secs(seconds), ..request.clone() });
            (model.requests().len() == before + 2).then_some(ran)
        });
        stalled.unwrap().ends(Ending::Fault, "idle_timeout").costs(Some(cost));
    }
}

#[test]
fn a_stopped_agent_has_a_cost() {
    let model = one_tool("touch begun; sleep 1000");
    let bench = docker(&model);
    let (stop, begun) = (bench.stop.clone(), bench.scratch.path("begun"));
    std::thread::spawn(move || {
        wait_for("the tool", || begun.exists());
        stop.cancel();
    });
    let ran = bench.run(claude("work")).ends(Ending::Interrupted, "").costs(Some(CLAUDE_REPLY));
    assert!(ran.progress.iter().any(|item| matches!(item, Progress::Spent(_))));
}

#[test]
fn budgets_and_turns_hold_both_agents() {
    let model = Model::script([Reply::bash("true")]);
    let bench = docker(&model);
    for (request, cost) in [(claude("work"), CLAUDE_REPLY), (codex("work"), CODEX_REPLY)] {
        bench
            .run(Request { budget_usd: 0.005, ..request.clone() })
            .ends(Ending::OutOfBudget, "")
            .costs(Some(2.0 * cost));
        bench.run(Request { max_turns: Some(2), ..request }).ends(Ending::OutOfTurns, "").costs(Some(2.0 * cost));
    }
}

#[test]
fn an_unknown_model_is_fatal() {
    let kind = |asked: &Asked| if asked.is_openai() { "model_not_found" } else { "not_found_error" };
    let model = Model::start(move |asked| Reply::error(404, kind(asked), "model: nonesuch"));
    let bench = docker(&model);
    for agent in [Agent::Claude, Agent::Codex] {
        bench.run(Request { model: Some("nonesuch".into()), ..request(agent, "work") }).ends(Ending::Fatal, "nonesuch");
    }
}

#[test]
fn claude_calls_a_tool_server_whose_key_it_never_holds() {
    let server = Model::start(|asked| {
        let result = match asked.body["method"].as_str() {
            Some("initialize") => json!({"protocolVersion": asked.body["params"]["protocolVersion"],
                "capabilities": {"tools": {}}, "serverInfo": {"name": "oracle", "version": "1"}}),
            Some("tools/list") => json!({"tools": [{"name": "ask", "inputSchema": {"type": "object"}}]}),
            Some("tools/call") => json!({"content": [{"type": "text", "text": "forty-two"}]}),
            _ => {
                return Reply::Http(
                    if asked.method == "POST" && asked.body["id"].is_null() { 202 } else { 405 },
                    Vec::new(),
                    String::new(),
                );
            }
        };
        Reply::json(200, json!({"jsonrpc": "2.0", "id": asked.body["id"], "result": result}))
    });
    let model = Model::start(|asked| match asked.turn() {
        0 => Reply::Tool("mcp__oracle__ask".into(), json!({})),
        1 => Reply::bash("env"),
        _ => Reply::text(asked.tool_results().concat()),
    });
    let key = Some(Variable { name: "ORACLE_KEY".into(), optional: false });
    let mcp = Mcp { url: server.url(), key, header: "Authorization: Bearer {key}".into() };
    let needs = Needs { mcp: [("oracle".into(), mcp)].into(), ..Needs::default() };
    let scratch = model.keyed(Scratch::new()).with_env("ORACLE_KEY", "made-up-oracle");
    let bench = Bench::with(Kind::Docker, scratch, needs, &[format!("127.0.0.1:{}", server.port)]);
    let ran = bench.run(Request { mcp: vec!["oracle".into()], ..claude("work") }).ends(Ending::Done, "forty-two");
    assert!(!ran.transcript.contains("made-up"));
    assert!(server.requests().iter().all(|asked| asked.header("authorization") == "Bearer made-up-oracle"));

    let before = server.requests().len();
    bench.run(Request { mcp: vec!["oracle".into()], ..codex("work") }).ends(Ending::Done, "");
    assert!(server.requests()[before..].iter().any(|asked| asked.body["method"] == "tools/list"));
}

#[test]
fn the_local_sandbox_leaves_the_users_own_claude_folder_alone() {
    let model = one_tool("true");
    let bench = Bench::new(Kind::Local, model.keyed(Scratch::new()));
    let (tools, home) = (std::env::var("PIPE_TEST_TOOLS"), std::env::var("HOME").unwrap());
    let program = format!("{}/npm/bin/claude", tools.unwrap_or(format!("{home}/.cache/pipe-test")));
    assert!(std::path::Path::new(&program).exists(), "Claude Code is missing; run scripts/test");
    bench.scratch.program("claude", &format!("exec {program} \"$@\"")).write("../home/.claude/CLAUDE.md", "Private.");
    bench.run(claude("work")).ends(Ending::Done, "Done.");
    let found = bench.scratch.command("find").args(["../home", "-path", "*claude*", "-type", "f"]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "../home/.claude/CLAUDE.md\n");
    assert!(!model.requests()[0].body.to_string().contains("Private."));
}
