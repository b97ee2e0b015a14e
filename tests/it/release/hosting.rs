//! Compose for real, and the workflows as far as they can be tried without GitHub.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::gitea::Gitea;
use super::tool;
use crate::support::{Ran, Scratch};

fn ours(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn finish(command: &mut Command) -> Ran {
    command.output().unwrap().into()
}

const PIPELINE: &str = "name = 'two'\nstart = 'planning'\n[inputs.task]\ndescription = ''\n\
    [from_env]\nBUILD_TASK = 'inputs.task'\nMAX_CYCLES = 'limits.cycles'\n\
    [phases.planning]\nrole = 'planner'\nnext = 'building'\n[phases.building]\nrole = 'developer'\nnext = 'done'\n\
    [phases.done]\nend = 'success'\n";

fn write_pipeline(scratch: &Scratch) {
    scratch.write("pipelines/two.toml", PIPELINE);
    scratch
        .write("roles/planner.md", "Plan {{ inputs.task }}\n")
        .write("roles/developer.md", "Build {{ inputs.task }}\n");
}

/// A copy of what Compose needs, with the tested binary in place of a second compilation.
struct Compose {
    scratch: Scratch,
    name: String,
}

impl Compose {
    fn new(scratch: Scratch) -> Self {
        for file in ["compose.yaml", ".dockerignore", "docker/engine/Dockerfile", "docker/engine/entrypoint.sh"] {
            scratch.write(file, std::fs::read(ours(file)).unwrap());
        }
        write_pipeline(&scratch);
        let name = format!("pipe-test-compose-{}", std::process::id());
        scratch.write("builder/Dockerfile", "FROM pipe-test-base\nCOPY pipe /usr/local/bin/pipe\n");
        std::fs::copy(env!("CARGO_BIN_EXE_pipe"), scratch.path("builder/pipe")).unwrap();
        let built = finish(scratch.command("docker").args(["build", "--quiet", "--tag", &name, "builder"]));
        assert_eq!(built.code, Some(0), "run scripts/test for Docker and its images\n{}", built.all());
        Self { scratch, name }
    }

    fn settings(&self, more: &str) {
        let example = std::fs::read_to_string(ours(".env.example")).unwrap();
        let agent = "head -n 1 >> prompts; { env; ls /var/run/docker.sock /sys/class/net; } > seen 2>&1; true";
        let flags = format!("PIPE_FLAGS=\"--image pipe-test-busybox --agent-command '{agent}'\"");
        let images = format!("ENGINE_BUILDER={}\nENGINE_BASE=pipe-test-base", self.name);
        self.scratch.write(
            ".env",
            format!(
                "{example}\nPIPELINE=two\n{images}\n{flags}\nANTHROPIC_API_KEY=sk-ant-model-key-0123456789\n{more}\n"
            ),
        );
    }

    fn run(&self, args: &[&str]) -> Ran {
        let mut command = self.scratch.command(tool("docker-compose"));
        finish(
            command
                .env("PWD", self.scratch.path("p").parent().unwrap())
                .args(["--project-name", &self.name])
                .args(args),
        )
    }
}

impl Drop for Compose {
    fn drop(&mut self) {
        self.run(&["--profile", "*", "down", "--rmi", "local"]);
        self.scratch.command("docker").args(["rmi", &self.name]).output().ok();
    }
}

#[test]
fn compose_runs_a_pipeline_from_the_env_file_with_the_agent_sealed() {
    let (gitea, compose) = (Gitea::shared(), Compose::new(Scratch::new()));
    let scratch = &compose.scratch;
    // Only root can give a file away. Any other user stays its owner, which serves as well.
    std::os::unix::fs::chown(scratch.path("compose.yaml"), Some(4321), Some(4321)).ok();
    let owner = |file: &str| scratch.path(file).metadata().unwrap().uid();
    let github = format!("GITHUB_API_URL={}/api/v1\nGITHUB_TOKEN={}\nPROJECT_NAME=composed", gitea.url, gitea.token);

    compose.settings(&format!("{github}\nBUILD_TASK=a shop for hats"));
    compose.run(&["up"]).exits(0).says("exited with code 0");
    assert_eq!(scratch.read("output/prompts"), "Plan a shop for hats\nBuild a shop for hats\n");
    assert_eq!([owner("output"), owner("output/prompts"), owner("output/.git/HEAD")], [owner("compose.yaml"); 3]);
    let seen = scratch.read("output/seen");
    assert!(seen.contains("docker.sock: No such file") && seen.ends_with("\nlo\n"), "{seen}");
    assert!(!seen.contains("model-key") && !seen.contains(&gitea.token), "{seen}");
    assert!(!scratch.read("output/.git/config").contains("origin"));

    compose.settings(&format!("{github}\nORCHESTRATE_MODE=single"));
    compose.run(&["--profile", "github", "up"]).exits(0).says("exited with code 0");
    assert_eq!(scratch.read("output-github/composed/prompts"), "Build A to-do list that a family can share\n");
    assert!(gitea.branches(scratch, "agent-composed").contains("release/dev"));
    assert_eq!(scratch.read("output/prompts").lines().count(), 2, "the local service ran too");

    compose.settings("");
    compose.run(&["run", "--rm", "github"]).exits(2).says("needs GITHUB_TOKEN");
}

#[test]
fn the_workflow_stops_in_time_and_goes_on_from_a_fresh_clone() {
    let gitea = Gitea::shared();
    let task = "it's $(touch x) \"quoted\"";
    let dispatch = |agent: &str| {
        let scratch = gitea.scratch("actions").with_env("BUILD_TASK", task).with_env("PIPELINE", "two");
        write_pipeline(&scratch);
        scratch.program("pipe", &format!("exec {} \"$@\"", env!("CARGO_BIN_EXE_pipe"))).program("agent", agent);
        // The agent rings this alarm of `timeout`'s early, so that no clock decides where the run stops.
        let timeout = tool("timeout");
        scratch.program("timeout", &format!("echo $$ > \"$HOME/timeout\"; exec {} \"$@\"", timeout.display()));
        let mut command = scratch.command("bash");
        command
            .arg(ours(".github/run-pipeline.sh"))
            .env("STOP_AFTER", "10m")
            .env("GITHUB_STEP_SUMMARY", scratch.path("summary"));
        (finish(command.env("PIPE_FLAGS", "--sandbox local --agent-command agent")), scratch)
    };

    let (ran, first) = dispatch(
        r#"[ $PIPE_ROLE = planner ] || { kill -ALRM $(cat "$HOME/timeout"); sleep 600; }; head -n 1 >> prompts"#,
    );
    ran.exits(130);
    assert!(first.read("summary").contains("Dispatch it again") && first.read("summary").contains("release/dev"));

    let (ran, second) = dispatch("echo $PIPE_CYCLE $(head -n 1) >> prompts");
    ran.exits(0);
    assert_eq!(second.read("output/prompts"), format!("Plan {task}\n2 Build {task}\n"));
    assert!(second.read("summary").starts_with("## The run succeeded."));
}

#[test]
fn every_workflow_passes_actionlint_and_keeps_expressions_out_of_its_scripts() {
    let starters = std::fs::read_dir(ours("strategies")).unwrap().map(|entry| entry.unwrap().path().join("starter"));
    let folders = starters.chain([ours("")]).filter_map(|root| std::fs::read_dir(root.join(".github/workflows")).ok());
    let workflows: Vec<PathBuf> = folders.flatten().map(|entry| entry.unwrap().path()).collect();
    assert!(workflows.len() >= 3, "{workflows:?}");
    finish(Command::new(tool("actionlint")).args(&workflows)).exits(0);

    // actionlint lets `${{ inputs.x }}` into a script, where its text would be run.
    for workflow in workflows {
        let mut script_depth = None;
        for line in std::fs::read_to_string(&workflow).unwrap().lines().filter(|line| !line.trim().is_empty()) {
            let text = line.trim_start_matches([' ', '-']);
            let depth = line.len() - text.len();
            script_depth = script_depth.filter(|start| depth > *start).or(text.starts_with("run:").then_some(depth));
            assert!(script_depth.is_none() || !line.contains("${{"), "{}: {line}", workflow.display());
        }
    }
}
