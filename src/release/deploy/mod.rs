//! The `deploy` action: build a commit, check it, and only then give it the address that people use.

mod command;
pub mod embedded;
mod health;
pub mod netlify;
mod source;
pub mod vercel;
pub mod workshop;

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use git2::{Oid, Repository};
use jiff::Timestamp;
use sha1::{Digest, Sha1};

use self::embedded::{Embedded, Preview};
use self::source::Source;
use super::Config;
use super::args::{Deploy, Provider, Target};
use super::setback::failed;
use super::store::{Deployed, Store};
use crate::env::Env;
use crate::project::Branches;
use crate::project::git::tip;

const LONGEST_BUILD: Duration = Duration::from_mins(45);

/// A place to deploy to. Every method may be repeated after a crash, and then creates nothing twice.
trait Host {
    /// Builds the commit at an address of its own, and returns the host's name for the result.
    async fn build(&mut self, job: &mut Job<'_>) -> Result<String>;
    async fn check(&mut self, job: &mut Job<'_>) -> Result<()>;
    /// Moves the target's stable address to the build, and returns that address.
    async fn publish(self, job: &mut Job<'_>) -> Result<Option<String>>;
}

pub struct Job<'a> {
    config: &'a Config,
    args: Deploy,
    /// Where it really goes.
    target: Target,
    source: Source,
    variables: &'a [(String, String)],
    log: &'a mut (dyn Write + Send),
}

pub async fn deploy(
    config: &Config,
    args: Deploy,
    preview: &Preview,
    variables: &[(String, String)],
    log: &mut (dyn Write + Send),
) -> Result<(Target, Deployed)> {
    let provider = args.provider;
    let held_back = match args.target {
        Target::Production if !config.allow_production => Some("production needs --allow-production"),
        Target::Production if provider == Provider::Embedded => Some("the embedded preview is never production"),
        _ => None,
    };
    if let Some(reason) = held_back {
        anyhow::ensure!(!args.ignores_target(), super::args::IGNORES_TARGET);
        (config.sandbox.notice)(format!("Deploying to staging: {reason}"));
    }
    let target = if held_back.is_some() { Target::Staging } else { args.target };
    let commit =
        args.commit.map_or_else(|| commit_for(&Repository::open(&config.folder)?, &config.branches, target), Ok)?;
    let source = Source::read(&config.folder, commit, &args.dir)?;
    let mut job = Job { config, args, target, source, variables, log };
    job.say(format!("Deploying {commit:.7} to {} ({provider})", target.name()));
    let (id, url) = match provider {
        Provider::Embedded => ship(Embedded::start(&mut job, preview).await?, &mut job).await?,
        Provider::Vercel => ship(vercel::Vercel::open(&mut job).await?, &mut job).await?,
        Provider::Netlify => ship(netlify::Netlify::open(&mut job).await?, &mut job).await?,
        Provider::Command => ship(command::Command::default(), &mut job).await?,
    };
    Ok((target, Deployed { provider, commit: commit.to_string(), url, id, at: Timestamp::now() }))
}

async fn ship(mut host: impl Host, job: &mut Job<'_>) -> Result<(String, Option<String>)> {
    let id = host.build(job).await?;
    host.check(job).await?;
    Ok((id, host.publish(job).await?))
}

fn commit_for(git: &Repository, branches: &Branches, target: Target) -> Result<Oid> {
    let staged = tip(git, &branches.staging).filter(|_| target != Target::Preview);
    let chosen = staged.or(tip(git, &branches.work));
    chosen.or_else(|| git.head().ok()?.target()).context("the project has no commit to deploy")
}

impl Job<'_> {
    fn env(&self) -> &Env {
        &self.config.sandbox.env
    }

    fn state_dir(&self) -> &Path {
        &self.config.sandbox.state_dir
    }

    fn store(&self) -> Result<Store> {
        Store::read(self.state_dir())
    }

    /// A deployment does not fail for want of its log.
    fn say(&mut self, line: impl AsRef<str>) {
        writeln!(self.log, "{}", line.as_ref()).ok();
    }

    /// The named host variables that are set.
    fn values<'n>(&self, names: impl IntoIterator<Item = &'n String>) -> Vec<(String, String)> {
        names.into_iter().filter_map(|name| Some((name.clone(), self.env().get(name)?.to_owned()))).collect()
    }

    fn secrets(&self) -> Vec<(String, String)> {
        let names = self.config.sandbox.needs.secrets.iter().map(|secret| &secret.name);
        self.values(names.filter(|name| *name != vercel::BYPASS))
    }

    fn health(&self) -> &str {
        let of_app = self.config.sandbox.needs.app.as_ref().map(|app| app.health.as_str());
        self.args.health.as_deref().or(of_app).filter(|path| !path.is_empty()).unwrap_or("/")
    }

    /// Marks a build of exactly this, so that a repeat finds it. The salt keeps the secrets from being guessed.
    fn mark(&self, salt: &str) -> String {
        let made_of = (salt, self.source.commit, self.target, &self.args.dir, &self.args.command, self.secrets());
        format!("{:.7}-{:.16}", self.source.commit.to_string(), sha1(format!("{made_of:?}").as_bytes()))
    }

    /// A name for the app that no other project has, short enough to be part of a host name.
    fn unique_name(&self) -> Result<String> {
        let title = project_name(self.env())?.unwrap_or_else(|| self.source.title());
        Ok(slug(&format!("{title:.36} {:.7}", self.source.first_commit()?)))
    }
}

fn project_name(env: &Env) -> Result<Option<String>> {
    Ok(super::github::named(env)?.map(|(_, name)| slug(&name)))
}

/// Text that can be part of a host name.
fn slug(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}

fn sha1(bytes: &[u8]) -> String {
    Sha1::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Paces the questions to a host that is building: quick at first, then every few seconds.
struct Patience(Instant);

impl Patience {
    fn new() -> Self {
        Self(Instant::now())
    }

    async fn wait(&self, what: &str) -> Result<()> {
        let waited = self.0.elapsed();
        if waited > LONGEST_BUILD {
            return Err(failed(format!("{what} did not finish in {} minutes", LONGEST_BUILD.as_secs() / 60)));
        }
        tokio::time::sleep((waited / 4).clamp(Duration::from_millis(50), Duration::from_secs(5))).await;
        Ok(())
    }
}
