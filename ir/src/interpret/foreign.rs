//! Opaque instructions, and among them the calls of C functions whose results are the same in every process.

use std::cmp::Ordering;

use super::{
    Evaluation,
    frame::Frame,
    machine::Machine,
    value::{Address, Exception, Fault, Flow, Span, Stop, Value, known, position, require},
};
use crate::{Node, Operand, Storage, Term, TypeName};

/// The C functions that only a client can run, and that [`Host::foreign`](super::Host::foreign) is asked for.
pub const CLIENT_FOREIGN_CALLS: &[&str] = &[
    "jl_type_intersection",
    "jl_type_morespecific",
    "utf8proc_category",
    "utf8proc_charwidth",
    "utf8proc_grapheme_break",
    "utf8proc_islower",
    "utf8proc_isupper",
    "utf8proc_tolower",
    "utf8proc_totitle",
    "utf8proc_toupper",
];

/// Tries to run a C function by its name. `None` passes it on.
type Model<'a> = fn(&mut Machine<'a>, &str, Term, &[Value]) -> Flow<Option<Value>>;

impl<'a> Machine<'a> {
    pub(super) fn opaque(&mut self, frame: &Frame<'_>, head: Term, operands: &[Operand]) -> Flow<Value> {
        use Operand::Constant;
        match (known(self.universe.as_symbol(head))?, operands) {
            ("gc_preserve_begin" | "gc_preserve_end" | "loopinfo" | "meta", _) => Ok(Value::NOTHING),
            ("foreigncall", &[name, Constant(returns), Constant(types), _, _, ref rest @ ..]) => {
                let count = known(self.universe.as_fields(types))?.len();
                let (name, arguments) = (self.read(frame, name)?, self.read_all(frame, known(rest.get(..count))?)?);
                self.foreign(name.as_constant()?, returns, &arguments)
            }
            _ => Err(Stop::Unknown),
        }
    }

    /// A function that is named together with its library is not one of these.
    fn foreign(&mut self, name: Term, returns: Term, arguments: &[Value]) -> Flow<Value> {
        let universe = self.universe;
        let name = match &universe[name] {
            Node::Symbol(name) => name,
            Node::String(name) => known(str::from_utf8(name).ok())?,
            _ => return Err(Stop::Unknown),
        };
        let models: [Model<'a>; 4] =
            [Self::type_function, Self::string_function, Self::memory_function, Self::ask_client];
        for model in models {
            if let Some(value) = model(self, name, returns, arguments)? {
                // A declaration that is not the usual one would read the result in another way.
                let declared = universe.parameters_of(returns, TypeName::REF).map_or(returns, |target| target[0]);
                let is_usual = !universe.is_closed(declared) || self.isa(value, declared)?;
                return require(is_usual, Stop::Unknown).map(|()| value);
            }
        }
        Err(Stop::Unknown)
    }

    fn type_function(&mut self, name: &str, _: Term, arguments: &[Value]) -> Flow<Option<Value>> {
        use Value::{Constant, Scalar};
        let universe = self.universe;
        let is_opaque = |value: &Value| matches!(*value, Constant(term) if universe.summary(term).has_opaque_type);
        require(!arguments.iter().any(is_opaque), Stop::Unknown)?;
        let flag = |holds: bool| Value::int32(holds.into());
        Ok(Some(match (name, arguments) {
            ("jl_type_unionall", &[Constant(variable), body]) if universe.type_of(variable) == Term::TYPE_VAR => {
                let body = known(self.as_bound(body).ok())?;
                Constant(self.admit(universe.close(variable, body))?)
            }
            ("jl_types_equal", &[Constant(a), Constant(b)]) => flag(known(universe.decide_equal(a, b))?),
            ("jl_has_free_typevars", &[value]) => {
                let is_open = |term: Term| universe.as_fields(term).is_none() && !universe.is_closed(term);
                flag(value.as_constant().is_ok_and(is_open))
            }
            ("jl_type_intersection", &[Constant(a), Constant(b)]) if universe.is_closed(a) && universe.is_closed(b) => {
                // Beyond these cases the answer depends on how Julia approximates.
                let is_plain = universe.summary(a).exact && universe.summary(b).exact;
                match [(a, b), (b, a)].into_iter().find(|&(inner, outer)| universe.is_subtype(inner, outer)) {
                    Some((inner, _)) => Constant(inner),
                    None if is_plain && !universe.may_intersect(a, b) => Constant(Term::BOTTOM),
                    None => return Ok(None),
                }
            }
            ("jl_argument_datatype", &[Constant(mut ty)]) => loop {
                ty = match universe[ty] {
                    Node::Data { .. } => break Constant(ty),
                    Node::Where { .. } => known(universe.open(ty))?.1,
                    Node::Free { variable, .. } => variable.upper,
                    Node::Bottom => break Value::NOTHING,
                    _ => return Err(Stop::Unknown),
                };
            },
            ("jl_get_fieldtypes", &[Constant(ty)]) => Constant(self.declared_field_types(ty)?),
            ("jl_field_index", &[Constant(ty), Constant(field), Scalar(Term::INT32, must_exist)]) => {
                known(universe.field_types(ty))?;
                require(universe.is_closed(ty) || universe.name_of(ty) != Some(TypeName::NAMED_TUPLE), Stop::Unknown)?;
                let at = universe.field_index(ty, field);
                require(at.is_some() || must_exist == 0, Fault::Field)?;
                Value::int32(at.map_or(-1, |at| at as i32))
            }
            ("jl_get_field_offset", &[Constant(ty), Scalar(Term::INT32, index)]) => {
                let layout = known(universe.layout(ty).filter(|layout| layout.element.is_none()))?;
                Scalar(Term::UINT64, layout.fields[position(index as i64, layout.fields.len())?].offset.into())
            }
            ("jl_stored_inline", &[Constant(ty)]) => flag(known(universe.slot(ty))?.storage != Storage::Pointer),
            ("jl_module_name", &[Constant(namespace)]) => match universe[namespace] {
                Node::Namespace { name, .. } if universe.stable_name(name).is_some() => Constant(name),
                _ => return Err(Stop::Unknown),
            },
            ("jl_module_parent", &[Constant(namespace)]) => match universe[namespace] {
                Node::Namespace { parent: Some(parent), .. } => Constant(known(universe.unqualified(parent))?),
                _ => return Err(Stop::Unknown),
            },
            // Exceptions such as `MethodError` record the world age.
            ("jl_get_tls_world_age", []) => Value::any_of(Term::UINT64),
            ("jl_rethrow", []) => return Err(Stop::Throw(*known(self.exceptions.last())?)),
            ("jl_rethrow_other", &[exception]) => {
                *known(self.exceptions.last_mut())? = Exception::Value(exception);
                return Err(Stop::Throw(Exception::Value(exception)));
            }
            _ => return Ok(None),
        }))
    }

    fn string_function(&mut self, name: &str, returns: Term, arguments: &[Value]) -> Flow<Option<Value>> {
        use Value::{Constant, Fresh, Pointer};
        let universe = self.universe;
        Ok(Some(match (name, arguments) {
            ("jl_string_ptr" | "jl_symbol_name", &[Constant(text)]) => match &universe[text] {
                Node::String(bytes) if name == "jl_string_ptr" => self.pin(returns, text, bytes)?,
                Node::Symbol(symbol) if name == "jl_symbol_name" => self.pin(returns, text, symbol.as_bytes())?,
                _ => return Err(Stop::Unknown),
            },
            ("jl_string_ptr", &[Fresh(region @ Span { ty: Term::STRING, .. })]) => {
                Pointer { ty: returns, address: Address { region, offset: 0, writable: true } }
            }
            ("jl_alloc_string", &[length]) => {
                let span = self.reserve(Term::STRING, size(length)?)?;
                self.heap[span.range()].fill(Value::any_of(Term::UINT8));
                Fresh(span)
            }
            ("jl_string_to_genericmemory", &[Fresh(span @ Span { ty: Term::STRING, .. })]) => {
                let ty = known(universe.parameters_of(returns, TypeName::REF))?[0];
                require(self.element_type(ty)? == Term::UINT8, Stop::Unknown)?;
                Fresh(Span { ty, ..span })
            }
            ("jl_genericmemory_to_string", &[Fresh(region), length]) => {
                let bytes = self.bytes_at(Address { region, offset: 0, writable: false }, size(length)?)?;
                Fresh(self.string(&bytes)?)
            }
            ("jl_pchar_to_string", &[Pointer { address, .. }, length]) => {
                let bytes = self.bytes_at(address, size(length)?)?;
                Fresh(self.string(&bytes)?)
            }
            ("jl_cstr_to_string", &[Pointer { address, .. }]) => {
                let bytes = self.terminated(address)?;
                Fresh(self.string(&bytes)?)
            }
            ("jl_symbol_n", &[Pointer { address, .. }, length]) => {
                let bytes = self.bytes_at(address, size(length)?)?;
                require(!bytes.contains(&0), Fault::Argument)?;
                Constant(universe.symbol(known(str::from_utf8(&bytes).ok())?))
            }
            ("strlen", &[Pointer { address, .. }]) => Value::Scalar(returns, self.terminated(address)?.len() as u128),
            ("strcmp", &[Pointer { address: a, .. }, Pointer { address: b, .. }]) => {
                comparison(self.terminated(a)?.cmp(&self.terminated(b)?))
            }
            _ => return Ok(None),
        }))
    }

    fn memory_function(&mut self, name: &str, returns: Term, arguments: &[Value]) -> Flow<Option<Value>> {
        use Value::{Fresh, Pointer, Scalar};
        let pointer =
            |address| if returns == Term::NOTHING_TYPE { Value::NOTHING } else { Pointer { ty: returns, address } };
        Ok(Some(match (name, arguments) {
            ("memcmp", &[Pointer { address: a, .. }, Pointer { address: b, .. }, length]) => {
                comparison(self.bytes_at(a, size(length)?)?.cmp(&self.bytes_at(b, size(length)?)?))
            }
            ("memcpy" | "memmove", &[Pointer { address: to, .. }, Pointer { address: from, .. }, length]) => {
                require(name == "memmove" || to.region.start != from.region.start, Stop::Unknown)?;
                self.copy(to, from, size(length)?)?;
                pointer(to)
            }
            ("memset", &[Pointer { address, .. }, Scalar(_, byte), length]) => {
                let (element, places) = (self.element_type(address.region.ty)?, self.elements(address, size(length)?)?);
                require(address.writable && matches!(element, Term::UINT8 | Term::INT8), Stop::Unknown)?;
                self.spend_in_bulk(places.len())?;
                self.heap[places].fill(Scalar(element, byte & 0xff));
                pointer(address)
            }
            ("memchr", &[Pointer { address, .. }, Scalar(_, wanted), length]) => {
                match self.bytes_at(address, size(length)?)?.iter().position(|&byte| byte == wanted as u8) {
                    Some(at) => pointer(Address { offset: address.offset + at as i32, ..address }),
                    None => Scalar(returns, 0),
                }
            }
            ("jl_genericmemory_copyto", &[_, Pointer { address: to, .. }, _, Pointer { address: from, .. }, count]) => {
                self.copy(to, from, size(count)? * self.stride(to.region)?)?;
                Value::NOTHING
            }
            ("jl_genericmemory_copy_slice", &[Fresh(memory), Pointer { address: from, .. }, count]) => {
                let region = self.reserve(memory.ty, size(count)?)?;
                self.copy(Address { region, offset: 0, writable: true }, from, size(count)? * self.stride(region)?)?;
                Fresh(region)
            }
            _ => return Ok(None),
        }))
    }

    fn ask_client(&mut self, name: &str, _: Term, arguments: &[Value]) -> Flow<Option<Value>> {
        if !CLIENT_FOREIGN_CALLS.contains(&name) {
            return Ok(None);
        }
        let arguments = self.export_all(arguments)?;
        require(arguments.iter().all(|&argument| self.universe.is_closed(argument)), Stop::Unknown)?;
        match self.host.foreign(self.universe.symbol(name), &arguments) {
            Evaluation::Value(value) => Ok(Some(self.import(value))),
            Evaluation::Throws => Err(Stop::Throw(Exception::Unspecified)),
            Evaluation::Unknown => Err(Stop::Unknown),
        }
    }

    /// The bytes of a C string. Julia ends each of its own strings with a zero.
    fn terminated(&mut self, address: Address) -> Flow<Vec<u8>> {
        require(address.region.ty == Term::STRING, Stop::Unknown)?;
        let rest = known(address.region.length.checked_sub_signed(address.offset))?;
        Ok(self.bytes_at(address, rest as usize)?.into_iter().take_while(|&byte| byte != 0).collect())
    }
}

/// A length or count. One that does not fit 32 bits is beyond every region.
fn size(value: Value) -> Flow<usize> {
    match value {
        Value::Scalar(Term::INT64 | Term::UINT64, bits) => Ok(known(u32::try_from(bits).ok())? as usize),
        _ => Err(Stop::Unknown),
    }
}

/// C libraries agree only on the sign of a comparison.
fn comparison(order: Ordering) -> Value {
    if order.is_eq() { Value::int32(0) } else { Value::Nonzero { ty: Term::INT32, negative: order.is_lt() } }
}
