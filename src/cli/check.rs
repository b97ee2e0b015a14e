//! `pipe check`, and the loading that every command which takes a pipeline shares.

use std::process::ExitCode;

use anyhow::{Context as _, Result, bail};

use super::Context;
use crate::env::Env;
use crate::load::{self, Overrides, Pinned};
use crate::pipeline::Program;
use crate::{diagnostic, text};

#[derive(clap::Args)]
pub struct Args {
    /// A file, or the name of a pipeline under pipelines/ or built in
    pipeline: String,
    #[command(flatten)]
    overrides: OverrideArgs,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Default, clap::Args)]
pub struct OverrideArgs {
    /// Use this strategy in place of the pipeline's
    #[arg(long, value_name = "NAME")]
    pub strategy: Option<String>,
    /// Give an input; @FILE reads its value from a file, and @@ is a plain @
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    pub input: Vec<(String, String)>,
    /// Change a key of the pipeline, as in limits.cycles=10
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub set: Vec<(String, String)>,
}

/// Parses `NAME=VALUE` for clap.
pub fn pair(argument: &str) -> Result<(String, String), &'static str> {
    let (name, value) = argument.split_once('=').ok_or("expected a name, `=` and a value")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl OverrideArgs {
    pub fn overrides(&self) -> Result<Overrides> {
        let read = |(name, value): &(String, String)| {
            let value = match value.strip_prefix('@') {
                None => value.clone(),
                Some(escaped) if escaped.starts_with('@') => escaped.to_owned(),
                Some(file) => text::clean(&std::fs::read_to_string(file).with_context(|| {
                    format!("--input {name}: cannot read {file} (write @@ for a value that starts with @)")
                })?)
                .into_owned(),
            };
            Ok((name.clone(), value))
        };
        let inputs = self.input.iter().map(read).collect::<Result<_>>()?;
        Ok(Overrides { strategy: self.strategy.clone(), inputs, set: self.set.clone() })
    }
}

/// Loads and proves a pipeline, and prints its diagnostics to standard error.
pub fn checked(pipeline: &str, overrides: &Overrides, env: &Env) -> Result<(Program, Pinned)> {
    let loaded = load::load(pipeline, overrides, env)?;
    anstream::eprint!("{}", diagnostic::render(&loaded.diagnostics, &loaded.sources, true));
    let Some(program) = loaded.program else { bail!("{pipeline} has errors") };
    Ok((program, loaded.pinned))
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    checked(&args.pipeline, &args.overrides.overrides()?, &context.env()?)?;
    Ok(ExitCode::SUCCESS)
}
