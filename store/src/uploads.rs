//! Saves modules, hints and worlds, and measures what they take.

use std::collections::HashSet;

use inferry_ir::Digest;

use crate::{
    Error, Result,
    connect::Purpose,
    rows::*,
    sql::{SqlStore, digest, now, select_among},
    write::{Change, Insert, ROWS_PER_STATEMENT, Value},
};

const PRESENT: &str = "
    SELECT digest FROM modules WHERE tenant = $1 AND digest IN ({list})
    UNION ALL SELECT hint FROM hints WHERE tenant = $1 AND hint IN ({list})
    UNION ALL SELECT id FROM worlds WHERE tenant = $1 AND id IN ({list})";

/// Queries for a hint that names another module than it was just sent with.
fn hint_conflicts(hints: &[HintRow]) -> Vec<String> {
    let pairs = hints.iter().flat_map(|it| [it.key, it.shared_key].map(|key| format!("('{key}', '{}')", it.module)));
    let query = |pairs: &[String]| {
        format!(
            "WITH sent (hint, module) AS (VALUES {}) SELECT h.hint FROM sent CROSS JOIN hints h
             WHERE h.tenant = $1 AND h.hint = sent.hint AND h.module <> sent.module",
            pairs.join(", ")
        )
    };
    pairs.collect::<Vec<_>>().chunks(ROWS_PER_STATEMENT).map(query).collect()
}

impl SqlStore {
    pub(crate) async fn save_upload(&self, upload: &Upload) -> Result<()> {
        let now = Value::Integer(now());
        let modules = upload.modules.iter().map(|(digest, content)| vec![(*digest).into(), content.into()]);
        let hints = upload.hints.iter().map(|HintRow { key, module, provenance, .. }| {
            vec![(*key).into(), (*module).into(), Value::Text(&provenance.token), Value::Text(&provenance.subject), now]
        });
        let worlds = upload.worlds.iter().map(|&WorldRow { id, parent, module, age }| {
            vec![id.into(), Value::Reference((age > 1).then_some(parent)), module.into(), age.into(), now]
        });
        let inserts = [
            Insert::new("modules (tenant, digest, content)", modules).on_conflict(
                "(digest, tenant) DO UPDATE SET content = excluded.content, damaged = 0 WHERE modules.damaged = 1",
            ),
            Insert::new("hints (tenant, hint, module, token, subject, saved_at)", hints),
            Insert::new("worlds (tenant, id, parent, module, age, used_at)", worlds).on_conflict(
                "(id, tenant) DO UPDATE
                 SET used_at = excluded.used_at, parent = excluded.parent, module = excluded.module, age = excluded.age",
            ),
        ];
        let change = Change { inserts: &inserts, vetoes: &hint_conflicts(&upload.hints), ..Change::default() };
        match self.database.apply(&self.tenant, Purpose::Write, change).await {
            Err(Error::Vetoed(key)) => Err(Error::HintTaken(digest(&key)?)),
            result => result,
        }
    }

    pub(crate) async fn measure_new_part(&self, upload: &Upload) -> Result<u64> {
        let keys: Vec<Digest> = upload.rows().map(|(key, _)| key).collect();
        let rows: Vec<(String,)> = select_among!(self, PRESENT, &keys);
        let mut present = rows.iter().map(|(key,)| digest(key)).collect::<Result<HashSet<_>>>()?;
        Ok(upload.rows().filter(|&(key, _)| present.insert(key)).map(|(_, bytes)| bytes).sum())
    }
}
