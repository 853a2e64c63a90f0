//! Inferry's front end: gRPC and REST on one port, as thin covers over a [`Worker`].

mod front;
mod grpc;
mod guard;
mod media;
mod openapi;
mod pages;
mod rest;
mod rpcs;
mod traces;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use futures_util::FutureExt;
use inferry_worker::Worker;
use tonic::transport::server::TcpIncoming;

use front::Front;
pub use grpc::error_of;
pub use media::{listing, refuse_needs};
pub use traces::Traces;

/// The most that one request may hold, which is over ten times Julia's system image.
pub const MAX_BODY_BYTES: usize = 256 << 20;

/// How long the requests in flight have to finish once the server is told to stop.
const DRAIN_TIME: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("{0} is not a loopback address, and the server has no access control")]
    NotLoopback(SocketAddr),
    #[error("cannot listen on {0}: {1}")]
    Bind(SocketAddr, io::Error),
}

/// A bound port. Connections wait in its backlog until [`Listener::serve`] is called.
pub struct Listener {
    incoming: TcpIncoming,
    address: SocketAddr,
}

impl Listener {
    pub fn bind(address: SocketAddr) -> Result<Self, ListenError> {
        if !address.ip().is_loopback() {
            return Err(ListenError::NotLoopback(address));
        }
        let failed = |error| ListenError::Bind(address, error);
        // The server's own `tcp_nodelay` does not apply to a listener that it is handed.
        let incoming = TcpIncoming::bind(address).map_err(failed)?.with_nodelay(Some(true));
        Ok(Self { address: incoming.local_addr().map_err(failed)?, incoming })
    }

    /// With the port that the system chose, if port 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop` ends and the requests in flight have finished or run out of time.
    pub async fn serve(self, worker: Worker, stop: impl Future<Output = ()>) -> Result<(), tonic::transport::Error> {
        let front = Arc::new(Front::new(worker));
        let routes = rest::routes()
            .merge(pages::routes())
            .with_state(front.clone())
            .merge(grpc::routes(front).await)
            .fallback(rest::unknown_route)
            .layer(axum::middleware::from_fn(guard::refuse_other_sites));
        let stop = stop.shared();
        // Unlike `axum::serve`, tonic's server honours gRPC deadlines and can keep connections alive.
        let server = tonic::transport::Server::builder()
            .accept_http1(true)
            .http2_keepalive_interval(Some(Duration::from_secs(60)))
            .serve_with_incoming_shutdown(routes, self.incoming, stop.clone());
        tokio::select! {
            result = server => result,
            () = stop.then(|()| tokio::time::sleep(DRAIN_TIME)) => {
                tracing::warn!("abandoning the requests that are still running");
                Ok(())
            }
        }
    }
}
