//! The services whose keys the gateway holds, and the only paths on which it uses them.

use anyhow::{Context, Result, ensure};
use hyper::Method;
use hyper::header::{HeaderName, HeaderValue};
use url::Url;

use crate::env::Env;
use crate::needs::Mcp;

const BEARER: &str = "Authorization: Bearer {key}";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Anthropic,
    OpenAi,
}

/// One way to sign in to a provider.
pub struct Credential {
    pub variable: &'static str,
    /// What the sandbox gets. An agent behaves by the kind of key that it seems to hold.
    pub placeholder: &'static str,
    header: &'static str,
}

impl Provider {
    pub const ALL: [Self; 2] = [Self::Anthropic, Self::OpenAi];

    /// The first kind of key that the host has.
    pub fn credential(self, env: &Env) -> Option<Credential> {
        let kinds: &[(&str, &str, &str)] = match self {
            Self::Anthropic => &[
                ("ANTHROPIC_API_KEY", "sk-ant-api03-pipe-placeholder", "x-api-key: {key}"),
                ("CLAUDE_CODE_OAUTH_TOKEN", "sk-ant-oat01-pipe-placeholder", BEARER),
                ("ANTHROPIC_AUTH_TOKEN", "pipe-placeholder", BEARER),
            ],
            Self::OpenAi => &[("OPENAI_API_KEY", "sk-pipe-placeholder", BEARER)],
        };
        let &(variable, placeholder, header) = kinds.iter().find(|(variable, ..)| env.get(variable).is_some())?;
        Some(Credential { variable, placeholder, header })
    }

    pub(super) fn base_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::OpenAi => "OPENAI_BASE_URL",
        }
    }

    /// Its base URL's path at the gateway.
    pub(super) fn mount(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAi => "openai/v1",
        }
    }

    /// Whether a request to `path`, below the base URL, is paid for; `None` if it is no part of the model API.
    /// Paths match exactly, so no dot, escape or doubled slash can lead anywhere else.
    pub(super) fn charges(self, method: &Method, path: &str) -> Option<bool> {
        match (self, method.as_str(), path) {
            (Self::Anthropic, "POST", "/v1/messages")
            | (Self::OpenAi, "POST", "/responses" | "/responses/compact" | "/chat/completions") => Some(true),
            (Self::Anthropic, "POST", "/v1/messages/count_tokens")
            | (Self::Anthropic, "GET", "/v1/models")
            | (Self::OpenAi, "GET", "/models") => Some(false),
            _ => None,
        }
    }

    pub(super) fn service(self, credential: &Credential, env: &Env) -> Result<Service> {
        let default: &str = match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com/v1",
        };
        let url: Url = address(env.get(self.base_variable()).unwrap_or(default), self.base_variable())?;
        Ok(Service { url, key: Some(header(credential.header, credential.variable, env)?) })
    }
}

pub struct Service {
    pub url: Url,
    pub key: Option<(HeaderName, HeaderValue)>,
}

impl Service {
    /// `None` if its key is optional and not set.
    pub fn mcp(name: &str, server: &Mcp, env: &Env) -> Result<Option<Self>> {
        let url: Url = address(&server.url, &format!("the url of [mcp.{name}]"))?;
        let Some(variable) = &server.key else { return Ok(Some(Self { url, key: None })) };
        if env.get(&variable.name).is_none() {
            ensure!(variable.optional, "[mcp.{name}] needs {}; set it in the environment or .env", variable.name);
            return Ok(None);
        }
        let key = header(&server.header, &variable.name, env).with_context(|| format!("in [mcp.{name}]"))?;
        Ok(Some(Self { url, key: Some(key) }))
    }
}

fn address(text: &str, source: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.with_context(|| format!("{source} is not a web address; write it like https://example.com"))
}

fn header(template: &str, variable: &str, env: &Env) -> Result<(HeaderName, HeaderValue)> {
    let parts = template.split_once(':').and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim())));
    let (name, value) = parts.with_context(|| format!("`{template}` is not a header; write it like `{BEARER}`"))?;
    let value: String = value.replace("{key}", env.get(variable).unwrap_or_default().trim());
    let mut value = HeaderValue::try_from(value)
        .with_context(|| format!("{variable} holds a line break or control character; copy the key again"))?;
    value.set_sensitive(true);
    Ok((name, value))
}
