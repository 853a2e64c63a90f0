//! Intersection, which may err on the large side but never loses a value.
//!
//! Subtyping and a quick test for disjointness (`disjoint`) settle most pairs without interning anything. For the
//! rest, the variables of both types become `unknowns`, which `meet` solves for as it walks the two types together.

mod disjoint;
mod meet;
mod unify;
mod unknowns;

use crate::{Node, StaticParameter, Term, Terms, TypeName, Universe};

/// The calls that both an argument type and a method's signature cover.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overlap {
    /// Contains all those calls.
    pub signature: Term,
    /// One for each of the method signature's outer `Where`s, outermost first.
    pub static_parameters: Vec<StaticParameter>,
    /// Whether the arguments are a subtype of the method's signature.
    pub covers: bool,
    /// Subtyping gave up, so `covers` is off whether or not it holds.
    pub undecided: bool,
}

impl Universe {
    /// A type that contains every value that is in both `a` and `b`. It is `a` itself if `a <: b`.
    pub fn intersect(&self, a: Term, b: Term) -> Term {
        if self.plainly_disjoint(a, b) {
            Term::BOTTOM
        } else if self.may_be_subtype(a, b) {
            a
        } else {
            self.intersect_uncovered(a, b)
        }
    }

    /// Whether [`Universe::intersect`] would be other than `Union{}`.
    #[inline]
    pub fn may_intersect(&self, a: Term, b: Term) -> bool {
        self.intersect(a, b) != Term::BOTTOM
    }

    /// How the tuple type `arguments` meets a method's `signature`, unless they are certainly disjoint.
    pub fn overlap(&self, arguments: Term, signature: Term) -> Option<Overlap> {
        if self.plainly_disjoint(arguments, signature) {
            return None;
        }
        let Ok(matched) = self.decide_match(arguments, signature) else {
            let static_parameters = self.declared_parameters(signature);
            return Some(Overlap { signature: arguments, static_parameters, covers: false, undecided: true });
        };
        if let Some(static_parameters) = matched {
            return Some(Overlap { signature: arguments, static_parameters, covers: true, undecided: false });
        }
        let common = self.intersect_uncovered(arguments, signature);
        (common != Term::BOTTOM).then(|| {
            let matched = self.match_signature(common, signature);
            let static_parameters = matched.unwrap_or_else(|| self.declared_parameters(signature));
            Overlap { signature: common, static_parameters, covers: false, undecided: false }
        })
    }

    /// The intersection, given that `a` is no subtype of `b`.
    fn intersect_uncovered(&self, a: Term, b: Term) -> Term {
        if self.is_indivisible(a) && self.is_closed(b) {
            return Term::BOTTOM;
        }
        if self.may_be_subtype(b, a) {
            return b;
        }
        if !self.is_closed(a) || !self.is_closed(b) {
            return a;
        }
        if self.is_indivisible(b) {
            return Term::BOTTOM;
        }
        let each = |members: &[Term], intersect: &dyn Fn(Term) -> Term| {
            self.union(&members.iter().map(|&member| intersect(member)).collect::<Terms>())
        };
        crate::recurse(|| match (&self[a], &self[b]) {
            (Node::Union(members), _) => each(members, &|member| self.intersect(member, b)),
            (_, Node::Union(members)) => each(members, &|member| self.intersect(a, member)),
            _ => meet::intersect(self, a, b),
        })
    }

    /// Whether every type contains either all the values of `ty` or none.
    fn is_indivisible(&self, ty: Term) -> bool {
        match self.parameters_of(ty, TypeName::TUPLE) {
            Some(_) => self.is_dispatch_tuple(ty),
            None => self.is_dispatch_leaf(ty),
        }
    }
}
