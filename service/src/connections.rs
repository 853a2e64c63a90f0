//! Accepts connections, and closes those that only take up room, so that no client can use up the process's files.
//!
//! At the limit, a new connection takes the place of the one that has been idle for longest.

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    task::Context,
    time::Duration,
};

use futures_util::{Stream, StreamExt, stream, task::AtomicWaker};
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};
use tonic::{
    Extensions,
    transport::server::{TcpIncoming, TlsConnectInfo},
};

use crate::socket::Socket;

/// How long a client has to make its first request, and to read a reply once its deadline has passed.
const PATIENCE: Duration = Duration::from_secs(10);

/// For the database, the workers, the probes' port and the runtime.
const RESERVED_FILES: u64 = 128;

const WARN_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct Connections {
    most: u32,
    room: Arc<Semaphore>,
    open: Mutex<HashMap<u64, Arc<Connection>>>,
    last_id: AtomicU64,
    count: Gauge,
    closed: Family<[(&'static str, &'static str); 1], Counter>,
    warned_at: Mutex<Option<Instant>>,
}

pub(crate) struct Connection {
    usage: Mutex<Usage>,
    is_closed: AtomicBool,
    /// For a read and for a write.
    wakers: [AtomicWaker; 2],
}

struct Usage {
    last_used: Instant,
    is_silent: bool,
    /// Of the requests in flight.
    deadlines: Vec<Instant>,
}

/// A connection counts towards the limit until this is dropped.
pub(crate) struct Admission {
    pub(crate) connection: Arc<Connection>,
    connections: Arc<Connections>,
    id: u64,
    _room: OwnedSemaphorePermit,
}

/// Raises the process's limit on open files as far as `wanted` connections need, and says how many it then allows.
pub(crate) fn allow_files_for(wanted: u32) -> u32 {
    let (Rlimit { current, maximum }, needed) = (getrlimit(Resource::Nofile), u64::from(wanted) + RESERVED_FILES);
    if current.is_some_and(|current| current < needed) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(needed.min(maximum.unwrap_or(needed))), maximum });
    }
    let files = getrlimit(Resource::Nofile).current.unwrap_or(needed).min(needed);
    files.saturating_sub(RESERVED_FILES).max(1) as u32
}

impl Connections {
    /// Looks for connections to close once a second, until it is dropped.
    pub(crate) fn start(most: u32) -> Arc<Self> {
        let (room, (open, last_id, count, closed, warned_at)) =
            (Semaphore::new(most as usize).into(), Default::default());
        let connections = Arc::new(Self { most, room, open, last_id, count, closed, warned_at });
        let weak = Arc::downgrade(&connections);
        tokio::spawn(async move {
            while weak.upgrade().inspect(|connections| connections.close_stalled()).is_some() {
                sleep(Duration::from_secs(1)).await;
            }
        });
        connections
    }

    pub(crate) fn register_metrics(&self, registry: &mut Registry) {
        registry.register("connections", "Open connections of clients", self.count.clone());
        registry.register("connections_closed", "Connections that the server closed, by cause", self.closed.clone());
        ["silent", "unread", "displaced", "refused"].into_iter().for_each(|cause| _ = self.counter(cause));
    }

    fn counter(&self, cause: &'static str) -> Counter {
        self.closed.get_or_create(&[("cause", cause)]).clone()
    }

    pub(crate) fn accept(self: &Arc<Self>, incoming: TcpIncoming) -> impl Stream<Item = io::Result<Socket>> + use<> {
        stream::unfold((self.clone(), incoming), async |(connections, mut incoming)| {
            loop {
                match incoming.next().await? {
                    Ok(stream) => match connections.admit().await {
                        Some(admission) => return Some((Ok(Socket::new(stream, admission)), (connections, incoming))),
                        None => _ = connections.counter("refused").inc(),
                    },
                    Err(error) => {
                        connections.warn(format_args!("cannot accept a connection: {error}"));
                        sleep(Duration::from_millis(10)).await;
                    }
                }
            }
        })
    }

    /// `None` if every connection has a request in flight.
    async fn admit(self: &Arc<Self>) -> Option<Admission> {
        if self.room.available_permits() == 0 {
            self.warn(format_args!(
                "all {} connections are taken, so idle ones are closed; raise --max-connections and `ulimit -n`",
                self.most
            ));
            self.close(&*self.longest_idle()?, "displaced");
        }
        let room = timeout(Duration::from_secs(1), self.room.clone().acquire_owned()).await.ok()?.ok()?;
        let usage = Usage { last_used: Instant::now(), is_silent: true, deadlines: Vec::new() }.into();
        let connection = Arc::new(Connection { usage, is_closed: false.into(), wakers: Default::default() });
        let id = self.last_id.fetch_add(1, Ordering::Relaxed);
        self.open.lock().insert(id, connection.clone());
        self.count.inc();
        Some(Admission { connection, connections: self.clone(), id, _room: room })
    }

    fn longest_idle(&self) -> Option<Arc<Connection>> {
        let open = self.open.lock();
        let idle = open.values().filter(|it| !it.is_closed.load(Ordering::Relaxed)).filter_map(|connection| {
            let usage = connection.usage.lock();
            usage.deadlines.is_empty().then_some((usage.last_used, connection))
        });
        idle.min_by_key(|it| it.0).map(|(_, connection)| connection.clone())
    }

    fn close_stalled(&self) {
        let now = Instant::now();
        for connection in self.open.lock().values() {
            let usage = connection.usage.lock();
            if usage.is_silent && usage.last_used + PATIENCE < now {
                self.close(connection, "silent");
            } else if usage.deadlines.iter().any(|&deadline| deadline + PATIENCE < now) {
                self.close(connection, "unread");
            }
        }
    }

    fn close(&self, connection: &Connection, cause: &'static str) {
        if !connection.is_closed.swap(true, Ordering::AcqRel) {
            self.counter(cause).inc();
            connection.wakers.iter().for_each(AtomicWaker::wake);
        }
    }

    fn warn(&self, message: std::fmt::Arguments) {
        let mut warned_at = self.warned_at.lock();
        if warned_at.is_none_or(|time| time.elapsed() > WARN_EVERY) {
            *warned_at = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }
}

impl Connection {
    /// The one that a request came over.
    pub(crate) fn of(extensions: &Extensions) -> &Arc<Self> {
        let over_tls = || extensions.get().map(TlsConnectInfo::get_ref);
        extensions.get().or_else(over_tls).expect("each socket names its connection")
    }

    pub(crate) fn note_request(&self) {
        let mut usage = self.usage.lock();
        (usage.last_used, usage.is_silent) = (Instant::now(), false);
    }

    /// It is not idle until the same deadline is passed to [`Self::end_request`].
    pub(crate) fn begin_request(&self, deadline: Instant) {
        self.usage.lock().deadlines.push(deadline);
    }

    pub(crate) fn end_request(&self, deadline: Instant) {
        let mut usage = self.usage.lock();
        let position = usage.deadlines.iter().position(|&it| it == deadline);
        position.into_iter().for_each(|position| _ = usage.deadlines.swap_remove(position));
        usage.last_used = Instant::now();
    }

    /// Fails once the connection is to be closed. Until then, the task will be woken for that.
    pub(crate) fn check_open(&self, context: &Context, is_write: bool) -> io::Result<()> {
        self.wakers[usize::from(is_write)].register(context.waker());
        if self.is_closed.load(Ordering::Acquire) { Err(io::ErrorKind::ConnectionAborted.into()) } else { Ok(()) }
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.connections.open.lock().remove(&self.id);
        self.connections.count.dec();
    }
}
