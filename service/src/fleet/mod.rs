//! Passes requests on to workers, which are servers like any other: each checks the caller's token itself.
//!
//! A request ranks the workers by a hash, so related work meets in one worker's memory, whichever front end it came
//! through, and little moves when a worker joins or leaves. It goes to the first that is not busy. Every request is safe
//! to send twice, so one whose worker fails goes to the next.

mod batch;
mod members;
mod quarantine;

use std::{error::Error as _, sync::Arc};

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use inferry_ir::{Digest, Digester};
use inferry_worker::{Call, Error, Reason};
use prometheus_client::{metrics::counter::Counter, registry::Registry};
use prost::Message;
use tokio::time::Instant;
use tonic::{Extensions, Request, Response, Status, metadata::MetadataMap};

use members::{Lease, Member, Members};
use quarantine::Quarantine;

use crate::{
    DETAIL_HEADER, FORMAT, FORMAT_HEADER, Pem, Traces, error_of,
    front::Visit,
    gate::TIMEOUT_HEADER,
    rpcs::{Client, Rpc, Spread},
};

/// Marks a request that a front end has already counted for the dashboard.
pub(crate) const RELAYED_HEADER: &str = "inferry-relayed";

/// A worker is busy if it has this many more of this front end's requests than another has.
const SLACK: u32 = 4;

/// A handle that is cheap to clone.
#[derive(Clone)]
pub struct Fleet(Arc<State>);

struct State {
    members: Arc<Members>,
    quarantine: Quarantine,
    retries: Counter,
    spills: Counter,
}

/// What goes to a worker along with a request.
pub(crate) struct Errand {
    headers: HeaderMap,
    tenant: String,
    near: Digest,
    deadline: Instant,
    /// Keeps the front end's span open.
    _call: Call,
}

impl Errand {
    pub(crate) fn new(Visit { headers: theirs, caller }: &Visit, call: &Call, near: &str) -> Self {
        let passed_on = [header::AUTHORIZATION, HeaderName::from_static(DETAIL_HEADER)];
        let passed_on = passed_on.into_iter().filter_map(|name| Some((name.clone(), theirs.get(name)?.clone())));
        let mut headers: HeaderMap = (&Traces::headers(&call.trace)).try_into().unwrap_or_default();
        headers.extend(passed_on);
        headers.get_mut(header::AUTHORIZATION).into_iter().for_each(|token| token.set_sensitive(true));
        headers.insert(FORMAT_HEADER, HeaderValue::from_static(FORMAT));
        headers.insert(RELAYED_HEADER, HeaderValue::from_static("1"));
        let tenant = caller.customer.name.clone();
        let near = Digester::new("near").bytes(tenant.as_bytes()).bytes(near.as_bytes()).finish();
        Self { headers, tenant, near, deadline: caller.deadline, _call: call.clone() }
    }

    fn request<Q>(&self, message: Q) -> Request<Q> {
        let (mut headers, left) = (self.headers.clone(), self.deadline - Instant::now());
        headers.insert(TIMEOUT_HEADER, (left.as_secs() + 1).into());
        Request::from_parts(MetadataMap::from_headers(headers), Extensions::default(), message)
    }

    fn identity(&self, message: &impl Message) -> Digest {
        Digester::new("errand").bytes(self.tenant.as_bytes()).bytes(&message.encode_to_vec()).finish()
    }
}

/// One request's way through the fleet.
struct Journey<'a> {
    fleet: &'a State,
    errand: &'a Errand,
    /// Computed only once some worker has died.
    identity: &'a (dyn Fn() -> Digest + Sync),
    tried: Vec<Arc<Member>>,
}

impl Fleet {
    /// Each URL stands for all the addresses of its host. The certificates are for `https://`.
    pub fn new(urls: &[String], certificates: &Pem) -> Result<Self, crate::Error> {
        let (members, (quarantine, retries, spills)) = (Members::new(urls, certificates)?, Default::default());
        Ok(Self(Arc::new(State { members: Arc::new(members), quarantine, retries, spills })))
    }

    /// Finds the workers, and goes on looking.
    pub(crate) async fn start(&self, registry: &mut Registry) {
        registry.register("worker_retries", "Requests whose worker failed", self.0.retries.clone());
        registry.register("worker_spills", "Requests that passed a busy worker by", self.0.spills.clone());
        self.0.members.watch(registry).await;
    }

    pub(crate) fn has_workers(&self) -> bool {
        !self.0.members.ranked(Digest::default()).is_empty()
    }

    pub(crate) async fn call<Q: Rpc>(
        &self,
        errand: &Errand,
        request: &Q,
        spread: Spread<Q::Reply>,
    ) -> Result<Q::Reply, Error> {
        let send = |client| Q::send(client, errand.request(request.clone()));
        let mut journey = Journey { fleet: &self.0, errand, identity: &|| errand.identity(request), tried: Vec::new() };
        let mut reply = journey.deliver(&send).await.map(|(reply, _)| reply);
        while journey.choose().is_some() {
            match (&spread, &mut reply) {
                (Spread::UntilFound, Err(error)) if error.reason == Reason::UnknownInstance => {
                    reply = journey.deliver(&send).await.map(|(reply, _)| reply);
                }
                (Spread::All(add), Ok(sum)) => add(sum, journey.deliver(&send).await?.0),
                _ => break,
            }
        }
        self.0.quarantine.acquit(journey.identity, reply.is_ok());
        reply
    }
}

impl Journey<'_> {
    /// The next worker, and whether a busy one came before it.
    fn choose(&self) -> Option<(Arc<Member>, bool)> {
        let mut members = self.fleet.members.ranked(self.errand.near);
        members.retain(|member| !self.tried.iter().any(|tried| Arc::ptr_eq(tried, member)));
        let loads: Vec<_> = members.iter().map(|member| member.load()).collect();
        let least = *loads.iter().min()?;
        let position = loads.iter().position(|&load| load < least + SLACK)?;
        Some((members.swap_remove(position), position > 0))
    }

    /// Tries one worker after another, until one answers.
    async fn deliver<T, F>(&mut self, send: &(impl Fn(Client) -> F + Sync)) -> Result<(T, Lease), Error>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut refusal = Reason::NoWorker.because("no worker answers; try again in a second");
        loop {
            let _turn = self.fleet.quarantine.admit(self.identity).await?;
            let Some((member, has_spilled)) = self.choose() else { return Err(refusal) };
            self.fleet.spills.inc_by(has_spilled.into());
            self.tried.push(member.clone());
            let lease = member.lease();
            match send(member.client()).await {
                Ok(response) => return Ok((response.into_inner(), lease)),
                Err(status) => match self.judge(&status, &lease) {
                    Some(error) if error.reason == Reason::Overloaded => refusal = error,
                    Some(error) => return Err(error),
                    None => {}
                },
            }
        }
    }

    /// The worker's own error, or None if the worker has failed.
    fn judge(&self, status: &Status, lease: &Lease) -> Option<Error> {
        if status.source().is_none() {
            let foreign =
                || Reason::Internal.because(format!("a worker gave no answer of Inferry's: {}", status.message()));
            return Some(error_of(status).unwrap_or_else(foreign));
        }
        // A worker that was never reached, or that has frozen, was not killed by this request.
        let is_blameless = std::iter::successors(status.source(), |&cause| cause.source()).any(|cause| {
            cause.is::<tonic::ConnectError>() || cause.downcast_ref().is_some_and(hyper::Error::is_timeout)
        });
        if !is_blameless {
            self.fleet.quarantine.blame((self.identity)(), lease.life);
        }
        lease.fail(status.message());
        self.fleet.retries.inc();
        None
    }
}
