//! Reads a tenant's history back, from all processes.

use inferry_compiler::Pass;
use inferry_proto::v1;
use inferry_store::{Database, Packed, now};
use prost::Message;

use super::{
    COMPILES, Kind, NO_TENANT, PERIODS, PROCESSES, Pages, SAVE_EVERY, WEEK, add_period, blank_period, costliest,
};
use crate::{
    Call, Reason,
    error::{Result, parse_digest},
    metrics::seconds_buckets,
};

const DEFAULT_SECONDS: i64 = 900;
const LISTED_COMPILES: usize = 200;
const LISTED_METHODS: usize = 20;

/// A row that cannot be read is left out.
fn decode<M: Message + Default>(content: Packed) -> Option<M> {
    M::decode(&*content.unpack().ok()?).ok()
}

impl Pages {
    /// With this process's latest work saved.
    async fn database(&self) -> Result<&Database> {
        self.journal.save(true).await;
        self.journal.0.database.as_ref().ok_or_else(|| Reason::Database.because("there is no database"))
    }

    pub async fn get_overview(&self, request: v1::GetOverviewRequest, _: Call) -> Result<v1::GetOverviewResponse> {
        let seconds = if request.seconds == 0 { DEFAULT_SECONDS } else { WEEK.min(request.seconds.into()) };
        let (database, now) = (self.database().await?, now());
        let (kind, length) = &PERIODS[usize::from(seconds > PERIODS[0].0.seconds)];
        let step = length * 1000;
        let first = (now - seconds * 1000) / step + 1;
        let read =
            async |tenant, kind: &Kind, since| database.activity_since(tenant, kind.name, since, kind.rows).await;
        let rows = read(&self.chapter.tenant, kind, first * step).await?;
        let processes = read(NO_TENANT, &PROCESSES, now - PROCESSES.seconds * 1000).await?;
        let mut processes: Vec<v1::Process> = processes.into_iter().filter_map(decode).collect();
        processes.iter_mut().for_each(|it| it.up &= now - (it.seen as i64) < 4 * SAVE_EVERY.as_millis() as i64);
        processes.sort_by_key(|it| (!it.up, it.role.clone(), it.name.clone()));
        let summing = tokio::task::spawn_blocking(move || {
            let (mut periods, mut methods): (Vec<_>, Vec<_>) =
                ((first..=now / step).map(|at| blank_period(at * step)).collect(), Vec::new());
            for period in rows.into_iter().filter_map(decode::<v1::Period>) {
                periods
                    .get_mut((period.start as i64 / step - first) as usize)
                    .into_iter()
                    .for_each(|sum| add_period(sum, &period));
                methods.extend(period.methods);
                if methods.len() > 100 * LISTED_METHODS {
                    methods = costliest(methods.into_iter(), 50 * LISTED_METHODS);
                }
            }
            (periods, costliest(methods.into_iter(), LISTED_METHODS))
        });
        let (periods, methods) = summing.await?;
        let (passes, latency_bounds) =
            (Pass::ALL.map(|pass| pass.name().to_owned()).into(), seconds_buckets().collect());
        Ok(v1::GetOverviewResponse {
            period_seconds: *length as u32,
            periods,
            passes,
            latency_bounds,
            methods,
            processes,
        })
    }

    pub async fn list_compiles(&self, request: v1::ListCompilesRequest, _: Call) -> Result<v1::ListCompilesResponse> {
        let limit = if request.filter.is_empty() { LISTED_COMPILES as u32 } else { COMPILES.rows };
        let rows = self.database().await?.activity_since(&self.chapter.tenant, COMPILES.name, 0, limit).await?;
        let listing = tokio::task::spawn_blocking(move || {
            let records = rows.into_iter().filter_map(decode::<v1::CompileRecord>);
            let wanted = records.filter(|record| record.signature.contains(&request.filter)).take(LISTED_COMPILES);
            wanted.map(|record| v1::CompileRecord { slowest: Vec::new(), request: None, ..record }).collect()
        });
        Ok(v1::ListCompilesResponse { compiles: listing.await? })
    }

    pub(crate) async fn compile(&self, id: &str) -> Result<v1::CompileRecord> {
        let id = parse_digest(id, "a compile's id")?;
        let row = self.database().await?.activity(&self.chapter.tenant, COMPILES.name, id).await?;
        row.and_then(decode)
            .ok_or_else(|| Reason::UnknownCompile.because(format!("compile {id} is not in the history")))
    }
}
