//! What the gateway learns from a model's replies: their cost, and why one was refused.

use hyper::header::HeaderMap;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

/// A wait this short is left to the agent's own retries.
const SHORT_WAIT: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// Of the replies that could be priced.
    pub spent_usd: f64,
    /// The pipeline's own prices were used, which the agent does not know.
    pub configured: bool,
    /// What went wrong with the latest request, if anything.
    pub trouble: Option<Trouble>,
    pub(super) requests: u64,
    pub(super) answered: u64,
    pub(super) priced: u64,
    pub(super) unpriced: bool,
}

impl Usage {
    /// Unknown if the gateway was not used, a model has no price, or no reply told its tokens.
    pub fn cost_usd(&self) -> Option<f64> {
        let known: bool = self.requests > 0 && !self.unpriced && (self.priced > 0 || self.answered == 0);
        known.then_some(self.spent_usd)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub kind: TroubleKind,
    /// The variable that holds the key.
    pub variable: &'static str,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TroubleKind {
    KeyRefused,
    NoCredit,
    Limit(Timestamp),
    OverBudget,
    OverTurns,
    /// An unknown model, or a prompt that it cannot take.
    Hopeless,
    Passing,
}

impl TroubleKind {
    /// Judged by the status, the headers and the error's code; never by its words.
    pub(super) fn of(status: u16, headers: &HeaderMap, error: &Value, now: Timestamp) -> Self {
        let is = |codes: &[&str]| ["code", "type"].iter().any(|field| codes.iter().any(|code| error[field] == *code));
        let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
        let rejected: bool = headers.get("anthropic-ratelimit-unified-status").is_some_and(|value| value == "rejected");
        let reset = number("anthropic-ratelimit-unified-reset").filter(|_| rejected).or(error["resets_at"].as_i64());
        let wait = number("retry-after").map(SignedDuration::from_secs).filter(|wait| *wait > SHORT_WAIT);
        let until = reset.and_then(|reset| Timestamp::from_second(reset).ok()).or_else(|| now.checked_add(wait?).ok());
        match (status, until) {
            (401, _) => Self::KeyRefused,
            (403, _) if is(&["permission_error", "authentication_error"]) => Self::KeyRefused,
            _ if status == 402 || is(&["billing_error", "insufficient_quota"]) => Self::NoCredit,
            (429, Some(until)) => Self::Limit(until),
            _ if is(&["model_not_found", "context_length_exceeded"]) => Self::Hopeless,
            _ => Self::Passing,
        }
    }
}
