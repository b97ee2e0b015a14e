//! What the app under construction needs around it, merged from the strategy and every pipeline.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// Commands for each new sandbox, the strategy's first.
    pub setup: Vec<String>,
    pub secrets: Vec<Variable>,
    pub sandbox: SandboxNeeds,
    pub services: BTreeMap<String, Service>,
    pub mcp: BTreeMap<String, Mcp>,
    pub app: Option<App>,
    /// Prices for models whose agent reports only tokens.
    pub prices: BTreeMap<String, Price>,
}

/// A host variable, written `NAME` or `NAME?`.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    pub optional: bool,
}

#[derive(Clone, Debug, Default)]
pub struct SandboxNeeds {
    pub image: Option<String>,
    pub env: BTreeMap<String, String>,
    pub memory_bytes: Option<u64>,
    pub cpus: Option<f64>,
    /// `None` allows every public host.
    pub allow_hosts: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default)]
pub struct Service {
    pub image: String,
    pub env: BTreeMap<String, String>,
    /// A command in the service's container, retried until it passes.
    pub ready: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Mcp {
    pub url: String,
    pub key: Option<Variable>,
    /// Such as `Authorization: Bearer {key}`.
    pub header: String,
}

/// How the project is built and served.
#[derive(Clone, Debug, Default)]
pub struct App {
    pub install: Option<String>,
    pub build: Option<String>,
    /// Listens on `$PORT`.
    pub start: String,
    pub health: String,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub input: f64,
    pub cached_input: f64,
    pub output: f64,
}

/// The engine's own keys. They never enter a sandbox, and no pipeline may name them.
pub const ENGINE_KEYS: [&str; 8] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "OPENAI_API_KEY",
    "GITHUB_TOKEN",
    "GH_PAT",
    "VERCEL_TOKEN",
    "NETLIFY_AUTH_TOKEN",
];
