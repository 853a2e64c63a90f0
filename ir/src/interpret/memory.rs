//! `GenericMemory` and references into it. Only memory that the run allocated can be reached.

use super::{
    machine::Machine,
    value::{Fault, Flow, Span, Stop, Value, known, position, require},
};
use crate::{Builtin, Term, TypeName};

impl Machine<'_> {
    pub(super) fn memory_builtin(&mut self, builtin: Builtin, arguments: &[Value]) -> Flow<Value> {
        match (builtin, arguments) {
            (Builtin::MemoryNew, &[ty, length]) => {
                let ty = ty.as_constant()?;
                require(self.universe.can_allocate_memory(ty) && self.universe.layout(ty).is_some(), Stop::Unknown)?;
                let length = usize::try_from(length.as_int()?).map_err(|_| Fault::Argument)?;
                let (span, blank) = (self.reserve(ty, length)?, self.unassigned(self.element_type(ty)?)?);
                self.heap[span.range()].fill(blank);
                Ok(Value::Fresh(span))
            }
            (Builtin::MemoryRefNew, &[Value::Fresh(memory)]) => {
                let parameters = known(self.universe.parameters_of(memory.ty, TypeName::MEMORY))?;
                Ok(Value::Reference { ty: self.universe.data(TypeName::MEMORY_REF, parameters), memory, index: 0 })
            }
            (Builtin::MemoryRefNew, &[reference, ref rest @ ..]) => self.advance(reference, rest),
            (Builtin::MemoryRefOffset, &[Value::Reference { index, .. }]) => Ok(Value::int(i64::from(index) + 1)),
            (Builtin::MemoryRefGet, &[reference, order, checked]) => {
                self.assigned(self.heap[self.place(reference, order, checked)?])
            }
            (Builtin::MemoryRefIsAssigned, &[reference, order, checked]) => {
                let place = known(self.place(reference, order, checked).ok())?;
                Ok(Value::bool(self.heap[place] != Value::Undefined))
            }
            (Builtin::MemoryRefSet, &[reference @ Value::Reference { memory, .. }, value, order, checked]) => {
                let place = self.place(reference, order, checked)?;
                require(self.isa(value, self.element_type(memory.ty)?)?, Fault::Type)?;
                self.heap[place] = value;
                Ok(value)
            }
            _ => Err(Stop::Unknown),
        }
    }

    /// The type of the elements of a memory or the bytes of a string.
    pub(super) fn element_type(&self, ty: Term) -> Flow<Term> {
        match ty {
            Term::STRING => Ok(Term::UINT8),
            _ => Ok(known(self.universe.parameters_of(ty, TypeName::MEMORY))?[1]),
        }
    }

    /// Moves a reference by an index from 1, which a bounds-check flag may follow.
    fn advance(&self, reference: Value, rest: &[Value]) -> Flow<Value> {
        let (Value::Reference { ty, memory, index }, [by, options @ ..]) = (reference, rest) else {
            return Err(Stop::Unknown);
        };
        require(matches!(options, [] | [Value::Scalar(Term::BOOL, _)]), Stop::Unknown)?;
        let target = by.as_int()?.wrapping_add(index.into());
        let index = within(memory, target, self.access_options(options)?)?;
        Ok(Value::Reference { ty, memory, index: index as u32 })
    }

    /// Where on the heap a reference's element is.
    fn place(&self, reference: Value, order: Value, checked: Value) -> Flow<usize> {
        let Value::Reference { memory, index, .. } = reference else { return Err(Stop::Unknown) };
        require(self.universe.is_plain_memory(memory.ty), Stop::Unknown)?;
        Ok(memory.start as usize + within(memory, i64::from(index) + 1, self.access_options(&[order, checked])?)?)
    }
}

fn within(memory: Span, index: i64, checked: bool) -> Flow<usize> {
    position(index, memory.length as usize).map_err(|stop| if checked { stop } else { Stop::Unknown })
}
