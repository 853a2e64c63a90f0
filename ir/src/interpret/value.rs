//! The interpreter's values, and the ways in which running can stop.

use std::ops::Range;

use smallvec::SmallVec;

use crate::Term;

/// Unlike a [`Term`], a value that is made while running is not interned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    /// An unassigned variable, field or element.
    Undefined,
    /// Any constant but a `Node::Bits`.
    Constant(Term),
    /// A primitive type and zero-extended bits.
    Scalar(Term, u128),
    /// A value of which only the type and the bits in `known` are modelled.
    Partial {
        ty: Term,
        bits: u16,
        known: u16,
    },
    /// A signed integer of which only the sign is the same in every process.
    Nonzero {
        ty: Term,
        negative: bool,
    },
    Fresh(Span),
    /// A `GenericMemoryRef`, with its index from 0.
    Reference {
        ty: Term,
        memory: Span,
        index: u32,
    },
    /// An address, as a value of the 64-bit primitive type `ty`.
    Pointer {
        ty: Term,
        address: Address,
    },
}

pub(super) type Values = SmallVec<Value, 6>;

/// An object on the interpreter's heap: a struct's fields, the elements of a memory or `SimpleVector`, or a
/// string's bytes. A mutable object's identity is its `start`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub ty: Term,
    pub start: u32,
    pub length: u32,
}

impl Span {
    pub fn range(self) -> Range<usize> {
        self.start as usize..(self.start + self.length) as usize
    }
}

/// A place in a string or memory, whose numeric address is never known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub region: Span,
    /// In bytes. It may be out of bounds until it is used.
    pub offset: i32,
    /// False if the region is a copy of something that the interpreter did not allocate.
    pub writable: bool,
}

impl Value {
    pub const NOTHING: Self = Self::Constant(Term::NOTHING);

    pub fn bool(value: bool) -> Self {
        Self::Scalar(Term::BOOL, value.into())
    }

    pub fn int(value: i64) -> Self {
        Self::Scalar(Term::INT64, (value as u64).into())
    }

    pub fn byte(value: u8) -> Self {
        Self::Scalar(Term::UINT8, value.into())
    }

    /// A C `int`.
    pub fn int32(value: i32) -> Self {
        Self::Scalar(Term::INT32, (value as u32).into())
    }

    /// Some value of a concrete type.
    pub fn any_of(ty: Term) -> Self {
        Self::Partial { ty, bits: 0, known: 0 }
    }

    pub fn as_bool(self) -> Flow<bool> {
        match self {
            Self::Scalar(Term::BOOL, bits) => Ok(bits != 0),
            _ => Err(self.mistyped()),
        }
    }

    pub fn as_int(self) -> Flow<i64> {
        match self {
            Self::Scalar(Term::INT64, bits) => Ok(bits as i64),
            _ => Err(self.mistyped()),
        }
    }

    pub fn as_constant(self) -> Flow<Term> {
        match self {
            Self::Constant(term) => Ok(term),
            _ => Err(Stop::Unknown),
        }
    }

    /// What follows from finding that this is not the scalar or type that was needed.
    pub fn mistyped(self) -> Stop {
        match self {
            Self::Undefined | Self::Partial { .. } | Self::Nonzero { .. } | Self::Pointer { .. } => Stop::Unknown,
            _ => Fault::Type.into(),
        }
    }
}

/// An exception that the runtime throws. Its fields are not modelled.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    Argument,
    Bounds,
    Divide,
    Error,
    Field,
    Method,
    Type,
    UndefRef,
    UndefVar,
}

impl Fault {
    /// The name of its type in `Core`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Argument => "ArgumentError",
            Self::Bounds => "BoundsError",
            Self::Divide => "DivideError",
            Self::Error => "ErrorException",
            Self::Field => "FieldError",
            Self::Method => "MethodError",
            Self::Type => "TypeError",
            Self::UndefRef => "UndefRefError",
            Self::UndefVar => "UndefVarError",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Exception {
    Fault(Fault),
    Value(Value),
    /// Something is certainly thrown, but what is not known.
    Unspecified,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Stop {
    Throw(Exception),
    /// The interpreter gives up. No handler catches this.
    Unknown,
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Throw(Exception::Fault(fault))
    }
}

pub(super) type Flow<T> = Result<T, Stop>;

/// Gives up if there is no answer.
pub(super) fn known<T>(answer: Option<T>) -> Flow<T> {
    answer.ok_or(Stop::Unknown)
}

/// Stops unless `condition` holds.
pub(super) fn require(condition: bool, otherwise: impl Into<Stop>) -> Flow<()> {
    if condition { Ok(()) } else { Err(otherwise.into()) }
}

/// The position from 0 of Julia's `index`, in something of this length.
pub(super) fn position(index: i64, length: usize) -> Flow<usize> {
    let at = usize::try_from(index.wrapping_sub(1)).ok().filter(|&at| at < length);
    at.ok_or(Fault::Bounds.into())
}
