//! Deploys to Netlify. It has no alias to move, so a draft is built and checked before the build that goes live.

use std::io::{Cursor, Write};

use anyhow::{Context, Result};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use zip::write::SimpleFileOptions;

use super::source::{LINK, Source};
use super::workshop::{Recipe, Workshop};
use super::{Host, Job, Patience, health};
use crate::env::Env;
use crate::event::Ending;
use crate::release::args::Target;
use crate::release::http::{Api, Service, field, items};
use crate::release::setback::{self, failed, needs_person};
use crate::release::store::Store;

static NETLIFY: Service = Service {
    name: "Netlify",
    token: "NETLIFY_AUTH_TOKEN",
    address: ("NETLIFY_API_URL", "https://api.netlify.com/api/v1"),
};
const WALL: Option<&str> = Some("turn off the site's password protection for its non-production deploys");

pub async fn preflight(env: &Env) -> Result<()> {
    let api = Api::new(&NETLIFY, env)?;
    match env.get("NETLIFY_SITE_ID") {
        Some(id) => api
            .get(&["sites", id], &[])
            .await?
            .found()?
            .map(drop)
            .with_context(|| format!("Netlify has no site {id}; check NETLIFY_SITE_ID")),
        None => api.get(&["user"], &[]).await?.ok().map(drop),
    }
}

pub struct Netlify {
    api: Api,
    site: Value,
    site_id: String,
    draft: Value,
}

impl Netlify {
    pub async fn open(job: &mut Job<'_>) -> Result<Self> {
        let api = Api::new(&NETLIFY, job.env())?;
        let mut site = match job.env().get("NETLIFY_SITE_ID").map(str::to_owned).or(job.store()?.netlify_site) {
            Some(id) => api.get(&["sites", &id], &[]).await?.found()?,
            None => None,
        };
        let name = job.unique_name()?;
        if site.is_none() {
            site = api
                .list(&["sites"], &[("name", &name), ("filter", "all")])
                .await?
                .into_iter()
                .find(|site| site["name"] == name);
        }
        let site = match site {
            Some(site) => site,
            None => {
                job.say(format!("Creating the Netlify site {name}"));
                api.json(Method::POST, &["sites"], &json!({ "name": name })).await?.ok()?
            }
        };
        let site_id = field(&site, "/id")?;
        Store::update(job.state_dir(), |store| store.netlify_site = Some(site_id.clone()))?;
        Ok(Self { api, site, site_id, draft: Value::Null })
    }

    /// A draft runs with the values of `deploy-preview`, which production's replace only where there are none.
    async fn set_variables(&self, job: &mut Job<'_>) -> Result<()> {
        let secrets = job.secrets();
        if secrets.is_empty() {
            return Ok(());
        }
        let (account, site) = (field(&self.site, "/account_id")?, [("site_id", self.site_id.as_str())]);
        let known = self.api.get(&["accounts", &account, "env"], &site).await?.ok()?;
        for (key, value) in secrets {
            let existing = items(&known).find(|variable| variable["key"] == key);
            let has_draft_value = existing.is_some_and(|variable| {
                items(&variable["values"]).any(|set| set["context"] == "deploy-preview" || set["context"] == "all")
            });
            let contexts: &[&str] = match job.target {
                Target::Production if has_draft_value => &["production"],
                Target::Production => &["production", "deploy-preview"],
                _ => &["branch-deploy", "deploy-preview"],
            };
            let values = contexts.iter().map(|context| json!({ "context": context, "value": value }));
            let requests: Vec<_> = match existing {
                Some(_) => values
                    .map(|value| self.api.request(Method::PATCH, &["accounts", &account, "env", &key]).json(&value))
                    .collect(),
                None => {
                    let variables = json!([{ "key": key, "values": values.collect::<Vec<_>>() }]);
                    vec![self.api.request(Method::POST, &["accounts", &account, "env"]).json(&variables)]
                }
            };
            for request in requests {
                self.api.send(request.query(&site)).await?.ok()?;
            }
        }
        Ok(())
    }

    /// Builds the files, unless a crash left that build. With no `placing`, Netlify publishes to production.
    async fn deploy(&self, job: &mut Job<'_>, kind: &str, placing: &[(&str, &str)]) -> Result<Value> {
        let title = format!("pipe {kind} {}", job.mark(job.env().get(NETLIFY.token).unwrap_or_default()));
        let recent = self.api.get(&["sites", &self.site_id, "deploys"], &[("per_page", "100")]).await?.ok()?;
        // Only the latest of its kind can be the one that an address shows.
        let of_kind =
            |deploy: &&Value| deploy["title"].as_str().is_some_and(|title| title.starts_with(&format!("pipe {kind} ")));
        let id = match items(&recent).find(of_kind).filter(|last| last["title"] == title && last["state"] != "error") {
            Some(found) => field(found, "/id")?,
            None => {
                let request = self.api.request(Method::POST, &["sites", &self.site_id, "builds"]).query(placing);
                let request = request.query(&[("title", &title)]).header("content-type", "application/zip");
                let reply = self.api.send(request.body(zip(&job.source)?)).await?;
                if reply.status == StatusCode::BAD_REQUEST {
                    return Err(failed(format!("Netlify refused the files: {}", reply.reason())));
                }
                field(&reply.ok()?, "/deploy_id")?
            }
        };
        job.say(format!("Waiting for Netlify to build {id} ({kind})"));
        let patience = Patience::new();
        loop {
            let deploy = self.api.get(&["deploys", &id], &[]).await?.ok()?;
            let reason = deploy["error_message"].as_str().unwrap_or("no reason given");
            match deploy["state"].as_str().unwrap_or_default() {
                "ready" => return Ok(deploy),
                "error" if deploy["skipped"] == true => {
                    return Err(needs_person(format!("Netlify skipped the build: {reason}")));
                }
                "error" => return Err(failed(format!("Netlify's build failed: {reason}\n{}", reproduce(job).await))),
                "rejected" | "pending_review" => {
                    return Err(needs_person(format!("the deploy {id} awaits approval on Netlify")));
                }
                _ => patience.wait("Netlify's build").await?,
            }
        }
    }
}

impl Host for Netlify {
    async fn build(&mut self, job: &mut Job<'_>) -> Result<String> {
        self.set_variables(job).await?;
        // The branch keeps this from production even where `draft` is not understood.
        self.draft = self.deploy(job, "draft", &[("draft", "true"), ("branch", "pipe-draft")]).await?;
        field(&self.draft, "/id")
    }

    async fn check(&mut self, job: &mut Job<'_>) -> Result<()> {
        let url = health::join(&field(&self.draft, "/deploy_ssl_url")?, job.health());
        health::check(reqwest::Client::builder(), &url, WALL).await
    }

    async fn publish(self, job: &mut Job<'_>) -> Result<Option<String>> {
        let (kind, branch) = (job.target.name(), format!("pipe-{}", job.target.name()));
        let url = match job.target {
            Target::Production => field(&self.deploy(job, kind, &[]).await?, "/ssl_url")?,
            _ => field(&self.deploy(job, kind, &[("branch", &branch)]).await?, "/deploy_ssl_url")?,
        };
        health::check(reqwest::Client::builder(), &health::join(&url, job.health()), WALL).await?;
        Ok(Some(url))
    }
}

/// Netlify's API gives no build log, so the developer gets that of the same build here.
async fn reproduce(job: &mut Job<'_>) -> String {
    let build = async {
        let (recipe, workshop) = (Recipe::of(job)?, Workshop::for_app(job).await?);
        let built = workshop.build(job, &recipe).await;
        workshop.sandbox.stop().await;
        built
    };
    match build.await {
        Ok(()) => "The same commit builds in the sandbox, so look at netlify.toml and the site's settings.".to_owned(),
        Err(error) if setback::ending(&error) == Ending::Failed => format!("In the sandbox, {error}"),
        Err(error) => format!("(no log: {error:#})"),
    }
}

fn zip(source: &Source) -> Result<Vec<u8>> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for file in &source.files {
        let (options, bytes) = (SimpleFileOptions::default().unix_permissions(file.mode), source.bytes(file)?);
        if file.mode == LINK {
            zip.add_symlink(&file.path, String::from_utf8_lossy(&bytes), options)?;
        } else {
            zip.start_file(&file.path, options)?;
            zip.write_all(&bytes)?;
        }
    }
    Ok(zip.finish()?.into_inner())
}
