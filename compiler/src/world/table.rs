//! Method tables: a world's methods, grouped by the type of the function that they belong to.

use std::sync::Arc;

use inferry_ir::{Digest, Method, Node, Term, Universe};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{family::Family, index::Index};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TableKey {
    overlay: Option<Term>,
    callee: Family,
}

impl TableKey {
    /// The tables that a `Node::Method` belongs in.
    pub(super) fn of_method(universe: &Universe, method: Term) -> SmallVec<Self, 2> {
        let Node::Method { table: overlay, signature } = universe[method] else { return SmallVec::new() };
        let [callees] = Family::of_signature(universe, signature);
        let mut keys = SmallVec::new();
        for key in callees.into_iter().map(|callee| Self { overlay, callee }) {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        keys
    }

    /// The tables that hold every method that a call can reach, unless too little is known of its function.
    pub(crate) fn of_call(universe: &Universe, overlay: Option<Term>, signature: Term) -> Option<SmallVec<Self, 8>> {
        let [callees] = Family::of_signature(universe, signature);
        let function = universe.tuple_shape(universe.unwrapped(signature))?.element(0)?;
        let one_type = universe.as_singleton_type(function).is_some_and(|ty| universe.summary(ty).loose == 0)
            || function == Term::TYPEOF_BOTTOM;
        let mut keys = SmallVec::new();
        for callee in callees {
            if !one_type && !callee.is_leaf(universe) {
                return None;
            }
            for key in callee.ancestry(universe).map(|callee| Self { overlay, callee }) {
                if !keys.contains(&key) {
                    keys.push(key);
                }
            }
        }
        Some(keys)
    }
}

/// A method, and when it was defined.
#[derive(Clone)]
pub(crate) struct Defined {
    pub method: Arc<Method>,
    /// The method's own, kept here so that a search need not follow a pointer to each candidate.
    pub signature: Term,
    /// The id of the first world that had it.
    pub world: Digest,
    /// The age since which its signature has had this head and body. Moving a method does not change it.
    pub since: u32,
    /// The age of `world` and the method's position in its module. Of methods with equal signatures the later wins.
    pub rank: (u32, u32),
}

/// What one module does to one table.
#[derive(Default)]
pub(super) struct Change {
    pub removed: FxHashSet<Term>,
    pub added: Vec<Defined>,
    pub outranks: Vec<(Term, Term)>,
    /// Whether it deletes a method or ranks two that were there, which can change a lookup that meets no new method.
    pub disturbs: bool,
}

/// The world that last changed a table. Tables with the same key and version have the same content.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Version {
    pub age: u32,
    pub(super) serial: u64,
}

impl Version {
    /// Of a table that is not there.
    pub const EMPTY: Self = Self { age: 0, serial: 0 };
}

pub(crate) struct Table {
    pub version: Version,
    /// The age of the last change that `disturbs`.
    disturbed: u32,
    /// Oldest first, each several times as large as the next. A later world shares those that it does not change, so
    /// adding a method costs little however many there are.
    layers: SmallVec<Arc<Layer>, 2>,
}

struct Layer {
    /// The age of the world that made it.
    age: u32,
    methods: Vec<Defined>,
    /// Pairs of `Node::Method`s whose first is in this table.
    outranks: FxHashSet<(Term, Term)>,
    index: Option<Box<Index>>,
}

/// Layers up to this size are searched one method after another.
const SMALL: usize = 4;

/// A layer is merged into the one before unless that is this many times as large.
const LAYER_RATIO: usize = 4;

impl Table {
    pub(super) fn changed(universe: &Universe, old: Option<&Self>, version: Version, change: Change) -> Self {
        let age = version.age;
        let Change { removed, mut added, mut outranks, disturbs } = change;
        let mut layers = old.map(|old| old.layers.clone()).unwrap_or_default();
        let intact = layers.iter().take_while(|layer| removed.iter().all(|&key| layer.find(key).is_none())).count();
        let size = |methods: &[Defined], outranks: usize| methods.len() + outranks;
        while let Some(last) = layers.last()
            && (layers.len() > intact
                || size(&last.methods, last.outranks.len()) < LAYER_RATIO * size(&added, outranks.len()))
        {
            added.splice(..0, last.methods.iter().filter(|it| !removed.contains(&it.method.head.key)).cloned());
            outranks.extend(&last.outranks);
            layers.pop();
        }
        if !added.is_empty() || !outranks.is_empty() {
            let index = (added.len() > SMALL).then(|| Box::new(Index::of(universe, &added)));
            layers.push(Arc::new(Layer { age, methods: added, outranks: outranks.into_iter().collect(), index }));
        }
        Self { version, disturbed: if disturbs { age } else { old.map_or(0, |old| old.disturbed) }, layers }
    }

    pub(super) fn methods(&self) -> impl Iterator<Item = &Defined> {
        self.layers.iter().flat_map(|layer| &layer.methods)
    }

    pub(super) fn rankings(&self) -> impl Iterator<Item = (Term, Term)> {
        self.layers.iter().flat_map(|layer| &layer.outranks).copied()
    }

    /// The age of the last change that may have mattered to a lookup of `signature`, or `floor` if that is higher.
    /// `age_of` says since when a method counts as unchanged.
    pub(crate) fn last_change(
        &self,
        universe: &Universe,
        signature: Term,
        floor: u32,
        age_of: fn(&Defined) -> u32,
    ) -> u32 {
        let mut last = floor.max(self.disturbed);
        for layer in self.layers.iter().rev() {
            if layer.age > last {
                layer.for_each_candidate(universe, signature, |it| {
                    if age_of(it) > last && universe.overlap(signature, it.signature).is_some() {
                        last = age_of(it);
                    }
                });
            }
        }
        last
    }

    pub(super) fn find(&self, key: Term) -> Option<&Defined> {
        self.layers.iter().find_map(|layer| layer.find(key))
    }

    /// Whether the client has said that the first method is more specific than the second.
    pub(crate) fn outranks(&self, pair: (Term, Term)) -> bool {
        self.layers.iter().any(|layer| layer.outranks.contains(&pair))
    }

    /// Adds every method that `signature` may overlap, and some that it does not, in order of definition.
    pub(crate) fn candidates<'t>(&'t self, universe: &Universe, signature: Term, into: &mut Vec<&'t Defined>) {
        for layer in &self.layers {
            layer.for_each_candidate(universe, signature, |defined| into.push(defined));
        }
    }
}

impl Layer {
    #[inline]
    fn for_each_candidate<'t>(&'t self, universe: &Universe, signature: Term, visit: impl FnMut(&'t Defined)) {
        match self.index.as_ref().and_then(|index| index.search(universe, signature)) {
            Some(found) => found.iter().map(|&at| &self.methods[at as usize]).for_each(visit),
            None => self.methods.iter().for_each(visit),
        }
    }

    fn find(&self, key: Term) -> Option<&Defined> {
        match &self.index {
            Some(index) => index.find(key).map(|at| &self.methods[at as usize]),
            None => self.methods.iter().find(|it| it.method.head.key == key),
        }
    }
}
