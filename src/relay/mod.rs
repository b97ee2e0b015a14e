//! The program at the far end of a sandbox: it starts processes and carries connections over its standard streams.
//!
//! `build.rs` also compiles this folder by itself, so it may use nothing but `std`.

mod files;
mod link;
pub mod mirror;
mod net;
pub mod placeholder;
mod process;
mod sys;
mod tree;
pub mod wire;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::link::Stream;
use self::wire::Request;

/// Takes `__relay attend SCRATCH` or `__relay tidy PLACEHOLDER`. Agents end their servers by `pkill -f serve`,
/// so that word is in neither.
pub fn main() -> ! {
    let mut args = std::env::args_os().skip(2);
    let result = match (args.next(), args.next()) {
        (Some(mode), Some(path)) if mode == "attend" => serve(path.into()),
        (Some(mode), Some(path)) if mode == "tidy" => placeholder::tidy_after_engine(path.as_ref()),
        _ => Err(io::Error::other("only pipe itself starts the relay")),
    };
    std::process::exit(result.inspect_err(|error| eprintln!("relay: {error}")).is_err().into())
}

/// Answers requests until the channel closes, then leaves nothing running.
fn serve(scratch: PathBuf) -> io::Result<()> {
    sys::become_supervisor();
    fs::create_dir_all(scratch.join("home"))?;
    let scratch: &'static Path = Box::leak(scratch.into_boxed_path());
    let result = link::serve(move |stream, request| answer(stream, request, scratch));
    let _no_more = process::hold_spawns();
    tree::end_descendants(sys::own_pid(), Duration::from_millis(500));
    let _ = fs::remove_dir_all(scratch);
    result
}

fn answer(stream: &Stream, request: &[u8], scratch: &Path) -> io::Result<Vec<u8>> {
    let path = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
    match Request::decode(request).ok_or_else(|| io::Error::other("unknown request"))? {
        Request::Spawn { argv, env } => return process::run(stream, &argv, &env, scratch),
        Request::Listen { port, tag } => return net::listen(stream, port, tag),
        Request::FreePort => return net::free_port(),
        Request::Dial { port } => net::dial(stream, port)?,
        Request::Door { address } => return net::door(address),
        Request::Knock { address } => return net::knock(address),
        Request::Apply { root } => files::apply(stream, path(root))?,
        Request::Fetch { root, paths } => files::fetch(stream, path(root), paths.into_iter().map(path).collect())?,
        Request::Sweep if sys::has_children() => tree::end_descendants(sys::own_pid(), process::GRACE),
        Request::Sweep => {}
        Request::Read { path: name } => _ = link::copy(open_regular(&path(name))?, stream)?,
        Request::Write { path: name } => {
            let path = path(name);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let _ = fs::remove_file(&path);
            link::copy(stream, File::create_new(path)?)?;
        }
    }
    Ok(Vec::new())
}

/// A pipe or device in place of a file must not hold the relay up.
fn open_regular(path: &Path) -> io::Result<impl Read + use<>> {
    let file = File::options().read(true).custom_flags(sys::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok(file.take(metadata.len())) } else { Err(io::Error::other("not a regular file")) }
}
