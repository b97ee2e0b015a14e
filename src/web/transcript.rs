//! Reads a step's prompt, transcript or log one page at a time, so that nothing holds a large one whole.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};

use crate::agent::Agent;
use crate::journal::{Run, read_log};
use crate::text::clip;

/// A page ends with the line in which it reaches this size.
const PAGE_BYTES: u64 = 128 << 10;
/// Past this, an event is no longer read as one, and a line of plain text goes on overleaf.
const LINE_BYTES: u64 = 1 << 20;
/// The most shown of one thing that was said, or given to or by a tool.
const PART_CHARS: usize = 20_000;

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Part {
    Said { text: String },
    Thought { text: String },
    Call { id: String, name: String, detail: String, input: String },
    Result { id: String, text: String, failed: bool },
    Raw { text: String },
}

/// Pages count from 1. One past the end gives the last.
pub fn page(run: &Run, step: u32, name: &str, wanted: u32) -> Result<Value> {
    let events = name.contains(".jsonl") && !matches!(run.settings.agent, Agent::Command(_));
    let read = || turn_to(read_log(&run.step_dir(step).join(name))?, wanted.max(1), events);
    let (bytes, pages) = read().with_context(|| format!("cannot read {name}"))?;
    let text = String::from_utf8_lossy(&bytes);
    let parts = if events { text.lines().flat_map(parts).collect() } else { vec![Part::Raw { text: text.into() }] };
    Ok(json!({ "page": wanted.clamp(1, pages.max(1)), "pages": pages, "parts": parts }))
}

/// The page's bytes, and how many pages there are.
fn turn_to(source: impl Read, wanted: u32, events: bool) -> io::Result<(Vec<u8>, u32)> {
    let mut source = BufReader::with_capacity(1 << 16, source);
    let (mut kept, mut page, mut pages) = (Vec::new(), Vec::new(), 0);
    while source.by_ref().take(PAGE_BYTES).read_to_end(&mut page)? > 0 {
        source.by_ref().take(if events { LINE_BYTES } else { PAGE_BYTES }).read_until(b'\n', &mut page)?;
        if events && !page.ends_with(b"\n") {
            source.skip_until(b'\n')?;
        }
        pages += 1;
        if pages <= wanted {
            std::mem::swap(&mut kept, &mut page);
        }
        page.clear();
    }
    Ok((kept, pages))
}

/// One line of Claude Code's or Codex's events. Those that only keep books give nothing.
fn parts(line: &str) -> Vec<Part> {
    let Ok(event @ Value::Object(_)) = serde_json::from_str(line) else {
        return Vec::from_iter((!line.trim().is_empty()).then(|| Part::Raw { text: clip(line, PART_CHARS) }));
    };
    match event["type"].as_str().unwrap_or_default() {
        "assistant" | "user" => {
            event["message"]["content"].as_array().into_iter().flatten().filter_map(block).collect()
        }
        "item.completed" => item(&event["item"]),
        "stderr" => vec![Part::Raw { text: words(&event["text"]) }],
        "error" => vec![Part::Raw { text: words(&event["message"]) }],
        _ => Vec::new(),
    }
}

fn block(block: &Value) -> Option<Part> {
    Some(match block["type"].as_str()? {
        "text" => Part::Said { text: words(&block["text"]) },
        "thinking" => Part::Thought { text: words(&block["thinking"]) },
        "tool_use" => call(&block["id"], words(&block["name"]), &block["input"]),
        "tool_result" => {
            let failed = block["is_error"] == true;
            Part::Result { id: words(&block["tool_use_id"]), text: words(&block["content"]), failed }
        }
        _ => return None,
    })
}

fn item(item: &Value) -> Vec<Part> {
    let tool = |name: String, input: &Value, output: &Value| {
        let result = Part::Result { id: words(&item["id"]), text: words(output), failed: item["status"] == "failed" };
        vec![call(&item["id"], name, input), result]
    };
    match item["type"].as_str().unwrap_or_default() {
        "agent_message" => vec![Part::Said { text: words(&item["text"]) }],
        "reasoning" => vec![Part::Thought { text: words(&item["text"]) }],
        "command_execution" => tool("Bash".into(), &item["command"], &item["aggregated_output"]),
        "file_change" => tool("Edit".into(), &item["changes"], &Value::Null),
        "web_search" => tool("WebSearch".into(), &item["query"], &Value::Null),
        "mcp_tool_call" => tool(words(&item["tool"]), &item["arguments"], &item["result"]["content"]),
        _ => Vec::new(),
    }
}

/// A tool's first text argument says what it is about: the command, the file, the pattern.
fn call(id: &Value, name: String, input: &Value) -> Part {
    let fields = || input.as_object().into_iter().flatten();
    let detail = clip(&words(fields().map(|(_, value)| value).find(|value| value.is_string()).unwrap_or(input)), 200);
    let listed: Vec<String> = fields().map(|(name, value)| format!("{name}: {}", words(value))).collect();
    let input = if listed.is_empty() { words(input) } else { clip(&listed.join("\n"), PART_CHARS) };
    Part::Call { id: words(id), name, detail, input }
}

fn words(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => return clip(text, PART_CHARS),
        Value::Array(items) => {
            items.iter().map(|item| words(item.get("text").unwrap_or(item))).collect::<Vec<_>>().join("\n")
        }
        other => other.to_string(),
    };
    clip(&text, PART_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pages_of_a_text_add_up_to_it() {
        let text = format!("{}{}\nend", "a line\n".repeat(50_000), "x".repeat(700_000));
        let (last, pages) = turn_to(text.as_bytes(), u32::MAX, false).unwrap();
        let all: Vec<_> = (1..=pages).map(|page| turn_to(text.as_bytes(), page, false).unwrap().0).collect();
        assert!(all.concat() == text.as_bytes() && last.ends_with(b"end"));
        assert!(all.iter().all(|page| page.len() as u64 <= 2 * PAGE_BYTES));
    }

    #[test]
    fn an_endless_event_is_cut_and_the_next_is_whole() {
        let next = r#"{"type":"stderr","text":"after"}"#;
        let text = format!("{{\"type\":\"user\",\"x\":\"{}\"}}\n{next}\n", "x".repeat(5 << 20));
        let (first, pages) = turn_to(text.as_bytes(), 1, true).unwrap();
        assert_eq!((first.len() as u64, pages), (PAGE_BYTES + LINE_BYTES, 2));
        assert_eq!(turn_to(text.as_bytes(), 2, true).unwrap().0.trim_ascii(), next.as_bytes());
    }

    #[test]
    fn a_command_of_codex_is_a_call_and_its_result() {
        let item = r#"{"id":"1","type":"command_execution","command":"ls","aggregated_output":"a","status":"failed"}"#;
        let call = Part::Call { id: "1".into(), name: "Bash".into(), detail: "ls".into(), input: "ls".into() };
        let result = Part::Result { id: "1".into(), text: "a".into(), failed: true };
        assert_eq!(parts(&format!(r#"{{"type":"item.completed","item":{item}}}"#)), [call, result]);
    }
}
