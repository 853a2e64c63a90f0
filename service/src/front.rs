//! What the gRPC and REST handlers share: one way to authorise, trace, time, count and place a request.

use std::{
    collections::HashSet,
    mem::discriminant,
    panic::AssertUnwindSafe,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use axum::http::{Extensions, HeaderMap};
use futures_util::{FutureExt, StreamExt, stream, stream::BoxStream};
use inferry_proto::v1::{self, compile_batch_response::Outcome};
use inferry_store::{Database, Health};
use inferry_worker::{Call, Error, Reason, Tenant, Worker, seconds_histogram};
use opentelemetry::{
    KeyValue,
    trace::{Status, TraceContextExt},
};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::{
    Fleet, Parts, Quotas,
    access::{Access, OpenTo, Scope},
    connections::Connections,
    fleet::Errand,
    gate::{Caller, DETAIL_HEADER, Held},
    rpcs::{Rpc, Spread},
    schema, traces,
};

/// How often the database is checked and the tokens are read.
const WATCH_EVERY: Duration = Duration::from_secs(1);

type Label = (&'static str, &'static str);

pub(crate) struct Front {
    pub(crate) database: Database,
    pub(crate) worker: Worker,
    pub(crate) fleet: Option<Fleet>,
    pub(crate) access: Access,
    pub(crate) quotas: Quotas,
    pub(crate) held: Held,
    pub(crate) connections: Arc<Connections>,
    registry: Registry,
    requests: Family<[Label; 2], Counter>,
    seconds: Family<[Label; 1], Histogram>,
    in_flight: Gauge,
    database_up: Gauge,
}

/// A request that the gate has let in, apart from its body.
pub(crate) struct Visit {
    pub(crate) headers: HeaderMap,
    pub(crate) caller: Arc<Caller>,
}

impl Visit {
    pub(crate) fn new(headers: HeaderMap, mut extensions: Extensions) -> Self {
        Self { headers, caller: extensions.remove().expect("the gate has a caller for each route of the API") }
    }

    fn require(&self, scope: Scope) -> Result<(), Error> {
        let (needed, held) = (scope.name(), self.caller.scope.name());
        let refusal =
            || Reason::Forbidden.because(format!("this needs a token with the scope `{needed}`, not `{held}`"));
        if self.caller.scope >= scope { Ok(()) } else { Err(refusal()) }
    }
}

impl Front {
    pub(crate) async fn start(parts: Parts, open: OpenTo) -> Result<Arc<Self>, Error> {
        let Parts { database, worker, fleet, quotas, .. } = parts;
        let (requests, in_flight, database_up) = (Family::default(), Gauge::default(), Gauge::default());
        let seconds: Family<_, _> = Family::new_with_constructor(seconds_histogram as fn() -> Histogram);
        let mut registry = Registry::with_prefix("inferry");
        registry.register("requests", "Requests, by RPC and by OK or the reason for the error", requests.clone());
        registry.register("request_seconds", "Time until the reply starts", seconds.clone());
        registry.register("requests_in_flight", "Requests that are running or waiting", in_flight.clone());
        registry.register("database_up", "Whether the database answers and takes writes", database_up.clone());
        let connections = Connections::start(quotas.connections);
        connections.register_metrics(&mut registry);
        worker.register_metrics(&mut registry);
        if let Some(fleet) = &fleet {
            fleet.start(&mut registry).await;
        }
        let (access, held) = (Access::new(database.clone(), worker.journal().clone(), open).await?, Held::default());
        let front = Arc::new(Self {
            database,
            worker,
            fleet,
            access,
            quotas,
            held,
            connections,
            registry,
            requests,
            seconds,
            in_flight,
            database_up,
        });
        // A rate needs a series from before its first event.
        schema::ROUTES
            .iter()
            .for_each(|route| _ = front.requests.get_or_create(&[("rpc", route.rpc.name()), ("outcome", "OK")]));
        let weak = Arc::downgrade(&front);
        tokio::spawn(async move {
            let mut reported = Health::Up;
            loop {
                tokio::time::sleep(WATCH_EVERY).await;
                let Some(front) = weak.upgrade() else { return };
                let health = front.database.check_health().await;
                match &health {
                    _ if discriminant(&health) == discriminant(&reported) => {}
                    Health::Up => tracing::warn!("the database is back"),
                    _ => tracing::error!("{health}"),
                }
                reported = health;
                _ = tokio::time::timeout(WATCH_EVERY, front.access.read_since(Instant::now())).await;
            }
        });
        Ok(front)
    }

    pub(crate) fn metrics(&self) -> String {
        let mut text = String::new();
        self.in_flight.set(self.held.requests.load(Relaxed).into());
        self.database_up.set((self.database.health() == Health::Up).into());
        self.worker.refresh_metrics();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("writing to a string succeeds");
        text
    }

    pub(crate) async fn tenant(&self, caller: &Caller) -> Result<Tenant, Error> {
        self.worker.tenant(&caller.customer.name, caller.supplier.is_guest).await
    }

    pub(crate) fn count(&self, rpc: &'static str, outcome: &'static str) {
        self.requests.get_or_create(&[("rpc", rpc), ("outcome", outcome)]).inc();
    }

    /// `request` is an error if the body could not be decoded.
    pub(crate) async fn call<Q: Rpc>(&self, visit: &Visit, request: Result<Q, Error>) -> Result<Q::Reply, Error> {
        self.observe(Q::NAME, visit, |call| async move {
            let request = request?;
            let plan = request.plan();
            visit.require(plan.scope)?;
            match self.fleet.as_ref().filter(|_| !matches!(plan.spread, Spread::None)) {
                // Boxed, so that the common future stays small.
                Some(fleet) => Box::pin(fleet.call(&Errand::new(visit, &call, plan.near), &request, plan.spread)).await,
                None => request.answer(self, &visit.caller, call).await,
            }
        })
        .await
    }

    /// Each signature gets exactly one result, which past the deadline is that error.
    pub(crate) async fn compile_batch(
        &self,
        visit: &Visit,
        request: Result<v1::CompileBatchRequest, Error>,
    ) -> Result<BoxStream<'static, v1::CompileBatchResponse>, Error> {
        let count = request.as_ref().map_or(0, |request| request.signatures.len() as u32);
        let opening = self.observe("CompileBatch", visit, |call| async move {
            let request = request?;
            visit.require(if request.answers.is_empty() { Scope::Read } else { Scope::Guest })?;
            match &self.fleet {
                Some(fleet) => fleet.compile_batch(Errand::new(visit, &call, &request.world), request).await,
                None => Ok(self.tenant(&visit.caller).await?.compile_batch(request, call).await?.boxed()),
            }
        });
        let state = (Some(opening.await?), (0..count).collect::<HashSet<_>>(), visit.caller.clone());
        let results = stream::unfold(state, async |(mut results, mut owed, caller)| {
            if let Some(live) = &mut results {
                match tokio::time::timeout_at(caller.deadline, live.next()).await {
                    Ok(result) => {
                        let result = result?;
                        owed.remove(&result.index);
                        return Some((vec![result], (results, owed, caller)));
                    }
                    Err(_) => results = None,
                }
            }
            let late =
                |index| v1::CompileBatchResponse { index, outcome: Some(Outcome::Error(caller.too_late().into())) };
            let rest: Vec<_> = owed.drain().map(late).collect();
            (!rest.is_empty()).then_some((rest, (results, owed, caller)))
        });
        Ok(results.flat_map(stream::iter).boxed())
    }

    /// Runs one request in its span. The span ends when `work` and whatever it started have dropped the call. At the
    /// deadline the work is dropped, which cancels it.
    async fn observe<T, F: Future<Output = Result<T, Error>>>(
        &self,
        rpc: &'static str,
        Visit { headers, caller }: &Visit,
        work: impl FnOnce(Call) -> F,
    ) -> Result<T, Error> {
        let trace = traces::request_span(rpc, headers);
        let detailed = headers.get(DETAIL_HEADER).is_some_and(|value| value == "full");
        let work = AssertUnwindSafe(work(Call {
            trace: trace.clone(),
            detailed,
            progress: None,
            supplier: caller.supplier.clone(),
        }))
        .catch_unwind();
        let result = match tokio::time::timeout_at(caller.deadline, work).await {
            Ok(result) => result.unwrap_or_else(|_| Err(Error::panicked())),
            Err(_) => Err(caller.too_late()),
        };
        let (outcome, time) =
            (result.as_ref().map_or_else(|error| error.reason.name(), |_| "OK"), caller.arrived.elapsed());
        self.count(rpc, outcome);
        self.seconds.get_or_create(&[("rpc", rpc)]).observe(time.as_secs_f64());
        // The dashboard would otherwise chart its own polling.
        if !matches!(rpc, "GetOverview" | "ListCompiles") && !headers.contains_key(crate::fleet::RELAYED_HEADER) {
            caller.customer.pages.count_request(time, result.is_err());
        }
        let (span, tenant, seconds) = (trace.span(), &*caller.customer.name, time.as_secs_f64());
        let trace_id =
            Some(span.span_context()).filter(|it| it.is_valid()).map(|it| tracing::field::display(it.trace_id()));
        if result.is_err() {
            span.set_attribute(KeyValue::new("error.type", outcome));
        }
        match &result {
            Err(error) if error.reason.is_servers_fault() => {
                span.set_status(Status::error(outcome));
                tracing::error!(rpc, outcome, tenant, seconds, trace_id, %error, "a request failed");
            }
            _ => tracing::info!(rpc, outcome, tenant, seconds, trace_id, "a request ended"),
        }
        result
    }
}
