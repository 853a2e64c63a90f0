//! Julia's type system over [`Term`]s. The operations are methods of [`Universe`](crate::Universe).

mod apply;
mod build;
mod intersect;
mod join;
mod memory;
mod nominal;
mod query;
mod spelling;
mod substitute;
mod subtype;
mod variance;

pub use apply::ApplyError;
pub use intersect::Overlap;
pub use query::TupleShape;
pub use subtype::StaticParameter;

use crate::{Representation, Term, Variable};

/// A handle to a named type's head and definition. Redefining a type makes a new name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeName(pub(crate) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TypeKind {
    Abstract,
    Struct,
    Mutable,
    /// With the size in bits.
    Primitive(u32),
}

/// The part of a type's definition that mentions no other type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TypeHead {
    pub namespace: Term,
    /// A symbol. The type of the function `f` is named `#f`.
    pub name: Term,
    pub kind: TypeKind,
    pub arity: u32,
}

/// The supertype and the field types see the parameters as if each were bound by a `Where`, the first outermost.
/// A parameter's bounds see the parameters before it in the same way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeDefinition {
    pub parameters: Vec<Variable>,
    /// A `Node::Data`, except that the four kinds (`DataType` and its like) have `Term::TYPE`. `Any` has itself.
    pub supertype: Term,
    pub fields: Vec<Field>,
    /// How many leading fields every constructor assigns.
    pub initialized: u32,
    /// Whether the field types may lead back to this name. Unless the client says otherwise, such a type is never
    /// stored inline.
    pub recursive: bool,
    pub representation: Option<Representation>,
    /// For a function's type: how many methods a call may match and still be inferred.
    pub max_methods: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// A symbol.
    pub name: Term,
    pub ty: Term,
    /// A field of a mutable struct that is never reassigned.
    pub constant: bool,
    pub atomic: bool,
}
