//! Measures the store and takes things out of it. Instances, memos and worlds share one order of last use.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use inferry_ir::Digest;
use sqlx::AssertSqlSafe;

use crate::{
    Result,
    rows::*,
    sql::{SqlStore, digest, milliseconds, now, select},
    write::for_lists,
};

/// Each table, with its column of content if it has one. Those of uploads come first.
const TABLES: [(&str, Option<&str>); 9] = [
    ("modules", Some("content")),
    ("worlds", None),
    ("refs", None),
    ("hints", None),
    ("code_instances", Some("code")),
    ("memos", Some("content")),
    ("instance_reads", Some("reads")),
    ("instance_worlds", None),
    ("removals", None),
];

const UPLOAD_TABLES: usize = 4;

/// How many instances, and how many memos, one eviction looks at.
const MOST_AT_ONCE: i64 = 20_000;

/// `$2` is the cost of a row, and `$3` the latest use.
const OLDEST_INSTANCES: &str = "
    SELECT i.id, i.used_at, CAST(i.size + $2
        + (SELECT COALESCE(SUM(LENGTH(r.reads) + $2), 0) FROM instance_reads r WHERE r.tenant = $1 AND r.instance = i.id)
        + (SELECT COUNT(*) * $2 FROM instance_worlds w WHERE w.tenant = $1 AND w.instance = i.id) AS BIGINT)
    FROM (
        SELECT id, used_at, LENGTH(code) AS size FROM code_instances WHERE tenant = $1 AND used_at <= $3
        ORDER BY used_at LIMIT $4
    ) i";

const OLDEST_MEMOS: &str = "
    SELECT memo_key, used_at, LENGTH(content) + $2 FROM memos WHERE tenant = $1 AND used_at <= $3
    ORDER BY used_at LIMIT $4";

const WORLDS: &str = "
    SELECT w.id, w.parent, w.module, w.age, w.used_at, CAST(LENGTH(m.content) AS BIGINT),
        (SELECT COUNT(*) FROM refs r WHERE r.tenant = $1 AND r.world = w.id)
    FROM worlds w CROSS JOIN modules m WHERE w.tenant = $1 AND m.tenant = $1 AND m.digest = w.module
    ORDER BY w.age DESC";

const ORPHANS: [&str; 2] = [
    "DELETE FROM instance_worlds WHERE tenant = $1 AND (
        NOT EXISTS (SELECT 1 FROM worlds w WHERE w.tenant = $1 AND w.id = instance_worlds.world)
        OR NOT EXISTS (SELECT 1 FROM code_instances i WHERE i.tenant = $1 AND i.id = instance_worlds.instance))",
    "DELETE FROM modules WHERE tenant = $1
        AND NOT EXISTS (SELECT 1 FROM worlds w WHERE w.tenant = $1 AND w.module = modules.digest)",
];

/// In this order among those last used at the same time, so that a world goes after its descendants.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Instance,
    Memo,
    World { age: Reverse<i64> },
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Victim {
    used_at: i64,
    kind: Kind,
    id: Digest,
    bytes: u64,
}

/// The statements that remove instances and put that on record.
pub(crate) fn instance_removal(ids: &[Digest], cause: Removal) -> Vec<String> {
    let record = format!(
        "INSERT INTO removals (tenant, instance, cache_key, cause, removed_at)
         SELECT tenant, id, cache_key, '{}', {} FROM code_instances WHERE tenant = $1 AND id IN ({{list}})
         ON CONFLICT (instance, tenant) DO UPDATE SET cause = excluded.cause, removed_at = excluded.removed_at",
        cause.name(),
        now()
    );
    let statements = [
        &record,
        "DELETE FROM code_instances WHERE tenant = $1 AND id IN ({list})",
        "DELETE FROM instance_worlds WHERE tenant = $1 AND instance IN ({list})",
    ];
    statements.into_iter().flat_map(|sql| for_lists(sql, ids)).collect()
}

impl SqlStore {
    /// The number of rows in each table, and the size of them all.
    async fn measure_tables(&self, tables: &[(&str, Option<&str>)]) -> Result<(Vec<u64>, u64)> {
        let parts = tables.iter().enumerate().map(|(index, (table, content))| {
            let bytes = content.map_or("0".to_owned(), |column| format!("COALESCE(SUM(LENGTH({column})), 0)"));
            format!("SELECT COUNT(*), CAST({bytes} AS BIGINT), {index} FROM {table} WHERE tenant = $1")
        });
        let sql = parts.collect::<Vec<_>>().join(" UNION ALL ") + " ORDER BY 3";
        let rows: Vec<(i64, i64, i32)> = select!(BulkRead: self, AssertSqlSafe(sql));
        let bytes = rows.iter().map(|&(count, bytes, _)| count as u64 * ROW_BYTES + bytes as u64).sum();
        Ok((rows.iter().map(|row| row.0 as u64).collect(), bytes))
    }

    pub(crate) async fn measure_uploads(&self) -> Result<u64> {
        Ok(self.measure_tables(&TABLES[..UPLOAD_TABLES]).await?.1)
    }

    pub(crate) async fn measure(&self) -> Result<Usage> {
        let (counts, bytes) = self.measure_tables(&TABLES).await?;
        let [modules, worlds, refs, _, instances, memos] = std::array::from_fn(|index| counts[index]);
        Ok(Usage { bytes, modules, worlds, refs, instances, memos })
    }

    pub(crate) async fn evict_oldest(&self, eviction: Eviction) -> Result<Removed> {
        let (mut used_by, mut victims) = (milliseconds(eviction.used_by), Vec::new());
        let kinds: &[_] =
            if eviction.only_worlds { &[] } else { &[(Kind::Instance, OLDEST_INSTANCES), (Kind::Memo, OLDEST_MEMOS)] };
        for &(kind, sql) in kinds {
            let rows: Vec<(String, i64, i64)> = select!(BulkRead: self, sql, ROW_BYTES as i64, used_by, MOST_AT_ONCE);
            // Nothing may go ahead of the older rows that were left unread.
            if rows.len() as i64 == MOST_AT_ONCE {
                used_by = rows.iter().map(|row| row.1).max().unwrap_or(used_by);
            }
            for (id, used_at, bytes) in rows {
                victims.push(Victim { used_at, kind, id: digest(&id)?, bytes: bytes as u64 });
            }
        }
        let worlds_used_by = milliseconds(eviction.worlds_used_by);
        victims.extend(self.unnamed_worlds(eviction.keep).await?.into_iter().filter(|it| it.used_at <= worlds_used_by));
        victims.retain(|victim| victim.used_at <= used_by);
        victims.sort_unstable();

        let (mut freed, [mut instances, mut memos, mut worlds]) = (0, [const { Vec::new() }; 3]);
        for Victim { kind, id, bytes, .. } in victims {
            if freed >= eviction.bytes {
                break;
            }
            freed += bytes;
            match kind {
                Kind::Instance => instances.push(id),
                Kind::Memo => memos.push(id),
                Kind::World { .. } => worlds.push(id),
            }
        }
        let idle = format!("DELETE FROM worlds WHERE tenant = $1 AND used_at <= {worlds_used_by} AND id IN ({{list}})");
        let mut statements = for_lists(&idle, &worlds);
        statements.extend(for_lists("DELETE FROM memos WHERE tenant = $1 AND memo_key IN ({list})", &memos));
        statements.extend(instance_removal(&instances, eviction.cause));
        statements.extend(ORPHANS.map(str::to_owned));
        statements.push(format!(
            "DELETE FROM removals WHERE tenant = $1 AND instance IN (
                SELECT instance FROM removals WHERE tenant = $1 ORDER BY removed_at DESC LIMIT {} OFFSET {})",
            i64::MAX / 2,
            eviction.records
        ));
        self.write_in_bulk(&statements).await?;
        let [instances, memos, worlds] = [instances, memos, worlds].map(|ids| ids.len() as u64);
        Ok(Removed { instances, memos, worlds, hints: 0 })
    }

    /// The worlds that no ref needs. Each counts as used when a descendant last was, and a module's size goes to the
    /// world that would be the last to have it.
    async fn unnamed_worlds(&self, keep: Digest) -> Result<Vec<Victim>> {
        const NAMED: i64 = i64::MAX;
        type Row = (String, Option<String>, String, i64, i64, i64, i64);
        let rows: Vec<Row> = select!(BulkRead: self, WORLDS);
        let (mut inherited, mut worlds) = (HashMap::<&str, i64>::new(), Vec::new());
        for (hex, parent, module, age, used_at, size, refs) in &rows {
            let id = digest(hex)?;
            let own = if *refs > 0 || id == keep { NAMED } else { *used_at };
            let used_at = inherited.remove(hex.as_str()).map_or(own, |below| own.max(below));
            if let Some(parent) = parent {
                inherited.entry(parent).and_modify(|other| *other = used_at.max(*other)).or_insert(used_at);
            }
            worlds.push((
                Victim { used_at, kind: Kind::World { age: Reverse(*age) }, id, bytes: ROW_BYTES },
                module,
                size,
            ));
        }
        worlds.sort_unstable();
        let mut credited = HashSet::new();
        for (world, module, size) in worlds.iter_mut().rev() {
            world.bytes += if credited.insert(*module) { **size as u64 + ROW_BYTES } else { 0 };
        }
        Ok(worlds.into_iter().map(|it| it.0).filter(|world| world.used_at != NAMED).collect())
    }
}
