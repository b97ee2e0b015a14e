//! The embedded preview, in a run and by `pipe preview`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::{DEPLOY, PROMOTE, Running, commit, free_port, http, pipeline, project, release, run};
use crate::support::{Scratch, wait_for};

const SERVER: &str = r#"
const fs = require("fs"), page = fs.readFileSync("built", "utf8").trim();
console.log("serving " + page + " with " + process.env.APP_KEY);
if (page == "crash") process.exit(3);
require("http").createServer((request, response) => {
  response.statusCode = page == "sick" ? 500 : 200;
  const facts = { "/env": JSON.stringify(process.env), "/files": fs.readdirSync(".").join(" "), "/builds": fs.readFileSync("cache/builds") };
  response.end(facts[request.url] ?? page);
}).listen(process.env.PORT, "127.0.0.1");
"#;
const APP: &str = "secrets = ['APP_KEY?']
[app]
build = 'mkdir -p cache && printf x >> cache/builds && cp page built && ! grep broken page'
start = 'node server.js'";
const VISIT: &str =
    r#"run = '''node -e 'fetch(process.env.PIPE_OUTPUT_URL).then(r => r.text()).then(console.log)' >> visits'''"#;

fn app() -> Scratch {
    project(&[("server.js", SERVER), ("page", "one"), (".gitignore", "cache/\n")])
}

fn preview(scratch: &Scratch, flags: &[&str]) -> (Running, String) {
    let mut running = Running::start(
        scratch
            .pipe_command(&[&["preview", "--project", "app"], flags].concat())
            .stdout(Stdio::piped())
            .stderr(Stdio::null()),
    );
    let url = BufReader::new(running.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    (running, url)
}

fn get(url: &str) -> String {
    http("GET", url, "", "").unwrap().1
}

#[test]
fn the_last_good_deployment_stays_live_at_one_address() {
    let scratch = app();
    let must_fail = "action = 'deploy'\nnext = [{ to = 's6', when = 'not ok' }, { to = 's10' }]";
    let as_preview = "action = 'deploy'\nwith.target = 'preview'";
    let (sick, two) = ("run = 'echo sick > page'", "run = 'echo two > page'");
    pipeline(&scratch, APP, &[PROMOTE, DEPLOY, VISIT, sick, PROMOTE, must_fail, VISIT, two, as_preview, VISIT]);
    let url = run(&scratch, &[]).exits(0).finish()["url"].as_str().unwrap().to_owned();
    assert_eq!(scratch.read("app/visits"), "one\none\ntwo\n");
    assert_eq!(http("GET", &url, "", ""), None, "the preview outlived its run");
}

#[test]
fn a_failure_carries_its_log_and_no_secret() {
    let scratch = app().with_env("APP_KEY", "app-secret-9876543210");
    pipeline(&scratch, APP, &[DEPLOY]);
    for (page, said) in
        [("broken", "exited with 1:\\nbroken"), ("crash", "exited with 3:\\nserving crash"), ("sick", "serving sick")]
    {
        commit(&scratch, "app", &[("page", page)]);
        assert!(!run(&scratch, &[]).exits(1).says(said).all().contains("app-secret"));
    }
    release(&scratch, &["status"]).exits(0).says("Nothing has been deployed");
}

#[test]
fn preview_serves_the_staged_commit_again() {
    let scratch =
        app().with_env("APP_KEY", "app-secret-9876543210").with_env("ANTHROPIC_API_KEY", "sk-ant-model-key-0123456789");
    commit(&scratch, "app", &[("old/file", "soon gone")]);
    pipeline(&scratch, APP, &[PROMOTE, DEPLOY]);
    run(&scratch, &[]).exits(0);
    release(&scratch, &["status"]).exits(0).says("`pipe preview` serves it");
    scratch.git("app", &["rm", "-r", "old"]);
    commit(&scratch, "app", &[("page", "two")]);
    release(&scratch, &["promote"]).exits(0);
    commit(&scratch, "app", &[("page", "not staged")]);

    let (port, deployed) = (free_port().to_string(), scratch.read("app/.git/pipe/release.json"));
    let (running, url) = preview(&scratch, &["--port", &port]);
    assert_eq!((url.as_str(), get(&url).as_str()), (format!("http://127.0.0.1:{port}").as_str(), "two"));
    assert_eq!(get(&format!("{url}/builds")), "xx", "the build's cache was not kept");
    assert_eq!(get(&format!("{url}/files")), ".gitignore README.md built cache page server.js");
    let env = get(&format!("{url}/env"));
    assert!(env.contains("app-secret-9876543210") && !env.contains("model-key"), "{env}");
    scratch.pipe(&["preview", "--project", "app", "--port", &port]).exits(2).says("cannot listen on port");
    drop(running);
    wait_for("the preview to end", || http("GET", &url, "", "").is_none());
    assert_eq!(scratch.read("app/.git/pipe/release.json"), deployed, "a preview is no deployment");
}

#[test]
fn a_cloned_run_gets_no_variable_without_trust_and_no_app_gets_a_model_key() {
    let scratch = app();
    pipeline(&scratch, APP, &[PROMOTE]);
    run(&scratch, &[]).exits(0);
    std::fs::rename(scratch.path("app"), scratch.path("original")).unwrap();
    scratch.git("", &["clone", "-q", "original", "app"]);
    let scratch = scratch.with_env("APP_KEY", "app-secret-9876543210");
    let flags = ["--project", "app", "--sandbox", "local"];
    for command in ["preview", "chat"] {
        scratch.pipe(&[&[command], &flags[..]].concat()).exits(2).says("`APP_KEY`").says("--trust");
    }
    let (running, url) = preview(&scratch, &["--sandbox", "local", "--trust"]);
    assert!(get(&format!("{url}/env")).contains("app-secret-9876543210"));
    drop(running);

    let scratch = scratch.with_env("ANTHROPIC_API_KEY", "app-secret-9876543210");
    scratch.pipe(&[&["preview", "--trust"], &flags[..]].concat()).exits(2).says("holds ANTHROPIC_API_KEY");
}

#[test]
fn package_json_says_how_to_serve_a_folder() {
    let package = r#"{"scripts": {"build": "mkdir -p cache && touch cache/builds && echo web > built", "start": "node server.js"}}"#;
    let scratch = project(&[("web/server.js", SERVER), ("web/package.json", package)]);
    scratch.pipe(&["preview", "--project", "app"]).exits(2).says("pipe run");
    pipeline(&scratch, "", &["action = 'deploy'\nwith.dir = 'web'", VISIT]);
    run(&scratch, &[]).exits(0);
    assert_eq!(scratch.read("app/visits"), "web\n");
}

#[test]
fn a_resumed_run_finds_the_app_at_its_address() {
    let scratch = app();
    let gate = format!("run = 'test -e {}'", scratch.path("go").display());
    pipeline(&scratch, APP, &[PROMOTE, DEPLOY, "run = 'echo two > page'", PROMOTE, &gate, VISIT]);
    run(&scratch, &[]).exits(1);
    scratch.write("go", "");
    assert!(!run(&scratch, &[]).exits(0).phases().contains(&"s1".to_owned()));
    assert_eq!(scratch.read("app/visits"), "one\n");
}

#[test]
fn a_crash_during_the_build_resumes() {
    let scratch = app();
    let (started, go) = (scratch.path("started"), scratch.path("go"));
    let wait = format!("install = 'touch {}; until [ -e {} ]; do sleep 0.05; done'", started.display(), go.display());
    pipeline(&scratch, &format!("{APP}\n{wait}"), &[PROMOTE, DEPLOY, VISIT]);
    let running = Running::run(&scratch);
    wait_for("the build", || started.exists());
    drop(running);
    scratch.write("go", "");
    assert!(!run(&scratch, &[]).exits(0).phases().contains(&"s0".to_owned()));
    assert_eq!(scratch.read("app/visits"), "one\n");
}
