//! What a caller gives a compile besides the method instance, and the account that it gets back.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use inferry_ir::{Digest, Flags, Source, Term};

use crate::{Context, Edits, World};

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub world: &'a World,
    pub context: &'a Context,
    pub answers: &'a dyn Answers,
    /// Setting this ends the compile soon, with `Error::Cancelled`.
    pub cancelled: &'a AtomicBool,
    /// How many instructions inference may visit before the compile is refused.
    pub work_limit: u64,
}

impl Job<'_> {
    /// About a minute of work, thousands of times what Julia's standard library asks for in one compile.
    pub const DEFAULT_WORK_LIMIT: u64 = 500_000_000;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    Infer,
    MandatoryInline,
    Inline,
    Simplify,
    Verify,
}

impl Pass {
    pub const ALL: [Self; 5] = [Self::Infer, Self::MandatoryInline, Self::Inline, Self::Simplify, Self::Verify];

    pub const fn name(self) -> &'static str {
        ["infer", "mandatory_inline", "inline", "simplify", "verify"][self as usize]
    }
}

/// The work that one compile really did. It depends on what was cached, unlike the result.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    /// Method instances inferred, cache hits not counted.
    pub inferred: u64,
    /// Callees found in the compiler's memory.
    pub reused: u64,
    /// Instances that were not inferred again, because their changed callees still gave what they had used.
    pub carried_over: u64,
    pub calls_inlined: u64,
    /// The time in each pass, by `Pass as usize`. Passes interleave, so these are totals.
    pub time: [Duration; Pass::ALL.len()],
    /// What each pass did to the code, by `Pass as usize`.
    pub edits: [Edits; Pass::ALL.len()],
}
