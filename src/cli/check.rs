//! `pipe check`, and the loading that every command which takes a pipeline shares.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail};
use serde_json::{Value, json};

use super::Context;
use crate::check::{self, Proof};
use crate::diagnostic::{self, Diagnostic, Span};
use crate::env::Env;
use crate::load::{self, Loaded, Overrides, Pinned};
use crate::pipeline::{Program, ROOT, Source};
use crate::text;

const MAX_SHOWN: usize = 100;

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
                Some(file) => load::read_text(file.as_ref())
                    .with_context(|| format!("--input {name} names a file (write @@ for a plain @)"))?,
            };
            Ok((name.clone(), value))
        };
        let inputs = self.input.iter().map(read).collect::<Result<_>>()?;
        Ok(Overrides { strategy: self.strategy.clone(), inputs, set: self.set.clone() })
    }
}

/// Loads a pipeline and, if its routes are whole, proves it. The proof's diagnostics move to the end of the others,
/// which its counterexamples then index.
pub(super) fn examine(pipeline: &str, overrides: &Overrides, env: &Env) -> Result<(Loaded, Proof)> {
    let mut loaded = load::load(pipeline, overrides, env)?;
    let mut proof = loaded.program.as_ref().or(loaded.draft.as_ref()).map(check::prove).unwrap_or_default();
    let mut counterexamples = std::mem::take(&mut proof.counterexamples);
    let fixed = loaded.diagnostics.len();
    for (index, found) in std::mem::take(&mut proof.diagnostics).into_iter().enumerate() {
        // A shadowed edge is unreachable too, and one warning is enough.
        if found.is_error() || loaded.diagnostics[..fixed].iter().all(|known| known.span != found.span) {
            proof.counterexamples.extend(counterexamples.remove(&index).map(|run| (loaded.diagnostics.len(), run)));
            loaded.diagnostics.push(found);
        }
    }
    if loaded.diagnostics.iter().any(Diagnostic::is_error) {
        loaded.draft = loaded.program.take().or(loaded.draft);
    }
    Ok((loaded, proof))
}

/// Prints the diagnostics to standard error, and fails if one is an error.
fn accept(pipeline: &str, loaded: Loaded) -> Result<(Program, Pinned)> {
    let (shown, hidden) = loaded.diagnostics.split_at(loaded.diagnostics.len().min(MAX_SHOWN));
    anstream::eprint!("{}", diagnostic::render(shown, &loaded.sources, true));
    if !hidden.is_empty() {
        eprintln!("{} more are not shown; `pipe check --json` prints all\n", hidden.len());
    }
    let errors = loaded.diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
    let Some(program) = loaded.program else { bail!("{pipeline} has {}", text::counted(errors, "error")) };
    Ok((program, loaded.pinned))
}

/// Loads and proves a pipeline, and prints its diagnostics to standard error.
pub fn checked(pipeline: &str, overrides: &Overrides, env: &Env) -> Result<(Program, Pinned)> {
    accept(pipeline, examine(pipeline, overrides, env)?.0)
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let examined =
        args.overrides.overrides().and_then(|overrides| examine(&args.pipeline, &overrides, &context.env()?));
    if args.json {
        let report = report(&args.pipeline, examined);
        print(&format!("{report}\n"))?;
        return Ok(ExitCode::from(if report["ok"] == true { 0 } else { 2 }));
    }
    let (loaded, proof) = examined?;
    let warnings = loaded.diagnostics.len();
    let (program, _) = accept(&args.pipeline, loaded)?;
    print(&summary(&program, &proof, warnings))?;
    Ok(ExitCode::SUCCESS)
}

/// Writes to standard output. A reader that has left, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn report(pipeline: &str, examined: Result<(Loaded, Proof)>) -> Value {
    let (ok, proof, diagnostics): (bool, Proof, Vec<Value>) = match examined {
        Ok((Loaded { program, diagnostics, sources, .. }, proof)) => {
            (program.is_some(), proof, diagnostics.iter().map(|diagnostic| diagnostic.to_json(&sources)).collect())
        }
        Err(error) => {
            let source = Source { name: pipeline.to_owned(), path: Some(pipeline.into()), text: "".into() };
            let diagnostic = Diagnostic::error("unreadable", Span::default(), format!("{error:#}"), "");
            (false, Proof::default(), vec![diagnostic.to_json(&[source])])
        }
    };
    json!({
        "ok": ok,
        "fewest_cycles": proof.fewest_cycles,
        "most_cycles": proof.most_cycles,
        "most_runs": proof.most_runs,
        "diagnostics": diagnostics,
    })
}

fn summary(program: &Program, proof: &Proof, warnings: usize) -> String {
    let (root, limits) = (&program[ROOT], &program.limits);
    let verdict = if proof.most_cycles.is_some() { "is sound" } else { "has no error, but its proof is inconclusive" };
    let warnings = if warnings == 0 { String::new() } else { format!(", with {}", text::counted(warnings, "warning")) };
    let known = |cycles: Option<u32>| cycles.map_or("unknown".to_owned(), |cycles| cycles.to_string());
    let (fewest, most) = (known(proof.fewest_cycles), known(proof.most_cycles));
    let runs: Vec<String> = proof.most_runs.iter().map(|(role, runs)| format!("{role} {runs}")).collect();
    let required: Vec<&str> =
        root.inputs.iter().filter(|input| input.value.is_none()).map(|input| &*input.name).collect();
    let mut rows = vec![
        ("strategy", program.strategy.as_ref().map(|strategy| strategy.name.clone()).unwrap_or_default()),
        ("needs input", required.join(", ")),
        ("cycles", format!("fewest {fewest}, most {most} with no step sent back, limit {}", limits.cycles)),
        ("most runs", runs.join(", ")),
        ("cost cap", format!("${:.2}", limits.cost_usd)),
    ];
    for pipeline in program.pipelines.iter().filter(|_| proof.most_cycles.is_some()) {
        for guarantee in &pipeline.guarantees {
            let [from, to, through] =
                [guarantee.from, guarantee.to, guarantee.through].map(|id| &pipeline[id].names[0]);
            let claim = guarantee.claim.as_ref().map(|claim| format!(", claiming {claim}")).unwrap_or_default();
            rows.push(("proved", format!("{from} reaches {to} only through {through}{claim}")));
        }
    }
    let rows =
        rows.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("  {name:<12} {value}\n"));
    text::plain(&format!("{} {verdict}{warnings}\n{}", root.name, rows.collect::<String>()))
}
