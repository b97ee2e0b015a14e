//! One attempt's right to use the keys: a random path at the gateway, with a budget and a meter.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, HeaderMap, HeaderValue};
use hyper::{Request, Response, StatusCode};
use reqwest::{Body, Client};
use serde_json::Value;
use tokio::sync::watch;
use url::Url;

use super::json::Objects;
use super::price::{self, Tokens};
use super::service::{Provider, Service};
use super::usage::{Trouble, TroubleKind, Usage};
use super::{Gateway, Model, Shared, answer, proxy};
use crate::text;

/// What an attempt may use.
#[derive(Clone)]
pub struct Grant {
    pub providers: Vec<Provider>,
    pub mcp: Vec<String>,
    /// No request is let through once this is spent.
    pub budget_usd: f64,
    /// The limit on turns, for an agent that has none of its own.
    pub max_replies: Option<u32>,
}

/// The routes close when this is dropped.
pub struct Pass {
    pub(super) gateway: Gateway,
    pub(super) token: String,
    pub(super) account: Arc<Account>,
    /// The gateway's address inside the sandbox, with the token.
    pub url: String,
    pub usage: watch::Receiver<Usage>,
}

impl Pass {
    /// Base URLs and placeholder keys, for the agent's environment.
    pub fn variables(&self) -> Vec<(String, String)> {
        let pairs = self.account.models().flat_map(|Model { provider, credential, .. }| {
            let base = (provider.base_variable().into(), format!("{}/{}", self.url, provider.mount()));
            [base, (credential.variable.into(), credential.placeholder.into())]
        });
        pairs.collect()
    }

    /// The granted tool servers that have their key. Each answers at `URL/mcp/NAME`.
    pub fn mcp(&self) -> impl Iterator<Item = &str> {
        self.account.grant.mcp.iter().filter(|name| self.account.shared.mcp.contains_key(*name)).map(String::as_str)
    }

    /// The variable that holds the first granted provider's key.
    pub fn key_variable(&self) -> Option<&'static str> {
        self.account.models().next().map(|model| model.credential.variable)
    }

    pub fn cost(&self, tokens: &Tokens) -> Option<f64> {
        let price = price::configured(&tokens.model, &self.account.shared.prices).or(price::listed(&tokens.model));
        price.map(|price| tokens.cost(price))
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.gateway.accounts.lock().unwrap().remove(&self.token);
    }
}

pub(super) struct Account {
    pub shared: Arc<Shared>,
    pub grant: Grant,
    pub usage: watch::Sender<Usage>,
}

impl Account {
    fn models(&self) -> impl Iterator<Item = &Model> {
        self.shared.models.iter().filter(|model| self.grant.providers.contains(&model.provider))
    }

    fn used_up(&self) -> Option<(TroubleKind, &'static str)> {
        let usage = self.usage.borrow();
        if usage.spent_usd >= self.grant.budget_usd {
            return Some((TroubleKind::OverBudget, "the cost limit is reached"));
        }
        let spent: bool = self.grant.max_replies.is_some_and(|most| usage.answered >= most.into());
        spent.then_some((TroubleKind::OverTurns, "the role's `max_turns` is reached"))
    }

    /// `path` is what follows the token.
    pub async fn serve(self: Arc<Self>, path: &str, request: Request<Incoming>) -> Result<Response<Body>> {
        let granted = path.strip_prefix("mcp/").filter(|name| self.grant.mcp.iter().any(|granted| granted == name));
        if let Some(server) = granted.and_then(|name| self.shared.mcp.get(name)) {
            let client: Client = self.shared.egress.client(&server.url).await?;
            return Ok(self.redacted(send(&client, server, server.url.clone(), request).await?, |_| {}));
        }
        let route = self.models().find_map(|model| {
            let path: &str = path.strip_prefix(model.provider.mount())?;
            Some((model, path, model.provider.charges(request.method(), path)?))
        });
        let Some((model, path, charges)) = route else {
            return Ok(answer(StatusCode::NOT_FOUND, "pipe's gateway serves only the model API and the role's tools"));
        };
        let mut url: Url = model.service.url.clone();
        url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        url.set_query(request.uri().query());
        let reply =
            async { send(&self.shared.egress.trusted_client(&url)?, &model.service, url.clone(), request).await };
        if !charges {
            return Ok(self.redacted(reply.await?, |_| {}));
        }
        let mut meter = Meter::new(self.clone(), model.credential.variable);
        if let Some((kind, message)) = self.used_up() {
            meter.trouble(kind, message);
            return Ok(answer(StatusCode::PAYMENT_REQUIRED, message));
        }
        let origin: String = url.origin().ascii_serialization();
        let failed = |error: &anyhow::Error| format!("cannot reach {origin}: {}", error.root_cause());
        let reply = reply.await.inspect_err(|error| meter.trouble(TroubleKind::Passing, &failed(error)))?;
        meter.begin(&reply);
        let mut objects = Objects::default();
        Ok(self.redacted(reply, move |bytes| objects.push(bytes, |event| meter.read(&event))))
    }

    /// A service may quote the key that it was sent.
    fn redacted(&self, reply: Response<Body>, mut watch: impl FnMut(&[u8]) + Send + 'static) -> Response<Body> {
        let (mut head, body) = reply.into_parts();
        let is_clean = |value: &HeaderValue| matches!(self.shared.keys.find(value.as_bytes()), Ok(None));
        let clean = head.headers.iter().filter(|(name, value)| *name != CONTENT_LENGTH && is_clean(value));
        head.headers = clean.map(|(name, value)| (name.clone(), value.clone())).collect();
        head.extensions.clear();
        let mut redacting = self.shared.keys.stream();
        let chunks = body.into_data_stream().map(Some).chain(stream::iter([None])).map(move |chunk| match chunk {
            Some(chunk) => chunk.inspect(|chunk| watch(chunk)).map(|chunk| Bytes::from(redacting.push(&chunk))),
            None => Ok(redacting.finish().into()),
        });
        Response::from_parts(head, Body::wrap_stream(chunks))
    }
}

async fn send(client: &Client, service: &Service, url: Url, mut request: Request<Incoming>) -> Result<Response<Body>> {
    let headers: &mut HeaderMap = request.headers_mut();
    headers.remove(AUTHORIZATION);
    headers.remove("x-api-key");
    headers.extend(service.key.clone());
    // A compressed reply could be neither counted nor redacted.
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let reply: Response<Body> = proxy::send(client, url, request).await?;
    let is_plain: bool = reply.headers().get(CONTENT_ENCODING).is_none_or(|encoding| encoding == "identity");
    anyhow::ensure!(is_plain, "the reply is compressed, though it was asked not to be");
    Ok(reply)
}

/// Counts one reply as it passes, so that an agent which is killed has still paid.
struct Meter {
    account: Arc<Account>,
    variable: &'static str,
    status: StatusCode,
    headers: HeaderMap,
    tokens: Tokens,
    counted_usd: f64,
    /// Told when the reply ends, so that nobody acts on half of it.
    trouble: Option<Trouble>,
}

impl Meter {
    fn new(account: Arc<Account>, variable: &'static str) -> Self {
        account.usage.send_modify(|usage| usage.requests += 1);
        let (status, headers, tokens) = Default::default();
        Self { account, variable, status, headers, tokens, counted_usd: 0.0, trouble: None }
    }

    fn begin(&mut self, reply: &Response<Body>) {
        (self.status, self.headers) = (reply.status(), reply.headers().clone());
        if !self.status.is_success() {
            return self.error(&Value::Null);
        }
        self.account.usage.send_modify(|usage| (usage.answered, usage.trouble) = (usage.answered + 1, None));
    }

    fn read(&mut self, event: &Value) {
        if let Some(error) = event.get("response").unwrap_or(event).get("error").filter(|error| error.is_object()) {
            self.error(error);
        }
        if !self.tokens.read(event) {
            return;
        }
        let (shared, model): (&Shared, &str) = (&self.account.shared, &self.tokens.model);
        let configured = price::configured(model, &shared.prices);
        let Some(price) = configured.or(price::listed(model)) else {
            let model: String = text::plain(model);
            let advice = format!("add [prices.\"{model}\"] to the pipeline, so that the cost limit sees every attempt");
            shared.egress.notice_once(format!("pipe knows no price for `{model}`; {advice}"));
            return self.account.usage.send_modify(|usage| usage.unpriced = true);
        };
        let cost: f64 = self.tokens.cost(price);
        let more: f64 = cost - std::mem::replace(&mut self.counted_usd, cost);
        self.account.usage.send_modify(|usage| {
            usage.spent_usd += more;
            usage.priced += 1;
            usage.configured |= configured.is_some();
        });
    }

    fn error(&mut self, error: &Value) {
        let kind = TroubleKind::of(self.status.as_u16(), &self.headers, error, jiff::Timestamp::now());
        let said: String = error["message"].as_str().map(|message| format!(": {message}")).unwrap_or_default();
        self.trouble(kind, &format!("the model's server answered {}{said}", self.status.as_u16()));
    }

    fn trouble(&mut self, kind: TroubleKind, message: &str) {
        let message: String = text::clip(&self.account.shared.keys.text(message), 500);
        self.trouble = Some(Trouble { kind, variable: self.variable, message });
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if let Some(trouble) = self.trouble.take() {
            self.account.usage.send_modify(|usage| usage.trouble = Some(trouble));
        }
    }
}
