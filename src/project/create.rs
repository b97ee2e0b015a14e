//! Makes a new project.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use git2::{Repository, RepositoryInitOptions};

use super::enter::{refuse_changes, some_of};
use super::settings::Settings;
use super::source::Source;
use super::{Branches, Own, Project, STATE, git, state_dir};
use crate::env::Env;
use crate::knowledge::disk::absent_is_none;
use crate::pipeline::Starter;

/// While this file is in the state folder, the project is half made, and its files are the engine's own.
const MAKING: &str = "making";

impl Project {
    /// Whether `folder` is for `create` rather than `open`: it has no repository, one with no commit, or a half-made one.
    pub fn is_new(folder: &Path) -> bool {
        let has_no_commit = |project: Self| {
            project.git.head().is_err() && project.git.references().is_ok_and(|mut all| all.next().is_none())
        };
        !has_repository(folder) || is_half_made(folder) || Self::open(folder).is_ok_and(has_no_commit)
    }

    /// Makes the first commit, from the starter and `KNOWLEDGE_TEMPLATE`, and puts the work and production branches on it.
    ///
    /// The folder may hold the user's own files for the run, and nothing else. Whatever is refused leaves it untouched.
    pub fn create(folder: &Path, starter: Option<&Starter>, branches: &Branches, own: &Own, env: &Env) -> Result<Self> {
        let name = folder.display();
        if !is_half_made(folder) {
            refuse_files(folder, own)?;
        }
        let starter = starter.map(|starter| Source::starter(starter, env)).transpose()?;
        let template = Source::knowledge_template(env)?;

        fs::create_dir_all(folder).with_context(|| format!("cannot create {name}"))?;
        let turn = File::open(folder)?;
        ensure!(
            turn.try_lock().is_ok() && Self::is_new(folder),
            "another run has just begun in {name}; wait for it, or use another folder"
        );
        let is_repository = has_repository(folder) && Self::open(folder).is_ok();
        let state_dir = state_dir(folder).unwrap_or_else(|| folder.join(".git").join(STATE));
        fs::create_dir_all(state_dir.parent().unwrap_or(folder))?;
        super::make_private(&state_dir)?;
        fs::write(state_dir.join(MAKING), "")?;
        if !is_repository {
            git::outwait(&folder.join(".git/config.lock"));
            git::outwait(&folder.join(".git/HEAD.lock"));
            let made = Repository::init_opts(
                folder,
                RepositoryInitOptions::new().external_template(false).initial_head(&branches.work)?,
            );
            made.with_context(|| format!("cannot make a repository in {name}"))?;
        }

        let project = Self::open(folder)?;
        let mut tree = project.tree(own)?;
        tree.reference = git::head_of(&branches.work);
        starter.map(|starter| starter.copy_to(&tree)).transpose()?;
        template.map(|template| template.copy_to(&tree)).transpose()?;
        tree.knowledge.validate().context("the starter's knowledge is not valid")?;
        tree.knowledge.ensure()?;
        tree.commit("Start the project")?;
        tree.publish()?;
        if git::tip(&project.git, &branches.production).is_none() {
            git::set(&project.git, &git::head_of(&branches.production), tree.checkpoint_id()?)?;
        }
        fs::remove_file(state_dir.join(MAKING))?;
        Ok(project)
    }
}

fn is_half_made(folder: &Path) -> bool {
    state_dir(folder).is_some_and(|state_dir| state_dir.join(MAKING).exists())
}

/// A `.git` that holds nothing but the state folder is none yet.
fn has_repository(folder: &Path) -> bool {
    let dot_git = folder.join(".git");
    dot_git.read_dir().map_or(dot_git.exists(), |mut entries| {
        entries.any(|entry| entry.is_ok_and(|entry| entry.file_name() != STATE))
    })
}

fn refuse_files(folder: &Path, own: &Own) -> Result<()> {
    let settings = Settings::plain(folder, own);
    if has_repository(folder) {
        let mut changes = Project::open(folder)?.tree(own)?.changes()?;
        changes.retain(|change| !settings.is_own(&change.path));
        return refuse_changes(folder, &changes);
    }
    let (mut others, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(at) = folders.pop().filter(|_| others.is_empty()) {
        let entries = absent_is_none(folder.join(&at).read_dir())
            .with_context(|| format!("cannot use {} as a project", folder.display()))?;
        for entry in entries.into_iter().flatten() {
            let entry = entry?;
            let path = at.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                folders.push(path);
            } else if !settings.is_own(&path)
                && settings.env_file.as_ref() != Some(&path)
                && !path.ends_with(".DS_Store")
            {
                others.push(path.to_string_lossy().into_owned());
            }
        }
    }
    others.sort();
    ensure!(
        others.is_empty(),
        "{} holds files ({}) but is not a git repository; run `git init` there and commit them, or name an empty folder with --project",
        folder.display(),
        some_of(others)
    );
    Ok(())
}
