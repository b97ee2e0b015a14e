//! How the three branches stand, and what is deployed. Reads only what is on disk.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use git2::{Oid, Repository};
use serde::Serialize;

use super::args::Target;
use super::github::git::remote;
pub use super::store::Deployed;
use super::store::Store;
use crate::project::{Branches, git};

#[derive(Serialize)]
pub struct Standing {
    pub work: Branch,
    pub staging: Branch,
    pub production: Branch,
    pub deployed: BTreeMap<Target, Deployed>,
    pub pull_request: Option<String>,
}

#[derive(Serialize)]
pub struct Branch {
    pub name: String,
    /// `None` if there is no such branch yet.
    pub commit: Option<String>,
    /// Its commits that the next branch lacks, and the next branch's that it lacks.
    pub ahead: usize,
    pub behind: usize,
}

pub fn read(folder: &Path, branches: &Branches) -> Result<Standing> {
    let git = Repository::open(folder).with_context(|| format!("{} is not a project", folder.display()))?;
    // People merge on the host, so its copy counts where it is further on.
    let tip = |name: &str| match (git::tip(&git, name), remote(&git, name)) {
        (Some(ours), Some(theirs)) if !git::contains(&git, theirs, ours).unwrap_or(false) => Some(ours),
        (ours, theirs) => theirs.or(ours),
    };
    let branch = |name: &str, next: Option<Oid>| -> Result<Branch> {
        let counts = tip(name).zip(next).map(|(own, next)| git.graph_ahead_behind(own, next)).transpose()?;
        let (ahead, behind) = counts.unwrap_or_default();
        Ok(Branch { name: name.to_owned(), commit: tip(name).map(|commit| commit.to_string()), ahead, behind })
    };
    let store = Store::of(folder)?;
    Ok(Standing {
        work: branch(&branches.work, tip(&branches.staging))?,
        staging: branch(&branches.staging, tip(&branches.production))?,
        production: branch(&branches.production, None)?,
        deployed: store.deployed,
        pull_request: store.pull_request,
    })
}
