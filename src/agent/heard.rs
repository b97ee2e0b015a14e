//! What an agent's events have said so far, in terms that every agent shares.

use jiff::{SignedDuration, Timestamp};

use crate::event::{Activity, Ending, Report};
use crate::gateway::{Tokens, Trouble, TroubleKind};
use crate::redact::Redactor;
use crate::text;

const ACTIVITY_CHARS: usize = 300;

/// Something for the user to see. It is not redacted yet.
#[derive(Clone, Debug, PartialEq)]
pub enum Shown {
    /// A piece of a message, which comes again whole as `Text`.
    Piece(String),
    Text(String),
    Tool {
        name: String,
        detail: String,
    },
    /// The agent's own word on a fault that it is trying to get past.
    Retry(String),
    /// What this attempt has cost so far.
    Spent(f64),
}

impl Shown {
    pub fn activity(&self, redactor: &Redactor) -> Option<Activity> {
        let line = |text: &str| {
            let words: String = text::reflow(&text::plain(&text::clip(redactor.text(text).trim(), 4 * ACTIVITY_CHARS)));
            // Taking escapes out can join a secret together.
            text::clip(&redactor.text(&words), ACTIVITY_CHARS)
        };
        match self {
            Self::Text(text) | Self::Retry(text) => {
                Some(line(text)).filter(|line| !line.is_empty()).map(Activity::Text)
            }
            Self::Tool { name, detail } => Some(Activity::Tool { name: line(name), detail: line(detail) }),
            Self::Piece(_) | Self::Spent(_) => None,
        }
    }
}

#[derive(Default)]
pub struct Heard {
    /// The agent's result.
    pub verdict: Option<Report>,
    /// The model refused the key, and the agent would only go on trying.
    pub key_refused: bool,
    /// When the usage limit that holds the agent up ends.
    pub limit: Option<Timestamp>,
    /// The error of the agent's latest message.
    pub error: Option<String>,
    pub last_message: String,
    /// The agent's own id for the conversation.
    pub session: Option<String>,
    /// What the agent says that the whole conversation has cost.
    pub cost_usd: Option<f64>,
    /// The id and tokens of the reply that the latest event told of.
    pub reply: Option<(String, Tokens)>,
    pub shown: Vec<Shown>,
}

pub fn key_refused(variable: &str, detail: &str) -> Report {
    Report::new(Ending::NeedsPerson, format!("{variable} was refused; set a valid key, then resume ({detail})"))
}

pub fn no_credit(variable: &str, detail: &str) -> Report {
    let message = format!("the account behind {variable} has no credit; add some, then resume ({detail})");
    Report::new(Ending::NeedsPerson, message)
}

/// Waiting for a limit spends no retry, so one that should have ended already must not be tried in a tight loop.
pub fn usage_limit(until: Timestamp, detail: &str) -> Report {
    let now = Timestamp::now();
    let ending: Ending = match until.duration_since(now) {
        wait if wait.is_positive() => Ending::UsageLimit { until },
        wait if wait > SignedDuration::from_mins(-1) => {
            Ending::UsageLimit { until: now + SignedDuration::from_secs(2) }
        }
        _ => Ending::Fault,
    };
    Report::new(ending, format!("the usage limit is reached ({detail})"))
}

impl From<&Trouble> for Report {
    fn from(Trouble { kind, variable, message }: &Trouble) -> Self {
        match *kind {
            TroubleKind::KeyRefused => key_refused(variable, message),
            TroubleKind::NoCredit => no_credit(variable, message),
            TroubleKind::Limit(until) => usage_limit(until, message),
            TroubleKind::OverBudget => Self::new(Ending::OutOfBudget, message),
            TroubleKind::OverTurns => Self::new(Ending::OutOfTurns, message),
            TroubleKind::Hopeless => Self::new(Ending::Fatal, message),
            TroubleKind::Passing => Self::new(Ending::Fault, message),
        }
    }
}
