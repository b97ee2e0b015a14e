//! Keeps a folder in step with its copy at the other end of the channel. Both ends run this code.
//!
//! What is read may come from an agent: a path stays beneath the root, and no link is ever followed.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::wire::CHUNK;

/// A file arrives under this name, so that a cut connection never leaves half of one.
pub const INCOMING: &str = ".pipe-incoming";
/// Longer than a tick of the file system's clock. Two writes within one tick may have the same stamp.
const TICK: Duration = Duration::from_millis(12);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    /// Followed by chunks, of which the last is empty.
    File,
    Program,
    /// Followed by its target.
    Link,
    Folder,
    Gone,
    /// New or changed, and sent only on request.
    OfferedFile,
    OfferedFolder,
}

#[derive(Clone, Copy, PartialEq)]
enum Stamp {
    Folder,
    File { inode: u64, size: u64, changed: Duration },
    Stale,
}

fn stamp(metadata: &Metadata) -> Option<Stamp> {
    let changed = Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32);
    let file = Stamp::File { inode: metadata.ino(), size: metadata.size(), changed };
    if metadata.is_dir() { Some(Stamp::Folder) } else { (metadata.is_file() || metadata.is_symlink()).then_some(file) }
}

pub type Changes = Vec<(Entry, PathBuf)>;

pub struct Mirror {
    root: PathBuf,
    /// What the other end has, as it was here when it last crossed.
    known: HashMap<OsString, Stamp>,
    wrote: bool,
}

impl Mirror {
    pub fn new(root: PathBuf) -> Self {
        Self { root, known: HashMap::new(), wrote: false }
    }

    pub fn knows(&self, path: &Path) -> bool {
        self.known.contains_key(path.as_os_str())
    }

    /// Makes a known path count as changed.
    pub fn doubt(&mut self, path: &Path) {
        self.known.entry(path.into()).and_modify(|stamp| *stamp = Stamp::Stale);
    }

    /// What is gone, children first, then what is on offer. A new folder is not entered.
    pub fn changes(&self) -> io::Result<Changes> {
        let (mut offers, mut seen, mut folders) = (Vec::new(), HashSet::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for (path, now) in self.list(&folder)? {
                let known = self.known.get_key_value(path.as_os_str());
                seen.extend(known.map(|(path, _)| path));
                match (known.is_some_and(|(_, then)| *then == now), now) {
                    (true, Stamp::Folder) => folders.push(path),
                    (true, _) => {}
                    (false, _) => offers.push(offer((path, now))),
                }
            }
        }
        let mut gone: Vec<&OsString> = self.known.keys().filter(|path| !seen.contains(path)).collect();
        gone.sort_by(|a, b| b.cmp(a));
        Ok(gone.into_iter().map(|path| (Entry::Gone, path.into())).chain(offers).collect())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(PathBuf, Stamp)>> {
        let entries = match fs::read_dir(self.root.join(folder)) {
            Err(error) if has_vanished(&error) => return Ok(Vec::new()),
            entries => entries.map_err(|error| about(folder, error))?,
        };
        let read = |entry: fs::DirEntry| Some((folder.join(entry.file_name()), stamp(&entry.metadata().ok()?)?));
        Ok(entries.flatten().filter_map(read).collect())
    }

    /// Tells the other end that a path is gone.
    pub fn send_gone(&mut self, path: &Path, to: &mut impl Write) -> io::Result<()> {
        self.known.remove(path.as_os_str());
        write_entry(to, Entry::Gone, path)
    }

    /// Sends a path as it is now. For a folder, gives what is on offer in it.
    pub fn send(&mut self, path: &Path, to: &mut impl Write) -> io::Result<Changes> {
        let full = self.root.join(path);
        let Some((now, metadata)) = full.symlink_metadata().ok().and_then(|found| Some((stamp(&found)?, found))) else {
            return Ok(Vec::new());
        };
        if let Stamp::File { changed, .. } = now {
            let age = SystemTime::now().duration_since(UNIX_EPOCH + changed).unwrap_or_default();
            std::thread::sleep(TICK.saturating_sub(age));
        }
        let mut inside = Vec::new();
        if metadata.is_dir() {
            write_entry(to, Entry::Folder, path)?;
            inside.extend(self.list(path)?.into_iter().map(offer));
        } else if metadata.is_symlink() {
            let Ok(target) = fs::read_link(full) else { return Ok(inside) };
            write_entry(to, Entry::Link, path)?;
            write_field(to, target.as_os_str().as_bytes())?;
        } else {
            let mut file = match super::open_regular(&full) {
                Err(error) if has_vanished(&error) => return Ok(inside),
                file => file.map_err(|error| about(path, error))?,
            };
            write_entry(to, if metadata.mode() & 0o100 == 0 { Entry::File } else { Entry::Program }, path)?;
            let mut chunk = Vec::new();
            while file.by_ref().take(CHUNK as u64).read_to_end(&mut chunk)? > 0 {
                write_field(to, &chunk)?;
                chunk.clear();
            }
            write_field(to, &[])?;
        }
        self.known.insert(path.into(), now);
        Ok(inside)
    }

    /// Makes here what the other end sent. `path` comes from `read_entry`.
    pub fn apply(&mut self, entry: Entry, path: &Path, from: &mut impl Read) -> io::Result<()> {
        let full = self.root.join(path);
        let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
        self.wrote = true;
        let mut above = self.root.clone();
        for name in path.parent().into_iter().flatten() {
            above.push(name);
            if !is_folder(&above) && entry == Entry::Gone {
                self.known.remove(path.as_os_str());
                return Ok(());
            }
            make_folder(&above).map_err(|error| about(path, error))?;
        }
        let incoming = self.root.join(INCOMING);
        let made = match entry {
            // A folder stays while it holds files that never crossed.
            Entry::Gone if is_folder(&full) => fs::remove_dir(&full).or(Ok(())),
            Entry::Gone => fs::remove_file(&full).or(Ok(())),
            Entry::Folder => make_folder(&full),
            _ => receive(entry, &incoming, from).and_then(|()| {
                if is_folder(&full) {
                    fs::remove_dir_all(&full)?;
                }
                fs::rename(&incoming, &full)
            }),
        };
        made.inspect_err(|_| drop(fs::remove_file(&incoming))).map_err(|error| about(path, error))?;
        match full.symlink_metadata().ok().and_then(|found| stamp(&found)).filter(|_| entry != Entry::Gone) {
            Some(stamp) => self.known.insert(path.into(), stamp),
            None => self.known.remove(path.as_os_str()),
        };
        Ok(())
    }

    /// Waits until a further write to what was applied would change its stamp.
    pub fn settle(&mut self) {
        if std::mem::take(&mut self.wrote) {
            std::thread::sleep(TICK);
        }
    }
}

fn offer((path, stamp): (PathBuf, Stamp)) -> (Entry, PathBuf) {
    (if stamp == Stamp::Folder { Entry::OfferedFolder } else { Entry::OfferedFile }, path)
}

/// A process may be at work in the folder. The next look finds what it did.
fn has_vanished(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn about(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{path:?}: {error}"))
}

/// A link or file of that name gives way.
fn make_folder(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => Ok(()),
        Ok(_) => fs::remove_file(path).and_then(|()| fs::create_dir(path)),
        Err(_) => fs::create_dir(path),
    }
}

fn receive(entry: Entry, path: &Path, from: &mut impl Read) -> io::Result<()> {
    let _ = fs::remove_file(path);
    if entry == Entry::Link {
        return std::os::unix::fs::symlink(OsStr::from_bytes(&read_field(from)?), path);
    }
    let mode = if entry == Entry::Program { 0o777 } else { 0o666 };
    let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    loop {
        match read_field(from)? {
            chunk if chunk.is_empty() => return Ok(()),
            chunk => file.write_all(&chunk)?,
        }
    }
}

pub fn write_entry(to: &mut impl Write, entry: Entry, path: &Path) -> io::Result<()> {
    to.write_all(&[entry as u8])?;
    write_field(to, path.as_os_str().as_bytes())
}

/// The next entry, with a path that is relative and has only plain names.
pub fn read_entry(from: &mut impl Read) -> io::Result<Option<(Entry, PathBuf)>> {
    use Entry::*;
    let mut tag = [0];
    if from.read(&mut tag)? == 0 {
        return Ok(None);
    }
    let path = read_field(from)?;
    let is_plain =
        path.len() < 4096 && path.split(|&byte| byte == b'/').all(|name| !matches!(name, b"" | b"." | b".."));
    match [File, Program, Link, Folder, Gone, OfferedFile, OfferedFolder].get(usize::from(tag[0])) {
        Some(&entry) if is_plain => Ok(Some((entry, OsString::from_vec(path).into()))),
        _ => Err(io::Error::other("a path that is too long or leads out of the project")),
    }
}

fn write_field(to: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    to.write_all(&(bytes.len() as u32).to_le_bytes())?;
    to.write_all(bytes)
}

fn read_field(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > CHUNK {
        return Err(io::Error::other("a field that is too long"));
    }
    let mut bytes = vec![0; length];
    from.read_exact(&mut bytes).map(|()| bytes)
}
