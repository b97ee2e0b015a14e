//! A run as one HTML file: the same page, with the answers that the server would have given it.

use anyhow::Result;
use base64::Engine;
use serde_json::{Map, Value, json};

use super::guard::POLICY;
use super::live::{Follower, about};
use super::step::{Diffs, details};
use super::{Site, costs, encode, knowledge, page, transcript};
use crate::gateway::token;

/// What prompts, transcripts, logs and diffs may add up to. Messages and check results are always there.
const MOST_BYTES: usize = 12 << 20;

/// Reports the run with this id or number, or else the latest.
pub fn report(site: &Site, wanted: Option<&str>) -> Result<String> {
    let store = site.store()?;
    let id = store.run(wanted)?.id;
    let mut follower = Follower::open(&store, &id)?;
    let mut live = about(site, std::slice::from_ref(&id));
    (live["run"], live["authoring"]) = (follower.whole()?, Value::Null);

    let (run, base) = (&follower.run, format!("api/runs/{id}"));
    let mut answers = answer("api/live", live) + &answer(&format!("{base}/costs"), costs::of(site, &id)?);
    // The project's knowledge is that of its latest run.
    if let Some(known) = knowledge::read(site, run).ok().filter(|_| store.runs().last() == Some(&id)) {
        answers += &answer(&format!("{base}/knowledge"), known);
    }
    let steps = details(run, None)?;
    answers.extend(steps.iter().map(|(step, details)| answer(&format!("{base}/steps/{step}"), details.clone())));

    let (diffs, full) = (Diffs::open(site, run)?, answers.len() + MOST_BYTES);
    let mut overleaf = Vec::new();
    let file = |step: u32, name: &str, number: u32| {
        let page = transcript::page(run, step, name, number)?;
        let pages = page["pages"].as_u64().unwrap_or(0) as u32;
        anyhow::Ok((answer(&format!("{base}/steps/{step}/files/{name}?page={number}"), page), pages))
    };
    // Every step's diff and first pages come before any later page.
    for (&step, details) in &steps {
        if answers.len() >= full {
            break;
        }
        if let Some(Ok(diff)) = details["commit"].as_str().map(|commit| diffs.of(commit)) {
            answers += &answer(&format!("{base}/steps/{step}/diff"), diff);
        }
        for name in run.step_files(step) {
            let (first, pages) = file(step, &name, 1)?;
            answers += &first;
            overleaf.extend((2..=pages).map(|number| (number, step, name.clone())));
        }
    }
    overleaf.sort();
    for (number, step, name) in overleaf {
        if answers.len() < full {
            answers += &file(step, &name, number)?.0;
        }
    }
    Ok(page::document(&(head() + &answers)))
}

/// With `<` escaped, no text can end the element that holds it.
fn answer(address: &str, value: Value) -> String {
    let address: String = url::form_urlencoded::byte_serialize(address.as_bytes()).collect();
    let data = encode(value).replace('<', "\\u003c");
    format!("<script type=\"application/json\" data-answers=\"{address}\">{data}</script>\n")
}

/// The modules become `data:` addresses, from which only names in an import map can be imported.
fn head() -> String {
    let module = |(name, source): (String, String)| {
        let source = base64::prelude::BASE64_STANDARD.encode(source.replace("from \"./", "from \"pipe/"));
        (format!("pipe/{name}"), format!("data:text/javascript;charset=utf-8;base64,{source}").into())
    };
    let (map, nonce) = (json!({ "imports": page::files(".js").map(module).collect::<Map<_, _>>() }), token());
    format!(
        "<meta http-equiv=\"Content-Security-Policy\" \
         content=\"{POLICY}; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'\">\n\
         <style nonce=\"{nonce}\">{}</style>\n<script type=\"importmap\" nonce=\"{nonce}\">{map}</script>\n\
         <script type=\"module\" nonce=\"{nonce}\">import \"pipe/main.js\";</script>\n",
        page::styles()
    )
}
