//! The builtins that call nothing. Arguments of a form that is not modelled give up rather than throw.

use super::{
    machine::Machine,
    value::{Exception, Fault, Flow, Stop, Value, known, position, require},
};
use crate::{ApplyError, Builtin, Node, Storage, Term, TypeName, Variable};

impl Machine<'_> {
    pub(super) fn builtin(&mut self, builtin: Builtin, arguments: &[Value]) -> Flow<Value> {
        let universe = self.universe;
        match (builtin, arguments) {
            (Builtin::Egal, &[a, b]) => self.identical(a, b).map(Value::bool),
            (Builtin::Subtype, &[a, b]) => {
                known(universe.decide_subtype(self.as_type(a)?, self.as_type(b)?)).map(Value::bool)
            }
            (Builtin::Isa, &[value, ty]) => self.isa(value, self.as_type(ty)?).map(Value::bool),
            (Builtin::TypeOf, &[value]) => self.type_of(value).map(Value::Constant),
            (Builtin::TypeAssert, &[value, ty]) => {
                require(self.isa(value, self.as_type(ty)?)?, Fault::Type).map(|()| value)
            }
            (Builtin::IfElse, &[condition, then, otherwise]) => Ok(if condition.as_bool()? { then } else { otherwise }),
            (Builtin::Throw, &[exception]) => Err(Stop::Throw(Exception::Value(exception))),
            (Builtin::ThrowMethodError, [_, ..]) => Err(Fault::Method.into()),

            (Builtin::Tuple, _) => self.tuple(arguments),
            (Builtin::Svec, _) => self.allocate(Term::SIMPLE_VECTOR, arguments),
            (Builtin::SvecLen, &[vector]) => Ok(Value::int(self.vector_length(vector)? as i64)),
            (Builtin::SvecRef, &[vector, index]) => {
                let at = position(index.as_int()?, self.vector_length(vector)?)?;
                self.field(vector, at)
            }

            (Builtin::GetField, &[object, key, ref options @ ..]) => {
                let checked = self.access_options(options)?;
                if matches!(options, [Value::Constant(_), ..]) {
                    self.require_plain_field(object, key)?;
                }
                self.get_field(object, key).map_err(|stop| if checked { stop } else { Stop::Unknown })
            }
            (Builtin::SetField, &[object, key, value]) => self.set_field(object, key, value).map(|_| value),
            (Builtin::SwapField, &[object, key, value]) => {
                self.set_field(object, key, value).and_then(|old| self.assigned(old))
            }
            (Builtin::IsDefined, &[object, key]) => self.has_field(object, key).map(Value::bool),
            (Builtin::NFields, &[object]) => Ok(Value::int(self.field_count(object)? as i64)),
            (Builtin::FieldType, &[ty, key] | &[ty, key, Value::Scalar(Term::BOOL, _)]) => {
                self.field_type(self.as_type(ty)?, key).map(Value::Constant)
            }
            (Builtin::SizeOf, &[value]) => Ok(Value::int(self.size_of(value)? as i64)),
            (Builtin::GetGlobal, &[namespace, name]) => self.member(namespace, name),
            (Builtin::IsDefinedGlobal, &[namespace, name]) => self.member(namespace, name).map(|_| Value::bool(true)),

            (Builtin::ApplyType, &[head, ref parameters @ ..]) => {
                let (head, parameters) = (self.export(head)?, self.export_all(parameters)?);
                match universe.apply_type(head, &parameters) {
                    Ok(ty) => self.admit(ty).map(Value::Constant),
                    Err(error) => Err(failure(error)),
                }
            }
            (Builtin::TypeVar, &[Value::Constant(name), lower, upper]) if universe.as_symbol(name).is_some() => {
                let variable = Variable { name, lower: self.as_bound(lower)?, upper: self.as_bound(upper)? };
                let origin = universe.int(self.variables.len() as i64);
                let free = universe.intern(Node::Free { variable, origin });
                self.variables.push(free);
                Ok(Value::Constant(free))
            }

            _ => self.memory_builtin(builtin, arguments),
        }
    }

    /// A value that must be a type or a type variable.
    pub(super) fn as_bound(&self, value: Value) -> Flow<Term> {
        if self.type_of(value)? == Term::TYPE_VAR { value.as_constant() } else { self.as_type(value) }
    }

    fn vector_length(&self, vector: Value) -> Flow<usize> {
        require(self.type_of(vector)? == Term::SIMPLE_VECTOR, Fault::Type)?;
        match vector {
            Value::Fresh(span) => Ok(span.length as usize),
            _ => Ok(known(self.universe.as_fields(vector.as_constant()?))?.len()),
        }
    }

    fn size_of(&mut self, value: Value) -> Flow<usize> {
        let universe = self.universe;
        let ty = match value {
            Value::Fresh(span) if span.ty == Term::STRING => return Ok(span.length as usize),
            Value::Constant(term) => match &universe[term] {
                Node::String(bytes) => return Ok(bytes.len()),
                Node::Symbol(name) => return Ok(name.len()),
                Node::Union(_) => {
                    let slot = known(universe.slot(term))?;
                    return require(slot.storage == Storage::InlineUnion, Fault::Error)
                        .map(|()| slot.unpadded_size as usize);
                }
                Node::Data { name, .. } if *name != TypeName::MEMORY => {
                    return Ok(known(universe.layout(term))?.size as usize);
                }
                _ if universe.is_type(term) => return Err(Stop::Unknown),
                _ => self.type_of(value)?,
            },
            _ => self.type_of(value)?,
        };
        let layout = known(universe.layout(ty))?;
        let count = if layout.element.is_some() { self.field(value, 0)?.as_int()? as usize } else { 1 };
        known(count.checked_mul(layout.size as usize + usize::from(layout.element == Some(Storage::InlineUnion))))
    }
}

fn failure(error: ApplyError) -> Stop {
    match error {
        ApplyError::TooLong | ApplyError::Undecided => Stop::Unknown,
        ApplyError::NotParametric
        | ApplyError::InvalidParameter(_)
        | ApplyError::OutOfBounds { .. }
        | ApplyError::NotAType(_) => Fault::Type.into(),
        // Which of several exceptions Julia picks for the others is not modelled.
        _ => Stop::Throw(Exception::Unspecified),
    }
}
