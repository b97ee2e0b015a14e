//! A conversation of several turns, which outlives the sandbox that it began in.

use std::io::Write;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::attempt::Attempt;
use super::{Request, Shown};
use crate::event::Report;
use crate::redact::Redactor;
use crate::sandbox::{Sandbox, Shell};

/// Prints the place, below the sandbox's home, of the one file in which either agent keeps a conversation.
const FIND: &str = r#"cd "$PIPE_HOME" && for file in claude/projects/*/"$ID".jsonl codex/sessions/*/*/*/*"$ID".jsonl
do [ -f "$file" ] && echo "$file" && break; done"#;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conversation {
    /// The agent's own id for it.
    pub(super) session: Option<String>,
    /// Where the agent's record of it lies, below the sandbox's home.
    file: Option<String>,
    /// Of the turns whose cost is known.
    pub cost_usd: f64,
}

impl Conversation {
    /// Sends `request.prompt` as the next message. Text is shown piece by piece, where the agent gives it so.
    pub async fn turn(
        &mut self,
        sandbox: &Sandbox,
        request: Request,
        redactor: &Redactor,
        transcript: &mut (dyn Write + Send),
        show: &mut (dyn FnMut(Shown) + Send),
        stop: &CancellationToken,
    ) -> Report {
        let report: Report = Attempt { sandbox, request, redactor, transcript, show, stop }.run(Some(self)).await;
        self.cost_usd += report.cost_usd.unwrap_or(0.0);
        report
    }

    /// The agent's record, for `restore`. `None` if it was stopped before it made one; the next turn then begins anew.
    pub async fn record(&mut self, sandbox: &Sandbox) -> Result<Option<Vec<u8>>> {
        let Some(session) = self.session.clone() else { return Ok(None) };
        let env = vec![("PIPE_HOME".into(), sandbox.home()), ("ID".into(), session)];
        let found = sandbox.run(Shell { env, ..Shell::new(FIND) }, &mut std::io::sink(), &Default::default()).await?;
        let file: &str = found.tail.trim();
        let record: Option<Vec<u8>> = match file.ends_with(".jsonl") && !file.contains("..") {
            true => sandbox.read_file(&format!("{}/{file}", sandbox.home())).await?,
            false => None,
        };
        match record {
            Some(_) => self.file = Some(file.to_owned()),
            None => (self.session, self.file) = (None, None),
        }
        Ok(record)
    }

    pub async fn restore(&self, sandbox: &Sandbox, record: &[u8]) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        sandbox.write_file(&format!("{}/{file}", sandbox.home()), record).await
    }
}
