//! How hard the process is working.

use std::{
    num::NonZero,
    sync::{Arc, LazyLock},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;

#[derive(Clone, Default)]
pub(crate) struct Load {
    pub(crate) busy: Gauge,
    pub(crate) waiting: Gauge,
    pub(crate) compiler_bytes: Gauge,
    /// When work last started on the last free core.
    crowded_at: Arc<Mutex<Option<Instant>>>,
}

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

impl Load {
    fn has_every_core(&self) -> bool {
        self.busy.get() as usize >= *CORES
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
