//! The page's buttons. Each runs the `pipe` command of its name, which alone decides what is allowed.

use std::io::{Read, Seek};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::Site;

#[derive(Deserialize)]
#[serde(tag = "command", rename_all = "snake_case", deny_unknown_fields)]
pub enum Order {
    Stop { after_step: bool },
    Say { text: String },
    Resume { cycles: Option<String>, cost_usd: Option<String> },
    Answer { choice: String, note: Option<String> },
}

impl Order {
    /// A person's text stands only after `--` or `=`, where it cannot be taken for a flag.
    fn arguments(self) -> Vec<String> {
        let (words, more): (&[&str], _) = match self {
            Self::Stop { after_step } => (&["stop"], [after_step.then(|| "--after-step".to_owned()), None]),
            Self::Say { text } => (&["say", "--"], [Some(text), None]),
            Self::Resume { cycles, cost_usd } => (
                &["resume", "--detach"],
                [cycles.map(|cycles| format!("-n={cycles}")), cost_usd.map(|usd| format!("--max-cost={usd}"))],
            ),
            Self::Answer { choice, note } => (&["answer", "--detach", "--"], [Some(choice), note]),
        };
        words.iter().map(|word| (*word).to_owned()).chain(more.into_iter().flatten()).collect()
    }
}

/// Returns what the command printed.
pub fn give(site: &Site, run: &str, order: Order) -> Result<String> {
    let is_latest = site.store()?.runs().last().is_some_and(|latest| latest == run);
    ensure!(is_latest, "only the project's latest run can be steered, and this is not it");
    // A file, since the run that a command leaves behind may hold a pipe open.
    let mut output = tempfile::tempfile()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--project").arg((site.project)()).args(order.arguments()).stdin(Stdio::null());
    let status = command.stdout(output.try_clone()?).stderr(output.try_clone()?).status();
    let status = status.context("cannot start `pipe`")?;
    let mut said = Vec::new();
    output.rewind()?;
    output.take(16 << 10).read_to_end(&mut said)?;
    let said = String::from_utf8_lossy(&said).trim().to_owned();
    ensure!(status.success(), "{}", said.strip_prefix("error: ").unwrap_or(&said));
    Ok(said)
}
