//! The store's queries, in SQL that Postgres and SQLite both take. `$1` is always the tenant.

use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use inferry_ir::Digest;

use crate::{
    Error, Result, Store,
    connect::{Database, Purpose, on_either},
    rows::*,
    write::{Change, for_lists},
};

/// The ids of the world `$2` and its ancestors, as far as `$3` steps. A subquery makes each step one probe of the
/// index, where a join may be planned as a scan. `CROSS JOIN` fixes the order of tables for SQLite, here and elsewhere.
macro_rules! with_lineage {
    ($query:literal) => {
        concat!(
            "WITH RECURSIVE lineage (id, steps) AS (
                SELECT CAST($2 AS TEXT), 1
                UNION ALL
                SELECT (SELECT w.parent FROM worlds w WHERE w.tenant = $1 AND w.id = l.id), l.steps + 1
                FROM lineage l WHERE l.id IS NOT NULL AND l.steps < $3
            ) ",
            $query
        )
    };
}

const LINEAGE: &str = with_lineage!(
    "SELECT w.id, w.parent, w.module, w.age FROM lineage l CROSS JOIN worlds w
     WHERE w.tenant = $1 AND w.id = l.id ORDER BY l.steps"
);

const CODE_ON_THE_WAY: &str = with_lineage!(
    "SELECT code FROM code_instances WHERE tenant = $1 AND id IN (
        SELECT w.instance FROM lineage l CROSS JOIN instance_worlds w
        WHERE w.tenant = $1 AND w.world = l.id AND w.context = $4
     ) ORDER BY used_at DESC LIMIT $5"
);

const FIND_MODULES: &str = "
    SELECT digest, digest FROM modules WHERE tenant = $1 AND digest IN ({list}) AND damaged = 0
    UNION ALL SELECT h.hint, h.module FROM hints h CROSS JOIN modules m
    WHERE h.tenant = $1 AND h.hint IN ({list}) AND m.tenant = $1 AND m.digest = h.module AND m.damaged = 0";

macro_rules! refs_where {
    ($condition:literal) => {
        concat!(
            "SELECT r.name, w.id, w.parent, w.module, w.age FROM refs r CROSS JOIN worlds w
             WHERE r.tenant = $1 AND w.tenant = $1 AND w.id = r.world",
            $condition
        )
    };
}

const KEYS_SINCE: &str = "
    SELECT cache_key FROM code_instances WHERE tenant = $1 AND saved_at >= $2
    UNION ALL SELECT memo_key FROM memos WHERE tenant = $1 AND saved_at >= $2
    LIMIT $3";

const INSTANCE: &str = "
    SELECT cache_key, method_instance, context, specialization, first_world, compiler, code
    FROM code_instances WHERE tenant = $1 AND id = $2";

const RELATIVES: &str = "
    SELECT cache_key, method_instance, context, compiler FROM code_instances
    WHERE tenant = $1 AND specialization = $2 ORDER BY saved_at DESC LIMIT 1000";

const CONTEXTS: &str =
    "SELECT context, COUNT(*) FROM code_instances WHERE tenant = $1 GROUP BY context ORDER BY 2 DESC, 1 LIMIT 100";

pub(crate) struct SqlStore {
    pub(crate) database: Database,
    pub(crate) tenant: String,
}

/// Fetches all rows of a query, binding the tenant and then the arguments. It may start with a [`Purpose`].
macro_rules! select {
    ($purpose:ident: $store:expr, $sql:expr $(, $argument:expr)*) => {
        $crate::connect::on_either!($store.database, $crate::connect::Purpose::$purpose, connection => {
            sqlx::query_as($sql).bind(&$store.tenant)$(.bind($argument))*.fetch_all(connection).await?
        })?
    };
    ($($rest:tt)*) => { $crate::sql::select!(Read: $($rest)*) };
}
pub(crate) use select;

/// The same, for a query with digests in place of `{list}`.
macro_rules! select_among {
    ($store:expr, $sql:expr, $digests:expr $(, $argument:expr)*) => {{
        let mut rows = Vec::new();
        for sql in $crate::write::for_lists($sql, $digests) {
            rows.append(&mut $crate::sql::select!($store, sqlx::AssertSqlSafe(sql) $(, $argument)*));
        }
        rows
    }};
}
pub(crate) use select_among;

pub(crate) fn digest(hex: &str) -> Result<Digest> {
    hex.parse().map_err(|_| Error::Damaged(hex.to_owned()))
}

pub(crate) fn milliseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as i64)
}

/// In milliseconds since 1970.
pub fn now() -> i64 {
    milliseconds(SystemTime::now())
}

fn world_row(id: &str, parent: Option<&str>, module: &str, age: i64) -> Result<WorldRow> {
    let parent = parent.map_or(Ok(Digest::default()), digest)?;
    Ok(WorldRow { id: digest(id)?, parent, module: digest(module)?, age: age as u32 })
}

fn instance_key(key: &str, method_instance: &str, context: &str) -> Result<InstanceKey> {
    Ok(InstanceKey { digest: digest(key)?, method_instance: digest(method_instance)?, context: digest(context)? })
}

impl SqlStore {
    async fn write(&self, statements: &[String]) -> Result<()> {
        self.database.apply(&self.tenant, Purpose::Write, Change { statements, ..Change::default() }).await
    }

    pub(crate) async fn write_in_bulk(&self, statements: &[String]) -> Result<()> {
        self.database.apply(&self.tenant, Purpose::BulkWrite, Change { statements, ..Change::default() }).await
    }
}

#[async_trait]
impl Store for SqlStore {
    async fn upload(&self, upload: &Upload) -> Result<()> {
        self.save_upload(upload).await
    }

    async fn size_of_new_part(&self, upload: &Upload) -> Result<u64> {
        self.measure_new_part(upload).await
    }

    async fn size_of_uploads(&self) -> Result<u64> {
        self.measure_uploads().await
    }

    async fn find_modules(&self, keys: &[Digest]) -> Result<Vec<(Digest, Digest)>> {
        let rows: Vec<(String, String)> = select_among!(self, FIND_MODULES, keys);
        rows.iter().map(|(key, module)| Ok((digest(key)?, digest(module)?))).collect()
    }

    async fn modules(&self, digests: &[Digest]) -> Result<Vec<(Digest, Packed)>> {
        let sql = "SELECT digest, content FROM modules WHERE tenant = $1 AND digest IN ({list})";
        let rows: Vec<(String, Vec<u8>)> = select_among!(self, sql, digests);
        rows.into_iter().map(|(key, content)| Ok((digest(&key)?, Packed(content)))).collect()
    }

    async fn mark_damaged(&self, module: Digest) -> Result<()> {
        let sql = "UPDATE modules SET damaged = 1 WHERE tenant = $1 AND digest IN ({list})";
        self.write(&for_lists(sql, &[module])).await
    }

    async fn lineage(&self, world: Digest, limit: u32) -> Result<Vec<WorldRow>> {
        let rows: Vec<(String, Option<String>, String, i64)> =
            select!(self, LINEAGE, world.to_string(), i64::from(limit));
        rows.iter().map(|(id, parent, module, age)| world_row(id, parent.as_deref(), module, *age)).collect()
    }

    async fn last_used_worlds(&self, limit: u32) -> Result<Vec<WorldRow>> {
        let sql =
            "SELECT id, parent, module, age FROM worlds WHERE tenant = $1 ORDER BY used_at DESC, age DESC LIMIT $2";
        let rows: Vec<(String, Option<String>, String, i64)> = select!(self, sql, i64::from(limit));
        rows.iter().map(|(id, parent, module, age)| world_row(id, parent.as_deref(), module, *age)).collect()
    }

    async fn refs(&self, name: Option<&str>) -> Result<Vec<RefRow>> {
        let mut rows: Vec<(String, String, Option<String>, String, i64)> = match name {
            Some(name) => select!(self, refs_where!(" AND r.name = $2"), name),
            None => select!(self, refs_where!("")),
        };
        // Postgres would sort by its locale.
        rows.sort_unstable();
        let row = |(name, id, parent, module, age): (String, String, Option<String>, String, i64)| {
            Ok(RefRow { name, world: world_row(&id, parent.as_deref(), &module, age)? })
        };
        rows.into_iter().map(row).collect()
    }

    async fn swap_ref(&self, name: &str, old: Option<Digest>, new: Option<Digest>) -> Result<bool> {
        let sql = match (old, new) {
            (None, None) => return Ok(self.refs(Some(name)).await?.is_empty()),
            (None, Some(_)) => "INSERT INTO refs (tenant, name, world) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            (Some(_), None) => "DELETE FROM refs WHERE tenant = $1 AND name = $2 AND world = $3",
            (Some(_), Some(_)) => "UPDATE refs SET world = $4 WHERE tenant = $1 AND name = $2 AND world = $3",
        };
        on_either!(self.database, Purpose::Write, connection => {
            let query = sqlx::query(sql).bind(&self.tenant).bind(name);
            let query = old.into_iter().chain(new).fold(query, |query, world| query.bind(world.to_string()));
            query.execute(connection).await?.rows_affected() == 1
        })
    }

    async fn save(&self, findings: &Findings) -> Result<()> {
        self.save_findings(findings).await
    }

    async fn memos(&self, keys: &[Digest]) -> Result<Vec<(Digest, Option<Packed>)>> {
        let sql = "SELECT memo_key, content, seal FROM memos WHERE tenant = $1 AND memo_key IN ({list})";
        let rows: Vec<(String, Vec<u8>, String)> = select_among!(self, sql, keys);
        let memo = |(key, content, seal): (String, Vec<u8>, String)| {
            let key = digest(&key)?;
            Ok((key, Some(Packed(content)).filter(|content| content.seal(key).to_string() == seal)))
        };
        rows.into_iter().map(memo).collect()
    }

    async fn instance(&self, id: Digest) -> Result<Option<InstanceRow>> {
        let mut rows: Vec<(String, String, String, String, String, String, Vec<u8>)> =
            select!(self, INSTANCE, id.to_string());
        let Some((key, instance, context, specialization, world, compiler, code)) = rows.pop() else { return Ok(None) };
        let (key, specialization) = (instance_key(&key, &instance, &context)?, digest(&specialization)?);
        Ok(Some(InstanceRow { id, key, specialization, first_world: digest(&world)?, compiler, code: Packed(code) }))
    }

    async fn known_instances(&self, world: Digest, limit: u32) -> Result<Vec<Candidate>> {
        self.fetch_known(world, limit).await
    }

    async fn known_among(&self, world: Digest, keys: &[Digest]) -> Result<Vec<Candidate>> {
        self.fetch_known_among(world, keys).await
    }

    async fn candidates(&self, key: Digest, world: Digest, others: u32) -> Result<Vec<Candidate>> {
        self.fetch_candidates(key, world, others).await
    }

    async fn code_on_the_way_to(&self, world: Digest, context: Digest, limit: u32) -> Result<Vec<Packed>> {
        let (world, steps) = (world.to_string(), i64::from(u32::MAX));
        let rows: Vec<(Vec<u8>,)> =
            select!(self, CODE_ON_THE_WAY, &world, steps, context.to_string(), i64::from(limit));
        Ok(rows.into_iter().map(|(code,)| Packed(code)).collect())
    }

    async fn last_used_code(&self, context: Digest, limit: u32) -> Result<Vec<Packed>> {
        let sql = "SELECT code FROM code_instances WHERE tenant = $1 AND context = $2 ORDER BY used_at DESC LIMIT $3";
        let rows: Vec<(Vec<u8>,)> = select!(self, sql, context.to_string(), i64::from(limit));
        Ok(rows.into_iter().map(|(code,)| Packed(code)).collect())
    }

    async fn relatives(&self, specialization: Digest) -> Result<Vec<Relative>> {
        let rows: Vec<(String, String, String, String)> = select!(self, RELATIVES, specialization.to_string());
        let relative = |(key, instance, context, compiler): (String, String, String, String)| {
            Ok(Relative { key: instance_key(&key, &instance, &context)?, compiler })
        };
        rows.into_iter().map(relative).collect()
    }

    async fn removals(&self, key: Digest) -> Result<Vec<(Digest, Removal)>> {
        let sql = "SELECT instance, cause FROM removals WHERE tenant = $1 AND cache_key = $2 ORDER BY removed_at DESC";
        let rows: Vec<(String, String)> = select!(self, sql, key.to_string());
        let cause = |name: &str| Removal::ALL.into_iter().find(|it| it.name() == name).unwrap_or(Removal::Evicted);
        rows.iter().map(|(id, name)| Ok((digest(id)?, cause(name)))).collect()
    }

    async fn keys_since(&self, time: SystemTime, limit: u32) -> Result<Vec<Digest>> {
        let rows: Vec<(String,)> = match milliseconds(time) {
            0 => select!(BulkRead: self, KEYS_SINCE, 0_i64, i64::from(limit)),
            since => select!(self, KEYS_SINCE, since, i64::from(limit)),
        };
        rows.iter().map(|(key,)| digest(key)).collect()
    }

    async fn touch(&self, uses: &Uses) -> Result<()> {
        let tables = [
            ("worlds", "id", &uses.worlds),
            ("memos", "memo_key", &uses.memos),
            ("code_instances", "id", &uses.instances),
        ];
        let statements = tables.into_iter().flat_map(|(table, key, ids)| {
            for_lists(&format!("UPDATE {table} SET used_at = {} WHERE tenant = $1 AND {key} IN ({{list}})", now()), ids)
        });
        self.write(&statements.collect::<Vec<_>>()).await
    }

    async fn usage(&self) -> Result<Usage> {
        self.measure().await
    }

    async fn contexts(&self) -> Result<Vec<(Digest, u64)>> {
        let rows: Vec<(String, i64)> = select!(BulkRead: self, CONTEXTS);
        rows.iter().map(|(context, count)| Ok((digest(context)?, *count as u64))).collect()
    }

    async fn evict(&self, eviction: Eviction) -> Result<Removed> {
        self.evict_oldest(eviction).await
    }

    async fn purge(&self, selection: &Selection) -> Result<Removed> {
        self.purge_selected(selection).await
    }

    async fn generation(&self) -> Result<u64> {
        self.fetch_generation().await
    }

    async fn supplied(&self, token: &str, after: Digest, limit: u32) -> Result<Vec<Supplied>> {
        self.fetch_supplied(token, after, limit).await
    }
}
