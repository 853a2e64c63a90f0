//! What every request passes before it is routed: the checks of its site, format and token, and the quotas. A refusal
//! comes before the body is read, so it is quick and takes no memory.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes, HttpBody},
    http::{HeaderMap, HeaderValue, Request, header, request::Parts},
    response::Response,
};
use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use inferry_worker::{Error, Reason, Supplier};
use tokio::time::Instant;
use tonic::codegen::Service;

use crate::{
    access::{Customer, Grant, OpenTo, Scope},
    body::{self, SMALL_BYTES},
    connections::Connection,
    front::Front,
    rest, schema, sites,
};

/// The version of the messages' meaning. It changes only when an older client would be misunderstood.
pub const FORMAT: &str = "1";
pub const FORMAT_HEADER: &str = "inferry-format";
/// With the value `full`, each pass on each instance gets a span.
pub const DETAIL_HEADER: &str = "inferry-trace-detail";
/// In seconds. gRPC has a header of its own.
pub(crate) const TIMEOUT_HEADER: &str = "request-timeout";

#[derive(Clone, Copy, Debug)]
pub struct Quotas {
    pub body_bytes: u64,
    /// In flight, running or waiting.
    pub requests: u32,
    pub tenant_requests: u32,
    pub time: Duration,
    pub connections: u32,
}

impl Default for Quotas {
    /// A body may be over ten times Julia's system image.
    fn default() -> Self {
        Self {
            body_bytes: 256 << 20,
            requests: 2048,
            tenant_requests: 1024,
            time: Duration::from_secs(600),
            connections: 10_000,
        }
    }
}

/// What the requests in flight hold.
#[derive(Default)]
pub(crate) struct Held {
    pub(crate) requests: AtomicU32,
    bytes: AtomicU64,
}

/// An admitted request. It counts against the quotas until this is dropped, which a large reply puts off until it is sent.
pub(crate) struct Caller {
    front: Arc<Front>,
    pub(crate) customer: Arc<Customer>,
    pub(crate) scope: Scope,
    pub(crate) supplier: Supplier,
    connection: Arc<Connection>,
    pub(crate) arrived: Instant,
    pub(crate) deadline: Instant,
    bytes: u64,
}

fn overloaded(what: String) -> Error {
    Reason::Overloaded.because(format!("{what}; try again in a second"))
}

impl Caller {
    /// One request alone may have all that a request may, even if that is more than the share of them all.
    pub(crate) fn reserve(&mut self, bytes: u64) -> Result<(), Error> {
        let settings = self.front.worker.settings();
        self.bytes += bytes;
        let (all, own) = self.hold(bytes);
        let share = 2 * settings.eighth_of_memory();
        if self.bytes > settings.limits.bytes {
            let most = settings.limits.bytes >> 20;
            Err(Reason::LimitExceeded.because(format!("reading the request would take more than {most} MiB of memory")))
        } else if own - self.bytes > share / 4 * 3 {
            Err(overloaded("the tenant's requests in flight have used up its memory for them".to_owned()))
        } else if all - self.bytes > share && self.bytes > SMALL_BYTES as u64 {
            Err(overloaded("the requests in flight have used up the server's memory for them".to_owned()))
        } else {
            Ok(())
        }
    }

    /// Gives what all requests then hold, and the tenant's.
    fn hold(&self, bytes: u64) -> (u64, u64) {
        [&self.front.held.bytes, &self.customer.bytes].map(|held| held.fetch_add(bytes, Relaxed) + bytes).into()
    }

    fn release(&self, bytes: u64) {
        [&self.front.held.bytes, &self.customer.bytes].iter().for_each(|held| _ = held.fetch_sub(bytes, Relaxed));
    }

    pub(crate) fn reply_bytes(&self) -> usize {
        self.front.worker.settings().reply_bytes
    }

    pub(crate) fn too_late(&self) -> Error {
        let seconds = (self.deadline - self.arrived).as_secs_f64();
        Reason::DeadlineExceeded.because(format!("the request was stopped at its deadline, after {seconds:.3} s"))
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.front.held.requests.fetch_sub(1, Relaxed);
        self.customer.in_flight.fetch_sub(1, Relaxed);
        self.release(self.bytes);
        self.connection.end_request(self.deadline);
    }
}

/// A large part of a reply. It counts as its request's memory until the client has read it.
struct Unsent(Bytes, Arc<Caller>);

impl Unsent {
    fn track(bytes: Bytes, caller: &Arc<Caller>) -> Bytes {
        if bytes.len() <= SMALL_BYTES {
            return bytes;
        }
        caller.hold(bytes.len() as u64);
        Bytes::from_owner(Self(bytes, caller.clone()))
    }
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        self.1.release(self.0.len() as u64);
    }
}

fn track_reply(response: Response, caller: Option<Arc<Caller>>) -> Response {
    let size = response.body().size_hint().exact();
    let Some(caller) = caller.filter(|_| size.is_none_or(|size| size > SMALL_BYTES as u64)) else { return response };
    let (mut parts, body) = response.into_parts();
    parts.headers.extend(size.map(|size| (header::CONTENT_LENGTH, size.into())));
    Response::from_parts(parts, Body::new(body.map_frame(move |it| it.map_data(|data| Unsent::track(data, &caller)))))
}

#[derive(Clone)]
pub(crate) struct Gate {
    pub(crate) front: Arc<Front>,
    pub(crate) routes: Router,
}

impl Service<Request<tonic::body::Body>> for Gate {
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<tonic::body::Body>) -> Self::Future {
        let (Self { front, mut routes }, (mut parts, body)) = (self.clone(), request.into_parts());
        Box::pin(async move {
            let mut response = match admit(&front, &mut parts, Body::new(body)).await {
                Ok(body) => {
                    let caller = parts.extensions.get().cloned();
                    track_reply(routes.call(Request::from_parts(parts, body)).await?, caller)
                }
                Err(error) => {
                    front
                        .count(schema::rpc_at(parts.uri.path()).map_or("Other", |rpc| rpc.name()), error.reason.name());
                    rest::refuse(&parts.headers, error)
                }
            };
            response.headers_mut().insert(FORMAT_HEADER, HeaderValue::from_static(FORMAT));
            Ok(response)
        })
    }
}

/// Puts an `Arc<Caller>` among the extensions of a request for the API. Probes, the schema and the dashboard's own files
/// hold nothing of any tenant's, and need no token.
async fn admit(front: &Arc<Front>, parts: &mut Parts, body: Body) -> Result<Body, Error> {
    let (access, quotas, path) = (&front.access, front.quotas, parts.uri.path());
    let connection = Connection::of(&parts.extensions).clone();
    connection.note_request();
    if access.open == OpenTo::ThisMachine
        && !access.has_tokens()
        && let Some(message) = sites::objection(parts)
    {
        return Err(Reason::Forbidden.because(message));
    }
    if !path.starts_with("/v1/") && !path.starts_with("/inferry.") {
        return Ok(body);
    }
    if let Some(theirs) = parts.headers.get(FORMAT_HEADER).filter(|&value| value != FORMAT) {
        let (theirs, version) = (String::from_utf8_lossy(theirs.as_bytes()), env!("CARGO_PKG_VERSION"));
        let message =
            format!("the client speaks format {theirs:.20}, and this server, Inferry {version}, format {FORMAT}");
        return Err(Reason::FormatMismatch.because(message + "; upgrade the older one"));
    }
    let arrived = Instant::now();
    let deadline = arrived + timeout(&parts.headers)?.map_or(quotas.time, |asked| asked.min(quotas.time));
    let Grant { customer, scope, supplier, .. } = access.authenticate(&parts.headers).await?;
    let (all, own) = (front.held.requests.fetch_add(1, Relaxed), customer.in_flight.fetch_add(1, Relaxed));
    connection.begin_request(deadline);
    let mut caller =
        Caller { front: front.clone(), customer, scope, supplier, connection, arrived, deadline, bytes: 0 };
    let bytes = if all >= quotas.requests {
        Err(overloaded(format!("the server already has {} requests", quotas.requests)))
    } else if own >= quotas.tenant_requests {
        Err(overloaded(format!("a tenant may have {} requests in flight", quotas.tenant_requests)))
    } else {
        let reading = tokio::time::timeout_at(deadline, body::read(parts, body, quotas.body_bytes, &mut caller));
        reading.await.unwrap_or_else(|_| Err(caller.too_late()))
    };
    let bytes = bytes.inspect_err(|_| caller.customer.pages.count_request(arrived.elapsed(), true))?;
    parts.extensions.insert(Arc::new(caller));
    Ok(bytes.into())
}

fn timeout(headers: &HeaderMap) -> Result<Option<Duration>, Error> {
    let seconds = |text: &str| text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    if let Some(value) = headers.get(TIMEOUT_HEADER) {
        let malformed = || Reason::MalformedRequest.because("Request-Timeout is a number of seconds");
        return value.to_str().ok().and_then(seconds).map(Some).ok_or_else(malformed);
    }
    let grpc = headers.get("grpc-timeout").and_then(|value| {
        let (count, unit) = value.to_str().ok().and_then(|text| text.split_at_checked(text.len().checked_sub(1)?))?;
        let units = [("H", 3600.0), ("M", 60.0), ("S", 1.0), ("m", 1e-3), ("u", 1e-6), ("n", 1e-9)];
        Duration::try_from_secs_f64(f64::from(count.parse::<u32>().ok()?) * units.iter().find(|it| it.0 == unit)?.1)
            .ok()
    });
    // Just ahead of tonic, which would report a cancellation.
    Ok(grpc.map(|time| time.saturating_sub(Duration::from_millis(5))))
}
