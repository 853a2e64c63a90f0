//! Which workers there are. DNS says where to look, and the standard health check says who is there.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::http::Uri;
use inferry_ir::{Digest, Digester};
use parking_lot::RwLock;
use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::{Error, Pem, certificates::Renewing, rpcs::Client, tls::HANDSHAKE_TIME};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// A worker that says nothing for this long has frozen or gone, and its requests go elsewhere.
const SILENCE: Duration = Duration::from_secs(5);

pub(super) struct Members {
    sources: Vec<Source>,
    counts: Family<[(&'static str, &'static str); 1], Gauge>,
}

/// One `--worker`.
struct Source {
    /// As `host:port`.
    name: String,
    tls: Option<Renewing<ClientTlsConfig>>,
    members: RwLock<Vec<Arc<Member>>>,
}

pub(super) struct Member {
    address: SocketAddr,
    /// With the settings of TLS that it was made with.
    channel: RwLock<(Channel, Option<Arc<ClientTlsConfig>>)>,
    is_up: AtomicBool,
    is_probed: AtomicBool,
    /// Changes each time that it comes up.
    life: AtomicU64,
    in_flight: AtomicU32,
}

/// One request's stay with a worker.
pub(super) struct Lease {
    member: Arc<Member>,
    pub(super) life: u64,
}

impl Members {
    pub(super) fn new(urls: &[String], certificates: &Pem) -> Result<Self, Error> {
        let source = |url: &String| {
            let malformed = || Error::Setting("a worker's URL is http://HOST:PORT or https://HOST:PORT".to_owned());
            let uri: Uri = url.parse().map_err(|_| malformed())?;
            let (host, port) = uri.host().zip(uri.port_u16()).ok_or_else(malformed)?;
            let tls = match uri.scheme_str() {
                Some("http") if *certificates == Pem::default() => None,
                Some("http") => return Err(Error::Setting("with certificates for workers, use https://".to_owned())),
                Some("https") => {
                    let domain = host.trim_matches(['[', ']']).to_owned();
                    Some(Renewing::new(certificates.clone(), move |pem| {
                        let tls = pem.for_grpc_client()?.domain_name(&domain).timeout(HANDSHAKE_TIME);
                        // Certificates that cannot be used are reported now.
                        endpoint(([127, 0, 0, 1], port).into(), Some(&tls)).map(|_| tls)
                    })?)
                }
                _ => return Err(malformed()),
            };
            Ok(Source { name: format!("{host}:{port}"), tls, members: RwLock::default() })
        };
        Ok(Self { sources: urls.iter().map(source).collect::<Result<_, _>>()?, counts: Family::default() })
    }

    /// Looks once, and then goes on looking until it is dropped.
    pub(super) async fn watch(self: &Arc<Self>, registry: &mut Registry) {
        registry.register("workers", "Workers that this front end knows, by whether they answer", self.counts.clone());
        let first = futures_util::future::join_all(self.look().await);
        _ = tokio::time::timeout(LOOK_EVERY, first).await;
        self.count();
        let weak = Arc::downgrade(self);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                let Some(members) = weak.upgrade() else { return };
                members.count();
                members.look().await;
            }
        });
    }

    /// Returns the probes that it has started. A worker that is slow to answer holds up no other's.
    async fn look(&self) -> Vec<tokio::task::JoinHandle<()>> {
        for source in &self.sources {
            // A name that does not resolve now may be a fault of DNS, so its workers stay for as long as they answer.
            let found = tokio::time::timeout(SILENCE, tokio::net::lookup_host(&source.name)).await;
            let addresses: Vec<_> = found.ok().and_then(Result::ok).into_iter().flatten().collect();
            let mut members = source.members.write();
            members.retain(|it| addresses.contains(&it.address) || addresses.is_empty() && it.is_up.load(Relaxed));
            let tls = source.tls.as_ref().map(Renewing::get);
            let connect = |address| Some((endpoint(address, tls.as_deref()).ok()?.connect_lazy(), tls.clone()));
            // Requests in flight finish on the connection that they have.
            for member in members.iter() {
                let mut channel = member.channel.write();
                if channel.1.as_ref().map(Arc::as_ptr) != tls.as_ref().map(Arc::as_ptr)
                    && let Some(renewed) = connect(member.address)
                {
                    *channel = renewed;
                }
            }
            for address in addresses {
                if members.iter().all(|member| member.address != address) {
                    members.extend(connect(address).map(|channel| Member::new(address, channel)));
                }
            }
        }
        let idle = self.all().into_iter().filter(|member| !member.is_probed.swap(true, Relaxed));
        idle.map(|member| tokio::spawn(member.probe())).collect()
    }

    fn all(&self) -> Vec<Arc<Member>> {
        self.sources.iter().flat_map(|source| source.members.read().clone()).collect()
    }

    fn count(&self) {
        for (state, is_up) in [("up", true), ("down", false)] {
            let count = self.all().iter().filter(|member| member.is_up.load(Relaxed) == is_up).count();
            self.counts.get_or_create(&[("state", state)]).set(count as i64);
        }
    }

    /// Those that answer, in an order that every front end agrees on.
    pub(super) fn ranked(&self, near: Digest) -> Vec<Arc<Member>> {
        let mut members = self.all();
        members.retain(|member| member.is_up.load(Relaxed));
        members.sort_by_cached_key(|it| {
            Digester::new("rank").digest(near).bytes(it.address.to_string().as_bytes()).finish()
        });
        members
    }
}

fn endpoint(address: SocketAddr, tls: Option<&ClientTlsConfig>) -> Result<Endpoint, Error> {
    let scheme = if tls.is_some() { "https" } else { "http" };
    let endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))?
        .connect_timeout(SILENCE)
        .http2_keep_alive_interval(LOOK_EVERY)
        .keep_alive_timeout(SILENCE)
        .http2_adaptive_window(true);
    Ok(tls.cloned().into_iter().try_fold(endpoint, Endpoint::tls_config)?)
}

impl Member {
    fn new(address: SocketAddr, channel: (Channel, Option<Arc<ClientTlsConfig>>)) -> Arc<Self> {
        let (is_up, is_probed, life, in_flight) = Default::default();
        Arc::new(Self { address, channel: channel.into(), is_up, is_probed, life, in_flight })
    }

    async fn probe(self: Arc<Self>) {
        let mut health = HealthClient::new(self.channel.read().0.clone());
        match tokio::time::timeout(SILENCE, health.check(HealthCheckRequest::default())).await {
            Ok(Ok(_)) if !self.is_up.load(Relaxed) => {
                self.life.store(fastrand::u64(1..), Relaxed);
                self.is_up.store(true, Relaxed);
                tracing::info!(worker = %self.address, "a worker has joined");
            }
            Ok(Ok(_)) => {}
            Ok(Err(status)) => self.fail(status.message()),
            Err(_) => self.fail("it does not answer"),
        }
        self.is_probed.store(false, Relaxed);
    }

    /// It is logged once each time, and also if the worker has never answered.
    fn fail(&self, cause: &str) {
        if self.is_up.swap(false, Relaxed) || self.life.compare_exchange(0, 1, Relaxed, Relaxed).is_ok() {
            tracing::warn!(worker = %self.address, cause, "a worker is down");
        }
    }

    pub(super) fn client(&self) -> Client {
        Client::new(self.channel.read().0.clone()).max_decoding_message_size(usize::MAX)
    }

    pub(super) fn load(&self) -> u32 {
        self.in_flight.load(Relaxed)
    }

    pub(super) fn lease(self: &Arc<Self>) -> Lease {
        self.in_flight.fetch_add(1, Relaxed);
        Lease { member: self.clone(), life: self.life.load(Relaxed) }
    }
}

impl Lease {
    pub(super) fn fail(&self, cause: &str) {
        self.member.fail(cause);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.member.in_flight.fetch_sub(1, Relaxed);
    }
}
