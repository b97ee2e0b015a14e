//! Shows the event stream in a terminal.

mod lines;
mod live;
mod standing;

pub use lines::{Lines, money, span};
pub use live::Live;
pub use standing::{Share, Standing, by_role};
