//! The store's queries, in SQL that Postgres and SQLite both take. `$1` is always the tenant.

use std::{
    collections::BTreeMap,
    time::{SystemTime, UNIX_EPOCH},
};

use async_trait::async_trait;
use inferry_ir::Digest;
use sqlx::AssertSqlSafe;

use crate::{
    Candidate, Error, Findings, InstanceKey, InstanceRow, Packed, Result, Store, Upload, Validity, WorldRow,
    connect::{Pool, on_either},
    insert::{Insert, ROWS_PER_STATEMENT, Value},
};

// A subquery makes each step one probe of the index, where a join may be planned as a scan.
// `CROSS JOIN` fixes the order of the tables for SQLite, here and below.
const LINEAGE: &str = "
    WITH RECURSIVE lineage (id) AS (
        SELECT CAST($2 AS TEXT)
        UNION ALL
        SELECT (SELECT w.parent FROM worlds w WHERE w.tenant = $1 AND w.id = l.id) FROM lineage l WHERE l.id IS NOT NULL
    )
    SELECT w.id, w.parent, w.module, w.age FROM lineage l CROSS JOIN worlds w
    WHERE w.tenant = $1 AND w.id = l.id ORDER BY w.age DESC";

const KNOWN_INSTANCES: &str = "
    SELECT w.cache_key, i.id, i.code FROM instance_worlds w CROSS JOIN code_instances i
    WHERE w.tenant = $1 AND w.world = $2 AND i.tenant = $1 AND i.id = w.instance
    LIMIT $3";

const CANDIDATES: &str = "
    WITH known AS (
        SELECT i.id, i.code FROM instance_worlds w CROSS JOIN code_instances i
        WHERE w.tenant = $1 AND w.cache_key = $2 AND w.world = $3 AND i.tenant = $1 AND i.id = w.instance
    ), latest AS (
        SELECT i.id, i.code, r.reads FROM code_instances i CROSS JOIN instance_reads r
        WHERE i.tenant = $1 AND i.cache_key = $2 AND r.tenant = $1 AND r.instance = i.id
            AND NOT EXISTS (SELECT 1 FROM known)
        ORDER BY r.saved_at DESC LIMIT 32
    )
    SELECT id, code, reads FROM latest UNION ALL SELECT id, code, NULL FROM known";

const KEYS_SINCE: &str = "
    SELECT cache_key FROM code_instances WHERE tenant = $1 AND saved_at >= $2
    UNION ALL SELECT need FROM answers WHERE tenant = $1 AND saved_at >= $2
    LIMIT $3";

const INSTANCE: &str =
    "SELECT cache_key, method_instance, context, first_world, code FROM code_instances WHERE tenant = $1 AND id = $2";

pub(crate) struct SqlStore {
    pub(crate) pool: Pool,
    pub(crate) tenant: String,
}

/// Fetches all rows of a query, binding the tenant and then the arguments.
macro_rules! select {
    ($store:expr, $sql:expr $(, $argument:expr)*) => {
        on_either!(&$store.pool, pool => {
            sqlx::query_as($sql).bind(&$store.tenant)$(.bind($argument))*.fetch_all(pool).await?
        })
    };
}

fn digest(hex: &str) -> Result<Digest> {
    hex.parse().map_err(|_| Error::Damaged(hex.to_owned()))
}

fn milliseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as i64)
}

impl SqlStore {
    async fn content(&self, sql: &'static str, key: Digest) -> Result<Option<Packed>> {
        let mut rows: Vec<(Vec<u8>,)> = select!(self, sql, key.to_string());
        Ok(rows.pop().map(|(content,)| Packed(content)))
    }
}

#[async_trait]
impl Store for SqlStore {
    async fn ping(&self) -> Result<()> {
        let _: Vec<(String,)> = select!(self, "SELECT id FROM worlds WHERE tenant = $1 LIMIT 1");
        Ok(())
    }

    async fn upload(&self, upload: &Upload) -> Result<()> {
        let modules = upload.modules.iter().map(|(digest, content)| vec![(*digest).into(), content.into()]);
        // Postgres refuses to update a row twice in one statement.
        let hints: BTreeMap<Digest, Digest> = upload.hints.iter().copied().collect();
        let hints = hints.into_iter().map(|(hint, module)| vec![hint.into(), module.into()]);
        let worlds = upload.worlds.iter().map(|w| vec![w.id.into(), w.parent.into(), w.module.into(), w.age.into()]);
        let inserts = [
            Insert::new("modules (tenant, digest, content)", modules),
            Insert::new("hints (tenant, hint, module)", hints)
                .on_conflict("(hint, tenant) DO UPDATE SET module = excluded.module"),
            Insert::new("worlds (tenant, id, parent, module, age)", worlds),
        ];
        self.pool.insert(&self.tenant, &inserts).await
    }

    async fn find_modules(&self, keys: &[Digest]) -> Result<Vec<(Digest, Digest)>> {
        let mut found = Vec::new();
        for keys in keys.chunks(ROWS_PER_STATEMENT) {
            // A digest prints as hexadecimal digits, so it needs no escaping.
            let list = keys.iter().map(|key| format!("'{key}'")).collect::<Vec<_>>().join(", ");
            let sql = format!(
                "SELECT digest, digest FROM modules WHERE tenant = $1 AND digest IN ({list})
                 UNION ALL SELECT hint, module FROM hints WHERE tenant = $1 AND hint IN ({list})"
            );
            let rows: Vec<(String, String)> = select!(self, AssertSqlSafe(sql));
            for (key, module) in rows {
                found.push((digest(&key)?, digest(&module)?));
            }
        }
        Ok(found)
    }

    async fn module(&self, digest: Digest) -> Result<Option<Packed>> {
        self.content("SELECT content FROM modules WHERE tenant = $1 AND digest = $2", digest).await
    }

    async fn has_world(&self, world: Digest) -> Result<bool> {
        let rows: Vec<(i64,)> =
            select!(self, "SELECT age FROM worlds WHERE tenant = $1 AND id = $2", world.to_string());
        Ok(!rows.is_empty())
    }

    async fn lineage(&self, world: Digest) -> Result<Vec<WorldRow>> {
        let rows: Vec<(String, String, String, i64)> = select!(self, LINEAGE, world.to_string());
        let worlds = rows.iter().map(|(id, parent, module, age)| {
            Ok(WorldRow { id: digest(id)?, parent: digest(parent)?, module: digest(module)?, age: *age as u32 })
        });
        worlds.collect()
    }

    async fn save(&self, findings: &Findings) -> Result<()> {
        let now = Value::Integer(milliseconds(SystemTime::now()));
        let answers = findings.answers.iter().map(|(need, content)| vec![(*need).into(), content.into(), now]);
        let instances = findings.instances.iter().map(|InstanceRow { id, key, first_world, code }| {
            let digests = [*id, key.digest, key.method_instance, key.context, *first_world].map(Value::from);
            digests.into_iter().chain([code.into(), now]).collect()
        });
        let reads = findings.reads.iter();
        let reads = reads.map(|(id, reads)| vec![(*id).into(), Digest::of(&reads.0).into(), reads.into(), now]);
        let validities = findings.validities.iter().map(|&Validity { instance, key, world, age }| {
            let digests = [instance, key.digest, key.method_instance, key.context, world].map(Value::from);
            digests.into_iter().chain([age.into()]).collect()
        });
        let inserts = [
            Insert::new("answers (tenant, need, content, saved_at)", answers),
            Insert::new(
                "code_instances (tenant, id, cache_key, method_instance, context, first_world, code, saved_at)",
                instances,
            ),
            Insert::new("instance_reads (tenant, instance, digest, reads, saved_at)", reads),
            Insert::new(
                "instance_worlds (tenant, instance, cache_key, method_instance, context, world, age)",
                validities,
            ),
        ];
        self.pool.insert(&self.tenant, &inserts).await
    }

    async fn answer(&self, need: Digest) -> Result<Option<Packed>> {
        self.content("SELECT content FROM answers WHERE tenant = $1 AND need = $2", need).await
    }

    async fn instance(&self, id: Digest) -> Result<Option<InstanceRow>> {
        let mut rows: Vec<(String, String, String, String, Vec<u8>)> = select!(self, INSTANCE, id.to_string());
        let Some((key, instance, context, world, code)) = rows.pop() else { return Ok(None) };
        let key =
            InstanceKey { digest: digest(&key)?, method_instance: digest(&instance)?, context: digest(&context)? };
        Ok(Some(InstanceRow { id, key, first_world: digest(&world)?, code: Packed(code) }))
    }

    async fn known_instances(&self, world: Digest, limit: u32) -> Result<Vec<(Digest, Candidate)>> {
        let rows: Vec<(String, String, Vec<u8>)> = select!(self, KNOWN_INSTANCES, world.to_string(), i64::from(limit));
        let rows = rows.into_iter();
        rows.map(|(key, id, code)| Ok((digest(&key)?, Candidate { id: digest(&id)?, code: Packed(code), reads: None })))
            .collect()
    }

    async fn candidates(&self, key: Digest, world: Digest) -> Result<Vec<Candidate>> {
        let rows: Vec<(String, Vec<u8>, Option<Vec<u8>>)> =
            select!(self, CANDIDATES, key.to_string(), world.to_string());
        let rows = rows.into_iter();
        rows.map(|(id, code, reads)| Ok(Candidate { id: digest(&id)?, code: Packed(code), reads: reads.map(Packed) }))
            .collect()
    }

    async fn keys_since(&self, time: SystemTime, limit: u32) -> Result<Vec<Digest>> {
        let rows: Vec<(String,)> = select!(self, KEYS_SINCE, milliseconds(time), i64::from(limit));
        rows.iter().map(|(key,)| digest(key)).collect()
    }

    async fn close(&self) {
        on_either!(&self.pool, pool => pool.close().await);
    }
}
