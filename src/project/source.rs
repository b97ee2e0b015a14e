//! The files that a project starts from: its starter, and the knowledge template.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use git2::build::RepoBuilder;
use git2::{Cred, FetchOptions, Odb, RemoteCallbacks};
use tempfile::TempDir;
use url::Url;

use super::scan::Scan;
use super::settings::Settings;
use super::snapshot::{Change, EXECUTABLE, Folder, LINK};
use super::{Own, Tree};
use crate::env::Env;
use crate::knowledge::disk::Disk;
use crate::knowledge::{self, Knowledge};
use crate::load::builtin;
use crate::pipeline::Starter;

/// Files that are at hand, so that nothing is left to fail once the project is touched.
pub struct Source {
    disk: Disk,
    /// Those that the source's own `.gitignore` files do not hide.
    files: Vec<Change>,
    _scratch: Option<TempDir>,
}

impl Source {
    pub fn starter(starter: &Starter, env: &Env) -> Result<Self> {
        let source = match starter {
            Starter::Folder(folder) => Self::folder(folder, None, env),
            Starter::Git(url) => Self::fetch(url, env),
            Starter::BuiltIn(folder) => Self::scratch(env, |scratch| {
                let disk = Disk::open(scratch)?;
                builtin::files(folder)
                    .try_for_each(|(path, bytes)| disk.write(path.as_ref(), bytes.starts_with(b"#!"), &*bytes))
            }),
        };
        let checked = source.and_then(|source| Knowledge::open(source.disk.path())?.validate().map(|()| source));
        checked.context("cannot use the strategy's starter")
    }

    /// The template, if one is named, with its files under `.knowledge/` whether or not it has them there itself.
    pub fn knowledge_template(env: &Env) -> Result<Option<Self>> {
        let read = |name: &str| {
            let is_slug = name.split('/').count() == 2 && !name.starts_with(['.', '/', '~']) && !name.contains(':');
            let whole = match name {
                _ if Path::new(name).join("objects").is_dir() && Path::new(name).join("HEAD").is_file() => {
                    Self::fetch(name, env)?
                }
                _ if Path::new(name).is_dir() => Self::folder(name.as_ref(), None, env)?,
                _ if is_slug => Self::fetch(github(env)?.join(name)?.as_str(), env)?,
                _ if name.contains(':') => Self::fetch(name, env)?,
                _ => return Err(anyhow!("there is no folder {name}; give a folder, a git URL or `owner/repo`")),
            };
            let nested = whole.files.iter().any(|file| file.path.starts_with(knowledge::FOLDER));
            let place = |path: &Path| match nested {
                true => path.starts_with(knowledge::FOLDER).then(|| path.to_owned()),
                false => Some(Path::new(knowledge::FOLDER).join(path)),
            };
            let template = Self::scratch(env, |scratch| whole.copy(&Disk::open(scratch)?, place))?;
            Knowledge::open(template.disk.path())?.validate().map(|()| template)
        };
        env.get("KNOWLEDGE_TEMPLATE").map(read).transpose().context("cannot use KNOWLEDGE_TEMPLATE")
    }

    /// The user's own files win over the source's.
    pub fn copy_to(&self, tree: &Tree) -> Result<()> {
        let is_users = |path: &Path| {
            let is_own = tree.settings.is_own(path) || tree.settings.env_file.as_deref() == Some(path);
            is_own && tree.root().join(path).exists()
        };
        self.copy(&tree.disk, |path| (!is_users(path)).then(|| path.to_owned()))
    }

    fn copy(&self, to: &Disk, place: impl Fn(&Path) -> Option<PathBuf>) -> Result<()> {
        for Change { path, new, .. } in &self.files {
            match place(path).zip(new.as_ref()) {
                Some((place, new)) if new.mode == LINK => to.link(&place, self.disk.link_target(path)?.as_os_str())?,
                Some((place, new)) => to.write(&place, new.mode == EXECUTABLE, self.disk.file(path)?)?,
                None => {}
            }
        }
        Ok(())
    }

    fn folder(folder: &Path, scratch: Option<TempDir>, env: &Env) -> Result<Self> {
        let own = Own { env_file: env.file.clone(), ..Own::default() };
        let (disk, settings) = (Disk::open(folder)?, Settings::plain(folder, &own));
        let scan =
            Scan { disk: &disk, odb: &Odb::new()?, settings: &settings, checkpoint: &Folder::default(), pinned: &[] };
        let files = scan.everything(&Default::default(), true)?.files();
        if let Some((path, flaw)) = files.iter().find_map(|file| Some((&file.path, file.new.as_ref()?.flaw?))) {
            return Err(anyhow!("{} {flaw}", path.display()));
        }
        Ok(Self { disk, files, _scratch: scratch })
    }

    fn scratch(env: &Env, fill: impl FnOnce(&Path) -> Result<()>) -> Result<Self> {
        let scratch = TempDir::new()?;
        let folder = scratch.path().to_owned();
        fill(&folder)?;
        Self::folder(&folder, Some(scratch), env)
    }

    /// The files of a repository's default branch. Nothing else is kept of it, so nothing can be pushed to it.
    fn fetch(address: &str, env: &Env) -> Result<Self> {
        let url = Url::parse(address).ok();
        let is_ssh = url.as_ref().map_or(address.contains(':'), |url| url.scheme() == "ssh");
        ensure!(!is_ssh, "pipe does not fetch over ssh; give an https URL, or clone it and give the folder");
        let is_web = url.as_ref().is_some_and(|url| url.scheme().starts_with("http"));
        let (github, mut token) = (github(env)?.origin(), env.get("GITHUB_TOKEN"));
        let mut callbacks = RemoteCallbacks::new();
        callbacks.credentials(move |asking, _, _| {
            // The token goes to its own host alone, and once.
            let token = token.take().filter(|_| Url::parse(asking).is_ok_and(|asking| asking.origin() == github));
            let token = token
                .ok_or_else(|| git2::Error::from_str("it does not exist, or needs a GITHUB_TOKEN that can read it"))?;
            Cred::userpass_plaintext("x-access-token", token)
        });
        let mut options = FetchOptions::new();
        options.remote_callbacks(callbacks).proxy_options(super::go_online()?).depth(is_web.into());

        let bare = TempDir::new()?;
        let git =
            RepoBuilder::new().bare(true).fetch_options(options).clone(address, bare.path()).map_err(|error| {
                // An address may hold a password.
                let shown =
                    url.filter(|_| is_web).map(|url| format!("{}{}", url.origin().ascii_serialization(), url.path()));
                anyhow!("cannot fetch {}: {}", shown.as_deref().unwrap_or(address), error.message())
            })?;
        Self::scratch(env, |scratch| super::export(&git, "HEAD", scratch))
    }
}

/// Where repositories named `owner/repo` are.
fn github(env: &Env) -> Result<Url> {
    let api = env.get("GITHUB_API_URL").unwrap_or("https://api.github.com").replacen("://api.", "://", 1);
    Ok(Url::parse(&api).context("GITHUB_API_URL is not a URL")?.join("/")?)
}
