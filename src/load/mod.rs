//! Reads a pipeline with all that it names, and resolves it into a `Program` or a list of every fault.

pub mod builtin;
pub mod catalog;
mod checks;
mod format;
mod grammar;
mod loader;
mod needs;
mod node;
mod overrides;
mod phase;
mod pipeline;
mod place;
mod role;
mod rules;
mod shape;
mod strategy;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::{Deserialize, Serialize};

use self::loader::Loader;
use self::place::Place;
pub use self::place::read_text;
use crate::diagnostic::{Diagnostic, Span, suggest};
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
        let mut loader = Loader { pinned: self.clone(), ..Loader::default() };
        if let Err(error) = loader.root() {
            loader.error("unreadable", Span::default(), format!("{error:#}"), "");
        }
        loader.finish()
    }

    pub fn set(&mut self, more: &[(String, String)]) {
        self.overrides.set.extend_from_slice(more);
    }
}

/// Applies `[from_env]`, then `overrides`. `Err` means that there is no such pipeline, or that it cannot be read.
/// A required input with no value is no fault here.
pub fn load(pipeline: &str, overrides: &Overrides, env: &Env) -> Result<Loaded> {
    let folder = std::env::current_dir().context("cannot find the current folder")?;
    let pinned = Pinned { pipeline: pipeline.to_owned(), overrides: overrides.clone(), folder, ..Pinned::default() };
    let mut loader = Loader { env: Some(env), pinned, ..Loader::default() };
    loader.root()?;
    let mut faults = rules::check(&loader);
    loader.faults.append(&mut faults);
    Ok(loader.finish())
}

/// Errors that change no route, so that the proof can go ahead and report its own in the same pass.
const ROUTES_UNHARMED: [&str; 10] = [
    "bad-directive",
    "engine-key",
    "missing-include",
    "missing-input",
    "template-syntax",
    "undefined-name",
    "unknown-filter",
    "unknown-key",
    "unknown-mcp",
    "unknown-role",
];

impl Loader<'_> {
    fn root(&mut self) -> Result<()> {
        let (here, name) = (Place::disk(""), self.pinned.pipeline.clone());
        let Some(file) = self.first(here.pipelines(&name))? else {
            let help = suggest(&name, pipeline::known_pipelines(&here, &name), "write one with `pipe new NAME`");
            bail!("there is no pipeline `{name}`: {help}");
        };
        self.pipeline(&file, &[]);
        self.order_checks();
        self.merge_needs();
        Ok(())
    }

    fn finish(self) -> Loaded {
        let Self { program, mut faults, pinned, blind, .. } = self;
        faults.retain(|fault| !(blind && matches!(fault.code, "unknown-check" | "unknown-mcp")));
        faults.sort_by_key(|fault| (fault.span.file, fault.span.start, fault.severity));
        faults.dedup_by(|one, other| (one.span, &one.message) == (other.span, &other.message));
        let sources = program.sources.clone();
        let mut errors = faults.iter().filter(|fault| fault.is_error()).peekable();
        let (program, draft) = match errors.peek() {
            None => (Some(program), None),
            Some(_) => (None, errors.all(|error| ROUTES_UNHARMED.contains(&error.code)).then_some(program)),
        };
        Loaded { program, draft, diagnostics: faults, sources, pinned }
    }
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

/// The JSON Schemas of a pipeline, a strategy and a role's front matter, by name.
pub fn schemas() -> [(&'static str, serde_json::Value); 3] {
    [("pipeline", grammar::PIPELINE), ("strategy", grammar::STRATEGY), ("role", grammar::ROLE)].map(|(name, shape)| {
        let mut schema = serde_json::json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": name});
        for (key, value) in shape.schema().as_object().into_iter().flatten() {
            schema[key] = value.clone();
        }
        (name, schema)
    })
}
