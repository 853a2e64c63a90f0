//! Matching arguments to a method's signature, and reading its static parameters from the proof.

use std::cell::RefCell;

use super::{
    place::{Attempt, Place},
    search::Next,
    variables::{Id, Scoped, Side, Solver},
};
use crate::{Node, Term, Terms, Universe};

/// What a match says about one of a method's static parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StaticParameter {
    /// It has this closed value in every call that the match covers.
    Known(Term),
    /// It lies between these closed bounds. With the bounds `Union{}` and `Any` it need not be a type.
    Within { lower: Term, upper: Term, always_defined: bool },
}

/// Subtyping gave up.
pub(in crate::types) struct Undecided;

/// What the proofs of some cases say about a static parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Finding {
    Value(Term),
    /// With a closed type that contains it, which is `Any` if it need not be a type.
    Defined(Term),
    Nothing,
}

impl Finding {
    fn merge(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Nothing, _) | (_, Self::Nothing) => Self::Nothing,
            _ => Self::Defined(Term::ANY),
        }
    }
}

impl Universe {
    /// If `arguments <: signature` is known to hold, the values of the signature's outer `Where` variables, outermost
    /// first.
    pub fn match_signature(&self, arguments: Term, signature: Term) -> Option<Vec<StaticParameter>> {
        self.decide_match(arguments, signature).ok().flatten()
    }

    pub(in crate::types) fn decide_match(
        &self,
        arguments: Term,
        signature: Term,
    ) -> Result<Option<Vec<StaticParameter>>, Undecided> {
        if !matches!(self[signature], Node::Where { .. }) {
            return Ok(self.decide_subtype(arguments, signature).ok_or(Undecided)?.then(Vec::new));
        }
        if self.glance(arguments, signature) == Some(false) {
            return Ok(None);
        }
        let findings = RefCell::default();
        for &case in self.members(&arguments) {
            let mut solver = Solver::new(self);
            let proved = solver.find_parameters(case, signature, &findings);
            // The proof that was given up might have found other values.
            if solver.has_given_up() {
                return Err(Undecided);
            } else if !proved {
                return Ok(None);
            }
        }
        Ok(Some(self.describe_parameters(signature, &findings.into_inner())))
    }

    /// What a signature's own bounds say about its static parameters.
    pub(in crate::types) fn declared_parameters(&self, signature: Term) -> Vec<StaticParameter> {
        self.describe_parameters(signature, &[])
    }

    fn describe_parameters(&self, signature: Term, findings: &[Finding]) -> Vec<StaticParameter> {
        let (variables, _) = self.unwrap(signature);
        let mut parameters: Vec<StaticParameter> = Vec::with_capacity(variables.len());
        for (at, variable) in variables.iter().enumerate() {
            let finding = findings.get(at).copied().unwrap_or(Finding::Nothing);
            parameters.push(match finding {
                Finding::Value(value) => StaticParameter::Known(value),
                _ => {
                    let declared = self.close_bound(variable.upper, &variables[..at], &parameters);
                    let found = if let Finding::Defined(upper) = finding { Some(upper) } else { None };
                    let is_tighter = |&upper: &Term| !self.tells_types_apart(upper) && self.is_subtype(upper, declared);
                    StaticParameter::Within {
                        lower: if self.is_closed(variable.lower) { variable.lower } else { Term::BOTTOM },
                        upper: found.filter(is_tighter).unwrap_or(declared),
                        always_defined: found.is_some(),
                    }
                }
            });
        }
        parameters
    }

    /// A closed type that contains `upper`, whatever the static parameters before it are.
    fn close_bound(&self, upper: Term, variables: &[crate::Variable], earlier: &[StaticParameter]) -> Term {
        let closed =
            variables.iter().zip(earlier).rev().fold(upper, |upper, (&variable, parameter)| match *parameter {
                StaticParameter::Known(value) => self.substitute(upper, &[value]),
                StaticParameter::Within { .. } => self.quantify_covering(variable, upper),
            });
        // A variable that meets a type as an argument becomes its kind, even if its bound is a `Type{T}`.
        if self.is_type(closed) && self.is_closed(closed) && !self.tells_types_apart(closed) {
            closed
        } else {
            Term::ANY
        }
    }

    /// Whether every call that `arguments` covers has the same types where `signature` has variables.
    fn dispatches_alike(&self, arguments: Term, signature: Term) -> bool {
        let (Some(given), Some(declared)) = (self.tuple_shape(arguments), self.tuple_shape(self.unwrapped(signature)))
        else {
            return false;
        };
        let ignores = |element: Option<Term>| element.is_some_and(|element| self.is_closed(element));
        given.fixed.iter().enumerate().all(|(at, &ty)| ignores(declared.element(at)) || self.is_dispatch_leaf(ty))
            && (given.repeated.is_none() || ignores(declared.repeated) && declared.count.is_none())
    }
}

impl<'u> Solver<'u> {
    /// Proves the match, and merges what each of its cases says into `findings`.
    fn find_parameters(&mut self, arguments: Term, signature: Term, findings: &RefCell<Vec<Finding>>) -> bool {
        let uniform = self.universe.dispatches_alike(arguments, signature);
        let goal = |solver: &mut Self, mut place: Place<'_>, next: Next<'_, 'u>| {
            let (_, given) = solver.open(Scoped::closed(arguments), false, 0);
            let (variables, declared) = solver.open(Scoped::closed(signature), true, 0);
            place.chosen = true;
            let record = &mut |solver: &mut Self| {
                if !solver.diagonals_hold(variables.clone()) {
                    return false;
                }
                let mut findings = findings.borrow_mut();
                for (at, id) in variables.clone().enumerate() {
                    let finding = solver.finding(id, uniform);
                    match findings.get_mut(at) {
                        Some(earlier) => *earlier = earlier.merge(finding),
                        None => findings.push(finding),
                    }
                }
                true
            };
            solver.subtype(given, declared, place, record) && next(solver)
        };
        self.in_every_case(&goal, Place::top(&Attempt::default()), None, &mut |_| true)
    }

    /// `uniform` says that every call has this same proof.
    fn finding(&self, id: Id, uniform: bool) -> Finding {
        let opened = self.get(id);
        let facts = opened.facts;
        // Such a variable is the type of the argument that it meets.
        let names_argument = || {
            facts.always_met
                && opened.declared.lower == Term::BOTTOM
                && self.universe.covariant_uses(0, opened.body).is_some()
        };
        let value = match facts.value {
            Some(value) if uniform || facts.always_equal => self.closed_value(value),
            None if uniform => self.least_value(id),
            None if names_argument() => self.common_leaf(&self.bounds(id, Side::Lower)),
            _ => None,
        };
        match value {
            Some(value) => Finding::Value(value),
            None if facts.always_equal => {
                Finding::Defined(facts.value.map_or(Term::ANY, |value| self.covering(self.resolve(value))))
            }
            None if names_argument() => {
                let arguments: Terms = self.bounds(id, Side::Lower).iter().map(|&it| self.covering(it)).collect();
                Finding::Defined(self.universe.union(&arguments))
            }
            None => Finding::Nothing,
        }
    }

    fn closed_value(&self, value: Scoped) -> Option<Term> {
        let value = self.resolve(value);
        match value.term {
            Term::UNDEFINED => Some(self.universe.int(value.offset.into())),
            term => (value.is_closed() && self.universe.is_closed(term)).then_some(term),
        }
    }

    /// The value that Julia gives to a variable that no position has made equal to anything.
    fn least_value(&self, id: Id) -> Option<Term> {
        let below = self.bounds(id, Side::Lower);
        if below.is_empty() {
            let above = self.bounds(id, Side::Upper);
            let excludes = |a: &Scoped| above.iter().any(|b| self.universe.plainly_disjoint(a.term, b.term));
            return above.iter().any(excludes).then_some(Term::BOTTOM);
        }
        if !self.get(id).facts.invariant {
            return self.common_leaf(&below);
        }
        let members: Terms = below.iter().map(|&bound| self.closed_value(bound)).collect::<Option<_>>()?;
        Some(self.universe.union(&members))
    }
}
