//! A tree of files, in memory. Snapshots share the folders in which they agree, so comparing two costs only what differs.

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use git2::{ObjectType, Odb, Oid, Repository};
use sha1::{Digest, Sha1};

use super::index::Stamp;
use super::patterns::Patterns;

pub const FILE: u32 = 0o100_644;
pub const EXECUTABLE: u32 = 0o100_755;
pub const LINK: u32 = 0o120_000;
pub const SUBMODULE: u32 = 0o160_000;
pub const FOLDER: u32 = 0o040_000;

/// The id of what git does not hold, such as an empty folder.
pub const NOTHING: Oid = Oid::ZERO_SHA1;
pub const MAX_DEPTH: usize = 100;

#[derive(Clone, Default)]
pub struct Folder {
    /// Sorted by name.
    pub entries: Vec<Entry>,
    pub listing: Listing,
    /// How many entries lie beneath, at any depth.
    pub weight: usize,
    id: Option<Oid>,
    flawed: bool,
}

/// How a folder's names were found.
#[derive(Clone, Default)]
pub struct Listing {
    /// While the folder has this stamp, it has the same names.
    pub stamp: Option<Stamp>,
    pub ignore: Option<Arc<Patterns>>,
    pub attributes: Option<Arc<Patterns>>,
    pub ignored_folders: Vec<Arc<OsStr>>,
}

#[derive(Clone)]
pub struct Entry {
    pub name: Arc<OsStr>,
    pub mode: u32,
    pub id: Oid,
    pub folder: Option<Arc<Folder>>,
    /// The file's stamp when it had this id.
    pub stamp: Stamp,
    /// The stamp was old enough when it was taken that any later write must change it.
    pub settled: bool,
    /// The id is that of the file with its CRLFs turned into LFs.
    pub converted: bool,
    /// A folder that git ignores, and that is here only for the tracked files in it.
    pub ignored: bool,
    /// Why what is on disk cannot be committed. The other fields are then the checkpoint's.
    pub flaw: Option<&'static str>,
}

/// A file, link or submodule that differs. A flawed entry always does.
#[derive(Clone)]
pub struct Change {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Entry {
    pub fn new(name: Arc<OsStr>, mode: u32, id: Oid) -> Self {
        let stamp = Stamp::default();
        Self { name, mode, id, folder: None, stamp, settled: false, converted: false, ignored: false, flaw: None }
    }

    pub fn of_folder(name: Arc<OsStr>, folder: Arc<Folder>) -> Self {
        Self { folder: Some(folder.clone()), ..Self::new(name, FOLDER, folder.id()) }
    }

    pub fn same(&self, other: &Self) -> bool {
        self.id == other.id && self.mode == other.mode
    }

    pub fn weight(&self) -> usize {
        1 + self.folder.as_ref().map_or(0, |folder| folder.weight)
    }

    fn flawed(&self) -> bool {
        self.flaw.is_some() || self.folder.as_ref().is_some_and(|folder| folder.flawed)
    }
}

impl Folder {
    pub fn new(entries: Vec<Entry>, listing: Listing) -> Arc<Self> {
        let (weight, flawed) = (entries.iter().map(Entry::weight).sum(), entries.iter().any(Entry::flawed));
        let mut folder = Self { entries, listing, weight, id: None, flawed };
        let object = folder.object();
        folder.id = (!object.is_empty()).then(|| hash("tree", &object));
        folder.into()
    }

    /// Reads a git tree. Whatever it has in common with `like` is shared, and not read again.
    pub fn load(git: &Repository, id: Oid, like: Option<&Self>) -> Result<Arc<Self>> {
        Self::load_at(git, id, like, 0)
    }

    fn load_at(git: &Repository, id: Oid, like: Option<&Self>, depth: usize) -> Result<Arc<Self>> {
        ensure!(depth <= MAX_DEPTH, "the repository has folders nested more than {MAX_DEPTH} deep");
        let mut entries = Vec::new();
        for found in &git.find_tree(id)? {
            let mut entry =
                Entry::new(OsStr::from_bytes(found.name_bytes()).into(), found.filemode() as u32, found.id());
            let known = like.and_then(|like| like.get(&entry.name));
            if let Some(known) = known.filter(|known| known.same(&entry) && !known.flawed()) {
                entry = known.clone();
            } else if entry.mode == FOLDER {
                let like = known.and_then(|known| known.folder.as_deref());
                entry.folder = Some(Self::load_at(git, entry.id, like, depth + 1)?);
            }
            entries.push(entry);
        }
        entries.sort_by(|one, other| one.name.cmp(&other.name));
        let weight = entries.iter().map(Entry::weight).sum();
        Ok(Self { id: (!entries.is_empty()).then_some(id), entries, weight, ..Self::default() }.into())
    }

    pub fn id(&self) -> Oid {
        self.id.unwrap_or(NOTHING)
    }

    pub fn get(&self, name: &OsStr) -> Option<&Entry> {
        self.entries.binary_search_by(|entry| (*entry.name).cmp(name)).ok().map(|index| &self.entries[index])
    }

    /// What git holds at `path`.
    pub fn find(&self, path: &Path) -> Option<&Entry> {
        let parent = path.parent()?.iter().try_fold(self, |folder, name| folder.get(name)?.folder.as_deref())?;
        parent.get(path.file_name()?).filter(|entry| entry.id != NOTHING)
    }

    /// A copy in which `path` is `entry`, or is gone.
    pub fn with(&self, path: &Path, entry: Option<Entry>) -> Arc<Self> {
        let mut rest = path.iter();
        let name = rest.next().unwrap_or_default();
        let entry = match self.get(name) {
            _ if rest.as_path().as_os_str().is_empty() => entry,
            Some(old @ Entry { folder: Some(folder), .. }) => Some(Entry {
                ignored: old.ignored,
                ..Entry::of_folder(name.into(), folder.with(rest.as_path(), entry))
            }),
            other => other.cloned(),
        };
        // What is dropped here may be on disk all the same, and only a new listing would find it.
        let listing = Listing { stamp: self.listing.stamp.filter(|_| entry.is_some()), ..self.listing.clone() };
        let mut entries: Vec<Entry> = self.entries.iter().filter(|entry| *entry.name != *name).cloned().collect();
        if let Some(entry) = entry {
            entries.insert(entries.partition_point(|other| other.name < entry.name), entry);
        }
        Self::new(entries, listing)
    }

    /// The entries that git holds, in its order, in which a folder's name ends with a slash.
    pub fn held(&self) -> Vec<&Entry> {
        fn key(entry: &Entry) -> impl Iterator<Item = &u8> {
            entry.name.as_bytes().iter().chain(entry.folder.as_ref().map(|_| &b'/'))
        }
        let mut held: Vec<&Entry> = self.entries.iter().filter(|entry| entry.id != NOTHING).collect();
        if held.iter().any(|entry| entry.folder.is_some()) {
            held.sort_by(|one, other| key(one).cmp(key(other)));
        }
        held
    }

    /// Writes the trees that `old` lacks. The blobs must be there already.
    pub fn store(&self, odb: &Odb<'_>, old: Option<&Self>) -> Result<Oid> {
        for entry in self.entries.iter().filter(|entry| entry.id != NOTHING) {
            let Some(folder) = &entry.folder else { continue };
            let old = old.and_then(|old| old.get(&entry.name)?.folder.as_deref());
            if old.is_none_or(|old| old.id != folder.id) {
                folder.store(odb, old)?;
            }
        }
        Ok(odb.write(ObjectType::Tree, &self.object())?)
    }

    pub fn changes_to(&self, new: &Self) -> Vec<Change> {
        let mut changes = Vec::new();
        compare(Path::new(""), &self.entries, &new.entries, &mut changes);
        changes
    }

    /// Every file, as a change from nothing.
    pub fn files(&self) -> Vec<Change> {
        Self::default().changes_to(self)
    }

    fn object(&self) -> Vec<u8> {
        let mut object = Vec::with_capacity(self.entries.len() * 48);
        for entry in self.held() {
            let mode: &[u8] = match entry.mode {
                FOLDER => b"40000 ",
                EXECUTABLE => b"100755 ",
                LINK => b"120000 ",
                SUBMODULE => b"160000 ",
                _ => b"100644 ",
            };
            for part in [mode, entry.name.as_bytes(), b"\0", entry.id.as_bytes()] {
                object.extend_from_slice(part);
            }
        }
        object
    }
}

fn compare(at: &Path, mut old: &[Entry], mut new: &[Entry], changes: &mut Vec<Change>) {
    fn inside(entry: Option<&Entry>) -> &[Entry] {
        entry.and_then(|entry| entry.folder.as_deref()).map_or(&[], |folder| &folder.entries)
    }
    loop {
        let order = match (old.first(), new.first()) {
            (Some(old), Some(new)) => old.name.cmp(&new.name),
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (None, None) => return,
        };
        let before = if order.is_le() { old.split_off_first() } else { None };
        let after = if order.is_ge() { new.split_off_first() } else { None };
        let Some(either) = before.or(after) else { return };
        if before.zip(after).is_some_and(|(before, after)| before.same(after) && !after.flawed()) {
            continue;
        }
        let path = at.join(&*either.name);
        let was = before.filter(|entry| entry.folder.is_none() && entry.id != NOTHING).cloned();
        let is = after.filter(|entry| entry.folder.is_none() || entry.flaw.is_some()).cloned();
        if was.is_some() || is.is_some() {
            changes.push(Change { path: path.clone(), old: was, new: is });
        }
        compare(&path, inside(before), inside(after), changes);
    }
}

pub fn hash(kind: &str, content: &[u8]) -> Oid {
    finish(begin(kind, content.len() as u64).chain_update(content))
}

/// The id of a blob of `size` bytes, which never sit whole in memory.
pub fn hash_blob(size: u64, content: impl Read) -> io::Result<Oid> {
    let (mut hasher, mut content) = (begin("blob", size), content.take(size));
    let mut buffer = vec![0; size.clamp(1, 1 << 16) as usize];
    loop {
        match content.read(&mut buffer)? {
            0 => return Ok(finish(hasher)),
            read => hasher.update(&buffer[..read]),
        }
    }
}

fn begin(kind: &str, size: u64) -> Sha1 {
    Sha1::new_with_prefix(format!("{kind} {size}\0"))
}

fn finish(hasher: Sha1) -> Oid {
    Oid::from_bytes(&hasher.finalize()).expect("a SHA-1 is an id")
}
