//! The host's variables, over those of `.env`. The process's own environment is never changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

/// Holds keys, so it has no `Debug`.
#[derive(Clone, Default)]
pub struct Env {
    variables: BTreeMap<String, String>,
    /// The `.env` that was read.
    pub file: Option<PathBuf>,
}

impl Env {
    pub fn host() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    /// Adds the variables of `file` that are not set yet.
    pub fn over(mut self, file: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        let text = crate::text::clean(&text).replace('\r', "\n");
        let mut read = BTreeMap::new();
        for pair in dotenvy::from_read_iter(text.as_bytes()) {
            match pair {
                Ok((name, value)) => read.insert(name, value),
                // The parser's own message quotes the line, which may hold a key.
                Err(dotenvy::Error::LineParse(line, _)) => {
                    let first = line.lines().next().unwrap_or_default();
                    let number = text
                        .lines()
                        .position(|candidate| candidate.trim_end().ends_with(first.trim_end()))
                        .unwrap_or(0)
                        + 1;
                    bail!(
                        "{}:{number}: expected NAME=VALUE; put a value with spaces or quotes in double quotes",
                        file.display()
                    )
                }
                Err(error) => return Err(error).with_context(|| format!("cannot read {}", file.display())),
            };
        }
        read.append(&mut self.variables);
        Ok(Self { variables: read, file: Some(file.to_owned()) })
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.to_owned(), value.to_owned());
        self
    }

    /// An empty variable counts as unset, as Compose and Actions leave them.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        match self.get(name).map(str::to_lowercase).as_deref() {
            None | Some("false" | "0" | "no") => Ok(false),
            Some("true" | "1" | "yes") => Ok(true),
            Some(other) => bail!("{name} is `{other}`; set it to true or false"),
        }
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let variables = pairs.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self { variables: variables.filter(|(_, value): &(String, String)| !value.is_empty()).collect(), file: None }
    }
}
