//! The builtins that read, write and describe fields.

use inferry_ir::{Builtin, Evaluation, Node, Term, Terms, TypeKind, TypeName};

use super::Ordering;
use crate::{
    cache::Outcome,
    effects::Effects,
    infer::Run,
    lattice::{Fact, Value},
};

/// What one named type says about the field that a name or index picks.
enum Slot {
    /// There is no such field.
    Missing,
    /// The field at this position, with this declared type. `exact` is off if the type is only a bound.
    At { index: usize, ty: Term, exact: bool },
    /// One of several fields, or none. The type contains the types of all.
    Among(Term),
}

impl Run<'_> {
    /// `ty` is not a union.
    fn slot(&self, ty: Term, name: Fact) -> Slot {
        let (universe, lattice) = (self.universe, self.lattice);
        let (variables, body) = universe.unwrap(ty);
        let Node::Data { name: type_name, ref parameters } = universe[body] else { return Slot::Among(Term::ANY) };
        if universe.head(type_name).kind == TypeKind::Abstract {
            return Slot::Among(Term::ANY);
        }
        let shape = match type_name {
            TypeName::TUPLE => universe.tuple_shape(body),
            TypeName::NAMED_TUPLE => universe.tuple_shape(parameters[1]),
            _ => None,
        };
        let Some(fixed) = shape.map(|it| it.fixed).or_else(|| universe.field_types(body)) else {
            return self.named_tuple_slot(universe.project(&variables, parameters[1]), parameters[0], name);
        };
        let repeated = shape.and_then(|it| it.repeated);
        let close = |field| {
            Some(universe.project(&variables, field)).filter(|&it| universe.is_type(it)).unwrap_or(Term::BOTTOM)
        };
        let has_names = type_name != TypeName::NAMED_TUPLE || universe.as_fields(parameters[0]).is_some();
        let index = match name.constant().map(|name| (name, universe.as_int(name))) {
            Some((_, Some(position))) => usize::try_from(position).ok().and_then(|it| it.checked_sub(1)),
            Some((symbol, None)) if has_names => universe.field_index(body, symbol),
            _ if !lattice.may_be(name, Term::INT64) && !lattice.may_be(name, Term::SYMBOL) => None,
            _ => {
                let types = fixed.iter().copied().chain(repeated).map(close);
                return Slot::Among(types.fold(Term::BOTTOM, |a, b| lattice.join_types(a, b)));
            }
        };
        match index.map(|index| (index, fixed.get(index), repeated)) {
            Some((index, Some(&field), _)) => {
                let is_covariant = type_name == TypeName::TUPLE && !universe.is_concrete(field);
                Slot::At { index, ty: close(field), exact: universe.is_closed(field) && !is_covariant }
            }
            Some((_, None, Some(element))) => Slot::Among(close(element)),
            _ => Slot::Missing,
        }
    }

    /// For a named tuple whose tuple type is only known to lie within `bound`.
    fn named_tuple_slot(&self, bound: Term, names: Term, name: Fact) -> Slot {
        let universe = self.universe;
        let position = |symbol| universe.as_fields(names)?.iter().position(|&it| it == symbol);
        let index = name.constant().and_then(position).map(|at| Fact::Constant(universe.int(at as i64 + 1)));
        let is_index = name.constant().and_then(|it| universe.as_int(it)).is_some();
        match universe
            .name_of(bound)
            .map(|_| self.slot(bound, index.unwrap_or(if is_index { name } else { Fact::INT })))
        {
            Some(Slot::At { ty, .. } | Slot::Among(ty)) => Slot::Among(ty),
            _ => Slot::Among(Term::ANY),
        }
    }

    /// The named types that a value's own type is among. A type's own type is one of the kinds.
    fn object_types(&self, object: Fact) -> Terms {
        let universe = self.universe;
        let ty = object.constant().map_or(self.lattice.type_of(object), |value| universe.type_of(value));
        let mut types = Terms::new();
        for &member in universe.members(&ty) {
            match universe.as_singleton_type(universe.unwrapped(member)) {
                Some(only) if self.lattice.has_one_spelling(only) => types.push(universe.type_of(only)),
                Some(_) => types.extend([Term::DATA_TYPE, Term::UNION, Term::UNION_ALL, Term::TYPEOF_BOTTOM]),
                None => types.push(member),
            }
        }
        types
    }

    /// `getfield(object, name)`.
    pub(in crate::infer) fn field(&self, object: Fact, name: Fact) -> Outcome {
        let (universe, lattice) = (self.universe, self.lattice);
        if let (Some(object), Some(name)) = (object.constant(), name.constant())
            && let Evaluation::Value(value) = Builtin::GetField.evaluate(universe, &[object, name])
        {
            return Outcome::total(Fact::Constant(value));
        }
        if let Some(known) = self.type_name_of(object, name) {
            return Outcome::new(known, Effects::TOTAL.nothrow_if(lattice.is_within(object, Term::DATA_TYPE)));
        }
        let mut outcome = Outcome::total(Fact::BOTTOM);
        for ty in self.object_types(object) {
            let known = if let Fact::Partial(id) = object { &lattice.partial(id).fields[..] } else { &[] };
            let is_mutable = !universe.name_of(ty).is_some_and(|it| universe.head(it).kind == TypeKind::Struct);
            let (fact, effects) = match self.slot(ty, name) {
                _ if ty == Term::MODULE || ty == Term::ANY => (Fact::ANY, Effects::OBSERVES - Effects::NOTHROW),
                Slot::Missing => (Fact::BOTTOM, Effects::THROWS),
                Slot::Among(field) => (
                    lattice.of_type(field),
                    if is_mutable { Effects::READS } else { Effects::TOTAL } - Effects::NOTHROW,
                ),
                Slot::At { index, ty: field, exact } => {
                    let declaration = universe.name_of(ty).and_then(|it| universe.definition(it).fields.get(index));
                    let is_assigned = index < universe.initialized_fields(universe.unwrapped(ty)).max(known.len());
                    let is_fixed = is_assigned && (!is_mutable || declaration.is_some_and(|it| it.constant));
                    let effects = match is_fixed {
                        true => Effects::TOTAL,
                        // A type counts as immutable, but its name holds the runtime's caches.
                        false if ty == Term::TYPE_NAME => Effects::OBSERVES,
                        false => Effects::READS,
                    };
                    let fact = known.get(index).copied().unwrap_or_else(|| lattice.of_type(field));
                    (fact, effects.nothrow_if(is_assigned || exact && universe.is_bits(field)))
                }
            };
            outcome = Outcome { fact: lattice.join(outcome.fact, fact), effects: outcome.effects & effects };
        }
        outcome
    }

    /// The `name` of a type whose parameters are not all known.
    fn type_name_of(&self, object: Fact, field: Fact) -> Option<Fact> {
        let universe = self.universe;
        let Fact::Type(ty) = object else { return None };
        let Node::Data { name, .. } = universe[universe.as_singleton_type(universe.unwrapped(ty))?] else {
            return None;
        };
        (universe.as_symbol(field.constant()?)? == "name").then(|| Fact::Constant(universe.name_term(name)))
    }

    /// `options` are an atomic ordering, a bounds-check flag, or both.
    pub(super) fn get_field(&self, object: Fact, name: Fact, options: &[Fact]) -> Outcome {
        let mut outcome = self.field(object, name);
        let is_unchecked = options.last() == Some(&Fact::bool(false))
            && self.lattice.is_within(object, Term::TUPLE)
            && self.lattice.is_within(name, Term::INT64);
        if is_unchecked && !outcome.effects.contains(Effects::NOTHROW) {
            outcome.effects = (outcome.effects | Effects::NOTHROW) - Effects::NO_UB;
        }
        self.with_ordering(outcome, object, name, self.ordering_before_flag(options))
    }

    /// Weakens the outcome of a load from a field, unless its ordering is certainly valid and does not synchronise.
    pub(super) fn with_ordering(&self, load: Outcome, object: Fact, name: Fact, ordering: Ordering) -> Outcome {
        let universe = self.universe;
        let is_plain = |ty: Term| {
            let fields = universe.name_of(ty).map_or(&[][..], |it| &universe.definition(it).fields);
            match self.slot(ty, name) {
                Slot::At { index, .. } => fields.get(index).is_none_or(|field| !field.atomic),
                Slot::Among(_) | Slot::Missing => false,
            }
        };
        match ordering {
            Ordering::Default => load,
            Ordering::NotAtomic if self.object_types(object).into_iter().all(is_plain) => load,
            _ => Outcome::new(load.fact, load.effects & (Effects::OBSERVES - Effects::NOTHROW)),
        }
    }

    pub(super) fn set_field(&self, object: Fact, name: Fact, value: Fact, is_plain: bool) -> Outcome {
        let (universe, lattice) = (self.universe, self.lattice);
        let (mut possible, mut certain) = (false, is_plain);
        for ty in self.object_types(object) {
            let head = universe.name_of(ty).map(|it| (universe.head(it).kind, universe.definition(it)));
            match (head, self.slot(ty, name)) {
                (Some((TypeKind::Struct | TypeKind::Primitive(_), _)), _) | (_, Slot::Missing) => certain = false,
                (Some((_, definition)), Slot::At { index, ty: field, exact }) => {
                    let declaration = definition.fields[index];
                    possible |= !declaration.constant && lattice.may_be(value, field);
                    certain &= exact && !declaration.constant && !declaration.atomic && lattice.is_within(value, field);
                }
                _ => (possible, certain) = (true, false),
            }
        }
        // A type counts as immutable, so a write to one or to its name is not to an object that the call was given.
        let is_shared = [Term::DATA_TYPE, Term::TYPE_NAME].into_iter().any(|ty| lattice.may_be(object, ty));
        let effects = if is_shared { Effects::WRITES - Effects::LOCAL_MEMORY } else { Effects::WRITES };
        if possible { Outcome::new(value.standalone(), effects.nothrow_if(certain)) } else { Outcome::THROWS }
    }

    pub(super) fn is_field_defined(&self, object: Fact, name: Fact, subject: Option<Value>) -> Outcome {
        let (universe, lattice) = (self.universe, self.lattice);
        let known = lattice.known_fields(object).unwrap_or_default();
        let (mut fact, mut effects) = (Fact::BOTTOM, Effects::TOTAL);
        for ty in self.object_types(object) {
            let assigned = universe.initialized_fields(universe.unwrapped(ty)).max(known.len());
            let one = match self.slot(ty, name) {
                _ if ty == Term::MODULE => Fact::BOOL,
                Slot::Missing => Fact::bool(false),
                Slot::At { index, ty: field, exact } if index < assigned || exact && universe.is_bits(field) => {
                    Fact::bool(true)
                }
                // A field stays assigned, so testing the first one in doubt extends what is known of the object.
                Slot::At { index, .. }
                    if index == assigned && ty == lattice.type_of(object) && object.constant().is_none() =>
                {
                    let declared =
                        universe.field_types(ty).unwrap_or_default().iter().take(index + 1).skip(known.len());
                    let fields: crate::lattice::Facts =
                        known.iter().copied().chain(declared.map(|&it| lattice.of_type(it))).collect();
                    let subject = subject.filter(|_| fields.len() == index + 1);
                    subject.map_or(Fact::BOOL, |it| lattice.new_test(it, lattice.new_partial(ty, fields), object))
                }
                _ => Fact::BOOL,
            };
            if one.constant().is_none() {
                effects &= if universe.may_intersect(ty, Term::MODULE) {
                    Effects::OBSERVES - Effects::NOTHROW
                } else {
                    Effects::READS
                };
            }
            fact = lattice.join(fact, one);
        }
        let is_name = lattice.is_within(name, Term::SYMBOL) || lattice.is_within(name, Term::INT64);
        Outcome::new(fact, effects.nothrow_if(is_name))
    }

    pub(super) fn field_count(&self, object: Fact) -> Fact {
        let universe = self.universe;
        let count = |ty: Term| {
            let body = universe.unwrapped(ty);
            let names = universe.parameters_of(body, TypeName::NAMED_TUPLE).and_then(|it| universe.as_fields(it[0]));
            let count = names.or_else(|| universe.field_types(body)).map(<[_]>::len);
            count.map_or(Fact::INT, |count| Fact::Constant(universe.int(count as i64)))
        };
        self.object_types(object).into_iter().map(count).fold(Fact::BOTTOM, |a, b| self.lattice.join(a, b))
    }

    /// `fieldtype(ty, name)`.
    pub(super) fn field_type(&self, ty: Fact, name: Fact) -> Outcome {
        let (universe, lattice) = (self.universe, self.lattice);
        let (owner, is_exact) = lattice.denoted_type(ty);
        let is_tuple = universe.may_intersect(owner, Term::TUPLE);
        // A tuple type may have any value as a parameter, and `fieldtype` gives that back.
        let unknown = if is_tuple && !is_exact { Fact::ANY } else { Fact::Type(Term::TYPE) };
        let fact = match (universe.members(&owner), self.slot(owner, name)) {
            (members, _) if members.iter().any(|&member| self.has_value_as_element(member)) => Fact::ANY,
            ([_], Slot::Missing) => Fact::BOTTOM,
            ([_], Slot::At { ty, exact: true, .. }) if is_exact || !is_tuple => {
                lattice.of_type(universe.singleton_type(ty))
            }
            ([_], Slot::At { ty, .. }) if ty != Term::ANY => lattice.of_type(lattice.subtypes_of(ty)),
            ([_], Slot::Among(_)) if is_exact && let Some(fields) = universe.field_types(owner) => {
                let each = fields.iter().map(|&it| lattice.of_type(universe.dispatch_type_of(it)));
                each.fold(Fact::BOTTOM, |a, b| lattice.join(a, b))
            }
            _ => unknown,
        };
        Outcome::new(fact, Effects::THROWS)
    }

    /// Whether `ty` is a tuple type such as `Tuple{1}`, or a named tuple type that is made from one.
    fn has_value_as_element(&self, ty: Term) -> bool {
        let (universe, body) = (self.universe, self.universe.unwrapped(ty));
        let tuple = universe.parameters_of(body, TypeName::NAMED_TUPLE).map_or(body, |parameters| parameters[1]);
        let is_value = |element: Term| !universe.is_type(element) && !universe.is_variable(element);
        universe.tuple_shape(tuple).is_some_and(|shape| shape.fixed.iter().copied().chain(shape.repeated).any(is_value))
    }

    /// The declared type of a field, if it is known exactly.
    pub(super) fn stored_in(&self, object: Fact, name: Fact) -> Option<Term> {
        match self.slot(self.lattice.type_of(object), name) {
            Slot::At { ty, exact: true, .. } => Some(ty),
            _ => None,
        }
    }

    /// The old and new value of a location of type `stored`.
    pub(super) fn modified(&self, stored: Option<Term>) -> Fact {
        Fact::Type(
            stored.map_or_else(
                || self.universe.wrapper(TypeName::PAIR),
                |ty| self.universe.data(TypeName::PAIR, &[ty, ty]),
            ),
        )
    }

    /// The result of a compare-and-swap on a location of type `stored`.
    pub(super) fn replaced(&self, stored: Option<Term>) -> Fact {
        let universe = self.universe;
        let names = universe.tuple(&["old", "success"].map(|name| universe.symbol(name)));
        let values = stored.map(|ty| universe.tuple_type(&[ty, Term::BOOL]));
        Fact::Type(self.lattice.with_parameters(TypeName::NAMED_TUPLE, [Some(names), values].into_iter()))
    }
}
