//! `pipe logs`, `pipe runs` and `pipe export`: what runs have left.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Context;
use super::check::print;
use crate::event::Event;
use crate::journal::{Reader, Run, Store, check_log, read_log};
use crate::report::{Lines, Standing, by_role, money, span};
use crate::runner;
use crate::text::plain;

#[derive(clap::Args)]
pub struct Args {
    /// Go on printing until the run halts
    #[arg(short, long)]
    follow: bool,
    /// Only this cycle, and the steps without an agent that follow it
    #[arg(long, value_name = "N")]
    cycle: Option<u32>,
    /// Print each step's prompt, transcript and check output as they are stored
    #[arg(long, conflicts_with = "json")]
    raw: bool,
    /// Print the events, one a line
    #[arg(long)]
    json: bool,
    /// An earlier run's id or number
    #[arg(long, value_name = "ID")]
    run: Option<String>,
}

#[derive(clap::Args)]
pub struct RunsArgs {
    /// Print one JSON object a run
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ExportArgs {
    /// The folder for scenario.toml and its patches
    folder: PathBuf,
    /// An earlier run's id or number
    #[arg(long, value_name = "ID")]
    run: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let run = Store::find(&context.project())?.run(args.run.as_deref())?;
    match write_log(&run, &args) {
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            Ok(ExitCode::SUCCESS)
        }
        result => result.map(|()| ExitCode::SUCCESS),
    }
}

fn write_log(run: &Run, args: &Args) -> Result<()> {
    let colour = anstream::AutoStream::choice(&io::stdout());
    let mut out = anstream::AutoStream::new(Box::new(io::BufWriter::new(io::stdout())) as Box<dyn Write>, colour);
    let (mut reader, mut lines) = (Reader::open(&run.journal(), 0)?, Lines::new(&run.program));
    let (mut cycles, mut most, mut finished) = (std::collections::BTreeMap::new(), 0, false);
    // Attempts that have no result, whose files no record will complete.
    let mut open = Vec::new();
    loop {
        let held = args.follow && run.store.is_held();
        while let Some(record) = reader.record()? {
            finished = matches!(record.event, Event::RunFinished { .. });
            if let Event::StepStarted { cycle, .. } = record.event {
                cycles.insert(record.task.clone(), cycle);
                most = most.max(cycle);
            }
            if args.cycle.is_some_and(|wanted| cycles.get(&record.task) != Some(&wanted)) {
                continue;
            }
            if args.json {
                writeln!(out, "{}", serde_json::to_string(&record)?)?;
            } else if args.raw {
                let files = match record.event {
                    Event::AttemptStarted { step, attempt } => {
                        open.push((step, format!("{attempt}-")));
                        Vec::new()
                    }
                    Event::AttemptFinished { step, .. } => open.extract_if(.., |(other, _)| *other == step).collect(),
                    Event::CheckFinished { step, name, .. } => vec![(step, check_log(&name))],
                    _ => Vec::new(),
                };
                write_raw(run, &files, &mut out)?;
            } else {
                lines.format(&record).iter().try_for_each(|line| writeln!(out, "{line}"))?;
            }
        }
        if finished || !held {
            write_raw(run, &open, &mut out)?;
            ensure!(args.cycle.is_none_or(|wanted| wanted <= most), "run {} has had {most} cycles", run.id);
            return Ok(out.flush()?);
        }
        out.flush()?;
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Prints those of each step's files whose names begin so.
fn write_raw(run: &Run, files: &[(u32, String)], out: &mut impl Write) -> Result<()> {
    for (step, prefix) in files {
        for name in run.step_files(*step).into_iter().filter(|name| name.starts_with(prefix)) {
            writeln!(out, "==> step {step}: {name} <==")?;
            for line in io::BufRead::split(io::BufReader::new(read_log(&run.step_dir(*step).join(name))?), b'\n') {
                writeln!(out, "{}", plain(&String::from_utf8_lossy(&line?)))?;
            }
        }
    }
    Ok(())
}

pub fn runs(args: RunsArgs, context: &Context) -> Result<ExitCode> {
    let store = Store::find(&context.project())?;
    ensure!(args.json || !store.runs().is_empty(), "this project has had no run yet; start one with `pipe run`");
    for id in store.runs() {
        let mut run = Run::open(&store, &id)?;
        let (standing, roles) = (Standing::of(&mut run)?, by_role(&run)?);
        if args.json {
            let mut object = serde_json::to_value(&standing)?;
            object["roles"] = serde_json::to_value(&roles)?;
            print(&format!("{object}\n"))?;
            continue;
        }
        let began = Reader::open(&run.journal(), 0)?
            .record()?
            .map(|first| first.at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %R").to_string());
        let outcome = if standing.crashed {
            "crashed".to_owned()
        } else {
            standing.outcome.map_or("running".to_owned(), |outcome| outcome.to_string())
        };
        let time = |seconds: f64| span(Duration::from_secs_f64(seconds.max(0.0)));
        let mut text =
            format!("{id}  {}  {}: {outcome} at `{}`\n", began.unwrap_or_default(), standing.pipeline, standing.phase);
        let shares = roles.iter().map(|(role, share)| (role.as_str(), share.steps, share.seconds, share.cost_usd));
        for (role, steps, seconds, cost) in shares.chain([(
            "whole run",
            roles.values().map(|share| share.steps).sum(),
            standing.seconds,
            standing.cost_usd,
        )]) {
            text += &format!(
                "  {role:<20}{steps:>5} {:<7}{:>9}{:>10}\n",
                if steps == 1 { "step" } else { "steps" },
                time(seconds),
                money(cost)
            );
        }
        print(&plain(&text))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn export(args: ExportArgs, context: &Context) -> Result<ExitCode> {
    let project = context.project();
    let run = Store::find(&project)?.run(args.run.as_deref())?;
    let file = runner::export(&run, &project, &runner::redactor(&run.program, &context.env()?), &args.folder)?;
    let pipeline = &run.settings.pinned.pipeline;
    print(&format!(
        "Wrote {0}. Replay it in a new project with:\n  pipe run {pipeline} --scenario {0} --project NEW\n",
        file.display()
    ))
    .map(|()| ExitCode::SUCCESS)
}
