//! The loop that joins the machine to the world: decide, record the intent, act, record the result.

mod archiver;
mod assemble;
mod attempt;
mod checks;
pub mod commits;
mod desk;
mod export;
mod lane;
mod ledger;
mod notify;
mod open;
mod person;
mod ready;
mod recording;
mod rewind;
mod session;
mod settle;
mod start;
mod tasks;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use self::archiver::Archiver;
pub use self::attempt::surroundings;
pub use self::export::export;
pub use self::ledger::Observer;
pub use self::open::{Options, own_files, protected, redactor, secrets, take_over};
pub use self::recording::Recording;
pub use self::rewind::rewind;
pub use self::session::stop_on_signals;
pub use self::start::{Choices, Start, resume, run};
use crate::event::Outcome;
use crate::journal::{Settings, Store};
use crate::pipeline::Program;
use crate::project::Tree;
use crate::redact::Redactor;
use crate::release::Release;
use crate::sandbox;

/// What the lanes of one session share.
struct Runner {
    id: String,
    program: Program,
    settings: Settings,
    store: Store,
    options: Options,
    ledger: Arc<ledger::Ledger>,
    redactor: Redactor,
    secrets: Vec<(String, String)>,
    /// The dotted paths into the knowledge that conditions mention.
    watched: Vec<String>,
    /// Globs that only roles naming them may change.
    protected: Vec<String>,
    /// The main sandbox's, and the pattern for workers'.
    spec: sandbox::Spec,
    /// The project's own work tree.
    tree: Arc<tokio::sync::Mutex<Tree>>,
    commits: commits::Commits,
    release: Release,
    recording: Option<Recording>,
    notifier: notify::Notifier,
    /// Held by the task that is being merged.
    merge_turn: tokio::sync::Mutex<()>,
    person: person::Person,
    stop: CancellationToken,
    stop_after_step: AtomicBool,
}

/// Why a lane can go no further.
struct Halt {
    outcome: Outcome,
    reason: String,
}

impl Halt {
    fn stopped(reason: &str) -> Self {
        Self { outcome: Outcome::Stopped, reason: reason.to_owned() }
    }
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self { outcome: Outcome::Failed, reason: format!("{error:#}") }
    }
}

/// A lane that panicked leaves nothing half done that the journal does not cover.
fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
