//! Stops work that has no error path of its own.
//!
//! A layout, a substitution or a join can take exponential time and memory in a small program, and is asked for from
//! hundreds of places. So such work is stopped by unwinding, from [`recurse`](crate::recurse) and
//! [`Universe::intern`](crate::Universe::intern). Code that calls either must leave shared state whole meanwhile:
//! compute first, then store.

use std::{
    any::Any,
    cell::{Cell, RefCell},
    panic::resume_unwind,
    time::{Duration, Instant},
};

const POLLS_BETWEEN_CHECKS: u32 = 32;

/// How long cancelled work has to stop by itself, which lets it account for what it did.
const GRACE: Duration = Duration::from_millis(100);

/// The payload with which supervised work unwinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Interruption {
    #[error("the work was cancelled")]
    Cancelled,
    #[error("the types and constants of this request take more than {} MiB of memory", limit >> 20)]
    TooMuchMemory { limit: u64 },
}

impl Interruption {
    /// `None` for the payload of a panic.
    pub fn of(payload: &(dyn Any + Send)) -> Option<Self> {
        payload.downcast_ref().copied()
    }
}

struct Supervisor {
    is_cancelled: Box<dyn Fn() -> bool>,
    cancelled_at: Option<Instant>,
    limit: u64,
}

thread_local! {
    static SUPERVISOR: RefCell<Option<Supervisor>> = const { RefCell::new(None) };
    static POLLS: Cell<u32> = const { Cell::new(0) };
    static BYTES: Cell<u64> = const { Cell::new(0) };
}

struct Dismissal;

impl Drop for Dismissal {
    fn drop(&mut self) {
        SUPERVISOR.take();
    }
}

/// Runs `work`, which unwinds with an [`Interruption`] soon after it is cancelled or has interned `limit` bytes. If it
/// catches that and goes on, it has `limit` bytes again. Calls do not nest.
pub fn supervise<T>(is_cancelled: impl Fn() -> bool + 'static, limit: u64, work: impl FnOnce() -> T) -> T {
    let _dismissal = Dismissal;
    SUPERVISOR.set(Some(Supervisor { is_cancelled: Box::new(is_cancelled), cancelled_at: None, limit }));
    BYTES.set(0);
    work()
}

/// Counts memory towards the limit. It never unwinds, so a lock may be held.
pub(crate) fn charge(bytes: usize) {
    BYTES.set(BYTES.get().wrapping_add(bytes as u64));
}

#[inline]
pub(crate) fn poll() {
    let polls = POLLS.get().wrapping_add(1);
    POLLS.set(polls);
    if polls.is_multiple_of(POLLS_BETWEEN_CHECKS) {
        check();
    }
}

#[cold]
fn check() {
    let verdict = SUPERVISOR.with_borrow_mut(|supervisor| supervisor.as_mut()?.verdict());
    if let Some(interruption) = verdict.filter(|_| !std::thread::panicking()) {
        BYTES.set(0);
        resume_unwind(Box::new(interruption));
    }
}

impl Supervisor {
    fn verdict(&mut self) -> Option<Interruption> {
        if BYTES.get() > self.limit {
            return Some(Interruption::TooMuchMemory { limit: self.limit });
        }
        let is_overdue = (self.is_cancelled)() && self.cancelled_at.get_or_insert_with(Instant::now).elapsed() > GRACE;
        is_overdue.then_some(Interruption::Cancelled)
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;
    use crate::{Universe, recurse};

    fn interruption(work: impl FnOnce()) -> Option<Interruption> {
        Interruption::of(&*catch_unwind(AssertUnwindSafe(work)).err()?)
    }

    #[test]
    fn endless_work_stops_when_it_is_cancelled() {
        let endless = || (0..u64::MAX).for_each(|_| recurse(|| ()));
        assert_eq!(interruption(|| supervise(|| true, u64::MAX, endless)), Some(Interruption::Cancelled));
    }

    #[test]
    fn interning_stops_at_the_limit_and_only_while_it_is_supervised() {
        let (universe, limit) = (Universe::default(), 1 << 20);
        let intern = || (0..20_000).for_each(|number| _ = universe.symbol(&number.to_string()));
        assert_eq!(interruption(|| supervise(|| false, limit, intern)), Some(Interruption::TooMuchMemory { limit }));
        assert!(universe.term_count() < 10_000);
        assert_eq!(interruption(intern), None);
    }
}
