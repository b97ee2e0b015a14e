//! Small things done to text that users and agents wrote.

use std::borrow::Cow;

/// Drops a byte-order mark and turns CRLF into LF.
pub fn clean(text: &str) -> Cow<'_, str> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    if text.contains('\r') { text.replace("\r\n", "\n").into() } else { text.into() }
}

/// A JSON file, whichever editor wrote it.
pub fn json(bytes: &[u8]) -> serde_json::Result<serde_json::Value> {
    serde_json::from_str(&clean(&String::from_utf8_lossy(bytes)))
}

/// Safe for a terminal: no escape sequence, no change of writing direction, and no control character but `\n` and `\t`.
pub fn plain(text: &str) -> String {
    let shown = |c: &char| match c {
        '\n' | '\t' => true,
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => false,
        _ => !c.is_control(),
    };
    // A line at a time, so that an escape which never ends hides no more than its own line.
    let lines = text.split('\n').map(|line| anstream::adapter::strip_str(line).flat_map(str::chars).filter(shown));
    lines.map(String::from_iter).collect::<Vec<_>>().join("\n")
}

/// Each run of white space becomes one space, and none is left at either end.
pub fn reflow(text: &str) -> String {
    text.split_whitespace().collect::<Vec<&str>>().join(" ")
}

/// Plain, reflowed and clipped.
pub fn one_line(text: &str, max_chars: usize) -> String {
    clip(&reflow(&plain(text)), max_chars)
}

/// At most `max_chars` characters, the last of them `…` if some were cut.
pub fn clip(text: &str, max_chars: usize) -> String {
    if text.chars().nth(max_chars).is_none() {
        return text.to_owned();
    }
    text.chars().take(max_chars.saturating_sub(1)).chain(['…']).take(max_chars).collect()
}

/// The last `max_bytes` or fewer, starting at a whole character.
pub fn tail(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

/// Adds `more` to `kept`, and keeps only the tail.
pub fn push_tail(kept: &mut String, more: &str, max_bytes: usize) {
    kept.push_str(more);
    kept.drain(..kept.len() - tail(kept, max_bytes).len());
}

/// "`a`, `b` or `c`", with `word` before the last.
pub fn list(names: impl IntoIterator<Item = impl AsRef<str>>, word: &str) -> String {
    let names: Vec<String> = names.into_iter().map(|name| format!("`{}`", name.as_ref())).collect();
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} {word} {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

/// "1 error", "2 errors".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The candidate that `typed` is most likely a misspelling of.
pub fn closest<T: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    if typed.len() > 100 {
        return None;
    }
    let typed = typed.to_lowercase();
    let scored = candidates.into_iter().map(|name| (strsim::osa_distance(&typed, &name.as_ref().to_lowercase()), name));
    let near = scored.filter(|(distance, name)| *distance <= typed.len().max(name.as_ref().len()) / 3);
    near.min_by_key(|(distance, _)| *distance).map(|(_, name)| name)
}

/// One keystroke from `name`. Where users may have names of their own, only this is taken for a mistake.
pub fn is_slip(typed: &str, name: &str) -> bool {
    strsim::osa_distance(typed, name) == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cleans_what_windows_editors_add() {
        assert_eq!(clean("\u{feff}a\r\n\r\nb\r"), "a\n\nb\r");
    }

    #[test]
    fn plain_text_cannot_steer_a_terminal() {
        assert_eq!(plain("\x1b[31mred\x1b[0m\r\x07\u{9b}\u{202e}\té\n\x1b]0;title\nnext"), "red\té\n\nnext");
    }

    #[test]
    fn cuts_between_characters() {
        assert_eq!([clip("héllo", 5), clip("héllo", 3), clip("héllo", 0)], ["héllo", "hé…", ""]);
        assert_eq!([tail("héllo", 4), tail("héllo", 5), tail("héllo", 99)], ["llo", "éllo", "héllo"]);
    }

    #[test]
    fn suggests_only_near_names() {
        assert_eq!(closest("tsak", ["spec", "task"]), Some("task"));
        assert_eq!(closest("b", ["a", "done"]), None);
    }
}
