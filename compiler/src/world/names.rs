//! What names mean in a world.

use std::sync::Arc;

use inferry_ir::{
    Binding, BindingKind, Builtin, Definitions, Digest, Intrinsic, Meaning, Node, Scope, Term, TypeName, Universe,
};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::World;

impl Scope for World {
    fn type_named(&self, namespace: Term, name: Term) -> Option<TypeName> {
        self.types.get(&(namespace, name)).copied()
    }

    fn type_identified(&self, namespace: Term, name: Term, identity: Digest) -> Option<TypeName> {
        let latest = self.type_named(namespace, name).filter(|&latest| self.universe.identity(latest) == identity);
        latest.or_else(|| self.hidden_types.get(&identity).copied())
    }

    fn resolve(&self, namespace: Term, name: Term) -> Meaning {
        self.dated_resolve(namespace, name).0
    }
}

impl World {
    fn dated_resolve(&self, namespace: Term, name: Term) -> (Meaning, u32) {
        let (owners, age) = self.owners(namespace, name);
        let mut owners = owners.into_iter().map(|owner| match owner.kind {
            BindingKind::Constant(value) => Meaning::Constant(value),
            BindingKind::Variable(ty) => Meaning::Variable(ty),
            BindingKind::Import(_) | BindingKind::Implicit => Meaning::Unknown,
        });
        // Several `using`s may offer a name only if they all give it the same constant.
        let meaning = match owners.next() {
            Some(first) if owners.all(|other| other == first && matches!(other, Meaning::Constant(_))) => first,
            _ => Meaning::Unknown,
        };
        (meaning, age)
    }

    /// What a `Node::Global` means.
    pub fn meaning(&self, global: Term) -> Meaning {
        self.dated_meaning(global).0
    }

    /// With the age of the last change to anything that decides the meaning.
    pub(crate) fn dated_meaning(&self, global: Term) -> (Meaning, u32) {
        if let Some(meaning) = self.meanings.get(&global) {
            return *meaning;
        }
        let Node::Global { namespace, name } = self.universe[global] else { return (Meaning::Unknown, 0) };
        let meaning = self.dated_resolve(namespace, name);
        self.meanings.insert(global, meaning);
        meaning
    }

    /// The default that a namespace, or one around it, sets for how many methods a call may match.
    pub(crate) fn max_methods(&self, namespace: Term) -> Option<u8> {
        self.dated_max_methods(namespace).0
    }

    /// With the age of the last change to anything that decides it.
    pub(crate) fn dated_max_methods(&self, mut namespace: Term) -> (Option<u8>, u32) {
        let mut age = 0;
        loop {
            if let Some((found, changed)) = self.namespaces.get(&namespace) {
                age = age.max(*changed);
                if found.max_methods.is_some() {
                    return (found.max_methods, age);
                }
            }
            let Node::Namespace { parent: Some(parent), .. } = self.universe[namespace] else { return (None, age) };
            namespace = parent;
        }
    }

    /// The bindings that a name leads to through imports and `using`s, which may form cycles, and the age of the last
    /// change on the way.
    fn owners(&self, namespace: Term, name: Term) -> (SmallVec<Binding, 2>, u32) {
        let mut age = 0;
        let (mut owners, mut seen) = (SmallVec::new(), FxHashSet::default());
        let mut pending = SmallVec::<_, 4>::from([(namespace, name)]);
        while let Some((namespace, name)) = pending.pop() {
            match dated(self.bindings.get(&(namespace, name)), &mut age) {
                Some(&owner @ Binding { kind: BindingKind::Constant(_) | BindingKind::Variable(_), .. }) => {
                    if !owners.contains(&owner) {
                        owners.push(owner);
                    }
                }
                _ if !seen.insert((namespace, name)) => {}
                Some(&Binding { kind: BindingKind::Import(target), .. }) => pending.extend(self.parts(target)),
                _ => {
                    let usings = dated(self.namespaces.get(&namespace), &mut age).map_or(&[][..], |it| &it.usings);
                    let offers = usings.iter().map(|&used| (used, name));
                    pending.extend(
                        offers.filter(|key| dated(self.bindings.get(key), &mut age).is_some_and(|it| it.exported)),
                    );
                }
            }
        }
        (owners, age)
    }

    fn parts(&self, global: Term) -> Option<(Term, Term)> {
        match self.universe[global] {
            Node::Global { namespace, name } => Some((namespace, name)),
            _ => None,
        }
    }

    pub(super) fn add_names(&mut self, definitions: &Definitions) {
        self.types.make_room(definitions.types.len());
        self.namespaces.make_room(definitions.namespaces.len());
        self.bindings.make_room(definitions.bindings.len());
        for &name in &definitions.types {
            let head = self.universe.head(name);
            if let Some(hidden) = self.type_named(head.namespace, head.name) {
                self.hidden_types.insert(self.universe.identity(hidden), hidden);
            }
            self.types.insert((head.namespace, head.name), name);
        }
        for namespace in &definitions.namespaces {
            if self.namespaces.get(&namespace.namespace).is_none_or(|(old, _)| **old != *namespace) {
                self.namespaces.insert(namespace.namespace, (Arc::new(namespace.clone()), self.age));
            }
        }
        for &binding in &definitions.bindings {
            if let Some(key) = self.parts(binding.global)
                && self.bindings.get(&key).is_none_or(|(old, _)| *old != binding)
            {
                self.bindings.insert(key, (binding, self.age));
            }
        }
    }
}

/// The value of an entry, whose age raises `age`.
fn dated<'w, T>(entry: Option<&'w (T, u32)>, age: &mut u32) -> Option<&'w T> {
    let (value, changed) = entry?;
    *age = (*age).max(*changed);
    Some(value)
}

/// The root world's names, all exported from `Core`.
pub(super) fn built_in(universe: &Universe) -> Definitions {
    let types = TypeName::built_in().map(|name| (universe.head(name).name, universe.wrapper(name)));
    let builtins = Builtin::ALL.iter().map(|it| (it.name(), it.term()));
    let intrinsics = Intrinsic::ALL.iter().map(|&it| (it.name(), universe.intern(Node::Intrinsic(it))));
    let others = [("nothing", Term::NOTHING), ("Vararg", Term::VARARG), ("Int", Term::INT64), ("UInt", Term::UINT64)];
    let values = builtins.chain(intrinsics).chain(others).map(|(name, value)| (universe.symbol(name), value));
    let bindings = types.chain(values).map(|(name, value)| Binding {
        global: universe.global(Term::CORE, name),
        kind: BindingKind::Constant(value),
        exported: true,
    });
    Definitions { types: TypeName::built_in().collect(), bindings: bindings.collect(), ..Definitions::default() }
}
