//! The prover's states, and where a step from one can lead.

use std::collections::BTreeMap;

use super::model::Model;
use super::world::Known;
use crate::machine::route::Counters;
use crate::pipeline::{Entry, PhaseId, PipelineId};

/// A run just before a step, with nothing in it that cannot matter any more.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct State<'m> {
    /// Outermost first.
    pub stack: Vec<Level>,
    pub known: Known<'m>,
    /// The run has yet to enter its first phase, under this name.
    pub entering: Option<Entry>,
    /// This is one task's lane, and the outermost phase is the batch's.
    pub in_task: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Level {
    pub place: Place,
    pub counters: Vec<(PhaseId, Counters)>,
    /// By guarantee, once its `from` has run: whether it would be broken if `to` were reached now.
    pub debts: BTreeMap<usize, bool>,
    /// Whether the sub-pipeline that it is running has changed code, if routing may ask.
    pub changed: bool,
}

pub type Place = (PipelineId, PhaseId);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit<T> {
    To(T),
    Success,
    /// By way of a failure end.
    Failure,
    /// A failed step that no edge handles.
    Unhandled,
    Limit,
}

impl<T> Exit<T> {
    pub fn next(self) -> Option<T> {
        if let Self::To(next) = self { Some(next) } else { None }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Exit<U> {
        match self {
            Self::To(next) => Exit::To(change(next)),
            Self::Success => Exit::Success,
            Self::Failure => Exit::Failure,
            Self::Unhandled => Exit::Unhandled,
            Self::Limit => Exit::Limit,
        }
    }
}

impl<'m> State<'m> {
    pub fn first(model: &Model, pipeline: PipelineId, at: Entry, in_task: bool) -> Self {
        let (stack, known) = (vec![Level::new((pipeline, at.phase))], Known::at_first(model, in_task));
        Self { stack, known, entering: (!in_task).then_some(at), in_task }
    }

    pub fn place(&self) -> Place {
        self.stack[self.stack.len() - 1].place
    }

    /// In entries of about 24 bytes, as a measure of both memory and time.
    pub fn size(&self) -> usize {
        self.known.facts.len()
            + self.stack.iter().map(|level| 32 + level.counters.len() + level.debts.len()).sum::<usize>()
    }
}

impl Level {
    pub fn new(place: Place) -> Self {
        Self { place, counters: Vec::new(), debts: BTreeMap::new(), changed: false }
    }
}
