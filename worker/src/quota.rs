//! Limits what clients may upload, so that part of a tenant's cap is always left for code.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use inferry_store::Eviction;

use crate::{Reason, Supplier, error::Result, ledger::Ledger};

/// While uploads are being refused, the store is searched for room no more often than this.
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Quota {
    measurement: tokio::sync::Mutex<Measurement>,
    /// What this process has uploaded since the measurement, some of which may have been there already.
    written: AtomicU64,
    in_flight: AtomicU64,
}

#[derive(Default)]
struct Measurement {
    bytes: Option<u64>,
    searched_at: Option<Instant>,
}

/// Room for one upload, which counts as written once this is dropped.
pub(crate) struct Reservation<'a>(&'a Quota, u64);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.written.fetch_add(self.1, Relaxed);
        self.0.in_flight.fetch_sub(self.1, Relaxed);
    }
}

impl Quota {
    fn used(&self, measurement: &Measurement) -> u64 {
        self.in_flight.load(Relaxed) + self.written.load(Relaxed) + measurement.bytes.unwrap_or(0)
    }
}

impl Ledger {
    /// Makes room for `bytes` by collecting idle worlds, or refuses. Near the quota only the `new_part` counts, so that
    /// what is already stored can always be sent again.
    pub(crate) async fn reserve(
        &self,
        supplier: &Supplier,
        mut bytes: u64,
        new_part: impl Future<Output = inferry_store::Result<u64>>,
    ) -> Result<Reservation<'_>> {
        // Guests stop earlier, so that they cannot lock out the tokens that write.
        let (quota, limit) = (&self.quota, self.upkeep.cap / 4 * if supplier.is_guest { 2 } else { 3 });
        let mut measurement = quota.measurement.lock().await;
        // This takes in what other processes have uploaded, and so bounds how far they can pass the quota together.
        if measurement.bytes.is_none() || quota.written.load(Relaxed) > limit / 16 {
            self.measure_uploads(&mut measurement).await?;
        }
        let excess = |measurement: &Measurement, bytes: u64| match bytes {
            0 => 0,
            _ => (quota.used(measurement) + bytes).saturating_sub(limit),
        };
        if excess(&measurement, bytes) > 0 {
            bytes = new_part.await?;
        }
        let is_due =
            quota.written.load(Relaxed) > 0 || measurement.searched_at.is_none_or(|it| it.elapsed() > RETRY_AFTER);
        if excess(&measurement, bytes) > 0 && bytes <= limit && is_due {
            self.measure_uploads(&mut measurement).await?;
            if let excess @ 1.. = excess(&measurement, bytes) {
                self.save_uses().await?;
                let removed = self.evict(Eviction { only_worlds: true, ..self.eviction(excess + limit / 8) }).await?;
                self.metrics.counts.worlds_collected.inc_by(removed.worlds);
                self.measure_uploads(&mut measurement).await?;
            }
            measurement.searched_at = Some(Instant::now());
        }
        if excess(&measurement, bytes) > 0 {
            let (used, whose) =
                (quota.used(&measurement), if supplier.is_guest { "for guests, half" } else { "three quarters" });
            return Err(Reason::QuotaExceeded.because(format!(
                "the tenant's modules, hints, worlds and refs take {used} bytes, and {bytes} more would pass their quota of \
                 {limit} ({whose} of --cache-size); delete refs, wait a minute for unnamed worlds to become idle, or raise \
                 --cache-size"
            )));
        }
        quota.in_flight.fetch_add(bytes, Relaxed);
        Ok(Reservation(quota, bytes))
    }

    async fn measure_uploads(&self, measurement: &mut Measurement) -> Result<()> {
        let written = self.quota.written.load(Relaxed);
        measurement.bytes = Some(self.store.size_of_uploads().await?);
        self.quota.written.fetch_sub(written, Relaxed);
        Ok(())
    }
}
