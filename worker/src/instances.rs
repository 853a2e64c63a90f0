//! The code cache: finds a requested instance in memory or in the store, or else compiles it and queues it for saving.
//!
//! Only requested instances are kept here. The compiler remembers callees itself, and a stored instance lists all
//! that its callees read, so it can be checked against another world without them.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::SystemTime,
};

use inferry_compiler::{Compiled, Goal, Job, MethodInstance, Statistics, VERSION};
use inferry_ir::{Digest, Digester};
use inferry_proto::v1::{self, CacheOutcome};
use inferry_store::{Candidate, InstanceKey, InstanceRow, Validity};
use opentelemetry::KeyValue;
use rustc_hash::FxHashMap;

use crate::{
    Reason,
    code::{self, CodeInstance},
    engine::Engine,
    error::{Result, parse_digest},
    pool::wait,
    session::{Failure, Session, output_of},
    telemetry::InstanceSpan,
    worlds::describe,
};

/// How many of a world's instances are fetched along with the first that is wanted from the store.
const PREFETCHED_INSTANCES: u32 = 1000;

/// Stored instances that hold in one world, by key. A client that wants one of them usually goes on to want the rest.
pub(crate) struct Prefetched(FxHashMap<Digest, Candidate>);

impl Prefetched {
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + self.0.values().map(|known| 2 * size_of::<Candidate>() + known.code.size()).sum::<usize>()
    }
}

impl Session {
    pub(crate) fn instance(
        &self,
        wanted: &MethodInstance,
        cancelled: &AtomicBool,
    ) -> std::result::Result<v1::Instance, Failure> {
        let (engine, key) = (&self.engine, self.key(wanted));
        let span = InstanceSpan::start(&self.trace, || self.attributes(wanted, key));
        let job = Job {
            world: &self.world,
            context: &self.context,
            answers: &engine.answers,
            cancelled,
            work_limit: Job::DEFAULT_WORK_LIMIT,
        };
        let place = (self.world.id(), key.digest);
        let (instance, outcome) = match engine.instances.get(&place) {
            Some(instance) => (instance, CacheOutcome::Memory),
            None => {
                let found = match self.load(&job, key) {
                    Some(instance) => (instance, CacheOutcome::Database),
                    None => (self.compile_instance(&job, wanted, key, &span)?, CacheOutcome::Compiled),
                };
                engine.instances.insert(place, found.0.clone());
                found
            }
        };
        span.served(outcome);
        Ok(instance.present(engine.universe(), &self.world, self.output, outcome)?)
    }

    fn goal(&self) -> Goal {
        if self.output == v1::Output::Types { Goal::Types } else { Goal::Code }
    }

    fn key(&self, wanted: &MethodInstance) -> InstanceKey {
        let (method_instance, context) = (wanted.digest(self.engine.universe()), self.context_digest);
        let mut digester = Digester::new("instance key");
        digester.bytes(VERSION.as_bytes()).number(code::FORMAT).number(self.goal() as u64);
        InstanceKey { digest: digester.digest(context).digest(method_instance).finish(), method_instance, context }
    }

    fn attributes(&self, wanted: &MethodInstance, key: InstanceKey) -> Vec<KeyValue> {
        vec![
            KeyValue::new("inferry.signature", self.engine.universe().display_signature(wanted.signature).to_string()),
            KeyValue::new("inferry.method_instance", key.method_instance.to_string()),
            KeyValue::new("inferry.context", key.context.to_string()),
            KeyValue::new("inferry.world", self.world.id().to_string()),
            KeyValue::new("inferry.world_age", i64::from(self.world.age())),
        ]
    }

    fn validity(&self, instance: Digest, key: InstanceKey) -> Validity {
        Validity { instance, key, world: self.world.id(), age: self.world.age() }
    }

    /// A stored instance that holds here. A failure of the store is only a miss.
    fn load(&self, job: &Job, key: InstanceKey) -> Option<Arc<CodeInstance>> {
        let ledger = &self.engine.ledger;
        let loaded = ledger.may_have(key.digest).then(|| self.try_load(job, key))?;
        loaded.inspect_err(|error| ledger.report(error)).ok()?.map(Arc::new)
    }

    fn try_load(&self, job: &Job, key: InstanceKey) -> Result<Option<CodeInstance>> {
        let (engine, universe) = (&self.engine, self.engine.universe());
        let prefetched = engine.prefetch(self.world.id())?;
        let known = prefetched.0.get(&key.digest);
        let fetched = match known {
            Some(_) => Vec::new(),
            None => wait(engine.ledger.store.candidates(key.digest, self.world.id()))?,
        };
        for candidate in known.into_iter().chain(&fetched) {
            if let Some(reads) = &candidate.reads {
                let Some(reads) = code::unpack_reads(universe, &self.world, reads) else { continue };
                if !matches!(self.with_answers(|| engine.compiler.holds(job, &reads)), Ok(true)) {
                    continue;
                }
            }
            let instance = CodeInstance::unpack(universe, &self.world, key, candidate.id, &candidate.code)?;
            if candidate.reads.is_some() {
                let validity = self.validity(instance.id, key);
                engine.ledger.defer(move |findings| findings.validities.push(validity));
            }
            return Ok(Some(instance));
        }
        Ok(None)
    }

    fn compile_instance(
        &self,
        job: &Job,
        wanted: &MethodInstance,
        key: InstanceKey,
        span: &InstanceSpan,
    ) -> std::result::Result<Arc<CodeInstance>, Failure> {
        let engine = &self.engine;
        let (start, mut statistics) = (SystemTime::now(), Statistics::default());
        let compiled = self.with_answers(|| engine.compiler.compile(job, wanted, self.goal(), &mut statistics));
        engine.ledger.metrics.compiled(&statistics);
        span.compiled(start, &statistics);
        let compiled = compiled?;
        let instance = Arc::new(CodeInstance::new(engine.universe(), key, wanted, &compiled));
        self.save_later(instance.clone(), compiled);
        Ok(instance)
    }

    fn save_later(&self, instance: Arc<CodeInstance>, compiled: Compiled) {
        let (engine, validity) = (self.engine.clone(), self.validity(instance.id, instance.key));
        self.engine.ledger.defer(move |findings| {
            let (universe, id, key) = (engine.universe(), instance.id, instance.key);
            // Code that has no wire form can be printed but not stored. Without its reads it serves this world only.
            let Ok(code) = instance.pack(universe) else { return };
            let reads = code::pack_reads(universe, &engine.compiler.reads(&compiled));
            findings.instances.push(InstanceRow { id, key, first_world: validity.world, code });
            findings.reads.extend(reads.map(|reads| (id, reads)));
            findings.validities.push(validity);
        });
    }
}

impl Engine {
    fn prefetch(&self, world: Digest) -> Result<Arc<Prefetched>> {
        let prefetched = self.prefetched.try_get_with(world, || {
            let known = wait(self.ledger.store.known_instances(world, PREFETCHED_INSTANCES))?;
            Ok(Arc::new(Prefetched(known.into_iter().collect())))
        });
        prefetched.map_err(Arc::unwrap_or_clone)
    }

    /// The caller has flushed the ledger, so the store has every instance that this worker has returned.
    pub(crate) fn get_instance(&self, request: &v1::GetInstanceRequest) -> Result<v1::GetInstanceResponse> {
        let (store, output) = (&self.ledger.store, output_of(request.output)?);
        let id = parse_digest(&request.id, "an instance's id")?;
        let unknown = |problem: &str| Reason::UnknownInstance.because(format!("instance {id} {problem}"));
        let row = wait(store.instance(id))?.ok_or_else(|| unknown("is not on this server"))?;
        let world =
            if request.world.is_empty() { self.stored_world(row.first_world) } else { self.world(&request.world) }?;
        let candidates = wait(store.candidates(row.key.digest, world.id()))?;
        if !candidates.iter().any(|candidate| candidate.id == id && candidate.reads.is_none()) {
            return Err(unknown("is not known to hold in that world; compile it there first"));
        }
        let instance = CodeInstance::unpack(self.universe(), &world, row.key, id, &row.code)?;
        let instance = instance.present(self.universe(), &world, output, CacheOutcome::Database)?;
        Ok(v1::GetInstanceResponse { world: Some(describe(&world)), instance: Some(instance) })
    }
}
