//! Pointers into strings and memories, and numbers of which only some bits are known.
//!
//! A pointer is a region and an offset. Whatever would show its numeric value gives up.

use std::ops::Range;

use super::{
    machine::Machine,
    value::{Address, Flow, Span, Stop, Value, known, require},
};
use crate::{Intrinsic, Storage, Term, TypeName};

impl Machine<'_> {
    /// An intrinsic with a pointer or a partly known number among its operands.
    pub(super) fn symbolic(&mut self, intrinsic: Intrinsic, arguments: &[Value]) -> Flow<Value> {
        use Intrinsic::*;
        use Value::{Constant, Nonzero, Partial, Pointer, Scalar};
        let universe = self.universe;
        let moved = |ty: Term, address: Address, by: i64| {
            let offset = known(by.checked_add(address.offset.into()).and_then(|offset| i32::try_from(offset).ok()))?;
            Ok(Pointer { ty, address: Address { offset, ..address } })
        };
        let takes =
            |ty: Term, count: Term| count == if matches!(intrinsic, AddPtr | SubPtr) { Term::UINT64 } else { ty };
        match (intrinsic, arguments) {
            (AndInt, &[Partial { ty, bits, known }, Scalar(other, mask)])
                if ty == other && mask & !u128::from(known) == 0 =>
            {
                Ok(Scalar(ty, mask & u128::from(bits)))
            }
            (LshrInt, &[Partial { ty, bits, known }, Scalar(_, count @ 0..16)]) if known != 0 => {
                Ok(Partial { ty, bits: bits >> count, known: known >> count })
            }
            (ZextInt, &[Constant(to), Partial { ty, bits, known }])
                if known != 0
                    && universe.is_concrete(to)
                    && universe.primitive_width(to) > universe.primitive_width(ty) =>
            {
                Ok(Partial { ty: to, bits, known })
            }
            (SextInt, &[Constant(Term::INT64), Nonzero { ty: Term::INT32, negative }]) => {
                Ok(Nonzero { ty: Term::INT64, negative })
            }
            (SltInt | SleInt, &[Nonzero { ty, negative }, Scalar(other, 0)]) if ty == other => {
                Ok(Value::bool(negative))
            }
            (SltInt | SleInt, &[Scalar(other, 0), Nonzero { ty, negative }]) if ty == other => {
                Ok(Value::bool(!negative))
            }
            (Bitcast, &[Constant(ty), Pointer { address, .. }])
                if universe.is_concrete(ty) && universe.primitive_width(ty) == Some(64) =>
            {
                Ok(Pointer { ty, address })
            }
            (AddPtr | AddInt, &[Pointer { ty, address }, Scalar(count, by)]) if takes(ty, count) => {
                moved(ty, address, by as i64)
            }
            (SubPtr | SubInt, &[Pointer { ty, address }, Scalar(count, by)]) if takes(ty, count) => {
                moved(ty, address, (by as i64).wrapping_neg())
            }
            (SubInt, &[Pointer { ty, address: a }, Pointer { ty: other, address: b }])
                if ty == other && a.region == b.region =>
            {
                Ok(Scalar(ty, ((i64::from(a.offset) - i64::from(b.offset)) as u64).into()))
            }
            (EqInt | NeInt, &[a, b]) if self.type_of(a)? == self.type_of(b)? => {
                Ok(Value::bool(self.identical(a, b)? == (intrinsic == EqInt)))
            }
            (Pointerref, &[Pointer { ty, address }, index, Scalar(Term::INT64, _)]) => {
                let (pointee, address) = self.indexed(ty, address, index)?;
                self.load(pointee, address)
            }
            (Pointerset, &[pointer @ Pointer { ty, address }, value, index, Scalar(Term::INT64, _)]) => {
                let (pointee, address) = self.indexed(ty, address, index)?;
                let element = self.element_type(address.region.ty)?;
                require(address.writable && pointee == element && self.type_of(value)? == element, Stop::Unknown)?;
                let place = self.elements(address, self.stride(address.region)?)?.start;
                self.heap[place] = value;
                Ok(pointer)
            }
            _ => Err(Stop::Unknown),
        }
    }

    /// Compares two places in one region, or a place with null.
    pub(super) fn same_address(&self, a: Value, b: Value) -> Flow<bool> {
        match (a, b) {
            (Value::Pointer { address: a, .. }, Value::Pointer { address: b, .. }) if a.region == b.region => {
                Ok(a.offset == b.offset)
            }
            (Value::Pointer { address, .. }, Value::Scalar(_, 0))
            | (Value::Scalar(_, 0), Value::Pointer { address, .. })
                if address.offset >= 0 =>
            {
                Ok(false)
            }
            _ => Err(Stop::Unknown),
        }
    }

    /// A read-only pointer of type `ty` to the bytes that belong to `owner`, which are copied to the heap once.
    pub(super) fn pin(&mut self, ty: Term, owner: Term, bytes: &[u8]) -> Flow<Value> {
        self.spend_in_bulk(self.pinned.len())?;
        let region = match self.pinned.iter().find(|&&(pinned, _)| pinned == owner) {
            Some(&(_, region)) => region,
            None => {
                let region = self.string(bytes)?;
                self.pinned.push((owner, region));
                region
            }
        };
        Ok(Value::Pointer { ty, address: Address { region, offset: 0, writable: false } })
    }

    pub(super) fn string(&mut self, bytes: &[u8]) -> Flow<Span> {
        let span = self.reserve(Term::STRING, bytes.len())?;
        self.heap[span.range()].iter_mut().zip(bytes).for_each(|(place, &byte)| *place = Value::byte(byte));
        Ok(span)
    }

    /// The `ptr_or_offset` of a reference to a memory's element.
    pub(super) fn element_pointer(&self, region: Span, index: u32) -> Flow<Value> {
        let offset = known(i32::try_from(self.stride(region)? * index as usize).ok())?;
        Ok(Value::Pointer { ty: Term::VOID_POINTER, address: Address { region, offset, writable: true } })
    }

    /// The bytes from one element to the next. Unions and empty elements are reached by index, not by address.
    pub(super) fn stride(&self, region: Span) -> Flow<usize> {
        if region.ty == Term::STRING {
            return Ok(1);
        }
        let layout = known(self.universe.layout(region.ty))?;
        require(layout.size > 0 && layout.element != Some(Storage::InlineUnion), Stop::Unknown)?;
        Ok(layout.size as usize)
    }

    /// The part of the heap that `size` bytes at `address` cover, if they are whole elements of the region.
    pub(super) fn elements(&self, address: Address, size: usize) -> Flow<Range<usize>> {
        let (stride, offset) = (self.stride(address.region)?, known(usize::try_from(address.offset).ok())?);
        let (first, count) = (offset / stride, size / stride);
        let is_whole = offset.is_multiple_of(stride) && size.is_multiple_of(stride);
        require(is_whole && first.saturating_add(count) <= address.region.length as usize, Stop::Unknown)?;
        let start = address.region.start as usize + first;
        Ok(start..start + count)
    }

    pub(super) fn bytes_at(&mut self, address: Address, size: usize) -> Flow<Vec<u8>> {
        self.bytes(self.elements(address, size)?)
    }

    /// C's `memmove`, between regions of like elements.
    pub(super) fn copy(&mut self, to: Address, from: Address, size: usize) -> Flow<()> {
        let is_alike = self.element_type(to.region.ty)? == self.element_type(from.region.ty)?;
        require(to.writable && is_alike, Stop::Unknown)?;
        let (to, from) = (self.elements(to, size)?, self.elements(from, size)?);
        self.spend_in_bulk(from.len())?;
        self.heap.copy_within(from, to.start);
        Ok(())
    }

    /// What a pointer of type `ty` points to, and the address of the one at `index`.
    fn indexed(&self, ty: Term, address: Address, index: Value) -> Flow<(Term, Address)> {
        let pointee = known(self.universe.parameters_of(ty, TypeName::PTR))?[0];
        require(self.universe.is_bits(pointee), Stop::Unknown)?;
        let size = known(self.universe.slot(pointee))?.size;
        let offset = (i128::from(index.as_int()?) - 1) * i128::from(size) + i128::from(address.offset);
        Ok((pointee, Address { offset: known(i32::try_from(offset).ok())?, ..address }))
    }

    /// Reads plain data: an element of the region, or anything that is made of its bytes.
    fn load(&mut self, ty: Term, address: Address) -> Flow<Value> {
        let universe = self.universe;
        let layout = known(universe.layout(ty))?;
        let size = layout.size as usize;
        if ty == self.element_type(address.region.ty)? {
            return self.assigned(self.heap[self.elements(address, size)?.start]);
        }
        if universe.primitive_width(ty).is_none() {
            self.spend(layout.fields.len())?;
            let mut fields = Vec::with_capacity(layout.fields.len());
            for (field, &declared) in layout.fields.iter().zip(known(universe.field_types(ty))?) {
                let offset = known(address.offset.checked_add_unsigned(field.offset))?;
                fields.push(crate::recurse(|| self.load(declared, Address { offset, ..address }))?);
            }
            return self.construct(Value::Constant(ty), &fields);
        }
        require(size <= size_of::<u128>() && ty != Term::BOOL && self.stride(address.region)? == 1, Stop::Unknown)?;
        let (mut bits, mut unknown) = (0u128, 0u128);
        for &byte in self.heap[self.elements(address, size)?].iter().rev() {
            let (value, known) = match byte {
                Value::Scalar(_, bits) => (bits as u8, u8::MAX),
                Value::Partial { bits, known, .. } => (bits as u8, known as u8),
                _ => return Err(Stop::Unknown),
            };
            (bits, unknown) = (bits << 8 | u128::from(value), unknown << 8 | u128::from(!known));
        }
        let partial = Value::Partial { ty, bits: bits as u16, known: !unknown as u16 };
        Ok(if unknown == 0 { Value::Scalar(ty, bits) } else { partial })
    }
}
