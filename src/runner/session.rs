//! One session of a run: from its start or resume to its halt.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::assemble::Opening;
use super::desk::Desk;
use super::ledger::Observer;
use super::open::Options;
use super::{Archiver, Halt, Recording, Runner};
use crate::event::{Event, FORMAT, Outcome};
use crate::journal::Lock;
use crate::machine;
use crate::pipeline::{Entry, ROOT};
use crate::project::Tree;

/// `begins` is a new run's first phase, and whether it is a single role's. An `Err` means that the session never began.
pub async fn run(
    opening: Opening,
    begins: Option<(Entry, bool)>,
    lock: Lock,
    options: Options,
    observer: Observer,
) -> Result<Outcome> {
    let (runner, archiver) = Runner::assemble(opening, options, observer)?;
    let signals = stop_on_signals(runner.stop.clone())?;
    let mut desk = Desk::new(runner.tree.clone(), runner.spec.clone());
    let inbox = runner.watch_inbox();
    if let Err(error) = runner.begin(&mut desk, begins).await {
        desk.close().await;
        return if runner.stop.is_cancelled() { Ok(Outcome::Stopped) } else { Err(error) };
    }
    let halt = runner.drive_main(&mut desk).await;
    inbox.abort();
    let _ = inbox.await;
    lock.announce_release();
    let outcome = runner.end(&mut desk, halt, archiver).await;
    drop(lock);
    runner.serve(outcome).await;
    signals.abort();
    if let Some(runner) = Arc::into_inner(runner) {
        runner.release.stop().await;
    }
    Ok(outcome)
}

impl Runner {
    /// Starts the sandbox, and only then records that the session has begun.
    async fn begin(&self, desk: &mut Desk, begins: Option<(Entry, bool)>) -> Result<()> {
        self.store.set_unsettled(true)?;
        let set_up = async {
            desk.start().await?;
            if begins.is_some() { desk.set_up(self).await } else { desk.set_up_again(self).await }
        }
        .await;
        // A step in flight is inspected later, and until then its changes are neither read nor committed.
        let (in_flight, jobs, old_view) = self.ledger.state(|state| {
            let step = state.main.stack.last().and_then(|level| level.step.as_ref());
            (step.is_some_and(machine::Step::owns_changes), state.jobs, state.main.view.clone())
        });
        if !in_flight {
            self.commit_setup(desk)?;
        }
        let dirty = desk.git(Tree::is_dirty)?;
        if let Err(error) = set_up {
            self.store.set_unsettled(dirty)?;
            return Err(error);
        }
        let view = if dirty { old_view } else { self.view(desk)? };
        let (commit, jobs) = (desk.git(|tree| tree.head()), self.options.jobs.unwrap_or(jobs).max(1));
        self.ledger.save(desk.label())?;
        let event = match begins {
            Some((at, single)) => Event::RunStarted {
                format: FORMAT,
                run: self.id.clone(),
                pipeline: self.program[ROOT].name.clone(),
                phase: self.program[ROOT].name_of(at).to_owned(),
                scenario: self.recording.as_ref().map(Recording::name),
                single,
                jobs,
                commit,
                view,
            },
            None => Event::RunResumed { jobs, commit, view },
        };
        self.ledger.record(None, event)?;
        // An embedded deployment ended with the last session, and the steps that follow it expect it to answer.
        if let Some(url) = self.ledger.lane(None, |lane| lane.outputs.get("url").cloned()) {
            self.release.revive(&self.program, &url, &self.stop).await;
        }
        for name in self.redactor.too_short() {
            self.ledger.notice(
                None,
                true,
                format!("the secret {name} is too short to tell from ordinary text, so it is not redacted"),
            );
        }
        Ok(())
    }

    /// Leaves nothing uncommitted or running, and records the outcome. Work that is not safe is no success.
    async fn end(&self, desk: &mut Desk, mut halt: Halt, archiver: Archiver) -> Outcome {
        if halt.outcome == Outcome::Success {
            halt = self.promote_if_ready(desk).await.err().unwrap_or(halt);
        }
        let mut amend = |outcome: Outcome, error: anyhow::Error| match halt.outcome {
            Outcome::Success => halt = Halt { outcome, reason: format!("{error:#}") },
            _ => self.ledger.notice(None, true, format!("{error:#}")),
        };
        desk.close().await;
        if let Err(error) = self.keep_partial_work(desk).and_then(|()| self.store.set_unsettled(false)) {
            amend(Outcome::Failed, error);
        }
        if let Err(error) = self.release.finish().await {
            amend(Outcome::Paused, error);
        }
        let Halt { mut outcome, mut reason } = halt;
        let blockers = desk.knowledge().blockers().unwrap_or_default();
        if outcome == Outcome::Failed && !blockers.is_empty() {
            reason = format!("Blockers:\n- {}\n{reason}", blockers.join("\n- "));
        }
        let finish =
            |outcome, reason| self.ledger.state(|state| machine::finish(&self.program, state, outcome, reason));
        if let Err(error) = self.ledger.record(None, finish(outcome, reason)) {
            outcome = Outcome::Failed;
            self.ledger.show_unrecorded(finish(outcome, format!("{error:#}")));
        }
        let archived = tokio::task::block_in_place(|| archiver.finish());
        if let Err(error) = archived.and(self.release.finish().await) {
            self.ledger.notice(None, true, format!("warning: {error:#}"));
        }
        self.notifier.finish().await;
        outcome
    }

    async fn serve(&self, outcome: Outcome) {
        let Some(port) = self.release.preview_port().filter(|_| outcome == Outcome::Success) else { return };
        if !self.options.serve {
            return anstream::eprintln!("That address lasted as long as the run. `pipe preview` serves the app again.");
        }
        anstream::eprintln!("Serving the app at http://127.0.0.1:{port} until Ctrl+C.");
        if let Some(ended) = self.stop.run_until_cancelled(self.release.preview_ended()).await {
            anstream::eprintln!("{ended}");
        }
    }

    fn watch_inbox(self: &Arc<Self>) -> AbortOnDropHandle<()> {
        let runner = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_millis(50)).await;
                runner.read_inbox().unwrap_or_else(|error| tracing::warn!("{error:#}"));
            }
        }))
    }
}

/// Ctrl+C, SIGTERM and a closed terminal all cancel `stop`.
pub fn stop_on_signals(stop: CancellationToken) -> Result<AbortOnDropHandle<()>> {
    let mut signals =
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?];
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
        stop.cancel();
    })))
}
