//! The three branches, and promotion from the first to the second.

use anyhow::{Context, Result, bail, ensure};
use git2::Oid;

use super::merge::{Joined, join};
use super::{Own, Project, RUNS_BRANCH, git};
use crate::env::Env;
use crate::text;

/// Short names, such as `release/dev`.
#[derive(Clone, Debug, PartialEq)]
pub struct Branches {
    pub work: String,
    pub staging: String,
    /// It belongs to people: the engine makes it at a new project's first commit, and never moves it.
    pub production: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Promoted {
    /// Where the staging branch is now.
    pub commit: String,
    /// False if it had all the work already.
    pub moved: bool,
}

impl Branches {
    /// `flag` is `--branch`.
    pub fn from(env: &Env, flag: Option<&str>) -> Result<Self> {
        let read = |variable: &'static str, default: &'static str| (variable, env.get(variable).unwrap_or(default));
        let named = [
            flag.map_or(read("PROJECT_BRANCH", "release/dev"), |branch| ("--branch", branch)),
            read("STAGING_BRANCH", "release/stage"),
            read("PRODUCTION_BRANCH", "release/prod"),
        ];
        let mut taken = vec![("the branch that holds the runs' records", RUNS_BRANCH)];
        for ((source, name), purpose) in
            named.into_iter().zip(["the work branch", "the staging branch", "the production branch"]).rev()
        {
            ensure!(
                git2::Branch::name_is_valid(name).unwrap_or(false),
                "{source} is `{name}`, which git does not allow as a branch's name"
            );
            // Git cannot have a branch `a` beside a branch `a/b`, and some file systems cannot tell `a` from `A`.
            let under = |one: &str, other: &str| {
                format!("{one}/").to_lowercase().starts_with(&format!("{other}/").to_lowercase())
            };
            if let Some((other, clash)) = taken.iter().find(|(_, other)| under(name, other) || under(other, name)) {
                bail!("`{name}` cannot be {purpose}, as `{clash}` is {other}; give {source} another name");
            }
            taken.push((purpose, name));
        }
        let [work, staging, production] = named.map(|(_, name)| name.to_owned());
        Ok(Self { work, staging, production })
    }
}

impl Project {
    /// Merges the work branch into the staging branch, which keeps what only it has. A conflict changes nothing.
    pub fn promote(&self, Branches { work, staging, .. }: &Branches) -> Result<Promoted> {
        let theirs = git::tip(&self.git, work)
            .with_context(|| format!("there is no branch {work} to promote; run a pipeline first"))?;
        let before = git::tip(&self.git, staging);
        match self.merge_into(staging, theirs, &format!("Promote {work} to {staging}"))? {
            Joined::At(commit) => Ok(Promoted { commit: commit.to_string(), moved: before != Some(commit) }),
            Joined::Conflicts(paths) => bail!(
                "{work} conflicts with {staging} in {}, so nothing was changed; merge {staging} into {work}, and promote again",
                text::list(paths, "and")
            ),
        }
    }

    /// Brings `commit` into a branch, which is made if it is missing. Its files follow, if it is checked out.
    pub fn merge_into(&self, branch: &str, commit: Oid, message: &str) -> Result<Joined> {
        let (reference, tip) = (git::head_of(branch), git::tip(&self.git, branch).unwrap_or(commit));
        // Each clone begins its records by itself.
        let may_join = branch == RUNS_BRANCH || self.git.merge_base(tip, commit).is_ok();
        ensure!(may_join, "{branch} has no history in common with what was to be merged into it");
        let joined = join(&self.git, tip, commit, message)?;
        if let Joined::At(commit) = joined
            && self.git.refname_to_id(&reference).ok() != Some(commit)
        {
            self.refuse_if_used_elsewhere(branch)?;
            if git::checked_out(&self.git).as_ref() == Some(&reference) {
                let mut tree = self.tree(&Own::default())?;
                ensure!(
                    !tree.is_dirty()?,
                    "{branch} is checked out and has uncommitted changes; commit or stash them first"
                );
                tree.advance(commit)?;
            } else {
                git::set(&self.git, &reference, commit)?;
            }
        }
        Ok(joined)
    }
}
