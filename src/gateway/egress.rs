//! The way out: resolves a name once, judges its addresses, and dials only those, or the host's own proxy.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::select_ok;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use reqwest::{Certificate, Client};
use tokio::net::TcpStream;
use tokio_util::either::Either;
use url::Url;

use super::Notice;
use super::policy::{Policy, Refusal, Target, is_public};
use crate::env::Env;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an address has before the next one is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const MOST_NOTICES: usize = 100;
const MOST_CLIENTS: usize = 16;

/// The host's own CA file.
pub fn ca_bundle(env: &Env) -> Option<PathBuf> {
    let names = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];
    names.into_iter().filter_map(|name| env.get(name)).map(PathBuf::from).find(|path| path.is_file())
}

#[derive(Debug, thiserror::Error)]
#[error("pipe refused a connection to {0}: {1}. To allow it, pass --allow-host {0}")]
pub struct Refused(Target, Refusal);

/// Whether it speaks TLS, its target, and the addresses that it is held to.
type ClientKey = (bool, Target, Vec<SocketAddr>);

pub struct Egress {
    policy: Policy,
    proxies: Matcher,
    ca_bundle: Option<PathBuf>,
    clients: Mutex<HashMap<ClientKey, Client>>,
    noticed: Mutex<HashSet<String>>,
    notice: Notice,
}

impl Egress {
    pub fn new(policy: Policy, env: &Env, notice: Notice) -> Result<Self> {
        let get = |name: &str| env.get(name).or(env.get(&name.to_lowercase())).unwrap_or_default().to_owned();
        let proxies = Matcher::builder().all(get("ALL_PROXY")).http(get("HTTP_PROXY")).https(get("HTTPS_PROXY"));
        let proxies: Matcher = proxies.no(get("NO_PROXY")).build_strict().ok().context(
            "HTTP_PROXY, HTTPS_PROXY or ALL_PROXY is not a proxy's address; write it like http://proxy.example:3128",
        )?;
        let (clients, noticed) = Default::default();
        Ok(Self { policy, proxies, ca_bundle: ca_bundle(env), clients, noticed, notice })
    }

    pub fn notice_once(&self, message: String) {
        let mut noticed = self.noticed.lock().unwrap();
        if noticed.len() < MOST_NOTICES && noticed.insert(message.clone()) {
            (self.notice)(message);
        }
    }

    /// A client that can reach only what the policy allows of `url`'s host.
    pub async fn client(&self, url: &Url) -> Result<Client> {
        let (tls, target): (bool, Target) = endpoint(url)?;
        let addresses: Vec<SocketAddr> = self.admit(tls, &target).await?;
        self.cached((tls, target, addresses))
    }

    /// A client for an address that the user gave, which the policy does not judge.
    pub fn trusted_client(&self, url: &Url) -> Result<Client> {
        let (tls, target): (bool, Target) = endpoint(url)?;
        self.cached((tls, target, Vec::new()))
    }

    pub async fn tunnel(&self, target: &Target) -> Result<Either<TcpStream, TokioIo<hyper::upgrade::Upgraded>>> {
        let addresses: Vec<SocketAddr> = self.admit(true, target).await?;
        let connect = async {
            match self.proxy(true, target) {
                Some(proxy) => through(&proxy, target).await.map(Either::Right).context("the host's proxy failed"),
                None => dial(addresses).await.map(Either::Left),
            }
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connect).await.context("no answer")?
    }

    /// The addresses that may be dialled. Empty only if the host's proxy has to resolve the name.
    async fn admit(&self, tls: bool, target: &Target) -> Result<Vec<SocketAddr>> {
        let refuse = |refusal: Refusal| {
            let refused = Refused(target.clone(), refusal);
            self.notice_once(refused.to_string());
            anyhow!(refused)
        };
        self.policy.name(target).map_err(refuse)?;
        let mut addresses: Vec<SocketAddr> = match tokio::net::lookup_host(target.to_string()).await {
            Ok(found) => found.collect(),
            Err(error) if self.proxy(tls, target).is_none() => return Err(error.into()),
            Err(_) if is_local_name(target) && !self.policy.allows(target) => return Err(refuse(Refusal::Private)),
            Err(_) => return Ok(Vec::new()),
        };
        let found: usize = addresses.len();
        addresses.retain(|address| self.policy.address(target, address.ip(), is_own(*address)).is_ok());
        // A proxy chooses among the addresses itself, so all of them must pass.
        if addresses.is_empty() || (addresses.len() < found && self.proxy(tls, target).is_some()) {
            return Err(refuse(Refusal::Private));
        }
        addresses.sort();
        Ok(addresses)
    }

    fn proxy(&self, tls: bool, target: &Target) -> Option<Intercept> {
        if target.address().is_some_and(|address| address.is_loopback()) || target.host.to_string() == "localhost" {
            return None;
        }
        self.proxies.intercept(&format!("{}://{target}", if tls { "https" } else { "http" }).parse().ok()?)
    }

    fn cached(&self, key: ClientKey) -> Result<Client> {
        if let Some(client) = self.clients.lock().unwrap().get(&key) {
            return Ok(client.clone());
        }
        let client: Client = self.build(&key)?;
        let mut clients = self.clients.lock().unwrap();
        if clients.len() >= MOST_CLIENTS {
            clients.clear();
        }
        clients.insert(key, client.clone());
        Ok(client)
    }

    fn build(&self, (tls, target, addresses): &ClientKey) -> Result<Client> {
        let mut builder = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        builder = builder.tcp_nodelay(true).connect_timeout(CONNECT_TIMEOUT);
        if !addresses.is_empty() {
            builder = builder.resolve_to_addrs(&target.host.to_string(), addresses);
        }
        if let Some(found) = self.proxy(*tls, target) {
            let proxy = reqwest::Proxy::all(found.uri().to_string())?;
            builder =
                builder.proxy(found.basic_auth().into_iter().cloned().fold(proxy, reqwest::Proxy::custom_http_auth));
        }
        if !tls {
            // Reading the system's certificates takes longer than a request does.
            builder = builder.tls_certs_only([]);
        } else if let Some(path) = &self.ca_bundle {
            let read = || anyhow::Ok(Certificate::from_pem_bundle(&std::fs::read(path)?)?);
            builder = builder.tls_certs_merge(read().with_context(|| format!("cannot read {}", path.display()))?);
        }
        Ok(builder.build()?)
    }
}

fn endpoint(url: &Url) -> Result<(bool, Target)> {
    ensure!(matches!(url.scheme(), "http" | "https"), "only http and https are served");
    let target = url.host_str().zip(url.port_or_known_default()).and_then(|(host, port)| Target::new(host, port));
    let target: Target = target.context("the address has no valid host")?;
    // The client looks the URL's own name up, which must be the one that was judged.
    ensure!(url.domain().is_none_or(|name| name == target.host.to_string()), "leave out the dot after the host");
    Ok((url.scheme() == "https", target))
}

fn is_local_name(target: &Target) -> bool {
    let name: String = target.host.to_string();
    name.rsplit_once('.').is_none_or(|(_, last)| matches!(last, "localhost" | "local" | "internal" | "lan" | "arpa"))
}

/// Asks the routing table whether a public address is this machine's own. No packet is sent.
fn is_own(address: SocketAddr) -> bool {
    let ip: IpAddr = address.ip().to_canonical();
    let any: IpAddr = if ip.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let source = || {
        let socket = UdpSocket::bind((any, 0))?;
        socket.connect((ip, address.port()))?;
        socket.local_addr()
    };
    is_public(ip) && source().is_ok_and(|source| source.ip() == ip)
}

async fn dial(addresses: Vec<SocketAddr>) -> Result<TcpStream> {
    ensure!(!addresses.is_empty(), "the name has no address");
    let tries = addresses.into_iter().zip(0..).map(|(address, place): (SocketAddr, u32)| {
        Box::pin(async move {
            if place > 0 {
                tokio::time::sleep(HEAD_START * place).await;
            }
            TcpStream::connect(address).await
        })
    });
    let (stream, _): (TcpStream, _) = select_ok(tries).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn through(proxy: &Intercept, target: &Target) -> Result<TokioIo<hyper::upgrade::Upgraded>> {
    let (Some("http"), Some(host)) = (proxy.uri().scheme_str(), proxy.uri().host()) else {
        bail!("only an http:// proxy is supported")
    };
    let addresses = tokio::net::lookup_host(format!("{host}:{}", proxy.uri().port_u16().unwrap_or(80))).await?;
    let stream = TokioIo::new(dial(addresses.collect()).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection.with_upgrades());
    let mut request = hyper::Request::connect(target.to_string()).header(HOST, target.to_string());
    if let Some(credentials) = proxy.basic_auth() {
        request = request.header(PROXY_AUTHORIZATION, credentials);
    }
    let reply = sender.send_request(request.body(String::new())?).await?;
    ensure!(reply.status().is_success(), "it answered {}", reply.status());
    Ok(TokioIo::new(hyper::upgrade::on(reply).await?))
}
