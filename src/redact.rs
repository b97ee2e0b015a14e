//! Finds secrets in text and streams, as written and as JSON, URLs and base64 spell them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use crate::env::Env;
use crate::needs::{ENGINE_KEYS, Needs};

/// A shorter value, such as `true` or `3000`, is everywhere in ordinary text, and is left alone.
const SHORTEST: usize = 6;
/// A shorter word or number, such as `production`, is hidden in text, but may stand in a file.
const SHORTEST_WORD: usize = 12;
/// base64 is also sought in pieces this long, since tools break it into lines.
const PIECE: usize = 20;

/// Cheap to clone. The default knows no secret.
#[derive(Clone, Default)]
pub struct Redactor(Arc<Secrets>);

#[derive(Default)]
struct Secrets {
    /// Sorted by text.
    spellings: Vec<Spelling>,
    searcher: Option<AhoCorasick>,
    longest: usize,
    too_short: Vec<String>,
}

struct Spelling {
    text: String,
    name: String,
    ordinary: bool,
}

impl Redactor {
    pub fn new<N: Into<String>, V: AsRef<str>>(secrets: impl IntoIterator<Item = (N, V)>) -> Self {
        let mut all: BTreeMap<String, Spelling> = BTreeMap::new();
        let mut too_short: Vec<String> = Vec::new();
        for (name, value) in secrets {
            let (name, value): (String, &str) = (name.into(), value.as_ref().trim());
            if value.len() < SHORTEST {
                too_short.push(name);
                continue;
            }
            for part in parts(value) {
                let ordinary: bool = is_ordinary(&part);
                for text in spellings(&part) {
                    all.insert(text.clone(), Spelling { text, name: name.clone(), ordinary });
                }
            }
        }
        let searcher: Option<AhoCorasick> = (!all.is_empty()).then(|| {
            let built = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(all.keys());
            built.expect("an environment is far smaller than the searcher's limits")
        });
        let longest: usize = all.keys().map(String::len).max().unwrap_or(0);
        Self(Arc::new(Secrets { spellings: all.into_values().collect(), searcher, longest, too_short }))
    }

    /// The engine's keys, the app's secrets and the keys of its tool servers.
    pub fn for_run(env: &Env, needs: &Needs) -> Self {
        let named = needs.secrets.iter().chain(needs.mcp.values().filter_map(|server| server.key.as_ref()));
        let names = ENGINE_KEYS.into_iter().chain(named.map(|variable| variable.name.as_str()));
        Self::new(names.filter_map(|name| Some((name, env.get(name)?))))
    }

    /// The names of the values that are too short to tell from ordinary text.
    pub fn too_short(&self) -> &[String] {
        &self.0.too_short
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.matches(text.as_bytes()).next().is_none() {
            return text.into();
        }
        let mut out: Vec<u8> = Vec::new();
        self.replace(text.as_bytes(), text.len(), &mut out);
        String::from_utf8_lossy(&out).into_owned().into()
    }

    pub fn stream(&self) -> Stream {
        Stream { redactor: self.clone(), held: Vec::new() }
    }

    pub fn writer<W: Write>(&self, inner: W) -> Writer<W> {
        Writer { stream: self.stream(), inner }
    }

    /// The name of a secret that `source` holds.
    pub fn find(&self, source: impl Read) -> io::Result<Option<String>> {
        Ok(self.find_all(source)?.pop_first())
    }

    pub fn find_all(&self, mut source: impl Read) -> io::Result<BTreeSet<String>> {
        let (mut window, mut names): (Vec<u8>, BTreeSet<String>) = Default::default();
        while self.0.longest > 0 && source.by_ref().take(1 << 16).read_to_end(&mut window)? > 0 {
            let found = self.matches(&window).filter(|(_, spelling)| !spelling.ordinary);
            names.extend(found.map(|(_, spelling)| spelling.name.clone()));
            window.drain(..window.len().saturating_sub(self.0.longest));
        }
        Ok(names)
    }

    fn matches<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = (usize, &'a Spelling)> {
        let found = self.0.searcher.iter().flat_map(move |searcher| searcher.find_iter(bytes));
        found.map(|found| (found.start(), &self.0.spellings[found.pattern().as_usize()]))
    }

    /// Copies `bytes` up to `until`, or to the end of a secret that begins before it. Returns how far that was.
    fn replace(&self, bytes: &[u8], until: usize, out: &mut Vec<u8>) -> usize {
        let mut done: usize = 0;
        for (start, spelling) in self.matches(bytes).take_while(|(start, _)| *start < until) {
            out.extend_from_slice(&bytes[done..start]);
            out.extend_from_slice(format!("[redacted {}]", spelling.name).as_bytes());
            done = start + spelling.text.len();
        }
        out.extend_from_slice(&bytes[done..until.max(done)]);
        until.max(done)
    }

    /// Where the longest ending of `bytes` that could still grow into a secret begins.
    fn unsettled(&self, bytes: &[u8]) -> usize {
        let spellings: &[Spelling] = &self.0.spellings;
        let could_grow = |start: &usize| {
            let ending: &[u8] = &bytes[*start..];
            let next: usize = spellings.partition_point(|spelling| spelling.text.as_bytes() <= ending);
            spellings.get(next).is_some_and(|spelling| spelling.text.as_bytes().starts_with(ending))
        };
        (bytes.len().saturating_sub(self.0.longest)..bytes.len()).find(could_grow).unwrap_or(bytes.len())
    }
}

/// Redacts text that comes in pieces. It holds back only what may be the start of a secret.
pub struct Stream {
    redactor: Redactor,
    held: Vec<u8>,
}

impl Stream {
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(bytes);
        self.release(self.redactor.unsettled(&self.held))
    }

    /// What was held back.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.held.len())
    }

    fn release(&mut self, until: usize) -> Vec<u8> {
        let mut out: Vec<u8> = Vec::with_capacity(until);
        let done: usize = self.redactor.replace(&self.held, until, &mut out);
        self.held.drain(..done);
        out
    }
}

/// A [`Stream`] into a writer. Without `finish`, what was held back is lost.
pub struct Writer<W: Write> {
    stream: Stream,
    inner: W,
}

impl<W: Write> Writer<W> {
    pub fn finish(mut self) -> io::Result<W> {
        self.inner.write_all(&self.stream.finish())?;
        Ok(self.inner)
    }
}

impl<W: Write> Write for Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write_all(&self.stream.push(bytes))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// Whether it is a short word or number, which ordinary text may hold by chance.
pub fn is_ordinary(value: &str) -> bool {
    value.len() < SHORTEST_WORD
        && (value.chars().all(char::is_alphabetic) || value.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

/// The value, and what is secret in it and gets printed alone: a URL's password, the lines of a private key.
fn parts(value: &str) -> Vec<String> {
    let password: Option<String> = url::Url::parse(value).ok().and_then(|url| url.password().map(str::to_owned));
    let password = password.filter(|password| password.len() >= SHORTEST && !is_ordinary(password));
    let lines = value.lines().map(str::trim).filter(|line| line.len() >= PIECE && !line.contains(' '));
    // As a shell prints it when it is not quoted.
    let reflowed: String = crate::text::reflow(value);
    lines.chain([value]).map(str::to_owned).chain(password).chain([reflowed]).collect()
}

fn spellings(value: &str) -> Vec<String> {
    let json = |text: &str| {
        let quoted: String = serde_json::Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let ascii = |unit: u16| if unit < 128 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    let percent = |kept: &str| -> String {
        let keeps = |byte: u8| byte.is_ascii_alphanumeric() || kept.as_bytes().contains(&byte);
        value.bytes().map(|byte| if keeps(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
    };
    let mut all: Vec<String> = vec![
        value.to_owned(),
        json(value),
        // A transcript is JSON, and holds the JSON that a tool printed.
        json(&json(value)),
        json(value).replace('/', "\\/"),
        json(value).encode_utf16().map(ascii).collect(),
        percent("-_.~"),
        percent("-_.~/"),
        percent("-_.~!*'()"),
        url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
    ];
    for offset in 0..3 {
        // Only the characters that no neighbouring byte has a part in.
        let encoded: String = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], value.as_bytes()].concat());
        let core: &str = &encoded[(offset * 8).div_ceil(6)..(offset + value.len()) * 8 / 6];
        all.extend([core.to_owned(), core.replace('+', "-").replace('/', "_")]);
        all.extend((0..core.len() / PIECE).map(|index| core[index * PIECE..][..PIECE].to_owned()));
        all.push(core[core.len().saturating_sub(PIECE)..].to_owned());
    }
    all
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};

    use super::*;

    const KEY: &str = "sk/9f\"3 é+k?>>~Zq81xw";

    fn redactor() -> Redactor {
        Redactor::new([("KEY", KEY), ("LONGER", &format!("{KEY}-and-more"))])
    }

    #[test]
    fn hides_every_spelling() {
        let spelt = [KEY, r#"sk/9f\"3 é+k?>>~Zq81xw"#, r#"sk/9f\"3 \u00e9+k?>>~Zq81xw"#];
        for text in spelt.into_iter().chain(["sk%2F9f%223%20%C3%A9%2Bk%3F%3E%3E~Zq81xw"]) {
            assert_eq!(redactor().text(&format!("<{text}>")), "<[redacted KEY]>");
        }
        for before in ["", "a", "ab", "user:"] {
            for engine in [BASE64_STANDARD, BASE64_URL_SAFE] {
                let encoded = engine.encode(format!("{before}{KEY}\n"));
                assert!(redactor().text(&encoded).contains("[redacted "), "{encoded}");
            }
        }
    }

    #[test]
    fn finds_base64_that_is_broken_into_lines() {
        let key: String = (0..50).map(|number| format!("{number:02}")).collect();
        let mut encoded = BASE64_STANDARD.encode(&key);
        encoded.insert(76, '\n');
        let left = Redactor::new([("K", &key)]).text(&encoded).replace("[redacted K]", "");
        assert!(left.len() < 2 * PIECE, "{left}");
    }

    #[test]
    fn a_stream_gives_the_same_text_however_it_is_cut() {
        let text = format!("sk/9 {KEY}{KEY}-and-more {KEY}-and sk/");
        for size in 1..=text.len() {
            let mut writer = redactor().writer(Vec::new());
            text.as_bytes().chunks(size).for_each(|chunk| writer.write_all(chunk).unwrap());
            let written = String::from_utf8(writer.finish().unwrap()).unwrap();
            assert_eq!(written, "sk/9 [redacted KEY][redacted LONGER] [redacted KEY]-and sk/");
        }
    }

    #[test]
    fn a_stream_holds_back_only_the_start_of_a_secret() {
        assert_eq!(redactor().stream().push(b"hello sk/9"), b"hello ");
    }

    #[test]
    fn finds_a_secret_across_reads() {
        let text = format!("{}{KEY}", " ".repeat((1 << 16) - 4));
        assert_eq!(redactor().find(text.as_bytes()).unwrap().as_deref(), Some("KEY"));
        assert_eq!(redactor().find(&text.as_bytes()[..text.len() - 1]).unwrap(), None);
    }

    #[test]
    fn short_values_and_plain_words_refuse_no_file() {
        let redactor = Redactor::new([("DEBUG", "true"), ("MODE", "production"), ("PASSWORD", "hunter2")]);
        assert_eq!(redactor.text("true production hunter2"), "true [redacted MODE] [redacted PASSWORD]");
        assert_eq!(redactor.find(&b"true production"[..]).unwrap(), None);
        assert_eq!(redactor.find(&b"hunter2"[..]).unwrap().as_deref(), Some("PASSWORD"));
        assert_eq!(redactor.too_short(), ["DEBUG"]);
    }

    #[test]
    fn hides_the_password_of_a_url_on_its_own() {
        let redactor = Redactor::new([("DB", "mongodb://app:w9x8y7z6@db.example/app")]);
        assert_eq!(redactor.text("auth failed for w9x8y7z6"), "auth failed for [redacted DB]");
    }
}
