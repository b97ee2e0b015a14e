//! Git over HTTP with the token, which is never written down and goes to one origin only.

use std::cell::{Cell, RefCell};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use git2::build::CheckoutBuilder;
use git2::{
    AutotagOption, Cred, ErrorCode, FetchOptions, FetchPrune, Oid, PushOptions, RemoteCallbacks, RemoteRedirect,
    Repository,
};
use url::Url;

use crate::project::git::{head_of, set};
use crate::project::{Branches, RUNS_BRANCH, go_online};
use crate::release::setback::needs_person;
use crate::text;

const ASIDE: &str = ".pipe-clone";

/// Where the branch stood on the host at the last fetch or push.
pub fn remote(git: &Repository, branch: &str) -> Option<Oid> {
    git.refname_to_id(&format!("refs/remotes/origin/{branch}")).ok()
}

#[derive(Clone)]
pub struct Origin {
    pub url: Url,
    token: String,
}

#[derive(PartialEq)]
pub enum Pushed {
    Done,
    /// The host's branch has commits that ours lacks.
    Behind,
}

impl Origin {
    pub fn new(url: Url, token: &str) -> Self {
        static TIMEOUTS: std::sync::Once = std::sync::Once::new();
        // SAFETY: these set integers that libgit2 reads only when it connects, and this precedes our connections.
        TIMEOUTS.call_once(|| unsafe {
            git2::opts::set_server_connect_timeout_in_milliseconds(20_000).ok();
            git2::opts::set_server_timeout_in_milliseconds(120_000).ok();
        });
        Self { url, token: token.to_owned() }
    }

    /// Git's configuration can rewrite any address, so the one that asks for the token is compared again.
    fn callbacks(&self) -> RemoteCallbacks<'_> {
        let offered = Cell::new(false);
        let mut callbacks = RemoteCallbacks::new();
        callbacks.credentials(move |asker, _, _| {
            let refuse = |why| Err(git2::Error::new(ErrorCode::Auth, git2::ErrorClass::Callback, why));
            if !Url::parse(asker).is_ok_and(|asker| asker.origin() == self.url.origin()) {
                return refuse("git's `insteadOf` setting sends it to another address, which gets no token");
            }
            if offered.replace(true) {
                return refuse("GITHUB_TOKEN was refused; check the token and its permissions");
            }
            Cred::userpass_plaintext("x-access-token", &self.token)
        });
        callbacks
    }

    fn explain(&self, doing: &str, error: &git2::Error) -> anyhow::Error {
        let message = format!("cannot {doing} {}: {}", self.url, text::plain(error.message()));
        let is_refusal = error.code() == ErrorCode::Auth || error.message().contains("status code: 403");
        if is_refusal { needs_person(message) } else { anyhow!(message) }
    }

    pub fn fetch(&self, git: &Repository) -> Result<()> {
        let mut options = FetchOptions::new();
        options.remote_callbacks(self.callbacks()).proxy_options(go_online()?).follow_redirects(RemoteRedirect::None);
        options.prune(FetchPrune::On).download_tags(AutotagOption::None).update_fetchhead(false);
        let branches = ["+refs/heads/*:refs/remotes/origin/*"];
        let fetched = git.remote_anonymous(self.url.as_str())?.fetch(&branches, Some(&mut options), None);
        fetched.map_err(|error| self.explain("fetch", &error))
    }

    /// Never forced.
    pub fn push(&self, git: &Repository, commit: Oid, branch: &str) -> Result<Pushed> {
        if remote(git, branch) == Some(commit) {
            return Ok(Pushed::Done);
        }
        let (refusal, said) = (RefCell::new(None), RefCell::new(String::new()));
        let mut callbacks = self.callbacks();
        callbacks.push_update_reference(|_, status| {
            refusal.replace(status.map(str::to_owned));
            Ok(())
        });
        callbacks.sideband_progress(|bytes| {
            text::push_tail(&mut said.borrow_mut(), &String::from_utf8_lossy(bytes), 1000);
            true
        });
        let mut options = PushOptions::new();
        options.remote_callbacks(callbacks).proxy_options(go_online()?).follow_redirects(RemoteRedirect::None);
        let refspec = format!("{commit}:refs/heads/{branch}");
        match git.remote_anonymous(self.url.as_str())?.push(&[refspec], Some(&mut options)) {
            Err(error) if error.code() == ErrorCode::NotFastForward => return Ok(Pushed::Behind),
            other => other.map_err(|error| self.explain("push to", &error))?,
        }
        if let Some(reason) = refusal.take() {
            // A push that lost a race is refused in words that differ from host to host.
            let known = remote(git, branch);
            self.fetch(git)?;
            if remote(git, branch) != known {
                return Ok(Pushed::Behind);
            }
            let reason = text::plain(&format!("{reason}. {}", said.take().trim()));
            return Err(needs_person(format!("{} refused the push of {branch}: {reason}", self.url)));
        }
        set(git, &format!("refs/remotes/origin/{branch}"), commit)?;
        Ok(Pushed::Done)
    }

    /// Pushes `branch` only if the host has none of that name.
    pub fn create(&self, git: &Repository, commit: Oid, branch: &str) -> Result<()> {
        self.fetch(git)?;
        if remote(git, branch).is_none() {
            self.push(git, commit, branch)?;
        }
        Ok(())
    }

    /// False if there is nothing to clone. The clone is made aside, so that an interrupted one leaves no project.
    pub fn clone_into(&self, folder: &Path, branches: &Branches, default: &str) -> Result<bool> {
        let folder = std::path::absolute(folder)?;
        let beside = folder.parent().context("a project cannot be the root folder")?;
        std::fs::create_dir_all(beside)?;
        for entry in std::fs::read_dir(&folder).into_iter().flatten() {
            match entry?.file_name() {
                name if name == ".env" => {}
                name if name.to_string_lossy().starts_with(ASIDE) => std::fs::remove_dir_all(folder.join(name))?,
                _ => bail!(
                    "{} has files, so {} cannot be cloned there; name another folder with --project",
                    folder.display(),
                    self.url
                ),
            }
        }
        // A mount point can only be filled from within.
        let aside =
            tempfile::Builder::new().prefix(ASIDE).tempdir_in(if folder.exists() { &folder } else { beside })?;
        let git = Repository::init(aside.path())?;
        git.remote("origin", self.url.as_str())?;
        self.fetch(&git)?;
        let Some(first) = [&branches.work, default].into_iter().find(|branch| remote(&git, branch).is_some()) else {
            return Ok(false);
        };
        for branch in [first, &branches.staging, &branches.production, RUNS_BRANCH] {
            if let Some(commit) = remote(&git, branch) {
                set(&git, &head_of(branch), commit)?;
            }
        }
        git.set_head(&head_of(first))?;
        git.checkout_head(Some(CheckoutBuilder::new().force()))?;
        if !folder.exists() {
            std::fs::rename(aside.path(), &folder)?;
            return Ok(true);
        }
        let clashes = folder.join(".env").exists() && aside.path().join(".env").symlink_metadata().is_ok();
        ensure!(!clashes, "{} tracks a .env, which would replace yours; name another folder with --project", self.url);
        for entry in std::fs::read_dir(aside.path())?.collect::<Result<Vec<_>, _>>()? {
            std::fs::rename(entry.path(), folder.join(entry.file_name()))?;
        }
        Ok(true)
    }
}
