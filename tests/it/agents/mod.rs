//! The gateway, the agents and `pipe chat`.

mod bench;
mod fake;
mod gateway;
mod real;
