//! `inferry compile`: sends one request to a worker in this process or to a server, and prints the reply.

use std::{path::PathBuf, sync::Arc};

use inferry_proto::v1;
use inferry_service::{Traces, listing};
use inferry_worker::{Settings, Worker};

use crate::{Failure, files, remote::Remote};

/// Compiles the entries of IR files and prints their typed, inlined code.
#[derive(clap::Args)]
pub struct Arguments {
    /// A server, such as http://127.0.0.1:7433 [default: compile in this process]
    #[arg(long, value_name = "URL", env = "INFERRY_URL", hide_env_values = true)]
    server: Option<String>,
    /// The server's world or ref that the files extend [default: the prelude]
    #[arg(long)]
    world: Option<String>,
    /// Compiles this, such as 'norm(Float64, Float64)', and not the entries.
    #[arg(long)]
    signature: Option<String>,
    /// Modules in the text form. Each sees the world and the files before it.
    #[arg(value_name = "FILE", required_unless_present = "world")]
    files: Vec<PathBuf>,
}

impl Arguments {
    pub fn request(&self) -> Result<v1::CompileRequest, Failure> {
        Ok(v1::CompileRequest {
            world: self.world.clone().unwrap_or_default(),
            files: self.files.iter().map(|path| files::read(path)).collect::<Result<_, _>>()?,
            signature: self.signature.clone().map(|text| v1::Signature { form: Some(v1::signature::Form::Text(text)) }),
            ..Default::default()
        })
    }

    pub async fn remote(&self) -> Result<Option<Remote>, Failure> {
        match self.server.clone().filter(|url| !url.is_empty()) {
            Some(url) => Ok(Some(Remote::connect(url).await?)),
            None if self.world.is_some() => Err(needs_server("--world")),
            None => Ok(None),
        }
    }
}

pub fn needs_server(what: &str) -> Failure {
    Failure::Broken(format!("{what} needs a server; pass --server or set INFERRY_URL"))
}

/// A worker that keeps nothing.
pub async fn own_worker() -> Result<Worker, Failure> {
    Ok(Worker::start(Arc::new(inferry_store::Discard), Settings::default()).await?)
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let request = arguments.request()?;
    let response = match arguments.remote().await? {
        Some(remote) => remote.call(async |client| client.compile(request).await).await?,
        None => compile_here(request).await?,
    };
    if response.instances.is_empty() && response.needs.is_empty() {
        eprintln!("warning: nothing to compile; add an entry to a file, or pass --signature");
    }
    files::print(&listing(&response)?)
}

async fn compile_here(request: v1::CompileRequest) -> Result<v1::CompileResponse, Failure> {
    let traces = Traces::from_environment().map_err(Failure::of("cannot export traces"))?;
    let response = own_worker().await?.compile(request, traces.root_span("inferry compile")).await;
    traces.close();
    Ok(response?)
}
