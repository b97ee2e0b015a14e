//! One attempt at a step's work: an agent, a command, an action or a question.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::commits::Commits;
use super::desk::Desk;
use super::{Halt, Runner};
use crate::agent::{self, Progress, Request};
use crate::event::{Ending, Event, Report};
use crate::journal::Log;
use crate::knowledge::Knowledge;
use crate::pipeline::{Limits, Program, RoleId, Work};
use crate::prompt::{self, Surroundings};
use crate::sandbox::{self, Ran, Shell};

impl Runner {
    pub(super) async fn attempt(&self, desk: &mut Desk, not_before: Option<Timestamp>) -> Result<(), Halt> {
        if let Some(until) = not_before
            && self.stop.run_until_cancelled(sleep_until(until)).await.is_none()
        {
            return Ok(());
        }
        self.read_inbox()?;
        let (work, step, attempt) = self.ledger.lane(desk.task(), |lane| {
            (&lane.top().phase(&self.program).work, lane.step_in_flight().number, lane.step_in_flight().attempts + 1)
        });
        if attempt > 1 {
            desk.git(crate::project::Tree::rescan);
            self.guard_quietly(desk)?;
        }
        // A claim that an earlier attempt left is not this one's.
        self.write_phase(desk, None)?;
        let answer = match work {
            Work::Ask { question, choices } => {
                let answer = self.ask(desk, question, choices).await;
                self.keep_edits(desk)?;
                Some(answer?)
            }
            _ => None,
        };
        self.ledger.record(desk.task(), Event::AttemptStarted { step, attempt })?;
        let name = if matches!(work, Work::Role(_)) { "transcript.jsonl" } else { "output.log" };
        let mut log = self.redactor.writer(Log::new(self.step_file(step, &format!("{attempt}-{name}.gz"))));
        let (stop, _timer) = self.until_time_is_up();
        let report = match work {
            Work::Role(role) => self.run_agent(desk, *role, (step, attempt), &mut log, &stop).await?,
            Work::Command(command) => self.run_command(desk, command, &mut log, &stop).await,
            Work::Action(action) => {
                self.release.act(*action, &self.arguments(desk)?, &self.variables(desk.task()), &mut log, &stop).await
            }
            _ => Report::new(Ending::Done, answer.unwrap_or_default()),
        };
        // The result is worth more than its log, so a log that cannot be closed stops the run only afterwards.
        let closed = log.finish().and_then(Log::finish);
        let unpriced = self.ledger.state(|state| state.unpriced);
        self.ledger.record(desk.task(), Event::AttemptFinished { step, attempt, report })?;
        if !unpriced && self.ledger.state(|state| state.unpriced) {
            self.ledger.notice(
                desk.task(),
                true,
                "the agent reported no cost, so the cost limit cannot see what it spent".to_owned(),
            );
        }
        Ok(closed.map_err(|error| anyhow::anyhow!("cannot write the step's log: {error}"))?)
    }

    pub(super) fn step_file(&self, step: u32, name: &str) -> std::path::PathBuf {
        self.ledger.read(|run| run.step_dir(step)).join(name)
    }

    /// A token that a stop cancels, and the run's time limit too.
    fn until_time_is_up(&self) -> (CancellationToken, Option<AbortOnDropHandle<()>>) {
        let stop = self.stop.child_token();
        let timer = self.program.limits.time.map(|time| {
            let (left, stop) = (time.saturating_sub(self.ledger.state(|state| state.elapsed)), stop.clone());
            AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(left).await;
                stop.cancel();
            }))
        });
        (stop, timer)
    }

    pub(super) fn prompt(&self, desk: &Desk, role: RoleId) -> Result<String> {
        let (base, origin) = self.ledger.lane(desk.task(), |lane| (lane.base_of(role), lane.origin.clone()));
        let base = base.or(desk.task().map(|_| origin.clone()));
        let around = surroundings(
            &self.program,
            role,
            desk.knowledge(),
            desk.task(),
            base.ok_or((&self.commits, origin.as_str())),
        )?;
        let text = self
            .ledger
            .state(|state| prompt::render(&self.program, state, desk.task(), &self.program[role], around))?;
        Ok(self.redactor.text(&text).into_owned())
    }

    async fn run_agent(
        &self,
        desk: &mut Desk,
        id: RoleId,
        (step, attempt): (u32, u32),
        log: &mut (dyn Write + Send),
        stop: &CancellationToken,
    ) -> Result<Report> {
        let (role, limits) = (&self.program[id], &self.program.limits);
        let prompt = self.prompt(desk, id)?;
        Log::create(&self.step_file(step, &format!("{attempt}-prompt.md")))?.write_all(prompt.as_bytes())?;
        if let Err(error) = desk.ready(self).await {
            return Ok(Report { cost_usd: Some(0.0), ..lost(&error) });
        }
        if let Some(recording) = &self.recording {
            return self.play(recording, desk, stop).await;
        }
        let agent = self.settings.agent_for(role);
        let request = Request {
            // `--model` names a model of `--agent`, which another agent would not know.
            model: role.model.clone().or_else(|| self.settings.model.clone().filter(|_| agent == self.settings.agent)),
            agent,
            prompt,
            env: self.variables(desk.task()),
            max_turns: role.max_turns,
            budget_usd: limits.cost_usd - self.ledger.state(|state| state.spent_usd),
            mcp: role.mcp.clone(),
            timeout: limits.step_timeout,
            idle_timeout: limits.idle_timeout,
        };
        let task = desk.task();
        let mut progress = |progress: Progress| {
            let event = match progress {
                Progress::Spent(cost_usd) => Event::Spent { step, cost_usd },
                Progress::Activity(activity) => Event::Activity { step, activity },
            };
            self.ledger.record(task, event).unwrap_or_else(|error| tracing::warn!("{error:#}"));
            // Each worker was handed all that was left, so together they could spend it many times over.
            if task.is_some()
                && self.ledger.state(|state| state.workers.len() > 1 && state.spent_usd >= limits.cost_usd)
            {
                stop.cancel();
            }
        };
        let report = agent::run(desk.sandbox(), request, &self.redactor, log, &mut progress, stop).await;
        Ok(collected(desk, report).await)
    }

    async fn run_command(
        &self,
        desk: &mut Desk,
        command: &str,
        log: &mut (dyn Write + Send),
        stop: &CancellationToken,
    ) -> Report {
        let run = async {
            desk.ready(self).await?;
            desk.sandbox().run(self.shell(desk, command), log, stop).await
        };
        let ran = match run.await {
            Ok(ran) => ran,
            Err(error) => return lost(&error),
        };
        let (ending, message) = match ran.ending {
            sandbox::Ending::Exited(0) => (Ending::Done, ran.tail.clone()),
            sandbox::Ending::Stopped => (Ending::Interrupted, String::new()),
            ending => {
                let exited = matches!(ending, sandbox::Ending::Exited(_));
                (
                    if exited { Ending::Failed } else { Ending::Fault },
                    format!("`{command}` {}", describe(&ran, &self.program.limits)),
                )
            }
        };
        collected(desk, Report { ending, message, cost_usd: None, outputs: ran.outputs }).await
    }

    pub(super) fn shell(&self, desk: &Desk, command: &str) -> Shell {
        let limits = &self.program.limits;
        Shell {
            env: self.variables(desk.task()),
            timeout: limits.step_timeout,
            idle_timeout: limits.idle_timeout,
            ..Shell::new(command)
        }
    }
}

/// Reads what the role's prompt needs. `base` is the role's base commit, or where to look for it.
pub fn surroundings(
    program: &Program,
    role: RoleId,
    knowledge: &Knowledge,
    task: Option<&str>,
    base: Result<String, (&Commits, &str)>,
) -> Result<Surroundings> {
    let uses = |name: &str| prompt::may_use(program, &program[role], name);
    Ok(Surroundings {
        knowledge: if uses("knowledge") { knowledge.load()? } else { serde_json::Value::Null },
        task: task.map(|task| knowledge.task(task)).transpose()?.unwrap_or_default(),
        directives: if uses("directives") { knowledge.directives()? } else { Vec::new() },
        base_commit: match base {
            Err((commits, from)) if uses("base_commit") => commits.base_of(&program[role].name, from)?,
            base => base.unwrap_or_default(),
        },
    })
}

/// Work that cannot be brought back from the sandbox was not done.
async fn collected(desk: &Desk, report: Report) -> Report {
    match desk.collect().await {
        Err(error) if report.ending == Ending::Done => Report { cost_usd: report.cost_usd, ..lost(&error) },
        _ => report,
    }
}

fn lost(error: &anyhow::Error) -> Report {
    Report::new(Ending::Fault, format!("{error:#}"))
}

/// How a command that did not succeed ended, and the end of its output.
pub(super) fn describe(ran: &Ran, limits: &Limits) -> String {
    let how = match ran.ending {
        sandbox::Ending::Exited(code) => format!("exited with {code}"),
        sandbox::Ending::TimedOut => {
            format!("was ended at the step_timeout of {}", prompt::duration(limits.step_timeout))
        }
        sandbox::Ending::Silent => format!(
            "was ended after printing nothing for the idle_timeout of {}",
            prompt::duration(limits.idle_timeout)
        ),
        sandbox::Ending::Stopped => "was stopped".to_owned(),
    };
    format!("{how}\n{}", crate::text::plain(&ran.tail)).trim_end().to_owned()
}

/// By the wall clock, which goes on while a laptop sleeps.
async fn sleep_until(until: Timestamp) {
    while let Ok(left) = Duration::try_from(until.duration_since(Timestamp::now())) {
        tokio::time::sleep(left.min(Duration::from_secs(10))).await;
    }
}
