//! Deploying to a stand-in for Netlify, written from its API's description.

use std::collections::BTreeMap;
use std::io::{Cursor, read_to_string};

use axum::response::Response;
use serde_json::{Value, json};

use super::stand_in::{Request, Service, StandIn, reply, with_header};
use super::{DEPLOY, PROMOTE, commit, pipeline, project, run};
use crate::support::Scratch;

const TOKEN: &str = "netlify-token-0123456789";

#[derive(Default)]
struct Netlify {
    sites: Vec<Value>,
    deploys: Vec<Value>,
    variables: Vec<Value>,
    /// The page at each address: a draft's number, a branch, or `production`.
    pages: BTreeMap<String, String>,
}

impl Netlify {
    fn build(&mut self, request: &Request) -> Response {
        assert_eq!(request.header("content-type"), "application/zip");
        let mut zip = zip::ZipArchive::new(Cursor::new(&request.body)).unwrap();
        assert!(zip.by_name(".knowledge/context/current.json").is_err());
        let page = read_to_string(zip.by_name("index.html").unwrap()).unwrap();
        let id = self.deploys.len().to_string();
        let place = match (request.asks("draft"), request.asks("branch")) {
            ("true", _) => id.as_str(),
            (_, "") => "production",
            (_, branch) => branch,
        };
        let address = |place: &str| format!("http://{}/site/{place}", request.host);
        self.deploys.push(json!({
            "id": id, "state": "building", "title": request.asks("title"), "page": page, "place": place,
            "deploy_ssl_url": address(place), "ssl_url": address("production"),
        }));
        reply(200, json!({ "id": "build", "deploy_id": id, "done": false }))
    }
}

impl Service for Netlify {
    fn answer(&mut self, request: &Request) -> Response {
        match request.parts()[..] {
            ["GET", "site", place] => reply(if self.pages[place] == "sick" { 500 } else { 200 }, Value::Null),
            _ if request.header("authorization") != format!("Bearer {TOKEN}") => {
                reply(401, json!({ "code": 401, "message": "Access Denied" }))
            }
            ["GET", "user"] => reply(200, json!({ "id": "user" })),
            // The filter matches parts of names too, so ours comes on the second page.
            ["GET", "sites"] if request.asks("page") == "1" => {
                let others = json!([{ "id": "other", "name": format!("{}-old", request.asks("name")) }]);
                with_header(reply(200, others), "link", "</sites?page=2>; rel=\"next\"")
            }
            ["GET", "sites"] => reply(200, json!(self.sites)),
            ["POST", "sites"] => {
                self.sites.push(json!({ "id": "ours", "name": request.json()["name"], "account_id": "acct" }));
                reply(201, self.sites[0].clone())
            }
            ["GET", "sites", "ours"] => reply(200, self.sites[0].clone()),
            ["GET", "sites", "ours", "deploys"] => reply(200, self.deploys.iter().rev().cloned().collect()),
            ["POST", "sites", "ours", "builds"] => self.build(request),
            ["GET", "deploys", id] => {
                let deploy = &mut self.deploys[id.parse::<usize>().unwrap()];
                let before = deploy.clone();
                if deploy["page"] == "broken" {
                    (deploy["state"], deploy["error_message"]) =
                        ("error".into(), "Build script returned non-zero exit code: 2".into());
                } else {
                    deploy["state"] = "ready".into();
                    self.pages
                        .insert(deploy["place"].as_str().unwrap().into(), deploy["page"].as_str().unwrap().into());
                }
                reply(200, before)
            }
            [_, "accounts", ..] if request.asks("site_id") != "ours" => {
                panic!("a variable was set for the whole account")
            }
            ["GET", "accounts", "acct", "env"] => reply(200, json!(self.variables)),
            ["POST", "accounts", "acct", "env"] if self.variables.is_empty() => {
                self.variables = serde_json::from_value(request.json()).unwrap();
                reply(201, request.json())
            }
            ["PATCH", "accounts", "acct", "env", "APP_KEY"] => {
                let values = self.variables[0]["values"].as_array_mut().unwrap();
                values.retain(|value| value["context"] != request.json()["context"]);
                values.push(request.json());
                reply(201, self.variables[0].clone())
            }
            _ => reply(404, json!({ "code": 404, "message": "Not Found" })),
        }
    }
}

fn start(deploy: &str) -> (Scratch, StandIn<Netlify>) {
    let netlify = StandIn::start(Netlify::default());
    let scratch = project(&[("index.html", "one")]).with_env("APP_KEY", "staging-key-0123456789");
    let scratch = scratch.with_env("NETLIFY_AUTH_TOKEN", TOKEN).with_env("NETLIFY_API_URL", &netlify.url);
    let head = "secrets = ['APP_KEY']\n[app]\nbuild = 'echo line $((6 + 1)) is wrong; exit 2'\nstart = 'true'";
    pipeline(&scratch, head, &[PROMOTE, deploy]);
    (scratch, netlify)
}

fn page(netlify: &StandIn<Netlify>, place: &str) -> Option<String> {
    netlify.state().service.pages.get(place).cloned()
}

#[test]
fn stages_only_what_is_healthy() {
    let (scratch, netlify) = start(DEPLOY);
    assert_eq!(run(&scratch, &[]).exits(0).finish()["url"], format!("{}/site/pipe-staging", netlify.url));
    commit(&scratch, "app", &[("index.html", "broken")]);
    run(&scratch, &[]).exits(1).says("non-zero exit code").says("line 7 is wrong");
    commit(&scratch, "app", &[("index.html", "sick")]);
    run(&scratch, &["--fresh"]).exits(1).says("answered 500");
    assert_eq!((page(&netlify, "pipe-staging"), page(&netlify, "production")), (Some("one".into()), None));
}

#[test]
fn production_takes_the_flag_and_has_its_own_secrets() {
    let (scratch, netlify) = start("action = 'deploy'\nwith.target = 'production'");
    run(&scratch, &[]).exits(0);
    assert_eq!(page(&netlify, "production"), None);
    run(&scratch.with_env("APP_KEY", "production-key-0123456789"), &["--allow-production"]).exits(0);
    assert_eq!(page(&netlify, "production").unwrap(), "one");
    let values = netlify.state().service.variables[0]["values"].as_array().unwrap().clone();
    let live: Vec<_> =
        values.iter().filter(|set| set["value"] == "production-key-0123456789").map(|set| &set["context"]).collect();
    assert_eq!((values.len(), live), (3, vec![&json!("production")]));
}

#[test]
fn refusals_need_a_person() {
    let (scratch, netlify) = start(DEPLOY);
    netlify.state().cues.push((
        "POST /sites/ours/builds",
        reply(422, json!({ "code": 422, "message": "Account credit usage exceeded" })),
    ));
    run(&scratch, &[]).exits(5).says("credit usage exceeded");
    run(&scratch.with_env("NETLIFY_AUTH_TOKEN", "a-token-that-was-revoked"), &[])
        .exits(2)
        .says("refused NETLIFY_AUTH_TOKEN");
}

#[test]
fn a_crash_at_any_write_creates_nothing_twice() {
    let (scratch, netlify) = start(DEPLOY);
    for line in ["POST /sites", "POST /accounts", "POST /sites/ours/builds", "POST /sites/ours/builds"] {
        netlify.crash_at(&scratch, line);
    }
    run(&scratch, &[]).exits(0);
    let service = &netlify.state().service;
    assert_eq!((service.sites.len(), service.deploys.len(), service.pages["pipe-staging"].as_str()), (1, 2, "one"));
}
