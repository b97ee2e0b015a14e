//! Deploying to a stand-in for Vercel, written from its API's description.

use std::collections::BTreeMap;

use axum::response::Response;
use serde_json::{Value, json};
use sha1::{Digest, Sha1};

use super::stand_in::{Request, Service, StandIn, reply, with_header};
use super::{DEPLOY, PROMOTE, commit, pipeline, project, release, run};
use crate::support::Scratch;

const TOKEN: &str = "vercel-token-0123456789";
const SECRET: &str = "app-secret-9876543210";

#[derive(Default)]
struct Vercel {
    project: Value,
    blobs: BTreeMap<String, String>,
    /// Each with its `files`, by name.
    deployments: Vec<Value>,
    aliases: BTreeMap<String, String>,
    variables: Vec<Value>,
    /// What the public sees.
    production: Option<usize>,
}

fn error(status: u16, code: &str) -> Response {
    reply(status, json!({ "error": { "code": code, "message": code } }))
}

impl Vercel {
    fn deploy(&mut self, request: &Request) -> Response {
        let body = request.json();
        let files = body["files"].as_array().unwrap();
        let missing: Vec<_> =
            files.iter().filter_map(|file| file["sha"].as_str()).filter(|sha| !self.blobs.contains_key(*sha)).collect();
        if !missing.is_empty() {
            return reply(
                400,
                json!({ "error": { "code": "missing_files", "message": "Missing files", "missing": missing } }),
            );
        }
        let content =
            |file: &Value| file["sha"].as_str().map_or(file["data"].clone(), |sha| self.blobs[sha].as_str().into());
        let files: Value = files.iter().map(|file| (file["file"].as_str().unwrap(), content(file))).collect();
        let number = self.deployments.len();
        let is_production = number == 0 || body["target"] == "production";
        let is_live = is_production && body["autoAssignCustomDomains"] != false;
        self.production = is_live.then_some(number).or(self.production);
        self.deployments.push(json!({
            "id": number.to_string(), "uid": number.to_string(), "url": format!("{}/site/{number}", request.host),
            "readyState": "QUEUED", "target": is_production.then_some("production"), "meta": body["meta"],
            "readySubstate": if is_live { "PROMOTED" } else { "STAGED" }, "files": files, "settings": body["projectSettings"],
        }));
        reply(200, self.deployments[number].clone())
    }

    fn at(&mut self, id: &str) -> &mut Value {
        &mut self.deployments[id.parse::<usize>().unwrap()]
    }

    fn visit(&mut self, id: &str, request: &Request) -> Response {
        if self.project["protectionBypass"][request.header("x-vercel-protection-bypass")].is_null() {
            return with_header(reply(302, Value::Null), "location", "http://localhost:1/sso-api");
        }
        let page = self.at(id)["files"]["index.html"].clone();
        reply(if page == "sick" { 500 } else { 200 }, page)
    }
}

impl Service for Vercel {
    fn answer(&mut self, request: &Request) -> Response {
        if let ["GET", "site", id, ..] = request.parts()[..] {
            assert_eq!(request.header("authorization"), "", "the app was sent the token");
            return self.visit(id, request);
        }
        if request.header("authorization") != format!("Bearer {TOKEN}") || request.asks("teamId") != "team_1" {
            return error(403, "forbidden");
        }
        match request.parts()[..] {
            ["GET", "v9", "projects", name] if self.project["id"] == name || self.project["name"] == name => {
                reply(200, self.project.clone())
            }
            ["POST", "v11", "projects"] if !self.project.is_null() => error(409, "conflict"),
            ["POST", "v11", "projects"] => {
                self.project = json!({ "id": "prj_1", "name": request.json()["name"], "ssoProtection": { "deploymentType": "all_except_custom_domains" } });
                reply(200, self.project.clone())
            }
            ["PATCH", "v1", "projects", "prj_1", "protection-bypass"] => {
                let secret = request.json()["generate"]["secret"].as_str().unwrap().to_owned();
                assert_eq!(secret.len(), 32);
                self.project["protectionBypass"][secret] = json!({ "scope": "automation-bypass" });
                reply(200, json!({ "protectionBypass": self.project["protectionBypass"] }))
            }
            ["POST", "v10", "projects", "prj_1", "env"] if request.asks("upsert") == "true" => {
                self.variables = serde_json::from_value(request.json()).unwrap();
                reply(201, json!({ "created": self.variables, "failed": [] }))
            }
            ["POST", "v2", "files"] => {
                let digest: String = Sha1::digest(&request.body).iter().map(|byte| format!("{byte:02x}")).collect();
                assert_eq!(digest, request.header("x-vercel-digest"));
                self.blobs.insert(digest, String::from_utf8_lossy(&request.body).into());
                reply(200, json!({}))
            }
            ["POST", "v13", "deployments"] => self.deploy(request),
            ["GET", "v7", "deployments"] => {
                let wanted = |one: &&Value| request.asks("state").contains(one["readyState"].as_str().unwrap());
                reply(200, json!({ "deployments": self.deployments.iter().rev().filter(wanted).collect::<Vec<_>>() }))
            }
            ["GET", "v13", "deployments", id] => {
                let one = self.at(id);
                one["readyState"] = match (one["readyState"].as_str(), one["files"]["index.html"].as_str()) {
                    (Some("QUEUED"), _) => "BUILDING",
                    (_, Some("broken")) => "ERROR",
                    (_, Some("blocked")) => "BLOCKED",
                    _ => "READY",
                }
                .into();
                reply(200, one.clone())
            }
            ["DELETE", "v13", "deployments", id] => {
                self.at(id)["readyState"] = "DELETED".into();
                reply(200, json!({ "uid": id, "state": "DELETED" }))
            }
            ["GET", "v3", "deployments", _, "events"] => reply(
                200,
                json!([{ "type": "stderr", "text": format!("Type error near {SECRET}") }, { "type": "stdout", "payload": { "text": "Compiling" } }]),
            ),
            ["POST", "v2", "deployments", id, "aliases"] => {
                match self.aliases.insert(request.json()["alias"].as_str().unwrap().into(), id.into()) {
                    Some(before) if before == id => error(409, "not_modified"),
                    _ => reply(200, request.json()),
                }
            }
            ["GET", "v4", "aliases", alias] => reply(200, json!({ "deploymentId": self.aliases[alias] })),
            ["POST", "v10", "projects", "prj_1", "promote", id] => {
                self.at(id)["readySubstate"] = "PROMOTED".into();
                self.production = id.parse().ok();
                reply(201, Value::Null)
            }
            ["GET", "v9", "projects", "prj_1", "domains"] => {
                reply(200, json!({ "domains": [{ "name": "shop.example" }] }))
            }
            _ => error(404, "not_found"),
        }
    }
}

fn start(deploy: &str) -> (Scratch, StandIn<Vercel>) {
    let vercel = StandIn::start(Vercel::default());
    let package = r#"{"dependencies": {"next": "16"}}"#;
    let mut scratch = project(&[("index.html", "one"), ("package.json", package), (".gitignore", "local.txt")]);
    scratch.write("app/local.txt", "not tracked");
    let env = [
        ("VERCEL_TOKEN", TOKEN),
        ("VERCEL_ORG_ID", "team_1"),
        ("VERCEL_API_URL", &vercel.url),
        ("AUTO_SETUP_VERCEL", "true"),
        ("APP_KEY", SECRET),
    ];
    scratch.env.extend(env.map(|(name, value)| (name.to_owned(), value.to_owned())));
    pipeline(&scratch, "secrets = ['APP_KEY']", &[PROMOTE, deploy]);
    (scratch, vercel)
}

/// The page at the one alias, and the files that the public sees.
fn live(vercel: &StandIn<Vercel>) -> (Value, Value) {
    let service = &mut vercel.state().service;
    let aliased: Vec<String> = service.aliases.values().cloned().collect();
    assert!(aliased.len() <= 1);
    let page = aliased.first().map(|id| service.at(id)["files"]["index.html"].clone());
    (page.unwrap_or_default(), service.deployments[service.production.unwrap()]["files"]["index.html"].clone())
}

#[test]
fn stages_tracked_files_without_publishing_them() {
    let (scratch, vercel) = start(DEPLOY);
    let ran = run(&scratch, &[]).exits(0);
    let (staged, public) = live(&vercel);
    assert_eq!(staged, "one");
    assert!(public.as_str().unwrap().contains("Not released yet"));

    let service = &vercel.state().service;
    let alias = service.aliases.keys().next().unwrap();
    assert_eq!(ran.finish()["url"], format!("http://{alias}"));
    release(&scratch, &["status"]).exits(0).says(alias);
    let mut files: Vec<_> = service.deployments[1]["files"].as_object().unwrap().keys().collect();
    files.sort();
    assert_eq!(files, [".gitignore", "README.md", "index.html", "package.json"]);
    assert_eq!(service.deployments[1]["settings"]["framework"], "nextjs");
    assert_eq!(
        service.variables,
        [json!({ "key": "APP_KEY", "value": SECRET, "type": "encrypted", "target": ["preview"] })]
    );
}

#[test]
fn a_bad_build_leaves_the_last_good_one_live() {
    let (scratch, vercel) = start(DEPLOY);
    run(&scratch, &[]).exits(0);
    commit(&scratch, "app", &[("index.html", "broken")]);
    let ran = run(&scratch, &[]).exits(1).says("Compiling\\nType error");
    assert!(!ran.all().contains(SECRET));
    commit(&scratch, "app", &[("index.html", "sick")]);
    run(&scratch, &["--fresh"]).exits(1).says("answered 500");
    assert_eq!(live(&vercel).0, "one");
    commit(&scratch, "app", &[("index.html", "two")]);
    run(&scratch, &["--fresh"]).exits(0);
    assert_eq!(live(&vercel).0, "two");
}

#[test]
fn production_takes_the_pipeline_and_the_flag() {
    let (scratch, vercel) = start("action = 'deploy'\nwith.target = 'production'");
    run(&scratch, &[]).exits(0).says("production needs --allow-production");
    assert_ne!(live(&vercel).1, "one");
    assert_eq!(run(&scratch, &["--allow-production"]).exits(0).finish()["url"], "http://shop.example");
    assert_eq!(live(&vercel).1, "one");
    commit(&scratch, "app", &[("index.html", "sick")]);
    run(&scratch, &["--allow-production"]).exits(1);
    assert_eq!(live(&vercel).1, "one");
}

#[test]
fn a_deployment_made_production_unasked_is_deleted() {
    let (scratch, vercel) = start(DEPLOY);
    vercel.state().cues.push(("GET /v7/deployments", reply(200, json!({ "deployments": [{ "uid": "gone" }] }))));
    run(&scratch, &[]).exits(5).says("production deployment unasked");
    assert_eq!(vercel.state().service.deployments[0]["readyState"], "DELETED");
}

#[test]
fn what_no_code_can_mend_pauses_the_run() {
    let (scratch, vercel) = start(DEPLOY);
    let refused = json!({ "failed": [{ "error": { "code": "reserved", "message": "APP_KEY is reserved" } }] });
    for (line, answer, said) in [
        ("POST /v11/projects", error(403, "forbidden"), "refused VERCEL_TOKEN"),
        ("POST /v13/deployments", error(402, "payment_required"), "quota"),
        ("POST /v10/projects", reply(201, refused), "APP_KEY is reserved"),
        ("POST /v2/files", with_header(error(429, "rate_limited"), "retry-after", "86400"), "rate limit"),
        ("PATCH /v1/projects", reply(200, json!({})), "behind a login"),
    ] {
        vercel.state().cues.push((line, answer));
        run(&scratch, &[]).exits(5).says(said);
    }
    vercel.state().cues.push(("POST /v2/deployments", error(500, "internal_server_error")));
    run(&scratch, &[]).exits(0);
    commit(&scratch, "app", &[("index.html", "blocked")]);
    run(&scratch, &[]).exits(5).says("blocked the deployment");
}

#[test]
fn a_bad_token_or_a_missing_project_stops_the_run_before_it_starts() {
    let (scratch, _vercel) = start(DEPLOY);
    let scratch = scratch.with_env("AUTO_SETUP_VERCEL", "");
    run(&scratch, &[]).exits(2).says("AUTO_SETUP_VERCEL=true");
    let scratch = scratch.with_env("VERCEL_TOKEN", "a-token-that-was-revoked");
    run(&scratch, &[]).exits(2).says("refused VERCEL_TOKEN");
    assert!(!scratch.path("app/.knowledge").exists());
}

#[test]
fn a_crash_at_any_write_creates_nothing_twice() {
    let (scratch, vercel) = start(DEPLOY);
    for line in
        ["POST /v11/projects", "POST /v13/deployments", "POST /v13/deployments", "PATCH /v1", "POST /v2/deployments"]
    {
        vercel.crash_at(&scratch, line);
    }
    run(&scratch, &[]).exits(0);
    assert_eq!((vercel.count("POST /v11/projects"), vercel.count("PATCH /v1")), (1, 1));
    assert_eq!(vercel.state().service.deployments.len(), 2);
    assert_eq!(live(&vercel).0, "one");
}
