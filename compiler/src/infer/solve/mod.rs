//! Getting the instance for a key: from the stack, from this run, from the shared cache, or by inferring it.
//!
//! An instance whose result depended on its callers, through a cycle or through widening, is *local*: it is reused
//! only while those callers are on the stack. The outermost frame of a cycle infers all of it again until no result
//! changes. Only instances that came out as they would with no callers are shared; see [`Guards`].

mod replay;
mod stack;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use inferry_ir::{Flags, Size, StaticParameter, Term};
use rustc_hash::FxHashSet;

pub(super) use stack::Stack;
use stack::{Active, Dependence, Local};

use super::{Callee, Run, Typed, frame};
use crate::{
    Cost, Pass, Scouting,
    cache::{Cache, Edge, Guards, Instance, InstanceId, Key, KeyId, Outcome, Reading, Use, Variant},
    effects::Effects,
    lattice::{Fact, Lattice},
    prepare::MethodId,
};

/// A recursive result that still changes after this many rounds becomes `Any`.
const MOST_ROUNDS: u8 = 12;

/// A callee is listed again unless it is among this many of the latest.
const RECENT_CALLEES: usize = 16;

/// Roughly what the terms, facts and lookups take that come with a new instance.
const BYTES_BESIDE_INSTANCE: usize = 2048;

pub(super) struct Solved {
    pub outcome: Outcome,
    pub callee: Callee,
    /// Whether the outcome may still change, because the callee is in an unfinished cycle.
    pub provisional: bool,
}

impl<'a> Run<'a> {
    /// The instance of a method that the requester asks for.
    pub(crate) fn infer_entry(
        &mut self,
        method: MethodId,
        signature: Term,
        variant: Variant,
        statics: &Arc<[StaticParameter]>,
    ) -> InstanceId {
        let key = Key { context: self.context_id(), method, signature, variant };
        let mut solved = self.solve(key.clone(), statics);
        if self.stack.replays == replay::State::Abandoned {
            self.stack = Stack { replays: replay::State::Off, ..Stack::new(key.context) };
            self.failure = None;
            self.needs.clear();
            solved = self.solve(key, statics);
        }
        solved.callee.instance().expect("nothing is being inferred around an entry")
    }

    /// Infers what it can of an instance on a trail, for the sake of the callees that it shares.
    pub(crate) fn scout(&mut self, key: KeyId, statics: &Arc<[StaticParameter]>) {
        self.solve(self.compiler.cache.key(key).clone(), statics);
    }

    /// Makes the instance being inferred hold only where a shared one does.
    pub(super) fn depend_on(&mut self, id: InstanceId) {
        self.adopt(id, Dependence::NONE);
    }

    /// The callee that was just solved, for a caller that will look at more of it than its outcome.
    pub(super) fn inspect(&mut self, id: InstanceId) -> &'a Instance {
        let mut recent = self.stack.top_mut().callees.iter_mut().rev().take(RECENT_CALLEES);
        recent.find(|used| used.instance == id).into_iter().for_each(|used| used.inspected = true);
        self.compiler.cache.get(id)
    }

    /// The signature to infer a callee for: `signature` itself, unless recursion is making it grow.
    #[inline]
    pub(super) fn limit_growth(&mut self, method: MethodId, signature: Term) -> Term {
        let Some((_, caller, caller_signature)) = self.stack.top().key else { return signature };
        if !self.lattice.grows(signature, caller_signature) {
            return signature;
        }
        if caller == method {
            return self.lattice.widen(signature, self.lattice.allowance(caller_signature));
        }
        let size = self.universe.summary(signature).size;
        let limit = self.stack.edges.get(&(caller, method)).filter(|it| Lattice::outgrows(size, it.allowance)).copied();
        let top = self.stack.top_mut();
        // What was widened here might be widened differently under any other frame on this edge.
        let guarded = if limit.is_some() { Size { magnitude: Size::UNORDERED, ..size } } else { size };
        top.own_guards.growth.push(((caller, method), guarded));
        limit.map_or(signature, |limit| {
            top.dependence.frame = top.dependence.frame.min(limit.caller);
            self.lattice.widen(signature, limit.allowance)
        })
    }

    pub(super) fn solve(&mut self, key: Key, statics: &Arc<[StaticParameter]>) -> Solved {
        let cache = &self.compiler.cache;
        let (method, signature) = (key.method, key.signature);
        let id = cache.intern(key);
        if let Some(&at) = self.stack.positions.get(&id) {
            self.stack.top_mut().dependence.add(Dependence { frame: at, cycle: at });
            let head = &mut self.stack.frames[at as usize];
            let callee = Callee::Recursive(head.link.get_or_insert_default().clone());
            return Solved { outcome: head.provisional, callee, provisional: true };
        }
        let (entry, newest) = (self.entry(method, signature), cache.versions(id).next());
        let mut active = Active::new(cache.key(id).context);
        if let Some(local) = self.stack.local_positions.get(&id).map(|&at| &self.stack.locals[at]) {
            if !local.stale {
                return self.adopt(local.instance, local.dependence);
            }
            active.provisional = cache.get(local.instance).outcome;
            (active.dependence, active.rounds) = (local.dependence, local.rounds);
        } else if let Some(shared) = cache.versions(id).find(|&version| self.holds(version)) {
            if cache.get(shared).guards.as_ref().is_none_or(|guards| self.stack.permits(guards, entry)) {
                self.statistics.reused += 1;
                return self.adopt(shared, Dependence::NONE);
            }
        } else if let Some(solved) = self.replay(id, entry) {
            return solved;
        }
        let depth = self.stack.frames.len() - 1;
        match self.job.scouting {
            Scouting::Lead(trail, call_scout) => {
                cache.is_on_trail(id).store(true, Ordering::Relaxed);
                trail.enter(depth, id, statics).then(call_scout);
            }
            Scouting::Scout if depth > 0 && cache.is_on_trail(id).load(Ordering::Relaxed) => {
                self.stack.taint();
                return self.wait_for(Callee::Recursive(Arc::default()));
            }
            _ => {}
        }
        let solved = inferry_ir::recurse(|| self.infer(id, statics, active, entry, newest));
        if let Scouting::Lead(..) = self.job.scouting {
            cache.is_on_trail(id).store(false, Ordering::Relaxed);
        }
        solved
    }

    /// The edge and allowance that a call from the current frame adds.
    #[inline]
    fn entry(&self, method: MethodId, signature: Term) -> Option<(Edge, Size)> {
        self.stack.top().key.map(|(_, caller, _)| ((caller, method), self.lattice.allowance(signature)))
    }

    /// Makes an instance a callee of the current frame.
    #[inline]
    fn adopt(&mut self, id: InstanceId, dependence: Dependence) -> Solved {
        let (instance, top) = (self.compiler.cache.get(id), self.stack.top_mut());
        top.dependence.add(dependence);
        if dependence.frame == 0 {
            return self.wait_for(Callee::Inferred(id));
        }
        if !top.callees.iter().rev().take(RECENT_CALLEES).any(|earlier| earlier.instance == id) {
            top.callees.push(Use { instance: id, inspected: false });
            top.height = top.height.max(instance.height + 1);
            top.inherited_guards.extend(instance.guards.clone());
        }
        Solved { outcome: instance.outcome, callee: Callee::Inferred(id), provisional: dependence.cycle != u32::MAX }
    }

    /// Going on with a guess would infer code that the real result never reaches.
    fn wait_for(&mut self, callee: Callee) -> Solved {
        self.stack.waiting = true;
        Solved { outcome: Outcome::THROWS, callee, provisional: true }
    }

    /// `newest` is the key's newest instance when it was looked for.
    fn infer(
        &mut self,
        id: KeyId,
        statics: &Arc<[StaticParameter]>,
        mut active: Active,
        entry: Option<(Edge, Size)>,
        newest: Option<InstanceId>,
    ) -> Solved {
        let key = self.compiler.cache.key(id);
        active.key = Some((id, key.method, key.signature));
        if let Variant::Refined { descent, .. } = key.variant {
            active.descent = Some(descent);
        }
        // Recursion hides every effect unless it is promised to end, and then it is worth finding them.
        if active.rounds == 0 && self.compiler.methods.get(key.method).method.head.flags.contains(Flags::TERMINATES) {
            active.provisional.effects = Effects::TOTAL;
        }
        let (index, first_local) = (self.stack.frames.len() as u32, self.stack.locals.len());
        self.charge_time();
        self.stack.push(active, id, entry);
        let (outcome, mut typed) = self.iterate(key, statics, index, first_local);
        if self.is_scout() && self.stack.is_tainted() {
            let top = self.stack.top_mut();
            (typed, top.reads, top.callees, top.inherited_guards) = Default::default();
            self.statistics.bytes += Cache::size_of(1, 0) as u64;
        } else {
            // Of a compile and its scout, the one that is first counts the instance.
            let is_first = matches!(self.job.scouting, Scouting::None)
                || self.stack.top().dependence.frame < index
                || self.compiler.cache.claim(id, newest);
            self.statistics.inferred += u64::from(key.variant == Variant::General && is_first);
            self.account(key, typed.as_ref());
        }
        self.conclude(id, first_local, outcome, typed)
    }

    /// Credits the top frame with the time since this was last done, and returns its total.
    #[inline]
    fn charge_time(&mut self) -> Duration {
        let since = std::mem::replace(&mut self.clock, Instant::now());
        self.stack.top_mut().time += self.clock - since;
        self.stack.top().time
    }

    fn account(&mut self, key: &Key, typed: Option<&Typed>) {
        let methods = &self.compiler.methods;
        let sizes = typed.and_then(|typed| {
            let body = &methods.get(typed.owner).prepared(self.universe)?.body;
            let reached = (0..body.block_count()).map(|block| typed.reached(body, block).len() as u32);
            Some((body.instructions().len() as u32, reached.sum()))
        });
        let (method, sizes, time) =
            (methods.get(key.method).method.head.key, sizes.unwrap_or_default(), self.charge_time());
        self.statistics.bytes += (Cache::size_of(1, sizes.0 as usize) + BYTES_BESIDE_INSTANCE) as u64;
        self.statistics.record(Cost {
            pass: Pass::Infer,
            method,
            signature: key.signature,
            ended: self.clock,
            time,
            sizes,
        });
    }

    /// Turns the top frame into an instance, and makes that a callee of the frame below.
    fn conclude(&mut self, id: KeyId, first_local: usize, outcome: Outcome, typed: Option<Typed>) -> Solved {
        let mut active = self.stack.pop(id);
        let index = self.stack.frames.len() as u32;
        let is_local = active.dependence.frame < index;
        if is_local {
            active.own_guards.members.push(id);
        }
        if active.callees.len() > 2 * RECENT_CALLEES {
            let mut seen = FxHashSet::default();
            active.callees.retain(|&used| seen.insert(used));
        }
        let reads_answers = active.reads.iter().any(|reading| matches!(reading, Reading::Answer(..)))
            || active.callees.iter().any(|callee| self.compiler.cache.get(callee.instance).reads_answers);
        let instance = Instance {
            key: id,
            outcome,
            height: active.height,
            dependents: (self.stack.locals.len() - first_local) as u32,
            typed,
            code: OnceLock::new(),
            reads: active.reads[..].into(),
            reads_answers,
            is_private: reads_answers && self.job.answers.are_private(),
            callees: active.callees[..].into(),
            growth: active.own_guards.growth[..].into(),
            guards: Guards::combine(active.own_guards, active.inherited_guards),
            holds_in: AtomicU64::new(if self.is_particular(reads_answers) { 0 } else { self.job.world.serial() }),
            since: AtomicU64::new(0),
            shared: !is_local,
            older: None,
        };
        let instance = self.compiler.cache.add(instance);
        if let Some(link) = active.link {
            link.get_or_init(|| instance);
        }
        let stack = &mut self.stack;
        if !is_local {
            stack.locals.drain(first_local..).for_each(|local| _ = stack.local_positions.remove(&local.key));
            return self.adopt(instance, Dependence::NONE);
        }
        let cycle = if active.dependence.cycle < index { active.dependence.cycle } else { u32::MAX };
        let dependence = Dependence { cycle, ..active.dependence };
        stack.locals[first_local..].iter_mut().for_each(|local| local.dependence = dependence);
        stack.local_positions.insert(id, stack.locals.len());
        stack.locals.push(Local { instance, key: id, dependence, stale: false, rounds: active.rounds });
        stack.top_mut().unstable |= active.unstable;
        self.adopt(instance, dependence)
    }

    /// Infers the top frame, again and again if it is the outermost of a cycle.
    fn iterate(
        &mut self,
        key: &Key,
        statics: &Arc<[StaticParameter]>,
        index: u32,
        first_local: usize,
    ) -> (Outcome, Option<Typed>) {
        loop {
            let (mut outcome, typed) = match key.variant {
                Variant::Folded { arguments, brief } => (self.interpret(arguments, brief), None),
                _ => frame::infer(self, key, statics),
            };
            let active = self.stack.top_mut();
            if active.link.is_some() {
                let fact = self.lattice.join(active.provisional.fact, outcome.fact);
                let joined = Outcome { fact, effects: active.provisional.effects & outcome.effects };
                if joined != active.provisional {
                    active.rounds += 1;
                    active.unstable = true;
                    active.provisional =
                        if active.rounds < MOST_ROUNDS { joined } else { Outcome { fact: Fact::ANY, ..joined } };
                }
                outcome = active.provisional;
                outcome = self.with_promises(outcome, self.compiler.methods.get(key.method).method.head.flags);
            }
            let active = self.stack.top_mut();
            if !active.unstable || active.dependence.cycle < index || active.dependence.frame == 0 {
                return (outcome, typed);
            }
            (active.unstable, active.link) = (false, None);
            self.stack.locals[first_local..].iter_mut().for_each(|local| local.stale = true);
        }
    }
}
