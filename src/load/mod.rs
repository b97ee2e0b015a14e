//! Reads a pipeline with all that it names, and resolves it into a `Program` or a list of every fault.

pub mod builtin;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::{Deserialize, Serialize};

use crate::diagnostic::Diagnostic;
use crate::env::Env;
use crate::pipeline::{Program, Source};

/// What the command line changes. A later entry beats an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overrides {
    pub strategy: Option<String>,
    pub inputs: Vec<(String, String)>,
    pub set: Vec<(String, String)>,
}

pub struct Loaded {
    /// `None` on any error.
    pub program: Option<Program>,
    /// A program with errors that leave its routes as they are. It is fit to prove, and never to run.
    pub draft: Option<Program>,
    pub diagnostics: Vec<Diagnostic>,
    /// A built-in's `name` is its path among the built-in files. Flags and variables that set a key are sources too.
    pub sources: Vec<Source>,
    pub pinned: Pinned,
}

/// All that a program was read from, so that it loads again with no disk and no environment. Runs store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pinned {
    /// As the user named it.
    pub pipeline: String,
    pub overrides: Overrides,
    /// The folder that relative paths start from.
    pub folder: PathBuf,
    /// The variables of `[from_env]` that were set.
    pub variables: BTreeMap<String, String>,
    pub files: BTreeMap<String, Arc<str>>,
    pub built_in: BTreeMap<String, Arc<str>>,
}

impl Pinned {
    /// Skips the static rules, which passed when it was pinned.
    pub fn load(&self) -> Loaded {
        unimplemented!("the loader")
    }

    pub fn set(&mut self, more: &[(String, String)]) {
        self.overrides.set.extend_from_slice(more);
    }
}

/// Applies `[from_env]`, then `overrides`. `Err` means that there is no such pipeline, or that it cannot be read.
/// A required input with no value is no fault here.
pub fn load(_pipeline: &str, _overrides: &Overrides, _env: &Env) -> Result<Loaded> {
    anyhow::bail!("not written yet")
}

/// Strict and with no escaping. It holds the partials, and each role under its name.
/// Two pipelines may each have their own role of one name, so render a role from `Role::template`.
pub fn templates(program: &Program) -> Environment<'_> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    let mut texts = program.partials.clone();
    texts.extend(program.roles.iter().rev().map(|role| (role.name.clone(), role.template.clone())));
    environment.set_loader(move |name| Ok(texts.get(name).cloned()));
    environment
}
