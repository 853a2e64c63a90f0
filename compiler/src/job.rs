//! What a caller gives a compile besides the method instance.

use std::sync::{Arc, atomic::AtomicBool};

use inferry_ir::{Digest, Flags, Source, Term};

use crate::{Context, Scouting, World};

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

/// The answers that clients have given, by the id of the need. Once an id has an answer, it must keep that one.
pub trait Answers: Sync {
    /// Must not block: an answer that is not at hand is reported as a need.
    fn get(&self, id: Digest) -> Option<Answer>;
}

/// No answers at all.
impl Answers for () {
    fn get(&self, _: Digest) -> Option<Answer> {
        None
    }
}

#[derive(Clone, Debug)]
pub enum Answer {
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
