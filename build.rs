//! Builds the relay as a static program, which runs in any Linux image of the same architecture.

use std::env::var;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{fs, io};

fn main() -> io::Result<()> {
    // Files in these folders are embedded, and cargo would not notice a new one.
    for folder in ["src/relay", "pipelines", "roles", "strategies", "docker"] {
        println!("cargo::rerun-if-changed={folder}");
    }
    let variable = |name: &str| var(name).map_err(io::Error::other);
    let out = PathBuf::from(variable("OUT_DIR")?);
    let (relay, stamp) = (out.join("relay"), out.join("relay.sources"));

    let mut sources: Vec<PathBuf> = fs::read_dir("src/relay")?.flatten().map(|entry| entry.path()).collect();
    sources.sort();
    let mut hasher = DefaultHasher::new();
    include_str!("build.rs").hash(&mut hasher);
    sources.iter().try_for_each(|path| fs::read(path).map(|source| source.hash(&mut hasher)))?;
    let hash = hasher.finish().to_string();
    if fs::read_to_string(&stamp).is_ok_and(|built| built == hash) {
        return Ok(());
    }

    // An empty relay makes the engine build one in a container when it first needs it.
    fs::write(&relay, "")?;
    if variable("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let mut rustc = Command::new(variable("RUSTC")?);
    rustc.args(["src/relay/mod.rs", "--crate-name=relay", "--edition=2024", "--cap-lints=allow", "-Copt-level=1"]);
    rustc.args(["-Cpanic=abort", "-Cstrip=symbols", "-Ctarget-feature=+crt-static", "--target", &variable("TARGET")?]);
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if rustc.arg("-o").arg(&relay).status()?.success() {
        return fs::write(stamp, hash);
    }
    println!("cargo::warning=cannot link the relay statically; pipe will build it in a container on first use");
    fs::write(&relay, "")
}
