//! The fields of the objects that Julia makes types of: `DataType`, `TypeName`, `Union`, `UnionAll`, `TypeVar` and
//! `Vararg`. Hashes and caches are never known.

use std::cmp::Ordering;

use super::{
    machine::Machine,
    value::{Flow, Stop, Value, known, require},
};
use crate::{Field, Layout, Node, Storage, Term, Terms, TypeKind, TypeName, Universe};

const NULL: Value = Value::Scalar(Term::VOID_POINTER, 0);
/// Where the flags are in Julia's `DataTypeLayout`.
const LAYOUT_FLAGS_OFFSET: usize = 18;

/// Packs flags that are each a bit number and, if it is known, a value.
fn pack(ty: Term, flags: &[(u32, Option<bool>)]) -> Value {
    let mask = |wanted: &dyn Fn(Option<bool>) -> bool| {
        flags.iter().fold(0, |mask, &(bit, flag)| mask | u16::from(wanted(flag)) << bit)
    };
    Value::Partial { ty, bits: mask(&|flag| flag == Some(true)), known: mask(&|flag| flag.is_some()) }
}

impl Machine<'_> {
    /// The field of this name, which may be `Undefined`.
    pub(super) fn reflect(&mut self, object: Term, field: &str) -> Flow<Value> {
        let universe = self.universe;
        require(universe.summary(object).loose == 0, Stop::Unknown)?;
        let term = match (&universe[object], field) {
            (&Node::Data { name, .. }, "name") => universe.name_term(name),
            (Node::Data { .. }, "super") if object.is_kind() => {
                require(object != Term::TYPEOF_BOTTOM, Stop::Unknown)?;
                known(universe.open(Term::TYPE))?.1
            }
            (Node::Data { .. }, "super") => universe.supertype(object),
            (Node::Data { parameters, .. }, "parameters") => universe.svec(parameters),
            // Other types have this field only once something has asked for it.
            (&Node::Data { name, .. }, "types") if universe.is_concrete(object) || name == TypeName::TUPLE => {
                self.declared_field_types(object)?
            }
            (Node::Data { .. }, "instance") if universe.as_singleton_type(object) != Some(Term::BOTTOM) => {
                if known(universe.is_singleton(object))? {
                    known(universe.sole_instance(object))?
                } else {
                    Term::UNDEFINED
                }
            }
            (&Node::Data { name, .. }, "layout") => return self.layout_pointer(object, name),
            (&Node::Data { name, .. }, "flags") => return Ok(type_flags(universe, object, name)),
            (&Node::Name(name), _) => return self.reflect_name(object, name, field),
            (Node::Union(members), "a") => known(first_member(universe, members))?,
            (Node::Union(members), "b") => {
                let first = known(first_member(universe, members))?;
                universe
                    .union_of_distinct(&members.iter().copied().filter(|&member| member != first).collect::<Terms>())
            }
            (Node::Where { .. }, "var") => known(universe.open(object))?.0,
            (Node::Where { .. }, "body") => known(universe.open(object))?.1,
            (Node::Free { variable, .. }, "name") => {
                known(universe.stable_name(variable.name).and(Some(variable.name)))?
            }
            (Node::Free { variable, .. }, "lb") => variable.lower,
            (Node::Free { variable, .. }, "ub") => variable.upper,
            (&Node::Vararg { element, .. }, "T") => element,
            (&Node::Vararg { count, .. }, "N") => count.unwrap_or(Term::UNDEFINED),
            _ => return Err(Stop::Unknown),
        };
        Ok(self.import(term))
    }

    /// Julia's `datatype_fieldtypes`, as a `SimpleVector`.
    pub(super) fn declared_field_types(&self, ty: Term) -> Flow<Term> {
        let universe = self.universe;
        let Node::Data { name, ref parameters } = universe[ty] else { return Err(Stop::Unknown) };
        require(name != TypeName::NAMED_TUPLE || universe.is_concrete(ty), Stop::Unknown)?;
        Ok(universe.svec(match name {
            TypeName::TUPLE => parameters,
            _ if universe.head(name).kind == TypeKind::Abstract => &[],
            _ => known(universe.field_types(ty))?,
        }))
    }

    fn reflect_name(&mut self, object: Term, name: TypeName, field: &str) -> Flow<Value> {
        let universe = self.universe;
        let (head, definition) = (universe.head(name), universe.definition(name));
        Ok(Value::Constant(match field {
            "name" => known(universe.stable_name(head.name).and(Some(head.name)))?,
            "singletonname" => {
                let text = known(universe.stable_name(head.name))?;
                universe.symbol(text.strip_prefix('#').unwrap_or(text))
            }
            "module" => known(universe.unqualified(head.namespace))?,
            "names" => universe.svec(&definition.fields.iter().map(|field| field.name).collect::<Terms>()),
            "wrapper" => universe.wrapper(name),
            "n_uninitialized" => {
                return Ok(Value::int32(definition.fields.len() as i32 - definition.initialized as i32));
            }
            "flags" => {
                let flags =
                    [head.kind == TypeKind::Abstract, head.kind == TypeKind::Mutable, universe.may_inline(name)];
                return Ok(Value::byte(flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u8::from(flag))));
            }
            "constfields" => return self.field_set(object, field, &definition.fields, |field| field.constant),
            "atomicfields" => return self.field_set(object, field, &definition.fields, |field| field.atomic),
            _ => return Err(Stop::Unknown),
        }))
    }

    /// A pointer to a bit for each field, in 32-bit words, or null if none is set.
    fn field_set(&mut self, owner: Term, label: &str, fields: &[Field], is_set: fn(&Field) -> bool) -> Flow<Value> {
        if !fields.iter().any(is_set) {
            return Ok(NULL);
        }
        let word =
            |fields: &[Field]| fields.iter().rev().fold(0u32, |bits, field| bits << 1 | u32::from(is_set(field)));
        let bytes: Vec<u8> = fields.chunks(32).flat_map(|fields| word(fields).to_le_bytes()).collect();
        self.pin(Term::VOID_POINTER, self.universe.svec(&[owner, self.universe.symbol(label)]), &bytes)
    }

    fn layout_pointer(&mut self, ty: Term, name: TypeName) -> Flow<Value> {
        if self.universe.head(name).kind == TypeKind::Abstract && name != TypeName::TYPE {
            return Ok(NULL);
        }
        let layout = known(self.universe.layout(ty))?;
        let pointer = self.pin(Term::VOID_POINTER, ty, &layout_bytes(layout))?;
        if let Value::Pointer { address, .. } = pointer {
            let size = layout.descriptor_size();
            let holds = |storage| Some(layout.element == Some(storage));
            // The top bit, `isbitsegal`, is not modelled.
            let flags = [
                (0, Some(layout.has_padding)),
                (1, Some(size == 1)),
                (2, Some(size == 2)),
                (3, holds(Storage::Pointer)),
                (4, holds(Storage::InlineUnion)),
                (5, Some(false)),
                (6, Some(false)),
            ];
            self.heap[address.region.start as usize + LAYOUT_FLAGS_OFFSET] = pack(Term::UINT8, &flags);
        }
        Ok(pointer)
    }
}

/// Julia's `DataTypeLayout`, without its flags, and then the field descriptors.
fn layout_bytes(layout: &Layout) -> Vec<u8> {
    let first_pointer = match layout.pointer_range {
        Some((first, _)) if layout.element != Some(Storage::Pointer) => first / 8,
        _ => u32::MAX,
    };
    // Julia marks a memory's layout as opaque by giving it pointers but no fields.
    let pointers = layout.pointers.max(layout.element.is_some().into());
    let header = [layout.size, layout.fields.len() as u32, pointers, first_pointer, layout.alignment];
    let descriptors = layout
        .fields
        .iter()
        .flat_map(|field| [field.size << 1 | u32::from(field.storage == Storage::Pointer), field.offset]);
    let width = 1 << layout.descriptor_size();
    let descriptors = descriptors.flat_map(|number| number.to_le_bytes().into_iter().take(width));
    header.into_iter().flat_map(u32::to_le_bytes).chain(descriptors).collect()
}

fn type_flags(universe: &Universe, ty: Term, name: TypeName) -> Value {
    let is_bits = universe.is_bits(ty);
    let is_leaf = |&element: &Term| universe.is_dispatch_leaf(element);
    let is_dispatch_tuple = universe.parameters_of(ty, TypeName::TUPLE).is_some_and(|all| all.iter().all(is_leaf));
    let flags = [
        (0, Some(!universe.is_closed(ty))),
        (1, Some(universe.is_concrete(ty))),
        (2, Some(is_dispatch_tuple)),
        (3, Some(is_bits)),
        (7, Some(matches!(universe.head(name).kind, TypeKind::Primitive(_)))),
        // `ismutationfree` and `isidentityfree`.
        (8, is_bits.then_some(true)),
        (9, is_bits.then_some(true)),
    ];
    pack(Term::UINT16, &flags)
}

/// The member that Julia puts first. A tie is left open, since a union that inference made has no order of writing.
fn first_member(universe: &Universe, members: &[Term]) -> Option<Term> {
    let rank = |member: Term| match universe[member] {
        Node::Data { .. } if universe.is_singleton(member) == Some(true) => 0,
        Node::Data { .. } if universe.is_bits(member) => 1,
        Node::Data { .. } => 2,
        _ => 3,
    };
    let order = |a: Term, b: Term| match rank(a).cmp(&rank(b)) {
        Ordering::Equal => universe.name_order(a, b),
        order => Some(order),
    };
    let first = members.iter().copied().reduce(|a, b| if order(b, a) == Some(Ordering::Less) { b } else { a })?;
    members.iter().all(|&other| other == first || order(first, other) == Some(Ordering::Less)).then_some(first)
}
