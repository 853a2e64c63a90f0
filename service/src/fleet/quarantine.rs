//! Keeps one request from killing worker after worker.
//!
//! A request that was with a worker when it died is a suspect. Suspects are retried one at a time, so that the guilty one
//! takes no other with it. One that has been with two is refused for a while.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use inferry_ir::Digest;
use inferry_worker::{Error, Reason};
use parking_lot::Mutex;

const MOST_DEATHS: usize = 2;
const TERM: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Quarantine {
    /// For each suspect, when it was last blamed and for which workers' lives. Equal requests share one death.
    suspects: Mutex<HashMap<Digest, (Instant, Vec<u64>)>>,
    turn: tokio::sync::Mutex<()>,
}

impl Quarantine {
    fn is_empty(&self) -> bool {
        let mut suspects = self.suspects.lock();
        suspects.retain(|_, (blamed, _)| blamed.elapsed() < TERM);
        suspects.is_empty()
    }

    fn deaths(&self, request: Digest) -> usize {
        self.suspects.lock().get(&request).map_or(0, |(_, lives)| lives.len())
    }

    /// A suspect waits for its turn, which lasts until the guard is dropped.
    pub(super) async fn admit(
        &self,
        identity: &(dyn Fn() -> Digest + Sync),
    ) -> Result<Option<tokio::sync::MutexGuard<'_, ()>>, Error> {
        let Some(request) = (!self.is_empty()).then(identity) else { return Ok(None) };
        let turn = if (1..MOST_DEATHS).contains(&self.deaths(request)) { Some(self.turn.lock().await) } else { None };
        if self.deaths(request) >= MOST_DEATHS {
            let minutes = TERM.as_secs() / 60;
            let message = format!(
                "{MOST_DEATHS} workers died while they had this request, so it is refused for {minutes} minutes"
            );
            return Err(Reason::Quarantined.because(message));
        }
        Ok(turn)
    }

    pub(super) fn blame(&self, request: Digest, life: u64) {
        let mut suspects = self.suspects.lock();
        let (blamed, lives) = suspects.entry(request).or_insert_with(|| (Instant::now(), Vec::new()));
        if !lives.contains(&life) {
            *blamed = Instant::now();
            lives.push(life);
        }
    }

    pub(super) fn acquit(&self, identity: &dyn Fn() -> Digest, has_succeeded: bool) {
        if has_succeeded && !self.is_empty() {
            let request = identity();
            self.suspects.lock().remove(&request);
        }
    }
}
