//! Inferring a call: finding its methods, splitting unions, and combining what the callees give.

use std::sync::Arc;

use inferry_ir::{Builtin, Flags, Node, StaticParameter, Term, Terms, TypeName};
use smallvec::SmallVec;

use super::{Case, Plan, Run, solve::Solved};
use crate::{
    cache::{Key, Outcome, Reading, Variant},
    dispatch::{self, Match},
    effects::Effects,
    lattice::{Fact, Facts, Value},
    prepare::Role,
};

#[derive(Clone, Copy)]
pub(super) struct Call<'c> {
    /// The callee comes first. The last may stand for any number of arguments.
    pub arguments: &'c [Fact],
    /// The frame's value for each argument, where it has one. This may be shorter than `arguments`.
    pub subjects: &'c [Option<Value>],
    pub flags: Flags,
    pub used: bool,
}

impl<'c> Call<'c> {
    /// A call that a builtin makes on behalf of this one.
    pub fn inner(&self, arguments: &'c [Fact]) -> Self {
        Self { arguments, subjects: &[], ..*self }
    }

    pub fn subject(&self, position: usize) -> Option<Value> {
        self.subjects.get(position).copied().flatten()
    }
}

pub(super) struct Inferred {
    pub outcome: Outcome,
    pub plan: Plan,
    /// What the call's returning shows about the arguments at these positions.
    pub learnt: SmallVec<(usize, Fact), 1>,
}

impl From<Outcome> for Inferred {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, plan: Plan::AsWritten(None), learnt: SmallVec::new() }
    }
}

impl Inferred {
    pub fn dynamic(outcome: Outcome, reason: &'static str) -> Self {
        Self { plan: Plan::AsWritten(Some(reason)), ..outcome.into() }
    }
}

/// The limit for a lookup whose matches are all wanted.
pub(super) const ALL_METHODS: u32 = u32::MAX;

/// No call is split into more cases than this, however long its one union is.
const MOST_SPLITS: usize = 64;

impl Run<'_> {
    pub(super) fn call(&mut self, call: &Call) -> Inferred {
        self.call_within(call, None)
    }

    /// `limit` overrides how many methods the call may match.
    pub(super) fn call_within(&mut self, call: &Call, limit: Option<u32>) -> Inferred {
        let (universe, lattice) = (self.universe, self.lattice);
        let callee = call.arguments[0];
        let mut inferred = match callee.constant().map(|it| (Builtin::from_term(it), &universe[it])) {
            Some((Some(builtin), _)) => self.builtin(builtin, call),
            Some((_, &Node::Intrinsic(intrinsic))) => self.intrinsic(intrinsic, call).into(),
            Some((_, Node::Object { ty, .. })) if universe.name_of(*ty) == Some(TypeName::OPAQUE_CLOSURE) => {
                self.call_opaque_closure(call)
            }
            Some(_) => return self.dispatch(call, limit),
            None if lattice.as_repeated(callee).is_some() || lattice.may_be(callee, Term::BUILTIN) => {
                return Inferred::dynamic(Outcome::UNKNOWN, "the function is not known");
            }
            None if universe.name_of(lattice.type_of(callee)) == Some(TypeName::OPAQUE_CLOSURE) => {
                self.call_opaque_closure(call)
            }
            None if self.may_be_opaque_closure(callee) => {
                return Inferred::dynamic(Outcome::UNKNOWN, "the function may be an opaque closure");
            }
            None => return self.dispatch(call, limit),
        };
        self.settle_operator(call, &mut inferred);
        if !self.context().primitives.is_empty() && self.is_primitive(lattice.signature(call.arguments)) {
            inferred = Inferred { plan: Plan::Primitive(None), ..inferred };
            inferred.outcome.effects -= Effects::NO_PRIMITIVE;
            inferred.outcome.fact = self.seen_of_primitive(inferred.outcome.fact, call);
        }
        inferred
    }

    /// What callers learn of a primitive's result. A tool may give the result more than its value, such as a
    /// derivative, so its uses must stay uses unless every argument is constant.
    pub(super) fn seen_of_primitive(&self, result: Fact, call: &Call) -> Fact {
        if call.arguments.iter().all(|it| it.constant().is_some()) {
            result
        } else {
            self.lattice.widen_to_type(result)
        }
    }

    #[inline]
    pub(super) fn is_primitive(&self, signature: Term) -> bool {
        self.context().may_be_primitive(self.universe, signature)
    }

    /// How many methods a call may match: the function says, or else the caller's namespace, or else the context.
    pub(super) fn method_limit(&mut self, signature: Term, callee: Fact) -> u32 {
        let universe = self.universe;
        if universe.is_dispatch_tuple(signature) {
            return ALL_METHODS;
        }
        let function = universe.name_of(self.lattice.type_of(callee));
        let limit = function.and_then(|name| universe.definition(name).max_methods).or_else(|| {
            let namespace = self.compiler.methods.get(self.stack.top().key?.1).method.head.namespace;
            let limit = self.job.world.max_methods(namespace);
            self.record(Reading::MaxMethods(namespace, limit));
            limit
        });
        limit.map_or(self.context().max_methods, u32::from)
    }

    fn dispatch(&mut self, call: &Call, limit: Option<u32>) -> Inferred {
        let lattice = self.lattice;
        let signature = lattice.signature(call.arguments);
        if signature == Term::BOTTOM {
            return Outcome::THROWS.into();
        }
        let is_primitive = self.is_primitive(signature);
        let mut inferred = self.infer_methods(call, signature, limit);
        if is_primitive {
            let is_settled = matches!(&inferred.plan, Plan::Dispatch { cases, covered: true } if cases.len() == 1);
            inferred.plan = Plan::Primitive(is_settled.then(|| Box::new(inferred.plan)));
            inferred.outcome.fact = self.seen_of_primitive(inferred.outcome.fact, call);
            let is_constant = |fact: &Fact| fact.constant().is_some();
            let Outcome { fact, effects } = inferred.outcome;
            if !(effects.is_removable() && is_constant(&fact) && call.arguments.iter().all(is_constant)) {
                inferred.outcome.effects -= Effects::NO_PRIMITIVE;
            }
        }
        inferred
    }

    fn infer_methods(&mut self, call: &Call, signature: Term, limit: Option<u32>) -> Inferred {
        let lattice = self.lattice;
        let limit = limit.unwrap_or_else(|| self.method_limit(signature, call.arguments[0]));
        let mut found = SmallVec::<&Match, 4>::new();
        let (mut covered, mut ambiguous) = (true, false);
        for split in self.split(signature) {
            let matches =
                self.read_methods(split, if self.universe.is_dispatch_tuple(split) { ALL_METHODS } else { limit });
            if matches.gave_up {
                return Inferred::dynamic(Outcome::UNKNOWN, "too many methods match");
            }
            found.extend(&matches.matches);
            covered &= matches.always_dispatches();
            ambiguous |= matches.ambiguous;
        }
        if let [only] = found[..]
            && let Some(inferred) = self.reflect(self.compiler.methods.get(only.method).role, call)
        {
            return inferred;
        }
        let cases: SmallVec<Case, 1> = found.into_iter().map(|matched| self.case(matched, call, true)).collect();
        let mut outcome = Outcome { fact: Fact::BOTTOM, effects: Effects::TOTAL.nothrow_if(covered) };
        for case in &cases {
            outcome.fact = lattice.join(outcome.fact, self.in_caller(case.outcome.fact, call, cases.len() == 1));
            outcome.effects &= case.outcome.effects;
        }
        if outcome.fact == Fact::BOOL && cases.len() > 1 {
            outcome.fact = self.test_by_cases(&cases, call).unwrap_or(Fact::BOOL);
        }
        let learnt = if covered { SmallVec::new() } else { self.accepted_arguments(&cases, call) };
        let plan = match (ambiguous, cases.is_empty()) {
            (true, _) => Plan::AsWritten(Some("the methods are ambiguous")),
            (_, true) => Plan::AsWritten(Some("no method matches")),
            _ => Plan::Dispatch { cases, covered },
        };
        Inferred { outcome, plan, learnt }
    }

    /// One signature for each choice among the union arguments' members, if there are few enough. The longest union
    /// counts as two, so a call with only one is always split.
    fn split(&self, signature: Term) -> Terms {
        let universe = self.universe;
        let whole = || Terms::from([signature]);
        if universe.summary(signature).exact {
            return whole();
        }
        let elements = universe.parameters_of(signature, TypeName::TUPLE).unwrap_or_default();
        let lengths = elements.iter().map(|ty| universe.members(ty).len());
        let (longest, product) = (lengths.clone().max().unwrap_or(1), lengths.fold(1, usize::saturating_mul));
        if product == 1 || product > MOST_SPLITS || product / longest * 2 > self.context().max_union_split as usize {
            return whole();
        }
        let choose = |mut choice: usize| {
            let mut chosen = Terms::from(elements);
            for (slot, ty) in chosen.iter_mut().zip(elements).rev() {
                let members = universe.members(ty);
                *slot = members[choice % members.len()];
                choice /= members.len();
            }
            universe.tuple_type(&chosen)
        };
        (0..product).map(choose).collect()
    }

    /// Infers the call for one method. `dispatched` says that running the call on constants reaches that method.
    pub(super) fn case(&mut self, matched: &Match, call: &Call, dispatched: bool) -> Case {
        let (universe, known) = (self.universe, self.compiler.methods.get(matched.method));
        let mut signature = matched.signature;
        let (method, statics) = (matched.method, &matched.static_parameters);
        let key = Key { context: self.context_id(), method, signature, variant: Variant::General };
        if dispatched && let Some(folded) = self.fold_briefly(matched, call) {
            return self.finish_case(matched, call, folded, key, statics, false);
        }
        if known.method.head.unspecialized_inference {
            signature = dispatch::unspecialize(universe, &known.method, signature);
        }
        let limited = self.limit_growth(matched.method, signature);
        let widened = limited != signature;
        if widened {
            signature = universe.overlap(limited, known.method.signature(universe)).map_or(limited, |it| it.signature);
        }
        let resettled = (signature != matched.signature).then(|| dispatch::settle(universe, &known.method, signature));
        let (key, statics) = (Key { signature, ..key }, resettled.as_ref().unwrap_or(statics));
        let mut solved = self.solve(key.clone(), statics);
        if !widened && known.role != Role::ReturnType {
            self.use_constants(&mut solved, key.clone(), statics, call, dispatched);
        }
        self.finish_case(matched, call, solved, key, statics, widened)
    }

    /// `key` and `statics` are those of the callee's general instance.
    #[inline]
    fn finish_case(
        &mut self,
        matched: &Match,
        call: &Call,
        solved: Solved,
        key: Key,
        statics: &Arc<[StaticParameter]>,
        widened: bool,
    ) -> Case {
        let Solved { outcome, callee, provisional } = solved;
        let (method, signature, settled) =
            (matched.method, matched.signature, dispatch::is_settled(&matched.static_parameters));
        let mut case = Case { method, signature, outcome, callee, settled, widened, must_inline: false };
        if !outcome.effects.contains(Effects::HOLDS_NATIVELY) {
            let may_inline = !provisional && !self.is_primitive(self.lattice.signature(call.arguments));
            self.allow_for_native_callee(&mut case, key, statics, call.flags, may_inline);
        }
        case
    }

    /// A callee's result, with a test of one of its arguments turned into a test of the caller's value.
    pub(super) fn in_caller(&self, fact: Fact, call: &Call, keep_tests: bool) -> Fact {
        let Fact::Test(id) = fact else { return fact };
        let test = self.lattice.test(id);
        let position = test.subject as usize;
        match call.subject(position) {
            Some(subject) if keep_tests => {
                let narrow = |learnt| self.lattice.narrow(call.arguments[position].standalone(), learnt);
                self.lattice.new_test(subject, narrow(test.if_true), narrow(test.if_false))
            }
            _ => Fact::BOOL,
        }
    }

    /// The types that a case's signature gives to the argument at `position`.
    fn argument_in(&self, case: &Case, position: usize) -> Fact {
        let (variables, body) = self.universe.unwrap(case.signature);
        let element = self.universe.tuple_shape(body).and_then(|shape| shape.element(position));
        element.map_or(Fact::ANY, |ty| self.lattice.of_type(self.universe.project(&variables, ty)))
    }

    /// When the methods for some types of an argument always give `true` or `false`, the call tests that argument.
    fn test_by_cases(&self, cases: &[Case], call: &Call) -> Option<Fact> {
        let lattice = self.lattice;
        (1..call.subjects.len()).find_map(|position| {
            let subject = call.subject(position)?;
            let [if_true, if_false] = [true, false].map(|holds| {
                cases.iter().fold(Fact::BOTTOM, |joined, case| {
                    let argument = self.argument_in(case, position);
                    let possible = match case.outcome.fact {
                        Fact::Test(id) if lattice.test(id).subject as usize == position => {
                            let test = lattice.test(id);
                            lattice.narrow(argument, if holds { test.if_true } else { test.if_false })
                        }
                        fact if fact == Fact::BOTTOM || fact == Fact::bool(!holds) => Fact::BOTTOM,
                        _ => argument,
                    };
                    lattice.join(joined, possible)
                })
            });
            Some(lattice.new_test(subject, if_true, if_false)).filter(|&test| test != Fact::BOOL)
        })
    }

    /// If a call returns, its arguments fitted one of its methods.
    fn accepted_arguments(&self, cases: &[Case], call: &Call) -> SmallVec<(usize, Fact), 1> {
        let accepted = |position| {
            let facts: Facts = cases.iter().map(|case| self.argument_in(case, position)).collect();
            (position, facts.into_iter().fold(Fact::BOTTOM, |a, b| self.lattice.join(a, b)))
        };
        let is_open =
            |&position: &usize| matches!(call.arguments[position], Fact::Type(ty) if !self.universe.is_concrete(ty));
        (0..call.subjects.len()).filter(|&it| call.subject(it).is_some()).filter(is_open).map(accepted).collect()
    }
}
