//! What each kind of operand and instruction gives, calls apart.

use inferry_ir::{Flags, Meaning, Node, Op, Operand, StaticParameter, Term, Terms, TypeKind, TypeName};
use smallvec::SmallVec;

use super::{Run, call::Call, frame::Frame};
use crate::{
    BoundsChecks,
    cache::Outcome,
    effects::Effects,
    lattice::{Fact, Facts},
};

impl Frame<'_, '_> {
    /// The facts of an instruction's operands, and the effects of reading them.
    #[inline]
    pub fn read_operands(&mut self, index: u32) -> (Facts, Effects) {
        let body = &self.prepared.body;
        let (mut facts, mut effects) = (Facts::new(), Effects::TOTAL);
        for at in body.operand_range(index) {
            let (fact, reading) = self.read_operand(body.all_operands()[at]);
            self.typed.operands[at] = fact;
            facts.push(fact);
            effects &= reading;
        }
        (facts, effects)
    }

    #[inline]
    pub fn read_operand(&mut self, operand: Operand) -> (Fact, Effects) {
        let Outcome { fact, effects } = match operand {
            Operand::Result(index) => Outcome::total(self.fact(self.prepared.argument_count + index)),
            Operand::Argument(index) => Outcome::total(self.fact(index)),
            Operand::Constant(value) if matches!(self.run.universe[value], Node::Syntax { .. }) => {
                Outcome::total(Fact::ANY)
            }
            Operand::Constant(value) => self.run.constant(value),
            Operand::Global(global) => self.run.global(global),
            Operand::Static(index) => self.static_parameter(index),
            Operand::Block(_) | Operand::Slot(_) => Outcome::total(Fact::ANY),
        };
        (fact, effects)
    }

    fn static_parameter(&self, index: u32) -> Outcome {
        let (universe, lattice) = (self.run.universe, self.run.lattice);
        let (upper, always_defined) = match self.typed.static_parameters[index as usize] {
            StaticParameter::Known(value) => return Outcome::total(Fact::Constant(value)),
            StaticParameter::Within { upper, always_defined, .. } => (upper, always_defined),
        };
        // How the signature uses the parameter may show that it is a type or a count.
        let Node::Method { signature, .. } = universe[self.head.key] else { return Outcome::UNKNOWN };
        let variable = universe.intern(Node::Bound(self.typed.static_parameters.len() as u32 - 1 - index));
        let shape = universe.tuple_shape(universe.unwrapped(signature));
        let counts = |ty| universe.tuple_shape(ty).is_some_and(|shape| shape.count == Some(variable));
        let any_argument = |test: &dyn Fn(Term) -> bool| shape.is_some_and(|it| it.fixed.iter().any(|&ty| test(ty)));
        let fact = if any_argument(&|ty| universe.as_singleton_type(ty) == Some(variable)) || upper != Term::ANY {
            lattice.of_type(lattice.subtypes_of(upper))
        } else if counts(universe.unwrapped(signature)) || any_argument(&counts) {
            Fact::INT
        } else {
            Fact::ANY
        };
        Outcome::new(fact, Effects::TOTAL.nothrow_if(always_defined))
    }

    /// Infers an instruction that is neither a phi nor a terminator. `visits` counts the visits of its block.
    #[inline]
    pub fn statement(&mut self, index: u32, facts: &[Fact], visits: u8) -> Outcome {
        let (prepared, lattice) = (self.prepared, self.run.lattice);
        let (instruction, operands) = (prepared.body.instruction(index), prepared.body.operands(index));
        let stays = Outcome::total(Fact::ANY);
        match instruction.op {
            Op::Call | Op::Invoke => self.call_statement(index, facts),
            Op::Copy => Outcome::total(facts[0]),
            Op::Pi => Outcome::total(lattice.meet(facts[0], instruction.ty)),
            Op::New => self.run.construct(facts[0], &facts[1..]),
            Op::SplatNew => match self.run.tuple_elements(facts[1]) {
                Some(fields) if fields.last().is_none_or(|&last| lattice.as_repeated(last).is_none()) => {
                    self.run.construct_whole(facts[0], &fields)
                }
                _ => Outcome::new(lattice.of_type(lattice.denoted_type(facts[0]).0), Effects::READS - Effects::NOTHROW),
            },
            Op::IsDefined => match operands[0] {
                Operand::Global(global) => self.run.is_global_defined(global),
                Operand::Static(index) => match self.typed.static_parameters[index as usize] {
                    StaticParameter::Within { always_defined: false, .. } => Outcome::total(Fact::BOOL),
                    _ => Outcome::total(Fact::bool(true)),
                },
                _ => Outcome::total(Fact::bool(true)),
            },
            Op::CheckDefined => {
                let passes = match prepared.value(operands[1]) {
                    Some(value) => self.refine(value, Fact::bool(true)),
                    None => facts[1] != Fact::bool(false),
                };
                let effects = Effects::TOTAL.nothrow_if(facts[1] == Fact::bool(true));
                if passes { Outcome::new(Fact::NOTHING, effects) } else { Outcome::THROWS }
            }
            Op::Upsilon => {
                let fact = facts.first().map_or(Fact::BOTTOM, |fact| self.in_any_iteration(fact.standalone()));
                for phi in prepared.readers(index) {
                    self.widen_phi(phi, fact, visits);
                    self.known.set(prepared.argument_count + phi, fact);
                }
                stays
            }
            Op::Caught => Outcome::new(Fact::ANY, Effects::READS - Effects::NO_SHARED_OBJECT),
            Op::BoundsCheck => Outcome::total(match self.run.context().bounds_checks {
                BoundsChecks::Marked => Fact::BOOL,
                BoundsChecks::Always => Fact::bool(true),
                BoundsChecks::Never => Fact::bool(false),
            }),
            Op::Opaque => self.opaque(facts),
            op if op.is_ownership() => self.ownership(index, facts),
            _ => stays,
        }
    }

    fn call_statement(&mut self, index: u32, facts: &[Fact]) -> Outcome {
        let prepared = self.prepared;
        let (instruction, operands) = (prepared.body.instruction(index), prepared.body.operands(index));
        let subjects: SmallVec<_, 6> = operands.iter().map(|&operand| prepared.value(operand)).collect();
        let used = !prepared.users(prepared.argument_count + index).is_empty();
        let call = Call { arguments: facts, subjects: &subjects, flags: instruction.flags, used };
        let mut inferred = self.run.allow_for_native_dispatch(|run| {
            if instruction.op == Op::Invoke { run.settled_call(&call) } else { run.call(&call) }
        });
        // A variable among the arguments may have been made by this same statement, in a caller.
        if let Some(variable) = self.run.new_variable(facts, self.head.key, index)
            && !self.typed.arguments.iter().any(|&argument| self.run.lattice.mentions_variable(argument))
        {
            self.makes_variables = true;
            inferred.outcome = Outcome::new(variable, Effects::READS);
        }
        // A test of a test is a test of what that one is about.
        if let Fact::Test(outer) = inferred.outcome.fact
            && let outer = self.run.lattice.test(outer)
            && let Fact::Test(inner) = self.fact(outer.subject)
        {
            let (lattice, inner) = (self.run.lattice, self.run.lattice.test(inner));
            let implied = |fact: Fact| match fact.constant().and_then(Term::as_bool) {
                Some(holds) => [inner.if_false, inner.if_true][usize::from(holds)],
                None => Fact::ANY,
            };
            inferred.outcome.fact = lattice.new_test(inner.subject, implied(outer.if_true), implied(outer.if_false));
        }
        // What a call shows about its arguments holds only once it has returned, not in a handler.
        for (position, learnt) in inferred.learnt {
            if let Some(value) = subjects[position] {
                self.refine(value, learnt);
            }
        }
        self.typed.set_plan(index, inferred.plan);
        inferred.outcome
    }

    /// The opaque instructions of Julia whose results are known. Any other gives anything and does anything.
    fn opaque(&mut self, facts: &[Fact]) -> Outcome {
        let (universe, lattice) = (self.run.universe, self.run.lattice);
        let head = facts[0].constant().and_then(|head| universe.as_symbol(head));
        match (head.unwrap_or_default(), &facts[1..]) {
            ("foreigncall", &[_, Fact::Constant(returned), _, _, convention, ..]) => {
                let outcome = Outcome::new(self.foreign_result(returned), Effects::UNKNOWN);
                self.run.with_promises(outcome, self.run.foreign_promises(convention))
            }
            ("gc_preserve_begin" | "gc_preserve_end" | "loopinfo" | "meta" | "aliasscope" | "popaliasscope", _) => {
                Outcome::total(Fact::ANY)
            }
            ("copyast", &[quoted]) if lattice.is_within(quoted, Term::EXPR) => {
                Outcome::new(Fact::Type(Term::EXPR), Effects::READS)
            }
            ("cfunction", &[Fact::Constant(ty), ..]) if universe.is_concrete(ty) => {
                Outcome::new(Fact::Type(ty), Effects::UNKNOWN)
            }
            ("invoke_modify", [_, arguments @ ..]) if !arguments.is_empty() => {
                self.run.call(&Call { arguments, subjects: &[], flags: Flags::empty(), used: true }).outcome
            }
            ("new_opaque_closure", operands) => self.run.new_opaque_closure(operands),
            _ => Outcome::UNKNOWN,
        }
    }

    /// What a foreign call that declares this type returns. The type may mention the static parameters.
    fn foreign_result(&self, declared: Term) -> Fact {
        let (universe, lattice) = (self.run.universe, self.run.lattice);
        let Node::Method { signature, .. } = universe[self.head.key] else { return Fact::ANY };
        let declared = universe.parameters_of(declared, TypeName::REF).map_or(declared, |boxed| boxed[0]);
        let ty = match crate::dispatch::known_values(&self.typed.static_parameters) {
            Some(values) => universe.substitute(declared, &values),
            None => universe.project(&universe.unwrap(signature).0, declared),
        };
        if universe.is_type(ty) && universe.is_closed(ty) { lattice.of_type(ty) } else { Fact::ANY }
    }
}

impl Run<'_> {
    #[inline]
    fn constant(&self, value: Term) -> Outcome {
        let summary = self.universe.summary(value);
        Outcome {
            fact: if summary.has_opaque_type {
                Fact::Type(self.universe.type_of(value))
            } else {
                Fact::Constant(value)
            },
            effects: if summary.has_object { Effects::TOTAL - Effects::LOCAL_MEMORY } else { Effects::TOTAL },
        }
    }

    #[inline]
    pub(super) fn global(&mut self, global: Term) -> Outcome {
        match self.read_global(global) {
            Meaning::Constant(value) => self.constant(value),
            Meaning::Variable(ty) => Outcome::new(self.lattice.of_type(ty), Effects::OBSERVES - Effects::NOTHROW),
            Meaning::Unknown => Outcome::new(Fact::ANY, Effects::OBSERVES - Effects::NOTHROW),
        }
    }

    pub(super) fn is_global_defined(&mut self, global: Term) -> Outcome {
        match self.read_global(global) {
            Meaning::Constant(_) => Outcome::total(Fact::bool(true)),
            _ => Outcome::new(Fact::BOOL, Effects::OBSERVES),
        }
    }

    /// A foreign call's convention is a symbol, or a tuple whose second element has the bits of `@assume_effects`.
    fn foreign_promises(&self, convention: Fact) -> Flags {
        const PROMISES: [(u32, Flags); 5] = [
            (0, Flags::CONSISTENT),
            (1, Flags::EFFECT_FREE),
            (2, Flags::NOTHROW),
            (3, Flags::TERMINATES),
            (7, Flags::NO_UB),
        ];
        let encoded = convention.constant().and_then(|it| self.universe.as_bits(*self.universe.as_fields(it)?.get(1)?));
        let promised = PROMISES.iter().filter(|(bit, _)| encoded.is_some_and(|(_, bits)| bits >> bit & 1 == 1));
        promised.map(|it| it.1).collect()
    }

    /// Adds the effects that `flags` promise. Code that is promised to be pure may still return a shared object.
    #[inline]
    pub(super) fn with_promises(&self, Outcome { fact, effects }: Outcome, flags: Flags) -> Outcome {
        let gained = Effects::promised(flags) - effects;
        let may_share = gained.contains(Effects::LOCAL_MEMORY) && !self.is_immutable(fact);
        Outcome {
            fact,
            effects: if may_share { (effects | gained) - Effects::NO_SHARED_OBJECT } else { effects | gained },
        }
    }

    /// Whether nothing mutable can be reached from a value.
    pub(super) fn is_immutable(&self, fact: Fact) -> bool {
        match fact {
            Fact::Constant(value) => !self.universe.summary(value).has_object,
            _ => self.universe.members(&self.lattice.type_of(fact)).iter().all(|&ty| {
                matches!(ty, Term::SYMBOL | Term::STRING)
                    || ty.is_kind()
                    || self.universe.name_of(ty) == Some(TypeName::TYPE)
                    || self.universe.is_bits(ty)
            }),
        }
    }

    /// The `SplatNew` instruction, which unlike `New` leaves no field undefined.
    fn construct_whole(&self, ty: Fact, values: &[Fact]) -> Outcome {
        let declared = self.universe.field_types(self.lattice.denoted_type(ty).0);
        if declared.is_some_and(|it| it.len() != values.len()) { Outcome::THROWS } else { self.construct(ty, values) }
    }

    /// The `New` instruction.
    fn construct(&self, ty: Fact, values: &[Fact]) -> Outcome {
        let (universe, lattice) = (self.universe, self.lattice);
        let (ty, exact) = lattice.denoted_type(ty);
        let declared = universe.field_types(ty).filter(|_| universe.is_concrete(ty));
        let name = universe.name_of(ty).filter(|it| !it.is_runtime_object() && universe.primitive_width(ty).is_none());
        let (Some(declared), Some(name)) = (declared, name) else {
            return Outcome::new(lattice.of_type(ty), Effects::READS - Effects::NOTHROW);
        };
        let kind = universe.head(name).kind;
        let required = universe.initialized_fields(ty);
        if values.len() > declared.len() || values.len() < required {
            return Outcome::THROWS;
        }
        let mut fields: Facts =
            values.iter().zip(declared).map(|(value, &ty)| lattice.meet(value.standalone(), ty)).collect();
        if fields.contains(&Fact::BOTTOM) {
            return Outcome::THROWS;
        }
        let fits = exact && fields.iter().zip(values).all(|(&field, value)| field == value.standalone());
        let is_whole = kind == TypeKind::Struct && fields.len() == declared.len();
        if kind == TypeKind::Mutable {
            for ((field, declaration), &ty) in fields.iter_mut().zip(&universe.definition(name).fields).zip(declared) {
                if !declaration.constant {
                    *field = lattice.of_type(ty);
                }
            }
        }
        let fact = match fields.iter().map(|field| field.constant()).collect::<Option<Terms>>() {
            Some(fields) if is_whole => Fact::Constant(universe.intern(Node::Struct { ty, fields })),
            _ if fields.len() > required || fields.iter().zip(declared).any(|(&it, &ty)| it != lattice.of_type(ty)) => {
                lattice.new_partial(ty, fields)
            }
            _ => Fact::Type(ty),
        };
        Outcome::new(fact, if is_whole { Effects::TOTAL } else { Effects::READS }.nothrow_if(fits))
    }
}
