//! Calls: of methods, of intrinsics, and of the builtins that need a world or call back.

use smallvec::SmallVec;

use super::{
    Code, Dispatch,
    machine::{MOST_ELEMENTS, Machine},
    value::{Fault, Flow, Stop, Value, Values, known, require},
};
use crate::{
    Builtin, Intrinsic, Node, StaticParameter, Term, Terms, TypeName,
    intrinsic::{Computed, Scalar},
};

impl Machine<'_> {
    /// Calls the first value on the rest.
    pub(super) fn call(&mut self, call: &[Value]) -> Flow<Value> {
        let (&function, arguments) = known(call.split_first())?;
        if let Value::Constant(function) = function {
            if let Some(builtin) = Builtin::from_term(function) {
                return self.builtin_in_world(builtin, arguments);
            }
            if let Node::Intrinsic(intrinsic) = self.universe[function] {
                return self.intrinsic(intrinsic, arguments);
            }
        }
        self.call_method(call, None)
    }

    pub(super) fn call_method(&mut self, call: &[Value], as_if: Option<Term>) -> Flow<Value> {
        let signature = self.call_type(call)?;
        // A type with free variables is dispatched on as a mere `DataType`, which can hide a method or a binding.
        let is_precise = || self.universe.is_dispatch_tuple(signature);
        match self.host.dispatch(signature, as_if) {
            Dispatch::Method { method, static_parameters } => {
                let all_known = static_parameters.iter().all(|value| matches!(value, StaticParameter::Known(_)));
                require(all_known || is_precise(), Stop::Unknown)?;
                let body = &known(method.source(self.universe))?.body;
                self.execute(Code { head: &method.head, body, static_parameters: &static_parameters }, call)
            }
            Dispatch::NoMethod if is_precise() => Err(Fault::Method.into()),
            Dispatch::NoMethod | Dispatch::Refuse => Err(Stop::Unknown),
        }
    }

    fn call_type(&self, call: &[Value]) -> Flow<Term> {
        let parameters = call.iter().map(|&value| self.dispatch_type_of(value)).collect::<Flow<Terms>>()?;
        require(self.universe.name_of(*known(parameters.first())?) != Some(TypeName::OPAQUE_CLOSURE), Stop::Unknown)?;
        Ok(self.universe.intern(Node::Data { name: TypeName::TUPLE, parameters }))
    }

    fn builtin_in_world(&mut self, builtin: Builtin, arguments: &[Value]) -> Flow<Value> {
        match (builtin, arguments) {
            (Builtin::ApplyIterate, &[iterate, function, ref collections @ ..]) => {
                let mut call = Values::from([function]);
                for &collection in collections {
                    self.splat(iterate, collection, &mut call)?;
                }
                self.spend(call.len())?;
                self.nested(|machine| machine.call(&call))
            }
            (Builtin::Invoke, &[function, types, ref arguments @ ..]) => self.invoke(function, types, arguments),
            (Builtin::Applicable, [function, ..]) => {
                let signature = self.call_type(arguments)?;
                let is_builtin = self.isa(*function, Term::BUILTIN)?;
                require(!is_builtin && self.universe.is_dispatch_tuple(signature), Stop::Unknown)?;
                match self.host.dispatch(signature, None) {
                    Dispatch::Refuse => Err(Stop::Unknown),
                    found => Ok(Value::bool(matches!(found, Dispatch::Method { .. }))),
                }
            }
            (Builtin::CompilerBarrier, &[Value::Constant(setting), value]) => {
                require(
                    matches!(self.universe.as_symbol(setting), Some("type" | "const" | "conditional")),
                    Stop::Unknown,
                )?;
                Ok(value)
            }
            _ => self.builtin(builtin, arguments),
        }
    }

    /// Appends the elements of `collection` to `call`.
    fn splat(&mut self, iterate: Value, collection: Value, call: &mut Values) -> Flow<()> {
        let name = known(self.universe.name_of(self.type_of(collection)?))?;
        if matches!(name, TypeName::TUPLE | TypeName::NAMED_TUPLE | TypeName::SIMPLE_VECTOR) {
            call.extend(self.contents(collection)?);
            return require(call.len() <= MOST_ELEMENTS, Stop::Unknown);
        }
        let mut next = self.call(&[iterate, collection])?;
        while next != Value::NOTHING {
            require(call.len() < MOST_ELEMENTS, Stop::Unknown)?;
            call.push(self.get_field(next, Value::int(1))?);
            let state = self.get_field(next, Value::int(2))?;
            next = self.call(&[iterate, collection, state])?;
        }
        Ok(())
    }

    fn invoke(&mut self, function: Value, types: Value, arguments: &[Value]) -> Flow<Value> {
        let universe = self.universe;
        let signature = known(universe.invoked_signature(self.dispatch_type_of(function)?, types.as_constant()?))?;
        require(universe.is_closed(types.as_constant()?) && !self.isa(function, Term::BUILTIN)?, Stop::Unknown)?;
        let tuple = self.tuple(arguments)?;
        let call: Values = [function].into_iter().chain(arguments.iter().copied()).collect();
        let fits = known(universe.decide_subtype(self.call_type(&call)?, signature))?
            || self.isa(tuple, types.as_constant()?)?;
        require(fits, Fault::Type)?;
        self.call_method(&call, Some(signature))
    }

    pub(super) fn intrinsic(&mut self, intrinsic: Intrinsic, arguments: &[Value]) -> Flow<Value> {
        let mut operands = SmallVec::<Scalar, 3>::new();
        for &argument in arguments {
            let is_target = operands.is_empty() && intrinsic.is_conversion();
            operands.push(match argument {
                _ if is_target => Scalar { ty: self.as_type(argument)?, bits: 0 },
                Value::Scalar(ty, bits) => Scalar { ty, bits },
                Value::Pointer { .. } | Value::Partial { .. } | Value::Nonzero { .. } => {
                    return self.symbolic(intrinsic, arguments);
                }
                _ => {
                    // Its type makes the call invalid, unless it is a primitive whose bits only the client has.
                    let ty = self.type_of(argument)?;
                    require(self.universe.primitive_width(ty).is_none(), Stop::Unknown)?;
                    Scalar { ty, bits: 0 }
                }
            });
        }
        match known(intrinsic.compute(self.universe, &operands))? {
            Computed::Scalar(Scalar { ty, bits }) => Ok(Value::Scalar(ty, bits)),
            Computed::Flagged(Scalar { ty, bits }, flag) => self.tuple(&[Value::Scalar(ty, bits), Value::bool(flag)]),
            Computed::DivideError => Err(Fault::Divide.into()),
            Computed::Invalid => Err(Fault::Error.into()),
        }
    }
}
