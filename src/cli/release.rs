//! `pipe release`: the three branches, by hand.

use std::process::ExitCode;

use anyhow::Result;

use super::{Context, block_on};
use crate::event::Ending;
use crate::project::{Branches, Project};
use crate::release::standing::{self, Standing};
use crate::release::{self, Provider};
use crate::{gateway, text};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// The work branch [default: PROJECT_BRANCH, or release/dev]
    #[arg(long, global = true, value_name = "NAME")]
    branch: Option<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show how the three branches stand, and what is deployed
    Status {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Merge the work branch into the staging branch
    Promote,
    /// Open or update the pull request from staging to production
    Pr {
        /// Open it as a draft
        #[arg(long)]
        draft: bool,
    },
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let (folder, env) = (context.project(), context.env()?);
    let branches = Branches::from(&env, args.branch.as_deref())?;
    Project::open(&folder)?;
    let report = match args.command {
        Command::Status { json } => {
            let standing = standing::read(&folder, &branches)?;
            println!("{}", if json { serde_json::to_string(&standing)? } else { text::plain(&describe(&standing)) });
            return Ok(ExitCode::SUCCESS);
        }
        Command::Promote => block_on(release::promote(&folder, &branches, &env, &gateway::to_stderr()))?,
        Command::Pr { draft } => block_on(release::propose_production(&folder, &branches, &env, draft))?,
    };
    if report.ending == Ending::Done {
        println!("{}", text::plain(&report.message));
        return Ok(ExitCode::SUCCESS);
    }
    eprintln!("error: {}", text::plain(&report.message));
    Ok(ExitCode::FAILURE)
}

fn describe(standing: &Standing) -> String {
    let Standing { work, staging, production, .. } = standing;
    let width = [work, staging, production].iter().map(|branch| branch.name.len()).max().unwrap_or_default();
    let mut lines = Vec::new();
    for (role, branch, next) in
        [("work", work, Some(staging)), ("staging", staging, Some(production)), ("production", production, None)]
    {
        let state = match (&branch.commit, next.filter(|next| next.commit.is_some())) {
            (None, _) => "not created yet".to_owned(),
            (Some(commit), None) => format!("{commit:.7}"),
            (Some(commit), Some(next)) => match (branch.ahead, branch.behind) {
                (0, 0) => format!("{commit:.7}  level with {}", next.name),
                (ahead, 0) => format!("{commit:.7}  {ahead} ahead of {}", next.name),
                (ahead, behind) => format!("{commit:.7}  {ahead} ahead of {}, {behind} behind", next.name),
            },
        };
        lines.push(format!("{role:<10}  {:<width$}  {state}", branch.name));
    }
    lines.push(String::new());
    if standing.deployed.is_empty() {
        lines.push("Nothing has been deployed from this folder.".to_owned());
    }
    for (target, deployed) in &standing.deployed {
        let place = match (deployed.provider, &deployed.url) {
            (Provider::Embedded, _) => "`pipe preview` serves it",
            (_, url) => url.as_deref().unwrap_or("no address"),
        };
        let (target, at) = (target.name(), deployed.at.strftime("%F %R UTC"));
        lines.push(format!("Deployed to {target}: {:.7} ({}, {at}), {place}", deployed.commit, deployed.provider));
    }
    lines.extend(standing.pull_request.iter().map(|url| format!("Last pull request: {url}")));
    lines.join("\n")
}
