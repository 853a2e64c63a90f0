//! Evaluates an intrinsic on primitive values, bit for bit.

use smallvec::SmallVec;

use super::{
    Intrinsic,
    float::{Format, truncate},
    integer::Integer,
    table::{Conversion, Rule},
    typing::Validity,
};
use crate::{Term, Universe};

/// A primitive value that is not interned. Its bits are zero-extended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scalar {
    pub ty: Term,
    pub bits: u128,
}

pub(crate) enum Computed {
    Scalar(Scalar),
    /// A result, and whether it overflowed.
    Flagged(Scalar, bool),
    DivideError,
    /// The operands are of the wrong number or types.
    Invalid,
}

impl Intrinsic {
    /// Whether the first operand is the type of the result.
    pub(crate) fn is_conversion(self) -> bool {
        matches!(self.rule(), Rule::Convert(_))
    }

    /// The result, if it is the same on every machine. A conversion's type is passed as a value of that type.
    pub(crate) fn compute(self, universe: &Universe, operands: &[Scalar]) -> Option<Computed> {
        let rule = self.rule();
        let types: SmallVec<Term, 3> = operands.iter().map(|operand| operand.ty).collect();
        match rule.validity(universe, &types) {
            Validity::Valid => {}
            Validity::Invalid => return Some(Computed::Invalid),
            Validity::Unsure => return None,
        }
        let integer = |Scalar { ty, bits }| {
            universe
                .primitive_width(ty)
                .filter(|width| (1..=u128::BITS).contains(width))
                .map(|width| Integer { bits, width })
        };
        let (first, last) = (operands[0], operands[operands.len() - 1]);
        let (a, b) = (integer(first)?, integer(last)?);
        let scalar = |bits: u128| Scalar {
            ty: first.ty,
            bits: if first.ty == Term::BOOL { bits & 1 } else { a.with(bits).bits },
        };
        let truth = |holds: bool| Some(Computed::Scalar(Scalar { ty: Term::BOOL, bits: holds.into() }));
        let format = Format::of(first.ty);
        let float = |at: usize| format.map(|format| format.decode(operands[at].bits));
        let bits = match rule {
            Rule::Unary(apply) => apply(a),
            Rule::Binary(apply) | Rule::FloatSign(_, apply) => apply(a, b),
            Rule::Compare(holds) => return truth(holds(a, b)),
            Rule::Shift(shift) => shift(a, u32::try_from(b.bits).unwrap_or(u32::MAX)),
            Rule::Overflowing(apply) => {
                let (bits, overflowed) = apply(a, b);
                return Some(Computed::Flagged(scalar(bits), overflowed));
            }
            Rule::Divide { checked, divide, .. } => match divide(a, b) {
                Some(bits) => bits,
                None => return checked.then_some(Computed::DivideError),
            },
            Rule::FloatUnary(apply) => format?.encode(apply(float(0)?))?,
            Rule::FloatBinary(apply) => format?.encode(apply(float(0)?, float(1)?))?,
            Rule::FloatCompare(holds) => return truth(holds(float(0)?, float(1)?)),
            Rule::MultiplyAdd { compute, .. } => compute(format?, [float(0)?, float(1)?, float(2)?])?,
            Rule::Convert(conversion) => match conversion {
                Conversion::Reinterpret | Conversion::Truncate | Conversion::Extend { signed: false } => b.bits,
                Conversion::Extend { signed: true } => b.signed() as u128,
                Conversion::ToFloat { signed: false } => format?.encode_integer(false, b.bits)?,
                Conversion::ToFloat { signed: true } => {
                    format?.encode_integer(b.signed() < 0, b.signed().unsigned_abs())?
                }
                Conversion::ToInteger { signed } => truncate(Format::of(last.ty)?.decode(b.bits), a, signed)?,
                Conversion::NarrowFloat | Conversion::WidenFloat => Format::of(last.ty)?.convert(format?, b.bits)?,
            },
            Rule::Offset(apply) => apply(a.bits, b.bits),
            Rule::Fast(_) | Rule::External { .. } => return None,
        };
        Some(Computed::Scalar(scalar(bits)))
    }
}
