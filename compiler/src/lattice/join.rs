//! Upper bounds that stay small, so that loops and recursion reach a fixed point. The limits are Julia's, because
//! tools expect the types that Julia gives.

use inferry_ir::{Node, Term, Terms, TypeName, Universe};

use super::{Fact, Facts, Lattice, Test};

const LONGEST_UNION: usize = 3;
const MOST_ALTERNATIVES: usize = 3;

impl Lattice {
    /// A fact that holds of the values of both.
    #[inline]
    pub fn join(&self, a: Fact, b: Fact) -> Fact {
        if a == b || b == Fact::BOTTOM {
            a
        } else if a == Fact::BOTTOM {
            b
        } else if a == Fact::ANY || b == Fact::ANY {
            Fact::ANY
        } else {
            self.join_distinct(a, b)
        }
    }

    fn join_distinct(&self, a: Fact, b: Fact) -> Fact {
        if let (Fact::Test(id), other) | (other, Fact::Test(id)) = (a, b) {
            return self.join_test(self.test(id), other);
        }
        let (left, right) = (self.type_of(a), self.type_of(b));
        if left == right
            && let Some(partial) = self.join_fields(left, a, b)
        {
            return partial;
        }
        self.of_type(self.join_types(left, right))
    }

    fn join_test(&self, test: Test, other: Fact) -> Fact {
        let (if_true, if_false) = match other {
            Fact::Test(id) if self.test(id).subject == test.subject => (self.test(id).if_true, self.test(id).if_false),
            Fact::Constant(Term::TRUE) => (Fact::ANY, Fact::BOTTOM),
            Fact::Constant(Term::FALSE) => (Fact::BOTTOM, Fact::ANY),
            _ => return self.join(Fact::BOOL, other.standalone()),
        };
        self.new_test(test.subject, self.join(test.if_true, if_true), self.join(test.if_false, if_false))
    }

    /// Keeps what two structs of type `ty` have in common. It never looks inside a field, which bounds nesting.
    fn join_fields(&self, ty: Term, a: Fact, b: Fact) -> Option<Fact> {
        let universe = &*self.universe;
        let declared = universe.field_types(ty)?;
        let (left, right) = (self.known_fields(a)?, self.known_fields(b)?);
        let join = |((&x, &y), &declared): ((&Fact, &Fact), &Term)| {
            let (x_type, y_type) = (self.type_of(x), self.type_of(y));
            let is_simple = |ty| universe.name_of(ty).is_some_and(|name| name != TypeName::TUPLE);
            if x == y {
                x
            } else if x_type == y_type || is_simple(y_type) && universe.is_subtype(x_type, y_type) {
                self.of_type(y_type)
            } else if is_simple(x_type) && universe.is_subtype(y_type, x_type) {
                self.of_type(x_type)
            } else {
                let both = universe.union(&[x_type, y_type]);
                let is_small = is_small(universe, both) && universe.is_subtype(both, declared);
                self.of_type(if is_small { both } else { declared })
            }
        };
        let fields: Facts = left.iter().zip(&right).zip(declared).map(join).collect();
        let says_more = fields.len() > universe.initialized_fields(ty)
            || fields.iter().zip(declared).any(|(&field, &declared)| field != self.of_type(declared));
        says_more.then(|| self.new_partial(ty, fields))
    }

    pub fn join_types(&self, a: Term, b: Term) -> Term {
        let universe = &*self.universe;
        if a == b {
            return a;
        }
        let both = universe.union(&[a, b]);
        if is_small(universe, both) || universe.is_dispatch_leaf(a) && universe.is_dispatch_leaf(b) {
            return both;
        }
        // Members whose names are related collapse into one, so at most one member for each name is left.
        let mut groups: Vec<(TypeName, Term)> = Vec::new();
        for &member in universe.members(&both) {
            let Some(mut name) = universe.name_of(member) else { return Term::ANY };
            let mut merged = member;
            groups.retain(|&(other_name, other)| {
                let pairs = [(name, other_name), (other_name, name)];
                let outer = pairs.into_iter().find(|&(inner, outer)| universe.inherits(inner, outer));
                let Some((_, outer)) = outer else { return true };
                (name, merged) = (outer, self.merge_under(outer, merged, other));
                false
            });
            groups.push((name, merged));
        }
        universe.union(&groups.iter().map(|&(_, ty)| self.shrink_tuple(ty)).collect::<Terms>())
    }

    /// One application of `name` that contains both types, with the parameters on which they agree.
    fn merge_under(&self, name: TypeName, a: Term, b: Term) -> Term {
        let universe = &*self.universe;
        if name == TypeName::TUPLE {
            return self.merge_tuples(a, b);
        }
        let parameters = |ty| universe.parameters_as(universe.unwrapped(ty), name).unwrap_or_default();
        let shared =
            parameters(a).iter().zip(parameters(b)).map(|(&x, &y)| (x == y && universe.is_closed(x)).then_some(x));
        self.with_parameters(name, shared)
    }

    /// The named type with the parameters that are given, for any values of the others.
    pub fn with_parameters(&self, name: TypeName, values: impl Iterator<Item = Option<Term>>) -> Term {
        self.apply_partly(self.universe.wrapper(name), values.map(|value| (value, None)), |applied| applied)
    }

    /// `wrap(ty{parameters...}) where` the unknown ones. Each parameter is its value, or else perhaps an upper bound.
    pub fn apply_partly(
        &self,
        mut ty: Term,
        parameters: impl Iterator<Item = (Option<Term>, Option<Term>)>,
        wrap: impl FnOnce(Term) -> Term,
    ) -> Term {
        let universe = &*self.universe;
        let mut unknowns = Terms::new();
        for (value, bound) in parameters {
            let Node::Where { mut variable, body } = universe[ty] else { break };
            let value = value.unwrap_or_else(|| {
                if let Some(bound) =
                    bound.filter(|&it| universe.is_closed(variable.upper) && universe.is_subtype(it, variable.upper))
                {
                    variable.upper = bound;
                }
                let unknown = universe.intern(Node::Free { variable, origin: ty });
                unknowns.push(unknown);
                unknown
            });
            ty = universe.substitute(body, &[value]);
        }
        unknowns.iter().rev().fold(wrap(ty), |body, &unknown| universe.close(unknown, body))
    }

    fn merge_tuples(&self, a: Term, b: Term) -> Term {
        let universe = &*self.universe;
        let (Some(left), Some(right)) = (self.element_types(a), self.element_types(b)) else { return Term::TUPLE };
        let is_open =
            |elements: &[Term]| elements.last().is_some_and(|&it| matches!(universe[it], Node::Vararg { .. }));
        if left.len() == right.len() && !is_open(&left) && !is_open(&right) {
            let merged = left.iter().zip(&right).map(|(&x, &y)| universe.union(&[x, y]));
            return universe.tuple_type(&merged.collect::<Terms>());
        }
        let element = left.iter().chain(&right).fold(Term::BOTTOM, |common, &ty| {
            let ty = self.as_repeated(Fact::Type(ty)).unwrap_or(ty);
            let wider = |x, y| [(x, y), (y, x)].into_iter().find(|&(x, y)| universe.is_subtype(x, y)).map(|(_, y)| y);
            wider(ty, common).or_else(|| wider(self.bare(ty), self.bare(common))).unwrap_or(Term::ANY)
        });
        universe.tuple_type(&[universe.vararg(element)])
    }

    /// The type that has this one's name and any parameters, or else `Any`.
    pub(super) fn bare(&self, ty: Term) -> Term {
        self.universe.name_of(ty).map_or(Term::ANY, |name| self.universe.wrapper(name))
    }

    fn element_types(&self, tuple: Term) -> Option<Terms> {
        Some(self.elements(tuple)?.iter().map(|&fact| self.type_of(fact)).collect())
    }

    /// Gives up on the elements of a tuple type that have grown too intricate.
    fn shrink_tuple(&self, ty: Term) -> Term {
        let universe = &*self.universe;
        let Some(elements) = self.element_types(ty).filter(|_| !is_small(universe, ty) || !universe.is_concrete(ty))
        else {
            return ty;
        };
        let shrink = |&element: &Term| match self.as_repeated(Fact::Type(element)) {
            Some(inner) if !is_small(universe, inner) => Term::ANY_TAIL,
            None if !is_small(universe, element) => Term::ANY,
            _ => element,
        };
        let shrunk: Terms = elements.iter().map(shrink).collect();
        if shrunk == elements { ty } else { universe.tuple_type(&shrunk) }
    }
}

fn is_small(universe: &Universe, ty: Term) -> bool {
    let members = universe.members(&ty);
    let abstract_members = members.iter().filter(|&&member| !universe.is_dispatch_leaf(member)).count();
    members.len() <= LONGEST_UNION
        && abstract_members < LONGEST_UNION
        && alternatives(universe, ty) <= MOST_ALTERNATIVES
}

/// How many times the type branches, counting the unions that a tuple's elements hide.
fn alternatives(universe: &Universe, ty: Term) -> usize {
    if universe.summary(ty).exact {
        return 0;
    }
    let inner = |&ty: &Term| inferry_ir::recurse(|| alternatives(universe, ty));
    match &universe[ty] {
        Node::Union(members) => members.len() - 1 + members.iter().map(inner).sum::<usize>(),
        Node::Data { name: TypeName::TUPLE, parameters } => parameters.iter().map(inner).max().unwrap_or(0),
        Node::Where { variable, body } => inner(body).max(inner(&variable.upper)),
        Node::Vararg { element, .. } => inner(element),
        _ => 0,
    }
}
