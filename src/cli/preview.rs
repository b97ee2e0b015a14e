//! `pipe preview`: serves the staged app again, as the last run would have.

use std::process::ExitCode;

use anyhow::{Context as _, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::session::Reach;
use super::{Context, block_on};
use crate::event::Ending;
use crate::gateway::{self, Gateway};
use crate::journal::Store;
use crate::pipeline::Action;
use crate::project::Branches;
use crate::redact::Redactor;
use crate::release::{self, Config, Release, With};
use crate::runner;
use crate::sandbox::{self, Spec};

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    #[command(flatten)]
    reach: Reach,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let (folder, env) = (context.project(), context.env()?);
    let store = Store::find(&folder)?;
    let run = store.latest()?.context("this project has had no run yet; start one with `pipe run`")?;
    run.vouch(&env, args.reach.trust)?;
    let needs = run.program.needs.clone();
    runner::secrets(&needs, &env)?;
    let (redactor, notice) = (runner::redactor(&run.program, &env), gateway::to_stderr());
    let with = release::preview_args(&run.program);
    block_on(async {
        let sandbox = Spec {
            kind: args.reach.sandbox.or(run.host.sandbox).unwrap_or_default(),
            name: format!("preview-{}", std::process::id()),
            root: folder.clone(),
            git_dir: None,
            state_dir: store.dir.clone(),
            image: args.reach.image.or(run.settings.image.clone()),
            gateway: Gateway::new(
                &env,
                &needs,
                &[run.host.allow_hosts.clone(), args.reach.allow_host].concat(),
                notice.clone(),
            )?,
            needs,
            hidden: Vec::new(),
            read_only: Vec::new(),
            env: env.clone(),
            notice,
        };
        let branches = Branches::from(&env, run.settings.branch.as_deref())?;
        let config =
            Config { folder, branches, sandbox: sandbox.clone(), allow_production: false, redactor: redactor.clone() };
        let release = Release::for_preview(config);
        println!("{}", release.reserve_preview(args.port.unwrap_or(0)).await?);
        let mut terminate = signal(SignalKind::terminate())?;
        let ended = tokio::select! {
            failure = serve(&release, sandbox, &with, &redactor) => failure.map(Some),
            _ = tokio::signal::ctrl_c() => Ok(None),
            _ = terminate.recv() => Ok(None),
        };
        release.stop().await;
        let Some(failure) = ended? else { return Ok(ExitCode::from(130)) };
        eprintln!("error: {failure}");
        Ok(ExitCode::FAILURE)
    })
}

/// Returns only when the app is not being served, with the reason.
async fn serve(release: &Release, spec: Spec, with: &With, redactor: &Redactor) -> Result<String> {
    sandbox::preflight(spec.kind, spec.image.as_deref(), &spec.needs, &spec.env, spec.notice).await?;
    eprintln!("Building the app. The address answers once it is up.");
    let mut log = redactor.writer(anstream::StripStream::new(std::io::stderr()));
    let report = release.act(Action::Deploy, with, &[], &mut log, &CancellationToken::new()).await;
    log.finish()?;
    if report.ending != Ending::Done {
        return Ok(report.message);
    }
    eprintln!("{}. Ctrl+C ends it.", report.message);
    Ok(release.preview_ended().await)
}
