//! Julia's `typejoin`: a common supertype that is not a union.

use crate::{Node, Term, Terms, TupleShape, TypeName, Universe};

impl Universe {
    /// The nearest named type that contains `a` and `b`, with the parameters on which they agree. Tuples are joined
    /// element by element.
    pub fn type_join(&self, a: Term, b: Term) -> Term {
        crate::recurse(|| match (&self[a], &self[b]) {
            (&Node::Free { variable, .. }, _) => self.type_join(variable.upper, b),
            (_, &Node::Free { variable, .. }) => self.type_join(a, variable.upper),
            _ if a == b => a,
            _ if !self.is_type(a) || !self.is_type(b) => Term::ANY,
            _ if self.is_subtype(a, b) => b,
            _ if self.is_subtype(b, a) => a,
            (Node::Where { .. }, _) => self.join_body(a, b),
            (_, Node::Where { .. }) => self.join_body(b, a),
            (Node::Union(members), _) => self.type_join(self.join_all(members), b),
            (_, Node::Union(members)) => self.type_join(a, self.join_all(members)),
            _ => match (self.tuple_shape(a), self.tuple_shape(b)) {
                (Some(left), Some(right)) => self.join_tuples(left, right),
                _ => self.join_named(a, b).unwrap_or(Term::ANY),
            },
        })
    }

    fn join_all<'t>(&self, types: impl IntoIterator<Item = &'t Term>) -> Term {
        types.into_iter().fold(Term::BOTTOM, |joined, &ty| self.type_join(joined, ty))
    }

    fn join_body(&self, quantified: Term, other: Term) -> Term {
        self.open(quantified).map_or(Term::ANY, |(free, body)| self.close(free, self.type_join(body, other)))
    }

    fn join_tuples(&self, left: TupleShape<'_>, right: TupleShape<'_>) -> Term {
        let mut elements: Terms = left.fixed.iter().zip(right.fixed).map(|(&x, &y)| self.type_join(x, y)).collect();
        let shapes = [left, right];
        let rest = shapes.iter().flat_map(|shape| shape.fixed[elements.len()..].iter().chain(&shape.repeated));
        let repeated = self.join_all(rest);
        elements.push(self.vararg(repeated));
        self.tuple_type(&elements)
    }

    fn join_named(&self, a: Term, b: Term) -> Option<Term> {
        let holds_both = |&&name: &&TypeName| [a, b].iter().all(|&ty| self.is_subtype(ty, self.wrapper(name)));
        let name = *self.lineage(self.name_of(a)?).iter().find(holds_both)?;
        if name == TypeName::TYPE {
            return Some(Term::TYPE);
        }
        let mut joined = self.wrapper(name);
        let mut unknown = Terms::new();
        for (&x, &y) in self.parameters_as(a, name)?.iter().zip(self.parameters_as(b, name)?) {
            let Node::Where { body, .. } = self[joined] else { break };
            joined = if self.types_equal(x, y) {
                self.substitute(body, &[x])
            } else {
                let (free, body) = self.open(joined)?;
                unknown.push(free);
                body
            };
        }
        Some(unknown.iter().rev().fold(joined, |body, &free| self.close(free, body)))
    }
}
