//! A scripted model on loopback. It speaks Anthropic's messages and OpenAI's responses, and records every request.
//!
//! ```ignore
//! let model = Model::start(|asked| if asked.turn() == 0 { Reply::bash("touch a") } else { Reply::text("Done.") });
//! let scratch = model.keyed(Scratch::new());
//! ```

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::Scratch;

pub const ANTHROPIC_KEY: &str = "sk-ant-api03-made-up-4f9a1c7e2b8d6035";
pub const OPENAI_KEY: &str = "sk-made-up-openai-91b7d3e5a0c24f68";
/// The tokens that every reply claims.
pub const INPUT_TOKENS: u64 = 1000;
pub const OUTPUT_TOKENS: u64 = 100;

#[derive(Clone, Debug)]
pub struct Asked {
    pub method: String,
    /// With its query.
    pub path: String,
    /// Names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

impl Asked {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn is_openai(&self) -> bool {
        self.path.contains("/responses")
    }

    fn items(&self) -> impl Iterator<Item = &Value> {
        self.body[if self.is_openai() { "input" } else { "messages" }].as_array().into_iter().flatten()
    }

    /// All that was said in the user's name, the agent's own additions included.
    pub fn prompt(&self) -> String {
        self.items().filter(|item| item["role"] == "user").map(|item| text_of(&item["content"])).collect()
    }

    /// What each tool call so far printed.
    pub fn tool_results(&self) -> Vec<String> {
        let blocks = self.items().flat_map(|item| item["content"].as_array().into_iter().flatten().chain([item]));
        let result = |block: &Value| match block["type"].as_str()? {
            "tool_result" => Some(text_of(&block["content"])),
            "function_call_output" | "custom_tool_call_output" => Some(text_of(&block["output"])),
            _ => None,
        };
        blocks.filter_map(result).collect()
    }

    /// How many tool calls this conversation has had: 0 in the first request of a step.
    pub fn turn(&self) -> usize {
        self.tool_results().len()
    }
}

fn text_of(content: &Value) -> String {
    let blocks = content.as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(blocks).map(|text| format!("{text}\n")).collect()
}

#[derive(Clone, Debug)]
pub enum Reply {
    /// Pieces of text, with a pause after each.
    Text(Vec<String>, Duration),
    /// Begins a reply with this text, then sends nothing until the caller hangs up.
    Stall(String),
    /// A call of the agent's own shell tool.
    Bash(String),
    Tool(String, Value),
    /// A status, headers and a body, as they are.
    Http(u16, Vec<(String, String)>, String),
}

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(vec![text.into()], Duration::ZERO)
    }

    pub fn bash(command: impl Into<String>) -> Self {
        Self::Bash(command.into())
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::Http(status, vec![("content-type".into(), "application/json".into())], body.to_string())
    }

    pub fn error(status: u16, kind: &str, message: &str) -> Self {
        Self::json(status, json!({"type": "error", "error": {"type": kind, "code": kind, "message": message}}))
    }

    pub fn key_refused() -> Self {
        Self::error(401, "authentication_error", "invalid key")
    }

    pub fn overloaded() -> Self {
        Self::error(529, "overloaded_error", "Overloaded")
    }

    pub fn rate_limited(retry_after_seconds: u64) -> Self {
        Self::error(429, "rate_limit_error", "Too many requests").with_header("retry-after", retry_after_seconds)
    }

    /// As each provider says it.
    pub fn no_credit(asked: &Asked) -> Self {
        match asked.is_openai() {
            true => Self::error(429, "insufficient_quota", "You exceeded your current quota"),
            false => Self::error(400, "invalid_request_error", "Your credit balance is too low to access the API"),
        }
    }

    /// `resets_at` is in seconds since 1970.
    pub fn subscription_limit(resets_at: i64) -> Self {
        Self::error(429, "rate_limit_error", "This request would exceed your account's rate limit")
            .with_header("anthropic-ratelimit-unified-status", "rejected")
            .with_header("anthropic-ratelimit-unified-representative-claim", "five_hour")
            .with_header("anthropic-ratelimit-unified-reset", resets_at)
    }

    pub fn with_header(mut self, name: &str, value: impl ToString) -> Self {
        let Self::Http(_, headers, _) = &mut self else { panic!("only Reply::Http has headers") };
        headers.push((name.into(), value.to_string()));
        self
    }
}

pub struct Model {
    pub port: u16,
    requests: Arc<Mutex<Vec<Asked>>>,
    closed: Arc<AtomicBool>,
}

impl Model {
    /// `choose` sees every request, whatever its path, one at a time.
    pub fn start(choose: impl FnMut(&Asked) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model =
            Self { port: listener.local_addr().unwrap().port(), requests: Arc::default(), closed: Arc::default() };
        let (requests, closed, choose) = (model.requests.clone(), model.closed.clone(), Arc::new(Mutex::new(choose)));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten().take_while(|_| !closed.load(Ordering::SeqCst)) {
                let (requests, choose) = (requests.clone(), choose.clone());
                std::thread::spawn(move || {
                    stream.set_nodelay(true)?;
                    let asked: Asked = read(&stream)?;
                    requests.lock().unwrap().push(asked.clone());
                    let reply: Reply = choose.lock().unwrap()(&asked);
                    write(&mut stream, &asked, reply)
                });
            }
        });
        model
    }

    /// Gives the replies in order, and the last one from then on.
    pub fn script(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies: Vec<Reply> = replies.into_iter().collect();
        Self::start(move |_| if replies.len() > 1 { replies.remove(0) } else { replies[0].clone() })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The host variables that point both agents here, with made-up keys.
    pub fn variables(&self) -> Vec<(String, String)> {
        vec![
            ("ANTHROPIC_BASE_URL".into(), self.url()),
            ("ANTHROPIC_API_KEY".into(), ANTHROPIC_KEY.into()),
            ("OPENAI_BASE_URL".into(), format!("{}/v1", self.url())),
            ("OPENAI_API_KEY".into(), OPENAI_KEY.into()),
        ]
    }

    pub fn keyed(&self, mut scratch: Scratch) -> Scratch {
        scratch.env.extend(self.variables());
        scratch
    }

    pub fn requests(&self) -> Vec<Asked> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn read(stream: &TcpStream) -> io::Result<Asked> {
    let mut reader = BufReader::new(stream);
    let line = |reader: &mut BufReader<_>| reader.lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()));
    let first: String = line(&mut reader)?;
    let mut headers: BTreeMap<String, String> = BTreeMap::new();
    while let Some((name, value)) = line(&mut reader)?.split_once(':') {
        headers.insert(name.to_lowercase(), value.trim().into());
    }
    let mut body: Vec<u8> = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    while headers.contains_key("transfer-encoding") {
        let size: u64 = u64::from_str_radix(&line(&mut reader)?, 16).unwrap();
        reader.by_ref().take(size).read_to_end(&mut body)?;
        line(&mut reader)?;
        if size == 0 {
            break;
        }
    }
    let mut words = first.split(' ').map(str::to_owned);
    let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    Ok(Asked { method, path, headers, body: serde_json::from_slice(&body).unwrap_or_default() })
}

fn write(stream: &mut TcpStream, asked: &Asked, reply: Reply) -> io::Result<()> {
    static REPLIES: AtomicUsize = AtomicUsize::new(0);
    let id: usize = REPLIES.fetch_add(1, Ordering::SeqCst);
    let (pieces, pause, tool): (Vec<String>, Duration, Option<(String, Value)>) = match reply.clone() {
        Reply::Http(status, headers, body) => {
            let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
            let head = format!("HTTP/1.1 {status} Scripted\r\nconnection: close\r\ncontent-length: {}", body.len());
            return stream.write_all(format!("{head}\r\n{headers}\r\n{body}").as_bytes());
        }
        Reply::Text(pieces, pause) => (pieces, pause, None),
        Reply::Stall(text) => (vec![text], Duration::ZERO, None),
        Reply::Bash(command) if asked.is_openai() => {
            (vec![], Duration::ZERO, Some(("exec_command".into(), json!({"cmd": command, "login": false}))))
        }
        Reply::Bash(command) => (vec![], Duration::ZERO, Some(("Bash".into(), json!({"command": command})))),
        Reply::Tool(name, input) => (vec![], Duration::ZERO, Some((name, input))),
    };
    let dialect = if asked.is_openai() { openai } else { anthropic };
    let Events { opening, pieces, closing, whole } = dialect(id, &asked.body["model"], &pieces, tool);
    if asked.body["stream"] != true {
        return write(stream, asked, Reply::json(200, whole));
    }
    stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: text/event-stream\r\n\r\n")?;
    let send = |mut stream: &TcpStream, event: &Value| {
        stream.write_all(format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()).as_bytes())
    };
    opening.iter().try_for_each(|event| send(stream, event))?;
    for piece in &pieces {
        send(stream, piece)?;
        std::thread::sleep(pause);
    }
    if let Reply::Stall(_) = reply {
        return stream.read(&mut [0]).map(drop);
    }
    closing.iter().try_for_each(|event| send(stream, event))
}

struct Events {
    opening: Vec<Value>,
    pieces: Vec<Value>,
    closing: Vec<Value>,
    /// The reply when it is not streamed.
    whole: Value,
}

fn anthropic(id: usize, model: &Value, texts: &[String], tool: Option<(String, Value)>) -> Events {
    let delta = |delta: Value| json!({"type": "content_block_delta", "index": 0, "delta": delta});
    let (empty, block, pieces, stop) = match tool {
        Some((name, input)) => {
            let block = |input| json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": input});
            let piece: Value = delta(json!({"type": "input_json_delta", "partial_json": input.to_string()}));
            (block(json!({})), block(input), vec![piece], "tool_use")
        }
        None => {
            let pieces = texts.iter().map(|text| delta(json!({"type": "text_delta", "text": text}))).collect();
            (json!({"type": "text", "text": ""}), json!({"type": "text", "text": texts.concat()}), pieces, "end_turn")
        }
    };
    let message = |content: Value, stop: Option<&str>, output: u64| {
        json!({"id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model, "content": content,
            "stop_reason": stop, "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": output}})
    };
    Events {
        opening: vec![
            json!({"type": "message_start", "message": message(json!([]), None, 0)}),
            json!({"type": "content_block_start", "index": 0, "content_block": empty}),
        ],
        pieces,
        closing: vec![
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}}),
            json!({"type": "message_stop"}),
        ],
        whole: message(json!([block]), Some(stop), OUTPUT_TOKENS),
    }
}

fn openai(id: usize, model: &Value, texts: &[String], tool: Option<(String, Value)>) -> Events {
    let message = |text: String| {
        json!({"type": "message", "id": format!("msg_{id}"), "role": "assistant",
            "content": [{"type": "output_text", "text": text}]})
    };
    let mut opening = vec![json!({"type": "response.created", "response": {"id": format!("resp_{id}")}})];
    let item: Value = match tool {
        Some((name, input)) => {
            json!({"type": "function_call", "call_id": format!("call_{id}"), "name": name, "arguments": input.to_string()})
        }
        None => {
            opening.push(json!({"type": "response.output_item.added", "item": message(String::new())}));
            message(texts.concat())
        }
    };
    let whole: Value = json!({"id": format!("resp_{id}"), "model": model, "output": [item], "usage": {
        "input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}});
    Events {
        opening,
        pieces: texts.iter().map(|text| json!({"type": "response.output_text.delta", "delta": text})).collect(),
        closing: vec![
            json!({"type": "response.output_item.done", "item": item}),
            json!({"type": "response.completed", "response": whole}),
        ],
        whole,
    }
}
