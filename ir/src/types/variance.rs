//! How a type variable occurs in a type.

use crate::{Node, Term, TypeName, Universe, Variable};

impl Universe {
    /// Whether the variable of the `index`th enclosing `Where` occurs in a parameter of a type other than a tuple,
    /// or as the count of a `Vararg`.
    pub fn occurs_invariantly(&self, index: u32, term: Term) -> bool {
        if self.summary(term).loose <= index {
            return false;
        }
        match self[term] {
            Node::Data { name, .. } if name != TypeName::TUPLE => self.occurs(index, term),
            Node::Vararg { count: Some(count), .. } if self.occurs(index, count) => true,
            _ => crate::recurse(|| self.any_part(term, |part, binders| self.occurs_invariantly(index + binders, part))),
        }
    }

    /// How many parts of one value can have the variable as their type, up to 2. There is no such number if the
    /// variable also occurs invariantly or in another's bounds.
    pub(super) fn covariant_uses(&self, index: u32, term: Term) -> Option<u8> {
        if !self.occurs(index, term) {
            return Some(0);
        }
        let uses = |part: Term| self.covariant_uses(index, part);
        let count = crate::recurse(|| match self[term] {
            Node::Bound(_) => Some(1),
            Node::Data { name: TypeName::TUPLE, ref parameters } => {
                parameters.iter().try_fold(0u8, |sum, &element| Some(sum.saturating_add(uses(element)?)))
            }
            Node::Union(ref members) => members.iter().try_fold(0, |most, &member| Some(uses(member)?.max(most))),
            Node::Vararg { element, count } if count.is_none_or(|count| !self.occurs(index, count)) => {
                Some(2 * uses(element)?)
            }
            Node::Where { variable, body }
                if !self.occurs(index, variable.lower) && !self.occurs(index, variable.upper) =>
            {
                self.covariant_uses(index + 1, body)
            }
            _ => None,
        });
        Some(count?.min(2))
    }

    /// The union of `body` over every value of `variable`, abstract ones included. [`Universe::quantify`] gives less
    /// than that when the diagonal rule applies.
    pub fn quantify_covering(&self, variable: Variable, body: Term) -> Term {
        if self.occurs_invariantly(0, body) {
            self.quantify(variable, body)
        } else {
            self.substitute(self.loosen_lower_bounds(0, body), &[variable.upper])
        }
    }

    /// A type that contains `part`, which was taken from under the `Where`s of `variables`, for all their values.
    pub fn project(&self, variables: &[Variable], part: Term) -> Term {
        if self.summary(part).loose == 0 {
            return part;
        }
        variables.iter().rev().fold(part, |part, &variable| self.quantify_covering(variable, part))
    }

    /// `term` without those lower bounds of its `Where`s that mention the variable.
    fn loosen_lower_bounds(&self, index: u32, term: Term) -> Term {
        if self.covariant_uses(index, term).is_some() {
            return term;
        }
        let term = match self[term] {
            Node::Where { variable, body } if self.occurs(index, variable.lower) => {
                self.quantify_covering(Variable { lower: Term::BOTTOM, ..variable }, body)
            }
            _ => term,
        };
        crate::recurse(|| self.rebuild(term, &mut |part, binders| self.loosen_lower_bounds(index + binders, part)))
    }

    /// Whether `ty` may contain a value but not another of the same concrete type, as `Type{Int64}` does.
    pub(super) fn tells_types_apart(&self, ty: Term) -> bool {
        match self[ty] {
            _ if ty == Term::TYPE => false,
            Node::Data { name, .. } if name != TypeName::TUPLE => name == TypeName::TYPE,
            Node::Free { .. } => true,
            _ => crate::recurse(|| self.any_part(ty, |part, _| self.tells_types_apart(part))),
        }
    }
}
