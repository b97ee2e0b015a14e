//! Moves the project into a pod and its changes out again. All that comes back is untrusted.

use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};
use git2::{Oid, Repository};
use tokio::runtime::Handle;

use super::rules::Rules;
use crate::relay::mirror::{self, Entry, Mirror};
use crate::relay::wire::{CHUNK, Kind, Request};
use crate::sandbox::channel::{Channel, Stream};
use crate::sandbox::variables::{PROJECT, RUNS};
use crate::sandbox::{Spec, git};

/// The bytes of the names that one pull may be offered.
const MOST_OFFERED: usize = 32 << 20;

/// Its methods block.
pub struct Transfer {
    rules: Rules,
    project: Mirror,
    runs: Mirror,
    history: Option<Mirror>,
    head: Option<Head>,
}

#[derive(Clone, PartialEq)]
pub struct Head {
    pub branch: Option<String>,
    pub commit: Oid,
}

impl Transfer {
    pub fn new(spec: &Spec) -> Result<Self> {
        let _ = std::fs::remove_file(spec.root.join(mirror::INCOMING));
        let history = git::common_folder(spec)?;
        let repository = history.as_ref().map(|_| Repository::open(&spec.root)).transpose()?;
        Ok(Self {
            rules: Rules::new(spec, repository),
            project: Mirror::new(spec.root.clone()),
            runs: Mirror::new(spec.state_dir.join("runs")),
            history: history.map(Mirror::new),
            head: None,
        })
    }

    /// Gives the head if it has moved.
    pub fn push(&mut self, channel: &Arc<Channel>) -> Result<Option<Head>> {
        push(channel, &mut self.project, PROJECT, |path, is_folder| self.rules.travels(path, is_folder))?;
        push(channel, &mut self.runs, RUNS, |_, _| true)?;
        let Some(history) = &mut self.history else { return Ok(None) };
        // Read first, so that its objects are among those sent even if another worker lands meanwhile.
        let head = self.rules.head();
        // The index stays behind: it is as large as the project's list of files, and changes with every commit.
        let parts = ["objects", "refs", "packed-refs", "shallow", "info"];
        push(channel, history, &format!("{PROJECT}/.git"), |path, _| parts.iter().any(|part| path.starts_with(part)))?;
        Ok((std::mem::replace(&mut self.head, head.clone()) != head).then_some(head).flatten())
    }

    pub fn pull(&mut self, channel: &Arc<Channel>) -> Result<()> {
        let (mut wanted, mut offers, mut offered) = (Vec::<PathBuf>::new(), Vec::new(), 0);
        loop {
            let paths = wanted.iter().map(|path| path.as_os_str().as_bytes()).collect();
            let mut from = Blocking::open(channel, &Request::Fetch { root: PROJECT.as_bytes(), paths });
            while let Some((entry, path)) = mirror::read_entry(&mut from)? {
                let is_offer = matches!(entry, Entry::OfferedFile | Entry::OfferedFolder);
                if !self.rules.may_change(&path, matches!(entry, Entry::Folder | Entry::OfferedFolder)) {
                    ensure!(is_offer || entry == Entry::Gone, "the pod sent {path:?}, which it may not change");
                    // The next push puts it back.
                    self.project.doubt(&path);
                } else if is_offer {
                    offered += path.as_os_str().len() + 32;
                    ensure!(
                        offered <= MOST_OFFERED,
                        "the pod has too many new files; list what is generated in .gitignore"
                    );
                    offers.push((entry, path));
                } else if entry != Entry::Gone || self.project.knows(&path) {
                    self.project.apply(entry, &path, &mut from)?;
                }
            }
            // Rules come first, since they decide about the rest.
            let is_rules = |(_, path): &mut (Entry, PathBuf)| path.ends_with(".gitignore");
            let mut batch: Vec<(Entry, PathBuf)> = offers.extract_if(.., is_rules).collect();
            let travels = |(entry, path): &(Entry, PathBuf)| {
                self.project.knows(path) || self.rules.travels(path, *entry == Entry::OfferedFolder)
            };
            batch.retain(travels);
            if batch.is_empty() {
                batch.extend(offers.drain(..).filter(travels));
            }
            wanted = batch.into_iter().map(|(_, path)| path).collect();
            if wanted.is_empty() {
                self.project.settle();
                return Ok(());
            }
        }
    }
}

fn push(channel: &Arc<Channel>, mirror: &mut Mirror, root: &str, travels: impl Fn(&Path, bool) -> bool) -> Result<()> {
    let mut to = BufWriter::with_capacity(CHUNK, Blocking::open(channel, &Request::Apply { root: root.as_bytes() }));
    let mut changes = std::collections::VecDeque::from(mirror.changes()?);
    while let Some((entry, path)) = changes.pop_front() {
        if entry == Entry::Gone {
            mirror.send_gone(&path, &mut to)?;
        } else if mirror.knows(&path) || travels(&path, entry == Entry::OfferedFolder) {
            changes.extend(mirror.send(&path, &mut to)?);
        }
    }
    to.flush()?;
    to.get_ref().stream.sender.signal(Kind::Eof, &[]);
    io::copy(to.get_mut(), &mut io::sink()).map(drop).with_context(|| format!("cannot fill {root}"))
}

/// A stream for a thread that may block.
struct Blocking {
    stream: Stream,
    unread: Bytes,
    done: bool,
}

impl Blocking {
    fn open(channel: &Arc<Channel>, request: &Request) -> Self {
        Self { stream: channel.open(request), unread: Bytes::new(), done: false }
    }
}

impl Read for Blocking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && !self.done {
            let (kind, bytes) = Handle::current().block_on(self.stream.next()).map_err(io::Error::other)?;
            (self.unread, self.done) = (bytes, kind == Kind::Done);
        }
        (&mut self.unread).reader().read(buffer)
    }
}

impl Write for Blocking {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        match Handle::current().block_on(self.stream.sender.write(data)) {
            Ok(()) => Ok(data.len()),
            // The stream's end has the reason.
            Err(error) => io::copy(self, &mut io::sink()).and(Err(error)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
