//! Early cutoff: carrying an instance over to a world in which its callees have changed, without inferring it again.
//!
//! Inference is a function of what it reads and of what its callees give. So if an older instance's own reads still
//! hold, its callees are solved again in the order in which it met them, under the same frames. While each gives what
//! it gave before, inference would have taken the same path. A cycle is carried over whole, frame by frame.
//!
//! A lookup may find a method with another body, because a caller sees only the head. The copy has no code, since
//! what it inlines may have changed.

use std::sync::{Arc, OnceLock};

use inferry_ir::{Flags, Size};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Active, Dependence, Solved};
use crate::{
    Error, Need,
    cache::{Edge, Instance, InstanceId, Key, KeyId, Outcome, Reading, Use, Variant},
    dispatch::{self, Match, Matches},
    infer::{Callee, Case, Piece, Plan, Run, Typed},
    optimize,
    prepare::MethodId,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    On,
    /// A callee has come to depend on a frame that was being replayed, as when an edit closes a cycle. The run unwinds
    /// and starts again, since each frame that went back to inferring would repeat the work of those above it.
    Abandoned,
    Off,
}

/// Why an instance was not carried over.
enum Stop {
    Changed,
    /// The client must answer first, or the run has failed.
    Incomplete,
}

/// An older instance's own reads, as this world gives them.
struct Reread {
    reads: Vec<Reading>,
    /// The methods that have another body here.
    replaced: SmallVec<(MethodId, MethodId), 2>,
    /// The answers that it had, and that the client has yet to give for this world.
    needs: Vec<Need>,
}

impl Reread {
    fn method(&self, old: MethodId) -> MethodId {
        self.replaced.iter().find(|pair| pair.0 == old).map_or(old, |pair| pair.1)
    }
}

/// One shared instance and the local ones below it, by their old ids.
#[derive(Default)]
struct Copies {
    /// The stack index of the shared instance's frame.
    head: u32,
    done: FxHashMap<InstanceId, InstanceId>,
    links: FxHashMap<InstanceId, Arc<OnceLock<InstanceId>>>,
}

impl Copies {
    /// Real inference would give a local instance a dependence of its own. Any will do that keeps it local.
    fn dependence(&self) -> Dependence {
        Dependence { frame: self.head, cycle: u32::MAX }
    }
}

impl Run<'_> {
    /// The instance for a key of which no version holds, if one can be carried over.
    #[inline]
    pub(super) fn replay(&mut self, key: KeyId, entry: Option<(Edge, Size)>) -> Option<Solved> {
        let cache = &self.compiler.cache;
        if self.stack.replays != State::On || matches!(cache.key(key).variant, Variant::Inlined { .. }) {
            return None;
        }
        let (id, reread) = cache.versions(key).find_map(|id| {
            let old = Some(cache.get(id)).filter(|old| !old.is_private)?;
            old.guards.as_ref().is_none_or(|guards| self.stack.permits(guards, entry)).then_some(())?;
            Some((id, self.reread(old)?))
        })?;
        let mut copies = Copies { head: self.stack.frames.len() as u32, ..Copies::default() };
        self.carry_over(id, reread, &mut copies).ok()
    }

    fn reread(&self, old: &Instance) -> Option<Reread> {
        let (compiler, dispatcher) = (self.compiler, &self.compiler.dispatcher);
        let mut reread = Reread { reads: old.reads.to_vec(), replaced: SmallVec::new(), needs: Vec::new() };
        for reading in reread.reads.iter_mut().filter(|reading| !self.reads_the_same(**reading)) {
            match *reading {
                Reading::Answer(question, _) => reread.needs.push(self.find_answer(question).err()?),
                // The interpreter runs the bodies that it looks up.
                Reading::Lookup(id) if !matches!(compiler.cache.key(old.key).variant, Variant::Folded { .. }) => {
                    let now = compiler.lookup(self.job.world, dispatcher.get(id).query);
                    let (before, after) = (&dispatcher.get(id).outcome, &dispatcher.get(now).outcome);
                    self.differ_in_bodies_alone(before, after).then_some(())?;
                    let pairs = before.matches.iter().zip(&after.matches).map(|(a, b)| (a.method, b.method));
                    reread.replaced.extend(pairs.filter(|(a, b)| a != b));
                    *reading = Reading::Lookup(now);
                }
                _ => return None,
            }
        }
        old.growth.iter().all(|&((_, callee), _)| reread.method(callee) == callee).then_some(reread)
    }

    fn differ_in_bodies_alone(&self, before: &Matches, after: &Matches) -> bool {
        let head = |it: &Match| &self.compiler.methods.get(it.method).method.head;
        let alike = |(a, b): (&Match, &Match)| head(a) == head(b) && *a == Match { method: a.method, ..b.clone() };
        (before.gave_up, before.ambiguous, before.matches.len())
            == (after.gave_up, after.ambiguous, after.matches.len())
            && before.matches.iter().zip(&after.matches).all(alike)
    }

    /// Pushes the frame that inference would, and concludes it unless something has changed.
    fn carry_over(&mut self, id: InstanceId, reread: Reread, copies: &mut Copies) -> Result<Solved, Stop> {
        let old = self.compiler.cache.get(id);
        let key = self.compiler.cache.key(old.key);
        let (first_local, entry) = (self.stack.locals.len(), self.entry(key.method, key.signature));
        let active = Active { key: Some((old.key, key.method, key.signature)), ..Active::new(key.context) };
        self.stack.push(active, old.key, entry);
        let callees = match inferry_ir::recurse(|| self.solve_callees(old, &reread, copies)) {
            Ok(callees) => callees,
            Err(Stop::Incomplete) => {
                self.stack.taint();
                return Ok(self.conclude(old.key, first_local, Outcome::UNKNOWN, None));
            }
            Err(Stop::Changed) => {
                let stack = &mut self.stack;
                stack.pop(old.key);
                stack.locals.drain(first_local..).for_each(|local| _ = stack.local_positions.remove(&local.key));
                return Err(Stop::Changed);
            }
        };
        let typed = old.typed.as_ref().map(|typed| self.repoint(typed, &reread, &callees, copies));
        let top = self.stack.top_mut();
        (top.reads, top.own_guards.growth, top.link) = (reread.reads, old.growth.to_vec(), copies.links.remove(&id));
        top.dependence = if old.shared { Dependence::NONE } else { copies.dependence() };
        self.statistics.carried_over += u64::from(key.variant == Variant::General);
        Ok(self.conclude(old.key, first_local, old.outcome, typed))
    }

    /// The new id of each callee. Like inference it goes on past one that waits, to find more questions for the round.
    fn solve_callees(
        &mut self,
        old: &Instance,
        reread: &Reread,
        copies: &mut Copies,
    ) -> Result<FxHashMap<InstanceId, InstanceId>, Stop> {
        let (mut ids, mut complete) = (FxHashMap::default(), reread.needs.is_empty());
        self.needs.extend(&reread.needs);
        for &used in &old.callees {
            if !self.proceed(1) {
                return Err(Stop::Incomplete);
            }
            match self.solve_callee(used, reread, copies) {
                Ok(new) => _ = ids.insert(used.instance, new),
                Err(Stop::Changed) if complete => return Err(Stop::Changed),
                Err(Stop::Changed) => break,
                Err(Stop::Incomplete) => complete = false,
            }
        }
        if complete { Ok(ids) } else { Err(Stop::Incomplete) }
    }

    fn solve_callee(&mut self, used: Use, reread: &Reread, copies: &mut Copies) -> Result<InstanceId, Stop> {
        let (compiler, cache) = (self.compiler, &self.compiler.cache);
        let old = cache.get(used.instance);
        let old_key = cache.key(old.key);
        let key = Key { method: reread.method(old_key.method), ..old_key.clone() };
        let waiting = std::mem::take(&mut self.stack.waiting);
        let before = std::mem::replace(&mut self.stack.top_mut().dependence, Dependence::NONE);
        let solved = if old.shared {
            let settle = || dispatch::settle(self.universe, &compiler.methods.get(key.method).method, key.signature);
            let statics = old.typed.as_ref().map_or_else(settle, |typed| typed.static_parameters.clone());
            Ok(self.solve(key, &statics))
        } else if let Some(&copy) = copies.done.get(&used.instance) {
            Ok(self.adopt(copy, copies.dependence()))
        } else {
            let reread = self.reread(old).filter(|_| key.method == old_key.method);
            reread.ok_or(Stop::Changed).and_then(|reread| self.carry_over(used.instance, reread, copies))
        };
        let dependence = std::mem::replace(&mut self.stack.top_mut().dependence, before);
        self.stack.waiting = waiting;
        let new = solved?.callee.instance();
        if dependence.frame == 0 {
            return Err(Stop::Incomplete);
        }
        let Some(new) = new.filter(|_| !old.shared || dependence == Dependence::NONE) else {
            if self.failure.is_none() {
                (self.stack.replays, self.failure) = (State::Abandoned, Some(Error::Cancelled));
            }
            return Err(Stop::Incomplete);
        };
        if !old.shared {
            copies.done.insert(used.instance, new);
        }
        let callee = if used.inspected { self.inspect(new) } else { cache.get(new) };
        let is_same =
            new == used.instance || old.outcome == callee.outcome && (!used.inspected || self.alike(old, callee));
        if is_same { Ok(new) } else { Err(Stop::Changed) }
    }

    /// Whether two callees agree in all that inference looks at after [`Run::inspect`].
    fn alike(&self, a: &Instance, b: &Instance) -> bool {
        let describe = |instance: &Instance| {
            let flags = instance.typed.as_ref().map(|typed| self.compiler.methods.get(typed.owner).method.head.flags);
            let inlinable =
                [Flags::empty(), Flags::INLINE].map(|call| optimize::seems_inlinable(self.compiler, instance, call));
            (instance.height, instance.dependents, flags, inlinable)
        };
        describe(a) == describe(b)
    }

    /// The old findings with the new callees, and with an estimate that counts those.
    fn repoint(
        &self,
        old: &Typed,
        reread: &Reread,
        callees: &FxHashMap<InstanceId, InstanceId>,
        copies: &mut Copies,
    ) -> Typed {
        let mut typed = old.clone();
        let mut repoint = |case: &mut Case| {
            case.method = reread.method(case.method);
            case.callee = match (&case.callee, case.callee.instance()) {
                (Callee::Inferred(id), _) => Callee::Inferred(callees[id]),
                (Callee::Recursive(_), Some(id)) => Callee::Recursive(copies.links.entry(id).or_default().clone()),
                (Callee::Recursive(_), None) => Callee::Recursive(Arc::default()),
            };
        };
        typed.plans.iter_mut().for_each(|plan| for_each_case(plan, &mut repoint));
        let prepared = self.compiler.methods.get(typed.owner).prepared(self.universe);
        optimize::assess(self, prepared.expect("a typed instance has a body"), &mut typed);
        typed
    }
}

fn for_each_case(plan: &mut Plan, visit: &mut impl FnMut(&mut Case)) {
    match plan {
        Plan::AsWritten(_) | Plan::Primitive(None) => {}
        Plan::Primitive(Some(settled)) => for_each_case(settled, visit),
        Plan::Dispatch { cases, .. } => cases.iter_mut().for_each(visit),
        Plan::Invoke(case) | Plan::Closure(case) | Plan::Modify(case) => visit(case),
        Plan::Splat { pieces, call } => {
            for piece in pieces {
                if let Piece::Iteration(steps) = piece {
                    steps.iter_mut().for_each(|step| for_each_case(&mut step.plan, visit));
                }
            }
            inferry_ir::recurse(|| for_each_case(call, visit));
        }
    }
}
