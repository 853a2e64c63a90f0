//! Inserts many rows into several tables in one transaction, with few statements.

use inferry_ir::Digest;
use sqlx::QueryBuilder;

use crate::{
    Packed, Result,
    connect::{Pool, on_either},
};

/// Keeps a statement well under SQLite's 32,766 bound values.
pub(crate) const ROWS_PER_STATEMENT: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Value<'a> {
    Digest(Digest),
    Bytes(&'a [u8]),
    Integer(i64),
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

    pub(crate) fn on_conflict(self, conflict: &'static str) -> Self {
        Self { conflict, ..self }
    }
}

impl Pool {
    pub(crate) async fn insert(&self, tenant: &str, inserts: &[Insert<'_>]) -> Result<()> {
        on_either!(self, pool => {
            let mut transaction = pool.begin().await?;
            for Insert { target, conflict, rows } in inserts {
                for rows in rows.chunks(ROWS_PER_STATEMENT) {
                    let mut query = QueryBuilder::new(format!("INSERT INTO {target} "));
                    query.push_values(rows, |mut bound, row| {
                        bound.push_bind(tenant);
                        for value in row {
                            match *value {
                                Value::Digest(digest) => bound.push_bind(digest.to_string()),
                                Value::Bytes(bytes) => bound.push_bind(bytes),
                                Value::Integer(integer) => bound.push_bind(integer),
                            };
                        }
                    });
                    query.push(" ON CONFLICT ").push(conflict);
                    query.build().persistent(false).execute(&mut *transaction).await?;
                }
            }
            Ok(transaction.commit().await?)
        })
    }
}
