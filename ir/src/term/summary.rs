//! What is worked out about a term once, when it is interned, from its children's summaries.

use super::{Node, Term, Universe};
use crate::{TypeKind, TypeName};

/// How large a term is, in each of the ways that recursion can make it grow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// Levels of type parameters, or of fields in a value. `Int64` has 0.
    pub depth: u16,
    /// The length of the longest tuple or union inside.
    pub width: u16,
    /// The largest value parameter: an `Int64`'s absolute value, or [`Size::UNORDERED`].
    pub magnitude: u16,
}

impl Size {
    /// The magnitude of a value that has no useful order, such as a float, or is simply large.
    pub const UNORDERED: u16 = u16::MAX;

    pub fn min(self, other: Self) -> Self {
        Self {
            depth: self.depth.min(other.depth),
            width: self.width.min(other.width),
            magnitude: self.magnitude.min(other.magnitude),
        }
    }

    pub fn max(self, other: Self) -> Self {
        Self {
            depth: self.depth.max(other.depth),
            width: self.width.max(other.width),
            magnitude: self.magnitude.max(other.magnitude),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Summary {
    /// How many enclosing `Where`s the term needs for all its `Bound` variables to be bound.
    pub loose: u32,
    /// Whether a `Free` variable occurs inside.
    pub has_free: bool,
    /// Whether an `Object` occurs inside.
    pub has_object: bool,
    /// Whether one of them is a type, `TypeVar` or `Vararg`, as when a constant has free type variables. Nothing is
    /// known of what such an object denotes.
    pub has_opaque_type: bool,
    /// Whether this is the type of some value: Julia's `isconcretetype`.
    pub concrete: bool,
    /// Whether no other handle denotes an equal type, given that the other is `exact` too.
    pub exact: bool,
    /// Levels of terms inside, which bounds the depth of any recursion over this one.
    pub nesting: u32,
    /// The number of nodes, counting a shared one each time that it occurs. It bounds the time of such a recursion.
    pub weight: u32,
    pub size: Size,
}

const LONGEST_ORDERED_SYMBOL: usize = 64;

impl Summary {
    pub(super) fn of(universe: &Universe, node: &Node) -> Self {
        let mut summary = Self {
            loose: 0,
            has_free: false,
            has_object: false,
            has_opaque_type: false,
            concrete: false,
            exact: true,
            nesting: 0,
            weight: 1,
            size: Size::default(),
        };
        let mut children = 0u16;
        node.for_each_child(|child| {
            let inner = universe.summary(child);
            summary.loose = summary.loose.max(inner.loose);
            summary.has_free |= inner.has_free;
            summary.has_object |= inner.has_object;
            summary.has_opaque_type |= inner.has_opaque_type;
            summary.exact &= inner.exact;
            summary.nesting = summary.nesting.max(inner.nesting + 1);
            summary.weight = summary.weight.saturating_add(inner.weight);
            summary.size = summary.size.max(inner.size);
            children = children.saturating_add(1);
        });
        let size = &mut summary.size;
        match *node {
            Node::Data { name, ref parameters } => {
                size.depth = size.depth.saturating_add(u16::from(children > 0));
                summary.concrete = summary.loose == 0 && !summary.has_free;
                if name == TypeName::TUPLE {
                    size.width = size.width.max(children);
                    summary.concrete &= parameters.iter().all(|&element| universe.summary(element).concrete);
                } else {
                    summary.concrete &= universe.head(name).kind != TypeKind::Abstract;
                }
                // `Type{Union{}}` and `typeof(Union{})` are one type.
                summary.exact &= !(name == TypeName::TYPE && parameters[0] == Term::BOTTOM);
            }
            Node::Union(_) => {
                size.width = size.width.max(children);
                summary.exact = false;
            }
            Node::Where { variable, body } => {
                let loose = |term| universe.summary(term).loose;
                summary.loose = loose(variable.lower).max(loose(variable.upper)).max(loose(body).saturating_sub(1));
                summary.exact = false;
                let bounds = universe.summary(variable.lower).size.max(universe.summary(variable.upper).size);
                if bounds.depth >= universe.summary(body).size.depth {
                    size.depth = size.depth.saturating_add(1);
                }
            }
            Node::Object { ty, .. } => {
                summary.has_object = true;
                summary.has_opaque_type |= ty.is_kind() || matches!(ty, Term::TYPE_VAR | Term::TYPEOF_VARARG);
            }
            Node::Bound(index) => summary.loose = index.saturating_add(1),
            Node::Free { .. } => (summary.loose, summary.has_free) = (0, true),
            Node::Bits { ty: Term::INT64, bits } => {
                size.magnitude = u16::try_from((bits[0] as i64).unsigned_abs()).unwrap_or(Size::UNORDERED);
            }
            Node::Bits { ty: Term::BOOL, .. } => {}
            Node::Bits { bits, .. } => {
                *size = Size { magnitude: if bits == [0, 0] { 0 } else { Size::UNORDERED }, ..Size::default() };
            }
            Node::Struct { .. } => size.width = size.width.max(children - 1),
            Node::Symbol(ref name) if name.len() > LONGEST_ORDERED_SYMBOL => size.magnitude = Size::UNORDERED,
            _ => {}
        }
        summary
    }
}
