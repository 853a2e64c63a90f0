//! Whether the database answers and takes writes. A ping cannot show that a disk is full, so a write that fails for
//! such a cause counts too, until a trial write succeeds.

use std::{fmt, time::Duration};

use tokio::{sync::watch, time::timeout};

use crate::{
    Database, Error, Result,
    connect::{Backend, Purpose, on_either},
};

/// Postgres is down if it answers neither a ping nor, after that, a new connection in time.
const PING_TIME: Duration = Duration::from_secs(2);
const CONNECT_TIME: Duration = Duration::from_secs(3);

/// More than is likely to fit in the free space of a file that cannot grow.
const TRIAL_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Health {
    #[default]
    Up,
    /// It answers reads. With the reason that writes fail.
    Unwritable(String),
    /// Every query fails at once.
    Down,
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Up => write!(f, "the database is up"),
            Self::Unwritable(cause) => write!(f, "the database takes no writes: {cause}"),
            Self::Down => write!(f, "the database does not answer"),
        }
    }
}

#[derive(Default)]
pub(crate) struct Monitor(watch::Sender<Health>);

impl Monitor {
    pub(crate) async fn until_down(&self) {
        _ = self.0.subscribe().wait_for(|health| *health == Health::Down).await;
    }

    pub(crate) fn note_failure(&self, purpose: Purpose, error: &Error) {
        if purpose.writes() && prevents_any_write(error) {
            self.0.send_if_modified(|health| {
                let is_news = *health == Health::Up;
                if is_news {
                    *health = Health::Unwritable(error.to_string());
                }
                is_news
            });
        }
    }
}

fn prevents_any_write(error: &Error) -> bool {
    let Error::Database(sqlx::Error::Database(error)) = error else { return false };
    let code = error.code().unwrap_or_default();
    if error.try_downcast_ref::<sqlx::sqlite::SqliteError>().is_some() {
        // READONLY, IOERR, FULL and CANTOPEN. The higher bits only refine them.
        code.parse().is_ok_and(|code: u32| matches!(code & 0xff, 8 | 10 | 13 | 14))
    } else {
        // A read-only transaction, a lack of privilege, a full disk, an I/O error.
        matches!(&*code, "25006" | "42501" | "53100" | "58030")
    }
}

impl Database {
    /// As of the last check, or of a write that has failed since.
    pub fn health(&self) -> Health {
        self.monitor.0.borrow().clone()
    }

    /// A server calls this about once a second, from one task. It is also what recovers from an outage or a failover.
    pub async fn check_health(&self) -> Health {
        let before = self.health();
        let health = match &*self.backend {
            Backend::Postgres(postgres) => {
                if before == Health::Up && matches!(timeout(PING_TIME, postgres.ping()).await, Ok(Ok(true))) {
                    return self.health();
                }
                match postgres.reconnect(CONNECT_TIME).await {
                    Err(_) => Health::Down,
                    Ok(false) => Health::Unwritable(Error::ReadOnly.to_string()),
                    Ok(true) if matches!(before, Health::Unwritable(_)) => self.try_writing().await,
                    Ok(true) => Health::Up,
                }
            }
            Backend::Sqlite(_) if before == Health::Up => return before,
            Backend::Sqlite(_) => self.try_writing().await,
        };
        self.monitor.0.send_replace(health.clone());
        health
    }

    async fn try_writing(&self) -> Health {
        match timeout(CONNECT_TIME, self.write_and_delete()).await.unwrap_or(Err(Error::TimedOut(CONNECT_TIME))) {
            Ok(()) => Health::Up,
            Err(error) => Health::Unwritable(error.to_string()),
        }
    }

    async fn write_and_delete(&self) -> Result<()> {
        // Postgres would compress anything regular to nearly nothing.
        let content: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(TRIAL_BYTES).collect();
        let insert = "INSERT INTO trial_writes (content) VALUES ($1)";
        on_either!(self, Purpose::Write, it => _ = sqlx::query(insert).bind(&content).execute(it).await?)?;
        on_either!(self, Purpose::Write, it => _ = sqlx::query("DELETE FROM trial_writes").execute(it).await?)
    }
}
