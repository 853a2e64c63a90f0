//! The instances that have been inferred, shared by all threads and worlds.
//!
//! Nothing is invalidated. An instance records what it read, and is checked against a world when it is wanted there.

mod ages;
mod answers;
mod guards;
mod reads;

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering},
};

use inferry_ir::{Interner, Size, Term};

pub(crate) use answers::{Content, Received};
pub(crate) use guards::{Edge, Guards};
pub(crate) use reads::Reading;

use crate::{
    context::ContextId,
    effects::Effects,
    infer::Typed,
    lattice::{Fact, Facts},
    optimize::Code,
    prepare::MethodId,
};

/// With the world, this determines an instance.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub context: ContextId,
    pub method: MethodId,
    pub signature: Term,
    pub variant: Variant,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Variant {
    /// Inferred from the signature alone.
    General,
    /// Inferred again with what a caller knows of the arguments.
    Refined { arguments: Facts, descent: Descent },
    /// Run by the interpreter on this `SimpleVector` of arguments. A `brief` run comes before any inference.
    Folded { arguments: Term, brief: bool },
    /// Inferred from another instance's code, which is the body of `owner`, so that rules can be applied to that.
    Inlined { owner: MethodId, from: InstanceId },
}

/// What makes a chain of refined instances end: each step goes down in height, or spends one of a few detours.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Descent {
    /// The height of the general instance.
    pub height: u32,
    pub detours: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct KeyId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct InstanceId(u32);

/// What a call gives and does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outcome {
    pub fact: Fact,
    pub effects: Effects,
}

impl Outcome {
    pub const UNKNOWN: Self = Self { fact: Fact::ANY, effects: Effects::UNKNOWN };
    pub const THROWS: Self = Self { fact: Fact::BOTTOM, effects: Effects::THROWS };

    pub const fn total(fact: Fact) -> Self {
        Self { fact, effects: Effects::TOTAL }
    }

    pub fn new(fact: Fact, effects: Effects) -> Self {
        Self { fact, effects: effects.nothrow_if(fact != Fact::BOTTOM) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Use {
    pub instance: InstanceId,
    /// Whether inference of the caller looked at more of it than its outcome.
    pub inspected: bool,
}

pub(crate) struct Instance {
    pub key: KeyId,
    pub outcome: Outcome,
    /// The length of the longest chain of instances below this one.
    pub height: u32,
    /// How many instances below depended on their callers, and so are inferred again with any variant of this one.
    pub dependents: u32,
    /// Absent if there was no body to infer, or the instance was folded.
    pub typed: Option<Typed>,
    /// Made from `typed` when it is first wanted. Most instances never need it.
    pub code: OnceLock<Box<Code>>,
    pub reads: Box<[Reading]>,
    /// Whether it or any instance below it read an answer of the client.
    pub reads_answers: bool,
    /// Whether one of those may be private. Replaying it would put the questions that followed to another client.
    pub is_private: bool,
    /// Every instance whose outcome was used, in any round of iteration, in order of first use.
    pub callees: Box<[Use]>,
    /// The part of `guards` that its own calls gave.
    pub growth: Box<[(Edge, Size)]>,
    pub guards: Option<Arc<Guards>>,
    /// The serial of the last world that it was seen to hold in, with the shared answers. 0 is no world's.
    pub holds_in: AtomicU64,
    /// What is known of its ages in the last world that asked, as a packed `ages::Note`.
    pub since: AtomicU64,
    /// Whether it does not depend on who called it.
    pub shared: bool,
    /// The instance that was shared under the same key before this one.
    pub older: Option<InstanceId>,
}

/// How many instances of a key, newest first, are checked against a world before it is inferred again.
const VERSIONS_TRIED: usize = 8;

#[derive(Default)]
struct Slot {
    /// 1 + the index of the key's newest shared instance.
    newest: AtomicU32,
    /// Whether a compile with a trail is inferring it. It is only a hint to scouts.
    is_on_trail: AtomicBool,
    /// For the last claim, 2 + the index of the instance that was the newest, or 1.
    claim: AtomicU32,
}

#[derive(Default)]
pub(crate) struct Cache {
    keys: Interner<Key, Slot>,
    instances: boxcar::Vec<Instance>,
    instructions: AtomicUsize,
}

impl Cache {
    #[inline]
    pub fn intern(&self, key: Key) -> KeyId {
        KeyId(self.keys.intern(key, |_| Slot::default()))
    }

    #[inline]
    pub fn key(&self, id: KeyId) -> &Key {
        &self.keys.get(id.0).0
    }

    #[inline]
    pub fn get(&self, id: InstanceId) -> &Instance {
        &self.instances[id.0 as usize]
    }

    /// The shared instances of a key that are worth checking, newest first.
    pub fn versions(&self, key: KeyId) -> impl Iterator<Item = InstanceId> {
        let newest = self.keys.get(key.0).1.newest.load(Ordering::Acquire).checked_sub(1).map(InstanceId);
        std::iter::successors(newest, |&id| self.get(id).older).take(VERSIONS_TRIED)
    }

    pub fn is_on_trail(&self, key: KeyId) -> &AtomicBool {
        &self.keys.get(key.0).1.is_on_trail
    }

    /// Whether the caller is the first to have inferred an instance that will follow `newest`.
    pub fn claim(&self, key: KeyId, newest: Option<InstanceId>) -> bool {
        let claim = newest.map_or(1, |id| id.0 + 2);
        self.keys.get(key.0).1.claim.swap(claim, Ordering::Relaxed) != claim
    }

    pub fn add(&self, mut instance: Instance) -> InstanceId {
        let (key, shared) = (instance.key, instance.shared);
        instance.older = self.versions(key).next();
        self.count_instructions(instance.typed.as_ref().map_or(0, |typed| typed.findings.len()));
        let index = self.instances.push(instance) as u32;
        if shared {
            self.keys.get(key.0).1.newest.store(index + 1, Ordering::Release);
        }
        InstanceId(index)
    }

    pub fn count_instructions(&self, count: usize) {
        self.instructions.fetch_add(count, Ordering::Relaxed);
    }

    /// Roughly, in bytes.
    pub fn footprint(&self) -> usize {
        Self::size_of(self.instances.count(), self.instructions.load(Ordering::Relaxed))
    }

    pub fn size_of(instances: usize, instructions: usize) -> usize {
        instances * 2 * size_of::<Instance>() + instructions * 64
    }
}
