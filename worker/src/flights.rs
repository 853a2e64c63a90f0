//! Lets equal requests that are in flight together share one computation.

use std::sync::Arc;

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared, WeakShared},
};
use inferry_ir::Digest;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

type Running<T> = Arc<Mutex<FxHashMap<Digest, WeakShared<BoxFuture<'static, T>>>>>;

pub(crate) struct Flights<T>(Running<T>);

/// Takes a flight off the list when it ends or is abandoned.
struct Listed<T>(Running<T>, Digest);

impl<T> Drop for Listed<T> {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

impl<T: Clone + Send + Sync + 'static> Flights<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// The flight with this key, which is `work` if there was none. Its callers drive it, so it needs no task of its
    /// own, and it is dropped when the last of them is.
    pub(crate) fn join(
        &self,
        key: Digest,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Shared<BoxFuture<'static, T>> {
        let mut running = self.0.lock();
        running.get(&key).and_then(WeakShared::upgrade).unwrap_or_else(|| {
            let listed = Listed(self.0.clone(), key);
            let flight = work.inspect(move |_| drop(listed)).boxed().shared();
            running.insert(key, flight.downgrade().expect("the flight has not been polled"));
            flight
        })
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_flight_outlives_the_caller_that_started_it() {
        let flights = Flights::new();
        let first = flights.join(Digest::of(b"a"), ready(1));
        let second = flights.join(Digest::of(b"a"), ready(2));
        let other = flights.join(Digest::of(b"b"), ready(3));
        drop(first);
        assert_eq!((second.await, other.await), (1, 3));
        assert_eq!(flights.join(Digest::of(b"a"), ready(4)).await, 4);
        assert!(flights.0.lock().is_empty());
    }

    #[test]
    fn a_flight_is_dropped_with_its_last_caller() {
        let flights = Flights::new();
        let (sender, receiver) = oneshot::channel::<()>();
        let first = flights.join(Digest::of(b"a"), receiver.map(drop));
        let second = flights.join(Digest::of(b"a"), ready(()));
        drop(first);
        assert!(!sender.is_closed());
        drop(second);
        assert!(sender.is_closed());
        assert!(flights.0.lock().is_empty());
    }
}
