//! A process's output on disk: compressed, and of bounded size.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

/// How much of the start and of the end is kept.
const HEAD_BYTES: u64 = 16 << 20;
const TAIL_BYTES: usize = 2 << 20;

/// Its file appears with the first byte. Everything written to it must be redacted already.
pub struct Log {
    path: PathBuf,
    file: Option<GzEncoder<File>>,
    total: u64,
    tail: VecDeque<u8>,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None, total: 0, tail: VecDeque::new() }
    }

    /// Opens a file that is private to the user, for appending.
    pub fn create(path: &Path) -> io::Result<File> {
        crate::project::make_private(path.parent().unwrap_or(path)).map_err(io::Error::other)?;
        File::options().append(true).create(true).mode(0o600).open(path)
    }

    pub fn finish(self) -> io::Result<()> {
        let Some(mut file) = self.file else { return Ok(()) };
        let cut = self.total.saturating_sub(HEAD_BYTES + self.tail.len() as u64);
        if cut > 0 {
            writeln!(file, "\n[{cut} bytes left out]")?;
        }
        io::copy(&mut { self.tail }, &mut file)?;
        file.finish().map(drop)
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = usize::try_from(HEAD_BYTES.saturating_sub(self.total)).unwrap_or(usize::MAX);
        let (head, rest) = bytes.split_at(room.min(bytes.len()));
        if !head.is_empty() {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(GzEncoder::new(Self::create(&self.path)?, Compression::fast())),
            };
            file.write_all(head)?;
            // So that the log of a live or killed attempt can be read to its end.
            file.flush()?;
        }
        let rest = &rest[rest.len().saturating_sub(TAIL_BYTES)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(TAIL_BYTES));
        self.tail.extend(rest);
        self.total += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The name of a check's log in its step's folder.
pub fn check_log(check: &str) -> String {
    format!("check-{}.log.gz", check.replace(|c: char| !c.is_alphanumeric() && c != '-', "_"))
}

/// Reads a step's file, compressed or not. A log that a crash cut short simply ends.
pub fn read_log(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    struct UntilCut(MultiGzDecoder<File>);
    impl Read for UntilCut {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0
                .read(buffer)
                .or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(0) } else { Err(error) })
        }
    }
    let file = File::open(path)?;
    Ok(if path.extension().is_some_and(|ending| ending == "gz") {
        Box::new(UntilCut(MultiGzDecoder::new(file)))
    } else {
        Box::new(file)
    })
}
