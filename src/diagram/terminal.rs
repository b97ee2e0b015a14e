//! Paints a drawing with box characters.

use std::collections::BTreeMap;
use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::chart::{Chart, Kind, Link, charts};
use super::layout::{Drawing, Ink, Point, Run, Shape, Wire, layout};
use crate::event::Rule;
use crate::pipeline::Program;

const UP: usize = 1;
const DOWN: usize = 2;
const LEFT: usize = 4;
const RIGHT: usize = 8;
/// By the directions in which lines leave a cell.
const JOINTS: [char; 16] = [' ', '│', '│', '│', '─', '╯', '╮', '┤', '─', '╰', '╭', '├', '─', '┴', '┬', '┼'];
const DIM: Style = Style::new().dimmed();

/// Boxes and arrows in about `width` columns, coloured with escapes that `anstream` strips where they are not wanted.
pub fn text(program: &Program, width: usize) -> String {
    let pictures: Vec<String> = charts(program).iter().map(|chart| paint(chart, &layout(chart, width))).collect();
    pictures.join("\n")
}

enum Cell {
    /// `target` tells lines that join from lines that only cross.
    Line {
        ways: usize,
        target: Point,
        dashed: bool,
        style: Style,
    },
    Text(String, Style),
}

/// By row, then column.
struct Canvas(Vec<BTreeMap<usize, Cell>>);

fn paint(chart: &Chart, drawing: &Drawing) -> String {
    let mut canvas = Canvas((1..drawing.height).map(|_| BTreeMap::new()).collect());
    for wire in &drawing.wires {
        canvas.wire(wire, &chart.links[wire.link]);
    }
    for shape in &drawing.shapes {
        canvas.shape(shape, chart.nodes[shape.node].kind);
    }
    for wire in &drawing.wires {
        for run in &wire.runs {
            // Spaces part a label from the line that it lies on.
            let style = link_colour(&chart.links[wire.link]);
            canvas.put((run.at.0 - 1, run.at.1), format!(" {} ", run.text), style);
        }
    }
    canvas.runs(&drawing.heading, Style::new());
    canvas.print()
}

impl Canvas {
    fn put(&mut self, (column, row): Point, text: impl Into<String>, style: Style) {
        self.0[row].insert(column, Cell::Text(text.into(), style));
    }

    fn runs(&mut self, runs: &[Run], colour: Style) {
        for run in runs {
            let style = match run.ink {
                Ink::Title => Style::new().bold(),
                Ink::Tag => colour,
                Ink::Detail | Ink::Label => DIM,
            };
            self.put(run.at, &run.text, style);
        }
    }

    fn wire(&mut self, wire: &Wire, link: &Link) {
        let mut cells = vec![wire.points[0]];
        for &(column, row) in &wire.points[1..] {
            while let Some(&(x, y)) = cells.last().filter(|last| **last != (column, row)) {
                let toward = |from: usize, to: usize| from + usize::from(from < to) - usize::from(from > to);
                cells.push((toward(x, column), toward(y, row)));
            }
        }
        let [.., tip, target] = cells[..] else { return };
        let (style, is_dashed) = (link_colour(link), link.is_dashed());
        for (index, &cell) in cells[..cells.len() - 2].iter().enumerate() {
            let ways = way(cell, cells[index + 1]) | index.checked_sub(1).map_or(0, |last| way(cell, cells[last]));
            let line = Cell::Line { ways, target, dashed: is_dashed, style };
            match self.0[cell.1].get_mut(&cell.0) {
                Some(Cell::Line { ways: all, target: other, dashed, style: colour }) if *other == target => {
                    *all |= ways;
                    *dashed &= is_dashed;
                    *colour = if *colour == style { style } else { Style::new() };
                }
                // Where two lines cross, the upright one passes over.
                Some(_) if ways & UP == 0 => {}
                _ => drop(self.0[cell.1].insert(cell.0, line)),
            }
        }
        let arrow = match way(tip, target) {
            LEFT => "◄",
            RIGHT => "►",
            _ => "▼",
        };
        self.put(tip, arrow, style);
    }

    fn shape(&mut self, shape: &Shape, kind: Kind) {
        let ((left, top), (right, bottom)) = (shape.from, shape.to);
        let colour = node_colour(kind);
        self.runs(&shape.runs, colour);
        if top == bottom {
            return;
        }
        let border = match kind {
            Kind::Pipeline => ['╔', '╗', '╚', '╝', '═', '║', '╤', '╟', '╢'],
            Kind::Success | Kind::Failure => ['┏', '┓', '┗', '┛', '━', '┃', '┯', '┠', '┨'],
            Kind::Skipped | Kind::Always => ['┌', '┐', '└', '┘', '╌', '╎', '┬', '├', '┤'],
            Kind::Agent => ['╭', '╮', '╰', '╯', '─', '│', '┬', '├', '┤'],
            _ => ['┌', '┐', '└', '┘', '─', '│', '┬', '├', '┤'],
        };
        let [top_left, top_right, bottom_left, bottom_right, level, upright, stem, to_right, to_left] = border;
        let mut edge = |point: Point, plain: char, left_by_line: char| {
            let leaves = matches!(self.0[point.1].get(&point.0), Some(Cell::Line { .. }));
            self.put(point, if leaves { left_by_line } else { plain }, colour);
        };
        for column in left + 1..right {
            edge((column, top), level, level);
            edge((column, bottom), level, stem);
        }
        for row in top + 1..bottom {
            edge((left, row), upright, to_left);
            edge((right, row), upright, to_right);
        }
        let corners = [(left, top), (right, top), (left, bottom), (right, bottom)];
        for (point, corner) in corners.into_iter().zip([top_left, top_right, bottom_left, bottom_right]) {
            self.put(point, corner, colour);
        }
    }

    fn print(&self) -> String {
        let mut out = String::new();
        for row in &self.0 {
            let mut spans: Vec<(Style, String)> = Vec::new();
            let mut filled = 0;
            for (&column, cell) in row {
                let (text, style) = match cell {
                    _ if column < filled => continue,
                    Cell::Text(text, style) => (text.clone(), *style),
                    Cell::Line { ways, dashed, style, .. } => match JOINTS[*ways] {
                        '─' if *dashed => ("╌".into(), *style),
                        joint => (joint.into(), *style),
                    },
                };
                let padded = " ".repeat(column - filled) + &text;
                filled = column + text.width();
                match spans.last_mut() {
                    Some((last, span)) if *last == style => *span += &padded,
                    _ => spans.push((style, padded)),
                }
            }
            for (index, (style, span)) in spans.iter().enumerate() {
                let span = if index + 1 == spans.len() { span.trim_end() } else { span };
                let _ = write!(out, "{style}{span}{style:#}");
            }
            out.push('\n');
        }
        out
    }
}

fn way(from: Point, to: Point) -> usize {
    match () {
        () if to.1 < from.1 => UP,
        () if to.1 > from.1 => DOWN,
        () if to.0 < from.0 => LEFT,
        () => RIGHT,
    }
}

fn node_colour(kind: Kind) -> Style {
    match kind {
        Kind::Agent => AnsiColor::Blue.on_default(),
        Kind::Command | Kind::Action => AnsiColor::Cyan.on_default(),
        Kind::Ask => AnsiColor::Yellow.on_default(),
        Kind::Pipeline => AnsiColor::Magenta.on_default(),
        Kind::Success => AnsiColor::Green.on_default(),
        Kind::Failure => AnsiColor::Red.on_default(),
        Kind::Start | Kind::Always | Kind::Skipped => DIM,
    }
}

fn link_colour(link: &Link) -> Style {
    match link.rule {
        Some(Rule::SentBack) => DIM,
        Some(Rule::Cadence) => AnsiColor::Magenta.on_default(),
        Some(Rule::OnLimit(_)) => AnsiColor::Yellow.on_default(),
        _ => Style::new(),
    }
}
