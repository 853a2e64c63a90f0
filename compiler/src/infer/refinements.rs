//! What tests and assertions have shown about values, on the way to some point of a body.

use smallvec::SmallVec;

use crate::lattice::{Fact, Lattice, Value};

/// The oldest refinement is forgotten beyond this many, which keeps inference linear in the size of a body.
const CAPACITY: usize = 24;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Refinements(SmallVec<(Value, Fact), 3>);

impl Refinements {
    #[inline]
    pub fn get(&self, value: Value) -> Option<Fact> {
        self.0.iter().find(|it| it.0 == value).map(|it| it.1)
    }

    pub fn set(&mut self, value: Value, fact: Fact) {
        self.retain(|other| other != value);
        if self.0.len() == CAPACITY {
            self.0.remove(0);
        }
        self.0.push((value, fact));
    }

    pub fn retain(&mut self, keep: impl Fn(Value) -> bool) {
        self.0.retain(|it| keep(it.0));
    }

    /// Keeps what holds on both of two paths.
    pub fn merge(&mut self, lattice: &Lattice, other: &Self) {
        self.0.retain_mut(|(value, fact)| other.get(*value).map(|other| *fact = lattice.join(*fact, other)).is_some());
    }
}
