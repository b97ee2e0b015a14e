//! Not written yet.

pub mod rules;
