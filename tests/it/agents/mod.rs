//! The gateway, the agents and `pipe chat`.

mod bench;
mod fake;
mod gateway;
pub mod pty;
mod real;
mod runs;
mod terminal;
