//! Using what a caller knows beyond its arguments' types: by running the call, or by inferring the callee again.
//! The heuristics follow Julia's, so that the types are the ones that its users expect.

use std::sync::Arc;

use inferry_ir::{ConstantPropagation, Flags, Node, StaticParameter, Term, Terms, TypeName};

use super::{Callee, Run, call::Call, solve::Solved};
use crate::{
    cache::{Descent, Key, Outcome, Variant},
    dispatch::Match,
    effects::Effects,
    lattice::{Fact, Facts},
    optimize,
    prepare::{Known, Role},
};

/// How often a chain of refined instances may pass to one that is no lower than its caller.
const MOST_DETOURS: u8 = 4;

/// A callee that heads a larger cycle than this is inferred again only if it will be inlined.
const MOST_DEPENDENTS: u32 = 16;

impl Run<'_> {
    /// The value of a call on constants, if a short run finds it. That spares inferring the paths that it does not take.
    pub(super) fn fold_briefly(&mut self, matched: &Match, call: &Call) -> Option<Solved> {
        let arguments = self.constant_arguments(call)?;
        let (method, signature) = (matched.method, matched.signature);
        if self.compiler.methods.get(method).method.head.constant_propagation == ConstantPropagation::Never {
            return None;
        }
        let variant = Variant::Folded { arguments, brief: true };
        let solved =
            self.solve(Key { context: self.context_id(), method, signature, variant }, &matched.static_parameters);
        let has_value = solved.outcome.fact.constant().is_some_and(|value| self.universe.is_closed(value));
        (has_value || self.stack.waiting).then_some(solved)
    }

    fn constant_arguments(&self, call: &Call) -> Option<Term> {
        Some(self.universe.svec(&call.arguments.iter().map(|it| it.constant()).collect::<Option<Terms>>()?))
    }

    /// Improves `solved`, the result for the general `key`, if the call's arguments allow.
    pub(super) fn use_constants(
        &mut self,
        solved: &mut Solved,
        key: Key,
        statics: &Arc<[StaticParameter]>,
        call: &Call,
        dispatched: bool,
    ) {
        let known = self.compiler.methods.get(key.method);
        let Outcome { fact, effects } = solved.outcome;
        let is_final = effects.is_removable() && fact.constant().is_some() || self.stack.waiting;
        if is_final || known.method.head.constant_propagation == ConstantPropagation::Never {
            return;
        }
        if dispatched
            && effects.is_foldable()
            && fact != Fact::BOTTOM
            && !self.is_fresh_object(fact)
            && let Some(arguments) = self.constant_arguments(call)
        {
            let variant = Variant::Folded { arguments, brief: false };
            let folded = self.solve(Key { variant, ..key.clone() }, statics).outcome;
            if folded != Outcome::UNKNOWN {
                solved.outcome = folded;
                return;
            }
        }
        if let Some(descent) = self.descent(solved, known, &key, call)
            && let Some(arguments) = self.refined_arguments(key.signature, call.arguments)
        {
            let refined = self.solve(Key { variant: Variant::Refined { arguments, descent }, ..key }, statics);
            // Widening may have gone another way, which can make the refined result the larger one.
            if self.lattice.is_within(refined.outcome.fact, self.lattice.type_of(fact)) {
                // Constants can settle a call that hid a primitive or `return_type` from the general instance.
                let mut effects = refined.outcome.effects | (effects - Effects::UNKNOWN);
                effects &= solved.outcome.effects | Effects::NO_PRIMITIVE | !Effects::UNKNOWN;
                *solved = Solved { outcome: Outcome::new(refined.outcome.fact, effects), ..refined };
            }
        }
    }

    /// Whether a result is of a mutable type that no constant can stand for.
    fn is_fresh_object(&self, fact: Fact) -> bool {
        let ty = self.lattice.type_of(fact);
        let has_constants = ty.is_kind()
            || matches!(
                ty,
                Term::STRING | Term::SYMBOL | Term::SIMPLE_VECTOR | Term::MODULE | Term::TYPE_NAME | Term::TYPE_VAR
            );
        self.universe.is_mutable(ty) && !has_constants
    }

    /// Whether inferring the callee again is likely to pay and certain to end, and if so the next step of descent.
    fn descent(&mut self, general: &Solved, known: &Known, key: &Key, call: &Call) -> Option<Descent> {
        let (universe, lattice, head) = (self.universe, self.lattice, &known.method.head);
        let Callee::Inferred(id) = general.callee else { return None };
        let is_useful = |&fact: &Fact| {
            lattice.is_informative(fact)
                && fact.constant().is_none_or(|it| !matches!(universe[it], Node::Object { .. } | Node::String(_)))
        };
        let is_forced = head.constant_propagation == ConstantPropagation::Aggressive || known.role == Role::Property;
        if !call.arguments.iter().any(is_useful) {
            return None;
        }
        let instance = self.inspect(id);
        let typed = instance.typed.as_ref()?;
        if !is_forced {
            let Outcome { fact, effects } = general.outcome;
            let all_known = call.arguments.iter().all(|&it| !matches!(it, Fact::Type(_) | Fact::Test(_)));
            let cannot_improve = fact == Fact::BOTTOM
                || fact.constant().is_some() && effects.contains(Effects::NOTHROW)
                || !call.used && (general.provisional || effects.is_removable());
            let flags = self.compiler.methods.get(typed.owner).method.head.flags | call.flags;
            let will_inline = flags.intersects(Flags::INLINE | Flags::TRANSPARENT)
                || !general.provisional && optimize::seems_inlinable(self.compiler, instance, call.flags);
            let is_affordable = !general.provisional && instance.dependents <= MOST_DEPENDENTS;
            if cannot_improve
                || self.constants_are_idle(known.role, call.arguments, all_known)
                || !(all_known && is_affordable || will_inline)
            {
                return None;
            }
        }
        let caller = self.stack.top();
        let Some(outer) = caller.descent else { return Some(Descent { height: instance.height, detours: 0 }) };
        let detours = outer.detours + u8::from(instance.height >= outer.height);
        let is_itself =
            caller.key.is_some_and(|(_, method, signature)| (method, signature) == (key.method, key.signature));
        (detours <= MOST_DETOURS && !is_itself).then_some(Descent { height: instance.height, detours })
    }

    fn constants_are_idle(&self, role: Role, arguments: &[Fact], all_known: bool) -> bool {
        let type_of = |&fact: &Fact| self.lattice.type_of(fact);
        match (role, arguments) {
            (Role::Element, [_, container, ..]) => {
                matches!(self.universe.name_of(type_of(container)), Some(TypeName::ARRAY | TypeName::MEMORY))
            }
            (Role::Arithmetic, [_, first, rest @ ..]) => {
                !all_known && rest.iter().all(|it| type_of(it) == type_of(first))
            }
            _ => false,
        }
    }

    /// What is known of each argument, given that the call has reached a method with this signature.
    fn refined_arguments(&self, signature: Term, arguments: &[Fact]) -> Option<Facts> {
        let lattice = self.lattice;
        let general = lattice.elements(signature).filter(|general| general.len() == arguments.len())?;
        let refine = |(&argument, &general): (&Fact, &Fact)| match argument {
            _ if lattice.as_repeated(general).is_some() => general,
            Fact::Type(_) | Fact::Test(_) => general,
            _ => lattice.meet(argument, lattice.type_of(general)),
        };
        Some(arguments.iter().zip(&general).map(refine).collect::<Facts>()).filter(|it| !it.contains(&Fact::BOTTOM))
    }
}
