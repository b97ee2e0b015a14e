//! Runs checks side by side, each once those that it comes `after` have finished.

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::Runner;
use super::attempt::describe;
use super::desk::Desk;
use crate::event::{CheckResult, Event};
use crate::journal::{Log, check_log};
use crate::pipeline::CheckId;
use crate::sandbox::Ending;

impl Runner {
    pub(super) async fn check(&self, desk: &mut Desk, checks: &[CheckId]) -> Result<()> {
        let (task, step) = (desk.task.clone(), self.ledger.lane(desk.task(), |lane| lane.step_in_flight().number));
        let record = |check: CheckId, result| {
            self.ledger
                .record(task.as_deref(), Event::CheckFinished { step, name: self.program[check].name.clone(), result })
        };
        self.run_checks(desk, checks, step, record).await
    }

    /// After a stop, the checks that it cut short have no result.
    pub(super) async fn run_checks(
        &self,
        desk: &mut Desk,
        checks: &[CheckId],
        step: u32,
        mut finished: impl FnMut(CheckId, CheckResult) -> Result<()>,
    ) -> Result<()> {
        let (mut due, mut losses) = (checks.to_vec(), 0);
        while !due.is_empty() && !self.stop.is_cancelled() {
            let all = async {
                desk.ready(self).await?;
                self.side_by_side(desk, &mut due, step, &mut finished).await?;
                desk.collect().await
            };
            match all.await {
                Err(error) if losses < self.program.limits.retries && desk.is_lost() => {
                    losses += 1;
                    self.ledger.notice(desk.task(), true, format!("{error:#}; running the checks in a new one"));
                }
                result => result?,
            }
        }
        Ok(())
    }

    async fn side_by_side(
        &self,
        desk: &Desk,
        due: &mut Vec<CheckId>,
        step: u32,
        finished: &mut impl FnMut(CheckId, CheckResult) -> Result<()>,
    ) -> Result<()> {
        let (mut waiting, mut running) = (due.clone(), FuturesUnordered::new());
        loop {
            let free = |check: &mut CheckId| self.program[*check].after.iter().all(|other| !due.contains(other));
            running.extend(
                waiting
                    .extract_if(.., free)
                    .map(|check| async move { (check, self.run_check(desk, check, step).await) }),
            );
            let Some((check, result)) = running.next().await else { return Ok(()) };
            if let Some(result) = result? {
                finished(check, result)?;
                due.retain(|other| *other != check);
            }
        }
    }

    async fn run_check(&self, desk: &Desk, check: CheckId, step: u32) -> Result<Option<CheckResult>> {
        let check = &self.program[check];
        if let Some(probe) = check.needs.as_ref().filter(|_| self.recording.is_some()) {
            match desk.sandbox().run(self.shell(desk, probe), &mut std::io::sink(), &self.stop).await?.ending {
                Ending::Exited(0) => {}
                Ending::Stopped => return Ok(None),
                _ => return Ok(Some(CheckResult::LeftOut(probe.clone()))),
            }
        }
        let mut log = self.redactor.writer(Log::new(self.step_file(step, &check_log(&check.name))));
        let ran = desk.sandbox().run(self.shell(desk, &check.command), &mut log, &self.stop).await?;
        log.finish()?.finish()?;
        Ok(match ran.ending {
            Ending::Exited(0) => Some(CheckResult::Passed),
            Ending::Stopped => None,
            _ => Some(CheckResult::Failed(format!("It {}", describe(&ran, &self.program.limits)))),
        })
    }
}
