//! A map that worlds share. A copy costs nothing, and a module's changes cost what the module does.

use std::{hash::Hash, sync::Arc};

use rustc_hash::{FxBuildHasher, FxHashMap};

/// Large modules, such as a system image, are in `bulk`, where a lookup misses the processor's cache less often than it
/// does in a trie.
#[derive(Clone)]
pub(super) struct Map<K, V> {
    bulk: Arc<FxHashMap<K, V>>,
    recent: imbl::GenericHashMap<K, V, FxBuildHasher, imbl::shared_ptr::DefaultSharedPtr>,
}

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Self { bulk: Arc::default(), recent: Default::default() }
    }
}

impl<K: Copy + Eq + Hash, V: Clone> Map<K, V> {
    #[inline]
    pub fn get(&self, key: &K) -> Option<&V> {
        self.recent.get(key).or_else(|| self.bulk.get(key))
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.recent.keys().chain(self.bulk.keys().filter(|key| !self.recent.contains_key(*key)))
    }

    /// Comes before a module's insertions. If there are enough to pay for a copy of the map, they will go to `bulk`.
    pub fn make_room(&mut self, count: usize) {
        if 2 * count > self.bulk.len() + self.recent.len() {
            let bulk = Arc::make_mut(&mut self.bulk);
            bulk.extend(std::mem::take(&mut self.recent));
            bulk.reserve(count);
        }
    }

    pub fn insert(&mut self, key: K, value: V) {
        match Arc::get_mut(&mut self.bulk).filter(|_| self.recent.is_empty()) {
            Some(bulk) => bulk.insert(key, value),
            None => self.recent.insert(key, value),
        };
    }
}
