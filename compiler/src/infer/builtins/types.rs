//! The builtins that compare values and types, and make types.

use inferry_ir::{Builtin, Evaluation, Node, Term, Terms, TypeKind, TypeName};

use crate::{
    cache::Outcome,
    effects::Effects,
    infer::Run,
    lattice::{Fact, Value},
};

impl Run<'_> {
    pub(super) fn egal(&self, facts: [Fact; 2], subjects: [Option<Value>; 2]) -> Fact {
        let (universe, lattice) = (self.universe, self.lattice);
        let types = facts.map(|fact| lattice.type_of(fact));
        if subjects[0].is_some() && subjects[0] == subjects[1] {
            return Fact::bool(true);
        }
        if types[0] != types[1] && !universe.may_intersect(types[0], types[1]) {
            return Fact::bool(false);
        }
        for (this, other) in [(0, 1), (1, 0)] {
            let (Some(subject), None) = (subjects[this], facts[this].constant()) else { continue };
            let own = facts[this].standalone();
            if let Fact::Constant(value) = facts[other] {
                let if_false = match value.as_bool() {
                    Some(holds) if own == Fact::BOOL => Fact::bool(!holds),
                    _ if lattice.is_informative(facts[other]) => own,
                    _ => lattice.without(own, types[other]),
                };
                return lattice.new_test(subject, lattice.narrow(own, facts[other]), if_false);
            }
            if types[this] != types[other] && universe.is_subtype(types[other], types[this]) {
                return lattice.new_test(subject, facts[other].standalone(), own);
            }
        }
        Fact::BOOL
    }

    pub(super) fn isa(&self, value: Fact, ty: Fact, subject: Option<Value>) -> Outcome {
        let lattice = self.lattice;
        let (tested, exact) = lattice.denoted_type(ty);
        let if_true = lattice.meet(value.standalone(), tested);
        let if_false = if exact { lattice.without(value.standalone(), tested) } else { value.standalone() };
        let fact = match subject {
            _ if if_true == Fact::BOTTOM || if_false == Fact::BOTTOM => Fact::bool(if_false == Fact::BOTTOM),
            Some(subject) => lattice.new_test(subject, if_true, if_false),
            None => Fact::BOOL,
        };
        Outcome::new(fact, Effects::TOTAL.nothrow_if(lattice.is_within(ty, Term::TYPE)))
    }

    pub(super) fn type_assert(&self, value: Fact, ty: Fact) -> Outcome {
        let (asserted, exact) = self.lattice.denoted_type(ty);
        let met = self.lattice.meet(value, asserted);
        Outcome::new(met, Effects::TOTAL.nothrow_if(exact && self.lattice.is_within(value, asserted)))
    }

    pub(super) fn type_of(&self, value: Fact) -> Fact {
        let (universe, lattice) = (self.universe, self.lattice);
        let of_member = |&ty: &Term| {
            let (variables, body) = universe.unwrap(ty);
            match universe[body] {
                _ if universe.is_concrete(ty) => universe.singleton_type(ty),
                Node::Data { name: TypeName::TYPE, ref parameters } if lattice.has_one_spelling(parameters[0]) => {
                    universe.singleton_type(universe.type_of(parameters[0]))
                }
                Node::Data { name: TypeName::TYPE | TypeName::ANY, .. } => Term::DATA_TYPE,
                Node::Data { name, .. }
                    if name != TypeName::TUPLE && universe.head(name).kind != TypeKind::Abstract =>
                {
                    universe.rewrap(&variables, universe.singleton_type(body))
                }
                // A tuple that holds the type `T` has `DataType` there, which is no subtype of `Type{T}`.
                Node::Data { name: TypeName::TUPLE, ref parameters }
                    if parameters.iter().any(|&it| universe.name_of(it) == Some(TypeName::TYPE)) =>
                {
                    lattice.subtypes_of(Term::TUPLE)
                }
                _ => lattice.subtypes_of(ty),
            }
        };
        let ty = lattice.type_of(value);
        lattice.of_type(universe.union(&universe.members(&ty).iter().map(of_member).collect::<Terms>()))
    }

    pub(super) fn subtype(&self, a: Fact, b: Fact) -> Outcome {
        let (universe, lattice) = (self.universe, self.lattice);
        let ((left, left_exact), (right, right_exact)) = (lattice.denoted_type(a), lattice.denoted_type(b));
        let are_types = lattice.is_within(a, Term::TYPE) && lattice.is_within(b, Term::TYPE);
        let fact = match are_types.then(|| universe.decide_subtype(left, right)).flatten() {
            Some(true) if right_exact || left == Term::BOTTOM => Fact::bool(true),
            Some(false) if left_exact => Fact::bool(false),
            _ => Fact::BOOL,
        };
        Outcome::new(fact, Effects::TOTAL.nothrow_if(are_types))
    }

    pub(super) fn if_else(&self, condition: Fact, choices: [Fact; 2], subjects: [Option<Value>; 2]) -> Outcome {
        let lattice = self.lattice;
        let [yes, no] = [0, 1].map(|at| match condition {
            _ if !lattice.leq(Fact::bool(at == 0), condition.standalone()) => Fact::BOTTOM,
            Fact::Test(id) if Some(lattice.test(id).subject) == subjects[at] => {
                lattice.narrow(choices[at], [lattice.test(id).if_true, lattice.test(id).if_false][at])
            }
            _ => choices[at],
        });
        Outcome::new(lattice.join(yes, no), Effects::TOTAL.nothrow_if(lattice.is_within(condition, Term::BOOL)))
    }

    pub(super) fn size_of(&self, value: Fact) -> Outcome {
        let (universe, lattice) = (self.universe, self.lattice);
        let ty = lattice.type_of(value);
        let is_fixed = universe.is_dispatch_leaf(ty) && !universe.is_mutable(ty);
        let measured = universe.as_singleton_type(ty).unwrap_or(ty);
        match is_fixed.then(|| Builtin::SizeOf.evaluate(universe, &[measured])) {
            Some(Evaluation::Value(size)) => Outcome::total(Fact::Constant(size)),
            _ => Outcome::new(Fact::INT, Effects::TOTAL.nothrow_if(!lattice.may_be(value, Term::TYPE))),
        }
    }

    /// For a fact such as `Type{Vector{T}} where T`, `Vector{T}` with a new variable, which is added to `unknowns`.
    /// `position` tells it apart from those of other parameters.
    fn shape_of(&self, fact: Fact, position: usize, unknowns: &mut Terms) -> Option<Term> {
        let (universe, mut ty) = (self.universe, self.lattice.type_of(fact));
        universe.as_singleton_type(universe.unwrapped(ty)).filter(|&it| matches!(universe[it], Node::Data { .. }))?;
        while let Node::Where { variable, body } = universe[ty] {
            let origin = universe.svec(&[ty, universe.int(position as i64)]);
            unknowns.push(universe.intern(Node::Free { variable, origin }));
            ty = universe.substitute(body, &unknowns[unknowns.len() - 1..]);
        }
        universe.as_singleton_type(ty)
    }

    /// `head{parameters...}`, where some of them are not constant.
    pub(super) fn apply_type(&self, head: Fact, parameters: &[Fact]) -> Outcome {
        let (universe, lattice) = (self.universe, self.lattice);
        let may_throw = |ty| Outcome::new(lattice.of_type(ty), Effects::THROWS);
        let known = |&fact: &Fact| fact.constant().or_else(|| universe.as_singleton_type(lattice.type_of(fact)));
        let values: Vec<_> = parameters.iter().map(known).collect();
        let Some(head) = known(&head) else { return may_throw(Term::ANY) };
        if let Some(values) = values.iter().copied().collect::<Option<Terms>>() {
            return match universe.apply_type(head, &values) {
                Ok(ty) if universe.is_type(ty) && universe.is_closed(ty) => {
                    Outcome::total(lattice.of_type(universe.singleton_type(ty)))
                }
                Ok(ty) => Outcome::total(Fact::Constant(ty)),
                Err(_) => may_throw(Term::ANY),
            };
        }
        let all_types = parameters.iter().all(|&it| lattice.is_within(it, Term::TYPE));
        let closed = values.iter().map(|value| value.filter(|&it| universe.is_closed(it)));
        match universe[head] {
            Node::Vararg { .. } => may_throw(Term::TYPEOF_VARARG),
            _ if head == Term::UNION && all_types => Outcome::total(Fact::Type(Term::TYPE)),
            _ if head == Term::UNION => may_throw(universe.union(&[Term::TYPE, Term::TYPE_VAR])),
            // A variable among the parameters would leave the result outside every `Type{<:…}`.
            _ if values.iter().flatten().chain([&head]).any(|&it| !universe.is_closed(it))
                || parameters.iter().any(|&it| lattice.is_within(it, Term::TYPE_VAR)) =>
            {
                may_throw(Term::TYPE)
            }
            _ if head == Term::TUPLE => {
                let bound = |(at, (&fact, value)): (usize, (&Fact, Option<Term>))| match value {
                    Some(value) if universe.is_type(value) || matches!(universe[value], Node::Vararg { .. }) => value,
                    _ if at + 1 == parameters.len() && lattice.may_be(fact, Term::TYPEOF_VARARG) => Term::ANY_TAIL,
                    _ if lattice.is_within(fact, Term::TYPE) => lattice.denoted_type(fact).0,
                    _ => Term::ANY,
                };
                let bounds: Terms = parameters.iter().zip(closed).enumerate().map(bound).collect();
                may_throw(lattice.subtypes_of(universe.apply_type(head, &bounds).unwrap_or(Term::TUPLE)))
            }
            Node::Where { .. } if universe.unwrap(head).0.len() >= parameters.len() => {
                // A variable passes every check, so this fails only if a known parameter is wrong.
                let placeholder = universe.open(head).map(|(variable, _)| variable);
                let sample: Terms = values.iter().filter_map(|value| value.or(placeholder)).collect();
                if universe.apply_type(head, &sample).is_err() {
                    return may_throw(Term::ANY);
                }
                let mut unknowns = Terms::new();
                let parts = |(at, (&fact, value)): (usize, (&Fact, Option<Term>))| {
                    let bound = lattice.is_within(fact, Term::TYPE).then(|| lattice.denoted_type(fact).0);
                    (value.or_else(|| self.shape_of(fact, at, &mut unknowns)), bound)
                };
                let parts: Vec<_> = parameters.iter().zip(closed).enumerate().map(parts).collect();
                let ty = lattice.apply_partly(head, parts.into_iter(), |applied| universe.singleton_type(applied));
                let ty = unknowns.iter().rev().fold(ty, |body, &unknown| universe.close(unknown, body));
                let is_valid = |&fact: &Fact| {
                    lattice.is_within(fact, Term::TYPE)
                        || matches!(lattice.type_of(fact), Term::SYMBOL | Term::INT64 | Term::BOOL)
                };
                let accepts_any = |name| universe.wrapper(name) == head && universe.accepts_any_parameters(name);
                let nothrow = universe.name_of(head).is_some_and(accepts_any) && parameters.iter().all(is_valid);
                Outcome::new(lattice.of_type(ty), Effects::TOTAL.nothrow_if(nothrow))
            }
            _ => may_throw(Term::ANY),
        }
    }
}
