//! The page's own files, which the binary carries.

use rust_embed::Embed;

#[derive(Embed)]
#[folder = "src/web/page"]
struct Files;

pub fn file(name: &str) -> Option<String> {
    Files::get(name).map(|file| String::from_utf8_lossy(&file.data).into_owned())
}

/// Each file with this ending, and its name.
pub fn files(ending: &str) -> impl Iterator<Item = (String, String)> {
    let names = Files::iter().filter(move |name| name.ends_with(ending));
    names.filter_map(|name| Some((name.to_string(), file(&name)?)))
}

/// All style sheets as one.
pub fn styles() -> String {
    files(".css").map(|(_, text)| text).collect()
}

/// The document, with `head` to bring in its styles and scripts.
pub fn document(head: &str) -> String {
    file("index.html").unwrap_or_default().replacen("<!-- head -->", head, 1)
}
