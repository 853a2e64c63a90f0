//! Purges, and the record of who supplied each hint and answer.

use inferry_ir::Digest;

use crate::{
    Result,
    connect::{Purpose, on_either},
    eviction::instance_removal,
    rows::*,
    sql::{SqlStore, digest, select},
    write::Lock,
};

const NEXT_GENERATION: &str = "
    INSERT INTO generations (tenant, generation) VALUES ($1, 1)
    ON CONFLICT (tenant) DO UPDATE SET generation = generations.generation + 1";

/// `$2` is a token or empty, and `$3` the id after which the page starts.
const SUPPLIED: &str = "
    SELECT hint, token, subject, saved_at, module FROM hints
    WHERE tenant = $1 AND (token = $2 OR $2 = '') AND hint > $3
    UNION ALL SELECT memo_key, token, subject, saved_at, CAST(NULL AS TEXT) FROM memos
    WHERE tenant = $1 AND token <> '' AND (token = $2 OR $2 = '') AND memo_key > $3
    ORDER BY 1 LIMIT $4";

/// A row here vouches for an instance without a look at what it read, which may be a purged answer. Without these rows
/// each instance is checked against its reads again, and only those that need such an answer are lost.
const FORGET_VALIDITIES: &str = "DELETE FROM instance_worlds WHERE tenant = $1";

impl SqlStore {
    pub(crate) async fn fetch_generation(&self) -> Result<u64> {
        let rows: Vec<(i64,)> = select!(Control: self, "SELECT generation FROM generations WHERE tenant = $1");
        Ok(rows.first().map_or(0, |row| row.0 as u64))
    }

    pub(crate) async fn fetch_supplied(&self, token: &str, after: Digest, limit: u32) -> Result<Vec<Supplied>> {
        type Row = (String, String, String, i64, Option<String>);
        let rows: Vec<Row> = select!(BulkRead: self, SUPPLIED, token, after.to_string(), i64::from(limit));
        let supplied = |(id, token, subject, saved_at, module): Row| {
            let (id, module) = (digest(&id)?, module.as_deref().map(digest).transpose()?);
            Ok(Supplied { id, provenance: Provenance { token, subject }, saved_at, module })
        };
        rows.into_iter().map(supplied).collect()
    }

    pub(crate) async fn purge_selected(&self, selection: &Selection) -> Result<Removed> {
        let hints = |condition| format!("DELETE FROM hints WHERE tenant = $1 AND {condition} = $2");
        let answers = |condition| format!("DELETE FROM memos WHERE tenant = $1 AND token <> '' AND {condition} = $2");
        match selection {
            Selection::Context(context) => {
                self.purge_instances("SELECT id FROM code_instances WHERE tenant = $1 AND context = $2", *context).await
            }
            Selection::World(world) => {
                let sql = "SELECT i.id FROM instance_worlds w CROSS JOIN code_instances i
                           WHERE w.tenant = $1 AND w.world = $2 AND i.tenant = $1 AND i.id = w.instance";
                self.purge_instances(sql, *world).await
            }
            Selection::Token(token) => self.purge_supplied(token, Some(hints("token")), Some(answers("token"))).await,
            Selection::Hint(key) => self.purge_supplied(&key.to_string(), Some(hints("hint")), None).await,
            Selection::Answer(need) => self.purge_supplied(&need.to_string(), None, Some(answers("memo_key"))).await,
            Selection::Nothing => self.purge_supplied("", None, None).await,
        }
    }

    async fn purge_instances(&self, sql: &'static str, selected: Digest) -> Result<Removed> {
        let rows: Vec<(String,)> = select!(BulkRead: self, sql, selected.to_string());
        let ids = rows.iter().map(|(id,)| digest(id)).collect::<Result<Vec<_>>>()?;
        let mut statements = instance_removal(&ids, Removal::Purged);
        statements.push(NEXT_GENERATION.to_owned());
        self.write_in_bulk(&statements).await?;
        Ok(Removed { instances: ids.len() as u64, ..Removed::default() })
    }

    /// The lock waits for the saves that have begun. Any later one sees the new generation, and so cannot put back what
    /// it made from a purged answer.
    async fn purge_supplied(&self, selected: &str, hints: Option<String>, answers: Option<String>) -> Result<Removed> {
        let lock = self.database.lock_statement(Lock::Exclusive);
        let others = [answers.as_ref().map(|_| FORGET_VALIDITIES), Some(NEXT_GENERATION)];
        let [hints, memos] = on_either!(self.database, Purpose::BulkWrite, connection => {
            for sql in lock.into_iter().chain(others.into_iter().flatten()).collect::<Vec<_>>() {
                sqlx::query(sql).bind(&self.tenant).execute(&mut *connection).await?;
            }
            let mut counts = [0; 2];
            for (count, sql) in counts.iter_mut().zip([&hints, &answers]) {
                let Some(sql) = sql else { continue };
                let query = sqlx::query(sqlx::AssertSqlSafe(sql.as_str())).bind(&self.tenant).bind(selected);
                *count = query.execute(&mut *connection).await?.rows_affected();
            }
            counts
        })?;
        Ok(Removed { hints, memos, ..Removed::default() })
    }
}
