//! Reads JSON objects out of a stream in bounded memory, however long its lines are.

use serde_json::Value;

/// A long string keeps at least this much of its start and of its end.
const KEEP: usize = 64 << 10;
/// Once an object has grown to this, the list or object that is being read in it becomes `null`.
const NESTED_LIMIT: usize = 384 << 10;
/// An object that reaches this even so is dropped.
const LIMIT: usize = 1 << 20;

#[derive(Default)]
pub struct Objects {
    /// Each object is a line of its own, and other lines are noise.
    lines: bool,
    skipping_line: bool,
    text: Vec<u8>,
    depth: usize,
    /// Where the top-level field's list or object began; `None` once it has been given up.
    nested: Option<usize>,
    string: Option<Quoted>,
}

/// The string being read, by places in `text` that are never inside an escape.
struct Quoted {
    escape: Escape,
    head_end: Option<usize>,
    mark: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Escape {
    None,
    Begun,
    Digits(u8),
}

impl Objects {
    /// For an agent's output. The default finds objects anywhere, as in a reply's body or its server-sent events.
    pub fn lines() -> Self {
        Self { lines: true, ..Self::default() }
    }

    pub fn push(&mut self, mut bytes: &[u8], mut found: impl FnMut(Value)) {
        while let Some(&byte) = bytes.first() {
            let mut used: usize = 1;
            if byte == b'\n' && (self.lines || self.string.is_some()) {
                self.reset();
            } else if self.skipping_line {
                used = memchr::memchr(b'\n', bytes).unwrap_or(bytes.len());
            } else if self.string.is_some() {
                used = self.quoted(bytes);
            } else if self.depth > 0 || byte == b'{' {
                self.structure(byte);
                if self.depth == 0 {
                    parse(&mut self.text).into_iter().for_each(&mut found);
                    self.reset();
                }
            } else {
                self.skipping_line = self.lines && !b" \t\r\xef\xbb\xbf".contains(&byte);
            }
            bytes = &bytes[used..];
            self.bound();
        }
    }

    fn reset(&mut self) {
        self.text.clear();
        (self.depth, self.string, self.nested, self.skipping_line) = (0, None, None, false);
    }

    fn keeps(&self) -> bool {
        self.depth < 2 || self.nested.is_some()
    }

    fn structure(&mut self, byte: u8) {
        if self.keeps() {
            self.text.push(byte);
        }
        match byte {
            b'"' => self.string = Some(Quoted { escape: Escape::None, head_end: None, mark: self.text.len() }),
            b'{' | b'[' => {
                self.depth += 1;
                if self.depth == 2 {
                    self.nested = Some(self.text.len() - 1);
                }
            }
            b'}' | b']' => self.depth -= 1,
            _ => {}
        }
    }

    /// Takes one special byte of a string, or a run of plain ones. Returns how many.
    fn quoted(&mut self, bytes: &[u8]) -> usize {
        let keeps: bool = self.keeps();
        let Some(string) = &mut self.string else { return 0 };
        let closes: bool = string.escape == Escape::None && bytes[0] == b'"';
        let mut used: usize = 1;
        string.escape = match (string.escape, bytes[0]) {
            (Escape::None, b'\\') => Escape::Begun,
            (Escape::None, _) if !closes => {
                let window: &[u8] = &bytes[..bytes.len().min(KEEP / 8)];
                used = memchr::memchr3(b'"', b'\\', b'\n', window).unwrap_or(window.len());
                Escape::None
            }
            (Escape::Begun, b'u') => Escape::Digits(4),
            (Escape::Digits(left @ 2..), _) => Escape::Digits(left - 1),
            _ => Escape::None,
        };
        if keeps {
            self.text.extend_from_slice(&bytes[..used]);
        }
        if closes {
            self.string = None;
        } else if keeps && string.escape == Escape::None && self.text.len() - string.mark >= KEEP {
            match string.head_end {
                Some(head_end) => drop(self.text.drain(head_end..string.mark)),
                None => string.head_end = Some(self.text.len()),
            }
            string.mark = self.text.len();
        }
        used
    }

    fn bound(&mut self) {
        if self.text.len() > LIMIT {
            self.reset();
            self.skipping_line = true;
        } else if self.text.len() > NESTED_LIMIT
            && self.depth >= 2
            && let Some(start) = self.nested.take()
        {
            self.text.truncate(start);
            self.text.extend_from_slice(b"null");
        }
    }
}

fn parse(text: &mut [u8]) -> Option<Value> {
    let read = |text: &[u8]| serde_json::from_str(&String::from_utf8_lossy(text)).ok();
    read(text).or_else(|| {
        // JavaScript, or a cut, can leave half a surrogate pair, which no Rust string holds.
        let mut at: usize = 0;
        while at < text.len() {
            if let [b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a'..=b'f' | b'A'..=b'F', _, _, ..] = text[at..] {
                text[at + 2..at + 6].copy_from_slice(b"fffd");
            }
            at += if text[at] == b'\\' { 2 } else { 1 };
        }
        read(text)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(mut objects: Objects, text: &str, size: usize) -> Vec<Value> {
        let mut found = Vec::new();
        text.as_bytes().chunks(size).for_each(|chunk| objects.push(chunk, |value| found.push(value)));
        found
    }

    #[test]
    fn reads_lines_among_noise_however_they_are_cut() {
        let text =
            "\u{feff}{\"a\":\"}\\\"\\u00e9\"}\r\n\nwarning: {\"b\":1}\n{\"cut\":\"off\n{\"c\":[{\"d\":\"\\ud83d\"}]}";
        for size in 1..text.len() {
            assert_eq!(read(Objects::lines(), text, size), [json!({"a": "}\"é"}), json!({"c": [{"d": "\u{fffd}"}]})]);
        }
    }

    #[test]
    fn reads_events_and_indented_bodies() {
        let text = "event: x\ndata: {\"a\":1}\n\ndata: [DONE]\n\n{\n  \"b\": 2\n}";
        assert_eq!(read(Objects::default(), text, 3), [json!({"a": 1}), json!({"b": 2})]);
    }

    #[test]
    fn a_long_string_keeps_its_start_and_end() {
        let text = format!(r#"{{"result":"start{}end","cost":1}}"#, r#"é\n\\\"\ud83d\ude00 and so on"#.repeat(40_000));
        let found = read(Objects::lines(), &text, 4099);
        let result = found[0]["result"].as_str().unwrap();
        assert!(result.starts_with("starté\n") && result.ends_with("so onend") && result.len() < 4 * KEEP);
        assert_eq!(found[0]["cost"], 1);
    }

    #[test]
    fn a_long_list_leaves_the_other_fields() {
        let text = format!(r#"{{"list":[{}1],"cost":1}}"#, r#"{"a":"]some words"},"#.repeat(60_000));
        assert_eq!(read(Objects::lines(), &text, 4099), [json!({"list": null, "cost": 1})]);
    }
}
