//! Gives a worker the ignored folders of the main tree, such as `node_modules`, so that it need not install them.
//!
//! They are copies, which share blocks where the file system can. With hard links, one worker could spoil another's.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::snapshot::Folder;
use crate::knowledge::disk::{DRAFT, Disk};

/// A larger folder is more likely data than dependencies.
const MAX_BYTES: u64 = 4 << 30;

/// A folder that cannot be copied is left to the pipeline's `setup`.
pub fn share(files: &Folder, main: &Path, worker: &Disk) {
    share_in(files, main, worker, Path::new(""));
}

fn share_in(folder: &Folder, main: &Path, worker: &Disk, at: &Path) {
    for name in &folder.listing.ignored_folders {
        let (source, parent) = (main.join(at).join(&**name), worker.path().join(at));
        // Another project is not a dependency, and a Python environment works only where it was made.
        let belongs_there = [".git", "pyvenv.cfg"].iter().any(|mark| source.join(mark).exists());
        if belongs_there || !worker.folder(at).is_ok_and(|dir| dir.symlink_metadata(&**name).is_err()) {
            continue;
        }
        let draft = parent.join(DRAFT);
        let _ = fs::remove_dir_all(&draft);
        if let Err(error) =
            copy(&source, &draft, &mut { MAX_BYTES }).and_then(|()| fs::rename(&draft, parent.join(&**name)))
        {
            tracing::warn!("a worker starts without {}: {error}", source.display());
            let _ = fs::remove_dir_all(&draft);
        }
    }
    for entry in &folder.entries {
        entry.folder.iter().for_each(|inner| share_in(inner, main, worker, &at.join(&*entry.name)));
    }
}

/// Keeps the times, by which package managers and compilers tell that nothing has changed.
fn copy(from: &Path, to: &Path, budget: &mut u64) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    *budget = budget.checked_sub(found.len()).ok_or_else(|| io::Error::other("it is larger than 4 GB"))?;
    if found.is_symlink() {
        return std::os::unix::fs::symlink(from.read_link()?, to);
    } else if found.is_dir() {
        fs::create_dir(to)?;
        for entry in from.read_dir()? {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name), budget)?;
        }
    } else if found.is_file() && !from.ends_with(".env") {
        fs::copy(from, to)?;
    } else {
        return Ok(());
    }
    File::open(to)?.set_modified(found.modified()?)
}
