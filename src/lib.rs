//! Runs coding agents unattended through a pipeline. `docs/architecture.md` describes the layers.

// Language
pub mod condition;
pub mod diagnostic;
pub mod env;
pub mod load;
pub mod needs;
pub mod pipeline;
pub mod schema;
pub mod text;

// Logic
pub mod check;
pub mod diagram;
pub mod event;
pub mod machine;
pub mod prompt;
pub mod redact;
pub mod scenario;

// Effects
pub mod agent;
pub mod gateway;
pub mod journal;
pub mod knowledge;
pub mod project;
pub mod relay;
pub mod release;
pub mod sandbox;

// The loop that joins them
pub mod runner;

// Faces
pub mod cli;
pub mod report;
pub mod web;
