//! The connection to Docker, and what every container needs from it.

use std::collections::HashMap;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bollard::Docker;
use bollard::container::AttachContainerResults;
use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, HealthConfig, HostConfigLogConfig};
use bollard::query_parameters::{
    AttachContainerOptions, DownloadFromContainerOptions, ListContainersOptions, RemoveContainerOptions,
};
use futures_util::TryStreamExt;

use crate::env::Env;

const LABEL: &str = "pipe.sandbox";

#[derive(Clone)]
pub struct Engine {
    pub docker: Docker,
    pub version: String,
    /// Root in a container is the host's user.
    pub rootless: bool,
    /// The engine shifts user ids, which would make the project's files another's.
    pub remaps_users: bool,
}

pub fn is_missing(error: &Error) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code: 404, .. })
}

/// Docker's own words, without its status code.
pub fn plainly(error: Error) -> anyhow::Error {
    match error {
        Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
            anyhow!(message.trim().to_owned())
        }
        error => error.into(),
    }
}

impl Engine {
    pub async fn connect(env: &Env) -> Result<Self> {
        let connecting = async {
            let docker =
                env.get("DOCKER_HOST").map_or_else(Docker::connect_with_defaults, Docker::connect_with_host)?;
            let docker = docker.negotiate_version().await?;
            anyhow::Ok((docker.info().await?, docker))
        };
        let answer = tokio::time::timeout(Duration::from_secs(60), connecting).await.unwrap_or_else(|e| Err(e.into()));
        let (info, docker) = answer.map_err(|error| {
            let fix = match format!("{error:#}").contains("Permission denied") {
                true => "Join the group `docker` (sudo usermod -aG docker $USER) and log in again",
                false => "Start it, or install it from https://docs.docker.com/get-docker/",
            };
            anyhow!(
                "Docker does not answer ({}). {fix}; or pass --sandbox local to run with no isolation",
                error.root_cause()
            )
        })?;
        ensure!(info.os_type.as_deref() != Some("windows"), "Docker runs Windows containers; switch it to Linux ones");
        let has = |option: &str| info.security_options.iter().flatten().any(|found| found.contains(option));
        let (rootless, remaps_users) = (has("name=rootless"), has("name=userns"));
        Ok(Self { docker, version: info.server_version.unwrap_or_default(), rootless, remaps_users })
    }

    /// A container that gains no privileges, keeps no log, and is removed when it ends.
    pub async fn create(&self, label: &str, mut body: ContainerCreateBody) -> Result<String> {
        body.labels = Some(HashMap::from([(LABEL.into(), label.into())]));
        body.healthcheck = Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() });
        let host = body.host_config.get_or_insert_default();
        host.auto_remove = Some(true);
        host.pids_limit = Some(4096);
        // With SELinux's labels on, the project could be read only by relabelling the user's files.
        host.security_opt = Some(vec!["no-new-privileges".into(), "label=disable".into()]);
        host.log_config = Some(HostConfigLogConfig { typ: Some("none".into()), config: None });
        host.userns_mode = self.remaps_users.then(|| "host".into());
        Ok(self.docker.create_container(None, body).await.map_err(plainly)?.id)
    }

    /// Attaches first, so that no output is missed and the container's input closes if the engine dies.
    pub async fn start(&self, id: &str, stdin: bool) -> Result<AttachContainerResults> {
        let options = AttachContainerOptions { stream: true, stdin, stdout: true, stderr: true, ..Default::default() };
        let attached = self.docker.attach_container(id, Some(options)).await.map_err(plainly)?;
        self.docker.start_container(id, None).await.map_err(plainly)?;
        Ok(attached)
    }

    pub async fn read_file(&self, id: &str, path: &str) -> Result<Vec<u8>> {
        let chunks = self.docker.download_from_container(id, Some(DownloadFromContainerOptions { path: path.into() }));
        let archive: Vec<u8> = chunks.try_collect::<Vec<_>>().await.map_err(plainly)?.concat();
        let mut content = Vec::new();
        tar::Archive::new(&archive[..]).entries()?.next().context("an empty archive")??.read_to_end(&mut content)?;
        Ok(content)
    }

    /// Returns once the container is gone, whoever removes it.
    pub async fn remove(&self, id: &str) {
        for _ in 0..1500 {
            let options = RemoveContainerOptions { force: true, v: true, link: false };
            match self.docker.remove_container(id, Some(options)).await {
                Err(Error::DockerResponseServerError { status_code: 409, .. }) => {}
                _ => return,
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// An engine killed between making a container and starting it leaves one that never ends.
    pub async fn remove_never_started(&self) {
        let filters = HashMap::from([("label".into(), vec![LABEL.into()]), ("status".into(), vec!["created".into()])]);
        let options = ListContainersOptions { all: true, filters: Some(filters), ..Default::default() };
        let long_ago = jiff::Timestamp::now().as_second() - 600;
        for container in self.docker.list_containers(Some(options)).await.unwrap_or_default() {
            if let Some(id) = container.id.filter(|_| container.created.is_some_and(|created| created < long_ago)) {
                self.remove(&id).await;
            }
        }
    }
}

/// A tar archive in memory. A name that ends in a slash is a folder.
#[derive(Default)]
pub struct Archive(Vec<(tar::Header, String, Vec<u8>)>);

impl Archive {
    pub fn add(&mut self, name: &str, content: &[u8], mode: u32, (uid, gid): (u32, u32)) {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(if name.ends_with('/') { tar::EntryType::Directory } else { tar::EntryType::Regular });
        header.set_size(content.len() as u64);
        header.set_mode(mode);
        header.set_uid(uid.into());
        header.set_gid(gid.into());
        self.0.push((header, name.trim_start_matches('/').into(), content.into()));
    }

    pub fn bytes(self) -> Result<bytes::Bytes> {
        let mut builder = tar::Builder::new(Vec::new());
        for (mut header, name, content) in self.0 {
            builder.append_data(&mut header, name, &content[..])?;
        }
        Ok(builder.into_inner()?.into())
    }
}
