//! Objects and references. Nothing here reads a work tree, or runs a hook or a filter.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use git2::{ErrorCode, ObjectType, Oid, Repository, RepositoryOpenFlags, Signature};

use super::scan::MAX_TEXT_BYTES;
use super::snapshot::{Change, EXECUTABLE, Entry, LINK, SUBMODULE};
use crate::knowledge::disk::Disk;

/// Opens a git folder with no work tree, so that libgit2 has no way to an agent's files.
pub fn open(git_dir: &Path) -> Result<Repository> {
    let flags = RepositoryOpenFlags::BARE | RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT;
    Repository::open_ext(git_dir, flags, [""; 0])
        .with_context(|| format!("cannot open the repository {}", git_dir.display()))
}

pub fn head_of(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

/// A branch that is not here yet continues from the remote's, as with `git switch`.
pub fn tip(git: &Repository, branch: &str) -> Option<Oid> {
    git.refname_to_id(&head_of(branch)).or_else(|_| git.refname_to_id(&format!("refs/remotes/origin/{branch}"))).ok()
}

/// The reference that `HEAD` names, born or not.
pub fn checked_out(git: &Repository) -> Option<String> {
    Some(git.find_reference("HEAD").ok()?.symbolic_target().ok()??.to_owned())
}

pub fn resolve(git: &Repository, revision: &str) -> Result<Oid> {
    let commit = git.revparse_single(revision).and_then(|object| object.peel_to_commit());
    Ok(commit.with_context(|| format!("the repository has no commit `{revision}`"))?.id())
}

pub fn contains(git: &Repository, commit: Oid, ancestor: Oid) -> Result<bool> {
    Ok(commit == ancestor || git.graph_descendant_of(commit, ancestor)?)
}

pub fn empty_tree(git: &Repository) -> Result<git2::Tree<'_>> {
    Ok(git.find_tree(git.treebuilder(None)?.write()?)?)
}

pub fn commit(git: &Repository, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
    let author = git.signature().or_else(|_| Signature::now("pipe", "pipe@localhost"))?;
    let parents: Vec<_> = parents.iter().map(|parent| git.find_commit(*parent)).collect::<Result<_, _>>()?;
    let message = format!("{}\n", message.replace('\0', "").trim());
    let commit = git.commit(None, &author, &author, &message, &git.find_tree(tree)?, &Vec::from_iter(&parents));
    commit.context("cannot write a commit")
}

pub fn set(git: &Repository, reference: &str, commit: Oid) -> Result<()> {
    patiently(git, reference, || git.reference(reference, commit, true, "pipe").map(drop))
}

pub fn set_head(git: &Repository, reference: &str) -> Result<()> {
    patiently(git, "HEAD", || git.reference_symbolic("HEAD", reference, true, "pipe").map(drop))
}

fn patiently(git: &Repository, reference: &str, write: impl Fn() -> Result<(), git2::Error>) -> Result<()> {
    let written = match write() {
        Err(error) if error.code() == ErrorCode::Locked => {
            outwait(&if reference == "HEAD" { git.path() } else { git.commondir() }.join(format!("{reference}.lock")));
            write()
        }
        written => written,
    };
    written.with_context(|| format!("cannot write {reference}"))
}

/// Git holds a lock for a moment. One that lasts for seconds was left by a process that was killed, and is removed.
pub fn outwait(lock: &Path) {
    let (patience, began) = (Duration::from_secs(2), Instant::now());
    while let Ok(made) = lock.symlink_metadata().and_then(|lock| lock.modified()) {
        if made.elapsed().unwrap_or_default().max(began.elapsed()) > patience {
            // If this fails, so does the write that follows, and says why.
            let _ = std::fs::remove_file(lock);
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn write_blob(git: &Repository, mut file: std::fs::File) -> Result<Oid> {
    let (odb, size) = (git.odb()?, file.metadata()?.len());
    if size <= MAX_TEXT_BYTES {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        return Ok(odb.write(ObjectType::Blob, &bytes)?);
    }
    let mut writer = odb.writer(size as usize, ObjectType::Blob)?;
    std::io::copy(&mut file.take(size), &mut writer)?;
    Ok(writer.finalize()?)
}

/// Puts at `path` what git holds for `entry`.
pub fn put(git: &Repository, disk: &Disk, path: &Path, entry: &Entry) -> Result<()> {
    let odb = git.odb()?;
    match entry.mode {
        SUBMODULE => Ok(disk.make_folder(path).map(drop)?),
        LINK => disk.link(path, OsStr::from_bytes(odb.read(entry.id)?.data())),
        // Only a loose object can be streamed.
        mode => match odb.reader(entry.id) {
            Ok((reader, size, _)) => disk.write(path, mode == EXECUTABLE, reader.take(size as u64)),
            Err(_) => disk.write(path, mode == EXECUTABLE, odb.read(entry.id)?.data()),
        },
    }
}

/// Makes the changes on disk. A submodule's files are never removed, as git does not hold them.
pub fn apply(git: &Repository, disk: &Disk, changes: &[Change]) -> Result<()> {
    let gone = |change: &&Change| change.new.is_none() && change.old.as_ref().is_none_or(|old| old.mode != SUBMODULE);
    changes.iter().filter(gone).try_for_each(|change| disk.remove(&change.path))?;
    changes.iter().try_for_each(|change| change.new.as_ref().map_or(Ok(()), |new| put(git, disk, &change.path, new)))
}
