//! Saves instances with the grounds on which they hold, and finds them again. The grounds are sealed here, because a
//! reader can check code against its id, but not whether a row that vouches for it is what was written.

use inferry_ir::Digest;

use crate::{
    Error, Result,
    connect::Purpose,
    eviction::instance_removal,
    rows::*,
    sql::{SqlStore, digest, now, select, select_among},
    write::{Change, Insert, Lock, Value, for_lists},
};

const KNOWN: &str = "
    SELECT i.id, w.cache_key, i.code, w.world, w.seal, w.first_age, CAST(NULL AS BYTEA), i.saved_at
    FROM instance_worlds w CROSS JOIN code_instances i
    WHERE w.tenant = $1 AND w.world = $2 AND i.tenant = $1 AND i.id = w.instance
    LIMIT $3";

/// Each subquery is one probe of the index. A join reads all of the world's rows until Postgres has analysed the tables.
const KNOWN_AMONG: &str = "
    SELECT i.id, i.cache_key, i.code, CAST($2 AS TEXT),
        (SELECT seal FROM instance_worlds WHERE tenant = $1 AND world = $2 AND cache_key = i.cache_key),
        (SELECT first_age FROM instance_worlds WHERE tenant = $1 AND world = $2 AND cache_key = i.cache_key),
        CAST(NULL AS BYTEA), i.saved_at
    FROM code_instances i WHERE i.tenant = $1 AND i.cache_key IN ({list})
        AND i.id = (SELECT instance FROM instance_worlds WHERE tenant = $1 AND world = $2 AND cache_key = i.cache_key)";

const CANDIDATES: &str = "
    WITH known AS (
        SELECT i.id, i.cache_key, i.code, w.world, w.seal, w.first_age, i.saved_at
        FROM instance_worlds w CROSS JOIN code_instances i
        WHERE w.tenant = $1 AND w.cache_key = $2 AND w.world = $3 AND i.tenant = $1 AND i.id = w.instance
    ), latest AS (
        SELECT i.id, i.cache_key, i.code, r.world, r.seal, r.reads, r.saved_at
        FROM code_instances i CROSS JOIN instance_reads r
        WHERE i.tenant = $1 AND i.cache_key = $2 AND r.tenant = $1 AND r.instance = i.id
            AND NOT EXISTS (SELECT 1 FROM known)
        ORDER BY r.saved_at DESC LIMIT $4
    )
    SELECT id, cache_key, code, world, seal, CAST(0 AS BIGINT), reads, saved_at FROM latest
    UNION ALL SELECT id, cache_key, code, world, seal, first_age, NULL, saved_at FROM known
    ORDER BY 8 DESC";

/// The instance, its key and code; the world, seal and first age of its grounds; any reads; when it was saved.
type Row = (String, String, Vec<u8>, String, String, i64, Option<Vec<u8>>, i64);

fn candidate((id, key, code, world, seal, first_age, reads, _): Row) -> Result<Candidate> {
    let (id, world, first_age) = (digest(&id)?, digest(&world)?, first_age as u32);
    let (expected, grounds) = match reads.map(Packed) {
        Some(reads) => (reads.seal(id), Grounds::Reads { reads, world }),
        None => (validity_seal(id, world, first_age), Grounds::Known { first_age }),
    };
    let grounds = if expected.to_string() == seal { grounds } else { Grounds::Damaged };
    Ok(Candidate { id, key: digest(&key)?, code: Packed(code), grounds })
}

impl SqlStore {
    pub(crate) async fn fetch_known(&self, world: Digest, limit: u32) -> Result<Vec<Candidate>> {
        let rows: Vec<Row> = select!(self, KNOWN, world.to_string(), i64::from(limit));
        rows.into_iter().map(candidate).collect()
    }

    pub(crate) async fn fetch_known_among(&self, world: Digest, keys: &[Digest]) -> Result<Vec<Candidate>> {
        let rows: Vec<Row> = select_among!(self, KNOWN_AMONG, keys, world.to_string());
        rows.into_iter().map(candidate).collect()
    }

    pub(crate) async fn fetch_candidates(&self, key: Digest, world: Digest, others: u32) -> Result<Vec<Candidate>> {
        let rows: Vec<Row> = select!(self, CANDIDATES, key.to_string(), world.to_string(), i64::from(others));
        rows.into_iter().map(candidate).collect()
    }

    pub(crate) async fn save_findings(&self, findings: &Findings) -> Result<()> {
        let mut removals = instance_removal(&findings.damaged_instances, Removal::Damaged);
        removals
            .extend(for_lists("DELETE FROM memos WHERE tenant = $1 AND memo_key IN ({list})", &findings.damaged_memos));
        let saved_at = now();
        let now = Value::Integer(saved_at);
        let memos = findings.memos.iter().map(|MemoRow { key, content, provenance }| {
            let [token, subject] = [&provenance.token, &provenance.subject].map(|text| Value::Text(text));
            vec![(*key).into(), content.into(), content.seal(*key).into(), now, now, token, subject]
        });
        let instances = findings.instances.iter().map(|row| {
            let InstanceRow { id, key, specialization, first_world, ref compiler, ref code } = *row;
            let digests = [id, key.digest, key.method_instance, key.context, specialization, first_world];
            digests.map(Value::from).into_iter().chain([Value::Text(compiler), code.into(), now, now]).collect()
        });
        // Explanations tell by the time which of two compiles came first, so a batch must keep its order.
        let times = saved_at - findings.reads.len() as i64 + 1..;
        let reads = findings.reads.iter().zip(times).map(|(&ReadsRow { instance, world, ref reads }, time)| {
            vec![instance.into(), reads.seal(instance).into(), reads.into(), world.into(), Value::Integer(time)]
        });
        let validities = findings.validities.iter().map(|&Validity { instance, key, world, first_age, age }| {
            let seal = validity_seal(instance, world, first_age);
            let digests = [instance, key.digest, key.method_instance, key.context, world, seal].map(Value::from);
            digests.into_iter().chain([first_age.into(), age.into()]).collect()
        });
        let inserts = [
            Insert::new("memos (tenant, memo_key, content, seal, saved_at, used_at, token, subject)", memos),
            Insert::new(
                "code_instances (tenant, id, cache_key, method_instance, context, specialization, first_world, compiler,
                 code, saved_at, used_at)",
                instances,
            ),
            Insert::new("instance_reads (tenant, instance, seal, reads, world, saved_at)", reads),
            Insert::new(
                "instance_worlds (tenant, instance, cache_key, method_instance, context, world, seal, first_age, age)",
                validities,
            ),
        ];
        let vetoes = &[format!(
            "SELECT 'purged' WHERE COALESCE((SELECT generation FROM generations WHERE tenant = $1), 0) <> {}",
            findings.generation
        )];
        let change = Change { lock: Some(Lock::Shared), statements: &removals, inserts: &inserts, vetoes };
        match self.database.apply(&self.tenant, Purpose::Write, change).await {
            Err(Error::Vetoed(_)) => Ok(()),
            result => result,
        }
    }
}
