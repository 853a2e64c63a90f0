//! A world: all the definitions in force after some sequence of modules. It never changes, and it shares most of its
//! memory with its parent.

mod family;
mod names;
mod table;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use dashmap::DashMap;
use inferry_ir::{Binding, Definitions, Digest, Digester, Meaning, Method, Namespace, Node, Term, TypeName, Universe};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use table::Change;
pub(crate) use table::{Defined, Table, TableKey};

type Map<K, V> = imbl::GenericHashMap<K, V, FxBuildHasher, imbl::shared_ptr::DefaultSharedPtr>;

pub struct World {
    universe: Arc<Universe>,
    id: Digest,
    age: u32,
    module: Digest,
    serial: u64,
    /// By namespace and name.
    types: Map<(Term, Term), TypeName>,
    /// The types that later ones have replaced in `types`, by identity.
    hidden_types: Map<Digest, TypeName>,
    bindings: Map<(Term, Term), Binding>,
    namespaces: Map<Term, Arc<Namespace>>,
    tables: Map<TableKey, Arc<Table>>,
    meanings: DashMap<Term, Meaning, FxBuildHasher>,
}

/// A number that no other world or table of this process has. It is never 0.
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

    pub(crate) fn extend(&self, module: Digest, definitions: &Definitions) -> Self {
        let mut world = Self {
            universe: self.universe.clone(),
            id: Self::id_of(self.id, module),
            age: self.age + 1,
            module,
            serial: next_serial(),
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
                changes.entry(key).or_default().removed.insert(method);
            }
        }
        // Going backwards lets the last definition of a signature win.
        let mut seen = FxHashSet::default();
        for (index, method) in definitions.methods.iter().enumerate().rev() {
            if seen.insert(method.head.key) {
                for key in TableKey::of_method(universe, method.head.key) {
                    let change = changes.entry(key).or_default();
                    change.removed.insert(method.head.key);
                    change.added.push(Defined {
                        method: method.clone(),
                        signature: method.signature(universe),
                        world: self.id,
                        rank: (self.age, index as u32),
                    });
                }
            }
        }
        for &(first, second) in &definitions.outranks {
            for key in TableKey::of_method(universe, first) {
                changes.entry(key).or_default().outranks.push((first, second));
            }
        }
        for (key, mut change) in changes {
            change.added.reverse();
            let table = Table::changed(universe, self.table(key), next_serial(), change);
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

    pub(crate) fn serial(&self) -> u64 {
        self.serial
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
