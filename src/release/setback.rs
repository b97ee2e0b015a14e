//! Whose problem an action's error is. One that carries no `Setback` is a passing fault, and is retried.

use crate::event::Ending;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Setback {
    ending: Ending,
    message: String,
}

/// The project is at fault, so the pipeline's edges decide what happens next.
pub fn failed(message: impl Into<String>) -> anyhow::Error {
    Setback { ending: Ending::Failed, message: message.into() }.into()
}

/// No change to the code can mend this, so no agent is paid to try.
pub fn needs_person(message: impl Into<String>) -> anyhow::Error {
    Setback { ending: Ending::NeedsPerson, message: message.into() }.into()
}

pub fn ending(error: &anyhow::Error) -> Ending {
    error.downcast_ref::<Setback>().map_or(Ending::Fault, |setback| setback.ending)
}

/// An argument that proved wrong only once its template was filled in.
pub fn misuse(error: anyhow::Error) -> anyhow::Error {
    needs_person(format!("{error:#}"))
}
