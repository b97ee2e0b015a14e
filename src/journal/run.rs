//! One run: what it pinned, and the state that its journal replays to.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Reader, Store, Writer};
use crate::agent::Agent;
use crate::env::Env;
use crate::event::{Event, FORMAT, Record};
use crate::load::Pinned;
use crate::machine::State;
use crate::pipeline::{Program, Role};
use crate::project::make_private;
use crate::sandbox;

/// Records between snapshots, and so the most that opening a run replays.
const SNAPSHOT_EVERY: u64 = 512;

pub struct Run {
    pub id: String,
    pub program: Program,
    pub settings: Settings,
    pub host: Host,
    pub state: State,
    pub store: Store,
    /// The end of the last record in `state`.
    pub offset: u64,
}

/// What a run keeps wherever it is resumed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub format: u32,
    pub pinned: Pinned,
    pub agent: Agent,
    pub model: Option<String>,
    pub image: Option<String>,
    pub branch: Option<String>,
}

impl Settings {
    /// A role's own choice beats `--agent`, and `--agent-command` beats both.
    pub fn agent_for(&self, role: &Role) -> Agent {
        match (&self.agent, role.agent) {
            (Agent::Command(_), _) | (_, None) => self.agent.clone(),
            (_, Some(kind)) => kind.into(),
        }
    }
}

/// What reaches the host. It never leaves this machine, so a cloned repository cannot set it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    pub sandbox: Option<sandbox::Kind>,
    pub allow_hosts: Vec<String>,
    pub allow_production: bool,
    pub notify: Option<String>,
    pub scenario: Option<PathBuf>,
    /// The containers or pods of the last session.
    pub label: String,
}

/// A shortcut through the journal. It is no part of the stored format: any doubt, and the journal is replayed.
#[derive(Serialize, Deserialize)]
struct Snapshot<S> {
    shape: u64,
    offset: u64,
    state: S,
}

impl Run {
    pub(super) const JOURNAL: &str = "journal.jsonl";
    pub(super) const SETTINGS: &str = "settings.json";
    pub(super) const HOST: &str = "host.json";
    const SNAPSHOT: &str = "snapshot.json";

    /// A run that exists from its first record on.
    pub fn new(store: &Store, program: Program, settings: Settings, host: Host) -> Result<Self> {
        Ok(Self {
            id: store.next_id()?,
            program,
            settings,
            host,
            state: State::default(),
            store: store.clone(),
            offset: 0,
        })
    }

    pub fn open(store: &Store, id: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let dir = store.live().join(id);
        let unreadable = || format!("cannot read the run in {}", dir.display());
        let bytes = fs::read(dir.join(Self::SETTINGS)).with_context(unreadable)?;
        let Version { format } = serde_json::from_slice(&bytes).with_context(unreadable)?;
        ensure!(format <= FORMAT, "run {id} has format {format}, and this pipe reads up to {FORMAT}; upgrade pipe");
        let settings: Settings = serde_json::from_slice(&bytes).with_context(unreadable)?;
        let host = fs::read(dir.join(Self::HOST))
            .map_or(Ok(Host::default()), |bytes| serde_json::from_slice(&bytes))
            .with_context(unreadable)?;
        let program = load(&settings.pinned)?;
        let mut run = Self {
            id: id.to_owned(),
            program,
            settings,
            host,
            state: State::default(),
            store: store.clone(),
            offset: 0,
        };
        run.replay()?;
        Ok(run)
    }

    /// Changes what the pinned pipeline overrides. Nothing is stored until `save`.
    pub fn amend(&mut self, change: impl FnOnce(&mut Pinned)) -> Result<()> {
        let (shape, before) = (self.shape(), self.settings.pinned.clone());
        change(&mut self.settings.pinned);
        if self.settings.pinned != before {
            self.program = load(&self.settings.pinned)?;
        }
        if shape == self.shape() {
            Ok(())
        } else {
            self.replay().context("the run so far does not fit the changed pipeline")
        }
    }

    /// Whether it came from the `pipe/runs` branch, and has had no session on this machine since.
    pub fn is_foreign(&self) -> bool {
        !self.path(Self::HOST).exists()
    }

    /// Refuses to hand the host's variables to a foreign run's pipeline, unless the user trusts it.
    pub fn vouch(&self, env: &Env, trust: bool) -> Result<()> {
        let needs = &self.program.needs;
        let named = needs.secrets.iter().chain(needs.mcp.values().flat_map(|server| &server.key));
        let names = named.map(|variable| variable.name.clone()).chain(crate::release::tokens(&self.program));
        let taken: Vec<String> = names.filter(|name| env.get(name).is_some()).collect();
        ensure!(
            trust || taken.is_empty() || !self.is_foreign(),
            "this run came with the repository, and its pipeline asks for {}; add --trust to hand that over",
            crate::text::list(&taken, "and")
        );
        Ok(())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.store.live().join(&self.id).join(name)
    }

    pub fn journal(&self) -> PathBuf {
        self.path(Self::JOURNAL)
    }

    /// Where a step's prompts and logs lie. Folders hold a hundred steps, so that none grows with the run.
    pub fn step_dir(&self, step: u32) -> PathBuf {
        self.store.mirror().join(super::archive::step_dir(&self.id, step))
    }

    pub fn step_files(&self, step: u32) -> Vec<String> {
        super::store::names(&self.step_dir(step))
    }

    pub fn save(&self) -> Result<()> {
        make_private(&self.path(""))?;
        self.store.write(&self.path(Self::SETTINGS), &serde_json::to_vec(&self.settings)?)?;
        self.store.write(&self.path(Self::HOST), &serde_json::to_vec(&self.host)?)
    }

    /// Only for the holder of the store's lock.
    pub fn writer(&self) -> Result<Writer> {
        Writer::open(&self.journal(), self.offset)
    }

    /// Writes the event, then applies it.
    pub fn append(&mut self, writer: &mut Writer, task: Option<&str>, event: Event) -> Result<Record> {
        let record = Record { event, task: task.map(str::to_owned), seq: self.state.seq + 1, at: Timestamp::now() };
        writer.append(&record)?;
        if let Event::Rewound { .. } = record.event {
            self.replay()?;
        } else {
            self.state.apply(&self.program, &record)?;
            self.offset = writer.offset;
        }
        if record.seq.is_multiple_of(SNAPSHOT_EVERY) || self.state.finished.is_some() {
            let snapshot = Snapshot { shape: self.shape(), offset: self.offset, state: &self.state };
            if let Err(error) = self.store.write(&self.path(Self::SNAPSHOT), &serde_json::to_vec(&snapshot)?) {
                tracing::warn!("{error:#}");
            }
        }
        Ok(record)
    }

    /// Applies what another process has written since, and hands each record to `each`.
    pub fn catch_up(&mut self, mut each: impl FnMut(&Record, &State)) -> Result<()> {
        let mut reader = Reader::open(&self.journal(), self.offset)?;
        while let Some(record) = reader.record()? {
            if let Event::Rewound { .. } = record.event {
                self.replay_from_start(reader.offset)?;
            } else {
                self.state.apply(&self.program, &record)?;
                self.offset = reader.offset;
            }
            each(&record, &self.state);
        }
        Ok(())
    }

    /// The records that still count: all but those that a rewind undid.
    pub fn history(&self) -> Result<Vec<Record>> {
        let mut records: Vec<Record> = Vec::new();
        for record in Reader::open(&self.journal(), 0)? {
            let record = record?;
            match &record.event {
                Event::Activity { .. } | Event::Spent { .. } => continue,
                Event::Rewound { to, .. } => records.retain(|earlier| earlier.seq <= *to),
                _ => {}
            }
            records.push(record);
        }
        Ok(records)
    }

    fn replay(&mut self) -> Result<()> {
        let length = fs::metadata(self.journal())?.len();
        let snapshot = fs::read(self.path(Self::SNAPSHOT))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Snapshot<State>>(&bytes).ok());
        match snapshot.filter(|snapshot| snapshot.shape == self.shape() && snapshot.offset <= length) {
            Some(snapshot) => (self.state, self.offset) = (snapshot.state, snapshot.offset),
            None => self.replay_from_start(length)?,
        }
        self.catch_up(|_, _| {})
    }

    fn replay_from_start(&mut self, end: u64) -> Result<()> {
        let mut targets: BTreeMap<u64, State> =
            rewind_targets(&self.journal())?.into_iter().map(|seq| (seq, State::default())).collect();
        let mut reader = Reader::open(&self.journal(), 0)?;
        (self.state, self.offset) = (State::default(), 0);
        while let Some(record) = reader.record()?.filter(|_| reader.offset <= end) {
            if let Event::Rewound { to, .. } = record.event {
                self.state.rewind_to(targets[&to].clone());
            }
            self.state.apply(&self.program, &record)?;
            self.offset = reader.offset;
            if let Some(target) = targets.get_mut(&record.seq) {
                target.clone_from(&self.state);
            }
        }
        Ok(())
    }

    /// A state's ids and fingerprints mean the same for as long as this does.
    fn shape(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        env!("CARGO_PKG_VERSION").hash(&mut hasher);
        for pipeline in &self.program.pipelines {
            pipeline.phases.iter().for_each(|phase| (&phase.names, &phase.checks).hash(&mut hasher));
        }
        self.program.roles.iter().for_each(|role| role.name.hash(&mut hasher));
        self.program.checks.iter().for_each(|check| check.name.hash(&mut hasher));
        hasher.finish()
    }
}

fn rewind_targets(journal: &Path) -> Result<Vec<u64>> {
    let (mut reader, mut targets) = (Reader::open(journal, 0)?, Vec::new());
    let rewound = memchr::memmem::Finder::new(br#""rewound""#);
    while let Some(line) = reader.line()? {
        if rewound.find(line).is_some()
            && let Event::Rewound { to, .. } = serde_json::from_slice::<Record>(line)?.event
        {
            targets.push(to);
        }
    }
    Ok(targets)
}

pub fn load(pinned: &Pinned) -> Result<Program> {
    let loaded = pinned.load();
    loaded.program.ok_or_else(|| {
        anyhow!(
            "the run's pipeline does not load:\n{}",
            crate::diagnostic::render(&loaded.diagnostics, &loaded.sources, false)
        )
    })
}
