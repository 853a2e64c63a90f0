//! `f(xs...)`, which lowers to `Core._apply_iterate(iterate, f, xs)`.

use inferry_ir::{Term, TypeName};

use super::{
    Piece, Plan, Run, Step,
    call::{Call, Inferred},
};
use crate::{
    cache::Outcome,
    effects::Effects,
    lattice::{Fact, Facts},
};

/// Splats can double a tuple at each call. Past this length the further arguments are any number of anything.
const MOST_ARGUMENTS: usize = 1 << 16;

/// The arguments that one splatted value turns into.
struct Spread {
    /// The last may stand for any number.
    elements: Facts,
    /// How to get them, if their number is known.
    piece: Option<Piece>,
    effects: Effects,
}

impl Run<'_> {
    pub(super) fn splat(&mut self, call: &Call) -> Inferred {
        let (universe, lattice) = (self.universe, self.lattice);
        let &[_, iterate, callee, ref containers @ ..] = call.arguments else { return Outcome::UNKNOWN.into() };
        // Each list is one way in which the unions among the containers may turn out.
        let mut lists = vec![Facts::from([callee])];
        let (mut pieces, mut effects) = (Some(Vec::new()), Effects::TOTAL);
        for &container in containers {
            let ty = lattice.type_of(container);
            let members = universe.members(&ty);
            let is_split =
                members.len() > 1 && members.len() * lists.len() <= 2 * self.context().max_union_split as usize;
            let choices: Facts = if is_split {
                members.iter().map(|&it| lattice.of_type(it)).collect()
            } else {
                Facts::from([container])
            };
            let mut longer = Vec::new();
            for choice in choices {
                let spread = self.spread(iterate, choice, call);
                effects &= spread.effects;
                pieces = pieces.zip(spread.piece.filter(|_| !is_split)).map(|(mut pieces, piece)| {
                    pieces.push(piece);
                    pieces
                });
                if !spread.elements.contains(&Fact::BOTTOM) {
                    longer.extend(lists.iter().map(|list| self.concatenate(list, &spread.elements)));
                }
            }
            lists = longer;
        }
        let mut outcome = Outcome { fact: Fact::BOTTOM, effects };
        let mut plan = Plan::AsWritten(Some("the number of splatted arguments is not known"));
        for list in &lists {
            let inferred = inferry_ir::recurse(|| self.call(&call.inner(list)));
            outcome.fact = lattice.join(outcome.fact, inferred.outcome.fact.standalone());
            outcome.effects &= inferred.outcome.effects;
            if let Some(pieces) = pieces.take().filter(|_| lattice.as_repeated(list[list.len() - 1]).is_none()) {
                plan = Plan::Splat { pieces, call: Box::new(inferred.plan) };
            }
        }
        Inferred { plan, ..Outcome::new(outcome.fact, outcome.effects).into() }
    }

    /// After an unknown number of arguments the positions of later ones are unknown too.
    fn concatenate(&self, first: &[Fact], second: &[Fact]) -> Facts {
        let lattice = self.lattice;
        let mut list = Facts::from(first);
        match first.last().and_then(|&last| lattice.as_repeated(last)) {
            Some(element) => {
                let type_of = |&fact: &Fact| lattice.as_repeated(fact).unwrap_or_else(|| lattice.type_of(fact));
                let common = second.iter().map(type_of).fold(element, |a, b| lattice.join_types(a, b));
                list[first.len() - 1] = Fact::Type(self.universe.vararg(common));
            }
            None if first.len() + second.len() > MOST_ARGUMENTS => {
                list.push(Fact::Type(self.universe.vararg(Term::ANY)))
            }
            None => list.extend(second),
        }
        list
    }

    /// The elements of a tuple or named tuple. The last may stand for any number.
    pub(super) fn tuple_elements(&self, fact: Fact) -> Option<Facts> {
        let (universe, lattice) = (self.universe, self.lattice);
        let (variables, ty) = universe.unwrap(lattice.type_of(fact));
        let tuple = match universe.name_of(ty)? {
            TypeName::TUPLE => ty,
            TypeName::NAMED_TUPLE => universe.parameters_of(ty, TypeName::NAMED_TUPLE)?[1],
            _ => return None,
        };
        lattice.known_fields(fact).or_else(|| lattice.elements(universe.project(&variables, tuple)))
    }

    fn spread(&mut self, iterate: Fact, container: Fact, call: &Call) -> Spread {
        let (universe, lattice) = (self.universe, self.lattice);
        let any_number = |element: Term, effects| {
            let elements =
                (element != Term::BOTTOM).then(|| Fact::Type(universe.vararg(element))).into_iter().collect();
            Spread { elements, piece: None, effects }
        };
        let ty = lattice.type_of(container);
        let listed = lattice.known_fields(container).filter(|_| ty == Term::SIMPLE_VECTOR);
        if let Some(elements) = listed.or_else(|| self.tuple_elements(container)) {
            let is_counted = elements.last().is_none_or(|&last| lattice.as_repeated(last).is_none());
            let is_short = elements.len() <= self.context().max_splat as usize;
            let piece = (is_counted && is_short).then(|| Piece::Fields(elements.clone()));
            return Spread { elements, piece, effects: Effects::TOTAL };
        }
        let (variables, body) = universe.unwrap(ty);
        let stored = universe.parameters_of(body, TypeName::ARRAY).map(|it| it[0]);
        match stored.or_else(|| universe.parameters_of(body, TypeName::MEMORY).map(|it| it[1])) {
            Some(element) => {
                let element = Some(universe.project(&variables, element)).filter(|&it| universe.is_type(it));
                any_number(element.unwrap_or(Term::ANY), Effects::READS - Effects::NOTHROW)
            }
            None if ty == Term::SIMPLE_VECTOR || universe.is_subtype(ty, Term::TUPLE) => {
                any_number(Term::ANY, Effects::TOTAL)
            }
            None if ty == Term::ANY || lattice.as_repeated(container).is_some() => {
                any_number(Term::ANY, Effects::UNKNOWN)
            }
            None => self.iterate_over(iterate, container, call),
        }
    }

    /// Follows the iteration protocol step by step while each step is certain, then to a fixed point.
    fn iterate_over(&mut self, iterate: Fact, container: Fact, call: &Call) -> Spread {
        let (universe, lattice) = (self.universe, self.lattice);
        let pair_type = universe.tuple_type(&[Term::ANY, Term::ANY]);
        let (mut elements, mut steps, mut effects) = (Facts::new(), Vec::new(), Effects::TOTAL);
        let (mut state, mut repeated) = (None, None);
        loop {
            let arguments: Facts = [iterate, container].into_iter().chain(state).collect();
            let Inferred { outcome, plan, .. } = self.call(&Call { used: true, ..call.inner(&arguments) });
            effects &= outcome.effects;
            let goes_on = lattice.without(outcome.fact, Term::NOTHING_TYPE);
            let is_pair = lattice.is_within(goes_on, pair_type);
            let pair = (goes_on != Fact::BOTTOM).then(|| {
                let [element, next] = [1, 2].map(|at| self.field(goes_on, Fact::Constant(universe.int(at))).fact);
                if is_pair { (element, next) } else { (Fact::ANY, Fact::ANY) }
            });
            let is_certain = repeated.is_none() && is_pair && elements.len() < self.context().max_splat as usize;
            match pair {
                None if repeated.is_none() => {
                    elements.extend((outcome.fact == Fact::BOTTOM).then_some(Fact::BOTTOM));
                    steps.push(Step { plan, outcome, pair });
                    return Spread { elements, piece: Some(Piece::Iteration(steps)), effects };
                }
                Some((element, next)) if is_certain && goes_on == outcome.fact && Some(next) != state => {
                    elements.push(element);
                    steps.push(Step { plan, outcome, pair });
                    state = Some(next);
                }
                _ => {
                    let (element, next) = pair.unwrap_or((Fact::BOTTOM, Fact::BOTTOM));
                    let (earlier_element, earlier_state) = repeated.unwrap_or((Term::BOTTOM, Term::BOTTOM));
                    let element = lattice.join_types(earlier_element, lattice.type_of(element));
                    let next = lattice.join_types(earlier_state, lattice.type_of(next));
                    if repeated.replace((element, next)) == Some((element, next)) || element == Term::ANY {
                        elements.push(Fact::Type(universe.vararg(element)));
                        return Spread { elements, piece: None, effects: effects & Effects::UNKNOWN };
                    }
                    state = Some(lattice.of_type(next));
                }
            }
            if !self.proceed(1) {
                return Spread { elements, piece: None, effects };
            }
        }
    }
}
