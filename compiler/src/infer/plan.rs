//! What inference leaves for the optimiser.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use inferry_ir::{Body, StaticParameter, Term};
use smallvec::SmallVec;

use super::rewriting::Rewriting;
use crate::{
    cache::{InstanceId, Outcome},
    lattice::{Fact, Facts},
    prepare::MethodId,
};

/// The findings about one instance's prepared body.
#[derive(Clone)]
pub(crate) struct Typed {
    /// The method whose prepared body this is about. For a generated body it is a stand-in.
    pub owner: MethodId,
    pub static_parameters: Arc<[StaticParameter]>,
    pub arguments: Facts,
    /// One for each instruction.
    pub findings: Vec<Finding>,
    /// One for each of the body's operands: what is known of it where it is used.
    pub operands: Vec<Fact>,
    /// One for each block.
    pub exits: Vec<Exit>,
    pub plans: Vec<Plan>,
    /// Roughly what the optimised code will cost to inline.
    pub estimate: u32,
    /// Whether inlining its transparent calls leads back to an instance that was still being inferred.
    pub transparent_recursion: bool,
    /// What the context's rules did to the body, if any matched.
    pub rewriting: Option<Arc<Rewriting>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Finding {
    pub outcome: Outcome,
    /// For a call: [`AS_WRITTEN`], or an index into [`Typed::plans`].
    plan: u32,
}

const NO_CALL: u32 = u32::MAX;
/// Most calls are of builtins, and their plan takes no room.
const AS_WRITTEN: u32 = u32::MAX - 1;

impl Finding {
    pub const UNREACHED: Self = Self { outcome: Outcome::total(Fact::BOTTOM), plan: NO_CALL };
}

/// How a block ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Unreached,
    /// The instructions before this one run and the last of them, or an operand of this one, never gives a value.
    StopsAt(u32),
    /// The terminator runs. The flags say which of its targets it can go to.
    Ends([bool; 2]),
}

/// What a call resolves to.
#[derive(Clone)]
pub(crate) enum Plan {
    /// Nothing to improve on. The text says why, unless the callee is a builtin.
    AsWritten(Option<&'static str>),
    /// It may be a primitive of the context, so it stays. If it always reaches one method, the plan for that is kept.
    Primitive(Option<Box<Plan>>),
    /// A call of an opaque closure whose body is known, with arguments that are known to fit.
    Closure(Case),
    /// A call takes the first case that it fits. If `covered` is off, it may fit none.
    Dispatch { cases: SmallVec<Case, 1>, covered: bool },
    /// `Core.invoke`, with arguments that are known to fit.
    Invoke(Case),
    /// A builtin such as `modifyfield!`, whose operator always reaches this method.
    Modify(Case),
    /// `Core._apply_iterate`, where each piece has a known number of elements.
    Splat { pieces: Vec<Piece>, call: Box<Plan> },
}

/// One method that a call can reach.
#[derive(Clone)]
pub(crate) struct Case {
    pub method: MethodId,
    pub signature: Term,
    pub outcome: Outcome,
    pub callee: Callee,
    /// Whether `signature` settles all static parameters.
    pub settled: bool,
    /// Whether the callee was inferred for more than `signature`, to stop recursion from growing.
    pub widened: bool,
    /// Whether `outcome` holds only if the callee is inlined, because native code would do otherwise.
    pub must_inline: bool,
}

#[derive(Clone)]
pub(crate) enum Callee {
    Inferred(InstanceId),
    /// It was still being inferred. The cell is filled when it is done.
    Recursive(Arc<OnceLock<InstanceId>>),
}

/// How to take apart one splatted argument.
#[derive(Clone)]
pub(crate) enum Piece {
    /// A tuple or the like, with these fields.
    Fields(Facts),
    /// The calls of `iterate`, of which the last gives `nothing`.
    Iteration(Vec<Step>),
}

#[derive(Clone)]
pub(crate) struct Step {
    pub plan: Plan,
    pub outcome: Outcome,
    /// The element and the state, except in the last step.
    pub pair: Option<(Fact, Fact)>,
}

impl Typed {
    /// The plan of the instruction at `index`, if it is a call.
    #[inline]
    pub fn plan(&self, index: u32) -> Option<&Plan> {
        match self.findings[index as usize].plan {
            AS_WRITTEN => Some(&Plan::AsWritten(None)),
            at => self.plans.get(at as usize),
        }
    }

    #[inline]
    pub fn set_plan(&mut self, index: u32, plan: Plan) {
        let slot = &mut self.findings[index as usize].plan;
        match (self.plans.get_mut(*slot as usize), plan) {
            (Some(earlier), plan) => *earlier = plan,
            (None, Plan::AsWritten(None)) => *slot = AS_WRITTEN,
            (None, plan) => {
                *slot = self.plans.len() as u32;
                self.plans.push(plan);
            }
        }
    }

    /// The instructions of a block that can run.
    #[inline]
    pub fn reached(&self, body: &Body, block: u32) -> Range<u32> {
        let Range { start, end } = body.block(block);
        match self.exits[block as usize] {
            Exit::Unreached => start..start,
            Exit::StopsAt(end) => start..end,
            Exit::Ends(_) => start..end,
        }
    }
}

impl Callee {
    pub fn instance(&self) -> Option<InstanceId> {
        match self {
            Self::Inferred(id) => Some(*id),
            Self::Recursive(cell) => cell.get().copied(),
        }
    }
}

impl Plan {
    /// The cases of the call that is finally made.
    pub fn cases(&self) -> &[Case] {
        match self {
            Self::AsWritten(_) | Self::Primitive(_) | Self::Modify(_) => &[],
            Self::Dispatch { cases, .. } => cases,
            Self::Invoke(case) | Self::Closure(case) => std::slice::from_ref(case),
            Self::Splat { call, .. } => call.cases(),
        }
    }
}
