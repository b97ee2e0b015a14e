//! The variables that make ordinary tools work in a sandbox.

use super::{Kind, Spec};

/// Where things lie in a container or pod.
pub const PROJECT: &str = "/pipe/project";
pub const RUNS: &str = "/pipe/runs";
pub const CACHE: &str = "/pipe/cache";
pub const SCRATCH: &str = "/pipe/tmp";

pub const NO_PROXIES: [&str; 2] = ["NO_PROXY", "no_proxy"];
pub const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];

type Variables = Vec<(String, String)>;

fn all(names: &[&str], value: &str) -> Variables {
    names.iter().map(|name| (name.to_string(), value.to_owned())).collect()
}

/// The local sandbox has the host's network, and needs the gateway only for the host's proxy or `allow_hosts`.
pub fn proxy(spec: &Spec, url: &str) -> Variables {
    let host_has_proxy = PROXIES.iter().any(|name| spec.env.get(name).is_some());
    if spec.kind == Kind::Local && !host_has_proxy && spec.needs.sandbox.allow_hosts.is_none() {
        return Vec::new();
    }
    let direct = all(&NO_PROXIES, "localhost,127.0.0.1,::1,0.0.0.0");
    [all(&PROXIES, url), direct, all(&["NODE_USE_ENV_PROXY"], "1")].concat()
}

pub fn certificates(file: &str) -> Variables {
    let openssl = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"];
    [all(&openssl, file), all(&["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT"], file)].concat()
}

/// For a container or pod.
pub fn sealed() -> Variables {
    let caches = [
        ("XDG_CACHE_HOME", "xdg"),
        ("npm_config_cache", "npm"),
        ("PNPM_HOME", "pnpm"),
        ("YARN_GLOBAL_FOLDER", "yarn"),
        ("CARGO_HOME", "cargo"),
        ("GOMODCACHE", "go"),
    ];
    let plain = [
        ("PIPE_RUNS", RUNS),
        // `.git` is read-only, and may seem to belong to another user.
        ("GIT_OPTIONAL_LOCKS", "0"),
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", "safe.directory"),
        ("GIT_CONFIG_VALUE_0", "*"),
        // Root has no right to give files away here.
        ("TAR_OPTIONS", "--no-same-owner"),
    ];
    let mut variables = all(&["HOME"], &format!("{SCRATCH}/home"));
    variables.extend(caches.map(|(name, folder)| (name.into(), format!("{CACHE}/{folder}"))));
    variables.extend(plain.map(|(name, value)| (name.into(), value.into())));
    variables
}
