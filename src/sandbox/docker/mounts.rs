//! What a container sees of the host: the project, with parts of it read-only or masked.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bollard::models::{Mount, MountTmpfsOptions, MountType};
use tokio::process::Child;

use crate::relay::placeholder;
use crate::sandbox::variables::{CACHE, PROJECT, RUNS};
use crate::sandbox::{Spec, git, local, private_folder};

#[derive(Default)]
pub struct Mounts {
    /// By the path inside.
    table: BTreeMap<PathBuf, Source>,
    /// The host's folders that show inside, and where.
    views: Vec<(PathBuf, PathBuf)>,
    /// Hidden files and their inodes. A mask falls off when the host replaces the file beneath it.
    pub masked: Vec<(PathBuf, u64)>,
    pub placeholders: Vec<Placeholder>,
}

#[derive(Clone)]
enum Source {
    Writable(PathBuf),
    ReadOnly(PathBuf),
    EmptyFolder,
}

pub struct Placeholder {
    path: PathBuf,
    held: File,
    /// Removes the folder if the engine cannot.
    janitor: Child,
}

impl Placeholder {
    fn new(path: &Path) -> Result<Self> {
        let janitor = local::start_relay(|command| _ = command.arg("tidy").arg(path))?;
        let held = placeholder::hold(path).with_context(|| format!("cannot make {}", path.display()))?;
        Ok(Self { path: path.to_owned(), held, janitor })
    }

    /// Only once the container is gone.
    pub async fn remove(mut self) {
        let _ = self.janitor.kill().await;
        let _ = self.held.unlock();
        let _ = placeholder::tidy(&self.path);
    }
}

pub fn inode(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().map(|metadata| metadata.ino())
}

impl Mounts {
    /// Every source lies in the project, so that an engine that is itself in a container can name it.
    pub fn plan(spec: &Spec) -> Result<Self> {
        let mut mounts = Self::default();
        let state = |name: &str| private_folder(&spec.state_dir.join(name));
        mounts.views.push((spec.root.clone(), PROJECT.into()));
        mounts.table.insert(PROJECT.into(), Source::Writable(spec.root.clone()));
        mounts.table.insert(CACHE.into(), Source::Writable(state("cache")?));
        mounts.table.insert(RUNS.into(), Source::ReadOnly(state("runs")?));

        let dot_git = spec.root.join(".git");
        if let Some(repository) = git::common_folder(spec)? {
            if repository != dot_git {
                // A work tree's `.git` file names the repository by its path on the host.
                mounts.views.push((repository.clone(), repository.clone()));
                mounts.table.insert(repository.clone(), Source::ReadOnly(repository.clone()));
            }
            mounts.mask_repository(&repository, &state("masks")?)?;
        }
        mounts.cover(&spec.state_dir, Source::EmptyFolder);
        for path in spec.read_only.iter().chain([&dot_git]).filter_map(|path| path.canonicalize().ok()) {
            if path != spec.root && path.starts_with(&spec.root) {
                mounts.cover(&path, Source::ReadOnly(path.clone()));
            }
        }
        for path in &spec.hidden {
            mounts.hide(path, spec, &state("masks")?)?;
        }
        mounts.pin_parents(&spec.root);
        Ok(mounts)
    }

    fn mask_repository(&mut self, repository: &Path, masks: &Path) -> Result<()> {
        // Each linked work tree may be a project with state of its own.
        let work_trees = fs::read_dir(repository.join("worktrees")).into_iter().flatten().flatten();
        let states = work_trees.map(|entry| entry.path().join("pipe")).filter(|state| state.is_dir());
        for state in states.chain([private_folder(&repository.join("pipe"))?]) {
            self.cover(&state, Source::EmptyFolder);
        }
        let config = repository.join("config");
        if git::holds_credentials(&fs::read_to_string(&config).unwrap_or_default()) {
            self.mask_file(&config, &masks.join("config"), git::PLAIN_CONFIG)?;
        }
        Ok(())
    }

    fn hide(&mut self, path: &Path, spec: &Spec, masks: &Path) -> Result<()> {
        let Some(named) = crate::sandbox::with_real_parent(path) else { return Ok(()) };
        ensure!(
            !(named.starts_with(&spec.root) && named.is_symlink()),
            "{} is a link, which the sandbox could replace; make it a plain file, or run pipe from another folder with --project",
            named.display()
        );
        let path = named.canonicalize().unwrap_or(named);
        if !path.starts_with(&spec.root) {
            return Ok(());
        }
        if path.is_file() {
            self.mask_file(&path, &masks.join("empty"), "")?;
        } else if fs::read_dir(&path).is_ok_and(|mut entries| entries.next().is_some()) {
            // Such as a Python environment. A mount point cannot give way to a file.
            self.cover(&path, Source::Writable(path.clone()));
        } else {
            self.placeholders.push(Placeholder::new(&path)?);
            self.cover(&path, Source::EmptyFolder);
        }
        Ok(())
    }

    fn mask_file(&mut self, path: &Path, mask: &Path, content: &str) -> Result<()> {
        if !fs::read_to_string(mask).is_ok_and(|found| found == content) {
            fs::write(mask, content).with_context(|| format!("cannot write {}", mask.display()))?;
        }
        self.masked.extend(inode(path).map(|inode| (path.to_owned(), inode)));
        self.cover(path, Source::ReadOnly(mask.to_owned()));
        Ok(())
    }

    /// Wherever a path of the host shows inside.
    fn inside(&self, path: &Path) -> Vec<PathBuf> {
        self.views.iter().filter_map(|(host, inside)| Some(inside.join(path.strip_prefix(host).ok()?))).collect()
    }

    fn cover(&mut self, path: &Path, source: Source) {
        for target in self.inside(path) {
            // A mount beneath a mask would have no mount point.
            if !self.lies_under(&target, |above| matches!(above, Source::EmptyFolder)) {
                self.table.insert(target, source.clone());
            }
        }
    }

    fn lies_under(&self, target: &Path, wanted: impl Fn(&Source) -> bool) -> bool {
        target.ancestors().any(|above| self.table.get(above).is_some_and(&wanted))
    }

    /// A guarded file could be replaced by renaming a folder above it, but a mount point cannot be renamed.
    fn pin_parents(&mut self, root: &Path) {
        let guarded: Vec<PathBuf> =
            self.table.keys().filter_map(|target| Some(target.strip_prefix(PROJECT).ok()?.into())).collect();
        for folder in
            guarded.iter().flat_map(|path| path.ancestors().skip(1)).filter(|folder| folder.parent().is_some())
        {
            let target = Path::new(PROJECT).join(folder);
            if !self.lies_under(&target, |above| !matches!(above, Source::Writable(_))) {
                self.table.insert(target, Source::Writable(root.join(folder)));
            }
        }
    }

    pub fn list(&self) -> Vec<Mount> {
        let text = |path: &Path| Some(path.to_string_lossy().into_owned());
        let mount = |(target, source): (&PathBuf, &Source)| {
            let read_only = Some(!matches!(source, Source::Writable(_)));
            let mount = Mount { target: text(target), read_only, ..Default::default() };
            match source {
                Source::Writable(path) | Source::ReadOnly(path) => {
                    Mount { typ: Some(MountType::BIND), source: text(path), ..mount }
                }
                Source::EmptyFolder => {
                    let tmpfs_options = Some(MountTmpfsOptions { mode: Some(0o555), ..Default::default() });
                    Mount { typ: Some(MountType::TMPFS), tmpfs_options, ..mount }
                }
            }
        };
        self.table.iter().map(mount).collect()
    }
}
