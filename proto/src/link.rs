//! From an encoded `Module` to [`Definitions`], with every index, kind and limit checked.

use std::sync::Arc;

use inferry_ir::{
    Binding, BindingKind, ConstantPropagation, Definitions, Field, Location, Method, MethodHead, Namespace, Node,
    Scope, Source, Term, TypeBatch, TypeDefinition, TypeError, TypeHead, TypeKind, TypeName, Universe, Variable,
    verify,
};
use prost::{Message, bytes::Bytes};

use crate::{Error, TermList, layout, outline, read_flags, terms::TermReader, v1};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// Every body is decoded and verified, unless the module has invalid ones dropped when they are needed.
    New,
    /// These bytes were linked as `New` before, in the same world. No body is read until it is needed.
    Accepted,
}

/// Resolves an encoded [`v1::Module`] against the world that it extends. It takes the encoding, which is what is
/// digested and stored, so that bodies can stay in it unparsed. The definitions keep `module` alive.
pub fn link(universe: &Universe, scope: &dyn Scope, module: Bytes, trust: Trust) -> Result<Definitions, Error> {
    let module = outline::Module::decode(module)?;
    let mut reader = TermReader::new(universe, scope, &module.terms);
    let types = link_types(universe, &mut reader, &module.types, trust)?;
    let files = module.files.iter().map(|file| file.as_str().into()).collect();
    let linker = Linker {
        universe,
        terms: Arc::new(reader.finish(module.drop_invalid)?),
        files,
        trust,
        drop_invalid: module.drop_invalid,
    };
    let (outranks, []) = module.outranks.as_chunks() else { return Err(Error::new("`outranks` must hold pairs")) };
    let key = |index| linker.terms.method(universe, index);
    Ok(Definitions {
        types,
        namespaces: each("namespace", &module.namespaces, |namespace| linker.namespace(namespace))?,
        bindings: each("binding", &module.bindings, |binding| linker.binding(binding))?,
        methods: each("method", &module.methods, |method| linker.method(method).map_err(|e| linker.name(method, e)))?,
        deleted_methods: each("deleted method", &module.deleted_methods, |&index| key(index))?,
        outranks: each("outranking pair", outranks, |&[first, second]| Ok((key(first)?, key(second)?)))?,
        entries: Vec::new(),
    })
}

/// Converts each item, and says in an error which one it was.
fn each<T, U>(what: &str, items: &[T], mut convert: impl FnMut(&T) -> Result<U, Error>) -> Result<Vec<U>, Error> {
    let mut converted = Vec::with_capacity(items.len());
    for (index, item) in items.iter().enumerate() {
        converted.push(convert(item).map_err(|error| error.within(format_args!("{what} {index}")))?);
    }
    Ok(converted)
}

fn small(what: &str, count: u32) -> Result<u8, Error> {
    u8::try_from(count).map_err(|_| Error::new(format!("`{what}` may be at most 255")))
}

fn max_methods(count: u32) -> Result<Option<u8>, Error> {
    (count > 0).then(|| small("max_methods", count)).transpose()
}

fn link_types<'a>(
    universe: &'a Universe,
    reader: &mut TermReader<'a>,
    types: &[v1::TypeDefinition],
    trust: Trust,
) -> Result<Vec<TypeName>, Error> {
    let heads = each("type", types, |wire| type_head(reader, wire))?;
    let place = |TypeError { index, cause }| {
        let name = universe.as_symbol(heads[index].name).unwrap_or_default();
        Error::new(cause.0).within(format_args!("type {index}: `{name}`"))
    };
    let batch = TypeBatch::new(universe, heads.clone()).map_err(place)?;
    let mut built_in = (0..types.len()).map(|index| batch.is_built_in(index)).collect::<Vec<_>>().into_iter();
    reader.batch = Some(batch);
    let drafts = each("type", types, |wire| match built_in.next() {
        Some(true) if trust == Trust::Accepted => Ok(TypeDefinition::below(Term::ANY)),
        _ => type_definition(reader, wire),
    })?;
    let batch = reader.batch.as_mut().expect("the batch was just set");
    if trust == Trust::New {
        drafts.iter().enumerate().try_for_each(|(index, draft)| batch.check_built_in(index, draft)).map_err(place)?;
    }
    batch.link(drafts).map_err(place)
}

fn type_head(reader: &mut TermReader, wire: &v1::TypeDefinition) -> Result<TypeHead, Error> {
    let (namespace, name) = reader.name_parts(wire.name)?;
    let kind = match wire.kind() {
        v1::TypeKind::Abstract => TypeKind::Abstract,
        v1::TypeKind::Struct => TypeKind::Struct,
        v1::TypeKind::Mutable => TypeKind::Mutable,
        v1::TypeKind::Primitive => TypeKind::Primitive(wire.bits),
        v1::TypeKind::Unspecified => return Err(Error::new(format!("{} is not a kind of type", wire.kind))),
    };
    Ok(TypeHead { namespace, name, kind, arity: (wire.parameters.len() / 3) as u32 })
}

fn type_definition(reader: &mut TermReader, wire: &v1::TypeDefinition) -> Result<TypeDefinition, Error> {
    let (parameters, []) = wire.parameters.as_chunks() else {
        return Err(Error::new("each parameter needs three terms"));
    };
    let initialized = (wire.fields.len() as u32).checked_sub(wire.uninitialized);
    Ok(TypeDefinition {
        parameters: each("parameter", parameters, |&[name, lower, upper]| {
            Ok(Variable { name: reader.term(name)?, lower: reader.term(lower)?, upper: reader.term(upper)? })
        })?,
        supertype: reader.term(wire.supertype)?,
        fields: each("field", &wire.fields, |&v1::Field { name, r#type, constant, atomic }| {
            Ok(Field { name: reader.term(name)?, ty: reader.term(r#type)?, constant, atomic })
        })?,
        initialized: initialized.ok_or_else(|| Error::new("more fields are uninitialized than there are"))?,
        recursive: false,
        representation: wire.representation.as_ref().map(layout::read).transpose()?,
        max_methods: max_methods(wire.max_methods)?,
    })
}

struct Linker<'a> {
    universe: &'a Universe,
    terms: Arc<TermList>,
    files: Vec<Arc<str>>,
    trust: Trust,
    drop_invalid: bool,
}

impl Linker<'_> {
    fn namespace(&self, wire: &v1::Namespace) -> Result<Namespace, Error> {
        let namespace = |&index: &u32| self.terms.such(index, "a NAMESPACE", |term| self.universe.is_namespace(term));
        Ok(Namespace {
            namespace: namespace(&wire.namespace)?,
            usings: each("using", &wire.usings, namespace)?,
            max_methods: max_methods(wire.max_methods)?,
        })
    }

    fn binding(&self, wire: &v1::Binding) -> Result<Binding, Error> {
        let Self { universe, terms, .. } = self;
        let global = |index| terms.such(index, "a GLOBAL", |term| matches!(universe[term], Node::Global { .. }));
        let kind = match wire.kind() {
            v1::BindingKind::Constant => match terms.closed(universe, wire.value) {
                Err(_) if self.drop_invalid => BindingKind::Variable(Term::ANY),
                value => BindingKind::Constant(value?),
            },
            v1::BindingKind::Variable => {
                BindingKind::Variable(terms.such(wire.value, "a closed type", |ty| universe.is_closed_type(ty))?)
            }
            v1::BindingKind::Import => BindingKind::Import(global(wire.value)?),
            v1::BindingKind::Implicit => BindingKind::Implicit,
            v1::BindingKind::Unspecified => return Err(Error::new(format!("{} is not a kind of binding", wire.kind))),
        };
        Ok(Binding { global: global(wire.global)?, kind, exported: wire.exported })
    }

    fn method(&self, wire: &outline::Method) -> Result<Arc<Method>, Error> {
        let head = MethodHead {
            key: self.terms.get(wire.key)?,
            name: self.terms.get(wire.name)?,
            namespace: self.terms.get(wire.namespace)?,
            argument_count: wire.argument_count,
            vararg: wire.vararg,
            flags: read_flags(wire.flags)?,
            constant_propagation: match wire.constant_propagation() {
                v1::ConstantPropagation::Unspecified => ConstantPropagation::Heuristic,
                v1::ConstantPropagation::Aggressive => ConstantPropagation::Aggressive,
                v1::ConstantPropagation::Never => ConstantPropagation::Never,
            },
            unspecialized: wire.unspecialized,
            unspecialized_inference: wire.unspecialized_inference,
            called: wire.called,
            max_varargs: wire.max_varargs.map(|count| small("max_varargs", count)).transpose()?,
            generated: wire.generated,
        };
        let static_parameter_count = head.check(self.universe).map_err(|cause| Error::new(cause.0))?;
        let file = match self.files.get(wire.file as usize) {
            Some(file) => file.clone(),
            None if wire.file == 0 => Arc::default(),
            None => return Err(Error::new(format!("there is no file {}", wire.file))),
        };
        let location = Location { file, line: wire.line, column: 0 };
        let Some(encoded) = wire.body.clone() else { return Ok(Arc::new(Method::new(head, location, None))) };
        let (terms, argument_count) = (self.terms.clone(), head.argument_count);
        let read = move |universe: &Universe, is_checked: bool| -> Result<Source, Error> {
            let source = terms.read_body(&v1::Body::decode(&*encoded)?)?;
            if is_checked {
                verify(universe, &source.body, argument_count, static_parameter_count)?;
            }
            Ok(source)
        };
        let is_checked_late = self.drop_invalid;
        if self.trust == Trust::New && !is_checked_late {
            read(self.universe, true)?;
        }
        let decode = move |universe: &Universe| read(universe, is_checked_late).ok();
        Ok(Arc::new(Method::lazy(head, location, Box::new(decode))))
    }

    /// Adds the method's signature to an error, if it has one.
    fn name(&self, wire: &outline::Method, error: Error) -> Error {
        match self.terms.method(self.universe, wire.key) {
            Ok(key) => error.within(format_args!("`{}`", self.universe.display(key))),
            Err(_) => error,
        }
    }
}
