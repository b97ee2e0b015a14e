//! Claude Code: its command line, and what its stream-json events mean.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::heard::{Heard, Shown, key_refused, no_credit, usage_limit};
use super::{Conversation, Request};
use crate::event::{Ending, Report};
use crate::gateway::Pass;
use crate::sandbox::{Launch, Sandbox};

/// What root may use. Claude Code does not let root skip permissions, so there each tool is allowed by name.
const TOOLS: &str = "Bash,Edit,Write,Read,Glob,Grep,NotebookEdit,WebFetch,WebSearch,Agent,Task,TodoWrite,Skill";

const SWITCHES: [&str; 5] = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    // A background task would hold the process after its result, and then buy another turn.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    // `@file` in a prompt stays text.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS",
    // Each step has a fresh context.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    // With `--add-dir`, this loads CLAUDE.md although the project's settings are ignored.
    "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD",
];

pub fn launch(sandbox: &Sandbox, request: &Request, pass: &Pass, conversation: Option<&Conversation>) -> Launch {
    let mut argv: Vec<String> = Vec::new();
    let mut add = |words: &[&str]| argv.extend(words.iter().map(|word| word.to_string()));
    add(&["claude", "-p", "--output-format", "stream-json", "--verbose"]);
    // No settings file counts: the project's are the agent's to write, and so are those in its own folder.
    add(&["--setting-sources", "", "--add-dir", ".", "--strict-mcp-config"]);
    if sandbox.is_root() {
        let servers: String = pass.mcp().map(|name| format!(",mcp__{name}")).collect();
        add(&["--permission-mode", "dontAsk", "--allowedTools", &format!("{TOOLS}{servers}")]);
    } else {
        add(&["--dangerously-skip-permissions"]);
    }
    // Other users can read a command line, so the gateway's address comes from the environment.
    let server = |name: &str| (name.into(), json!({"type": "http", "url": format!("${{PIPE_GATEWAY}}/mcp/{name}")}));
    let servers: Map<String, Value> = pass.mcp().map(server).collect();
    if !servers.is_empty() {
        add(&["--mcp-config", &json!({"mcpServers": servers}).to_string()]);
    }
    let options = [
        ("--model", request.model.clone()),
        ("--max-turns", request.max_turns.map(|turns| turns.to_string())),
        ("--max-budget-usd", request.budget_usd.is_finite().then(|| request.budget_usd.max(1e-6).to_string())),
        ("--resume", conversation.and_then(|conversation| conversation.session.clone())),
    ];
    for (flag, value) in options {
        value.inspect(|value| add(&[flag, value]));
    }
    add(&[if conversation.is_some() { "--include-partial-messages" } else { "--no-session-persistence" }]);

    let mut env: Vec<(String, String)> = SWITCHES.map(|name| (name.into(), "1".into())).into();
    env.push(("CLAUDE_CONFIG_DIR".into(), format!("{}/claude", sandbox.home())));
    // Claude Code would take a prompt that begins with a slash as one of its own commands.
    let lead: &str = if request.prompt.trim_start().starts_with('/') { "Message:\n" } else { "" };
    Launch { argv, env, stdin: format!("{lead}{}", request.prompt).into_bytes(), ..Launch::default() }
}

/// `variable` holds the key on the host.
pub fn hear(heard: &mut Heard, event: &Value, variable: &str) {
    let is_main: bool = event["parent_tool_use_id"].is_null();
    match (event["type"].as_str().unwrap_or_default(), event["subtype"].as_str()) {
        ("system", Some("init")) => heard.session = event["session_id"].as_str().map(str::to_owned),
        ("system", Some("api_retry")) => {
            heard.key_refused |= event["error_status"] == 401;
            let cause: String = event["error_status"].as_u64().map_or("no reply".into(), |status| status.to_string());
            heard.shown.push(Shown::Retry(format!("the model's server failed ({cause}); trying again")));
        }
        ("rate_limit_event", _) => {
            let info: &Value = &event["rate_limit_info"];
            let holds_up: bool = info["status"] == "rejected" && info["isUsingOverage"] != true;
            let reset = info["resetsAt"].as_f64().and_then(|second| Timestamp::from_second(second.ceil() as i64).ok());
            heard.limit = reset.filter(|_| holds_up);
        }
        ("stream_event", _) if is_main => {
            heard.shown.extend(event["event"]["delta"]["text"].as_str().map(|text| Shown::Piece(text.into())));
        }
        ("assistant", _) => message(heard, event, is_main),
        ("result", _) if is_main => {
            heard.cost_usd = event["total_cost_usd"].as_f64().filter(|cost| *cost >= 0.0).or(heard.cost_usd);
            heard.verdict = Some(verdict(heard, event, variable));
        }
        _ => {}
    }
}

fn message(heard: &mut Heard, event: &Value, is_main: bool) {
    if is_main {
        heard.error = event["error"].as_str().map(str::to_owned);
    }
    if !event["error"].is_null() {
        return;
    }
    let mut tokens = crate::gateway::Tokens::default();
    if tokens.read(event) {
        heard.reply = Some((event["message"]["id"].as_str().unwrap_or_default().into(), tokens));
    }
    for block in event["message"]["content"].as_array().into_iter().flatten() {
        if let Some(name) = block["name"].as_str() {
            let fields = ["command", "file_path", "pattern", "url", "query", "description"];
            let detail: Option<&str> = fields.iter().find_map(|field| block["input"][field].as_str());
            heard.shown.push(Shown::Tool { name: name.into(), detail: detail.unwrap_or_default().into() });
        } else if let Some(text) = block["text"].as_str().filter(|_| is_main) {
            heard.shown.push(Shown::Text(text.into()));
        }
    }
}

/// An API error ends with the subtype `success` too, so success is what is left when nothing else is wrong.
fn verdict(heard: &Heard, result: &Value, variable: &str) -> Report {
    let said: &str = result["result"].as_str().or(result["errors"][0].as_str()).unwrap_or_default();
    let signs = [result["subtype"].as_str(), result["terminal_reason"].as_str(), heard.error.as_deref()];
    let is = |names: &[&str]| signs.iter().flatten().any(|sign| names.contains(sign));
    let status: Option<u64> = result["api_error_status"].as_u64();
    let failed: bool =
        result["is_error"] == true || heard.error.is_some() || signs[0].is_some_and(|subtype| subtype != "success");
    if is(&["error_max_turns"]) {
        Report::new(Ending::OutOfTurns, said)
    } else if is(&["error_max_budget_usd"]) {
        Report::new(Ending::OutOfBudget, said)
    } else if is(&["authentication_failed"]) || (failed && status == Some(401)) {
        key_refused(variable, said)
    } else if is(&["billing_error"]) || (failed && status == Some(402)) {
        no_credit(variable, said)
    } else if let Some(until) = heard.limit {
        usage_limit(until, said)
    } else if is(&["model_not_found", "prompt_too_long"]) {
        Report::new(Ending::Fatal, format!("Claude Code cannot go on: {said}"))
    } else if failed {
        let cause: &str = if said.is_empty() { signs[0].unwrap_or("no cause given") } else { said };
        Report::new(Ending::Fault, format!("Claude Code failed: {cause}"))
    } else if result["num_turns"] == 0 {
        Report::new(Ending::Fault, format!("Claude Code ended without asking the model: {said}"))
    } else {
        Report::new(Ending::Done, said)
    }
}
