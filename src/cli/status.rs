//! `pipe status`.

use std::fmt::Write;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::Context;
use super::check::print;
use crate::event::Outcome;
use crate::journal::{Reader, Run, Store};
use crate::machine::Stage;
use crate::pipeline::ROOT;
use crate::report::{Lines, Live, Standing, money, span};
use crate::text::plain;

const LAST_LINES: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let store = Store::find(&context.project())?;
    let mut run = store.run(None)?;
    let standing = Standing::of(&mut run)?;
    if args.json {
        return print(&format!("{}\n", serde_json::to_string(&standing)?)).map(|()| ExitCode::SUCCESS);
    }
    let mut text = plain(&summary(&run, &standing));
    let (mut lines, mut log) = (Lines::new(&run.program), Vec::new());
    for record in Reader::near(&run.journal(), run.offset, 1 << 17)? {
        let record = record?;
        log.extend(if record.seq <= run.state.seq { lines.format(&record) } else { Vec::new() });
    }
    log[log.len().saturating_sub(LAST_LINES)..].iter().for_each(|line| text += &format!("\n{line}"));
    let _ = std::io::Write::write_all(&mut anstream::stdout(), (text + "\n").as_bytes());
    if standing.live && std::io::stdout().is_terminal() {
        let mut live = Live::new(&run.program, false);
        follow(&mut run, |record, state| live.show(record, state))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Hands on each new record until the run halts or its engine is gone.
pub fn follow(run: &mut Run, mut each: impl FnMut(&crate::event::Record, &crate::machine::State)) -> Result<()> {
    loop {
        let held = run.store.is_held();
        run.catch_up(&mut each)?;
        if run.state.finished.is_some() {
            return Ok(());
        }
        if !held {
            anstream::eprintln!("The engine has crashed or was killed. `pipe resume` goes on from here.");
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn summary(run: &Run, standing: &Standing) -> String {
    let (program, state) = (&run.program, &run.state);
    let how = match standing.outcome {
        Some(outcome) => {
            format!("{outcome}{}", standing.reason.lines().next().map(|line| format!(": {line}")).unwrap_or_default())
        }
        None => "running".to_owned(),
    };
    let phases = program[ROOT].phases.iter().zip(&state.main.stack[0].frame.counters);
    let capped = phases.filter_map(|(phase, counters)| {
        Some(format!(", {} {} of {}", phase.names[0], counters.spent, phase.max_cycles?))
    });
    let path: Vec<&str> = state.main.stack.iter().map(|level| level.name(program)).collect();
    let workers: Vec<String> = state
        .workers
        .iter()
        .map(|(task, lane)| match &lane.stack[..] {
            [level]
                if level
                    .step
                    .as_ref()
                    .is_some_and(|step| matches!(step.stage, Stage::Finished | Stage::Queued | Stage::Merged)) =>
            {
                format!("{task} in the merge queue")
            }
            _ => format!("{task} in {}", lane.top().name(program)),
        })
        .collect();
    let limit = program.limits.time.map(|time| format!(" of {}", span(time))).unwrap_or_default();
    let unseen = if state.priced && state.unpriced { " (and some that is unknown)" } else { "" };
    let rows = [
        ("run", format!("{} of {}", run.id, program[ROOT].name)),
        ("state", if standing.crashed { format!("crashed: {}", standing.reason) } else { how }),
        ("scenario", state.scenario.as_ref().map(|name| format!("{name} stands in for the agent")).unwrap_or_default()),
        (
            "sandbox",
            if standing.live {
                run.host.label.clone()
            } else {
                run.host.sandbox.map(|kind| kind.to_string()).unwrap_or_default()
            },
        ),
        ("phase", path.join(" > ")),
        ("workers", workers.join(", ")),
        ("cycles", format!("{} of {}{}", state.cycles, program.limits.cycles, capped.collect::<String>())),
        ("cost", format!("{}{unseen} of {}", money(state.cost_usd()), money(Some(program.limits.cost_usd)))),
        ("time", format!("{}{limit}", span(Duration::from_secs_f64(standing.seconds)))),
        ("open tasks", standing.open_tasks.to_string()),
        (
            "waits until",
            standing.waiting_until.map(|until| until.strftime("%F %T UTC").to_string()).unwrap_or_default(),
        ),
    ];
    rows.iter().filter(|(_, value)| !value.is_empty()).fold(String::new(), |mut text, (name, value)| {
        let _ = writeln!(text, "{name:<12}{value}");
        text
    })
}

/// The last lines of a session: its time, and what the user can do next.
pub fn closing(run: &Run, outcome: Outcome) -> String {
    let next = match outcome {
        Outcome::Success => "",
        _ if run.state.question(&run.program).is_some() => "",
        Outcome::Limit => " · `pipe resume` with a higher -n, --max-cost or --set goes on",
        Outcome::Stuck => " · `pipe say TEXT` gives a hint, and `pipe resume` goes on",
        _ => " · `pipe resume` goes on",
    };
    format!("{:11}time {}{next}\n", "", span(run.state.elapsed))
}
