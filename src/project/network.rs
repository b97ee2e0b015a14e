//! How libgit2 reaches a remote.
//!
//! As it starts, it has OpenSSL parse every trusted certificate, which takes longer than many a whole command.
//! Here that is put off until a remote is called.

use std::env;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use git2::{Odb, ProxyOptions};

const FILE: &str = "SSL_CERT_FILE";
const USUAL: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

/// The certificates that are still to be read.
static PUT_OFF: Mutex<Option<PathBuf>> = Mutex::new(None);

/// Starts libgit2 without its certificates. Left to itself, it starts at its first use, with them.
///
/// # Safety
/// No other thread may exist yet, since the environment is changed for a moment.
pub unsafe fn start_git_quickly() {
    let before = [FILE, "SSL_CERT_DIR"].map(|name| (name, env::var_os(name)));
    let mut bundles = env::var_os(FILE).map(PathBuf::from).into_iter().chain(USUAL.map(PathBuf::from));
    let Some(bundle) = bundles.find(|file| file.is_file()).filter(|_| cfg!(target_os = "linux")) else { return };
    *PUT_OFF.lock().unwrap_or_else(PoisonError::into_inner) = Some(bundle);
    // SAFETY: the caller promises that this is the only thread.
    unsafe {
        env::set_var(FILE, "/dev/null");
        drop(Odb::new());
        for (name, value) in before {
            value.map_or_else(|| env::remove_var(name), |value| env::set_var(name, value));
        }
    }
}

/// Readies libgit2 for a fetch or a push, and returns the proxy settings that every one of them takes.
pub fn go_online() -> Result<ProxyOptions<'static>> {
    let mut put_off = PUT_OFF.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(bundle) = &*put_off {
        // SAFETY: no connection is open, as each passes this lock first.
        unsafe { git2::opts::set_ssl_cert_file(bundle) }
            .with_context(|| format!("cannot read the certificates in {}", bundle.display()))?;
    }
    *put_off = None;
    let mut proxy = ProxyOptions::new();
    proxy.auto();
    Ok(proxy)
}
