//! `pipe list`: what can be named from this folder, and where each comes from.

use std::process::ExitCode;

use anyhow::Result;
use unicode_width::UnicodeWidthStr;

use super::Context;
use super::check::print;
use crate::load::catalog::{self, Item};
use crate::text;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _context: &Context) -> Result<ExitCode> {
    let sections =
        [("Pipelines", catalog::pipelines()), ("Roles", catalog::roles()), ("Strategies", catalog::strategies())];
    print(&text::plain(&sections.map(|(title, items)| section(title, &items)).join("\n")))?;
    Ok(ExitCode::SUCCESS)
}

fn section(title: &str, items: &[Item]) -> String {
    let row = |(index, item): (usize, &Item)| {
        let description = match items[..index].iter().find(|earlier| earlier.name == item.name) {
            Some(earlier) => format!("(hidden by {})", earlier.path.as_deref().unwrap_or_default()),
            None => text::clip(item.description.lines().next().unwrap_or_default(), 100),
        };
        [item.name.clone(), item.path.clone().unwrap_or_else(|| "built in".into()), description]
    };
    let rows: Vec<[String; 3]> = items.iter().enumerate().map(row).collect();
    let widths = [0, 1].map(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or_default());
    let line = |row: &[String; 3]| {
        let [name, origin] =
            [0, 1].map(|column| row[column].clone() + &" ".repeat(widths[column] - row[column].width()));
        format!("  {name}  {origin}  {}", row[2]).trim_end().to_owned() + "\n"
    };
    format!("{title}\n{}", rows.iter().map(line).collect::<String>())
}
