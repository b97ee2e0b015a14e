//! Services: containers that share the sandbox's localhost, and its processes, so that they end when it does.

use std::time::Duration;

use anyhow::Result;
use bollard::exec::StartExecResults;
use bollard::models::{ContainerCreateBody, ExecConfig, HostConfig};
use futures_util::StreamExt;
use tokio_util::sync::CancellationToken;

use super::engine::{Engine, plainly};
use crate::needs::Service;
use crate::sandbox::{DEFAULT_MEMORY, LastWords, Notice, SERVICE_PATIENCE, Spec};

pub async fn create(engine: &Engine, sandbox: &str, service: &Service, spec: &Spec) -> Result<String> {
    engine.pull(&service.image, &spec.notice).await?;
    let shared = Some(format!("container:{sandbox}"));
    let host = HostConfig {
        network_mode: shared.clone(),
        pid_mode: shared,
        // Images of databases need the usual rights to hand their files to a user of their own.
        cap_drop: Some(["NET_RAW", "MKNOD", "SYS_CHROOT", "SETFCAP"].map(String::from).into()),
        memory: Some(DEFAULT_MEMORY as i64),
        ..Default::default()
    };
    let env = Some(service.env.iter().map(|(name, value)| format!("{name}={value}")).collect());
    let body =
        ContainerCreateBody { image: Some(service.image.clone()), env, host_config: Some(host), ..Default::default() };
    engine.create(&spec.name, body).await
}

/// Returns once the service is ready. If it ends later, the sandbox is `lost` with it.
pub async fn start(
    engine: &Engine,
    id: &str,
    (name, service): (&String, &Service),
    lost: &CancellationToken,
    notice: &Notice,
) -> Result<()> {
    let mut output = engine.start(id, false).await?.output;
    let said = LastWords::default();
    let heard = said.clone();
    let mut ended = tokio::spawn(async move {
        while let Some(Ok(piece)) = output.next().await {
            heard.add(piece.as_ref());
        }
    });
    let mut probe_said = String::new();
    let ready = async {
        let Some(command) = &service.ready else { return };
        while let Err(error) = probe(engine, id, command).await {
            probe_said = format!("{error:#}");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        _ = &mut ended => anyhow::bail!("the service `{name}` ended before it was ready:\n{}", said.text()),
        ready = tokio::time::timeout(SERVICE_PATIENCE, ready) => anyhow::ensure!(
            ready.is_ok(),
            "the service `{name}` was not ready after {} s; check its `ready` command, which said: {probe_said}\n{}",
            SERVICE_PATIENCE.as_secs(),
            said.text()
        ),
    }
    let (name, lost, notice) = (name.clone(), lost.clone(), notice.clone());
    tokio::spawn(async move {
        let _ = ended.await;
        if !lost.is_cancelled() {
            notice(format!("the service `{name}` ended: {}", said.text().lines().last().unwrap_or("it said nothing")));
            lost.cancel();
        }
    });
    Ok(())
}

async fn probe(engine: &Engine, id: &str, command: &str) -> Result<()> {
    let cmd = Some(["sh", "-c", command].map(String::from).into());
    let config = ExecConfig { cmd, attach_stdout: Some(true), attach_stderr: Some(true), ..Default::default() };
    let exec = engine.docker.create_exec(id, config).await.map_err(plainly)?.id;
    let said = LastWords::default();
    if let StartExecResults::Attached { mut output, .. } = engine.docker.start_exec(&exec, None).await? {
        while let Some(Ok(piece)) = output.next().await {
            said.add(piece.as_ref());
        }
    }
    anyhow::ensure!(engine.docker.inspect_exec(&exec).await?.exit_code == Some(0), "{}", said.text());
    Ok(())
}
