//! Intersection, which may err on the large side.

use crate::{StaticParameter, Term, Universe};

/// The calls that both an argument type and a method's signature cover.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overlap {
    /// Contains all those calls.
    pub signature: Term,
    /// One for each of the method signature's outer `Where`s, outermost first.
    pub static_parameters: Vec<StaticParameter>,
    /// Whether the arguments are a subtype of the method's signature.
    pub covers: bool,
}

impl Universe {
    /// A type that contains every value that is in both `a` and `b`.
    pub fn intersect(&self, a: Term, b: Term) -> Term {
        if self.is_subtype(b, a) { b } else { a }
    }

    /// Whether [`Universe::intersect`] would be other than `Union{}`.
    pub fn may_intersect(&self, a: Term, b: Term) -> bool {
        self.intersect(a, b) != Term::BOTTOM
    }

    /// How the tuple type `arguments` meets a method's `signature`, unless they are certainly disjoint.
    pub fn overlap(&self, arguments: Term, signature: Term) -> Option<Overlap> {
        let static_parameters = self.match_signature(arguments, signature)?;
        Some(Overlap { signature: arguments, static_parameters, covers: true })
    }
}
