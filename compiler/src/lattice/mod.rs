//! What inference can know about a value, and the order and operations on that knowledge.

mod join;
mod widening;

use std::sync::Arc;

use inferry_ir::{Interner, Node, Term, Terms, TypeName, Universe};
use smallvec::SmallVec;

/// A set of values. Each set has one preferred form, which the [`Lattice`]'s constructors give: a type that has
/// only one value is that constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fact {
    /// Last in a list of arguments or tuple fields, the term may be a `Vararg`.
    Type(Term),
    Constant(Term),
    Partial(u32),
    Test(u32),
}

pub(crate) type Facts = SmallVec<Fact, 6>;

/// A value of the frame being inferred: its arguments come first, then its instructions' results.
pub(crate) type Value = u32;

/// A struct of which more is known than its type says.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Partial {
    pub ty: Term,
    /// The leading fields, which are all assigned.
    pub fields: Facts,
}

/// A `Bool` that tells something about another value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Test {
    pub subject: Value,
    pub if_true: Fact,
    pub if_false: Fact,
}

impl Fact {
    pub const BOTTOM: Self = Self::Type(Term::BOTTOM);
    pub const ANY: Self = Self::Type(Term::ANY);
    pub const BOOL: Self = Self::Type(Term::BOOL);
    pub const INT: Self = Self::Type(Term::INT64);
    pub const NOTHING: Self = Self::Constant(Term::NOTHING);

    pub const fn bool(value: bool) -> Self {
        Self::Constant(Term::bool(value))
    }

    pub const fn constant(self) -> Option<Term> {
        match self {
            Self::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// Without what it says about other values, for use where those are out of reach.
    pub const fn standalone(self) -> Self {
        match self {
            Self::Test(_) => Self::BOOL,
            other => other,
        }
    }
}

pub(crate) struct Lattice {
    pub universe: Arc<Universe>,
    partials: Interner<Partial>,
    tests: Interner<Test>,
}

impl Lattice {
    pub fn new(universe: Arc<Universe>) -> Self {
        Self { universe, partials: Interner::default(), tests: Interner::default() }
    }

    pub fn count(&self) -> usize {
        self.partials.count() + self.tests.count()
    }

    pub fn partial(&self, id: u32) -> &Partial {
        &self.partials.get(id).0
    }

    pub fn test(&self, id: u32) -> Test {
        self.tests.get(id).0
    }

    pub fn new_partial(&self, ty: Term, fields: Facts) -> Fact {
        Fact::Partial(self.partials.intern(Partial { ty, fields }, |_| ()))
    }

    pub fn new_test(&self, subject: Value, if_true: Fact, if_false: Fact) -> Fact {
        match (if_true, if_false) {
            (Fact::BOTTOM, Fact::BOTTOM) => Fact::BOTTOM,
            (Fact::BOTTOM, _) => Fact::bool(false),
            (_, Fact::BOTTOM) => Fact::bool(true),
            _ if if_true == if_false => Fact::BOOL,
            _ => Fact::Test(self.tests.intern(Test { subject, if_true, if_false }, |_| ())),
        }
    }

    /// The values of a closed type.
    #[inline]
    pub fn of_type(&self, ty: Term) -> Fact {
        let universe = &*self.universe;
        if universe.is_concrete(ty) {
            return universe.sole_instance(ty).map_or(Fact::Type(ty), Fact::Constant);
        }
        match universe.as_singleton_type(ty) {
            Some(only) if self.has_one_spelling(only) => Fact::Constant(only),
            _ if universe.is_type(ty) || universe.is_variable(ty) || self.as_repeated(Fact::Type(ty)).is_some() => {
                Fact::Type(ty)
            }
            // As the element of `Tuple{1}`, which has no values.
            _ => Fact::BOTTOM,
        }
    }

    /// Whether every type that equals `ty` is also identical to it.
    pub fn has_one_spelling(&self, ty: Term) -> bool {
        let universe = &*self.universe;
        match universe[ty] {
            _ if universe.is_concrete(ty) => true,
            Node::Bottom => true,
            Node::Data { name, ref parameters } => {
                name != TypeName::TUPLE
                    && universe.is_closed(ty)
                    && parameters.iter().all(|&it| !universe.is_type(it) || self.has_one_spelling(it))
            }
            _ => false,
        }
    }

    /// The smallest type that contains the fact's values, as dispatch sees them.
    #[inline]
    pub fn type_of(&self, fact: Fact) -> Term {
        match fact {
            Fact::Type(ty) => ty,
            Fact::Constant(value) => self.universe.dispatch_type_of(value),
            Fact::Partial(id) => self.partial(id).ty,
            Fact::Test(_) => Term::BOOL,
        }
    }

    /// The element type, if the fact stands for any number of trailing arguments.
    #[inline]
    pub fn as_repeated(&self, fact: Fact) -> Option<Term> {
        match fact {
            Fact::Type(ty) if let Node::Vararg { element, .. } = self.universe[ty] => Some(element),
            _ => None,
        }
    }

    pub fn signature(&self, arguments: &[Fact]) -> Term {
        self.universe.tuple_type(&arguments.iter().map(|&fact| self.type_of(fact)).collect::<SmallVec<Term, 8>>())
    }

    /// Whether the fact says more than [`Lattice::type_of`] does.
    pub fn is_informative(&self, fact: Fact) -> bool {
        match fact {
            Fact::Type(_) | Fact::Test(_) => false,
            Fact::Constant(_) => self.of_type(self.type_of(fact)) != fact,
            Fact::Partial(_) => true,
        }
    }

    /// Whether the fact names a `TypeVar` outside its `Where`.
    pub fn mentions_variable(&self, fact: Fact) -> bool {
        match fact {
            Fact::Constant(value) => self.universe.summary(value).has_free,
            Fact::Partial(id) => {
                self.partial(id).fields.iter().any(|&field| inferry_ir::recurse(|| self.mentions_variable(field)))
            }
            Fact::Type(_) | Fact::Test(_) => false,
        }
    }

    /// The fact without anything that its type does not say.
    pub fn widen_to_type(&self, fact: Fact) -> Fact {
        self.of_type(self.type_of(fact))
    }

    /// The elements of a tuple type, which may be under `Where`s. The last may be a `Vararg`.
    pub fn elements(&self, tuple: Term) -> Option<Facts> {
        let universe = &*self.universe;
        let (variables, body) = universe.unwrap(tuple);
        let shape = universe.tuple_shape(body)?;
        let mut facts: Facts = shape.fixed.iter().map(|&ty| self.of_type(universe.project(&variables, ty))).collect();
        facts.extend(shape.repeated.map(|ty| Fact::Type(universe.vararg(universe.project(&variables, ty)))));
        Some(facts)
    }

    /// The tuple of these values.
    pub fn tuple(&self, elements: &[Fact]) -> Fact {
        let universe = &*self.universe;
        if let Some(values) = elements.iter().map(|it| it.constant()).collect::<Option<Terms>>() {
            return Fact::Constant(universe.tuple(&values));
        }
        let stored = |&fact: &Fact| match (fact, self.as_repeated(fact)) {
            (Fact::Constant(value), _) => universe.type_of(value),
            (_, Some(element)) => universe.vararg(self.stored_type(element)),
            _ => self.stored_type(self.type_of(fact)),
        };
        let types: Terms = elements.iter().map(stored).collect();
        let ty = universe.tuple_type(&types);
        let says_more = |(&fact, &ty): (&Fact, &Term)| fact.standalone() != self.of_type(ty);
        if ty != Term::BOTTOM && elements.iter().zip(&types).any(says_more) {
            self.new_partial(ty, elements.iter().map(|fact| fact.standalone()).collect())
        } else {
            self.of_type(ty)
        }
    }

    /// What a tuple's type says of an element of type `ty`: `DataType` rather than `Type{Int64}`, for one.
    fn stored_type(&self, ty: Term) -> Term {
        let universe = &*self.universe;
        if universe.is_concrete(ty) || ty == Term::ANY {
            return ty;
        }
        let stored = |&member: &Term| match universe.as_singleton_type(member) {
            Some(only) if self.has_one_spelling(only) => universe.type_of(only),
            _ if universe.name_of(member) == Some(TypeName::TYPE) => Term::TYPE,
            _ => member,
        };
        universe.union(&universe.members(&ty).iter().map(stored).collect::<Terms>())
    }

    /// The leading fields that a constant or partly known struct has assigned.
    pub fn known_fields(&self, fact: Fact) -> Option<Facts> {
        match fact {
            Fact::Partial(id) => Some(self.partial(id).fields.clone()),
            Fact::Constant(value) => {
                let assigned = self.universe.as_fields(value)?.iter().take_while(|&&field| field != Term::UNDEFINED);
                Some(assigned.map(|&field| Fact::Constant(field)).collect())
            }
            _ => None,
        }
    }

    #[inline]
    pub fn is_within(&self, fact: Fact, ty: Term) -> bool {
        let own = self.type_of(fact);
        own == ty || ty == Term::ANY || self.universe.is_subtype(own, ty)
    }

    pub fn may_be(&self, fact: Fact, ty: Term) -> bool {
        match fact {
            Fact::Constant(value) => self.universe.may_be_subtype(self.universe.dispatch_type_of(value), ty),
            _ => self.universe.may_intersect(self.type_of(fact), ty),
        }
    }

    /// Whether every value of `a` is one of `b`.
    pub fn leq(&self, a: Fact, b: Fact) -> bool {
        if a == b || a == Fact::BOTTOM {
            return true;
        }
        match (a, b) {
            (_, Fact::Type(ty)) => match (self.as_repeated(a), self.as_repeated(b)) {
                (None, None) => self.is_within(a, ty),
                (Some(a), Some(b)) => self.universe.is_subtype(a, b),
                _ => false,
            },
            (Fact::Test(a), Fact::Test(b)) => {
                let (a, b) = (self.test(a), self.test(b));
                a.subject == b.subject && self.leq(a.if_true, b.if_true) && self.leq(a.if_false, b.if_false)
            }
            (Fact::Constant(_) | Fact::Partial(_), Fact::Partial(b)) => {
                let b = self.partial(b);
                let covers = |fields: Facts| {
                    fields.len() >= b.fields.len()
                        && fields.iter().zip(&b.fields).all(|(&x, &y)| inferry_ir::recurse(|| self.leq(x, y)))
                };
                self.is_within(a, b.ty) && self.known_fields(a).is_some_and(covers)
            }
            _ => false,
        }
    }

    /// The values of `fact` that have the type `ty`, or more.
    pub fn meet(&self, fact: Fact, ty: Term) -> Fact {
        match fact {
            _ if self.type_of(fact) == ty
                || ty == Term::ANY
                || self.universe.may_be_subtype(self.type_of(fact), ty) =>
            {
                fact
            }
            Fact::Type(own) => self.of_type(self.universe.intersect(own, ty)),
            Fact::Partial(id) if !self.universe.is_concrete(self.partial(id).ty) => {
                let Partial { ty: own, fields } = self.partial(id);
                let narrowed = self.universe.intersect(*own, ty);
                match self.elements(narrowed) {
                    Some(types)
                        if types.len() == fields.len() && self.as_repeated(types[types.len() - 1]).is_none() =>
                    {
                        let met = |(&field, &ty): (&Fact, &Fact)| match self.as_repeated(field) {
                            Some(_) => ty,
                            None => self.meet(field, self.type_of(ty)),
                        };
                        self.tuple(&fields.iter().zip(&types).map(met).collect::<Facts>())
                    }
                    _ => self.of_type(narrowed),
                }
            }
            _ => Fact::BOTTOM,
        }
    }

    /// What is known of a value of which both facts hold.
    pub fn narrow(&self, known: Fact, learnt: Fact) -> Fact {
        match (known, learnt) {
            (Fact::Constant(a), Fact::Constant(b)) if a.as_bool().is_some() && a != b => Fact::BOTTOM,
            (Fact::Constant(_), _) => self.meet(known, self.type_of(learnt)),
            _ if self.leq(learnt, known.standalone()) && learnt != Fact::BOOL => learnt,
            (_, Fact::Constant(_)) if self.may_be(learnt, self.type_of(known)) => learnt,
            _ => self.meet(known, self.type_of(learnt)),
        }
    }

    /// The values of `fact` that do not have the type `ty`, or more.
    pub fn without(&self, fact: Fact, ty: Term) -> Fact {
        let universe = &*self.universe;
        match fact {
            _ if self.is_within(fact, ty) => Fact::BOTTOM,
            Fact::Type(own) if let Node::Union(members) = &universe[own] => {
                let rest: Terms = members.iter().copied().filter(|&member| !universe.is_subtype(member, ty)).collect();
                self.of_type(universe.union_of_distinct(&rest))
            }
            _ => fact,
        }
    }

    /// If the fact's values are types: a type that contains each of them, and whether it is the only one.
    /// Values that are not types are left out.
    pub fn denoted_type(&self, fact: Fact) -> (Term, bool) {
        let universe = &*self.universe;
        if let Fact::Constant(value) = fact {
            let is_type = universe.is_type(value);
            return if is_type && !universe.is_closed(value) {
                (Term::ANY, false)
            } else {
                (if is_type { value } else { Term::BOTTOM }, is_type)
            };
        }
        let ty = self.type_of(fact);
        if let Some(only) = universe.as_singleton_type(ty) {
            return (if universe.is_type(only) { only } else { Term::BOTTOM }, true);
        }
        let denoted = |&member: &Term| {
            let (variables, body) = universe.unwrap(member);
            match universe.as_singleton_type(body) {
                Some(inner) if universe.is_type(inner) || universe.summary(inner).loose > 0 => {
                    universe.project(&variables, inner)
                }
                _ if universe.may_intersect(member, Term::TYPE) => Term::ANY,
                _ => Term::BOTTOM,
            }
        };
        (universe.union(&universe.members(&ty).iter().map(denoted).collect::<Terms>()), false)
    }

    /// `Type{<:bound}`.
    pub fn subtypes_of(&self, bound: Term) -> Term {
        let variable = inferry_ir::Variable { name: Term::T_NAME, lower: Term::BOTTOM, upper: bound };
        self.universe.quantify(variable, Term::TYPE_BODY)
    }
}
