//! Takes a run back to just after one of its cycles. A new commit does it, so nothing is lost and no push is forced.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::ledger::{Ledger, Observer};
use super::open::{own_files, put_away, redactor, take_over};
use crate::env::Env;
use crate::event::{Event, Outcome, Record};
use crate::journal::{self, Run, Store};
use crate::machine::{self, State};
use crate::project::{Branches, Project};

pub fn rewind(folder: &Path, cycle: u32, env: &Env, observer: Observer) -> Result<()> {
    let (store, _lock) = Store::hold(folder)?;
    let run = store.run(None)?;
    let (to, target) = after_cycle(&run, cycle)?;
    let (project, own) = (Project::open(folder)?, own_files(&run.program, folder)?);
    let (branches, redactor) = (Branches::from(env, run.settings.branch.as_deref())?, redactor(&run.program, env));
    project.vet(&branches, &own, store.is_unsettled())?;
    let mut tree = take_over(&project, &branches, &own, &run.program, env)?;
    put_away(&run, &project, &mut tree, env)?;
    let before = tree.head();
    let commit = tree.rewind(&target, &format!("Rewind to cycle {cycle}"))?;

    let (id, ledger) = (run.id.clone(), Ledger::new(run, redactor.clone(), observer));
    ledger.record(None, Event::Rewound { cycle, to, commit })?;
    let reason = format!("what came later is in commit {before:.7}");
    ledger.record(None, ledger.read(|run| machine::finish(&run.program, &run.state, Outcome::Stopped, reason)))?;
    journal::archive(&store, &id, &project.archive()?, &redactor)
}

/// The record after which the cycle is over and routed, and the commit there. Cycle 0 is the run's start.
fn after_cycle(run: &Run, cycle: u32) -> Result<(u64, String)> {
    let (mut state, mut found) = (State::default(), None);
    let mut records = run.history()?.into_iter().peekable();
    while let Some(record) = records.next() {
        state.apply(&run.program, &record)?;
        let ends_it = match record.event {
            Event::RunStarted { .. } => cycle == 0,
            Event::StepFinished { cycle: own, ref role, .. } => own == cycle && role.is_some(),
            _ => false,
        };
        let batch_over =
            matches!(record.event, Event::StepFinished { .. }) && record.task.is_none() && found == Some(false);
        if ends_it && record.task.is_some() {
            found = Some(false);
        } else if ends_it || batch_over {
            ensure!(
                state.cycles == cycle,
                "cycle {cycle} is inside a batch of tasks, which can only be undone whole; its last cycle is {}",
                state.cycles
            );
            let routed = |record: &Record| matches!(record.event, Event::Routed { .. });
            let last = std::iter::from_fn(|| records.next_if(routed)).last().unwrap_or(record);
            return Ok((last.seq, state.main.head));
        }
    }
    ensure!(
        found.is_none(),
        "cycle {cycle} is inside a batch of tasks that has not finished; rewind to a cycle before it"
    );
    None.with_context(|| {
        format!("cycle {cycle} has not finished in run {}, which has had {} cycles", run.id, state.cycles)
    })
}
