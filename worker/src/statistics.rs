//! What an operator asks of the cache: its figures, and that it forget something.

use std::time::{Duration, SystemTime};

use inferry_proto::v1::{self, CacheOutcome, purge_request::Selection as Wanted};
use inferry_store::{Removal, Removed, Selection, Usage};

use crate::{
    Call, Reason, Tenant,
    error::{Result, parse_digest},
};

impl Tenant {
    pub async fn get_statistics(&self, _: v1::GetStatisticsRequest, _: Call) -> Result<v1::GetStatisticsResponse> {
        let (ledger, metrics) = (&self.state.ledger, &self.state.ledger.metrics);
        ledger.flush().await?;
        let Usage { bytes, modules, worlds, refs, instances, memos } = ledger.store.usage().await?;
        let contexts = ledger.store.contexts().await?.into_iter();
        let contexts =
            contexts.map(|(context, instances)| v1::ContextUsage { context: context.to_string(), instances });
        Ok(v1::GetStatisticsResponse {
            stored_bytes: bytes,
            cap_bytes: ledger.upkeep.cap,
            modules,
            worlds,
            refs,
            instances,
            memos,
            contexts: contexts.collect(),
            served_from_memory: metrics.served_from(CacheOutcome::Memory),
            served_from_database: metrics.served_from(CacheOutcome::Database),
            compiled: metrics.served_from(CacheOutcome::Compiled),
            inferred: metrics.counts.instances_inferred.get(),
            carried_over: metrics.counts.instances_carried_over.get(),
            evicted: metrics.counts.instances_evicted.get(),
            worlds_collected: metrics.counts.worlds_collected.get(),
            damaged: metrics.counts.damaged_rows.get(),
            audited: metrics.counts.instances_audited.get(),
            audit_differences: metrics.counts.audit_differences.get(),
            audit_reports: self.state.audit.reports(),
        })
    }

    pub async fn purge(&self, request: v1::PurgeRequest, _: Call) -> Result<v1::PurgeResponse> {
        let ledger = &self.state.ledger;
        ledger.flush().await?;
        let Removed { instances, memos, worlds } = match request.selection {
            Some(Wanted::Context(digest)) => {
                ledger.store.purge(Selection::Context(parse_digest(&digest, "a context's digest")?)).await?
            }
            Some(Wanted::World(name)) => {
                let id = self.on_pool(move |engine, _| engine.stored_row(&name)).await?.id;
                ledger.store.purge(Selection::World(id)).await?
            }
            Some(Wanted::IdleSeconds(seconds)) => self.purge_idle(Duration::from_secs(seconds.into())).await?,
            None => return Err(Reason::MalformedRequest.because("a purge needs a context, a world or an idle time")),
        };
        // Memory does not know which of its instances were meant, and all of it can be found again.
        self.forget();
        Ok(v1::PurgeResponse { instances, memos, worlds })
    }

    async fn purge_idle(&self, idle: Duration) -> Result<Removed> {
        self.state.ledger.save_uses().await?;
        let (used_by, mut total) =
            (SystemTime::now().checked_sub(idle).unwrap_or(SystemTime::UNIX_EPOCH), Removed::default());
        loop {
            let removed = self.state.ledger.evict(u64::MAX, used_by, used_by, Removal::Purged).await?;
            if removed == Removed::default() {
                return Ok(total);
            }
            total += removed;
        }
    }
}
