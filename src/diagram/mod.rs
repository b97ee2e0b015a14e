//! Pictures of a program. One chart says what to show, one layout says where, and each format only paints.

mod chart;
mod languages;
mod layout;
mod order;
mod svg;
mod terminal;
mod wrap;

pub use languages::{dot, mermaid};
pub use svg::{figures, svg};
pub use terminal::text;

/// The columns that a picture fills, unless a terminal has fewer.
pub const WIDTH: usize = 100;
