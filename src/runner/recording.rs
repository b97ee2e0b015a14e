//! Plays a scenario's role steps in the real sandbox, in place of an agent.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::attempt::describe;
use super::desk::Desk;
use super::{Runner, commits};
use crate::event::{Ending, Report};
use crate::load::builtin;
use crate::sandbox::{self, Shell};
use crate::scenario::{Cursor, Scenario, Step};

const BUILT_IN: &str = "pipelines/recordings";

pub struct Recording {
    pub scenario: Scenario,
    /// Its file, or the name of a built-in recording.
    pub path: PathBuf,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self> {
        if path.exists() {
            return Ok(Self { scenario: Scenario::read(path)?, path: std::path::absolute(path)? });
        }
        let Some(bytes) = built_in(path, Path::new("scenario.toml")) else {
            let known =
                builtin::files(BUILT_IN).filter_map(|(name, _)| name.strip_suffix("/scenario.toml").map(str::to_owned));
            bail!(
                "there is no scenario {}; give a file, or a built-in recording: {}",
                path.display(),
                crate::text::list(known, "or")
            );
        };
        Ok(Self {
            scenario: Scenario::parse(&path.display().to_string(), &String::from_utf8_lossy(&bytes))?,
            path: path.to_owned(),
        })
    }

    /// As short as tells the user which it is.
    pub fn name(&self) -> String {
        let here = std::env::current_dir().unwrap_or_default();
        self.path.strip_prefix(here).unwrap_or(&self.path).display().to_string()
    }

    fn patch(&self, name: &Path) -> Result<Vec<u8>> {
        let bytes = if self.path.is_absolute() {
            std::fs::read(self.path.with_file_name(name)).ok()
        } else {
            built_in(&self.path, name)
        };
        bytes.with_context(|| format!("cannot read the scenario's patch {}", name.display()))
    }

    /// The step that stands for the one in flight.
    pub(super) fn current(&self, runner: &Runner, desk: &Desk) -> Result<Step> {
        let (program, task) = (&runner.program, desk.task());
        let mut cursor = Cursor::for_real_run(&self.scenario, program);
        runner.ledger.state(|state| {
            let level = state.lane(task).top();
            cursor.advance(task, state.played.get(task.unwrap_or_default()).copied().unwrap_or_default());
            cursor.current(task, level.phase(program), level.name(program)).cloned()
        })
    }
}

fn built_in(recording: &Path, file: &Path) -> Option<Vec<u8>> {
    builtin::file(Path::new(BUILT_IN).join(recording).join(file).to_str()?).map(Into::into)
}

impl Runner {
    pub(super) async fn play(
        &self,
        recording: &Recording,
        desk: &mut Desk,
        stop: &CancellationToken,
    ) -> Result<Report> {
        let step = recording.current(self, desk)?;
        let patch = step.patch.as_deref().map(|name| recording.patch(name)).transpose()?;
        let patched = String::from_utf8_lossy(patch.as_deref().unwrap_or_default()).into_owned();
        let mut touched =
            patched.lines().filter_map(|line| line.strip_prefix("+++ b/")).chain(step.files.keys().map(String::as_str));
        let installs = touched.any(commits::names_dependencies);

        // Applied backwards first as a test, since a resumed step may find its patch in place.
        let apply =
            r#"cat >"$FILE" && { git apply -R --check "$FILE" 2>/dev/null || git apply --whitespace=nowarn "$FILE"; }"#;
        let mut edits: Vec<_> =
            patch.map(|patch| (apply, format!("{}/step.patch", desk.sandbox().home()), patch)).into_iter().collect();
        edits.extend(step.delete.iter().map(|path| (r#"rm -rf -- "./$FILE""#, path.clone(), Vec::new())));
        let write = r#"mkdir -p -- "$(dirname -- "./$FILE")" && cat >"./$FILE""#;
        edits.extend(step.files.iter().map(|(path, content)| (write, path.clone(), content.clone().into_bytes())));
        for path in step.delete.iter().chain(step.files.keys()) {
            let inside = Path::new(path)
                .components()
                .all(|part| matches!(part, std::path::Component::Normal(name) if name != ".git"));
            ensure!(inside && !path.is_empty(), "the scenario names `{path}`, which is no file of the project");
        }
        for (command, file, stdin) in edits {
            let shell = Shell { env: vec![("FILE".to_owned(), file)], stdin, ..Shell::new(command) };
            let ran = desk.sandbox().run(shell, &mut std::io::sink(), stop).await?;
            desk.collect().await?;
            match ran.ending {
                sandbox::Ending::Exited(0) => {}
                sandbox::Ending::Stopped => {
                    return Ok(Report { cost_usd: Some(0.0), ..Report::new(Ending::Interrupted, "") });
                }
                _ => bail!(
                    "the scenario's step for `{}` does not fit the project: it {}",
                    step.phase,
                    describe(&ran, &self.program.limits)
                ),
            }
        }
        if installs {
            desk.set_up_again(self).await?;
        }
        if let Some(claim) = &step.claim {
            self.write_phase(desk, Some(claim))?;
        }
        let ending = match step.ok {
            Some(false) => Ending::Fatal,
            // What was out of order is in no patch, and this sends the step back just the same.
            _ if step.out_of_turns || step.out_of_order => Ending::OutOfTurns,
            _ => Ending::Done,
        };
        Ok(Report { ending, message: step.message.unwrap_or_default(), cost_usd: Some(0.0), outputs: step.outputs })
    }
}
