//! The files that are deployed: those that a commit tracks, and never the work tree's.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use git2::{ObjectType, Oid, Repository, TreeWalkMode, TreeWalkResult};
use serde_json::Value;

use crate::release::setback::failed;
use crate::text;

pub const LINK: u32 = 0o120000;

pub struct Source {
    git: Mutex<Repository>,
    pub commit: Oid,
    /// Without `.knowledge/`, which a static host would publish.
    pub files: Vec<File>,
}

pub struct File {
    pub path: String,
    pub mode: u32,
    blob: Oid,
}

impl Source {
    pub fn read(folder: &Path, commit: Oid, dir: &str) -> Result<Self> {
        let git = Repository::open(folder)?;
        let tree = git.revparse_single(&format!("{commit}:{dir}")).and_then(|found| found.peel_to_tree());
        let mut files = Vec::new();
        tree.map_err(|_| failed(format!("the commit {commit:.7} has no folder `{dir}` to deploy")))?.walk(
            TreeWalkMode::PreOrder,
            |parent, entry| {
                let name = String::from_utf8_lossy(entry.name_bytes());
                if ["..", ".git", ".knowledge"].contains(&name.as_ref()) {
                    return TreeWalkResult::Skip;
                }
                if entry.kind() == Some(ObjectType::Blob) {
                    files.push(File {
                        path: format!("{parent}{name}"),
                        mode: entry.filemode().cast_unsigned(),
                        blob: entry.id(),
                    });
                }
                TreeWalkResult::Ok
            },
        )?;
        Ok(Self { git: Mutex::new(git), commit, files })
    }

    fn git(&self) -> MutexGuard<'_, Repository> {
        self.git.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn bytes(&self, file: &File) -> Result<Vec<u8>> {
        Ok(self.git().find_blob(file.blob)?.content().to_vec())
    }

    pub fn find(&self, path: &str) -> Option<&File> {
        self.files.iter().find(|file| file.path == path)
    }

    /// `package.json`, or null.
    pub fn package(&self) -> Result<Value> {
        let Some(file) = self.find("package.json") else { return Ok(Value::Null) };
        text::json(&self.bytes(file)?).map_err(|error| failed(format!("package.json is not valid JSON: {error}")))
    }

    /// What the project calls itself.
    pub fn title(&self) -> String {
        let git = self.git();
        let project = git.revparse_single(&format!("{}:.knowledge/context/project.json", self.commit));
        let project = project.ok().and_then(|file| text::json(file.as_blob()?.content()).ok()).unwrap_or_default();
        project["name"].as_str().unwrap_or("app").to_owned()
    }

    /// The same in every clone, and in no other project.
    pub fn first_commit(&self) -> Result<String> {
        let git = self.git();
        let mut first = git.find_commit(self.commit)?;
        while let Ok(parent) = first.parent(0) {
            first = parent;
        }
        Ok(first.id().to_string())
    }

    /// Whether the project's ignore rules cover a folder of this name in the app's root.
    pub fn ignores(&self, dir: &str, folder: &OsStr) -> bool {
        self.git().is_path_ignored(PathBuf::from_iter([dir.as_ref(), folder, "".as_ref()])).unwrap_or(false)
    }

    /// Links are made last, so nothing is written through one.
    pub fn write_to(&self, empty: &Path) -> Result<()> {
        let (links, plain): (Vec<_>, Vec<_>) = self.files.iter().partition(|file| file.mode == LINK);
        for file in &self.files {
            std::fs::create_dir_all(empty.join(&file.path).parent().unwrap_or(empty))?;
        }
        for file in plain {
            let mut options = OpenOptions::new();
            let made = options.write(true).create_new(true).mode(file.mode & 0o777).open(empty.join(&file.path));
            made.with_context(|| format!("cannot write {}", file.path))?.write_all(&self.bytes(file)?)?;
        }
        for link in links {
            std::os::unix::fs::symlink(OsStr::from_bytes(&self.bytes(link)?), empty.join(&link.path))?;
        }
        Ok(())
    }
}
