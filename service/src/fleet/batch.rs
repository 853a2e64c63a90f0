//! Relays a batch. If its worker fails on the way, another gets the signatures that are still owed.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream, stream::BoxStream};
use inferry_proto::v1::{self, compile_batch_response::Outcome};
use inferry_worker::{Error, Reason};
use tonic::{Status, Streaming};

use super::{Errand, Fleet, Journey, members::Lease};
use crate::rpcs::Client;

struct Relay {
    fleet: Fleet,
    errand: Errand,
    request: v1::CompileBatchRequest,
    owed: BTreeSet<u32>,
}

/// One worker's results, with the caller's index for each of the worker's.
struct Leg {
    results: Streaming<v1::CompileBatchResponse>,
    indices: Vec<u32>,
    lease: Lease,
}

impl Fleet {
    pub(crate) async fn compile_batch(
        &self,
        errand: Errand,
        request: v1::CompileBatchRequest,
    ) -> Result<BoxStream<'static, v1::CompileBatchResponse>, Error> {
        let relay =
            Relay { fleet: self.clone(), owed: (0..request.signatures.len() as u32).collect(), errand, request };
        let leg = Ok(relay.open(None).await?);
        let results = stream::unfold((relay, leg), async |(mut relay, mut leg)| {
            Some((relay.next(&mut leg).await?, (relay, leg)))
        });
        Ok(results.boxed())
    }
}

impl Relay {
    /// `failure` is how the last leg ended.
    async fn open(&self, failure: Option<(Status, Lease)>) -> Result<Leg, Error> {
        let identity = || self.errand.identity(&self.request);
        let mut journey =
            Journey { fleet: &self.fleet.0, errand: &self.errand, identity: &identity, tried: Vec::new() };
        if let Some(error) = failure.and_then(|(status, lease)| journey.judge(&status, &lease)) {
            return Err(error);
        }
        let indices: Vec<u32> = self.owed.iter().copied().collect();
        let send = |mut client: Client| {
            let signatures = indices.iter().map(|&index| self.request.signatures[index as usize].clone()).collect();
            let request = self.errand.request(v1::CompileBatchRequest { signatures, ..self.request.clone() });
            async move { client.compile_batch(request).await }
        };
        let (results, lease) = journey.deliver(&send).await?;
        Ok(Leg { results, indices, lease })
    }

    async fn next(&mut self, leg: &mut Result<Leg, Error>) -> Option<v1::CompileBatchResponse> {
        let cut_short = || Reason::Internal.because("a worker ended the batch early");
        while !self.owed.is_empty() {
            let live = match leg {
                Ok(live) => live,
                Err(error) => {
                    let outcome = Some(Outcome::Error(error.clone().into()));
                    return Some(v1::CompileBatchResponse { index: self.owed.pop_first()?, outcome });
                }
            };
            match live.results.message().await {
                Ok(Some(result)) => {
                    if let Some(&index) = live.indices.get(result.index as usize).filter(|&it| self.owed.remove(it)) {
                        return Some(v1::CompileBatchResponse { index, ..result });
                    }
                }
                Ok(None) => *leg = Err(cut_short()),
                Err(status) => {
                    let failure = std::mem::replace(leg, Err(cut_short())).ok().map(|ended| (status, ended.lease));
                    *leg = self.open(failure).await;
                }
            }
        }
        self.fleet.0.quarantine.acquit(&|| self.errand.identity(&self.request), leg.is_ok());
        None
    }
}
