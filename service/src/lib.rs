//! Inferry's front end: gRPC and REST on one port, as thin covers over a worker in this process or a fleet of others.

mod access;
mod body;
mod certificates;
mod connections;
mod dashboard;
mod fleet;
mod front;
mod gate;
mod grpc;
mod media;
mod openapi;
mod otlp;
mod pages;
mod rest;
mod rpcs;
mod schema;
mod sites;
mod socket;
mod tls;
mod traces;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{extract::Request, middleware::map_request};
use futures_util::FutureExt;
use inferry_store::Database;
use inferry_worker::{DEFAULT_TENANT, Worker};
use tonic::transport::server::TcpIncoming;

pub use access::{Scope, new_secret, token_id, token_row};
pub use certificates::Pem;
use connections::{Connection, Connections};
pub use fleet::Fleet;
use front::Front;
pub use gate::{DETAIL_HEADER, FORMAT, FORMAT_HEADER, Quotas};
pub use grpc::error_of;
pub use media::{listing, refuse_needs};
pub use tls::Tls;
pub use traces::Traces;

/// How long the requests in flight have to finish once the server is told to stop.
const DRAIN_TIME: Duration = Duration::from_secs(10);

/// The most connections to the port for probes.
const PROBE_CONNECTIONS: u32 = 32;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} is not a loopback address, so callers must be authenticated: first run `inferry token create`, or pass \
         --client-ca"
    )]
    Unprotected(SocketAddr),
    #[error("cannot listen on {0}: {1}")]
    Bind(SocketAddr, io::Error),
    #[error("{0}")]
    Setting(String),
    #[error(transparent)]
    Worker(#[from] inferry_worker::Error),
    #[error(transparent)]
    Transport(#[from] tonic::transport::Error),
}

/// What a server is made of.
pub struct Parts {
    pub database: Database,
    pub worker: Worker,
    /// If there is one, it does the work, and the worker only keeps the journal.
    pub fleet: Option<Fleet>,
    pub quotas: Quotas,
    pub tls: Option<Tls>,
}

/// An address that is known to be safe to listen on.
pub struct Listener {
    incoming: TcpIncoming,
    address: SocketAddr,
}

/// Connections wait in the port's backlog until [`Server::run`] is called.
pub struct Server {
    listener: Listener,
    front: Arc<Front>,
    tls: Option<Tls>,
}

impl Listener {
    pub async fn bind(address: SocketAddr, database: &Database, tls: Option<&Tls>) -> Result<Self, Error> {
        let has_tokens = !database.tokens().await.map_err(inferry_worker::Error::from)?.is_empty();
        if !(address.ip().is_loopback() || has_tokens || tls.is_some_and(Tls::checks_clients)) {
            return Err(Error::Unprotected(address));
        }
        let failed = |error| Error::Bind(address, error);
        // The server's own `tcp_nodelay` does not apply to a listener that it is handed.
        let incoming = TcpIncoming::bind(address).map_err(failed)?.with_nodelay(Some(true));
        Ok(Self { address: incoming.local_addr().map_err(failed)?, incoming })
    }

    /// With the port that the system chose, if port 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub async fn prepare(self, mut parts: Parts) -> Result<Server, Error> {
        let tls = parts.tls.take();
        let without_tokens = match &tls {
            Some(tls) if tls.checks_clients() => access::OpenTo::Certified,
            _ if self.address.ip().is_loopback() => access::OpenTo::ThisMachine,
            _ => access::OpenTo::Nobody,
        };
        parts.quotas.connections = connections::allow_files_for(parts.quotas.connections);
        let front = Front::start(parts, without_tokens).await?;
        if front.fleet.is_none() && !front.access.has_tokens() {
            front.worker.tenant(DEFAULT_TENANT, false).await?;
        }
        Ok(Server { listener: self, front, tls })
    }
}

impl Server {
    /// Also serves the probes and metrics on a port of their own, without TLS, for callers that have no certificate.
    pub fn serve_probes(&self, address: SocketAddr) -> Result<(), Error> {
        let incoming = TcpIncoming::bind(address).map_err(|error| Error::Bind(address, error))?;
        let note = async |request: Request| {
            Connection::of(request.extensions()).note_request();
            request
        };
        let routes = pages::routes().layer(map_request(note)).with_state(self.front.clone());
        let incoming = Connections::start(PROBE_CONNECTIONS).accept(incoming);
        tokio::spawn(tonic::transport::Server::builder().accept_http1(true).serve_with_incoming(routes, incoming));
        Ok(())
    }

    /// Serves until `stop` ends and the requests in flight have finished or run out of time.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { listener: Listener { incoming, .. }, front, tls } = self;
        let routes = rest::routes()
            .merge(pages::routes())
            .merge(dashboard::routes())
            .method_not_allowed_fallback(rest::wrong_method)
            .with_state(front.clone())
            .merge(grpc::routes(front.clone()).await)
            .fallback(rest::unknown_route);
        let incoming = front.connections.accept(incoming);
        let (service, stop) = (gate::Gate { front, routes }, stop.shared());
        // Unlike `axum::serve`, tonic's server honours gRPC deadlines and can keep connections alive.
        let server = tonic::transport::Server::builder()
            .accept_http1(true)
            .http2_keepalive_interval(Some(Duration::from_secs(60)));
        let serving = match tls {
            Some(tls) => server.serve_with_incoming_shutdown(service, tls.accept(incoming), stop.clone()).left_future(),
            None => server.serve_with_incoming_shutdown(service, incoming, stop.clone()).right_future(),
        };
        tokio::select! {
            result = serving => Ok(result?),
            () = stop.then(|()| tokio::time::sleep(DRAIN_TIME)) => {
                tracing::warn!("abandoning the requests that are still running");
                Ok(())
            }
        }
    }
}
