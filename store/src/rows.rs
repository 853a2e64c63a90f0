//! What goes into the store and comes out of it.

use std::{cell::RefCell, io::Read, time::SystemTime};

use inferry_ir::{Digest, Digester};
use zstd::{bulk::Compressor, zstd_safe::DCtx};

use crate::Result;

/// What a row is taken to cost besides its content: its digests, and its entries in the indexes.
pub const ROW_BYTES: u64 = 512;

/// Bytes in the form in which they are kept. Packing and unpacking take time, so they are left to the caller's thread.
/// Each thread keeps zstd's contexts, since making one takes longer than most rows do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packed(pub(crate) Vec<u8>);

impl Packed {
    pub fn new(bytes: &[u8]) -> Self {
        thread_local!(static PACKER: RefCell<Compressor<'static>> = Compressor::new(1).expect("1 is a level").into());
        let packed = PACKER.with_borrow_mut(|packer| packer.compress(bytes)).expect("zstd compresses any bytes");
        // It has room for the worst case.
        Self(packed[..].into())
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn unpack(&self) -> Result<Vec<u8>> {
        thread_local!(static CONTEXT: RefCell<DCtx<'static>> = RefCell::default());
        let mut bytes = Vec::new();
        CONTEXT.with_borrow_mut(|context| zstd::Decoder::with_context(&self.0[..], context).read_to_end(&mut bytes))?;
        Ok(bytes)
    }

    /// Ties the bytes to the key of their row.
    pub(crate) fn seal(&self, key: Digest) -> Digest {
        Digester::new("seal").digest(key).digest(Digest::of(&self.0)).finish()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorldRow {
    pub id: Digest,
    pub parent: Digest,
    pub module: Digest,
    pub age: u32,
}

/// Where a hint or an answer came from. It is empty for a memo that the server worked out by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    /// The token's id.
    pub token: String,
    /// For people: the hint, or the question that was answered.
    pub subject: String,
}

#[derive(Clone, Debug)]
pub struct HintRow {
    /// The digest of the hint, and of its token if no other may find it.
    pub key: Digest,
    /// The digest of the hint alone. Neither key may already name another module.
    pub shared_key: Digest,
    pub module: Digest,
    pub provenance: Provenance,
}

/// A hint or an answer, as an operator sees it.
#[derive(Debug)]
pub struct Supplied {
    pub id: Digest,
    pub provenance: Provenance,
    pub saved_at: i64,
    /// What it names, if it is a hint.
    pub module: Option<Digest>,
}

/// What one request adds to the tree of worlds. Every module and parent that it names is in it or in the store.
#[derive(Debug, Default)]
pub struct Upload {
    pub modules: Vec<(Digest, Packed)>,
    pub hints: Vec<HintRow>,
    pub worlds: Vec<WorldRow>,
}

impl Upload {
    /// The key of each row, and what the row counts towards the cap.
    pub(crate) fn rows(&self) -> impl Iterator<Item = (Digest, u64)> {
        let modules = self.modules.iter().map(|(digest, content)| (*digest, content.size() as u64 + ROW_BYTES));
        let others = self.hints.iter().map(|it| it.key).chain(self.worlds.iter().map(|it| it.id));
        modules.chain(others.map(|key| (key, ROW_BYTES)))
    }

    pub fn size(&self) -> u64 {
        self.rows().map(|(_, bytes)| bytes).sum()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefRow {
    pub name: String,
    pub world: WorldRow,
}

/// What a code instance is looked up by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstanceKey {
    /// Covers the other fields and the compiler's version.
    pub digest: Digest,
    pub method_instance: Digest,
    pub context: Digest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstanceRow {
    pub id: Digest,
    pub key: InstanceKey,
    /// Like `key.method_instance`, but the same for any body of the method.
    pub specialization: Digest,
    pub first_world: Digest,
    pub compiler: String,
    pub code: Packed,
}

/// What compiling an instance read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadsRow {
    pub instance: Digest,
    pub world: Digest,
    pub reads: Packed,
}

/// The fact that an instance holds in a world, and in its ancestors back to `first_age`.
#[derive(Clone, Copy, Debug)]
pub struct Validity {
    pub instance: Digest,
    pub key: InstanceKey,
    pub world: Digest,
    pub first_age: u32,
    pub age: u32,
}

pub(crate) fn validity_seal(instance: Digest, world: Digest, first_age: u32) -> Digest {
    Digester::new("validity").digest(instance).digest(world).number(first_age.into()).finish()
}

/// Its key covers all that it depends on, as the id of a need does for its answer.
#[derive(Debug)]
pub struct MemoRow {
    pub key: Digest,
    pub content: Packed,
    pub provenance: Provenance,
}

/// What compilation found. All of it can be found again, so it is saved in batches, behind the replies.
#[derive(Debug, Default)]
pub struct Findings {
    /// The tenant's generation when they were found. If a purge has moved it on, none of them is saved.
    pub generation: u64,
    /// The damaged rows are removed before the rest is saved.
    pub damaged_memos: Vec<Digest>,
    pub damaged_instances: Vec<Digest>,
    pub memos: Vec<MemoRow>,
    pub instances: Vec<InstanceRow>,
    /// Each is of one of `instances`.
    pub reads: Vec<ReadsRow>,
    pub validities: Vec<Validity>,
}

impl Findings {
    pub fn size(&self) -> u64 {
        let contents = self.memos.iter().map(|it| &it.content).chain(self.instances.iter().map(|it| &it.code));
        let sizes = contents.chain(self.reads.iter().map(|it| &it.reads)).map(|it| it.size() as u64 + ROW_BYTES);
        sizes.sum::<u64>() + self.validities.len() as u64 * ROW_BYTES
    }
}

/// What has been used since the last time that this was said.
#[derive(Debug, Default)]
pub struct Uses {
    pub worlds: Vec<Digest>,
    pub instances: Vec<Digest>,
    pub memos: Vec<Digest>,
}

/// An instance that may hold in the world that was asked about.
#[derive(Debug)]
pub struct Candidate {
    pub id: Digest,
    pub key: Digest,
    pub code: Packed,
    pub grounds: Grounds,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Grounds {
    /// It holds there, and has since this age.
    Known { first_age: u32 },
    /// It holds if these do. They were first made in `world`.
    Reads { reads: Packed, world: Digest },
    /// The row that would say does not match its seal.
    Damaged,
}

/// An instance with some specialization, under any key.
#[derive(Debug)]
pub struct Relative {
    pub key: InstanceKey,
    pub compiler: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Evicted,
    Purged,
    Damaged,
}

impl Removal {
    pub(crate) const ALL: [Self; 3] = [Self::Evicted, Self::Purged, Self::Damaged];

    pub(crate) fn name(self) -> &'static str {
        ["evicted", "purged", "damaged"][self as usize]
    }
}

/// Which of the least recently used instances, memos and worlds to remove.
#[derive(Clone, Copy, Debug)]
pub struct Eviction {
    /// It stops once it has freed this much.
    pub bytes: u64,
    /// What was used later stays.
    pub used_by: SystemTime,
    /// A world stays if it or a descendant was used later than this, too. So does one that a ref needs.
    pub worlds_used_by: SystemTime,
    /// Whether all instances and memos stay.
    pub only_worlds: bool,
    /// A world that stays in any case.
    pub keep: Digest,
    /// How many removals stay on record.
    pub records: u64,
    pub cause: Removal,
}

#[derive(Clone, Debug)]
pub enum Selection {
    Context(Digest),
    /// The instances that are known to hold in it.
    World(Digest),
    /// The hints and answers that the token with this id supplied.
    Token(String),
    /// By its key.
    Hint(Digest),
    /// By the id of its need.
    Answer(Digest),
    /// Only the generation moves on.
    Nothing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Removed {
    pub instances: u64,
    pub memos: u64,
    pub worlds: u64,
    pub hints: u64,
}

impl std::ops::AddAssign for Removed {
    fn add_assign(&mut self, other: Self) {
        self.instances += other.instances;
        self.memos += other.memos;
        self.worlds += other.worlds;
        self.hints += other.hints;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The contents of all rows, and [`ROW_BYTES`] for each.
    pub bytes: u64,
    pub modules: u64,
    pub worlds: u64,
    pub refs: u64,
    pub instances: u64,
    pub memos: u64,
}
