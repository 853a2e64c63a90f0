//! From [`Definitions`] to a `Module`. The wire form has no columns and no entries, so those are left out.

use inferry_ir::{Binding, BindingKind, ConstantPropagation, Definitions, Method, Scope, TypeKind, TypeName, Universe};
use rustc_hash::FxHashMap;

use crate::{Error, TermWriter, layout, v1};

/// `scope` is the world that the definitions extend.
pub fn write_module(universe: &Universe, scope: &dyn Scope, definitions: &Definitions) -> Result<v1::Module, Error> {
    let path = |name: TypeName| (universe.head(name).namespace, universe.head(name).name);
    let own: FxHashMap<_, _> = definitions.types.iter().map(|&name| (path(name), name)).collect();
    let mut terms = TermWriter::identifying(universe, |name| {
        let (namespace, symbol) = path(name);
        own.get(&(namespace, symbol)).copied().or_else(|| scope.type_named(namespace, symbol)) != Some(name)
    });
    let mut module = v1::Module::default();
    for &name in &definitions.types {
        module.types.push(write_type(universe, &mut terms, name)?);
    }
    for namespace in &definitions.namespaces {
        module.namespaces.push(v1::Namespace {
            namespace: terms.write(namespace.namespace)?,
            usings: terms.write_all(namespace.usings.iter().copied())?,
            max_methods: namespace.max_methods.map_or(0, u32::from),
        });
    }
    for binding in &definitions.bindings {
        module.bindings.push(write_binding(&mut terms, binding)?);
    }
    let mut files = FxHashMap::default();
    for method in &definitions.methods {
        let file = *files.entry(&method.location.file).or_insert_with(|| {
            module.files.push(method.location.file.to_string());
            module.files.len() as u32 - 1
        });
        module.methods.push(write_method(universe, &mut terms, method, file)?);
    }
    module.deleted_methods = terms.write_all(definitions.deleted_methods.iter().copied())?;
    module.outranks = terms.write_all(definitions.outranks.iter().flat_map(|&(first, second)| [first, second]))?;
    module.terms = terms.finish();
    Ok(module)
}

fn write_type(universe: &Universe, terms: &mut TermWriter, name: TypeName) -> Result<v1::TypeDefinition, Error> {
    let definition = universe.definition(name);
    let (kind, bits) = match universe.head(name).kind {
        TypeKind::Abstract => (v1::TypeKind::Abstract, 0),
        TypeKind::Struct => (v1::TypeKind::Struct, 0),
        TypeKind::Mutable => (v1::TypeKind::Mutable, 0),
        TypeKind::Primitive(bits) => (v1::TypeKind::Primitive, bits),
    };
    let mut fields = Vec::new();
    for field in &definition.fields {
        let (name, r#type) = (terms.write(field.name)?, terms.write(field.ty)?);
        fields.push(v1::Field { name, r#type, constant: field.constant, atomic: field.atomic });
    }
    Ok(v1::TypeDefinition {
        name: terms.write(universe.name_term(name))?,
        kind: kind.into(),
        parameters: terms.write_all(definition.parameters.iter().flat_map(|v| [v.name, v.lower, v.upper]))?,
        supertype: terms.write(definition.supertype)?,
        uninitialized: fields.len() as u32 - definition.initialized,
        fields,
        bits,
        representation: definition.representation.as_ref().map(layout::write),
        max_methods: definition.max_methods.map_or(0, u32::from),
    })
}

fn write_binding(terms: &mut TermWriter, binding: &Binding) -> Result<v1::Binding, Error> {
    let (kind, value) = match binding.kind {
        BindingKind::Constant(value) => (v1::BindingKind::Constant, terms.write(value)?),
        BindingKind::Variable(ty) => (v1::BindingKind::Variable, terms.write(ty)?),
        BindingKind::Import(global) => (v1::BindingKind::Import, terms.write(global)?),
        BindingKind::Implicit => (v1::BindingKind::Implicit, 0),
    };
    Ok(v1::Binding { global: terms.write(binding.global)?, kind: kind.into(), value, exported: binding.exported })
}

fn write_method(universe: &Universe, terms: &mut TermWriter, method: &Method, file: u32) -> Result<v1::Method, Error> {
    let head = &method.head;
    let constant_propagation = match head.constant_propagation {
        ConstantPropagation::Heuristic => v1::ConstantPropagation::Unspecified,
        ConstantPropagation::Aggressive => v1::ConstantPropagation::Aggressive,
        ConstantPropagation::Never => v1::ConstantPropagation::Never,
    };
    let mut body = None;
    if let Some(source) = method.source(universe) {
        let lines = source.positions.iter().map(|&(line, _)| line).collect();
        body = Some(v1::Body { lines, ..terms.write_body(&source.body)? });
    }
    Ok(v1::Method {
        key: terms.write(head.key)?,
        name: terms.write(head.name)?,
        namespace: terms.write(head.namespace)?,
        argument_count: head.argument_count,
        vararg: head.vararg,
        flags: head.flags.bits().into(),
        constant_propagation: constant_propagation.into(),
        unspecialized: head.unspecialized,
        unspecialized_inference: head.unspecialized_inference,
        called: head.called,
        max_varargs: head.max_varargs.map(u32::from),
        generated: head.generated,
        body,
        file,
        line: method.location.line,
    })
}
