//! One agent process, from its start to a report.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use jiff::SignedDuration;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::ends::Ends;
use super::heard::{Heard, Shown, key_refused, usage_limit};
use super::{Agent, Conversation, Request, claude, codex};
use crate::event::{Ending, Report};
use crate::gateway::json::Objects;
use crate::gateway::{Grant, Pass, Provider, TroubleKind, Usage};
use crate::redact::Redactor;
use crate::sandbox::{Launch, Output, Process, Sandbox};
use crate::text;

/// How long an agent has to exit once it has given its result.
const AFTER_RESULT: Duration = Duration::from_secs(5);

pub struct Attempt<'a> {
    pub sandbox: &'a Sandbox,
    pub request: Request,
    pub redactor: &'a Redactor,
    pub transcript: &'a mut (dyn Write + Send),
    pub show: &'a mut (dyn FnMut(Shown) + Send),
    pub stop: &'a CancellationToken,
}

/// Why the watch ended.
enum End {
    Exited(i32),
    /// The engine ends the process. The report stands unless the agent had given its result.
    Cut(Report),
}

struct Watch {
    pass: Pass,
    objects: Objects,
    heard: Heard,
    stdout: Ends,
    stderr: Ends,
    outputs: std::collections::BTreeMap<String, String>,
    /// The cost of the agent's own messages, for when it has bypassed the gateway and gives no result.
    messages_usd: Option<f64>,
    /// The latest reply's id and its part in that. A reply comes as several messages, each with its whole usage.
    reply: (String, f64),
    shown_usd: f64,
}

impl Attempt<'_> {
    pub async fn run(mut self, conversation: Option<&mut Conversation>) -> Report {
        let mut watch = Watch {
            pass: self.sandbox.gateway().open(&self.sandbox.gateway_url(), self.grant()),
            objects: Objects::lines(),
            heard: Heard::default(),
            stdout: Ends::new(self.redactor),
            stderr: Ends::new(self.redactor),
            outputs: Default::default(),
            messages_usd: None,
            reply: Default::default(),
            shown_usd: 0.0,
        };
        let end: Result<End> = self.follow(&mut watch, conversation.as_deref()).await;
        let end: End = end.unwrap_or_else(|error| End::Cut(Report::new(Ending::Fault, format!("{error:#}"))));
        let (usage, stderr): (Usage, String) = (watch.pass.usage.borrow().clone(), watch.stderr.text());
        if !stderr.is_empty() {
            // Kept apart until now: between two pieces of output it would break a line, and perhaps a secret.
            let _ = writeln!(self.transcript, "\n{}", serde_json::json!({"type": "stderr", "text": stderr}));
        }
        let report: Report = self.judge(end, &mut watch, &usage, &stderr);

        let mut reported: Option<f64> = watch.heard.cost_usd;
        if let Some(conversation) = conversation {
            conversation.session = watch.heard.session.take().or(conversation.session.take());
            // The agent's figure runs on over the whole conversation.
            reported = usage.cost_usd().or(reported.map(|total| (total - conversation.cost_usd).max(0.0)));
        }
        let cost_usd: Option<f64> = match (reported.or(watch.messages_usd), usage.cost_usd()) {
            (_, Some(counted)) if usage.configured => Some(counted),
            // The agent knows of fees that tokens do not show; the gateway, of requests that the agent's tools made.
            (Some(reported), _) => Some(reported.max(usage.spent_usd)),
            (None, counted) => counted.or(report.cost_usd),
        };
        let message: String = Ends::of(&report.message, self.redactor);
        Report { ending: report.ending, message, cost_usd, outputs: watch.outputs }
    }

    fn grant(&self) -> Grant {
        let Request { agent, max_turns, budget_usd, mcp, .. } = &self.request;
        let (providers, max_replies): (Vec<Provider>, Option<u32>) = match agent {
            Agent::Claude => (vec![Provider::Anthropic], None),
            Agent::Codex => (vec![Provider::OpenAi], *max_turns),
            Agent::Command(_) => (Provider::ALL.into(), *max_turns),
        };
        Grant { providers, mcp: mcp.clone(), budget_usd: *budget_usd, max_replies }
    }

    async fn launch(&mut self, pass: &Pass, conversation: Option<&Conversation>) -> Result<Process> {
        let request: &Request = &self.request;
        let mut launch: Launch = match &request.agent {
            Agent::Claude => claude::launch(self.sandbox, request, pass, conversation),
            Agent::Codex => codex::launch(self.sandbox, request, pass, conversation).await?,
            Agent::Command(command) => {
                let env = request.model.iter().map(|model| ("PIPE_MODEL".into(), model.clone())).collect();
                Launch { stdin: request.prompt.clone().into_bytes(), ..Launch::shell(command.clone(), env) }
            }
        };
        launch.env.extend(request.env.iter().cloned().chain(pass.variables()));
        launch.env.push(("PIPE_GATEWAY".into(), pass.url.clone()));
        self.sandbox.spawn(launch).await
    }

    /// Returns once the process and its children are gone.
    async fn follow(&mut self, watch: &mut Watch, conversation: Option<&Conversation>) -> Result<End> {
        let mut process: Process = self.launch(&watch.pass, conversation).await?;
        let Request { timeout, idle_timeout, .. } = self.request;
        // Unlike a sum, this cannot overflow.
        let after = |wait: Duration| sleep(wait).deadline();
        let fault = |what: &str, time: Duration, key: &str| {
            let time = SignedDuration::try_from(time).unwrap_or(SignedDuration::MAX);
            Report::new(Ending::Fault, format!("the agent {what} {time:#} (limits.{key}) and was ended"))
        };
        let (mut deadline, mut silence): (Instant, Instant) = (after(timeout), after(idle_timeout));
        let mut has_result: bool = false;
        let report: Report = loop {
            tokio::select! {
                biased;
                () = self.stop.cancelled() => break Report::new(Ending::Interrupted, "stopped"),
                () = sleep_until(deadline) => break fault("ran for", timeout, "step_timeout"),
                Ok(()) = watch.pass.usage.changed() => {}
                output = process.next() => {
                    match output? {
                        Output::Stdout(bytes) => {
                            self.read(watch, &bytes);
                            if let Err(error) = self.transcript.write_all(&bytes) {
                                watch.heard.verdict = None;
                                break Report::new(Ending::Fatal, format!("cannot write the transcript: {error}"));
                            }
                        }
                        Output::Stderr(bytes) => drop(watch.stderr.push(&bytes)),
                        Output::Exit { code, outputs } => {
                            watch.outputs = outputs;
                            return Ok(End::Exited(code));
                        }
                    }
                    silence = after(idle_timeout);
                }
                () = sleep_until(silence), if !has_result => break fault("was silent for", idle_timeout, "idle_timeout"),
            }
            let spent_usd: f64 = watch.pass.usage.borrow().spent_usd.max(watch.messages_usd.unwrap_or(0.0));
            if spent_usd > std::mem::replace(&mut watch.shown_usd, spent_usd) {
                (self.show)(Shown::Spent(spent_usd));
            }
            if watch.heard.verdict.is_none() {
                if let Some(report) = self.dead_end(watch) {
                    break report;
                }
            } else if !has_result {
                (has_result, deadline) = (true, after(AFTER_RESULT));
            }
        };
        process.end().await;
        if let Ok(Ok(Output::Exit { outputs, .. })) = tokio::time::timeout(Duration::ZERO, process.next()).await {
            watch.outputs = outputs;
        }
        Ok(End::Cut(report))
    }

    fn read(&mut self, watch: &mut Watch, bytes: &[u8]) {
        let Watch { pass, objects, heard, stdout, messages_usd, reply, .. } = watch;
        if let Agent::Command(_) = self.request.agent {
            let text: Vec<u8> = stdout.push(bytes);
            let line: &[u8] = text.trim_ascii_end();
            let line: &[u8] = &line[memchr::memrchr(b'\n', line).unwrap_or(0)..];
            return (self.show)(Shown::Text(String::from_utf8_lossy(line).into_owned()));
        }
        objects.push(bytes, |event| {
            match self.request.agent {
                Agent::Codex => codex::hear(heard, &event),
                _ => claude::hear(heard, &event, key_variable(pass)),
            }
            if let Some((id, cost)) = heard.reply.take().and_then(|(id, tokens)| Some((id, pass.cost(&tokens)?))) {
                let counted: f64 = if id == reply.0 && !id.is_empty() { reply.1 } else { 0.0 };
                *messages_usd.get_or_insert(0.0) += cost - counted;
                *reply = (id, cost);
            }
            heard.shown.drain(..).for_each(&mut *self.show);
        });
    }

    /// A fault that the agent would spend minutes retrying in vain.
    fn dead_end(&self, watch: &Watch) -> Option<Report> {
        let usage = watch.pass.usage.borrow();
        let trouble = usage.trouble.as_ref().filter(|trouble| match trouble.kind {
            TroubleKind::OverBudget | TroubleKind::OverTurns => true,
            // A command may have another provider to turn to.
            TroubleKind::KeyRefused | TroubleKind::NoCredit | TroubleKind::Limit(_) => {
                !matches!(self.request.agent, Agent::Command(_))
            }
            TroubleKind::Hopeless | TroubleKind::Passing => false,
        });
        let refused = || key_refused(key_variable(&watch.pass), "the model's server answered 401");
        trouble.map(Report::from).or_else(|| watch.heard.key_refused.then(refused))
    }

    fn judge(&self, end: End, watch: &mut Watch, usage: &Usage, stderr: &str) -> Report {
        let words: &str = text::tail(stderr, 2000);
        let report: Report = match (watch.heard.verdict.take(), end, &self.request.agent) {
            (Some(verdict), ..) | (None, End::Cut(verdict), _) => verdict,
            (None, End::Exited(0), Agent::Command(_)) => {
                self.dead_end(watch).unwrap_or_else(|| Report::new(Ending::Done, watch.stdout.text()))
            }
            (None, End::Exited(code), Agent::Command(_)) => {
                let said: String = if words.is_empty() { watch.stdout.text() } else { words.into() };
                Report::new(Ending::Fault, format!("the agent command exited {code}\n{}", text::tail(&said, 2000)))
            }
            (None, End::Exited(127), agent) if watch.heard.session.is_none() => return missing(agent, words),
            (None, End::Exited(code), _) => {
                Report::new(Ending::Fault, format!("the agent exited {code} with no result\n{words}"))
            }
        };
        match (report.ending, &usage.trouble, watch.heard.limit) {
            (Ending::Fault, _, Some(until)) => usage_limit(until, &report.message),
            (Ending::Fault, Some(trouble), _) if trouble.kind != TroubleKind::Passing => trouble.into(),
            (Ending::Fault, Some(trouble), _) if !report.message.contains(&trouble.message) => {
                Report::new(Ending::Fault, format!("{}\n{}", report.message.trim_end(), trouble.message))
            }
            _ => report,
        }
    }
}

fn key_variable(pass: &Pass) -> &'static str {
    pass.key_variable().unwrap_or("ANTHROPIC_API_KEY")
}

fn missing(agent: &Agent, words: &str) -> Report {
    let (program, package) = agent.program();
    let fix: String = format!("install it with `npm install -g {package}`, or use pipe's own image");
    let message: String = format!("`{program}` cannot be run in the sandbox; {fix}\n{words}");
    Report { cost_usd: Some(0.0), ..Report::new(Ending::Fatal, message) }
}
