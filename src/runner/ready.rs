//! `AUTO_MERGE_TO_STAGING`: promotes a run that ends ready and has no `promote` of its own.

use std::collections::BTreeSet;

use super::desk::Desk;
use super::{Halt, Runner};
use crate::event::{CheckResult, Ending, Outcome};
use crate::pipeline::{Action, PhaseId, Pipeline, ROOT, Work};

impl Runner {
    pub(super) async fn promote_if_ready(&self, desk: &mut Desk) -> Result<(), Halt> {
        let (program, root) = (&self.program, &self.program[ROOT]);
        if !self.options.env.flag("AUTO_MERGE_TO_STAGING")? {
            return Ok(());
        }
        let (single, step, lane) = self.ledger.state(|state| (state.single, state.steps, state.main.clone()));
        let mut phases = program.pipelines.iter().flat_map(|pipeline| &pipeline.phases);
        if !single && phases.any(|phase| phase.work == Work::Action(Action::Promote)) {
            return Ok(());
        }
        let decline = |why: &str| self.ledger.notice(None, true, format!("not promoted to staging: {why}"));
        if single && (lane.view.open_tasks > 0 || !is_ready(root, lane.top().frame.at.phase)) {
            decline("tasks or a review are still ahead");
            return Ok(());
        }
        let all: BTreeSet<_> = root.phases.iter().flat_map(|phase| &phase.checks).copied().collect();
        let (due, mut failed) = (all.difference(&lane.passing).copied().collect::<Vec<_>>(), Vec::new());
        self.run_checks(desk, &due, step, |check, result| {
            failed.extend(matches!(result, CheckResult::Failed(_)).then_some(&program[check].name));
            Ok(())
        })
        .await?;
        if self.stop.is_cancelled() {
            return Err(Halt::stopped("stopped before the promotion"));
        }
        if !failed.is_empty() {
            decline(&format!("{} failed", crate::text::list(failed, "and")));
            return Ok(());
        }
        let report =
            self.release.act(Action::Promote, &Default::default(), &[], &mut std::io::sink(), &self.stop).await;
        if report.ending != Ending::Done {
            return Err(Halt {
                outcome: if report.ending == Ending::NeedsPerson { Outcome::Paused } else { Outcome::Failed },
                reason: report.message,
            });
        }
        self.ledger.notice(None, false, report.message);
        Ok(())
    }
}

/// Whether the unconditional edges lead from `at` to success with no review on the way.
fn is_ready(pipeline: &Pipeline, mut at: PhaseId) -> bool {
    let reviews = |phase: PhaseId| {
        pipeline.guarantees.iter().any(|guarantee| guarantee.through == phase)
            || pipeline.phases.iter().flat_map(|other| other.review).any(|review| review.by.phase == phase)
    };
    for _ in &pipeline.phases {
        match pipeline[at].next.last() {
            Some(edge) if !reviews(at) => at = edge.to.phase,
            _ => break,
        }
    }
    pipeline[at].work == Work::End { success: true }
}
