//! The atomic orderings and bounds-check flags that follow the other arguments of many builtins.
//!
//! An access throws if its ordering does not suit the location. Only a plain access, or a load of a global, is ever
//! found not to throw. So no access that synchronises is removed when its result is unused.

use inferry_ir::Term;

use crate::{infer::Run, lattice::Fact};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ordering {
    /// The call gives none.
    Default,
    NotAtomic,
    /// An atomic ordering that a load may have.
    AtomicLoad,
    /// Any other ordering, one that is not constant, or arguments that are no ordering at all.
    Other,
}

impl Run<'_> {
    /// `options` are the arguments where the builtin takes at most one ordering.
    pub(super) fn ordering(&self, options: &[Fact]) -> Ordering {
        let [order] = options else { return if options.is_empty() { Ordering::Default } else { Ordering::Other } };
        match order.constant().and_then(|it| self.universe.as_symbol(it)) {
            Some("not_atomic") => Ordering::NotAtomic,
            Some("unordered" | "monotonic" | "acquire" | "sequentially_consistent") => Ordering::AtomicLoad,
            _ => Ordering::Other,
        }
    }

    /// The options of `getfield` are an ordering, a bounds-check flag, or both in that order.
    pub(super) fn ordering_before_flag(&self, options: &[Fact]) -> Ordering {
        match options {
            [before @ .., flag] if self.lattice.is_within(*flag, Term::BOOL) => self.ordering(before),
            _ => self.ordering(options),
        }
    }
}

impl Ordering {
    /// A global is always atomic.
    pub fn can_load_global(self) -> bool {
        matches!(self, Self::Default | Self::AtomicLoad)
    }
}
