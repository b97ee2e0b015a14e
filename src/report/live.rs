//! Prints a run as it happens: as JSON, as plain lines, or with a line of progress for each worker.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::lines::{Lines, activity_text, money, one_line};
use crate::event::{Event, Record, StepKind};
use crate::machine::State;
use crate::pipeline::Program;

pub enum Live {
    Json,
    Plain(Lines),
    Terminal { lines: Lines, area: MultiProgress, bars: BTreeMap<Option<String>, (ProgressBar, String)> },
}

impl Live {
    pub fn new(program: &Program, json: bool) -> Self {
        match (json, std::io::stdout().is_terminal()) {
            (true, _) => Self::Json,
            (false, false) => Self::Plain(Lines::new(program)),
            (false, true) => Self::Terminal {
                lines: Lines::new(program),
                area: MultiProgress::with_draw_target(ProgressDrawTarget::stdout()),
                bars: BTreeMap::new(),
            },
        }
    }

    /// A closed pipe or terminal is no reason to end a run, so failures to print are let go.
    pub fn show(&mut self, record: &Record, state: &State) {
        let print = |lines: Vec<String>| {
            if !lines.is_empty() {
                let _ = anstream::stdout().write_all((lines.join("\n") + "\n").as_bytes());
            }
        };
        match self {
            Self::Json => {
                let _ = writeln!(std::io::stdout(), "{}", serde_json::to_string(record).unwrap_or_default());
            }
            Self::Plain(lines) => print(lines.format(record)),
            Self::Terminal { lines, area, bars } => {
                match &record.event {
                    Event::StepStarted { kind: StepKind::Ask | StepKind::Batch | StepKind::Pipeline, .. } => {}
                    Event::StepStarted { phase, .. } => {
                        drop(bars.insert(record.task.clone(), (bar(area), phase.clone())))
                    }
                    Event::StepFinished { .. } | Event::TaskFinished { .. } => drop(bars.remove(&record.task)),
                    Event::RunFinished { .. } => bars.clear(),
                    // A resumed or followed step began before this view did.
                    Event::Activity { .. } => {
                        _ = bars.entry(record.task.clone()).or_insert_with(|| (bar(area), String::new()))
                    }
                    _ => {}
                }
                if let Some((bar, phase)) = bars.get(&record.task) {
                    let name = record.task.as_ref().map_or_else(|| phase.clone(), |task| format!("[{task}] {phase}"));
                    let cost =
                        state.cost_usd().map(|usd| format!(" · {} so far", money(Some(usd)))).unwrap_or_default();
                    bar.set_prefix(one_line(&format!("{name}{cost}")) + " ·");
                    match &record.event {
                        Event::Activity { activity, .. } => return bar.set_message(activity_text(activity)),
                        Event::Inspected { .. } => bar.set_message("checking"),
                        Event::Waiting { .. } => bar.set_message("waiting"),
                        Event::AttemptStarted { .. } => bar.set_message(""),
                        _ => {}
                    }
                }
                area.suspend(|| print(lines.format(record)));
            }
        }
    }
}

/// It clears its line when dropped.
fn bar(area: &MultiProgress) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:>4} {prefix:.bold} {wide_msg:.dim}")
        .expect("a valid template");
    let bar = area.add(ProgressBar::new_spinner().with_style(style));
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}
