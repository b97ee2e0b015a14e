//! The pure machine. `decide` says what happens next and `State::apply` folds in what happened;
//! neither touches a clock, a disk or the network.

mod apply;
mod batch;
mod decide;
mod explain;
mod lane;
pub mod route;
mod state;

pub use decide::{Command, decide, finish};
pub use state::{Batch, Feedback, Finish, Lane, Level, Previous, Stage, State, Step};
