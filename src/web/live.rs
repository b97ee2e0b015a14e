//! Follows a run's journal, and tells the page what has changed.
//!
//! A connection's first message holds the whole run, so a page that reconnects cannot miss or repeat anything.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::mpsc::Sender;

use super::timeline::Timeline;
use super::{Site, encode, folder_name, position};
use crate::agent::Agent;
use crate::event::Event;
use crate::journal::{Run, Store};
use crate::machine::State;
use crate::pipeline::ROOT;
use crate::report::Standing;
use crate::text::clip;

/// How often the journal's length is looked at, and how often all else.
const TICK: Duration = Duration::from_millis(15);
const SURVEY: Duration = Duration::from_millis(200);
/// The page takes a silence of several of these for a lost connection.
const HEARTBEAT: Duration = Duration::from_secs(3);

/// The page at the other end of a stream.
pub struct Listener {
    sender: Sender<String>,
    last: Instant,
}

impl Listener {
    pub fn new(sender: Sender<String>) -> Self {
        Self { sender, last: Instant::now() }
    }

    pub fn tell(&mut self, message: Value) {
        let _ = self.sender.blocking_send(encode(message));
        self.last = Instant::now();
    }

    /// Waits, and says whether the page is still there.
    pub fn stays(&mut self, wait: Duration) -> bool {
        std::thread::sleep(wait);
        if self.last.elapsed() >= HEARTBEAT {
            self.tell(Value::Null);
        }
        !self.sender.is_closed()
    }
}

/// What can change with no new record.
#[derive(Default, PartialEq)]
struct Survey {
    runs: Vec<String>,
    held: bool,
}

/// Follows the run that is wanted, or else whichever is the latest.
pub fn follow(site: &Site, wanted: Option<&str>, listener: &mut Listener) {
    let (mut known, mut follower) = (None, None::<Follower>);
    let (mut surveyed, mut length) = (None::<Instant>, 0);
    loop {
        let grown = follower.as_ref().map_or(length, Follower::length);
        if grown != length || surveyed.is_none_or(|at| at.elapsed() >= SURVEY) {
            let store = site.store().ok();
            let survey = store.map(|store| Survey { held: store.is_held(), runs: store.runs() }).unwrap_or_default();
            if grown != length || known.as_ref() != Some(&survey) {
                let id = wanted.or(survey.runs.last().map(String::as_str));
                let mut message = about(site, &survey.runs);
                match id.map(|id| news(site, id, &mut follower)).transpose() {
                    Ok(run) => message["run"] = run.into(),
                    Err(error) => (message["error"], follower) = (format!("{error:#}").into(), None),
                }
                listener.tell(message);
            }
            (known, surveyed, length) = (Some(survey), Some(Instant::now()), grown);
        }
        if !listener.stays(TICK) {
            return;
        }
    }
}

pub fn about(site: &Site, runs: &[String]) -> Value {
    let pipeline = site.author.as_ref().map(|author| &author.pipeline);
    json!({ "project": folder_name(&(site.project)()), "authoring": pipeline, "runs": runs })
}

fn news(site: &Site, id: &str, follower: &mut Option<Follower>) -> Result<Value> {
    if let Some(follower) = follower.as_mut().filter(|follower| follower.name == id)
        && let Ok(Some(news)) = follower.news()
    {
        return Ok(news);
    }
    follower.insert(Follower::open(&site.store()?, id)?).whole()
}

pub struct Follower {
    /// The id or number by which it was asked for.
    name: String,
    /// `Standing` reads ahead by itself, so it has a run of its own, and `read` is handed every record.
    pub run: Run,
    read: Run,
    pub timeline: Timeline,
}

impl Follower {
    pub fn open(store: &Store, id: &str) -> Result<Self> {
        let run = store.run(Some(id))?;
        let read = Run { state: State::default(), offset: 0, ..Run::open(store, &run.id)? };
        Ok(Self { name: id.to_owned(), run, read, timeline: Timeline::default() })
    }

    fn length(&self) -> u64 {
        std::fs::metadata(self.run.journal()).map_or(0, |file| file.len())
    }

    /// Whether the run was resumed meanwhile, which may have changed its limits and its pipeline.
    pub fn catch_up(&mut self) -> Result<bool> {
        let mut resumed = false;
        self.read.catch_up(|record, state| {
            resumed |= matches!(record.event, Event::RunResumed { .. });
            self.timeline.fold(&self.run.program, record, state);
        })?;
        Ok(resumed)
    }

    pub fn whole(&mut self) -> Result<Value> {
        self.catch_up()?;
        let mut whole = self.changes()?;
        whole["graphs"] = position::graphs(&self.run.program);
        Ok(whole)
    }

    /// `None` if the run must be opened anew.
    fn news(&mut self) -> Result<Option<Value>> {
        if self.catch_up()? { Ok(None) } else { self.changes().map(Some) }
    }

    fn changes(&mut self) -> Result<Value> {
        let held = self.run.store.is_held();
        let standing = Standing::of(&mut self.run)?;
        let Run { program, state, settings, store, id, .. } = &self.run;
        let latest = store.runs().last() == Some(id);
        let inputs = state.main.stack.first().into_iter().flat_map(|level| &level.inputs);
        let text = |value: &Value| clip(&value.as_str().map_or_else(|| value.to_string(), str::to_owned), 2000);
        let agent = match &settings.agent {
            Agent::Command(_) => "a command".into(),
            named => json!(named),
        };
        Ok(json!({
            "standing": standing,
            "description": program[ROOT].description,
            "inputs": inputs.map(|(name, value)| (name.clone(), text(value).into())).collect::<serde_json::Map<_, _>>(),
            "strategy": program.strategy.as_ref().map(|strategy| &strategy.name),
            "agent": agent,
            "model": settings.model,
            "scenario": state.scenario,
            "unpriced": state.unpriced,
            "head": state.main.head,
            "latest": latest,
            "resumable": latest && !held && !state.has_ended(program),
            "position": position::of(program, state, &self.timeline),
            "entries": self.timeline.take_changes(),
        }))
    }
}
