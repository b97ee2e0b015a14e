//! The terminal's input: a line editor between turns, and a watch for Esc during them.

use std::collections::VecDeque;
use std::io::{IsTerminal, Write, stdin, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios};
use rustyline::error::ReadlineError;
use rustyline::{Cmd, DefaultEditor, KeyCode, KeyEvent, Modifiers};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::redact::Redactor;

const PROMPT: &str = "> ";
const ESC: char = '\x1b';
const CTRL_C: char = '\x03';
const CTRL_D: char = '\x04';

/// Puts the terminal back as it was when dropped.
pub struct Keyboard {
    /// Away while a line is being read.
    editor: Option<DefaultEditor>,
    history: PathBuf,
    redactor: Redactor,
    ahead: Typed,
    /// `None` if the input is no terminal.
    original: Option<Termios>,
}

impl Keyboard {
    pub fn new(history: PathBuf, redactor: Redactor) -> Result<Self> {
        let mut editor = DefaultEditor::new().context("cannot open the terminal")?;
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        let _ = editor.load_history(&history);
        let original: Option<Termios> = termios::tcgetattr(stdin()).ok();
        if let Some(mut keys) = original.clone() {
            keys.local_modes.remove(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG);
            // A read gives up after a tenth of a second.
            (keys.special_codes[SpecialCodeIndex::VMIN], keys.special_codes[SpecialCodeIndex::VTIME]) = (0, 1);
            termios::tcsetattr(stdin(), OptionalActions::Now, &keys)?;
        }
        Ok(Self { editor: Some(editor), history, redactor, ahead: Typed::default(), original })
    }

    pub fn is_terminal(&self) -> bool {
        self.original.is_some()
    }

    /// The next message, or `None` when the person leaves.
    pub async fn message(&mut self) -> Result<Option<String>> {
        let mut editor: DefaultEditor = self.editor.take().context("the terminal is in use")?;
        let line: Result<String, ReadlineError> = match self.ahead.lines.pop_front() {
            Some(Some(line)) => writeln!(stdout(), "{PROMPT}{line}").map(|()| line).map_err(Into::into),
            Some(None) => Err(ReadlineError::Eof),
            None => {
                let (begun, prompt) =
                    (std::mem::take(&mut self.ahead.line), if self.is_terminal() { PROMPT } else { "" });
                let read = move || (editor.readline_with_initial(prompt, (&begun, "")), editor);
                let line;
                (line, editor) = tokio::task::spawn_blocking(read).await?;
                line
            }
        };
        let editor: &mut DefaultEditor = self.editor.insert(editor);
        match line {
            Ok(line) => {
                if self.original.is_some() && editor.add_history_entry(self.redactor.text(&line))? {
                    editor.save_history(&self.history).unwrap_or_else(|error| tracing::warn!("no history: {error}"));
                }
                Ok(Some(line))
            }
            Err(ReadlineError::Eof | ReadlineError::Interrupted) => Ok(None),
            Err(error) => Err(error).context("cannot read the next message"),
        }
    }

    /// Does `work`, cancelling `interrupt` if Esc or Ctrl+C is pressed. Other keys are kept for the next message.
    pub async fn during<T>(&mut self, interrupt: &CancellationToken, work: impl Future<Output = T>) -> Result<T> {
        if !self.is_terminal() {
            return Ok(work.await);
        }
        mark_pastes(true);
        let (mut typed, interrupt, done) =
            (std::mem::take(&mut self.ahead), interrupt.clone(), CancellationToken::new());
        let ends = done.clone().drop_guard();
        let watch: JoinHandle<Typed> = tokio::task::spawn_blocking(move || {
            let mut buffer = [0; 8192];
            while !done.is_cancelled() {
                let count: usize = rustix::io::read(stdin(), &mut buffer).unwrap_or(0);
                if typed.take(&String::from_utf8_lossy(&buffer[..count])) {
                    interrupt.cancel();
                }
            }
            typed
        });
        let result: T = work.await;
        drop(ends);
        self.ahead = watch.await?;
        Ok(result)
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        if let Some(original) = &self.original {
            mark_pastes(false);
            let _ = termios::tcsetattr(stdin(), OptionalActions::Now, original);
        }
    }
}

/// Has the terminal mark where a paste begins and ends, so that its line breaks send nothing.
fn mark_pastes(on: bool) {
    if stdout().is_terminal() {
        let _ = write!(stdout(), "{ESC}[?2004{}", if on { 'h' } else { 'l' }).and_then(|()| stdout().flush());
    }
}

/// What was typed while the agent worked.
#[derive(Default)]
struct Typed {
    /// Whole messages; `None` is Ctrl+D.
    lines: VecDeque<Option<String>>,
    line: String,
    pasting: bool,
}

impl Typed {
    /// Returns whether the keys interrupt the turn.
    fn take(&mut self, keys: &str) -> bool {
        let (mut keys, mut interrupts) = (keys.chars().peekable(), false);
        while let Some(key) = keys.next() {
            match key {
                ESC if keys.next_if(|next| matches!(next, '[' | 'O')).is_some() => {
                    let code: String = keys.by_ref().take_while(|key| !('@'..='~').contains(key)).collect();
                    self.pasting = code == "200" || (self.pasting && code != "201");
                }
                '\r' | '\n' if self.pasting => self.line.push('\n'),
                ESC | CTRL_C => interrupts |= !self.pasting,
                '\r' | '\n' => self.lines.push_back(Some(std::mem::take(&mut self.line))),
                CTRL_D if self.line.is_empty() => self.lines.push_back(None),
                '\x7f' | '\x08' => drop(self.line.pop()),
                key if key == '\t' || !key.is_control() => self.line.push(key),
                _ => {}
            }
        }
        interrupts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_esc_itself_interrupts_and_the_rest_is_kept() {
        let mut typed = Typed::default();
        assert!(!typed.take("ax\x7f\x1b[A\x1bOB\x1b[200~b\nc\x1b[201~\nd"));
        assert!(typed.take("\x1b"));
        assert_eq!((Vec::from(typed.lines), typed.line), (vec![Some("ab\nc".into())], "d".into()));
    }
}
