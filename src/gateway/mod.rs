//! The sandbox's only way out: a proxy under the egress policy, and routes that add the keys which stay on the host.

mod egress;
pub mod json;
mod pass;
mod policy;
mod price;
mod proxy;
mod service;
mod usage;

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use reqwest::Body;
use tokio::io::{AsyncRead, AsyncWrite};

pub use egress::ca_bundle;
use egress::{Egress, Refused};
use pass::Account;
pub use pass::{Grant, Pass};
use policy::Policy;
pub use price::Tokens;
pub use service::Provider;
use service::{Credential, Service};
pub use usage::{Trouble, TroubleKind, Usage};

use crate::env::Env;
use crate::needs::{Needs, Price};
use crate::redact::Redactor;

pub type Notice = Arc<dyn Fn(String) + Send + Sync>;

/// Prints each notice to standard error, safe for a terminal.
pub fn to_stderr() -> Notice {
    Arc::new(|line| anstream::eprintln!("{}", crate::text::plain(&line)))
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Gateway {
    shared: Arc<Shared>,
    /// The open passes, by token.
    accounts: Arc<Mutex<HashMap<String, Arc<Account>>>>,
    /// What the proxy demands, where other users of the machine can reach it.
    password: Option<String>,
}

struct Shared {
    egress: Arc<Egress>,
    models: Vec<Model>,
    mcp: BTreeMap<String, Service>,
    prices: BTreeMap<String, Price>,
    /// The keys that the gateway adds.
    keys: Redactor,
}

struct Model {
    provider: Provider,
    credential: Credential,
    service: Service,
}

impl Gateway {
    pub fn new(env: &Env, needs: &Needs, allow_hosts: &[String], notice: Notice) -> Result<Self> {
        let policy = Policy::new(needs.sandbox.allow_hosts.as_deref(), allow_hosts)?;
        let mut models: Vec<Model> = Vec::new();
        for provider in Provider::ALL {
            if let Some(credential) = provider.credential(env) {
                models.push(Model { provider, service: provider.service(&credential, env)?, credential });
            }
        }
        let mut mcp: BTreeMap<String, Service> = BTreeMap::new();
        for (name, server) in &needs.mcp {
            mcp.extend(Service::mcp(name, server, env)?.map(|service| (name.clone(), service)));
        }
        let names = needs.mcp.values().filter_map(|server| Some(server.key.as_ref()?.name.as_str()));
        let names = names.chain(models.iter().map(|model| model.credential.variable));
        // A local model's stand-in key, such as `ollama`, is a word that its replies may well use.
        let keys = names.filter_map(|name| Some((name, env.get(name)?)));
        let keys = Redactor::new(keys.filter(|(_, key)| !crate::redact::is_ordinary(key)));
        let egress = Arc::new(Egress::new(policy, env, notice)?);
        let shared = Arc::new(Shared { egress, models, mcp, prices: needs.prices.clone(), keys });
        Ok(Self { shared, accounts: Arc::default(), password: None })
    }

    /// A gateway for another sandbox: no pass of one opens the other.
    pub fn fork(&self) -> Self {
        Self { shared: self.shared.clone(), accounts: Arc::default(), password: None }
    }

    /// A fork with the same policy that holds no key.
    pub fn keyless(&self) -> Self {
        let (models, mcp, prices, keys) = Default::default();
        let shared = Arc::new(Shared { egress: self.shared.egress.clone(), models, mcp, prices, keys });
        Self { shared, ..self.fork() }
    }

    /// A fork whose proxy demands a password, for a port that other users of the machine can reach.
    pub fn guarded(&self) -> Self {
        Self { password: Some(token()), ..self.fork() }
    }

    /// The value for `HTTP_PROXY`, where the gateway answers on `port`.
    pub fn proxy_url(&self, port: u16) -> String {
        let user: String = self.password.as_ref().map(|password| format!("pipe:{password}@")).unwrap_or_default();
        format!("http://{user}127.0.0.1:{port}")
    }

    /// Opens the granted routes below `url`, the gateway's address inside the sandbox.
    pub fn open(&self, url: &str, grant: Grant) -> Pass {
        let (sender, usage) = tokio::sync::watch::channel(Usage::default());
        let (token, account) = (token(), Arc::new(Account { shared: self.shared.clone(), grant, usage: sender }));
        self.accounts.lock().unwrap().insert(token.clone(), account.clone());
        Pass { gateway: self.clone(), url: format!("{url}/{token}"), token, account, usage }
    }

    /// Serves one connection from inside the sandbox.
    pub async fn serve(&self, connection: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) {
        let gateway: Self = self.clone();
        let service = hyper::service::service_fn(move |request| {
            let gateway: Self = gateway.clone();
            async move { Ok::<_, Infallible>(gateway.route(request).await.unwrap_or_else(|error| failure(&error))) }
        });
        let serving = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(connection), service);
        if let Err(error) = serving.with_upgrades().await {
            tracing::debug!("a connection to the gateway ended: {error}");
        }
    }

    async fn route(&self, request: Request<Incoming>) -> Result<Response<Body>> {
        let path: String = request.uri().path().to_owned();
        let (token, rest): (&str, &str) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
        let account: Option<Arc<Account>> = self.accounts.lock().unwrap().get(token).cloned();
        if let Some(account) = account {
            return account.serve(rest, request).await;
        }
        if request.uri().authority().is_none() {
            return Ok(answer(StatusCode::NOT_FOUND, "no step that is running has this address"));
        }
        if let Some(password) = &self.password {
            let expected: String = format!("Basic {}", BASE64_STANDARD.encode(format!("pipe:{password}")));
            if request.headers().get(PROXY_AUTHORIZATION).is_none_or(|given| given != &expected) {
                let mut reply = answer(StatusCode::PROXY_AUTHENTICATION_REQUIRED, "use the password in HTTP_PROXY");
                reply.headers_mut().insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"pipe\""));
                return Ok(reply);
            }
        }
        proxy::pass(&self.shared.egress, request).await
    }
}

fn failure(error: &anyhow::Error) -> Response<Body> {
    if error.is::<Refused>() {
        return answer(StatusCode::FORBIDDEN, &error.to_string());
    }
    answer(StatusCode::BAD_GATEWAY, &format!("pipe's gateway could not pass the request on: {error:#}"))
}

/// The gateway's own answer, in the shape that both providers give their errors.
fn answer(status: StatusCode, message: &str) -> Response<Body> {
    let body = serde_json::json!({"type": "error", "error": {"type": "gateway_error", "message": message}});
    let mut reply = Response::new(Body::from(format!("{body}\n")));
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    reply
}

/// 128 random bits, in hex.
pub fn token() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system gives random numbers");
    format!("{:032x}", u128::from_le_bytes(bytes))
}
