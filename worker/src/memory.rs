//! Keeps the process within its memory, by giving up the largest tenant's engine when there is no other way.
//!
//! An engine's size is only estimated, and some input will always beat an estimate. So the resident memory is watched too.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use crate::{Shared, engine::Engine};

/// Measuring takes some microseconds, and asking the allocator for memory back some milliseconds.
const MEASURE_EVERY: Duration = Duration::from_millis(50);

/// How long the memory of a replaced engine is given to return to the system.
const FREEING_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Watch {
    next_measurement: Option<Instant>,
    /// Engines that were replaced. Requests in flight may still have them.
    retired: Vec<Weak<Engine>>,
}

/// 0 where the system does not say.
pub(crate) fn resident_bytes() -> u64 {
    memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem as u64)
}

impl Shared {
    /// It runs after each piece of work.
    pub(crate) fn keep_within_memory(&self) {
        let Some(mut watch) = self.memory.try_lock() else { return };
        let sizes: Vec<_> = self.tenants.read().values().map(|it| (it.engine().footprint(), it.clone())).collect();
        let (total, eighth) = (sizes.iter().map(|it| it.0).sum::<u64>(), self.settings.eighth_of_memory());
        self.metrics.load.compiler_bytes.set(total as i64);
        // While the engines are small, what fills the memory is the requests in flight.
        let is_over = total > 7 * eighth || total > eighth / 2 && self.is_resident_memory_over(&mut watch);
        if let Some((_, largest)) = sizes.iter().max_by_key(|it| it.0).filter(|_| is_over) {
            largest.ledger.metrics.counts.compilers_replaced.inc();
            watch.retired.retain(|engine| engine.strong_count() > 0);
            watch.retired.push(Arc::downgrade(&largest.engine()));
            watch.next_measurement = Some(Instant::now() + FREEING_TIME);
            largest.replace_engine(None);
            // What waits to be saved would keep the old engine alive.
            let (ledger, journal) = (largest.ledger.clone(), self.journal.clone());
            tokio::spawn(async move { tokio::join!(ledger.flush(), journal.save(true)) });
        }
    }

    fn is_resident_memory_over(&self, watch: &mut Watch) -> bool {
        if watch.next_measurement.is_some_and(|time| Instant::now() < time) {
            return false;
        }
        let in_flight: u64 = watch.retired.iter().filter_map(Weak::upgrade).map(|engine| engine.footprint()).sum();
        let is_over = || resident_bytes() > 8 * self.settings.eighth_of_memory() + in_flight;
        let is_over = is_over() && {
            (self.settings.release_memory)();
            is_over()
        };
        watch.next_measurement = Some(Instant::now() + MEASURE_EVERY);
        is_over
    }
}
