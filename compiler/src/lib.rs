//! Inferry's compiler: dispatch, inference, inlining and simplification. It does no I/O and has no async code.
//!
//! A [`Compiler`] is shared by all threads and remembers what they work out. What it remembers never shows: the same
//! world, context and method instance give the same result whatever was asked before.

mod cache;
mod context;
mod dispatch;
mod effects;
mod error;
mod explain;
mod infer;
mod job;
mod lattice;
pub mod mandatory;
mod optimize;
mod prepare;
mod run;
mod scout;
mod search;
mod statistics;
mod watch;
mod world;

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Instant,
};

use dashmap::DashMap;
use inferry_ir::{Body, Definitions, Digest, Digester, Flags, Origin, StaticParameter, Term, Universe};
use rustc_hash::FxBuildHasher;

pub use context::{BoundsChecks, Context};
pub use error::{Error, Need};
pub use explain::{Finding, Verdict};
pub use inferry_ir::Place;
pub use job::{Answer, AnswerContent, Answers, Assumption, Goal, Job, Limits};
pub use run::Stage;
pub use scout::{Scouting, Trail};
pub use search::{Condition, Frame, Hit, Reach, Scan, Search, Test, is_abstract};
pub use statistics::{Cost, Pass, Statistics};
pub use watch::{Change, ChangeKind, Changes, Edits, Watch, Watched, print_changes};
pub use world::{Difference, Subject, World};

use crate::{
    cache::{Cache, InstanceId, Key, Received, Variant},
    context::Contexts,
    dispatch::{Dispatcher, LookupId, Match, Query},
    infer::Run,
    lattice::Lattice,
    optimize::Optimizer,
    prepare::Methods,
};

/// Part of every stored key. It changes whenever the compiler's output may.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("SOURCE_DIGEST"));

/// How often rules may change an instance's inlined code, which is then inlined again, before they are taken to loop.
const MOST_INLINED_TURNS: usize = 16;

pub struct Compiler {
    universe: Arc<Universe>,
    root: Arc<World>,
    lattice: Lattice,
    contexts: Contexts,
    methods: Methods,
    /// The answers that have been used, by the need's id and the answer's digest.
    received: DashMap<(Digest, Digest), Received, FxBuildHasher>,
    dispatcher: Dispatcher,
    cache: Cache,
    limits: Limits,
}

/// A method of some world, and the signature that it is specialised for.
#[derive(Clone)]
pub struct MethodInstance {
    pub method: Arc<inferry_ir::Method>,
    pub signature: Term,
    pub static_parameters: Arc<[StaticParameter]>,
}

impl MethodInstance {
    /// The same in every process. It covers the method's body but not its location.
    pub fn digest(&self, universe: &Universe) -> Digest {
        let mut digester = Digester::new("method instance");
        digester.digest(self.method.digest(universe)).digest(universe.digest(self.signature)).finish()
    }
}

/// A method instance compiled in a context.
pub struct Compiled {
    /// One for each of the method's arguments.
    pub argument_types: Vec<Term>,
    pub return_type: Term,
    pub effects: Flags,
    /// Absent for [`Goal::Types`].
    pub body: Option<Body>,
    pub remarks: Vec<Remark>,
    /// The last one, if rules have made further instances from the code of the first.
    instance: InstanceId,
    earlier: Vec<InstanceId>,
    /// The instance that has all of these below it, and so holds exactly where the result does.
    basis: InstanceId,
}

impl Compiled {
    pub fn handle(&self) -> Handle {
        Handle(self.basis)
    }
}

/// Names an instance in one compiler's memory. Results with the same handle and goal are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(InstanceId);

/// What a compiler remembers of a method instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Nothing,
    /// It was inferred for other worlds, so compiling it costs only what has changed.
    Outdated,
    Holds(Handle),
}

/// Why a call was left as it is. The origin is relative to the compiled body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    pub origin: Origin,
    pub message: &'static str,
}

/// Something that compilation asked of the world or the client, and a digest of what it learnt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Read {
    pub question: Term,
    pub outcome: Digest,
}

impl Default for Compiler {
    fn default() -> Self {
        Self::new(Limits::default())
    }
}

impl Compiler {
    pub fn new(limits: Limits) -> Self {
        let mut universe = Universe::default();
        universe.max_nesting = limits.nesting;
        let universe = Arc::new(universe);
        Self::over(universe.clone(), Arc::new(World::root(universe)), limits)
    }

    fn over(universe: Arc<Universe>, root: Arc<World>, limits: Limits) -> Self {
        Self {
            root,
            limits,
            lattice: Lattice::new(universe.clone()),
            contexts: Contexts::default(),
            methods: Methods::new(universe.clone()),
            received: DashMap::default(),
            dispatcher: Dispatcher::default(),
            cache: Cache::default(),
            universe,
        }
    }

    /// A compiler that remembers nothing, but takes this one's terms and worlds.
    pub fn blank(&self) -> Self {
        Self::over(self.universe.clone(), self.root.clone(), self.limits)
    }

    pub fn universe(&self) -> &Arc<Universe> {
        &self.universe
    }

    /// The world of age 0, which has only `Core`'s built-in types and functions. Its id is all zeros.
    pub fn root(&self) -> &Arc<World> {
        &self.root
    }

    /// Roughly how many bytes this compiler's terms and caches hold. They are freed by dropping it.
    pub fn footprint(&self) -> usize {
        let records = self.universe.term_count() + self.lattice.count() + self.dispatcher.count();
        records * inferry_ir::INTERNED_BYTES + self.methods.count() * 4096 + self.cache.footprint()
    }

    /// The world that is `parent` plus the module with this digest and these definitions.
    pub fn extend(&self, parent: &Arc<World>, module: Digest, definitions: &Definitions) -> World {
        parent.extend(module, definitions)
    }

    /// The instances that a call with this tuple type can reach, most specific first. There is at least one.
    pub fn method_instances(
        &self,
        world: &World,
        context: &Context,
        signature: Term,
    ) -> Result<Vec<MethodInstance>, Error> {
        let query = Query { signature: self.checked(signature)?, overlay: context.method_table, limit: u32::MAX };
        let found = &self.dispatcher.get(self.lookup(world, query)).outcome;
        if found.gave_up {
            return Err(Error::BadSignature { signature });
        } else if found.matches.is_empty() {
            return Err(Error::NoMethod { signature });
        }
        found.matches.iter().map(|matched| self.instance_in(world, matched)).collect()
    }

    /// The instance of one `Node::Method` for a signature, whichever method dispatch would choose.
    pub fn method_instance(&self, world: &World, method: Term, signature: Term) -> Result<MethodInstance, Error> {
        let method = world.method(method).ok_or(Error::NoMethod { signature })?;
        let overlap = self.universe.overlap(self.checked(signature)?, method.signature(&self.universe));
        let overlap = overlap.ok_or(Error::NoMethod { signature })?;
        self.instance_in(world, &Match::new(&self.universe, &self.methods, method, overlap))
    }

    fn checked(&self, signature: Term) -> Result<Term, Error> {
        let shape = self.universe.tuple_shape(self.universe.unwrapped(signature));
        let is_call = self.universe.is_closed(signature) && shape.is_some_and(|shape| !shape.fixed.is_empty());
        if is_call { Ok(signature) } else { Err(Error::BadSignature { signature }) }
    }

    /// The match with this world's own copy of the method, which has the right location.
    fn instance_in(&self, world: &World, matched: &Match) -> Result<MethodInstance, Error> {
        let Match { signature, ref static_parameters, .. } = *matched;
        let method =
            world.method(self.methods.get(matched.method).method.head.key).ok_or(Error::NoMethod { signature })?;
        Ok(MethodInstance { method: method.clone(), signature, static_parameters: static_parameters.clone() })
    }

    fn lookup(&self, world: &World, query: Query) -> LookupId {
        self.dispatcher.lookup(&self.universe, &self.methods, world, query)
    }

    /// Runs on the calling thread. `statistics` is added to, also when the result is an error.
    pub fn compile(
        &self,
        job: &Job,
        wanted: &MethodInstance,
        goal: Goal,
        statistics: &mut Statistics,
    ) -> Result<Compiled, Error> {
        let (method, statics) = (self.methods.intern(&wanted.method), &wanted.static_parameters);
        let infer = |variant, statistics: &mut Statistics| {
            let (started, rewriting) = (Instant::now(), statistics.time[Pass::Rewrite as usize]);
            let mut run = Run::new(self, job, statistics);
            let id = run.infer_entry(method, wanted.signature, variant, statics);
            let complete = run.check_complete();
            let rewriting = statistics.time[Pass::Rewrite as usize] - rewriting;
            statistics.time[Pass::Infer as usize] += started.elapsed().saturating_sub(rewriting);
            complete.map(|()| id)
        };
        let id = infer(Variant::General, statistics)?;
        let mut compiled = self.result(job, id, goal, statistics)?;
        // Rules get another turn on the inlined code, where they can match across calls.
        while let Some(owner) = self.stand_in_for_rules(job.context, &compiled) {
            let id = infer(Variant::Inlined { owner, from: compiled.instance }, statistics)?;
            let applied = self.cache.get(id).typed.as_ref().and_then(|typed| typed.rewriting.as_deref());
            let Some(applied) = applied.filter(|it| !it.rules.is_empty()) else {
                // What was read to find that out is part of what the result depends on.
                compiled.basis = id;
                break;
            };
            if compiled.earlier.len() >= MOST_INLINED_TURNS {
                return Err(applied.as_loop(job.context));
            }
            let earlier = compiled.earlier.into_iter().chain([compiled.instance]).collect();
            compiled = Compiled { earlier, remarks: compiled.remarks, ..self.result(job, id, goal, statistics)? };
        }
        Ok(compiled)
    }

    fn result(&self, job: &Job, id: InstanceId, goal: Goal, statistics: &mut Statistics) -> Result<Compiled, Error> {
        let instance = self.cache.get(id);
        let typed =
            instance.typed.as_ref().ok_or(Error::NoBody { signature: self.cache.key(instance.key).signature })?;
        let mut compiled = Compiled {
            argument_types: typed.arguments.iter().map(|&fact| self.lattice.type_of(fact)).collect(),
            return_type: self.lattice.type_of(instance.outcome.fact),
            effects: instance.outcome.effects.flags(),
            body: None,
            remarks: Vec::new(),
            instance: id,
            earlier: Vec::new(),
            basis: id,
        };
        if let (Scouting::Lead(trail, _), Goal::Code) = (job.scouting, goal) {
            trail.optimize(id);
        }
        let mut optimizer = Optimizer::new(self, statistics);
        optimizer.cancelled = Some(job.cancelled);
        if let Some(code) = if goal == Goal::Code { optimizer.code(id)? } else { None } {
            optimizer.begin(Pass::Verify);
            let counts = (typed.arguments.len() as u32, typed.static_parameters.len() as u32);
            let verdict = inferry_ir::verify(&self.universe, &code.body, counts.0, counts.1);
            optimizer.begin(Pass::Verify);
            verdict.map_err(|error| Error::InvalidOutput(error.to_string()))?;
            (compiled.body, compiled.remarks) = (Some(code.body.clone()), code.remarks.clone());
        }
        let size = compiled.body.as_ref().map_or(0, |body| body.instructions().len());
        statistics.resize(Pass::Verify, size, size);
        Ok(compiled)
    }

    /// What each pass does to a result's code. A list under [`Pass::Infer`] is the code that the next ones start from.
    pub fn changes(&self, compiled: &Compiled, cancelled: &AtomicBool) -> Result<Changes, Error> {
        let mut changes = Changes::new();
        for &id in compiled.earlier.iter().chain([&compiled.instance]) {
            let rewriting = self.cache.get(id).typed.as_ref().and_then(|typed| typed.rewriting.as_deref());
            changes.extend(rewriting.map(|it| (Pass::Rewrite, it.changes.clone())));
            let mut statistics = Statistics::default();
            let mut optimizer = Optimizer::new(self, &mut statistics);
            optimizer.cancelled = Some(cancelled);
            changes.extend(optimizer.changes(id)?);
        }
        Ok(changes)
    }

    /// All that a result depends on besides its context and method instance, callees included, each once.
    pub fn reads(&self, compiled: &Compiled) -> Vec<Read> {
        self.flat_reads(compiled.basis)
    }

    /// Looks for the instance without inferring anything.
    pub fn recall(&self, job: &Job, wanted: &MethodInstance) -> Memory {
        let (context, method) =
            (self.contexts.intern(&self.universe, job.context), self.methods.intern(&wanted.method));
        let key = self.cache.intern(Key { context, method, signature: wanted.signature, variant: Variant::General });
        if self.cache.versions(key).next().is_none() {
            return Memory::Nothing;
        }
        let mut statistics = Statistics::default();
        let mut run = Run::new(self, job, &mut statistics);
        self.cache.versions(key).find(|&id| run.holds(id)).map_or(Memory::Outdated, |id| Memory::Holds(Handle(id)))
    }

    /// The lowest age from which an instance that holds in `world` holds in every world on the way there.
    pub fn first_age(&self, world: &World, wanted: &MethodInstance, instance: Handle) -> u32 {
        self.instance_since(world, instance.0, world.method_since(wanted.method.head.key))
    }

    /// If each read has the same outcome in the job's world, the [`Self::first_age`] of what was compiled with them.
    /// It may need answers, as compiling does.
    pub fn holds(&self, job: &Job, wanted: &MethodInstance, reads: &[Read]) -> Result<Option<u32>, Error> {
        let mut statistics = Statistics::default();
        let (run, mut needs) = (Run::new(self, job, &mut statistics), Vec::new());
        let mut since = job.world.method_since(wanted.method.head.key);
        for read in reads {
            match run.read_again(read.question) {
                Ok(Some(reading)) if self.flatten(reading) == *read => {
                    since = self.reading_since(job.world, reading, since);
                }
                Ok(_) => return Ok(None),
                Err(need) => needs.push(need),
            }
        }
        if needs.is_empty() { Ok(Some(since)) } else { Err(Error::Needs(needs)) }
    }
}
