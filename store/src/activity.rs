//! The dashboard's history: rows of a few kinds, in order of time. The caller keeps them bounded.

use inferry_ir::Digest;

use crate::{
    Database, Packed, Result,
    connect::{Purpose, on_either},
    sql::select,
    write::{Insert, Value},
};

pub struct ActivityRow {
    pub id: Digest,
    pub kind: &'static str,
    pub at: i64,
    pub content: Packed,
}

impl Database {
    /// A row replaces the one with its id.
    pub async fn save_activity(&self, tenant: &str, rows: &[ActivityRow]) -> Result<()> {
        let rows =
            rows.iter().map(|it| vec![it.id.into(), Value::Text(it.kind), Value::Integer(it.at), (&it.content).into()]);
        let insert = Insert::new("activity (tenant, id, kind, at, content)", rows)
            .on_conflict("(id, tenant) DO UPDATE SET at = excluded.at, content = excluded.content");
        self.insert(tenant, insert).await
    }

    /// Newest first.
    pub async fn activity_since(&self, tenant: &str, kind: &str, since: i64, limit: u32) -> Result<Vec<Packed>> {
        let sql = "SELECT content FROM activity WHERE tenant = $1 AND kind = $2 AND at >= $3 ORDER BY at DESC LIMIT $4";
        let view = self.view(tenant);
        let rows: Vec<(Vec<u8>,)> = select!(view, sql, kind, since, i64::from(limit));
        Ok(rows.into_iter().map(|(content,)| Packed(content)).collect())
    }

    pub async fn activity(&self, tenant: &str, kind: &str, id: Digest) -> Result<Option<Packed>> {
        let (sql, view) =
            ("SELECT content FROM activity WHERE tenant = $1 AND kind = $2 AND id = $3", self.view(tenant));
        let mut rows: Vec<(Vec<u8>,)> = select!(view, sql, kind, id.to_string());
        Ok(rows.pop().map(|(content,)| Packed(content)))
    }

    /// Removes the rows of a kind that are older than `before`, or than its latest `kept`.
    pub async fn trim_activity(&self, tenant: &str, kind: &str, before: i64, kept: u32) -> Result<()> {
        let sql = "DELETE FROM activity WHERE tenant = $1 AND kind = $2 AND (at < $3 OR at < (
            SELECT at FROM activity WHERE tenant = $1 AND kind = $2 ORDER BY at DESC LIMIT 1 OFFSET $4))";
        on_either!(self, Purpose::Write, connection => {
            sqlx::query(sql).bind(tenant).bind(kind).bind(before).bind(i64::from(kept)).execute(connection).await?;
        })
    }
}
