//! Types and constants. As in Julia a type is a value and a value can be a type parameter, so one handle serves both.

mod known;
mod order;
mod summary;
mod universe;
mod values;

use smallvec::SmallVec;

pub use summary::{Size, Summary};
pub use universe::Universe;

use crate::{Intrinsic, TypeName};

/// A handle to a [`Node`] in a [`Universe`]. Equal handles are the same value. Different handles are different
/// values, except for types, which can be equal under different spellings, and for [`Node::Object`]s.
///
/// There is no `Ord`, because handles depend on arrival order. Sort with [`Universe::compare`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term(u32);

impl Term {
    /// A small number for indexing side tables. It must never reach output, an ordering or a stored key.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

pub type Terms = SmallVec<Term, 4>;

/// A type variable's name and bounds. The name is a symbol and has no effect on subtyping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    pub name: Term,
    pub lower: Term,
    pub upper: Term,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// The type with no values, `Union{}`.
    Bottom,
    /// The content of a field that was never assigned.
    Undefined,
    /// A named type with all its parameters. Tuples and `Type{T}` are among these.
    Data {
        name: TypeName,
        parameters: Terms,
    },
    /// Two or more members, none a union, in the order of [`Universe::compare`]. Members that Julia leaves in the
    /// order of writing, where `===` sees it, may have changed places: see [`Universe::union_as_written`].
    Union(Terms),
    /// `body where variable`. The bounds are outside the variable's scope.
    Where {
        variable: Variable,
        body: Term,
    },
    /// The variable of an enclosing `Where`, counted outwards from 0 (a de Bruijn index).
    Bound(u32),
    /// A `TypeVar` object outside any `Where`. `origin` tells apart variables that look alike.
    Free {
        variable: Variable,
        origin: Term,
    },
    /// The repeated tail of a tuple type. The bare value `Vararg` has an undefined element.
    Vararg {
        element: Term,
        count: Option<Term>,
    },
    /// A value of a primitive type of at most 128 bits, zero-extended, low word first.
    Bits {
        ty: Term,
        bits: [u64; 2],
    },
    /// An immutable struct, a tuple, a singleton such as a function, or a `SimpleVector`.
    Struct {
        ty: Term,
        fields: Terms,
    },
    Symbol(Box<str>),
    String(Box<[u8]>),
    /// A namespace (Julia's `Module`), by its path.
    Namespace {
        parent: Option<Term>,
        name: Term,
    },
    Intrinsic(Intrinsic),
    /// Julia's `Core.TypeName` object.
    Name(TypeName),
    /// A value that only its client can produce: a mutable object or a pointer. `holder` tells the client where to
    /// find it. Objects with different holders may still be identical. `fields` lists the fields that never change,
    /// with `Undefined` for the others, and may stop early.
    Object {
        ty: Term,
        holder: Term,
        fields: Terms,
    },
    /// The name of a global variable or constant.
    Global {
        namespace: Term,
        name: Term,
    },
    /// A method, by its declared signature, which is unique in a world and table. `table` names an overlay table.
    Method {
        table: Option<Term>,
        signature: Term,
    },
    /// A method instance: a `Method` and the signature that it is specialised for.
    Instance {
        method: Term,
        signature: Term,
    },
    /// A front end's own syntax tree, which passes carry along without reading.
    Syntax {
        head: Term,
        arguments: Terms,
    },
}

impl Node {
    /// Visits the terms directly inside this one, in a fixed order.
    pub fn for_each_child(&self, mut visit: impl FnMut(Term)) {
        let (fixed, rest): ([Option<Term>; 4], &[Term]) = match *self {
            Node::Bottom
            | Node::Undefined
            | Node::Bound(_)
            | Node::Symbol(_)
            | Node::String(_)
            | Node::Intrinsic(_)
            | Node::Name(_) => return,
            Node::Data { parameters: ref terms, .. } | Node::Union(ref terms) => ([None; 4], terms),
            Node::Where { variable: v, body: last } | Node::Free { variable: v, origin: last } => {
                ([v.name, v.lower, v.upper, last].map(Some), &[])
            }
            Node::Bits { ty, .. } => return visit(ty),
            Node::Struct { ty: first, fields: ref rest } | Node::Syntax { head: first, arguments: ref rest } => {
                ([Some(first), None, None, None], rest)
            }
            Node::Object { ty, holder, ref fields } => ([Some(ty), Some(holder), None, None], fields),
            Node::Vararg { element: first, count: second }
            | Node::Namespace { name: first, parent: second }
            | Node::Method { signature: first, table: second } => ([Some(first), second, None, None], &[]),
            Node::Global { namespace: first, name: second } | Node::Instance { method: first, signature: second } => {
                ([Some(first), Some(second), None, None], &[])
            }
        };
        fixed.into_iter().flatten().chain(rest.iter().copied()).for_each(visit);
    }

    /// A number for the variant. It is part of digests and of the canonical order, so it never changes.
    pub(crate) fn tag(&self) -> u8 {
        match self {
            Node::Bottom => 0,
            Node::Undefined => 1,
            Node::Data { .. } => 2,
            Node::Union(_) => 3,
            Node::Where { .. } => 4,
            Node::Bound(_) => 5,
            Node::Free { .. } => 6,
            Node::Vararg { .. } => 7,
            Node::Bits { .. } => 8,
            Node::Struct { .. } => 9,
            Node::Symbol(_) => 10,
            Node::String(_) => 11,
            Node::Namespace { .. } => 12,
            Node::Intrinsic(_) => 13,
            Node::Name(_) => 14,
            Node::Object { .. } => 15,
            Node::Global { .. } => 16,
            Node::Method { .. } => 17,
            Node::Instance { .. } => 18,
            Node::Syntax { .. } => 19,
        }
    }
}
