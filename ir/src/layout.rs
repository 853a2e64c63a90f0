//! How values are laid out in memory.
//!
//! A client says what its runtime decided for each named type. Only a layout that depends on a type's parameters is
//! worked out here, by the rules of 64-bit Julia 1.12. Where that cannot be done with certainty there is no answer.

use crate::{Node, Term, TypeKind, TypeName, Universe, recurse};

const WORD: u32 = 8;
const LARGEST_ALIGNMENT: u32 = 16;
/// A larger atomic field is guarded by a lock at the start of its object.
const LARGEST_ATOMIC: u32 = 16;
const LOCK_SIZE: u32 = 16;
const MOST_INLINE_MEMBERS: usize = 126;
const LARGEST_SIZE: u32 = 1 << 30;

/// What the client's runtime decided for all the types of one name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Representation {
    /// Whether a field or element of such a type can be held inline.
    pub may_inline: bool,
    /// Their layout, if it does not depend on their parameters.
    pub layout: Option<Layout>,
    /// Whether the types with that layout are plain data.
    pub is_bits: bool,
}

/// The layout of a concrete type's values or, for a `GenericMemory`, of one element.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub size: u32,
    pub alignment: u32,
    pub fields: Vec<FieldLayout>,
    /// How many references a value holds, those in its inline fields included.
    pub pointers: u32,
    /// The offsets of the first and last of them.
    pub pointer_range: Option<(u32, u32)>,
    /// Whether some bytes have no defined content. As in Julia, those inside an inline union do not count.
    pub has_padding: bool,
    /// How a `GenericMemory` holds its elements.
    pub element: Option<Storage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldLayout {
    pub offset: u32,
    /// An inline union's size includes its tag, which is the last byte.
    pub size: u32,
    pub storage: Storage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Pointer,
    Inline,
    /// One of several types without references, with a byte that says which.
    InlineUnion,
}

/// How a field or element of some declared type is held. The size leaves out a union's tag.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub storage: Storage,
    pub size: u32,
    /// The size before a primitive type's is rounded up to its alignment.
    pub unpadded_size: u32,
    alignment: u32,
    pointers: u32,
    pub pointer_range: Option<(u32, u32)>,
    has_padding: bool,
}

const POINTER: Slot = Slot {
    storage: Storage::Pointer,
    size: WORD,
    unpadded_size: WORD,
    alignment: WORD,
    pointers: 1,
    pointer_range: Some((0, 0)),
    has_padding: false,
};

impl Layout {
    /// Whether the parts of a layout from outside agree with each other.
    pub(crate) fn is_coherent(&self) -> bool {
        let fits = |offset: u32, size: u32| offset.checked_add(size).is_some_and(|end| end <= self.size);
        self.alignment.is_power_of_two()
            && self.alignment <= u16::MAX.into()
            && self.size <= LARGEST_SIZE
            && self.pointers <= self.size / WORD
            && self.pointer_range.map_or(self.pointers == 0, |(first, last)| first <= last && fits(last, WORD))
            && self.fields.iter().all(|field| fits(field.offset, field.size))
    }

    /// Which of Julia's three sizes of field descriptor the layout needs, from 0.
    pub(crate) fn descriptor_size(&self) -> u32 {
        let last_pointer = self.pointer_range.map_or(0, |(_, last)| last / WORD);
        let largest = self.fields.iter().map(|field| field.offset.max(2 * field.size)).fold(last_pointer, u32::max);
        u32::from(largest > u8::MAX.into()) + u32::from(largest > u16::MAX.into())
    }
}

impl Universe {
    /// The layout of a concrete type. Strings, symbols, modules and the other objects of Julia's runtime have none.
    pub fn layout(&self, ty: Term) -> Option<&Layout> {
        let Node::Data { name, ref parameters } = self[ty] else { return None };
        let opaque = [Term::STRING, Term::SYMBOL, Term::SIMPLE_VECTOR, Term::MODULE, Term::TYPE_NAME];
        if !self.is_concrete(ty) || opaque.contains(&ty) {
            return None;
        }
        if let Some(Representation { layout: Some(layout), .. }) = &self.definition(name).representation {
            return Some(layout);
        }
        let compute = || match self.head(name).kind {
            TypeKind::Primitive(bits) => {
                let size = bits.div_ceil(8);
                let alignment = size.next_power_of_two().min(LARGEST_ALIGNMENT);
                Some(Layout { size, alignment, ..Layout::default() })
            }
            _ if name == TypeName::MEMORY => self.memory_layout(parameters),
            _ => self.struct_layout(ty, name),
        };
        self.type_memo(ty).layout.get_or_compute(|| recurse(compute).map(Box::new)).as_deref()
    }

    /// Julia's `isbitstype`: values of `ty` are plain data.
    pub fn is_bits(&self, ty: Term) -> bool {
        let Node::Data { name, .. } = self[ty] else { return false };
        let definition = self.definition(name);
        let all_bits = |fields: &[Term]| fields.iter().all(|&field| recurse(|| self.is_bits(field)));
        let compute = || match definition.representation {
            Some(Representation { layout: Some(_), is_bits, .. }) => is_bits,
            _ => (!definition.recursive || self.layout(ty).is_some()) && self.field_types(ty).is_some_and(all_bits),
        };
        self.is_concrete(ty) && self.may_inline(name) && *self.type_memo(ty).is_bits.get_or_compute(compute)
    }

    /// Whether a `Node::Data` has an `instance`, because its values take no room. A `GenericMemory` may have one too,
    /// which is its empty value.
    pub(crate) fn is_singleton(&self, ty: Term) -> Option<bool> {
        match self.name_of(ty)? {
            _ if !self.is_concrete(ty) => Some(false),
            TypeName::MEMORY => None,
            name if self.head(name).kind != TypeKind::Struct => Some(false),
            _ => Some(self.layout(ty)?.size == 0),
        }
    }

    /// How a field or element that is declared as `ty` is held.
    pub(crate) fn slot(&self, ty: Term) -> Option<Slot> {
        let Node::Union(members) = &self[ty] else { return self.plain_slot(ty) };
        if !self.is_closed(ty) {
            return None;
        }
        let mut union = Slot {
            storage: Storage::InlineUnion,
            size: 0,
            unpadded_size: 0,
            alignment: 1,
            pointers: 0,
            pointer_range: None,
            has_padding: false,
        };
        for &member in members {
            let slot = self.plain_slot(member)?;
            if slot.pointers > 0 || members.len() > MOST_INLINE_MEMBERS {
                return Some(POINTER);
            }
            union.size = union.size.max(slot.size);
            union.unpadded_size = union.unpadded_size.max(slot.unpadded_size);
            union.alignment = union.alignment.max(slot.alignment);
        }
        Some(union)
    }

    /// A container that Julia made while it was defining a type which mentions itself holds that type by reference, even
    /// if all later ones hold it inline. So there is no answer for such a type, which also ends all recursion here.
    fn slot_in_container(&self, ty: Term) -> Option<Slot> {
        let is_uncertain = |&member: &Term| {
            self.is_concrete(member)
                && self.name_of(member).is_some_and(|name| self.definition(name).recursive && self.may_inline(name))
        };
        if self.members(&ty).iter().any(is_uncertain) { None } else { self.slot(ty) }
    }

    fn plain_slot(&self, ty: Term) -> Option<Slot> {
        let ty = if self.as_singleton_type(ty) == Some(Term::BOTTOM) { Term::TYPEOF_BOTTOM } else { ty };
        if !self.is_closed(ty) {
            return None;
        }
        let Node::Data { name, .. } = self[ty] else { return Some(POINTER) };
        if !self.is_concrete(ty) || !self.may_inline(name) {
            return Some(POINTER);
        }
        let layout = self.layout(ty)?;
        // A null reference marks an unassigned inline value, so no reference inside one may be null.
        let may_be_incomplete = self.initialized_fields(ty) < layout.fields.len();
        if layout.pointers > 0 && (may_be_incomplete || layout.descriptor_size() > 1) {
            return Some(POINTER);
        }
        let &Layout { size: unpadded_size, alignment, pointers, pointer_range, has_padding, .. } = layout;
        let size = unpadded_size.next_multiple_of(alignment);
        let has_padding = has_padding || size > unpadded_size;
        Some(Slot { storage: Storage::Inline, size, unpadded_size, alignment, pointers, pointer_range, has_padding })
    }

    fn struct_layout(&self, ty: Term, name: TypeName) -> Option<Layout> {
        let types = self.field_types(ty)?;
        let mut layout = Layout { alignment: self.vector_alignment(ty).unwrap_or(1), ..Layout::default() };
        let mut needs_lock = false;
        for (index, &field) in types.iter().enumerate() {
            let atomic = self.definition(name).fields.get(index).is_some_and(|field| field.atomic);
            let mut slot = self.slot_in_container(field)?;
            match slot.storage {
                Storage::InlineUnion if atomic => slot = POINTER,
                Storage::InlineUnion => slot.size += 1,
                _ => {}
            }
            if atomic && slot.size > LARGEST_ATOMIC {
                needs_lock = true;
            } else if atomic {
                slot.size = if slot.size > 0 { slot.size.next_power_of_two() } else { 0 };
                slot.alignment = slot.size.max(1);
            }
            let offset = layout.size.next_multiple_of(slot.alignment);
            layout.has_padding |= slot.has_padding || offset != layout.size;
            layout.alignment = layout.alignment.max(slot.alignment);
            layout.size = Some(offset + slot.size).filter(|&size| size <= LARGEST_SIZE)?;
            layout.pointers += slot.pointers;
            if let Some((first, last)) = slot.pointer_range {
                layout.pointer_range = Some((layout.pointer_range.map_or(offset + first, |all| all.0), offset + last));
            }
            layout.fields.push(FieldLayout { offset, size: slot.size, storage: slot.storage });
        }
        if needs_lock {
            let lock = LOCK_SIZE.next_multiple_of(layout.alignment);
            layout.fields.iter_mut().for_each(|field| field.offset += lock);
            layout.pointer_range = layout.pointer_range.map(|(first, last)| (first + lock, last + lock));
            layout.size += lock;
        }
        layout.has_padding |= needs_lock || !layout.size.is_multiple_of(layout.alignment);
        layout.size = layout.size.next_multiple_of(layout.alignment);
        (layout.alignment <= u16::MAX.into()).then_some(layout)
    }

    fn memory_layout(&self, parameters: &[Term]) -> Option<Layout> {
        if self.as_symbol(parameters[0]) != Some("not_atomic") || !self.is_type(parameters[1]) {
            return None;
        }
        let Slot { storage, size, alignment, pointers, pointer_range, .. } = self.slot_in_container(parameters[1])?;
        let (size, element) = (size.next_multiple_of(alignment), Some(storage));
        Some(Layout { size, alignment, fields: Vec::new(), pointers, pointer_range, has_padding: true, element })
    }

    /// A tuple of like `VecElement`s is a SIMD vector, which is aligned to its whole size.
    fn vector_alignment(&self, ty: Term) -> Option<u32> {
        let elements = self.parameters_of(ty, TypeName::TUPLE)?;
        let head = self.head(self.name_of(*elements.first()?)?);
        if head.namespace != Term::CORE || self.as_symbol(head.name) != Some("VecElement") {
            return None;
        }
        let width = self.primitive_width(*self.field_types(elements[0])?.first()?)?;
        (width.is_power_of_two() && elements.iter().all(|&element| element == elements[0]))
            .then(|| (elements.len() as u32).saturating_mul(width / 8).min(LARGEST_SIZE).next_power_of_two())
    }

    /// Whether any type of this name can be held inline: it is immutable, and its layout does not need itself.
    pub(crate) fn may_inline(&self, name: TypeName) -> bool {
        let is_immutable = matches!(self.head(name).kind, TypeKind::Struct | TypeKind::Primitive(_));
        let is_always_boxed = matches!(name, TypeName::UNION | TypeName::UNION_ALL | TypeName::TYPEOF_VARARG);
        let definition = self.definition(name);
        is_immutable
            && !is_always_boxed
            && definition.representation.as_ref().map_or(!definition.recursive, |given| given.may_inline)
    }
}
