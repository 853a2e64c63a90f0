//! Runs blocking work off the async runtime, a bounded amount at a time and in order of arrival.
//!
//! What is bounded is permits, not the system's threads. Work that has to wait for the database hands its permits back
//! meanwhile, so it must not wait while it holds a lock for which other work would block.

use std::{
    cell::Cell,
    num::NonZero,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use inferry_ir::OutputError;
use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore, watch},
};

use crate::{Error, error::Result, load::Load};

/// A query that ends within this time keeps its permits. That spares it the queue, and keeps a burst of requests from
/// starting a thread each.
const QUICK_QUERY: Duration = Duration::from_millis(20);

/// Tokio's blocking threads sleep when they are idle, where rayon's spin and wake each other. That leaves the other
/// core of a small machine to the client.
#[derive(Clone)]
pub(crate) struct Pool {
    threads: usize,
    /// Work needs a permit of each. The narrowest comes first, so that a tenant's backlog waits in its own queue.
    limits: Vec<Arc<Semaphore>>,
    load: Load,
}

struct Permits {
    _permits: Vec<OwnedSemaphorePermit>,
    _busy: Counted,
}

/// The work on this thread.
struct Running {
    pool: Pool,
    permits: Option<Permits>,
    /// It is closed when the caller goes away.
    caller: watch::Receiver<()>,
}

thread_local!(static RUNNING: Cell<Option<Running>> = const { Cell::new(None) });

/// Ends the work on this thread, also in a panic.
struct Ending;

impl Drop for Ending {
    fn drop(&mut self) {
        RUNNING.take();
    }
}

/// Counts in a gauge for as long as it lives.
struct Counted(Gauge);

impl Counted {
    fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Pool {
    pub(crate) fn new(threads: NonZero<usize>, load: Load) -> Self {
        let threads = threads.get().min(Semaphore::MAX_PERMITS);
        Self { threads, limits: vec![Arc::new(Semaphore::new(threads))], load }
    }

    /// A part of this pool that leaves a quarter of its threads to others, unless it has only one.
    pub(crate) fn share(&self) -> Self {
        let threads = (self.threads - self.threads.div_ceil(4)).max(1);
        let limits = [Arc::new(Semaphore::new(threads))].into_iter().chain(self.limits.iter().cloned()).collect();
        Self { threads, limits, load: self.load.clone() }
    }

    async fn acquire(&self) -> Permits {
        let (_waiting, mut permits) = (Counted::new(&self.load.waiting), Vec::new());
        for limit in &self.limits {
            permits.push(limit.clone().acquire_owned().await.expect("the semaphore is never closed"));
        }
        let busy = Counted::new(&self.load.busy);
        self.load.note_start();
        Permits { _permits: permits, _busy: busy }
    }

    /// Dropping the future sets the flag that `work` is given. A panic in `work` becomes an error.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<AtomicBool>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (_waiter, caller) = watch::channel(());
        let running = Running { permits: Some(self.acquire().await), pool: self.clone(), caller };
        let cancel = CancelOnDrop(Arc::default());
        let cancelled = cancel.0.clone();
        let task = tokio::task::spawn_blocking(move || {
            let _ending = Ending;
            RUNNING.set(Some(running));
            work(&cancelled)
        });
        task.await?
    }
}

impl Running {
    async fn wait<T>(&mut self, query: impl Future<Output = T>) -> Option<T> {
        let Self { pool, permits, caller } = self;
        let waiting = async {
            let mut query = pin!(query);
            if let Ok(result) = tokio::time::timeout(QUICK_QUERY, &mut query).await {
                return result;
            }
            *permits = None;
            let result = query.await;
            *permits = Some(pool.acquire().await);
            result
        };
        tokio::select! {
            biased;
            _ = caller.changed() => None,
            result = waiting => Some(result),
        }
    }
}

/// Waits for the database, from a blocking thread. On the pool, it fails as soon as the caller has gone away.
pub(crate) fn wait<T, E: Into<Error>>(query: impl Future<Output = std::result::Result<T, E>>) -> Result<T> {
    let Some(mut running) = RUNNING.take() else { return Handle::current().block_on(query).map_err(E::into) };
    let result = Handle::current().block_on(running.wait(query));
    RUNNING.set(Some(running));
    result.ok_or(OutputError::Cancelled)?.map_err(E::into)
}

/// Fails if the caller of the work on this thread has gone away.
pub(crate) fn check_caller() -> Result<()> {
    wait(async { Ok::<_, Error>(()) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Reason;

    #[tokio::test]
    async fn a_panic_fails_only_its_own_work() {
        let pool = Pool::new(NonZero::<usize>::MIN, Load::default());
        let error = pool.run::<()>(|_| panic!("on purpose")).await.unwrap_err();
        assert_eq!(error.reason, Reason::Internal);
        assert_eq!(pool.run(|_| Ok(1)).await.unwrap(), 1);
    }

    #[tokio::test]
    async fn dropped_work_is_cancelled_and_frees_its_thread() {
        let pool = Pool::new(NonZero::<usize>::MIN, Load::default());
        let (started, has_started) = tokio::sync::oneshot::channel();
        let endless = pool.run(|cancelled| {
            started.send(()).unwrap();
            while !cancelled.load(Ordering::Relaxed) {
                std::thread::yield_now();
            }
            Ok(())
        });
        tokio::select! {
            _ = endless => panic!("the work ended before it was dropped"),
            _ = has_started => {}
        }
        assert_eq!(pool.run(|_| Ok(1)).await.unwrap(), 1);
    }
}
