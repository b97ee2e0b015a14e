//! Where agents and commands run. Backends differ only in how the relay starts and how files get there.

mod channel;
pub mod docker;
mod git;
mod kubernetes;
mod local;
mod ports;
mod process;
mod variables;

use std::collections::VecDeque;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use self::channel::{Channel, Reader, Refused, Writer};
pub use self::process::{Ending, Launch, Output, Process, Ran, Shell};
use crate::env::Env;
pub use crate::gateway::Notice;
use crate::gateway::{Gateway, ca_bundle};
use crate::needs::Needs;
use crate::relay::wire::{self, Request};

/// The static relay for this machine's architecture. Empty where the build could make none.
const RELAY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/relay"));
const LARGEST_FILE: usize = 32 << 20;
const DEFAULT_MEMORY: u64 = 8 << 30;
const SERVICE_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A sealed container
    #[default]
    Docker,
    /// This machine, with nothing hidden
    Local,
    /// A sealed pod, in the cluster that kubectl would use
    Kubernetes,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone)]
pub struct Spec {
    pub kind: Kind,
    /// The run and the worker, for labels.
    pub name: String,
    /// The work tree.
    pub root: PathBuf,
    /// The work tree's git folder, or the repository's.
    pub git_dir: Option<PathBuf>,
    /// Its `runs/` becomes `$PIPE_RUNS`, and its `cache/` holds package caches, which every sandbox given it shares.
    pub state_dir: PathBuf,
    /// From `--image`. It beats `PIPE_IMAGE`, which beats the pipeline's.
    pub image: Option<String>,
    pub needs: Needs,
    pub env: Env,
    /// Files that the sandbox can neither read nor create, whether or not they exist.
    pub hidden: Vec<PathBuf>,
    /// Files and folders that it cannot change. Those outside `root` are ignored.
    pub read_only: Vec<PathBuf>,
    pub gateway: Gateway,
    pub notice: Notice,
}

/// Makes sure that sandboxes can start, building or pulling their images. An error carries its fix.
pub async fn preflight(kind: Kind, image: Option<&str>, needs: &Needs, env: &Env, notice: Notice) -> Result<()> {
    match kind {
        Kind::Docker => docker::preflight(image, needs, env, &notice).await,
        Kind::Local => {
            notice(local::warning(needs));
            Ok(())
        }
        Kind::Kubernetes => kubernetes::preflight(image, needs, env, notice).await,
    }
}

/// The image that the user chose, if any.
fn chosen_image<'a>(flag: Option<&'a str>, needs: &'a Needs, env: &'a Env) -> Option<&'a str> {
    flag.or(env.get("PIPE_IMAGE")).or(needs.sandbox.image.as_deref())
}

/// A relay that a backend has started.
struct Started {
    reader: Reader,
    writer: Writer,
    backend: Backend,
    label: String,
    /// The relay's own folder inside.
    scratch: String,
    is_root: bool,
    variables: Vec<(String, String)>,
}

enum Backend {
    Local(tokio::process::Child),
    Docker(docker::Container),
    Kubernetes(Box<kubernetes::Pod>),
}

/// The end of what a relay or service has printed, to explain why it stopped.
#[derive(Clone, Default)]
struct LastWords(Arc<Mutex<VecDeque<u8>>>);

impl LastWords {
    fn add(&self, bytes: &[u8]) {
        if let Ok(mut kept) = self.0.lock() {
            kept.extend(bytes);
            let extra = kept.len().saturating_sub(2000);
            kept.drain(..extra);
        }
    }

    fn text(&self) -> String {
        let bytes: Vec<u8> = self.0.lock().map(|kept| kept.iter().copied().collect()).unwrap_or_default();
        crate::text::plain(String::from_utf8_lossy(&bytes).trim())
    }
}

/// An `Err` from a running sandbox means that it was lost, unless `is_alive` says otherwise.
/// Dropping it ends everything inside, without waiting.
pub struct Sandbox {
    channel: Arc<Channel>,
    backend: Backend,
    label: String,
    scratch: String,
    is_root: bool,
    /// What every process gets.
    variables: Vec<(String, String)>,
    gateway: Gateway,
    gateway_url: String,
    reachable: ports::Reachable,
}

impl Sandbox {
    /// Returns once the services are ready. The caller runs the `setup` commands.
    pub async fn start(mut spec: Spec) -> Result<Self> {
        spec.root = spec.root.canonicalize().with_context(|| format!("cannot open {}", spec.root.display()))?;
        spec.state_dir = private_folder(&spec.state_dir)?;
        let last_words = LastWords::default();
        let Started { reader, writer, backend, label, scratch, is_root, variables } = match spec.kind {
            Kind::Docker => docker::start(&spec, &last_words).await?,
            Kind::Local => local::start(&spec)?,
            Kind::Kubernetes => kubernetes::start(&spec, &last_words).await?,
        };
        // Other users of this machine can reach the local sandbox's port.
        let gateway = if spec.kind == Kind::Local { spec.gateway.guarded() } else { spec.gateway.fork() };
        let reachable = ports::Reachable::default();
        let channel = Channel::new(reader, writer, ports::acceptor(gateway.clone(), reachable.clone()));
        let gateway_url = String::new();
        let mut sandbox =
            Self { channel, backend, label, scratch, is_root, variables, gateway, gateway_url, reachable };
        match sandbox.furnish(&spec, &last_words).await {
            Ok(()) => Ok(sandbox),
            Err(error) => {
                sandbox.stop().await;
                Err(error)
            }
        }
    }

    async fn furnish(&mut self, spec: &Spec, last_words: &LastWords) -> Result<()> {
        let listening = tokio::time::timeout(Duration::from_secs(60), self.listen(0, ports::GATEWAY)).await;
        let Ok(Ok(port)) = listening else {
            bail!("the sandbox ({}) did not start. {}", self.label, last_words.text())
        };
        self.gateway_url = format!("http://127.0.0.1:{port}");
        self.variables.extend(variables::proxy(spec, &self.gateway.proxy_url(port)));
        if let Some(bundle) = ca_bundle(&spec.env) {
            let (inside, failed) = (format!("{}/ca.pem", self.scratch), || format!("cannot read {}", bundle.display()));
            let mut certificates = std::fs::read(&bundle).with_context(failed)?;
            if spec.env.get("SSL_CERT_FILE").is_none() {
                // It may hold only a company's own, which must not displace the public ones.
                certificates.push(b'\n');
                certificates.extend(self.read_file("/etc/ssl/certs/ca-certificates.crt").await?.unwrap_or_default());
            }
            self.write_file(&inside, &certificates).await?;
            self.variables.extend(variables::certificates(&inside));
        }
        self.variables.extend(spec.needs.sandbox.env.clone());
        if let Backend::Docker(container) = &mut self.backend {
            container.furnish(spec, &self.channel.closed).await?;
        }
        if let Backend::Kubernetes(pod) = &self.backend { pod.furnish(self, spec).await } else { Ok(()) }
    }

    /// The backend and its image, for the user.
    pub fn label(&self) -> String {
        self.label.clone()
    }

    pub fn gateway(&self) -> &Gateway {
        &self.gateway
    }

    /// The gateway's address inside, with no slash at the end.
    pub fn gateway_url(&self) -> String {
        self.gateway_url.clone()
    }

    pub fn is_root(&self) -> bool {
        self.is_root
    }

    pub fn is_alive(&self) -> bool {
        !self.channel.closed.is_cancelled()
    }

    fn ensure_alive(&self) -> Result<()> {
        if let Backend::Docker(container) = &self.backend {
            container.check_masks(&self.channel.closed);
        }
        ensure!(self.is_alive(), "the sandbox was lost");
        Ok(())
    }

    /// A private, writable folder inside, which ends with the sandbox.
    pub fn home(&self) -> String {
        format!("{}/home", self.scratch)
    }

    /// The bytes that have crossed the channel, both ways.
    pub fn traffic(&self) -> u64 {
        self.channel.traffic.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// A file inside, of at most 32 MB, or `None` if there is no such file to read.
    pub async fn read_file(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let mut stream = self.channel.open(&Request::Read { path: path.as_bytes() });
        let mut content = Vec::new();
        loop {
            match stream.next().await {
                Ok((wire::Kind::Done, _)) => return Ok(Some(content)),
                Ok((_, bytes)) => content.extend_from_slice(&bytes),
                Err(error) if error.is::<Refused>() => return Ok(None),
                Err(error) => return Err(error),
            }
            ensure!(content.len() <= LARGEST_FILE, "{path} in the sandbox is over {} MB", LARGEST_FILE >> 20);
        }
    }

    /// Replaces a file inside, making its folders.
    pub async fn write_file(&self, path: &str, content: &[u8]) -> Result<()> {
        let mut stream = self.channel.open(&Request::Write { path: path.as_bytes() });
        if stream.sender.write(content).await.is_ok() {
            stream.sender.signal(wire::Kind::Eof, &[]);
        }
        stream.result().await.map(drop).with_context(|| format!("cannot write {path} in the sandbox"))
    }

    /// Ends every process that is left, daemons too.
    pub async fn sweep(&self) -> Result<()> {
        self.channel.call(&Request::Sweep).await.map(drop)
    }

    /// Brings the sandbox's files up to the host's. Nothing to do where the disk is shared.
    pub async fn push(&self) -> Result<()> {
        if let Backend::Kubernetes(pod) = &self.backend { pod.push(self).await } else { Ok(()) }
    }

    /// Brings the host's files up to the sandbox's. Nothing to do where the disk is shared.
    pub async fn pull(&self) -> Result<()> {
        if let Backend::Kubernetes(pod) = &self.backend { pod.pull(self).await } else { Ok(()) }
    }

    /// Returns once everything inside is gone.
    pub async fn stop(mut self) {
        self.channel.closed.cancel();
        match &mut self.backend {
            Backend::Local(relay) => drop(relay.wait().await),
            Backend::Docker(container) => container.remove().await,
            Backend::Kubernetes(pod) => pod.remove().await,
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.channel.closed.cancel();
    }
}

/// Resolves the links above a path that may not exist.
fn with_real_parent(path: &Path) -> Option<PathBuf> {
    Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

/// Makes a folder that only the user can enter, and gives its real path.
fn private_folder(path: &Path) -> Result<PathBuf> {
    crate::project::make_private(path)?;
    path.canonicalize().with_context(|| format!("cannot open {}", path.display()))
}
