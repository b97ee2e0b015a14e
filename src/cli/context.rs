//! What every command shares: the project's folder and the environment.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::env::Env;

pub struct Context {
    named: Option<PathBuf>,
}

impl Context {
    pub fn new(named: Option<PathBuf>) -> Self {
        Self { named }
    }

    /// The folder of an existing project.
    pub fn project(&self) -> PathBuf {
        self.project_for(Path::new("output/.knowledge").is_dir())
    }

    /// A run that has a starter builds in `output/`, unless the current folder is a project already.
    pub fn project_for(&self, has_starter: bool) -> PathBuf {
        let default = if has_starter && !Path::new(".knowledge").is_dir() { "output" } else { "." };
        self.named.clone().unwrap_or_else(|| default.into())
    }

    pub fn env(&self) -> Result<Env> {
        let file = std::path::absolute(".env")?;
        // A tracked file may have come with a clone, or from an agent, and must not steer the host.
        let trusted = file.is_file()
            && ![Path::new("."), &self.project()].iter().any(|folder| crate::project::tracks(folder, &file));
        if trusted { Env::host().over(&file) } else { Ok(Env::host()) }
    }
}

/// Runs a command's asynchronous part. Commands that have none never pay for a runtime.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let result = runtime.block_on(work);
    // A read of the terminal may still be pending, and must not hold up the exit.
    runtime.shutdown_background();
    result
}
