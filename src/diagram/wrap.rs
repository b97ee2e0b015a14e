//! Breaks labels into lines, measured in a terminal's columns.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub fn widest<'a>(lines: impl IntoIterator<Item = &'a String>) -> usize {
    lines.into_iter().map(|line| line.width()).max().unwrap_or(0)
}

/// On one line if they fit; else each clause begins a line.
pub fn clauses(clauses: &[String], room: usize) -> Vec<String> {
    let whole = clauses.join(", ");
    if whole.width() <= room { wrap(&whole, room) } else { clauses.iter().flat_map(|part| wrap(part, room)).collect() }
}

/// Keeps each part of a condition on one line where it can, and else each word.
pub fn wrap(text: &str, room: usize) -> Vec<String> {
    let marked = text.replace(" and ", "\nand ").replace(" or ", "\nor ").replace(", ", ",\n");
    let mut lines: Vec<String> = Vec::new();
    for part in marked.lines() {
        let pieces = if part.width() <= room { vec![part.to_owned()] } else { words(part, room) };
        for piece in pieces {
            match lines.last_mut() {
                Some(last) if last.width() + 1 + piece.width() <= room => *last = format!("{last} {piece}"),
                _ => lines.push(piece),
            }
        }
    }
    lines
}

/// An operator stays with what follows it, and a word that is longer than a line is cut into several.
fn words(text: &str, room: usize) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for word in text.split(' ') {
        let operator =
            words.pop_if(|last| last.chars().all(|c| "<>=!".contains(c)) && last.len() + word.width() < room);
        let mut piece = operator.map(|operator| operator + " ").unwrap_or_default();
        for c in word.chars() {
            if piece.width() + c.width().unwrap_or(0) > room {
                words.push(std::mem::take(&mut piece));
            }
            piece.push(c);
        }
        words.push(piece);
    }
    words
}
