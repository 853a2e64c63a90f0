//! Since when an instance has held, on the way from the root to a world.
//!
//! A world knows when each of its parts last changed. Only if that was later than the age found so far is a read made
//! again, in the world before that change, so the usual cost is one comparison.

use std::sync::atomic::Ordering;

use inferry_ir::Node;

use super::{InstanceId, Reading};
use crate::{Compiler, World};

/// In one world, an instance has held since `age`. Unless that is `exact`, it may have held for longer.
struct Note {
    age: u32,
    exact: bool,
}

impl Note {
    const AGE_BITS: u32 = 24;

    fn pack(self, world: &World) -> u64 {
        let fits = self.age >> Self::AGE_BITS == 0;
        if fits { (world.serial() << Self::AGE_BITS | u64::from(self.age)) << 1 | u64::from(self.exact) } else { 0 }
    }

    fn unpack(bits: u64, world: &World) -> Option<Self> {
        let note = Self { age: (bits >> 1) as u32 & ((1 << Self::AGE_BITS) - 1), exact: bits & 1 == 1 };
        (bits >> (Self::AGE_BITS + 1) == world.serial()).then_some(note)
    }
}

impl Compiler {
    /// The lowest age, but at least `floor`, since which an instance that holds in `world` has held.
    pub(crate) fn instance_since(&self, world: &World, id: InstanceId, floor: u32) -> u32 {
        if floor == world.age() {
            return floor;
        }
        let instance = self.cache.get(id);
        let note = Note::unpack(instance.since.load(Ordering::Relaxed), world);
        if let Some(note) = note.filter(|note| note.exact || note.age <= floor) {
            return note.age.max(floor);
        }
        let own = instance.reads.iter().fold(floor, |age, &reading| self.reading_since(world, reading, age));
        let age = inferry_ir::recurse(|| {
            instance.callees.iter().fold(own, |age, callee| self.instance_since(world, callee.instance, age))
        });
        instance.since.store(Note { age, exact: age > floor }.pack(world), Ordering::Relaxed);
        age
    }

    /// The same for one read.
    pub(crate) fn reading_since(&self, world: &World, reading: Reading, floor: u32) -> u32 {
        if let Reading::Answer(..) = reading {
            return self.last_change(world, reading, floor).max(floor);
        }
        let mut at = world;
        while at.age() > floor {
            let changed = self.last_change(at, reading, floor);
            if changed <= floor {
                break;
            }
            // Of two methods whose signatures are equal but spelt differently, defining one again changes the winner.
            if changed < at.age() && !self.world_gives(at.ancestor(changed), reading) {
                return at.age();
            }
            at = at.ancestor(changed - 1);
            if !self.world_gives(at, reading) {
                return changed;
            }
        }
        floor
    }

    /// The age of the last change that may have mattered to the read. Any age will do for one up to `floor`.
    fn last_change(&self, world: &World, reading: Reading, floor: u32) -> u32 {
        match reading {
            Reading::Global(global, _) => world.dated_meaning(global).1,
            Reading::MaxMethods(namespace, _) => world.dated_max_methods(namespace).1,
            Reading::Lookup(id) => {
                let lookup = self.dispatcher.get(id);
                if lookup.is_unchanged_since(world, floor) {
                    return floor;
                }
                let tables = lookup.tables.iter().filter_map(|&(key, _)| world.table(key));
                tables.fold(floor, |last, table| {
                    table.last_change(&self.universe, lookup.query.signature, last, |it| it.since)
                })
            }
            // A generator may answer otherwise each time that its method is defined.
            Reading::Answer(question, _) if matches!(self.universe[question], Node::Instance { .. }) => {
                world.defined(question).map_or(0, |defined| defined.rank.0)
            }
            Reading::Answer(..) => 0,
        }
    }
}
