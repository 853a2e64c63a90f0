//! Julia's opaque closures. The body of one is the only method of a table that its `Method` object names, and its
//! first argument is the tuple of captures.

use inferry_ir::{Node, Term, TypeName};

use super::{
    Plan, Run,
    call::{Call, Inferred},
};
use crate::{
    cache::{Outcome, Reading},
    dispatch::Query,
    effects::Effects,
    lattice::{Fact, Facts},
};

impl Run<'_> {
    /// The instruction that makes one, from its argument types, bounds on its return type, whether inference may look
    /// inside, its `Method` and its captures.
    pub(super) fn new_opaque_closure(&self, operands: &[Fact]) -> Outcome {
        let (universe, lattice) = (self.universe, self.lattice);
        let &[arguments, lower, upper, is_open, source, ref captures @ ..] = operands else { return Outcome::UNKNOWN };
        let [arguments, lower, upper] =
            [arguments, lower, upper].map(|fact| Some(lattice.denoted_type(fact)).filter(|it| it.1).map(|it| it.0));
        let ty = lattice
            .with_parameters(TypeName::OPAQUE_CLOSURE, [arguments, upper.filter(|_| upper == lower)].into_iter());
        // With other bounds, the return type that Julia picks is checked when the closure returns.
        let has_usual_bounds =
            upper.is_some() && upper == lower || (lower, upper) == (Some(Term::BOTTOM), Some(Term::ANY));
        let is_known = arguments.is_some_and(|it| universe.tuple_shape(it).is_some()) && source.constant().is_some();
        if is_open != Fact::bool(true) || !has_usual_bounds || !is_known {
            return Outcome::new(Fact::Type(ty), Effects::UNKNOWN);
        }
        let fields = Facts::from([lattice.tuple(captures), Fact::INT, source]);
        Outcome::new(lattice.new_partial(ty, fields), Effects::OBSERVES)
    }

    /// Such a function has no method to find: Julia calls it through the closure itself.
    pub(super) fn may_be_opaque_closure(&self, callee: Fact) -> bool {
        self.lattice.may_be(callee, self.universe.wrapper(TypeName::OPAQUE_CLOSURE))
    }

    pub(super) fn call_opaque_closure(&mut self, call: &Call) -> Inferred {
        let (universe, lattice) = (self.universe, self.lattice);
        let (variables, closure) = universe.unwrap(lattice.type_of(call.arguments[0]));
        let parameters = universe.parameters_of(closure, TypeName::OPAQUE_CLOSURE).unwrap_or_default();
        let [accepted, returned] = [0, 1].map(|at| {
            Some(universe.project(&variables, parameters[at])).filter(|&ty| universe.is_type(ty)).unwrap_or(Term::ANY)
        });
        let stays = |fact| Inferred::dynamic(Outcome::new(fact, Effects::UNKNOWN), "the function is an opaque closure");
        let passed = lattice.signature(&call.arguments[1..]);
        if !universe.may_intersect(passed, accepted) {
            return stays(Fact::BOTTOM);
        }
        let Some(&[captures, _, Fact::Constant(table)]) = lattice.known_fields(call.arguments[0]).as_deref() else {
            return stays(lattice.of_type(returned));
        };
        let arguments: Facts = [captures].into_iter().chain(call.arguments[1..].iter().copied()).collect();
        let query = Query { signature: lattice.signature(&arguments), overlay: Some(table), limit: 1 };
        let lookup = self.compiler.lookup(self.job.world, query);
        self.record(Reading::Lookup(lookup));
        let is_body = |key: Term| matches!(universe[key], Node::Method { table: Some(own), .. } if own == table);
        let found = self.compiler.dispatcher.get(lookup).outcome.matches.first();
        let Some(body) = found.filter(|it| it.covers && is_body(self.compiler.methods.get(it.method).method.head.key))
        else {
            return stays(lattice.of_type(returned));
        };
        let case = self.case(body, &call.inner(&arguments), false);
        let outcome = Outcome { fact: case.outcome.fact.standalone(), ..case.outcome };
        if universe.is_subtype(passed, accepted) && lattice.is_within(outcome.fact, returned) {
            Inferred { plan: Plan::Closure(case), ..outcome.into() }
        } else {
            let effects = Effects::UNKNOWN & outcome.effects;
            Inferred { outcome: Outcome::new(lattice.meet(outcome.fact, returned), effects), ..stays(Fact::ANY) }
        }
    }
}
