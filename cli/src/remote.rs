//! Calls a server over gRPC.

use std::time::Duration;

use inferry_proto::v1::compile_service_client::CompileServiceClient;
use inferry_service::error_of;
use inferry_worker::Error;
use tonic::{
    Response, Status,
    transport::{Channel, Endpoint},
};

use crate::{Failure, serve::DEFAULT_ADDRESS};

/// For the commands that mean nothing without a server.
#[derive(clap::Args)]
pub struct Server {
    /// The server [default: http://127.0.0.1:7433]
    #[arg(long, value_name = "URL", env = "INFERRY_URL", hide_env_values = true, global = true)]
    server: Option<String>,
}

impl Server {
    pub async fn connect(self) -> Result<Remote, Failure> {
        Remote::connect(self.server.filter(|url| !url.is_empty()).unwrap_or(format!("http://{DEFAULT_ADDRESS}"))).await
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if error.reason.is_servers_fault() { Self::Broken(error.message) } else { Self::Rejected(error.message) }
    }
}

pub struct Remote {
    channel: Channel,
    attempt: String,
}

impl Remote {
    pub async fn connect(url: String) -> Result<Self, Failure> {
        let endpoint = Endpoint::from_shared(url).ok().filter(|endpoint| endpoint.uri().scheme_str() == Some("http"));
        let endpoint = endpoint.ok_or_else(|| Failure::Broken("a server's URL is http://HOST:PORT".to_owned()))?;
        // Not the whole URL, which may hold a password.
        let (host, port) = (endpoint.uri().host().unwrap_or_default(), endpoint.uri().port_u16().unwrap_or(80));
        let attempt = format!("cannot use the server at {host}:{port}");
        let channel =
            endpoint.connect_timeout(Duration::from_secs(5)).connect().await.map_err(Failure::of(&attempt))?;
        Ok(Self { channel, attempt })
    }

    pub async fn call<T>(
        &self,
        rpc: impl AsyncFnOnce(&mut CompileServiceClient<Channel>) -> Result<Response<T>, Status>,
    ) -> Result<T, Failure> {
        let mut client = CompileServiceClient::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        rpc(&mut client).await.map(Response::into_inner).map_err(|status| match error_of(&status) {
            Some(error) => error.into(),
            None => Failure::Broken(format!("{}: {}", self.attempt, status.message())),
        })
    }
}
