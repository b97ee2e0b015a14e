//! Drives one lane: asks the machine what is next, and does it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Result;

use super::desk::Desk;
use super::{Halt, Runner};
use crate::event::{Event, Outcome, StepKind};
use crate::journal::Message;
use crate::machine::Command;
use crate::prompt;

impl Runner {
    /// Drives the run's own lane until it halts.
    pub(super) async fn drive_main(self: &Arc<Self>, desk: &mut Desk) -> Halt {
        let mut pool = super::tasks::Pool::default();
        let halt = loop {
            let done = match self.next(desk).await {
                Ok(Command::Survey) => self.survey(desk),
                Ok(Command::Dispatch { task, event }) => self.ledger.record(Some(&task), event).map_err(Halt::from),
                Ok(Command::AwaitTasks) => pool.advance(self).await,
                Ok(command) => {
                    pool.close(self, desk).await;
                    self.perform(desk, command).await
                }
                Err(halt) => Err(halt),
            };
            if let Err(halt) = done {
                break halt;
            }
        };
        pool.drain(self).await;
        halt
    }

    /// The lane's next command that has an effect. `Command::Record` comes back only as the end of a task.
    pub(super) async fn next(&self, desk: &Desk) -> Result<Command, Halt> {
        let mut cleared = false;
        loop {
            let allow = |event: &Event| match event {
                Event::StepStarted { .. } => cleared,
                Event::TaskFinished { .. } => false,
                _ => true,
            };
            match self.ledger.next(desk.task(), allow)? {
                None => cleared = false,
                Some(Command::Record(event @ Event::StepStarted { .. })) => {
                    self.before_step(desk, &event).await?;
                    cleared = true;
                }
                // What has been paid for is always inspected, and what has been checked is always committed.
                Some(
                    Command::Attempt { .. }
                    | Command::Check(_)
                    | Command::Dispatch { .. }
                    | Command::Merge
                    | Command::Prepare,
                ) if self.stop.is_cancelled() => {
                    return Err(Halt::stopped("stopped in mid-step; its partial work is kept"));
                }
                Some(Command::Halt { outcome, reason }) => return Err(Halt { outcome, reason }),
                Some(command) => return Ok(command),
            }
        }
    }

    async fn before_step(&self, desk: &Desk, step: &Event) -> Result<(), Halt> {
        self.read_inbox()?;
        if self.stop.is_cancelled() || self.stop_after_step.load(Ordering::Relaxed) {
            return Err(Halt::stopped("stopped between steps"));
        }
        let acts =
            !matches!(step, Event::StepStarted { kind: StepKind::Ask | StepKind::Pipeline | StepKind::Batch, .. });
        if self.options.confirm && acts {
            let agreed = self.confirm(desk, step).await?;
            self.keep_edits(desk)?;
            if !agreed {
                return Err(Halt::stopped("the next step was declined"));
            }
        }
        if desk.task.is_none() {
            self.take_in_pushes(desk).await?;
        }
        Ok(())
    }

    /// Merges what a person has pushed to the work branch, and records it or their edits.
    async fn take_in_pushes(&self, desk: &Desk) -> Result<(), Halt> {
        let pause = self.release.sync(&mut *self.tree.lock().await).await?;
        if let Some(reason) = pause {
            return Err(Halt { outcome: Outcome::Paused, reason });
        }
        let commit = desk.git(|tree| tree.head());
        if self.ledger.lane(None, |lane| lane.head != commit) {
            self.ledger.record(None, Event::Pulled { commit, view: self.view(desk)? })?;
        }
        Ok(())
    }

    /// The commands that any lane may be given.
    pub(super) async fn perform(&self, desk: &mut Desk, command: Command) -> Result<(), Halt> {
        match command {
            Command::Attempt { not_before } => self.attempt(desk, not_before).await?,
            Command::Inspect => self.inspect(desk)?,
            Command::Check(checks) => self.check(desk, &checks).await?,
            Command::Commit { phase } => self.commit(desk, &phase)?,
            Command::Include(pipeline) => {
                let inputs = self.arguments(desk)?;
                self.ledger.record(
                    desk.task(),
                    Event::PipelineStarted { pipeline: self.program[pipeline].name.clone(), inputs },
                )?;
            }
            other => unreachable!("{other:?} is its lane's own"),
        }
        Ok(())
    }

    pub(super) fn arguments(&self, desk: &Desk) -> Result<crate::release::With> {
        let task = desk.task().map(|task| desk.knowledge().task(task)).transpose()?.unwrap_or_default();
        self.ledger.lane(desk.task(), |lane| prompt::arguments(&lane.top().phase(&self.program).with, lane, &task))
    }

    fn survey(&self, desk: &Desk) -> Result<(), Halt> {
        Ok(self.ledger.record(None, Event::BatchStarted { tasks: desk.knowledge().open_tasks()? })?)
    }

    /// Acts on what other `pipe` commands have asked. An answer waits for its question.
    pub(super) fn read_inbox(&self) -> Result<()> {
        let _one_reader = super::lock(&self.person.inbox);
        self.store.receive(|message| {
            match message {
                Message::Stop => self.stop.cancel(),
                Message::StopAfterStep => self.stop_after_step.store(true, Ordering::Relaxed),
                // Before the session's first record and after its last, a note waits.
                Message::Say(_) if !self.ledger.is_open() => return Ok(false),
                Message::Say(text) => self.ledger.record(None, Event::Said { text })?,
                Message::Answer(_) => return Ok(false),
            }
            Ok(true)
        })
    }
}
