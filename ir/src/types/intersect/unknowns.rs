//! The type variables of an intersection in progress.
//!
//! A value is in both types if there is some assignment to the variables of both that puts it there. Each variable
//! is replaced by a placeholder, a `Node::Free` whose origin is its index here. What is recorded about it is only
//! ever a necessary condition, so any step may record nothing and stay sound.

use crate::{Node, Term, Terms, Universe, Variable};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Unknown {
    /// The bounds may mention placeholders.
    pub variable: Variable,
    pub value: Option<Term>,
    /// Whether it is the concrete type of every value that it is met with.
    pub diagonal: bool,
}

#[derive(Clone)]
pub(super) struct Unknowns<'u> {
    pub universe: &'u Universe,
    pub all: Vec<Unknown>,
}

impl Unknowns<'_> {
    fn placeholder(&self, id: usize) -> Term {
        let variable = Variable { name: Term::T_NAME, lower: Term::BOTTOM, upper: Term::ANY };
        self.universe.intern(Node::Free { variable, origin: self.universe.int(id as i64) })
    }

    pub fn id(&self, term: Term) -> Option<usize> {
        let Node::Free { origin, .. } = self.universe[term] else { return None };
        self.universe.as_int(origin).map(|id| id as usize)
    }

    /// The body of `ty`, with a new unknown for each outer variable that stands for more than its upper bound.
    pub fn open(&mut self, mut ty: Term) -> Term {
        let universe = self.universe;
        let mut values = Terms::new();
        while let Node::Where { variable, body } = universe[ty] {
            let [lower, upper] = [variable.lower, variable.upper].map(|bound| universe.substitute(bound, &values));
            let uses = universe.covariant_uses(0, body);
            if uses.is_some_and(|uses| uses < 2) {
                values.push(upper);
            } else {
                let diagonal = uses.is_some() && lower == Term::BOTTOM && !universe.tells_types_apart(upper);
                values.push(self.placeholder(self.all.len()));
                self.all.push(Unknown { variable: Variable { lower, upper, ..variable }, value: None, diagonal });
            }
            ty = body;
        }
        universe.substitute(ty, &values)
    }

    /// `term` with the values that are known so far.
    pub fn fill(&self, term: Term) -> Term {
        if !self.universe.summary(term).has_free || self.all.iter().all(|unknown| unknown.value.is_none()) {
            return term;
        }
        crate::recurse(|| match self.id(term) {
            Some(id) => self.all[id].value.map_or(term, |value| self.fill(value)),
            None => self.universe.rebuild(term, &mut |part, _| self.fill(part)),
        })
    }

    pub fn mentions(&self, term: Term, id: usize) -> bool {
        if !self.universe.summary(term).has_free {
            return false;
        }
        self.id(term).map_or_else(
            || crate::recurse(|| self.universe.any_part(term, |part, _| self.mentions(part, id))),
            |found| found == id,
        )
    }

    /// Quantifies `term` by every unknown.
    pub fn close(&self, term: Term) -> Term {
        self.close_changes(term, &[])
    }

    /// Quantifies `term` by the unknowns that are not as they were `before`.
    pub fn close_changes(&self, term: Term, before: &[Unknown]) -> Term {
        let universe = self.universe;
        let mut term = self.fill(term);
        if universe.is_closed(term) {
            return term;
        }
        let mut pending: Vec<(usize, Variable)> = (self.all.iter().enumerate())
            .filter(|&(id, unknown)| unknown.value.is_none() && before.get(id) != Some(unknown))
            .map(|(id, &Unknown { variable, .. })| {
                (id, Variable { lower: self.fill(variable.lower), upper: self.fill(variable.upper), ..variable })
            })
            .collect();
        while !pending.is_empty() {
            // The innermost variable must be in no other's bounds. Bounds that form a cycle are dropped.
            let is_needed = |id: usize| {
                pending.iter().any(|(_, other)| self.mentions(other.lower, id) || self.mentions(other.upper, id))
            };
            let at = pending.iter().rposition(|&(id, _)| !is_needed(id)).unwrap_or(pending.len() - 1);
            let id = pending[at].0;
            for (_, other) in &mut pending {
                other.lower = if self.mentions(other.lower, id) { Term::BOTTOM } else { other.lower };
                other.upper = if self.mentions(other.upper, id) { Term::ANY } else { other.upper };
            }
            let (_, variable) = pending.remove(at);
            if self.mentions(term, id) {
                term = self.quantify(id, variable, term);
            }
        }
        term
    }

    fn quantify(&self, id: usize, variable: Variable, term: Term) -> Term {
        let universe = self.universe;
        let body = universe.bind(self.placeholder(id), term, 0);
        if variable.lower == variable.upper {
            universe.substitute(body, &[variable.upper])
        } else if self.all[id].diagonal && universe.covariant_uses(0, body) == Some(2) {
            universe.quantify(variable, body)
        } else {
            universe.quantify_covering(variable, body)
        }
    }
}
