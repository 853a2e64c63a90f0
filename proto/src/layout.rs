//! What a client decided about a type's values in memory, both ways. The linker checks that the parts agree.

use inferry_ir::{FieldLayout, Layout, Representation, Storage};

use crate::{Error, v1};

/// By their numbers on the wire.
const STORAGES: [Storage; 3] = [Storage::Pointer, Storage::Inline, Storage::InlineUnion];

pub(crate) fn read(wire: &v1::Representation) -> Result<Representation, Error> {
    let layout = wire.layout.as_ref().map(read_layout).transpose()?;
    Ok(Representation { may_inline: wire.may_inline, layout, is_bits: wire.is_bits })
}

fn read_layout(wire: &v1::Layout) -> Result<Layout, Error> {
    let &v1::Layout { size, alignment, has_padding, pointers, first_pointer, last_pointer, ref fields } = wire;
    let (fields, []) = fields.as_chunks() else { return Err(Error::new("each field of a layout needs three numbers")) };
    let field = |&[offset, size, storage]: &[u32; 3]| match STORAGES.get(storage as usize) {
        Some(&storage) => Ok(FieldLayout { offset, size, storage }),
        None => Err(Error::new(format!("{storage} is not a way to hold a field"))),
    };
    let fields = fields.iter().map(field).collect::<Result<_, _>>()?;
    let pointer_range = (pointers > 0).then_some((first_pointer, last_pointer));
    Ok(Layout { size, alignment, fields, pointers, pointer_range, has_padding, element: None })
}

pub(crate) fn write(&Representation { may_inline, ref layout, is_bits }: &Representation) -> v1::Representation {
    let layout =
        layout.as_ref().map(|&Layout { size, alignment, ref fields, pointers, pointer_range, has_padding, .. }| {
            let (first_pointer, last_pointer) = pointer_range.unwrap_or_default();
            let fields = fields.iter().flat_map(|field| [field.offset, field.size, field.storage as u32]).collect();
            v1::Layout { size, alignment, has_padding, pointers, first_pointer, last_pointer, fields }
        });
    v1::Representation { may_inline, layout, is_bits }
}
