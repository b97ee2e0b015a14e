//! The static rules, which look at a resolved program. One rule a file.

mod context;
mod edges;
mod names;
mod nesting;
mod templates;
mod walk;

use super::loader::Loader;
use crate::diagnostic::Diagnostic;

pub fn check(loader: &Loader<'_>) -> Vec<Diagnostic> {
    let mut faults = Vec::new();
    for (id, document) in &loader.documents {
        edges::check(&loader.program, &loader.program[*id], document, &mut faults);
    }
    nesting::check(&loader.program, &mut faults);
    templates::check(loader, &mut faults);
    faults
}
