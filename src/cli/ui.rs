//! `pipe ui`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};

use super::Context;
use super::check::{OverrideArgs, examine, print};
use crate::journal::Store;
use crate::web::{self, Author, Site};

#[derive(clap::Args)]
pub struct Args {
    /// A pipeline to draw, check and step through as you edit it
    pipeline: Option<String>,
    #[command(flatten)]
    overrides: OverrideArgs,
    /// Offer this project's runs too, to compare costs with
    #[arg(long, value_name = "DIR")]
    compare: Vec<PathBuf>,
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Write a run as one HTML file, and serve nothing
    #[arg(long, value_name = "FILE", conflicts_with_all = ["pipeline", "compare", "port"])]
    report: Option<PathBuf>,
    /// The run to report, by id or number [default: the latest]
    #[arg(long, value_name = "ID", requires = "report")]
    run: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let (env, overrides) = (context.env()?, args.overrides.overrides()?);
    if let Some(pipeline) = &args.pipeline {
        crate::load::load(pipeline, &overrides, &env)?;
    }
    args.compare.iter().try_for_each(|folder| Store::find(folder).map(drop))?;
    let author = args.pipeline.map(|pipeline| Author { pipeline, overrides, env: env.clone(), examine });
    // A run that starts later may build in `output/`.
    let (now, later) = (context.project(), context.project_for(true));
    let project = Box::new(move || if later.join(crate::knowledge::FOLDER).is_dir() { &later } else { &now }.clone());
    let site = Site { project, others: args.compare, env, author };
    if let Some(file) = args.report {
        let html = web::report(&site, args.run.as_deref())?;
        std::fs::write(&file, html).with_context(|| format!("cannot write {}", file.display()))?;
        print(&format!("Wrote {}. It holds the run's prompts, transcripts and diffs.\n", file.display()))?;
    } else {
        super::block_on(web::serve(site, args.port.unwrap_or(0), |address| {
            print(&format!("{address}\n"))?;
            eprintln!("Open that address in a browser. Whoever has it can steer the run. Ctrl+C ends the page only.");
            Ok(())
        }))?;
    }
    Ok(ExitCode::SUCCESS)
}
