//! How a run stands, as `pipe status --json` and the web page give it.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::event::{Event, Outcome, Record, StepKind};
use crate::journal::{Reader, Run};
use crate::pipeline::ROOT;

#[derive(Debug, Serialize)]
pub struct Standing {
    pub run: String,
    pub pipeline: String,
    /// `None` only while it runs. A run whose engine died has `failed`, and is `crashed`.
    pub outcome: Option<Outcome>,
    pub live: bool,
    pub crashed: bool,
    pub reason: String,
    pub phase: String,
    pub cycles: u32,
    pub cost_usd: Option<f64>,
    pub seconds: f64,
    pub open_tasks: u32,
    pub url: Option<String>,
    pub waiting_until: Option<Timestamp>,
    pub question: Option<String>,
    pub choices: Vec<String>,
}

impl Standing {
    pub fn of(run: &mut Run) -> Result<Self> {
        // In this order, or a run that has just finished would look crashed.
        let held = run.store.is_held() && run.store.runs().last() == Some(&run.id);
        run.catch_up(|_, _| {})?;
        let (program, state) = (&run.program, &run.state);
        let (live, crashed) = (state.finished.is_none() && held, state.finished.is_none() && !held);
        let (outcome, reason) = match &state.finished {
            Some(finish) => (Some(finish.outcome), finish.reason.clone()),
            None if crashed => {
                (Some(Outcome::Failed), "the engine crashed or was killed; `pipe resume` goes on".to_owned())
            }
            None => (None, String::new()),
        };
        let since: Duration =
            Timestamp::now().duration_since(state.now).try_into().ok().filter(|_| live).unwrap_or_default();
        let lanes = state.workers.values().chain([&state.main]);
        let (question, choices) = state.question(program).unzip();
        Ok(Self {
            run: run.id.clone(),
            pipeline: program[ROOT].name.clone(),
            outcome,
            live,
            crashed,
            reason,
            phase: state.phase(program).to_owned(),
            cycles: state.cycles,
            cost_usd: state.cost_usd(),
            seconds: (state.elapsed + since).as_secs_f64(),
            open_tasks: state.open_tasks(),
            url: state.main.outputs.get("url").cloned(),
            waiting_until: lanes.filter_map(|lane| lane.top().step.as_ref()?.not_before).max().filter(|_| live),
            question: question.map(str::to_owned),
            choices: choices.unwrap_or_default().to_vec(),
        })
    }
}

/// What one role's agent has taken in a run, failed and rewound attempts included.
#[derive(Debug, Default, Serialize)]
pub struct Share {
    pub steps: u32,
    pub seconds: f64,
    pub cost_usd: Option<f64>,
}

pub fn by_role(run: &Run) -> Result<BTreeMap<String, Share>> {
    let mut shares: BTreeMap<String, Share> = BTreeMap::new();
    // By step: its role, its attempt's last sign of life, and that attempt's cost so far.
    let mut steps: BTreeMap<u32, (String, Timestamp, f64)> = BTreeMap::new();
    for record in Reader::open(&run.journal(), 0)? {
        let Record { event, at, .. } = record?;
        let (step, cost_usd) = match event {
            Event::StepStarted { step, kind: StepKind::Agent, what, .. } => {
                shares.entry(what.clone()).or_default().steps += 1;
                steps.insert(step, (what, at, 0.0));
                continue;
            }
            Event::AttemptStarted { step, .. } => {
                steps.entry(step).and_modify(|(_, last, cost)| (*last, *cost) = (at, 0.0));
                continue;
            }
            Event::Activity { step, .. } => (step, None),
            Event::Spent { step, cost_usd } => (step, Some(cost_usd)),
            Event::AttemptFinished { step, report, .. } => (step, report.cost_usd),
            _ => continue,
        };
        let Some((role, last, counted)) = steps.get_mut(&step) else { continue };
        let share = shares.entry(role.clone()).or_default();
        share.seconds += at.duration_since(std::mem::replace(last, at)).as_secs_f64();
        if let Some(total) = cost_usd {
            *share.cost_usd.get_or_insert(0.0) += total - std::mem::replace(counted, total);
        }
    }
    Ok(shares)
}
