//! Postgres: finds the host that takes writes, and works out whether a pooler such as PgBouncer is in between.
//!
//! A pooler in transaction mode gives each transaction any of its server connections, so nothing may be left in a
//! session: no setting, lock or prepared statement. On a direct connection those save three round trips in four.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::RwLock;
use sqlx::{
    AssertSqlSafe, Connection, PgConnection, Row,
    postgres::{PgConnectOptions, PgPoolOptions},
};

use crate::{
    Error, Result,
    connect::{Lent, PATIENCE, Pools, Purpose, migrator},
};

/// A process that freezes in a transaction loses its locks after this long.
const IDLE_IN_TRANSACTION: Duration = Duration::from_secs(20);

/// The SQLSTATE with which PgBouncer refuses a startup parameter.
const PROTOCOL_VIOLATION: &str = "08P01";

pub(crate) struct Postgres {
    /// One for each host.
    urls: Vec<String>,
    query_time: Duration,
    route: RwLock<Arc<Route>>,
}

/// The connections to one host. After any trouble they are all replaced, since each may be dead or on a standby.
pub(crate) struct Route {
    pub(crate) pools: Pools<sqlx::Postgres>,
    has_pooler: bool,
}

/// A host that has answered.
struct Reached {
    options: PgConnectOptions,
    connection: PgConnection,
    has_pooler: bool,
    is_read_only: bool,
}

impl Postgres {
    /// `url` is without its scheme.
    pub(crate) async fn open(url: &str, query_time: Duration) -> Result<Self> {
        let urls = url_of_each_host(url)?;
        let mut reached = reach_primary(&urls, query_time, PATIENCE).await?;
        if reached.is_read_only {
            return Err(Error::ReadOnly);
        }
        let begin = "BEGIN; SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock(hashtext('inferry'), 0)";
        let mut transaction = reached.connection.begin_with(begin).await?;
        migrator().run_direct(None, &mut *transaction, false).await?;
        transaction.commit().await?;
        Ok(Self { urls, query_time, route: RwLock::new(reached.into_route().await) })
    }

    pub(crate) fn route(&self) -> Arc<Route> {
        self.route.read().clone()
    }

    pub(crate) async fn lend(&self, purpose: Purpose) -> Result<Lent<sqlx::Postgres>> {
        let (route, limit) = (self.route(), purpose.time_limit(self.query_time));
        let needs_settings = route.has_pooler || limit != self.query_time;
        let begin = (needs_settings || purpose.writes()).then(|| {
            let settings = time_limits(limit).into_iter().filter(|_| needs_settings);
            AssertSqlSafe(
                settings.fold("BEGIN".to_owned(), |sql, (name, it)| format!("{sql}; SET LOCAL {name} = {it}")),
            )
        });
        route.pools.lend(purpose, begin).await
    }

    /// Whether a connection of the pool answers, and could write.
    pub(crate) async fn ping(&self) -> Result<bool> {
        let mut lent = self.lend(Purpose::Control).await?;
        let (is_read_only, _) = read_settings(lent.connection()).await?;
        lent.commit().await.map(|()| !is_read_only)
    }

    /// Starts afresh with the best host that answers in time, and says whether that takes writes.
    pub(crate) async fn reconnect(&self, patience: Duration) -> Result<bool> {
        let reached = reach_primary(&self.urls, self.query_time, patience).await?;
        let (is_writable, route) = (!reached.is_read_only, reached.into_route().await);
        *self.route.write() = route;
        Ok(is_writable)
    }
}

impl Reached {
    async fn into_route(self) -> Arc<Route> {
        _ = self.connection.close().await;
        let pools = Pools::new(|connections| {
            // A connection that was just in use is trusted, which halves the round trips of a lookup.
            let pool = PgPoolOptions::new().max_connections(connections).acquire_timeout(PATIENCE);
            let pool = pool.test_before_acquire(false).before_acquire(|connection, state| {
                Box::pin(async move {
                    if state.idle_for > Duration::from_secs(2) {
                        connection.ping().await?;
                    }
                    Ok(true)
                })
            });
            pool.connect_lazy_with(self.options.clone())
        });
        Arc::new(Route { pools, has_pooler: self.has_pooler })
    }
}

/// Settings, in milliseconds.
fn time_limits(query: Duration) -> [(&'static str, u128); 2] {
    [("statement_timeout", query), ("idle_in_transaction_session_timeout", IDLE_IN_TRANSACTION)]
        .map(|(name, time)| (name, time.as_millis()))
}

/// Whether the session is read-only, and whether its time limit came from the startup message.
async fn read_settings(connection: &mut PgConnection) -> Result<(bool, bool)> {
    let sql = "SELECT current_setting('transaction_read_only') = 'on', source = 'client'
               FROM pg_settings WHERE name = 'statement_timeout'";
    let row = sqlx::raw_sql(sql).fetch_one(connection).await?;
    Ok((row.try_get(0)?, row.try_get(1)?))
}

/// The first host to answer that takes writes, or else any that answers.
async fn reach_primary(urls: &[String], query_time: Duration, patience: Duration) -> Result<Reached> {
    let attempts = urls.iter().map(|url| tokio::time::timeout(patience, reach(url, query_time)));
    let (mut attempts, mut best) = (FuturesUnordered::from_iter(attempts), Err(Error::Down));
    while let Some(attempt) = attempts.next().await {
        match attempt {
            Ok(Ok(reached)) if !reached.is_read_only => return Ok(reached),
            Ok(result) if best.is_err() => best = result,
            _ => {}
        }
    }
    best
}

/// A pooler shows itself by refusing the settings in the startup message, or by not passing them on.
async fn reach(url: &str, query_time: Duration) -> Result<Reached> {
    let plain = url.parse::<PgConnectOptions>()?.extra_float_digits(None);
    let options = plain.clone().options(time_limits(query_time));
    match PgConnection::connect_with(&options).await {
        Ok(mut connection) => match read_settings(&mut connection).await? {
            (is_read_only, true) => return Ok(Reached { options, connection, has_pooler: false, is_read_only }),
            _ => connection.close().await?,
        },
        Err(sqlx::Error::Database(error)) if error.code().is_some_and(|code| code == PROTOCOL_VIOLATION) => {}
        Err(error) => return Err(error.into()),
    }
    let options = plain.statement_cache_capacity(0);
    let mut connection = PgConnection::connect_with(&options).await?;
    let (is_read_only, _) = read_settings(&mut connection).await?;
    Ok(Reached { options, connection, has_pooler: true, is_read_only })
}

/// Splits libpq's `user@first:5432,second:5432/name`, which sqlx does not read.
fn url_of_each_host(url: &str) -> Result<Vec<String>> {
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let (authority, path) = url.split_at(url.find('/').unwrap_or(url.len()));
    let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let mut parameters = Vec::new();
    for parameter in query.split_terminator('&') {
        match parameter.split_once('=') {
            Some(("target_session_attrs", "any" | "read-write" | "primary")) => {}
            Some(("target_session_attrs", _)) => {
                return Err(Error::Url("Inferry writes, so `target_session_attrs` must be `read-write` or left out"));
            }
            Some(("host" | "hostaddr" | "port", list)) if list.contains(',') => {
                return Err(Error::Url("list several hosts as in postgres://USER@FIRST:5432,SECOND:5432/NAME"));
            }
            _ => parameters.push(parameter),
        }
    }
    let query = parameters.join("&");
    Ok(hosts.split(',').map(|host| format!("postgres://{user}{host}{path}?{query}")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_the_rest_of_the_url() {
        let urls = url_of_each_host("me:a,b@one:1,[::1]:2/name?target_session_attrs=read-write&sslmode=require");
        let expected = ["one:1", "[::1]:2"].map(|host| format!("postgres://me:a,b@{host}/name?sslmode=require"));
        assert_eq!(urls.unwrap(), expected);
        assert_eq!(url_of_each_host("/name?host=/run").unwrap(), ["postgres:///name?host=/run"]);
        for url in ["one/name?target_session_attrs=standby", "/name?host=one,two"] {
            assert!(matches!(url_of_each_host(url), Err(Error::Url(_))), "{url}");
        }
    }
}
