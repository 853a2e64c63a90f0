//! `inferry serve` and `inferry worker`: wire the database, the worker and the front end together, and take them down
//! in order.

use std::{net::SocketAddr, num::NonZero, path::PathBuf, time::Duration};

use inferry_proto::v1;
use inferry_service::{Fleet, Listener, Parts, Pem, Quotas, Tls, Traces};
use inferry_store::{DEFAULT_QUERY_TIME, Database, make_private};
use inferry_worker::{Limits, Settings, Worker};
use tokio::signal::unix::{SignalKind, signal};

use crate::Failure;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7433";

/// How long the last saves may take, once requests have drained.
const SAVE_TIME: Duration = Duration::from_secs(10);

const SERVE_EXAMPLES: &str = "\
Examples:
  inferry serve
  inferry serve --database postgres://inferry@db/inferry --worker http://workers:7434";

/// Serves gRPC, REST and the dashboard on one port until SIGTERM or Ctrl-C.
#[derive(clap::Args)]
#[command(after_help = SERVE_EXAMPLES)]
pub struct ServeArguments {
    /// Beyond loopback there must be a token or --client-ca. With port 0 the system picks one.
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS, env = "INFERRY_LISTEN")]
    listen: SocketAddr,
    /// Workers that do the compiling: all the addresses of this host. May be repeated [default: compile here]
    #[arg(long, value_name = "URL")]
    worker: Vec<String>,
    /// The authority that signed the workers' certificates [default: the system's]
    #[arg(long, value_name = "PEM", requires = "worker", help_heading = "TLS")]
    worker_ca: Option<PathBuf>,
    /// The certificate to show to workers.
    #[arg(long, value_name = "PEM", requires_all = ["worker", "worker_key"], help_heading = "TLS")]
    worker_cert: Option<PathBuf>,
    #[arg(long, value_name = "PEM", requires = "worker_cert", help_heading = "TLS")]
    worker_key: Option<PathBuf>,
    #[command(flatten)]
    process: Process,
}

/// Compiles for the front ends that name it, until SIGTERM or Ctrl-C.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  inferry worker --listen 0.0.0.0:7434 --database postgres://inferry@db/inferry")]
pub struct WorkerArguments {
    /// Beyond loopback there must be a token or --client-ca. With port 0 the system picks one.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7434", env = "INFERRY_LISTEN")]
    listen: SocketAddr,
    #[command(flatten)]
    process: Process,
}

#[derive(clap::Args)]
pub struct DatabaseArgument {
    /// postgres://USER@HOST/NAME or sqlite://PATH [default: a SQLite file in your data folder]
    #[arg(long, value_name = "URL", env = "INFERRY_DATABASE", hide_env_values = true, global = true)]
    database: Option<String>,
    /// The time for one query of the database. Eviction and purges have twenty times as long.
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_QUERY_TIME.as_secs() as u16, global = true)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..), help_heading = "Limits")]
    max_query_seconds: u16,
}

#[derive(clap::Args)]
struct Process {
    #[command(flatten)]
    database: DatabaseArgument,
    /// Also serves /healthz, /readyz and /metrics here, with no TLS and no token. They show nothing of any tenant's.
    #[arg(long, value_name = "ADDR")]
    probes: Option<SocketAddr>,
    /// How many requests are worked on at once. One tenant gets at most three quarters.
    #[arg(long, value_name = "COUNT", default_value_t = Settings::default().threads)]
    threads: NonZero<usize>,
    /// How much memory the process may keep, besides the requests in flight.
    #[arg(long, value_name = "MIB", default_value_t = Settings::default().memory_mib)]
    memory: NonZero<u32>,
    /// The cap on what the database holds for each tenant. What was least recently used goes first, and uploads may
    /// take three quarters.
    #[arg(long, value_name = "MIB", default_value_t = Settings::default().cache_mib)]
    cache_size: NonZero<u32>,
    /// The share of instances served, from 0 to 1, that are compiled again from nothing and compared.
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = share)]
    audit: f64,
    /// The certificate to show to callers, followed by any between it and the root.
    #[arg(long, value_name = "PEM", requires = "tls_key", help_heading = "TLS")]
    tls_cert: Option<PathBuf>,
    #[arg(long, value_name = "PEM", requires = "tls_cert", help_heading = "TLS")]
    tls_key: Option<PathBuf>,
    /// Callers must show a certificate that this authority signed.
    #[arg(long, value_name = "PEM", requires = "tls_cert", help_heading = "TLS")]
    client_ca: Option<PathBuf>,
    #[command(flatten)]
    limits: LimitArguments,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
struct LimitArguments {
    /// A request's body, also once it is decompressed.
    #[arg(long, value_name = "MIB", default_value_t = (Quotas::default().body_bytes >> 20) as u16)]
    max_body: u16,
    /// Levels of terms inside one term.
    #[arg(long, value_name = "COUNT", default_value_t = Limits::default().nesting)]
    #[arg(value_parser = clap::value_parser!(u32).range(32..=1024))]
    max_nesting: u32,
    /// Instructions in one body, as it is written or after inlining.
    #[arg(long, value_name = "COUNT", default_value_t = Limits::default().instructions)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1 << 26))]
    max_instructions: u32,
    /// Signatures, entries or keys in one request.
    #[arg(long, value_name = "COUNT", default_value_t = Settings::default().longest_batch)]
    max_batch: u32,
    /// Instructions that inference visits for one instance and its callees.
    #[arg(long, value_name = "COUNT", default_value_t = Limits::default().steps)]
    max_steps: u64,
    /// Roughly what reading one request, or compiling one instance and its callees, may take.
    #[arg(long, value_name = "MIB", default_value_t = (Limits::default().bytes >> 20) as u32)]
    max_request_memory: u32,
    /// A reply, or one result of a batch. It is never more than a quarter of --max-request-memory.
    #[arg(long, value_name = "MIB", default_value_t = (Settings::default().reply_bytes >> 20) as u16)]
    max_reply: u16,
    /// The time for one request.
    #[arg(long, value_name = "SECONDS", default_value_t = Quotas::default().time.as_secs() as u32)]
    max_seconds: u32,
    /// Requests in flight, running or waiting.
    #[arg(long, value_name = "COUNT", default_value_t = Quotas::default().requests)]
    max_requests: u32,
    /// The same, for one tenant.
    #[arg(long, value_name = "COUNT", default_value_t = Quotas::default().tenant_requests)]
    max_tenant_requests: u32,
    /// Open connections, as far as the hard limit on open files allows.
    #[arg(long, value_name = "COUNT", default_value_t = Quotas::default().connections)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1 << 24))]
    max_connections: u32,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("a share is a number from 0 to 1")
}

impl DatabaseArgument {
    pub async fn open(self) -> Result<Database, Failure> {
        let default = || {
            let folder = dirs::data_local_dir().and_then(|folder| folder.into_os_string().into_string().ok());
            let folder =
                folder.ok_or_else(|| Failure::Broken("cannot find your data folder; pass --database".to_owned()))?;
            let path = format!("{folder}/inferry/inferry.db");
            make_private(path.as_ref()).map_err(Failure::of(format!("cannot make {path} private")))?;
            Ok::<_, Failure>(format!("sqlite://{path}"))
        };
        let query_time = Duration::from_secs(self.max_query_seconds.into());
        Database::open(&self.database.map_or_else(default, Ok)?, query_time)
            .await
            .map_err(Failure::of("cannot open the database"))
    }
}

pub async fn serve(arguments: ServeArguments) -> Result<(), Failure> {
    let ServeArguments { listen, worker, worker_ca, worker_cert, worker_key, process } = arguments;
    if worker.is_empty() {
        return run(listen, process, "server", None).await;
    }
    let fleet = Fleet::new(&worker, &Pem { authorities: worker_ca, identity: worker_cert.zip(worker_key) });
    run(listen, process, "front end", Some(fleet.map_err(Failure::of("cannot use the workers"))?)).await
}

pub async fn work(arguments: WorkerArguments) -> Result<(), Failure> {
    run(arguments.listen, arguments.process, "worker", None).await
}

async fn run(listen: SocketAddr, process: Process, role: &str, fleet: Option<Fleet>) -> Result<(), Failure> {
    let Process { database, probes, threads, memory, cache_size, audit, tls_cert, tls_key, client_ca, limits: most } =
        process;
    let (steps, bytes) = (most.max_steps, u64::from(most.max_request_memory) << 20);
    let limits = Limits { nesting: most.max_nesting, instructions: most.max_instructions, steps, bytes };
    let settings = Settings {
        threads,
        memory_mib: memory,
        cache_mib: cache_size,
        audit,
        limits,
        longest_batch: most.max_batch,
        // A reply is held several times over on its way out.
        reply_bytes: (u64::from(most.max_reply) << 20).min(bytes / 4) as usize,
        release_memory: || mimalloc::collect(true),
    };
    let quotas = Quotas {
        body_bytes: u64::from(most.max_body) << 20,
        requests: most.max_requests,
        tenant_requests: most.max_tenant_requests,
        time: Duration::from_secs(most.max_seconds.into()),
        connections: most.max_connections,
    };
    let tls = tls_cert.zip(tls_key).map(|identity| Tls::new(Pem { authorities: client_ca, identity: Some(identity) }));
    let tls = tls.transpose().map_err(Failure::of("cannot set up TLS"))?;
    let traces = Traces::from_environment().map_err(Failure::of("cannot export traces"))?;
    let database = database.open().await?;

    let listener = Listener::bind(listen, &database, tls.as_ref()).await.map_err(Failure::of("cannot serve"))?;
    let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.address());
    let name = format!("{} {}", gethostname::gethostname().display(), listener.address());
    let worker = Worker::new(
        Some(database.clone()),
        settings,
        v1::Process { name, role: role.to_owned(), ..Default::default() },
    );
    let parts = Parts { database, worker: worker.clone(), fleet, quotas, tls };
    let server = listener.prepare(parts).await.map_err(Failure::of("cannot start"))?;
    probes.map_or(Ok(()), |address| server.serve_probes(address)).map_err(Failure::of("cannot serve probes"))?;

    let watch = |kind| signal(kind).map_err(Failure::of("cannot watch for signals"));
    let (mut terminate, mut interrupt) = (watch(SignalKind::terminate())?, watch(SignalKind::interrupt())?);
    // A file that cannot grow is then a failed write, and not the end of the process.
    _ = watch(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    println!("listening on {url}");
    let served = server.run(stop).await;

    let saved = tokio::time::timeout(SAVE_TIME, worker.close()).await;
    traces.close();
    served.map_err(Failure::of("cannot serve"))?;
    saved
        .map_err(Failure::of("cannot save the last code instances"))?
        .map_err(Failure::of("cannot save the last code instances"))
}
