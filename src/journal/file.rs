//! The journal's file: JSON lines, only ever appended. A last line with no newline is torn, and does not count.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::event::Record;

pub struct Writer {
    file: File,
    path: PathBuf,
    pub(super) offset: u64,
}

impl Writer {
    /// Goes on from `offset`, the end of the last whole line.
    pub(super) fn open(path: &Path, offset: u64) -> Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        file.set_len(offset)?;
        Ok(Self { file, path: path.to_owned(), offset })
    }

    /// A write that fails leaves no torn line for a later one to follow.
    pub(super) fn append(&mut self, record: &Record) -> Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        if let Err(error) = self.file.write_all_at(&line, self.offset) {
            let _ = self.file.set_len(self.offset);
            return Err(error).with_context(|| format!("cannot write the journal {}", self.path.display()));
        }
        self.offset += line.len() as u64;
        Ok(())
    }

    /// Waits for the disk, so that what was written outlasts a power cut too.
    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().with_context(|| format!("cannot write the journal {}", self.path.display()))
    }
}

/// Reads records as they come. After `None`, a later call returns those written since.
pub struct Reader {
    lines: BufReader<File>,
    path: PathBuf,
    /// The end of the last whole line that was read.
    pub offset: u64,
    line: Vec<u8>,
}

impl Reader {
    pub fn open(path: &Path, offset: u64) -> Result<Self> {
        let mut file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(Self { lines: BufReader::with_capacity(1 << 16, file), path: path.to_owned(), offset, line: Vec::new() })
    }

    /// Starts at the first whole line in the last `bytes` before `end`.
    pub fn near(path: &Path, end: u64, bytes: u64) -> Result<Self> {
        let mut reader = Self::open(path, end.saturating_sub(bytes))?;
        if reader.offset > 0 {
            reader.line()?;
        }
        Ok(reader)
    }

    /// The next line as it is stored, newline included.
    pub fn line(&mut self) -> Result<Option<&[u8]>> {
        self.line.clear();
        let length = self.lines.read_until(b'\n', &mut self.line)?;
        if !self.line.ends_with(b"\n") {
            self.lines.seek(SeekFrom::Start(self.offset))?;
            return Ok(None);
        }
        self.offset += length as u64;
        Ok(Some(&self.line))
    }

    pub fn record(&mut self) -> Result<Option<Record>> {
        let at = self.offset;
        let record = self.line()?.map(serde_json::from_slice).transpose();
        record.with_context(|| format!("{} is damaged at byte {at}", self.path.display()))
    }
}

impl Iterator for Reader {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        self.record().transpose()
    }
}
