//! The few system calls that `std` lacks, for Linux and macOS.

use std::ffi::{c_int, c_short, c_ulong};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

pub const SIGKILL: c_int = 9;
pub const SIGTERM: c_int = 15;
pub const O_NONBLOCK: c_int = if LINUX { 0o4000 } else { 4 };
const LINUX: bool = cfg!(target_os = "linux");
const SIGCHLD: c_int = if LINUX { 17 } else { 20 };
const WNOHANG: c_int = 1;

#[repr(C)]
struct PollFd {
    fd: c_int,
    events: c_short,
    revents: c_short,
}

unsafe extern "C" {
    pub safe fn kill(pid: c_int, signal: c_int) -> c_int;
    pub safe fn setsid() -> c_int;
    pub safe fn _exit(code: c_int) -> !;
    fn fork() -> c_int;
    fn close(fd: c_int) -> c_int;
    fn signal(signal: c_int, handler: usize) -> usize;
    fn waitpid(pid: c_int, status: *mut c_int, options: c_int) -> c_int;
    fn poll(fds: *mut PollFd, count: c_ulong, timeout: c_int) -> c_int;
    #[cfg(target_os = "linux")]
    fn prctl(option: c_int, ...) -> c_int;
}

pub fn own_pid() -> c_int {
    std::process::id() as c_int
}

/// Leaves the terminal's session, so that Ctrl+C reaches only the engine, and lets the kernel reap children.
pub fn become_supervisor() {
    setsid();
    set_ignored(&[SIGCHLD], true);
    set_stop_signals_ignored(true);
    adopt_orphans();
    // SAFETY: PR_SET_DUMPABLE takes a plain number. Without it, a write to /proc/1/fd/1 would land in the channel.
    #[cfg(target_os = "linux")]
    unsafe {
        prctl(4, 0 as c_ulong);
    }
}

/// Descendants stay descendants, even those that daemonize.
pub fn adopt_orphans() {
    // SAFETY: PR_SET_CHILD_SUBREAPER takes a plain number.
    #[cfg(target_os = "linux")]
    unsafe {
        prctl(36, 1 as c_ulong);
    }
}

pub fn keep_exit_codes() {
    set_ignored(&[SIGCHLD], false);
}

/// SIGHUP, SIGINT, SIGQUIT and SIGTERM.
pub fn set_stop_signals_ignored(ignored: bool) {
    set_ignored(&[1, 2, 3, SIGTERM], ignored);
}

fn set_ignored(signals: &[c_int], ignored: bool) {
    for &number in signals {
        // SAFETY: the handler is SIG_DFL (0) or SIG_IGN (1).
        unsafe { signal(number, ignored.into()) };
    }
}

/// Runs `child` in a copy of this process, which exits with its result.
///
/// # Safety
/// `child` must take no lock that another thread may hold. The C library keeps `malloc` usable.
pub unsafe fn fork_into(child: impl FnOnce() -> c_int) -> io::Result<c_int> {
    // SAFETY: passed on to the caller.
    match unsafe { fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => _exit(child()),
        pid => Ok(pid),
    }
}

/// # Safety
/// The owners of the other descriptors must never use or drop them.
pub unsafe fn close_all_but(kept: RawFd) {
    let entries = std::fs::read_dir(if LINUX { "/proc/self/fd" } else { "/dev/fd" }).into_iter().flatten().flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|&fd| fd != kept) {
        // SAFETY: passed on to the caller.
        unsafe { close(fd) };
    }
}

/// Waits for the child `pid`, or for any with -1. Gives its id and its exit code as a shell reports it.
pub fn wait(pid: c_int) -> Option<(c_int, u8)> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let ended = unsafe { waitpid(pid, &mut status, 0) };
    let code = if status & 0x7f == 0 { status >> 8 } else { 128 + (status & 0x7f) };
    (ended > 0).then_some((ended, code as u8))
}

/// Reaps the children that have ended, and says whether any is left.
pub fn has_children() -> bool {
    loop {
        // SAFETY: the status may be null.
        match unsafe { waitpid(-1, std::ptr::null_mut(), WNOHANG) } {
            -1 => return false,
            0 => return true,
            _ => {}
        }
    }
}

/// Waits until one of the descriptors can be read or has hung up, and says which.
pub fn readable<const N: usize>(fds: [Option<BorrowedFd>; N]) -> [bool; N] {
    readable_within(fds, -1)
}

pub fn is_readable(fd: BorrowedFd) -> bool {
    readable_within([Some(fd)], 0) == [true]
}

fn readable_within<const N: usize>(fds: [Option<BorrowedFd>; N], milliseconds: c_int) -> [bool; N] {
    let mut polled = fds.map(|fd| PollFd { fd: fd.map_or(-1, |fd| fd.as_raw_fd()), events: 1, revents: 0 });
    // SAFETY: the array holds N entries.
    unsafe { poll(polled.as_mut_ptr(), N as c_ulong, milliseconds) };
    polled.map(|fd| fd.revents != 0)
}
