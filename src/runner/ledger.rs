//! The one door to the journal: every event is redacted, written, applied and shown here, in that order.

use std::sync::Mutex;

use anyhow::Result;

use super::lock;
use crate::event::{Event, Record};
use crate::journal::{Run, Writer};
use crate::machine::{self, Command, Lane, State};
use crate::redact::Redactor;

/// Sees each record with the run as it then stands.
pub type Observer = Box<dyn FnMut(&Record, &Run) + Send>;

pub struct Ledger {
    book: Mutex<Book>,
    redactor: Redactor,
}

struct Book {
    run: Run,
    /// Opened by the session's first record.
    writer: Option<Writer>,
    observer: Observer,
}

impl Book {
    fn is_open(&self) -> bool {
        self.writer.is_some() && self.run.state.finished.is_none()
    }
}

impl Ledger {
    pub fn new(run: Run, redactor: Redactor, observer: Observer) -> Self {
        Self { book: Mutex::new(Book { run, writer: None, observer }), redactor }
    }

    pub fn read<T>(&self, look: impl FnOnce(&Run) -> T) -> T {
        look(&lock(&self.book).run)
    }

    pub fn lane<T>(&self, task: Option<&str>, look: impl FnOnce(&Lane) -> T) -> T {
        self.read(|run| look(run.state.lane(task)))
    }

    pub fn state<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        self.read(|run| look(&run.state))
    }

    /// Stores the run's settings, with the name of the sandbox that it now has.
    pub fn save(&self, label: String) -> Result<()> {
        let run = &mut lock(&self.book).run;
        run.host.label = label;
        run.save()
    }

    pub fn record(&self, task: Option<&str>, event: Event) -> Result<()> {
        self.write(&mut lock(&self.book), task, event)
    }

    pub fn is_open(&self) -> bool {
        lock(&self.book).is_open()
    }

    /// Outside a session, a notice has no journal to go to.
    pub fn notice(&self, task: Option<&str>, warning: bool, message: String) {
        let mut book = lock(&self.book);
        if !book.is_open() {
            anstream::eprintln!("{}", crate::text::plain(&self.redactor.text(&message)));
        } else if let Err(error) = self.write(&mut book, task, Event::Notice { warning, message }) {
            tracing::warn!("{error:#}");
        }
    }

    /// The lane's next command. One that only records an event is carried out in the same breath if `allow`
    /// lets it, so that two workers cannot both take the last cycle; then this gives `None`.
    pub fn next(&self, task: Option<&str>, allow: impl FnOnce(&Event) -> bool) -> Result<Option<Command>> {
        let mut book = lock(&self.book);
        match machine::decide(&book.run.program, &book.run.state, task) {
            Command::Record(event) if allow(&event) => self.write(&mut book, task, event).map(|()| None),
            command => Ok(Some(command)),
        }
    }

    fn write(&self, book: &mut Book, task: Option<&str>, mut event: Event) -> Result<()> {
        for text in event.texts() {
            if let std::borrow::Cow::Owned(redacted) = self.redactor.text(text) {
                *text = redacted;
            }
        }
        let precious = matches!(event, Event::AttemptFinished { .. } | Event::RunFinished { .. });
        let writer = match &mut book.writer {
            Some(writer) => writer,
            none => none.insert(book.run.writer()?),
        };
        crash_point();
        let record = book.run.append(writer, task, event)?;
        crash_point();
        if precious {
            writer.sync()?;
        }
        tracing::debug!(record.seq, "recorded");
        (book.observer)(&record, &book.run);
        Ok(())
    }

    /// Shows an event that the journal could not take, as on a full disk.
    pub fn show_unrecorded(&self, mut event: Event) {
        event.texts().into_iter().for_each(|text| *text = self.redactor.text(text).into_owned());
        let book = &mut *lock(&self.book);
        let record = Record { event, task: None, seq: book.run.state.seq + 1, at: jiff::Timestamp::now() };
        (book.observer)(&record, &book.run);
    }
}

/// In a debug build, `PIPE_CRASH_AT=N` kills the engine at the Nth boundary of a journal write, for the crash test.
fn crash_point() {
    #[cfg(debug_assertions)]
    {
        use std::sync::atomic::{AtomicU64, Ordering};
        static PASSED: AtomicU64 = AtomicU64::new(1);
        if std::env::var("PIPE_CRASH_AT") == Ok(PASSED.fetch_add(1, Ordering::Relaxed).to_string()) {
            let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
        }
    }
}
