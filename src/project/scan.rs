//! Brings a snapshot up to date with the disk, as `git add --all` would see it.
//!
//! Every file is asked for its stamp, on all cores. Only a file whose stamp is new is read, only a folder whose stamp
//! is new is listed, and an ignored folder is never entered.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use anyhow::{Context, Result};
use cap_std::fs::Dir;
use git2::Odb;
use rustix::fs::{AtFlags, FileType, Stat, fstat, statat};

use super::index::Stamp;
use super::patterns::{ATTRIBUTES, IGNORE, Patterns, Verdict};
use super::settings::Settings;
use super::snapshot::{EXECUTABLE, Entry, FILE, Folder, LINK, Listing, MAX_DEPTH, NOTHING, SUBMODULE, hash, hash_blob};
use crate::knowledge::disk::{DRAFT, Disk, absent_is_none, open_file, open_folder, read_at_most};
use crate::knowledge::{self, is_data};

/// GitHub takes no file over 100 MB.
const MAX_FILE_BYTES: u64 = 95 << 20;
/// A larger file is streamed, and so keeps its line endings.
pub const MAX_TEXT_BYTES: u64 = 4 << 20;
/// Fewer entries than this are not worth a thread.
const SHARE: usize = 1_000;

static CORES: LazyLock<isize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, |n| n.get().min(8) as isize));

pub struct Scan<'a> {
    pub disk: &'a Disk,
    pub odb: &'a Odb<'a>,
    pub settings: &'a Settings,
    /// What it holds stays tracked, ignored or not.
    pub checkpoint: &'a Folder,
    /// `.gitignore` files to take as the checkpoint has them.
    pub pinned: &'a [PathBuf],
}

struct Walk<'a> {
    scan: &'a Scan<'a>,
    began: SystemTime,
    busy_threads: AtomicIsize,
}

/// A folder on the way down.
struct Place<'a> {
    parent: Option<&'a Place<'a>>,
    dir: &'a Dir,
    path: PathBuf,
    depth: usize,
    tracked: Option<&'a Folder>,
    ignored: bool,
    /// The rules may have changed, so no listing from here down holds.
    relist: bool,
    ignore: Option<Arc<Patterns>>,
    attributes: Option<Arc<Patterns>>,
}

enum Found {
    Same,
    Gone,
    New(Entry),
}

impl Scan<'_> {
    pub fn everything(&self, old: &Arc<Folder>, relist: bool) -> Result<Arc<Folder>> {
        self.walk(|walk, root| walk.folder(root, old), relist)
    }

    /// Looks at one name in the root, and trusts `old` for the rest.
    pub fn only(&self, name: &str, old: &Arc<Folder>) -> Result<Arc<Folder>> {
        let blank = Entry::new(OsStr::new(name).into(), FILE, NOTHING);
        let look = |walk: &Walk<'_>, root: Place<'_>| {
            let root = Place { ignore: old.listing.ignore.clone(), attributes: old.listing.attributes.clone(), ..root };
            Ok(match walk.entry(&root, old.get(name.as_ref()).unwrap_or(&blank))? {
                Found::Same => old.clone(),
                Found::Gone => old.with(name.as_ref(), None),
                Found::New(entry) => old.with(name.as_ref(), Some(entry)),
            })
        };
        self.walk(look, false)
    }

    fn walk<T>(&self, visit: impl FnOnce(&Walk<'_>, Place<'_>) -> io::Result<T>, relist: bool) -> Result<T> {
        let walk = Walk { scan: self, began: SystemTime::now(), busy_threads: 1.into() };
        let walked = self.disk.folder("".as_ref()).and_then(|dir| {
            let (path, tracked) = (PathBuf::new(), Some(self.checkpoint));
            let (ignore, attributes) = (None, None);
            visit(
                &walk,
                Place { parent: None, dir: &dir, path, depth: 0, tracked, ignored: false, relist, ignore, attributes },
            )
        });
        walked.with_context(|| format!("cannot read the files in {}", self.disk.path().display()))
    }
}

impl Walk<'_> {
    fn folder(&self, mut place: Place<'_>, old: &Arc<Folder>) -> io::Result<Arc<Folder>> {
        let stamp = Stamp::of(&fstat(place.dir)?);
        let moved = place.relist || old.listing.stamp != Some(stamp);
        let same = |one: &Option<Arc<Patterns>>, other: &Option<_>| {
            one.as_ref().map(Arc::as_ptr) == other.as_ref().map(Arc::as_ptr)
        };
        place.ignore = self.patterns(&place, IGNORE, old.listing.ignore.as_ref(), moved)?;
        place.attributes = self.patterns(&place, ATTRIBUTES, old.listing.attributes.as_ref(), moved)?;
        place.relist |= !same(&place.ignore, &old.listing.ignore);
        let stale = moved || place.relist || !same(&place.attributes, &old.listing.attributes);

        let listed = if stale { Some(self.list(&place, old, stamp)?) } else { None };
        let updates = self.entries(&place, listed.as_ref().map_or(&old.entries, |(entries, _)| entries), 0)?;
        if !stale && updates.is_empty() {
            return Ok(old.clone());
        }
        let (entries, listing) = listed.unwrap_or_else(|| (old.entries.clone(), old.listing.clone()));
        let mut entries: Vec<Option<Entry>> = entries.into_iter().map(Some).collect();
        updates.into_iter().for_each(|(index, entry)| entries[index] = entry);
        Ok(Folder::new(entries.into_iter().flatten().collect(), listing))
    }

    /// Such a file can appear only if the folder has moved on. Like git, this follows no link to one.
    fn patterns(
        &self,
        place: &Place<'_>,
        name: &str,
        old: Option<&Arc<Patterns>>,
        moved: bool,
    ) -> io::Result<Option<Arc<Patterns>>> {
        let bytes = if !moved && old.is_none() {
            None
        } else if self.scan.pinned.contains(&place.path.join(name)) {
            let tracked = place.tracked(name.as_ref()).map(|entry| self.scan.odb.read(entry.id));
            tracked.transpose().map_err(io::Error::other)?.map(|blob| blob.data().to_vec())
        } else {
            let read =
                absent_is_none(open_file(place.dir, name.as_ref()).and_then(|file| read_at_most(file, MAX_TEXT_BYTES)));
            read.unwrap_or(Some(Vec::new()))
        };
        let new = bytes.map(|bytes| Patterns::new(&bytes, self.scan.settings.ignore_case));
        Ok(new.map(|new| old.filter(|old| old.text == new.text).cloned().unwrap_or_else(|| new.into())))
    }

    fn list(&self, place: &Place<'_>, old: &Folder, stamp: Stamp) -> io::Result<(Vec<Entry>, Listing)> {
        let (mut entries, mut ignored_folders) = (Vec::with_capacity(old.entries.len()), Vec::new());
        for found in rustix::fs::Dir::read_from(place.dir)? {
            let found = found?;
            let name = OsStr::from_bytes(found.file_name().to_bytes());
            if name == "." || name == ".." || name == DRAFT || name.eq_ignore_ascii_case(".git") {
                continue;
            }
            let is_folder = match found.file_type() {
                FileType::Unknown => place.dir.symlink_metadata(name).is_ok_and(|found| found.is_dir()),
                kind => kind == FileType::Directory,
            };
            let tracked = place.tracked(name);
            let stays = tracked.is_some_and(|entry| entry.mode == SUBMODULE || entry.folder.is_some() == is_folder);
            let ignored = (is_folder || !stays) && self.ignores(place, name, is_folder);
            if stays || !ignored {
                let known = old.get(name).cloned();
                entries.push(Entry { ignored, ..known.unwrap_or_else(|| Entry::new(name.into(), FILE, NOTHING)) });
            } else if is_folder {
                ignored_folders.push(name.into());
            }
        }
        entries.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        let (ignore, attributes) = (place.ignore.clone(), place.attributes.clone());
        Ok((
            entries,
            Listing { stamp: stamp.settled_by(self.began).then_some(stamp), ignore, attributes, ignored_folders },
        ))
    }

    fn ignores(&self, place: &Place<'_>, name: &OsStr, is_folder: bool) -> bool {
        let (path, settings) = (place.path.join(name), self.scan.settings);
        if path.starts_with(knowledge::FOLDER) && (is_folder || place.depth == 0 || name.to_str().is_some_and(is_data))
        {
            return false;
        }
        let verdict = || {
            let near = place.nearest(&path, |place, path| place.ignore.as_ref()?.ignores(path, is_folder));
            near.or_else(|| settings.excludes.ignores(&path, is_folder))
        };
        place.ignored || settings.env_file.as_ref() == Some(&path) || verdict() == Some(Verdict::Yes)
    }

    /// Returns the entries that differ, by index. Half the work goes to another thread whenever a core is free.
    fn entries(&self, place: &Place<'_>, entries: &[Entry], first: usize) -> io::Result<Vec<(usize, Option<Entry>)>> {
        let weight: usize = entries.iter().map(Entry::weight).sum();
        if weight < SHARE || entries.len() < 2 {
            let mut updates = Vec::new();
            for (index, entry) in (first..).zip(entries) {
                match self.entry(place, entry)? {
                    Found::Same => {}
                    Found::Gone => updates.push((index, None)),
                    Found::New(entry) => updates.push((index, Some(entry))),
                }
            }
            return Ok(updates);
        }
        let mut sum = 0;
        let half = entries.iter().take_while(|entry| (sum += entry.weight(), sum <= weight / 2).1).count().max(1);
        let left = || self.entries(place, &entries[..half], first);
        let right = || self.entries(place, &entries[half..], first + half);
        let busy = &self.busy_threads;
        let (left, right) = if busy.fetch_update(Relaxed, Relaxed, |n| (n < *CORES).then_some(n + 1)).is_ok() {
            let both = std::thread::scope(|scope| {
                let other = std::thread::Builder::new().spawn_scoped(scope, || (left(), busy.fetch_sub(1, Relaxed)).0);
                let right = right();
                busy.fetch_sub(1, Relaxed);
                let joined = other.map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
                (joined.unwrap_or_else(|_| left()), right)
            });
            busy.fetch_add(1, Relaxed);
            both
        } else {
            (left(), right())
        };
        Ok(left?.into_iter().chain(right?).collect())
    }

    fn entry(&self, place: &Place<'_>, old: &Entry) -> io::Result<Found> {
        let stat = statat(place.dir, &*old.name, AtFlags::SYMLINK_NOFOLLOW).map_err(io::Error::from);
        let found = stat.and_then(|stat| match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => self.subfolder(place, old),
            _ if old.settled && old.stamp == Stamp::of(&stat) => Ok(Found::Same),
            FileType::RegularFile | FileType::Symlink => self.file(place, old, &stat),
            _ => Ok(Found::Gone),
        });
        found.or_else(|error| match error.kind() {
            // It went, or became something else, since it was listed.
            ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidInput => Ok(Found::Gone),
            ErrorKind::PermissionDenied => Ok(place.flawed(old, "cannot be read")),
            _ => Err(error),
        })
    }

    fn subfolder(&self, place: &Place<'_>, old: &Entry) -> io::Result<Found> {
        let tracked = place.tracked(&old.name);
        if let Some(submodule) = tracked.filter(|entry| entry.mode == SUBMODULE) {
            return Ok(if submodule.same(old) { Found::Same } else { Found::New(submodule.clone()) });
        }
        if place.depth >= MAX_DEPTH {
            return Ok(place.flawed(old, "is nested more than 100 folders deep"));
        }
        let inner = Place {
            parent: Some(place),
            dir: &open_folder(place.dir, &old.name)?,
            path: place.path.join(&*old.name),
            depth: place.depth + 1,
            tracked: tracked.and_then(|entry| entry.folder.as_deref()),
            ignored: old.ignored,
            relist: place.relist || old.flaw.is_some(),
            ignore: None,
            attributes: None,
        };
        let before = old.folder.clone().unwrap_or_default();
        let after = self.folder(inner, &before)?;
        let same = Arc::ptr_eq(&before, &after);
        Ok(if same {
            Found::Same
        } else {
            Found::New(Entry { ignored: old.ignored, ..Entry::of_folder(old.name.clone(), after) })
        })
    }

    fn file(&self, place: &Place<'_>, old: &Entry, stat: &Stat) -> io::Result<Found> {
        let (stamp, size, tracked) = (Stamp::of(stat), stat.st_size as u64, place.tracked(&old.name));
        let mut new =
            Entry { stamp, settled: stamp.settled_by(self.began), ..Entry::new(old.name.clone(), LINK, NOTHING) };
        if FileType::from_raw_mode(stat.st_mode) == FileType::Symlink {
            new.id = hash("blob", place.dir.read_link_contents(&*old.name)?.as_os_str().as_bytes());
        } else {
            let too_large = || Ok(place.flawed(old, "is larger than 95 MB, which is too large to commit"));
            let was = tracked.filter(|entry| entry.folder.is_none());
            let was_as_large = || {
                was.is_some_and(|was| self.scan.odb.read_header(was.id).is_ok_and(|(bytes, _)| bytes as u64 == size))
            };
            if size > MAX_FILE_BYTES && !was_as_large() {
                return too_large();
            }
            let was_executable = was.is_some_and(|was| was.mode == EXECUTABLE);
            let executable = if self.scan.settings.file_mode { stat.st_mode & 0o100 != 0 } else { was_executable };
            new.mode = if executable { EXECUTABLE } else { FILE };
            let mut file = open_file(place.dir, &old.name)?;
            new.id = hash_blob(size, &file)?;
            if was.is_none_or(|was| was.id != new.id) {
                if size > MAX_FILE_BYTES {
                    return too_large();
                }
                let text =
                    place.nearest(&place.path.join(&*old.name), |place, path| place.attributes.as_ref()?.is_text(path));
                let text = text.unwrap_or(self.scan.settings.text);
                if text != Verdict::No && size <= MAX_TEXT_BYTES {
                    file.rewind()?;
                    self.convert(&mut new, &read_at_most(file, MAX_FILE_BYTES)?, text, was);
                }
            }
        }
        let same = new.same(old) && (new.stamp, new.settled, None) == (old.stamp, old.settled, old.flaw);
        Ok(if same { Found::Same } else { Found::New(new) })
    }

    /// Git stores text with LF. Where it must guess, it spares binary files, and those committed with CRLF.
    fn convert(&self, new: &mut Entry, bytes: &[u8], text: Verdict, was: Option<&Entry>) {
        let had_cr =
            || was.is_some_and(|was| self.scan.odb.read(was.id).is_ok_and(|blob| blob.data().contains(&b'\r')));
        if bytes.contains(&b'\r') {
            let plain = without_crlf(bytes);
            if text == Verdict::Yes || !(plain.contains(&0) || plain.contains(&b'\r') || had_cr()) {
                (new.id, new.converted) = (hash("blob", &plain), true);
            }
        }
    }
}

impl<'a> Place<'a> {
    fn tracked(&self, name: &OsStr) -> Option<&'a Entry> {
        self.tracked?.get(name).filter(|entry| entry.id != NOTHING)
    }

    /// The first answer on the way up from here, each folder being asked about `path` as seen from it.
    fn nearest(&self, path: &Path, ask: impl Fn(&Place<'_>, &Path) -> Option<Verdict>) -> Option<Verdict> {
        std::iter::successors(Some(self), |place| place.parent)
            .find_map(|place| ask(place, path.strip_prefix(&place.path).ok()?))
    }

    fn flawed(&self, old: &Entry, flaw: &'static str) -> Found {
        let kept = self.tracked(&old.name).cloned().unwrap_or_else(|| Entry::new(old.name.clone(), FILE, NOTHING));
        Found::New(Entry { flaw: Some(flaw), settled: false, ignored: old.ignored, ..kept })
    }
}

pub fn without_crlf(bytes: &[u8]) -> Vec<u8> {
    let kept = bytes.iter().enumerate().filter(|(index, _)| !bytes[*index..].starts_with(b"\r\n"));
    kept.map(|(_, byte)| *byte).collect()
}
