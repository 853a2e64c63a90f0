//! A world: all the definitions in force after some sequence of modules. It never changes, and it shares most of its
//! memory with its parent.

mod diff;
mod family;
mod index;
mod map;
mod names;
mod table;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use dashmap::DashMap;
use inferry_ir::{Binding, Definitions, Digest, Digester, Meaning, Method, Namespace, Node, Term, TypeName, Universe};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

pub use diff::{Difference, Subject};
use map::Map;
use table::Change;
pub(crate) use table::{Defined, Table, TableKey, Version};

pub struct World {
    universe: Arc<Universe>,
    id: Digest,
    age: u32,
    module: Digest,
    serial: u64,
    parent: Option<Arc<World>>,
    /// An ancestor, spaced as in a skew-binary list, so that any is reached in logarithmic time.
    shortcut: Option<Arc<World>>,
    /// By namespace and name.
    types: Map<(Term, Term), TypeName>,
    /// The types that later ones have replaced in `types`, by identity.
    hidden_types: Map<Digest, TypeName>,
    /// Here and below, the number is the age of the last change.
    bindings: Map<(Term, Term), (Binding, u32)>,
    namespaces: Map<Term, (Arc<Namespace>, u32)>,
    tables: Map<TableKey, Arc<Table>>,
    meanings: DashMap<Term, (Meaning, u32), FxBuildHasher>,
}

/// A long chain would overflow the stack if each world dropped its parent.
impl Drop for World {
    fn drop(&mut self) {
        self.shortcut = None;
        let mut next = self.parent.take();
        while let Some(mut world) = next.and_then(Arc::into_inner) {
            next = world.parent.take();
        }
    }
}

/// A number that no other world of this process has. It is never 0.
fn next_serial() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed) + 1
}

impl World {
    pub(crate) fn root(universe: Arc<Universe>) -> Self {
        let mut world = Self {
            id: Digest::default(),
            age: 0,
            module: Digest::default(),
            serial: next_serial(),
            parent: None,
            shortcut: None,
            types: Map::default(),
            hidden_types: Map::default(),
            bindings: Map::default(),
            namespaces: Map::default(),
            tables: Map::default(),
            meanings: DashMap::default(),
            universe,
        };
        world.add_names(&names::built_in(&world.universe));
        world
    }

    /// The id of the world that is `parent` plus `module`.
    pub fn id_of(parent: Digest, module: Digest) -> Digest {
        Digester::new("world").digest(parent).digest(module).finish()
    }

    pub(crate) fn extend(self: &Arc<Self>, module: Digest, definitions: &Definitions) -> Self {
        let far = self
            .shortcut
            .as_ref()
            .and_then(|near| near.shortcut.as_ref().filter(|far| self.age - near.age == near.age - far.age));
        let mut world = Self {
            universe: self.universe.clone(),
            id: Self::id_of(self.id, module),
            age: self.age + 1,
            module,
            serial: next_serial(),
            parent: Some(self.clone()),
            shortcut: Some(far.unwrap_or(self).clone()),
            types: self.types.clone(),
            hidden_types: self.hidden_types.clone(),
            bindings: self.bindings.clone(),
            namespaces: self.namespaces.clone(),
            tables: self.tables.clone(),
            meanings: DashMap::default(),
        };
        world.add_names(definitions);
        world.add_methods(definitions);
        world
    }

    fn add_methods(&mut self, definitions: &Definitions) {
        let universe = &*self.universe;
        let mut changes = FxHashMap::<TableKey, Change>::default();
        for &method in &definitions.deleted_methods {
            for key in TableKey::of_method(universe, method) {
                let change = changes.entry(key).or_default();
                change.removed.insert(method);
                change.disturbs = true;
            }
        }
        // Going backwards lets the last definition of a signature win.
        let mut seen = FxHashSet::default();
        for (index, method) in definitions.methods.iter().enumerate().rev() {
            if seen.insert(method.head.key) {
                for key in TableKey::of_method(universe, method.head.key) {
                    let earlier = self.table(key).and_then(|table| table.find(method.head.key));
                    let same = earlier.filter(|earlier| earlier.method.is_same(universe, method));
                    let change = changes.entry(key).or_default();
                    change.removed.insert(method.head.key);
                    change.added.push(Defined {
                        method: method.clone(),
                        signature: method.signature(universe),
                        world: self.id,
                        since: same.map_or(self.age, |earlier| earlier.since),
                        rank: (self.age, index as u32),
                    });
                }
            }
        }
        for &(first, second) in &definitions.outranks {
            for key in TableKey::of_method(universe, first) {
                let change = changes.entry(key).or_default();
                change.outranks.push((first, second));
                change.disturbs |= self.defined(first).is_some() && self.defined(second).is_some();
            }
        }
        self.tables.make_room(changes.len());
        for (key, mut change) in changes {
            change.added.reverse();
            let table =
                Table::changed(universe, self.table(key), Version { age: self.age, serial: self.serial }, change);
            self.tables.insert(key, Arc::new(table));
        }
    }

    pub fn id(&self) -> Digest {
        self.id
    }

    /// The number of modules between the root and this world.
    pub fn age(&self) -> u32 {
        self.age
    }

    /// The digest of the last of them.
    pub fn module(&self) -> Digest {
        self.module
    }

    /// None for the root.
    pub fn parent(&self) -> Option<&Arc<World>> {
        self.parent.as_ref()
    }

    /// The world of this age on the way here from the root.
    pub(crate) fn ancestor(&self, age: u32) -> &World {
        let mut world = self;
        while let Some(next) = [&world.shortcut, &world.parent].into_iter().flatten().find(|next| next.age >= age) {
            world = next;
        }
        world
    }

    /// The age since which a method has been what it is here.
    pub(crate) fn method_since(&self, key: Term) -> u32 {
        self.defined(key).map_or(self.age, |defined| defined.since)
    }

    pub(crate) fn serial(&self) -> u64 {
        self.serial
    }

    /// Whether a table's version was made by this world or by one on the way here.
    pub(crate) fn descends_from(&self, version: Version) -> bool {
        version == Version::EMPTY || self.ancestor(version.age).serial == version.serial
    }

    pub(crate) fn table(&self, key: TableKey) -> Option<&Table> {
        self.tables.get(&key).map(Arc::as_ref)
    }

    /// The method that a `Node::Method`, or a `Node::Instance` of one, names here.
    pub fn method(&self, key: Term) -> Option<&Arc<Method>> {
        self.defined(key).map(|defined| &defined.method)
    }

    pub(crate) fn defined(&self, key: Term) -> Option<&Defined> {
        let key = match self.universe[key] {
            Node::Instance { method, .. } => method,
            _ => key,
        };
        self.table(*TableKey::of_method(&self.universe, key).first()?)?.find(key)
    }
}
