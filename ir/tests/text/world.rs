//! A small scope for tests: the built-in names, then whatever modules are added.

use std::collections::HashMap;

use inferry_ir::{
    BindingKind, Builtin, Definitions, Digest, Intrinsic, Meaning, Node, PRELUDE, Scope, Term, TextError, TypeName,
    Universe, parse_module,
};

#[derive(Default)]
pub struct World {
    pub universe: Universe,
    types: Vec<TypeName>,
    bindings: HashMap<Term, BindingKind>,
}

impl World {
    pub fn root() -> Self {
        let mut world = Self { types: TypeName::built_in().collect(), ..Self::default() };
        let universe = &world.universe;
        let types = TypeName::built_in().map(|name| (universe.head(name).name, universe.wrapper(name)));
        let builtins = Builtin::ALL.iter().map(|it| (universe.symbol(it.name()), it.term()));
        let intrinsics =
            Intrinsic::ALL.iter().map(|&it| (universe.symbol(it.name()), universe.intern(Node::Intrinsic(it))));
        for (name, value) in types.chain(builtins).chain(intrinsics) {
            world.bindings.insert(universe.global(Term::CORE, name), BindingKind::Constant(value));
        }
        world
    }

    pub fn with_prelude() -> Self {
        let mut world = Self::root();
        world.add(PRELUDE);
        world
    }

    pub fn parse(&self, text: &str) -> Result<Definitions, TextError> {
        parse_module(&self.universe, self, "test.ir", text)
    }

    pub fn accept(&self, text: &str) -> Definitions {
        self.parse(text).unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn add(&mut self, text: &str) -> Definitions {
        let definitions = self.accept(text);
        self.types.extend(&definitions.types);
        self.bindings.extend(definitions.bindings.iter().map(|binding| (binding.global, binding.kind)));
        definitions
    }

    fn types_named(&self, namespace: Term, name: Term) -> impl Iterator<Item = TypeName> {
        let named =
            move |&ty: &TypeName| self.universe.head(ty).namespace == namespace && self.universe.head(ty).name == name;
        self.types.iter().rev().copied().filter(named)
    }
}

impl Scope for World {
    fn type_named(&self, namespace: Term, name: Term) -> Option<TypeName> {
        self.types_named(namespace, name).next()
    }

    fn type_identified(&self, namespace: Term, name: Term, identity: Digest) -> Option<TypeName> {
        self.types_named(namespace, name).find(|&ty| self.universe.identity(ty) == identity)
    }

    /// `Main` sees all of `Base` and `Core`.
    fn resolve(&self, namespace: Term, name: Term) -> Meaning {
        let owners = if namespace == Term::MAIN { &[Term::MAIN, Term::BASE, Term::CORE][..] } else { &[namespace] };
        match owners.iter().find_map(|&owner| self.bindings.get(&self.universe.global(owner, name))) {
            Some(&BindingKind::Constant(value)) => Meaning::Constant(value),
            Some(&BindingKind::Variable(ty)) => Meaning::Variable(ty),
            _ => Meaning::Unknown,
        }
    }
}
