//! `release.json`: what is deployed, and the ids of what was created for it.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::args::{Provider, Target};

const FILE: &str = "release.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Store {
    pub deployed: BTreeMap<Target, Deployed>,
    pub vercel_project: Option<String>,
    pub netlify_site: Option<String>,
    /// The last deployment command that succeeded and is not known to be unhealthy: its mark and its `url`.
    pub command: Option<(String, Option<String>)>,
    pub pull_request: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Deployed {
    pub provider: Provider,
    pub commit: String,
    pub url: Option<String>,
    /// The provider's name for it.
    pub id: String,
    pub at: Timestamp,
}

impl Store {
    /// Empty if `folder` is no project yet.
    pub fn of(folder: &Path) -> Result<Self> {
        crate::project::state_dir(folder).map_or_else(|| Ok(Self::default()), |state_dir| Self::read(&state_dir))
    }

    pub fn read(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(FILE);
        match std::fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).with_context(|| {
                format!("{} is damaged; delete it, and the next deployment writes it again", path.display())
            }),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    pub fn update(state_dir: &Path, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut store = Self::read(state_dir)?;
        change(&mut store);
        let mut file = tempfile::NamedTempFile::new_in(state_dir)?;
        file.write_all(&serde_json::to_vec_pretty(&store)?)?;
        file.as_file().sync_all()?;
        file.persist(state_dir.join(FILE))?;
        Ok(())
    }
}
