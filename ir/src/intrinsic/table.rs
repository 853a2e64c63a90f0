//! Each intrinsic's rule and inlining cost.

use super::{
    Intrinsic,
    float::{Format, minimum},
    integer::Integer,
};
use crate::{Flags, Term};

/// What an intrinsic takes, gives and computes. Operands have one primitive type unless a variant says otherwise.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    Unary(fn(Integer) -> u128),
    Binary(fn(Integer, Integer) -> u128),
    Compare(fn(Integer, Integer) -> bool),
    /// The count is unsigned and of any primitive type.
    Shift(fn(Integer, u32) -> u128),
    /// Gives a tuple of the wrapped result and whether it overflowed.
    Overflowing(fn(Integer, Integer) -> (u128, bool)),
    /// Without a result, a checked division throws and an unchecked one has undefined behaviour. That is so
    /// for the divisor 0 and, if it `overflows`, may be so for -1.
    Divide {
        checked: bool,
        overflows: bool,
        divide: fn(Integer, Integer) -> Option<u128>,
    },
    /// Works on this many floats' sign bits, so it is exact for NaNs too.
    FloatSign(usize, fn(Integer, Integer) -> u128),
    FloatUnary(fn(f64) -> f64),
    FloatBinary(fn(f64, f64) -> f64),
    FloatCompare(fn(f64, f64) -> bool),
    /// Takes three floats. What it computes is `settled` if no machine has a choice in it.
    MultiplyAdd {
        settled: bool,
        compute: fn(Format, [f64; 3]) -> Option<u128>,
    },
    /// Typed as the given intrinsic, but the code generator may change its value.
    Fast(Intrinsic),
    /// Takes the result's type, then a value.
    Convert(Conversion),
    /// Takes a pointer and a `UInt64`.
    Offset(fn(u128, u128) -> u128),
    /// Reaches outside its operands, so it is never evaluated.
    External {
        least: usize,
        most: usize,
        gives: Gives,
        effects: Flags,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Conversion {
    Reinterpret,
    Truncate,
    Extend { signed: bool },
    ToFloat { signed: bool },
    ToInteger { signed: bool },
    NarrowFloat,
    WidenFloat,
}

/// The result of an external intrinsic. `T` is what its first operand points to.
#[derive(Clone, Copy)]
pub(super) enum Gives {
    Always(Term),
    FirstOperand,
    /// `T`
    Pointee,
    /// `Pair{T, T}`
    OldAndNew,
    /// `@NamedTuple{old::T, success::Bool}`
    OldAndSuccess,
    /// The type that is the second operand.
    Declared,
    /// A pointer to the type that is the second operand, or to `Nothing` without one.
    PointerToDeclared,
}

const fn external(least: usize, most: usize, gives: Gives, effects: Flags) -> Rule {
    Rule::External { least, most, gives, effects }
}

const fn division(checked: bool, overflows: bool, divide: fn(Integer, Integer) -> Option<u128>) -> Rule {
    Rule::Divide { checked, overflows, divide }
}

const WRITES: Flags = Flags::TERMINATES;
const READS: Flags = WRITES.union(Flags::EFFECT_FREE);
const ASKS_MACHINE: Flags = READS.union(Flags::NO_UB).union(Flags::LOCAL_MEMORY);

impl Intrinsic {
    /// What a call adds to the cost of inlining its caller, on Julia's scale.
    pub fn cost(self) -> u32 {
        self.row().0
    }

    pub(super) fn rule(self) -> Rule {
        self.row().1
    }

    fn row(self) -> (u32, Rule) {
        use Conversion::*;
        use Rule::*;
        match self {
            Self::Bitcast => (0, Convert(Reinterpret)),
            Self::TruncInt => (0, Convert(Truncate)),
            Self::SextInt => (0, Convert(Extend { signed: true })),
            Self::ZextInt => (0, Convert(Extend { signed: false })),
            Self::Sitofp => (1, Convert(ToFloat { signed: true })),
            Self::Uitofp => (1, Convert(ToFloat { signed: false })),
            Self::Fptosi => (1, Convert(ToInteger { signed: true })),
            Self::Fptoui => (1, Convert(ToInteger { signed: false })),
            Self::Fptrunc => (1, Convert(NarrowFloat)),
            Self::Fpext => (1, Convert(WidenFloat)),

            Self::NegInt => (0, Unary(|a| a.bits.wrapping_neg())),
            Self::NotInt => (0, Unary(|a| !a.bits)),
            Self::BswapInt => (1, Unary(Integer::swap_bytes)),
            Self::CtpopInt => (1, Unary(|a| a.bits.count_ones().into())),
            Self::CtlzInt => (1, Unary(Integer::leading_zeros)),
            Self::CttzInt => (1, Unary(Integer::trailing_zeros)),
            Self::AddInt => (1, Binary(|a, b| a.bits.wrapping_add(b.bits))),
            Self::SubInt => (1, Binary(|a, b| a.bits.wrapping_sub(b.bits))),
            Self::MulInt => (3, Binary(|a, b| a.bits.wrapping_mul(b.bits))),
            Self::AndInt => (1, Binary(|a, b| a.bits & b.bits)),
            Self::OrInt => (1, Binary(|a, b| a.bits | b.bits)),
            Self::XorInt => (1, Binary(|a, b| a.bits ^ b.bits)),
            Self::FlipsignInt => (1, Binary(Integer::flip_sign)),
            Self::ShlInt => (1, Shift(|a, count| a.bits.unbounded_shl(count))),
            Self::LshrInt => (1, Shift(|a, count| a.bits.unbounded_shr(count))),
            Self::AshrInt => (1, Shift(|a, count| a.signed().unbounded_shr(count) as u128)),

            Self::EqInt => (1, Compare(|a, b| a.bits == b.bits)),
            Self::NeInt => (1, Compare(|a, b| a.bits != b.bits)),
            Self::SltInt => (1, Compare(|a, b| a.signed() < b.signed())),
            Self::SleInt => (1, Compare(|a, b| a.signed() <= b.signed())),
            Self::UltInt => (1, Compare(|a, b| a.bits < b.bits)),
            Self::UleInt => (1, Compare(|a, b| a.bits <= b.bits)),

            Self::CheckedSaddInt => (2, Overflowing(|a, b| a.narrow_signed(a.signed().overflowing_add(b.signed())))),
            Self::CheckedSsubInt => (2, Overflowing(|a, b| a.narrow_signed(a.signed().overflowing_sub(b.signed())))),
            Self::CheckedSmulInt => (5, Overflowing(|a, b| a.narrow_signed(a.signed().overflowing_mul(b.signed())))),
            Self::CheckedUaddInt => (2, Overflowing(|a, b| a.narrow_unsigned(a.bits.overflowing_add(b.bits)))),
            Self::CheckedUsubInt => (2, Overflowing(|a, b| a.narrow_unsigned(a.bits.overflowing_sub(b.bits)))),
            Self::CheckedUmulInt => (5, Overflowing(|a, b| a.narrow_unsigned(a.bits.overflowing_mul(b.bits)))),

            Self::SdivInt => (20, division(false, true, Integer::signed_quotient)),
            Self::SremInt => (20, division(false, true, |a, b| a.signed_quotient(b).and(a.signed_remainder(b)))),
            Self::UdivInt => (20, division(false, false, |a, b| a.bits.checked_div(b.bits))),
            Self::UremInt => (20, division(false, false, |a, b| a.bits.checked_rem(b.bits))),
            Self::CheckedSdivInt => (40, division(true, true, Integer::signed_quotient)),
            Self::CheckedSremInt => (40, division(true, false, Integer::signed_remainder)),
            Self::CheckedUdivInt => (40, division(true, false, |a, b| a.bits.checked_div(b.bits))),
            Self::CheckedUremInt => (40, division(true, false, |a, b| a.bits.checked_rem(b.bits))),

            Self::NegFloat => (1, FloatSign(1, |a, _| a.bits ^ a.sign_bit())),
            Self::AbsFloat => (2, FloatSign(1, |a, _| a.bits & !a.sign_bit())),
            Self::CopysignFloat => (2, FloatSign(2, |a, b| a.bits & !a.sign_bit() | b.bits & b.sign_bit())),
            Self::CeilLlvm => (10, FloatUnary(f64::ceil)),
            Self::FloorLlvm => (10, FloatUnary(f64::floor)),
            Self::TruncLlvm => (10, FloatUnary(f64::trunc)),
            Self::RintLlvm => (10, FloatUnary(f64::round_ties_even)),
            Self::SqrtLlvm => (20, FloatUnary(f64::sqrt)),
            Self::AddFloat => (2, FloatBinary(|a, b| a + b)),
            Self::SubFloat => (2, FloatBinary(|a, b| a - b)),
            Self::MulFloat => (8, FloatBinary(|a, b| a * b)),
            Self::DivFloat => (10, FloatBinary(|a, b| a / b)),
            Self::MinFloat => (1, FloatBinary(minimum)),
            Self::MaxFloat => (1, FloatBinary(|a, b| -minimum(-a, -b))),
            Self::FmaFloat => (8, MultiplyAdd { settled: true, compute: Format::fused }),
            Self::MuladdFloat => (8, MultiplyAdd { settled: false, compute: Format::perhaps_fused }),
            Self::EqFloat => (2, FloatCompare(|a, b| a == b)),
            Self::NeFloat => (2, FloatCompare(|a, b| a != b)),
            Self::LtFloat => (2, FloatCompare(|a, b| a < b)),
            Self::LeFloat => (2, FloatCompare(|a, b| a <= b)),
            Self::Fpiseq => (1, FloatCompare(|a, b| a.is_nan() && b.is_nan() || a.to_bits() == b.to_bits())),

            Self::NegFloatFast => (1, Fast(Self::NegFloat)),
            Self::AddFloatFast => (2, Fast(Self::AddFloat)),
            Self::SubFloatFast => (2, Fast(Self::SubFloat)),
            Self::MulFloatFast => (8, Fast(Self::MulFloat)),
            Self::DivFloatFast => (10, Fast(Self::DivFloat)),
            Self::MinFloatFast => (1, Fast(Self::MinFloat)),
            Self::MaxFloatFast => (1, Fast(Self::MaxFloat)),
            Self::SqrtLlvmFast => (20, Fast(Self::SqrtLlvm)),
            Self::EqFloatFast => (1, Fast(Self::EqFloat)),
            Self::NeFloatFast => (1, Fast(Self::NeFloat)),
            Self::LtFloatFast => (1, Fast(Self::LtFloat)),
            Self::LeFloatFast => (1, Fast(Self::LeFloat)),

            Self::AddPtr => (1, Offset(u128::wrapping_add)),
            Self::SubPtr => (1, Offset(u128::wrapping_sub)),
            Self::Pointerref => (4, external(3, 3, Gives::Pointee, READS)),
            Self::Pointerset => (5, external(4, 4, Gives::FirstOperand, WRITES)),
            Self::AtomicFence => (4, external(1, 1, Gives::Always(Term::NOTHING_TYPE), WRITES)),
            Self::AtomicPointerref => (4, external(2, 2, Gives::Pointee, WRITES)),
            Self::AtomicPointerset => (5, external(3, 3, Gives::FirstOperand, WRITES)),
            Self::AtomicPointerswap => (5, external(3, 3, Gives::Pointee, WRITES)),
            Self::AtomicPointermodify => (5, external(4, 4, Gives::OldAndNew, Flags::empty())),
            Self::AtomicPointerreplace => (5, external(5, 5, Gives::OldAndSuccess, WRITES)),
            Self::Cglobal => (5, external(1, 2, Gives::PointerToDeclared, WRITES)),
            Self::HaveFma => (1, external(1, 1, Gives::Always(Term::BOOL), ASKS_MACHINE)),
            Self::Llvmcall => (10, external(3, usize::MAX, Gives::Declared, Flags::empty())),
        }
    }
}

impl Rule {
    pub fn accepts_count(self, count: usize) -> bool {
        match self {
            Rule::Unary(_) | Rule::FloatUnary(_) => count == 1,
            Rule::MultiplyAdd { .. } => count == 3,
            Rule::FloatSign(operands, _) => count == operands,
            Rule::Fast(exact) => exact.rule().accepts_count(count),
            Rule::External { least, most, .. } => (least..=most).contains(&count),
            _ => count == 2,
        }
    }
}
