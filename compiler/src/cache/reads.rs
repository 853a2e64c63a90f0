//! What instances read from their world, and whether another world would say the same.

use std::sync::atomic::Ordering;

use inferry_ir::{Digest, Digester, Meaning, Node, Term};
use rustc_hash::FxHashSet;

use super::InstanceId;
use crate::{
    Compiler, Need, Read, World,
    dispatch::{LookupId, Query},
    infer::Run,
};

/// In instances.
const SMALL_CHECK: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Reading {
    Global(Term, Meaning),
    Lookup(LookupId),
    MaxMethods(Term, Option<u8>),
    /// A question to the client, and the digest of its answer as a term.
    Answer(Term, Term),
}

impl Reading {
    /// Tells apart the questions of one compiler.
    #[inline]
    pub(crate) fn question(self) -> (bool, usize) {
        match self {
            Self::Global(term, _) | Self::MaxMethods(term, _) | Self::Answer(term, _) => (false, term.index()),
            Self::Lookup(id) => (true, id.index()),
        }
    }
}

impl Run<'_> {
    /// Whether the instance and all below it would be inferred the same in this job's world.
    #[inline]
    pub(crate) fn holds(&mut self, id: InstanceId) -> bool {
        let instance = self.compiler.cache.get(id);
        instance.holds_in.load(Ordering::Relaxed) == self.job.world.serial()
            && !self.is_particular(instance.reads_answers)
            || self.check(id)
    }

    /// Whether an instance may hold for this job and not for another in the same world, or the other way round.
    #[inline]
    pub(crate) fn is_particular(&self, reads_answers: bool) -> bool {
        reads_answers && !self.job.answers.are_shared()
    }

    fn check(&mut self, id: InstanceId) -> bool {
        if let Some(&verdict) = self.verdicts.get(&id) {
            return verdict;
        }
        let (instance, before) = (self.compiler.cache.get(id), self.checks);
        self.checks += 1;
        let holds = instance.reads.iter().all(|&reading| self.reads_the_same(reading))
            && inferry_ir::recurse(|| instance.callees.iter().all(|callee| self.holds(callee.instance)));
        let is_marked = holds && !self.is_particular(instance.reads_answers);
        if is_marked {
            instance.holds_in.store(self.job.world.serial(), Ordering::Relaxed);
        }
        // A compile in another world may take `holds_in` away, but a small check is as quickly made again.
        if !is_marked || self.checks - before > SMALL_CHECK {
            self.verdicts.insert(id, holds);
        }
        holds
    }

    pub(crate) fn reads_the_same(&self, reading: Reading) -> bool {
        match reading {
            Reading::Answer(question, digest) => self.find_answer(question).is_ok_and(|answer| answer.digest == digest),
            _ => self.compiler.world_gives(self.job.world, reading),
        }
    }

    /// What a stored read's question gives in this job's world. None if it is no question that the compiler asks.
    pub(crate) fn read_again(&self, question: Term) -> Result<Option<Reading>, Need> {
        let (universe, world) = (self.universe, self.job.world);
        let reading = match &universe[question] {
            Node::Global { .. } => Reading::Global(question, world.meaning(question)),
            Node::Namespace { .. } => Reading::MaxMethods(question, world.max_methods(question)),
            Node::Struct { ty: Term::SIMPLE_VECTOR, fields } => {
                let [signature, limit, ref overlay @ ..] = fields[..] else { return Ok(None) };
                let Some(limit) = universe.as_int(limit).filter(|_| universe.is_type(signature)) else {
                    return Ok(None);
                };
                let query = Query { signature, overlay: overlay.first().copied(), limit: limit as u32 };
                Reading::Lookup(self.compiler.lookup(world, query))
            }
            _ => Reading::Answer(question, self.find_answer(question)?.digest),
        };
        Ok(Some(reading))
    }
}

impl Compiler {
    /// Whether a world gives what was read. No world gives an answer: that takes the client.
    pub(crate) fn world_gives(&self, world: &World, reading: Reading) -> bool {
        match reading {
            Reading::Global(global, meaning) => world.meaning(global) == meaning,
            Reading::Lookup(id) => {
                let lookup = self.dispatcher.get(id);
                lookup.stands_in(&self.universe, world)
                    || self.dispatcher.get(self.lookup(world, lookup.query)).outcome == lookup.outcome
            }
            Reading::MaxMethods(namespace, limit) => world.max_methods(namespace) == limit,
            Reading::Answer(..) => false,
        }
    }

    /// The reads of an instance and of all below it, each once, in an order that depends on content alone.
    pub(crate) fn flat_reads(&self, root: InstanceId) -> Vec<Read> {
        let (mut readings, mut seen, mut pending) = (FxHashSet::default(), FxHashSet::default(), vec![root]);
        while let Some(id) = pending.pop() {
            let instance = self.cache.get(id);
            readings.extend(instance.reads.iter().copied());
            pending.extend(instance.callees.iter().map(|callee| callee.instance).filter(|&callee| seen.insert(callee)));
        }
        let mut reads: Vec<_> = readings.into_iter().map(|reading| self.flatten(reading)).collect();
        reads.sort_by_cached_key(|read| self.universe.digest(read.question));
        reads.dedup();
        reads
    }

    pub(crate) fn flatten(&self, reading: Reading) -> Read {
        let universe = &*self.universe;
        let (question, outcome) = match reading {
            Reading::Global(global, Meaning::Constant(value)) => (global, universe.digest(value)),
            Reading::Global(global, Meaning::Variable(ty)) => {
                (global, Digester::new("variable").digest(universe.digest(ty)).finish())
            }
            Reading::Global(question, Meaning::Unknown) | Reading::MaxMethods(question, None) => {
                (question, Digest::default())
            }
            Reading::MaxMethods(namespace, Some(limit)) => (namespace, Digest::of(&[limit])),
            Reading::Lookup(id) => return self.dispatcher.get(id).as_read(universe, &self.methods),
            Reading::Answer(question, digest) => (question, universe.digest(digest)),
        };
        Read { question, outcome }
    }
}
