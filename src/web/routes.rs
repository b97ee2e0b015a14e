//! The server's addresses. Each hands its work to a thread that may block.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::sse::{Event, Sse};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::Value;

use super::guard::{self, Guard};
use super::live::{self, Listener};
use super::step::{self, Diffs};
use super::{Site, control, costs, encode, knowledge, page, transcript};

type Shared = State<Arc<Site>>;

const HEAD: &str = r#"<link rel="stylesheet" href="style.css"><script type="module" src="main.js"></script>"#;
const NO_PIPELINE: &str = "no pipeline was named; start the page with `pipe ui PIPELINE`";

#[derive(Deserialize)]
struct Wanted {
    run: Option<String>,
    page: Option<u32>,
}

pub fn router(site: Arc<Site>, guard: Guard) -> Router {
    let at = |path: &str| format!("/{}/{path}", guard.token);
    Router::new()
        .route(&at(""), get(async || Html(page::document(HEAD))))
        .route(&at("style.css"), get(async || ([(header::CONTENT_TYPE, "text/css; charset=utf-8")], page::styles())))
        .route(&at("{script}"), get(script))
        .route(&at("api/live"), get(follow_run))
        .route(&at("api/draft"), get(follow_draft))
        .route(&at("api/walk"), post(walk))
        .route(&at("api/runs"), get(async |State(site): Shared| json(move || costs::runs(&site)).await))
        .route(&at("api/runs/{run}/control"), post(steer))
        .route(&at("api/runs/{run}/costs"), get(costs))
        .route(&at("api/runs/{run}/knowledge"), get(knowledge))
        .route(&at("api/runs/{run}/report"), get(report))
        .route(&at("api/runs/{run}/steps/{step}"), get(step))
        .route(&at("api/runs/{run}/steps/{step}/diff"), get(diff))
        .route(&at("api/runs/{run}/steps/{step}/files/{name}"), get(file))
        .with_state(site)
        .layer(axum::middleware::from_fn_with_state(guard, guard::admit))
}

async fn script(Path(name): Path<String>) -> Response {
    match page::file(&name).filter(|_| name.ends_with(".js")) {
        Some(text) => ([(header::CONTENT_TYPE, "text/javascript; charset=utf-8")], text).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

async fn follow_run(State(site): Shared, Query(wanted): Query<Wanted>) -> Response {
    stream(move |listener| live::follow(&site, wanted.run.as_deref(), listener))
}

async fn follow_draft(State(site): Shared) -> Response {
    stream(move |listener| site.author.iter().for_each(|author| author.follow(listener)))
}

async fn walk(State(site): Shared, Json(scenario): Json<Value>) -> Response {
    json(move || site.author.as_ref().context(NO_PIPELINE)?.walk(&serde_json::from_value(scenario)?)).await
}

async fn steer(State(site): Shared, Path(run): Path<String>, Json(order): Json<control::Order>) -> Response {
    json(move || control::give(&site, &run, order).map(Value::from)).await
}

async fn costs(State(site): Shared, Path(run): Path<String>) -> Response {
    json(move || costs::of(&site, &run)).await
}

async fn knowledge(State(site): Shared, Path(run): Path<String>) -> Response {
    json(move || knowledge::read(&site, &site.run(&run)?)).await
}

async fn report(State(site): Shared, Path(run): Path<String>) -> Response {
    blocking(move || {
        let headers = [(header::CONTENT_DISPOSITION, "attachment")];
        Ok((headers, Html(super::report(&site, Some(&run))?)).into_response())
    })
    .await
}

async fn step(State(site): Shared, Path((run, step)): Path<(String, u32)>) -> Response {
    json(move || step::details(&site.run(&run)?, Some(step))?.remove(&step).context("this run has no such step")).await
}

async fn diff(State(site): Shared, Path((run, step)): Path<(String, u32)>) -> Response {
    json(move || {
        let run = site.run(&run)?;
        let details = step::details(&run, Some(step))?.remove(&step).unwrap_or_default();
        Diffs::open(&site, &run)?.of(details["commit"].as_str().context("this step made no commit")?)
    })
    .await
}

async fn file(
    State(site): Shared,
    Path((run, step, name)): Path<(String, u32, String)>,
    Query(wanted): Query<Wanted>,
) -> Response {
    json(move || {
        let run = site.run(&run)?;
        ensure!(run.step_files(step).contains(&name), "step {step} has no such file");
        transcript::page(&run, step, &name, wanted.page.unwrap_or(1))
    })
    .await
}

async fn json(work: impl FnOnce() -> Result<Value> + Send + 'static) -> Response {
    blocking(|| Ok(([(header::CONTENT_TYPE, "application/json")], encode(work()?)).into_response())).await
}

/// An error's words are for the person at the page.
async fn blocking(work: impl FnOnce() -> Result<Response> + Send + 'static) -> Response {
    let result = tokio::task::spawn_blocking(work).await.unwrap_or_else(|panic| Err(panic.into()));
    result.unwrap_or_else(|error| (StatusCode::BAD_REQUEST, crate::text::plain(&format!("{error:#}"))).into_response())
}

/// Server-sent events from a thread of their own, which ends when the page goes.
fn stream(work: impl FnOnce(&mut Listener) + Send + 'static) -> Response {
    let (sender, mut receiver) = tokio::sync::mpsc::channel::<String>(1);
    std::thread::spawn(move || work(&mut Listener::new(sender)));
    let events = futures_util::stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|data| data.map(|data| Ok::<_, Infallible>(Event::default().data(data))))
    });
    Sse::new(events).into_response()
}
