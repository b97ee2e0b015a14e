//! A sandbox as a pod. It shares no disk with the engine, so files cross the relay's channel too.

mod cluster;
mod manifest;
mod rules;
mod transfer;

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use kube::api::{AttachParams, AttachedProcess};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::cluster::Cluster;
use self::transfer::{Head, Transfer};
use super::channel::{Channel, Reader, Writer};
use super::variables::{self, PROJECT, SCRATCH};
use super::{Backend, Kind, LastWords, Notice, RELAY, Sandbox, Shell, Spec, Started, chosen_image, docker, git};
use crate::env::Env;
use crate::gateway::Gateway;
use crate::needs::Needs;
use crate::relay::wire::{self, Request};

/// The Job's deadline is kept this far ahead, so that a pod ends even if the engine's machine vanishes.
const LEASE: Duration = Duration::from_secs(180);
/// Work comes back this often while a step runs, so that a lost pod loses little of it.
const SAVE_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Pod {
    address: String,
    transfer: Arc<Mutex<Transfer>>,
    job: Job,
    _connection: AttachedProcess,
}

/// Keeps a Job alive, and deletes it when dropped.
struct Job {
    cluster: Cluster,
    name: String,
    over: DropGuard,
    keeper: JoinHandle<()>,
}

impl Job {
    async fn create(cluster: Cluster, spec: &Spec, image: &str) -> Result<Self> {
        let (name, start) = (cluster.create(manifest::job(spec, image, LEASE.as_secs())).await?, Instant::now());
        let over = CancellationToken::new();
        let (api, job, ended) = (cluster.clone(), name.clone(), over.clone());
        let keeper = tokio::spawn(async move {
            let renew = async {
                loop {
                    tokio::time::sleep(LEASE / 6).await;
                    api.set_deadline(&job, start.elapsed() + LEASE).await;
                }
            };
            ended.run_until_cancelled(renew).await;
            api.delete(&job).await;
        });
        Ok(Self { cluster, name, over: over.drop_guard(), keeper })
    }

    async fn delete(&mut self) {
        self.over.token().cancel();
        let _ = (&mut self.keeper).await;
    }
}

/// Starts two pods, to learn that pods can start and whether one can reach the other.
pub(super) async fn preflight(image: Option<&str>, needs: &Needs, env: &Env, notice: Notice) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let first = Spec {
        kind: Kind::Kubernetes,
        name: "preflight".into(),
        root: folder.path().into(),
        git_dir: None,
        state_dir: folder.path().join("state"),
        image: chosen_image(image, needs, env).map(String::from),
        needs: needs.clone(),
        env: env.clone(),
        hidden: Vec::new(),
        read_only: Vec::new(),
        gateway: Gateway::new(&Env::default(), &Needs::default(), &[], notice.clone())?,
        notice: notice.clone(),
    };
    let mut second = Spec { needs: Needs::default(), notice: Arc::new(drop), ..first.clone() };
    (second.needs.sandbox.cpus, second.needs.sandbox.memory_bytes) = (needs.sandbox.cpus, needs.sandbox.memory_bytes);
    let (first, second) = tokio::join!(Sandbox::start(first), Sandbox::start(second));
    let reaches = match (&first, &second) {
        (Ok(first), Ok(second)) => reaches(first, second).await,
        _ => Err(anyhow!("it has no room for a second pod")),
    };
    let stop = async |sandbox: Result<Sandbox>| {
        sandbox?.stop().await;
        anyhow::Ok(())
    };
    tokio::join!(stop(first), stop(second)).0?;
    match reaches {
        Ok(false) => {}
        Ok(true) => {
            notice("this cluster does not enforce network policies: agents can reach whatever its pods can".into())
        }
        Err(error) => notice(format!("cannot tell whether this cluster enforces network policies: {error:#}")),
    }
    Ok(())
}

async fn reaches(from: &Sandbox, to: &Sandbox) -> Result<bool> {
    let Backend::Kubernetes(pod) = &to.backend else { bail!("not a pod") };
    let address = std::net::SocketAddr::new(pod.address.parse()?, 0).to_string();
    let door = to.channel.call(&Request::Door { address: address.as_bytes() }).await?;
    Ok(from.channel.call(&Request::Knock { address: &door }).await?[..] == [1])
}

pub(super) async fn start(spec: &Spec, last_words: &LastWords) -> Result<Started> {
    let image = chosen_image(spec.image.as_deref(), &spec.needs, &spec.env).context(
        "a cluster needs an image that it can pull: build docker/Dockerfile, push it, and name it with --image or PIPE_IMAGE",
    )?;
    let patience = spec.env.get("PIPE_KUBERNETES_WAIT").unwrap_or("300");
    let patience =
        patience.parse().map_err(|_| anyhow!("PIPE_KUBERNETES_WAIT is `{patience}`; set it to a number of seconds"))?;
    let transfer = Arc::new(Mutex::new(Transfer::new(spec)?));
    let (relay, cluster) = (relay(spec).await?, Cluster::connect(&spec.env).await?);
    let mut job = Job::create(cluster.clone(), spec, image).await?;
    let connecting = async {
        let pod = cluster.running_pod(&job.name, Duration::from_secs(patience), &spec.notice).await?;
        let connecting = connect(&cluster, pod.metadata.name.as_deref().unwrap_or_default(), &relay, last_words);
        let connected =
            tokio::time::timeout(Duration::from_secs(120), connecting).await.context("the pod does not answer")?;
        anyhow::Ok((connected?, pod.status.and_then(|status| status.pod_ip).unwrap_or_default()))
    };
    let ((reader, writer, _connection), address) = match connecting.await {
        Ok(connected) => connected,
        Err(error) => {
            job.delete().await;
            return Err(error);
        }
    };
    Ok(Started {
        reader,
        writer,
        backend: Backend::Kubernetes(Box::new(Pod { address, transfer, job, _connection })),
        label: format!("kubernetes, {}, {image}", cluster.namespace),
        scratch: SCRATCH.into(),
        is_root: false,
        variables: variables::sealed(),
    })
}

async fn relay(spec: &Spec) -> Result<Cow<'static, [u8]>> {
    let architecture = manifest::architecture(spec);
    if !RELAY.is_empty() && architecture == docker::own_architecture() {
        return Ok(RELAY.into());
    }
    let built = async { docker::Engine::connect(&spec.env).await?.relay(architecture, &spec.env, &spec.notice).await };
    built.await.with_context(|| format!("pipe needs Docker to build its relay for linux/{architecture}"))
}

async fn connect(
    cluster: &Cluster,
    pod: &str,
    relay: &[u8],
    last_words: &LastWords,
) -> Result<(Reader, Writer, AttachedProcess)> {
    let params = AttachParams::default().container(manifest::CONTAINER).stdin(true);
    let params = params.max_stdin_buf_size(wire::WINDOW).max_stdout_buf_size(wire::WINDOW);
    let exec = cluster.pods().exec(pod, manifest::bootstrap(relay.len()), &params).await;
    let mut exec =
        exec.map_err(|error| anyhow!("cannot enter the pod ({error}); pipe needs `get` and `create` on pods/exec"))?;
    let ((mut input, mut output), mut errors) =
        exec.stdin().zip(exec.stdout()).zip(exec.stderr()).context("the pod has no streams")?;
    let heard = last_words.clone();
    tokio::spawn(async move {
        let mut buffer = [0; 1024];
        while let Ok(count @ 1..) = errors.read(&mut buffer).await {
            heard.add(&buffer[..count]);
        }
    });
    let sent = tokio::try_join!(input.write_all(relay), output.read_u8());
    sent.map_err(|_| {
        anyhow!(
            "the relay did not start in the pod, whose image needs sh, head, chmod, mkdir and mkfifo. {}",
            last_words.text()
        )
    })?;
    Ok((Box::new(output), Box::new(input), exec))
}

async fn transfer<T: Send + 'static>(
    transfer: &Arc<Mutex<Transfer>>,
    channel: &Arc<Channel>,
    work: fn(&mut Transfer, &Arc<Channel>) -> Result<T>,
) -> Result<T> {
    let (transfer, channel) = (transfer.clone(), channel.clone());
    tokio::task::spawn_blocking(move || {
        // After a failure the two ends no longer agree on what has crossed.
        work(&mut transfer.lock().unwrap_or_else(PoisonError::into_inner), &channel)
            .inspect_err(|_| channel.closed.cancel())
    })
    .await?
}

impl Pod {
    pub async fn furnish(&self, sandbox: &Sandbox, spec: &Spec) -> Result<()> {
        if spec.git_dir.is_some() {
            sandbox.write_file(&format!("{PROJECT}/.git/config"), git::PLAIN_CONFIG.as_bytes()).await?;
        }
        self.push(sandbox).await?;
        let (files, channel, saves) = (self.transfer.clone(), sandbox.channel.clone(), spec.git_dir.is_some());
        let (cluster, job, over) = (self.job.cluster.clone(), self.job.name.clone(), self.job.over.token().clone());
        let notice = spec.notice.clone();
        tokio::spawn(over.run_until_cancelled_owned(async move {
            while channel.closed.run_until_cancelled(tokio::time::sleep(SAVE_EVERY)).await.is_some() {
                if saves && let Err(error) = transfer(&files, &channel, Transfer::pull).await {
                    return notice(format!("cannot bring the pod's work back: {error:#}"));
                }
            }
            notice(format!("the pod of {job} was lost: {}", cluster.why_lost(&job).await));
        }));
        Ok(())
    }

    pub async fn push(&self, sandbox: &Sandbox) -> Result<()> {
        let moved = transfer(&self.transfer, &sandbox.channel, Transfer::push).await;
        let Some(Head { branch, commit }) = moved.context("cannot send the project to the pod")? else { return Ok(()) };
        let head = branch.map_or(format!("{commit}\n"), |branch| format!("ref: {branch}\n"));
        sandbox.write_file(&format!("{PROJECT}/.git/HEAD"), head.as_bytes()).await?;
        // An image with no git has no use for an index.
        let index = Shell::new("git read-tree --reset HEAD && git update-index -q --refresh");
        let index = Shell { timeout: Duration::from_secs(300), ..index };
        sandbox.run(index, &mut std::io::sink(), &CancellationToken::new()).await.map(drop)
    }

    pub async fn pull(&self, sandbox: &Sandbox) -> Result<()> {
        transfer(&self.transfer, &sandbox.channel, Transfer::pull).await.context("cannot bring the pod's work back")
    }

    pub async fn remove(&mut self) {
        self.job.delete().await;
    }
}
