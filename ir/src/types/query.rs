//! Questions about the shape of one type.

use crate::{Node, Term, TypeKind, TypeName, Universe};

/// A tuple type's elements: those that are always there, and the `Vararg` after them.
#[derive(Clone, Copy, Debug)]
pub struct TupleShape<'u> {
    pub fixed: &'u [Term],
    pub repeated: Option<Term>,
    /// The `Vararg`'s count, if it has one.
    pub count: Option<Term>,
}

impl TupleShape<'_> {
    /// The type of the element at `index`, if a tuple of this shape can be that long.
    pub fn element(&self, index: usize) -> Option<Term> {
        self.fixed.get(index).copied().or(self.repeated)
    }
}

impl Term {
    /// Whether this is the concrete type of some types, such as `DataType`.
    pub const fn is_kind(self) -> bool {
        matches!(self, Self::DATA_TYPE | Self::UNION | Self::UNION_ALL | Self::TYPEOF_BOTTOM)
    }
}

impl Universe {
    pub fn is_type(&self, term: Term) -> bool {
        matches!(self[term], Node::Bottom | Node::Data { .. } | Node::Union(_) | Node::Where { .. })
    }

    pub fn is_variable(&self, term: Term) -> bool {
        matches!(self[term], Node::Bound(_) | Node::Free { .. })
    }

    /// Whether every type variable in `term` is bound inside it.
    #[inline]
    pub fn is_closed(&self, term: Term) -> bool {
        let summary = self.summary(term);
        summary.loose == 0 && !summary.has_free
    }

    #[inline]
    pub fn is_concrete(&self, ty: Term) -> bool {
        self.summary(ty).concrete
    }

    /// Whether all values of `ty` dispatch alike: it is `Type{T}` for a known `T`, or concrete and not a kind.
    #[inline]
    pub fn is_dispatch_leaf(&self, ty: Term) -> bool {
        if self.is_concrete(ty) {
            return !ty.is_kind() || ty == Term::TYPEOF_BOTTOM;
        }
        self.as_singleton_type(ty).is_some() && self.is_closed(ty)
    }

    /// Whether `signature` is a tuple type of dispatch leaves.
    pub fn is_dispatch_tuple(&self, signature: Term) -> bool {
        self.parameters_of(signature, TypeName::TUPLE)
            .is_some_and(|all| all.iter().all(|&ty| self.is_dispatch_leaf(ty)))
    }

    /// The members of a union, none for `Union{}`, and any other type alone.
    pub fn members<'a>(&'a self, ty: &'a Term) -> &'a [Term] {
        match &self[*ty] {
            Node::Union(members) => members,
            Node::Bottom => &[],
            _ => std::slice::from_ref(ty),
        }
    }

    /// The name of a named type, under any `Where`s.
    pub fn name_of(&self, ty: Term) -> Option<TypeName> {
        match self[self.unwrapped(ty)] {
            Node::Data { name, .. } => Some(name),
            _ => None,
        }
    }

    /// The parameters of `ty`, if it is `wanted` applied to them.
    #[inline]
    pub fn parameters_of(&self, ty: Term, wanted: TypeName) -> Option<&[Term]> {
        match &self[ty] {
            Node::Data { name, parameters } if *name == wanted => Some(parameters),
            _ => None,
        }
    }

    /// The `T` of `Type{T}`.
    #[inline]
    pub fn as_singleton_type(&self, ty: Term) -> Option<Term> {
        self.parameters_of(ty, TypeName::TYPE).map(|parameters| parameters[0])
    }

    #[inline]
    pub fn tuple_shape(&self, ty: Term) -> Option<TupleShape<'_>> {
        let elements = self.parameters_of(ty, TypeName::TUPLE)?;
        Some(match elements.split_last().map(|(&last, fixed)| (&self[last], fixed)) {
            Some((&Node::Vararg { element, count }, fixed)) => TupleShape { fixed, repeated: Some(element), count },
            _ => TupleShape { fixed: elements, repeated: None, count: None },
        })
    }

    /// The declared supertype of a `Node::Data`, with its parameters filled in. For other terms it is `Any`.
    pub fn supertype(&self, ty: Term) -> Term {
        let Node::Data { name, ref parameters } = self[ty] else { return Term::ANY };
        *self.type_memo(ty).supertype.get_or_compute(|| match name {
            TypeName::TUPLE => Term::ANY,
            _ => self.substitute(self.definition(name).supertype, parameters),
        })
    }

    /// The field types of a `Node::Data`, in the same scope as its parameters. There are none to give if the type
    /// is abstract or its number of fields is not known.
    pub fn field_types(&self, ty: Term) -> Option<&[Term]> {
        let Node::Data { name, ref parameters } = self[ty] else { return None };
        match name {
            TypeName::TUPLE => self.tuple_shape(ty).filter(|shape| shape.repeated.is_none()).map(|shape| shape.fixed),
            TypeName::NAMED_TUPLE => {
                self.parameters_of(parameters[1], TypeName::TUPLE).and(self.field_types(parameters[1]))
            }
            _ => {
                let compute = || {
                    let fields = self.definition(name).fields.iter();
                    (self.head(name).kind != TypeKind::Abstract)
                        .then(|| fields.map(|field| self.instantiate_field(field.ty, parameters)).collect())
                };
                self.type_memo(ty).field_types.get_or_compute(compute).as_deref()
            }
        }
    }

    /// The position, from 0, of the field of a `Node::Data` that the symbol `field` names.
    pub fn field_index(&self, ty: Term, field: Term) -> Option<usize> {
        let Node::Data { name, ref parameters } = self[ty] else { return None };
        match name {
            TypeName::NAMED_TUPLE => self.as_fields(parameters[0])?.iter().position(|&name| name == field),
            _ => self.definition(name).fields.iter().position(|declared| declared.name == field),
        }
    }

    /// How many leading fields are assigned in every value of a `Node::Data`.
    pub fn initialized_fields(&self, ty: Term) -> usize {
        let Node::Data { name, ref parameters } = self[ty] else { return 0 };
        let elements = |tuple| self.tuple_shape(tuple).map_or(0, |shape| shape.fixed.len());
        match name {
            TypeName::TUPLE => elements(ty),
            TypeName::NAMED_TUPLE => self.as_fields(parameters[0]).map_or_else(|| elements(parameters[1]), <[_]>::len),
            _ => self.definition(name).initialized as usize,
        }
    }

    /// Whether `ty`, under any `Where`s, names a mutable struct.
    pub fn is_mutable(&self, ty: Term) -> bool {
        self.name_of(ty).is_some_and(|name| self.head(name).kind == TypeKind::Mutable)
    }

    /// The size in bits of a primitive type.
    pub fn primitive_width(&self, ty: Term) -> Option<u32> {
        match self.head(self.name_of(ty)?).kind {
            TypeKind::Primitive(bits) => Some(bits),
            _ => None,
        }
    }
}
