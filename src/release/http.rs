//! A JSON API behind a bearer token: its rate limits, its pages and its refusals.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, LINK};
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde_json::Value;
use url::Url;

use super::setback::needs_person;
use crate::env::Env;
use crate::text;

const ATTEMPTS: u32 = 5;
/// A rate limit that ends later than this is a quota, and pauses the run.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const MOST_PAGES: u32 = 100;

pub struct Service {
    pub name: &'static str,
    /// The variable that holds its token.
    pub token: &'static str,
    /// The variable that moves it, and where it is otherwise.
    pub address: (&'static str, &'static str),
}

#[derive(Clone)]
pub struct Api {
    service: &'static Service,
    client: Client,
    pub base: Url,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Value,
    has_next: bool,
    service: &'static Service,
    asked: String,
}

impl Api {
    pub fn new(service: &'static Service, env: &Env) -> Result<Self> {
        let Service { name, token: variable, address: (moved_by, usual) } = service;
        let token = env.get(variable).with_context(|| format!("{name} needs a token: set {variable}"))?;
        let mut bearer = HeaderValue::from_str(&format!("Bearer {}", token.trim()))
            .map_err(|_| anyhow!("{variable} holds characters that no token has; copy it again"))?;
        bearer.set_sensitive(true);
        let base = Url::parse(env.get(moved_by).unwrap_or(usual))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none())
            .with_context(|| format!("{moved_by} must be an address such as {usual}"))?;
        // reqwest drops the token from a redirect that leaves the origin.
        let client = Client::builder()
            .user_agent(concat!("pipe/", env!("CARGO_PKG_VERSION")))
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)]))
            .connect_timeout(Duration::from_secs(20))
            .timeout(Duration::from_mins(10))
            .build()?;
        Ok(Self { service, client, base })
    }

    /// Each part of `path` is escaped, so no name can reach another endpoint.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        self.client.request(method, url)
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Reply> {
        self.send(self.request(Method::GET, path).query(query)).await
    }

    pub async fn json(&self, method: Method, path: &[&str], body: &Value) -> Result<Reply> {
        self.send(self.request(method, path).json(body)).await
    }

    /// Every item of a list that comes in pages.
    pub async fn list(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        for page in 1..=MOST_PAGES {
            let request = self.request(Method::GET, path).query(query).query(&[("per_page", 100), ("page", page)]);
            let reply = self.send(request).await?;
            let has_next = reply.has_next;
            items.extend(serde_json::from_value::<Vec<Value>>(reply.ok()?)?);
            if !has_next {
                return Ok(items);
            }
        }
        Err(needs_person(format!("{} lists more than {MOST_PAGES} pages of {}", self.service.name, path.join("/"))))
    }

    /// Waits out rate limits. After a server's error only a read is repeated: a write may have taken effect.
    pub async fn send(&self, request: RequestBuilder) -> Result<Reply> {
        let name = self.service.name;
        let mut request = request.build()?;
        let asked = format!("{} {}", request.method(), request.url().path());
        let mut attempt = 0;
        loop {
            attempt += 1;
            let again = request.try_clone().filter(|_| attempt < ATTEMPTS);
            let reads = request.method() == Method::GET;
            let response = self.client.execute(request).await.with_context(|| format!("cannot reach {name}"))?;
            let (status, headers) = (response.status(), response.headers().clone());
            let limit = rate_limit(status, &headers, attempt);
            let outage = (reads && status.is_server_error()).then(|| Duration::from_millis(100 << attempt));
            if let (Some(wait), Some(again)) = (limit.or(outage).filter(|wait| *wait <= LONGEST_WAIT), again) {
                tokio::time::sleep(wait).await;
                request = again;
                continue;
            }
            let bytes = response.bytes().await.with_context(|| format!("{name} broke off its answer to {asked}"))?;
            let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
            let has_next =
                headers.get(LINK).and_then(|link| link.to_str().ok()).is_some_and(|link| link.contains("\"next\""));
            let reply = Reply { status, body, has_next, service: self.service, asked };
            let Some(wait) = limit else { return Ok(reply) };
            let message = format!("{name}'s rate limit is spent for {} s more ({})", wait.as_secs(), reply.reason());
            ensure!(wait > LONGEST_WAIT, message);
            return Err(needs_person(message));
        }
    }
}

/// How long to wait, if this answer is a rate limit.
fn rate_limit(status: StatusCode, headers: &HeaderMap, attempt: u32) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let stated = number("retry-after").or(reset.map(|at| at.saturating_sub(Timestamp::now().as_second() - 1)));
    let seconds = match status {
        StatusCode::TOO_MANY_REQUESTS => stated.unwrap_or(1 << attempt),
        StatusCode::FORBIDDEN => stated?,
        _ => return None,
    };
    Some(Duration::from_secs(seconds.max(0).unsigned_abs()))
}

impl Reply {
    pub fn ok(self) -> Result<Value> {
        if self.status.is_success() {
            return Ok(self.body);
        }
        let Service { name, token, .. } = self.service;
        let answer = format!("{} to {}: {}", self.status.as_u16(), self.asked, self.reason());
        Err(match self.status.as_u16() {
            401 | 403 => {
                needs_person(format!("{name} refused {token} ({answer}); check the token and its permissions"))
            }
            402 => needs_person(format!("a quota at {name} is spent ({answer}); wait for it, or raise the plan")),
            408 | 500.. => anyhow!("{name} answered {answer}"),
            _ => needs_person(format!("{name} answered {answer}")),
        })
    }

    /// `None` for what does not exist.
    pub fn found(self) -> Result<Option<Value>> {
        if self.status == StatusCode::NOT_FOUND { Ok(None) } else { self.ok().map(Some) }
    }

    /// What the service said was wrong.
    pub fn reason(&self) -> String {
        let places = ["/message", "/error/message", "/errors/0/message", ""];
        let said: Vec<&str> = places.iter().filter_map(|place| self.body.pointer(place)?.as_str()).collect();
        let said = if said.is_empty() { self.body.to_string() } else { said.join(": ") };
        text::plain(&text::clip(&said, 500))
    }
}

/// A string that the API's description promises, by its JSON pointer.
pub fn field(value: &Value, pointer: &str) -> Result<String> {
    let found = value.pointer(pointer).and_then(Value::as_str);
    found.map(str::to_owned).with_context(|| format!("the service's answer has no `{}`", &pointer[1..]))
}

/// The items of an array, or none.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
