//! Paints a drawing as SVG, for light and dark pages.
//!
//! A page can light parts up: `.phase` has `data-pipeline`, `data-phase` and `data-aliases`, and `.edge` has
//! `data-pipeline`, `data-from`, `data-to`, `data-rule` and `data-index`, with names and rules as events spell them.

use unicode_width::UnicodeWidthStr;

use super::chart::{Chart, Kind, charts, line, rule_name};
use super::layout::{Drawing, Ink, Point, Run, Shape, Wire, layout};
use crate::pipeline::Program;

/// A cell, in pixels: a 13-pixel monospaced letter is 7.8 wide.
const COLUMN: f64 = 7.8;
const ROW: f64 = 19.0;
const MARGIN: f64 = 24.0;
const BEND: f64 = 8.0;
const ARROW: f64 = 8.0;

/// Each colour's selectors, with its light and its dark value. Plain rules, since not every viewer knows CSS variables.
const COLOURS: [(&str, &str, &str); 10] = [
    (".paper", "#ffffff", "#0d1117"),
    (".title,.label", "#1f2430", "#e6edf3"),
    (".detail,.start,.any,.skipped,.sent_back .label", "#5c6575", "#9ba6b4"),
    (".edge", "#7d889b", "#7d8898"),
    (".agent", "#2b59c3", "#79a8ff"),
    (".command,.action", "#0b7285", "#4fc6d6"),
    (".pipeline,.cadence .label", "#7143c8", "#bc9bff"),
    (".ask,.edge.on_limit,.on_limit .label", "#9a5b00", "#e3b341"),
    (".success", "#1a7f37", "#56d364"),
    (".failure", "#c0302f", "#ff7b72"),
];

const RULES: [(&str, &str); 10] = [
    ("text", r#"font:13px ui-monospace,Menlo,Consolas,"Liberation Mono",monospace;fill:currentColor;white-space:pre"#),
    (".title", "font-weight:700"),
    (".heading .title", "font-size:17px"),
    (".paper", "fill:currentColor"),
    (".box", "fill:currentColor;fill-opacity:.08;stroke:currentColor;stroke-width:1.25"),
    (".inner", "fill:none;stroke:currentColor;stroke-opacity:.5"),
    (".start .box", "display:none"),
    (".wire", "fill:none;stroke:currentColor;stroke-width:1.4"),
    (".arrow", "fill:currentColor"),
    (".skipped .box,.any .box,.sent_back .wire,.always .wire", "stroke-dasharray:4 4;fill-opacity:0"),
];

/// One picture that stands alone, with every pipeline in it.
pub fn svg(program: &Program) -> String {
    let charts = charts(program);
    let (mut body, mut width, mut top) = (String::new(), 0, MARGIN + ROW / 2.0);
    for chart in &charts {
        let drawing = layout(chart, super::WIDTH);
        let heading = format!("<g class=\"heading\">{}</g>\n", runs(&drawing.heading, -3.0));
        body += &shifted(top, &(heading + &paint(chart, &drawing)));
        width = width.max(drawing.width);
        top += (drawing.height + 1) as f64 * ROW;
    }
    let paper = r#"<rect class="paper" width="100%" height="100%" rx="8"/>"#;
    document(&charts[0], width, top - 3.0 * ROW + MARGIN, &format!("<style>\n{}</style>\n{paper}\n{body}", style()))
}

/// A picture for each pipeline, with no style, background or heading, for a page that has its own.
pub fn figures(program: &Program, columns: usize) -> Vec<String> {
    let figure = |chart: &Chart| {
        let drawing = layout(chart, columns);
        let top = MARGIN - (drawing.heading.len() + 1) as f64 * ROW;
        let height = top + (drawing.height - 2) as f64 * ROW + MARGIN;
        document(chart, drawing.width, height, &shifted(top, &paint(chart, &drawing)))
    };
    charts(program).iter().map(figure).collect()
}

fn shifted(top: f64, body: &str) -> String {
    format!("<g transform=\"translate({MARGIN} {top})\">\n{body}</g>\n")
}

fn document(chart: &Chart, columns: usize, height: f64, body: &str) -> String {
    let (width, height, title) = ((columns as f64 * COLUMN + 2.0 * MARGIN).ceil(), height.ceil(), escape(&chart.title));
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"pipe-graph\" role=\"img\" aria-label=\"The pipeline {title}\" \
         width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\">\n{body}</svg>\n"
    )
}

/// Every rule is scoped, since a page that holds the picture inline shares its styles.
fn style() -> String {
    let rule =
        |selectors: &str, body: &str| format!(".pipe-graph {}{{{body}}}\n", selectors.replace(',', ",.pipe-graph "));
    let fixed = RULES.map(|(selectors, body)| rule(selectors, body)).concat();
    let light = COLOURS.map(|(selectors, light, _)| rule(selectors, &format!("color:{light}"))).concat();
    let dark = COLOURS.map(|(selectors, _, dark)| rule(selectors, &format!("color:{dark}"))).concat();
    format!("{fixed}{light}@media (prefers-color-scheme:dark){{\n{dark}}}\n")
}

fn paint(chart: &Chart, drawing: &Drawing) -> String {
    // Where edges share a line, the plain ones lie on top.
    let mut wires: Vec<&Wire> = drawing.wires.iter().collect();
    wires.sort_by_key(|wire| chart.links[wire.link].rule.is_some_and(|rule| rule_name(rule).0 == "next"));
    let edges = wires.iter().map(|wire| edge(chart, wire));
    edges.chain(drawing.shapes.iter().map(|shape| phase(chart, shape))).collect()
}

fn attribute(name: &str, value: &str) -> String {
    format!(" data-{name}=\"{}\"", escape(&line(value, usize::MAX)))
}

fn phase(chart: &Chart, shape: &Shape) -> String {
    let kind = chart.nodes[shape.node].kind;
    let mut data = attribute("pipeline", &chart.pipeline.name);
    if let Some(phase) = chart.pipeline.phases.get(shape.node) {
        data += &(attribute("phase", &phase.names[0]) + &attribute("aliases", &phase.names[1..].join(" ")));
    }
    let ((left, top), (right, bottom)) = (pixel(shape.from), pixel(shape.to));
    let rect = |class: &str, inset: f64| {
        let rise = if top == bottom { ROW / 2.0 - 1.0 } else { -inset };
        let (x, y, width, height) = (left + inset, top - rise, right - left - 2.0 * inset, bottom - top + 2.0 * rise);
        let round = if kind.is_end() { (height / 2.0).min(ROW) } else { 7.0 - inset };
        format!(r#"<rect class="{class}" x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" rx="{round}"/>"#)
    };
    let inner = if kind == Kind::Pipeline { rect("inner", 3.0) } else { String::new() };
    format!("<g class=\"phase {}\"{data}>{}{inner}{}</g>\n", kind.name(), rect("box", 0.0), runs(&shape.runs, 0.0))
}

fn edge(chart: &Chart, wire: &Wire) -> String {
    let link = &chart.links[wire.link];
    let (rule, index) = link.rule.map_or(("first", None), rule_name);
    let mut data = attribute("pipeline", &chart.pipeline.name);
    for (name, node) in [("from", link.from), ("to", link.to)] {
        data.extend(chart.pipeline.phases.get(node).map(|phase| attribute(name, &phase.names[0])));
    }
    data += &attribute("rule", rule);
    data.extend(index.map(|index| attribute("index", &index.to_string())));

    let points: Vec<(f64, f64)> = wire.points.iter().copied().map(pixel).collect();
    let at = |(x, y): (f64, f64)| format!("{x:.1} {y:.1}");
    let mut path = format!("M{}", at(points[0]));
    // The line breaks off for a label that lies on it.
    if let Some(run) = wire.runs.first().filter(|run| run.at.1 == wire.points[0].1) {
        let mut ends = [pixel((run.at.0 - 1, run.at.1)), pixel((run.at.0 + run.text.width(), run.at.1))];
        if points[1].0 < points[0].0 {
            ends.reverse();
        }
        path += &format!("L{}M{}", at(ends[0]), at(ends[1]));
    }
    for &[before, corner, after] in points.array_windows() {
        path += &format!("L{}Q{} {}", at(toward(corner, before, BEND)), at(corner), at(toward(corner, after, BEND)));
    }
    let (before, tip) = (points[points.len() - 2], points[points.len() - 1]);
    let base = toward(tip, before, ARROW);
    let (across, down) = ((tip.1 - base.1) / 2.0, (tip.0 - base.0) / 2.0);
    let wings = [at((base.0 + across, base.1 + down)), at((base.0 - across, base.1 - down))];
    format!(
        "<g class=\"edge {rule}\"{data}><path class=\"wire\" d=\"{path}L{}\"/><path class=\"arrow\" d=\"M{}L{}Z\"/>{}</g>\n",
        at(base),
        at(tip),
        wings.join("L"),
        runs(&wire.runs, 0.0)
    )
}

/// The point `distance` along an upright or level line.
fn toward(from: (f64, f64), to: (f64, f64), distance: f64) -> (f64, f64) {
    (from.0 + (to.0 - from.0).clamp(-distance, distance), from.1 + (to.1 - from.1).clamp(-distance, distance))
}

/// The middle of a cell.
fn pixel((column, row): Point) -> (f64, f64) {
    (column as f64 * COLUMN, row as f64 * ROW)
}

fn runs(runs: &[Run], title_shift: f64) -> String {
    let text = |run: &Run| {
        let (class, shift) = match run.ink {
            Ink::Title => ("title", title_shift),
            Ink::Tag => ("tag", 0.0),
            Ink::Detail => ("detail", 0.0),
            Ink::Label => ("label", 0.0),
        };
        let shown = run.text.trim_start();
        let (x, y) = pixel((run.at.0 + run.text.len() - shown.len(), run.at.1));
        format!(
            r#"<text class="{class}" x="{:.1}" y="{:.1}">{}</text>"#,
            x - COLUMN / 2.0,
            y + 4.5 + shift,
            escape(shown)
        )
    };
    runs.iter().filter(|run| !run.text.is_empty()).map(text).collect()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
