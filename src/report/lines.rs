//! Turns records into the lines of a run's log. They carry colours, which `anstream` drops where they do not belong.

use std::collections::BTreeMap;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::event::{Activity, CheckResult, Ending, Event, Outcome, Record, Report, Rule, StepKind};
use crate::pipeline::Program;
use crate::text::{clip, plain};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default();
const BAD: Style = AnsiColor::Red.on_default();
const WARN: Style = AnsiColor::Yellow.on_default();
const WIDTH: usize = 200;

pub struct Lines {
    most_cycles: u32,
    /// With a zone, each step shows the time of day.
    zone: Option<TimeZone>,
    started: BTreeMap<u32, (Timestamp, StepKind)>,
    /// The last text that was shown as an activity, which a short final message would only repeat.
    said: String,
}

impl Lines {
    pub fn new(program: &Program) -> Self {
        Self { zone: Some(TimeZone::system()), ..Self::timeless(program) }
    }

    pub fn timeless(program: &Program) -> Self {
        Self { most_cycles: program.limits.cycles, zone: None, started: BTreeMap::new(), said: String::new() }
    }

    pub fn format(&mut self, record: &Record) -> Vec<String> {
        let (heading, details) = self.parts(record);
        let task = record.task.as_ref().map(|task| format!("[{}] ", one_line(task))).unwrap_or_default();
        let time = self
            .zone
            .as_ref()
            .map(|zone| format!("{} ", record.at.to_zoned_datetime(zone.clone()).strftime("%T")))
            .unwrap_or_default();
        let heading = heading.map(|text| format!("{DIM}{time}{DIM:#}{task}{text}"));
        heading.into_iter().chain(details.iter().map(|text| format!("{:1$}{task}  {text}", "", time.len()))).collect()
    }

    /// A line that stands out, and lines set in beneath it.
    fn parts(&mut self, record: &Record) -> (Option<String>, Vec<String>) {
        let heading = |style: Style, text: String| (Some(paint(style, &text)), Vec::new());
        let detail = |style: Style, text: String| (None, vec![paint(style, &text)]);
        match &record.event {
            Event::RunStarted { run, pipeline, scenario, .. } => {
                let recording = scenario.iter().map(|name| {
                    paint(WARN, &format!("This is a recording: the scenario {name} stands in for the agent."))
                });
                (Some(paint(BOLD, &format!("{pipeline}, run {run}"))), recording.collect())
            }
            Event::RunResumed { .. } => heading(BOLD, "resumed".to_owned()),
            Event::Pulled { commit, .. } => detail(DIM, format!("took in a person's changes: commit {commit:.7}")),
            Event::Rewound { cycle, .. } => heading(BOLD, format!("rewound to cycle {cycle}")),
            Event::StepStarted { step, cycle, phase, kind, what, .. } => {
                self.started.insert(*step, (record.at, *kind));
                heading(BOLD, self.title(*cycle, phase, *kind, what))
            }
            Event::AttemptStarted { attempt: attempt @ 2.., .. } => detail(WARN, format!("attempt {attempt}")),
            Event::Activity { activity, .. } => {
                self.said = activity_text(activity);
                detail(DIM, self.said.clone())
            }
            Event::AttemptFinished { report, .. }
                if report.ending == Ending::Done && report.message.trim() == std::mem::take(&mut self.said) =>
            {
                (None, Vec::new())
            }
            Event::AttemptFinished { report, .. } => (None, attempt(report)),
            Event::Waiting { until, usage_limit, .. } => {
                let wait = span(until.duration_since(record.at).try_into().unwrap_or_default());
                let until = until.to_zoned_datetime(self.zone.clone().unwrap_or(TimeZone::UTC)).strftime("%F %T %Z");
                detail(
                    WARN,
                    if *usage_limit {
                        format!("usage limit: waiting until {until} ({wait})")
                    } else {
                        format!("retrying in {wait}")
                    },
                )
            }
            Event::OutOfOrder { violations, .. } => (
                None,
                violations
                    .iter()
                    .take(10)
                    .map(|one| paint(WARN, &format!("restored {}: {}", one.path, one.reason)))
                    .collect(),
            ),
            Event::Inspected { claim, .. } if !claim.is_empty() => detail(DIM, format!("claims `{claim}`")),
            Event::CheckFinished { name, result, .. } => match result {
                CheckResult::Passed => detail(GOOD, format!("✓ {name}")),
                CheckResult::Cached => detail(GOOD, format!("✓ {name} (passed before on this tree)")),
                CheckResult::LeftOut(probe) => {
                    detail(WARN, format!("– {name} is left out of this recording, since this failed: {probe}"))
                }
                CheckResult::Failed(output) => {
                    (None, [paint(BAD, &format!("✗ {name}"))].into_iter().chain(last_lines(output, 8)).collect())
                }
            },
            Event::StepFinished { step, role, cost_usd, commit, .. } => {
                let started = self.started.remove(step);
                if self.zone.is_none() || matches!(started, Some((_, StepKind::Pipeline))) {
                    return (None, Vec::new());
                }
                let time = started.map(|(at, _)| span(record.at.duration_since(at).try_into().unwrap_or_default()));
                let cost =
                    role.as_ref().map(|_| cost_usd.map_or_else(|| "cost unknown".to_owned(), |usd| money(Some(usd))));
                let commit = commit.as_ref().map(|commit| format!("commit {commit:.7}"));
                detail(DIM, [time, cost, commit].into_iter().flatten().collect::<Vec<_>>().join(" · "))
            }
            Event::Routed { rule: Rule::SentBack, reason, .. } => detail(WARN, format!("↺ sent back: {reason}")),
            Event::Routed { to, reason, .. } if reason.is_empty() => detail(Style::new(), format!("→ {to}")),
            Event::Routed { to, reason, .. } => detail(Style::new(), format!("→ {to} ({reason})")),
            Event::PipelineFinished { pipeline, ok: true, reason } if reason.is_empty() => {
                detail(GOOD, format!("✓ {pipeline} succeeded"))
            }
            Event::PipelineFinished { ok: true, reason, .. } => detail(DIM, reason.clone()),
            Event::PipelineFinished { pipeline, .. } => detail(BAD, format!("✗ {pipeline} failed")),
            Event::BatchStarted { tasks } => detail(DIM, format!("open tasks: {}", tasks.len())),
            Event::BatchFinished { ok: false, reason } => (None, first_lines(BAD, reason, 10)),
            Event::TaskStarted { title, .. } => heading(Style::new(), title.clone()),
            Event::Merged { conflicts: Some(_), .. } => detail(WARN, "the merge has conflicts".to_owned()),
            Event::TaskFinished { ok: true, .. } => heading(GOOD, "✓ merged".to_owned()),
            Event::TaskFinished { reason, .. } => {
                (Some(paint(BAD, "✗ failed, and stays open")), first_lines(DIM, reason, 5))
            }
            Event::Said { text } => detail(Style::new(), format!("noted for the next prompt: {text}")),
            Event::Notice { warning, message } => (None, first_lines(if *warning { WARN } else { DIM }, message, 10)),
            Event::RunFinished { outcome, phase, cycles, cost_usd, open_tasks, reason, url } => {
                let style = match outcome {
                    Outcome::Success => GOOD,
                    Outcome::Paused | Outcome::Stopped => WARN,
                    _ => BAD,
                };
                let mut lines = first_lines(Style::new(), reason, 30);
                lines.push(format!(
                    "cycles {cycles} of {} · cost {} · open tasks {open_tasks}",
                    self.most_cycles,
                    money(*cost_usd)
                ));
                lines.extend(url.iter().map(|url| paint(BOLD, &format!("app: {url}"))));
                (Some(paint(style.bold(), &format!("{outcome} at `{phase}`"))), lines)
            }
            _ => (None, Vec::new()),
        }
    }

    pub fn title(&self, cycle: u32, phase: &str, kind: StepKind, what: &str) -> String {
        match kind {
            StepKind::Agent => format!("cycle {cycle} of {}: {phase} → {what}", self.most_cycles),
            StepKind::Command => format!("{phase} → run {}", crate::text::one_line(what, 80)),
            StepKind::Action => format!("{phase} → {what}"),
            StepKind::Ask => format!("{phase} → ask: {what}"),
            StepKind::Pipeline => format!("{phase} → pipeline {what}"),
            StepKind::Batch => format!("{phase} → {what}, for each task"),
        }
    }
}

fn attempt(report: &Report) -> Vec<String> {
    let (style, label) = match report.ending {
        Ending::Done => return first_lines(Style::new(), &report.message, 3),
        Ending::Failed => (BAD, "✗ failed"),
        Ending::OutOfTurns => (WARN, "ran out of turns"),
        Ending::Fault => (WARN, "passing fault"),
        Ending::Interrupted => (WARN, "interrupted"),
        // The run's last lines, or the wait that follows, give the reason.
        Ending::Fatal | Ending::OutOfBudget | Ending::NeedsPerson | Ending::UsageLimit { .. } => return Vec::new(),
    };
    [paint(style, label)].into_iter().chain(last_lines(&report.message, 8)).collect()
}

pub(super) fn activity_text(activity: &Activity) -> String {
    one_line(&match activity {
        Activity::Text(text) => text.clone(),
        Activity::Tool { name, detail } => format!("{name} {detail}"),
    })
}

/// Every text passes through here, so none can steer the terminal.
fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", clip(&plain(text).replace('\n', " "), 2 * WIDTH))
}

pub(super) fn one_line(text: &str) -> String {
    crate::text::one_line(text, WIDTH)
}

fn first_lines(style: Style, text: &str, most: usize) -> Vec<String> {
    text.lines().filter(|line| !line.trim().is_empty()).take(most).map(|line| paint(style, line)).collect()
}

fn last_lines(text: &str, most: usize) -> Vec<String> {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(most)..].iter().map(|line| paint(DIM, &format!("  {line}"))).collect()
}

pub fn money(usd: Option<f64>) -> String {
    usd.map_or_else(|| "unknown".to_owned(), |usd| format!("${usd:.2}"))
}

/// A length of time, in its two largest units.
pub fn span(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.1}s", time.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}
