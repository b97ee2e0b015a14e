//! Files beneath one folder, reached without following any link, not even one that stays inside it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags, openat, symlinkat};

/// The name under which a file is written before it is moved into place. It is never committed.
pub const DRAFT: &str = ".pipe-draft";

#[derive(Clone)]
pub struct Disk {
    dir: Arc<Dir>,
    path: Arc<Path>,
}

impl Disk {
    pub fn open(path: &Path) -> Result<Self> {
        let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority());
        Ok(Self { dir: dir.with_context(|| format!("cannot open {}", path.display()))?.into(), path: path.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn folder(&self, path: &Path) -> io::Result<Dir> {
        names(path)?.into_iter().try_fold(open_folder(&*self.dir, ".".as_ref())?, open_folder)
    }

    pub fn file(&self, path: &Path) -> io::Result<File> {
        let (parent, name) = split(path)?;
        open_file(self.folder(parent)?, name)
    }

    /// `None` if nothing is there.
    pub fn read(&self, path: &Path, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
        absent_is_none(self.file(path).and_then(|file| read_at_most(file, max_bytes)))
    }

    pub fn link_target(&self, path: &Path) -> io::Result<PathBuf> {
        let (parent, name) = split(path)?;
        self.folder(parent)?.read_link_contents(name)
    }

    /// Replaces whatever is at `path`, in one step. Like the next two, it replaces whatever is in the way too.
    pub fn write(&self, path: &Path, executable: bool, mut content: impl Read) -> Result<()> {
        self.replace(path, |dir| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mode = Mode::from_raw_mode(if executable { 0o777 } else { 0o666 });
            io::copy(&mut content, &mut File::from(openat(dir, DRAFT, flags, mode)?)).map(drop)
        })
    }

    pub fn link(&self, path: &Path, target: &OsStr) -> Result<()> {
        self.replace(path, |dir| Ok(symlinkat(target, dir, DRAFT)?))
    }

    pub fn make_folder(&self, path: &Path) -> io::Result<Dir> {
        names(path)?.into_iter().try_fold(self.folder("".as_ref())?, |dir, name| match open_folder(&dir, name) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                remove(&dir, name)?;
                dir.create_dir(name)?;
                open_folder(&dir, name)
            }
            opened => opened,
        })
    }

    /// Removes whatever is at `path`, and the folders that this leaves empty.
    pub fn remove(&self, path: &Path) -> Result<()> {
        let removed = split(path).and_then(|(parent, name)| remove(&self.folder(parent)?, name));
        if removed.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotADirectory) {
            return Ok(());
        }
        absent_is_none(removed).with_context(|| format!("cannot remove {}", self.path.join(path).display()))?;
        // The first folder that holds anything else ends this.
        let prune = |folder| split(folder).and_then(|(parent, name)| self.folder(parent)?.remove_dir(name));
        let _ = path.ancestors().skip(1).try_for_each(prune);
        Ok(())
    }

    fn replace(&self, path: &Path, draft: impl FnOnce(&Dir) -> io::Result<()>) -> Result<()> {
        let replaced = split(path).and_then(|(parent, name)| {
            let dir = self.make_folder(parent)?;
            remove(&dir, DRAFT.as_ref())?;
            draft(&dir)?;
            match dir.rename(DRAFT, &dir, name) {
                Err(error) if error.kind() == ErrorKind::IsADirectory => {
                    remove(&dir, name).and_then(|()| dir.rename(DRAFT, &dir, name))
                }
                moved => moved,
            }
        });
        replaced.with_context(|| format!("cannot write {}", self.path.join(path).display()))
    }
}

pub fn open_folder(parent: impl AsFd, name: &OsStr) -> io::Result<Dir> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    match openat(parent, name, flags, Mode::empty()) {
        Err(rustix::io::Errno::LOOP) => Err(ErrorKind::NotADirectory.into()),
        opened => Ok(Dir::from_std_file(opened?.into())),
    }
}

/// Opens a regular file. A named pipe is refused, not waited on.
pub fn open_file(parent: impl AsFd, name: &OsStr) -> io::Result<File> {
    let refusal = |what: &str| io::Error::new(ErrorKind::InvalidInput, what);
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = match openat(parent, name, flags, Mode::empty()) {
        Err(rustix::io::Errno::LOOP) => return Err(refusal("it is a link, and links are not followed")),
        opened => File::from(opened?),
    };
    if file.metadata()?.is_file() { Ok(file) } else { Err(refusal("it is not a regular file")) }
}

pub fn read_at_most(file: File, max_bytes: u64) -> io::Result<Vec<u8>> {
    let size = file.metadata()?.len();
    if size > max_bytes {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than {} MB", max_bytes >> 20)));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(max_bytes).read_to_end(&mut bytes).map(|_| bytes)
}

pub fn absent_is_none<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn remove(dir: &Dir, name: &OsStr) -> io::Result<()> {
    match absent_is_none(dir.symlink_metadata(name))? {
        Some(found) if found.is_dir() => dir.remove_dir_all(name),
        Some(_) => dir.remove_file(name),
        None => Ok(()),
    }
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    names(path)?;
    path.parent().zip(path.file_name()).ok_or_else(|| ErrorKind::InvalidInput.into())
}

/// Paths also come from repositories that others made, so none may lead up, or into a `.git`.
fn names(path: &Path) -> io::Result<Vec<&OsStr>> {
    let names = path.components().map(|part| match part {
        Component::Normal(name) if !name.eq_ignore_ascii_case(".git") => Ok(name),
        _ => Err(io::Error::new(ErrorKind::InvalidInput, "the path leads out of the project's files")),
    });
    names.collect()
}
