//! Runs on disk, in the project's state folder. The journal is the run: all else is derived from it.

mod archive;
mod file;
mod log;
mod run;
mod store;

pub use archive::archive;
use archive::restore;
pub use file::{Reader, Writer};
pub use log::{Log, check_log, read_log};
pub use run::{Host, Run, Settings, load};
pub use store::{Lock, Message, Store};
