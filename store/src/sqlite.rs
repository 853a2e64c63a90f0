//! SQLite: one file, which holds users' source code and so is made private to its owner.

use std::{
    fs::{self, DirBuilder, OpenOptions, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::Path,
};

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};

use crate::{
    Result,
    connect::{Lent, PATIENCE, Pools, Purpose, migrator},
};

const PRIVATE_FILE: u32 = 0o600;
const PRIVATE_FOLDER: u32 = 0o700;

pub(crate) struct Sqlite {
    pub(crate) pools: Pools<sqlx::Sqlite>,
}

impl Sqlite {
    pub(crate) async fn open(path: &Path) -> Result<Self> {
        if let Some(folder) = path.parent() {
            DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(folder)?;
        }
        let private = || OpenOptions::new().write(true).mode(PRIVATE_FILE).clone();
        // Neither the switch to WAL nor sqlx's migrator waits for another process that does the same.
        let lock = private().create(true).open(path.with_added_extension("lock"))?;
        let _lock =
            tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await.map_err(io::Error::from)??;
        // SQLite gives its other files the permissions of this one.
        except(ErrorKind::AlreadyExists, private().create_new(true).open(path).map(drop))?;
        let options = SqliteConnectOptions::new()
            .filename(path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(PATIENCE);
        let pools = Pools::new(|connections| {
            let pool = SqlitePoolOptions::new().max_connections(connections).acquire_timeout(PATIENCE);
            pool.test_before_acquire(false).connect_lazy_with(options.clone())
        });
        let sqlite = Self { pools };
        migrator().run_direct(None, sqlite.lend(Purpose::Read).await?.connection(), false).await?;
        Ok(sqlite)
    }

    pub(crate) async fn lend(&self, purpose: Purpose) -> Result<Lent<sqlx::Sqlite>> {
        // A transaction that began as a read would fail, and not wait, if another had written in the meantime.
        self.pools.lend(purpose, purpose.writes().then_some("BEGIN IMMEDIATE")).await
    }
}

/// Takes other users' access away from a SQLite file, the files beside it and its folder, as far as they exist.
pub fn make_private(path: &Path) -> io::Result<()> {
    let restrict =
        |path: &Path, mode| except(ErrorKind::NotFound, fs::set_permissions(path, Permissions::from_mode(mode)));
    path.parent().map_or(Ok(()), |folder| restrict(folder, PRIVATE_FOLDER))?;
    ["", "-wal", "-shm", ".lock"].into_iter().try_for_each(|suffix| {
        let mut name = path.as_os_str().to_owned();
        name.push(suffix);
        restrict(name.as_ref(), PRIVATE_FILE)
    })
}

fn except(harmless: ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == harmless { Ok(()) } else { Err(error) })
}
