//! What a caller gives a compile besides the method instance.

use std::sync::{Arc, atomic::AtomicBool};

use inferry_ir::{Digest, Digester, Flags, Source, Term, Universe};

use crate::{Context, Need, Scouting, World};

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub world: &'a World,
    pub context: &'a Context,
    pub answers: &'a dyn Answers,
    /// Setting this ends the compile soon, with `Error::Cancelled`.
    pub cancelled: &'a AtomicBool,
    pub scouting: Scouting<'a>,
}

impl<'a> Job<'a> {
    /// A job for one thread.
    pub fn new(world: &'a World, context: &'a Context, answers: &'a dyn Answers, cancelled: &'a AtomicBool) -> Self {
        Self { world, context, answers, cancelled, scouting: Scouting::None }
    }
}

/// Past these a module or a compile is refused. They never change a result.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Levels of terms inside one term of the input.
    pub nesting: u32,
    /// Instructions in one body, as it is written or after inlining.
    pub instructions: u32,
    /// Instructions that inference visits in one compile.
    pub steps: u64,
    /// Roughly what one compile adds to the compiler's memory.
    pub bytes: u64,
}

impl Default for Limits {
    /// The steps are about a minute of work, thousands of times what Julia's standard library asks for in one compile.
    fn default() -> Self {
        Self { nesting: inferry_ir::MAX_NESTING, instructions: 1 << 21, steps: 500_000_000, bytes: 1 << 30 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Goal {
    Types,
    Code,
}

/// The client's answers to needs. Within one job a need keeps its answer.
pub trait Answers: Sync {
    /// Must not block: an answer that is not at hand is reported as a need.
    fn get(&self, need: Need) -> Option<Answer>;

    /// Whether these are the answers that all such jobs of the compiler have. Only then may a later job trust this
    /// one's finding that an instance holds.
    fn are_shared(&self) -> bool;

    /// Whether an answer that was read must not affect other jobs, not even which questions they are asked.
    fn are_private(&self) -> bool {
        false
    }
}

/// No answers at all.
impl Answers for () {
    fn get(&self, _: Need) -> Option<Answer> {
        None
    }

    fn are_shared(&self) -> bool {
        true
    }
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub(crate) content: AnswerContent,
    digest: Digest,
}

#[derive(Clone, Debug)]
pub enum AnswerContent {
    /// A generated method's body, which must have been verified.
    Body {
        source: Arc<Source>,
        argument_count: u32,
        vararg: bool,
        flags: Flags,
    },
    Value(Term),
    Failed,
}

impl Answer {
    pub fn new(universe: &Universe, content: AnswerContent) -> Self {
        let mut digester = Digester::new("answer");
        match &content {
            AnswerContent::Body { source, argument_count, vararg, flags } => {
                digester.number((*argument_count).into()).number((*vararg).into()).number(flags.bits().into());
                source.body.digest_into(universe, &mut digester);
            }
            AnswerContent::Value(value) => _ = digester.digest(universe.digest(*value)),
            AnswerContent::Failed => {}
        }
        Self { content, digest: digester.finish() }
    }

    /// The same in every process. It covers no location.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}

/// A generated body that a result depends on. Another process's generator may give another one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Assumption {
    /// A `Node::Instance`.
    pub question: Term,
    /// The [`Answer::digest`].
    pub answer: Digest,
}
