//! Runs blocking work off the async runtime, a bounded amount at a time and in order of arrival.

use std::{
    num::NonZero,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::Semaphore;

use crate::{error::Result, load::Load};

/// Tokio's blocking threads sleep when they are idle, where rayon's spin and wake each other. That leaves the other
/// core of a small machine to the client.
pub(crate) struct Pool {
    permits: Arc<Semaphore>,
    load: Load,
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
        Self { permits: Arc::new(Semaphore::new(threads.get().min(Semaphore::MAX_PERMITS))), load }
    }

    /// Dropping the future sets the flag that `work` is given. A panic in `work` becomes an error.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&AtomicBool) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let waiting = Counted::new(&self.load.waiting);
        let permit = self.permits.clone().acquire_owned().await.expect("the semaphore is never closed");
        drop(waiting);
        let busy = Counted::new(&self.load.busy);
        self.load.note_start();
        let cancel = CancelOnDrop(Arc::default());
        let cancelled = cancel.0.clone();
        let task = tokio::task::spawn_blocking(move || {
            let _held = (permit, busy);
            work(&cancelled)
        });
        task.await?
    }
}

/// Waits for the database, from work that the pool runs.
pub(crate) fn wait<T>(query: impl Future<Output = inferry_store::Result<T>>) -> Result<T> {
    Ok(wait_for(query)?)
}

/// The same, for a caller that looks at the result itself.
pub(crate) fn wait_for<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Handle::current().block_on(work)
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
