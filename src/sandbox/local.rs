//! The sandbox that is no sandbox: a relay on this machine, with few of its variables.

use std::io;
use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::process::{Child, Command};

use super::{Backend, Spec, Started, private_folder};
use crate::needs::Needs;
use crate::text;

pub fn warning(needs: &Needs) -> String {
    let mut warning = "the local sandbox cannot hide this machine's files or network from the agent".to_owned();
    if !needs.services.is_empty() {
        warning += &format!(", and starts no services: run {} yourself", text::list(needs.services.keys(), "and"));
    }
    warning
}

pub fn start(spec: &Spec) -> Result<Started> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new()
        .prefix("pipe-")
        .permissions(private)
        .tempdir()
        .context("cannot make a temporary folder")?;
    let scratch = folder.path().canonicalize()?.to_string_lossy().into_owned();
    let mut relay = start_relay(|command| {
        command.args(["attend", &scratch]).current_dir(&spec.root).stdout(Stdio::piped());
    })
    .context("cannot start the local sandbox")?;
    // The relay removes it, also when the engine is killed.
    let _ = folder.keep();

    let is_passed = |name: &str| ["PATH", "HOME", "LANG", "LANGUAGE"].contains(&name) || name.starts_with("LC_");
    let host = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut variables: Vec<(String, String)> = host.filter(|(name, _)| is_passed(name)).collect();
    variables.extend(["PATH", "HOME"].into_iter().filter_map(|name| Some((name.into(), spec.env.get(name)?.into()))));
    variables.push(("PIPE_RUNS".into(), private_folder(&spec.state_dir.join("runs"))?.to_string_lossy().into()));
    Ok(Started {
        reader: Box::new(relay.stdout.take().context("the relay has no output")?),
        writer: Box::new(relay.stdin.take().context("the relay has no input")?),
        backend: Backend::Local(relay),
        label: "local".into(),
        scratch,
        is_root: rustix::process::geteuid().is_root(),
        variables,
    })
}

/// Starts a relay on this machine, out of the terminal's reach, that lives until its input closes.
pub fn start_relay(configure: impl Fn(&mut Command)) -> io::Result<Child> {
    let start = |program: &std::path::Path| {
        let mut command = Command::new(program);
        command
            .arg0("pipe")
            .arg("__relay")
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        configure(&mut command);
        command.spawn()
    };
    // The small static relay starts and forks faster than the whole engine.
    #[cfg(target_os = "linux")]
    if let Some(Ok(relay)) = RELAY_IN_MEMORY.as_ref().map(|file| start(&descriptor_path(file))) {
        return Ok(relay);
    }
    start(&std::env::current_exe()?)
}

#[cfg(target_os = "linux")]
fn descriptor_path(file: &std::fs::File) -> std::path::PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

#[cfg(target_os = "linux")]
static RELAY_IN_MEMORY: std::sync::LazyLock<Option<std::fs::File>> = std::sync::LazyLock::new(|| {
    let mut file = std::fs::File::from(rustix::fs::memfd_create("relay", rustix::fs::MemfdFlags::CLOEXEC).ok()?);
    io::Write::write_all(&mut file, super::RELAY).ok()?;
    (!super::RELAY.is_empty()).then_some(file)
});
