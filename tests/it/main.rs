//! Tests of the built binary and the library, linked once.

mod agents;
mod authoring;
mod project;
mod proof;
mod release;
mod sandbox;
mod support;
