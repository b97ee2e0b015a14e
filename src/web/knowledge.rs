//! The project's knowledge, as it is now.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Site, rewrite};
use crate::journal::Run;
use crate::knowledge::Knowledge;
use crate::text::clip;

/// The most that is shown of a list, and of a text.
const ITEMS: usize = 300;
const CHARS: usize = 4000;

pub fn read(site: &Site, run: &Run) -> Result<Value> {
    let knowledge = Knowledge::open(&(site.project)())?;
    let all = knowledge.load()?;
    let strategy = run.program.strategy.as_ref();
    let mut shown = json!({
        "project": all["context"]["project"],
        "focus": all["context"]["current"]["focus"],
        "blockers": knowledge.blockers()?,
        "objectives": list(&all["context"]["objectives"]["objectives"], false),
        "backlog": list(&all["work"]["backlog"]["tasks"], false),
        "in_progress": list(&all["work"]["in_progress"]["tasks"], false),
        "completed": list(&all["work"]["completed"]["tasks"], true),
        "decisions": list(&all["decisions"]["log"], true),
        "directives": knowledge.directives()?,
        "strategy_directives": strategy.map_or(&[][..], |strategy| &strategy.directives),
    });
    let redactor = site.redactor(run);
    rewrite(&mut shown, &|text| clip(&redactor.text(text), CHARS));
    Ok(shown)
}

fn list(items: &Value, newest_first: bool) -> Value {
    let mut items: Vec<&Value> = items.as_array().into_iter().flatten().filter(|item| item.is_object()).collect();
    if newest_first {
        items.reverse();
    }
    json!({ "total": items.len(), "items": items[..items.len().min(ITEMS)] })
}
