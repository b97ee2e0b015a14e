//! Tests of the built binary and the library, linked once.

mod agents;
mod authoring;
mod layers;
mod machine;
mod project;
mod proof;
mod release;
mod runs;
mod sandbox;
mod support;
mod web;
