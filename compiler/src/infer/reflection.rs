//! Calls that ask about methods or inference, or choose their method themselves.

use inferry_ir::{Node, Term, Variable};

use super::{
    Plan, Run,
    call::{ALL_METHODS, Call, Inferred},
    solve::Stack,
};
use crate::{
    cache::Outcome,
    dispatch::Match,
    effects::Effects,
    lattice::{Fact, Facts},
    prepare::Role,
};

impl Run<'_> {
    /// The result of a call that inference answers itself instead of looking into the method.
    #[inline]
    pub(super) fn reflect(&mut self, role: Role, call: &Call) -> Option<Inferred> {
        let universe = self.universe;
        match (role, call.arguments) {
            (Role::ReturnType, [_, arguments @ ..]) => {
                let answer = self.return_type(arguments, call);
                let unknown = Outcome::new(Fact::Type(Term::TYPE), Effects::OBSERVES - Effects::NOTHROW);
                let answered = |ty| Outcome::new(Fact::Constant(ty), Effects::TOTAL - Effects::NO_RETURN_TYPE_CALL);
                Some(Inferred::dynamic(answer.map_or(unknown, answered), "the types to infer for are not known"))
            }
            (Role::HasMethod, &[_, signature]) => {
                let (signature, true) = self.lattice.denoted_type(signature) else { return None };
                universe.tuple_shape(universe.unwrapped(signature)).filter(|shape| !shape.fixed.is_empty())?;
                let found = self.read_methods(signature, ALL_METHODS);
                let is_settled = !found.gave_up && !found.ambiguous;
                is_settled.then(|| Outcome::total(Fact::bool(found.always_dispatches())).into())
            }
            (_, &[Fact::Constant(Term::UNION_ALL), Fact::Constant(variable), body])
                if matches!(universe[variable], Node::Free { .. }) =>
            {
                Some(Outcome::total(Fact::Constant(universe.close(variable, self.type_or_variable(body)?))).into())
            }
            _ => None,
        }
    }

    /// The value, if it is known to be a certain type or `TypeVar`.
    fn type_or_variable(&self, fact: Fact) -> Option<Term> {
        let universe = self.universe;
        let value = fact.constant().or_else(|| universe.as_singleton_type(self.lattice.type_of(fact)));
        value.filter(|&value| universe.is_type(value) || matches!(universe[value], Node::Free { .. }))
    }

    /// The variable that a call of `TypeVar` on constants makes, told apart from others by where the call is.
    #[inline]
    pub(super) fn new_variable(&self, call: &[Fact], method: Term, index: u32) -> Option<Fact> {
        let universe = self.universe;
        let &[Fact::Constant(Term::TYPE_VAR), Fact::Constant(name), ref bounds @ ..] = call else { return None };
        let bound = |fact| self.type_or_variable(fact);
        let (lower, upper) = match *bounds {
            [] => (Term::BOTTOM, Term::ANY),
            [upper] => (Term::BOTTOM, bound(upper)?),
            [lower, upper] => (bound(lower)?, bound(upper)?),
            _ => return None,
        };
        universe.as_symbol(name)?;
        let origin = universe.svec(&[method, universe.int(index.into())]);
        Some(Fact::Constant(universe.intern(Node::Free { variable: Variable { name, lower, upper }, origin })))
    }

    /// `Core.Compiler.return_type(f, types)` or `return_type(signature)`. It infers within the default limits,
    /// as native code does, so that callees which are not inlined give the same answer wherever they can.
    fn return_type(&mut self, arguments: &[Fact], call: &Call) -> Option<Term> {
        let (universe, lattice) = (self.universe, self.lattice);
        let (&types, function) = arguments.split_last()?;
        let (types, true) = lattice.denoted_type(types) else { return None };
        if types == Term::BOTTOM {
            return Some(Term::BOTTOM);
        }
        universe.tuple_shape(types)?;
        let function = function.iter().map(|&it| lattice.of_type(lattice.type_of(it)));
        let queried: Facts = function.chain(lattice.elements(types)?).collect();
        if !universe.is_dispatch_leaf(lattice.type_of(*queried.first()?)) {
            return None;
        }
        let native = self.compiler.contexts.with_default_limits(universe, self.context_id());
        let own = std::mem::replace(&mut self.stack.top_mut().context, native);
        let query = Call { used: true, ..call.inner(&queried) };
        let (inferred, provisional) = Stack::watch_cycles(self, |run| run.call_within(&query, Some(ALL_METHODS)));
        self.stack.top_mut().context = own;
        (!provisional).then(|| lattice.type_of(inferred.outcome.fact))
    }

    /// `applicable(f, arguments...)`.
    pub(super) fn applicable(&mut self, arguments: &[Fact]) -> Outcome {
        let Some(&callee) = arguments.first() else { return Outcome::THROWS };
        let signature = self.lattice.signature(arguments);
        let limit = self.method_limit(signature, callee);
        let matches = self.read_methods(signature, limit);
        if matches.gave_up || self.lattice.may_be(callee, Term::BUILTIN) {
            Outcome::new(Fact::BOOL, Effects::OBSERVES)
        } else if matches.matches.is_empty() || matches.always_dispatches() {
            Outcome::total(Fact::bool(!matches.matches.is_empty()))
        } else {
            Outcome::new(Fact::BOOL, Effects::OBSERVES)
        }
    }

    /// How a call with this `signature` meets the method that `target` picks. The target is a `Node::Method`, or the
    /// signature that `Core.invoke` looks up.
    pub(super) fn invoked_match(&mut self, target: Term, signature: Term) -> Option<Match> {
        let (universe, methods) = (self.universe, &self.compiler.methods);
        let (lookup, wanted) = match universe[target] {
            Node::Method { signature, .. } => (signature, Some(target)),
            _ => (target, None),
        };
        let mut covering = self.read_methods(lookup, ALL_METHODS).matches.iter().filter(|it| it.covers);
        let (Some(chosen), None) = (covering.next(), covering.next()) else { return None };
        let method = &methods.get(chosen.method).method;
        let overlap = universe.overlap(universe.intersect(signature, lookup), method.signature(universe))?;
        wanted.is_none_or(|key| key == method.head.key).then(|| Match::new(universe, methods, method, overlap))
    }

    /// `Core.invoke(f, types, arguments...)`.
    pub(super) fn invoke(&mut self, call: &Call) -> Inferred {
        let (universe, lattice) = (self.universe, self.lattice);
        let unknown = || Inferred::dynamic(Outcome::UNKNOWN, "the method to invoke is not known");
        let &[_, callee, types, ref rest @ ..] = call.arguments else { return unknown() };
        let (types, exact) = lattice.denoted_type(types);
        let function = Some(lattice.type_of(callee))
            .filter(|&ty| exact && universe.is_dispatch_leaf(ty) && !self.may_be_opaque_closure(callee));
        let Some(target) = function.and_then(|ty| universe.invoked_signature(ty, types)) else { return unknown() };
        let arguments: Facts = [callee].into_iter().chain(rest.iter().copied()).collect();
        self.call_method(target, target, &call.inner(&arguments)).unwrap_or_else(unknown)
    }

    /// The `Invoke` instruction, when it is input.
    pub(super) fn settled_call(&mut self, call: &Call) -> Inferred {
        let instance = call.arguments[0].constant().map(|it| &self.universe[it]);
        let inferred = match instance {
            Some(&Node::Instance { method, signature }) => {
                self.call_method(method, signature, &call.inner(&call.arguments[1..]))
            }
            _ => None,
        };
        inferred.unwrap_or_else(|| Outcome::UNKNOWN.into())
    }

    /// A call of the method that `target` picks, which throws unless its arguments fit `accepted`.
    fn call_method(&mut self, target: Term, accepted: Term, call: &Call) -> Option<Inferred> {
        let signature = self.lattice.signature(call.arguments);
        if !self.universe.may_intersect(signature, accepted) {
            return Some(Outcome::THROWS.into());
        }
        let matched = self.invoked_match(target, signature)?;
        let case = self.case(&matched, call, false);
        let fits = self.universe.is_subtype(signature, accepted);
        let mut outcome = Outcome::new(case.outcome.fact.standalone(), case.outcome.effects.nothrow_if(fits));
        let plan = if self.is_primitive(signature) {
            outcome.effects -= Effects::NO_PRIMITIVE;
            outcome.fact = self.seen_of_primitive(outcome.fact, call);
            Plan::Primitive(fits.then(|| Box::new(Plan::Invoke(case))))
        } else if fits {
            Plan::Invoke(case)
        } else {
            Plan::AsWritten(Some("the arguments may not fit the invoked signature"))
        };
        Some(Inferred { plan, ..outcome.into() })
    }
}
