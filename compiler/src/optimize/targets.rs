//! The instances that a call may turn out to reach once mandatory inlining has seen through a closure.
//!
//! Making code asks nothing of the world, so these come from inference: from each call of a closure whose type it
//! knew, and from each reference to a function. A body hands its targets on to those that it is inlined into.

use inferry_ir::{Body, Node, Operand, Term, Terms};
use rustc_hash::FxHashMap;

use crate::{
    Compiler,
    cache::{InstanceId, Variant},
    infer::{Case, Plan},
    lattice::Fact,
    prepare::MethodId,
};

#[derive(Clone)]
pub(super) struct Candidate {
    pub method: MethodId,
    pub instance: InstanceId,
    /// The calls that reach it are those within `signature` and outside all of `hidden`.
    signature: Term,
    hidden: Terms,
}

#[derive(Clone, Default)]
pub(super) struct Targets {
    /// By the type of the function.
    candidates: FxHashMap<Term, Vec<Candidate>>,
    /// Whether the body has closures or boxes, which the pass may clean up even if it inlines nothing.
    pub has_ownership: bool,
}

/// Whether this is the prelude's method for calling a closure.
#[inline]
pub(super) fn calls_closure(compiler: &Compiler, case: &Case) -> bool {
    compiler.methods.get(case.method).method.head.namespace == Term::COUNTED
}

impl Targets {
    pub fn is_empty(&self) -> bool {
        self.candidates.is_empty() && !self.has_ownership
    }

    /// Adds the cases of one call, which come most specific first.
    pub fn add(&mut self, compiler: &Compiler, cases: &[Case]) {
        let (mut pending, mut opened) = (vec![cases], Vec::new());
        while let Some(cases) = pending.pop() {
            for (at, case) in cases.iter().enumerate() {
                let Some(id) = case.callee.instance() else { continue };
                let instance = compiler.cache.get(id);
                let function = compiler.universe.tuple_shape(compiler.universe.unwrapped(case.signature));
                if !calls_closure(compiler, case) {
                    let hidden = cases[..at].iter().map(|earlier| earlier.signature).collect();
                    let candidate = Candidate { method: case.method, instance: id, signature: case.signature, hidden };
                    let is_general = compiler.cache.key(instance.key).variant == Variant::General;
                    if let Some(function) = function.and_then(|shape| shape.element(0)).filter(|_| is_general) {
                        self.insert(function, &candidate);
                    }
                } else if !opened.contains(&id) {
                    opened.push(id);
                    pending.extend(instance.typed.iter().flat_map(|typed| &typed.plans).map(Plan::cases));
                }
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (&function, candidates) in &other.candidates {
            candidates.iter().for_each(|candidate| self.insert(function, candidate));
        }
    }

    /// Drops all but those of the functions that a body still names, or holds in the closures that it calls.
    /// Otherwise each link of a chain would carry the targets of all those below it.
    #[inline]
    pub fn keep_for(&mut self, compiler: &Compiler, body: &Body, arguments: &[Fact]) {
        let (universe, mut all) = (&*compiler.universe, std::mem::take(self));
        for &operand in if all.candidates.is_empty() { &[] } else { body.all_operands() } {
            let mut ty = match operand {
                Operand::Constant(value) => universe.dispatch_type_of(value),
                Operand::Result(index) => body.instruction(index).ty,
                Operand::Argument(index) => compiler.lattice.type_of(arguments[index as usize]),
                _ => continue,
            };
            while let Node::Data { name, ref parameters } = universe[universe.unwrapped(ty)]
                && let (Term::COUNTED, Some(&inner)) = (universe.head(name).namespace, parameters.first())
            {
                ty = inner;
            }
            self.candidates.extend(all.candidates.remove_entry(&ty));
        }
    }

    fn insert(&mut self, function: Term, candidate: &Candidate) {
        let known = self.candidates.entry(function).or_default();
        if !known.iter().any(|it| (it.signature, it.method) == (candidate.signature, candidate.method)) {
            known.push(candidate.clone());
        }
    }

    /// All that the function with this type may reach.
    pub fn of(&self, function: Term) -> &[Candidate] {
        self.candidates.get(&function).map_or(&[], Vec::as_slice)
    }

    /// The most specialised instance that every call with this signature reaches.
    pub fn find(&self, compiler: &Compiler, function: Term, call: Term) -> Option<&Candidate> {
        let universe = &*compiler.universe;
        let fitting = self.of(function).iter().filter(|candidate| {
            let declared = compiler.methods.get(candidate.method).method.signature(universe);
            [candidate.signature, declared].iter().all(|&signature| universe.is_subtype(call, signature))
                && candidate.hidden.iter().all(|&signature| !universe.may_intersect(call, signature))
        });
        fitting.reduce(|best, next| if universe.is_subtype(best.signature, next.signature) { best } else { next })
    }
}
