//! The actions that the engine does itself, holding every token: promote, deploy and pull-request.

mod args;
mod deploy;
mod github;
mod http;
mod preflight;
mod setback;
pub mod standing;
mod store;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use self::args::{Provider, Target, With};
use self::deploy::embedded::Preview;
use self::github::Hub;
use self::github::mirror::Mirror;
pub use self::github::open_project;
pub use self::preflight::{images, preflight, preview_args, tokens};
use self::setback::failed;
use self::store::Store;
use crate::env::Env;
use crate::event::{Ending, Report};
use crate::gateway::Notice;
use crate::pipeline::{Action, Program};
use crate::project::{Branches, Own, Project, Promoted, Tree};
use crate::redact::Redactor;
use crate::{sandbox, text};

const LONGEST_MESSAGE: usize = 10_000;

pub struct Config {
    pub folder: PathBuf,
    pub branches: Branches,
    /// The run's sandbox, as a pattern for the deployments' own. The environment and the needs are read from it.
    pub sandbox: sandbox::Spec,
    pub allow_production: bool,
    pub redactor: Redactor,
}

/// All that a run does with its branches, its host and its deployments.
pub struct Release {
    config: Config,
    /// In GitHub mode.
    mirror: Option<(Arc<Mirror>, AbortOnDropHandle<()>)>,
    preview: Preview,
    /// Whether deployments go into `release.json`.
    records: bool,
    /// Actions take turns.
    turn: tokio::sync::Mutex<()>,
}

/// With a Vercel token, adds the secret with which a pipeline's own tests pass Vercel's login.
pub fn with_bypass(env: Env, folder: &Path) -> Env {
    match deploy::vercel::bypass(&env, folder) {
        Some(secret) => env.with(deploy::vercel::BYPASS, &secret),
        None => env,
    }
}

impl Release {
    /// Must be called inside the runtime.
    pub fn new(config: Config) -> Result<Self> {
        let mirror =
            Mirror::new(&config.folder, &config.branches, &config.sandbox.env, &config.sandbox.notice)?.map(|mirror| {
                let mirror = Arc::new(mirror);
                let pusher = tokio::spawn(mirror.clone().serve());
                (mirror, AbortOnDropHandle::new(pusher))
            });
        Ok(Self { mirror, records: true, ..Self::for_preview(config) })
    }

    /// One that pushes nothing, and leaves the record of what is deployed alone.
    pub fn for_preview(config: Config) -> Self {
        Self { config, mirror: None, preview: Preview::default(), records: false, turn: Default::default() }
    }

    fn mirror(&self) -> Option<&Mirror> {
        self.mirror.as_ref().map(|(mirror, _)| mirror.as_ref())
    }

    /// Safe to repeat after a crash. `variables` are the step's `PIPE_*`, for a deployment's command.
    pub async fn act(
        &self,
        action: Action,
        with: &With,
        variables: &[(String, String)],
        log: &mut (dyn Write + Send),
        stop: &CancellationToken,
    ) -> Report {
        let Config { folder, branches, sandbox, redactor, .. } = &self.config;
        let work = async {
            let _turn = self.turn.lock().await;
            match action {
                Action::Promote => Ok(Report::new(Ending::Done, merge(folder, branches, self.mirror()).await?)),
                Action::Deploy => self.deploy(with, variables, log).await,
                Action::PullRequest => {
                    if let Some(mirror) = self.mirror() {
                        mirror.push().await?;
                    }
                    propose(folder, branches, &sandbox.env, None, with, redactor).await
                }
            }
        };
        let mut report = match stop.run_until_cancelled(work).await {
            Some(Ok(report)) => report,
            Some(Err(error)) => Report::new(setback::ending(&error), format!("{error:#}")),
            None => Report::new(Ending::Interrupted, "stopped"),
        };
        // Cut only after redaction, which would not know half a secret.
        report.message = text::plain(&redactor.text(&report.message));
        if let Some((cause, log)) = report.message.split_once('\n') {
            report.message = format!("{cause}\n{}", text::tail(log, LONGEST_MESSAGE));
        }
        self.push_soon();
        report
    }

    async fn deploy(
        &self,
        with: &With,
        variables: &[(String, String)],
        log: &mut (dyn Write + Send),
    ) -> Result<Report> {
        let args = args::Deploy::parse(with, &self.config.sandbox.env).map_err(setback::misuse)?;
        let (target, deployed) = deploy::deploy(&self.config, args, &self.preview, variables, log).await?;
        let at = deployed.url.as_ref().map(|url| format!(" at {url}")).unwrap_or_default();
        let mut report = Report::new(Ending::Done, format!("Deployed {:.7} to {}{at}", deployed.commit, target.name()));
        report.outputs.extend(deployed.url.clone().map(|url| ("url".to_owned(), url)));
        if self.records {
            Store::update(&self.config.sandbox.state_dir, |store| drop(store.deployed.insert(target, deployed)))?;
        }
        Ok(report)
    }

    /// On a resume: if `url` (the run's `outputs.url`) was the embedded preview's, serves the same commit there again.
    /// Otherwise the next step would test a dead address, and blame the app.
    pub async fn revive(&self, program: &Program, url: &str, stop: &CancellationToken) {
        let sandbox::Spec { env, state_dir, notice, .. } = &self.config.sandbox;
        let port = url.strip_prefix("http://127.0.0.1:").and_then(|port| port.parse().ok());
        let Some(port) = port.filter(|_| preflight::has_preview(program, env)) else { return };
        let revive = async {
            notice(format!("Serving the app at {url} again"));
            let mut args = args::Deploy::parse(&preview_args(program), env)?;
            let there = Store::read(state_dir)?.deployed.into_values().filter(|one| one.url.as_deref() == Some(url));
            args.commit = there.max_by_key(|one| one.at).and_then(|one| one.commit.parse().ok());
            self.preview.listen(port).await?;
            deploy::deploy(&self.config, args, &self.preview, &[], &mut std::io::sink()).await
        };
        if let Some(Err(error)) = stop.run_until_cancelled(revive).await {
            self.preview.turn_away();
            notice(format!("warning: the app is not being served: {error:#}"));
        }
    }

    /// The embedded preview's loopback port. It stays the same from one deployment to the next.
    pub fn preview_port(&self) -> Option<u16> {
        self.preview.port()
    }

    /// Takes the preview's port (0 for any) ahead of its deployment, and returns its address.
    pub async fn reserve_preview(&self, port: u16) -> Result<String> {
        self.preview.listen(port).await
    }

    /// Waits for the live preview to end by itself, and says how it did.
    pub async fn preview_ended(&self) -> String {
        text::plain(&self.config.redactor.text(&self.preview.ended().await))
    }

    /// Never blocks.
    pub fn push_soon(&self) {
        self.mirror().inspect(|mirror| mirror.push_soon());
    }

    /// Between steps, and before the first: merges what a person pushed. Returns why the run must pause, if it must.
    pub async fn sync(&self, tree: &mut Tree) -> Result<Option<String>> {
        let Some(mirror) = self.mirror().filter(|mirror| mirror.take_unsettled()) else { return Ok(None) };
        match mirror.settle(tree).await {
            Err(error) if setback::ending(&error) == Ending::NeedsPerson => return Ok(Some(format!("{error:#}"))),
            Err(error) => (self.config.sandbox.notice)(format!("warning: {error:#}; trying again after the next step")),
            Ok(()) => {}
        }
        Ok(None)
    }

    /// The last push. An error means that the host lacks some of the work.
    pub async fn finish(&self) -> Result<()> {
        let sandbox::Spec { env, read_only, .. } = &self.config.sandbox;
        match self.mirror() {
            Some(mirror) => mirror.finish(&Own { env_file: env.file.clone(), pipeline_files: read_only.clone() }).await,
            None => Ok(()),
        }
    }

    /// Ends the preview.
    pub async fn stop(self) {
        self.preview.stop().await;
    }
}

/// `pipe release promote`.
pub async fn promote(folder: &Path, branches: &Branches, env: &Env, notice: &Notice) -> Result<Report> {
    let mirror = Mirror::new(folder, branches, env, notice)?;
    report_of(merge(folder, branches, mirror.as_ref()).await.map(|message| Report::new(Ending::Done, message)))
}

/// `pipe release pr`.
pub async fn propose_production(folder: &Path, branches: &Branches, env: &Env, draft: bool) -> Result<Report> {
    let with = With::from([("base".into(), branches.production.as_str().into()), ("draft".into(), draft.into())]);
    // Committed files hold no secret, and the text is made from nothing else.
    report_of(propose(folder, branches, env, Some(branches.staging.clone()), &with, &Redactor::default()).await)
}

/// A failure is a result. Any other error means that the action could not be tried.
fn report_of(result: Result<Report>) -> Result<Report> {
    result.or_else(|error| match setback::ending(&error) {
        Ending::Failed => Ok(Report::new(Ending::Failed, format!("{error:#}"))),
        _ => Err(error),
    })
}

/// Merges the work into staging, after any hotfix that the host has.
async fn merge(folder: &Path, branches: &Branches, mirror: Option<&Mirror>) -> Result<String> {
    let Branches { work, staging, .. } = branches;
    if let Some(mirror) = mirror {
        mirror.pull_staging().await?;
    }
    let Promoted { commit, moved } =
        Project::open(folder)?.promote(branches).map_err(|error| failed(format!("{error:#}")))?;
    if let Some(mirror) = mirror {
        mirror.push_staging().await?;
    }
    Ok(match moved {
        true => format!("Promoted {work} to {staging} ({commit:.7})"),
        false => format!("{staging} has all of {work} already"),
    })
}

async fn propose(
    folder: &Path,
    branches: &Branches,
    env: &Env,
    head: Option<String>,
    with: &With,
    redactor: &Redactor,
) -> Result<Report> {
    let args = args::PullRequest::parse(with).map_err(setback::misuse)?;
    let hub = Hub::locate(folder, env).await?;
    let opened = github::pull_request::open(&hub, folder, branches, head, args, redactor).await?;
    if let Some(state_dir) = crate::project::state_dir(folder).filter(|state_dir| state_dir.is_dir()) {
        Store::update(&state_dir, |store| store.pull_request = Some(opened.url.clone()))?;
    }
    let mut report =
        Report::new(Ending::Done, format!("{} {}", if opened.is_new { "Opened" } else { "Updated" }, opened.url));
    report.outputs.insert("pull_request".into(), opened.url);
    Ok(report)
}
