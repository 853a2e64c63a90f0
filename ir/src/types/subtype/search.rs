//! The search for a proof that one type is a subtype of another.
//!
//! Each rule takes what is left to prove as a continuation, so a choice can be undone when something later fails.
//! A rule that fails may leave the state changed: whoever tries an alternative restores it.
//!
//! A union on the left is first proved whole, with the same choices for every member. Only if that fails is the
//! question asked again for each member of one such union, so the cases of a tuple of unions are rarely enumerated.

use std::cell::Cell;

use super::variables::{Id, Scoped, Side, Solver};
use crate::{Node, Term, Terms, TypeName};

/// What is left to prove.
pub(super) type Next<'n, 'u> = &'n mut dyn FnMut(&mut Solver<'u>) -> bool;

/// Identifies a covariant position of a question's left side by a hash of the path to it.
type Site = u64;

/// Restricts a question to one member of the union at a site.
pub(super) struct Case<'a> {
    site: Site,
    member: usize,
    others: Option<&'a Case<'a>>,
}

/// One attempt at a question.
#[derive(Default)]
pub(super) struct Attempt<'a> {
    case: Option<&'a Case<'a>>,
    /// The last union that was taken whole although its members could have made different choices, with its size.
    undivided: Cell<Option<(Site, usize)>>,
}

/// How the step in hand bears on the calls that the left side covers. Only static parameters depend on it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    EveryCall,
    /// The members of a union on the left must all agree, so this is as good as every call until a choice is made.
    EachMember,
    SomeCalls,
}

/// Where in a question a step is.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    attempt: &'a Attempt<'a>,
    site: Site,
    /// How many invariant positions lie around it.
    pub depth: u32,
    /// How many variables' bounds led here. Bounds that mention each other could lead on for ever.
    hops: u8,
    pub reach: Reach,
    /// Whether the right side has made a choice that different members of a union on the left could make differently.
    pub chosen: bool,
    pub in_tuple: bool,
}

impl<'a> Place<'a> {
    pub fn top(attempt: &'a Attempt<'a>) -> Self {
        Self { attempt, site: 0, depth: 0, hops: 0, reach: Reach::EveryCall, chosen: false, in_tuple: false }
    }

    pub fn child(self, index: usize) -> Self {
        Self { site: (self.site.rotate_left(29) ^ (index as Site + 1)).wrapping_mul(0x9e37_79b9_7f4a_7c15), ..self }
    }

    pub fn deeper(self) -> Self {
        Self { depth: self.depth + 1, in_tuple: false, ..self }
    }

    pub fn reaching(self, reach: Reach) -> Self {
        Self { reach: self.reach.max(reach), ..self }
    }

    fn member(self) -> Option<usize> {
        let mut cases = std::iter::successors(self.attempt.case, |case| case.others);
        cases.find(|case| case.site == self.site).map(|case| case.member)
    }
}

impl<'u> Solver<'u> {
    pub fn decide_subtype(&mut self, a: Term, b: Term) -> bool {
        let (a, b) = (Scoped::closed(a), Scoped::closed(b));
        let goal = |solver: &mut Self, place: Place<'_>, next: Next<'_, 'u>| solver.apply_rule(a, b, place, next);
        self.in_every_case(&goal, Place::top(&Attempt::default()), None, &mut |_| true)
    }

    pub fn decide_equal(&mut self, a: Term, b: Term) -> bool {
        let (a, b) = (Scoped::closed(a), Scoped::closed(b));
        crate::recurse(|| self.equal_structure(a, b, Place::top(&Attempt::default()), &mut |_| true))
    }

    /// Proves `goal` for the whole of its left side, or else for each member of a union in it.
    pub fn in_every_case(
        &mut self,
        goal: &dyn Fn(&mut Self, Place<'_>, Next<'_, 'u>) -> bool,
        place: Place<'_>,
        case: Option<&Case<'_>>,
        next: Next<'_, 'u>,
    ) -> bool {
        self.with_cut(next, |solver, next| {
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
    fn with_cut(&mut self, next: Next<'_, 'u>, goal: impl FnOnce(&mut Self, Next<'_, 'u>) -> bool) -> bool {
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
                return crate::recurse(|| self.universe.is_subtype(x.term, y.term)) && next(self);
            }
            if self.universe.glance(x.term, y.term) == Some(true) {
                return next(self);
            }
        }
        self.take_step() && crate::recurse(|| self.apply_rule(x, y, place, next))
    }

    /// Proves `x <: y` as a question of its own, whose left side is divided into cases apart from the one around it.
    fn separately(&mut self, x: Scoped, y: Scoped, place: Place<'_>, next: Next<'_, 'u>) -> bool {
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
            (Node::Where { .. }, Node::Union(members)) if place.depth > 0 && !y.is_closed() => {
                // A variable from further out cannot depend on those of `x`, but it can be the whole of `x`.
                let start = self.checkpoint();
                let (_, body) = self.open(x, false, place.depth);
                self.subtype(body, y, place, next) || {
                    self.restore(start);
                    self.right_union(x, y, members, place, next)
                }
            }
            (Node::Where { .. }, _) => {
                let (_, body) = self.open(x, false, place.depth);
                self.subtype(body, y, place, next)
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
        let mut members = Terms::from_slice(members);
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

    fn equal_parts(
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

    /// Which of two existential variables takes a constraint between them. It is the one that may depend on the
    /// other, so constraints never form a cycle of bare variables.
    fn yields_to(&self, a: Id, b: Id) -> bool {
        let rank = |id: Id| (self.get(id).facts.value.is_some(), self.get(id).depth, id);
        rank(a) > rank(b)
    }

    /// Bounds the existential variable `id` by `bound` on one side.
    fn constrain(&mut self, id: Id, side: Side, bound: Scoped, place: Place<'_>, next: Next<'_, 'u>) -> bool {
        let Some(hops) = place.hops.checked_add(1) else { return false };
        let check = Place { hops, ..place };
        let ordered = |own: Scoped, bound: Scoped| if side == Side::Lower { (bound, own) } else { (own, bound) };
        let depth = self.get(id).depth;
        if let Some(value) = self.get(id).facts.value {
            let (x, y) = ordered(value, bound);
            return self.separately(x, y, check, next);
        }
        let variable = Scoped::of_variable(id);
        let bound = self.resolve(bound);
        let is_variable = |&member: &Term| self.part(bound, member) == variable;
        if bound == variable || side == Side::Upper && self.universe.members(&bound.term).iter().any(is_variable) {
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
                None => return false,
            };
            return self.subtype(x, y, check, next);
        }
        self.learn(id, |facts| {
            facts.invariant |= place.depth > depth;
            facts.covariant = (facts.covariant + u8::from(place.in_tuple && place.depth == depth)).min(2);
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

    pub fn equal(&mut self, x: Scoped, y: Scoped, place: Place<'_>, next: Next<'_, 'u>) -> bool {
        if x.is_closed() && y.is_closed() {
            return self.universe.types_equal(x.term, y.term) && next(self);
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
            _ => self.separately(x, y, place, &mut |solver| solver.separately(y, x, place, next)),
        }
    }
}
