//! The default sandbox: a container with no network, whose only way out is the relay's standard streams.

mod engine;
mod image;
mod mounts;
mod services;

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use bollard::container::{AttachContainerResults, LogOutput};
use bollard::models::{ContainerCreateBody, HostConfig};
use bollard::query_parameters::UploadToContainerOptions;
use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

pub use self::engine::Engine;
use self::engine::{Archive, plainly};
pub use self::image::{default_image, own_architecture};
use self::mounts::{Mounts, Placeholder};
use super::variables::{self, PROJECT, SCRATCH};
use super::{Backend, DEFAULT_MEMORY, LastWords, Notice, Spec, Started, chosen_image};
use crate::env::Env;
use crate::needs::Needs;

const RELAY_INSIDE: &str = "/pipe/relay";

pub(super) struct Container {
    engine: Engine,
    id: String,
    services: Vec<String>,
    masks: Masks,
    placeholders: Vec<Placeholder>,
}

pub(super) async fn preflight(image: Option<&str>, needs: &Needs, env: &Env, notice: &Notice) -> Result<()> {
    let engine = Engine::connect(env).await?;
    engine.remove_never_started().await;
    engine.sandbox_image(chosen_image(image, needs, env), env, notice).await?;
    for (name, service) in &needs.services {
        engine.pull(&service.image, notice).await.with_context(|| format!("the service `{name}` cannot start"))?;
    }
    Ok(())
}

pub(super) async fn start(spec: &Spec, last_words: &LastWords) -> Result<Started> {
    let engine = Engine::connect(&spec.env).await?;
    let chosen = chosen_image(spec.image.as_deref(), &spec.needs, &spec.env);
    let (image, relay) = engine.sandbox_image(chosen, &spec.env, &spec.notice).await?;
    let user = match engine.rootless {
        true => (0, 0),
        false => (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()),
    };
    let mounts = Mounts::plan(spec)?;
    let failed = || format!("cannot start a container of `{image}`");
    let id = engine.create(&spec.name, body(spec, &image, user, &mounts)?).await.with_context(failed)?;
    let masks = Masks { files: mounts.masked, notice: spec.notice.clone() };
    let mut container = Container { engine, id, services: Vec::new(), masks, placeholders: mounts.placeholders };
    let AttachContainerResults { output, input } = match container.start(&relay, user).await {
        Ok(attached) => attached,
        Err(error) => {
            container.remove().await;
            return Err(error.context(failed()));
        }
    };
    let last_words = last_words.clone();
    let output = output.map_err(std::io::Error::other).map(move |piece| match piece? {
        LogOutput::StdOut { message } => std::io::Result::Ok(message),
        other => {
            last_words.add(other.as_ref());
            Ok(Bytes::new())
        }
    });
    Ok(Started {
        reader: Box::new(StreamReader::new(output)),
        writer: Box::new(input),
        backend: Backend::Docker(container),
        label: format!("docker, {image}"),
        scratch: SCRATCH.into(),
        is_root: user.0 == 0,
        variables: variables::sealed(),
    })
}

fn body(spec: &Spec, image: &str, (uid, gid): (u32, u32), mounts: &Mounts) -> Result<ContainerCreateBody> {
    let strings = |items: &[&str]| Some(items.iter().map(|item| item.to_string()).collect::<Vec<String>>());
    let memory = Some(spec.needs.sandbox.memory_bytes.unwrap_or(DEFAULT_MEMORY).min(i64::MAX as u64) as i64);
    // Root with no rights could not write in a project that another user owns.
    let is_guest = rustix::process::geteuid().is_root() && spec.root.metadata()?.uid() != 0;
    let host = HostConfig {
        mounts: Some(mounts.list()),
        network_mode: Some("none".into()),
        extra_hosts: strings(&["sandbox:127.0.0.1"]),
        cap_drop: strings(&["ALL"]),
        cap_add: strings(&["DAC_OVERRIDE", "FOWNER"]).filter(|_| is_guest),
        memory,
        memory_swap: memory,
        // A quota, unlike `NanoCpus`, may exceed what the machine has.
        cpu_quota: spec.needs.sandbox.cpus.map(|cpus| ((cpus * 100_000.0) as i64).max(1000)),
        shm_size: Some(1 << 30),
        init: Some(false),
        ..Default::default()
    };
    Ok(ContainerCreateBody {
        image: Some(image.into()),
        entrypoint: strings(&[RELAY_INSIDE]),
        cmd: strings(&["__relay", "attend", SCRATCH]),
        working_dir: Some(PROJECT.into()),
        hostname: Some("sandbox".into()),
        user: Some(format!("{uid}:{gid}")),
        open_stdin: Some(true),
        stdin_once: Some(true),
        attach_stdin: Some(true),
        host_config: Some(host),
        ..Default::default()
    })
}

impl Container {
    async fn start(&self, relay: &[u8], user @ (uid, gid): (u32, u32)) -> Result<AttachContainerResults> {
        let mut files = Archive::default();
        files.add(RELAY_INSIDE, relay, 0o755, (0, 0));
        files.add(&format!("{SCRATCH}/"), b"", 0o700, user);
        if uid != 0 {
            // Node, git and ssh fail for a user that the image does not know.
            let passwd = self.engine.read_file(&self.id, "/etc/passwd").await.unwrap_or_default();
            let passwd = format!(
                "{}\npipe:x:{uid}:{gid}::{SCRATCH}/home:/bin/sh\n",
                String::from_utf8_lossy(&passwd).trim_end()
            );
            files.add("/etc/passwd", passwd.trim_start().as_bytes(), 0o644, (0, 0));
        }
        let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
        let files = bollard::body_full(files.bytes()?);
        self.engine.docker.upload_to_container(&self.id, Some(options), files).await.map_err(plainly)?;
        self.engine.start(&self.id, true).await
    }

    /// Starts what needs the running container.
    pub async fn furnish(&mut self, spec: &Spec, lost: &CancellationToken) -> Result<()> {
        if !self.masks.files.is_empty() {
            tokio::spawn(self.masks.clone().watch(lost.clone()));
        }
        for service in spec.needs.services.values() {
            self.services.push(services::create(&self.engine, &self.id, service, spec).await?);
        }
        let services = self.services.iter().zip(&spec.needs.services);
        try_join_all(services.map(|(id, service)| services::start(&self.engine, id, service, lost, &spec.notice)))
            .await?;
        Ok(())
    }

    pub fn check_masks(&self, lost: &CancellationToken) {
        self.masks.check(lost);
    }

    pub async fn remove(&mut self) {
        futures_util::future::join_all(self.services.iter().chain([&self.id]).map(|id| self.engine.remove(id))).await;
        for placeholder in self.placeholders.drain(..) {
            placeholder.remove().await;
        }
    }
}

/// An editor that saves a hidden file by replacing it would show it to the container, which therefore ends.
#[derive(Clone)]
struct Masks {
    files: Vec<(PathBuf, u64)>,
    notice: Notice,
}

impl Masks {
    fn check(&self, lost: &CancellationToken) {
        let replaced = self.files.iter().find(|(path, inode)| mounts::inode(path) != Some(*inode));
        if let Some((path, _)) = replaced.filter(|_| !lost.is_cancelled()) {
            lost.cancel();
            (self.notice)(format!("{} was replaced, so the sandbox ends to keep it hidden", path.display()));
        }
    }

    async fn watch(self, lost: CancellationToken) {
        while lost.run_until_cancelled(tokio::time::sleep(Duration::from_millis(100))).await.is_some() {
            self.check(&lost);
        }
    }
}
