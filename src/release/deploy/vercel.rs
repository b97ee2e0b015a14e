//! Deploys to Vercel, which builds the uploaded files.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};

use super::{Host, Job, Patience, health, project_name, sha1};
use crate::env::Env;
use crate::event::Ending;
use crate::release::args::Target;
use crate::release::http::{Api, Reply, Service, field, items};
use crate::release::setback::{self, failed, needs_person};
use crate::release::store::Store;

static VERCEL: Service =
    Service { name: "Vercel", token: "VERCEL_TOKEN", address: ("VERCEL_API_URL", "https://api.vercel.com") };
pub const BYPASS: &str = "VERCEL_AUTOMATION_BYPASS_SECRET";
const NO_PROJECT: &str = "set AUTO_SETUP_VERCEL=true to have it created, or VERCEL_PROJECT_ID to name yours";
/// A dependency, and Vercel's name for the framework that it betrays.
const FRAMEWORKS: [(&str, &str); 5] =
    [("next", "nextjs"), ("nuxt", "nuxtjs"), ("@sveltejs/kit", "sveltekit-1"), ("astro", "astro"), ("vite", "vite")];

/// A secret that opens this project's protected deployments: the same on every run, with nothing to store.
pub fn bypass(env: &Env, folder: &Path) -> Option<String> {
    let made_of = (env.get(VERCEL.token)?, env.get("PROJECT_NAME"), std::path::absolute(folder).ok());
    Some(env.get(BYPASS).map_or_else(|| format!("{:.32}", sha1(format!("{made_of:?}").as_bytes())), str::to_owned))
}

pub async fn preflight(env: &Env, store: &Store) -> Result<()> {
    let (account, creates) = (Account::new(env)?, env.flag("AUTO_SETUP_VERCEL")?);
    let given = env.get("VERCEL_PROJECT_ID");
    let name = given.map(str::to_owned).or(store.vercel_project.clone()).or(project_name(env)?);
    // Even a project that is not there shows whether the token is good.
    let found = account.project(name.as_deref().unwrap_or("pipe")).await?;
    match (name, found) {
        (Some(_), Some(_)) => Ok(()),
        (Some(name), None) if given.is_some() => {
            bail!("Vercel has no project {name}; check VERCEL_PROJECT_ID and VERCEL_TEAM_ID")
        }
        _ if creates => Ok(()),
        _ => bail!("VERCEL_TOKEN is set, but there is no Vercel project to deploy to; {NO_PROJECT}"),
    }
}

/// The API, on behalf of a person or a team.
struct Account {
    api: Api,
    team: Option<String>,
}

impl Account {
    fn new(env: &Env) -> Result<Self> {
        // A personal account's VERCEL_ORG_ID is a user's id, which `teamId` does not take.
        let team = env.get("VERCEL_TEAM_ID").or(env.get("VERCEL_ORG_ID").filter(|id| id.starts_with("team_")));
        Ok(Self { api: Api::new(&VERCEL, env)?, team: team.map(str::to_owned) })
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.api.request(method, path).query(&[("teamId", &self.team)])
    }

    async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Reply> {
        self.api.send(self.request(Method::GET, path).query(query)).await
    }

    async fn json(&self, method: Method, path: &[&str], query: &[(&str, &str)], body: &Value) -> Result<Reply> {
        self.api.send(self.request(method, path).query(query).json(body)).await
    }

    async fn project(&self, name: &str) -> Result<Option<Value>> {
        self.get(&["v9", "projects", name], &[]).await?.found()
    }
}

pub struct Vercel {
    account: Account,
    project: Value,
    project_id: String,
    deployment: Value,
}

impl Vercel {
    pub async fn open(job: &mut Job<'_>) -> Result<Self> {
        let account = Account::new(job.env())?;
        let project = match job.env().get("VERCEL_PROJECT_ID").map(str::to_owned).or(job.store()?.vercel_project) {
            Some(id) => account.project(&id).await?,
            None => None,
        };
        let name = project_name(job.env())?.map_or_else(|| job.unique_name(), Ok)?;
        let project = match project {
            Some(project) => project,
            None => match account.project(&name).await? {
                Some(project) => project,
                None if job.env().flag("AUTO_SETUP_VERCEL")? => {
                    job.say(format!("Creating the Vercel project {name}"));
                    account.json(Method::POST, &["v11", "projects"], &[], &json!({ "name": name })).await?.ok()?
                }
                None => return Err(needs_person(format!("Vercel has no project {name}; {NO_PROJECT}"))),
            },
        };
        let project_id = field(&project, "/id")?;
        Store::update(job.state_dir(), |store| store.vercel_project = Some(project_id.clone()))?;
        Ok(Self { account, project, project_id, deployment: Value::Null })
    }

    async fn set_variables(&self, job: &mut Job<'_>) -> Result<()> {
        let target = if job.target == Target::Production { "production" } else { "preview" };
        let variable = |(key, value)| json!({ "key": key, "value": value, "type": "encrypted", "target": [target] });
        let variables: Vec<Value> = job.secrets().into_iter().map(variable).collect();
        if variables.is_empty() {
            return Ok(());
        }
        let path = ["v10", "projects", &self.project_id, "env"];
        let answer = self.account.json(Method::POST, &path, &[("upsert", "true")], &variables.into()).await?.ok()?;
        match items(&answer["failed"]).next() {
            Some(failure) => {
                Err(needs_person(format!("Vercel refused a variable: {}", field(failure, "/error/message")?)))
            }
            None => Ok(()),
        }
    }

    async fn recent(&self, state: &str) -> Result<Value> {
        let query = [("projectId", self.project_id.as_str()), ("state", state), ("limit", "100")];
        Ok(self.account.get(&["v7", "deployments"], &query).await?.ok()?["deployments"].take())
    }

    /// The deployment with this mark that has not failed, as a crash may have left it.
    async fn find(&self, mark: &str) -> Result<Option<String>> {
        let recent = self.recent("QUEUED,INITIALIZING,BUILDING,READY").await?;
        // A production deployment that a later one replaced cannot be promoted again.
        let latest = items(&recent).find(|found| found["target"] == "production");
        let mut usable = items(&recent).filter(|found| found["target"] != "production" || Some(*found) == latest);
        usable.find(|found| found["meta"]["pipe"] == mark).map(|found| field(found, "/uid")).transpose()
    }

    async fn create(&self, mark: &str, body: &mut Value) -> Result<Reply> {
        (body["name"], body["project"]) = (self.project["name"].clone(), self.project_id.as_str().into());
        body["meta"] = json!({ "pipe": mark });
        let query = [("skipAutoDetectionConfirmation", "1"), ("forceNew", "1")];
        self.account.json(Method::POST, &["v13", "deployments"], &query, body).await
    }

    /// Vercel makes a project's first deployment its production, whatever was asked. An empty page takes that place.
    async fn take_first_place(&self, job: &mut Job<'_>) -> Result<()> {
        const MARK: &str = "placeholder";
        if self.project["targets"]["production"]["readyState"] == "READY"
            || items(&self.recent("READY").await?).next().is_some()
        {
            return Ok(());
        }
        job.say("Deploying an empty page first, as a project's first deployment becomes its production");
        let id = match self.find(MARK).await? {
            Some(id) => id,
            None => {
                let settings =
                    json!({ "framework": null, "installCommand": "", "buildCommand": "", "outputDirectory": "." });
                let page = "<!doctype html><meta name=robots content=noindex><title>Not released yet</title>";
                let files = json!([{ "file": "index.html", "data": page }, { "file": "vercel.json", "data": settings.to_string() }]);
                field(&self.create(MARK, &mut json!({ "files": files })).await?.ok()?, "/id")?
            }
        };
        let built = self.wait(&id, true).await;
        built.map(drop).map_err(|error| match setback::ending(&error) {
            Ending::Failed => needs_person(format!("the empty first deployment did not succeed: {error}")),
            _ => error,
        })
    }

    async fn upload(&self, job: &mut Job<'_>, mark: &str) -> Result<String> {
        let (mut files, mut by_digest) = (Vec::new(), BTreeMap::new());
        for (index, file) in job.source.files.iter().enumerate() {
            let bytes = job.source.bytes(file)?;
            let digest = sha1(&bytes);
            files.push(json!({ "file": file.path, "sha": digest, "size": bytes.len(), "mode": file.mode }));
            by_digest.insert(digest, index);
        }
        let mut body = json!({ "files": files });
        if job.target == Target::Production {
            (body["target"], body["autoAssignCustomDomains"]) = ("production".into(), false.into());
        }
        // Vercel detects a framework only in the first deployment. A vercel.json overrides this.
        if self.project["framework"].is_null() {
            let package = job.source.package()?;
            let uses =
                |name: &str| ["dependencies", "devDependencies"].iter().any(|key| package[key][name].is_string());
            body["projectSettings"] =
                json!({ "framework": FRAMEWORKS.iter().find(|(name, _)| uses(name)).map(|known| known.1) });
        }
        let mut reply = self.create(mark, &mut body).await?;
        if reply.body["error"]["code"] == "missing_files" {
            let missing: Vec<String> = serde_json::from_value(reply.body["error"]["missing"].take())?;
            let (source, by_digest) = (&job.source, &by_digest);
            let send = move |digest: String| async move {
                let index = by_digest.get(&digest).context("Vercel asked for a file that it was not offered")?;
                let request = self.account.request(Method::POST, &["v2", "files"]).header("x-vercel-digest", &digest);
                let request = request.header("content-type", "application/octet-stream");
                self.account.api.send(request.body(source.bytes(&source.files[*index])?)).await?.ok().map(drop)
            };
            futures_util::stream::iter(missing).map(send).buffer_unordered(6).try_collect::<()>().await?;
            reply = self.create(mark, &mut body).await?;
        }
        if reply.status == StatusCode::BAD_REQUEST {
            return Err(failed(format!("Vercel refused the deployment: {}", reply.reason())));
        }
        field(&reply.ok()?, "/id")
    }

    async fn wait(&self, id: &str, may_be_production: bool) -> Result<Value> {
        let patience = Patience::new();
        loop {
            let deployment = self.account.get(&["v13", "deployments", id], &[]).await?.ok()?;
            if deployment["target"] == "production" && !may_be_production {
                self.account.json(Method::DELETE, &["v13", "deployments", id], &[], &json!({})).await?.ok()?;
                return Err(needs_person(
                    "Vercel made this a production deployment unasked, so it was deleted; deploy anything to the project's production once",
                ));
            }
            let reason = deployment["errorMessage"].as_str().unwrap_or("no reason given");
            match deployment["readyState"].as_str().unwrap_or_default() {
                "READY" => return Ok(deployment),
                "ERROR" => {
                    return Err(failed(format!("Vercel's build failed: {reason}\n{}", self.build_log(id).await)));
                }
                "BLOCKED" => return Err(needs_person(format!("Vercel blocked the deployment {id}: {reason}"))),
                "CANCELED" => return Err(needs_person(format!("the deployment {id} was cancelled on Vercel"))),
                _ => patience.wait("Vercel's build").await?,
            }
        }
    }

    async fn build_log(&self, id: &str) -> String {
        let events = self
            .account
            .get(&["v3", "deployments", id, "events"], &[("direction", "backward"), ("limit", "200")])
            .await;
        match events.and_then(Reply::ok) {
            Ok(events) => {
                let mut lines: Vec<_> = items(&events)
                    .filter_map(|event| event["text"].as_str().or(event["payload"]["text"].as_str()))
                    .collect();
                lines.reverse();
                lines.join("\n")
            }
            Err(error) => format!("(no log: {error:#})"),
        }
    }

    /// The header that passes the project's login, if it has one.
    async fn pass(&self, job: &mut Job<'_>) -> Result<HeaderMap> {
        let is_protected = ["ssoProtection", "passwordProtection"].iter().any(|key| self.project[key].is_object());
        let Some(secret) = bypass(job.env(), &job.config.folder).filter(|_| is_protected) else {
            return Ok(HeaderMap::new());
        };
        if self.project["protectionBypass"][&secret].is_null() {
            let (path, body) = (
                ["v1", "projects", &self.project_id, "protection-bypass"],
                json!({ "generate": { "secret": secret, "note": "pipe" } }),
            );
            self.account.json(Method::PATCH, &path, &[], &body).await?.ok()?;
        }
        Ok(HeaderMap::from_iter([("x-vercel-protection-bypass".parse()?, HeaderValue::from_str(&secret)?)]))
    }

    fn address(&self, host: &str) -> String {
        format!("{}://{host}", self.account.api.base.scheme())
    }

    async fn promote(&self, id: &str) -> Result<String> {
        let mut deployment = self.deployment.clone();
        if deployment["readySubstate"] != "PROMOTED" {
            let reply = self
                .account
                .json(Method::POST, &["v10", "projects", &self.project_id, "promote", id], &[], &json!({}))
                .await?;
            // A conflict is a promotion already under way.
            if reply.status != StatusCode::CONFLICT {
                reply.ok()?;
            }
        }
        let patience = Patience::new();
        while deployment["readySubstate"] == "STAGED" {
            patience.wait("the promotion to production").await?;
            deployment = self.wait(id, true).await?;
        }
        let domains = self
            .account
            .get(&["v9", "projects", &self.project_id, "domains"], &[("production", "true"), ("redirects", "false")])
            .await?
            .ok()?;
        field(&domains, "/domains/0/name").or_else(|_| field(&deployment, "/url"))
    }

    async fn alias(&self, job: &mut Job<'_>, id: &str) -> Result<String> {
        // All accounts share these names, so part of it comes from the project's id.
        let (name, unique) = (field(&self.project, "/name")?, sha1(self.project_id.as_bytes()));
        let usual = format!("{}-{}-{unique:.6}.vercel.app", super::slug(&format!("{name:.40}")), job.target.name());
        let alias = job
            .env()
            .get("VERCEL_STAGING_ALIAS")
            .filter(|_| job.target == Target::Staging)
            .map_or(usual, str::to_owned);
        let reply = self
            .account
            .json(Method::POST, &["v2", "deployments", id, "aliases"], &[], &json!({ "alias": alias }))
            .await?;
        let is_there = reply.status == StatusCode::CONFLICT
            && self.account.get(&["v4", "aliases", &alias], &[]).await?.body["deploymentId"] == id;
        if !is_there {
            reply.ok().with_context(|| format!("cannot assign {alias}"))?;
        }
        Ok(alias)
    }
}

impl Host for Vercel {
    async fn build(&mut self, job: &mut Job<'_>) -> Result<String> {
        let mark = job.mark(job.env().get(VERCEL.token).unwrap_or_default());
        self.take_first_place(job).await?;
        self.set_variables(job).await?;
        let id = match self.find(&mark).await? {
            Some(id) => id,
            None => self.upload(job, &mark).await?,
        };
        job.say(format!("Waiting for Vercel to build {id}"));
        self.deployment = self.wait(&id, job.target == Target::Production).await?;
        Ok(id)
    }

    async fn check(&mut self, job: &mut Job<'_>) -> Result<()> {
        let url = health::join(&self.address(&field(&self.deployment, "/url")?), job.health());
        let headers = self.pass(job).await?;
        // Without protection, a 401 is the app's own.
        let wall = (!headers.is_empty())
            .then_some("check the project's Deployment Protection and VERCEL_AUTOMATION_BYPASS_SECRET");
        health::check(reqwest::Client::builder().default_headers(headers), &url, wall).await
    }

    async fn publish(self, job: &mut Job<'_>) -> Result<Option<String>> {
        let id = field(&self.deployment, "/id")?;
        let host =
            if job.target == Target::Production { self.promote(&id).await? } else { self.alias(job, &id).await? };
        Ok(Some(self.address(&host)))
    }
}
