//! From the syntax tree to [`Definitions`]. The order of items does not matter: all names are declared first, then
//! the types are linked, and each constant is worked out when it is first needed.

mod body;
mod method;
mod names;
mod pattern;
mod terms;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use self::names::{Local, Source};
use super::{
    lexer::Name,
    report::{Position, Result, fault},
    syntax::{Attribute, Expr, Form, Item, ItemKind, TypeItem},
};
use crate::{
    Binding, BindingKind, Definitions, Entry, Field, Location, Namespace, Scope, Stage, Term, TypeBatch,
    TypeDefinition, TypeError, TypeHead, TypeKind, Universe,
};

pub(super) struct Lowering<'a> {
    universe: &'a Universe,
    scope: &'a dyn Scope,
    file: Arc<str>,
    /// The module's own bindings in order, and their positions by namespace and name.
    locals: Vec<Local<'a>>,
    local_names: FxHashMap<(Term, Term), usize>,
    namespaces: Vec<Namespace>,
    namespace_names: FxHashMap<Term, usize>,
    /// What declares each type of the batch. For a function it may be its first method.
    types: Vec<&'a Item<'a>>,
    batch: TypeBatch<'a>,
    stage: Stage,
    /// The values of locals and the wrappers of types at this stage, with `None` for those being worked out.
    values: FxHashMap<Source, Option<Term>>,
    namespace: Term,
    /// The type variables in scope, outermost first.
    variables: Vec<Name>,
    /// Whether a dotted name may start with a constant that holds a namespace, as in text that is no module.
    pub(super) follows_constants: bool,
}

impl<'a> Lowering<'a> {
    pub(super) fn new(universe: &'a Universe, scope: &'a dyn Scope, file: Arc<str>) -> Self {
        Self {
            universe,
            scope,
            file,
            locals: Vec::new(),
            local_names: FxHashMap::default(),
            namespaces: Vec::new(),
            namespace_names: FxHashMap::default(),
            types: Vec::new(),
            batch: TypeBatch::new(universe, Vec::new()).expect("an empty batch has no faults"),
            stage: Stage::Final,
            values: FxHashMap::default(),
            namespace: Term::MAIN,
            variables: Vec::new(),
            follows_constants: false,
        }
    }

    pub(super) fn module(mut self, items: &'a [Item<'a>]) -> Result<Definitions> {
        let heads = self.declare_names(items)?;
        self.batch = TypeBatch::new(self.universe, heads).or_else(|error| self.type_fault(error))?;
        self.stage = Stage::Draft;
        let drafts = self.type_definitions()?;
        let types = self.batch.link(drafts).or_else(|error| self.type_fault(error))?;
        self.stage = Stage::Final;
        self.values.clear();
        // Only now can the parameters in the definitions be checked against their bounds.
        self.type_definitions()?;

        let bindings = (0..self.locals.len()).map(|index| self.binding(index)).collect::<Result<_>>()?;
        let mut definitions = Definitions { types, bindings, ..Definitions::default() };
        for item in items {
            self.namespace = item.namespace;
            match &item.kind {
                ItemKind::Method(head, statements) => {
                    definitions.methods.push(self.method(item, head, statements)?.into())
                }
                ItemKind::Delete(key) => definitions.deleted_methods.push(self.method_key(key)?),
                ItemKind::Outranks(first, second) => {
                    definitions.outranks.push((self.method_key(first)?, self.method_key(second)?));
                }
                ItemKind::Compile(call) => {
                    definitions
                        .entries
                        .push(Entry { signature: self.signature(call)?, location: self.locate(call.position) });
                }
                _ => {}
            }
        }
        if definitions.entries.is_empty() {
            let mut seen = FxHashSet::default();
            let methods = definitions.methods.iter();
            let entries =
                methods.map(|it| Entry { signature: it.signature(self.universe), location: it.location.clone() });
            definitions.entries = entries.filter(|entry| seen.insert(entry.signature)).collect();
        }
        Ok(Definitions { namespaces: self.namespaces, ..definitions })
    }

    fn locate(&self, (line, column): Position) -> Location {
        Location { file: self.file.clone(), line, column }
    }

    fn type_fault<T>(&self, error: TypeError) -> Result<T> {
        Err(error.cause.at(self.types[error.index].position))
    }

    /// Records the module's bindings and namespaces, and returns the heads of its types.
    fn declare_names(&mut self, items: &'a [Item<'a>]) -> Result<Vec<TypeHead>> {
        let mut heads = Vec::new();
        for item in items {
            self.namespace = item.namespace;
            let allowed: &[&str] = match item.kind {
                ItemKind::Method(..) => continue,
                ItemKind::Type(_) => &["max_methods", "initialized", "unbound"],
                ItemKind::Function(_) | ItemKind::Using(_) => &["max_methods"],
                _ => &[],
            };
            if let Some(stray) = item.attributes.iter().find(|attribute| !allowed.contains(&attribute.name)) {
                return stray.misplaced();
            }
            match item.kind {
                ItemKind::Using(ref usings) => self.add_usings(item, usings)?,
                ItemKind::Type(TypeItem { name, kind, ref parameters, .. }) => {
                    if item.attribute("unbound").is_none() {
                        self.add_local(item, name, Some(heads.len()))?;
                    }
                    heads.push(TypeHead { namespace: item.namespace, name, kind, arity: parameters.len() as u32 });
                    self.types.push(item);
                }
                ItemKind::Function(name) => heads.push(self.add_function(item, name)?),
                ItemKind::Constant(name, _) | ItemKind::Variable(name, _) => self.add_local(item, name, None)?,
                ItemKind::Import(name, ..) | ItemKind::Unbind(name) => self.add_local(item, name, None)?,
                _ => {}
            }
        }
        for item in items {
            self.namespace = item.namespace;
            if let Some(name) = item.function_name().filter(|&name| self.find(item.namespace, name).is_none()) {
                heads.push(self.add_function(item, name)?);
            }
        }
        for item in items {
            let ItemKind::Export(names) = &item.kind else { continue };
            for &(position, name) in names {
                match self.local_names.get(&(item.namespace, name)) {
                    Some(&index) => self.locals[index].exported = true,
                    None => return fault(position, "only a name that this module defines can be exported"),
                }
            }
        }
        Ok(heads)
    }

    fn add_usings(&mut self, item: &Item, usings: &[Term]) -> Result<()> {
        let index = *self.namespace_names.entry(item.namespace).or_insert_with(|| {
            self.namespaces.push(Namespace { namespace: item.namespace, usings: Vec::new(), max_methods: None });
            self.namespaces.len() - 1
        });
        let namespace = &mut self.namespaces[index];
        namespace.usings.extend(usings);
        namespace.max_methods = item.max_methods()?.or(namespace.max_methods);
        Ok(())
    }

    fn add_local(&mut self, item: &'a Item<'a>, name: Term, ty: Option<usize>) -> Result<()> {
        if let Some(earlier) = self.local_names.insert((item.namespace, name), self.locals.len()) {
            let line = self.locals[earlier].item.position.0;
            return fault(item.position, format!("`{}` is already defined, on line {line}", self.text(name)));
        }
        self.locals.push(Local { item, name, ty, exported: false });
        Ok(())
    }

    fn add_function(&mut self, item: &'a Item<'a>, name: Term) -> Result<TypeHead> {
        self.add_local(item, name, Some(self.types.len()))?;
        self.types.push(item);
        let name = self.universe.symbol(&format!("#{}", self.text(name)));
        Ok(TypeHead { namespace: item.namespace, name, kind: TypeKind::Struct, arity: 0 })
    }

    fn text(&self, symbol: Term) -> &'a str {
        self.universe.as_symbol(symbol).unwrap_or_default()
    }

    fn type_definitions(&mut self) -> Result<Vec<TypeDefinition>> {
        let count = self.types.len();
        let define = |index| {
            let item: &Item = self.types[index];
            let definition = match &item.kind {
                ItemKind::Type(ty) => self.within(item, |lowering| lowering.type_definition(item, ty))?,
                _ => TypeDefinition::below(Term::FUNCTION),
            };
            Ok(TypeDefinition { max_methods: item.max_methods()?, ..definition })
        };
        (0..count).map(define).collect()
    }

    fn type_definition(&mut self, item: &Item, ty: &'a TypeItem<'a>) -> Result<TypeDefinition> {
        let parameters = self.declare_variables(&ty.parameters)?;
        let supertype = self.type_or(&ty.supertype, Term::ANY)?;
        let mut fields = Vec::new();
        for field in &ty.fields {
            let ty = self.type_or(&field.ty, Term::ANY)?;
            fields.push(Field { name: field.name, ty, constant: field.constant, atomic: field.atomic });
        }
        let initialized =
            item.attribute("initialized").map_or(Ok([fields.len() as u32]), |it| it.numbers(0, u32::MAX))?[0];
        Ok(TypeDefinition { parameters, fields, initialized, ..TypeDefinition::below(supertype) })
    }

    fn binding(&mut self, index: usize) -> Result<Binding> {
        let Local { item, name, exported, .. } = self.locals[index];
        let kind = match item.kind {
            ItemKind::Variable(_, ref ty) => BindingKind::Variable(self.within(item, |it| it.type_or(ty, Term::ANY))?),
            ItemKind::Import(_, namespace, name) => BindingKind::Import(self.universe.global(namespace, name)),
            ItemKind::Unbind(_) => BindingKind::Implicit,
            _ => BindingKind::Constant(self.value_of(Source::Local(index), item.position)?),
        };
        Ok(Binding { global: self.universe.global(item.namespace, name), kind, exported })
    }
}

impl Item<'_> {
    fn attribute(&self, name: &str) -> Option<&Attribute<'_>> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    fn max_methods(&self) -> Result<Option<u8>> {
        self.attribute("max_methods").map(|it| it.numbers(1, 255).map(|[count]| count as u8)).transpose()
    }

    /// The plain name that a method is defined on, unless it is one of the method's own type variables.
    fn function_name(&self) -> Option<Term> {
        let ItemKind::Method(head, _) = &self.kind else { return None };
        let (Expr { form: Form::Call(callee, _), .. }, variables) = head.unquantified() else { return None };
        let Form::Name(name) = callee.form else { return None };
        variables.iter().all(|variable| variable.name != name).then_some(name.symbol)
    }
}

impl Attribute<'_> {
    fn misplaced<T>(&self) -> Result<T> {
        fault(self.position, format!("there is no attribute `@{}` for this", self.name))
    }

    fn all_numbers(&self, least: u32, most: u32) -> Result<Vec<u32>> {
        let number = |argument: &Expr| {
            let parsed = match argument.form {
                Form::Number(super::syntax::Number::Decimal(digits)) => digits.parse().ok(),
                _ => None,
            };
            let within = parsed.filter(|number| (least..=most).contains(number));
            within.map_or_else(|| fault(argument.position, format!("expected a number from {least} to {most}")), Ok)
        };
        self.arguments.iter().map(number).collect()
    }

    fn numbers<const COUNT: usize>(&self, least: u32, most: u32) -> Result<[u32; COUNT]> {
        self.all_numbers(least, most)?.try_into().or_else(|_| self.takes(COUNT))
    }

    fn takes<T>(&self, count: usize) -> Result<T> {
        fault(self.position, format!("`@{}` takes {count} argument{}", self.name, if count == 1 { "" } else { "s" }))
    }
}
