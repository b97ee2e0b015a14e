//! The project and its knowledge, with the real git as the judge, and shell commands in the agent's place.

mod audit;
mod branches;
mod commits;
mod knowledge;
mod like_git;
mod starting;
mod workers;

use std::fmt::Debug;
use std::path::Path;

use pipe::env::Env;
use pipe::event::Violation;
use pipe::project::{Branches, Own, Project, Rules, Tree};
use pipe::redact::Redactor;

use crate::support::{Ran, Scratch};

const SECRET: &str = "sk-made-up-7f3a9c1e5b2d";

fn branches() -> Branches {
    Branches::from(&Env::default(), None).unwrap()
}

/// Runs a script in `folder`, and returns what it printed.
#[track_caller]
fn sh(scratch: &Scratch, folder: &Path, script: &str) -> String {
    let mut command = scratch.command("sh");
    for who in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{who}_NAME"), "Test").env(format!("GIT_{who}_EMAIL"), "test@example.com");
    }
    Ran::from(command.current_dir(folder).args(["-ec", script]).output().unwrap()).exits(0).stdout.trim().to_owned()
}

/// Begins a run in `app`, as the engine does.
fn begin(scratch: &Scratch, own: &Own, env: &Env) -> anyhow::Result<Tree> {
    let folder = scratch.path("app");
    let project = match Project::is_new(&folder) {
        true => Project::create(&folder, None, &branches(), own, env)?,
        false => Project::open(&folder)?,
    };
    project.vet(&branches(), own, false)?;
    let mut tree = project.enter(&branches(), own, env)?;
    tree.commit("Begin")?;
    Ok(tree)
}

/// A repository in `app`, whose branch `main` holds what `script` makes.
fn repository(script: &str) -> Scratch {
    let scratch = Scratch::new();
    let script = format!("git init -qb main app; cd app; {script}\ngit add -A; git commit -q --allow-empty -m first");
    sh(&scratch, &scratch.path(""), &script);
    scratch
}

#[track_caller]
fn fails<T>(result: anyhow::Result<T>, with: &str) {
    has(&format!("{:#}", result.err().expect("it succeeded")), with);
}

#[track_caller]
fn has(found: &impl Debug, text: &str) {
    assert!(format!("{found:?}").replace("\\\"", "\"").contains(text), "expected {text:?} in {found:#?}");
}

fn paths(violations: &[Violation]) -> Vec<&str> {
    violations.iter().map(|violation| violation.path.as_str()).collect()
}

/// A tree in which a run is under way.
struct Site {
    scratch: std::rc::Rc<Scratch>,
    tree: Tree,
}

impl Site {
    fn new(script: &str) -> Self {
        Self::with(repository(script), &Own::default())
    }

    fn with(scratch: Scratch, own: &Own) -> Self {
        Self { tree: begin(&scratch, own, &Env::default()).unwrap(), scratch: scratch.into() }
    }

    fn project(&self) -> Project {
        Project::open(self.tree.root()).unwrap()
    }

    #[track_caller]
    fn sh(&mut self, script: &str) -> String {
        self.tree.rescan();
        sh(&self.scratch, self.tree.root(), script)
    }

    /// A step by a role that may write anything.
    #[track_caller]
    fn step(&mut self, script: &str) -> Vec<Violation> {
        self.step_as(None, &[], script)
    }

    /// Whatever the step did, it must end in a state that is in order, committed, and clean in git's eyes.
    #[track_caller]
    fn step_as(&mut self, writes: Option<&[&str]>, protected: &[&str], script: &str) -> Vec<Violation> {
        let owned = |globs: &[&str]| globs.iter().map(|glob| glob.to_string()).collect::<Vec<_>>();
        let (writes, protected, redactor) = (writes.map(owned), owned(protected), Redactor::new([("KEY", SECRET)]));
        let rules = Rules { writes: writes.as_deref(), protected: &protected, frozen: true, redactor: &redactor };
        self.sh(script);
        let violations = self.tree.audit(&rules).unwrap();
        self.tree.restore(&violations).unwrap();
        assert_eq!(self.tree.audit(&rules).unwrap(), []);
        self.tree.commit("Step").unwrap();
        self.tree.knowledge().validate().unwrap();
        assert_eq!(self.sh("git status --porcelain; git rev-parse HEAD"), self.tree.head());
        violations
    }

    /// The committed files, knowledge aside.
    fn files(&mut self) -> String {
        self.sh("git ls-tree -r --name-only HEAD | grep -v ^.knowledge/ | xargs")
    }
}

/// A command that writes one of the task files.
fn tasks(file: &str, tasks: &[(&str, &[&str])]) -> String {
    let task = |(id, after): &(&str, &[&str])| serde_json::json!({ "id": id, "title": id, "depends_on": after });
    let json = serde_json::json!({ "tasks": tasks.iter().map(task).collect::<Vec<_>>() });
    format!("echo '{json}' > .knowledge/work/{file}.json\n")
}
