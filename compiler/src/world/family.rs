//! Coarse classes of types, by which methods are grouped and indexed.

use inferry_ir::{Node, Term, TypeKind, TypeName, Universe, Variable};
use smallvec::SmallVec;

/// A set of values that one type name describes: its instances, or the types that are its subtypes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Family {
    Values(TypeName),
    Types(TypeName),
}

pub(super) type Families = SmallVec<Family, 2>;

impl Family {
    /// Adds families that together contain `ty`, which is in the scope of `variables`.
    fn collect(universe: &Universe, ty: Term, variables: &[Variable], make: fn(TypeName) -> Self, into: &mut Families) {
        let of_values = make(TypeName::ANY) == Self::Values(TypeName::ANY);
        inferry_ir::recurse(|| match universe[ty] {
            Node::Data { name: TypeName::TYPE, ref parameters } if of_values => {
                Self::collect(universe, parameters[0], variables, Self::Types, into);
            }
            Node::Data { .. } if ty.is_kind() && of_values => into.push(Self::Types(TypeName::ANY)),
            Node::Data { name, .. } if !ty.is_kind() && name != TypeName::TYPE => into.push(make(name)),
            Node::Union(ref members) => {
                members.iter().for_each(|&it| Self::collect(universe, it, variables, make, into))
            }
            Node::Where { .. } => {
                let (inner, body) = universe.unwrap(ty);
                Self::collect(universe, body, &[variables, &inner].concat(), make, into);
            }
            Node::Bound(index) if (index as usize) < variables.len() => {
                let at = variables.len() - 1 - index as usize;
                Self::collect(universe, variables[at].upper, &variables[..at], make, into);
            }
            _ => into.push(make(TypeName::ANY)),
        });
    }

    /// The families of a signature's first few elements. An element that is never there has none.
    pub(super) fn of_signature<const N: usize>(universe: &Universe, signature: Term) -> [Families; N] {
        let (variables, body) = universe.unwrap(signature);
        let shape = universe.tuple_shape(body);
        std::array::from_fn(|position| {
            let mut families = Families::new();
            if let Some(ty) = shape.map_or(Some(Term::ANY), |shape| shape.element(position)) {
                Self::collect(universe, ty, &variables, Self::Values, &mut families);
            }
            families
        })
    }

    /// This family and all that contain it.
    pub(super) fn ancestry(self, universe: &Universe) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |&family| match family {
            Self::Values(name) => universe.super_name(name).map(Self::Values),
            Self::Types(name) => Some(universe.super_name(name).map_or(Self::Values(TypeName::ANY), Self::Types)),
        })
    }

    /// Whether no other family lies inside this one.
    pub(super) fn is_leaf(self, universe: &Universe) -> bool {
        let (Self::Values(name) | Self::Types(name)) = self;
        universe.head(name).kind != TypeKind::Abstract
    }
}
