//! Making structs, and reading and writing their fields.

use super::{
    machine::Machine,
    value::{Fault, Flow, Stop, Value, known, position, require},
};
use crate::{Field, Node, Term, Terms, TypeKind, TypeName};

impl Machine<'_> {
    /// Julia's `new`.
    pub(super) fn construct(&mut self, ty: Value, fields: &[Value]) -> Flow<Value> {
        let (universe, ty) = (self.universe, ty.as_constant()?);
        let name = known(universe.name_of(ty))?;
        let is_plain = matches!(universe.head(name).kind, TypeKind::Struct | TypeKind::Mutable);
        require(is_plain && universe.is_concrete(ty) && !name.is_runtime_object(), Stop::Unknown)?;
        let types = known(universe.field_types(ty))?;
        require((universe.initialized_fields(ty)..=types.len()).contains(&fields.len()), Stop::Unknown)?;
        for (&field, &declared) in fields.iter().zip(types) {
            require(self.isa(field, declared)?, Fault::Type)?;
        }
        if types.is_empty() && !self.has_identity(ty) {
            return known(universe.sole_instance(ty)).map(Value::Constant);
        }
        let span = self.reserve(ty, types.len())?;
        for (at, (place, &declared)) in span.range().zip(types).enumerate() {
            self.heap[place] = fields.get(at).copied().map_or_else(|| self.unassigned(declared), Ok)?;
        }
        Ok(Value::Fresh(span))
    }

    pub(super) fn construct_from_tuple(&mut self, ty: Value, tuple: Value) -> Flow<Value> {
        require(self.isa(tuple, Term::TUPLE)?, Fault::Type)?;
        let fields = self.contents(tuple)?;
        let declared = known(self.universe.field_types(ty.as_constant()?))?;
        require(fields.len() == declared.len(), Stop::Unknown)?;
        self.construct(ty, &fields)
    }

    /// What a new field or element holds: nothing if it has a reference to be null, and otherwise garbage.
    pub(super) fn unassigned(&self, declared: Term) -> Flow<Value> {
        Ok(match known(self.universe.slot(declared))?.pointer_range {
            Some(_) => Value::Undefined,
            None => self.universe.sole_instance(declared).map_or(Value::any_of(declared), |only| self.import(only)),
        })
    }

    /// Checks a value that was read from a field or element.
    pub(super) fn assigned(&self, value: Value) -> Flow<Value> {
        match value {
            Value::Undefined => Err(Fault::UndefRef.into()),
            Value::Partial { ty, .. } if !self.universe.is_concrete(ty) => Err(Stop::Unknown),
            _ => Ok(value),
        }
    }

    pub(super) fn field_count(&self, object: Value) -> Flow<usize> {
        Ok(known(self.universe.field_types(self.type_of(object)?))?.len())
    }

    /// The position of the field of `ty` that a symbol or an index names.
    fn field_position(&self, ty: Term, key: Value) -> Flow<usize> {
        match key {
            Value::Constant(name) if self.universe.as_symbol(name).is_some() => {
                self.universe.field_index(ty, name).ok_or(Fault::Field.into())
            }
            _ => position(key.as_int()?, known(self.universe.field_types(ty))?.len()),
        }
    }

    fn declaration(&self, ty: Term, at: usize) -> Option<&Field> {
        self.universe.definition(self.universe.name_of(ty)?).fields.get(at)
    }

    /// The field at a valid position, which may be `Undefined`.
    pub(super) fn field(&mut self, object: Value, at: usize) -> Flow<Value> {
        let universe = self.universe;
        match object {
            Value::Fresh(span) if universe.name_of(span.ty) == Some(TypeName::MEMORY) => match at {
                0 => Ok(Value::int(span.length.into())),
                _ => self.element_pointer(span, 0),
            },
            Value::Fresh(span) => Ok(self.heap[span.start as usize + at]),
            Value::Reference { memory, index, .. } if at == 0 => self.element_pointer(memory, index),
            Value::Reference { memory, .. } => Ok(Value::Fresh(memory)),
            Value::Constant(term) => match universe[term] {
                Node::Struct { ty, ref fields } => match fields.get(at).map(|&field| self.import(field)) {
                    Some(Value::Undefined) | None => self.unassigned(known(universe.field_types(ty))?[at]),
                    Some(field) => Ok(field),
                },
                Node::Object { ref fields, .. } => {
                    known(fields.get(at).filter(|&&field| field != Term::UNDEFINED)).map(|&field| self.import(field))
                }
                _ => {
                    let name = known(self.declaration(universe.type_of(term), at))?.name;
                    self.reflect(term, known(universe.as_symbol(name))?)
                }
            },
            _ => Err(Stop::Unknown),
        }
    }

    pub(super) fn get_field(&mut self, object: Value, key: Value) -> Flow<Value> {
        let ty = self.type_of(object)?;
        if ty == Term::MODULE {
            return self.member(object, key);
        }
        let at = self.field_position(ty, key)?;
        self.field(object, at).and_then(|field| self.assigned(field))
    }

    /// Gives up unless the ordering `:not_atomic` suits the field.
    pub(super) fn require_plain_field(&self, object: Value, key: Value) -> Flow<()> {
        let ty = self.type_of(object)?;
        require(ty != Term::MODULE, Stop::Unknown)?;
        let at = self.field_position(ty, key)?;
        require(self.declaration(ty, at).is_none_or(|field| !field.atomic), Stop::Unknown)
    }

    /// The constant that a namespace has under a symbol.
    pub(super) fn member(&mut self, namespace: Value, name: Value) -> Flow<Value> {
        let (namespace, name) = (namespace.as_constant()?, name.as_constant()?);
        let is_name =
            matches!((&self.universe[namespace], &self.universe[name]), (Node::Namespace { .. }, Node::Symbol(_)));
        require(is_name, Stop::Unknown)?;
        self.global(self.universe.global(namespace, name))
    }

    pub(super) fn has_field(&mut self, object: Value, key: Value) -> Flow<bool> {
        let ty = self.type_of(object)?;
        if ty == Term::MODULE {
            return self.member(object, key).map(|_| true);
        }
        match self.field_position(ty, key) {
            Ok(at) if at < self.universe.initialized_fields(ty) => Ok(true),
            Ok(at) => Ok(self.field(object, at)? != Value::Undefined),
            Err(_) if matches!(self.type_of(key)?, Term::SYMBOL) || key.as_int().is_ok() => Ok(false),
            Err(stop) => Err(stop),
        }
    }

    /// Assigns a field that is not atomic, and gives what it held.
    pub(super) fn set_field(&mut self, object: Value, key: Value, value: Value) -> Flow<Value> {
        let ty = self.type_of(object)?;
        require(self.universe.is_mutable(ty), Fault::Error)?;
        let Value::Fresh(span) = object else { return Err(Stop::Unknown) };
        let at = self.field_position(ty, key)?;
        let field = known(self.declaration(ty, at))?;
        require(!field.constant, Fault::Error)?;
        require(!field.atomic, Stop::Unknown)?;
        require(self.isa(value, known(self.universe.field_types(ty))?[at])?, Fault::Type)?;
        Ok(std::mem::replace(&mut self.heap[span.start as usize + at], value))
    }

    /// Checks the ordering and bounds-check arguments after a field's key. Leaving a check out where it would fail
    /// is undefined behaviour, so the result says whether the access is checked.
    pub(super) fn access_options(&self, options: &[Value]) -> Flow<bool> {
        let is_plain = |order: Term| self.universe.as_symbol(order) == Some("not_atomic");
        match *options {
            [] => Ok(true),
            [Value::Scalar(Term::BOOL, checked)] => Ok(checked != 0),
            [Value::Constant(order)] if is_plain(order) => Ok(true),
            [Value::Constant(order), Value::Scalar(Term::BOOL, checked)] if is_plain(order) => Ok(checked != 0),
            _ => Err(Stop::Unknown),
        }
    }

    /// Julia's `fieldtype`.
    pub(super) fn field_type(&mut self, ty: Term, key: Value) -> Flow<Term> {
        let universe = self.universe;
        match universe[ty] {
            Node::Where { variable, body } => {
                let inner = crate::recurse(|| self.field_type(body, key))?;
                Ok(universe.quantify(variable, inner))
            }
            Node::Union(ref members) => {
                // Julia passes over some members that lack the field, so only agreement is certain.
                let types = members.iter().map(|&member| self.field_type(member, key)).collect::<Flow<Terms>>();
                Ok(universe.union_as_written(&known(types.ok())?))
            }
            Node::Data { name: TypeName::TUPLE, .. } if key.as_int().is_ok() => {
                let (shape, at) = (known(universe.tuple_shape(ty))?, position(key.as_int()?, usize::MAX >> 1)?);
                require(shape.count.is_none() || at < shape.fixed.len(), Stop::Unknown)?;
                shape.element(at).ok_or(Fault::Bounds.into())
            }
            Node::Data { name, ref parameters } => {
                let types = known(universe.field_types(ty))?;
                require(name != TypeName::NAMED_TUPLE || universe.as_fields(parameters[0]).is_some(), Stop::Unknown)?;
                let field = *known(types.get(self.field_position(ty, key)?))?;
                require(universe.is_type(field) || !universe.is_closed(field), Stop::Unknown).map(|()| field)
            }
            _ => Err(Stop::Unknown),
        }
    }
}

impl TypeName {
    /// Whether values of this type are made by Julia's runtime, and so are not their fields alone.
    pub fn is_runtime_object(self) -> bool {
        use TypeName as N;
        let types =
            [N::DATA_TYPE, N::UNION, N::UNION_ALL, N::TYPEOF_BOTTOM, N::TYPE_VAR, N::TYPEOF_VARARG, N::TYPE_NAME];
        let others = [N::SYMBOL, N::STRING, N::MODULE, N::SIMPLE_VECTOR, N::MEMORY, N::MEMORY_REF, N::OPAQUE_CLOSURE];
        types.contains(&self) || others.contains(&self)
    }
}
