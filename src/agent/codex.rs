//! Codex: its configuration, and what its events mean. They name no cause of a fault; the gateway knows that.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::heard::{Heard, Shown};
use super::{Conversation, Request};
use crate::event::{Ending, Report};
use crate::gateway::Pass;
use crate::sandbox::{Launch, Sandbox};

pub async fn launch(
    sandbox: &Sandbox,
    request: &Request,
    pass: &Pass,
    conversation: Option<&Conversation>,
) -> Result<Launch> {
    let server = |name: &str| (name.into(), json!({"url": format!("{}/mcp/{name}", pass.url)}));
    // Written anew for every attempt, so that no step configures the next.
    let config: Value = json!({
        "model_provider": "pipe",
        "check_for_update_on_startup": false,
        "analytics": {"enabled": false},
        "features": {"plugins": false},
        "model_providers": {"pipe": {
            "name": "pipe",
            "base_url": format!("{}/openai/v1", pass.url),
            "env_key": "OPENAI_API_KEY",
            "wire_api": "responses",
        }},
        "mcp_servers": pass.mcp().map(server).collect::<Map<String, Value>>(),
    });
    let home: String = format!("{}/codex", sandbox.home());
    sandbox.write_file(&format!("{home}/config.toml"), toml::to_string(&config)?.as_bytes()).await?;

    let mut argv: Vec<&str> = vec!["codex", "exec", "--json", "--skip-git-repo-check"];
    argv.push("--dangerously-bypass-approvals-and-sandbox");
    argv.extend(request.model.iter().flat_map(|model| ["--model", model]));
    match conversation {
        Some(conversation) => argv.extend(conversation.session.iter().flat_map(|session| ["resume", session])),
        None => argv.push("--ephemeral"),
    }
    let argv: Vec<String> = argv.into_iter().chain(["-"]).map(str::to_owned).collect();
    Ok(Launch {
        argv,
        env: vec![("CODEX_HOME".into(), home)],
        stdin: request.prompt.clone().into(),
        ..Launch::default()
    })
}

pub fn hear(heard: &mut Heard, event: &Value) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let item: &Value = &event["item"];
    let mut tool = |name: String, detail: String| heard.shown.push(Shown::Tool { name, detail });
    match (event["type"].as_str().unwrap_or_default(), item["type"].as_str().unwrap_or_default()) {
        ("item.started", "command_execution") => tool("Bash".into(), text(&item["command"])),
        ("item.started", "mcp_tool_call") => tool(text(&item["server"]), text(&item["tool"])),
        ("item.completed", "web_search") => tool("WebSearch".into(), text(&item["query"])),
        ("item.completed", "file_change") => {
            item["changes"].as_array().into_iter().flatten().for_each(|file| tool("Edit".into(), text(&file["path"])));
        }
        ("item.completed", "agent_message") => {
            heard.last_message = text(&item["text"]);
            heard.shown.push(Shown::Text(heard.last_message.clone()));
        }
        ("thread.started", _) => heard.session = Some(text(&event["thread_id"])),
        ("error", _) => heard.shown.push(Shown::Retry(text(&event["message"]))),
        ("turn.completed", _) => heard.verdict = Some(Report::new(Ending::Done, &heard.last_message)),
        ("turn.failed", _) => {
            let message: String = format!("Codex failed: {}", text(&event["error"]["message"]));
            heard.verdict = Some(Report::new(Ending::Fault, message));
        }
        _ => {}
    }
    // What was said before a tool ran is not the final message.
    if matches!(heard.shown.last(), Some(Shown::Tool { .. })) {
        heard.last_message.clear();
    }
}
