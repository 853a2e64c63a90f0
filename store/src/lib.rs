//! Where modules, worlds and code instances are kept: one trait, with Postgres and SQLite behind it.
//!
//! The store reads none of the bytes that it keeps. A write is durable when it returns, and happens whole or not at
//! all. Writing what is already there changes nothing, so any write can be retried and replicas need no coordination.

mod activity;
mod connect;
mod discard;
mod eviction;
mod health;
mod instances;
mod postgres;
mod purge;
mod rows;
mod sql;
mod sqlite;
mod tokens;
mod uploads;
mod write;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use inferry_ir::Digest;

pub use activity::ActivityRow;
pub use connect::{DEFAULT_QUERY_TIME, Database};
pub use discard::Discard;
pub use health::Health;
pub use rows::*;
pub use sql::now;
pub use sqlite::make_private;
pub use tokens::TokenRow;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Url(&'static str),
    #[error(transparent)]
    Database(sqlx::Error),
    #[error("it does not answer")]
    Down,
    #[error("it is read-only; if it is a standby, add the primary to the hosts in the URL")]
    ReadOnly,
    #[error("a query took longer than {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("its schema has version {found}, and this Inferry knows only up to version {known}; upgrade Inferry")]
    NewerSchema { found: i64, known: usize },
    #[error(transparent)]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the database holds {0:?} where a digest belongs")]
    Damaged(String),
    /// Either a write names something that has been collected, or a collection met something that was just named.
    #[error("a row refers to one that is not there")]
    Dangling,
    /// With the key under which it does.
    #[error("a hint already names another module")]
    HintTaken(Digest),
    #[error("a write was rolled back because of {0}")]
    Vetoed(String),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        let dangles = error.as_database_error().is_some_and(|error| error.is_foreign_key_violation());
        if dangles { Self::Dangling } else { Self::Database(error) }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// One tenant's view of the database.
#[async_trait]
pub trait Store: Send + Sync {
    /// It also counts as a use of the worlds, and mends the modules. A hint keeps its first module and supplier.
    async fn upload(&self, upload: &Upload) -> Result<()>;

    /// The size of those of its rows that are not yet stored.
    async fn size_of_new_part(&self, upload: &Upload) -> Result<u64>;

    /// The size of all modules, hints, worlds and refs.
    async fn size_of_uploads(&self) -> Result<u64>;

    /// Each of `keys` that is the digest of an undamaged module or of its hint, with the module's digest.
    async fn find_modules(&self, keys: &[Digest]) -> Result<Vec<(Digest, Digest)>>;

    /// Those of the modules that the store has, in any order.
    async fn modules(&self, digests: &[Digest]) -> Result<Vec<(Digest, Packed)>>;

    async fn mark_damaged(&self, module: Digest) -> Result<()>;

    /// The world and then its ancestors, without the root, and at most `limit` of them. Empty if it is unknown.
    async fn lineage(&self, world: Digest, limit: u32) -> Result<Vec<WorldRow>>;

    /// Latest first.
    async fn last_used_worlds(&self, limit: u32) -> Result<Vec<WorldRow>>;

    /// All refs, or the one with this name.
    async fn refs(&self, name: Option<&str>) -> Result<Vec<RefRow>>;

    /// Sets a ref if it names `old` now, and says whether it did. `None` stands for there being no such ref.
    async fn swap_ref(&self, name: &str, old: Option<Digest>, new: Option<Digest>) -> Result<bool>;

    async fn save(&self, findings: &Findings) -> Result<()>;

    /// Those of the memos that the store has, in any order. One that does not match its seal has no content.
    async fn memos(&self, keys: &[Digest]) -> Result<Vec<(Digest, Option<Packed>)>>;

    async fn instance(&self, id: Digest) -> Result<Option<InstanceRow>>;

    /// At most `limit` of the instances that are known to hold in `world`.
    async fn known_instances(&self, world: Digest, limit: u32) -> Result<Vec<Candidate>>;

    /// Those under these keys.
    async fn known_among(&self, world: Digest, keys: &[Digest]) -> Result<Vec<Candidate>>;

    /// The instance under `key` that is known to hold in `world`, or else the latest `others` that might, newest first.
    async fn candidates(&self, key: Digest, world: Digest, others: u32) -> Result<Vec<Candidate>>;

    /// The code of at most `limit` instances of a context that are known to hold in `world` or an ancestor.
    async fn code_on_the_way_to(&self, world: Digest, context: Digest, limit: u32) -> Result<Vec<Packed>>;

    /// The code of the instances of a context that were last used, in any world.
    async fn last_used_code(&self, context: Digest, limit: u32) -> Result<Vec<Packed>>;

    /// The latest instances with this specialization, newest first.
    async fn relatives(&self, specialization: Digest) -> Result<Vec<Relative>>;

    /// The instances under `key` whose removal is still on record, newest first.
    async fn removals(&self, key: Digest) -> Result<Vec<(Digest, Removal)>>;

    /// At most `limit` of the keys of instances and memos that were saved since then, by their writers' clocks.
    async fn keys_since(&self, time: SystemTime, limit: u32) -> Result<Vec<Digest>>;

    async fn touch(&self, uses: &Uses) -> Result<()>;

    async fn usage(&self) -> Result<Usage>;

    /// The contexts that have the most instances, with how many.
    async fn contexts(&self) -> Result<Vec<(Digest, u64)>>;

    /// One call may stop short of what was asked. It has done all that it can when it removes nothing.
    async fn evict(&self, eviction: Eviction) -> Result<Removed>;

    /// It also moves the generation on.
    async fn purge(&self, selection: &Selection) -> Result<Removed>;

    /// How many purges there have been.
    async fn generation(&self) -> Result<u64>;

    /// The hints and answers that a token supplied, or that any did if it is empty, in the order of their ids.
    async fn supplied(&self, token: &str, after: Digest, limit: u32) -> Result<Vec<Supplied>>;
}

pub type SharedStore = Arc<dyn Store>;
