//! The state of one run: its budget, its heap, and the passage of values to and from terms.

use super::{
    Host,
    ownership::Counts,
    value::{Exception, Flow, Span, Stop, Value, Values, known, require},
};
use crate::{Node, Place, Term, Terms, TypeName, Universe, recurse};

/// How many values the heap may hold in a fold, and likewise the stack. No place is reused during a run.
const MOST_VALUES: usize = 1 << 20;
/// The most elements in a tuple or a call, which bounds the width of the types that a run makes.
pub(super) const MOST_ELEMENTS: usize = 1 << 12;
const DEEPEST_CALL: u32 = 2000;
const DEEPEST_TYPE: u32 = 200;
/// Doubling a type takes one step, but doubles the time of each walk over it.
const HEAVIEST_TYPE: u32 = 1 << 16;

pub(super) struct Machine<'a> {
    pub universe: &'a Universe,
    pub host: &'a mut dyn Host,
    steps: u32,
    pub depth: u32,
    pub heap: Vec<Value>,
    /// The arguments, slots and results of each running body.
    pub stack: Vec<Value>,
    /// The exceptions being handled, innermost last.
    pub exceptions: Vec<Exception>,
    /// The `TypeVar`s that this run made.
    pub variables: Vec<Term>,
    /// The constants whose bytes were copied to the heap to be pointed at.
    pub pinned: Vec<(Term, Span)>,
    pub most_values: usize,
    pub deepest_call: u32,
    pub counts: Counts,
    /// The instruction at which the run first gave up or last threw.
    pub stopped_at: Option<Place>,
}

impl<'a> Machine<'a> {
    pub fn new(universe: &'a Universe, host: &'a mut dyn Host, steps: u32) -> Self {
        let (heap, stack, exceptions, variables, pinned, counts, stopped_at) = Default::default();
        let (most_values, deepest_call) = (MOST_VALUES, DEEPEST_CALL);
        Self {
            universe,
            host,
            steps,
            depth: 0,
            heap,
            stack,
            exceptions,
            variables,
            pinned,
            most_values,
            deepest_call,
            counts,
            stopped_at,
        }
    }

    #[inline]
    pub fn spend(&mut self, steps: usize) -> Flow<()> {
        self.steps = known(u32::try_from(steps).ok().and_then(|steps| self.steps.checked_sub(steps)))?;
        Ok(())
    }

    /// Pays for copying or comparing this many values, which is much quicker than running as many instructions.
    pub fn spend_in_bulk(&mut self, values: usize) -> Flow<()> {
        self.spend(values / 16)
    }

    /// An object with nothing assigned.
    pub fn reserve(&mut self, ty: Term, length: usize) -> Flow<Span> {
        let start = self.heap.len();
        require(length < self.most_values - start, Stop::Unknown)?;
        self.spend_in_bulk(length)?;
        // Even an empty object takes a place, so that its start is its own.
        self.heap.resize(start + length.max(1), Value::Undefined);
        Ok(Span { ty, start: start as u32, length: length as u32 })
    }

    pub fn allocate(&mut self, ty: Term, values: &[Value]) -> Flow<Value> {
        let span = self.reserve(ty, values.len())?;
        self.heap[span.range()].copy_from_slice(values);
        Ok(Value::Fresh(span))
    }

    pub fn tuple(&mut self, elements: &[Value]) -> Flow<Value> {
        if elements.is_empty() {
            return Ok(Value::Constant(Term::EMPTY_TUPLE));
        }
        let types = elements.iter().map(|&element| self.type_of(element)).collect::<Flow<Terms>>()?;
        let ty = self.admit(self.universe.data(TypeName::TUPLE, &types))?;
        self.allocate(ty, elements)
    }

    /// Refuses a type that has grown too large to work with quickly.
    pub fn admit(&self, ty: Term) -> Flow<Term> {
        let summary = self.universe.summary(ty);
        require(summary.weight <= HEAVIEST_TYPE, Stop::Unknown)?;
        require(summary.nesting <= DEEPEST_TYPE && usize::from(summary.size.width) <= MOST_ELEMENTS, Stop::Unknown)?;
        Ok(ty)
    }

    #[inline]
    pub fn import(&self, term: Term) -> Value {
        match self.universe.as_bits(term) {
            Some((ty, bits)) => Value::Scalar(ty, bits),
            None if term == Term::UNDEFINED => Value::Undefined,
            None => Value::Constant(term),
        }
    }

    /// The term for a value that holds no address and no fresh mutable object.
    pub fn export(&mut self, value: Value) -> Flow<Term> {
        let universe = self.universe;
        match value {
            Value::Constant(term) if !universe.summary(term).has_opaque_type => Ok(term),
            Value::Scalar(ty, bits) => Ok(universe.bits(ty, bits)),
            Value::Fresh(Span { ty: Term::STRING, .. }) => Ok(universe.intern(Node::String(self.text(value)?.into()))),
            Value::Fresh(span) if !self.has_identity(span.ty) => {
                // Shared parts are visited once for each path to them, which can be exponentially many.
                self.spend(1)?;
                let field = |at: usize| match self.heap[at] {
                    Value::Undefined => Ok(Term::UNDEFINED),
                    field => recurse(|| self.export(field)),
                };
                let fields = span.range().map(field).collect::<Flow<Terms>>()?;
                Ok(universe.intern(Node::Struct { ty: span.ty, fields }))
            }
            _ => Err(Stop::Unknown),
        }
    }

    pub fn export_all(&mut self, values: &[Value]) -> Flow<Terms> {
        values.iter().map(|&value| self.export(value)).collect()
    }

    /// Whether two values of this concrete type can differ though their contents are the same.
    pub fn has_identity(&self, ty: Term) -> bool {
        !matches!(ty, Term::STRING | Term::SIMPLE_VECTOR) && self.universe.is_mutable(ty)
    }

    pub fn has_fresh_variable(&self, term: Term) -> bool {
        if self.variables.is_empty() || !self.universe.summary(term).has_free {
            return false;
        }
        let (mut pending, mut seen) = (vec![term], rustc_hash::FxHashSet::default());
        while let Some(term) = pending.pop() {
            if self.universe.summary(term).has_free && seen.insert(term) {
                self.universe[term].for_each_child(|child| pending.push(child));
            }
        }
        self.variables.iter().any(|variable| seen.contains(variable))
    }

    #[inline]
    pub fn type_of(&self, value: Value) -> Flow<Term> {
        match value {
            Value::Undefined => Err(Stop::Unknown),
            Value::Constant(term) if self.universe.summary(term).has_opaque_type => Err(Stop::Unknown),
            Value::Constant(term) => known(Some(self.universe.type_of(term)).filter(|&ty| ty != Term::ANY)),
            Value::Fresh(Span { ty, .. })
            | Value::Scalar(ty, _)
            | Value::Partial { ty, .. }
            | Value::Nonzero { ty, .. }
            | Value::Reference { ty, .. }
            | Value::Pointer { ty, .. } => Ok(ty),
        }
    }

    pub fn dispatch_type_of(&self, value: Value) -> Flow<Term> {
        match value {
            Value::Constant(term) if self.universe.is_type(term) => Ok(self.universe.dispatch_type_of(term)),
            _ => self.type_of(value),
        }
    }

    pub fn isa(&self, value: Value, ty: Term) -> Flow<bool> {
        let own = self.type_of(value)?;
        known(match value {
            _ if ty == own || ty == Term::ANY => Some(true),
            Value::Constant(term) => self.universe.decide_subtype(self.universe.dispatch_type_of(term), ty),
            _ => self.universe.decide_subtype(own, ty),
        })
    }

    /// A value that must be a type.
    pub fn as_type(&self, value: Value) -> Flow<Term> {
        match value {
            Value::Constant(term) if self.universe.is_type(term) => Ok(term),
            _ => Err(self.type_of(value).map_or(Stop::Unknown, |_| value.mistyped())),
        }
    }

    /// The fields of an immutable struct, or the elements of a tuple or `SimpleVector`.
    pub fn contents(&self, value: Value) -> Flow<Values> {
        match value {
            Value::Fresh(span) => Ok(self.heap[span.range()].into()),
            Value::Constant(term) => {
                Ok(known(self.universe.as_fields(term))?.iter().map(|&field| self.import(field)).collect())
            }
            _ => Err(Stop::Unknown),
        }
    }

    /// The bytes of a string.
    pub fn text(&mut self, value: Value) -> Flow<Vec<u8>> {
        match value {
            Value::Fresh(span @ Span { ty: Term::STRING, .. }) => self.bytes(span.range()),
            _ => match &self.universe[value.as_constant()?] {
                Node::String(bytes) => self.spend_in_bulk(bytes.len()).map(|()| bytes.to_vec()),
                _ => Err(Stop::Unknown),
            },
        }
    }

    /// Part of the heap that must hold assigned bytes.
    pub fn bytes(&mut self, range: std::ops::Range<usize>) -> Flow<Vec<u8>> {
        self.spend_in_bulk(range.len())?;
        let byte = |value: &Value| match *value {
            Value::Scalar(Term::UINT8 | Term::INT8, bits) => Ok(bits as u8),
            _ => Err(Stop::Unknown),
        };
        self.heap[range].iter().map(byte).collect()
    }
}
