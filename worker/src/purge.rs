//! Purges, and the lease that makes one hold in every process.
//!
//! A purge moves the tenant's generation on in the database. A process serves a tenant from memory only under a lease,
//! which it renews by reading the generation, and a purge waits for all leases to run out before it replies. So a process
//! that was frozen or cut off needs no message. One that cannot renew its lease still compiles, since its compiler's own
//! results cannot be wrong, but it uses no answer that another request supplied.

use std::time::{Duration, Instant, SystemTime};

use inferry_ir::Digest;
use inferry_proto::v1::{self, purge_request::Selection as Wanted};
use inferry_store::{Eviction, Removal, Removed, Selection, Supplied};
use parking_lot::Mutex;

use crate::{
    Call, Reason, Tenant,
    error::{Result, parse_digest},
    supplier::shared_hint_key,
    tenant::State,
};

const LEASE_TIME: Duration = Duration::from_secs(2);

const LISTED_ITEMS: u32 = 1000;

pub(crate) struct Lease {
    /// When it runs out, and how many changes of generation this process has seen.
    term: Mutex<(Instant, u64)>,
    /// Held during a renewal. It has the time at which the last one failed.
    renewal: tokio::sync::Mutex<Option<Instant>>,
}

impl Lease {
    /// `read_at` is a time before the generation was read.
    pub(crate) fn new(read_at: Instant) -> Self {
        Self { term: Mutex::new((read_at + LEASE_TIME, 0)), renewal: Default::default() }
    }
}

impl State {
    /// Renews the lease if it has run out. It gives a number that changes with each purge, or `None` if the database
    /// cannot say whether there has been one.
    pub(crate) async fn hold_lease(&self) -> Option<u64> {
        let arrived = Instant::now();
        let held = || Some(*self.lease.term.lock()).filter(|&(end, _)| arrived < end).map(|(_, purges)| purges);
        if let Some(purges) = held() {
            return Some(purges);
        }
        let mut failed_at = self.lease.renewal.lock().await;
        if held().is_some() || failed_at.is_some_and(|time| time > arrived) {
            return held();
        }
        let read_at = Instant::now();
        let Ok(generation) = self.ledger.store.generation().await else {
            *failed_at = Some(Instant::now());
            self.set_lease_lost(true);
            return None;
        };
        // A database that was restored from a backup may have gone back.
        let is_purged = generation != self.engine().generation;
        if is_purged {
            self.replace_engine(Some(generation));
        }
        self.set_lease_lost(false);
        let mut term = self.lease.term.lock();
        *term = (read_at + LEASE_TIME, term.1 + u64::from(is_purged));
        Some(term.1)
    }
}

impl Tenant {
    pub async fn purge(&self, request: v1::PurgeRequest, _: Call) -> Result<v1::PurgeResponse> {
        let ledger = &self.state.ledger;
        ledger.flush().await?;
        let mut removed = Removed::default();
        let selection = match request.selection {
            Some(Wanted::Context(digest)) => Selection::Context(parse_digest(&digest, "a context's digest")?),
            Some(Wanted::World(name)) => Selection::World(self.on_pool(move |it, _| it.stored_row(&name)).await?.id),
            Some(Wanted::IdleSeconds(seconds)) => {
                self.purge_idle(Duration::from_secs(seconds.into()), &mut removed).await?;
                Selection::Nothing
            }
            Some(Wanted::Token(id)) => Selection::Token(token_id(id)?),
            Some(Wanted::Hint(hint)) => {
                if let Ok(id) = hint.parse() {
                    removed += ledger.store.purge(&Selection::Hint(id)).await?;
                }
                Selection::Hint(shared_hint_key(&hint))
            }
            Some(Wanted::Answer(need)) => Selection::Answer(parse_digest(&need, "a need's id")?),
            None => {
                let message = "a purge needs a context, a world, an idle time, a token, a hint or an answer";
                return Err(Reason::MalformedRequest.because(message));
            }
        };
        removed += ledger.store.purge(&selection).await?;
        tokio::time::sleep(LEASE_TIME).await;
        let Removed { instances, memos, worlds, hints } = removed;
        Ok(v1::PurgeResponse { instances, memos, worlds, hints })
    }

    async fn purge_idle(&self, idle: Duration, total: &mut Removed) -> Result<()> {
        let ledger = &self.state.ledger;
        ledger.save_uses().await?;
        let used_by = SystemTime::now().checked_sub(idle).unwrap_or(SystemTime::UNIX_EPOCH);
        let eviction =
            Eviction { used_by, worlds_used_by: used_by, cause: Removal::Purged, ..ledger.eviction(u64::MAX) };
        loop {
            match ledger.evict(eviction).await? {
                removed if removed == Removed::default() => return Ok(()),
                removed => *total += removed,
            }
        }
    }

    pub async fn list_supplied(&self, request: v1::ListSuppliedRequest, _: Call) -> Result<v1::ListSuppliedResponse> {
        let token = if request.token.is_empty() { request.token } else { token_id(request.token)? };
        let after = if request.after.is_empty() { Digest::default() } else { parse_digest(&request.after, "`after`")? };
        self.state.ledger.flush().await?;
        let item = |Supplied { id, provenance, saved_at, module }| v1::Supplied {
            id: id.to_string(),
            token: provenance.token,
            subject: provenance.subject,
            module: module.map_or_default(|digest| digest.to_string()),
            time: saved_at as u64,
        };
        let items = self.state.ledger.store.supplied(&token, after, LISTED_ITEMS).await?;
        Ok(v1::ListSuppliedResponse { items: items.into_iter().map(item).collect() })
    }
}

/// The message leaves the text out, in case the secret was given in place of the id.
fn token_id(text: String) -> Result<String> {
    let is_id = text.len() == 12 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let message =
        "a token's id is 12 hexadecimal digits, as `inferry token list` prints it, or `anonymous` or `unknown`";
    if is_id || text == "anonymous" || text == "unknown" {
        Ok(text)
    } else {
        Err(Reason::MalformedRequest.because(message))
    }
}
