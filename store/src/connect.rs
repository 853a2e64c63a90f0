//! Opens a database and brings its schema up to date. All that differs between Postgres and SQLite is here.

use std::{fs, path::Path, sync::Arc, time::Duration};

use sqlx::{
    Connection, PgConnection, PgPool, SqlSafeStr, SqlitePool,
    migrate::{Migration, MigrationType, Migrator},
    postgres::{PgConnectOptions, PgPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use crate::{Error, Result, SharedStore, sql::SqlStore};

const MIGRATIONS: &[(&str, &str)] = &[("initial", include_str!("../../migrations/0001_initial.sql"))];

/// The tenant of a server that has no tokens.
const DEFAULT_TENANT: &str = "default";

/// How long a query waits for a connection before it fails.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) enum Pool {
    Postgres(PgPool),
    Sqlite(SqlitePool),
}

/// Compiles `$work` once for each kind of database, which keeps it typed where sqlx's `Any` driver would not.
macro_rules! on_either {
    ($pool:expr, $name:ident => $work:expr) => {
        match $pool {
            $crate::connect::Pool::Postgres($name) => $work,
            $crate::connect::Pool::Sqlite($name) => $work,
        }
    };
}
pub(crate) use on_either;

/// Opens `postgres://...` or `sqlite://PATH`. Any number of processes may do so at once.
pub async fn open(url: &str) -> Result<SharedStore> {
    let pool = match url.split_once("://") {
        Some(("postgres" | "postgresql", _)) => Pool::Postgres(open_postgres(url.parse()?).await?),
        Some(("sqlite", path)) if !path.is_empty() => Pool::Sqlite(open_sqlite(Path::new(path)).await?),
        _ => return Err(Error::Scheme),
    };
    Ok(Arc::new(SqlStore { pool, tenant: DEFAULT_TENANT.to_owned() }))
}

fn migrator() -> Migrator {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, &(name, sql))| {
        Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
    });
    Migrator::with_migrations(migrations.collect())
}

async fn open_postgres(options: PgConnectOptions) -> Result<PgPool> {
    // A pool would retry until it timed out, and not say why. The migrator takes an advisory lock.
    let mut connection = PgConnection::connect_with(&options).await?;
    migrator().run(&mut connection).await?;
    connection.close().await?;
    // A connection that was just in use is trusted, which halves the round trips of a lookup.
    let pool = PgPoolOptions::new().acquire_timeout(PATIENCE).min_connections(2).test_before_acquire(false);
    let pool = pool.before_acquire(|connection, state| {
        Box::pin(async move {
            if state.idle_for > Duration::from_secs(1) {
                connection.ping().await?;
            }
            Ok(true)
        })
    });
    Ok(pool.connect_with(options).await?)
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
