//! Two's complement arithmetic at any width up to 128 bits. Results may have stray high bits, which the caller masks.

/// The bits of a primitive value, zero-extended.
#[derive(Clone, Copy)]
pub(super) struct Integer {
    pub bits: u128,
    pub width: u32,
}

impl Integer {
    fn spare_bits(self) -> u32 {
        u128::BITS - self.width
    }

    /// The value of this width that has the low bits of `bits`.
    pub fn with(self, bits: u128) -> Self {
        Self { bits: bits & (u128::MAX >> self.spare_bits()), ..self }
    }

    pub fn signed(self) -> i128 {
        (self.bits << self.spare_bits()) as i128 >> self.spare_bits()
    }

    pub fn sign_bit(self) -> u128 {
        1 << (self.width - 1)
    }

    pub fn leading_zeros(self) -> u128 {
        (self.bits.leading_zeros() - self.spare_bits()).into()
    }

    pub fn trailing_zeros(self) -> u128 {
        self.bits.trailing_zeros().min(self.width).into()
    }

    pub fn swap_bytes(self) -> u128 {
        self.bits.swap_bytes() >> self.spare_bits()
    }

    pub fn flip_sign(self, by: Self) -> u128 {
        if by.signed() < 0 { self.bits.wrapping_neg() } else { self.bits }
    }

    pub fn signed_quotient(self, divisor: Self) -> Option<u128> {
        let quotient = self.signed().checked_div(divisor.signed())?;
        (self.with(quotient as u128).signed() == quotient).then_some(quotient as u128)
    }

    /// Defined wherever the divisor is not zero, even where the quotient overflows.
    pub fn signed_remainder(self, divisor: Self) -> Option<u128> {
        (divisor.bits != 0).then(|| self.signed().wrapping_rem(divisor.signed()) as u128)
    }

    /// Narrows the result of a 128-bit signed operation, and its overflow flag, to this width.
    pub fn narrow_signed(self, (value, overflowed): (i128, bool)) -> (u128, bool) {
        (value as u128, overflowed || self.with(value as u128).signed() != value)
    }

    /// As [`Integer::narrow_signed`], for an unsigned operation.
    pub fn narrow_unsigned(self, (value, overflowed): (u128, bool)) -> (u128, bool) {
        (value, overflowed || self.with(value).bits != value)
    }
}
