//! The `with` tables of the actions.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::env::Env;
use crate::needs::ENGINE_KEYS;

pub const IGNORES_TARGET: &str = "this command deploys to production, which needs --allow-production; \
    to let it fall back to staging, make it read $PIPE_TARGET";

pub type With = BTreeMap<String, Value>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    Preview,
    #[default]
    Staging,
    Production,
}

impl Target {
    pub fn name(self) -> &'static str {
        match self {
            Self::Preview => "preview",
            Self::Staging => "staging",
            Self::Production => "production",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Embedded,
    Vercel,
    Netlify,
    Command,
}

impl std::fmt::Display for Provider {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

pub struct Deploy {
    /// What the pipeline asked for, which may not be allowed.
    pub target: Target,
    pub provider: Provider,
    pub command: String,
    pub tokens: Vec<String>,
    pub image: Option<String>,
    pub health: Option<String>,
    /// The app's folder in the project; empty for its root.
    pub dir: String,
    /// Set only by the engine, to deploy again what it deployed before.
    pub commit: Option<git2::Oid>,
}

impl Deploy {
    pub fn parse(with: &With, env: &Env) -> Result<Self> {
        let command: Option<String> = value(with, "command")?;
        let usual = match (&command, env.get("VERCEL_TOKEN"), env.get("NETLIFY_AUTH_TOKEN")) {
            (Some(_), ..) => Provider::Command,
            (_, Some(_), _) => Provider::Vercel,
            (.., Some(_)) => Provider::Netlify,
            _ => Provider::Embedded,
        };
        let provider = value(with, "provider")?.unwrap_or(usual);
        if provider == Provider::Command {
            ensure!(command.is_some(), "the provider `command` needs `with.command`");
        } else if let Some(key) = ["command", "tokens"].into_iter().find(|key| with.contains_key(*key)) {
            bail!("`with.{key}` is only for the provider `command`, and this deploys with `{provider}`");
        }

        let tokens: Vec<String> = value(with, "tokens")?.unwrap_or_default();
        if let Some(key) = tokens.iter().find(|name| is_model_key(name)) {
            bail!("`with.tokens` names {key}; a model's key never enters a container");
        }

        let health: Option<String> = value(with, "health")?;
        if let Some(health) = &health {
            let is_address = provider == Provider::Command && is_address(health);
            ensure!(health.starts_with('/') || is_address, "`with.health` is `{health}`; write a path such as /health");
        }

        let dir: String = value(with, "dir")?.unwrap_or_default();
        let parts: Vec<&str> = dir.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        ensure!(!dir.starts_with('/') && !parts.contains(&".."), "`with.dir` is `{dir}`; name a folder in the project");

        Ok(Self {
            target: value(with, "target")?.unwrap_or_default(),
            provider,
            command: command.unwrap_or_default(),
            tokens,
            image: value(with, "image")?,
            health,
            dir: parts.join("/"),
            commit: None,
        })
    }

    /// A command that never reads the target cannot be sent to staging instead of production.
    pub fn ignores_target(&self) -> bool {
        self.provider == Provider::Command && !self.command.contains("PIPE_TARGET")
    }
}

pub fn is_address(text: &str) -> bool {
    url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

/// Every key of the engine's is a model's, but for those of git and deployment hosts.
fn is_model_key(name: &str) -> bool {
    ENGINE_KEYS.contains(&name) && !["GITHUB_TOKEN", "GH_PAT", "VERCEL_TOKEN", "NETLIFY_AUTH_TOKEN"].contains(&name)
}

pub struct PullRequest {
    pub title: Option<String>,
    pub body: Option<String>,
    pub base: Option<String>,
    pub draft: bool,
    /// Whether the request holds the changes to `.knowledge/`.
    pub knowledge: bool,
}

impl PullRequest {
    pub fn parse(with: &With) -> Result<Self> {
        let base: Option<String> = value(with, "base")?;
        if let Some(base) = &base {
            ensure!(git2::Branch::name_is_valid(base)?, "`with.base` is `{base}`, which cannot name a branch");
        }
        Ok(Self {
            title: value(with, "title")?,
            body: value(with, "body")?,
            base,
            draft: flag(with, "draft")?.unwrap_or(false),
            knowledge: flag(with, "knowledge")?.unwrap_or(true),
        })
    }
}

/// An empty string counts as absent, as an input with no value leaves it.
pub fn value<T: DeserializeOwned>(with: &With, key: &str) -> Result<Option<T>> {
    let given = with.get(key).filter(|given| given.as_str().is_none_or(|text| !text.trim().is_empty()));
    given.map(|given| T::deserialize(given).with_context(|| format!("`with.{key}`"))).transpose()
}

/// A template can only give text, so "true" and "false" count too.
fn flag(with: &With, key: &str) -> Result<Option<bool>> {
    let written = with.get(key).and_then(Value::as_str).and_then(|text| text.to_lowercase().parse().ok());
    if written.is_some() { Ok(written) } else { value(with, key) }
}
