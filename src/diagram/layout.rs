//! Places a chart on a grid of character cells: a column of boxes, with shortcuts to its left and loops to its right.
//!
//! A side edge leaves its box on a row of its own, which carries its label, and joins the one lane that leads to its target.

use std::collections::BTreeMap;

use unicode_width::UnicodeWidthStr;

use super::chart::{Chart, Kind, Node};
use super::order::spine;
use super::wrap::{clauses, widest, wrap};

/// The columns inside a box, and the fewest that a label gets.
const INSIDE: usize = 28;
const LEAST: usize = 12;
/// From a box's border to a label, and from a label to the first lane.
const LEAD: usize = 3;

/// A column and a row.
pub type Point = (usize, usize);

#[derive(Default)]
pub struct Drawing {
    pub width: usize,
    pub height: usize,
    pub heading: Vec<Run>,
    pub shapes: Vec<Shape>,
    pub wires: Vec<Wire>,
}

pub struct Run {
    pub at: Point,
    pub text: String,
    pub ink: Ink,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ink {
    Title,
    Tag,
    Detail,
    Label,
}

/// A box, between the cells of two opposite corners. One that is a single row high has no border.
pub struct Shape {
    pub node: usize,
    pub from: Point,
    pub to: Point,
    pub runs: Vec<Run>,
}

/// A line from one border to another, with an arrow at its end.
pub struct Wire {
    pub link: usize,
    pub points: Vec<Point>,
    pub runs: Vec<Run>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    /// To the box just below.
    Stem,
    Left,
    /// Back into its own box, which no other loop enters.
    Curl,
    Right,
    /// To a small copy of an end.
    Exit,
}

/// An edge, as seen from the box that it leaves.
struct Port {
    link: usize,
    way: Way,
    /// The target's place in the spine.
    to: usize,
}

struct Plan<'a> {
    chart: &'a Chart<'a>,
    spine: Vec<usize>,
    /// By place in the spine.
    ports: Vec<Vec<Port>>,
    /// By side and target, counted outwards.
    lanes: BTreeMap<(Way, usize), usize>,
    /// The columns of the boxes' borders, and those that labels may fill on either side.
    left: usize,
    right: usize,
    left_room: usize,
    right_room: usize,
}

pub fn layout(chart: &Chart, width: usize) -> Drawing {
    let plan = Plan::new(chart, width);
    let mut drawing = Drawing::default();
    let notes = [&chart.description].into_iter().chain(&chart.limits).flat_map(|note| wrap(note, width - 2));
    let notes = notes.map(|note| (note, Ink::Detail));
    for (row, (text, ink)) in [(chart.title.clone(), Ink::Title)].into_iter().chain(notes).enumerate() {
        drawing.heading.push(Run { at: (1, row), text, ink });
    }
    drawing.height = drawing.heading.len() + 1;
    let mut tops = Vec::new();
    let mut unfinished = Vec::new();
    for place in 0..plan.spine.len() {
        tops.push(drawing.height);
        plan.draw(place, &mut drawing, &mut unfinished);
    }
    for (wire, way, to) in unfinished {
        let points = &mut drawing.wires[wire].points;
        let (lane, border) = (points[1].0, if way == Way::Left { plan.left } else { plan.right });
        points.extend([(lane, tops[to] + 1), (border, tops[to] + 1)]);
    }
    let runs = drawing.wires.iter().flat_map(|wire| &wire.runs).chain(&drawing.heading);
    let points = drawing.wires.iter().flat_map(|wire| &wire.points).chain(drawing.shapes.iter().map(|shape| &shape.to));
    let ends = runs.map(|run| run.at.0 + run.text.width()).chain(points.map(|point| point.0 + 1));
    drawing.width = ends.max().unwrap_or(0);
    drawing
}

impl<'a> Plan<'a> {
    fn new(chart: &'a Chart, width: usize) -> Self {
        let spine = spine(chart);
        let ports = ports(chart, &spine);
        let lanes = lanes(&ports);
        let natural = |node: &Node| (node.title.width() + 2 + node.tag.width()).max(widest(&node.details));
        let inside = chart.nodes.iter().map(natural).max().unwrap_or(0).clamp(20, INSIDE);

        let wanted = |way: Way| {
            let labels = ports.iter().flatten().filter(|port| port.way == way);
            labels.map(|port| chart.links[port.link].label.join(", ").width()).max()
        };
        let span = |way: Way| lanes.iter().filter(|(key, _)| key.0 == way).map(|(_, lane)| 2 * lane + 2 * LEAD).max();
        let (left_span, right_span) = (span(Way::Left).unwrap_or(0), span(Way::Right).unwrap_or(2 * LEAD));
        let room = width.saturating_sub(inside + 5 + left_span + right_span);
        let left_room = wanted(Way::Left).map_or(0, |wanted| wanted.min((room / 2).max(LEAST)));
        let right_room = room.saturating_sub(left_room).max(LEAST);
        let left = 1 + left_span + left_room;
        let mut plan = Self { chart, spine, ports, lanes, left, right: left + inside + 3, left_room, right_room };
        // Lanes stand as near as the labels let them.
        let used = plan.ports.iter().flatten().filter(|port| port.way != Way::Left).map(|port| match port.way {
            Way::Stem => widest(&plan.label(port)).saturating_sub(plan.right + LEAD - plan.stem() - 2),
            _ => widest(&plan.label(port)) + plan.tail(port),
        });
        plan.right_room = used.max().unwrap_or(0);
        plan
    }

    fn stem(&self) -> usize {
        self.left.midpoint(self.right)
    }

    /// The columns that an edge needs between its label and the lanes.
    fn tail(&self, port: &Port) -> usize {
        match port.way {
            Way::Exit => self.chart.nodes[self.chart.links[port.link].to].title.width() + 7,
            Way::Curl => 2,
            _ => 0,
        }
    }

    fn label(&self, port: &Port) -> Vec<String> {
        let label = &self.chart.links[port.link].label;
        match port.way {
            Way::Left => clauses(label, self.left_room),
            Way::Stem => {
                let room = self.right + LEAD + self.right_room - self.stem() - 2;
                // Several labels may share a stem, so the lines that continue one are indented.
                let lines = clauses(label, room - 2).into_iter().enumerate();
                lines.map(|(row, line)| if row == 0 { line } else { format!("  {line}") }).collect()
            }
            _ => clauses(label, self.right_room.saturating_sub(self.tail(port)).max(LEAST)),
        }
    }

    /// Adds one box, and the edges that leave it. Those that take a lane are noted in `unfinished`.
    fn draw(&self, place: usize, drawing: &mut Drawing, unfinished: &mut Vec<(usize, Way, usize)>) {
        let top = drawing.height;
        let node = self.spine[place];
        let runs = self.inside(&self.chart.nodes[node], top + 1);
        // The first row of a side is kept for the arrow that enters there.
        let entered = |way: Way| usize::from(self.lanes.contains_key(&(way, place)));
        let curled = usize::from(self.ports[place].iter().any(|port| port.way == Way::Curl));
        let mut rows = [top + 1 + entered(Way::Left), top + 1 + entered(Way::Right) + curled];
        let curls = self.ports[place].iter().filter(|port| port.way == Way::Curl);
        let curl = self.right + 2 * LEAD - 1 + curls.map(|port| widest(&self.label(port))).max().unwrap_or(0);

        for port in self.ports[place].iter().filter(|port| port.way != Way::Stem) {
            let lines = self.label(port);
            let side = usize::from(port.way != Way::Left);
            let row = rows[side];
            rows[side] += lines.len().max(1);
            let lane = || 2 * (self.lanes[&(port.way, port.to)] + LEAD) - 1;
            let (mut column, mut border) = (self.right + LEAD, self.right);
            let end = match port.way {
                Way::Left => {
                    (column, border) = (self.left + 1 - LEAD - widest(&lines), self.left);
                    self.left - self.left_room - lane()
                }
                Way::Right => self.right + self.right_room + lane(),
                Way::Curl => curl,
                _ => {
                    let end = column + widest(&lines) + 4;
                    drawing.shapes.push(self.pill(self.chart.links[port.link].to, (end, row)));
                    end
                }
            };
            if port.way != Way::Exit {
                unfinished.push((drawing.wires.len(), port.way, port.to));
            }
            let points = vec![(border, row), (end, row)];
            drawing.wires.push(Wire { link: port.link, points, runs: block(lines, (column, row), Ink::Label) });
        }

        let shape = if self.chart.nodes[node].kind == Kind::Start {
            self.pill(node, (self.stem() - 2, top))
        } else {
            let bottom = runs.iter().map(|run| run.at.1 + 1).chain(rows).max().unwrap_or(top);
            Shape { node, from: (self.left, top), to: (self.right, bottom), runs }
        };
        let bottom = shape.to.1;
        drawing.shapes.push(shape);
        self.draw_stem(place, bottom, drawing);
    }

    fn draw_stem(&self, place: usize, bottom: usize, drawing: &mut Drawing) {
        let ports = || self.ports[place].iter().filter(|port| port.way == Way::Stem);
        let below = bottom + 1 + ports().map(|port| self.label(port).len()).sum::<usize>().max(1);
        let mut row = bottom + 1;
        for port in ports() {
            let runs = block(self.label(port), (self.stem() + 2, row), Ink::Label);
            row += runs.len();
            drawing.wires.push(Wire {
                link: port.link,
                points: vec![(self.stem(), bottom), (self.stem(), below)],
                runs,
            });
        }
        drawing.height = below;
    }

    fn inside(&self, node: &Node, top: usize) -> Vec<Run> {
        let (column, room) = (self.left + 2, self.right - self.left - 3);
        let mut runs = block(wrap(&node.title, room), (column, top), Ink::Title);
        let mut row = top + runs.len();
        if node.title.width() + 2 + node.tag.width() <= room {
            runs.push(Run { at: (column + room - node.tag.width(), top), text: node.tag.clone(), ink: Ink::Tag });
        } else {
            runs.extend(block(wrap(&node.tag, room), (column, row), Ink::Tag));
            row = top + runs.len();
        }
        runs.extend(block(
            node.details.iter().flat_map(|detail| wrap(detail, room)).collect(),
            (column, row),
            Ink::Detail,
        ));
        runs
    }

    fn pill(&self, node: usize, from: Point) -> Shape {
        let Node { kind, title, .. } = &self.chart.nodes[node];
        let mark = match kind {
            Kind::Success => '✓',
            Kind::Failure => '✗',
            _ => '●',
        };
        let run = Run { at: (from.0 + 2, from.1), text: format!("{mark} {title}"), ink: Ink::Tag };
        Shape { node, from, to: (from.0 + run.text.width() + 3, from.1), runs: vec![run] }
    }
}

fn block(lines: Vec<String>, (column, top): Point, ink: Ink) -> Vec<Run> {
    (top..).zip(lines).map(|(row, text)| Run { at: (column, row), text, ink }).collect()
}

fn ports(chart: &Chart, spine: &[usize]) -> Vec<Vec<Port>> {
    let mut places = vec![0; chart.nodes.len()];
    for (place, node) in spine.iter().enumerate() {
        places[*node] = place;
    }
    let mut looped = vec![false; chart.nodes.len()];
    for link in chart.links.iter().filter(|link| places[link.to] < places[link.from]) {
        looped[link.to] = true;
    }
    let mut ports: Vec<Vec<Port>> = spine.iter().map(|_| Vec::new()).collect();
    for (index, link) in chart.links.iter().enumerate() {
        let (from, to) = (places[link.from], places[link.to]);
        let way = match () {
            () if spine.get(from + 1) == Some(&link.to) => Way::Stem,
            () if chart.nodes[link.to].kind.is_end() => Way::Exit,
            () if to > from => Way::Left,
            () if looped[link.to] => Way::Right,
            () => Way::Curl,
        };
        ports[from].push(Port { link: index, way, to });
    }
    for ports in &mut ports {
        // A curl must close before any other edge leaves.
        ports.sort_by_key(|port| port.way != Way::Curl);
    }
    ports
}

/// The shorter of two overlapping lanes lies further in, so that nested loops never cross.
fn lanes(ports: &[Vec<Port>]) -> BTreeMap<(Way, usize), usize> {
    let mut spans = BTreeMap::new();
    for (from, ports) in ports.iter().enumerate() {
        for port in ports.iter().filter(|port| matches!(port.way, Way::Left | Way::Right)) {
            // A box counts as two rows: the upper where edges enter, and the lower where they leave.
            let (top, bottom) = spans.entry((port.way, port.to)).or_insert((2 * port.to, 2 * port.to));
            (*top, *bottom) = ((*top).min(2 * from + 1), (*bottom).max(2 * from + 1));
        }
    }
    let mut spans: Vec<_> = spans.into_iter().collect();
    spans.sort_by_key(|(_, (top, bottom))| bottom - top);
    let mut lanes = BTreeMap::new();
    for (index, (key, (top, bottom))) in spans.iter().enumerate() {
        let met = spans[..index].iter().filter(|(other, span)| other.0 == key.0 && span.0 <= *bottom && *top <= span.1);
        let taken: Vec<usize> = met.map(|(other, _)| lanes[other]).collect();
        lanes.insert(*key, (0..=taken.len()).find(|lane| !taken.contains(lane)).unwrap_or_default());
    }
    lanes
}
