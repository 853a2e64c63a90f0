//! Calls a server over gRPC, and backs off when it asks for that.

use std::{
    env,
    error::Error as _,
    time::{Duration, Instant},
};

use inferry_proto::v1::compile_service_client::CompileServiceClient;
use inferry_service::{DETAIL_HEADER, FORMAT, FORMAT_HEADER, error_of};
use inferry_worker::{Error, Reason};
use tonic::{
    Request, Response, Status,
    metadata::{AsciiMetadataValue, MetadataMap},
    transport::{Channel, ClientTlsConfig, Endpoint},
};

use crate::{Failure, serve::DEFAULT_ADDRESS};

const CONNECT_TIME: Duration = Duration::from_secs(5);

/// No further attempt starts after this long.
const PATIENCE: Duration = Duration::from_secs(30);

pub type Client = CompileServiceClient<Channel>;

/// For the commands that mean nothing without a server.
#[derive(clap::Args)]
pub struct Server {
    /// The server [default: http://127.0.0.1:7433]
    #[arg(long, value_name = "URL", env = "INFERRY_URL", hide_env_values = true, global = true)]
    server: Option<String>,
    /// Prints the reply as JSON.
    #[arg(long, global = true)]
    pub json: bool,
}

impl Server {
    pub async fn connect(&self) -> Result<Remote, Failure> {
        let url = self.server.clone().filter(|url| !url.is_empty());
        Remote::connect(url.unwrap_or(format!("http://{DEFAULT_ADDRESS}"))).await
    }
}

impl From<Error> for Failure {
    fn from(Error { reason, message }: Error) -> Self {
        match reason {
            Reason::NoWorker => Self::Unreachable(message),
            Reason::Unauthenticated
            | Reason::Forbidden
            | Reason::FormatMismatch
            | Reason::Overloaded
            | Reason::QuotaExceeded => Self::Broken(message),
            _ if reason.is_servers_fault() => Self::Broken(message),
            _ => Self::Rejected(message),
        }
    }
}

pub struct Remote {
    channel: Channel,
    metadata: MetadataMap,
    attempt: String,
}

fn metadata() -> Result<MetadataMap, Failure> {
    let mut metadata = MetadataMap::new();
    metadata.insert(FORMAT_HEADER, AsciiMetadataValue::from_static(FORMAT));
    for (variable, header, prefix) in [
        ("INFERRY_TOKEN", "authorization", "Bearer "),
        ("TRACEPARENT", "traceparent", ""),
        ("INFERRY_TRACE_DETAIL", DETAIL_HEADER, ""),
    ] {
        let Some(value) = env::var(variable).ok().filter(|value| !value.is_empty()) else { continue };
        let value = AsciiMetadataValue::try_from(format!("{prefix}{}", value.trim()));
        metadata.insert(header, value.map_err(|_| Failure::Broken(format!("{variable} holds a control character")))?);
    }
    Ok(metadata)
}

impl Remote {
    pub async fn connect(url: String) -> Result<Self, Failure> {
        let malformed = || Failure::Broken("a server's URL is http://HOST:PORT or https://HOST:PORT".to_owned());
        let endpoint = Endpoint::from_shared(url).map_err(|_| malformed())?;
        // Not the whole URL, which may hold a password.
        let address = endpoint.uri().authority().and_then(|it| it.as_str().rsplit('@').next()).unwrap_or_default();
        let attempt = format!("cannot use the server at {address}");
        let endpoint = match endpoint.uri().scheme_str() {
            Some("http") => endpoint,
            Some("https") => {
                let tls = ClientTlsConfig::new().with_native_roots().timeout(CONNECT_TIME);
                endpoint.tls_config(tls).map_err(Failure::of(&attempt))?
            }
            _ => return Err(malformed()),
        };
        let endpoint =
            endpoint.connect_timeout(CONNECT_TIME).http2_keep_alive_interval(CONNECT_TIME).http2_adaptive_window(true);
        match endpoint.connect().await.map_err(Failure::of(&attempt)) {
            Ok(channel) => Ok(Self { channel, metadata: metadata()?, attempt }),
            Err(Failure::Broken(message)) => Err(Failure::Unreachable(message)),
            Err(other) => Err(other),
        }
    }

    pub async fn call<Q: Clone, T>(
        &self,
        message: &Q,
        rpc: impl AsyncFn(&mut Client, Request<Q>) -> Result<Response<T>, Status>,
    ) -> Result<T, Failure> {
        let (mut client, started) =
            (Client::new(self.channel.clone()).max_decoding_message_size(usize::MAX), Instant::now());
        let (mut waits, mut may_reconnect) = (0, true);
        loop {
            let request = Request::from_parts(self.metadata.clone(), Default::default(), message.clone());
            let status = match rpc(&mut client, request).await {
                Ok(response) => return Ok(response.into_inner()),
                Err(status) => status,
            };
            let Some(error) = error_of(&status) else {
                // Behind a load balancer, another front end may be there.
                if status.source().is_some() && std::mem::take(&mut may_reconnect) {
                    continue;
                }
                let failure = if status.source().is_some() { Failure::Unreachable } else { Failure::Broken };
                return Err(failure(format!("{}: {}", self.attempt, status.message())));
            };
            // The wait is random, so that clients which were refused together do not come back together.
            let wait =
                error.reason.retry_after().map(|hint| hint.mul_f64(f64::from(1 << waits) * (1.0 + fastrand::f64())));
            match wait.filter(|&wait| started.elapsed() + wait < PATIENCE) {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return Err(error.into()),
            }
            waits += 1;
        }
    }
}
