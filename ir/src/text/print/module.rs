//! Whole modules, exactly.

use std::fmt::Write;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Printer;
use crate::{
    Binding, BindingKind, ConstantPropagation, Definitions, Meaning, Method, Node, Scope, Term, TypeDefinition,
    TypeKind, TypeName, Universe,
    text::attributes::{called_arguments, default_name},
};

/// Text that [`parse_module`](crate::parse_module) reads back in `scope` as these definitions, apart from their
/// locations and the order of their bindings and namespaces.
pub fn print_module(universe: &Universe, scope: &dyn Scope, definitions: &Definitions) -> String {
    let names = ExactNames::new(universe, scope, definitions);
    let mut printer = Printer { exact: Some(&names), ..Printer::brief(universe) };
    for namespace in &definitions.namespaces {
        printer.enter(namespace.namespace);
        printer.max_methods(namespace.max_methods);
        printer.list("using ", namespace.usings.iter().copied(), "\n", Printer::path);
    }
    definitions.types.iter().for_each(|&name| printer.type_definition(name, &names));
    definitions.bindings.iter().for_each(|binding| printer.binding(binding, &names));
    for &key in &definitions.deleted_methods {
        printer.text("delete ");
        printer.method_key(key);
        printer.text("\n");
    }
    definitions.methods.iter().for_each(|method| printer.method(method));
    for &(first, second) in &definitions.outranks {
        printer.list("outranks ", [first, second], "\n", Printer::method_key);
    }
    for entry in &definitions.entries {
        printer.list("compile ", [entry.signature], "\n", Printer::signature);
    }
    printer.out
}

/// What the parser will take a name to mean, in the cases where that is plain.
pub(super) struct ExactNames<'a> {
    scope: &'a dyn Scope,
    types: FxHashMap<(Term, Term), TypeName>,
    bindings: FxHashMap<(Term, Term), BindingKind>,
    /// The bindings that a type's or function's own declaration makes, and those types.
    declared: FxHashSet<(Term, Term)>,
    declaring: FxHashSet<TypeName>,
}

fn parts(universe: &Universe, global: Term) -> (Term, Term) {
    match universe[global] {
        Node::Global { namespace, name } => (namespace, name),
        _ => unreachable!("a binding's name is a Node::Global"),
    }
}

/// The name of the function, if `function name end` would declare this type.
fn declared_function(universe: &Universe, name: TypeName) -> Option<Term> {
    let plain =
        TypeDefinition { max_methods: universe.definition(name).max_methods, ..TypeDefinition::below(Term::FUNCTION) };
    universe.function_name(name).filter(|_| *universe.definition(name) == plain).map(|name| universe.symbol(name))
}

impl<'a> ExactNames<'a> {
    fn new(universe: &Universe, scope: &'a dyn Scope, definitions: &Definitions) -> Self {
        let bindings =
            definitions.bindings.iter().map(|binding| (parts(universe, binding.global), binding.kind)).collect();
        let (types, declared, declaring) = Default::default();
        let mut names = Self { scope, types, bindings, declared, declaring };
        for &name in &definitions.types {
            let (head, wrapper) = (universe.head(name), universe.wrapper(name));
            names.types.insert((head.namespace, head.name), name);
            let function = declared_function(universe, name).zip(universe.sole_instance(wrapper));
            let (symbol, value) = function.unwrap_or((head.name, wrapper));
            if names.bindings.get(&(head.namespace, symbol)) == Some(&BindingKind::Constant(value)) {
                names.declared.insert((head.namespace, symbol));
                names.declaring.insert(name);
            }
        }
        names
    }

    /// The module's other constants do not count: each would be printed as its own name.
    pub(super) fn means(&self, namespace: Term, name: Term, value: Term) -> bool {
        match self.bindings.get(&(namespace, name)) {
            Some(&kind) => kind == BindingKind::Constant(value) && self.declared.contains(&(namespace, name)),
            None => self.scope.resolve(namespace, name) == Meaning::Constant(value),
        }
    }

    pub(super) fn is_known(&self, namespace: Term, name: Term) -> bool {
        match self.bindings.get(&(namespace, name)) {
            Some(&kind) => kind != BindingKind::Implicit,
            None => self.scope.resolve(namespace, name) != Meaning::Unknown,
        }
    }

    pub(super) fn latest(&self, namespace: Term, name: Term) -> Option<TypeName> {
        self.types.get(&(namespace, name)).copied().or_else(|| self.scope.type_named(namespace, name))
    }
}

impl Printer<'_> {
    fn enter(&mut self, namespace: Term) {
        if std::mem::replace(&mut self.namespace, namespace) != namespace {
            self.list("module ", [namespace], "\n", Self::path);
        }
    }

    fn max_methods(&mut self, count: Option<u8>) {
        count.into_iter().for_each(|count| put!(self, "@max_methods({count}) "));
    }

    fn type_definition(&mut self, name: TypeName, names: &ExactNames) {
        let (head, definition) = (self.universe.head(name), self.universe.definition(name));
        self.enter(head.namespace);
        self.max_methods(definition.max_methods);
        if !names.declaring.contains(&name) {
            self.text("@unbound ");
        } else if let Some(function) = declared_function(self.universe, name) {
            return self.list("function ", [function], " end\n", Self::symbol_name);
        }
        if (definition.initialized as usize) < definition.fields.len() {
            put!(self, "@initialized({}) ", definition.initialized);
        }
        self.text(match head.kind {
            TypeKind::Abstract => "abstract type ",
            TypeKind::Struct => "struct ",
            TypeKind::Mutable => "mutable struct ",
            TypeKind::Primitive(_) => "primitive type ",
        });
        self.symbol_name(head.name);
        if head.arity > 0 {
            self.list("{", definition.parameters.iter().copied(), "}", Self::declare);
        }
        if definition.supertype != Term::ANY {
            self.list(" <: ", [definition.supertype], "", Self::closed_term);
        }
        if let TypeKind::Primitive(bits) = head.kind {
            put!(self, " {bits}");
        }
        for field in &definition.fields {
            put!(
                self,
                "\n    {}{}",
                if field.atomic { "@atomic " } else { "" },
                if field.constant { "const " } else { "" }
            );
            self.symbol_name(field.name);
            self.terms("::", &[field.ty], "");
        }
        self.text(if definition.fields.is_empty() { " end\n" } else { "\nend\n" });
        self.variables.clear();
    }

    fn binding(&mut self, binding: &Binding, names: &ExactNames) {
        let (namespace, name) = parts(self.universe, binding.global);
        self.enter(namespace);
        if !names.declared.contains(&(namespace, name)) {
            let mut start = |keyword, after| self.list(keyword, [name], after, Self::symbol_name);
            match binding.kind {
                BindingKind::Constant(value) => {
                    start("const ", " = ");
                    self.term(value);
                }
                BindingKind::Variable(ty) => {
                    start("global ", "::");
                    self.term(ty);
                }
                BindingKind::Import(global) => {
                    start("import ", " = ");
                    let (namespace, name) = parts(self.universe, global);
                    self.qualified(namespace, name);
                }
                BindingKind::Implicit => start("unbind ", ""),
            }
            self.text("\n");
        }
        if binding.exported {
            self.list("export ", [name], "\n", Self::symbol_name);
        }
    }

    fn method(&mut self, method: &Method) {
        let (universe, head) = (self.universe, &method.head);
        let (signature, source) = (method.signature(universe), method.source(universe));
        self.enter(head.namespace);
        self.text("\n");
        self.method_attributes(method);
        self.text("function ");
        self.quantified(signature, |printer, tuple| {
            let types = universe.parameters_of(tuple, TypeName::TUPLE).unwrap_or_default();
            let (fixed, tail) = types.split_at(head.argument_count as usize - usize::from(head.vararg));
            printer.callee(fixed[0]);
            printer.list("(", 1..head.argument_count as usize, ")", |printer, index| {
                put!(printer, "%arg{index}::");
                match (fixed.get(index), tail) {
                    (Some(&ty), _) => printer.term(ty),
                    (None, &[only]) if matches!(universe[only], Node::Vararg { .. }) => printer.term(only),
                    (None, _) => printer.terms("(", tail, if tail.len() == 1 { ",)..." } else { ")..." }),
                }
            });
        });
        self.text("\n");
        universe.unwrap(signature).0.iter().for_each(|variable| self.bind(variable.name));
        source.into_iter().for_each(|source| self.body(&source.body, &|_| String::new()));
        self.variables.clear();
        self.text("end\n");
    }

    fn method_attributes(&mut self, method: &Method) {
        let (universe, head) = (self.universe, &method.head);
        let source = method.source(universe);
        self.flags(head.flags);
        let marks = [
            ("@aggressive_constprop ", head.constant_propagation == ConstantPropagation::Aggressive),
            ("@no_constprop ", head.constant_propagation == ConstantPropagation::Never),
            ("@nospecializeinfer ", head.unspecialized_inference),
            ("@generated ", head.generated),
            ("@bodiless ", source.is_none()),
        ];
        marks.into_iter().filter(|&(_, present)| present).for_each(|(mark, _)| self.text(mark));
        let called = source.map_or(0, |source| called_arguments(&source.body));
        for (open, set, default) in [("@nospecialize(", head.unspecialized, 0), ("@called(", head.called, called)] {
            if set != default {
                let positions = (1..=32).filter(|position| set >> (position - 1) & 1 == 1);
                self.list(open, positions, ") ", |printer, position| put!(printer, "{position}"));
            }
        }
        head.max_varargs.into_iter().for_each(|count| put!(self, "@max_varargs({count}) "));
        if head.name != default_name(universe, method.signature(universe)) {
            self.terms("@name(", &[head.name], ") ");
        }
        if let Node::Method { table: Some(table), .. } = universe[head.key] {
            self.terms("@overlay(", &[table], ") ");
        }
        self.end_attributes();
    }
}
