//! The start and the end of a text of any length, redacted before it is cut.

use crate::redact::{Redactor, Stream};

const HALF: usize = 8_000;

pub struct Ends {
    redacting: Stream,
    kept: Vec<u8>,
    cut: bool,
}

impl Ends {
    pub fn new(redactor: &Redactor) -> Self {
        Self { redacting: redactor.stream(), kept: Vec::new(), cut: false }
    }

    pub fn of(text: &str, redactor: &Redactor) -> String {
        let mut ends = Self::new(redactor);
        ends.push(text.as_bytes());
        ends.text()
    }

    /// Returns the bytes, redacted.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let redacted: Vec<u8> = self.redacting.push(bytes);
        self.keep(&redacted);
        redacted
    }

    pub fn text(&mut self) -> String {
        let held: Vec<u8> = self.redacting.finish();
        self.keep(&held);
        let (start, end): (&[u8], &[u8]) = self.kept.split_at(if self.cut { HALF } else { 0 });
        let joined: Vec<u8> = [start, if self.cut { "\n[…]\n".as_bytes() } else { b"" }, end].concat();
        crate::text::clean(&String::from_utf8_lossy(&joined)).trim().to_owned()
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.kept.extend_from_slice(bytes);
        if self.kept.len() > 2 * HALF {
            self.kept.drain(HALF..self.kept.len() - HALF);
            self.cut = true;
        }
    }
}
