//! The walk over two types that builds their intersection.
//!
//! Each member of a union may constrain the unknowns differently, so a step gives a list of outcomes. Past a limit
//! on their number, or on depth, a step gives its first operand unchanged, which is always large enough.

use smallvec::SmallVec;

use super::unknowns::Unknowns;
use crate::{Node, Term, Terms, TupleShape, TypeName, Universe};

const OUTCOME_LIMIT: usize = 24;
const DEPTH_LIMIT: u32 = 24;

/// The values in a type, when the unknowns are as given.
type Outcomes<'u> = SmallVec<(Unknowns<'u>, Term), 1>;

/// The intersection of two closed types that are not unions.
pub(super) fn intersect(universe: &Universe, a: Term, b: Term) -> Term {
    let outcomes = Unknowns { universe, all: Vec::new() }.meet_structure(a, b, 0);
    let members = outcomes.iter().map(|(unknowns, ty)| unknowns.close(*ty));
    universe.union(&members.filter(|&ty| !universe.cannot_exist(ty)).collect::<Terms>())
}

impl<'u> Unknowns<'u> {
    fn giving(self, ty: Term) -> Outcomes<'u> {
        self.giving_if(ty != Term::BOTTOM, ty)
    }

    fn giving_if(self, possible: bool, ty: Term) -> Outcomes<'u> {
        if possible { Outcomes::from([(self, ty)]) } else { Outcomes::new() }
    }

    fn meet(self, x: Term, y: Term, depth: u32) -> Outcomes<'u> {
        let universe = self.universe;
        let (x, y) = (self.fill(x), self.fill(y));
        if universe.is_closed(x) && universe.is_closed(y) {
            self.giving(universe.intersect(x, y))
        } else if x == Term::ANY {
            self.giving(y)
        } else if universe.plainly_disjoint(x, y) {
            Outcomes::new()
        } else if x == y || y == Term::ANY || depth > DEPTH_LIMIT {
            self.giving(x)
        } else {
            crate::recurse(|| self.meet_structure(x, y, depth + 1))
        }
    }

    fn meet_structure(mut self, x: Term, y: Term, depth: u32) -> Outcomes<'u> {
        let universe = self.universe;
        match (self.id(x), self.id(y)) {
            (Some(first), Some(second)) => return self.meet_unknowns((first, x), (second, y), depth),
            (Some(id), None) => return self.meet_unknown((id, x), y, depth),
            (None, Some(id)) => return self.meet_unknown((id, y), x, depth),
            (None, None) => {}
        }
        match (&universe[x], &universe[y]) {
            (Node::Union(members), _) => self.branch(x, members.iter().map(|&member| (member, y)), depth),
            (_, Node::Union(members)) => self.branch(x, members.iter().map(|&member| (x, member)), depth),
            (Node::Where { .. }, _) | (_, Node::Where { .. }) => {
                let (x, y) = (self.open(x), self.open(y));
                self.meet(x, y, depth)
            }
            (&Node::Data { name, .. }, &Node::Data { name: other, .. }) => {
                if let (Some(left), Some(right)) = (universe.tuple_shape(x), universe.tuple_shape(y)) {
                    self.meet_tuples(left, right, depth)
                } else if universe.inherits(name, other) && (name != other || !universe.is_closed(y)) {
                    self.meet_ancestor(x, y, other)
                } else {
                    self.meet_ancestor(y, x, name)
                }
            }
            _ => Outcomes::new(),
        }
    }

    /// The outcomes of all the pairs, with those that constrain no present unknown joined into one.
    fn branch(self, whole: Term, pairs: impl Iterator<Item = (Term, Term)>, depth: u32) -> Outcomes<'u> {
        let mut outcomes = Outcomes::new();
        let mut unconditional = Terms::new();
        for (unknowns, ty) in pairs.flat_map(|(x, y)| self.clone().meet(x, y, depth)) {
            if unknowns.all.starts_with(&self.all) {
                unconditional.push(unknowns.close_changes(ty, &self.all));
            } else {
                outcomes.push((unknowns, ty));
            }
        }
        if outcomes.len() > OUTCOME_LIMIT {
            return self.giving(whole);
        }
        let joined = self.universe.union(&unconditional);
        outcomes.extend(self.giving(joined));
        outcomes
    }

    /// For a `descendant` whose name is `name`, that of `ancestor`, or lies below it.
    fn meet_ancestor(mut self, descendant: Term, ancestor: Term, name: TypeName) -> Outcomes<'u> {
        let universe = self.universe;
        let wanted = universe.parameters_of(ancestor, name).unwrap_or_default();
        if descendant == Term::TYPEOF_BOTTOM {
            let possible = self.unify_all(&[Term::BOTTOM], wanted, 0);
            return self.giving_if(possible, descendant);
        }
        if descendant.is_kind() {
            // No type says "a `DataType` that is also a `Type{T}`", so one of the two has to do.
            let may_collapse = !universe.is_closed(wanted[0]) && !matches!(universe[wanted[0]], Node::Data { .. });
            return self.giving_if(may_collapse || universe.type_of(wanted[0]) == descendant, ancestor);
        }
        let possible = universe.parameters_as(descendant, name).is_some_and(|own| self.unify_all(own, wanted, 0));
        self.giving_if(possible, descendant)
    }

    fn meet_unknowns(mut self, first: (usize, Term), second: (usize, Term), depth: u32) -> Outcomes<'u> {
        let (own, other) = (self.all[first.0], self.all[second.0]);
        if own.diagonal && other.diagonal {
            self.all[second.0].value = Some(first.1);
        }
        match (own.diagonal, other.diagonal) {
            (true, _) => self.meet_unknown(first, other.variable.upper, depth),
            (false, true) => self.meet_unknown(second, own.variable.upper, depth),
            (false, false) => {
                let possible = !self.clone().meet(own.variable.upper, other.variable.upper, depth).is_empty();
                self.giving_if(possible, first.1)
            }
        }
    }

    /// The values of `ty` that are also in the unknown `id`.
    fn meet_unknown(mut self, (id, unknown): (usize, Term), ty: Term, depth: u32) -> Outcomes<'u> {
        let universe = self.universe;
        let upper = self.fill(self.all[id].variable.upper);
        if self.all[id].diagonal && !self.mentions(ty, id) {
            if !universe.tells_types_apart(ty) {
                return self.narrow_diagonal(id, ty, unknown, depth);
            }
            if let Some(value) = universe.as_singleton_type(ty).filter(|&value| universe.is_closed(value)) {
                return self.narrow_diagonal(id, universe.type_of(value), ty, depth);
            }
        } else if universe.is_indivisible(ty) {
            let possible = self.below(ty, unknown, 0);
            return self.giving_if(possible, ty);
        } else if universe.is_closed(ty) && universe.is_subtype(self.close(upper), ty) {
            return self.giving(unknown);
        }
        self.meet(ty, upper, depth)
    }

    /// Puts a diagonal unknown below `bound`, and gives `result`.
    fn narrow_diagonal(self, id: usize, bound: Term, result: Term, depth: u32) -> Outcomes<'u> {
        let upper = self.all[id].variable.upper;
        let mut outcomes = self.meet(upper, bound, depth);
        for (unknowns, ty) in &mut outcomes {
            let narrowed = unknowns.fill(std::mem::replace(ty, result));
            let unknown = &mut unknowns.all[id];
            unknown.variable.upper = narrowed;
            unknown.value = unknown.value.or(unknowns.universe.is_concrete(narrowed).then_some(narrowed));
        }
        outcomes
    }

    fn meet_tuples(mut self, left: TupleShape<'u>, right: TupleShape<'u>, depth: u32) -> Outcomes<'u> {
        if !self.unify_lengths(left, right, 0) {
            return Outcomes::new();
        }
        let length = left.fixed.len().max(right.fixed.len());
        let mut pairs: SmallVec<(usize, Term, Term), 8> =
            (0..length).filter_map(|at| Some((at, left.element(at)?, right.element(at)?))).collect();
        let first: Terms = pairs.iter().map(|&(_, x, _)| x).collect();
        // Parameters go first: they give values to unknowns that other elements only bound.
        let is_bare = |ty: &Term| self.universe.members(ty).iter().any(|&member| self.id(member).is_some());
        pairs.sort_by_key(|(_, x, y)| is_bare(x) || is_bare(y));
        let mut partial = vec![(self, first)];
        for (at, x, y) in pairs {
            let mut extended = Vec::with_capacity(partial.len());
            for (unknowns, elements) in &partial {
                extended.extend(unknowns.clone().meet(x, y, depth).into_iter().map(|(unknowns, element)| {
                    let mut elements = elements.clone();
                    elements[at] = element;
                    (unknowns, elements)
                }));
            }
            if extended.len() <= OUTCOME_LIMIT {
                partial = extended;
            }
        }
        partial.into_iter().flat_map(|(unknowns, elements)| unknowns.meet_tails(elements, left, right, depth)).collect()
    }

    /// Ends a tuple of `elements` with what both sides repeat.
    fn meet_tails(
        mut self,
        mut elements: Terms,
        left: TupleShape<'_>,
        right: TupleShape<'_>,
        depth: u32,
    ) -> Outcomes<'u> {
        let universe = self.universe;
        let length = elements.len();
        let mut possible = true;
        if let (Some(x), Some(y)) = (left.repeated, right.repeated) {
            // There may be no repeated element, so what one would imply is kept inside it.
            let outcomes = self.clone().meet(x, y, depth);
            let members: Terms = outcomes.iter().map(|(unknowns, ty)| unknowns.close_changes(*ty, &self.all)).collect();
            let element = universe.union(&members);
            if element == Term::BOTTOM {
                possible = [left, right].iter().all(|&shape| self.unify_count(shape, length - shape.fixed.len(), 0));
            } else {
                let count = [left, right].iter().find_map(|shape| shape.count.filter(|_| shape.fixed.len() == length));
                elements.push(universe.intern(Node::Vararg { element, count }));
            }
        }
        self.giving_if(possible, universe.tuple_type(&elements))
    }
}
