//! How hard the process is working.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;

#[derive(Clone, Default)]
pub(crate) struct Load {
    pub(crate) busy: Gauge,
    pub(crate) waiting: Gauge,
    pub(crate) compiler_bytes: Gauge,
    pub(crate) resident_bytes: Gauge,
    cores: i64,
    /// When work last started on the last free core.
    crowded_at: Arc<Mutex<Option<Instant>>>,
}

impl Load {
    pub(crate) fn new(cores: usize) -> Self {
        Self { cores: cores as i64, ..Self::default() }
    }

    fn has_every_core(&self) -> bool {
        self.busy.get() >= self.cores
    }

    /// Whether each piece of work could have a second core.
    pub(crate) fn has_spare_cores(&self) -> bool {
        2 * self.busy.get() <= self.cores && !self.is_crowded()
    }

    pub(crate) fn note_start(&self) {
        if self.has_every_core() {
            *self.crowded_at.lock() = Some(Instant::now());
        }
    }

    /// Whether requests have every core, but for the moments between one piece of work and the next.
    pub(crate) fn is_crowded(&self) -> bool {
        self.has_every_core() || self.crowded_at.lock().is_some_and(|at| at.elapsed() < Duration::from_millis(100))
    }
}
