//! Asks the person at the terminal: the question of an `ask` phase, and `--confirm` before a step.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};

use super::desk::Desk;
use super::{Halt, Runner, lock};
use crate::event::{Event, Outcome};
use crate::journal::Message;
use crate::pipeline::Work;
use crate::text::{list, plain};

pub struct Person {
    /// Held for a whole question, so that workers ask one at a time.
    keyboard: tokio::sync::Mutex<Lines<BufReader<Stdin>>>,
    pub inbox: std::sync::Mutex<()>,
}

impl Default for Person {
    fn default() -> Self {
        Self { keyboard: BufReader::new(tokio::io::stdin()).lines().into(), inbox: Default::default() }
    }
}

impl Runner {
    /// The choice from `pipe answer`, a scenario or the terminal. With none of them, the run pauses.
    pub(super) async fn ask(&self, desk: &Desk, question: &str, choices: &[String]) -> Result<String, Halt> {
        let mut keyboard = self.person.keyboard.lock().await;
        let scripted = self
            .recording
            .as_ref()
            .map(|recording| recording.current(self, desk))
            .transpose()?
            .and_then(|step| step.answer);
        if let Some(choice) = self.sent_answer(choices)?.or(scripted.filter(|choice| choices.contains(choice))) {
            return Ok(choice);
        }
        let paused = || Halt {
            outcome: Outcome::Paused,
            reason: format!("{question}\nAnswer with `pipe answer CHOICE`: {}", list(choices, "or")),
        };
        if !std::io::stdin().is_terminal() {
            return Err(paused());
        }
        self.notifier.send(&format!("is waiting for an answer: {question}"));
        let menu: Vec<String> = (1..).zip(choices).map(|(number, choice)| format!("{number}) {choice}")).collect();
        loop {
            anstream::eprint!("{}\n  {}\n> ", plain(question), plain(&menu.join("   ")));
            let line = loop {
                tokio::select! {
                    line = keyboard.next_line() => break line.ok().flatten().ok_or_else(paused)?,
                    () = self.stop.cancelled() => return Err(Halt::stopped("stopped at a question")),
                    () = tokio::time::sleep(Duration::from_millis(200)) => if let Some(choice) = self.sent_answer(choices)? {
                        break choice;
                    }
                }
            };
            let typed = line.trim();
            let numbered = || choices.get(typed.parse::<usize>().ok()?.checked_sub(1)?);
            if let Some(choice) = choices.iter().find(|choice| choice.eq_ignore_ascii_case(typed)).or_else(numbered) {
                return Ok(choice.clone());
            }
        }
    }

    fn sent_answer(&self, choices: &[String]) -> Result<Option<String>> {
        let (_one_reader, mut answer) = (lock(&self.person.inbox), None);
        self.store.receive(|message| match message {
            Message::Answer(choice) if answer.is_none() && choices.contains(&choice) => {
                Ok(answer.replace(choice).is_none())
            }
            _ => Ok(false),
        })?;
        Ok(answer)
    }

    /// Shows what the last step changed and cost, and asks whether to take the next.
    pub(super) async fn confirm(&self, desk: &Desk, step: &Event) -> Result<bool> {
        let Event::StepStarted { phase, what, .. } = step else { return Ok(true) };
        let mut keyboard = self.person.keyboard.lock().await;
        let (last, work) =
            self.ledger.lane(desk.task(), |lane| (lane.previous.clone(), &lane.top().phase(&self.program).work));
        let mut changes = None;
        if let Some(last) = last {
            changes = last
                .commit
                .map(|commit| self.commits.before_step(&commit).map(|before| (before, commit)))
                .transpose()?;
            let stat = changes.as_ref().map(|(from, to)| desk.git(|tree| tree.diff_stat(from, to))).transpose()?;
            let cost = last.cost_usd.map_or_else(|| "has no known cost".to_owned(), |usd| format!("cost ${usd:.2}"));
            anstream::eprintln!(
                "\nThe last step, `{}`, {cost} and changed:\n{}",
                plain(&last.phase),
                plain(stat.as_deref().unwrap_or("nothing").trim_end())
            );
        }
        loop {
            let task = desk.task().map(|task| format!(" for {task}")).unwrap_or_default();
            anstream::eprint!("{}", plain(&format!("Run {phase} → {what}{task}? [y]es, [n]o, [d]iff, [p]rompt: ")));
            let Some(Ok(Some(line))) = self.stop.run_until_cancelled(keyboard.next_line()).await else {
                return Ok(false);
            };
            let shown = match (line.trim().to_lowercase().as_str(), &changes, work) {
                ("y" | "yes", ..) => return Ok(true),
                ("n" | "no", ..) => return Ok(false),
                ("d" | "diff", Some((from, to)), _) => desk.git(|tree| tree.diff(from, to, 1 << 20))?,
                ("d" | "diff", None, _) => "Nothing has changed.".to_owned(),
                ("p" | "prompt", _, Work::Role(role)) => self.prompt(desk, *role)?,
                ("p" | "prompt", ..) => "This step has no agent, and so no prompt.".to_owned(),
                _ => continue,
            };
            anstream::eprintln!("{}", plain(&self.redactor.text(&shown)));
        }
    }
}
