//! The result and effects of each builtin, given what is known of its arguments.

mod fields;
mod memory;
mod orderings;
mod types;

use inferry_ir::{Builtin, Evaluation, Intrinsic, Meaning, Term, Terms};
use smallvec::SmallVec;

use self::orderings::Ordering;
use super::{
    Run,
    call::{Call, Inferred},
};
use crate::{cache::Outcome, effects::Effects, lattice::Fact};

impl Run<'_> {
    pub(super) fn builtin(&mut self, builtin: Builtin, call: &Call) -> Inferred {
        let (universe, lattice) = (self.universe, self.lattice);
        let arguments = &call.arguments[1..];
        match builtin {
            Builtin::ApplyIterate => return self.splat(call),
            Builtin::Invoke => return self.invoke(call),
            Builtin::Tuple => return Outcome::total(lattice.tuple(arguments)).into(),
            Builtin::Applicable => return self.applicable(arguments).into(),
            Builtin::Throw | Builtin::ThrowMethodError => return Outcome::THROWS.into(),
            Builtin::Svec if arguments.iter().any(|it| it.constant().is_none()) => {
                return Outcome::total(Fact::Type(Term::SIMPLE_VECTOR)).into();
            }
            _ if arguments.last().is_some_and(|&last| lattice.as_repeated(last).is_some()) => {
                let ty = match (builtin, arguments[0]) {
                    (Builtin::ApplyType, Fact::Constant(Term::TUPLE)) => lattice.subtypes_of(Term::TUPLE),
                    (Builtin::Expr, _) => Term::EXPR,
                    _ => Term::ANY,
                };
                return Outcome::new(Fact::Type(ty), Effects::UNKNOWN).into();
            }
            _ => {}
        }
        if let Some(values) = arguments.iter().map(|it| it.constant()).collect::<Option<Terms>>() {
            match builtin.evaluate(universe, &values) {
                Evaluation::Value(value) => return Outcome::total(Fact::Constant(value)).into(),
                Evaluation::Throws => return Outcome::THROWS.into(),
                Evaluation::Unknown => {}
            }
        }
        let mut inferred = Inferred::from(self.builtin_outcome(builtin, call));
        if builtin == Builtin::TypeAssert && inferred.outcome.fact != Fact::BOTTOM {
            inferred.learnt.push((1, inferred.outcome.fact));
        }
        inferred
    }

    fn builtin_outcome(&mut self, builtin: Builtin, call: &Call) -> Outcome {
        use Builtin as B;
        let (universe, lattice) = (self.universe, self.lattice);
        let unknown = |fact| Outcome::new(fact, Effects::UNKNOWN);
        let may_throw = |fact| Outcome::new(fact, Effects::THROWS);
        match (builtin, &call.arguments[1..]) {
            (B::Egal, &[a, b]) => Outcome::total(self.egal([a, b], [call.subject(1), call.subject(2)])),
            (B::Isa, &[value, ty]) => self.isa(value, ty, call.subject(1)),
            (B::TypeAssert, &[value, ty]) => self.type_assert(value, ty),
            (B::TypeOf, &[value]) => Outcome::total(self.type_of(value)),
            (B::Subtype, &[a, b]) => self.subtype(a, b),
            (B::ApplyType, &[head, ref parameters @ ..]) => self.apply_type(head, parameters),
            (B::TypeVar, &[_, _, _]) => Outcome::new(Fact::Type(Term::TYPE_VAR), Effects::READS - Effects::NOTHROW),
            (B::FieldType, &[ty, name] | &[ty, name, _]) => self.field_type(ty, name),
            (B::IfElse, &[condition, yes, no]) => {
                self.if_else(condition, [yes, no], [call.subject(2), call.subject(3)])
            }
            (B::NFields, &[value]) => Outcome::total(self.field_count(value)),
            (B::SizeOf, &[value]) => self.size_of(value),

            (B::GetGlobal, &[namespace, name, ref order @ ..]) => {
                self.get_global(namespace, name, self.ordering(order).can_load_global())
            }
            (B::GetField, &[namespace, name, ref options @ ..]) if lattice.is_within(namespace, Term::MODULE) => {
                self.get_global(namespace, name, self.ordering_before_flag(options).can_load_global())
            }
            // With `false`, an imported name does not count.
            (B::IsDefinedGlobal, &[namespace, name, ref options @ ..]) => {
                self.has_global(namespace, name, options.is_empty() || options == [Fact::bool(true)])
            }
            (B::IsDefined, &[namespace, name, ref order @ ..]) if lattice.is_within(namespace, Term::MODULE) => {
                self.has_global(namespace, name, self.ordering(order).can_load_global())
            }
            (B::GetBindingType, &[namespace, name]) => match self.declared_type_of_global(namespace, name) {
                Some(ty) => Outcome::total(Fact::Constant(ty)),
                None => Outcome::new(Fact::Type(Term::TYPE), Effects::OBSERVES - Effects::NOTHROW),
            },
            (B::SetGlobal, &[_, _, value, ..]) => unknown(value.standalone()),
            (B::SwapGlobal, &[namespace, name, ..]) => {
                unknown(self.global_named(namespace, name).map_or(Fact::ANY, |global| self.global(global).fact))
            }

            (B::GetField, &[object, name, ref options @ ..]) => self.get_field(object, name, options),
            (B::IsDefined, &[object, name, ref order @ ..]) => self.with_ordering(
                self.is_field_defined(object, name, call.subject(1)),
                object,
                name,
                self.ordering(order),
            ),
            (B::SetField, &[object, name, value, ref order @ ..]) => self.set_field(
                object,
                name,
                value,
                matches!(self.ordering(order), Ordering::Default | Ordering::NotAtomic),
            ),
            (B::SwapField, &[object, name, ..]) => unknown(self.field(object, name).fact),
            (B::ModifyField, &[object, name, ..]) => unknown(self.modified(self.stored_in(object, name))),
            (B::ReplaceField, &[object, name, ..]) => unknown(self.replaced(self.stored_in(object, name))),
            (B::SetFieldOnce | B::SetGlobalOnce | B::MemoryRefSetOnce, _) => unknown(Fact::BOOL),
            (B::ModifyGlobal | B::ReplaceGlobal, &[namespace, name, ..]) => {
                let stored = self.declared_type_of_global(namespace, name);
                unknown(if builtin == B::ModifyGlobal { self.modified(stored) } else { self.replaced(stored) })
            }

            (B::MemoryNew, &[ty, length]) => self.memory_new(ty, length),
            (B::MemoryRefNew, &[memory, ref rest @ ..]) => self.memory_reference(memory, rest),
            (B::MemoryRefOffset, &[reference]) => {
                Outcome::new(Fact::INT, Effects::TOTAL.nothrow_if(self.element_type(reference).is_some()))
            }
            (B::MemoryRefGet, &[reference, order, checked]) => self.memory_get(reference, order, checked),
            (B::MemoryRefSet, &[reference, value, order, checked]) => self.memory_set(reference, value, order, checked),
            (B::MemoryRefIsAssigned, &[reference, order, checked]) => {
                Outcome::new(Fact::BOOL, Effects::READS.nothrow_if(self.is_unchecked_access(reference, order, checked)))
            }
            (B::MemoryRefSwap, &[reference, ..]) => {
                unknown(lattice.of_type(self.element_type(reference).unwrap_or(Term::ANY)))
            }
            (B::MemoryRefModify, &[reference, ..]) => unknown(self.modified(self.exact_element_type(reference))),
            (B::MemoryRefReplace, &[reference, ..]) => unknown(self.replaced(self.exact_element_type(reference))),

            (B::SvecLen, &[_]) => may_throw(Fact::INT),
            (B::SvecRef, &[_, _]) => may_throw(Fact::ANY),
            (B::Expr, &[head, ..]) => {
                Outcome::new(Fact::Type(Term::EXPR), Effects::READS.nothrow_if(lattice.is_within(head, Term::SYMBOL)))
            }
            (B::CompilerBarrier, &[setting, value]) => {
                let fact = match setting.constant().and_then(|it| universe.as_symbol(it)) {
                    Some("const") => lattice.of_type(lattice.type_of(value)),
                    Some("conditional") => value.standalone(),
                    _ => Fact::ANY,
                };
                Outcome::new(fact, Effects::OBSERVES - Effects::NOTHROW)
            }
            (B::DoNotDelete, _) => Outcome::new(Fact::NOTHING, Effects::OBSERVES - Effects::EFFECT_FREE),
            (B::Finalizer, _) => unknown(Fact::NOTHING),
            (B::CurrentScope, &[]) => Outcome::new(Fact::ANY, Effects::OBSERVES),
            (B::EquivTypedef, _) => unknown(Fact::BOOL),
            (B::ComputeSparams, _) => unknown(Fact::Type(Term::SIMPLE_VECTOR)),
            (B::Egal | B::Isa | B::TypeAssert | B::TypeOf | B::Subtype | B::IfElse | B::NFields | B::GetField, _) => {
                Outcome::THROWS
            }
            _ => Outcome::UNKNOWN,
        }
    }

    fn global_named(&self, namespace: Fact, name: Fact) -> Option<Term> {
        let name = name.constant().filter(|&name| self.universe.as_symbol(name).is_some())?;
        let is_namespace = |&it: &Term| matches!(self.universe[it], inferry_ir::Node::Namespace { .. });
        Some(self.universe.global(namespace.constant().filter(is_namespace)?, name))
    }

    /// `are_options_valid` is whether the arguments after the name certainly are.
    fn get_global(&mut self, namespace: Fact, name: Fact, are_options_valid: bool) -> Outcome {
        let Some(global) = self.global_named(namespace, name) else { return Outcome::new(Fact::ANY, Effects::UNKNOWN) };
        let Outcome { fact, effects } = self.global(global);
        Outcome::new(fact, effects.nothrow_if(are_options_valid))
    }

    /// `is_usual` is whether the arguments after the name are certainly valid, and leave the question as it is.
    fn has_global(&mut self, namespace: Fact, name: Fact, is_usual: bool) -> Outcome {
        match self.global_named(namespace, name).filter(|_| is_usual) {
            Some(global) => self.is_global_defined(global),
            None => Outcome::new(Fact::BOOL, Effects::OBSERVES - Effects::NOTHROW),
        }
    }

    fn declared_type_of_global(&mut self, namespace: Fact, name: Fact) -> Option<Term> {
        let global = self.global_named(namespace, name)?;
        if let Meaning::Variable(ty) = self.read_global(global) { Some(ty) } else { None }
    }

    pub(super) fn intrinsic(&mut self, intrinsic: Intrinsic, call: &Call) -> Outcome {
        let (universe, lattice) = (self.universe, self.lattice);
        let arguments = &call.arguments[1..];
        if arguments.last().is_some_and(|&last| lattice.as_repeated(last).is_some()) {
            return Outcome::UNKNOWN;
        }
        let constants: SmallVec<Option<Term>, 4> = arguments.iter().map(|it| it.constant()).collect();
        if let Some(values) = constants.iter().copied().collect::<Option<Terms>>() {
            match intrinsic.evaluate(universe, &values) {
                Evaluation::Value(value) => return Outcome::total(Fact::Constant(value)),
                Evaluation::Throws => return Outcome::THROWS,
                Evaluation::Unknown => {}
            }
        }
        let types: Terms = arguments.iter().map(|&it| lattice.type_of(it)).collect();
        if types.iter().all(|&ty| ty == Term::BOOL)
            && let Some(fact) = self.logic(intrinsic, call)
        {
            return Outcome::total(fact);
        }
        let effects = Effects::of_flags(intrinsic.effects(universe, &types, &constants));
        Outcome::new(lattice.of_type(intrinsic.result_type(universe, &types)), effects)
    }

    /// Boolean operations keep what their operands test.
    fn logic(&self, intrinsic: Intrinsic, call: &Call) -> Option<Fact> {
        let [yes, no] = [true, false].map(Fact::bool);
        let neutral = match (intrinsic, call.arguments) {
            (Intrinsic::NotInt, [_, _]) => return Some(self.lattice.new_test(call.subject(1)?, no, yes)),
            (Intrinsic::AndInt, [_, _, _]) => yes,
            (Intrinsic::OrInt, [_, _, _]) => no,
            _ => return None,
        };
        let at = (1..3).find(|&at| call.arguments[at].constant().is_some())?;
        if call.arguments[at] == neutral {
            call.subject(3 - at).map(|other| self.lattice.new_test(other, yes, no))
        } else {
            Some(call.arguments[at])
        }
    }
}
