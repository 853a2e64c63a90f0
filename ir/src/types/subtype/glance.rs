//! Subtyping as far as it can be decided without keeping track of type variables.
//!
//! The terms may have loose variables, even from different scopes. An answer holds whatever those stand for.

use crate::{Node, Term, TypeName, Universe};

/// Three-valued "and", which stops at the first `false`.
fn all(answers: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut outcome = Some(true);
    for answer in answers {
        match answer {
            Some(true) => {}
            Some(false) => return answer,
            None => outcome = None,
        }
    }
    outcome
}

impl Universe {
    /// Whether `a <: b`, if that is plain to see.
    #[inline]
    pub(in crate::types) fn glance(&self, a: Term, b: Term) -> Option<bool> {
        if b == Term::ANY || a == Term::BOTTOM || a == b && self.summary(a).loose == 0 {
            return Some(true);
        }
        self.glance_inside(a, b)
    }

    fn glance_inside(&self, a: Term, b: Term) -> Option<bool> {
        match (&self[a], &self[b]) {
            (Node::Bound(_) | Node::Free { .. }, _) | (_, Node::Bound(_) | Node::Free { .. }) => None,
            (&Node::Data { name: TypeName::TUPLE, .. }, &Node::Data { name: TypeName::TUPLE, .. }) => {
                crate::recurse(|| self.glance_tuples(a, b))
            }
            (&Node::Data { name, .. }, &Node::Data { name: wanted, ref parameters }) => {
                self.glance_named(a, name, wanted, parameters)
            }
            (Node::Union(members), _) => crate::recurse(|| all(members.iter().map(|&member| self.glance(member, b)))),
            (_, Node::Union(members)) => {
                let refuted = members.iter().map(|&member| self.glance(a, member).map(|holds| !holds));
                let holds = !crate::recurse(|| all(refuted))?;
                // A tuple of unions can be spread over several members.
                (holds || !self.may_distribute(a)).then_some(holds)
            }
            (Node::Where { .. }, _) => crate::recurse(|| self.glance(self.unwrapped(a), b)),
            (left, Node::Where { .. }) => {
                let body = self.unwrapped(b);
                if let (&Node::Data { name, .. }, &Node::Data { name: wanted, .. }) = (left, &self[body]) {
                    if !self.inherits(name, wanted) && name != TypeName::TYPE {
                        return Some(false);
                    }
                    if b == self.wrapper(wanted) && self.inherits(name, wanted) && self.is_closed(a) {
                        return Some(true);
                    }
                }
                crate::recurse(|| self.glance(a, body))
            }
            _ => Some(false),
        }
    }

    fn glance_named(&self, a: Term, name: TypeName, wanted: TypeName, parameters: &[Term]) -> Option<bool> {
        if name != wanted {
            if name == TypeName::TYPE {
                let value = self.as_singleton_type(a)?;
                return (!self.is_variable(value)).then(|| self.name_of(self.type_of(value)) == Some(wanted));
            }
            if !self.inherits(name, wanted) {
                return Some(false);
            }
            if wanted == TypeName::TYPE {
                return None;
            }
        }
        if parameters.is_empty() {
            return Some(true);
        }
        let own = self.parameters_as(a, wanted)?;
        all(own.iter().zip(parameters).map(|(&x, &y)| self.glance_equal(x, y)))
    }

    fn glance_tuples(&self, a: Term, b: Term) -> Option<bool> {
        let (left, right) = (self.tuple_shape(a)?, self.tuple_shape(b)?);
        if left.count.is_some() {
            return None;
        }
        let fits = match right.repeated {
            Some(_) => left.fixed.len() >= right.fixed.len(),
            None => left.fixed.len() == right.fixed.len() && left.repeated.is_none(),
        };
        if !fits {
            return Some(false);
        }
        let elements = left.fixed.iter().chain(&left.repeated).enumerate();
        let holds = all(elements.map(|(at, &element)| self.glance(element, right.element(at)?)))?;
        (!holds || right.count.is_none()).then_some(holds)
    }

    /// Whether `a` and `b` are equal, if that is plain to see.
    #[inline]
    pub(in crate::types) fn glance_equal(&self, a: Term, b: Term) -> Option<bool> {
        let (left, right) = (self.summary(a), self.summary(b));
        let comparable = a == b || left.exact && right.exact && !left.has_free && !right.has_free;
        if comparable && left.loose == 0 && right.loose == 0 {
            return Some(a == b);
        }
        (self.ranges_where_fixed(a, b) || self.ranges_where_fixed(b, a)).then_some(false)
    }

    /// Whether `a` takes several values of a parameter of which `b` has one, as `Array{T}` does beside `Array{T, 1}`.
    #[inline]
    fn ranges_where_fixed(&self, a: Term, b: Term) -> bool {
        if !matches!(self[a], Node::Where { .. }) {
            return false;
        }
        let ((variables, a), (others, b)) = (self.unwrap(a), self.unwrap(b));
        let Node::Data { name, ref parameters } = self[a] else { return false };
        let ranges = |parameter: Term| {
            let Node::Bound(index) = self[parameter] else { return false };
            variables.iter().nth_back(index as usize).is_some_and(|variable| {
                let may_be_empty = self.name_of(variable.upper).is_none_or(|name| name == TypeName::TUPLE);
                variable.lower == Term::BOTTOM
                    && variable.upper != Term::BOTTOM
                    && (!may_be_empty || self.is_closed(variable.upper))
            })
        };
        let is_fixed = |parameter: Term| (0..others.len() as u32).all(|index| !self.occurs(index, parameter));
        let fixed = self.parameters_of(b, name).filter(|_| name != TypeName::TUPLE).unwrap_or_default();
        parameters.iter().zip(fixed).any(|(&own, &other)| ranges(own) && is_fixed(other))
    }

    /// Whether `ty` may have a union in a covariant position.
    pub(in crate::types) fn may_distribute(&self, ty: Term) -> bool {
        self.name_of(ty).is_none_or(|name| name == TypeName::TUPLE && !self.is_concrete(ty))
    }
}
