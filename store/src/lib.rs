//! Where modules, worlds and code instances are kept: one trait, with Postgres and SQLite behind it.
//!
//! The store reads none of the bytes that it keeps. A write is durable when it returns, and happens whole or not at
//! all. Writing what is already there changes nothing, so any write can be retried and replicas need no coordination.

mod connect;
mod discard;
mod insert;
mod sql;

use std::{sync::Arc, time::SystemTime};

use async_trait::async_trait;
use inferry_ir::Digest;

pub use connect::open;
pub use discard::Discard;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a database URL is postgres://... or sqlite://PATH")]
    Scheme,
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error(transparent)]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the database holds {0:?} where a digest belongs")]
    Damaged(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Bytes in the form in which they are kept. Packing and unpacking take time, so they are left to the caller's thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packed(Vec<u8>);

impl Packed {
    pub fn new(bytes: &[u8]) -> Self {
        Self(zstd::bulk::compress(bytes, 1).expect("zstd compresses any bytes"))
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn unpack(&self) -> Result<Vec<u8>> {
        Ok(zstd::decode_all(self.0.as_slice())?)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorldRow {
    pub id: Digest,
    pub parent: Digest,
    pub module: Digest,
    pub age: u32,
}

/// What one request adds to the tree of worlds. Every module that it names is in it or in the store.
#[derive(Debug, Default)]
pub struct Upload {
    pub modules: Vec<(Digest, Packed)>,
    /// The digest of a hint, and its module. It replaces an earlier meaning of the hint.
    pub hints: Vec<(Digest, Digest)>,
    pub worlds: Vec<WorldRow>,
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
    pub first_world: Digest,
    pub code: Packed,
}

/// The fact that an instance holds in a world.
#[derive(Clone, Copy, Debug)]
pub struct Validity {
    pub instance: Digest,
    pub key: InstanceKey,
    pub world: Digest,
    pub age: u32,
}

/// What compilation found. All of it can be found again, so it is saved in batches, behind the replies.
#[derive(Debug, Default)]
pub struct Findings {
    /// By the id of their need.
    pub answers: Vec<(Digest, Packed)>,
    pub instances: Vec<InstanceRow>,
    /// The id of one of `instances`, and what compiling it read.
    pub reads: Vec<(Digest, Packed)>,
    pub validities: Vec<Validity>,
}

/// An instance that may hold in the world that was asked about.
#[derive(Debug)]
pub struct Candidate {
    pub id: Digest,
    pub code: Packed,
    /// What must be checked first. `None` if the instance is known to hold.
    pub reads: Option<Packed>,
}

/// One tenant's view of the database.
#[async_trait]
pub trait Store: Send + Sync {
    async fn ping(&self) -> Result<()>;

    async fn upload(&self, upload: &Upload) -> Result<()>;

    /// Each of `keys` that is the digest of a module or of a hint, with its module's digest.
    async fn find_modules(&self, keys: &[Digest]) -> Result<Vec<(Digest, Digest)>>;

    async fn module(&self, digest: Digest) -> Result<Option<Packed>>;

    async fn has_world(&self, world: Digest) -> Result<bool>;

    /// The world and then its ancestors, without the root. Empty if the world is unknown.
    async fn lineage(&self, world: Digest) -> Result<Vec<WorldRow>>;

    async fn save(&self, findings: &Findings) -> Result<()>;

    async fn answer(&self, need: Digest) -> Result<Option<Packed>>;

    async fn instance(&self, id: Digest) -> Result<Option<InstanceRow>>;

    /// At most `limit` of the instances that are known to hold in `world`, each with its key.
    async fn known_instances(&self, world: Digest, limit: u32) -> Result<Vec<(Digest, Candidate)>>;

    /// The instance under `key` that is known to hold in `world`, or else the latest few that might.
    async fn candidates(&self, key: Digest, world: Digest) -> Result<Vec<Candidate>>;

    /// At most `limit` of the instance keys and answered needs that were saved since then, by their writers' clocks.
    async fn keys_since(&self, time: SystemTime, limit: u32) -> Result<Vec<Digest>>;

    /// Waits for the connections to close. Nothing may be asked afterwards.
    async fn close(&self);
}

pub type SharedStore = Arc<dyn Store>;
