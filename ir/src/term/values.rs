//! Making and reading constants.

use super::{Node, Term, Terms, Universe};
use crate::{Builtin, TypeKind};

impl Term {
    pub const fn bool(value: bool) -> Self {
        if value { Self::TRUE } else { Self::FALSE }
    }

    pub const fn as_bool(self) -> Option<bool> {
        match self {
            Self::TRUE => Some(true),
            Self::FALSE => Some(false),
            _ => None,
        }
    }
}

impl Universe {
    /// A value of the primitive type `ty`. `bits` must be zero-extended.
    pub fn bits(&self, ty: Term, bits: u128) -> Term {
        self.intern(Node::Bits { ty, bits: [bits as u64, (bits >> 64) as u64] })
    }

    pub fn as_bits(&self, term: Term) -> Option<(Term, u128)> {
        match self[term] {
            Node::Bits { ty, bits } => Some((ty, u128::from(bits[0]) | u128::from(bits[1]) << 64)),
            _ => None,
        }
    }

    pub fn int(&self, value: i64) -> Term {
        self.bits(Term::INT64, u128::from(value as u64))
    }

    pub fn as_int(&self, term: Term) -> Option<i64> {
        match self[term] {
            Node::Bits { ty: Term::INT64, bits } => Some(bits[0] as i64),
            _ => None,
        }
    }

    pub fn symbol(&self, name: &str) -> Term {
        self.intern(Node::Symbol(name.into()))
    }

    pub fn as_symbol(&self, term: Term) -> Option<&str> {
        match &self[term] {
            Node::Symbol(name) => Some(name),
            _ => None,
        }
    }

    pub fn global(&self, namespace: Term, name: Term) -> Term {
        self.intern(Node::Global { namespace, name })
    }

    pub fn tuple(&self, elements: &[Term]) -> Term {
        let types: Terms = elements.iter().map(|&element| self.type_of(element)).collect();
        self.intern(Node::Struct { ty: self.tuple_type(&types), fields: elements.into() })
    }

    pub fn svec(&self, elements: &[Term]) -> Term {
        self.intern(Node::Struct { ty: Term::SIMPLE_VECTOR, fields: elements.into() })
    }

    /// The fields of an immutable struct, or the elements of a tuple or `SimpleVector`.
    pub fn as_fields(&self, term: Term) -> Option<&[Term]> {
        match &self[term] {
            Node::Struct { fields, .. } => Some(fields),
            _ => None,
        }
    }

    /// The concrete type of a value: Julia's `typeof`. Terms that are not values have the type `Any`.
    pub fn type_of(&self, value: Term) -> Term {
        match self[value] {
            Node::Bottom => Term::TYPEOF_BOTTOM,
            Node::Data { .. } => Term::DATA_TYPE,
            Node::Union(_) => Term::UNION,
            Node::Where { .. } => Term::UNION_ALL,
            Node::Bound(_) | Node::Free { .. } => Term::TYPE_VAR,
            Node::Vararg { .. } => Term::TYPEOF_VARARG,
            Node::Bits { ty, .. } | Node::Struct { ty, .. } | Node::Object { ty, .. } => ty,
            Node::Symbol(_) => Term::SYMBOL,
            Node::String(_) => Term::STRING,
            Node::Namespace { .. } => Term::MODULE,
            Node::Intrinsic(_) => Term::INTRINSIC_FUNCTION,
            Node::Name(_) => Term::TYPE_NAME,
            Node::Undefined
            | Node::Global { .. }
            | Node::Method { .. }
            | Node::Instance { .. }
            | Node::Syntax { .. } => Term::ANY,
        }
    }

    /// The type that dispatch sees for a value: `Type{T}` for a type `T`, otherwise its concrete type.
    pub fn dispatch_type_of(&self, value: Term) -> Term {
        if self.is_type(value) && self.is_closed(value) { self.singleton_type(value) } else { self.type_of(value) }
    }

    /// The only value of `ty`, if it is a concrete immutable type whose fields each have only one value.
    pub fn sole_instance(&self, ty: Term) -> Option<Term> {
        if ty == Term::TYPEOF_BOTTOM {
            return Some(Term::BOTTOM);
        }
        let Node::Data { name, .. } = self[ty] else { return None };
        if self.head(name).kind != TypeKind::Struct || !self.is_concrete(ty) {
            return None;
        }
        *self.type_memo(ty).sole_instance.get_or_compute(|| {
            let types = self.field_types(ty)?;
            if self.definition(name).recursive || self.initialized_fields(ty) < types.len() {
                return None;
            }
            let fields =
                types.iter().map(|&field| crate::recurse(|| self.sole_instance(field))).collect::<Option<_>>()?;
            Some(self.intern(Node::Struct { ty, fields }))
        })
    }
}

impl Builtin {
    pub const fn term(self) -> Term {
        Term(super::known::FIRST_BUILTIN + self as u32)
    }

    pub fn from_term(term: Term) -> Option<Self> {
        Self::ALL.get(term.0.checked_sub(super::known::FIRST_BUILTIN)? as usize).copied()
    }
}
