//! The code cache: finds a requested instance in memory or in the store, or else compiles it and queues it for saving.
//!
//! Only requested instances are kept here. The compiler remembers callees itself, and a stored instance lists all
//! that its callees read, so it can be checked against another world without them.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::SystemTime,
};

use inferry_compiler::{Compiled, Goal, Job, Memory, MethodInstance, Statistics};
use inferry_ir::{Digest, Digester, Node};
use inferry_proto::v1::{self, CacheOutcome};
use inferry_store::{InstanceKey, InstanceRow, ReadsRow, Validity};
use opentelemetry::KeyValue;

use crate::{
    code::{self, CodeInstance, PRODUCER},
    session::{Failure, Session},
    telemetry::InstanceSpan,
};

/// An instance in one world, and the age since which it has held on the way there.
pub(crate) struct Placed {
    pub(crate) instance: Arc<CodeInstance>,
    pub(crate) first_age: u32,
}

impl Session {
    pub(crate) fn instance(
        &self,
        wanted: &MethodInstance,
        audited: bool,
        cancelled: &AtomicBool,
    ) -> Result<v1::Instance, Failure> {
        let (engine, key) = (&self.engine, self.key(wanted));
        let span = InstanceSpan::start(&self.trace, || self.attributes(wanted, key));
        let place = (self.world.id(), key.digest);
        let (placed, outcome) = match engine.instances.get(&place) {
            Some(placed) => (placed, CacheOutcome::Memory),
            None => {
                let (placed, outcome) = self.find(&self.job(cancelled), wanted, key, &span)?;
                let placed = Arc::new(placed);
                engine.instances.insert(place, placed.clone());
                (placed, outcome)
            }
        };
        span.served(outcome);
        // A compile reuses its callees, so it is audited like any hit.
        if audited {
            self.audit_later(wanted, placed.clone());
        }
        Ok(placed.instance.present(engine.universe(), &self.world, placed.first_age, self.output, outcome)?)
    }

    fn find(
        &self,
        job: &Job,
        wanted: &MethodInstance,
        key: InstanceKey,
        span: &InstanceSpan,
    ) -> Result<(Placed, CacheOutcome), Failure> {
        let (engine, compiler) = (&self.engine, &self.engine.compiler);
        let memory = compiler.recall(job, wanted);
        if let Memory::Holds(handle) = memory
            && let Some(instance) = engine.compiled.get(&(key.digest, handle))
        {
            let placed = Placed { instance, first_age: compiler.first_age(&self.world, wanted, handle) };
            self.save_validity_later(&placed);
            return Ok((placed, CacheOutcome::Memory));
        }
        // Inferring just what has changed is quicker than going through all that other versions read.
        if let Some(placed) = self.load(job, wanted, key, memory != Memory::Outdated)? {
            return Ok((placed, CacheOutcome::Database));
        }
        let compiled = self.run_compiler(job, wanted, self.goal(), span)?;
        let instance = Arc::new(CodeInstance::new(engine.universe(), key, wanted, &compiled));
        engine.compiled.insert((key.digest, compiled.handle()), instance.clone());
        let placed = Placed { instance, first_age: compiler.first_age(&self.world, wanted, compiled.handle()) };
        self.save_later(&placed, compiled);
        Ok((placed, CacheOutcome::Compiled))
    }

    pub(crate) fn job<'a>(&'a self, cancelled: &'a AtomicBool) -> Job<'a> {
        let (world, context, answers) = (&*self.world, &self.context, &self.engine.answers);
        Job { world, context, answers, cancelled, work_limit: Job::DEFAULT_WORK_LIMIT }
    }

    pub(crate) fn goal(&self) -> Goal {
        if self.output == v1::Output::Types { Goal::Types } else { Goal::Code }
    }

    pub(crate) fn key(&self, wanted: &MethodInstance) -> InstanceKey {
        let (method_instance, context) = (wanted.digest(self.engine.universe()), self.context_digest);
        let mut digester = Digester::new("instance key");
        digester.bytes(PRODUCER.as_bytes()).number(self.goal() as u64);
        InstanceKey { digest: digester.digest(context).digest(method_instance).finish(), method_instance, context }
    }

    pub(crate) fn specialization(&self, wanted: &MethodInstance) -> Digest {
        let universe = self.engine.universe();
        universe.digest(universe.intern(Node::Instance { method: wanted.method.head.key, signature: wanted.signature }))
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

    pub(crate) fn run_compiler(
        &self,
        job: &Job,
        wanted: &MethodInstance,
        goal: Goal,
        span: &InstanceSpan,
    ) -> Result<Compiled, Failure> {
        let (start, mut statistics) = (SystemTime::now(), Statistics::default());
        let compiled = self.with_answers(|| self.engine.compiler.compile(job, wanted, goal, &mut statistics));
        self.engine.ledger.metrics.compiled(&statistics);
        span.compiled(start, &statistics);
        compiled
    }

    fn validity(&self, &Placed { ref instance, first_age }: &Placed) -> Validity {
        Validity { instance: instance.id, key: instance.key, world: self.world.id(), first_age, age: self.world.age() }
    }

    pub(crate) fn save_validity_later(&self, placed: &Placed) {
        let validity = self.validity(placed);
        self.engine.ledger.defer(move |findings| findings.validities.push(validity));
    }

    fn save_later(&self, placed: &Placed, compiled: Compiled) {
        let (engine, instance, validity) = (self.engine.clone(), placed.instance.clone(), self.validity(placed));
        self.engine.ledger.defer(move |findings| {
            let (universe, id, key, world) = (engine.universe(), instance.id, instance.key, validity.world);
            // Code that has no wire form can be printed but not stored. Without its reads it serves this world only.
            let Ok(code) = instance.pack(universe) else { return };
            let reads = code::pack_reads(universe, &engine.compiler.reads(&compiled));
            let (specialization, compiler) = (universe.digest(instance.instance), PRODUCER.clone());
            findings.instances.push(InstanceRow { id, key, specialization, first_world: world, compiler, code });
            findings.reads.extend(reads.map(|reads| ReadsRow { instance: id, world, reads }));
            findings.validities.push(validity);
        });
    }
}
