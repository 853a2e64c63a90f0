//! Exact subtyping. Most questions are settled from names and summaries alone (`glance`). The rest go to a
//! backtracking search (`search`) over a stack of type variables (`variables`), which substitutes nothing.

mod equality;
mod glance;
mod matching;
mod place;
mod search;
mod tuples;
mod variables;

pub use matching::StaticParameter;

use crate::{Term, Universe};
use variables::Solver;

impl Universe {
    /// Julia's `a <: b`, for types with no loose `Bound` variables. A `Free` variable stands for any one type within
    /// its bounds. There is no answer if the search takes more than about a million steps.
    #[inline]
    pub fn decide_subtype(&self, a: Term, b: Term) -> Option<bool> {
        if a == b { Some(true) } else { self.glance(a, b).or_else(|| Solver::new(self).decide_subtype(a, b)) }
    }

    /// Julia's `a == b` on types, or `===` if either is another value. Like subtyping, it may have no answer.
    #[inline]
    pub fn decide_equal(&self, a: Term, b: Term) -> Option<bool> {
        if a == b { Some(true) } else { self.glance_equal(a, b).or_else(|| Solver::new(self).decide_equal(a, b)) }
    }

    /// Whether `a <: b` is known to hold. Nothing may be concluded from `false`.
    #[inline]
    pub fn is_subtype(&self, a: Term, b: Term) -> bool {
        self.decide_subtype(a, b) == Some(true)
    }

    /// Whether `a <: b` is not known to fail.
    #[inline]
    pub fn may_be_subtype(&self, a: Term, b: Term) -> bool {
        self.decide_subtype(a, b) != Some(false)
    }

    /// Whether `a == b` is known to hold.
    #[inline]
    pub fn types_equal(&self, a: Term, b: Term) -> bool {
        self.decide_equal(a, b) == Some(true)
    }

    /// Whether `value isa ty` is known to hold.
    pub fn isa(&self, value: Term, ty: Term) -> bool {
        self.is_subtype(self.dispatch_type_of(value), ty)
    }
}
