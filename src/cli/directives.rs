//! `pipe directives`: the rules that a project's agents have learned.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};

use super::Context;
use super::check::print;
use crate::knowledge::Knowledge;
use crate::pipeline::Directive;
use crate::text::{clean, plain};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Copy them into a strategy's folder, for other projects
    Export { strategy: PathBuf },
}

#[derive(Default, Serialize, Deserialize)]
struct File {
    directives: Vec<Directive>,
    #[serde(flatten)]
    rest: serde_json::Map<String, serde_json::Value>,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let folder = context.project();
    ensure!(folder.join(".knowledge").is_dir(), "{} holds no project; name one with --project", folder.display());
    let learned = Knowledge::open(&folder)?.directives()?;
    let text = match args.command {
        Some(Command::Export { strategy }) => export(learned, strategy)?,
        None if learned.is_empty() => "This project has no directives yet.\n".to_owned(),
        None => {
            learned.iter().map(|one| format!("{}: {}\n    evidence: {}\n", one.id, one.rule, one.evidence)).collect()
        }
    };
    print(&plain(&text)).map(|()| ExitCode::SUCCESS)
}

/// A directive replaces the strategy's of the same id.
fn export(learned: Vec<Directive>, strategy: PathBuf) -> Result<String> {
    ensure!(
        strategy.join("strategy.toml").is_file(),
        "{} has no strategy.toml; name a strategy's folder",
        strategy.display()
    );
    let path = strategy.join("directives.json");
    let read = || anyhow::Ok(serde_json::from_str(&clean(&std::fs::read_to_string(&path)?))?);
    let mut file: File = if path.exists() {
        read().with_context(|| format!("cannot read {}", path.display()))?
    } else {
        File::default()
    };
    let mut copied = 0;
    for directive in learned {
        if file.directives.iter().all(|known| known.rule != directive.rule) {
            file.directives.retain(|known| known.id != directive.id);
            file.directives.push(directive);
            copied += 1;
        }
    }
    let most = crate::schema::MAX_DIRECTIVES;
    ensure!(
        file.directives.len() <= most,
        "{} would hold {} directives, and the most is {most}; remove some first",
        path.display(),
        file.directives.len()
    );
    std::fs::write(&path, serde_json::to_string_pretty(&file)? + "\n")
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(format!("Copied {copied} into {}, which now has {}.\n", path.display(), file.directives.len()))
}
