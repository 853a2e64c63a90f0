//! Writes many rows of several tables in one transaction, with few statements.

use inferry_ir::Digest;
use sqlx::{AssertSqlSafe, QueryBuilder};

use crate::{
    Error, Packed, Result,
    connect::{Backend, Database, Purpose, on_either},
};

/// Keeps a statement well under SQLite's 32,766 bound values.
pub(crate) const ROWS_PER_STATEMENT: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Value<'a> {
    Digest(Digest),
    /// A digest or NULL.
    Reference(Option<Digest>),
    Text(&'a str),
    Bytes(&'a [u8]),
    Integer(i64),
    OptionalInteger(Option<i64>),
}

impl From<Digest> for Value<'_> {
    fn from(digest: Digest) -> Self {
        Self::Digest(digest)
    }
}

impl<'a> From<&'a Packed> for Value<'a> {
    fn from(packed: &'a Packed) -> Self {
        Self::Bytes(&packed.0)
    }
}

impl From<u32> for Value<'_> {
    fn from(number: u32) -> Self {
        Self::Integer(number.into())
    }
}

pub(crate) struct Insert<'a> {
    /// The table and its columns, of which the first is the tenant.
    target: &'static str,
    conflict: &'static str,
    rows: Vec<Vec<Value<'a>>>,
}

impl<'a> Insert<'a> {
    /// Rows that are already there are left as they are.
    pub(crate) fn new(target: &'static str, rows: impl Iterator<Item = Vec<Value<'a>>>) -> Self {
        let mut rows: Vec<_> = rows.collect();
        // Transactions that take their rows in one order cannot deadlock.
        rows.sort_unstable();
        Self { target, conflict: "DO NOTHING", rows }
    }

    /// The first value must be the key. Postgres refuses to update a row twice in one statement.
    pub(crate) fn on_conflict(mut self, conflict: &'static str) -> Self {
        self.rows.dedup_by_key(|row| row[0]);
        Self { conflict, ..self }
    }
}

/// `sql` for each share of `digests`, with the share in place of `{list}`. A digest needs no escaping.
pub(crate) fn for_lists(sql: &str, digests: &[Digest]) -> Vec<String> {
    let mut digests = digests.to_vec();
    digests.sort_unstable();
    let list = |share: &[Digest]| share.iter().map(|digest| format!("'{digest}'")).collect::<Vec<_>>().join(", ");
    digests.chunks(ROWS_PER_STATEMENT).map(|share| sql.replace("{list}", &list(share))).collect()
}

/// A tenant's lock, which lasts to the end of the transaction. A purge excludes the saving of findings.
#[derive(Clone, Copy)]
pub(crate) enum Lock {
    Shared,
    Exclusive,
}

/// One transaction, in the order of these fields. The one parameter of all its SQL is the tenant.
#[derive(Default)]
pub(crate) struct Change<'a> {
    pub(crate) lock: Option<Lock>,
    pub(crate) statements: &'a [String],
    pub(crate) inserts: &'a [Insert<'a>],
    /// Queries of one column of text. If any gives a row, nothing is changed, and the error has that text.
    pub(crate) vetoes: &'a [String],
}

impl Database {
    /// SQLite needs none, since it has one writer at a time.
    pub(crate) fn lock_statement(&self, lock: Lock) -> Option<&'static str> {
        matches!(*self.backend, Backend::Postgres(_)).then_some(match lock {
            Lock::Shared => "SELECT pg_advisory_xact_lock_shared(hashtext($1), 1)",
            Lock::Exclusive => "SELECT pg_advisory_xact_lock(hashtext($1), 1)",
        })
    }

    pub(crate) async fn insert(&self, tenant: &str, insert: Insert<'_>) -> Result<()> {
        self.apply(tenant, Purpose::Write, Change { inserts: &[insert], ..Change::default() }).await
    }

    pub(crate) async fn apply(&self, tenant: &str, purpose: Purpose, change: Change<'_>) -> Result<()> {
        let Change { lock, statements, inserts, vetoes } = change;
        let lock = lock.and_then(|lock| self.lock_statement(lock));
        let statements: Vec<&str> = lock.into_iter().chain(statements.iter().map(String::as_str)).collect();
        on_either!(self, purpose, connection => {
            for &statement in &statements {
                let query = sqlx::query(AssertSqlSafe(statement)).bind(tenant);
                query.persistent(false).execute(&mut *connection).await?;
            }
            for Insert { target, conflict, rows } in inserts {
                for rows in rows.chunks(ROWS_PER_STATEMENT) {
                    let mut query = QueryBuilder::new(format!("INSERT INTO {target} "));
                    query.push_values(rows, |mut bound, row| {
                        bound.push_bind(tenant);
                        for value in row {
                            match *value {
                                Value::Digest(digest) => bound.push_bind(digest.to_string()),
                                Value::Reference(digest) => bound.push_bind(digest.map(|it| it.to_string())),
                                Value::Text(text) => bound.push_bind(text),
                                Value::Bytes(bytes) => bound.push_bind(bytes),
                                Value::Integer(integer) => bound.push_bind(integer),
                                Value::OptionalInteger(integer) => bound.push_bind(integer),
                            };
                        }
                    });
                    query.push(" ON CONFLICT ").push(conflict);
                    query.build().persistent(false).execute(&mut *connection).await?;
                }
            }
            for veto in vetoes {
                let query = sqlx::query_scalar(AssertSqlSafe(veto.as_str())).bind(tenant).persistent(false);
                if let Some(row) = query.fetch_all(&mut *connection).await?.pop() {
                    return Err(Error::Vetoed(row));
                }
            }
        })
    }
}
