//! Runs one process under a keeper: a copy of the relay that adopts its orphans, so that its tree stays known.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use super::link::{self, Stream};
use super::wire::{self, Kind};
use super::{sys, tree};

pub const GRACE: Duration = Duration::from_secs(2);
const MOST_OUTPUTS: usize = 60 << 10;
/// More than a pipe holds. Whatever comes after that was written by a process outside the tree.
const MOST_LEFT_IN_PIPES: usize = 2 << 20;

/// No process starts while this is held.
pub fn hold_spawns() -> MutexGuard<'static, ()> {
    static SPAWNS: Mutex<()> = Mutex::new(());
    link::lock(&SPAWNS)
}

/// Returns once the process has exited and all that it started is gone.
pub fn run(stream: &Stream, argv: &[&[u8]], env: &[&[u8]], scratch: &Path) -> io::Result<Vec<u8>> {
    let (program, args) = argv.split_first().ok_or_else(|| io::Error::other("no program to run"))?;
    let outputs = scratch.join(format!("outputs-{}", stream.id));
    let mut command = Command::new(OsStr::from_bytes(program));
    command.args(args.iter().map(|arg| OsStr::from_bytes(arg)));
    command.envs(env.as_chunks().0.iter().map(|[name, value]| (OsStr::from_bytes(name), OsStr::from_bytes(value))));
    command.env("PIPE_OUTPUT", &outputs);

    let (stdin, stdout, stderr, report) = (io::pipe()?, io::pipe()?, io::pipe()?, io::pipe()?);
    let (stopped, gone) = (io::pipe()?, io::pipe()?);
    let complaints = stderr.1.try_clone()?;
    command.stdin(stdin.0).stdout(stdout.1).stderr(stderr.1);
    let keeper = {
        let _spawning = hold_spawns();
        // SAFETY: the keeper only allocates and reads the environment, which no thread ever writes.
        unsafe { sys::fork_into(move || keep(command, complaints, report.1)) }?
    };
    stream.on_stop(move || drop(stopped.1));

    let mut code = thread::scope(|scope| {
        let feed = thread::Builder::new().spawn_scoped(scope, move || link::copy(stream, stdin.1));
        let drain = move || forward(stream, [stdout.0, stderr.0], gone.0);
        let started = feed.and_then(|_| thread::Builder::new().spawn_scoped(scope, drain));
        if started.is_err() {
            tree::end_descendants(keeper, Duration::ZERO);
        }
        let code = supervise(keeper, report.0, stopped.0);
        drop(gone.1);
        stream.stop_reading();
        started.map(|_| code)
    })?;

    let mut written = Vec::new();
    let _ = super::open_regular(&outputs).map(|file| file.take(MOST_OUTPUTS as u64 + 1).read_to_end(&mut written));
    let _ = fs::remove_file(outputs);
    if written.len() > MOST_OUTPUTS {
        let complaint =
            format!("pipe: $PIPE_OUTPUT holds over {} KB; put large values in a file\n", MOST_OUTPUTS >> 10);
        stream.send(Kind::Aside, complaint.as_bytes())?;
        (code, written) = (code.max(1), Vec::new());
    }
    Ok([&[code][..], &written].concat())
}

/// The keeper. Reports the exit code and whether the child left anything, and outlives the whole tree.
fn keep(mut command: Command, complaints: PipeWriter, report: PipeWriter) -> i32 {
    let program = command.get_program().to_string_lossy().into_owned();
    let complain = |error: io::Error| {
        let _ = writeln!(&complaints, "pipe: cannot run `{program}`: {error}");
        if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    };
    sys::adopt_orphans();
    sys::keep_exit_codes();
    let start = || {
        sys::setsid();
        sys::set_stop_signals_ignored(false);
        complain(command.exec())
    };
    // SAFETY: this process has one thread.
    let child = unsafe { sys::fork_into(start) }.unwrap_or_else(|error| sys::_exit(complain(error)));
    // SAFETY: the process ends below, without dropping anything.
    unsafe { sys::close_all_but(report.as_raw_fd()) };
    while let Some((pid, code)) = sys::wait(-1) {
        if pid == child {
            let _ = (&report).write_all(&[code, sys::has_children().into()]);
            if !cfg!(target_os = "linux") {
                sys::kill(-child, sys::SIGKILL);
            }
        }
    }
    sys::_exit(0)
}

/// Waits for the exit or for the order to stop, ends what is left, and gives the exit code.
fn supervise(keeper: i32, mut report: PipeReader, stopped: PipeReader) -> u8 {
    if let [false, true] = sys::readable([Some(report.as_fd()), Some(stopped.as_fd())]) {
        // The keeper may not have started its child yet, so look until it reports.
        while !sys::is_readable(report.as_fd()) {
            tree::end_descendants(keeper, GRACE);
        }
    }
    let mut said = [128 + sys::SIGKILL as u8, 0];
    let _ = report.read_exact(&mut said);
    let [code, left_some] = said;
    if left_some == 0 {
        sys::wait(keeper);
    } else {
        tree::end_descendants(keeper, GRACE);
    }
    code
}

/// Sends standard output and error until both close, or until the tree is `gone` and they are empty.
fn forward(stream: &Stream, pipes: [PipeReader; 2], gone: PipeReader) {
    let mut pipes = pipes.map(Some);
    let mut buffer = vec![0; wire::CHUNK];
    let mut late = 0;
    while pipes.iter().any(Option::is_some) && late < MOST_LEFT_IN_PIPES {
        let [stdout, stderr] = pipes.each_ref().map(|pipe| pipe.as_ref().map(AsFd::as_fd));
        // Asked first, so that empty pipes are known to be empty after the last writer's end.
        let over = sys::is_readable(gone.as_fd());
        let [out, err, _] = sys::readable([stdout, stderr, Some(gone.as_fd())]);
        if over && !out && !err {
            return;
        }
        for ((slot, ready), kind) in pipes.iter_mut().zip([out, err]).zip([Kind::Data, Kind::Aside]) {
            let Some(pipe) = slot.as_mut().filter(|_| ready) else { continue };
            match pipe.read(&mut buffer) {
                Ok(0) | Err(_) => *slot = None,
                Ok(count) => {
                    // Output that nobody wants any more is dropped, so that the process can end in its own way.
                    let _ = stream.send(kind, &buffer[..count]);
                    late += if over { count } else { 0 };
                }
            }
        }
    }
}
