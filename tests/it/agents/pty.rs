//! A program on a real pseudo-terminal, typed to and read as a person would.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

pub struct Pty {
    child: Child,
    keys: File,
    /// Held open, so that its modes outlive the program.
    terminal: File,
    modes: LocalModes,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen `expect` has passed.
    seen: usize,
}

impl Pty {
    pub fn start(mut command: Command) -> Self {
        let keys = File::options().read(true).write(true).open("/dev/ptmx").unwrap();
        pty::grantpt(&keys).and_then(|()| pty::unlockpt(&keys)).unwrap();
        let flags = rustix::fs::OFlags::from(OpenptFlags::RDWR | OpenptFlags::NOCTTY) | rustix::fs::OFlags::CLOEXEC;
        let name = pty::ptsname(&keys, Vec::new()).unwrap();
        let terminal = File::from(rustix::fs::open(name, flags, rustix::fs::Mode::empty()).unwrap());
        termios::tcsetwinsize(&terminal, Winsize { ws_row: 50, ws_col: 160, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let (end, modes) = (|| terminal.try_clone().unwrap(), termios::tcgetattr(&terminal).unwrap().local_modes);
        command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end());
        let take_over = || rustix::process::setsid().and_then(|_| rustix::process::ioctl_tiocsctty(std::io::stdin()));
        // SAFETY: between fork and exec this makes two system calls.
        let child = unsafe { command.pre_exec(move || Ok(take_over()?)) }.spawn().unwrap();

        let screen: Arc<Mutex<Vec<u8>>> = Arc::default();
        let (mut output, shown) = (keys.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                shown.lock().unwrap().extend_from_slice(&buffer[..count]);
            }
        });
        Self { child, keys, terminal, modes, screen, seen: 0 }
    }

    pub fn send(&mut self, keys: &str) -> &mut Self {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// All that was written, escape sequences included.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into()
    }

    pub fn text(&self) -> String {
        pipe::text::plain(&self.raw())
    }

    /// Waits for `text` to appear after whatever was expected last.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        self.seen += self.wait(text, |pty| pty.text().get(pty.seen..)?.find(text)) + text.len();
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    /// Waits for the exit, and checks that the terminal is as the program found it.
    #[track_caller]
    pub fn exits(&mut self, code: i32) -> &mut Self {
        let status = self.wait("the exit", |pty| pty.child.try_wait().unwrap());
        assert_eq!(status.code(), Some(code), "\n{}", self.text());
        assert_eq!(termios::tcgetattr(&self.terminal).unwrap().local_modes, self.modes);
        self
    }

    #[track_caller]
    fn wait<T>(&mut self, what: &str, mut ready: impl FnMut(&mut Self) -> Option<T>) -> T {
        let mut deadline = Instant::now() + Duration::from_secs(120);
        loop {
            if let Some(found) = ready(self) {
                return found;
            }
            if self.child.try_wait().unwrap().is_some() {
                deadline = deadline.min(Instant::now() + Duration::from_secs(5));
            }
            assert!(Instant::now() < deadline, "gave up waiting for {what:?} in:\n{}", self.text());
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
