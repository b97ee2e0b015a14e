//! Deploying by a command, and deployments in real containers.

use axum::response::Response;
use serde_json::Value;

use super::stand_in::{Request, Service, StandIn, reply};
use super::{DEPLOY, PROMOTE, pipeline, project, run};
use crate::support::{Ran, Scratch};

const TOKEN: &str = "fly-token-0123456789";

struct Site;

impl Service for Site {
    fn answer(&mut self, request: &Request) -> Response {
        reply(if request.line == "GET /up" { 200 } else { 404 }, Value::Null)
    }
}

fn in_docker(scratch: &Scratch, flags: &[&str]) -> Ran {
    let args =
        ["run", "p.toml", "--project", "app", "--image", "pipe-test-busybox", "--agent-command", "true", "--json"];
    scratch.pipe(&[&args, flags].concat())
}

fn deploy(command: &str, more: &str) -> String {
    format!("{DEPLOY}\nwith = {{ command = '''{command}''', tokens = ['FLY_TOKEN'], {more} }}")
}

#[test]
fn a_crash_after_the_command_repeats_only_the_health_check() {
    let (scratch, site) = (project(&[("page", "one")]).with_env("FLY_TOKEN", TOKEN), StandIn::start(Site));
    let command = format!(
        "echo $PIPE_TARGET $(cat page) >> {}; echo url={} > $PIPE_OUTPUT",
        scratch.path("calls").display(),
        site.url
    );
    pipeline(&scratch, "", &[&deploy(&command, "health = '/up', target = 'production'")]);
    site.crash_at(&scratch, "GET /up");
    assert_eq!(run(&scratch, &[]).exits(0).finish()["url"], site.url);
    assert_eq!((scratch.read("calls").as_str(), site.count("GET /up")), ("staging one\n", 2));

    pipeline(&scratch, "", &[&deploy(&command, "health = '/down', target = 'production'")]);
    run(&scratch, &["--allow-production"]).exits(1).says("answered 404");
    assert_eq!(scratch.read("calls"), "staging one\nproduction one\n");
}

#[test]
fn only_the_commands_own_container_has_its_tokens() {
    let scratch = project(&[("page", "one")])
        .with_env("FLY_TOKEN", TOKEN)
        .with_env("ANTHROPIC_API_KEY", "sk-ant-model-key-0123456789");
    let command = r#"test ! -e /pipe/cache/planted && ! env | grep model-key && echo $FLY_TOKEN | tee /pipe/cache/left left; exit 7"#;
    let failing =
        format!("{}\nnext = [{{ to = 's2', when = 'not ok' }}, {{ to = 's3' }}]", deploy(command, "health = '/'"));
    pipeline(
        &scratch,
        "",
        &["run = 'touch /pipe/cache/planted'", &failing, "run = '{ env; ls -R /pipe/cache .; } > seen'"],
    );
    let ran = in_docker(&scratch, &[]).exits(0).says("exited with 7").says("FLY_TOKEN]");
    assert!(!ran.all().contains(TOKEN));
    let seen = scratch.read("app/seen");
    assert!(seen.contains("planted") && !seen.contains("left") && !seen.contains(TOKEN), "{seen}");
    assert_eq!(scratch.command("grep").args(["-r", TOKEN, "app"]).status().unwrap().code(), Some(1));
}

#[test]
fn a_container_cannot_aim_the_health_check_at_the_host() {
    let (scratch, site) = (project(&[("page", "one")]).with_env("FLY_TOKEN", TOKEN), StandIn::start(Site));
    pipeline(&scratch, "", &[&deploy(&format!("echo url={} > $PIPE_OUTPUT", site.url), "health = '/up'")]);
    in_docker(&scratch, &[]).exits(1).says("--allow-host");
    assert_eq!(site.count(""), 0);
    in_docker(&scratch, &["--allow-host", site.url.trim_start_matches("http://")]).exits(0);
}

#[test]
fn the_preview_has_a_container_of_its_own_which_steps_reach() {
    let scratch = project(&[("page", "one")]);
    let app = "[app]\nbuild = 'ls -a > index.html'\nstart = 'httpd -f -p 127.0.0.1:$PORT'";
    pipeline(&scratch, app, &[PROMOTE, DEPLOY, "run = 'wget -Y off -O seen $PIPE_OUTPUT_URL'"]);
    in_docker(&scratch, &[]).exits(0);
    let seen = scratch.read("app/seen");
    assert!(seen.contains("page") && !seen.contains(".git"), "{seen}");
    assert!(!scratch.path("app/index.html").exists());
}
