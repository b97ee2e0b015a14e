//! What GitHub does and Gitea does not, against a stand-in written from GitHub's API description.

use std::io::Write;
use std::process::Stdio;

use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::stand_in::{Request, Service, StandIn, reply, with_header};
use super::{PROMOTE, pipeline, project, release, run};
use crate::support::Scratch;

const TOKEN: &str = "ghp_madeUpToken0123456789";
const PROPOSE: &str = "action = 'pull-request'\nwith = { draft = true, body = 'Please look' }";

struct GitHub {
    /// Holds the bare repository, which git's own server serves.
    disk: Scratch,
    created: Vec<Value>,
    pulls: Vec<Value>,
}

fn invalid(message: &str) -> Response {
    reply(422, json!({ "message": "Validation Failed", "errors": [{ "code": "custom", "message": message }] }))
}

impl GitHub {
    fn git(&self, request: &Request) -> Response {
        if request.header("authorization")
            != format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{TOKEN}")))
        {
            return with_header(reply(401, Value::Null), "www-authenticate", "Basic realm=\"GitHub\"");
        }
        let (method, path) = request.line.split_once(" /acme").unwrap();
        let mut server = self.disk.command("git");
        server
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", self.disk.path(""))
            .env("GIT_HTTP_EXPORT_ALL", "1")
            .env("REMOTE_USER", "ada");
        server.env("REQUEST_METHOD", method).env("PATH_INFO", path).env("CONTENT_TYPE", request.header("content-type"));
        server.env("QUERY_STRING", format!("service={}", request.asks("service")));
        let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        server.stdin.take().unwrap().write_all(&request.body).unwrap();
        let output = server.wait_with_output().unwrap().stdout;
        let (head, body) = output.split_at(output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4);
        let kind = str::from_utf8(head).unwrap().lines().find_map(|line| line.strip_prefix("Content-Type: ")).unwrap();
        with_header(body.to_vec().into_response(), "content-type", kind)
    }
}

impl Service for GitHub {
    fn answer(&mut self, request: &Request) -> Response {
        assert_ne!(request.header("user-agent"), "");
        match request.parts()[..] {
            [_, "acme", "agent-shop.git", ..] => self.git(request),
            _ if request.header("authorization") != format!("Bearer {TOKEN}") => {
                reply(401, json!({ "message": "Bad credentials" }))
            }
            ["GET", "user"] => reply(200, json!({ "login": "ada" })),
            ["POST", "orgs", "acme", "repos"] => {
                self.disk.git(".", &["init", "--bare", "agent-shop.git"]);
                self.created.push(json!({ "private": request.json()["private"] == true, "default_branch": "main" }));
                reply(201, self.created[0].clone())
            }
            ["GET", "repos", "acme", "agent-shop"] if !self.created.is_empty() => reply(200, self.created[0].clone()),
            // A fork's request from a branch of the same name fills the first page.
            ["GET", "repos", _, _, "pulls"] if request.asks("page") == "1" => {
                let head = json!({ "ref": "release/stage", "repo": { "full_name": "other/agent-shop" } });
                let fork = json!([{ "number": 9, "head": head, "base": { "ref": "release/prod" } }]);
                with_header(reply(200, fork), "link", "</repositories/1/pulls?page=2>; rel=\"next\"")
            }
            ["GET", "repos", _, _, "pulls"] => reply(200, json!(self.pulls)),
            ["POST", "repos", _, _, "pulls"] if !self.pulls.is_empty() => {
                invalid("A pull request already exists for acme:release/stage.")
            }
            ["POST", "repos", _, _, "pulls"] => {
                let mut pull = request.json();
                pull["head"] = json!({ "ref": pull["head"], "repo": { "full_name": "acme/agent-shop" } });
                pull["base"] = json!({ "ref": pull["base"] });
                (pull["number"], pull["html_url"]) = (1.into(), "https://github.example/pull/1".into());
                self.pulls.push(pull.clone());
                reply(201, pull)
            }
            ["PATCH", "repos", _, _, "pulls", "1"] => {
                self.pulls[0]["body"] = request.json()["body"].take();
                reply(200, self.pulls[0].clone())
            }
            _ => reply(404, json!({ "message": "Not Found" })),
        }
    }
}

fn serve() -> StandIn<GitHub> {
    StandIn::start(GitHub { disk: Scratch::new(), created: Vec::new(), pulls: Vec::new() })
}

fn start() -> (Scratch, StandIn<GitHub>) {
    let github = serve();
    let scratch = Scratch::new().with_env("GITHUB_TOKEN", TOKEN).with_env("GITHUB_API_URL", &github.url);
    pipeline(&scratch, "", &["run = 'echo more >> page'", PROMOTE, PROPOSE]);
    (scratch.with_env("PROJECT_NAME", "acme/shop"), github)
}

#[test]
fn rate_limits_outages_and_pages_are_ridden_out() {
    let (scratch, github) = start();
    let limit = |status| reply(status, json!({ "message": "API rate limit exceeded" }));
    let spent = |reset: i64| {
        with_header(with_header(limit(403), "x-ratelimit-remaining", "0"), "x-ratelimit-reset", &reset.to_string())
    };
    let now = jiff::Timestamp::now().as_second();
    github.state().cues = vec![
        ("GET /user", spent(now)),
        ("POST /orgs", with_header(limit(403), "retry-after", "0")),
        ("GET /repos/acme/agent-shop/pulls", reply(502, Value::Null)),
        ("POST /repos/acme/agent-shop/pulls", with_header(limit(429), "retry-after", "0")),
    ];
    run(&scratch, &[]).exits(0).says("Opened https://github.example/pull/1");
    let pull = github.state().service.pulls[0].clone();
    assert_eq!(
        (&pull["draft"], &pull["head"]["ref"], &pull["body"]),
        (&json!(true), &json!("release/stage"), &json!("Please look"))
    );
    assert_eq!(github.state().service.created[0]["private"], true);

    github.state().cues.push(("PATCH", spent(now + 3600)));
    run(&scratch, &[]).exits(5).says("rate limit is spent");
    // Opened by another between the look and the request.
    github.state().cues.push(("GET /repos/acme/agent-shop/pulls", reply(200, json!([]))));
    run(&scratch, &[]).exits(0).says("Updated");
    release(&scratch, &["status"]).exits(0).says("https://github.example/pull/1");
}

#[test]
fn a_plan_without_drafts_gets_a_request_that_says_it_is_one() {
    let (scratch, github) = start();
    github.state().cues.push(("POST /repos", invalid("Draft pull requests are not supported in this repository.")));
    run(&scratch, &[]).exits(0);
    assert_eq!(github.state().service.pulls[0]["title"], "Draft: Merge release/stage into release/prod");
}

#[test]
fn a_crash_at_any_write_creates_nothing_twice() {
    let (scratch, github) = start();
    for line in ["POST /orgs", "POST /acme/agent-shop.git/git-receive-pack", "POST /repos"] {
        github.crash_at(&scratch, line);
    }
    run(&scratch, &[]).exits(0);
    assert_eq!((github.count("POST /orgs"), github.count("POST /repos")), (1, 1));
    assert_eq!(github.state().service.disk.git("agent-shop.git", &["show", "release/stage:page"]), "more");
}

#[test]
fn a_crash_between_the_merge_and_its_push_promotes_once() {
    let (scratch, github) = start();
    pipeline(&scratch, "", &["run = 'echo one > page'", PROMOTE]);
    run(&scratch, &[]).exits(0);
    scratch.git("app", &["checkout", "release/stage"]);
    super::commit(&scratch, "app", &[("fix", "hotfix")]);
    scratch.git("app", &["checkout", "release/dev"]);
    super::commit(&scratch, "app", &[("page", "two")]);
    github.crash_in(
        scratch.pipe_command(&["release", "promote", "--project", "app"]),
        "GET /acme/agent-shop.git/info/refs",
        1,
    );
    release(&scratch, &["promote"]).exits(0).says("already");
    let disk = &github.state().service.disk;
    assert_eq!(disk.git("agent-shop.git", &["rev-list", "--merges", "--count", "release/stage"]), "1");
}

#[test]
fn the_token_goes_to_no_other_host() {
    let (scratch, github) = start();
    let other = serve();
    let stranger = project(&[("page", "one")]).with_env("GITHUB_TOKEN", TOKEN).with_env("GITHUB_API_URL", &github.url);
    stranger.git("app", &["remote", "add", "origin", &format!("{}/acme/agent-shop.git", other.url)]);
    pipeline(&stranger, "", &[PROPOSE]);
    run(&stranger, &[]).exits(2).says("GITHUB_TOKEN is not sent there");
    assert_eq!(other.count(""), 0);

    run(&scratch, &[]).exits(0);
    scratch.git("app", &["config", &format!("url.{}.insteadOf", other.url), &github.url]);
    run(&scratch, &[]).exits(5).says("gets no token");
    assert_eq!(other.count("POST"), 0);
}
