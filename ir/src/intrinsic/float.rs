//! IEEE arithmetic in three formats, done in `f64`.
//!
//! An `f64` has more than twice the digits of the narrower formats, so a sum, product, quotient or square root
//! that is rounded first to it and then to the format is correctly rounded. That is not so for a fused multiply-add.

use super::integer::Integer;
use crate::Term;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Half,
    Single,
    Double,
}

const HALF_INFINITY: u16 = 0x7c00;
const HALF_SIGN: u16 = 0x8000;
/// Halfway between the largest finite half and the next power of two.
const HALF_OVERFLOW: f64 = 65520.0;

impl Format {
    pub fn of(ty: Term) -> Option<Self> {
        match ty {
            Term::FLOAT16 => Some(Self::Half),
            Term::FLOAT32 => Some(Self::Single),
            Term::FLOAT64 => Some(Self::Double),
            _ => None,
        }
    }

    /// Exact, but for a NaN's payload.
    pub fn decode(self, bits: u128) -> f64 {
        match self {
            Self::Half => decode_half(bits as u16),
            Self::Single => f32::from_bits(bits as u32).into(),
            Self::Double => f64::from_bits(bits as u64),
        }
    }

    /// Rounds to nearest. A NaN has no encoding, because machines disagree on its sign and payload.
    pub fn encode(self, value: f64) -> Option<u128> {
        (!value.is_nan()).then(|| match self {
            Self::Half => encode_half(value).into(),
            Self::Single => (value as f32).to_bits().into(),
            Self::Double => value.to_bits().into(),
        })
    }

    /// The positive quiet NaN without a payload, which Julia calls `NaN`.
    pub fn plain_nan(self) -> u128 {
        match self {
            Self::Half => 0x7e00,
            Self::Single => 0x7fc0_0000,
            Self::Double => 0x7ff8 << 48,
        }
    }

    pub fn convert(self, to: Self, bits: u128) -> Option<u128> {
        if bits == self.plain_nan() { Some(to.plain_nan()) } else { to.encode(self.decode(bits)) }
    }

    pub fn encode_integer(self, negative: bool, magnitude: u128) -> Option<u128> {
        // An integer that `f64` rounds is infinite as a half, but for a single the second rounding would matter.
        let rounded = if self == Self::Single { f64::from(magnitude as f32) } else { magnitude as f64 };
        self.encode(if negative { -rounded } else { rounded })
    }

    pub fn fused(self, [a, b, c]: [f64; 3]) -> Option<u128> {
        let double = self.encode(a.mul_add(b, c));
        let single = || self.encode((a as f32).mul_add(b as f32, c as f32).into());
        match self {
            // Machines without half-precision arithmetic round twice.
            Self::Half => double.filter(|_| double == single()),
            Self::Single => single(),
            Self::Double => double,
        }
    }

    /// `a * b + c`, where it does not matter whether the machine fuses the two.
    pub fn perhaps_fused(self, [a, b, c]: [f64; 3]) -> Option<u128> {
        let unfused = self.encode(self.decode(self.encode(a * b)?) + c);
        self.fused([a, b, c]).filter(|&fused| Some(fused) == unfused)
    }
}

/// Rounds towards zero, if the result fits the width of `target`.
pub(super) fn truncate(value: f64, target: Integer, signed: bool) -> Option<u128> {
    let (whole, half_range) = (value.trunc(), target.sign_bit() as f64);
    if signed {
        (-half_range..half_range).contains(&whole).then_some(whole as i128 as u128)
    } else {
        (0.0..2.0 * half_range).contains(&whole).then_some(whole as u128)
    }
}

/// Unlike `f64::min`, this passes a NaN on and puts `-0.0` below `0.0`.
pub(super) fn minimum(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { std::cmp::min_by(a, b, f64::total_cmp) }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

fn decode_half(bits: u16) -> f64 {
    let (exponent, fraction) = (i32::from((bits & HALF_INFINITY) >> 10), f64::from(bits & 0x3ff));
    let magnitude = match exponent {
        0 => fraction * power_of_two(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (1024.0 + fraction) * power_of_two(exponent - 25),
    };
    if bits & HALF_SIGN == 0 { magnitude } else { -magnitude }
}

fn encode_half(value: f64) -> u16 {
    let (sign, magnitude) = (if value.is_sign_negative() { HALF_SIGN } else { 0 }, value.abs());
    if magnitude >= HALF_OVERFLOW {
        return sign | HALF_INFINITY;
    }
    let exponent = ((magnitude.to_bits() >> 52) as i32 - 1023).max(-14);
    // The significand's leading bit, and any carry out of it, add to the exponent field.
    let significand = (magnitude * power_of_two(10 - exponent)).round_ties_even() as u16;
    sign | ((((exponent + 14) as u16) << 10) + significand)
}
