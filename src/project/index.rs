//! Git's index: read for its stamps at the start, and written at each commit so that `git status` tells the truth.
//!
//! It is written here, since libgit2 needs as long for that as the engine has for a whole step.

use std::collections::HashMap;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use git2::{Index, IndexEntry};
use rustix::fs::Stat;
use sha1::{Digest, Sha1};

use super::git::outwait;
use super::snapshot::Folder;

/// What the index keeps of a file's metadata. No program can put back the change time.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Stamp {
    changed: [u32; 2],
    modified: [u32; 2],
    inode: u32,
    owner: [u32; 2],
    size: u32,
}

impl Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    pub fn of(stat: &Stat) -> Self {
        Self {
            changed: [stat.st_ctime as u32, stat.st_ctime_nsec as u32],
            modified: [stat.st_mtime as u32, stat.st_mtime_nsec as u32],
            inode: stat.st_ino as u32,
            owner: [stat.st_uid as u32, stat.st_gid as u32],
            size: stat.st_size as u32,
        }
    }

    fn recorded(entry: &IndexEntry) -> Self {
        let [changed, modified] = [entry.ctime, entry.mtime].map(|time| [time.seconds() as u32, time.nanoseconds()]);
        Self { changed, modified, inode: entry.ino, owner: [entry.uid, entry.gid], size: entry.file_size }
    }

    /// Whether a write after `moment` must give another stamp. File times move in ticks, of two seconds at worst.
    pub fn settled_by(&self, moment: SystemTime) -> bool {
        let [seconds, nanoseconds] = self.changed;
        let tick = Duration::from_millis(if nanoseconds == 0 { 2_000 } else { 25 });
        SystemTime::UNIX_EPOCH + Duration::new(seconds.into(), nanoseconds) + tick < moment
    }
}

/// Gives the files of a freshly loaded commit the stamps that the index has for them, which spares reading them.
/// Returns whether the index holds just that commit.
pub fn lend_stamps(git_dir: &Path, commit: &mut Arc<Folder>) -> bool {
    fn lend(
        folder: &mut Arc<Folder>,
        at: &[u8],
        known: &mut HashMap<Vec<u8>, IndexEntry>,
        written: SystemTime,
    ) -> bool {
        let mut agrees = true;
        for entry in &mut Arc::make_mut(folder).entries {
            let mut path = [at, entry.name.as_bytes()].concat();
            if let Some(folder) = &mut entry.folder {
                path.push(b'/');
                agrees &= lend(folder, &path, known, written);
            } else if let Some(found) =
                known.remove(&path).filter(|found| (found.id, found.mode) == (entry.id, entry.mode))
            {
                entry.stamp = Stamp::recorded(&found);
                entry.settled = entry.stamp.settled_by(written);
            } else {
                agrees = false;
            }
        }
        agrees
    }
    let path = git_dir.join("index");
    // Without an index that can be read, every file is.
    let (Ok(written), Ok(index)) = (path.metadata().and_then(|file| file.modified()), Index::open(&path)) else {
        return true;
    };
    let mut known = index.iter().map(|mut entry| (std::mem::take(&mut entry.path), entry)).collect();
    lend(commit, b"", &mut known, written) && known.is_empty()
}

/// Writes version 2 of the format, with no extensions.
pub fn write(git_dir: &Path, root: &Folder) -> Result<()> {
    let mut bytes = Vec::with_capacity(32 + root.weight * 104);
    bytes.extend_from_slice(b"DIRC\0\0\0\x02\0\0\0\0");
    let count = append(&mut bytes, root, &mut Vec::new());
    bytes[8..12].copy_from_slice(&count.to_be_bytes());
    bytes.extend_from_slice(&Sha1::digest(&bytes));

    let (lock, index) = (git_dir.join("index.lock"), git_dir.join("index"));
    let file = match File::create_new(&lock) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            outwait(&lock);
            File::create_new(&lock)
        }
        created => created,
    };
    let written = file.and_then(|mut file| {
        file.write_all(&bytes)
            .and_then(|()| std::fs::rename(&lock, &index))
            .inspect_err(|_| drop(std::fs::remove_file(&lock)))
    });
    written.with_context(|| format!("cannot write {}", index.display()))
}

fn append(bytes: &mut Vec<u8>, folder: &Folder, path: &mut Vec<u8>) -> u32 {
    let (mut count, prefix) = (0, path.len());
    for entry in folder.held() {
        path.truncate(prefix);
        path.extend_from_slice(entry.name.as_bytes());
        if let Some(folder) = &entry.folder {
            path.push(b'/');
            count += append(bytes, folder, path);
            continue;
        }
        let Stamp { changed, modified, inode, owner, size } = entry.stamp;
        let words = [changed[0], changed[1], modified[0], modified[1], 0, inode, entry.mode, owner[0], owner[1], size];
        bytes.extend_from_slice(words.map(u32::to_be_bytes).as_flattened());
        bytes.extend_from_slice(entry.id.as_bytes());
        bytes.extend_from_slice(&(path.len().min(0xfff) as u16).to_be_bytes());
        bytes.extend_from_slice(path);
        bytes.extend_from_slice(&[0; 8][(62 + path.len()) % 8..]);
        count += 1;
    }
    count
}
