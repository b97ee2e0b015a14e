//! Charts in the languages of other tools, which do their own layout. Ids are numbers, so names appear only in labels.

use super::chart::{Chart, Kind, Link, Node, charts};
use super::wrap::{clauses, wrap};
use crate::pipeline::Program;

/// The columns of a label.
const ROOM: usize = 36;

pub fn dot(program: &Program) -> String {
    // Graphviz reads entities even in quoted strings.
    let quote = |lines: Vec<String>| {
        let escape = |line: &String| line.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        format!("\"{}\"", lines.iter().map(escape).collect::<Vec<_>>().join("\\n"))
    };
    let mut out = String::from("digraph {\n  fontname=\"Helvetica\"\n  node [fontname=\"Helvetica\", shape=box]\n");
    out += "  edge [fontname=\"Helvetica\", fontsize=11]\n";
    for (number, chart) in charts(program).iter().enumerate() {
        out += &format!("  subgraph cluster_{number} {{\n    label={}\n", quote(heading(chart)));
        for (index, node) in chart.nodes.iter().enumerate() {
            let look = match node.kind {
                Kind::Start => "shape=plaintext",
                Kind::Always | Kind::Skipped => "style=dashed",
                Kind::Agent => "style=rounded",
                Kind::Command | Kind::Action => "style=solid",
                Kind::Ask => "shape=hexagon",
                Kind::Pipeline => "peripheries=2",
                Kind::Success => "shape=oval, color=darkgreen",
                Kind::Failure => "shape=oval, color=firebrick",
            };
            out += &format!("    p{number}_{index} [label={}, {look}]\n", quote(lines(node)));
        }
        for link @ Link { from, to, label, .. } in &chart.links {
            let style = if link.is_dashed() { ", style=dashed" } else { "" };
            out += &format!("    p{number}_{from} -> p{number}_{to} [label={}{style}]\n", quote(clauses(label, ROOM)));
        }
        out += "  }\n";
    }
    out + "}\n"
}

pub fn mermaid(program: &Program) -> String {
    // Mermaid reads HTML, Markdown and directives of its own in labels, so all but harmless marks become entities.
    let quote = |lines: Vec<String>| {
        let escape = |c: char| match c {
            _ if !c.is_ascii_punctuation() || ".,_-=!'/?()".contains(c) => c.to_string(),
            _ => format!("#{};", u32::from(c)),
        };
        let lines: Vec<String> = lines.iter().map(|line| line.chars().map(escape).collect()).collect();
        format!("\"{}\"", lines.join("<br>"))
    };
    let mut out = String::from("flowchart TD\n");
    for (number, chart) in charts(program).iter().enumerate() {
        out += &format!("  subgraph p{number} [{}]\n    direction TB\n", quote(vec![heading(chart).join(" · ")]));
        for (index, node) in chart.nodes.iter().enumerate() {
            let (open, close) = match node.kind {
                Kind::Start => ("((", "))"),
                Kind::Agent => ("(", ")"),
                Kind::Always | Kind::Command | Kind::Action => ("[", "]"),
                Kind::Ask => ("{{", "}}"),
                Kind::Pipeline | Kind::Skipped => ("[[", "]]"),
                Kind::Success | Kind::Failure => ("([", "])"),
            };
            out += &format!("    p{number}_{index}{open}{}{close}\n", quote(lines(node)));
        }
        for link @ Link { from, to, label, .. } in &chart.links {
            let arrow = if link.is_dashed() { "-.->" } else { "-->" };
            let label = if label.is_empty() { String::new() } else { format!("|{}|", quote(clauses(label, ROOM))) };
            out += &format!("    p{number}_{from} {arrow}{label} p{number}_{to}\n");
        }
        out += "  end\n";
    }
    out
}

fn heading(chart: &Chart) -> Vec<String> {
    [chart.title.clone()].into_iter().chain(chart.limits.clone()).collect()
}

fn lines(node: &Node) -> Vec<String> {
    [&node.title, &node.tag].into_iter().chain(&node.details).flat_map(|text| wrap(text, ROOM)).collect()
}
