//! The search for a proof that one type is a subtype of another.
//!
//! Each rule takes what is left to prove as a continuation, so a choice can be undone when something later fails.
//! A rule that fails may leave the state changed: whoever tries an alternative restores it.
//!
//! A union on the left is first proved whole, with the same choices for every member. Only if that fails is the
//! question asked again for each member of one such union, so the cases of a tuple of unions are rarely enumerated.

use std::cell::Cell;

use super::{
    place::{Attempt, Case, Place, Reach},
    variables::{Id, Scoped, Side, Solver},
};
use crate::{Node, Term, Terms, TypeName};

/// What is left to prove.
pub(super) type Next<'n, 'u> = &'n mut dyn FnMut(&mut Solver<'u>) -> bool;

impl<'u> Solver<'u> {
    pub fn decide_subtype(&mut self, a: Term, b: Term) -> Option<bool> {
        let (a, b) = (Scoped::closed(a), Scoped::closed(b));
        let goal = |solver: &mut Self, place: Place<'_>, next: Next<'_, 'u>| solver.apply_rule(a, b, place, next);
        let proved = self.in_every_case(&goal, Place::top(&Attempt::default()), None, &mut |_| true);
        self.verdict(proved)
    }

    /// Proves `goal` for the whole of its left side, or else for each member of a union in it.
    pub fn in_every_case(
        &mut self,
        goal: &dyn Fn(&mut Self, Place<'_>, Next<'_, 'u>) -> bool,
        place: Place<'_>,
        case: Option<&Case<'_>>,
        next: Next<'_, 'u>,
    ) -> bool {
        self.take_step()
            && self.with_cut(next, |solver, next| {
                let attempt = Attempt { case, undivided: Cell::new(None) };
                let start = solver.checkpoint();
                if goal(solver, Place { attempt: &attempt, site: 0, chosen: false, in_tuple: false, ..place }, next) {
                    return true;
                }
                let Some((site, members)) = attempt.undivided.get() else { return false };
                solver.restore(start);
                solver.each(0..members, next, &|solver, member, next| {
                    solver.in_every_case(goal, place, Some(&Case { site, member, others: case }), next)
                })
            })
    }

    /// Proves `goal` and then `next`. Once `goal` has a proof that constrains nothing, no other is tried.
    pub fn with_cut(&mut self, next: Next<'_, 'u>, goal: impl FnOnce(&mut Self, Next<'_, 'u>) -> bool) -> bool {
        let start = self.checkpoint();
        let mut unconditional = false;
        let proved = goal(self, &mut |solver| {
            unconditional = !solver.has_learnt(start);
            unconditional || next(solver)
        });
        if !unconditional {
            return proved;
        }
        self.restore(start);
        next(self)
    }

    /// Proves `goal` for each index, and then `next`.
    pub fn each(
        &mut self,
        indices: std::ops::Range<usize>,
        next: Next<'_, 'u>,
        goal: &impl Fn(&mut Self, usize, Next<'_, 'u>) -> bool,
    ) -> bool {
        match indices.len() {
            0 => next(self),
            1 => goal(self, indices.start, next),
            _ => crate::recurse(|| {
                goal(self, indices.start, &mut |solver| solver.each(indices.start + 1..indices.end, next, goal))
            }),
        }
    }

    pub fn subtype(&mut self, x: Scoped, y: Scoped, place: Place<'_>, next: Next<'_, 'u>) -> bool {
        if x == y || y.term == Term::ANY || x.term == Term::BOTTOM {
            return next(self);
        }
        if x.is_closed() && y.is_closed() {
            if !place.chosen || !self.universe.may_distribute(x.term) {
                return !self.has_given_up()
                    && self.rely_on(crate::recurse(|| self.universe.decide_subtype(x.term, y.term)))
                    && next(self);
            }
            if self.universe.glance(x.term, y.term) == Some(true) {
                return next(self);
            }
        }
        self.take_step() && crate::recurse(|| self.apply_rule(x, y, place, next))
    }

    /// Proves `x <: y` as a question of its own, whose left side is divided into cases apart from the one around it.
    pub fn separately(&mut self, x: Scoped, y: Scoped, place: Place<'_>, next: Next<'_, 'u>) -> bool {
        if x.is_closed() && y.is_closed() {
            return self.subtype(x, y, Place { chosen: false, ..place }, next);
        }
        self.in_every_case(&|solver, place, next| solver.subtype(x, y, place, next), place, None, next)
    }

    fn apply_rule(&mut self, x: Scoped, y: Scoped, place: Place<'_>, next: Next<'_, 'u>) -> bool {
        let universe = self.universe;
        let (left, right) = (&universe[x.term], &universe[y.term]);
        if let Node::Union(members) = left {
            return self.left_union(x, members, y, place, next);
        }
        if matches!(right, Node::Union(members) if members.iter().any(|&member| self.part(y, member) == x)) {
            return next(self);
        }
        match (self.existential(x), self.existential(y)) {
            (Some(low), Some(high)) if self.yields_to(low, high) => {
                return self.constrain(low, Side::Upper, y, place, next);
            }
            (_, Some(high)) => return self.constrain(high, Side::Lower, x, place, next),
            (Some(low), None) => return self.constrain(low, Side::Upper, y, place, next),
            (None, None) => {}
        }
        match (left, right) {
            (Node::Where { .. }, Node::Bound(_) | Node::Free { .. }) => self.through_bounds(x, y, place, next),
            (Node::Where { .. }, _) => {
                let (_, body) = self.open(x, false, place.depth);
                self.subtype(body, y, place, next)
            }
            (Node::Bound(_) | Node::Free { .. }, Node::Where { .. }) if universe.name_of(y.term).is_some() => {
                self.through_bounds(x, y, place, next)
            }
            (_, Node::Where { .. }) => {
                let (variables, body) = self.open(y, true, place.depth);
                let next = &mut |solver: &mut Self| solver.diagonals_hold(variables.clone()) && next(solver);
                self.subtype(x, body, Place { chosen: true, ..place }, next)
            }
            (_, Node::Union(members)) => self.right_union(x, y, members, place, next),
            (&Node::Data { name: TypeName::TUPLE, .. }, &Node::Data { name: TypeName::TUPLE, .. }) => {
                self.tuples(x, y, place, next)
            }
            (&Node::Data { name, .. }, &Node::Data { name: wanted, ref parameters }) => {
                self.named(x, name, (y, wanted, parameters), place, next)
            }
            _ => self.through_bounds(x, y, place, next),
        }
    }

    fn left_union(&mut self, x: Scoped, members: &[Term], y: Scoped, place: Place<'_>, next: Next<'_, 'u>) -> bool {
        let member = |solver: &mut Self, at: usize, place: Place<'_>, next: Next<'_, 'u>| {
            solver.subtype(solver.part(x, members[at]), y, place.child(at), next)
        };
        if let Some(at) = place.member().filter(|&at| at < members.len()) {
            return member(self, at, place, next);
        }
        if place.chosen {
            place.attempt.undivided.set(Some((place.site, members.len())));
        }
        // The members are alternatives, so together they meet a variable only once.
        if let Some(id) = self.existential(y).filter(|_| x.is_closed()) {
            return self.constrain(id, Side::Lower, x, place, next);
        }
        let place = place.reaching(Reach::EachMember);
        self.each(0..members.len(), next, &|solver, at, next| member(solver, at, place, next))
    }

    fn right_union(&mut self, x: Scoped, y: Scoped, members: &[Term], place: Place<'_>, next: Next<'_, 'u>) -> bool {
        let universe = self.universe;
        // Members without variables come first, since they leave the variables undefined, and bare variables last.
        let mut members = Terms::from(members);
        members.sort_by_key(|&member| (universe.summary(member).loose > 0, universe.is_variable(member)));
        let uniform = place.reach == Reach::EveryCall && (place.depth > 0 || universe.is_dispatch_leaf(x.term));
        let inner = Place { chosen: true, ..place }.reaching(if uniform { Reach::EveryCall } else { Reach::SomeCalls });
        let can_refute = !universe.may_distribute(x.term);
        self.with_cut(next, |solver, next| {
            let start = solver.checkpoint();
            for member in members {
                if can_refute && universe.glance(x.term, member) == Some(false) {
                    continue;
                }
                if solver.subtype(x, solver.part(y, member), inner, next) {
                    return true;
                }
                solver.restore(start);
            }
            universe.is_variable(x.term) && solver.existential(x).is_none() && solver.through_bounds(x, y, place, next)
        })
    }

    /// Replaces a universal variable by its bound, on either side.
    fn through_bounds(&mut self, x: Scoped, y: Scoped, place: Place<'_>, next: Next<'_, 'u>) -> bool {
        if x.offset != 0 || y.offset != 0 {
            return false;
        }
        self.with_cut(next, |solver, next| {
            let start = solver.checkpoint();
            if let Some(upper) = solver.declared_bound(x, Side::Upper) {
                // Outside a tuple the variable may be `Union{}`, which says nothing about the right side.
                let reach = if place.in_tuple && place.depth == 0 { Reach::EveryCall } else { Reach::SomeCalls };
                if solver.subtype(upper, y, place.child(0).reaching(reach), next) {
                    return true;
                }
                solver.restore(start);
            }
            solver.declared_bound(y, Side::Lower).is_some_and(|lower| solver.subtype(x, lower, place, next))
        })
    }

    fn named(
        &mut self,
        x: Scoped,
        name: TypeName,
        (y, wanted, parameters): (Scoped, TypeName, &[Term]),
        place: Place<'_>,
        next: Next<'_, 'u>,
    ) -> bool {
        let universe = self.universe;
        if name != wanted {
            if let Some(value) = universe.as_singleton_type(x.term) {
                let value = self.resolve(self.part(x, value)).term;
                return !universe.is_variable(value) && universe.type_of(value) == y.term && next(self);
            }
            if wanted == TypeName::TYPE && x.term == Term::TYPEOF_BOTTOM {
                return self.equal(Scoped::closed(Term::BOTTOM), self.part(y, parameters[0]), place.deeper(), next);
            }
            if wanted == TypeName::TYPE {
                return x.term.is_kind() && self.subtype(Scoped::closed(Term::TYPE), y, place, next);
            }
        }
        let Some(own) = universe.parameters_as(x.term, wanted) else { return false };
        self.equal_parts((x, own), (y, parameters), place.deeper(), next)
    }

    /// Which of two existential variables takes a constraint between them. It is the one that may depend on the
    /// other, so constraints never form a cycle of bare variables.
    pub fn yields_to(&self, a: Id, b: Id) -> bool {
        let rank = |id: Id| (self.get(id).facts.value.is_some(), self.get(id).depth, id);
        rank(a) > rank(b)
    }

    /// Bounds the existential variable `id` by `bound` on one side.
    fn constrain(&mut self, id: Id, side: Side, bound: Scoped, place: Place<'_>, next: Next<'_, 'u>) -> bool {
        let Some(hops) = place.hops.checked_add(1) else { return false };
        let check = Place { hops, in_bound: true, ..place };
        let ordered = |own: Scoped, bound: Scoped| if side == Side::Lower { (bound, own) } else { (own, bound) };
        let depth = self.get(id).depth;
        if let Some(value) = self.get(id).facts.value {
            let (x, y) = ordered(value, bound);
            return self.separately(x, y, check, next);
        }
        let variable = Scoped::of_variable(id);
        let bound = self.resolve(bound);
        if bound == variable {
            return next(self);
        }
        let opposite = if side == Side::Lower { Side::Upper } else { Side::Lower };
        if self.mentions(bound, &|other| self.get(other).depth > depth) {
            // The constraint must hold whatever the deeper variable is.
            if let (Side::Upper, Node::Union(members)) = (side, &self.universe[bound.term]) {
                return self.right_union(variable, bound, members, check, next);
            }
            let (x, y) = match self.declared_bound(bound, opposite) {
                Some(widest) => ordered(variable, widest),
                None if side == Side::Upper => (variable, Scoped::closed(Term::BOTTOM)),
                None => return false,
            };
            return self.subtype(x, y, check, next);
        }
        self.learn(id, |facts| {
            facts.invariant |= place.depth > depth && !place.in_bound;
            facts.covariant = (facts.covariant + u8::from(place.in_tuple)).min(2);
            facts.always_met |= side == Side::Lower && place.in_tuple && place.reach < Reach::SomeCalls;
        });
        if self.bounds(id, side).contains(&bound) {
            return next(self);
        }
        self.add_bound(id, side, bound);
        let others = self.bounds(id, opposite);
        self.each(0..others.len(), next, &|solver, at, next| {
            let (x, y) = ordered(others[at], bound);
            solver.separately(x, y, check, next)
        })
    }
}
