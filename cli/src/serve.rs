//! `inferry serve`: wires the store, the worker and the front end together, and takes them down in order.

use std::{net::SocketAddr, num::NonZero};

use inferry_service::{Listener, Traces};
use inferry_worker::{Settings, Worker};
use tokio::signal::unix::{SignalKind, signal};

use crate::Failure;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7433";

/// Serves gRPC and REST on one port until SIGTERM or Ctrl-C.
#[derive(clap::Args)]
pub struct Arguments {
    /// A loopback address. With port 0 the system picks one.
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS, env = "INFERRY_LISTEN")]
    listen: SocketAddr,
    /// postgres://USER@HOST/NAME or sqlite://PATH [default: a SQLite file in your data folder]
    #[arg(long, value_name = "URL", env = "INFERRY_DATABASE", hide_env_values = true)]
    database: Option<String>,
    /// How many requests are worked on at once.
    #[arg(long, value_name = "COUNT", default_value_t = Settings::default().threads)]
    threads: NonZero<usize>,
    /// Roughly how much memory the compiler and the caches may keep.
    #[arg(long, value_name = "MIB", default_value_t = Settings::default().memory_mib)]
    memory: NonZero<u32>,
    /// The cap on what the database holds. What was least recently used goes first, but no world that a ref needs.
    #[arg(long, value_name = "MIB", default_value_t = Settings::default().cache_mib)]
    cache_size: NonZero<u32>,
    /// The share of replies, from 0 to 1, that are compiled again from nothing and compared.
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = share)]
    audit: f64,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("a share is a number from 0 to 1")
}

fn default_database() -> Result<String, Failure> {
    let folder = dirs::data_local_dir().and_then(|folder| folder.into_os_string().into_string().ok());
    let folder = folder.ok_or_else(|| Failure::Broken("cannot find your data folder; pass --database".to_owned()))?;
    Ok(format!("sqlite://{folder}/inferry/inferry.db"))
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let listener = Listener::bind(arguments.listen).map_err(Failure::of("cannot serve"))?;
    let traces = Traces::from_environment().map_err(Failure::of("cannot export traces"))?;
    let url = arguments.database.map_or_else(default_database, Ok)?;
    let store = inferry_store::open(&url).await.map_err(Failure::of("cannot open the database"))?;
    let settings = Settings {
        threads: arguments.threads,
        memory_mib: arguments.memory,
        cache_mib: arguments.cache_size,
        audit: arguments.audit,
    };
    let worker = Worker::start(store, settings).await.map_err(Failure::of("cannot start"))?;

    let watch = |kind| signal(kind).map_err(Failure::of("cannot watch for signals"));
    let (mut terminate, mut interrupt) = (watch(SignalKind::terminate())?, watch(SignalKind::interrupt())?);
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    println!("listening on http://{}", listener.address());
    let served = listener.serve(worker.clone(), stop).await;

    let saved = worker.close().await;
    traces.close();
    served.map_err(Failure::of("cannot serve"))?;
    saved.map_err(Failure::of("cannot save the last code instances"))
}
