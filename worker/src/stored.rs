//! Takes instances from the store. One that is damaged is counted, removed and missed.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use inferry_compiler::{self as compiler, Job, MethodInstance};
use inferry_ir::Digest;
use inferry_proto::v1::{self, CacheOutcome};
use inferry_store::{Candidate, Grounds, InstanceKey};
use rustc_hash::FxHashMap;

use crate::{
    Reason,
    code::{self, CodeInstance},
    engine::Engine,
    error::{Result, parse_digest},
    instances::Placed,
    metrics::Source,
    pool::wait,
    session::{Failure, Session, output_of},
    worlds::describe,
};

/// How many of a world's instances are fetched along with the first that is wanted from the store.
const PREFETCHED_INSTANCES: u32 = 1000;

/// If a world has more, this many times as many are fetched after enough single fetches to pay for that.
const PREFETCH_GROWTH: u32 = 8;

/// What is prefetched for a world does not grow past about this size.
const MOST_PREFETCHED_BYTES: usize = 64 << 20;

/// How many instances from other worlds, newest first, are checked against this one.
pub(crate) const VERSIONS_TRIED: u32 = 32;

/// Stored instances that hold in one world, by key. A client that wants one of them usually goes on to want the rest.
pub(crate) struct Prefetched {
    known: FxHashMap<Digest, Candidate>,
    limit: u32,
    /// How often something else was wanted.
    misses: AtomicU32,
}

impl Prefetched {
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>()
            + self.known.values().map(|known| 2 * size_of::<Candidate>() + known.code.size()).sum::<usize>()
    }
}

impl Session {
    /// A stored instance that holds here. Unless it may `search`, only one that is known to. A failure of the store is
    /// only a miss, and comes with its cause. It fails with needs if only the client can say whether an instance holds.
    pub(crate) fn load(
        &self,
        job: &Job,
        wanted: &MethodInstance,
        key: InstanceKey,
        search: bool,
    ) -> std::result::Result<std::result::Result<Placed, Source>, Failure> {
        let (engine, world) = (&self.engine, self.world.id());
        if !engine.ledger.may_have(key.digest) {
            return Ok(Err(Source::NeverSeen));
        }
        let fetched = engine.prefetch(world).and_then(|prefetched| {
            if prefetched.known.contains_key(&key.digest) {
                return Ok((prefetched, Vec::new()));
            }
            engine.prefetch_more(world, &prefetched)?;
            let others =
                wait(engine.ledger.store.candidates(key.digest, world, if search { VERSIONS_TRIED } else { 0 }))?;
            Ok((prefetched, others))
        });
        let Ok((prefetched, others)) = fetched.inspect_err(|error| engine.ledger.report(error)) else {
            return Ok(Err(Source::Unavailable));
        };
        let mut cause = Source::Removed;
        for candidate in prefetched.known.get(&key.digest).into_iter().chain(&others) {
            if cause != Source::Damaged {
                cause = if candidate.grounds == Grounds::Damaged { Source::Damaged } else { Source::Outdated };
            }
            let Some(first_age) = self.check(job, wanted, candidate)? else { continue };
            let Some(instance) =
                CodeInstance::unpack(engine.universe(), &self.world, key, candidate.id, &candidate.code)
            else {
                engine.discard_damaged(candidate.id);
                cause = Source::Damaged;
                continue;
            };
            let placed = Placed { instance: Arc::new(instance), first_age };
            if matches!(candidate.grounds, Grounds::Reads { .. }) {
                self.save_validity_later(&placed);
            }
            return Ok(Ok(placed));
        }
        Ok(Err(cause))
    }

    /// The age since which the candidate has held, if it holds here.
    pub(crate) fn check(
        &self,
        job: &Job,
        wanted: &MethodInstance,
        candidate: &Candidate,
    ) -> std::result::Result<Option<u32>, Failure> {
        let engine = &self.engine;
        match &candidate.grounds {
            &Grounds::Known { first_age } => Ok(Some(first_age)),
            Grounds::Damaged => {
                engine.discard_damaged(candidate.id);
                Ok(None)
            }
            Grounds::Reads { reads, .. } => {
                let Some(reads) = code::unpack_reads(engine.universe(), &self.world, reads) else { return Ok(None) };
                match self.with_answers(|| engine.compiler.holds(job, wanted, &reads)) {
                    Err(Failure::Compiler(error)) if !matches!(error, compiler::Error::Needs(_)) => Ok(None),
                    verdict => verdict,
                }
            }
        }
    }
}

impl Engine {
    fn prefetch(&self, world: Digest) -> Result<Arc<Prefetched>> {
        let prefetched = self.prefetched.try_get_with(world, || self.fetch_known(world, PREFETCHED_INSTANCES));
        prefetched.map_err(Arc::unwrap_or_clone)
    }

    /// Counts a miss.
    fn prefetch_more(&self, world: Digest, so_far: &Prefetched) -> Result<()> {
        let is_due = so_far.misses.fetch_add(1, Ordering::Relaxed) == so_far.limit / (2 * PREFETCH_GROWTH);
        let has_room = || so_far.size() * PREFETCH_GROWTH as usize <= MOST_PREFETCHED_BYTES;
        if is_due && so_far.known.len() == so_far.limit as usize && has_room() {
            self.prefetched.insert(world, self.fetch_known(world, so_far.limit * PREFETCH_GROWTH)?);
        }
        Ok(())
    }

    fn fetch_known(&self, world: Digest, limit: u32) -> Result<Arc<Prefetched>> {
        let known = wait(self.ledger.store.known_instances(world, limit))?;
        let known = known.into_iter().map(|candidate| (candidate.key, candidate)).collect();
        Ok(Arc::new(Prefetched { known, limit, misses: AtomicU32::new(0) }))
    }

    fn discard_damaged(&self, id: Digest) {
        self.ledger.report_damage("instance", id);
        self.ledger.defer(move |findings| findings.damaged_instances.push(id));
    }

    /// The caller has flushed the ledger, so the store has every instance that this worker has returned.
    pub(crate) fn get_instance(&self, request: &v1::GetInstanceRequest) -> Result<v1::GetInstanceResponse> {
        let (store, output) = (&self.ledger.store, output_of(request.output)?);
        let id = parse_digest(&request.id, "an instance's id")?;
        let unknown = |problem: &str| Reason::UnknownInstance.because(format!("instance {id} {problem}"));
        let row = wait(store.instance(id))?.ok_or_else(|| unknown("is not on this server"))?;
        let world =
            if request.world.is_empty() { self.stored_world(row.first_world) } else { self.world(&request.world) }?;
        let known = wait(store.candidates(row.key.digest, world.id(), 0))?.pop().filter(|known| known.id == id);
        let Some(Grounds::Known { first_age }) = known.map(|known| known.grounds) else {
            return Err(unknown("is not known to hold in that world; compile it there first"));
        };
        let Some(instance) = CodeInstance::unpack(self.universe(), &world, row.key, id, &row.code) else {
            self.discard_damaged(id);
            return Err(unknown("was damaged"));
        };
        let instance = instance.present(self.universe(), &world, first_age, output, CacheOutcome::Database)?;
        Ok(v1::GetInstanceResponse { world: Some(describe(&world)), instance: Some(instance) })
    }
}
