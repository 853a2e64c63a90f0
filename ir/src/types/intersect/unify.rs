//! What follows for the unknowns when two parameters are equal, or one is a subtype of another.
//!
//! Both return `false` only if no assignment can make it so.

use super::unknowns::Unknowns;
use crate::{Node, Term, TupleShape, TypeName};

/// How many steps in a row are followed. Bounds that mention each other could lead on for ever.
const DEPTH_LIMIT: u32 = 24;

impl Unknowns<'_> {
    pub fn unify(&mut self, x: Term, y: Term, depth: u32) -> bool {
        let universe = self.universe;
        let (x, y) = (self.fill(x), self.fill(y));
        if universe.is_closed(x) && universe.is_closed(y) {
            return universe.decide_equal(x, y) != Some(false);
        }
        if x == y || depth > DEPTH_LIMIT {
            return true;
        }
        if universe.glance_equal(x, y) == Some(false) {
            return false;
        }
        let depth = depth + 1;
        if let Some((id, value)) = self.id(y).map(|id| (id, x)).or_else(|| self.id(x).map(|id| (id, y))) {
            if self.mentions(value, id) {
                return true;
            }
            self.all[id].value = Some(value);
            let variable = self.all[id].variable;
            return self.below(variable.lower, value, depth) && self.below(value, variable.upper, depth);
        }
        if let (Some(left), Some(right)) = (universe.tuple_shape(x), universe.tuple_shape(y)) {
            return self.unify_tuples(left, right, depth);
        }
        match (&universe[x], &universe[y]) {
            (Node::Data { name, parameters }, Node::Data { name: other, parameters: others }) if name == other => {
                self.unify_all(parameters, others, depth)
            }
            _ => self.below(x, y, depth) && self.below(y, x, depth),
        }
    }

    pub fn unify_all(&mut self, xs: &[Term], ys: &[Term], depth: u32) -> bool {
        xs.iter().zip(ys).all(|(&x, &y)| self.unify(x, y, depth))
    }

    fn unify_tuples(&mut self, left: TupleShape<'_>, right: TupleShape<'_>, depth: u32) -> bool {
        let length = left.fixed.len().max(right.fixed.len());
        let endless = |shape: TupleShape<'_>| shape.repeated.is_some();
        self.unify_lengths(left, right, depth)
            && (0..length).all(|at| match (left.element(at), right.element(at)) {
                // The repeated elements of a tuple that may have none need not be equal to anything.
                (Some(x), Some(y)) => {
                    endless(left) && endless(right) && at >= left.fixed.len().min(right.fixed.len())
                        || self.unify(x, y, depth)
                }
                _ => false,
            })
    }

    /// Makes two tuples equally long.
    pub fn unify_lengths(&mut self, left: TupleShape<'_>, right: TupleShape<'_>, depth: u32) -> bool {
        let (short, long) = if left.fixed.len() <= right.fixed.len() { (left, right) } else { (right, left) };
        let extra = long.fixed.len() - short.fixed.len();
        match (short.repeated, long.repeated) {
            (None, _) if extra > 0 => false,
            (None, _) => self.unify_count(long, 0, depth),
            (Some(_), None) => self.unify_count(short, extra, depth),
            (Some(_), Some(_)) => short.count.zip(long.count).is_none_or(|(x, y)| extra > 0 || self.unify(x, y, depth)),
        }
    }

    pub fn unify_count(&mut self, shape: TupleShape<'_>, wanted: usize, depth: u32) -> bool {
        shape.count.is_none_or(|count| self.unify(count, self.universe.int(wanted as i64), depth))
    }

    /// Makes `x` a subtype of `y`.
    pub fn below(&mut self, x: Term, y: Term, depth: u32) -> bool {
        let universe = self.universe;
        let (x, y) = (self.fill(x), self.fill(y));
        if universe.is_closed(x) && universe.is_closed(y) {
            return universe.may_be_subtype(x, y);
        }
        if let Some(holds) = universe.glance(x, y) {
            return holds;
        }
        if depth > DEPTH_LIMIT {
            return true;
        }
        let depth = depth + 1;
        if let Some(id) = self.id(x) {
            self.lower_ceiling(id, y);
            return self.below(self.all[id].variable.lower, y, depth);
        }
        if let Some(id) = self.id(y) {
            let variable = &mut self.all[id].variable;
            if universe.is_closed(x) && universe.is_type(x) {
                variable.lower = universe.union(&[variable.lower, x]);
            }
            let upper = variable.upper;
            return self.below(x, upper, depth);
        }
        if universe.is_closed(x) && !universe.may_be_subtype(x, self.close(y)) {
            return false;
        }
        match (&universe[x], &universe[y]) {
            (Node::Union(members), _) => members.iter().all(|&member| self.below(member, y, depth)),
            _ if universe.may_distribute(x) => true,
            (_, Node::Union(members)) => {
                let mut possible = members.iter().filter(|&&member| universe.glance(x, member) != Some(false));
                match (possible.next(), possible.next()) {
                    (Some(&only), None) => self.below(x, only, depth),
                    (first, _) => first.is_some(),
                }
            }
            (_, Node::Where { .. }) => {
                let body = self.open(y);
                self.below(x, body, depth)
            }
            (_, &Node::Data { name, ref parameters }) if name != TypeName::TUPLE => {
                universe.parameters_as(x, name).is_none_or(|own| self.unify_all(own, parameters, depth))
            }
            _ => true,
        }
    }

    /// Tightens an unknown's upper bound by `bound`, as far as one type can say both.
    fn lower_ceiling(&mut self, id: usize, bound: Term) {
        let universe = self.universe;
        let upper = self.fill(self.all[id].variable.upper);
        if self.mentions(bound, id) {
            return;
        }
        let (own, other) = (self.close(upper), self.close(bound));
        self.all[id].variable.upper = match universe.intersect(own, other) {
            Term::BOTTOM => Term::BOTTOM,
            _ if !universe.is_closed(upper) => upper,
            common if common == other => bound,
            common => common,
        };
    }
}
