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
            _ => {
                let mut found = false;
                let visit = |part, binders| found = found || self.occurs_invariantly(index + binders, part);
                crate::recurse(|| self.for_each_part(term, visit));
                found
            }
        }
    }

    /// The union of `body` over every value of `variable`, abstract ones included. [`Universe::quantify`] gives less
    /// than that when the diagonal rule applies.
    pub fn quantify_covering(&self, variable: Variable, body: Term) -> Term {
        if self.occurs_invariantly(0, body) {
            self.quantify(variable, body)
        } else {
            self.substitute(body, &[variable.upper])
        }
    }
}
