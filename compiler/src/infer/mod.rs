//! Type and effect inference: abstract interpretation of one instance after another, callees on demand.

mod builtins;
mod call;
mod closures;
mod constants;
mod fold;
mod frame;
mod modify;
mod native;
mod opaque_closures;
mod plan;
mod refinements;
mod reflection;
mod rewriting;
mod solve;
mod splat;
mod statements;

use std::{sync::atomic::Ordering, time::Instant};

use inferry_ir::{Meaning, Node, Term, Universe};
use rustc_hash::FxHashMap;

pub(crate) use plan::{Callee, Case, Exit, Finding, Piece, Plan, Step, Typed};

use crate::{
    Compiler, Context, Error, Job, Need, Scouting, Statistics,
    cache::{Content, InstanceId, Reading},
    context::ContextId,
    dispatch::{Matches, Query},
    lattice::Lattice,
    prepare::MethodId,
};

const RECENT_GLOBALS: usize = 256;

/// The state of one compile on one thread.
pub(crate) struct Run<'a> {
    pub compiler: &'a Compiler,
    pub universe: &'a Universe,
    pub lattice: &'a Lattice,
    pub job: &'a Job<'a>,
    pub statistics: &'a mut Statistics,
    /// Whether instances hold in the job's world, for those that had to be checked.
    pub verdicts: FxHashMap<InstanceId, bool>,
    /// How many instances have been checked.
    pub checks: u64,
    /// Globals that were read lately. The world's own table has a lock.
    meanings: [(Term, Meaning); RECENT_GLOBALS],
    stack: solve::Stack,
    needs: Vec<Need>,
    /// Once set, inference unwinds with results that mean nothing and are not shared.
    failure: Option<Error>,
    work: u64,
    /// When the instance being inferred last took over from a callee or its caller.
    clock: Instant,
}

impl<'a> Run<'a> {
    pub fn new(compiler: &'a Compiler, job: &'a Job<'a>, statistics: &'a mut Statistics) -> Self {
        Self {
            compiler,
            universe: &compiler.universe,
            lattice: &compiler.lattice,
            job,
            statistics,
            verdicts: FxHashMap::default(),
            checks: 0,
            meanings: [(Term::BOTTOM, Meaning::Unknown); RECENT_GLOBALS],
            stack: solve::Stack::new(compiler.contexts.intern(&compiler.universe, job.context)),
            needs: Vec::new(),
            failure: None,
            work: 0,
            clock: Instant::now(),
        }
    }

    /// The context of the instance being inferred.
    fn context(&self) -> &'a Context {
        self.compiler.contexts.get(self.context_id())
    }

    fn context_id(&self) -> ContextId {
        self.stack.top().context
    }

    fn is_scout(&self) -> bool {
        matches!(self.job.scouting, Scouting::Scout)
    }

    /// Counts work, and says whether to go on.
    #[inline]
    fn proceed(&mut self, work: usize) -> bool {
        let limits = &self.compiler.limits;
        self.work += work as u64;
        if self.failure.is_none() {
            if self.job.cancelled.load(Ordering::Relaxed) {
                self.failure = Some(Error::Cancelled);
            } else if self.work > limits.steps {
                self.failure = Some(Error::TooMuchWork { limit: limits.steps });
            } else if self.statistics.bytes > limits.bytes {
                self.failure = Some(Error::TooMuchMemory { limit: limits.bytes });
            } else {
                return true;
            }
        }
        self.stack.taint();
        false
    }

    /// Ends the run with an error, unless it already has one.
    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
        self.stack.taint();
    }

    #[inline]
    fn record(&mut self, reading: Reading) {
        let reads = &mut self.stack.top_mut().reads;
        // Within one compile a question has one answer, and questions are quicker to compare.
        let question = reading.question();
        if !reads.iter().rev().take(16).any(|earlier| earlier.question() == question) {
            reads.push(reading);
        }
    }

    #[inline]
    fn read_global(&mut self, global: Term) -> Meaning {
        let known = &mut self.meanings[global.index() % RECENT_GLOBALS];
        if known.0 != global {
            *known = (global, self.job.world.meaning(global));
        }
        let meaning = known.1;
        self.record(Reading::Global(global, meaning));
        meaning
    }

    #[inline]
    fn read_methods(&mut self, signature: Term, limit: u32) -> &'a Matches {
        let id = self.compiler.lookup(self.job.world, Query { signature, overlay: self.context().method_table, limit });
        self.record(Reading::Lookup(id));
        let found = &self.compiler.dispatcher.get(id).outcome;
        if self.context().method_table.is_some() {
            self.note_overlays(found);
        }
        found
    }

    /// Without an answer the question is noted for the client, and nothing that follows from it is shared.
    fn ask(&mut self, question: Term) -> Option<Content> {
        match self.find_answer(question) {
            Ok(answer) => {
                self.record(Reading::Answer(question, answer.digest));
                Some(answer.content)
            }
            Err(need) => {
                self.needs.push(need);
                self.stack.taint();
                None
            }
        }
    }

    /// The method whose body runs for this signature: a stand-in with the generated body, or else the method itself.
    fn body_owner(&mut self, id: MethodId, signature: Term, may_generate: bool) -> Option<MethodId> {
        let (universe, methods) = (self.universe, &self.compiler.methods);
        let method = &methods.get(id).method;
        if method.head.generated
            && may_generate
            && let Content::Body(stand_in) =
                self.ask(universe.intern(Node::Instance { method: method.head.key, signature }))?
        {
            return Some(stand_in);
        }
        method.source(universe).map(|_| id)
    }

    /// Why the instances inferred so far cannot be used, if they cannot.
    pub fn check_complete(&mut self) -> Result<(), Error> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        self.needs.sort_unstable_by_key(|need| need.id);
        self.needs.dedup();
        if self.needs.is_empty() { Ok(()) } else { Err(Error::Needs(std::mem::take(&mut self.needs))) }
    }
}
