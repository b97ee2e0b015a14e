//! The main job: `saas.toml` with its real starter, the real Claude Code and a real container.

use std::io::{BufRead, BufReader};

use super::*;
use crate::support::model::{ANTHROPIC_KEY, Model, Reply};

/// What the model has Claude Code run in each cycle.
const STEPS: &str = r#"
claim() { printf '{"phase":"%s"}' "$1" > .knowledge/context/current.json; }
tasks() { printf '{"tasks":[%s]}' "$2" > .knowledge/work/$1.json; }
case $PIPE_CYCLE in
1) echo '{"name":"Tally","description":"Counts things"}' > .knowledge/context/project.json; sed -i 's/Groundwork/Tally/' config/site.ts; env;;
2) tasks backlog '{"id":"T1","title":"Count"}';;
3) echo 'export const count: number = "one";' > lib/count.ts; tasks backlog; tasks completed '{"id":"T1","title":"Count"}';;
4) echo 'export const count: number = 2;' > lib/count.ts;;
5) tasks backlog '{"id":"T2","title":"The count is one too high"}'; claim needs_fixes;;
6) echo 'export const count: number = 1;' > lib/count.ts; tasks backlog;;
7|11) claim reviewed;;
8) echo 'Count on it.' >> README.md;;
9) sed -i 's/"start": "/&echo the port is taken; exit 1; /' package.json;;
10) sed -i 's/echo the port is taken; exit 1; //' package.json; echo 'It starts on any port.' >> README.md;;
esac"#;

#[test]
fn an_idea_becomes_a_staged_app() {
    let model = Model::start(|asked| if asked.turn() == 0 { Reply::bash(STEPS) } else { Reply::text("Done.") });
    let mut scratch = model.keyed(Scratch::new());
    // The host's way to its package registry, which may be a mirror with an address and a certificate of its own.
    let passed_on = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"];
    scratch.env.extend(passed_on.iter().filter_map(|name| Some((name.to_string(), std::env::var(name).ok()?))));
    let registry =
        Ran::from(scratch.command("npm").args(["config", "get", "registry"]).output().unwrap()).exits(0).stdout;
    let registry = url::Url::parse(registry.trim()).unwrap();

    let mut command =
        scratch.pipe_command(&["run", "saas.toml", "A counter", "--image", "pipe-test", "--serve", "--json"]);
    command.args(["--allow-host", registry.host_str().unwrap(), "--set", "services.mongo.image=pipe-test-mongo"]);
    command.args(["--set", "services.mongo.ready=bash -c ': >/dev/tcp/127.0.0.1/27017'"]);
    let mut engine = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut ran = Ran { code: None, stdout: String::new(), stderr: String::new() };
    let mut output = BufReader::new(engine.stdout.take().unwrap());
    while !ran.stdout.contains("\"event\":\"run_finished\"") && output.read_line(&mut ran.stdout).unwrap() > 0 {}
    let finish = ran.finish();
    let page =
        scratch.command("curl").args(["-sS", "--noproxy", "*", finish["url"].as_str().unwrap_or_default()]).output();
    rustix::process::kill_process(rustix::process::Pid::from_child(&engine), rustix::process::Signal::INT).unwrap();
    let (code, log) = (engine.wait().unwrap().code(), scratch.pipe(&["logs"]).all());

    assert_eq!(
        (code, &finish["phase"], &finish["cycles"], &finish["open_tasks"]),
        (Some(0), &"staged".into(), &13.into(), &0.into()),
        "{log}"
    );
    Ran::from(page.unwrap()).exits(0).says("Tally");
    let steps = ran.events("step_started");
    let roles: Vec<_> = steps
        .iter()
        .filter_map(|step| Some(format!("{} {}", step["phase"].as_str()?, step["role"].as_str()?)))
        .collect();
    let expected = "new initiator, initialized planner, planned developer, planned developer, reviewing reviewer, \
        needs_fixes developer, reviewing reviewer, ready_for_staging marketer, releasing deployer, \
        deployment_failed developer, reviewing reviewer, ready_for_staging marketer, releasing deployer";
    assert_eq!(roles.join(", "), expected, "{log}");
    assert!(finish["cost_usd"].as_f64().unwrap() > 0.0);

    let requests = model.requests();
    let prompts: Vec<String> = requests.iter().filter(|asked| asked.turn() == 0).map(|asked| asked.prompt()).collect();
    assert!(prompts[3].contains("lib/count.ts") && prompts[3].contains("not assignable"), "{}", prompts[3]);
    assert!(prompts[9].contains("the port is taken"), "{}", prompts[9]);
    assert!(
        requests
            .iter()
            .all(|asked| asked.header("x-api-key") == ANTHROPIC_KEY && !asked.body.to_string().contains(ANTHROPIC_KEY))
    );
    assert_eq!(scratch.git("output", &["show", "release/stage:lib/count.ts"]), "export const count: number = 1;");
    assert_eq!(scratch.git("output", &["rev-list", "--count", "release/prod"]), "1");
}

/// Node's tools are stood in for, so this shows only that the patches fit the starters, and take the same way.
#[test]
fn the_recordings_still_fit_their_starters() {
    let names = pipe::load::builtin::files("pipelines/recordings")
        .filter_map(|(name, _)| Some(name.strip_suffix("/scenario.toml")?.to_owned()));
    let names: Vec<String> = names.collect();
    assert!(!names.is_empty());
    for name in names {
        let scratch = Scratch::new();
        for tool in ["node", "npm", "npx"] {
            scratch.program(tool, "mkdir -p node_modules");
        }
        let play = ["run", "saas.toml", "--scenario", &name, "--sandbox", "local", "--json"];
        let walked = scratch.pipe(&[&play[..], &["--dry-run"]].concat()).exits(0);
        let played = scratch.pipe(&[&play[..], &["--set", "phases.deploying.with.command=exit 0"]].concat()).exits(0);
        assert_eq!((played.phases(), &played.finish()["phase"]), (walked.phases(), &"staged".into()), "{name}");
    }
}
