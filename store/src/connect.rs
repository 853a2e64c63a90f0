//! Opens a database and brings its schema up to date. All that differs between Postgres and SQLite is here.

use std::{
    fs,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU8, Ordering},
    },
    time::Duration,
};

use sqlx::{
    Connection, PgConnection, PgPool, SqlSafeStr, SqlitePool,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    postgres::{PgConnectOptions, PgPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use crate::{Error, Result, SharedStore, sql::SqlStore};

const MIGRATIONS: &[(&str, &str)] = &[("initial", include_str!("../../migrations/0001_initial.sql"))];

/// How long a query waits for a connection before it fails.
const PATIENCE: Duration = Duration::from_secs(10);

/// Postgres is down if it takes longer than this to answer a ping.
const PING_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) enum Pool {
    /// With a connection for pings alone, so that a busy pool does not pass for a dead server.
    Postgres(PgPool, PgPool),
    Sqlite(SqlitePool),
}

/// The database of all tenants. It is cheap to clone.
#[derive(Clone)]
pub struct Database {
    pub(crate) pool: Pool,
    health: Arc<Health>,
}

#[derive(Default)]
struct Health {
    is_down: AtomicBool,
    /// For how many more good pings any connection in the pool may be one that an outage has cut.
    doubt: AtomicU8,
}

/// Compiles `$work` once for each kind of database, which keeps it typed where sqlx's `Any` driver would not.
macro_rules! on_either {
    ($database:expr, $name:ident => $work:expr) => {
        match &$database.pool {
            _ if !$database.is_up() => return Err($crate::Error::Down),
            $crate::connect::Pool::Postgres($name, _) => $work,
            $crate::connect::Pool::Sqlite($name) => $work,
        }
    };
}
pub(crate) use on_either;

impl Database {
    /// Opens `postgres://...` or `sqlite://PATH`. Any number of processes may do so at once.
    pub async fn open(url: &str) -> Result<Self> {
        let health = Arc::<Health>::default();
        let pool = match url.split_once("://") {
            Some(("postgres" | "postgresql", _)) => open_postgres(url.parse()?, health.clone()).await,
            Some(("sqlite", path)) if !path.is_empty() => open_sqlite(Path::new(path)).await.map(Pool::Sqlite),
            _ => Err(Error::Scheme),
        };
        match pool {
            Err(Error::Migration(MigrateError::VersionMissing(found))) => {
                Err(Error::NewerSchema { found, known: MIGRATIONS.len() })
            }
            pool => Ok(Self { pool: pool?, health }),
        }
    }

    pub fn store(&self, tenant: &str) -> SharedStore {
        Arc::new(self.view(tenant))
    }

    pub(crate) fn view(&self, tenant: &str) -> SqlStore {
        SqlStore { database: self.clone(), tenant: tenant.to_owned() }
    }

    /// Finds out whether the database answers. From a failed ping to the next good one, all else fails at once.
    pub async fn ping(&self) -> bool {
        if let Pool::Postgres(_, pool) = &self.pool {
            let ping = tokio::time::timeout(PING_PATIENCE, async { pool.acquire().await?.ping().await });
            let (is_down, doubt) = (!matches!(ping.await, Ok(Ok(()))), &self.health.doubt);
            doubt.store(
                if is_down { u8::MAX } else { doubt.load(Ordering::Relaxed).saturating_sub(1) },
                Ordering::Relaxed,
            );
            self.health.is_down.store(is_down, Ordering::Relaxed);
        }
        self.is_up()
    }

    pub fn is_up(&self) -> bool {
        !self.health.is_down.load(Ordering::Relaxed)
    }

    /// Waits for the connections to close. Nothing may be asked afterwards.
    pub async fn close(&self) {
        match &self.pool {
            Pool::Postgres(pool, pings) => _ = tokio::join!(pool.close(), pings.close()),
            Pool::Sqlite(pool) => pool.close().await,
        }
    }
}

fn migrator() -> Migrator {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, &(name, sql))| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    Migrator::with_migrations(migrations.collect())
}

async fn open_postgres(options: PgConnectOptions, health: Arc<Health>) -> Result<Pool> {
    // A pool would retry until it timed out, and not say why. The migrator takes an advisory lock.
    let mut connection = PgConnection::connect_with(&options).await?;
    migrator().run(&mut connection).await?;
    connection.close().await?;
    // A connection that was just in use is trusted, which halves the round trips of a lookup.
    let pool = PgPoolOptions::new().acquire_timeout(PATIENCE).min_connections(2).test_before_acquire(false);
    let pool = pool.before_acquire(move |connection, state| {
        let is_doubted = health.doubt.load(Ordering::Relaxed) > 0;
        Box::pin(async move {
            if is_doubted || state.idle_for > Duration::from_secs(1) {
                connection.ping().await?;
            }
            Ok(true)
        })
    });
    let pings = PgPoolOptions::new().max_connections(1).acquire_timeout(PING_PATIENCE / 2);
    Ok(Pool::Postgres(pool.connect_with(options.clone()).await?, pings.connect_lazy_with(options)))
}

async fn open_sqlite(path: &Path) -> Result<SqlitePool> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    // Neither the switch to WAL nor sqlx's migrator waits for another process that does the same.
    let lock = fs::File::create(path.with_added_extension("lock"))?;
    let _lock =
        tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await.map_err(std::io::Error::from)??;
    let options = SqliteConnectOptions::new()
        .filename(path)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(PATIENCE);
    let pool = SqlitePoolOptions::new().acquire_timeout(PATIENCE).test_before_acquire(false);
    let pool = pool.connect_with(options).await?;
    migrator().run(&pool).await?;
    Ok(pool)
}
