//! The account of the work that a compile really did. It depends on what was cached, unlike the result.

use std::time::{Duration, Instant};

use inferry_ir::Term;

use crate::Edits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    Infer,
    MandatoryInline,
    Inline,
    Simplify,
    Rewrite,
    Verify,
}

impl Pass {
    pub const ALL: [Self; 6] =
        [Self::Infer, Self::MandatoryInline, Self::Inline, Self::Simplify, Self::Rewrite, Self::Verify];

    pub const fn name(self) -> &'static str {
        ["infer", "mandatory_inline", "inline", "simplify", "rewrite", "verify"][self as usize]
    }
}

/// One value for each pass, by `Pass as usize`.
type ByPass<T> = [T; Pass::ALL.len()];

#[derive(Clone, Debug, Default)]
pub struct Statistics {
    /// Method instances inferred, cache hits not counted.
    pub inferred: u64,
    /// Callees found in the compiler's memory.
    pub reused: u64,
    /// Instances that were not inferred again, because their changed callees still gave what they had used.
    pub carried_over: u64,
    /// Visits of a block by inference.
    pub iterations: u64,
    pub calls_inlined: u64,
    pub primitives_kept: u64,
    pub rules_applied: u64,
    /// Roughly what was added to the compiler's memory.
    pub bytes: u64,
    /// Passes interleave, so these are totals.
    pub time: ByPass<Duration>,
    pub edits: ByPass<Edits>,
    /// The instructions in all the bodies that a pass worked on, before and after.
    pub sizes: ByPass<(u64, u64)>,
    /// In the order in which each ended.
    pub costs: Vec<Cost>,
}

/// What one pass spent on one instance, its callees not counted.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub pass: Pass,
    /// A `Node::Method`.
    pub method: Term,
    pub signature: Term,
    pub ended: Instant,
    pub time: Duration,
    /// Its instructions before and after.
    pub sizes: (u32, u32),
}

impl Statistics {
    /// Past this many, costs count only towards the totals.
    const MOST_COSTS: usize = 1 << 18;

    /// Adds all but the costs.
    pub fn add_totals(&mut self, other: &Self) {
        self.inferred += other.inferred;
        self.reused += other.reused;
        self.carried_over += other.carried_over;
        self.iterations += other.iterations;
        self.calls_inlined += other.calls_inlined;
        self.primitives_kept += other.primitives_kept;
        self.rules_applied += other.rules_applied;
        self.bytes += other.bytes;
        for (at, pass) in Pass::ALL.into_iter().enumerate() {
            self.time[at] += other.time[at];
            self.edits[at] += other.edits[at];
            self.resize(pass, other.sizes[at].0 as usize, other.sizes[at].1 as usize);
        }
    }

    /// At most `count` costs, in the order in which they ended.
    pub fn slowest(&self, count: usize) -> Vec<Cost> {
        let mut costs = self.costs.clone();
        if count < costs.len() {
            costs.select_nth_unstable_by_key(count, |cost| std::cmp::Reverse(cost.time));
            costs.truncate(count);
        }
        costs.sort_by_key(|cost| cost.ended);
        costs
    }

    #[inline]
    pub(crate) fn resize(&mut self, pass: Pass, before: usize, after: usize) {
        let sizes = &mut self.sizes[pass as usize];
        *sizes = (sizes.0 + before as u64, sizes.1 + after as u64);
    }

    #[inline]
    pub(crate) fn record(&mut self, cost: Cost) {
        self.resize(cost.pass, cost.sizes.0 as usize, cost.sizes.1 as usize);
        if self.costs.len() < Self::MOST_COSTS {
            self.costs.push(cost);
        }
    }
}
