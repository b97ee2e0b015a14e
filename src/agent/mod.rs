//! Runs an agent in a sandbox, and says truthfully how that went.

mod attempt;
mod claude;
mod codex;
mod conversation;
mod ends;
mod heard;

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use self::attempt::Attempt;
pub use self::conversation::Conversation;
pub use self::heard::Shown;
use crate::env::Env;
use crate::event::{Activity, Report};
use crate::gateway::Provider;
use crate::pipeline::AgentKind;
use crate::redact::Redactor;
use crate::sandbox::Sandbox;

/// An attempt shows this many activities, and one more for each second that it has run. Its transcript has them all.
const ACTIVITIES: u64 = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Agent {
    #[default]
    Claude,
    Codex,
    Command(String),
}

impl Agent {
    /// What `--agent` takes.
    pub const NAMES: [&str; 2] = ["claude", "codex"];

    /// From one of `NAMES`.
    pub fn named(name: &str) -> Self {
        if name == "codex" { Self::Codex } else { Self::Claude }
    }

    /// A named agent's program, and the npm package that holds it.
    pub fn program(&self) -> (&'static str, &'static str) {
        if *self == Self::Codex { ("codex", "@openai/codex") } else { ("claude", "@anthropic-ai/claude-code") }
    }
}

impl From<AgentKind> for Agent {
    fn from(kind: AgentKind) -> Self {
        match kind {
            AgentKind::Claude => Self::Claude,
            AgentKind::Codex => Self::Codex,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub agent: Agent,
    pub model: Option<String>,
    pub prompt: String,
    pub env: Vec<(String, String)>,
    pub max_turns: Option<u32>,
    /// What is left of the run's money.
    pub budget_usd: f64,
    pub mcp: Vec<String>,
    pub timeout: Duration,
    pub idle_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// One line, redacted and safe for a terminal.
    Activity(Activity),
    /// What this attempt has cost so far.
    Spent(f64),
}

/// Whether the agent's key is set.
pub fn preflight(agent: &Agent, env: &Env) -> Result<()> {
    match agent {
        Agent::Claude if Provider::Anthropic.credential(env).is_none() => bail!(
            "Claude Code needs a key: set ANTHROPIC_API_KEY in the environment or .env, \
             or for a subscription CLAUDE_CODE_OAUTH_TOKEN (from `claude setup-token`)"
        ),
        Agent::Codex if Provider::OpenAi.credential(env).is_none() => {
            bail!("Codex needs a key: set OPENAI_API_KEY in the environment or .env")
        }
        _ => Ok(()),
    }
}

/// One attempt, in a fresh context. `transcript` gets the agent's raw output; the report is redacted.
/// A lost sandbox is a passing fault.
pub async fn run(
    sandbox: &Sandbox,
    request: Request,
    redactor: &Redactor,
    transcript: &mut (dyn Write + Send),
    progress: &mut (dyn FnMut(Progress) + Send),
    stop: &CancellationToken,
) -> Report {
    let (started, mut count) = (Instant::now(), 0);
    let mut show = |shown: Shown| match shown {
        Shown::Spent(cost_usd) => progress(Progress::Spent(cost_usd)),
        _ if count >= ACTIVITIES + started.elapsed().as_secs() => {}
        shown => {
            if let Some(activity) = shown.activity(redactor) {
                count += 1;
                progress(Progress::Activity(activity));
            }
        }
    };
    Attempt { sandbox, request, redactor, transcript, show: &mut show, stop }.run(None).await
}
