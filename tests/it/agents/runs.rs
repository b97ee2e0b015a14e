//! Keys, secrets and both agents through `pipe run`.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use super::bench::{IMAGE, project};
use crate::support::model::{ANTHROPIC_KEY, Model, OPENAI_KEY, Reply};
use crate::support::{Ran, Scratch};

const SECRET: &str = "app\"secret/7719-x";

fn pipeline(top: &str, phase: &str) -> String {
    format!(
        "name = 'p'\nstart = 'work'\n{top}\n[phases.work]\nrole = 'worker'\n{phase}\n[phases.done]\nend = 'success'\n"
    )
}

fn run(scratch: &Scratch, args: &[&str]) -> Ran {
    scratch.pipe(&[&["run", "p.toml", "--image", IMAGE], args].concat())
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// All that a run left: history on every branch, and the state folder, unpacked.
fn everything(scratch: &Scratch) -> String {
    let state = ["live", "runs"].into_iter().flat_map(|folder| files(&scratch.path(".git/pipe").join(folder)));
    let texts = state.map(|path| {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        std::io::read_to_string(pipe::journal::read_log(&path).unwrap()).unwrap()
    });
    texts.chain([scratch.git(".", &["log", "--all", "-p"])]).collect()
}

#[test]
fn an_agent_that_prints_all_it_can_read_finds_no_key() {
    let look = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline .env; grep -ras made[-]up /pipe /tmp /root /home; echo looked";
    let model = Model::start(move |asked| {
        if asked.turn() == 0 { Reply::bash(format!("({look}) >seen.txt 2>&1")) } else { Reply::text("ok") }
    });
    let scratch =
        Scratch::new().with_env("ANTHROPIC_BASE_URL", &model.url()).with_env("VERCEL_TOKEN", "vercel-made-up-33");
    let scratch = project(scratch, &[("p.toml", &pipeline("", "next = 'done'")), ("roles/worker.md", "Look.")]);
    scratch.write(
        ".env",
        format!("ANTHROPIC_API_KEY={ANTHROPIC_KEY}\nOPENAI_API_KEY={OPENAI_KEY}\nOTHER=other-made-up\n"),
    );
    let ran = run(&scratch, &[]).exits(0);
    let seen = scratch.read("seen.txt");
    assert!(seen.contains("pipe-placeholder") && seen.ends_with("looked\n"));
    assert!(![seen, ran.all(), everything(&scratch)].concat().contains("made-up"));
    assert_eq!(model.requests()[0].header("x-api-key"), ANTHROPIC_KEY);
    assert!(!scratch.git(".", &["ls-files"]).contains(".env"));
}

#[test]
fn a_secret_is_redacted_everywhere_and_never_committed() {
    let top = "secrets = ['APP_SECRET']\n[checks]\nloud = 'echo \"$APP_SECRET\"; printf %s \"$APP_SECRET\" | base64; test -e second'";
    let files = [("p.toml", &*pipeline(top, "checks = ['loud']\nnext = 'done'")), ("roles/worker.md", "Work.")];
    let scratch = project(Scratch::new().with_env("APP_SECRET", SECRET), &files);
    let agent = r#"echo "$APP_SECRET"; case $PIPE_CYCLE in 1) echo "$APP_SECRET" >config.txt;; 2) touch first;; *) touch second;; esac"#;
    let ran = run(&scratch, &["--agent-command", agent, "--json"]).exits(0).says("[redacted APP_SECRET]");
    assert_eq!(ran.finish()["cycles"], 3);
    let all = [ran.all(), scratch.pipe(&["logs"]).exits(0).all(), everything(&scratch)].concat();
    assert!(!all.contains("7719") && !all.contains(&BASE64_STANDARD_NO_PAD.encode(SECRET)[..20]));
    assert!(!scratch.path("config.txt").exists());
}

#[test]
fn links_and_hooks_lead_nowhere() {
    let role = "{{ knowledge.context.project.name }} Work.";
    let scratch = project(Scratch::new(), &[("p.toml", &pipeline("", "next = 'done'")), ("roles/worker.md", role)]);
    let (outside, marker) = (scratch.path("../outside.json"), scratch.path("../hook-ran"));
    scratch.write("../outside.json", r#"{"name": "host-only-words", "description": ""}"#);
    let agent = format!(
        "cat >prompt.txt; [ $PIPE_CYCLE = 1 ] || exit 0; ln -sf {} .knowledge/context/project.json; \
         echo 'touch {}' >.git/hooks/post-commit; chmod +x .git/hooks/post-commit; git config user.name planted; true",
        outside.display(),
        marker.display()
    );
    let ran = run(&scratch, &["--json", "--agent-command", &agent]).exits(0);
    assert_eq!(ran.phases(), ["work", "work"]);
    assert!(scratch.read("prompt.txt").contains("project.json"));
    assert!(![ran.all(), everything(&scratch)].concat().contains("host-only"));
    assert!(!marker.exists() && !scratch.path(".git/hooks/post-commit").exists());
    assert!(!scratch.read(".git/config").contains("planted"));
}

#[test]
fn a_refusal_is_in_the_log_with_the_flag_that_lifts_it() {
    let site = Model::script([Reply::text("the page")]);
    let scratch = project(Scratch::new(), &[("p.toml", &pipeline("", "next = 'done'")), ("roles/worker.md", "Work.")]);
    let host = format!("127.0.0.1:{}", site.port);
    let fetch = format!("curl -s --noproxy '' http://{host}/ >page.txt");
    run(&scratch, &["--agent-command", &fetch]).exits(0).says(&format!("--allow-host {host}"));
    assert!(site.requests().is_empty());
    run(&scratch, &["--agent-command", &fetch, "--allow-host", &host]).exits(0);
    assert!(scratch.read("page.txt").contains("the page"));
}

/// As root, the test gives the project to a user who has Docker's group and no entry in any passwd.
#[test]
fn claude_writes_every_file_as_an_ordinary_user() {
    let write = Reply::Tool("Write".into(), serde_json::json!({"file_path": "/pipe/project/.npmrc", "content": "x"}));
    let model = Model::script([write, Reply::bash("echo y >>.npmrc"), Reply::text("ok")]);
    let files = [("p.toml", &*pipeline("", "next = 'done'")), ("roles/worker.md", "Work.")];
    let scratch = project(model.keyed(Scratch::new()), &files);
    let (mut command, mut user) = (scratch.pipe_command(&[]), rustix::process::geteuid().as_raw());
    if user == 0 {
        user = 54321;
        std::fs::copy(env!("CARGO_BIN_EXE_pipe"), scratch.path("../bin/pipe")).unwrap();
        Ran::from(scratch.command("chown").args(["-R", "54321", ".."]).output().unwrap()).exits(0);
        command = scratch.command(scratch.path("../bin/pipe"));
        command.uid(user).gid(std::fs::metadata("/var/run/docker.sock").unwrap().gid());
    }
    Ran::from(command.args(["run", "p.toml", "--image", IMAGE]).output().unwrap()).exits(0);
    assert_eq!((scratch.read(".npmrc"), scratch.path(".npmrc").metadata().unwrap().uid()), ("xy\n".into(), user));
}

#[test]
fn codex_reviews_what_claude_wrote() {
    let model = Model::start(|asked| match (asked.is_openai(), asked.turn()) {
        (false, 0) => Reply::bash("echo by claude >work.txt"),
        (true, 0) => Reply::bash("cat work.txt"),
        (true, _) if asked.tool_results()[0].contains("by claude") => Reply::text("Good. <DONE/>"),
        _ => Reply::text("Written."),
    });
    let phases = "next = 'review'\n[phases.review]\nrole = 'critic'\nnext = [{ to = 'done', when = 'said_done' }, { to = 'work' }]";
    let critic = "+++\nagent = 'codex'\nmodel = 'gpt-5.4'\n+++\nReview.";
    let files = [("p.toml", &*pipeline("", phases)), ("roles/worker.md", "Write."), ("roles/critic.md", critic)];
    let scratch = project(model.keyed(Scratch::new()), &files);
    let ran = run(&scratch, &["--json", "--model", "claude-sonnet-4-5", "-n", "2"]).exits(0);
    assert_eq!(ran.phases(), ["work", "review"]);
    assert_eq!((ran.finish()["cost_usd"].as_f64().unwrap() * 1e4).round(), 90.0 + 80.0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_line_of_100_mb_is_read_in_flat_memory() {
    let scratch = project(
        Scratch::new().with_env("ANTHROPIC_API_KEY", ANTHROPIC_KEY),
        &[("p.toml", &pipeline("", "next = 'done'")), ("roles/worker.md", "Work.")],
    );
    // By the end of the line the engine has read nearly all of it, and its peak is noted.
    let script = r#"printf '{"type":"result","result":"'; head -c 100000000 /dev/zero | tr '\0' x
        grep VmHWM /proc/$(cat ../engine)/status >../peak; echo '<DONE/>"}'"#;
    scratch.program("claude", script);
    let mut command = scratch.command("sh");
    command.args(["-c", "echo $$ >../engine; exec \"$0\" run p.toml --sandbox local", env!("CARGO_BIN_EXE_pipe")]);
    Ran::from(command.output().unwrap()).exits(0);
    let kilobytes: u64 = scratch.read("../peak").split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(kilobytes < 75_000, "{kilobytes} KB");
}
