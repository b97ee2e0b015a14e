//! Copies runs to the `pipe/runs` branch, and back from it in a fresh clone.
//!
//! A journal travels in segments named by their first byte, so that no file is committed twice.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::store::names;
use super::{Reader, Run, Store};
use crate::event::{Event, Record};
use crate::project::{Archive, make_private};
use crate::redact::Redactor;

/// The file that holds how many bytes of the journal the branch has.
const MARK: &str = "archived";
const SEGMENT_BYTES: usize = 1 << 20;

pub(super) fn step_dir(run: &str, step: u32) -> PathBuf {
    format!("{run}/steps/{:04}/{step:04}", step / 100 * 100).into()
}

/// Puts what is new in a run into the mirror, and commits it to the branch.
pub fn archive(store: &Store, run: &str, branch: &Archive, redactor: &Redactor) -> Result<()> {
    let (live, mirror) = (store.live().join(run), store.mirror());
    let mut from = fs::read_to_string(live.join(MARK)).ok().and_then(|mark| mark.parse().ok()).unwrap_or(0);
    let mut reader = Reader::open(&live.join(Run::JOURNAL), from)?;
    loop {
        let (mut segment, mut steps, mut paths) = (Vec::new(), BTreeSet::new(), Vec::new());
        let mut begins = false;
        while segment.len() < SEGMENT_BYTES
            && let Some(line) = reader.line()?
        {
            match serde_json::from_slice::<Record>(line)?.event {
                Event::AttemptFinished { step, .. } | Event::CheckFinished { step, .. } => drop(steps.insert(step)),
                Event::RunStarted { .. } | Event::RunResumed { .. } => begins = true,
                _ => {}
            }
            segment.extend_from_slice(line);
        }
        if segment.is_empty() {
            return Ok(());
        }
        let mut put = |path: String, bytes: &[u8]| {
            make_private(&mirror.join(run).join("events"))?;
            store.write(&mirror.join(&path), bytes).map(|()| paths.push(path.into()))
        };
        put(format!("{run}/events/{from:012}.jsonl"), &segment)?;
        if begins {
            let mut settings = serde_json::from_slice(&fs::read(live.join(Run::SETTINGS))?)?;
            redact(&mut settings, redactor);
            put(format!("{run}/{}", Run::SETTINGS), &serde_json::to_vec_pretty(&settings)?)?;
        }
        for dir in steps.into_iter().map(|step| step_dir(run, step)) {
            paths.extend(names(&mirror.join(&dir)).into_iter().map(|name| dir.join(name)));
        }
        branch.commit(&paths, &format!("Record run {run}"))?;
        from = reader.offset;
        store.write(&live.join(MARK), from.to_string().as_bytes())?;
    }
}

fn redact(value: &mut serde_json::Value, redactor: &Redactor) {
    match value {
        serde_json::Value::String(text) => *text = redactor.text(text).into_owned(),
        serde_json::Value::Array(items) => items.iter_mut().for_each(|item| redact(item, redactor)),
        serde_json::Value::Object(map) => map.values_mut().for_each(|item| redact(item, redactor)),
        _ => {}
    }
}

/// Makes live every run on the branch that is further on there than here.
pub(super) fn restore(store: &Store, archive: &Archive) -> Result<()> {
    archive.unpack()?;
    for run in names(&store.mirror()) {
        restore_run(store, &run)
            .unwrap_or_else(|error| tracing::warn!("run {run:?} on pipe/runs is left out: {error:#}"));
    }
    Ok(())
}

fn restore_run(store: &Store, run: &str) -> Result<()> {
    let (from, to) = (store.mirror().join(run), store.live().join(run));
    let mut journal = Vec::new();
    for name in names(&from.join("events")) {
        ensure!(name == format!("{:012}.jsonl", journal.len()), "its events before {name:?} are missing");
        journal.extend(fs::read(from.join("events").join(name))?);
    }
    let here = fs::read(to.join(Run::JOURNAL)).unwrap_or_default();
    if journal.len() > here.len() {
        ensure!(journal.starts_with(&here), "it has gone on both here and in another clone");
        make_private(&to)?;
        store.write(&to.join(Run::SETTINGS), &fs::read(from.join(Run::SETTINGS))?)?;
        // The settings are another machine's, so what this one allowed the run no longer holds.
        crate::knowledge::disk::absent_is_none(fs::remove_file(to.join(Run::HOST)))?;
        store.write(&to.join(MARK), journal.len().to_string().as_bytes())?;
        store.write(&to.join(Run::JOURNAL), &journal)?;
    }
    Ok(())
}
