//! A chat between sessions. It stays on this machine, private to the user; only its transcript goes to `pipe/runs`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::agent::{Agent, Conversation};
use crate::journal::Store;
use crate::{sandbox, text};

pub const FOLDER: &str = "chats";
const SETTINGS: &str = "chat.json";
/// The agent's own record of the conversation.
const RECORD: &str = "record.jsonl";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Chat {
    pub id: String,
    pub turns: u32,
    pub conversation: Conversation,
    /// What the agent is told before the next message.
    pub preface: String,
    pub agent: Agent,
    pub model: Option<String>,
    pub pipeline: Option<String>,
    pub role: String,
    pub mcp: Vec<String>,
    pub writes: Option<Vec<String>>,
    pub max_cost_usd: Option<f64>,
    pub sandbox: sandbox::Kind,
    pub image: Option<String>,
    pub allow_hosts: Vec<String>,
    pub branch: Option<String>,
}

impl Chat {
    pub fn new() -> Result<Self> {
        Ok(Self { id: format!("{:08x}", getrandom::u32()?), ..Self::default() })
    }

    pub fn open(store: &Store, id: &str) -> Result<Self> {
        let entries = fs::read_dir(store.dir.join(FOLDER)).into_iter().flatten().flatten();
        let mut ids: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        ids.sort();
        if !ids.iter().any(|known| known == id) {
            let known: String = if ids.is_empty() { "none".into() } else { text::list(ids, "and") };
            bail!("there is no chat `{id}` in this project; it has {known}");
        }
        let path: PathBuf = store.dir.join(FOLDER).join(id).join(SETTINGS);
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn record(&self, store: &Store) -> Option<Vec<u8>> {
        fs::read(self.folder(store).join(RECORD)).ok()
    }

    pub fn save(&self, store: &Store, record: Option<&[u8]>) -> Result<()> {
        let folder: PathBuf = self.folder(store);
        fs::create_dir_all(&folder)?;
        record.map(|record| store.write(&folder.join(RECORD), record)).transpose()?;
        store.write(&folder.join(SETTINGS), &serde_json::to_vec_pretty(self)?)
    }

    fn folder(&self, store: &Store) -> PathBuf {
        store.dir.join(FOLDER).join(&self.id)
    }
}
