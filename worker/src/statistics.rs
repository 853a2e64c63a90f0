//! What the store holds for a tenant, and what this process has done for it.

use inferry_proto::v1::{self, CacheOutcome};
use inferry_store::Usage;

use crate::{Call, Tenant, error::Result};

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
}
