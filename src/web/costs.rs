//! The runs that can be compared, and what each took by role and by cycle.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::live::Follower;
use super::{Site, folder_name};
use crate::event::StepKind;
use crate::journal::{Run, Store};
use crate::report::{Standing, by_role};

/// The page's own project comes first, if it exists.
fn stores(site: &Site) -> impl Iterator<Item = (PathBuf, Store)> {
    let folders = [(site.project)()].into_iter().chain(site.others.iter().cloned());
    folders.filter_map(|folder| Store::find(&folder).ok().map(|store| (folder, store)))
}

/// A run that cannot be read is left out here, and says why when it is opened.
pub fn runs(site: &Site) -> Result<Value> {
    let mut runs = Vec::new();
    for (folder, store) in stores(site) {
        let readable = store.runs().into_iter().filter_map(|id| Run::open(&store, &id).ok());
        runs.extend(readable.filter_map(|mut run| heading(&folder, &mut run).ok()));
    }
    Ok(runs.into())
}

fn heading(folder: &std::path::Path, run: &mut Run) -> Result<Value> {
    let mut heading = json!(Standing::of(run)?);
    heading["project"] = folder_name(folder).into();
    heading["strategy"] = run.program.strategy.as_ref().map(|strategy| strategy.name.clone()).into();
    Ok(heading)
}

pub fn of(site: &Site, id: &str) -> Result<Value> {
    let holder = stores(site).find(|(_, store)| store.runs().iter().any(|run| run == id));
    let (folder, store) = holder.with_context(|| format!("there is no run `{id}`"))?;
    let mut follower = Follower::open(&store, id)?;
    follower.catch_up()?;
    let mut costs = heading(&folder, &mut follower.run)?;
    let now = follower.run.state.elapsed.as_secs_f64();
    let cycles = follower.timeline.entries.iter().filter_map(|entry| {
        let step = entry.step().filter(|step| step.kind == StepKind::Agent)?;
        let seconds = entry.end.unwrap_or(if entry.undone { entry.start } else { now }) - entry.start;
        Some(json!({
            "step": step.step, "cycle": step.cycle, "role": step.what, "cost_usd": step.cost_usd, "seconds": seconds,
        }))
    });
    costs["by_cycle"] = cycles.collect();
    costs["by_role"] = json!(by_role(&follower.run)?);
    Ok(costs)
}
