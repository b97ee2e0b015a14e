//! An empty folder that holds a name in the project, so that a container can mount over it. Git does not see it.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use super::sys;

/// Makes the folder, which stays for as long as any holder keeps the returned file open.
pub fn hold(path: &Path) -> io::Result<File> {
    loop {
        fs::create_dir_all(path)?;
        let Ok(folder) = File::open(path) else { continue };
        folder.lock_shared()?;
        if path.exists() {
            return Ok(folder);
        }
    }
}

/// Removes the folder if it is empty and nobody holds it.
pub fn tidy(path: &Path) -> io::Result<()> {
    let folder = File::open(path)?;
    folder.try_lock()?;
    fs::remove_dir(path)
}

/// Waits for the engine's death, and for its container to follow.
pub(super) fn tidy_after_engine(path: &Path) -> io::Result<()> {
    sys::setsid();
    io::copy(&mut io::stdin(), &mut io::sink())?;
    std::thread::sleep(Duration::from_secs(3));
    tidy(path)
}
