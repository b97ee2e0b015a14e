//! `pipe graph`: draws a pipeline.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::Context;
use super::check::OverrideArgs;
use crate::{diagnostic, diagram, load};

#[derive(clap::Args)]
pub struct Args {
    /// A file, or the name of a pipeline under pipelines/ or built in
    pipeline: String,
    #[command(flatten)]
    overrides: OverrideArgs,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Boxes and arrows for a terminal
    Text,
    /// A picture, for light and dark pages
    Svg,
    /// For Graphviz
    Dot,
    /// For Markdown on GitHub and the like
    Mermaid,
}

/// Skips the proof: a picture helps most when the proof fails.
pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let loaded = load::load(&args.pipeline, &args.overrides.overrides()?, &context.env()?)?;
    anstream::eprint!("{}", diagnostic::render(&loaded.diagnostics, &loaded.sources, true));
    let Some(program) = loaded.program else { bail!("{} has errors", args.pipeline) };
    let picture = match args.format {
        Format::Text => diagram::text(&program, width()),
        Format::Svg => diagram::svg(&program),
        Format::Dot => diagram::dot(&program),
        Format::Mermaid => diagram::mermaid(&program),
    };
    anstream::print!("{picture}");
    Ok(ExitCode::SUCCESS)
}

/// The columns that a picture may fill on standard output.
pub fn width() -> usize {
    let size = std::io::stdout().is_terminal().then(crossterm::terminal::size).and_then(Result::ok);
    let columns = size.map(|(columns, _)| usize::from(columns)).filter(|columns| *columns > 0);
    columns.map_or(diagram::WIDTH, |columns| columns.clamp(60, diagram::WIDTH))
}
