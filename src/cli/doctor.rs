//! `pipe doctor`: what a run needs, each with its fix.

use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{Context, block_on};
use crate::agent::{self, Agent};
use crate::env::Env;
use crate::gateway::{self, Gateway};
use crate::needs::Needs;
use crate::sandbox::{self, Ending, Kind, Notice, Sandbox, Shell, Spec, docker};

#[derive(clap::Args)]
pub struct Args {
    /// The sandbox to try
    #[arg(long, default_value_t)]
    sandbox: Kind,
    /// The image to try, in place of the default
    #[arg(long, value_name = "NAME")]
    image: Option<String>,
    /// The agent whose program and key to look for
    #[arg(long, default_value = "claude", value_parser = Agent::NAMES)]
    agent: String,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let env = context.env()?;
    let mut healthy = true;
    let mut report = |part: &str, finding: Result<String>| {
        healthy &= finding.is_ok();
        match &finding {
            Ok(found) => println!("ok       {part}: {found}"),
            Err(error) => println!("missing  {part}: {}", format!("{error:#}").replace('\n', "\n         ")),
        }
        finding.is_ok()
    };
    let engine = || block_on(docker::Engine::connect(&env)).map(|engine| format!("version {}", engine.version));
    if args.sandbox != Kind::Docker || report("docker", engine()) {
        report(if args.sandbox == Kind::Local { "agent" } else { "image" }, block_on(image(&args, context, &env)));
    }
    let agent = Agent::named(&args.agent);
    report("key", agent::preflight(&agent, &env).map(|()| format!("set for {}, and not tried", args.agent)));
    report("git", git(context, &env));
    Ok(ExitCode::from(if healthy { 0 } else { 2 }))
}

/// Starts a real sandbox, and the agent's program in it.
async fn image(args: &Args, context: &Context, env: &Env) -> Result<String> {
    let (needs, notice): (Needs, Notice) = (Needs::default(), gateway::to_stderr());
    sandbox::preflight(args.sandbox, args.image.as_deref(), &needs, env, notice.clone()).await?;
    // Docker may be able to share only the folder that the project lies in.
    let folder = tempfile::Builder::new().prefix(".pipe-doctor-").tempdir_in(context.project());
    let folder = folder.or_else(|_| tempfile::tempdir())?;
    let sandbox = Sandbox::start(Spec {
        kind: args.sandbox,
        name: "doctor".into(),
        root: folder.path().into(),
        git_dir: None,
        state_dir: folder.path().join("state"),
        image: args.image.clone(),
        gateway: Gateway::new(env, &needs, &[], notice.clone())?.keyless(),
        needs,
        env: env.clone(),
        hidden: Vec::new(),
        read_only: Vec::new(),
        notice,
    })
    .await?;
    let shell =
        Shell { timeout: std::time::Duration::from_secs(60), ..Shell::new(format!("{} --version", args.agent)) };
    let (ran, label) = (sandbox.run(shell, &mut std::io::sink(), &Default::default()).await, sandbox.label());
    sandbox.stop().await;
    let (_, package) = Agent::named(&args.agent).program();
    let ran = ran?;
    let said = crate::text::plain(ran.tail.lines().last().unwrap_or_default());
    ensure!(
        ran.ending == Ending::Exited(0),
        "`{}` does not run in the sandbox ({label}): {said}\nInstall it there with `npm install --global {package}`",
        args.agent
    );
    Ok(format!("{label}, with {said}"))
}

/// The engine has git built in, so only the project can be at fault.
fn git(context: &Context, env: &Env) -> Result<String> {
    let folder = context.project();
    crate::project::Branches::from(env, None)?;
    if crate::project::state_dir(&folder).is_none() {
        return Ok(format!(
            "built in; {} is no repository, so a run needs an empty folder or `git init`",
            folder.display()
        ));
    }
    let project = crate::project::Project::open(&folder);
    project.map(|_| format!("built in; {} is a repository that pipe can use", folder.display()))
}
