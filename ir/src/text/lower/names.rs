//! What a name means while a module is being lowered: its own definition if it has one, otherwise the scope's.

use super::Lowering;
use crate::{
    Meaning, Node, Stage, Term, Terms, TypeName,
    text::{
        report::{Position, Result, fault},
        syntax::{Expr, Form, Item, ItemKind},
    },
};

/// One of the module's own bindings.
#[derive(Clone, Copy)]
pub(super) struct Local<'a> {
    pub item: &'a Item<'a>,
    pub name: Term,
    /// The position in the batch of the type, or the function's type, that it names.
    pub ty: Option<usize>,
    pub exported: bool,
}

/// Where a name's value comes from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Local(usize),
    /// A type of the batch with all its parameters quantified.
    Wrapper(usize),
    Scope(Meaning),
}

impl<'a> Lowering<'a> {
    /// The namespace through which the name is found: this one, one that the module has it use, or else `Core`.
    pub(super) fn find(&self, namespace: Term, name: Term) -> Option<(Term, Source)> {
        let usings = self.namespace_names.get(&namespace).map_or(&[][..], |&index| &self.namespaces[index].usings);
        [namespace].iter().chain(usings).chain(&[Term::CORE]).find_map(|&owner| {
            let source = match self.local_names.get(&(owner, name)).map(|&index| (index, self.locals[index])) {
                Some((_, Local { item: Item { kind: ItemKind::Unbind(_), .. }, .. })) => None,
                Some((index, local)) => {
                    (owner == namespace || local.exported || local.ty.is_some()).then_some(Source::Local(index))
                }
                None => Some(self.scope.resolve(owner, name)).filter(|&it| it != Meaning::Unknown).map(Source::Scope),
            };
            Some((owner, source?))
        })
    }

    /// The namespace and symbol that a name, plain or dotted, spells.
    pub(super) fn spelled(&self, expr: &Expr) -> Result<(Term, Term)> {
        match &expr.form {
            Form::Name(name) if name.primes == 0 => Ok((self.namespace, name.symbol)),
            Form::Dot(path, name) => Ok((self.namespace_at(path)?, *name)),
            _ => fault(expr.position, "expected the name of a global or of a type variable in scope"),
        }
    }

    /// In a module, a dotted path always starts at a root namespace.
    pub(super) fn namespace_at(&self, path: &Expr) -> Result<Term> {
        let (parent, name) = crate::recurse(|| self.spelled(path))?;
        if self.follows_constants
            && let Meaning::Constant(held) = self.scope.resolve(parent, name)
            && self.universe.is_namespace(held)
        {
            return Ok(held);
        }
        let parent = matches!(path.form, Form::Dot(..)).then_some(parent);
        self.make(Node::Namespace { parent, name }, path.position)
    }

    /// The `Node::Global` that a name is found as, and where its value comes from.
    pub(super) fn resolve(&self, expr: &Expr) -> Result<(Term, Source)> {
        let (namespace, name) = self.spelled(expr)?;
        self.resolve_in(namespace, name, expr.position)
    }

    fn resolve_in(&self, namespace: Term, name: Term, position: Position) -> Result<(Term, Source)> {
        match self.find(namespace, name) {
            Some((owner, source)) => Ok((self.universe.global(owner, name), source)),
            None => {
                let (name, namespace) = (self.text(name), self.universe.display(namespace));
                fault(position, format!("`{name}` is not defined in `{namespace}`"))
            }
        }
    }

    /// The name of the type that `expr` names, if the module defines it.
    pub(super) fn own_type(&mut self, expr: &Expr) -> Result<Option<TypeName>> {
        let index = match &expr.form {
            Form::Special("type", arguments) if arguments.len() == 1 => {
                let (namespace, name) = self.spelled(&arguments[0])?;
                self.batch.position(namespace, name)
            }
            Form::Name(name) if self.variables.contains(name) => None,
            Form::Name(_) | Form::Dot(..) => match self.resolve(expr)?.1 {
                Source::Local(index) => self.locals[index].ty,
                _ => None,
            },
            _ => None,
        };
        let declared = index.filter(|&index| matches!(self.types[index].kind, ItemKind::Type(_)));
        Ok(declared.map(|index| self.batch.name(index)))
    }

    /// Runs `lower` in an item's own namespace, with no type variables in scope.
    pub(super) fn within<T>(&mut self, item: &Item, lower: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = (std::mem::replace(&mut self.namespace, item.namespace), std::mem::take(&mut self.variables));
        let lowered = crate::recurse(|| lower(self));
        (self.namespace, self.variables) = outer;
        lowered
    }

    /// The value of a constant that is used at `position`.
    pub(super) fn value_of(&mut self, source: Source, position: Position) -> Result<Term> {
        let not_constant = || fault(position, "expected a constant, but this is a variable");
        let item = match source {
            Source::Scope(Meaning::Constant(value)) => return Ok(value),
            Source::Scope(_) => return not_constant(),
            Source::Local(index) => self.locals[index].item,
            Source::Wrapper(index) => self.types[index],
        };
        match self.values.get(&source) {
            Some(&Some(value)) => return Ok(value),
            Some(None) => return fault(position, "this name is needed for its own definition"),
            None => self.values.insert(source, None),
        };
        let value = self.within(item, |lowering| match (source, &item.kind) {
            (Source::Wrapper(index), _) => lowering.wrapper(index),
            (Source::Local(index), kind) if let Some(ty) = lowering.locals[index].ty => {
                let ty = lowering.value_of(Source::Wrapper(ty), position)?;
                let function = Node::Struct { ty, fields: Terms::new() };
                if matches!(kind, ItemKind::Type(_)) { Ok(ty) } else { lowering.make(function, position) }
            }
            (_, ItemKind::Constant(_, value)) => lowering.constant(value),
            (_, &ItemKind::Import(_, namespace, name)) => {
                let (_, source) = lowering.resolve_in(namespace, name, item.position)?;
                lowering.value_of(source, position)
            }
            _ => not_constant(),
        })?;
        self.values.insert(source, Some(value));
        Ok(value)
    }

    /// A placeholder's own definition has no bounds, so a draft takes them from the text.
    fn wrapper(&mut self, index: usize) -> Result<Term> {
        let (universe, name, item) = (self.universe, self.batch.name(index), self.types[index]);
        let wrapper = universe.wrapper(name);
        match &item.kind {
            ItemKind::Type(ty) if self.stage == Stage::Draft && !self.batch.is_built_in(index) => {
                let variables = self.declare_variables(&ty.parameters)?;
                self.quantify(&variables, universe.unwrapped(wrapper), item.position)
            }
            _ => Ok(wrapper),
        }
    }
}
