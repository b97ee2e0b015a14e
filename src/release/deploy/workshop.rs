//! A commit's files in a sandbox of their own, with no agent and no model key.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Job, LONGEST_BUILD};
use crate::needs::Needs;
use crate::release::setback::failed;
use crate::sandbox::{Ending, Sandbox, Shell, Spec};

pub const NO_APP: &str = "nothing says how to serve the project: add `[app]` with `start = \"COMMAND\"` (it must \
    listen on $PORT) to the pipeline, or a `start` script to package.json";

/// How the app is made and started.
pub struct Recipe {
    pub steps: Vec<String>,
    pub start: Option<String>,
}

impl Recipe {
    /// `[app]`, else what `package.json` offers. `install` stands in for the `setup` of a step's sandbox.
    pub fn new(needs: &Needs, package: &Value, has_lock: bool) -> Self {
        if let Some(app) = &needs.app {
            let mut steps = app.install.clone().map_or_else(|| needs.setup.clone(), |install| vec![install]);
            steps.extend(app.build.clone());
            return Self { steps, start: Some(app.start.clone()) };
        }
        let script = |name: &str, command: &str| package["scripts"][name].is_string().then(|| command.to_owned());
        let mut steps = needs.setup.clone();
        if steps.is_empty() && ["dependencies", "devDependencies"].iter().any(|key| package[key].is_object()) {
            steps.push(if has_lock { "npm ci" } else { "npm install" }.to_owned());
        }
        steps.extend(script("build", "npm run build"));
        let preview = script("preview", "npm run preview -- --host 127.0.0.1 --port \"$PORT\"");
        Self { steps, start: script("start", "npm start").or(preview) }
    }

    pub fn of(job: &Job<'_>) -> Result<Self> {
        Ok(Self::new(&job.config.sandbox.needs, &job.source.package()?, job.source.find("package-lock.json").is_some()))
    }
}

pub struct Workshop {
    pub sandbox: Sandbox,
    /// The lock on its folder.
    _claim: Option<File>,
}

impl Workshop {
    /// For the app: with its services, in a folder that keeps caches from one deployment to the next.
    pub async fn for_app(job: &mut Job<'_>) -> Result<Self> {
        let (root, claim) = claim(&job.state_dir().join("deploy"))?;
        refill(job, &root).with_context(|| format!("cannot fill {}", root.display()))?;
        Self::start(spec(job, root), Some(claim)).await
    }

    /// For a command that holds tokens: it shares no folder, not even a package cache, with any other sandbox.
    pub async fn apart(job: &mut Job<'_>, scratch: &Path) -> Result<Self> {
        let mut spec = spec(job, scratch.join("app"));
        spec.state_dir = scratch.join("state");
        spec.needs.services.clear();
        for folder in [&spec.root, &spec.state_dir] {
            std::fs::create_dir(folder)?;
        }
        job.source.write_to(&spec.root)?;
        Self::start(spec, None).await
    }

    async fn start(spec: Spec, _claim: Option<File>) -> Result<Self> {
        let sandbox = Sandbox::start(spec).await?;
        sandbox.push().await?;
        Ok(Self { sandbox, _claim })
    }

    /// Returns the command's outputs.
    pub async fn run(
        &self,
        job: &mut Job<'_>,
        command: &str,
        env: Vec<(String, String)>,
    ) -> Result<BTreeMap<String, String>> {
        job.say(format!("$ {command}"));
        let shell = Shell { env, timeout: LONGEST_BUILD, ..Shell::new(command) };
        let ran = self.sandbox.run(shell, job.log, &CancellationToken::new()).await?;
        match ran.ending {
            Ending::Exited(0) => Ok(ran.outputs),
            Ending::Exited(code) => Err(failed(format!("`{command}` exited with {code}:\n{}", ran.tail))),
            _ => Err(failed(format!("`{command}` did not finish in time:\n{}", ran.tail))),
        }
    }

    pub async fn build(&self, job: &mut Job<'_>, recipe: &Recipe) -> Result<()> {
        for step in &recipe.steps {
            self.run(job, step, job.secrets()).await?;
        }
        Ok(())
    }
}

fn spec(job: &Job<'_>, root: PathBuf) -> Spec {
    let mut spec = job.config.sandbox.clone();
    spec.name = format!("{}-deploy-{}", spec.name, root.file_name().unwrap_or_default().display());
    spec.gateway = spec.gateway.keyless();
    spec.image = job.args.image.clone().or(spec.image);
    Spec { root, git_dir: None, hidden: Vec::new(), read_only: Vec::new(), ..spec }
}

/// The first numbered folder that no live deployment is using, in this process or another.
fn claim(parent: &Path) -> Result<(PathBuf, File)> {
    std::fs::create_dir_all(parent)?;
    for slot in 0..64 {
        let lock = File::create(parent.join(format!("{slot}.lock")))?;
        if lock.try_lock().is_ok() {
            return Ok((parent.join(slot.to_string()), lock));
        }
    }
    anyhow::bail!("every folder in {} is in use; end some previews", parent.display())
}

/// Replaces all in `root` but its ignored folders. The last app wrote there, so nothing in it is written through.
fn refill(job: &Job<'_>, root: &Path) -> Result<()> {
    let next = root.with_extension("next");
    if next.exists() {
        std::fs::remove_dir_all(&next)?;
    }
    std::fs::create_dir(&next)?;
    job.source.write_to(&next)?;
    if root.exists() {
        for entry in std::fs::read_dir(root)?.collect::<Result<Vec<_>, _>>()? {
            let (name, to) = (entry.file_name(), next.join(entry.file_name()));
            if entry.file_type()?.is_dir() && job.source.ignores(&job.args.dir, &name) && to.symlink_metadata().is_err()
            {
                std::fs::rename(entry.path(), to)?;
            }
        }
        std::fs::remove_dir_all(root)?;
    }
    Ok(std::fs::rename(next, root)?)
}
