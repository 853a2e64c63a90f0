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
    /// its bounds. A search that takes more than about a million steps gives up and answers `false`.
    #[inline]
    pub fn is_subtype(&self, a: Term, b: Term) -> bool {
        a == b || self.glance(a, b).unwrap_or_else(|| Solver::new(self).decide_subtype(a, b))
    }

    /// Julia's `a == b` on types, or `===` if either is another value.
    #[inline]
    pub fn types_equal(&self, a: Term, b: Term) -> bool {
        a == b || self.glance_equal(a, b).unwrap_or_else(|| Solver::new(self).decide_equal(a, b))
    }

    /// Julia's `value isa ty`.
    pub fn isa(&self, value: Term, ty: Term) -> bool {
        self.is_subtype(self.dispatch_type_of(value), ty)
    }
}
