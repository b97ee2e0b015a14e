//! Shows a turn as it happens: redacted, and with nothing that could steer the terminal.

use std::io::Write;

use anstyle::{AnsiColor, Style};

use crate::agent::Shown;
use crate::event::{Activity, Ending, Report};
use crate::redact::{Redactor, Stream};
use crate::text;

const DIM: Style = Style::new().dimmed();
const WARNING: Style = AnsiColor::Yellow.on_default();

pub struct Screen {
    redactor: Redactor,
    /// The message that is coming piece by piece.
    message: Option<Stream>,
    /// The end of it.
    said: String,
}

impl Screen {
    pub fn new(redactor: &Redactor) -> Self {
        Self { redactor: redactor.clone(), message: None, said: String::new() }
    }

    pub fn show(&mut self, shown: Shown) {
        match shown {
            Shown::Piece(piece) => {
                let message: &mut Stream = self.message.get_or_insert_with(|| self.redactor.stream());
                print(&message.push(text::plain(&piece).as_bytes()));
                text::push_tail(&mut self.said, &piece, 4000);
            }
            Shown::Text(whole) => {
                if self.message.is_none() {
                    self.show(Shown::Piece(whole));
                }
                self.end_message();
            }
            Shown::Tool { .. } | Shown::Retry(_) => match shown.activity(&self.redactor) {
                Some(Activity::Tool { name, detail }) => self.line(DIM, &format!("  {name}: {detail}")),
                Some(Activity::Text(fault)) => self.line(WARNING, &fault),
                None => {}
            },
            Shown::Spent(_) => {}
        }
    }

    /// The end of a message that never came whole.
    pub fn unfinished(&self) -> Option<&str> {
        self.message.as_ref().map(|_| self.said.as_str())
    }

    pub fn end_turn(&mut self, report: &Report, total_usd: f64) {
        match report.ending {
            Ending::Done => {}
            Ending::Interrupted => self.line(WARNING, "interrupted"),
            Ending::OutOfBudget => self.line(WARNING, "the cost limit is reached; resume with a higher --max-cost"),
            Ending::UsageLimit { until } => {
                let until = until.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%a %H:%M %Z");
                self.line(WARNING, &format!("the usage limit is reached until {until}"));
            }
            _ => self.line(WARNING, &report.message),
        }
        let cost: String = report.cost_usd.map_or("cost unknown".into(), |usd| format!("${usd:.4}"));
        self.line(DIM, &format!("{cost} this turn, ${total_usd:.4} in all\n"));
    }

    pub fn note(&mut self, words: &str) {
        self.line(DIM, words);
    }

    pub fn warn(&mut self, words: &str) {
        self.line(WARNING, words);
    }

    fn line(&mut self, style: Style, words: &str) {
        self.end_message();
        let _ = writeln!(anstream::stdout(), "{style}{}{style:#}", self.redactor.text(&text::plain(words)));
    }

    fn end_message(&mut self) {
        if let Some(mut message) = self.message.take() {
            self.said.clear();
            print(&[message.finish(), b"\n".into()].concat());
        }
    }
}

/// A terminal that has gone away must not keep the work from being committed.
fn print(bytes: &[u8]) {
    let mut out = std::io::stdout().lock();
    let _ = out.write_all(bytes).and_then(|()| out.flush());
}
