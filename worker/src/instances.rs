//! The code cache: finds a requested instance in memory or in the store, or else compiles it and queues it for saving.
//!
//! Only requested instances are kept here. The compiler remembers callees itself, and a stored instance lists all
//! that its callees read, so it can be checked against another world without them.

use std::sync::{Arc, atomic::AtomicBool};

use inferry_compiler::{self as compiler, Answers, Compiled, Goal, Job, Memory, MethodInstance, Statistics};
use inferry_ir::{Digest, Digester, Node, OutputBudget};
use inferry_proto::v1;
use inferry_store::{InstanceKey, InstanceRow, ReadsRow, Validity};
use opentelemetry::KeyValue;

use crate::{
    account::Entry,
    code::{self, CodeInstance, PRODUCER},
    metrics::Source,
    session::{Failure, Session, request_for},
    worlds::describe,
};

/// An instance in one world, and the age since which it has held on the way there.
pub(crate) struct Placed {
    pub(crate) instance: Arc<CodeInstance>,
    pub(crate) first_age: u32,
}

impl Session {
    pub(crate) fn instance(&self, wanted: &MethodInstance, budget: &OutputBudget) -> Result<v1::Instance, Failure> {
        let (engine, key, mut entry) = (&self.engine, self.key(wanted), Entry::start());
        let place = (self.world.id(), key.digest);
        let found = match engine.instances.get(&place).filter(|_| !self.answers.is_isolated()) {
            Some(placed) if self.answers.agrees_with(&placed.instance.assumptions)? => Ok((placed, Source::Memory)),
            _ => self.find(&self.job(budget.cancelled), wanted, key, &mut entry.statistics).map(|(placed, source)| {
                let placed = Arc::new(placed);
                if !self.answers.diverges() {
                    engine.instances.insert(place, placed.clone());
                }
                (placed, source)
            }),
        };
        entry.source = found.as_ref().ok().map(|found| found.1);
        self.account.add(&mut entry, || self.attributes(wanted, key));
        match &found {
            Ok((_, Source::Memory)) => {}
            // A round that ends in needs is shown for the time that it took.
            Err(Failure::Compiler(compiler::Error::Needs(_))) | Ok(_) => self.record(entry, wanted),
            Err(Failure::Compiler(error)) => self.record(Entry { error: error.to_string(), ..entry }, wanted),
            Err(Failure::Worker(error)) => self.record(Entry { error: error.to_string(), ..entry }, wanted),
        }
        let (placed, source) = found?;
        // A compile reuses its callees, so it is audited like any hit.
        if engine.audit.draw() {
            self.audit_later(wanted, placed.clone());
        }
        Ok(placed.instance.present(
            &engine.compiler,
            &self.world,
            placed.first_age,
            self.output,
            source.outcome(),
            budget,
        )?)
    }

    fn record(&self, entry: Entry, wanted: &MethodInstance) {
        let (world, context, wanted) = (self.world.clone(), self.context.clone(), wanted.clone());
        let (output, digest) = (self.output.into(), self.context_digest);
        self.account.record(entry, self.world.clone(), move |engine, record| {
            (record.signature, record.context) = (engine.compiler.call_name(wanted.signature), digest.to_string());
            record.world = Some(describe(&world));
            let request = request_for(engine.universe(), &world, &context, &wanted).ok();
            record.request = request.map(|request| v1::CompileRequest { output, ..request });
        });
    }

    fn find(
        &self,
        job: &Job,
        wanted: &MethodInstance,
        key: InstanceKey,
        statistics: &mut Statistics,
    ) -> Result<(Placed, Source), Failure> {
        let (engine, compiler) = (&self.engine, &self.engine.compiler);
        let memory = compiler.recall(job, wanted);
        if let Memory::Holds(handle) = memory
            && let Some(instance) = engine.compiled.get(&(key.digest, handle))
        {
            let placed = Placed { instance, first_age: compiler.first_age(&self.world, wanted, handle) };
            self.save_validity_later(&placed);
            return Ok((placed, Source::Memory));
        }
        // Inferring just what has changed is quicker than going through all that other versions read.
        let load = || self.load(job, wanted, key, memory != Memory::Outdated);
        let source = match self.account.in_store("store.load", load)? {
            Ok(placed) => return Ok((placed, Source::Database)),
            Err(_) if memory == Memory::Outdated => Source::Outdated,
            Err(cause) => cause,
        };
        let compiled = self.with_answers(|| self.compile_scouted(job, wanted, self.goal(), statistics))?;
        let instance = Arc::new(CodeInstance::new(compiler, key, wanted, &compiled));
        engine.compiled.insert((key.digest, compiled.handle()), instance.clone());
        let placed = Placed { instance, first_age: compiler.first_age(&self.world, wanted, compiled.handle()) };
        self.save_later(&placed, compiled);
        Ok((placed, source))
    }

    pub(crate) fn job<'a>(&'a self, cancelled: &'a AtomicBool) -> Job<'a> {
        Job::new(&self.world, &self.context, &*self.answers, cancelled)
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
            KeyValue::new("inferry.signature", self.engine.compiler.call_name(wanted.signature)),
            KeyValue::new("inferry.method_instance", key.method_instance.to_string()),
            KeyValue::new("inferry.context", key.context.to_string()),
            KeyValue::new("inferry.world", self.world.id().to_string()),
            KeyValue::new("inferry.world_age", i64::from(self.world.age())),
        ]
    }

    /// For what is worked out from a result, and not from its stored form.
    pub(crate) fn run_compiler(&self, job: &Job, wanted: &MethodInstance, goal: Goal) -> Result<Compiled, Failure> {
        let mut entry = Entry::start();
        let compiled = self.with_answers(|| self.compile_scouted(job, wanted, goal, &mut entry.statistics));
        self.account.add(&mut entry, || self.attributes(wanted, self.key(wanted)));
        compiled
    }

    fn validity(&self, &Placed { ref instance, first_age }: &Placed) -> Validity {
        Validity { instance: instance.id, key: instance.key, world: self.world.id(), first_age, age: self.world.age() }
    }

    pub(crate) fn save_validity_later(&self, placed: &Placed) {
        let validity = self.validity(placed);
        if !self.answers.diverges() {
            self.engine.defer(move |findings| findings.validities.push(validity));
        }
    }

    fn save_later(&self, placed: &Placed, compiled: Compiled) {
        let (engine, instance, validity) = (self.engine.clone(), placed.instance.clone(), self.validity(placed));
        let (holds_for_all, is_private) = (!self.answers.diverges(), self.answers.are_private());
        self.engine.defer(move |findings| {
            let (universe, id, key, world) = (engine.universe(), instance.id, instance.key, validity.world);
            let Some(code) = instance.pack(universe) else { return };
            // Without its reads it serves this world only. Checking private ones would put their questions to others.
            let reads = code::pack_reads(universe, &engine.compiler.reads(&compiled)).ok().filter(|_| !is_private);
            let (specialization, compiler) = (universe.digest(instance.instance), PRODUCER.clone());
            findings.instances.push(InstanceRow { id, key, specialization, first_world: world, compiler, code });
            findings.reads.extend(reads.map(|reads| ReadsRow { instance: id, world, reads }));
            findings.validities.extend(holds_for_all.then_some(validity));
        });
    }
}
