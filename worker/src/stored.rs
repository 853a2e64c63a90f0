//! Takes instances from the store. One that is damaged is counted, removed and missed.

use std::sync::Arc;

use inferry_compiler::{self as compiler, Job, MethodInstance};
use inferry_ir::{Digest, OutputBudget, Term};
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

/// How many instances from other worlds, newest first, are checked against this one.
pub(crate) const VERSIONS_TRIED: u32 = 32;

/// Stored instances that hold in one world, by key. A client that wants one of them usually goes on to want the rest.
pub(crate) struct Prefetched(FxHashMap<Digest, Candidate>);

impl Prefetched {
    fn new(known: Vec<Candidate>) -> Arc<Self> {
        Arc::new(Self(known.into_iter().map(|candidate| (candidate.key, candidate)).collect()))
    }

    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + self.0.values().map(|known| 2 * size_of::<Candidate>() + known.code.size()).sum::<usize>()
    }
}

impl Session {
    /// Fetches what the store has for these signatures in one query, in place of what was fetched for earlier ones.
    pub(crate) fn fetch_ahead(&self, signatures: impl Iterator<Item = Term>) {
        let (engine, world) = (&self.engine, self.world.id());
        let wanted =
            signatures.flat_map(|it| engine.compiler.method_instances(&self.world, &self.context, it)).flatten();
        let is_stored = |&key: &Digest| engine.ledger.may_have(key) && !engine.instances.contains_key(&(world, key));
        let keys: Vec<_> = wanted.map(|wanted| self.key(&wanted).digest).filter(is_stored).collect();
        // A failure is reported when each is fetched alone.
        *self.fetched.lock() = wait(engine.ledger.store.known_among(world, &keys)).ok().map(Prefetched::new);
    }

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
        } else if self.answers.is_isolated() {
            return Ok(Err(Source::Unavailable));
        }
        let ahead = self.fetched.lock().clone();
        let fetched = ahead.map_or_else(|| engine.prefetch(world), Ok).and_then(|prefetched| {
            if prefetched.0.contains_key(&key.digest) {
                return Ok((prefetched, Vec::new()));
            }
            let others =
                wait(engine.ledger.store.candidates(key.digest, world, if search { VERSIONS_TRIED } else { 0 }))?;
            Ok((prefetched, others))
        });
        let Ok((prefetched, others)) = fetched.inspect_err(|error| engine.ledger.report(error)) else {
            return Ok(Err(Source::Unavailable));
        };
        let mut cause = Source::Removed;
        for candidate in prefetched.0.get(&key.digest).into_iter().chain(&others) {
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
            if !self.answers.agrees_with(&instance.assumptions)? {
                continue;
            }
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
        if let Some(prefetched) = self.prefetched.get(&world) {
            return Ok(prefetched);
        }
        let (store, cache) = (self.ledger.store.clone(), self.prefetched.clone());
        wait(self.prefetching.join(world, async move {
            let prefetched = Prefetched::new(store.known_instances(world, PREFETCHED_INSTANCES).await?);
            cache.insert(world, prefetched.clone());
            Ok(prefetched)
        }))
    }

    fn discard_damaged(self: &Arc<Self>, id: Digest) {
        self.ledger.report_damage("instance", id);
        self.defer(move |findings| findings.damaged_instances.push(id));
    }

    /// The caller has flushed the ledger, so the store has every instance that this worker has returned.
    pub(crate) fn get_instance(
        self: &Arc<Self>,
        request: &v1::GetInstanceRequest,
        budget: &OutputBudget,
    ) -> Result<v1::GetInstanceResponse> {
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
            if row.compiler != *code::PRODUCER {
                return Err(unknown("is from another version of Inferry; compile it again"));
            }
            self.discard_damaged(id);
            return Err(unknown("was damaged"));
        };
        let instance = instance.present(&self.compiler, &world, first_age, output, CacheOutcome::Database, budget)?;
        Ok(v1::GetInstanceResponse { world: Some(describe(&world)), instance: Some(instance) })
    }
}
