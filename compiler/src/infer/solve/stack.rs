//! The instances that one run is inferring, and the finished ones that still depend on them.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use inferry_ir::{Size, Term};
use rustc_hash::FxHashMap;

use super::replay;
use crate::{
    cache::{Descent, Edge, Guards, InstanceId, KeyId, Outcome, Reading, Use},
    context::ContextId,
    effects::Effects,
    infer::Run,
    lattice::{Fact, Lattice},
    prepare::MethodId,
};

/// The outermost frames that a result depends on, as stack indices.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Dependence {
    /// In any way. Index 0 is below all real frames and marks a result that is incomplete.
    pub(super) frame: u32,
    /// By using its provisional result.
    pub(super) cycle: u32,
}

impl Dependence {
    pub(super) const NONE: Self = Self { frame: u32::MAX, cycle: u32::MAX };

    pub(super) fn add(&mut self, other: Self) {
        *self = Self { frame: self.frame.min(other.frame), cycle: self.cycle.min(other.cycle) };
    }
}

/// An instance that is being inferred.
pub struct Active {
    pub context: ContextId,
    /// None in the frame that stands for the requester.
    pub key: Option<(KeyId, MethodId, Term)>,
    /// Present in a refined instance, with the key of its general one.
    pub descent: Option<Descent>,
    pub reads: Vec<Reading>,
    /// Whether a lookup has found an overlay method since this was last cleared.
    pub met_overlay: bool,
    pub(super) callees: Vec<Use>,
    pub(super) own_guards: Guards,
    pub(super) inherited_guards: Vec<Arc<Guards>>,
    pub(super) height: u32,
    pub(super) dependence: Dependence,
    /// The edge from its caller, and what `Stack::edges` had for it before.
    pub(super) edge: Option<(Edge, Option<EdgeRecord>)>,
    pub(super) provisional: Outcome,
    /// Present once a recursive call has used `provisional` in this round.
    pub(super) link: Option<Arc<OnceLock<InstanceId>>>,
    /// Whether a provisional result that was used in this round has turned out too small.
    pub(super) unstable: bool,
    pub(super) rounds: u8,
    /// Spent on it so far, its callees not counted.
    pub(super) time: Duration,
}

#[derive(Clone, Copy)]
pub(super) struct EdgeRecord {
    /// The stack index of the outermost caller on this edge.
    pub(super) caller: u32,
    /// The smallest allowance among the callees on this edge.
    pub(super) allowance: Size,
}

pub(super) struct Local {
    pub(super) instance: InstanceId,
    pub(super) key: KeyId,
    pub(super) dependence: Dependence,
    /// From an earlier round: only a starting point for the next.
    pub(super) stale: bool,
    pub(super) rounds: u8,
}

pub struct Stack {
    pub(super) frames: Vec<Active>,
    pub(super) positions: FxHashMap<KeyId, u32>,
    pub(super) edges: FxHashMap<Edge, EdgeRecord>,
    pub(super) locals: Vec<Local>,
    pub(super) local_positions: FxHashMap<KeyId, usize>,
    /// Whether a callee has lacked an answer from the client since this was last cleared.
    pub waiting: bool,
    pub(super) replays: replay::State,
}

impl Active {
    pub(super) fn new(context: ContextId) -> Self {
        Self {
            context,
            key: None,
            descent: None,
            reads: Vec::new(),
            met_overlay: false,
            callees: Vec::new(),
            own_guards: Guards::default(),
            inherited_guards: Vec::new(),
            height: 0,
            dependence: Dependence::NONE,
            edge: None,
            provisional: Outcome { fact: Fact::BOTTOM, effects: Effects::UNKNOWN },
            link: None,
            unstable: false,
            rounds: 0,
            time: Duration::ZERO,
        }
    }
}

impl Stack {
    pub fn new(context: ContextId) -> Self {
        Self {
            frames: vec![Active::new(context)],
            positions: FxHashMap::default(),
            edges: FxHashMap::default(),
            locals: Vec::new(),
            local_positions: FxHashMap::default(),
            waiting: false,
            replays: replay::State::On,
        }
    }

    #[inline]
    pub fn top(&self) -> &Active {
        &self.frames[self.frames.len() - 1]
    }

    #[inline]
    pub fn top_mut(&mut self) -> &mut Active {
        let last = self.frames.len() - 1;
        &mut self.frames[last]
    }

    /// Keeps the instances on the stack, and all that use them, from being shared.
    pub fn taint(&mut self) {
        self.top_mut().dependence.frame = 0;
    }

    pub fn is_tainted(&self) -> bool {
        self.top().dependence.frame == 0
    }

    /// Runs `work`, and says whether it used a result that may still change.
    pub fn watch_cycles<T>(run: &mut Run, work: impl FnOnce(&mut Run) -> T) -> (T, bool) {
        let before = std::mem::replace(&mut run.stack.top_mut().dependence, Dependence::NONE);
        let result = work(run);
        let dependence = &mut run.stack.top_mut().dependence;
        let provisional = dependence.cycle != u32::MAX;
        dependence.add(before);
        (result, provisional)
    }

    /// Whether the frames here would have left an instance with these guards as it is. `entry` is the edge and
    /// allowance that its own frame would add.
    pub(super) fn permits(&self, guards: &Guards, entry: Option<(Edge, Size)>) -> bool {
        let is_widened =
            |edge, allowance| guards.growth_along(edge).is_some_and(|size| Lattice::outgrows(size, allowance));
        let has_member = if self.frames.len() < guards.members.len() {
            self.positions.keys().any(|key| guards.members.binary_search(key).is_ok())
        } else {
            guards.members.iter().any(|key| self.positions.contains_key(key))
        };
        let has_widening = if self.edges.len() < guards.growth.len() {
            self.edges.iter().any(|(&edge, record)| is_widened(edge, record.allowance))
        } else {
            let outgrows = |&(edge, size): &(Edge, Size)| {
                self.edges.get(&edge).is_some_and(|record| Lattice::outgrows(size, record.allowance))
            };
            guards.growth.iter().any(outgrows)
        };
        !has_member && !has_widening && !entry.is_some_and(|(edge, allowance)| is_widened(edge, allowance))
    }

    pub(super) fn push(&mut self, mut active: Active, key: KeyId, entry: Option<(Edge, Size)>) {
        let caller = self.frames.len() as u32 - 1;
        active.edge = entry.map(|(edge, allowance)| {
            let earlier = self.edges.get(&edge).copied();
            let record = earlier.map_or(EdgeRecord { caller, allowance }, |earlier| EdgeRecord {
                caller: earlier.caller,
                allowance: earlier.allowance.min(allowance),
            });
            self.edges.insert(edge, record);
            (edge, earlier)
        });
        self.positions.insert(key, caller + 1);
        self.frames.push(active);
    }

    pub(super) fn pop(&mut self, key: KeyId) -> Active {
        let active = self.frames.pop().expect("each pop follows its push");
        self.positions.remove(&key);
        match active.edge {
            Some((edge, Some(earlier))) => _ = self.edges.insert(edge, earlier),
            Some((edge, None)) => _ = self.edges.remove(&edge),
            None => {}
        }
        active
    }
}
