//! Closures, boxes and their reference counts. A misuse ends the run, like any undefined behaviour.

use rustc_hash::FxHashMap;

use super::{
    MisuseKind,
    frame::Frame,
    machine::Machine,
    value::{Fault, Flow, Span, Stop, Value, known, require},
};
use crate::{Flags, Op, Place, Term, TypeName};

pub(super) struct Counted {
    pub span: Span,
    pub count: u32,
    pub made_at: Option<Place>,
    pub freed_at: Option<Place>,
}

#[derive(Default)]
pub(super) struct Counts {
    /// In the order in which they were made.
    pub objects: Vec<Counted>,
    /// Positions in `objects`, by where each starts on the heap.
    positions: FxHashMap<u32, usize>,
    /// Positions in `objects`, in the order in which they were freed.
    pub freed: Vec<usize>,
    pub misuse: Option<(MisuseKind, usize)>,
}

impl Machine<'_> {
    /// Runs an instruction for which [`Op::is_ownership`] holds.
    pub(super) fn ownership(&mut self, frame: &Frame<'_>, index: u32, operands: &[Value]) -> Flow<Value> {
        let (instruction, place) = (frame.code.body.instruction(index), frame.place(index));
        match (instruction.op, operands) {
            (Op::FunctionRef, &[function]) => return Ok(function),
            (Op::PartialApply | Op::ThinToThick, &[function, ref captures @ ..]) => {
                operands.iter().try_for_each(|&operand| self.living(operand).map(drop))?;
                let guaranteed = Value::bool(instruction.flags.contains(Flags::GUARANTEED));
                let fields = [function, self.tuple(captures)?, guaranteed];
                let parameters = [self.type_of(fields[0])?, self.type_of(fields[1])?];
                return self.count(Term::CLOSURE_GLOBAL, &parameters, &fields, place);
            }
            (Op::AllocBox, &[ty]) => {
                let ty = self.as_type(ty)?;
                return self.count(Term::BOX_GLOBAL, &[ty], &[Value::Undefined], place);
            }
            (Op::LoadBox, &[object]) => {
                let (at, span) = self.living_box(object)?;
                return match self.heap[span.start as usize] {
                    Value::Undefined => self.misuse(MisuseKind::EmptyBox, at),
                    content => Ok(content),
                };
            }
            (Op::StoreBox, &[object, value]) => {
                let (_, span) = self.living_box(object)?;
                self.living(value)?;
                require(self.isa(value, known(self.universe.field_types(span.ty))?[0])?, Fault::Type)?;
                self.heap[span.start as usize] = value;
            }
            (Op::Retain, &[value]) => self.retain(value)?,
            (Op::Release, &[value]) => self.release(value, place)?,
            _ => return Err(Stop::Unknown),
        }
        Ok(Value::Undefined)
    }

    #[inline]
    pub(super) fn check_callee(&mut self, callee: Value) -> Flow<()> {
        if self.counts.objects.is_empty() { Ok(()) } else { self.living(callee).map(drop) }
    }

    /// Makes a value of one of the prelude's counted types.
    fn count(&mut self, name: Term, parameters: &[Term], fields: &[Value], made_at: Option<Place>) -> Flow<Value> {
        let generic = self.global(name)?.as_constant()?;
        let ty = self.admit(known(self.universe.apply_type(generic, parameters).ok())?)?;
        require(self.universe.field_types(ty).is_some_and(|types| types.len() == fields.len()), Stop::Unknown)?;
        let span = self.reserve(ty, fields.len())?;
        self.heap[span.range()].copy_from_slice(fields);
        self.counts.positions.insert(span.start, self.counts.objects.len());
        self.counts.objects.push(Counted { span, count: 1, made_at, freed_at: None });
        Ok(Value::Fresh(span))
    }

    fn counted(&self, value: Value) -> Option<usize> {
        let Value::Fresh(span) = value else { return None };
        self.counts.positions.get(&span.start).copied()
    }

    /// The value's position among the counted objects, if it is one. It must not have been freed.
    fn living(&mut self, value: Value) -> Flow<Option<usize>> {
        match self.counted(value) {
            Some(at) if self.counts.objects[at].count == 0 => self.misuse(MisuseKind::UseAfterRelease, at),
            found => Ok(found),
        }
    }

    fn living_box(&mut self, value: Value) -> Flow<(usize, Span)> {
        let found = self.living(value)?.map(|at| (at, self.counts.objects[at].span));
        // One that `new` made has no count.
        let head = self.universe.head(known(self.universe.name_of(self.type_of(value)?))?);
        require(found.is_some() || head.namespace != Term::COUNTED, Stop::Unknown)?;
        found.filter(|(_, span)| span.length == 1).ok_or(Fault::Type.into())
    }

    fn misuse<T>(&mut self, kind: MisuseKind, object: usize) -> Flow<T> {
        self.counts.misuse = Some((kind, object));
        Err(Stop::Unknown)
    }

    /// Adds what a value directly holds to `pending`, so that the first comes off first.
    fn open(&mut self, span: Span, pending: &mut Vec<Value>) -> Flow<()> {
        pending.extend(self.heap[span.range()].iter().rev());
        self.spend(span.length as usize)
    }

    fn as_tuple(&self, value: Value) -> Option<Span> {
        let Value::Fresh(span) = value else { return None };
        (self.universe.name_of(span.ty) == Some(TypeName::TUPLE)).then_some(span)
    }

    fn retain(&mut self, value: Value) -> Flow<()> {
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            if let Some(at) = self.living(value)? {
                self.counts.objects[at].count += 1;
            } else if let Some(tuple) = self.as_tuple(value) {
                self.open(tuple, &mut pending)?;
            }
        }
        Ok(())
    }

    pub(super) fn release(&mut self, value: Value, place: Option<Place>) -> Flow<()> {
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            if let Some(at) = self.counted(value) {
                let object = &mut self.counts.objects[at];
                let Some(count) = object.count.checked_sub(1) else {
                    return self.misuse(MisuseKind::DoubleRelease, at);
                };
                object.count = count;
                if count == 0 {
                    object.freed_at = place;
                    self.counts.freed.push(at);
                    self.open(self.counts.objects[at].span, &mut pending)?;
                }
            } else if let Some(tuple) = self.as_tuple(value) {
                self.open(tuple, &mut pending)?;
            }
        }
        Ok(())
    }
}
