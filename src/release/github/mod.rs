//! GitHub, or a host with its API: which repository a project belongs to.

mod changelog;
pub mod git;
pub mod mirror;
pub mod pull_request;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use git2::Repository;
use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use self::git::Origin;
use super::http::{Api, Service, field};
use crate::env::Env;
use crate::gateway::Notice;
use crate::project::Branches;

static GITHUB: Service =
    Service { name: "GitHub", token: "GITHUB_TOKEN", address: ("GITHUB_API_URL", "https://api.github.com") };

/// The repository that `PROJECT_NAME` asks for, as its owner (if named) and its name.
pub fn named(env: &Env) -> Result<Option<(Option<String>, String)>> {
    let Some(given) = env.get("PROJECT_NAME").map(str::trim) else { return Ok(None) };
    let (owner, name) = given.split_once('/').map_or((None, given), |(owner, name)| (Some(owner), name));
    let fits = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.len() <= 94
            && !part.ends_with(".git")
            && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    ensure!(
        fits(name) && owner.is_none_or(fits),
        "PROJECT_NAME is {given:?}; write NAME or OWNER/NAME, in at most 94 letters, digits, `-`, `_` and `.`"
    );
    Ok(Some((owner.map(str::to_owned), format!("agent-{}", name.strip_prefix("agent-").unwrap_or(name)))))
}

/// Whether the project lives on GitHub, and is pushed after every step.
pub fn is_mode(env: &Env) -> bool {
    env.get(GITHUB.token).is_some() && env.get("PROJECT_NAME").is_some()
}

/// One repository, through the API and through git.
#[derive(Clone)]
pub struct Hub {
    api: Api,
    owner: String,
    name: String,
    pub origin: Origin,
}

impl Hub {
    /// In GitHub mode the repository that `PROJECT_NAME` names; else the one that the remote `origin` does.
    pub async fn locate(folder: &Path, env: &Env) -> Result<Self> {
        let api = Api::new(&GITHUB, env)?;
        let site = site_of(&api.base);
        let remote =
            Repository::open(folder).ok().and_then(|git| git.config().ok()?.get_string("remote.origin.url").ok());
        let of_remote = |remote: String| {
            repository_at(&remote, &site).with_context(|| {
                format!("the remote `origin` is not a repository at {site}, so GITHUB_TOKEN is not sent there; set GITHUB_API_URL to that host's API")
            })
        };
        let (owner, name) = match (named(env)?, remote.map(of_remote).transpose()?) {
            (None, None) => bail!("the project has no remote `origin`; add one, or set PROJECT_NAME"),
            (None, Some(found)) => found,
            (Some((owner, name)), Some(found)) => {
                ensure!(
                    found.1.eq_ignore_ascii_case(&name)
                        && owner.is_none_or(|owner| found.0.eq_ignore_ascii_case(&owner)),
                    "PROJECT_NAME asks for {name}, but {} is a clone of {}/{}; unset it, or choose another folder with --project",
                    folder.display(),
                    found.0,
                    found.1
                );
                found
            }
            (Some((Some(owner), name)), None) => (owner, name),
            (Some((None, name)), None) => (login(&api).await?, name),
        };
        let token = env.get(GITHUB.token).unwrap_or_default().trim();
        let origin = Origin::new(site.join(&format!("{owner}/{name}.git"))?, token);
        Ok(Self { api, owner, name, origin })
    }

    pub fn full_name(&self) -> String {
        format!("{}/{}", self.owner, self.name)
    }

    fn path<'a>(&'a self, rest: &[&'a str]) -> Vec<&'a str> {
        [&["repos", self.owner.as_str(), self.name.as_str()], rest].concat()
    }

    pub async fn find(&self) -> Result<Option<Value>> {
        self.api.get(&self.path(&[]), &[]).await?.found()
    }

    pub async fn describe(&self) -> Result<Value> {
        let missing = || format!("{} does not exist, or GITHUB_TOKEN cannot see it", self.full_name());
        self.find().await?.ok_or_else(|| super::setback::needs_person(missing()))
    }

    pub async fn has_branch(&self, branch: &str) -> Result<bool> {
        let rest: Vec<&str> = ["branches"].into_iter().chain(branch.split('/')).collect();
        Ok(self.api.get(&self.path(&rest), &[]).await?.found()?.is_some())
    }

    async fn create(&self) -> Result<Value> {
        let is_own = login(&self.api).await?.eq_ignore_ascii_case(&self.owner);
        let path = if is_own { vec!["user", "repos"] } else { vec!["orgs", &self.owner, "repos"] };
        let reply = self.api.json(Method::POST, &path, &json!({ "name": self.name, "private": true })).await?;
        reply.ok().with_context(|| format!("cannot create {}", self.full_name()))
    }
}

async fn login(api: &Api) -> Result<String> {
    field(&api.get(&["user"], &[]).await?.ok()?, "/login")
}

/// In GitHub mode, clones the repository into a missing or empty folder. One with no commits, or none, leaves it so.
pub async fn open_project(folder: &Path, env: &Env, branches: &Branches, notice: &Notice) -> Result<()> {
    if !is_mode(env) {
        return Ok(());
    }
    let hub = Hub::locate(folder, env).await?;
    let Some(about) = hub.find().await?.filter(|_| crate::project::state_dir(folder).is_none()) else { return Ok(()) };
    let (origin, folder, branches) = (hub.origin.clone(), folder.to_owned(), branches.clone());
    let default = field(&about, "/default_branch").unwrap_or_default();
    if tokio::task::spawn_blocking(move || origin.clone_into(&folder, &branches, &default)).await?? {
        notice(format!("Cloned {}", hub.full_name()));
    }
    Ok(())
}

/// Where the repositories of the host with this API are.
fn site_of(api: &Url) -> Url {
    let mut site = api.clone();
    let path = api.path().trim_end_matches('/');
    match (path.strip_suffix("/api/v3").or(path.strip_suffix("/api/v1")), api.domain()) {
        (Some(prefix), _) => site.set_path(&format!("{prefix}/")),
        (None, Some(host)) if host == "api.github.com" || host.ends_with(".ghe.com") => {
            // A valid host stays valid without its first label.
            site.set_host(Some(host.trim_start_matches("api."))).ok();
        }
        (None, _) => site.set_path(&format!("{path}/")),
    }
    site
}

/// The owner and name in a remote's address, if it is at `site`. Over SSH only the host's name can be compared.
fn repository_at(remote: &str, site: &Url) -> Option<(String, String)> {
    let remote =
        if remote.contains("://") { remote.to_owned() } else { format!("ssh://{}", remote.replacen(':', "/", 1)) };
    let url = Url::parse(&remote).ok()?;
    let path = match url.scheme() {
        "ssh" if url.host_str() == site.host_str() => url.path(),
        _ if url.origin() == site.origin() => url.path().strip_prefix(site.path())?,
        _ => return None,
    };
    let (owner, name) = path.trim_matches('/').trim_end_matches(".git").split_once('/')?;
    (!name.contains('/')).then(|| (owner.to_owned(), name.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_implies_the_git_host() {
        for (api, site) in [
            ("https://api.github.com", "https://github.com/"),
            ("https://api.acme.ghe.com/", "https://acme.ghe.com/"),
            ("https://git.example.com/api/v3", "https://git.example.com/"),
            ("http://localhost:3000/gitea/api/v1/", "http://localhost:3000/gitea/"),
        ] {
            assert_eq!(site_of(&api.parse().unwrap()).as_str(), site);
        }
    }

    #[test]
    fn only_a_remote_at_that_host_names_a_repository() {
        let at = |remote| repository_at(remote, &"https://github.com/".parse().unwrap());
        for remote in [
            "https://github.com/o/r",
            "https://me@github.com/o/r.git/",
            "git@github.com:o/r.git",
            "ssh://git@github.com/o/r",
        ] {
            assert_eq!(at(remote), Some(("o".into(), "r".into())), "{remote}");
        }
        for remote in
            ["https://github.com.example/o/r", "https://github.com@example.com/o/r", "git@example.com:o/r", "/srv/o/r"]
        {
            assert_eq!(at(remote), None, "{remote}");
        }
    }

    #[test]
    fn a_name_is_prefixed_once() {
        let name = |given: &str| named(&Env::from_iter([("PROJECT_NAME", given)]));
        assert_eq!(name("shop").unwrap(), Some((None, "agent-shop".into())));
        assert_eq!(name("acme/agent-shop").unwrap(), Some((Some("acme".into()), "agent-shop".into())));
        for bad in ["my shop", "../x", "a/b/c", "shop.git", "a/"] {
            assert!(name(bad).is_err(), "{bad}");
        }
    }
}
