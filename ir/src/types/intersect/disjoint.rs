//! A quick test that two types share no value. It is the first thing that dispatch asks about each method, so it
//! allocates nothing and treats each occurrence of a variable on its own, as the variable's upper bound.

use crate::{Node, Term, TypeName, Universe};

/// A term with the upper bounds of its loose variables, innermost first.
#[derive(Clone, Copy)]
struct Bounded<'a> {
    term: Term,
    innermost: Option<&'a Bounded<'a>>,
}

impl Bounded<'_> {
    fn with(self, term: Term) -> Self {
        Self { term, ..self }
    }

    /// The upper bound of a variable. Its own scope is the rest of the chain.
    fn upper(self, index: u32) -> Self {
        let bound = std::iter::successors(self.innermost, |bound| bound.innermost).nth(index as usize);
        bound.copied().unwrap_or(self.with(Term::ANY))
    }
}

impl Universe {
    /// Whether it is plain to see that no value is in both `a` and `b`. They may have loose variables.
    #[inline]
    pub fn plainly_disjoint(&self, a: Term, b: Term) -> bool {
        self.apart(Bounded { term: a, innermost: None }, Bounded { term: b, innermost: None })
    }

    #[inline]
    fn apart(&self, x: Bounded<'_>, y: Bounded<'_>) -> bool {
        if x.term == Term::BOTTOM || y.term == Term::BOTTOM {
            return true;
        }
        x.term != y.term && x.term != Term::ANY && y.term != Term::ANY && self.apart_inside(x, y)
    }

    fn apart_inside(&self, x: Bounded<'_>, y: Bounded<'_>) -> bool {
        match (&self[x.term], &self[y.term]) {
            (&Node::Data { name: TypeName::TUPLE, .. }, &Node::Data { name: TypeName::TUPLE, .. }) => {
                crate::recurse(|| self.tuples_apart(x, y))
            }
            (&Node::Data { name, .. }, &Node::Data { name: other, .. }) => {
                if self.inherits(name, other) {
                    self.descendant_apart(x, y, other)
                } else {
                    !self.inherits(other, name) || self.descendant_apart(y, x, name)
                }
            }
            (&Node::Where { variable, body }, _) => {
                let bound = x.with(variable.upper);
                crate::recurse(|| self.apart(Bounded { term: body, innermost: Some(&bound) }, y))
            }
            (&Node::Bound(index), _) => self.apart(x.upper(index), y),
            (&Node::Free { variable, .. }, _) => self.apart(x.with(variable.upper), y),
            (Node::Union(members), _) => members.iter().all(|&member| self.apart(x.with(member), y)),
            (_, Node::Where { .. } | Node::Bound(_) | Node::Free { .. } | Node::Union(_)) => self.apart_inside(y, x),
            _ => true,
        }
    }

    /// For an `x` whose name is `ancestor`, the name of `y`, or lies below it.
    fn descendant_apart(&self, x: Bounded<'_>, y: Bounded<'_>, ancestor: TypeName) -> bool {
        let Some(wanted) = self.parameters_of(y.term, ancestor) else { return false };
        if x.term.is_kind() {
            return wanted.first().is_some_and(|&value| self.is_closed(value) && self.type_of(value) != x.term);
        }
        let differ =
            |own: &[Term]| own.iter().zip(wanted).any(|(&own, &wanted)| self.differ(x.with(own), y.with(wanted)));
        !wanted.is_empty() && self.parameters_as(x.term, ancestor).is_some_and(differ)
    }

    /// Whether two parameters cannot be equal.
    fn differ(&self, x: Bounded<'_>, y: Bounded<'_>) -> bool {
        if let Some(equal) = self.glance_equal(x.term, y.term) {
            return !equal;
        }
        let exceeds = |x: Bounded<'_>, y: Bounded<'_>| {
            let upper = if let Node::Bound(index) = self[y.term] { y.upper(index).term } else { y.term };
            self.glance(x.term, upper) == Some(false)
        };
        exceeds(x, y) || exceeds(y, x)
    }

    fn tuples_apart(&self, x: Bounded<'_>, y: Bounded<'_>) -> bool {
        let (Some(left), Some(right)) = (self.tuple_shape(x.term), self.tuple_shape(y.term)) else { return false };
        let length = left.fixed.len().max(right.fixed.len());
        let too_short = |shape: crate::TupleShape<'_>| shape.repeated.is_none() && shape.fixed.len() < length;
        too_short(left)
            || too_short(right)
            || (0..length)
                .filter_map(|at| left.element(at).zip(right.element(at)))
                .any(|(own, other)| self.apart(x.with(own), y.with(other)))
    }
}
