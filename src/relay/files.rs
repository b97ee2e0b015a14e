//! The relay's side of moving files, where the sandbox shares no disk with the engine.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use super::link::{Stream, lock};
use super::mirror::{self, Entry, Mirror};
use super::wire::CHUNK;

fn with_mirror(root: PathBuf, work: impl FnOnce(&mut Mirror) -> io::Result<()>) -> io::Result<()> {
    static MIRRORS: Mutex<BTreeMap<PathBuf, Mirror>> = Mutex::new(BTreeMap::new());
    std::fs::create_dir_all(&root)?;
    work(lock(&MIRRORS).entry(root.clone()).or_insert_with(|| Mirror::new(root)))
}

pub fn apply(mut stream: &Stream, root: PathBuf) -> io::Result<()> {
    with_mirror(root, |mirror| {
        while let Some((entry, path)) = mirror::read_entry(&mut stream)? {
            mirror.apply(entry, &path, &mut stream)?;
        }
        mirror.settle();
        Ok(())
    })
}

/// Sends the paths and offers what is in them. With no paths, sends what is gone and offers what has changed.
pub fn fetch(stream: &Stream, root: PathBuf, paths: Vec<PathBuf>) -> io::Result<()> {
    with_mirror(root, |mirror| {
        let mut to = BufWriter::with_capacity(CHUNK, stream);
        let mut changes = if paths.is_empty() { mirror.changes()? } else { Vec::new() };
        for path in paths {
            changes.extend(mirror.send(&path, &mut to)?);
        }
        for (entry, path) in changes {
            match entry {
                Entry::Gone => mirror.send_gone(&path, &mut to)?,
                offer => mirror::write_entry(&mut to, offer, &path)?,
            }
        }
        to.flush()
    })
}
