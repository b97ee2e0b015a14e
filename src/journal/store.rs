//! The state folder: which runs exist, which engine holds the project, and messages for it.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::Run;
use crate::project::{Project, make_private};

#[derive(Clone, Debug)]
pub struct Store {
    pub dir: PathBuf,
}

/// The project is held for as long as this lives. The kernel lets go if the engine dies.
pub struct Lock(File);

impl Lock {
    /// Has others wait for the project rather than be refused, while the last records are pushed.
    pub fn announce_release(&self) {
        let _ = self.0.set_len(1);
    }
}

/// What another `pipe` command asks of the engine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Stop,
    StopAfterStep,
    Say(String),
    Answer(String),
}

impl Store {
    /// The store of the project in `folder`, filled from its `pipe/runs` branch if this is a fresh clone.
    pub fn find(folder: &Path) -> Result<Self> {
        let dir = crate::project::state_dir(folder).with_context(|| {
            format!("{} holds no project; start one with `pipe run`, or name it with --project", folder.display())
        })?;
        let store = Self { dir };
        if !store.live().exists() {
            super::restore(&store, &Project::open(folder)?.archive()?)?;
        }
        Ok(store)
    }

    pub(super) fn live(&self) -> PathBuf {
        self.dir.join("live")
    }

    /// The redacted mirror of the `pipe/runs` branch.
    pub fn mirror(&self) -> PathBuf {
        self.dir.join("runs")
    }

    /// Finds and holds the store, and takes in the runs that other clones have pushed since.
    pub fn hold(folder: &Path) -> Result<(Self, Lock)> {
        let store = Self::find(folder)?;
        let (lock, archive) = (store.lock()?, Project::open(folder)?.archive()?);
        if archive.is_behind() {
            super::restore(&store, &archive)?;
        }
        Ok((store, lock))
    }

    pub fn lock(&self) -> Result<Lock> {
        make_private(&self.mirror())?;
        let file = File::options().write(true).create(true).truncate(false).open(self.dir.join("lock"))?;
        for tries in 0.. {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the project"),
                // `is_held` takes the lock for an instant, which must not look like another run.
                Err(TryLockError::WouldBlock) if tries < if file.metadata()?.len() > 0 { 6000 } else { 20 } => {
                    std::thread::sleep(Duration::from_millis(10));
                }
                Err(_) => {
                    bail!("another run holds this project; watch it with `pipe status`, or end it with `pipe stop`")
                }
            }
        }
        file.set_len(0)?;
        // These were meant for an engine that has gone.
        self.receive(|message| Ok(matches!(message, Message::Stop | Message::StopAfterStep)))?;
        Ok(Lock(file))
    }

    pub fn is_held(&self) -> bool {
        File::open(self.dir.join("lock"))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Whether uncommitted changes in the project are an engine's. It says so before it touches a file,
    /// and takes it back once all is committed.
    pub fn is_unsettled(&self) -> bool {
        self.dir.join("unsettled").exists()
    }

    pub fn set_unsettled(&self, unsettled: bool) -> Result<()> {
        let path = self.dir.join("unsettled");
        if unsettled {
            self.write(&path, b"")
        } else {
            Ok(crate::knowledge::disk::absent_is_none(fs::remove_file(path)).map(drop)?)
        }
    }

    /// The ids of all runs, oldest first.
    pub fn runs(&self) -> Vec<String> {
        let started =
            |id: &String| fs::metadata(self.live().join(id).join(Run::JOURNAL)).is_ok_and(|file| file.len() > 0);
        let mut runs: Vec<String> = names(&self.live()).into_iter().filter(started).collect();
        runs.sort_by_key(|id| number(id));
        runs
    }

    pub fn latest(&self) -> Result<Option<Run>> {
        self.runs().last().map(|id| Run::open(self, id)).transpose()
    }

    /// The run with this id or number, or else the latest.
    pub fn run(&self, wanted: Option<&str>) -> Result<Run> {
        let runs = self.runs();
        let id = match wanted {
            Some(wanted) => runs
                .iter()
                .find(|id| *id == wanted || number(id) == wanted.parse().ok())
                .with_context(|| format!("there is no run `{wanted}`; `pipe runs` lists them"))?,
            None => runs.last().context("this project has had no run yet; start one with `pipe run`")?,
        };
        Run::open(self, id)
    }

    /// A number that orders the project's runs, and a random part that keeps clones' runs apart.
    pub fn next_id(&self) -> Result<String> {
        let last = self.runs().last().and_then(|id| number(id)).unwrap_or(0);
        Ok(format!("{}-{:06x}", last + 1, getrandom::u32()? >> 8))
    }

    pub fn send(&self, message: &Message) -> Result<()> {
        let inbox = self.dir.join("inbox");
        make_private(&inbox)?;
        let name = format!("{}-{}.json", jiff::Timestamp::now().as_nanosecond(), std::process::id());
        self.write(&inbox.join(name), &serde_json::to_vec(message)?)
    }

    /// Hands each waiting message to `take`, oldest first, and forgets those that it took.
    pub fn receive(&self, mut take: impl FnMut(Message) -> Result<bool>) -> Result<()> {
        let inbox = self.dir.join("inbox");
        for name in names(&inbox) {
            let path = inbox.join(name);
            let message = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
            if message.map_or(Ok(true), &mut take)? {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// Writes a whole file or nothing.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let write = || -> std::io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
            std::io::Write::write_all(&mut file, bytes)?;
            file.persist(path).map(drop).map_err(|error| error.error)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

fn number(id: &str) -> Option<u64> {
    id.split('-').next()?.parse().ok()
}

/// What a folder holds, sorted; nothing if it is missing.
pub(super) fn names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}
