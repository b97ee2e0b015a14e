//! GitHub mode and pull requests against a real Gitea.

use std::fs::File;
use std::sync::{Arc, Mutex, Weak};

use serde_json::{Value, json};

use super::{PROMOTE, Running, commit, free_port, http, pipeline, release, run, tool};
use crate::support::{Ran, Scratch, wait_for};

/// One server for the tests that run at the same time. Each has a repository of its own.
pub struct Gitea {
    _server: Running,
    pub url: String,
    pub token: String,
    home: Scratch,
}

impl Gitea {
    pub fn shared() -> Arc<Self> {
        static LIVE: Mutex<Weak<Gitea>> = Mutex::new(Weak::new());
        let mut live = LIVE.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let gitea = live.upgrade().unwrap_or_else(|| Arc::new(Self::start()));
        *live = Arc::downgrade(&gitea);
        gitea
    }

    fn start() -> Self {
        let (home, port) = (Scratch::new(), free_port());
        let settings = format!(
            "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\n\
             ROOT_URL = http://127.0.0.1:{port}/\nDISABLE_SSH = true\nOFFLINE_MODE = true\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 60000\n[security]\nINSTALL_LOCK = true\n\
             [cron.update_checker]\nENABLED = false\n[actions]\nENABLED = false\n[indexer]\nISSUE_INDEXER_TYPE = db\n"
        );
        home.write("app.ini", settings);
        let gitea = |args: &str| {
            let mut command = home.command(tool("gitea"));
            command
                .arg("--work-path")
                .arg(home.path(""))
                .arg("--config")
                .arg(home.path("app.ini"))
                .args(args.split(' '));
            command
        };
        let server = Running::start(gitea("web").stdout(File::create(home.path("log.txt")).unwrap()));
        let url = format!("http://127.0.0.1:{port}");
        wait_for("Gitea", || {
            http("GET", &format!("{url}/api/healthz"), "", "").is_some_and(|(status, _)| status == 200)
        });
        let create = "admin user create --username ada --password made-up-password --email ada@example.com --must-change-password=false --access-token";
        let created = Ran::from(gitea(create).output().unwrap()).exits(0).stdout;
        let token = created.split_whitespace().find(|word| word.len() == 40).unwrap().to_owned();
        Self { _server: server, url, token, home }
    }

    pub fn api(&self, method: &str, path: &str, body: Value) -> Value {
        let (status, answer) = http(method, &format!("{}/api/v1/{path}", self.url), &self.token, &body.to_string())
            .unwrap_or_else(|| panic!("Gitea is gone:\n{}", self.home.read("log.txt")));
        assert!(status < 300, "{method} {path}: {status} {answer}");
        serde_json::from_str(&answer).unwrap_or_default()
    }

    pub fn scratch(&self, project_name: &str) -> Scratch {
        let scratch = Scratch::new().with_env("GITHUB_API_URL", &format!("{}/api/v1", self.url));
        scratch.with_env("GITHUB_TOKEN", &self.token).with_env("PROJECT_NAME", project_name)
    }

    /// The address at which a person reaches the repository.
    pub fn address(&self, name: &str) -> String {
        format!("{}/ada/{name}.git", self.url.replace("//", &format!("//ada:{}@", self.token)))
    }

    pub fn branches(&self, scratch: &Scratch, name: &str) -> String {
        scratch.git(".", &["ls-remote", "--heads", &self.address(name)])
    }

    /// A person pushes a file to a branch.
    fn push(&self, scratch: &Scratch, name: &str, branch: &str, file: &str) {
        std::fs::remove_dir_all(scratch.path("person")).ok();
        scratch.git(".", &["clone", "--branch", branch, &self.address(name), "person"]);
        commit(scratch, "person", &[(file, "by a person\n")]);
        scratch.git("person", &["push"]);
    }

    /// An ordinary repository with a commit on `main`, and its clone in `app/`.
    pub fn clone_of(&self, name: &str, private: bool) -> Scratch {
        self.api(
            "POST",
            "user/repos",
            json!({ "name": name, "private": private, "auto_init": true, "default_branch": "main" }),
        );
        let scratch = self.scratch("");
        scratch.git(".", &["clone", &self.address(name), "app"]);
        scratch.git("app", &["remote", "set-url", "origin", &format!("{}/ada/{name}.git", self.url)]);
        scratch
    }
}

const COMPLETE: &str = r#"run = '''echo '{"tasks": [{"id": "T1", "title": "Sign in <b> @ada, closes #1"}]}' > .knowledge/work/completed.json; echo one > page'''"#;

#[test]
fn creates_a_private_repository_then_clones_it_and_proposes_production() {
    let gitea = Gitea::shared();
    let scratch = gitea.scratch("shop");
    pipeline(&scratch, "", &[COMPLETE, PROMOTE]);
    run(&scratch, &[]).exits(0).says("Created the private repository ada/agent-shop");
    assert_eq!(gitea.api("GET", "repos/ada/agent-shop", Value::Null)["private"], true);
    assert_eq!(gitea.branches(&scratch, "agent-shop"), scratch.git("app", &["ls-remote", "--heads", "."]));
    assert_eq!(scratch.command("grep").args(["-r", &gitea.token, "app"]).status().unwrap().code(), Some(1));

    let second = gitea.scratch("agent-shop");
    gitea.push(&second, "agent-shop", "release/stage", "hotfix");
    pipeline(&second, "", &["run = 'echo two >> page'", PROMOTE]);
    run(&second, &[]).exits(0).says("Cloned ada/agent-shop");
    assert_eq!(
        second.git("app", &["show", "origin/release/stage:page", "origin/release/stage:hotfix"]),
        "one\ntwo\nby a person"
    );

    release(&second, &["pr"]).exits(0).says("Opened");
    release(&second, &["pr"]).exits(0).says("Updated");
    let pulls = gitea.api("GET", "repos/ada/agent-shop/pulls", Value::Null);
    let [pull] = pulls.as_array().unwrap().as_slice() else { panic!("{pulls}") };
    assert_eq!((&pull["head"]["ref"], &pull["base"]["ref"]), (&json!("release/stage"), &json!("release/prod")));
    assert_eq!(pull["body"], "## Changes\n\n- Sign in \\<b\\> @\u{200b}ada, closes \\#\u{200b}1");
    assert_eq!(second.git("app", &["rev-list", "--count", "origin/release/prod"]), "1");
    run(&second.with_env("PROJECT_NAME", "other"), &[]).exits(2).says("is a clone of ada/agent-shop");
}

/// Runs a pipeline whose second step waits while a person pushes `file`.
fn race(gitea: &Gitea, name: &str, file: &str) -> (Scratch, Option<i32>) {
    let scratch = gitea.scratch(name);
    let wait = format!("run = 'until [ -e {} ]; do sleep 0.05; done; echo two > page'", scratch.path("go").display());
    pipeline(&scratch, "", &["run = 'echo one > page'", &wait, "run = 'true'"]);
    let running = Running::run(&scratch);
    wait_for("the first step's push", || {
        let page =
            http("GET", &format!("{}/api/v1/repos/ada/{name}/raw/page?ref=release/dev", gitea.url), &gitea.token, "");
        page.is_some_and(|(status, _)| status == 200)
            && gitea.branches(&scratch, name).contains(&scratch.git("app", &["rev-parse", "HEAD"]))
    });
    gitea.push(&scratch, name, "release/dev", file);
    scratch.write("go", "");
    let code = running.code();
    (scratch, code)
}

#[test]
fn a_rejected_push_is_merged() {
    let gitea = Gitea::shared();
    let (scratch, code) = race(&gitea, "agent-merge", "notes");
    assert_eq!(
        (code, scratch.read("app/notes").as_str(), scratch.read("app/page").as_str()),
        (Some(0), "by a person\n", "two\n")
    );
    assert!(gitea.branches(&scratch, "agent-merge").contains(&scratch.git("app", &["rev-parse", "HEAD"])));
    assert_eq!(scratch.git("app", &["status", "--porcelain"]), "");
}

#[test]
fn a_conflicting_push_pauses_until_a_person_merges() {
    let gitea = Gitea::shared();
    let (scratch, code) = race(&gitea, "agent-clash", "page");
    assert_eq!(code, Some(5));
    assert!(gitea.branches(&scratch, "agent-clash").contains(&scratch.git("person", &["rev-parse", "HEAD"])));
    run(&scratch, &[]).exits(5).says("both sides changed page");
    scratch.git("app", &["merge", "-X", "ours", "origin/release/dev"]);
    run(&scratch, &[]).exits(0);
    assert!(gitea.branches(&scratch, "agent-clash").contains(&scratch.git("app", &["rev-parse", "HEAD"])));
}

#[test]
fn a_public_repository_gets_no_transcripts_and_a_refused_push_is_no_success() {
    let gitea = Gitea::shared();
    let scratch = gitea.clone_of("agent-open", false).with_env("PROJECT_NAME", "open");
    pipeline(&scratch, "", &["run = 'echo more >> page'"]);
    run(&scratch, &[]).exits(0);
    let branches = gitea.branches(&scratch, "agent-open");
    assert!(branches.contains("release/dev") && !branches.contains("pipe/runs"), "{branches}");

    gitea.api(
        "POST",
        "repos/ada/agent-open/branch_protections",
        json!({ "rule_name": "release/dev", "enable_push": false }),
    );
    run(&scratch, &[]).exits(5).says("refused the push of release/dev");
    run(&scratch.with_env("GITHUB_TOKEN", "a-token-that-was-revoked"), &[]).exits(2).says("refused GITHUB_TOKEN");
}

#[test]
fn an_ordinary_clone_proposes_its_work_without_the_knowledge() {
    let gitea = Gitea::shared();
    let scratch = gitea.clone_of("plain", true);
    let propose = "action = 'pull-request'\nwith = { title = 'Add a page', knowledge = false }";
    pipeline(&scratch, "", &[propose]);
    run(&scratch, &[]).exits(1).says("nothing to propose");
    pipeline(&scratch, "", &["run = 'echo more >> page'", propose]);
    run(&scratch, &["--fresh"]).exits(0).says("Opened");
    run(&scratch, &[]).exits(0).says("Updated");

    let pulls = gitea.api("GET", "repos/ada/plain/pulls", Value::Null);
    let [pull] = pulls.as_array().unwrap().as_slice() else { panic!("{pulls}") };
    assert_eq!((&pull["title"], &pull["base"]["ref"]), (&json!("Add a page"), &json!("main")));
    assert_eq!(scratch.git("app", &["log", "--format=", "--name-only", "main..origin/release/dev-code"]), "page\npage");
    assert_eq!(gitea.branches(&scratch, "plain").lines().count(), 2);
}
