//! The rules of the search for invariant positions, where two terms must be equal.

use super::{
    place::{Attempt, Place, Reach},
    search::Next,
    variables::{Id, Scoped, Side, Solver},
};
use crate::{Node, Term, Terms};

impl<'u> Solver<'u> {
    pub fn decide_equal(&mut self, a: Term, b: Term) -> Option<bool> {
        let (a, b) = (Scoped::closed(a), Scoped::closed(b));
        let proved = crate::recurse(|| self.equal_structure(a, b, Place::top(&Attempt::default()), &mut |_| true));
        self.verdict(proved)
    }

    pub fn equal_parts(
        &mut self,
        x: (Scoped, &[Term]),
        y: (Scoped, &[Term]),
        place: Place<'_>,
        next: Next<'_, 'u>,
    ) -> bool {
        x.1.len() == y.1.len()
            && self.each(0..x.1.len(), next, &|solver, at, next| {
                solver.equal(solver.part(x.0, x.1[at]), solver.part(y.0, y.1[at]), place, next)
            })
    }

    pub fn equal(&mut self, x: Scoped, y: Scoped, place: Place<'_>, next: Next<'_, 'u>) -> bool {
        if x.is_closed() && y.is_closed() {
            return !self.has_given_up() && self.rely_on(self.universe.decide_equal(x.term, y.term)) && next(self);
        }
        if let Some(id) = self.existential(y).filter(|_| place.reach < Reach::SomeCalls) {
            self.learn(id, |facts| facts.always_equal = true);
        }
        let (x, y) = (self.resolve(x), self.resolve(y));
        if x == y {
            return next(self);
        }
        let (id, offset, value) = match (self.existential(x), self.existential(y)) {
            (Some(a), Some(b)) if x.offset < y.offset || x.offset == y.offset && self.yields_to(a, b) => {
                (a, x.offset, y)
            }
            (_, Some(b)) => (b, y.offset, x),
            (Some(a), None) => (a, x.offset, y),
            (None, None) if x.is_closed() && y.is_closed() => return self.equal(x, y, place, next),
            (None, None) if self.as_length(x) == self.as_length(y) => return next(self),
            (None, None) => return self.take_step() && crate::recurse(|| self.equal_structure(x, y, place, next)),
        };
        let depth = self.get(id).depth;
        if self.mentions(value, &|other| other == id || self.get(other).depth > depth) {
            return x.offset == 0 && y.offset == 0 && self.equal_structure(x, y, place, next);
        }
        let value = if offset == 0 { value } else { self.as_length(value).plus(-offset) };
        value.offset >= 0 && self.assign(id, value, place, next)
    }

    fn assign(&mut self, id: Id, value: Scoped, place: Place<'_>, next: Next<'_, 'u>) -> bool {
        self.learn(id, |facts| facts.value = Some(value));
        let (below, above) = (self.bounds(id, Side::Lower), self.bounds(id, Side::Upper));
        let place = Place { in_bound: true, ..place };
        self.each(0..below.len() + above.len(), next, &|solver, at, next| match below.get(at) {
            Some(&lower) => solver.separately(lower, value, place, next),
            None => solver.separately(value, above[at - below.len()], place, next),
        })
    }

    /// Comparing parameters where possible keeps the work from doubling at each level.
    fn equal_structure(&mut self, x: Scoped, y: Scoped, place: Place<'_>, next: Next<'_, 'u>) -> bool {
        let universe = self.universe;
        let repeats = |ty: Scoped| universe.tuple_shape(ty.term).is_some_and(|shape| shape.repeated.is_some());
        match (&universe[x.term], &universe[y.term]) {
            (Node::Data { name, parameters }, Node::Data { name: other, parameters: others })
                if name == other && !repeats(x) && !repeats(y) =>
            {
                self.equal_parts((x, parameters), (y, others), place, next)
            }
            (Node::Union(own), Node::Union(other)) => self.with_cut(next, |solver, next| {
                let start = solver.checkpoint();
                solver.equal_members((x, own), (y, other), place, next) || {
                    solver.restore(start);
                    solver.both_ways(x, y, place, next)
                }
            }),
            _ => self.both_ways(x, y, place, next),
        }
    }

    fn both_ways(&mut self, x: Scoped, y: Scoped, place: Place<'_>, next: Next<'_, 'u>) -> bool {
        self.separately(x, y, place, &mut |solver| solver.separately(y, x, place, next))
    }

    /// One way for two unions to be equal: the members that they do not share pair up, or all make up one variable.
    /// It is how a variable comes to stand for a member that has variables of its own.
    fn equal_members(
        &mut self,
        x: (Scoped, &[Term]),
        y: (Scoped, &[Term]),
        place: Place<'_>,
        next: Next<'_, 'u>,
    ) -> bool {
        let universe = self.universe;
        let unshared = |own: (Scoped, &[Term]), other: (Scoped, &[Term])| {
            let is_shared =
                |member: Term| other.1.iter().any(|&twin| self.part(other.0, twin) == self.part(own.0, member));
            own.1.iter().copied().filter(|&member| !is_shared(member)).collect::<Terms>()
        };
        let (mut left, right) = (unshared(x, y), unshared(y, x));
        if matches!(right[..], [only] if universe.is_variable(only)) && left.len() > 1 {
            if left.iter().all(|&member| universe.summary(member).exact) {
                return false;
            }
            left = Terms::from([universe.union_of_distinct(&left)]);
        }
        self.equal_parts((x.0, &left), (y.0, &right), place.reaching(Reach::SomeCalls), next)
    }
}
