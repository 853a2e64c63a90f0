//! Exact subtyping.

use crate::{Node, Term, Universe};

/// What a match says about one of a method's static parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StaticParameter {
    /// It has this closed value in every call that the match covers.
    Known(Term),
    /// It lies between these closed bounds. With the bounds `Union{}` and `Any` it need not be a type.
    Within { lower: Term, upper: Term, always_defined: bool },
}

impl Universe {
    /// Julia's `a <: b`, for types with no loose `Bound` variables.
    pub fn is_subtype(&self, a: Term, b: Term) -> bool {
        if a == b || a == Term::BOTTOM || b == Term::ANY {
            return true;
        }
        match (&self[a], &self[b]) {
            (Node::Union(members), _) => members.iter().all(|&member| self.is_subtype(member, b)),
            (_, Node::Union(members)) => members.iter().any(|&member| self.is_subtype(a, member)),
            (Node::Data { .. }, Node::Data { .. }) => a != Term::ANY && self.is_subtype(self.supertype(a), b),
            _ => false,
        }
    }

    /// Julia's `a == b` on types, or `===` if either is another value.
    pub fn types_equal(&self, a: Term, b: Term) -> bool {
        a == b || self.is_subtype(a, b) && self.is_subtype(b, a)
    }

    /// Julia's `value isa ty`.
    pub fn isa(&self, value: Term, ty: Term) -> bool {
        self.is_subtype(self.dispatch_type_of(value), ty)
    }

    /// If `arguments <: signature`, the values of the signature's outer `Where` variables, outermost first.
    pub fn match_signature(&self, arguments: Term, signature: Term) -> Option<Vec<StaticParameter>> {
        self.is_subtype(arguments, signature).then(Vec::new)
    }
}
