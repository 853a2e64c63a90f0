//! What the types of an intrinsic's operands say about its result and effects.

use std::cmp::Ordering;

use super::{
    Intrinsic,
    float::Format,
    integer::Integer,
    table::{Conversion, Gives, Rule},
};
use crate::{Evaluation, Flags, Term, Terms, TypeName, Universe};

/// Whether an intrinsic accepts operands of some types.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Validity {
    Valid,
    Invalid,
    Unsure,
}

impl Validity {
    fn valid_if(condition: bool, otherwise: Self) -> Self {
        if condition { Self::Valid } else { otherwise }
    }
}

const PURE: Flags = Flags::EFFECT_FREE.union(Flags::TERMINATES).union(Flags::LOCAL_MEMORY);

impl Intrinsic {
    /// The type of the result: `Union{}` if the call must throw. A type operand has the type `Type{T}`.
    pub fn result_type(self, universe: &Universe, argument_types: &[Term]) -> Term {
        let rule = self.rule();
        let types = rule.operand_types(universe, argument_types);
        if types.contains(&Term::BOTTOM) || rule.validity(universe, &types) == Validity::Invalid {
            return Term::BOTTOM;
        }
        match rule {
            Rule::Compare(_) | Rule::FloatCompare(_) => Term::BOOL,
            Rule::Overflowing(_) => universe.tuple_type(&[types[0], Term::BOOL]),
            Rule::Fast(exact) => exact.result_type(universe, argument_types),
            Rule::External { gives, .. } => gives.result_type(universe, &types).unwrap_or(Term::ANY),
            _ => types[0],
        }
    }

    /// The effects of a call. `constants` has the value of each argument that is known.
    ///
    /// A NaN's sign and payload are not counted against `CONSISTENT`, though such a result is never evaluated.
    pub fn effects(self, universe: &Universe, argument_types: &[Term], constants: &[Option<Term>]) -> Flags {
        let rule = self.rule();
        let valid = rule.validity(universe, &rule.operand_types(universe, argument_types)) == Validity::Valid;
        let evaluates = || {
            let arguments: Option<Terms> = constants.iter().copied().collect();
            arguments.is_some_and(|arguments| matches!(self.evaluate(universe, &arguments), Evaluation::Value(_)))
        };
        let mut flags = PURE | Flags::CONSISTENT | Flags::NO_UB;
        // `Type{<:Int64}` also holds `Union{}`, which nothing converts to.
        let is_target_known = || !self.is_conversion() || exact_instance(universe, argument_types[0]).is_some();
        flags.set(Flags::NOTHROW, valid && is_target_known());
        match rule {
            Rule::External { effects, .. } => {
                let names_type = |&ty: &Term| exact_instance(universe, ty).and_then(Format::of).is_some();
                flags = effects;
                flags.set(Flags::NOTHROW, self == Self::HaveFma && matches!(argument_types, [ty] if names_type(ty)));
            }
            Rule::Fast(exact) => flags = exact.effects(universe, argument_types, constants) - Flags::CONSISTENT,
            Rule::MultiplyAdd { settled: false, .. } | Rule::Convert(Conversion::ToInteger { .. }) => {
                flags.set(Flags::CONSISTENT, evaluates());
            }
            Rule::Divide { checked, overflows, .. } => {
                let divisor = constants.get(1).copied().flatten();
                if !divisor.is_some_and(|divisor| is_safe_divisor(universe, divisor, overflows)) && !evaluates() {
                    flags -= if checked { Flags::NOTHROW } else { Flags::NO_UB | Flags::CONSISTENT };
                }
            }
            _ => {}
        }
        flags
    }
}

fn is_safe_divisor(universe: &Universe, divisor: Term, overflows: bool) -> bool {
    let Some((ty, bits)) = universe.as_bits(divisor) else { return false };
    let is_minus_one = |width| Integer { bits, width }.signed() == -1;
    bits != 0 && !(overflows && universe.primitive_width(ty).is_none_or(is_minus_one))
}

/// The `T` of a `Type{T}` that has no other instance.
fn exact_instance(universe: &Universe, ty: Term) -> Option<Term> {
    universe.as_singleton_type(ty).filter(|&instance| universe.is_type(instance) && universe.is_closed(instance))
}

/// A type that contains each type that is an instance of `ty`.
fn instance_bound(universe: &Universe, ty: Term) -> Term {
    if let Some(instance) = exact_instance(universe, ty) {
        return instance;
    }
    let bound = |member: &Term| {
        let (variables, body) = universe.unwrap(*member);
        let instance = universe.as_singleton_type(body).map_or(Term::ANY, |inner| universe.rewrap(&variables, inner));
        if universe.is_type(instance) { instance } else { Term::ANY }
    };
    universe.union(&universe.members(&ty).iter().map(bound).collect::<Terms>())
}

impl Rule {
    /// The arguments' types, with a conversion's first replaced by the type that it converts to.
    fn operand_types(self, universe: &Universe, argument_types: &[Term]) -> Terms {
        let mut types = Terms::from(argument_types);
        if let (Rule::Convert(_), Some(first)) = (self, types.first_mut()) {
            *first = instance_bound(universe, *first);
        }
        types
    }

    pub(super) fn validity(self, universe: &Universe, types: &[Term]) -> Validity {
        use Validity::{Invalid, Unsure, Valid};
        match self {
            _ if !self.accepts_count(types.len()) => return Invalid,
            Rule::External { .. } => return Unsure,
            Rule::Fast(exact) => return exact.rule().validity(universe, types),
            _ => {}
        }
        if types.iter().any(|&ty| universe.is_concrete(ty) && universe.primitive_width(ty).is_none()) {
            return Invalid;
        }
        let (first, last) = (types[0], types[types.len() - 1]);
        let concrete = types.iter().all(|&ty| universe.is_concrete(ty));
        match self {
            // Any `Ptr` will do as the source, whatever it points to.
            Rule::Convert(conversion) if universe.is_concrete(first) => conversion.validity(universe, first, last),
            Rule::Offset(_) => {
                Validity::valid_if(universe.name_of(first) == Some(TypeName::PTR) && last == Term::UINT64, Unsure)
            }
            _ if !concrete => Unsure,
            Rule::Shift(_) => Valid,
            _ if types.iter().any(|&ty| ty != first) => Invalid,
            Rule::Unary(_) | Rule::Binary(_) | Rule::Compare(_) => Valid,
            // Compiled code computes on one bit of a `Bool`, and Julia's interpreter on eight.
            Rule::Overflowing(_) | Rule::Divide { .. } => Validity::valid_if(first != Term::BOOL, Unsure),
            _ => Validity::valid_if(Format::of(first).is_some(), Unsure),
        }
    }
}

impl Conversion {
    fn validity(self, universe: &Universe, to: Term, from: Term) -> Validity {
        let Some((to_width, from_width)) = universe.primitive_width(to).zip(universe.primitive_width(from)) else {
            return Validity::Unsure;
        };
        let is_float = |ty| Format::of(ty).is_some();
        let order = to_width.cmp(&from_width);
        let resize = |wanted: Ordering| match order {
            Ordering::Equal => Validity::Unsure,
            _ => Validity::valid_if(order == wanted, Validity::Invalid),
        };
        match self {
            Self::Reinterpret => Validity::valid_if(order.is_eq(), Validity::Invalid),
            Self::Truncate => resize(Ordering::Less),
            Self::Extend { .. } => resize(Ordering::Greater),
            Self::ToFloat { .. } => Validity::valid_if(is_float(to), Validity::Unsure),
            Self::ToInteger { .. } => Validity::valid_if(is_float(from), Validity::Unsure),
            _ if !is_float(to) || !is_float(from) => Validity::Unsure,
            Self::NarrowFloat => resize(Ordering::Less),
            Self::WidenFloat => resize(Ordering::Greater),
        }
    }
}

impl Gives {
    fn result_type(self, universe: &Universe, types: &[Term]) -> Option<Term> {
        let pointee = || {
            let (variables, body) = universe.unwrap(types[0]);
            let pointee = universe.rewrap(&variables, universe.parameters_of(body, TypeName::PTR)?[0]);
            universe.is_type(pointee).then_some(pointee)
        };
        let exact_pointee = || pointee().filter(|_| universe.is_concrete(types[0]));
        Some(match self {
            Gives::Always(ty) => ty,
            Gives::FirstOperand => types[0],
            Gives::Pointee => pointee()?,
            Gives::OldAndNew => match exact_pointee() {
                Some(pointee) => universe.data(TypeName::PAIR, &[pointee, pointee]),
                None => universe.wrapper(TypeName::PAIR),
            },
            Gives::OldAndSuccess => {
                let names = universe.tuple(&[universe.symbol("old"), universe.symbol("success")]);
                universe.data(TypeName::NAMED_TUPLE, &[names, universe.tuple_type(&[exact_pointee()?, Term::BOOL])])
            }
            Gives::Declared => instance_bound(universe, types[1]),
            Gives::PointerToDeclared => match types.get(1).map(|&ty| exact_instance(universe, ty)) {
                None => Term::VOID_POINTER,
                Some(Some(pointee)) => universe.data(TypeName::PTR, &[pointee]),
                Some(None) => universe.wrapper(TypeName::PTR),
            },
        })
    }
}
