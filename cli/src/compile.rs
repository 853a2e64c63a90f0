//! `inferry compile`: sends one request to a worker in this process or to a server, and prints the reply.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use inferry_proto::v1::{self, compile_service_client::CompileServiceClient};
use inferry_service::{Traces, error_of, listing};
use inferry_worker::{Error, Settings, Worker};
use tonic::transport::Endpoint;

use crate::Failure;

/// Compiles the entries of IR files and prints their typed, inlined code.
#[derive(clap::Args)]
pub struct Arguments {
    /// A server, such as http://127.0.0.1:7433 [default: compile in this process]
    #[arg(long, value_name = "URL", env = "INFERRY_URL", hide_env_values = true)]
    server: Option<String>,
    /// Compiles this, such as 'norm(Float64, Float64)', and not the entries.
    #[arg(long)]
    signature: Option<String>,
    /// Modules in the text form. Each sees the prelude and the files before it.
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if error.reason.is_servers_fault() { Self::Broken(error.message) } else { Self::Rejected(error.message) }
    }
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let request = v1::CompileRequest {
        files: arguments.files.iter().map(|path| read(path)).collect::<Result<_, _>>()?,
        signature: arguments.signature.map(|text| v1::Signature { form: Some(v1::signature::Form::Text(text)) }),
        ..Default::default()
    };
    let response = match arguments.server.filter(|url| !url.is_empty()) {
        Some(url) => compile_remotely(url, request).await?,
        None => compile_here(request).await?,
    };
    if response.instances.is_empty() && response.needs.is_empty() {
        eprintln!("warning: nothing to compile; add an entry to a file, or pass --signature");
    }
    match io::stdout().write_all(listing(&response)?.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::of("cannot print the code")(error)),
        _ => Ok(()),
    }
}

fn read(path: &Path) -> Result<v1::SourceFile, Failure> {
    let name = path.display().to_string();
    let bytes = fs::read(path).map_err(Failure::of(format!("cannot read {name}")))?;
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        Failure::Rejected(format!("{name}:{}: the file is not UTF-8", valid.split(|&byte| byte == b'\n').count()))
    })?;
    Ok(v1::SourceFile { path: name, text })
}

async fn compile_here(request: v1::CompileRequest) -> Result<v1::CompileResponse, Failure> {
    let traces = Traces::from_environment().map_err(Failure::of("cannot export traces"))?;
    let worker = Worker::start(Arc::new(inferry_store::Discard), Settings::default()).await?;
    let response = worker.compile(request, traces.root_span("inferry compile")).await;
    traces.close();
    Ok(response?)
}

async fn compile_remotely(url: String, request: v1::CompileRequest) -> Result<v1::CompileResponse, Failure> {
    let endpoint = Endpoint::from_shared(url).ok().filter(|endpoint| endpoint.uri().scheme_str() == Some("http"));
    let endpoint = endpoint.ok_or_else(|| Failure::Broken("a server's URL is http://HOST:PORT".to_owned()))?;
    // Not the whole URL, which may hold a password.
    let (host, port) = (endpoint.uri().host().unwrap_or_default(), endpoint.uri().port_u16().unwrap_or(80));
    let attempt = format!("cannot use the server at {host}:{port}");
    let channel = endpoint.connect_timeout(Duration::from_secs(5)).connect().await.map_err(Failure::of(&attempt))?;
    match CompileServiceClient::new(channel).max_decoding_message_size(usize::MAX).compile(request).await {
        Ok(response) => Ok(response.into_inner()),
        Err(status) => Err(match error_of(&status) {
            Some(error) => error.into(),
            None => Failure::Broken(format!("{attempt}: {}", status.message())),
        }),
    }
}
