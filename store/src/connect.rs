//! Opens a database, and runs each query on it within a time limit.

use std::{path::Path, sync::Arc, time::Duration};

use sqlx::{
    SqlSafeStr, Transaction,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    pool::PoolConnection,
};

use crate::{Error, Result, SharedStore, health::Monitor, postgres::Postgres, sql::SqlStore, sqlite::Sqlite};

const MIGRATIONS: &[(&str, &str)] = &[
    ("initial", include_str!("../../migrations/0001_initial.sql")),
    ("suppliers", include_str!("../../migrations/0002_suppliers.sql")),
];

pub const DEFAULT_QUERY_TIME: Duration = Duration::from_secs(30);

/// How long a query waits for a connection, or for SQLite's write lock.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

/// What a query is for, which decides its connection, its transaction and its time limit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A small read that must not queue behind the others, such as a ping.
    Control,
    Read,
    Write,
    /// A read of all that a tenant has.
    BulkRead,
    BulkWrite,
}

impl Purpose {
    pub(crate) fn writes(self) -> bool {
        matches!(self, Self::Write | Self::BulkWrite)
    }

    pub(crate) fn time_limit(self, usual: Duration) -> Duration {
        if matches!(self, Self::BulkRead | Self::BulkWrite) { 20 * usual } else { usual }
    }
}

/// Control queries have connections of their own, so that a busy pool does not pass for a dead server.
pub(crate) struct Pools<DB: sqlx::Database> {
    work: sqlx::Pool<DB>,
    control: sqlx::Pool<DB>,
}

impl<DB: sqlx::Database> Pools<DB> {
    /// `make` is given the number of connections.
    pub(crate) fn new(make: impl Fn(u32) -> sqlx::Pool<DB>) -> Self {
        Self { work: make(9), control: make(2) }
    }

    /// With `begin`, the connection is in the transaction which that SQL starts.
    pub(crate) async fn lend(&self, purpose: Purpose, begin: Option<impl SqlSafeStr>) -> Result<Lent<DB>> {
        let pool = if purpose == Purpose::Control { &self.control } else { &self.work };
        Ok(match begin {
            Some(begin) => Lent::InTransaction(pool.begin_with(begin).await?),
            None => Lent::Plain(pool.acquire().await?),
        })
    }

    async fn close(&self) {
        tokio::join!(self.work.close(), self.control.close());
    }
}

/// A connection from a pool. Dropping it rolls back its transaction, if it has one.
pub(crate) enum Lent<DB: sqlx::Database> {
    Plain(PoolConnection<DB>),
    InTransaction(Transaction<'static, DB>),
}

impl<DB: sqlx::Database> Lent<DB> {
    pub(crate) fn connection(&mut self) -> &mut DB::Connection {
        match self {
            Self::Plain(connection) => connection,
            Self::InTransaction(transaction) => transaction,
        }
    }

    pub(crate) async fn commit(self) -> Result<()> {
        match self {
            Self::Plain(_) => Ok(()),
            Self::InTransaction(transaction) => Ok(transaction.commit().await?),
        }
    }
}

pub(crate) enum Backend {
    Postgres(Postgres),
    Sqlite(Sqlite),
}

/// The database of all tenants. It is cheap to clone.
#[derive(Clone)]
pub struct Database {
    pub(crate) backend: Arc<Backend>,
    pub(crate) monitor: Arc<Monitor>,
    query_time: Duration,
}

/// Evaluates `$work` with a connection, and gives a `Result` of its value. A write is one transaction. `$work` is
/// compiled once for each kind of database, which keeps it typed where sqlx's `Any` driver would not.
macro_rules! on_either {
    ($database:expr, $purpose:expr, $connection:ident => $work:expr) => {{
        let (database, purpose): (&$crate::Database, $crate::connect::Purpose) = (&$database, $purpose);
        let query = async {
            match &*database.backend {
                $crate::connect::Backend::Postgres(it) => $crate::connect::on_either!(@on it, purpose, $connection, $work),
                $crate::connect::Backend::Sqlite(it) => $crate::connect::on_either!(@on it, purpose, $connection, $work),
            }
        };
        database.run(purpose, Box::pin(query)).await
    }};
    (@on $backend:ident, $purpose:ident, $connection:ident, $work:expr) => {{
        let mut lent = $backend.lend($purpose).await?;
        let $connection = lent.connection();
        let value = $work;
        lent.commit().await.map(|()| value)
    }};
}
pub(crate) use on_either;

impl Database {
    /// Opens `postgres://...` or `sqlite://PATH`. Any number of processes may do so at once.
    pub async fn open(url: &str, query_time: Duration) -> Result<Self> {
        let backend = match url.split_once("://") {
            Some(("postgres" | "postgresql", rest)) => Postgres::open(rest, query_time).await.map(Backend::Postgres),
            Some(("sqlite", path)) if !path.is_empty() => Sqlite::open(Path::new(path)).await.map(Backend::Sqlite),
            _ => Err(Error::Url("a database URL is postgres://... or sqlite://PATH")),
        };
        match backend {
            Err(Error::Migration(MigrateError::VersionMissing(found))) => {
                Err(Error::NewerSchema { found, known: MIGRATIONS.len() })
            }
            backend => Ok(Self { backend: Arc::new(backend?), monitor: Arc::default(), query_time }),
        }
    }

    pub fn store(&self, tenant: &str) -> SharedStore {
        Arc::new(self.view(tenant))
    }

    pub(crate) fn view(&self, tenant: &str) -> SqlStore {
        SqlStore { database: self.clone(), tenant: tenant.to_owned() }
    }

    /// Gives the query up at its time limit, or as soon as the database is found to be down.
    pub(crate) async fn run<T>(&self, purpose: Purpose, query: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = purpose.time_limit(self.query_time);
        let result = tokio::select! {
            biased;
            () = self.monitor.until_down() => Err(Error::Down),
            result = query => result,
            // Postgres has the same limit. It gets the first chance, because it also stops the work.
            () = tokio::time::sleep(limit + Duration::from_secs(1)) => Err(Error::TimedOut(limit)),
        };
        result.inspect_err(|error| self.monitor.note_failure(purpose, error))
    }

    /// Waits for the connections to close. Nothing may be asked afterwards.
    pub async fn close(&self) {
        match &*self.backend {
            Backend::Postgres(postgres) => postgres.route().pools.close().await,
            Backend::Sqlite(sqlite) => sqlite.pools.close().await,
        }
    }
}

/// It takes no lock, so the caller must hold one.
pub(crate) fn migrator() -> Migrator {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, &(name, sql))| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    let mut migrator = Migrator::with_migrations(migrations.collect());
    migrator.set_locking(false);
    migrator
}
