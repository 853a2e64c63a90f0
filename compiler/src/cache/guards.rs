//! Under which callers a shared instance may be used.
//!
//! Inference looks at the chain of calls in two ways: a key that is already being inferred closes a cycle, and a
//! signature that outgrows an earlier call along the same edge is widened. A shared instance was inferred as if it
//! had no callers. Its guards list the ways in which callers could have changed it, and it is passed over whenever
//! they would have. So a hit always equals what inferring afresh would give.

use std::sync::Arc;

use inferry_ir::Size;

use super::KeyId;
use crate::prepare::MethodId;

/// A caller and a callee.
pub(crate) type Edge = (MethodId, MethodId);

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Guards {
    /// The keys below whose result depended on their callers. None may be on the stack. Sorted.
    pub members: Vec<KeyId>,
    /// For each edge along which a signature grew somewhere below, the largest such signature. Sorted by edge.
    pub growth: Vec<(Edge, Size)>,
}

impl Guards {
    /// The union of an instance's own guards and its callees', sharing memory with a callee's where it can.
    pub fn combine(mut own: Self, mut inherited: Vec<Arc<Self>>) -> Option<Arc<Self>> {
        inherited.sort_unstable_by_key(Arc::as_ptr);
        inherited.dedup_by(|a, b| Arc::ptr_eq(a, b));
        if own.members.is_empty() && own.growth.is_empty() && inherited.len() <= 1 {
            return inherited.pop();
        }
        for guards in &inherited {
            own.members.extend_from_slice(&guards.members);
            own.growth.extend_from_slice(&guards.growth);
        }
        own.members.sort();
        own.members.dedup();
        own.growth.sort_by_key(|&(edge, _)| edge);
        own.growth.dedup_by(|later, kept| {
            let same = later.0 == kept.0;
            if same {
                kept.1 = kept.1.max(later.1);
            }
            same
        });
        // A clone has no spare capacity.
        inherited.into_iter().find(|guards| **guards == own).or_else(|| Some(Arc::new(own.clone())))
    }

    pub fn growth_along(&self, edge: Edge) -> Option<Size> {
        self.growth.binary_search_by_key(&edge, |it| it.0).ok().map(|at| self.growth[at].1)
    }
}
