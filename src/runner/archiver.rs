//! Commits trajectories to `pipe/runs` on a thread of its own, so that no step waits for it.

use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::journal::{self, Store};
use crate::project::Archive;
use crate::redact::Redactor;

/// Steps that finish within this of each other share a commit.
const PAUSE: Duration = Duration::from_secs(1);

pub struct Archiver {
    wake: SyncSender<()>,
    closing: mpsc::Sender<()>,
    thread: JoinHandle<Result<()>>,
}

impl Archiver {
    /// `done` is called after each commit.
    pub fn start(
        store: Store,
        run: String,
        archive: Archive,
        redactor: Redactor,
        done: impl Fn() + Send + 'static,
    ) -> Self {
        let ((wake, woken), (closing, closed)) = (mpsc::sync_channel(1), mpsc::channel());
        let thread = std::thread::spawn(move || {
            let commit = || journal::archive(&store, &run, &archive, &redactor);
            while woken.recv().is_ok() && closed.try_recv() == Err(mpsc::TryRecvError::Empty) {
                // What fails now is tried again with the next step, and last of all below.
                commit().map_or_else(|error| tracing::warn!("{error:#}"), |()| done());
                if closed.recv_timeout(PAUSE) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
            commit().context("cannot commit the run's record to pipe/runs")
        });
        Self { wake, closing, thread }
    }

    /// Asks for a commit soon. It never blocks.
    pub fn waker(&self) -> impl Fn() + Send + use<> {
        let wake = self.wake.clone();
        move || _ = wake.try_send(())
    }

    pub fn finish(self) -> Result<()> {
        drop(self.closing);
        let _ = self.wake.try_send(());
        self.thread.join().map_err(|_| anyhow!("the thread that commits to pipe/runs panicked"))?
    }
}
